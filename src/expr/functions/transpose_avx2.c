/* Tiles of one vector's worth of columns by 16 rows, so that each line read is used whole. The
 * last tile in each direction overlaps the one before, which leaves no remainder. */
#include "base/math.h"
#include "column/tile_avx2.h"
#include "expr/functions/transpose.h"

enum { TILE_ROWS = 16, PREFETCH_BYTES = 128 };

static inline __attribute__((always_inline)) void transpose_tiles(const rf_transposition *job,
                                                                  int64_t width)
{
    const int64_t across = RF_VECTOR / width, down = across / 2, step = job->row_bytes;
    for (int64_t next_row = 0; next_row < job->rows; next_row += TILE_ROWS) {
        const int64_t top = rf_min(next_row, job->rows - TILE_ROWS);
        for (int64_t next = 0; next < job->column_count; next += across) {
            const int64_t left = rf_min(next, job->column_count - across);
            const uint8_t *columns[RF_VECTOR / 4];
            for (int64_t i = 0; i < across; i++) {
                columns[i] = job->columns[left + i] + top * width;
                _mm_prefetch((const char *)columns[i] + PREFETCH_BYTES, _MM_HINT_T1);
            }
            uint8_t *out = job->out + top * step + left * width;
            for (int64_t row = 0; row < TILE_ROWS; row += down) {
                __m256 transposed[4];
                rf_transpose_tile(columns, row * width, (size_t)width, transposed);
                for (int64_t i = 0; i < down; i++)
                    _mm256_storeu_ps((float *)(out + (row + i) * step), transposed[i]);
            }
        }
    }
}

void rf_transpose_avx2(const rf_transposition *job)
{
    if (job->width == 4)
        transpose_tiles(job, 4);
    else
        transpose_tiles(job, 8);
}
