// The methods of kernels/scatter_*.cu. The CPU has one routine, and the workspace of the last.
#include "planner/algorithms/counts.h"

static int64_t count_bins(const Operation *operation) {
    return operation->result->sizes[0];
}

static int64_t count_columns(const Operation *operation) {
    return shape_count(operation->result) / count_bins(operation);
}

static int64_t count_targets(const Operation *operation) {
    return shape_count(operation->operands[SCATTER_TARGETS]);
}

static int64_t total_bytes(const Operation *operation) {
    return dtype_is_complex(operation->dtype) ? 16 : 8;
}

static bool adds(const Operation *operation) {
    return operation->settings->reduction == REDUCTION_SUM;
}

// Of a warp's copy, which has up to 32 columns.
static int64_t table_bytes(const Operation *operation) {
    return count_bins(operation) * smaller(count_columns(operation), 32) * total_bytes(operation);
}

static bool fits_shared_memory(const Operation *operation, const Conditions *conditions) {
    return conditions->machine->multiprocessors > 0 && adds(operation) &&
           operation->dtype != DTYPE_BOOL && table_bytes(operation) <= 48 * KIB;
}

// Buckets move each element, where a sort moves each target, and they pass over the whole base.
static bool has_many_short_rows(const Operation *operation) {
    return count_columns(operation) <= 4 && count_bins(operation) <= 8 * count_targets(operation);
}

// Few targets are shared among too few tables, where buckets have a block for each few cells.
static bool suits_buckets_better(const Operation *operation) {
    return dtype_is_inexact(operation->dtype) && has_many_short_rows(operation) &&
           count_bins(operation) >= 128 &&
           count_targets(operation) < 128 * count_bins(operation) + 64 * KIB;
}

// Large tables leave room for too few warps, unless the launches of a sort would take longer.
static bool suits_tables(const Operation *operation) {
    if (suits_buckets_better(operation))
        return false;
    return table_bytes(operation) <= 28 * KIB ||
           (count_columns(operation) > 4 && count_targets(operation) < 100000);
}

// Copies of the base, which stay smaller than the values.
static int64_t privatised_workspace(const Operation *operation) {
    int64_t copy = shape_count(operation->result) * total_bytes(operation);
    int64_t copies = smaller(count_targets(operation) / count_bins(operation) / 2, 1024);
    return copy * larger(smaller(copies, 64 * MIB / copy), 1);
}

const Algorithm scatter_privatised = {.name = "privatised",
                                      .primitive = PRIMITIVE_SCATTER,
                                      .applies = fits_shared_memory,
                                      .is_fastest = suits_tables,
                                      .efficiency = 1,
                                      .workspace = privatised_workspace,
                                      .leaf = LEAF_PRIVATISED,
                                      .layouts = &layouts_dense};

// The base is cut into 256 buckets, and a block needs 24 bytes for each real number of one.
static bool buckets_fit_shared_memory(const Operation *operation, const Conditions *conditions) {
    int64_t reals = shape_count(operation->result) << dtype_is_complex(operation->dtype);
    return conditions->machine->multiprocessors > 0 && adds(operation) &&
           dtype_is_inexact(operation->dtype) &&
           24 * round_up(divide_up(reals, 256), 8) + KIB <= conditions->machine->shared_bytes;
}

// Each real number with its place in its bucket, and the bounds of the buckets in each tile.
static int64_t partitioned_workspace(const Operation *operation) {
    int64_t reals = count_targets(operation) * count_columns(operation)
                    << dtype_is_complex(operation->dtype);
    return (reals + 8 * KIB) * (dtype_size(dtype_real_part(operation->dtype)) + 3);
}

const Algorithm scatter_partitioned = {.name = "partitioned",
                                       .primitive = PRIMITIVE_SCATTER,
                                       .applies = buckets_fit_shared_memory,
                                       .is_fastest = has_many_short_rows,
                                       .efficiency = 1,
                                       .workspace = partitioned_workspace,
                                       .leaf = LEAF_PARTITIONED,
                                       .layouts = &layouts_dense};

static bool is_order_free(const Operation *operation, const Conditions *conditions) {
    return conditions->machine->multiprocessors > 0 &&
           (!adds(operation) || dtype_kind(operation->dtype) == KIND_INTEGER);
}

// To set, it passes over all the bins.
static bool has_enough_targets(const Operation *operation) {
    return adds(operation) || count_bins(operation) <= larger(32 * count_targets(operation), MIB);
}

static int64_t atomic_workspace(const Operation *operation) {
    return adds(operation) ? 0 : 4 * count_bins(operation);
}

const Algorithm scatter_atomic = {.name = "atomic",
                                  .primitive = PRIMITIVE_SCATTER,
                                  .applies = is_order_free,
                                  .is_fastest = has_enough_targets,
                                  .efficiency = 1,
                                  .workspace = atomic_workspace,
                                  .leaf = LEAF_ATOMIC,
                                  .layouts = &layouts_dense};

// The targets before and after their sort, its indices and workspace, the bounds of each run, and
// the sums of stretches of 32 rows.
static int64_t sorted_workspace(const Operation *operation) {
    int64_t count = count_targets(operation);
    return 56 * count + count / 31 * count_columns(operation) * total_bytes(operation) + 8 * KIB;
}

const Algorithm scatter_sorted = {.name = "sorted",
                                  .primitive = PRIMITIVE_SCATTER,
                                  .efficiency = 1,
                                  .workspace = sorted_workspace,
                                  .layouts = &layouts_dense};
