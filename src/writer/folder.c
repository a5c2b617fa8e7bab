/* A rank that finishes first writes an empty marker, whose name says which run and rank it is and
 * whether it has a part, and then shows the part. So a part without a marker of this run is an
 * earlier run's, and the run is complete when each rank has its marker and what that promises.
 * Whoever sees this writes _SUCCESS and removes the markers; several may, and do the same.
 *
 * To overwrite, a rank removes on entry only what no other rank of this run can have made:
 * _SUCCESS, which needs this rank; its own files; and those of ranks that this run does not have.
 * Hence ranks may enter at any time, and all earlier parts are gone before the last one finishes.
 * Until then a flag tells readers that the parts may be of two runs, or too few.
 *
 * A rank with several parts has a marker from before its first one, which says that they are this
 * run's. It finishes as a rank with no part does, since it has shown them all by then.
 *
 * A listing is not a snapshot, so a verdict that rests on two files is taken from a second one. */
#include "writer/folder.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/warning.h"
#include "io/file.h"
#include "io/listing.h"
#include "io/names.h"
#include "io/path.h"

#define PART_NAME "part-%05" PRId64 ".parquet"
#define NUMBERED_PART_NAME "part-%05" PRId64 "-%08" PRId64 ".parquet"
#define RECORD_KIND "commit"
#define OVERWRITING RF_MARKER_STEM "overwriting"

enum { RUN_DIGITS = 16, NO_RANK = -1, NAME_SIZE = 80, MOST_RECORD_BYTES = 1 << 30 };

typedef enum file_role {
    UNRELATED,
    SUCCESS_FLAG,
    OVERWRITING_FLAG,
    PART,
    UNFINISHED_PART,
    MARKER
} file_role;

/* What a listing shows of a rank. */
enum { HAS_PART = 1, PROMISED_PART = 2, PROMISED_NOTHING = 4, ANNOUNCED = 8, HAS_RECORD = 16 };

typedef struct known_file {
    file_role role;
    int64_t rank;   /* NO_RANK unless it is one of this run's ranks. */
    int64_t number; /* Of a part. */
    bool this_run;  /* Of a marker... */
    uint8_t says;   /* ...and what it shows of its rank. */
} known_file;

typedef struct survey {
    rf_listing listing;
    uint8_t *ranks;
} survey;

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

static void name_part(int64_t rank, int64_t number, char name[NAME_SIZE])
{
    if (number == RF_ONLY_PART)
        (void)snprintf(name, NAME_SIZE, PART_NAME, rank);
    else
        (void)snprintf(name, NAME_SIZE, NUMBERED_PART_NAME, rank, number);
}

static int64_t rank_or_none(const rf_folder *folder, int64_t rank)
{
    return rank >= 0 && rank < folder->world_size ? rank : NO_RANK;
}

/* `name` starts with a part's name, and has more only if it is unfinished. */
static known_file identify_part(const rf_folder *folder, const char *name, file_role role)
{
    char *rest, expected[NAME_SIZE];
    const int64_t rank = strtoll(name + strlen("part-"), &rest, 10);
    const int64_t number = *rest == '-' ? strtoll(rest + 1, NULL, 10) : RF_ONLY_PART;
    name_part(rank, number, expected);
    const bool ours = role == PART ? strcmp(name, expected) == 0 : starts_with(name, expected);
    return (known_file){role, ours ? rank_or_none(folder, rank) : NO_RANK, .number = number};
}

static known_file identify_marker(const rf_folder *folder, const char *name)
{
    const int64_t rank = strtoll(name + strlen(folder->prefix), NULL, 10);
    const uint8_t says = ends_with(name, ".part")           ? PROMISED_PART
                         : ends_with(name, ".none")         ? PROMISED_NOTHING
                         : ends_with(name, "." RECORD_KIND) ? ANNOUNCED | HAS_RECORD
                                                            : ANNOUNCED;
    return (known_file){MARKER, rank_or_none(folder, rank),
                        .this_run = starts_with(name, folder->prefix), .says = says};
}

