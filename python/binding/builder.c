/* The engine's batches as Python's. Each column is moved out of its batch into an owner of its own,
 * so that keeping one column does not keep the others. No Python code runs for a NumPy batch: the
 * fields of Batch and Jagged are set directly. */
#include "plan.h"

typedef struct builder {
    PyObject ob_base;
    PyObject *to_tensor, *from_arrow; /* Each may be NULL. */
    rf_py_plan plan;
    PyObject *blank; /* A dict of the columns' names. Copying it is quicker than growing one. */
} builder;

static struct {
    PyObject *jagged, *int64, *int32, *boolean;
    PyObject *values_name, *offsets_name;
} known;

static bool learn_types(void)
{
    return known.jagged ||
           (rf_py_batch_init() && (known.values_name = PyUnicode_InternFromString("values")) &&
            (known.offsets_name = PyUnicode_InternFromString("offsets")) &&
            (known.int64 = rf_py_dtype("i8")) && (known.int32 = rf_py_dtype("i4")) &&
            (known.boolean = rf_py_dtype("?")) &&
            (known.jagged = rf_py_import("rowfeed._batch", "Jagged")));
}

/* A column on its way: what is the same for all its arrays, and the shape of the next one. */
typedef struct column_walk {
    PyObject *to_tensor, *owner, *column;
    Py_ssize_t shape[RF_PY_MAX_DIMENSIONS];
    int dimensions;
} column_walk;

static PyObject *convert(column_walk *walk, const rf_py_plan *plan, const struct ArrowArray *array,
                         int64_t start);

static column_walk flat(const column_walk *outer, int64_t length)
{
    column_walk inner;
    inner.to_tensor = outer->to_tensor;
    inner.owner = outer->owner;
    inner.column = outer->column;
    inner.shape[0] = (Py_ssize_t)length;
    inner.dimensions = 1;
    return inner;
}

static Py_ssize_t item_count(const column_walk *walk)
{
    Py_ssize_t count = 1;
    for (int i = 0; i < walk->dimensions; i++)
        count *= walk->shape[i];
    return count;
}

/* Takes `array`, which may be NULL. */
static PyObject *in_format(PyObject *to_tensor, PyObject *array)
{
    if (!array || !to_tensor)
        return array;
    PyObject *tensor = PyObject_CallFunctionObjArgs(to_tensor, array, NULL);
    Py_DECREF(array);
    return tensor;
}

static PyObject *numbers(const column_walk *walk, PyObject *dtype, Py_ssize_t size,
                         const char *buffer, int64_t start)
{
    static int64_t nothing; /* Where an empty array points. */
    const char *data = item_count(walk) > 0 ? buffer + start * size : (const char *)&nothing;
    PyObject *array = rf_py_ndarray_over(dtype, walk->dimensions, walk->shape, data, walk->owner);
    if (array && ((uintptr_t)data & (uintptr_t)(size - 1))) {
        PyObject *aligned = PyObject_CallMethod(array, "copy", NULL);
        Py_DECREF(array);
        array = aligned;
    }
    return in_format(walk->to_tensor, array);
}

static PyObject *widened_times(const column_walk *walk, PyObject *dtype, const int32_t *times,
                               int64_t start)
{
    void *data;
    PyObject *array = rf_py_ndarray_new(dtype, walk->dimensions, walk->shape, &data);
    if (!array)
        return NULL;
    int64_t *wide = data;
    const Py_ssize_t count = item_count(walk);
    for (Py_ssize_t i = 0; i < count; i++)
        wide[i] = times[start + i] == INT32_MIN ? INT64_MIN : times[start + i];
    return in_format(walk->to_tensor, array);
}

