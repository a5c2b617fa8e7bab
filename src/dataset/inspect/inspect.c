/* A report on files as JSON: their totals, a profile of each column that the query reads, and
 * findings. A finding has a level ("error": training will fail; "warning": it will be slow or
 * large; "note"), a kind, a column or null, a message and a remedy. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "dataset/inspect/profile.h"
#include "parquet/codec.h"
#include "table/splits.h"

enum {
    MANY_PARTS = 16, /* Fewer files or row groups than this cost little, however small. */
    TINY_FILE_BYTES = 1 << 20,
    TINY_GROUP_BYTES = 64 << 10,
    SAMPLED_COLUMNS = 128 /* Each costs a read, which is slow from a store. */
};

typedef struct report {
    const rf_files *files;
    rf_builder json, findings;
    uint32_t codecs;
} report;

typedef struct finding {
    const char *level, *kind, *column, *remedy;
} finding;

static void add_text(rf_builder *json, const char *before, const char *text)
{
    rf_builder_print(json, "%s", before);
    if (text)
        rf_json_add_string(json, text, strlen(text));
    else
        rf_builder_print(json, "null");
}

/* A negative count is unknown. */
static void add_count(rf_builder *json, const char *key, int64_t count)
{
    if (count < 0)
        rf_builder_print(json, ",\"%s\":null", key);
    else
        rf_builder_print(json, ",\"%s\":%" PRId64, key, count);
}

