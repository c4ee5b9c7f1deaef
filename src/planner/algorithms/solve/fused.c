// A batch of systems whose factors nothing else needs becomes one gesv, which reads each matrix
// once and checks it too. Where the factors are needed, a factor does the same for them.
// So does one large triangle with few right-hand sides, and on the CPU, which has no bundles, a
// single small system in a loop.
#include "ir/gesv.h"
#include "ir/graph/meaning.h"
#include "planner/algorithms/batches.h"
#include "planner/algorithms/expansion.h"

enum { MAX_TRIANGLE_SIDES = 64 }; // on the CPU; for more, reading the triangle again costs little

// The call's operand for what a getrf or a potrf was given, and its settings.
static PrimitiveCall call_on(Primitive primitive, const Value *matrix, bool definite) {
    const Meaning *filled = definite ? meaning_of_whole(matrix, MEANING_FILLED_TRIANGLE) : NULL;
    return (PrimitiveCall){primitive,
                           {.definite = definite, .any_triangle = filled},
                           .operands = {filled ? filled->matrix : matrix}};
}

static double bytes_of(const Value *matrix) {
    return (double)(shape_count(matrix->shape) * dtype_size(value_dtype(matrix)));
}

static const Value *build_gesv(Expansion *expansion, PrimitiveCall gesv, const Value *right) {
    DType dtype = value_dtype(right);
    Shape batch = shape_leading(gesv.operands[0]->shape, 2);
    gesv.settings.error_growth = expansion->solve ? expansion->solve->growth + 1 : 0;
    gesv.operands[1] = right;
    gesv.specs[GESV_SOLUTION] = (ResultSpec){dtype, *right->shape};
    gesv.specs[GESV_FAULTS] = (ResultSpec){DTYPE_INT32, batch};
    gesv.specs[GESV_ERRORS] = (ResultSpec){dtype_real_part(dtype), batch};
    gesv.result_count = GESV_RESULT_COUNT;
    const Value *solution = build_primitive(expansion->graph, &gesv);
    solution->source->node->call->solve = expansion->solve;
    expansion->pivot_faults = gesv.results[GESV_FAULTS];
    return solution;
}

static bool solve_applies(const Operation *operation, const Conditions *conditions) {
    // A forced algorithm for one of the parts is meant to run.
    if (!operation->settings->owns_factors ||
        (conditions->forced && !is_batch(operation, conditions)))
        return false;
    return has_generated_kernels(conditions) ? batch_has_kernel(operation, conditions)
                                             : operation_order(operation) <= GESV_MAX_CPU_ORDER;
}

// All the right-hand sides of a member fall to its own threads, so they must not be very many.
static bool solve_is_fastest(const Operation *operation) {
    int64_t members = operation_members(operation);
    if (members == 1)
        return operation_sides(operation) <= GESV_MAX_CPU_ORDER;
    return batch_needs_launch(operation) &&
           operation_sides(operation) <=
               larger(members, operation_order(operation) + SMALL_MAX_ORDER);
}

static void expand_solve(Expansion *expansion) {
    const PrimitiveCall *call = expansion->call;
    const Value *matrix = call->operands[0]->source->node->operands.items[0];
    expansion->values[0] =
        build_gesv(expansion, call_on(PRIMITIVE_GESV, matrix, call->primitive == PRIMITIVE_POTRS),
                   call->operands[1]);
    // The factors were written once, and read by each triangular solve.
    expansion->rewrite = (Rewrite){.rule = "batch",
                                   "factored and solved each small system in one pass",
                                   .bytes_saved = 3 * bytes_of(matrix)};
}

static Price solve_price(const Operation *operation, const Conditions *conditions) {
    return algorithm_price_call(PRIMITIVE_GESV, operation->settings, operation->dtype,
                                operation->operands[0], conditions);
}

static bool triangle_applies(const Operation *operation, const Conditions *conditions) {
    if (!operation->settings->owns_factors)
        return false;
    if (operation->result->rank > 2)
        return batch_has_kernel(operation, conditions);
    bool has_routine = has_generated_kernels(conditions)
                           ? trsm_substitution.applies(operation, conditions)
                           : operation_sides(operation) <= MAX_TRIANGLE_SIDES;
    return has_routine && !conditions->forced && conditions->block_bytes == 0 &&
           conditions->machine->device_count == 1;
}