static PyObject *object_at(const rf_py_plan *plan, const struct ArrowArray *array, int64_t index)
{
    if (plan->form == RF_PY_NULLS)
        return Py_NewRef(Py_None);
    const uint8_t *validity = array->buffers[0];
    if (validity && !(validity[index / 8] >> (index % 8) & 1))
        return Py_NewRef(Py_None);
    const bool fixed = plan->form == RF_PY_FIXED_BYTES;
    const int64_t *offsets = array->buffers[1];
    const int64_t begin = fixed ? index * plan->size : offsets[index];
    const Py_ssize_t size = fixed ? plan->size : (Py_ssize_t)(offsets[index + 1] - begin);
    const char *bytes = size > 0 ? (const char *)array->buffers[fixed ? 1 : 2] + begin : "";
    return plan->form == RF_PY_STRINGS ? PyUnicode_DecodeUTF8(bytes, size, NULL)
                                       : PyBytes_FromStringAndSize(bytes, size);
}

static PyObject *objects(const column_walk *walk, const rf_py_plan *plan,
                         const struct ArrowArray *array, int64_t start)
{
    void *data;
    PyObject *result = rf_py_ndarray_new(plan->dtype, walk->dimensions, walk->shape, &data);
    PyObject **items = data;
    const Py_ssize_t count = item_count(walk);
    for (Py_ssize_t i = 0; result && i < count; i++)
        if (!(items[i] = object_at(plan, array, start + i)))
            Py_CLEAR(result);
    if (!result && PyErr_ExceptionMatches(PyExc_UnicodeDecodeError))
        return rf_py_fail(RF_DAMAGED,
                          "Column \"%U\" has a string that is not valid UTF-8. "
                          "Cast it to binary to read its bytes.",
                          walk->column);
    if (!result || !walk->to_tensor)
        return result;
    PyObject *list = PyObject_CallMethod(result, "tolist", NULL);
    Py_DECREF(result);
    return list;
}

/* Takes `offsets`, which may be NULL. */
static PyObject *jagged(const column_walk *outer, const rf_py_plan *plan,
                        const struct ArrowArray *array, PyObject *offsets, int64_t first_item,
                        int64_t items)
{
    column_walk inner = flat(outer, items);
    PyObject *values =
        offsets ? convert(&inner, plan->children, array->children[0], first_item) : NULL;
    PyObject *result = values ? PyType_GenericAlloc((PyTypeObject *)known.jagged, 0) : NULL;
    if (result && (PyObject_GenericSetAttr(result, known.values_name, values) < 0 ||
                   PyObject_GenericSetAttr(result, known.offsets_name, offsets) < 0))
        Py_CLEAR(result);
    Py_XDECREF(values);
    Py_XDECREF(offsets);
    return result;
}

static PyObject *lists(const column_walk *outer, const rf_py_plan *plan,
                       const struct ArrowArray *array, int64_t start)
{
    const int64_t rows = outer->shape[0], *offsets = array->buffers[1];
    const column_walk edges = flat(outer, rows + 1);
    PyObject *bounds = numbers(&edges, known.int64, sizeof *offsets, array->buffers[1], start);
    return jagged(outer, plan, array, bounds, 0, offsets[start + rows]);
}

static PyObject *equal_lists(const column_walk *outer, const rf_py_plan *plan,
                             const struct ArrowArray *array, int64_t start)
{
    const Py_ssize_t rows = outer->shape[0], edges = rows + 1;
    void *data;
    PyObject *bounds = rf_py_ndarray_new(known.int64, 1, &edges, &data);
    for (Py_ssize_t i = 0; bounds && i < edges; i++)
        ((int64_t *)data)[i] = i * plan->size;
    return jagged(outer, plan, array, in_format(outer->to_tensor, bounds), start * plan->size,
                  rows * plan->size);
}

static PyObject *matrix(column_walk *walk, const rf_py_plan *plan, const struct ArrowArray *array,
                        int64_t start)
{
    Py_ssize_t size = plan->size;
    if (plan->form == RF_PY_PADDED && array->length > 0)
        size = (Py_ssize_t)((const int64_t *)array->buffers[1])[1];
    walk->shape[walk->dimensions++] = size;
    PyObject *result = convert(walk, plan->children, array->children[0], start * size);
    walk->dimensions--;
    return result;
}

/* Takes `value`, which may be NULL. */
static bool set_item(PyObject *dict, PyObject *name, PyObject *value)
{
    const bool set = value && PyDict_SetItem(dict, name, value) == 0;
    Py_XDECREF(value);
    return set;
}

