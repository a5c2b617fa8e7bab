/* Where options will cost a user more reading or memory, or less mixing, than they expect. */
#ifndef RF_LOADER_ADVICE_H
#define RF_LOADER_ADVICE_H

#include "loader/plan.h"

/* Warns of each cause once. The plan is settled. */
void rf_give_advice(const rf_plan *plan);

#endif
