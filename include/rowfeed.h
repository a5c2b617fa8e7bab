/* rowfeed: Parquet files to shuffled, sharded, resumable training batches.
 *
 * Errors.     A function that can fail returns an rf_status and, unless that is RF_OK, describes
 *             the failure in the caller's rf_error. Its other outputs then need no clean-up.
 * Ownership.  Arguments are borrowed for the call unless it says "takes". Each handle is freed by
 *             its close function, which accepts NULL. Handles keep alive what they were made from,
 *             so they may be closed in any order. Arrow data outlives every handle.
 * Threads.    Datasets are immutable, and any number of threads may use one. So they may a loader.
 *             An iterator or a writer is used by one thread at a time, except where noted.
 *             After fork() the child may use datasets and loaders, and may only close iterators.
 * Options.    Fill an options struct with its defaults function, then set fields. Later versions
 *             take new fields from `reserved`, so compiled programs keep working.
 * Text        is UTF-8 and ends in NUL. Paths are bytes. */
#ifndef ROWFEED_H
#define ROWFEED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RF_VERSION "0.2.0"
#define RF_API __attribute__((visibility("default")))

/* ---- Arrow's C Data and C Stream interfaces ---- */

#ifndef ARROW_C_DATA_INTERFACE
#define ARROW_C_DATA_INTERFACE
#define ARROW_FLAG_DICTIONARY_ORDERED 1
#define ARROW_FLAG_NULLABLE 2
#define ARROW_FLAG_MAP_KEYS_SORTED 4

struct ArrowSchema {
    const char *format;
    const char *name;
    const char *metadata;
    int64_t flags;
    int64_t n_children;
    struct ArrowSchema **children;
    struct ArrowSchema *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
};

struct ArrowArray {
    int64_t length;
    int64_t null_count;
    int64_t offset;
    int64_t n_buffers;
    int64_t n_children;
    const void **buffers;
    struct ArrowArray **children;
    struct ArrowArray *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
};
#endif

#ifndef ARROW_C_STREAM_INTERFACE
#define ARROW_C_STREAM_INTERFACE
struct ArrowArrayStream {
    int (*get_schema)(struct ArrowArrayStream *, struct ArrowSchema *out);
    int (*get_next)(struct ArrowArrayStream *, struct ArrowArray *out);
    const char *(*get_last_error)(struct ArrowArrayStream *);
    void (*release)(struct ArrowArrayStream *);
    void *private_data;
};
#endif

/* ---- Basics ---- */

typedef enum rf_status {
    RF_OK = 0,
    RF_END,          /* Not a failure: there are no more batches. */
    RF_NEEDS_ROWS,   /* Not a failure: see rf_iterator_supply. */
    RF_INVALID,      /* An option, expression, state or value cannot be used. */
    RF_NOT_FOUND,    /* No such file. */
    RF_EXISTS,       /* The output is there already. */
    RF_NO_COLUMN,    /* No such column. */
    RF_NO_KEY,       /* rf_dataset_find met an absent value. */
    RF_OUT_OF_RANGE, /* An index is past the end. */
    RF_DAMAGED,      /* A file is not what it claims to be. */
    RF_UNSUPPORTED,  /* Valid input that is past a limit or uses what rowfeed does not read. */
    RF_DENIED,       /* No permission. */
    RF_IO,           /* Reading or writing failed, or a file changed while in use. */
    RF_TRANSIENT,    /* From a store's callback only: worth another try. */
    RF_NO_MEMORY,
    RF_TIMEOUT,
    RF_CANCELLED
} rf_status;

typedef struct rf_error {
    rf_status status;
    int system_error; /* The errno of the system call that failed, or 0. */
    char message[2040];
} rf_error;

/* Receives what a user should know, though the work goes on. Any thread may call it. */
typedef void (*rf_warning_function)(void *context, const char *message);

/* For the whole process. With NULL, the default, warnings go to stderr. */
RF_API void rf_set_warning_handler(rf_warning_function function, void *context);

/* Bytes that the library made. A NUL follows them, so JSON is also a C string. */
typedef struct rf_bytes {
    char *data;
    size_t size;
} rf_bytes;

RF_API void rf_bytes_free(rf_bytes *bytes);

/* The library's version, and the vector instructions in use: "avx2", "neon" or "none". */
RF_API const char *rf_version(void);
RF_API const char *rf_instruction_set(void);

