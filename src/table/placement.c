#include "table/placement.h"

#include <stdlib.h>

static int compare_placement(const void *schema, const void *placement)
{
    const size_t left = *(const size_t *)schema, right = ((const rf_placement *)placement)->schema;
    return (left > right) - (left < right);
}

const rf_placement *rf_find_placement(const rf_catalog_column *column, size_t schema)
{
    if (schema < column->placement_count && column->placements[schema].schema == schema)
        return &column->placements[schema];
    if (column->placement_count == 0)
        return NULL;
    return bsearch(&schema, column->placements, column->placement_count, sizeof(rf_placement),
                   compare_placement);
}

rf_status rf_add_placement(rf_catalog_column *column, rf_placement placement, rf_error *error)
{
    RF_TRY(rf_grow(&column->placements, &column->placement_capacity, column->placement_count + 1,
                   sizeof placement, error));
    size_t at = column->placement_count++;
    for (; at > 0 && column->placements[at - 1].schema > placement.schema; at--)
        column->placements[at] = column->placements[at - 1];
    column->placements[at] = placement;
    return RF_OK;
}

rf_whereabouts rf_catalog_find(const rf_catalog *catalog, const rf_table_file *file, size_t place,
                               int32_t column)
{
    const rf_catalog_column *found = &catalog->columns[column];
    const rf_placement *placement = rf_find_placement(found, catalog->file_schemas[place]);
    if (placement && found->is_null_in && found->is_null_in[place])
        return (rf_whereabouts){0};
    if (placement)
        return (rf_whereabouts){placement->node, .field = placement->field};
    const rf_partition *constant = rf_file_partition(file, found->name);
    return (rf_whereabouts){.constant =
                                constant || !found->logged ? constant : found->logged->fallback};
}
