/* Locations: telling URLs from local paths, tidying both, and hiding a URL's credentials. */
#include "io/path.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/math.h"

static bool starts_with(const char *text, const char *start)
{
    return strncasecmp(text, start, strlen(start)) == 0;
}

bool rf_is_url(const char *path)
{
    const char *mark = strstr(path, "://");
    return mark && mark != path && !memchr(path, '/', (size_t)(mark - path)) &&
           !starts_with(path, "file://");
}

/* Whether nothing is above this folder: "/", "memory://" or "hdfs:///". */
static bool is_top(const char *location, size_t length)
{
    const char *mark = rf_is_url(location) ? strstr(location, "://") + 3 : location;
    return length <= (size_t)(mark - location) + (*mark == '/');
}

size_t rf_path_inside(const char *folder)
{
    const size_t length = strlen(folder);
    return length + !is_top(folder, length);
}

char *rf_path_join(const char *folder, const char *name, rf_arena *arena)
{
    const size_t inside = rf_path_inside(folder), length = strlen(name);
    char *joined = rf_arena_alloc(arena, inside + length + 1, 1);
    if (joined) {
        *stpcpy(joined, folder) = '/';
        memcpy(joined + inside, name, length + 1);
    }
    return joined;
}

const char *rf_path_last(const char *location)
{
    const char *slash = strrchr(location, '/');
    return slash ? slash + 1 : location;
}

static int hex_digit(char c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    const int lower = c | 0x20;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

char *rf_unescape(const char *text, const char *end, rf_arena *arena, size_t *size)
{
    char *out = rf_arena_alloc(arena, (size_t)(end - text) + 1, 1);
    for (*size = 0; out && text < end; (*size)++) {
        if (*text == '%' && end - text >= 3 && hex_digit(text[1]) >= 0 && hex_digit(text[2]) >= 0) {
            out[*size] = (char)(hex_digit(text[1]) * 16 + hex_digit(text[2]));
            text += 3;
        } else {
            out[*size] = *text++;
        }
    }
    return out;
}

/* ---- Credentials ---- */

/* The length of "user:password@" at the start of a URL's host, or 0. */
static size_t login_length(const char *url, const char *host)
{
    size_t length = strcspn(host, "/");
    const char *colon = memchr(host, ':', length);
    if (!colon && (starts_with(url, "abfs") || starts_with(url, "wasb")))
        return 0; /* Azure puts the container there. */
    const bool is_port = colon && strchr("/", colon[1 + strspn(colon + 1, "0123456789")]);
    const char *at = strchr(host, '@');
    if (colon && at > host + length && !is_port && *host != '[')
        return (size_t)(at + 1 - host); /* Secret keys may have slashes. */
    while (length > 0 && host[length - 1] != '@')
        length--;
    return length;
}

/* A question mark is also a wildcard, and may be in an object's name. */
static bool is_signed_query(const char *url, const char *query)
{
    static const char *const words[] = {"sig", "token", "key", "secret", "password", "credential"};
    if (strstr(url, "http://") || strstr(url, "https://"))
        return true;
    for (size_t i = 0; i < RF_COUNT_OF(words); i++) {
        const char *word = strcasestr(query, words[i]);
        if (word && word[strcspn(word, "=/")] == '=')
            return true;
    }
    return false;
}

static void remove_credentials(char *url)
{
    for (char *mark = strstr(url, "://"); mark; mark = strstr(mark + 3, "://")) {
        const char *rest = mark + 3 + login_length(url, mark + 3);
        memmove(mark + 3, rest, strlen(rest) + 1);
    }
    char *query = strchr(url, '?');
    if (query && is_signed_query(url, query))
        *query = '\0';
}

char *rf_public_path(const char *path, rf_arena *arena)
{
    char *copy = rf_arena_text(arena, path, strlen(path));
    if (copy && strstr(copy, "://"))
        remove_credentials(copy);
    return copy;
}

rf_status rf_blame(rf_error *error, const char *location)
{
    rf_arena arena = {0};
    const char *path = rf_public_path(location, &arena);
    if (path)
        rf_error_prefix(error, "%s", path);
    rf_arena_free(&arena);
    return error->status;
}

/* ---- Locating ---- */

/* Steps out of the folder in `tidy` as the kernel would: a link's parent is its target's. */
static size_t climb(char *tidy, size_t length)
{
    char real[PATH_MAX];
    struct stat info;
    if (length > 0 && lstat(tidy, &info) == 0 && S_ISLNK(info.st_mode) && realpath(tidy, real))
        length = (size_t)(stpcpy(tidy, real) - tidy);
    while (length > 0 && tidy[length - 1] != '/')
        length--;
    return length > 0 ? length - 1 : 0;
}

/* Decodes one name of a file: URL, unless `folder` has it as it is, or no file could have the
 * result. Name by name, so that a glob may follow a partition's own escapes. */
static rf_status decode_name(const char *folder, const char **name, size_t *size, rf_arena *arena,
                             rf_error *error)
{
    char literal[PATH_MAX];
    struct stat info;
    if (snprintf(literal, sizeof(literal), "%s/%.*s", folder, (int)*size, *name) < PATH_MAX &&
        lstat(literal, &info) == 0)
        return RF_OK;
    size_t decoded_size = 0;
    const char *decoded = rf_unescape(*name, *name + *size, arena, &decoded_size);
    if (!decoded)
        return rf_out_of_memory(error);
    if (strcspn(decoded, "/") == decoded_size) {
        *name = decoded;
        *size = decoded_size;
    }
    return RF_OK;
}

static rf_status locate_locally(const char *path, bool escaped, rf_arena *arena,
                                const char **location, rf_error *error)
{
    char tidy[PATH_MAX] = "";
    if (*path != '/' && !getcwd(tidy, sizeof(tidy)))
        return rf_fail_errno(error, errno, "find the current folder", path);
    size_t length = strcmp(tidy, "/") == 0 ? 0 : strlen(tidy);
    for (const char *rest = path; *rest; rest += *rest == '/') {
        const char *part = rest;
        size_t size = strcspn(part, "/");
        rest += size;
        if (escaped && memchr(part, '%', size))
            RF_TRY(decode_name(tidy, &part, &size, arena, error));
        if (size == 2 && memcmp(part, "..", 2) == 0) {
            length = climb(tidy, length);
        } else if (size > 1 || (size == 1 && *part != '.')) {
            if (length + size + 2 > sizeof(tidy))
                return rf_fail(error, RF_NOT_FOUND, "%.200s...: the path is too long.", path);
            tidy[length++] = '/';
            memcpy(tidy + length, part, size);
            length += size;
        }
        tidy[length] = '\0';
    }
    *location = length ? rf_arena_text(arena, tidy, length) : "/";
    return *location ? RF_OK : rf_out_of_memory(error);
}

rf_status rf_locate(const char *path, rf_arena *arena, const char **location, rf_error *error)
{
    const bool escaped = starts_with(path, "file:/");
    if (starts_with(path, "file://localhost/"))
        path += strlen("file://localhost");
    else if (starts_with(path, "file://"))
        path += strlen("file://");
    else if (escaped) /* As Hadoop writes it. */
        path += strlen("file:");
    if (*path == '\0')
        return rf_fail(error, RF_INVALID, "a path is empty. The current folder is \".\".");
    if (!rf_is_url(path))
        return locate_locally(path, escaped, arena, location, error);
    size_t length = strlen(path);
    while (path[length - 1] == '/' && !is_top(path, length))
        length--;
    *location = rf_arena_text(arena, path, length);
    return *location ? RF_OK : rf_out_of_memory(error);
}