/* How a long call runs. All zeros, or a NULL pointer, gives the defaults. */
typedef struct rf_work {
    int threads; /* 0: the cores this process may use, shared among the machine's ranks. */
    /* Called on the caller's thread, about ten times a second. Return false to cancel. */
    bool (*progress)(void *context, const char *stage, int64_t done, int64_t total);
    void *context;
} rf_work;

/* How columns are laid out as Arrow data. */
typedef enum rf_layout {
    RF_LAYOUT_ARROW = 0, /* Lossless. */
    /* Ready for tensors. Offsets have 64 bits and start at 0, a bool is a uint8, a decimal is a
     * float64, a map is a list of structs, a null float is NaN, a null list is empty, a null date
     * or time is the type's least value, and a null integer or bool is an error. Only strings,
     * bytes and the null type have nulls. The caller may write to the buffers. */
    RF_LAYOUT_DENSE
} rf_layout;

/* ---- Codecs that the build found no library for ---- */

/* Writes to `out` and sets `*out_size`, which holds its capacity on entry. Any thread may call. */
typedef bool (*rf_codec_function)(void *context, const void *in, size_t in_size, void *out,
                                  size_t *out_size);

/* Names: "snappy", "zstd", "gzip", "brotli", "lz4" (one raw block). `compress` may be NULL. */
RF_API bool rf_codec_is_native(const char *name);
RF_API rf_status rf_codec_register(const char *name, rf_codec_function decompress,
                                   rf_codec_function compress, void *context, rf_error *error);

/* ---- Object stores ---- */

/* Receives one object of a listing. `version` changes when the object does; it may be "". */
typedef rf_status (*rf_found_function)(void *sink, const char *url, int64_t size,
                                       const char *version, rf_error *error);

/* Serves every path that has "://". Many threads call it at once. It is copied by the call that
 * is given it, and `release` is called exactly once, also if that call fails. */
typedef struct rf_store {
    void *context;
    /* Reports the object at `url`, or else every object below it, or nothing. */
    rf_status (*list)(void *context, const char *url, rf_found_function found, void *sink,
                      rf_error *error);
    /* Optional. Reports the objects directly in the folder `url`, and its folders with size -1,
     * so that a glob need not list what it cannot match. */
    rf_status (*browse)(void *context, const char *url, rf_found_function found, void *sink,
                        rf_error *error);
    /* Reads exactly `size` bytes, and fails if the object is no longer at `version`. A loader may
     * skip an object that gives RF_NOT_FOUND, or RF_IO with ESTALE as its `system_error`. */
    rf_status (*read)(void *context, const char *url, const char *version, int64_t offset,
                      size_t size, void *out, rf_error *error);
    /* For writers. An object appears, whole, when it is finished with `keep`. */
    rf_status (*create)(void *context, const char *url, void **upload, rf_error *error);
    rf_status (*append)(void *context, void *upload, const void *data, size_t size,
                        rf_error *error);
    rf_status (*finish)(void *context, void *upload, bool keep, rf_error *error);
    rf_status (*remove)(void *context, const char *url, rf_error *error);
    void (*release)(void *context);
    uint64_t reserved[8];
} rf_store;

/* For a callback that waits: whether the call or iterator that it serves is being cancelled or
 * closed. The callback may then return RF_CANCELLED. */
RF_API bool rf_stopping(void);

/* For a callback that is about to return RF_TRANSIENT because the store answered "not now": the
 * next try waits at least `seconds`, which is 0 if the store named no time. */
RF_API void rf_retry_after(double seconds);

/* As `retries`: go on for five minutes, or make six tries if the store has never answered. */
enum { RF_RETRIES_AUTO = -1 };

/* ---- Datasets ---- */

/* An immutable list of rows: files sorted bytewise by path, rows in file order. */
typedef struct rf_dataset rf_dataset;

typedef struct rf_output {
    const char *name;
    const char *expression; /* NULL: the column that is literally called `name`. */
} rf_output;

/* A named array for `lookup` and `index_of`. It is copied. */
typedef struct rf_table {
    const char *name;
    const struct ArrowSchema *schema;
    const struct ArrowArray *array;
} rf_table;

