/* The text of paths, URLs and globs. */
#ifndef RF_IO_PATH_H
#define RF_IO_PATH_H

#include "io/storage.h"

/* Where the names inside `folder` begin, in their own locations. */
size_t rf_path_inside(const char *folder);

/* The location of `name` in `folder`, or NULL if memory is short. */
char *rf_path_join(const char *folder, const char *name, rf_arena *arena);

/* What follows the last slash. */
const char *rf_path_last(const char *location);

/* Decodes each %xx up to `end`, and adds a NUL that `*size` does not count. A % that starts no
 * escape stands for itself. NULL if memory is short. */
char *rf_unescape(const char *text, const char *end, rf_arena *arena, size_t *size);

/* Puts the location, without credentials, before the message. */
rf_status rf_blame(rf_error *error, const char *location);

/* Whether `*`, `?` or `[` is among the first `length` bytes. */
bool rf_has_wildcard(const char *text, size_t length);

/* Whether a name fits one part of a glob, which ends at a slash or NUL: `*`, `?`, `[a-c]` and
 * `[!a-c]`, over UTF-8 characters and whatever the locale. */
bool rf_glob_matches(const char *pattern, const char *name);

#endif
