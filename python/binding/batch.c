/* BatchBase: the fields of rowfeed.Batch. Its look-ups are in Python, for torch.compile. */
#include "binding.h"

#include <structmember.h>

static PyTypeObject *batch_class;

bool rf_py_batch_init(void)
{
    if (!batch_class)
        batch_class = (PyTypeObject *)rf_py_import("rowfeed._batch", "Batch");
    return batch_class;
}

rf_py_batch *rf_py_batch_new(void)
{
    return (rf_py_batch *)PyType_GenericAlloc(batch_class, 0);
}

static int batch_traverse(rf_py_batch *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE((PyObject *)self));
    Py_VISIT(self->columns);
    Py_VISIT(self->num_rows);
    Py_VISIT(self->seed);
    Py_VISIT(self->valid);
    Py_VISIT(self->extras);
    return 0;
}

static int batch_clear(rf_py_batch *self)
{
    Py_CLEAR(self->columns);
    Py_CLEAR(self->num_rows);
    Py_CLEAR(self->seed);
    Py_CLEAR(self->valid);
    Py_CLEAR(self->extras);
    return 0;
}

static void batch_dealloc(rf_py_batch *self)
{
    PyObject_GC_UnTrack(self);
    batch_clear(self);
    rf_py_free_collected(self);
}

static PyMemberDef members[] = {
    {"_columns", T_OBJECT_EX, offsetof(rf_py_batch, columns), 0, NULL},
    {"_extras", T_OBJECT, offsetof(rf_py_batch, extras), 0, NULL},
    {"num_rows", T_OBJECT_EX, offsetof(rf_py_batch, num_rows), 0, NULL},
    {"seed", T_OBJECT_EX, offsetof(rf_py_batch, seed), 0, NULL},
    {"valid", T_OBJECT_EX, offsetof(rf_py_batch, valid), 0, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_dealloc, batch_dealloc},
    {Py_tp_traverse, batch_traverse},
    {Py_tp_clear, batch_clear},
    {Py_tp_members, members},
    {0},
};

PyType_Spec rf_py_batch_spec = {"rowfeed._engine.BatchBase", sizeof(rf_py_batch), 0, RF_PY_BASE,
                                slots};