static PyObject *fields(column_walk *walk, const rf_py_plan *plan, const struct ArrowArray *array,
                        int64_t start)
{
    PyObject *dict = PyDict_New();
    for (int64_t i = 0; dict && i < plan->child_count; i++) {
        const rf_py_plan *field = &plan->children[i];
        if (!set_item(dict, field->name, convert(walk, field, array->children[i], start)))
            Py_CLEAR(dict);
    }
    return dict;
}

/* The items of `array` from `start` on, in the shape that `walk` has. */
static PyObject *convert(column_walk *walk, const rf_py_plan *plan, const struct ArrowArray *array,
                         int64_t start)
{
    start += array->offset;
    switch (plan->form) {
    case RF_PY_NUMBERS:
        return numbers(walk, plan->dtype, plan->size, array->buffers[1], start);
    case RF_PY_SHORT_TIME:
        return widened_times(walk, plan->dtype, array->buffers[1], start);
    case RF_PY_LIST:
        return lists(walk, plan, array, start);
    case RF_PY_MATRIX:
    case RF_PY_PADDED:
        return matrix(walk, plan, array, start);
    case RF_PY_EQUAL_LISTS:
        return equal_lists(walk, plan, array, start);
    case RF_PY_STRUCT:
        return fields(walk, plan, array, start);
    default:
        return objects(walk, plan, array, start);
    }
}

static PyObject *columns_of(const builder *self, struct ArrowArray *table)
{
    PyObject *columns = PyDict_Copy(self->blank);
    column_walk walk = {.to_tensor = self->to_tensor, .shape = {table->length}, .dimensions = 1};
    for (int64_t i = 0; columns && i < self->plan.child_count; i++) {
        const rf_py_plan *plan = &self->plan.children[i];
        walk.column = plan->name;
        walk.owner = rf_py_memory_new(table->children[i]);
        if (!walk.owner ||
            !set_item(columns, plan->name,
                      convert(&walk, plan, rf_py_memory_array(walk.owner), table->offset)))
            Py_CLEAR(columns);
        Py_XDECREF(walk.owner);
    }
    return columns;
}

PyObject *rf_py_dense_columns(const struct ArrowSchema *dense, const struct ArrowSchema *lossless,
                              struct ArrowArray *table)
{
    builder once = {.blank = PyDict_New()};
    PyObject *columns = once.blank && learn_types() && rf_py_plan_table(&once.plan, dense, lossless)
                            ? columns_of(&once, table)
                            : NULL;
    rf_py_plan_clear(&once.plan);
    Py_XDECREF(once.blank);
    return columns;
}

static PyObject *valid_of(const builder *self, const rf_batch *batch, Py_ssize_t rows)
{
    if (!batch->marks_repeats)
        return Py_NewRef(Py_None);
    void *data;
    PyObject *valid = rf_py_ndarray_new(known.boolean, 1, &rows, &data);
    if (valid) {
        memset(data, 0, (size_t)rows);
        memset(data, 1, (size_t)batch->valid_rows);
    }
    return in_format(self->to_tensor, valid);
}

static bool add_member(const builder *self, PyObject *extras, const char *name, const void *items,
                       Py_ssize_t count, size_t size)
{
    if (!items)
        return true;
    void *data;
    PyObject *array =
        rf_py_ndarray_new(size == sizeof(int32_t) ? known.int32 : known.int64, 1, &count, &data);
    if (array)
        memcpy(data, items, (size_t)count * size);
    array = in_format(self->to_tensor, array);
    const bool added = array && PyDict_SetItemString(extras, name, array) == 0;
    Py_XDECREF(array);
    return added;
}

/* A dict, or None. */
static PyObject *extras_of(const builder *self, const rf_batch *batch)
{
    const rf_batch_members *members = batch->members;
    if (!members)
        return Py_NewRef(Py_None);
    if (!learn_types())
        return NULL;
    PyObject *extras = members->cu_seqlens
                           ? Py_BuildValue("{sL}", "max_seqlen", (long long)members->max_seqlen)
                           : PyDict_New();
    if (extras && !(add_member(self, extras, "source", members->source, batch->array.length,
                               sizeof(int64_t)) &&
                    add_member(self, extras, "group_offsets", members->group_offsets,
                               members->group_count + 1, sizeof(int64_t)) &&
                    add_member(self, extras, "cu_seqlens", members->cu_seqlens,
                               members->segment_count + 1, sizeof(int32_t))))
        Py_CLEAR(extras);
    return extras;
}