/* What to compute from rows, and which rows to keep. `where` sees the input, not the outputs. */
typedef struct rf_query {
    const rf_output *columns; /* NULL: all. */
    size_t column_count;
    const char *where; /* NULL: all. */
    const rf_table *tables;
    size_t table_count;
} rf_query;

typedef struct rf_dataset_options {
    const char *const *paths; /* Files, folders, globs or URLs; each may join several by commas. */
    size_t path_count;
    rf_query query;
    int64_t limit_files;     /* Keep the first n files. Default -1: all. */
    bool missing_as_null;    /* A selected column that a file lacks is null there, not an error. */
    const rf_store *store;   /* Needed for URLs. */
    int retries;             /* Further tries after RF_TRANSIENT. Default RF_RETRIES_AUTO. */
    const char *index;       /* A file that keeps what opening learned. */
    const char *root;        /* If set, paths are relative to it and nothing outside is reached. */
    const rf_bytes *surveys; /* From rf_dataset_survey: work that need not be done again. */
    size_t survey_count;
    rf_bytes snapshot; /* From rf_dataset_snapshot: stands in for listing and reading footers. */
    /* If set, these files and no others: rf_dataset_file's of an earlier opening, in its order. */
    const char *const *only;
    size_t only_count;
    rf_work work;
    const struct rf_named_udf *functions; /* For this query and later ones. */
    size_t function_count;
    /* JSON that gives a table's files, columns and deleted rows, in place of `paths`. */
    const char *manifest;
    const char *split;                /* In Hugging Face's layouts, the only split to read. */
    const char *partition_root;       /* The folder below which key=value names are columns. */
    const struct ArrowSchema *schema; /* A struct of the types that some columns are read as. */
    bool prune; /* Files whose folders `where` rules out are not opened. A manifest's never are. */
    uint64_t reserved[9];
} rf_dataset_options;

RF_API void rf_dataset_defaults(rf_dataset_options *options);
RF_API rf_status rf_dataset_open(const rf_dataset_options *options, rf_dataset **dataset,
                                 rf_error *error);
/* Takes `stream`, whose arrays are structs, and reads it to its end. */
RF_API rf_status rf_dataset_from_arrow(struct ArrowArrayStream *stream, rf_dataset **dataset,
                                       rf_error *error);
/* A new dataset over this one's output. It inherits the tables. */
RF_API rf_status rf_dataset_query(const rf_dataset *dataset, const rf_query *query,
                                  const rf_work *work, rf_dataset **result, rf_error *error);
/* Adds the columns of `other`'s row whose unique `key` (NULL: `on`) equals the column or expression
 * `on`, or nulls. Unless `into` is NULL, they are one struct of that name. `other` is held in
 * memory, and may be closed afterwards. */
RF_API rf_status rf_dataset_join(const rf_dataset *dataset, const rf_dataset *other, const char *on,
                                 const char *key, const char *into, const rf_work *work,
                                 rf_dataset **result, rf_error *error);
/* The same rows, decoded once into a file under `folder` that all processes map. */
RF_API rf_status rf_dataset_cache(const rf_dataset *dataset, const char *folder,
                                  const rf_work *work, rf_dataset **result, rf_error *error);
/* Fills `parts` with `count` disjoint datasets that hold every row; `fractions` add up to 1. Rows
 * with equal values of the expression `by`, unless that is NULL, stay together. */
RF_API rf_status rf_dataset_split(const rf_dataset *dataset, const double *fractions, size_t count,
                                  const char *by, uint64_t seed, const rf_work *work,
                                  rf_dataset **parts, rf_error *error);
/* A random part of the rows, likewise. It is independent of a split with the same seed. */
RF_API rf_status rf_dataset_sample(const rf_dataset *dataset, double fraction, const char *by,
                                   uint64_t seed, const rf_work *work, rf_dataset **result,
                                   rf_error *error);
/* JSON: {"type", "values"}, with the values that a partition key has in the rows, ascending and as
 * text, and then null if there is one. */
RF_API rf_status rf_dataset_partitions(const rf_dataset *dataset, const char *key, rf_bytes *json,
                                       rf_error *error);
/* The rows that have one of those values; NULL stands for null. */
RF_API rf_status rf_dataset_partition(const rf_dataset *dataset, const char *key,
                                      const rf_bytes *value, rf_dataset **result, rf_error *error);
RF_API void rf_dataset_close(rf_dataset *dataset);

