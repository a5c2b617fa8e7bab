/* What a loader's options and a mix's sources must be. */
#ifndef RF_LOADER_OPTIONS_H
#define RF_LOADER_OPTIONS_H

#include "column/type.h"
#include "sampler/position.h"

enum { RF_MAX_MIX_SOURCES = 4095 };

/* Of options that passed rf_loader_check. */
rf_shape rf_shape_of(const rf_loader_options *options);

rf_status rf_check_mix_weights(const rf_mix_source *sources, size_t count, rf_error *error);

/* Widens `*type`, a struct that `first` began, so that it also holds a struct that `name` gives. */
rf_status rf_admit_columns(const char *first, const char *name, const rf_type *columns,
                           rf_arena *arena, const rf_type **type, rf_error *error);

#endif
