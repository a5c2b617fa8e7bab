/* Any bytes as a file of the time zone database. */
#include <stdlib.h>

#include "base/zone.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rf_zone *zone;
    rf_error error;
    if (rf_zone_parse((rf_slice){data, size}, &zone, &error) != RF_OK)
        return 0;
    for (int64_t i = 1; i < zone->count; i++)
        if (zone->table[i] <= zone->table[i - 1])
            abort();
    for (int64_t time = 1; time < INT64_MAX / 16; time *= 8)
        if (llabs(rf_zone_offset(zone, time)) > UINT32_MAX ||
            llabs(rf_zone_offset(zone, -time)) > UINT32_MAX)
            abort();
    rf_free(zone);
    return 0;
}
