// On the CPU a thread takes a band of rows through all the stages. The arithmetic is as it was, and
// the traffic of what lies between the stages is saved.
#include "planner/algorithms/cost.h"
#include "planner/passes/rows/tiler.h"

#include <math.h>
#include <stdlib.h>

enum {
    CACHED_BYTES = 384 << 10, // which a core's second-level cache holds
    MOST_BAND_BYTES = 4 << 20,
    LEAST_BANDS = 32,       // to share among the threads
    LEAST_RUN_BYTES = 1024, // of a matrix whose rows are neighbours in memory
};

double bands_choose(Tiler *tiler) {
    RowProgram *program = tiler->program;
    double bytes = 0;
    int64_t row_bytes = 1;
    for (int i = 0; i < tiler->operand_count + program->stage_count; i++) {
        const RowAccess *access = &tiler->accesses[i];
        bytes += access_bytes(access);
        if ((access->axes & ROW_AXES) && (access->is_stored || access->view.buffer != NO_BUFFER))
            row_bytes += row_points(&access->view.shape, access->axes & ~ROW_AXES) *
                         dtype_size(access->view.dtype);
    }
    for (int i = 0; i < program->stage_count; i++)
        program->stages[i].phases = 1U << i;
    const View *matrix = tiler->matrix ? &tiler->matrix->view : NULL;
    bool along_memory = !matrix || llabs(matrix->strides[ROW_FIRST_INNER_AXIS - 1]) <
                                       llabs(matrix->strides[ROW_FIRST_COLUMN_AXIS - 1]);
    int64_t least = along_memory ? 1 : LEAST_RUN_BYTES / dtype_size(matrix->dtype);
    int64_t rows = larger(smaller(CACHED_BYTES / row_bytes, tiler->rows / LEAST_BANDS), least);
    program->tiling = (BlockTiling){.along_memory = along_memory, .rows = (int)rows};
    if (tiler->reduces_rows || rows * row_bytes > MOST_BAND_BYTES)
        return INFINITY;
    // Few bands leave threads idle.
    double busy_share = fmin((double)divide_up(tiler->rows, rows) / LEAST_BANDS, 1);
    return cost_of_effort(tiler->machine, (Effort){.bytes = bytes}).seconds / busy_share;
}
