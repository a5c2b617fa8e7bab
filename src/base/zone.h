/* Time zones, from the system's database. The C library offers only the process's own zone. */
#ifndef RF_BASE_ZONE_H
#define RF_BASE_ZONE_H

#include "base/calendar.h"
#include "base/memory.h"
#include "base/slice.h"

/* One block without pointers, to be freed with rf_free. Times are seconds from 1970 in UTC. */
typedef struct rf_zone {
    int64_t count;
    int64_t repeats_from; /* From here on, every 400 years are alike. */
    int64_t table[];      /* When each period starts, from INT64_MIN; then each one's offset. */
} rf_zone;

/* `name` is "UTC", an offset such as "+05:30", or a file under TZDIR or /usr/share/zoneinfo. */
rf_status rf_zone_open(const char *name, rf_zone **zone, rf_error *error);
/* Reads a TZif file (RFC 8536) of version 2 or later. */
rf_status rf_zone_parse(rf_slice file, rf_zone **zone, rf_error *error);

static inline size_t rf_zone_size(const rf_zone *zone)
{
    return sizeof *zone + 2 * (size_t)zone->count * sizeof(int64_t);
}

/* The seconds by which the zone's clocks are ahead of UTC. */
static inline int64_t rf_zone_offset(const rf_zone *zone, int64_t time)
{
    const int64_t cycle = (int64_t)RF_DAYS_IN_400_YEARS * RF_DAY_SECONDS;
    if (time > zone->repeats_from)
        time = zone->repeats_from + (time - zone->repeats_from) % cycle;
    return zone->table[zone->count + rf_find_run(zone->table, zone->count, time)];
}

#endif
