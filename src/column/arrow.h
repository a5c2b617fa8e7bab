/* Columns to and from Arrow's C Data interface. */
#ifndef RF_COLUMN_ARROW_H
#define RF_COLUMN_ARROW_H

#include "column/column.h"

/* Under RF_LAYOUT_DENSE, it is the schema of the rf_dense_type. */
rf_status rf_export_schema(const rf_type *type, rf_layout layout, struct ArrowSchema *out,
                           rf_error *error);

/* Moves `column` into `out`, and frees it on failure too. Each child owns its buffers, so a
 * consumer may keep one and release the rest. RF_LAYOUT_DENSE takes rf_densify's result. */
rf_status rf_export_column(rf_column *column, rf_layout layout, struct ArrowArray *out,
                           rf_error *error);

/* Dictionaries, views and run ends become their values' type; a type with no counterpart among
 * a top-level struct's fields becomes RF_UNREADABLE. */
rf_status rf_import_type(const struct ArrowSchema *schema, rf_arena *arena, const rf_type **type,
                         rf_error *error);

/* Initialises `out` from `array`, whose type came from `schema`. Buffers that already lie as a
 * column's do are not copied: `owner` (from rf_buffer_wrap) keeps them alive or, if it is NULL,
 * the caller does for as long as `out` is used. After a failure `out` is all zeros. */
rf_status rf_import_column(const struct ArrowSchema *schema, const struct ArrowArray *array,
                           const rf_type *type, const rf_buffer *owner, rf_column *out,
                           rf_error *error);

/* The same for one field of a struct array, whose other fields may be unreadable. */
rf_status rf_import_field(const struct ArrowSchema *schema, const struct ArrowArray *array,
                          const rf_type *type, int32_t field, const rf_buffer *owner,
                          rf_column *out, rf_error *error);

/* Takes `array`, also on failure, and releases it when the last reference to `owner` goes.
 * `*moved` is where the array now lives. */
rf_status rf_adopt_array(struct ArrowArray *array, rf_buffer *owner,
                         const struct ArrowArray **moved, rf_error *error);

#endif
