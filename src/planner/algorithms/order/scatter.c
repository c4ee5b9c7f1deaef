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

// Large tables leave room for too few warps, unless the launches of a sort would take longer.
static bool suits_tables(const Operation *operation) {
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

// The base is cut into 256 buckets, and a warp needs a total and a byte for each cell of one.
static bool buckets_fit_shared_memory(const Operation *operation, const Conditions *conditions) {
    return conditions->machine->multiprocessors > 0 && adds(operation) &&
           dtype_is_inexact(operation->dtype) &&
           shape_count(operation->result) <= 256 * ((48 * KIB - 1) / (total_bytes(operation) + 1));
}

// It moves each element, where a sort moves each target, and it passes over the whole base.
static bool has_many_short_rows(const Operation *operation) {
    return count_columns(operation) <= 4 && count_bins(operation) <= 8 * count_targets(operation);
}

// Each value with its place in its bucket, the bounds of the buckets in each tile, and copies of
// the base.
static int64_t partitioned_workspace(const Operation *operation) {
    int64_t values = count_targets(operation) * count_columns(operation);
    int64_t cells = round_up(shape_count(operation->result), 256);
    int64_t copies = clamp(values / cells, 1, 16);
    return (values + 8 * KIB) * (dtype_size(operation->dtype) + 3) +
           copies * cells * total_bytes(operation);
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
