// Prices formulas with the cost model, and counts how often they run. No algorithm has been chosen
// yet, so each primitive counts at its efficiency for large operands, without its serial steps.
#include "planner/algorithms/cost.h"
#include "ir/graph/body.h"
#include "planner/passes/rewrite/rewriter.h"

#include <math.h>

enum {
    MOST_ITERATIONS = 1000, // a large count is most often a bound that the loop does not reach
    POINTS_PER_LEVEL = 10,
};

void cost_prepare(Rewriter *rewriter) {
    for (Primitive primitive = 0; primitive < PRIMITIVE_COUNT; primitive++)
        rewriter->general[primitive] = algorithm_general(primitive);
    LIST_EACH(body, rewriter->graph->bodies) {
        if (!body_repeats(*body))
            continue;
        double *iterations = &rewriter->iterations[__builtin_ctz((*body)->bit)];
        *iterations = fmax(*iterations, (double)smaller((*body)->iterations, MOST_ITERATIONS));
    }
}

double cost_runs(const Rewriter *rewriter, Varies varies, int level) {
    double runs = 1;
    for (int i = 0; i < level; i++)
        runs *= POINTS_PER_LEVEL;
    // Work in an inner loop runs again in each iteration of the loops around it.
    for (int depth = 0; varies; depth++, varies >>= 1)
        runs *= fmax(rewriter->iterations[depth], 1);
    return runs;
}

static double flops_per_operation(DType dtype) {
    return dtype_is_complex(dtype) ? 4 : 1;
}

static double score_of(const Rewriter *rewriter, Primitive primitive, DType dtype, double flops,
                       double bytes) {
    Effort effort = {dtype, flops, bytes, rewriter->general[primitive]->efficiency};
    return cost_of_effort(rewriter->machine, effort).score;
}

double cost_task(const Rewriter *rewriter, Primitive primitive, DType dtype, double operations,
                 double elements) {
    return score_of(rewriter, primitive, dtype, operations * flops_per_operation(dtype),
                    elements * (double)dtype_size(dtype));
}

double cost_product(const Rewriter *rewriter, DType dtype, double members, double rows,
                    double inner, double columns) {
    return cost_task(rewriter, PRIMITIVE_GEMM, dtype, 2 * members * rows * inner * columns,
                     members * (rows * inner + inner * columns + rows * columns));
}

double cost_solve(const Rewriter *rewriter, DType dtype, double members, double size,
                  double columns, bool triangular) {
    double right = members * size * columns;
    double triangle =
        cost_task(rewriter, PRIMITIVE_TRSM, dtype, right * size, members * size * size + 2 * right);
    return cost_task(rewriter, PRIMITIVE_PROGRAM, dtype, 0, 2 * right) +
           (triangular ? 1 : 2) * triangle;
}

static bool is_fused(const Node *node) {
    return node->kind == NODE_SCALAR || node->kind == NODE_GATHER;
}

// Before fusion every program is a copy.
static double call_flops(const Rewriter *rewriter, const Node *node) {
    const Algorithm *general = rewriter->general[node->primitive];
    if (node->primitive == PRIMITIVE_PROGRAM || !general->flops)
        return 0;
    Operation operation = operation_of_node(node);
    return general->flops(&operation);
}

Cost cost_of_node(const Rewriter *rewriter, const Node *node) {
    const Result *result = &node->results[0];
    Cost cost = {0};
    if (node->operands.count == 0 || node_is_carried(node))
        return cost;
    bool is_call = node->kind == NODE_PRIMITIVE;
    if (is_call)
        cost.flops = call_flops(rewriter, node);
    else if (dtype_is_inexact(result->dtype) && node->kind != NODE_GATHER &&
             (node->kind == NODE_REDUCE || node->op != SCALAR_CAST))
        cost.flops = (double)shape_count(node->operands.items[0]->shape);
    if (!is_fused(node))
        cost.bytes = result_bytes(result);
    LIST_EACH(operand, node->operands)
        if (is_call || !is_fused((*operand)->source->node))
            cost.bytes += node->kind == NODE_GATHER ? 0 : value_distinct_bytes(*operand);
    cost.seconds = score_of(rewriter, is_call ? node->primitive : PRIMITIVE_PROGRAM, result->dtype,
                            cost.flops, cost.bytes);
    // A fused node has no launch of its own.
    cost.seconds -= is_fused(node) ? rewriter->machine->task_seconds : 0;
    cost.seconds *= cost_runs(rewriter, node->varies, node->level);
    LIST_EACH(operand, node->operands) {
        const Node *source = (*operand)->source->node;
        if (!is_call || !is_fused(source))
            continue;
        cost.bytes += value_distinct_bytes(*operand);
        cost.seconds += cost_runs(rewriter, source->varies, source->level) *
                        cost_task(rewriter, PRIMITIVE_PROGRAM, value_dtype(*operand), 0,
                                  (double)value_distinct_count(*operand));
    }
    return cost;
}

Cost cost_of_nodes_from(const Rewriter *rewriter, int first) {
    Cost cost = {0};
    for (int i = first; i < rewriter->graph->nodes.count; i++)
        cost = cost_add(cost, cost_of_node(rewriter, rewriter->graph->nodes.items[i]));
    return cost;
}

Cost cost_of_inverse(const Rewriter *rewriter, const Result *inverse) {
    bool triangular = !inverse->meaning->solver.factors.pivots;
    double size = (double)shape_rows(inverse->shape);
    double elements = (triangular ? 1 : 2) * (double)shape_count(inverse->shape);
    return (Cost){elements * size * flops_per_operation(inverse->dtype),
                  3 * elements * (double)dtype_size(inverse->dtype),
                  cost_runs(rewriter, inverse->node->varies, inverse->node->level) *
                      cost_solve(rewriter, inverse->dtype, (double)matrix_members(inverse->shape),
                                 size, (double)shape_columns(inverse->shape), triangular)};
}
