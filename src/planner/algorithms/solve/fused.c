// A batch of small systems whose factors nothing else needs becomes one gesv, which reads each
// matrix once and stores no factors. On the CPU, which has no bundles, so does one in a loop.
#include "ir/gesv.h"
#include "ir/graph/meaning.h"
#include "planner/algorithms/counts.h"
#include "planner/algorithms/expansion.h"

static bool applies(const Operation *operation, const Conditions *conditions) {
    // A forced algorithm for one of the parts is meant to run.
    if (!operation->settings->owns_factors ||
        (conditions->forced && !is_batch(operation, conditions)))
        return false;
    return has_generated_kernels(conditions) ? has_small_members(operation, conditions)
                                             : operation_order(operation) <= GESV_MAX_CPU_ORDER;
}

// All the right-hand sides of a member fall to one warp, so they must not outnumber the members.
static bool is_fastest(const Operation *operation) {
    int64_t columns = shape_columns(operation->result);
    if (operation_members(operation) == 1)
        return columns <= GESV_MAX_CPU_ORDER;
    return has_many_members(operation) && columns <= operation_members(operation);
}

static void expand(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const PrimitiveCall *call = expansion->call;
    const Value *matrix = call->operands[0]->source->node->operands.items[0];
    const Meaning *filled = meaning_of_whole(matrix, MEANING_FILLED_TRIANGLE);
    DType dtype = call->specs[0].dtype;
    Shape batch = shape_leading(matrix->shape, 2);
    PrimitiveCall gesv = {
        .primitive = PRIMITIVE_GESV,
        .settings = {.definite = call->primitive == PRIMITIVE_POTRS,
                     .any_triangle = filled,
                     .error_growth = expansion->solve ? expansion->solve->growth : 0},
        .operands = {filled ? filled->matrix : matrix, call->operands[1]},
        .specs = {call->specs[0], {DTYPE_INT32, batch}, {dtype_real_part(dtype), batch}},
        .result_count = GESV_RESULT_COUNT};
    expansion->values[0] = build_primitive(graph, &gesv);
    expansion->values[0]->source->node->call->solve = expansion->solve;
    expansion->pivot_faults = gesv.results[GESV_FAULTS];
    // The factors were written once, and read by each triangular solve.
    expansion->rewrite =
        (Rewrite){.rule = "batch",
                  "factored and solved each small system in one pass",
                  .bytes_saved = 3 * (double)(shape_count(matrix->shape) * dtype_size(dtype))};
}

static Price price(const Operation *operation, const Conditions *conditions) {
    return algorithm_price_call(PRIMITIVE_GESV, operation->settings, operation->dtype,
                                operation->operands[0], conditions);
}

const Algorithm getrs_fused = {.name = "fused",
                               .primitive = PRIMITIVE_GETRS,
                               .applies = applies,
                               .is_fastest = is_fastest,
                               .price = price,
                               .expand = expand};

const Algorithm potrs_fused = {.name = "fused",
                               .primitive = PRIMITIVE_POTRS,
                               .applies = applies,
                               .is_fastest = is_fastest,
                               .price = price,
                               .expand = expand};
