// Singular values and eigenvalues by kernels in which a team of threads has each member. They need
// no host, and those for gesvd and syevd scale and verify their members themselves.
#include "planner/algorithms/counts.h"
#include "planner/algorithms/spectra/spectra.h"

enum { MAX_ORDER = 512, MAX_ELEMENTS = 1 << 20 };

static bool applies(const Operation *operation, const Conditions *conditions) {
    const Shape *shape = operation->operands[0];
    return has_generated_kernels(conditions) && shape_columns(shape) <= MAX_ORDER &&
           shape_rows(shape) * shape_columns(shape) <= MAX_ELEMENTS;
}

// The library takes the members one after another, each on the whole GPU, and the kernel takes them
// side by side, each on one multiprocessor. This is how many members make up for that on an H100.
static double break_even(const Operation *operation) {
    double n = (double)operation_order(operation);
    double bytes =
        (double)shape_rows(operation->operands[0]) * n * (double)dtype_size(operation->dtype);
    return operation->primitive == PRIMITIVE_SYEVD   ? bytes * n / 24e6
           : operation->primitive == PRIMITIVE_GESVD ? bytes / 320e3
                                                     : bytes / 230e3;
}

static bool is_fastest(const Operation *operation) {
    return operation->settings->verifies ||
           (double)operation_members(operation) >= break_even(operation);
}

// The time of one member.
static double waits(const Operation *operation) {
    double n = (double)operation_order(operation);
    double more_rows = (double)shape_rows(operation->operands[0]) - n;
    if (operation->primitive == PRIMITIVE_GEEV)
        return 3 * n + 0.2 * n * n;
    // The arithmetic on one multiprocessor, beside that of float64.
    double weight =
        (double)dtype_size(operation->dtype) / (dtype_is_complex(operation->dtype) ? 4 : 8);
    return (operation->primitive == PRIMITIVE_GESVD ? 2 : 1) *
               (1 + 0.3 * n + (0.006 + 5e-5 * weight * n) * n * n) +
           3e-4 * more_rows * n * n;
}

// The smaller a member, the more of its time goes on scalar work.
static double efficiency(const Operation *operation) {
    double n = (double)operation_order(operation);
    return 0.1 * n / (n + 30);
}

static int64_t workspace(const Operation *operation) {
    return spectra_workspace_bytes(operation) * operation_members(operation);
}

static const Layouts dense = {
    {DENSE_ARRAY}, {LAYOUT_DENSE, LAYOUT_DENSE, LAYOUT_DENSE, LAYOUT_DENSE, LAYOUT_DENSE}};

#define SPECTRUM_LEAF(own_primitive, own_flops)                                                    \
    {                                                                                              \
        .name = "small", .primitive = (own_primitive), .applies = applies,                         \
        .is_fastest = is_fastest, .flops = (own_flops), .waits = waits,                            \
        .efficiency_of = efficiency, .workspace = workspace, .leaf = LEAF_SMALL, .layouts = &dense \
    }

const Algorithm gesvd_small = SPECTRUM_LEAF(PRIMITIVE_GESVD, gesvd_flops);
const Algorithm syevd_small = SPECTRUM_LEAF(PRIMITIVE_SYEVD, syevd_flops);
const Algorithm geev_small = SPECTRUM_LEAF(PRIMITIVE_GEEV, geev_flops);

bool spectrum_has_small_leaf(Primitive primitive, const Operation *whole, const Shape *matrix,
                             const Conditions *conditions) {
    Operation call = {primitive, whole->settings, whole->dtype, {matrix}, matrix};
    return algorithm_choose_leaf(&call, conditions)->leaf == LEAF_SMALL;
}

void spectrum_call_small(Expansion *expansion, PrimitiveCall *call) {
    Graph *graph = expansion->graph;
    call->settings.verifies = true;
    build_primitive(graph, call);
    const Value *info = expansion->subject = call->results[ITERATION_INFO];
    const Value *faults = faults_unless(graph, build_equal(graph, info, build_integer(graph, 0)),
                                        PIVOT_NOT_CONVERGED, NULL);
    faults = faults_unless(
        graph, build_not_equal(graph, info, build_integer(graph, INFO_RESULT_NOT_FINITE)),
        PIVOT_RESULT_NOT_FINITE, faults);
    expansion->values[SPECTRUM_FAULTS] = faults_unless(
        graph, build_not_equal(graph, info, build_integer(graph, INFO_MATRIX_NOT_FINITE)),
        PIVOT_MATRIX_NOT_FINITE, faults);
    expansion->values[SPECTRUM_VALUES] = call->results[ITERATION_VALUES];
}
