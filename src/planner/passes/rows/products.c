// A matrix product with a short side is bound by memory, or by a little arithmetic for each element
// of its result. As a sum of products it can be a stage.
#include "planner/passes/draft.h"
#include "planner/passes/rows/group.h"

static Member member_of_draft(Graph *graph, Node *gemm, const Draft *draft,
                              const Program *program) {
    Member member = {gemm, program, .result = gemm->results};
    for (int i = 0; i < draft->operand_count; i++)
        LIST_PUSH(graph->arena, member.operands, draft->operands[i]);
    return member;
}

static int load(Graph *graph, Draft *draft, const Value *value, const Shape *space) {
    const Value *plain = value->conjugated ? value_conjugate(graph, value) : value;
    int loaded = draft_load(draft, value_broadcast(graph, plain, space));
    return draft_conjugate_if(draft, value->conjugated, loaded);
}

// Over the batch, the rows, the columns and the inner axis.
static Member sum_of_products(Graph *graph, Node *gemm) {
    const Value *a = gemm->operands.items[0];
    const Value *b = value_transpose(graph, gemm->operands.items[1]);
    int rank = a->shape->rank;
    Shape space = shape_join(*gemm->results[0].shape, shape_vector(shape_columns(a->shape)));
    Draft draft;
    draft_begin(&draft);
    int left = load(graph, &draft, value_add_axes(graph, a, 1U << (rank - 1)), &space);
    int right = load(graph, &draft, value_add_axes(graph, b, 1U << (rank - 2)), &space);
    draft_binary(&draft, SCALAR_MULTIPLY, left, right);
    Member member = member_of_draft(
        graph, gemm, &draft, draft_finish(graph->arena, &draft, &space, REDUCTION_SUM, 1U << rank));
    member.is_product = true;
    return member;
}

static int constant(Draft *draft, int number, DType dtype) {
    return draft_constant(draft, scalar_convert(scalar_integer(number), dtype));
}

// The term times alpha (0) or beta (1). As in BLAS, a factor of 0 hides NaN, and one of 1 makes
// none of a complex infinity.
static int scale(Graph *graph, Draft *draft, const Node *gemm, int which, const Value *term) {
    const Settings *settings = &gemm->call->settings;
    DType dtype = value_dtype(term);
    int loaded = load(graph, draft, term, term->shape);
    if (settings->scaling == SCALING_CONSTANT) {
        Scalar factor = scalar_convert(which ? settings->beta : settings->alpha, dtype);
        if (scalar_is(factor, 0) || scalar_is(factor, 1))
            return scalar_is(factor, 1) ? loaded : constant(draft, 0, dtype);
        return draft_binary(draft, SCALAR_MULTIPLY, draft_constant(draft, factor), loaded);
    }
    const Value *computed = gemm->operands.items[gemm->operands.count - 2 + which];
    int factor = draft_cast(draft, load(graph, draft, computed, term->shape), dtype);
    int zero = constant(draft, 0, dtype);
    int product = draft_binary(draft, SCALAR_MULTIPLY, factor, loaded);
    int is_one = draft_binary(draft, SCALAR_EQUAL, factor, constant(draft, 1, dtype));
    product = draft_where(draft, is_one, loaded, product);
    return draft_where(draft, draft_binary(draft, SCALAR_EQUAL, factor, zero), zero, product);
}

// alpha * sum + beta * C
static Member scaled_sum(Graph *graph, Node *gemm, Result *sum) {
    Draft draft;
    draft_begin(&draft);
    int total = scale(graph, &draft, gemm, 0, graph_result(graph, sum, false));
    if (gemm->operands.count > 2 && node_must_overwrite(gemm, 2))
        draft_binary(&draft, SCALAR_ADD, total,
                     scale(graph, &draft, gemm, 1, gemm->operands.items[2]));
    return member_of_draft(graph, gemm, &draft,
                           draft_finish(graph->arena, &draft, sum->shape, REDUCTION_NONE, 0));
}

static bool is_plain(const Node *gemm) {
    const Settings *settings = &gemm->call->settings;
    return gemm->operands.count == 2 &&
           (settings->scaling == SCALING_NONE || scalar_is(settings->alpha, 1));
}

int products_as_members(Graph *graph, Node *gemm, Member members[2]) {
    const Shape *shape = gemm->results[0].shape;
    int64_t inner = shape_columns(gemm->operands.items[0]->shape);
    int64_t shortest = smaller(inner, smaller(shape_rows(shape), shape_columns(shape)));
    int64_t longest = larger(inner, larger(shape_rows(shape), shape_columns(shape)));
    // A batch of small matrices has kernels that share their elements better.
    if (shape->rank == SHAPE_MAX_RANK || inner == 1 || shortest > ROW_MAX_UNROLLED ||
        (matrix_members(shape) > 1 && shortest > 1 && longest <= ROW_MAX_UNROLLED))
        return 0;
    members[0] = sum_of_products(graph, gemm);
    if (is_plain(gemm))
        return 1;
    members[0].result = ARENA_COPY(graph->arena, gemm->results, 1);
    members[1] = scaled_sum(graph, gemm, members[0].result);
    return 2;
}
