/* Arrow's extension types. They annotate a type, whose values lie and compute as if they did not.
 * Only tensors are understood: RF_LAYOUT_DENSE gives them their shape. */
#ifndef RF_COLUMN_EXTENSION_H
#define RF_COLUMN_EXTENSION_H

#include "column/type.h"

#define RF_EXTENSION_NAME_KEY "ARROW:extension:name"
#define RF_EXTENSION_METADATA_KEY "ARROW:extension:metadata"

/* Those that Parquet has too. A type with one of them points to these very objects. */
extern const rf_extension rf_uuid_extension, rf_json_extension;

static inline bool rf_is_parquet_extension(const rf_extension *extension)
{
    return extension == &rf_uuid_extension || extension == &rf_json_extension;
}

/* Makes `*type` that extension of itself. One of Arrow's own that does not fit is left out. */
rf_status rf_type_extend(rf_arena *arena, rf_slice name, rf_slice metadata, const rf_type **type,
                         rf_error *error);

/* Either may be NULL. */
bool rf_extension_equal(const rf_extension *a, const rf_extension *b);

/* `type` with no extensions but UUID and JSON; `type` itself if it has no others. NULL when memory
 * is short. */
const rf_type *rf_type_without_extensions(rf_arena *arena, const rf_type *type);

#endif
