/* Schemas are counted, and files whose footers say the same share one. */
#ifndef RF_PARQUET_SCHEMA_CACHE_H
#define RF_PARQUET_SCHEMA_CACHE_H

#include "parquet/schema.h"

/* The schemas met so far. Many threads may use it at once, and schemas outlive it. */
typedef struct rf_schema_cache rf_schema_cache;

rf_status rf_schema_cache_open(rf_schema_cache **cache, rf_error *error);
void rf_schema_cache_close(rf_schema_cache *cache);

/* Copies and checks `saved`. `cache` may be NULL. */
rf_status rf_schema_load(rf_slice saved, rf_schema_cache *cache, const rf_schema **schema,
                         rf_error *error);
const rf_schema *rf_schema_retain(const rf_schema *schema);
void rf_schema_release(const rf_schema *schema);

/* The schema that a footer's fields describe. The last two may be absent. */
rf_status rf_schema_read(rf_slice elements, rf_slice orders, rf_slice arrow_schema,
                         rf_schema_cache *cache, const rf_schema **schema, rf_error *error);

#endif