RF_API int64_t rf_dataset_rows(const rf_dataset *dataset);
RF_API size_t rf_dataset_file_count(const rf_dataset *dataset);
RF_API const char *rf_dataset_file(const rf_dataset *dataset, size_t index);
/* The bytes of footers and filter columns that making this dataset read. */
RF_API int64_t rf_dataset_bytes_read(const rf_dataset *dataset);
/* A struct with a field for each output. */
RF_API rf_status rf_dataset_schema(const rf_dataset *dataset, rf_layout layout,
                                   struct ArrowSchema *schema, rf_error *error);

/* The given rows, in the order asked. A negative index counts from the end. */
RF_API rf_status rf_dataset_take(const rf_dataset *dataset, const int64_t *rows, size_t count,
                                 rf_layout layout, const rf_work *work, struct ArrowArray *array,
                                 rf_error *error);
/* For each value, the first row where `column` has it. `rows` has room for `values->length`. */
RF_API rf_status rf_dataset_find(const rf_dataset *dataset, const char *column,
                                 const struct ArrowSchema *schema, const struct ArrowArray *values,
                                 const rf_work *work, int64_t *rows, rf_error *error);

typedef struct rf_location {
    int64_t file; /* For rf_dataset_file, or -1 in Arrow data. */
    int64_t row;  /* In that file or data, whatever filters keep. */
} rf_location;

/* Where each of the given rows is stored. It reads nothing. */
RF_API rf_status rf_dataset_locate(const rf_dataset *dataset, const int64_t *rows, size_t count,
                                   rf_location *locations, rf_error *error);
/* Every row, in order, decoded ahead on `threads` threads (0: the default). */
RF_API rf_status rf_dataset_stream(const rf_dataset *dataset, int threads,
                                   struct ArrowArrayStream *stream, rf_error *error);

/* JSON: the first `count` rows as an array of objects, for people to read. Dates and times are
 * ISO 8601, decimals and non-finite floats are strings, and bytes are hexadecimal. */
RF_API rf_status rf_dataset_preview(const rf_dataset *dataset, int64_t count, rf_bytes *json,
                                    rf_error *error);

/* JSON: the files that `options` name, as [{"path", "size"}]. None of them is read. */
RF_API rf_status rf_dataset_list(const rf_dataset_options *options, rf_bytes *json,
                                 rf_error *error);
/* JSON: the files, columns and layout that `options` name, and what will hurt training. */
RF_API rf_status rf_dataset_inspect(const rf_dataset_options *options, rf_bytes *json,
                                    rf_error *error);

/* ---- Expressions and preprocessors ---- */

/* Checks the syntax alone. */
RF_API rf_status rf_expression_check(const char *expression, rf_error *error);
/* Fits the `columns` of `query` to the rows of `dataset` that its `where` keeps. A fitted
 * preprocessor is its JSON. That holds no tables: a dataset that it is applied to supplies them. */
RF_API rf_status rf_preprocessor_fit(const rf_dataset *dataset, const rf_query *query,
                                     const rf_work *work, rf_bytes *json, rf_error *error);
RF_API rf_status rf_preprocessor_check(const char *json, rf_error *error);
/* JSON: an array of the values of a vocabulary, in which the one at index i has the id i + 1.
 * `name` is the vocabulary's, or that of a column with one encode or one_hot. Times are ISO 8601
 * strings, and bytes are objects such as {"hex": "00ff"}. */
RF_API rf_status rf_preprocessor_vocabulary(const char *json, const char *name, rf_bytes *values,
                                            rf_error *error);
/* `dataset` with the preprocessor's columns replaced or added. */
RF_API rf_status rf_preprocessor_apply(const char *json, const rf_dataset *dataset,
                                       rf_dataset **result, rf_error *error);

/* ---- Loaders ---- */

/* One rank's share of each epoch, and the position in it. */
typedef struct rf_loader rf_loader;
/* One pass from a loader's mark, with the threads that work ahead of it. */
typedef struct rf_iterator rf_iterator;

typedef enum rf_shuffle { RF_SHUFFLE_NONE = 0, RF_SHUFFLE_WINDOW, RF_SHUFFLE_GLOBAL } rf_shuffle;

typedef enum rf_remainder {
    RF_REMAINDER_KEEP = 0, /* Every row; the last batches shrink. */
    RF_REMAINDER_DROP,     /* Full batches only. */
    RF_REMAINDER_PAD       /* KEEP's batches, filled up with repeats. */
} rf_remainder;

