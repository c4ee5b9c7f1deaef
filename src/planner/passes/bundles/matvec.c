// Chooses the products of kernels/bundle_matvec.cuh, and the rows that stay in shared memory.
#include "planner/passes/bundles/bundling.h"

enum {
    LEAST_COLUMNS = 3 * BUNDLE_THREADS / 2, // with fewer, too many threads idle
    MOST_ROW_BYTES = 128 * BUNDLE_THREADS,  // the vector is in registers
    LEAST_ROWS = 128,
};

static int64_t row_bytes(const View *matrix) {
    return shape_columns(&matrix->shape) * dtype_size(matrix->dtype);
}

bool bundle_suits_bands(const Task *task) {
    View matrix = bundle_matvec_matrix(task);
    return matrix.buffer != NO_BUFFER && shape_rows(&matrix.shape) >= LEAST_ROWS &&
           shape_rows(&matrix.shape) <= INT32_MAX &&
           shape_columns(&matrix.shape) >= LEAST_COLUMNS && row_bytes(&matrix) <= MOST_ROW_BYTES;
}

static bool repeats_within(const Bundle *bundle, const Task *task) {
    for (const PlanBody *body = task->body; body && body->begin >= bundle->first;
         body = body->parent)
        if (body->repeats || plan_body_is_fallback(body))
            return body->repeats;
    return false;
}

void bundle_choose_bands(const Plan *plan, Bundle *bundle, int64_t shared_bytes) {
    LIST_EACH(stage, bundle->stages) {
        if (stage_copies(stage) || stage->kind == STAGE_JOIN || !stage->spread || stage->parts > 1)
            continue;
        const Task *task = &plan->tasks.items[stage->task];
        View matrix = bundle_matvec_matrix(task);
        stage->uses_bands = bundle_suits_bands(task) && !bundle_resident(bundle, matrix.buffer);
        if (!stage->uses_bands || !repeats_within(bundle, task) ||
            bundle_writes(plan, bundle, matrix.buffer))
            continue;
        int64_t room = (shared_bytes - bundle->shared_bytes) / BUNDLE_ALIGNMENT * BUNDLE_ALIGNMENT;
        stage->cached_rows = (int)clamp(room / row_bytes(&matrix), 0,
                                        divide_up(shape_rows(&matrix.shape), bundle->blocks));
        stage->cache_offset = bundle->shared_bytes;
        bundle->shared_bytes += round_up(stage->cached_rows * row_bytes(&matrix), BUNDLE_ALIGNMENT);
    }
}
