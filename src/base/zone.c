/* A TZif file lists past changes of offset, and ends with a POSIX rule for all later ones. The rule
 * is written out for 400 years, after which the calendar repeats. */
#include "base/zone.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HEADER_BYTES = 44, TYPE_BYTES = 6, RULE_YEARS = 403, MAX_FILE_BYTES = 1 << 16 };

/* Later or earlier changes than this are damage, or the marker of the beginning of time. */
#define FARTHEST ((int64_t)1 << 59)

/* ---- The rule, such as "CET-1CEST,M3.5.0,M10.5.0/3" ---- */

typedef struct yearly_change {
    int64_t month, week, weekday, clock;
} yearly_change;

typedef struct rule {
    int64_t offsets[2];       /* Standard, then summer time. */
    yearly_change changes[2]; /* Out of each. */
    bool has_summer;
} rule;

static bool accept(const char **text, char wanted)
{
    const bool found = **text == wanted;
    *text += found;
    return found;
}

static bool read_number(const char **text, int digits, int64_t most, int64_t *number)
{
    const char *start = *text;
    for (*number = 0; **text >= '0' && **text <= '9' && *text - start < digits; ++*text)
        *number = *number * 10 + (**text - '0');
    return *text > start && *number <= most;
}

/* [+-]h[:mm[:ss]] */
static bool read_clock(const char **text, int64_t *seconds)
{
    const bool minus = !accept(text, '+') && accept(text, '-');
    int64_t parts[3] = {0};
    bool valid = read_number(text, 3, 167, &parts[0]);
    for (int i = 1; valid && i < 3 && accept(text, ':'); i++)
        valid = read_number(text, 2, 59, &parts[i]);
    *seconds = (minus ? -1 : 1) * (parts[0] * 3600 + parts[1] * 60 + parts[2]);
    return valid;
}

static bool skip_name(const char **text)
{
    const bool quoted = accept(text, '<');
    *text += strcspn(*text, quoted ? ">" : "+-0123456789,");
    return !quoted || accept(text, '>');
}

static bool read_change(const char **text, yearly_change *change)
{
    change->clock = 7200;
    return accept(text, ',') && accept(text, 'M') && read_number(text, 2, 12, &change->month) &&
           change->month > 0 && accept(text, '.') && read_number(text, 1, 5, &change->week) &&
           accept(text, '.') && read_number(text, 1, 6, &change->weekday) &&
           (!accept(text, '/') || read_clock(text, &change->clock));
}

/* POSIX counts offsets westward. */
static bool read_rule(const char *text, rule *out)
{
    int64_t west;
    if (!skip_name(&text) || !read_clock(&text, &west))
        return false;
    *out = (rule){{-west, 3600 - west}, .has_summer = *text};
    if (!out->has_summer)
        return true;
    if (!skip_name(&text))
        return false;
    if (*text != ',' && read_clock(&text, &west))
        out->offsets[1] = -west;
    return read_change(&text, &out->changes[0]) && read_change(&text, &out->changes[1]) && !*text;
}

static int64_t time_of_change(const rule *by, int which, int64_t year)
{
    const yearly_change *change = &by->changes[which];
    const int64_t first = rf_days_from_civil((rf_civil_date){year, change->month, 1});
    int64_t day = first + (change->weekday - rf_weekday(first) + 7) % 7 + 7 * (change->week - 1);
    if (day >= rf_days_from_civil((rf_civil_date){year, change->month + 1, 1}))
        day -= 7;
    return day * RF_DAY_SECONDS + change->clock - by->offsets[which];
}

/* ---- The table ---- */

/* While a zone is made, its offsets lie after room for `most` starts. */
static void add_period(rf_zone *zone, int64_t most, int64_t start, int64_t offset)
{
    if (zone->count > 0 && start <= zone->table[zone->count - 1])
        return;
    zone->table[zone->count] = start;
    zone->table[most + zone->count++] = offset;
}

static rf_zone *new_zone(int64_t most, int64_t first_offset)
{
    rf_zone *zone = rf_alloc(1, sizeof *zone + 2 * (size_t)most * sizeof(int64_t));
    if (zone) {
        zone->repeats_from = INT64_MAX;
        add_period(zone, most, INT64_MIN, first_offset);
    }
    return zone;
}

static void apply_rule(rf_zone *zone, int64_t most, const rule *by)
{
    const int64_t last = rf_max(zone->table[zone->count - 1], 0);
    const int64_t first_year = rf_civil_from_days(last / RF_DAY_SECONDS).year;
    for (int64_t year = first_year; year < first_year + RULE_YEARS; year++) {
        const int64_t times[] = {time_of_change(by, 0, year), time_of_change(by, 1, year)};
        const int earlier = times[1] < times[0];
        add_period(zone, most, times[earlier], by->offsets[1 - earlier]);
        add_period(zone, most, times[1 - earlier], by->offsets[earlier]);
    }
    zone->repeats_from = rf_days_from_civil((rf_civil_date){first_year + 2, 1, 1}) * RF_DAY_SECONDS;
}