static known_file identify(const rf_folder *folder, const char *name)
{
    if (strcmp(name, RF_SUCCESS_NAME) == 0)
        return (known_file){.role = SUCCESS_FLAG, .rank = NO_RANK};
    if (strcmp(name, OVERWRITING) == 0)
        return (known_file){.role = OVERWRITING_FLAG, .rank = NO_RANK};
    if (starts_with(name, "part-") && ends_with(name, ".parquet"))
        return identify_part(folder, name, PART);
    if (rf_is_unfinished_part(name))
        return identify_part(folder, name + 1, UNFINISHED_PART);
    if (name[0] == '.' && starts_with(name + 1, folder->prefix)) /* A marker that was cut short. */
        return (known_file){UNFINISHED_PART, .rank = identify_marker(folder, name + 1).rank};
    if (!starts_with(name, RF_MARKER_STEM) || strlen(name) <= strlen(folder->prefix))
        return (known_file){.role = UNRELATED, .rank = NO_RANK};
    return identify_marker(folder, name);
}

static void free_survey(survey *seen)
{
    rf_listing_free(&seen->listing);
    rf_free(seen->ranks);
    *seen = (survey){0};
}

/* Replaces `seen`, which the caller frees also after a failure. */
static rf_status take_survey(const rf_folder *folder, survey *seen, rf_error *error)
{
    free_survey(seen);
    RF_TRY(rf_list_folder(folder->storage, folder->location, &seen->listing, error));
    seen->ranks = rf_alloc((size_t)folder->world_size, 1);
    if (!seen->ranks)
        return rf_out_of_memory(error);
    for (size_t i = 0; i < seen->listing.count; i++) {
        const known_file file = identify(folder, seen->listing.entries[i].name);
        if (file.rank != NO_RANK && file.role == PART && file.number == RF_ONLY_PART)
            seen->ranks[file.rank] |= HAS_PART;
        else if (file.rank != NO_RANK && file.role == MARKER && file.this_run)
            seen->ranks[file.rank] |= file.says;
    }
    return RF_OK;
}

static rf_status locate(rf_folder *folder, const char *name, const char **location, rf_error *error)
{
    *location = rf_path_join(folder->location, name, &folder->arena);
    return *location ? RF_OK : rf_out_of_memory(error);
}

/* NULL if memory is short. */
static const char *locate_marker(const rf_folder *folder, const char *kind, rf_arena *arena)
{
    char name[NAME_SIZE];
    (void)snprintf(name, sizeof name, "%s%05" PRId64 ".%s", folder->prefix, folder->rank, kind);
    return rf_path_join(folder->location, name, arena);
}

static rf_status write_marker(const rf_folder *folder, const char *kind, const rf_bytes *contents,
                              rf_error *error)
{
    rf_arena arena = {0};
    const char *location = locate_marker(folder, kind, &arena);
    const rf_status status =
        location ? rf_write_whole(folder->storage, location, contents->data, contents->size, error)
                 : rf_out_of_memory(error);
    rf_arena_free(&arena);
    return status;
}

typedef bool (*file_test)(const rf_folder *folder, known_file file);

/* The name of a file that passes the test, or NULL. */
static const char *find_where(const rf_folder *folder, const survey *seen, file_test test)
{
    for (size_t i = 0; i < seen->listing.count; i++)
        if (test(folder, identify(folder, seen->listing.entries[i].name)))
            return seen->listing.entries[i].name;
    return NULL;
}

static rf_status remove_where(const rf_folder *folder, const survey *seen, file_test test,
                              rf_error *error)
{
    for (size_t i = 0; i < seen->listing.count; i++) {
        const rf_entry *entry = &seen->listing.entries[i];
        if (test(folder, identify(folder, entry->name)))
            RF_TRY(rf_remove(folder->storage, entry->location, error));
    }
    return RF_OK;
}

static bool is_success_flag(const rf_folder *folder, known_file file)
{
    (void)folder;
    return file.role == SUCCESS_FLAG;
}

static bool is_own_marker(const rf_folder *folder, known_file file)
{
    return file.role == MARKER && file.rank == folder->rank;
}

static bool is_ours_to_replace(const rf_folder *folder, known_file file)
{
    return (file.role == PART || file.role == UNFINISHED_PART || file.role == MARKER) &&
           (file.rank == folder->rank || file.rank == NO_RANK);
}