typedef enum rf_batching_kind {
    RF_ROWS = 0,
    RF_PACK_CONCATENATE, /* Sequences of `length` tokens, which cut rows where they end. */
    RF_PACK_FIT,         /* The same, of whole rows and some padding. */
    RF_BUDGET,           /* Rows of like size, whose number times the largest is within `limit`. */
    RF_GROUPS            /* Runs of adjacent rows with an equal key. */
} rf_batching_kind;

typedef enum rf_too_long {
    RF_TOO_LONG_SPLIT = 0,
    RF_TOO_LONG_TRUNCATE,
    RF_TOO_LONG_ERROR
} rf_too_long;

/* What batches are made of. Batch sizes then count sequences or groups; a budget takes none.
 * A pack's columns become fixed lists, any other has a list with a value for each segment, and
 * `segment_ids` and `position_ids` are added. */
typedef struct rf_batching {
    rf_batching_kind kind;
    const char *const *columns; /* A pack's: lists of equal lengths. */
    const double *fills;        /* For each of them, what padding holds. NULL: 0. */
    size_t column_count;
    int64_t length;
    rf_too_long too_long;   /* For RF_PACK_FIT. */
    const char *expression; /* Over the outputs: a budget's size, or a group's key. */
    double limit;
    uint64_t reserved[8];
} rf_batching;

/* What a loaded state does if the files, or a mix's sources or weights, are not those it knew. */
typedef enum rf_on_change {
    RF_ON_CHANGE_ERROR = 0,
    RF_ON_CHANGE_CONTINUE, /* Finishes the epoch over what is left of the old data. */
    RF_ON_CHANGE_RESTART   /* Starts the next epoch. */
} rf_on_change;

typedef enum rf_on_error { RF_ON_ERROR_FAIL = 0, RF_ON_ERROR_SKIP } rf_on_error;

#define RF_ENDLESS (-1)
#define RF_AUTO (-1)

typedef struct rf_loader_options {
    int64_t batch_size; /* On this rank. Set it, or `global_batch_size`, or both. */
    rf_shuffle shuffle;
    uint64_t seed;
    int64_t rank, world_size; /* Default 0 of 1. */
    rf_remainder remainder;
    int64_t min_batch_size; /* Default 1. */
    int64_t epochs;         /* In one iteration, or RF_ENDLESS. Default 1. */
    rf_layout layout;
    int64_t window_bytes; /* Default 256 MiB. */
    int64_t window_rows;  /* If not 0, used instead of `window_bytes`. */
    int64_t spread;       /* 0: chosen from the footers. */
    /* With either, an epoch is as many draws with replacement as the dataset has rows. */
    const char *weights_column;
    const double *weights;
    size_t weight_count;
    int threads; /* 0: as in rf_work. */
    /* Of a step, over all ranks. With `batch_size` too, a step may be several batches. */
    int64_t global_batch_size;
    /* The parts of the order that ranks decode apart, or RF_AUTO. With equal shards, steps are the
     * same on any number of ranks. 0: RF_AUTO with `global_batch_size` or `batching`, else none. */
    int64_t shards;
    const rf_batching *batching; /* NULL: rows. */
    rf_on_change on_change;
    rf_on_error on_error;
    int64_t max_skipped; /* Rows in an epoch on this rank. Default RF_AUTO: 1% of them. */
    bool deferred;       /* Leaves a batching's counting pass to rf_loader_prepare, or first use. */
    uint64_t reserved[10];
} rf_loader_options;

typedef struct rf_mix_source {
    const char *name;
    const rf_dataset *dataset;
    double weight;
} rf_mix_source;

/* One of a chain's datasets or mixes. */
typedef struct rf_chain_link {
    const char *name;
    const rf_dataset *dataset; /* If NULL, the rest is as in rf_loader_open_mix. */
    const rf_mix_source *sources;
    size_t source_count;
    int64_t rows;
    bool weighs_by_size; /* Under a batching, each source's weight is then its own units. */
    uint64_t reserved[3];
} rf_chain_link;

