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

static double waits(const Operation *operation) {
    return 0.43 * all_columns(operation);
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
                                .efficiency = 0.7,
                                .workspace = workspace,
                                .leaf = LEAF_PANELS,
                                .layouts = &layouts_of_factorisation};
