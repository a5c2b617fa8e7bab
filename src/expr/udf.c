/* Arguments go out as Arrow data without a copy. The result is copied in before the callback
 * returns, so no batch depends on foreign memory or on the lock of another language. */
#include "expr/udf.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/math.h"
#include "base/threads.h"
#include "column/arrow.h"
#include "column/cast.h"
#include "column/dense.h"
#include "expr/bind_context.h"
#include "expr/syntax/lexer.h"

struct rf_udf {
    _Atomic int64_t references;
    rf_udf_options options; /* Without `returns` and `key`. */
    rf_arena arena;
    const rf_type *returns;
    uint64_t serial;
    uint64_t meaning; /* The key's hash, or else the serial. */
    bool has_key;
};

/* ---- The handle ---- */

static uint64_t next_serial(void)
{
    static _Atomic uint64_t count;
    const uint64_t process = rf_derive((uint64_t)getpid(), (uint64_t)rf_now());
    return rf_derive(process, ++count) | 1;
}

static rf_status check_readable(const rf_type *type, rf_error *error)
{
    if (type->kind == RF_UNREADABLE)
        return rf_fail(error, type->problem_status, "%s", type->problem);
    for (int32_t i = 0; i < type->field_count; i++)
        RF_TRY(check_readable(type->fields[i].type, error));
    return RF_OK;
}

static rf_status import_type(const struct ArrowSchema *schema, rf_arena *arena,
                             const rf_type **type, rf_error *error)
{
    RF_TRY(rf_import_type(schema, arena, type, error));
    return check_readable(*type, error);
}

rf_status rf_udf_open(const rf_udf_options *options, rf_udf **udf, rf_error *error)
{
    rf_udf *made = rf_alloc(1, sizeof *made);
    if (!made) {
        if (options->release)
            options->release(options->context);
        return rf_out_of_memory(error);
    }
    made->references = 1;
    made->options = *options;
    made->serial = next_serial();
    made->has_key = options->key;
    made->meaning =
        options->key ? rf_hash_bytes(0, options->key, strlen(options->key)) : made->serial;
    const rf_status status =
        options->run && options->returns
            ? import_type(options->returns, &made->arena, &made->returns, error)
            : rf_fail(error, RF_INVALID, "a function needs `run` and `returns`.");
    if (status == RF_OK)
        *udf = made;
    else
        rf_udf_close(made);
    return status;
}

void rf_udf_close(rf_udf *udf)
{
    if (!udf || atomic_fetch_sub(&udf->references, 1) > 1)
        return;
    if (udf->options.release)
        udf->options.release(udf->options.context);
    rf_arena_free(&udf->arena);
    rf_free(udf);
}

/* ---- The result ---- */

typedef struct udf_call {
    rf_udf_call shown; /* First. */
    const rf_call *call;
    rf_column *out;
    rf_arena arena;
    rf_status returned; /* RF_END before rf_udf_return. */
} udf_call;

/* Whether a cast changes no value's meaning. Values that do not fit are for the cast to refuse.
 * Python's lists have no type of their own, so where there is no value, any type will do. */
static bool converts(const rf_column *from, const rf_type *to)
{
    const rf_type *type = from->type;
    if (rf_column_null_count(from) == from->length)
        return true;
    if (rf_holds_items(type))
        return converts(from->children, rf_item_type(to));
    if (type->kind == RF_STRUCT) {
        bool all = type->field_count == to->field_count;
        for (int32_t i = 0; all && i < type->field_count; i++) {
            const int32_t field = rf_type_find(to, type->fields[i].name);
            all = field >= 0 && converts(&from->children[i], to->fields[field].type);
        }
        return all;
    }
    if (rf_is_integer(type) || rf_is_float(type) || type->kind == RF_DECIMAL)
        return rf_is_float(to) || to->kind == RF_DECIMAL ||
               (rf_is_integer(type) && rf_is_integer(to));
    return type->kind == to->kind ||
           (rf_holds_bytes(type) && rf_holds_bytes(to) && to->kind != RF_STRING);
}

