// Singular values and eigenvalues by the library. The workspaces are for one member, and leave a
// margin over what cuSOLVER 12 asks for.
#include "planner/algorithms/counts.h"
#include "planner/algorithms/spectra/spectra.h"

// The most that a batch of eigenproblems gets for solving members side by side.
#define BATCH_WORKSPACE (256 * MIB)

// Iterations have no exact count; these are Golub and Van Loan's estimates.
double gesvd_flops(const Operation *operation) {
    double n = (double)shape_columns(operation->operands[0]);
    double squareness = n / (double)shape_rows(operation->operands[0]);
    return weighted_elements(operation) * n *
           (operation->settings->vectors ? 6 + 15 * squareness : 2 + squareness);
}

double syevd_flops(const Operation *operation) {
    return weighted_elements(operation) * (double)shape_rows(operation->operands[0]) *
           (operation->settings->vectors ? 9 : 4.0 / 3);
}

double geev_flops(const Operation *operation) {
    return weighted_elements(operation) * (double)shape_rows(operation->operands[0]) *
           (operation->settings->vectors ? 25 : 10);
}

static double gesvd_waits(const Operation *operation) {
    return 27 * (double)shape_columns(operation->operands[0]) *
           (double)operation_members(operation);
}

// Reducing a column reads all that is left of the matrix.
static double syevd_waits(const Operation *operation) {
    double n = (double)operation_order(operation);
    return (3.3 + 4.3e-8 * n * n * (double)dtype_size(operation->dtype)) *
           (batched_is_fastest(operation) ? n : all_columns(operation));
}

// It asks for about 3 n^2 beside the panels, and for no copy of a very tall matrix.
static int64_t gesvd_workspace(const Operation *operation) {
    int64_t n = shape_columns(operation->operands[0]);
    return dtype_size(operation->dtype) *
           (panel_elements(operation) +
            (smaller(shape_rows(operation->operands[0]), 4 * n) + 3 * n) * n);
}

// It asks for about 4 n^2 + 800 n + 67,000.
static int64_t syevd_workspace(const Operation *operation) {
    int64_t n = shape_rows(operation->operands[0]);
    int64_t member = dtype_size(operation->dtype) * (9 * n * n / 2 + 2048 * n + 128 * KIB);
    return member * clamp(BATCH_WORKSPACE / member, 1, operation_members(operation));
}

// It asks for about n^2 + 300 n + 34,000.
static int64_t geev_workspace(const Operation *operation) {
    int64_t n = shape_rows(operation->operands[0]);
    return dtype_size(operation->dtype) * (2 * n * n + 1024 * n + 256 * KIB);
}

static bool applies(const Operation *operation, const Conditions *conditions) {
    (void)conditions;
    return !operation->settings->verifies;
}

static const Layouts with_vectors = {
    {PLAIN_MATRIX}, {LAYOUT_MATRIX, LAYOUT_DENSE, LAYOUT_DENSE, LAYOUT_MATRIX, LAYOUT_MATRIX}};

const Algorithm gesvd_library = {.name = "library",
                                 .primitive = PRIMITIVE_GESVD,
                                 .applies = applies,
                                 .flops = gesvd_flops,
                                 .waits = gesvd_waits,
                                 .efficiency = 0.012,
                                 .cpu_efficiency = 0.6,
                                 .workspace = gesvd_workspace,
                                 .layouts = &with_vectors,
                                 .needs_host = true};

// cuSOLVER's gesvdp takes the polar decomposition A = Q H, which is nearly all products, and then
// the eigenpairs of H. Within these sizes it takes under 0.6 of the time of gesvd, which is its
// fallback. It factors a matrix of twice the rows, and may count its elements in int.
static bool polar_applies(const Operation *operation, const Conditions *conditions) {
    int64_t rows = shape_rows(operation->operands[0]);
    int64_t n = shape_columns(operation->operands[0]);
    bool pays = operation->settings->vectors ? n >= 128 : n >= 256 && rows <= 8 * n;
    return applies(operation, conditions) && !operation->settings->robust &&
           rows <= INT32_MAX / 2 / n &&
           (conditions->forced == &gesvd_polar ||
            (pays && has_generated_kernels(conditions) && !conditions->as_written));
}

static double polar_flops(const Operation *operation) {
    double n = (double)shape_columns(operation->operands[0]);
    double squareness = n / (double)shape_rows(operation->operands[0]);
    return weighted_elements(operation) * n * (20 + 48 * squareness);
}

static double polar_waits(const Operation *operation) {
    return 9 * all_columns(operation);
}

// It asks for about 5 n^2, and for a copy of a tall matrix with its panels. V is made there too,
// and so is U where it is not wanted.
static int64_t polar_workspace(const Operation *operation) {
    int64_t n = shape_columns(operation->operands[0]);
    int64_t rows = shape_rows(operation->operands[0]) * (operation->settings->vectors ? 1 : 2);
    return dtype_size(operation->dtype) * (panel_elements(operation) + (rows + 6 * n) * n);
}

const Algorithm gesvd_polar = {.name = "polar",
                               .primitive = PRIMITIVE_GESVD,
                               .applies = polar_applies,
                               .flops = polar_flops,
                               .waits = polar_waits,
                               .efficiency = 0.5,
                               .workspace = polar_workspace,
                               .leaf = LEAF_POLAR,
                               .layouts = &with_vectors,
                               .needs_host = true};

const Algorithm syevd_library = {.name = "library",
                                 .primitive = PRIMITIVE_SYEVD,
                                 .applies = applies,
                                 .flops = syevd_flops,
                                 .waits = syevd_waits,
                                 .efficiency = 0.8,
                                 .workspace = syevd_workspace,
                                 .layouts = &layouts_of_factorisation,
                                 .needs_host = true};

const Algorithm geev_library = {.name = "library",
                                .primitive = PRIMITIVE_GEEV,
                                .flops = geev_flops,
                                .efficiency = 0.01,
                                .workspace = geev_workspace,
                                .layouts = &with_vectors,
                                .needs_host = true};