static PyObject *build_dense(const builder *self, rf_batch *batch, bool seeded)
{
    const Py_ssize_t rows = (Py_ssize_t)batch->array.length;
    rf_py_batch *result = rf_py_batch_new();
    if (result &&
        !((result->extras = extras_of(self, batch)) &&
          (result->columns = columns_of(self, &batch->array)) &&
          (result->num_rows = PyLong_FromSsize_t(rows)) &&
          (result->seed = seeded ? PyLong_FromUnsignedLongLong(batch->seed) : Py_NewRef(Py_None)) &&
          (result->valid = valid_of(self, batch, rows))))
        Py_CLEAR(result);
    batch->array.release(&batch->array);
    return (PyObject *)result;
}

PyObject *rf_py_build(PyObject *builder_object, rf_batch *batch, bool seeded)
{
    const builder *self = (builder *)builder_object;
    if (!self->from_arrow)
        return build_dense(self, batch, seeded);
    PyObject *extras = extras_of(self, batch);
    if (!extras) {
        batch->array.release(&batch->array);
        return NULL;
    }
    return PyObject_CallFunction(
        self->from_arrow, "NNNN", rf_py_array_capsule(&batch->array),
        batch->marks_repeats ? PyLong_FromLongLong(batch->valid_rows) : Py_NewRef(Py_None),
        seeded ? PyLong_FromUnsignedLongLong(batch->seed) : Py_NewRef(Py_None), extras);
}

rf_layout rf_py_builder_layout(PyObject *builder_object)
{
    return ((builder *)builder_object)->from_arrow ? RF_LAYOUT_ARROW : RF_LAYOUT_DENSE;
}

static bool prepare_dense(builder *self, PyObject *rows)
{
    if (!learn_types() || !rf_py_plan_init(&self->plan, rows, self->to_tensor) ||
        !(self->blank = PyDict_New()))
        return false;
    for (int64_t i = 0; i < self->plan.child_count; i++)
        if (PyDict_SetItem(self->blank, self->plan.children[i].name, Py_None) < 0)
            return false;
    return true;
}

static PyObject *builder_new(PyTypeObject *Py_UNUSED(type), PyObject *args, PyObject *keywords)
{
    static char *names[] = {"rows", "to_tensor", "from_arrow", NULL};
    PyObject *rows, *to_tensor = Py_None, *from_arrow = Py_None;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O|$OO", names, &rows, &to_tensor,
                                     &from_arrow))
        return NULL;
    if (!PyObject_TypeCheck(rows, rf_py_types[RF_PY_DATASET]) &&
        !PyObject_TypeCheck(rows, rf_py_types[RF_PY_LOADER]))
        return PyErr_Format(PyExc_TypeError, "A Builder needs a Dataset or a Loader.");
    builder *self = rf_py_new(RF_PY_BUILDER);
    if (!self)
        return NULL;
    self->to_tensor = to_tensor == Py_None ? NULL : Py_NewRef(to_tensor);
    self->from_arrow = from_arrow == Py_None ? NULL : Py_NewRef(from_arrow);
    if (!self->from_arrow && !prepare_dense(self, rows))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void builder_dealloc(builder *self)
{
    rf_py_plan_clear(&self->plan);
    Py_XDECREF(self->blank);
    Py_XDECREF(self->to_tensor);
    Py_XDECREF(self->from_arrow);
    rf_py_free(self);
}

static PyType_Slot slots[] = {{Py_tp_new, builder_new}, {Py_tp_dealloc, builder_dealloc}, {0}};

PyType_Spec rf_py_builder_spec = {"rowfeed._engine.Builder", sizeof(builder), 0, Py_TPFLAGS_DEFAULT,
                                  slots};
