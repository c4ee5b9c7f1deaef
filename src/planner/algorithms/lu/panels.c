// LU with partial pivoting, with each narrow panel in the registers of one cluster of thread
// blocks.
#include "planner/algorithms/panels.h"

enum { MIN_ORDER = 128, MAX_ROWS = 32768 };

// Of the GPUs that have clusters, those for workstations have smaller ones.
static bool has_large_clusters(const Machine *machine) {
    enum { FIRST_FOR_WORKSTATIONS = 110 };
    return machine->architecture >= ARCHITECTURE_HOPPER &&
           machine->architecture < FIRST_FOR_WORKSTATIONS;
}

static bool applies(const Operation *operation, const Conditions *conditions) {
    return !operation->settings->unpivoted && shape_rows(operation->result) <= MAX_ROWS &&
           panels_apply(&getrf_panels, conditions) &&
           (conditions->forced == &getrf_panels || has_large_clusters(conditions->machine));
}

static bool is_fastest(const Operation *operation) {
    return operation_order(operation) >= MIN_ORDER;
}

static double flops(const Operation *operation) {
    return getrf_library.flops(operation);
}

// A longer column, or one of a wider type, has narrower panels.
static double waits(const Operation *operation) {
    DType dtype = operation->dtype;
    double shortest = dtype == DTYPE_COMPLEX128 ? 0.62 : dtype == DTYPE_COMPLEX64 ? 0.5 : 0.41;
    return shortest * (1 + (double)shape_rows(operation->result) / 27000) * all_columns(operation);
}

// cuBLAS has its fastest float64 products only for columns that are aligned.
static double efficiency(const Operation *operation) {
    return operation->dtype == DTYPE_FLOAT64 && shape_rows(operation->result) % 2 ? 0.62 : 0.85;
}

// The library's, which the backend calls on a part of a card that is too small for a cluster.
static int64_t workspace(const Operation *operation) {
    return larger(panels_workspace(operation), factor_workspace(operation));
}

const Algorithm getrf_panels = {.name = "panels",
                                .primitive = PRIMITIVE_GETRF,
                                .applies = applies,
                                .is_fastest = is_fastest,
                                .flops = flops,
                                .waits = waits,
                                .efficiency_of = efficiency,
                                .workspace = workspace,
                                .leaf = LEAF_PANELS,
                                .layouts = &layouts_of_factorisation};