/* Each is NULL where it does not apply. */
typedef struct rf_batch_members {
    const int64_t *source;        /* From a mix: each row's place among the sources. */
    const int64_t *group_offsets; /* Each group's first row, then the number of rows. */
    int64_t group_count;
    const int32_t
        *cu_seqlens; /* Each segment's first token in the flattened batch, then the end. */
    int64_t segment_count, max_seqlen; /* Padding counts as a segment. */
} rf_batch_members;

typedef struct rf_batch {
    struct ArrowArray array; /* A struct of the dataset's outputs. The caller releases it. */
    int64_t valid_rows;      /* The rows after these are repeats. */
    bool marks_repeats;      /* True under PAD, and in each batch of an epoch with repeats. */
    uint64_t seed;           /* From the seed, epoch, rank and step; below 2^63. */
    int64_t epoch, step;
    const rf_batch_members *members; /* Or NULL. They last until `array` is released. */
    uint64_t reserved[3];
} rf_batch;

typedef struct rf_loader_info {
    int64_t epoch;      /* The mark's. */
    int64_t steps;      /* Batches in a whole epoch. */
    int64_t steps_left; /* In this epoch, after the last batch handed out. */
    int64_t rows;       /* Valid rows, or what else batch sizes count, on this rank in an epoch. */
    int64_t repeats;    /* Rows that KEEP adds, over all ranks, in the mark's epoch. */
    int threads;
    /* Totals over all iterations. The stages' seconds are summed over threads. */
    int64_t rows_out, batches_out, bytes_read;
    double wait_seconds, read_seconds, decode_seconds, shuffle_seconds, compute_seconds;
    int64_t skipped_rows;
    int64_t shards;                   /* 0 if there are none. */
    int64_t batch_size, accumulation; /* A step is so many batches of that size on each rank. */
    int64_t end_epoch;                /* An iteration from the mark stops before it. */
    int64_t link;                     /* Of a chain, after the last batch handed out. */
    uint64_t reserved[2];
} rf_loader_info;

RF_API void rf_loader_defaults(rf_loader_options *options);
/* Checks all that can be checked without a dataset. */
RF_API rf_status rf_loader_check(const rf_loader_options *options, rf_error *error);
RF_API rf_status rf_loader_open(const rf_dataset *dataset, const rf_loader_options *options,
                                rf_loader **loader, rf_error *error);
/* Checks a mix's names, weights and schemas. */
RF_API rf_status rf_mix_check(const rf_mix_source *sources, size_t count, rf_error *error);
/* Draws from datasets with the same columns by weight. An epoch has `rows` rows (0: the sources'
 * sum). */
RF_API rf_status rf_loader_open_mix(const rf_mix_source *sources, size_t count, int64_t rows,
                                    const rf_loader_options *options, rf_loader **loader,
                                    rf_error *error);
/* Takes the links one after another, each shuffled and split on its own. A lone link whose name is
 * NULL is no chain, but just that dataset or mix. */
RF_API rf_status rf_loader_open_chain(const rf_chain_link *links, size_t count,
                                      const rf_loader_options *options, rf_loader **loader,
                                      rf_error *error);
/* Does now what would happen at first use: chooses windows, and finds the sizes for a batching. */
RF_API rf_status rf_loader_prepare(rf_loader *loader, const rf_work *work, rf_error *error);
RF_API void rf_loader_close(rf_loader *loader);

/* The batches' struct. In a mix, every field is nullable. */
RF_API rf_status rf_loader_schema(const rf_loader *loader, rf_layout layout,
                                  struct ArrowSchema *schema, rf_error *error);
/* Steps and rows are 0 while a counting pass is deferred. */
RF_API void rf_loader_describe(const rf_loader *loader, rf_loader_info *info);
/* The window and spread in use for a source (0 unless it is a mix). Choosing may read samples. */
RF_API rf_status rf_loader_window(rf_loader *loader, size_t source, int64_t *window_rows,
                                  int64_t *spread, rf_error *error);
/* Moves the mark to the start of `epoch`, unless the mark is in that epoch. */
RF_API rf_status rf_loader_set_epoch(rf_loader *loader, int64_t epoch, rf_error *error);
/* These two move the mark to the position after the last batch handed out, and from there on by
 * `count` batches, or on to new weights for a mix's sources. A running iterator follows. */
RF_API rf_status rf_loader_skip(rf_loader *loader, int64_t count, rf_error *error);
RF_API rf_status rf_loader_set_weights(rf_loader *loader, const double *weights, size_t count,
                                       rf_error *error);