static rf_status copy_result(const udf_call *job, const rf_column *result, rf_error *error)
{
    const char *name = job->call->node->function->name;
    const rf_type *returns = job->out->type;
    if (result->length != job->call->rows)
        return rf_fail(error, RF_INVALID,
                       "the function %s gave a result of length %" PRId64 " for %" PRId64
                       " row%s. It must give one entry for each row.",
                       name, result->length, job->call->rows, job->call->rows == 1 ? "" : "s");
    if (!rf_can_cast(result->type, returns) || !converts(result, returns))
        return rf_fail(error, RF_INVALID,
                       "the function %s gave the type %s, but it is declared to return %s.", name,
                       rf_type_name(result->type).text, rf_type_name(returns).text);
    rf_column cast;
    rf_column_clear(job->out);
    const rf_status status = rf_cast(result, returns, &cast, error) == RF_OK
                                 ? rf_column_append(job->out, &cast, 0, cast.length, error)
                                 : rf_error_prefix(error, "the result of the function %s", name);
    rf_column_free(&cast);
    return status;
}

rf_status rf_udf_return(rf_udf_call *call, const struct ArrowSchema *schema,
                        const struct ArrowArray *array, rf_error *error)
{
    udf_call *job = (udf_call *)call;
    const rf_type *type;
    rf_column result = {0};
    job->returned = import_type(schema, &job->arena, &type, error);
    if (job->returned == RF_OK)
        job->returned = rf_import_column(schema, array, type, NULL, &result, error);
    if (job->returned == RF_OK)
        job->returned = copy_result(job, &result, error);
    rf_column_free(&result);
    return job->returned;
}

/* ---- A call ---- */

static const rf_udf *udf_of(const rf_function *function)
{
    return ((const rf_udf_entry *)function)->udf;
}

/* The fields are named for messages, such as the one about a null in a dense integer. */
static const rf_type *arguments_type(const rf_expr_node *node, rf_arena *arena)
{
    rf_field *fields = rf_arena_alloc(arena, (size_t)node->arg_count, sizeof *fields);
    for (int32_t i = 0; fields && i < node->arg_count; i++) {
        char name[32];
        const int size = snprintf(name, sizeof name, "argument %d", i + 1);
        fields[i] = (rf_field){rf_arena_text(arena, name, (size_t)size), node->args[i]->type, true};
        if (!fields[i].name)
            return NULL;
    }
    return fields ? rf_type_struct(arena, fields, node->arg_count) : NULL;
}

/* The arguments as they go out. A call's types are in its node's `prepared`. */
typedef struct signature {
    const rf_type *lossless, *laid_out;
} signature;

static rf_status prepare_call(rf_expr_node *node, rf_arena *arena, rf_error *error)
{
    signature *types = rf_arena_alloc(arena, 1, sizeof *types);
    if (!types || !(types->lossless = arguments_type(node, arena)))
        return rf_out_of_memory(error);
    const bool dense = udf_of(node->function)->options.layout == RF_LAYOUT_DENSE;
    types->laid_out = dense ? rf_dense_type(arena, types->lossless) : types->lossless;
    node->prepared = types;
    return types->laid_out ? RF_OK : rf_out_of_memory(error);
}

static rf_status export_arguments(const rf_call *call, rf_layout layout, struct ArrowArray *array,
                                  rf_error *error)
{
    const signature *types = call->node->prepared;
    rf_column table;
    rf_status status = rf_column_init(&table, types->lossless, error);
    for (int32_t i = 0; status == RF_OK && i < call->node->arg_count; i++)
        rf_share(call->args[i], &table.children[i]);
    table.length = call->rows;
    if (status == RF_OK && layout == RF_LAYOUT_DENSE)
        status = rf_densify(&table, types->laid_out, error);
    if (status == RF_OK)
        return rf_export_column(&table, layout, array, error);
    rf_column_free(&table);
    return rf_error_prefix(error, "the function %s", call->node->function->name);
}