RF_PRINTF(3) static void add_finding(report *out, finding found, const char *format, ...)
{
    char message[sizeof(rf_error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    add_text(&out->findings, out->findings.size ? ",{\"level\":" : "{\"level\":", found.level);
    add_text(&out->findings, ",\"kind\":", found.kind);
    add_text(&out->findings, ",\"column\":", found.column);
    add_text(&out->findings, ",\"message\":", message);
    add_text(&out->findings, ",\"remedy\":", found.remedy);
    rf_builder_print(&out->findings, "}");
}

static void judge_column(report *out, const rf_field *field, const rf_profile *profile)
{
    const char *name = field->name;
    if (profile->integer_nulls > 0) {
        const char *remedy = "Use fill_null(column, value), or cast(column as float32) to get NaN.";
        add_finding(out, (finding){"error", "integer-nulls", name, remedy},
                    "column \"%s\" has nulls (%" PRId64 " by the footers), which %s cannot hold in "
                    "NumPy or torch.",
                    name, profile->integer_nulls, rf_type_name(field->type).text);
    }
    if (profile->page_bytes >= RF_HUGE_PAGE_BYTES) {
        const char *remedy = "Rewrite the files with pages of about 1 MiB: in pyarrow, set "
                             "data_page_size, and a smaller write_batch_size for large values.";
        add_finding(out, (finding){"warning", "huge-pages", name, remedy},
                    "column \"%s\" has huge pages of %" PRId64 " MiB. Each place that a shuffle "
                    "draws from may hold one, so it mixes fewer places and takes more memory.",
                    name, profile->page_bytes / RF_MIB);
    }
    if (profile->narrower) {
        const char *remedy = "Nothing is lost; write one type everywhere to spare the conversion.";
        add_finding(out, (finding){"note", "widened", name, remedy},
                    "the schemas differ: column \"%s\" is %s in %s, and is read as %s.", name,
                    rf_type_name(profile->narrower).text, profile->narrower_path,
                    rf_type_name(field->type).text);
    }
}

/* What makes a column unreadable is a finding, so that the others are still described. */
static rf_status add_column(report *out, int32_t column, bool sampled, rf_error *error)
{
    const rf_field *field = &out->files->source.schema->fields[column];
    const bool typed = field->type->kind != RF_UNREADABLE;
    rf_profile profile = {0};
    const rf_status status =
        typed ? rf_profile_column(out->files, column, sampled, &profile, error)
              : rf_fail(error, field->type->problem_status, "%s", field->type->problem);
    if (status == RF_OK) {
        judge_column(out, field, &profile);
    } else if (!typed || status == RF_DAMAGED || status == RF_UNSUPPORTED) {
        const bool differs = status == RF_INVALID || status == RF_NO_COLUMN;
        const finding found = {"error", differs ? "schemas-differ" : "unreadable", field->name,
                               NULL};
        add_finding(out, found, "%s", error->message); /* It has its remedy. */
        profile = (rf_profile){.stored_bytes = -1, .plain_bytes = -1, .nulls = -1};
    } else {
        return status;
    }
    out->codecs |= profile.codecs;
    add_text(&out->json, "{\"name\":", field->name);
    add_text(&out->json, ",\"type\":", typed ? rf_type_name(field->type).text : NULL);
    add_count(&out->json, "bytes", profile.stored_bytes);
    add_count(&out->json, "uncompressed_bytes", profile.plain_bytes);
    add_count(&out->json, "nulls", profile.nulls);
    add_count(&out->json, "sorted_runs", profile.sorted_runs);
    rf_builder_print(&out->json, "}");
    return RF_OK;
}

/* The inputs of `program`, or with NULL every column. */
static rf_status add_columns(report *out, const rf_program *program, const rf_work *work,
                             rf_error *error)
{
    const rf_type *columns = program ? rf_program_input_type(program) : out->files->source.schema;
    rf_builder_print(&out->json, ",\"columns\":[");
    for (int32_t i = 0, shown = 0; i < columns->field_count; i++) {
        if (!program && out->files->catalog.columns[i].hidden)
            continue;
        RF_TRY(rf_report(work, "columns", i, columns->field_count, error));
        rf_builder_print(&out->json, "%s", shown++ > 0 ? "," : "");
        RF_TRY(add_column(out, program ? rf_program_input_fields(program)[i] : i,
                          i < SAMPLED_COLUMNS, error));
    }
    rf_builder_print(&out->json, "]");
    return RF_OK;
}

static int64_t count_live_rows(const rf_files *files, size_t file)
{
    int64_t rows = 0;
    for (int32_t k = 0; k < files->open[file]->footer->group_count; k++) {
        const int64_t group = files->first_groups[file] + k;
        const int64_t size = rf_group_size(&files->source, group);
        const uint64_t *live = files->source.live_rows[group];
        rows += live ? rf_bits_count(live, rf_bit_words(size)) : size;
    }
    return rows;
}

/* Each file that is of a split, as [split, rows]. */
static void add_splits(report *out)
{
    const char *before = "[";
    rf_builder_print(&out->json, ",\"splits\":[");
    for (size_t i = 0; !out->files->list.manifest && i < out->files->open_count; i++) {
        const rf_split_name split = rf_split_in_name(out->files->open[i]->entry.name);
        if (!*split.text)
            continue;
        add_text(&out->json, before, split.text);
        rf_builder_print(&out->json, ",%" PRId64 "]", count_live_rows(out->files, i));
        before = ",[";
    }
    rf_builder_print(&out->json, "]");
}

static void add_totals(report *out)
{
    const rf_source *source = &out->files->source;
    const int64_t files = (int64_t)source->file_count, groups = source->group_count;
    int64_t bytes = 0;
    for (int64_t i = 0; i < files; i++)
        bytes = rf_add_costs(bytes, out->files->open[i]->entry.size);
    int64_t rows = 0;
    for (size_t i = 0; i < source->file_count; i++)
        rows += count_live_rows(out->files, i);
    rf_builder_print(&out->json, "{\"rows\":%" PRId64, rows);
    add_count(&out->json, "deleted_rows", source->group_starts[groups] - rows);
    add_count(&out->json, "files", files);
    add_count(&out->json, "row_groups", groups);
    add_count(&out->json, "bytes", bytes);
    add_text(&out->json,
             ",\"created_by\":", files > 0 ? out->files->open[0]->footer->created_by : "");

    if (files >= MANY_PARTS && bytes / files < TINY_FILE_BYTES) {
        const char *remedy = "Merge them into files of 100 MiB or more, or open them with index= "
                             "so that their footers are read once.";
        add_finding(out, (finding){"warning", "tiny-files", NULL, remedy},
                    "the files are tiny: %" PRId64 " of them average %" PRId64 " KiB. Each costs "
                    "a footer to open, and requests of its own to read.",
                    files, rf_ceil_div(bytes / files, RF_KIB));
    } else if (groups >= MANY_PARTS && bytes / groups < TINY_GROUP_BYTES) {
        const char *remedy = "Rewrite the files with row groups of 10 MiB or more.";
        add_finding(out, (finding){"warning", "tiny-row-groups", NULL, remedy},
                    "the row groups are tiny: %" PRId64 " of them average %" PRId64 " KiB. "
                    "Footers grow, and decoding starts over in each.",
                    groups, rf_ceil_div(bytes / groups, RF_KIB));
    }
}

static void add_codecs(report *out)
{
    const char *separator = "";
    rf_builder_print(&out->json, ",\"codecs\":[");
    for (int codec = 0; codec <= RF_CODEC_LZ4_RAW; codec++) {
        if (!(out->codecs >> codec & 1))
            continue;
        const char *name = rf_codec_name((rf_codec)codec);
        add_text(&out->json, separator, name);
        separator = ",";
        if (codec == RF_CODEC_GZIP || codec == RF_CODEC_BROTLI) {
            const char *remedy = "Rewrite the files with zstd or snappy.";
            add_finding(out, (finding){"note", "slow-codec", NULL, remedy},
                        "%s takes several times as long to decompress as other codecs.", name);
        }
    }
    rf_builder_print(&out->json, "]");
}

static rf_status describe(report *out, const rf_dataset_options *options, rf_error *error)
{
    const rf_query *query = &options->query;
    const rf_scope scope = rf_scope_of(options, out->files->source.schema);
    rf_program *program = NULL;
    if (query->columns)
        RF_TRY(rf_program_compile(&scope, query->columns, query->column_count, &program, error));
    add_totals(out);
    add_splits(out);
    const rf_status status = add_columns(out, program, &options->work, error);
    rf_program_release(program);
    RF_TRY(status);
    add_codecs(out);
    rf_builder_print(&out->json, ",\"findings\":[%s]}",
                     out->findings.size ? out->findings.data : "");
    return out->findings.failed ? rf_out_of_memory(error) : RF_OK;
}

rf_status rf_dataset_inspect(const rf_dataset_options *options, rf_bytes *json, rf_error *error)
{
    rf_files *files = NULL;
    RF_TRY(rf_files_open(options, &files, error));
    report out = {.files = files};
    const rf_status status = describe(&out, options, error);
    rf_builder_free(&out.findings);
    rf_source_release(&files->source);
    if (status == RF_OK)
        return rf_builder_finish(&out.json, json, error);
    rf_builder_free(&out.json);
    return status;
}