/* ---- The file ---- */

static uint64_t big_endian(const uint8_t *bytes, int size)
{
    uint64_t number = 0;
    for (int i = 0; i < size; i++)
        number = number << 8 | bytes[i];
    return number;
}

typedef struct block {
    const uint8_t *times, *type_numbers, *types;
    size_t time_count, type_count;
} block;

/* Moves `file` past a header and its data. */
static bool read_block(rf_slice *file, size_t time_bytes, block *out)
{
    enum { UT_FLAGS, STANDARD_FLAGS, LEAPS, TIMES, TYPES, LETTERS, COUNTS };
    if (file->size < HEADER_BYTES || memcmp(file->data, "TZif", 4) != 0)
        return false;
    uint64_t counts[COUNTS];
    for (size_t i = 0; i < COUNTS; i++)
        counts[i] = big_endian(file->data + 20 + 4 * i, 4);
    const uint64_t size = HEADER_BYTES + counts[TIMES] * (time_bytes + 1) +
                          counts[TYPES] * TYPE_BYTES + counts[LETTERS] +
                          counts[LEAPS] * (time_bytes + 4) + counts[STANDARD_FLAGS] +
                          counts[UT_FLAGS];
    if (size > file->size || counts[TYPES] == 0)
        return false;
    const uint8_t *times = file->data + HEADER_BYTES, *numbers = times + counts[TIMES] * time_bytes;
    *out = (block){times, numbers, numbers + counts[TIMES], counts[TIMES], counts[TYPES]};
    *file = (rf_slice){file->data + size, file->size - size};
    for (size_t i = 0; i < out->time_count; i++)
        if (numbers[i] >= out->type_count)
            return false;
    return true;
}

static int64_t offset_of(const block *in, size_t type)
{
    return (int32_t)big_endian(in->types + type * TYPE_BYTES, 4);
}

rf_status rf_zone_parse(rf_slice file, rf_zone **zone, rf_error *error)
{
    block in;
    rule later = {0};
    char text[128] = "";
    bool valid = read_block(&file, 4, &in) && read_block(&file, 8, &in) && file.size >= 2 &&
                 file.size < sizeof text && file.data[file.size - 1] == '\n';
    if (valid && file.size > 2)
        valid = read_rule(memcpy(text, file.data + 1, file.size - 2), &later);
    if (!valid)
        return rf_fail(error, RF_INVALID,
                       "it is damaged, or not a file of the time zone database.");
    const int64_t most = 1 + (int64_t)in.time_count + (int64_t)2 * RULE_YEARS;
    rf_zone *made = *zone = new_zone(most, offset_of(&in, 0));
    if (!made)
        return rf_out_of_memory(error);
    for (size_t i = 0; i < in.time_count; i++)
        add_period(made, most, rf_min((int64_t)big_endian(in.times + 8 * i, 8), FARTHEST),
                   offset_of(&in, in.type_numbers[i]));
    if (later.has_summer)
        apply_rule(made, most, &later);
    memmove(made->table + made->count, made->table + most, (size_t)made->count * sizeof(int64_t));
    return RF_OK;
}

/* "UTC", "+05", "+0530" or "+05:30". */
static bool read_fixed_offset(const char *name, int64_t *offset)
{
    const int64_t sign = *name == '-' ? -1 : 1;
    int64_t hours = 0, minutes = 0;
    bool valid = strcmp(name, "UTC") == 0;
    if ((accept(&name, '+') || accept(&name, '-')) && read_number(&name, 2, 23, &hours)) {
        accept(&name, ':');
        valid = (!*name || read_number(&name, 2, 59, &minutes)) && !*name;
    }
    *offset = sign * (hours * 3600 + minutes * 60);
    return valid;
}

rf_status rf_zone_open(const char *name, rf_zone **zone, rf_error *error)
{
    int64_t offset;
    if (read_fixed_offset(name, &offset))
        return (*zone = new_zone(1, offset)) ? RF_OK : rf_out_of_memory(error);
    const char *folder = getenv("TZDIR"); /* NOLINT(concurrency-mt-unsafe) */
    folder = folder && *folder ? folder : "/usr/share/zoneinfo";
    char path[4096];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    /* A name may come from a reader's client, and must not lead out of the folder. */
    FILE *file = strchr(name, '.') ? NULL : fopen(path, "rbe");
    if (!file)
        return rf_fail(
            error, RF_INVALID,
            "there is no time zone \"%.100s\" in %.200s, which the package tzdata fills. "
            "Write a name such as 'Europe/Berlin', or an offset such as '+05:30'.",
            name, folder);
    uint8_t *bytes = rf_alloc_raw(MAX_FILE_BYTES);
    const rf_status status =
        bytes ? rf_zone_parse((rf_slice){bytes, fread(bytes, 1, MAX_FILE_BYTES, file)}, zone, error)
              : rf_out_of_memory(error);
    (void)fclose(file);
    rf_free(bytes);
    return status == RF_INVALID ? rf_error_prefix(error, "the time zone \"%.100s\"", name) : status;
}
