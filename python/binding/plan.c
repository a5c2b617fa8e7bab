/* Arrow's format strings to forms and dtypes. */
#include "plan.h"

#include <stdlib.h>

static const struct leaf {
    const char *prefix; /* Of the format. */
    rf_py_form form;
    Py_ssize_t size;
    const char *dtype;
} leaves[] = {
    {"c", RF_PY_NUMBERS, 1, "i1"},
    {"C", RF_PY_NUMBERS, 1, "u1"},
    {"s", RF_PY_NUMBERS, 2, "i2"},
    {"S", RF_PY_NUMBERS, 2, "u2"},
    {"i", RF_PY_NUMBERS, 4, "i4"},
    {"I", RF_PY_NUMBERS, 4, "u4"},
    {"l", RF_PY_NUMBERS, 8, "i8"},
    {"L", RF_PY_NUMBERS, 8, "u8"},
    {"e", RF_PY_NUMBERS, 2, "f2"},
    {"f", RF_PY_NUMBERS, 4, "f4"},
    {"g", RF_PY_NUMBERS, 8, "f8"},
    {"b", RF_PY_NUMBERS, 1, "?"},
    {"tdD", RF_PY_SHORT_TIME, 4, "M8[D]"},
    {"tdm", RF_PY_NUMBERS, 8, "M8[ms]"},
    {"tts", RF_PY_SHORT_TIME, 4, "m8[s]"},
    {"ttm", RF_PY_SHORT_TIME, 4, "m8[ms]"},
    {"ttu", RF_PY_NUMBERS, 8, "m8[us]"},
    {"ttn", RF_PY_NUMBERS, 8, "m8[ns]"},
    {"tss", RF_PY_NUMBERS, 8, "M8[s]"},
    {"tsm", RF_PY_NUMBERS, 8, "M8[ms]"},
    {"tsu", RF_PY_NUMBERS, 8, "M8[us]"},
    {"tsn", RF_PY_NUMBERS, 8, "M8[ns]"},
    {"tDs", RF_PY_NUMBERS, 8, "m8[s]"},
    {"tDm", RF_PY_NUMBERS, 8, "m8[ms]"},
    {"tDu", RF_PY_NUMBERS, 8, "m8[us]"},
    {"tDn", RF_PY_NUMBERS, 8, "m8[ns]"},
    {"n", RF_PY_NULLS, 0, "O"},
    {"U", RF_PY_STRINGS, 0, "O"},
    {"Z", RF_PY_BYTES, 0, "O"},
    {"w:", RF_PY_FIXED_BYTES, 0, "O"},
};

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static Py_ssize_t size_in(const char *format)
{
    return (Py_ssize_t)strtoll(strchr(format, ':') + 1, NULL, 10);
}

static bool plan_leaf(rf_py_plan *plan, const char *format, bool for_torch)
{
    for (size_t i = 0; i < sizeof leaves / sizeof *leaves; i++) {
        const struct leaf *leaf = &leaves[i];
        if (!starts_with(format, leaf->prefix))
            continue;
        plan->form = leaf->form;
        plan->size = leaf->form == RF_PY_FIXED_BYTES ? size_in(format) : leaf->size;
        plan->dtype = rf_py_dtype(for_torch && format[0] == 't' ? "i8" : leaf->dtype);
        return plan->dtype;
    }
    return rf_py_fail(RF_UNSUPPORTED,
                      "Column \"%U\" has the Arrow type \"%s\", which no array can hold. "
                      "Use format=\"arrow\".",
                      plan->name, format);
}

/* The dimensions of the deepest array that `plan` makes; too many if it makes a Jagged. */
static int dimensions(const rf_py_plan *plan)
{
    if (plan->form == RF_PY_LIST || plan->form == RF_PY_EQUAL_LISTS)
        return RF_PY_MAX_DIMENSIONS;
    int most = 1;
    for (int64_t i = 0; i < plan->child_count; i++) {
        const int below = dimensions(&plan->children[i]);
        most = below > most ? below : most;
    }
    return most + (plan->form == RF_PY_MATRIX || plan->form == RF_PY_PADDED);
}

/* A dense bool is a uint8 to Arrow; only the lossless schema tells the two apart. There, a tensor
 * may have one list for all its axes. */
static bool plan_column(rf_py_plan *plan, const struct ArrowSchema *dense,
                        const struct ArrowSchema *lossless, bool for_torch)
{
    const char *name = dense->name ? dense->name : "";
    plan->name = PyUnicode_DecodeUTF8(name, (Py_ssize_t)strlen(name), "replace");
    if (!plan->name)
        return false;
    PyUnicode_InternInPlace(&plan->name);
    if (dense->format[0] != '+')
        return plan_leaf(plan, lossless->format[0] == 'b' ? "b" : dense->format, for_torch);

    plan->children = PyMem_Calloc((size_t)dense->n_children + 1, sizeof *plan->children);
    if (!plan->children)
        return PyErr_NoMemory();
    plan->child_count = dense->n_children;
    for (int64_t i = 0; i < plan->child_count; i++)
        if (!plan_column(&plan->children[i], dense->children[i],
                         lossless->n_children ? lossless->children[i] : lossless, for_torch))
            return false;
    if (starts_with(dense->format, "+w:")) {
        plan->size = size_in(dense->format);
        const bool fits = dimensions(plan->children) < RF_PY_MAX_DIMENSIONS;
        plan->form = fits ? RF_PY_MATRIX : RF_PY_EQUAL_LISTS;
    } else if (dense->metadata && dimensions(plan->children) < RF_PY_MAX_DIMENSIONS) {
        plan->form = RF_PY_PADDED; /* The one extension that a dense list can have. */
    } else {
        plan->form = starts_with(dense->format, "+s") ? RF_PY_STRUCT : RF_PY_LIST;
    }
    return true;
}

bool rf_py_plan_table(rf_py_plan *plan, const struct ArrowSchema *dense,
                      const struct ArrowSchema *lossless)
{
    return plan_column(plan, dense, lossless, false);
}

static rf_status schema_of(PyObject *rows, rf_layout layout, struct ArrowSchema *schema,
                           rf_error *error)
{
    if (PyObject_TypeCheck(rows, rf_py_types[RF_PY_LOADER]))
        return rf_loader_schema(((rf_py_loader *)rows)->loader, layout, schema, error);
    return rf_dataset_schema(((rf_py_dataset *)rows)->dataset, layout, schema, error);
}

bool rf_py_plan_init(rf_py_plan *plan, PyObject *dataset_or_loader, bool for_torch)
{
    rf_error error;
    struct ArrowSchema dense, lossless;
    if (schema_of(dataset_or_loader, RF_LAYOUT_DENSE, &dense, &error) != RF_OK)
        return rf_py_raise(&error);
    bool planned = false;
    if (schema_of(dataset_or_loader, RF_LAYOUT_ARROW, &lossless, &error) == RF_OK) {
        planned = plan_column(plan, &dense, &lossless, for_torch);
        lossless.release(&lossless);
    } else {
        rf_py_raise(&error);
    }
    dense.release(&dense);
    return planned;
}

void rf_py_plan_clear(rf_py_plan *plan)
{
    for (int64_t i = 0; i < plan->child_count; i++)
        rf_py_plan_clear(&plan->children[i]);
    PyMem_Free(plan->children);
    Py_XDECREF(plan->name);
    Py_XDECREF(plan->dtype);
}
