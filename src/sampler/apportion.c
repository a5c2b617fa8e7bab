#include "sampler/apportion.h"

#include <string.h>

#include "base/math.h"

rf_status rf_apportioner_init(rf_apportioner *apportioner, const int64_t *weights, size_t count,
                              rf_arena *arena, rf_error *error)
{
    int64_t *starts = rf_arena_alloc(arena, count + 1, sizeof *starts);
    if (!starts)
        return rf_out_of_memory(error);
    for (size_t i = 0; i < count; i++)
        starts[i + 1] = starts[i] + weights[i];
    *apportioner = (rf_apportioner){(int64_t)count, starts};
    return RF_OK;
}

static void share_out(const int64_t *starts, int64_t count, int64_t slots, int64_t *counts)
{
    if (count == 1 || slots == 0) {
        counts[0] = slots;
        return;
    }
    const int64_t total = starts[count] - starts[0], middle = starts[0] + total / 2;
    int64_t cut = rf_find_run(starts, count, middle);
    cut += starts[cut + 1] - middle < middle - starts[cut];
    cut = rf_clamp(cut, 1, count - 1);
    const int64_t left =
        (int64_t)(((rf_int128)slots * (starts[cut] - starts[0]) + total / 2) / total);
    share_out(starts, cut, left, counts);
    share_out(starts + cut, count - cut, slots - left, counts + cut);
}

void rf_apportion(const rf_apportioner *apportioner, int64_t slots, int64_t *counts)
{
    memset(counts, 0, (size_t)apportioner->source_count * sizeof *counts);
    share_out(apportioner->weight_starts, apportioner->source_count, slots, counts);
}