// X A = B is A.T X.T = B.T.
static void expand_triangle(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const PrimitiveCall *call = expansion->call;
    Transposition trans = call->settings.right ? TRANSPOSE_PLAIN : TRANSPOSE_NONE;
    PrimitiveCall gesv = {
        PRIMITIVE_GESV,
        {.triangular = true, .upper = call->settings.upper != call->settings.right},
        .operands = {build_transposed(graph, call->operands[0], trans)}};
    expansion->values[0] = build_transposed(
        graph, build_gesv(expansion, gesv, build_transposed(graph, call->operands[1], trans)),
        trans);
    if (call->operands[0]->shape->rank == 2)
        expansion->rewrite = (Rewrite){.rule = "batch",
                                       "checked the triangle and solved with it in one pass",
                                       .bytes_saved = bytes_of(call->operands[0])};
}

static bool factorisation_applies(const Operation *operation, const Conditions *conditions) {
    if (has_generated_kernels(conditions))
        return batch_has_kernel(operation, conditions);
    return operation->primitive == PRIMITIVE_POTRF && batch_can_fuse(operation, conditions) &&
           operation_order(operation) <= GESV_MAX_CPU_ORDER;
}

static void expand_factorisation(Expansion *expansion) {
    const PrimitiveCall *call = expansion->call;
    bool definite = call->primitive == PRIMITIVE_POTRF;
    PrimitiveCall factor = call_on(PRIMITIVE_FACTOR, call->operands[0], definite);
    int info = call->result_count - 1;
    factor.specs[FACTOR_FACTORS] = call->specs[0];
    factor.specs[FACTOR_INFO] = factor.specs[FACTOR_FAULTS] = call->specs[info];
    factor.specs[FACTOR_PIVOTS] = call->specs[1];
    factor.result_count = FACTOR_PIVOTS + !definite;
    expansion->subject = expansion->values[0] = build_primitive(expansion->graph, &factor);
    expansion->values[1] = factor.results[FACTOR_PIVOTS];
    expansion->values[info] = factor.results[FACTOR_INFO];
    expansion->pivot_faults = factor.results[FACTOR_FAULTS];
}

static Price factorisation_price(const Operation *operation, const Conditions *conditions) {
    Operation factor = *operation;
    factor.primitive = PRIMITIVE_FACTOR;
    factor.settings = &(Settings){.definite = operation->primitive == PRIMITIVE_POTRF};
    factor.operands[1] = NULL;
    return algorithm_price(&factor, conditions);
}

#define FUSED_SOLVE(of, test, expansion)                                                           \
    {                                                                                              \
        "fused", (of), .applies = (test), .is_fastest = solve_is_fastest, .price = solve_price,    \
                       .expand = (expansion)                                                       \
    }

#define FUSED_FACTORISATION(of)                                                                    \
    {                                                                                              \
        "fused", (of), .applies = factorisation_applies, .is_fastest = batch_needs_launch,         \
                       .price = factorisation_price, .expand = expand_factorisation                \
    }

const Algorithm getrs_fused = FUSED_SOLVE(PRIMITIVE_GETRS, solve_applies, expand_solve);
const Algorithm potrs_fused = FUSED_SOLVE(PRIMITIVE_POTRS, solve_applies, expand_solve);
const Algorithm trsm_fused = FUSED_SOLVE(PRIMITIVE_TRSM, triangle_applies, expand_triangle);
const Algorithm gesv_small = SMALL_LEAF(PRIMITIVE_GESV);
const Algorithm gesv_blocked = BLOCKED_LEAF(PRIMITIVE_GESV);

const Algorithm getrf_fused = FUSED_FACTORISATION(PRIMITIVE_GETRF);
const Algorithm potrf_fused = FUSED_FACTORISATION(PRIMITIVE_POTRF);
const Algorithm factor_small = SMALL_LEAF(PRIMITIVE_FACTOR);
const Algorithm factor_blocked = BLOCKED_LEAF(PRIMITIVE_FACTOR);