static bool is_part(const rf_folder *folder, known_file file)
{
    (void)folder;
    return file.role == PART;
}

/* What a killed writer left, which no other rank of this run will remove. */
static bool is_abandoned(const rf_folder *folder, known_file file)
{
    return file.role == UNFINISHED_PART && is_ours_to_replace(folder, file);
}

/* Of a complete run. Records stay, to tell a rank that is run again that it has finished. */
static bool is_leftover(const rf_folder *folder, known_file file)
{
    (void)folder;
    return (file.role == MARKER && file.this_run && !(file.says & HAS_RECORD)) ||
           file.role == OVERWRITING_FLAG;
}

/* ---- Entering ---- */

/* The name of a file that an earlier run wrote, or NULL. */
static const char *find_earlier_output(const rf_folder *folder, const survey *seen)
{
    for (size_t i = 0; i < seen->listing.count; i++) {
        const char *name = seen->listing.entries[i].name;
        const known_file file = identify(folder, name);
        const bool from_a_peer =
            file.rank != NO_RANK && file.rank != folder->rank &&
            (seen->ranks[file.rank] & (file.number == RF_ONLY_PART ? PROMISED_PART : ANNOUNCED));
        if (file.role == SUCCESS_FLAG || (file.role == PART && !from_a_peer) ||
            (file.says & HAS_RECORD))
            return name;
    }
    return NULL;
}

static rf_status refuse_earlier_output(const rf_folder *folder, survey *seen, rf_error *error)
{
    RF_TRY(take_survey(folder, seen, error));
    if (find_earlier_output(folder, seen))
        RF_TRY(take_survey(folder, seen, error));
    const char *name = find_earlier_output(folder, seen);
    if (name)
        return rf_fail(error, RF_EXISTS,
                       "%s: the folder already has output (%s). Choose another folder, or replace "
                       "it with overwrite=True.",
                       folder->shown, name);
    return RF_OK;
}

static void warn_of_killed_writer(const rf_folder *folder, const survey *seen)
{
    const char *name = find_where(folder, seen, is_abandoned);
    if (name)
        rf_warn("%s: a writer was killed here, or another still runs with this rank. Its hidden "
                "file %s "
                "will be removed.%s",
                folder->shown, name,
                folder->overwrite || folder->world_size == 1
                    ? ""
                    : " Parts that its other ranks finished may pass for this run's, unless you "
                      "use overwrite=True with a new run_id.");
}

static rf_status make_room(rf_folder *folder, survey *seen, rf_error *error)
{
    RF_TRY(rf_make_folder(folder->location, error));
    RF_TRY(folder->overwrite ? take_survey(folder, seen, error)
                             : refuse_earlier_output(folder, seen, error));
    warn_of_killed_writer(folder, seen);
    if (!folder->overwrite)
        return remove_where(folder, seen, is_own_marker, error);
    if (find_where(folder, seen, is_part)) {
        const char *flag;
        RF_TRY(locate(folder, OVERWRITING, &flag, error));
        RF_TRY(rf_write_whole(folder->storage, flag, "", 0, error));
    }
    RF_TRY(remove_where(folder, seen, is_success_flag, error)); /* Before any part goes. */
    return remove_where(folder, seen, is_ours_to_replace, error);
}

void rf_folder_name_run(rf_folder *folder, const char *run_id)
{
    (void)snprintf(folder->prefix, sizeof folder->prefix, RF_MARKER_STEM "%0*" PRIx64 "-",
                   RUN_DIGITS, rf_hash_bytes((uint64_t)folder->world_size, run_id, strlen(run_id)));
}

rf_status rf_folder_init(rf_folder *folder, const char *path, const rf_writer_options *options,
                         rf_error *error)
{
    folder->rank = options->rank;
    folder->world_size = options->world_size;
    folder->overwrite = options->overwrite;
    rf_folder_name_run(folder, options->run_id ? options->run_id : "");
    RF_TRY(rf_locate(path, &folder->arena, &folder->location, error));
    folder->shown = rf_public_path(folder->location, &folder->arena);
    return folder->shown ? RF_OK : rf_out_of_memory(error);
}

