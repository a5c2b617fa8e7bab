#include "table/source.h"

rf_status rf_candidates_add(rf_candidates *candidates, int64_t first, int64_t count, rf_match match,
                            rf_error *error)
{
    if (match == RF_MATCH_NONE || count == 0)
        return RF_OK;
    if (candidates->count > 0) {
        struct rf_candidate *last = &candidates->runs[candidates->count - 1];
        if (last->match == match && last->first + last->count == first) {
            last->count += count;
            return RF_OK;
        }
    }
    RF_TRY(rf_grow(&candidates->runs, &candidates->capacity, candidates->count + 1,
                   sizeof *candidates->runs, error));
    candidates->runs[candidates->count++] = (struct rf_candidate){first, count, match};
    return RF_OK;
}
