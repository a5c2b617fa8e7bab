/* Matches one name against one part of a glob. Only the last `*` is ever gone back to, so the time
 * is at most the product of the two lengths. */
#include <string.h>

#include "io/path.h"

bool rf_has_wildcard(const char *text, size_t length)
{
    return strcspn(text, "*?[") < length;
}

static bool at_end(const char *pattern)
{
    return *pattern == '\0' || *pattern == '/';
}

/* Steps over one character. The result is its bytes, which order as code points do. */
static uint32_t take_character(const char **text)
{
    const uint8_t *bytes = (const uint8_t *)*text;
    uint32_t character = bytes[0];
    size_t length = 1;
    while (bytes[0] >= 0xc0 && length < 4 && (bytes[length] & 0xc0) == 0x80)
        character = character << 8 | bytes[length++];
    *text += length;
    return character;
}

/* What follows the class at `pattern`, or NULL if it is never closed and so is plain text. */
static const char *match_class(const char *pattern, uint32_t character, bool *matches)
{
    const char *at = pattern + 1;
    const bool negated = *at == '!' || *at == '^';
    at += negated;
    bool found = false;
    do {
        if (at_end(at))
            return NULL;
        const uint32_t low = take_character(&at);
        uint32_t high = low;
        if (*at == '-' && at[1] != ']' && !at_end(at + 1)) {
            at++;
            high = take_character(&at);
        }
        found |= low <= character && character <= high;
    } while (*at != ']');
    *matches = found != negated;
    return at + 1;
}

/* Steps over one item of the pattern and one character of the name. */
static bool match_one(const char **pattern, const char **name)
{
    const uint32_t character = take_character(name);
    bool matches = false;
    const char *after_class = **pattern == '[' ? match_class(*pattern, character, &matches) : NULL;
    if (after_class) {
        *pattern = after_class;
        return matches;
    }
    const uint32_t wanted = take_character(pattern);
    return wanted == '?' || wanted == character;
}

bool rf_glob_matches(const char *pattern, const char *name)
{
    const char *after_star = NULL, *resume = NULL;
    while (*name) {
        if (*pattern == '*') {
            after_star = ++pattern;
            resume = name;
        } else if (at_end(pattern) || !match_one(&pattern, &name)) {
            if (!after_star)
                return false;
            take_character(&resume);
            pattern = after_star;
            name = resume;
        }
    }
    return at_end(pattern + strspn(pattern, "*"));
}