rf_status rf_folder_enter(rf_folder *folder, rf_error *error)
{
    survey seen = {0};
    const rf_status status = make_room(folder, &seen, error);
    free_survey(&seen);
    return status;
}

rf_status rf_folder_create_part(const rf_folder *folder, int64_t number, rf_output_file **part,
                                rf_error *error)
{
    char name[NAME_SIZE];
    name_part(folder->rank, number, name);
    rf_arena arena = {0};
    const char *location = rf_path_join(folder->location, name, &arena);
    const rf_status status = location ? rf_output_create(folder->storage, location, part, error)
                                      : rf_out_of_memory(error);
    rf_arena_free(&arena);
    return status;
}

void rf_folder_free(rf_folder *folder)
{
    rf_storage_release(folder->storage);
    rf_arena_free(&folder->arena);
    *folder = (rf_folder){0};
}

/* ---- Numbered parts ---- */

rf_status rf_folder_announce(rf_folder *folder, rf_error *error)
{
    return write_marker(folder, "open", &(rf_bytes){0}, error);
}

static bool is_own_numbered_part(const rf_folder *folder, known_file file)
{
    return file.role == PART && file.rank == folder->rank && file.number != RF_ONLY_PART;
}

void rf_folder_withdraw(const rf_folder *folder)
{
    survey seen = {0};
    rf_error ignored;
    if (take_survey(folder, &seen, &ignored) == RF_OK &&
        remove_where(folder, &seen, is_own_numbered_part, &ignored) == RF_OK)
        (void)remove_where(folder, &seen, is_own_marker, &ignored);
    free_survey(&seen);
}

rf_status rf_folder_write_record(const rf_folder *folder, const rf_bytes *record, rf_error *error)
{
    return write_marker(folder, RECORD_KIND, record, error);
}

static bool is_other_runs_record(const rf_folder *folder, known_file file)
{
    (void)folder;
    return file.says & HAS_RECORD && !file.this_run;
}

static const char *find_unrecorded_output(const rf_folder *folder, const survey *seen)
{
    for (size_t i = 0; i < seen->listing.count; i++) {
        const known_file file = identify(folder, seen->listing.entries[i].name);
        const int64_t rank = file.role == SUCCESS_FLAG ? folder->rank : file.rank;
        const bool is_recorded =
            rank != NO_RANK && file.number != RF_ONLY_PART && seen->ranks[rank] & HAS_RECORD;
        if ((file.role == SUCCESS_FLAG || file.role == PART) && !is_recorded)
            return seen->listing.entries[i].name;
    }
    return NULL;
}

static rf_status read_record(rf_folder *folder, survey *seen, rf_bytes *record, rf_error *error)
{
    RF_TRY(rf_make_folder(folder->location, error));
    RF_TRY(take_survey(folder, seen, error));
    if (find_unrecorded_output(folder, seen))
        RF_TRY(take_survey(folder, seen, error));
    if (find_where(folder, seen, is_other_runs_record))
        return rf_fail(error, RF_EXISTS,
                       "%s: cannot resume: the folder was begun on another number of ranks than "
                       "%" PRId64 ", or with other data, batch sizes or order. Run the job as "
                       "before, or choose another folder.",
                       folder->shown, folder->world_size);
    const char *name = find_unrecorded_output(folder, seen);
    if (name)
        return rf_fail(error, RF_EXISTS,
                       "%s: cannot resume: the folder has output (%s) of a writer without resume. "
                       "Remove it, or choose another folder.",
                       folder->shown, name);
    if (!(seen->ranks[folder->rank] & HAS_RECORD))
        return RF_OK;
    const char *location = locate_marker(folder, RECORD_KIND, &folder->arena);
    return location ? rf_read_whole(folder->storage, location, MOST_RECORD_BYTES, record, error)
                    : rf_out_of_memory(error);
}

rf_status rf_folder_read_record(rf_folder *folder, rf_bytes *record, rf_error *error)
{
    survey seen = {0};
    *record = (rf_bytes){0};
    const rf_status status = read_record(folder, &seen, record, error);
    free_survey(&seen);
    return status;
}

