/* BatchBase: the fields of rowfeed.Batch, and the look-ups that a training loop makes each step. */
#include "binding.h"

#include <structmember.h>

static PyObject *member_names; /* Of the class Batch, as a set. */
static PyTypeObject *batch_class;

bool rf_py_batch_init(void)
{
    if (batch_class)
        return true;
    PyObject *found = rf_py_import("rowfeed._batch", "Batch");
    PyObject *names = found ? PyObject_Dir(found) : NULL;
    member_names = names ? PyFrozenSet_New(names) : NULL;
    Py_XDECREF(names);
    if (!member_names)
        Py_CLEAR(found);
    batch_class = (PyTypeObject *)found;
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

/* Borrowed. NULL, perhaps with an exception set, if there is no such column. */
static PyObject *column_of(const rf_py_batch *self, PyObject *name)
{
    return self->columns ? PyDict_GetItemWithError(self->columns, name) : NULL;
}

static PyObject *batch_item(rf_py_batch *self, PyObject *name)
{
    PyObject *column = column_of(self, name);
    if (column || PyErr_Occurred())
        return Py_XNewRef(column);
    PyObject *names = self->columns ? PyDict_Keys(self->columns) : PyList_New(0);
    if (names)
        rf_py_fail(RF_NO_COLUMN, "The batch has no column %.200R. It has %.500R.", name, names);
    Py_XDECREF(names);
    return NULL;
}

/* Members win over columns, but asking for the member first would cost an exception each time. */
static PyObject *batch_attribute(rf_py_batch *self, PyObject *name)
{
    PyObject *column = Py_XNewRef(column_of(self, name));
    if (!column && PyErr_Occurred())
        return NULL;
    if (column && Py_IS_TYPE((PyObject *)self, batch_class) && !PySet_Contains(member_names, name))
        return column;
    PyObject *member = PyObject_GenericGetAttr((PyObject *)self, name);
    if (member || !PyErr_ExceptionMatches(PyExc_AttributeError)) {
        Py_XDECREF(column);
        return member;
    }
    PyErr_Clear();
    if (!column && self->extras && PyDict_Check(self->extras))
        column = Py_XNewRef(PyDict_GetItem(self->extras, name));
    return column ? column
                  : PyErr_Format(PyExc_AttributeError, "The batch has no column or member \"%U\".",
                                 name);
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
    {Py_tp_getattro, batch_attribute},
    {Py_mp_subscript, batch_item},
    {0},
};

PyType_Spec rf_py_batch_spec = {"rowfeed._engine.BatchBase", sizeof(rf_py_batch), 0, RF_PY_BASE,
                                slots};