/* JSON: the position after the last batch handed out or, with `at_mark`, the mark. */
RF_API rf_status rf_loader_save(rf_loader *loader, bool at_mark, rf_bytes *json, rf_error *error);
/* Moves the mark to a state that any rank saved, with any world size and batch size. */
RF_API rf_status rf_loader_load(rf_loader *loader, const char *json, rf_error *error);
/* The rows that are valid in this rank's n-th batch of the mark's epoch, as pairs of int64: the
 * place of the source, counted through a chain's links, and the row's number there. */
RF_API rf_status rf_loader_rows_at(rf_loader *loader, int64_t n, rf_bytes *pairs, rf_error *error);
/* JSON: an array of the warnings that the first iteration will give about these options. */
RF_API rf_status rf_loader_advice(rf_loader *loader, rf_bytes *json, rf_error *error);
/* One iteration as a stream. Under groups it has a column `_group`, and where there may be repeats,
 * a last bool column `_valid`. */
RF_API rf_status rf_loader_stream(rf_loader *loader, struct ArrowArrayStream *stream,
                                  rf_error *error);

/* Starts from the loader's mark. */
RF_API rf_status rf_iterator_open(rf_loader *loader, rf_iterator **iterator, rf_error *error);
/* Hands out the next batch, or gives RF_END. After `timeout` seconds (negative: never) it gives
 * RF_TIMEOUT and says what it waits for; the call may then be repeated. */
RF_API rf_status rf_iterator_next(rf_iterator *iterator, double timeout, rf_batch *batch,
                                  rf_error *error);
RF_API void rf_iterator_close(rf_iterator *iterator);

/* ---- Writing ---- */

/* One rank's part of a folder of Parquet files. */
typedef struct rf_writer rf_writer;

typedef struct rf_writer_options {
    int64_t rank, world_size; /* Default 0 of 1. */
    const char *compression;  /* "zstd" (the default), "snappy" or "none". */
    bool overwrite;
    const char *run_id; /* The same on every rank; needed to overwrite on several. */
    const rf_store *store;
    /* If set, a loader of this rank whose batches are being written. What was written is committed
     * with its position, and opening the writer moves it to the last commit. Write a batch's rows
     * before taking the next. */
    rf_loader *resume;
    double commit_every; /* Seconds. Default 60. */
    uint64_t reserved[14];
} rf_writer_options;

RF_API void rf_writer_defaults(rf_writer_options *options);
RF_API rf_status rf_writer_open(const char *folder, const rf_writer_options *options,
                                rf_writer **writer, rf_error *error);
/* Appends a struct array. `valid` is NULL, or has a byte a row: 0 leaves the row out. */
RF_API rf_status rf_writer_write(rf_writer *writer, const struct ArrowSchema *schema,
                                 const struct ArrowArray *array, const uint8_t *valid,
                                 rf_error *error);
/* Makes the part visible, and `_SUCCESS` too if this is the run's last rank to finish. */
RF_API rf_status rf_writer_finish(rf_writer *writer, rf_error *error);
/* Discards what was neither finished nor committed. */
RF_API void rf_writer_close(rf_writer *writer);

typedef struct rf_write_options {
    rf_writer_options writer;
    bool shuffle; /* One uniform permutation, which follows from the seed and the number of rows. */
    uint64_t seed;
    int64_t memory;      /* Bytes. Default 1 GiB. */
    const char *scratch; /* A local folder for the decoded rows. Default: TMPDIR, or else /tmp. */
    uint64_t reserved[8];
} rf_write_options;

RF_API void rf_write_defaults(rf_write_options *options);
/* Writes this rank's share of the dataset's outputs, as a writer would. */
RF_API rf_status rf_dataset_write(const rf_dataset *dataset, const char *folder,
                                  const rf_write_options *options, const rf_work *work,
                                  rf_error *error);

/* Writes the tf.Example records of `paths` (as in rf_dataset_options) to `folder` as Parquet.
 * `options->store` serves both. */
RF_API rf_status rf_convert_tfrecords(const char *const *paths, size_t path_count,
                                      const char *folder, const rf_writer_options *options,
                                      const rf_work *work, int64_t *rows, rf_error *error);

#ifdef __cplusplus
}
#endif

#include "rowfeed_adapters.h"
#include "rowfeed_functions.h"

#endif
