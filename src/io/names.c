/* A name decides where it can, so that listing reads next to nothing, and so that a damaged file
 * with a data file's name is reported and not passed over. */
#include "io/names.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/json.h"

const rf_file_kind rf_parquet_files = {
    .title = "Parquet",
    .extensions = (const char *const[]){"parquet", "parq", "pq", NULL},
    .magics = (const char *const[]){"PAR1", "PARE" /* Encrypted. */, NULL},
};

const rf_file_kind rf_tfrecord_files = {
    .title = "TFRecord",
    .extensions = (const char *const[]){"tfrecord", "tfrecords", "tfrec", "tfr", "record", NULL},
};

static const char *const codecs[] = {"gz",  "gzip", "zlib", "deflate", "snappy", "zst", "zstd",
                                     "lz4", "lzo",  "br",   "brotli",  "bz2",    "xz",  NULL};

static const char *const documents[] = {"readme",    "license", "licence", "notice",   "copying",
                                        "changelog", "authors", "version", "makefile", "dockerfile",
                                        "manifest",  "success", "notes",   NULL};

static const char *const copies[] = {"bak", "old", "orig", "tmp", NULL};

/* Common beside data, often by the thousand, and never worth a look inside. */
static const char *const other_formats[] = {
    "json", "jsonl", "csv",  "tsv",  "txt",  "md",    "rst",  "yaml",  "yml", "toml",
    "xml",  "html",  "pdf",  "log",  "py",   "sh",    "sql",  "ipynb", "crc", "md5",
    "lock", "jpg",   "jpeg", "png",  "webp", "wav",   "flac", "mp3",   "mp4", "npy",
    "npz",  "pt",    "pkl",  "avro", "orc",  "arrow", "zip",  "tar",   "idx", NULL};

static bool is_among(const char *text, size_t length, const char *const *words)
{
    for (; *words; words++)
        if (strlen(*words) == length && strncasecmp(text, *words, length) == 0)
            return true;
    return false;
}

/* What follows the last dot in the first `length` bytes, or NULL. */
static const char *last_extension(const char *name, size_t length)
{
    while (length > 0 && name[length - 1] != '.')
        length--;
    return length > 0 ? name + length : NULL;
}

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

/* A shard's number may follow, as in train.tfrecord-00003-of-00010. */
static bool is_own_extension(const rf_file_kind *kind, const char *extension)
{
    const size_t length = strcspn(extension, ".-");
    return is_among(extension, length, kind->extensions) &&
           (extension[length] != '-' || is_digit(extension[length + 1]));
}

/* Hive's 000000_0, Trino's 20240101_120000_00001_..., and Hadoop's part-r-00000. */
static bool is_task_output(const char *name)
{
    return (is_digit(*name) && strspn(name, "0123456789") >= 5) || strncmp(name, "part-", 5) == 0;
}

/* Spark's file counter, as in part-00000-<uuid>.c000. */
static bool is_counter(const char *extension)
{
    return *extension == 'c' && strspn(extension + 1, "0123456789") == 3 &&
           strchr(".", extension[4]);
}

/* Judges the first `length` bytes of a name. */
static rf_name_verdict judge_stem(const rf_file_kind *kind, const char *name, size_t length)
{
    const char *extension = last_extension(name, length);
    if (!extension) {
        if (is_among(name, strcspn(name, ".-_"), documents) || strstr(name, "$folder$"))
            return RF_NOT_DATA;
        return is_task_output(name) || !kind->magics ? RF_DATA : RF_MAYBE_DATA;
    }
    if (is_own_extension(kind, extension) || (is_task_output(name) && is_counter(extension)))
        return RF_DATA;
    const size_t extension_length = strcspn(extension, ".");
    if (!kind->magics || is_among(extension, extension_length, other_formats))
        return RF_NOT_DATA;
    /* Such as a.parquet.bak or a.parquet._COPYING_: its rows are likely another file's. */
    const char *before = last_extension(name, (size_t)(extension - 1 - name));
    const bool is_copy = (before && is_own_extension(kind, before)) || name[length - 1] == '~' ||
                         is_among(extension, extension_length, copies);
    return is_copy ? RF_SET_ASIDE : RF_MAYBE_DATA;
}

rf_name_verdict rf_judge_name(const rf_file_kind *kind, const char *name)
{
    const char *extension = last_extension(name, strlen(name));
    /* a.parquet.gzip is how pandas' manual names a Parquet file. If it is an archive instead, it
     * still holds rows, so opening should say that it cannot read them. */
    const bool has_codec = extension && is_among(extension, strlen(extension), codecs);
    return judge_stem(kind, name, has_codec ? (size_t)(extension - 1 - name) : strlen(name));
}

bool rf_is_unfinished_part(const char *name)
{
    int end = 0;
    (void)sscanf(name, ".part-%*[-0-9].parquet.%*16[0-9a-f].tmp%n", &end);
    return end > 0 && name[end] == '\0';
}

/* The extension that makes it one, or NULL. */
static const char *find_text_extension(const char *name)
{
    static const char *const texts[] = {"csv", "tsv", "jsonl", "ndjson", "json", NULL};
    const char *extension = last_extension(name, strlen(name));
    if (extension && is_among(extension, strlen(extension), codecs))
        extension = last_extension(name, (size_t)(extension - 1 - name));
    return extension && is_among(extension, strcspn(extension, "."), texts) ? extension : NULL;
}

bool rf_is_text_table(const char *name)
{
    return find_text_extension(name) != NULL;
}

void rf_suggest_conversion(const char *path, rf_error *error)
{
    const char *extension = path ? find_text_extension(path) : NULL;
    if (!extension)
        return;
    const bool is_csv = strncasecmp(extension + 1, "sv", 2) == 0;
    rf_builder line = {0};
    rf_builder_print(&line, "import duckdb; duckdb.read_%s(", is_csv ? "csv" : "json");
    rf_json_add_string(&line, path, strlen(path));
    rf_builder_print(&line, ").write_parquet(");
    rf_json_add_string(&line, path, (size_t)(extension - path));
    if (!line.failed)
        rf_error_append(
            error, " rowfeed does not read %s. This line of Python converts it: %.*sparquet\")",
            is_csv ? "CSV" : "JSON Lines", (int)line.size - 1, line.data);
    rf_builder_free(&line);
}