static rf_status call_back(udf_call *job, rf_error *error)
{
    const rf_function *function = job->call->node->function;
    const rf_udf_options *options = &udf_of(function)->options;
    rf_error said; /* The search for a failed row relies on a success leaving `error` alone. */
    rf_error_set(&said, RF_INVALID, "it failed, and did not say why.");
    const rf_status status = options->run(options->context, &job->shown, &said);
    if (status == RF_OK && job->returned == RF_OK)
        return RF_OK;
    *error = said;
    if (job->returned != RF_OK && job->returned != RF_END)
        return error->status = job->returned;
    if (status == RF_OK)
        rf_error_set(error, RF_INVALID, "it did not call rf_udf_return.");
    /* The caller would take these two for the end of the rows, or for a wait to be repeated. */
    error->status = status <= RF_NEEDS_ROWS ? RF_INVALID : status == RF_TIMEOUT ? RF_IO : status;
    return rf_error_prefix(error, "the function %s", function->name);
}

static rf_status run_call(const rf_call *call, rf_column *out, rf_error *error)
{
    /* Closing a loader waits for its running tasks, of which each may have many calls to go. */
    if (rf_stopping())
        return rf_fail(error, RF_CANCELLED, "cancelled.");
    const signature *types = call->node->prepared;
    const rf_layout layout = udf_of(call->node->function)->options.layout;
    struct ArrowArray arguments = {0};
    struct ArrowSchema schema = {0}, lossless = {0};
    udf_call job = {{&arguments, &schema, &lossless}, call, out, .returned = RF_END};
    rf_status status = export_arguments(call, layout, &arguments, error);
    if (status == RF_OK)
        status = rf_export_schema(types->laid_out, layout, &schema, error);
    if (status == RF_OK)
        status = rf_export_schema(types->lossless, RF_LAYOUT_ARROW, &lossless, error);
    if (status == RF_OK)
        status = call_back(&job, error);
    if (arguments.release)
        arguments.release(&arguments);
    if (schema.release)
        schema.release(&schema);
    if (lossless.release)
        lossless.release(&lossless);
    rf_arena_free(&job.arena);
    return status;
}

static rf_status bind_call(rf_bind_context *context)
{
    const rf_udf *udf = udf_of(context->function);
    for (int32_t i = 0; i < context->count; i++)
        RF_TRY(rf_broadcast(context, &context->args[i]));
    return rf_emit(context, udf->returns, &udf->meaning, sizeof udf->meaning);
}

/* ---- A program's table ---- */

static bool can_be_called(const char *name)
{
    const rf_token token = rf_next_token(name, 0);
    return token.kind == RF_TOKEN_WORD && token.start == 0 && name[token.end] == '\0' &&
           !rf_token_is_keyword(name, token) && !rf_token_is(name, token, "cast");
}

rf_status rf_udf_define(const rf_named_udf *named, rf_arena *arena, const rf_udf_entry **list,
                        rf_error *error)
{
    if (!can_be_called(named->name))
        return rf_fail(error, RF_INVALID,
                       "an expression cannot call a function \"%.200s\". Name it with letters, "
                       "digits and underscores, and avoid keywords.",
                       named->name);
    rf_udf_entry *entry = rf_arena_alloc(arena, 1, sizeof *entry);
    char *name = rf_arena_text(arena, named->name, strlen(named->name));
    if (!entry || !name)
        return rf_out_of_memory(error);
    for (char *letter = name; *letter; letter++)
        *letter = rf_lower(*letter);
    entry->function = (rf_function){name,     {"..."},           bind_call,
                                    run_call, .expensive = true, .prepare = prepare_call};
    entry->udf = (rf_udf *)named->udf;
    entry->udf->references++;
    entry->next = *list;
    *list = entry;
    return RF_OK;
}

void rf_udf_release_entries(const rf_udf_entry *list, const rf_udf_entry *end)
{
    for (; list && list != end; list = list->next)
        rf_udf_close(list->udf);
}

const rf_function *rf_udf_find(const rf_udf_entry *list, const char *name)
{
    while (list && strcmp(list->function.name, name) != 0)
        list = list->next;
    return list ? &list->function : NULL;
}

uint64_t rf_udf_serial(const rf_function *function)
{
    return function->run == run_call ? udf_of(function)->serial : 0;
}

bool rf_udf_lacks_key(const rf_function *function)
{
    return function->run == run_call && !udf_of(function)->has_key;
}
