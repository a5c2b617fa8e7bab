#include "table/splits.h"

#include <stdio.h>
#include <string.h>

#include "base/warning.h"
#include "io/path.h"

enum { MOST_NAMED = 8 };

/* The words, and what may surround them, are those of the `datasets` library. */
static const char SEPARATORS[] = "-._ 0123456789";
static const struct {
    const char *word, *split;
} keywords[] = {
    {"train", "train"},      {"training", "train"}, {"validation", "validation"},
    {"valid", "validation"}, {"dev", "validation"}, {"val", "validation"},
    {"test", "test"},        {"testing", "test"},   {"eval", "test"},
    {"evaluation", "test"},
};

static rf_split_name named(const char *text, size_t length)
{
    rf_split_name name;
    (void)snprintf(name.text, sizeof name.text, "%.*s", (int)length, text);
    return name;
}

static const char *split_called(const char *word, size_t length)
{
    for (size_t i = 0; i < sizeof keywords / sizeof *keywords; i++)
        if (strlen(keywords[i].word) == length && memcmp(keywords[i].word, word, length) == 0)
            return keywords[i].split;
    return NULL;
}

/* The split that a word among the first `length` bytes stands for, or NULL. */
static const char *find_keyword(const char *text, size_t length)
{
    for (size_t start = 0, end; start < length; start = end + 1) {
        for (end = start; end < length && !strchr(SEPARATORS, text[end]);)
            end++;
        const char *split = split_called(text + start, end - start);
        if (split)
            return split;
    }
    return NULL;
}

/* The length of NAME in NAME-00000-of-00004, or 0. */
static size_t shard_prefix(const char *file)
{
    const size_t length = strcspn(file, "-");
    int end = 0;
    (void)sscanf(file + length, "-%*[0-9]-of-%*[0-9]%n", &end);
    return end > 0 ? length : 0;
}

rf_split_name rf_split_in_name(const char *name)
{
    const char *file = rf_path_last(name), *split = NULL;
    const size_t prefix = shard_prefix(file);
    rf_split_name found = {""};
    if (find_keyword(file, prefix))
        return named(file, prefix);
    for (const char *folder = name; folder < file; folder += strcspn(folder, "/") + 1) {
        const size_t length = strcspn(folder, "/");
        if (!memchr(folder, '=', length) && find_keyword(folder, length))
            found = named(folder, length);
    }
    if (*found.text)
        return found;
    if (prefix > 0)
        return named(file, prefix);
    split = find_keyword(file, strlen(file));
    return named(split ? split : "", split ? strlen(split) : 0);
}

/* Whether a folder is called `split`, or split=`split`, or the file is but for its extension. */
static bool has_part(const char *name, const char *split)
{
    for (const char *part = name;; part += strcspn(part, "/") + 1) {
        const bool is_folder = strchr(part, '/') != NULL;
        const char *value = is_folder && strncmp(part, "split=", 6) == 0 ? part + 6 : part;
        if (strncmp(value, split, strlen(split)) == 0 &&
            value[strlen(split)] == (is_folder ? '/' : '.'))
            return true;
        if (!is_folder)
            return false;
    }
}

/* Whether the split called `a` is what the keyword `b` stands for. */
static bool means_same(const char *a, const char *b)
{
    a += strncmp(a, "partial-", strlen("partial-")) == 0 ? strlen("partial-") : 0; /* The Hub's. */
    const char *ours = split_called(a, strlen(a)), *theirs = split_called(b, strlen(b));
    return strcmp(a, b) == 0 || (ours && theirs && strcmp(ours, theirs) == 0);
}

/* The file's name with the last folder of the path that was given, which may be the split. */
static const char *wider_name(const rf_entry *entry)
{
    const char *start = entry->path + strlen(entry->path) - strlen(entry->name);
    for (start -= start > entry->path; start > entry->path && start[-1] != '/';)
        start--;
    return start;
}

/* The first of these that finds any file decides. */
enum { BY_SPLIT, BY_SYNONYM, BY_PART, BY_GIVEN_FOLDER, READINGS };

static bool is_in_split(const rf_entry *entry, const char *split, int reading)
{
    switch (reading) {
    case BY_SPLIT:
        return strcmp(rf_split_in_name(entry->name).text, split) == 0;
    case BY_SYNONYM:
        return means_same(rf_split_in_name(entry->name).text, split);
    case BY_PART:
        return has_part(entry->name, split);
    default:
        return has_part(wider_name(entry), split);
    }
}

typedef struct split_names {
    rf_split_name names[MOST_NAMED];
    size_t count;
    bool has_keyword;
    char joined[MOST_NAMED * (sizeof(rf_split_name) + 4)];
} split_names;

static void find_splits(const rf_file_list *list, split_names *found)
{
    *found = (split_names){0};
    for (size_t i = 0; i < list->count; i++) {
        const rf_split_name name = rf_split_in_name(list->files[i].entry.name);
        size_t known = 0;
        while (known < found->count && strcmp(found->names[known].text, name.text) != 0)
            known++;
        found->has_keyword |= find_keyword(name.text, strlen(name.text)) != NULL;
        if (!*name.text || known < found->count || known == MOST_NAMED)
            continue;
        found->names[found->count++] = name;
        const size_t used = strlen(found->joined);
        (void)snprintf(found->joined + used, sizeof found->joined - used, "%s\"%s\"",
                       used ? ", " : "", name.text);
    }
}

/* Whether nothing in the paths speaks of splits, in which case `datasets` calls it all "train". */
static bool is_unsplit(const rf_file_list *list, const split_names *found)
{
    for (size_t i = 0; i < list->count; i++) {
        const char *name = wider_name(&list->files[i].entry);
        if (strstr(name, "split=") || split_called(name, strcspn(name, "/")))
            return false;
    }
    return !found->has_keyword && found->count <= 1;
}

rf_status rf_keep_split(rf_file_list *list, const char *split, rf_error *error)
{
    for (int reading = 0; *split && reading < READINGS; reading++) {
        size_t kept = 0;
        for (size_t i = 0; i < list->count; i++)
            if (is_in_split(&list->files[i].entry, split, reading))
                list->files[kept++] = list->files[i];
        if (kept > 0) {
            list->count = kept;
            return RF_OK;
        }
    }
    split_names found;
    find_splits(list, &found);
    if (strcmp(split, "train") == 0 && is_unsplit(list, &found))
        return RF_OK;
    rf_error_set(error, RF_NOT_FOUND, "there is no split \"%.200s\".", split);
    if (found.count > 0)
        return rf_error_append(error, " The files have %s.", found.joined);
    return rf_error_append(error, " Neither the files nor their folders are named after splits.");
}

void rf_warn_of_splits(const rf_file_list *list)
{
    split_names found;
    find_splits(list, &found);
    if (found.count > 1 && found.has_keyword)
        rf_warn("the files are of several splits (%s), which are read as one dataset. To read one "
                "alone, pass its name, as in split=\"train\".",
                found.joined);
}