static rf_status roll_back(const rf_folder *folder, survey *seen, int64_t parts, bool finished,
                           rf_error *error)
{
    RF_TRY(take_survey(folder, seen, error));
    if (!finished)
        RF_TRY(remove_where(folder, seen, is_success_flag, error));
    int64_t found = 0;
    for (size_t i = 0; i < seen->listing.count; i++) {
        const rf_entry *entry = &seen->listing.entries[i];
        const known_file file = identify(folder, entry->name);
        if (is_own_numbered_part(folder, file) && file.number < parts)
            found++;
        else if (is_own_numbered_part(folder, file) || is_abandoned(folder, file))
            RF_TRY(rf_remove(folder->storage, entry->location, error));
    }
    if (found == parts)
        return RF_OK;
    return rf_fail(error, RF_NOT_FOUND,
                   "%s: cannot resume: rank %" PRId64 " committed %" PRId64 " parts, but %" PRId64
                   " are there. Restore the others, or choose another folder.",
                   folder->shown, folder->rank, parts, found);
}

rf_status rf_folder_roll_back(const rf_folder *folder, int64_t parts, bool finished,
                              rf_error *error)
{
    survey seen = {0};
    const rf_status status = roll_back(folder, &seen, parts, finished, error);
    free_survey(&seen);
    return status;
}

/* ---- Finishing ---- */

/* Where this rank's files go. */
typedef struct own_files {
    const char *part, *marker, *success;
} own_files;

static bool is_complete(const rf_folder *folder, const survey *seen)
{
    for (int64_t rank = 0; rank < folder->world_size; rank++) {
        const int shown = seen->ranks[rank] & ~(ANNOUNCED | HAS_RECORD);
        if (shown != (PROMISED_PART | HAS_PART) && shown != PROMISED_NOTHING)
            return false;
    }
    return true;
}

static rf_status show(const rf_folder *folder, const own_files *own, rf_output_file *part,
                      survey *seen, rf_error *error)
{
    const bool alone = folder->world_size == 1;
    if (!alone)
        RF_TRY(rf_write_whole(folder->storage, own->marker, "", 0, error));
    if (part)
        RF_TRY(rf_output_finish(part, error));
    rf_error ignored; /* Readers skip what cannot be removed. */
    (void)remove_where(folder, seen, is_abandoned, &ignored);
    for (int look = 0; look < 2 && !alone; look++) {
        RF_TRY(take_survey(folder, seen, error));
        const bool had_succeeded =
            seen->ranks[folder->rank] & HAS_RECORD && find_where(folder, seen, is_success_flag);
        if (!is_complete(folder, seen) && !had_succeeded)
            return RF_OK;
    }
    RF_TRY(rf_write_whole(folder->storage, own->success, "", 0, error));
    (void)remove_where(folder, seen, is_leftover, &ignored);
    return RF_OK;
}

/* Another rank may have seen the part meanwhile, and declared success. */
static void take_back(const rf_folder *folder, const own_files *own)
{
    rf_error ignored;
    (void)rf_remove(folder->storage, own->marker, &ignored);
    (void)rf_remove(folder->storage, own->success, &ignored);
    (void)rf_remove(folder->storage, own->part, &ignored);
}

static rf_status publish(rf_folder *folder, rf_output_file *part, survey *seen, rf_error *error)
{
    char name[NAME_SIZE];
    name_part(folder->rank, RF_ONLY_PART, name);
    own_files own;
    RF_TRY(locate(folder, name, &own.part, error));
    if (!(own.marker = locate_marker(folder, part ? "part" : "none", &folder->arena)))
        return rf_out_of_memory(error);
    RF_TRY(locate(folder, RF_SUCCESS_NAME, &own.success, error));
    RF_TRY(take_survey(folder, seen, error));
    if (seen->ranks[folder->rank] & HAS_PART)
        return rf_fail(error, RF_EXISTS,
                       "%s: another writer made %s meanwhile. Give each process its own rank.",
                       folder->shown, name);
    const rf_status status = show(folder, &own, part, seen, error);
    if (status != RF_OK)
        take_back(folder, &own);
    return status;
}

rf_status rf_folder_publish(rf_folder *folder, rf_output_file *part, rf_error *error)
{
    survey seen = {0};
    const rf_status status = publish(folder, part, &seen, error);
    free_survey(&seen);
    return status;
}
