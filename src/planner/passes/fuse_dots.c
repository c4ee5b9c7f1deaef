// Krylov methods take a dot product with each sparse product, as in dot(p, A @ p). That reads two
// vectors again, which is a sixth of the product's own traffic on a mesh. So on a GPU each warp of
// the product also gives its part of the dot product, and what is left is the sum of those parts.
#include "ir/graph/results.h"
#include "ir/graph/value.h"
#include "ir/sparse.h"
#include "planner/algorithms/algorithm.h"
#include "planner/passes/passes.h"

enum { LEAST_ROWS = 1 << 19 }; // shorter vectors are still in the cache

// Whether it sums the products of two real vectors.
static bool is_dot(const Node *node) {
    if (!node_is_plain_program(node) || node->operands.count != 2)
        return false;
    const Program *program = node->call->settings.program;
    const Instruction *code = program->code;
    DType dtype = node->results[0].dtype;
    Axes long_axes = shape_long_axes(&program->space);
    return program->reduction == REDUCTION_SUM && __builtin_popcount(long_axes) == 1 &&
           (program->reduced & long_axes) && program->length == 3 &&
           code[0].kind == INSTRUCTION_LOAD && code[1].kind == INSTRUCTION_LOAD &&
           code[0].operand != code[1].operand && code[2].kind == INSTRUCTION_APPLY &&
           code[2].op == SCALAR_MULTIPLY && code[2].arguments[0] != code[2].arguments[1] &&
           dtype_kind(dtype) == KIND_REAL &&
           LIST_ALL(operand, node->operands, value_dtype(*operand) == dtype);
}

static bool can_take_dot(const Node *product, const Node *dot) {
    if (!node_is_primitive(product, PRIMITIVE_SPMM) || product->call->leaf != LEAF_CSR ||
        product->result_count > 1 || product->body != dot->body || product->level != dot->level ||
        node_device(product) != node_device(dot) || origin_is_pinned(product->origin) ||
        origin_is_pinned(dot->origin))
        return false;
    Operation operation = operation_of_node(product);
    return shape_columns(operation.result) == 1 && shape_rows(operation.result) >= LEAST_ROWS &&
           !csr_tiling(&operation).is_balanced && !algorithm_in_bundle(&operation);
}

static void fuse(Graph *graph, Node *product, Node *dot, const Value *weights) {
    Operation operation = operation_of_node(product);
    Shape parts = shape_vector(csr_tiling(&operation).pieces);
    Shape space = dot->call->settings.program->space;
    int axis = __builtin_ctz(shape_long_axes(&space));
    for (int other = space.rank - 1; other >= 0; other--)
        weights = other == axis ? weights : value_select(graph, weights, other, 0);
    graph_add_operand(graph, product, weights);
    Result *sums = graph_add_second_result(graph, product, value_dtype(weights), &parts);

    space.sizes[axis] = parts.sizes[0];
    Program *program = graph_resize_program(graph, dot, &space);
    program->code = ARENA_MAKE(graph->arena, Instruction, INSTRUCTION_LOAD, sums->dtype);
    program->length = 1;
    program->parts = program_choose_parts(program);
    dot->operands.count = 1;
    dot->operands.items[0] = value_add_axes(graph, graph_result(graph, sums, false),
                                            axes_all(space.rank) & ~(1U << axis));
}

Status pass_fuse_dots(Planning *planning) {
    Graph *graph = planning->graph;
    if (planning->plan->machine.multiprocessors == 0)
        return STATUS_OK;
    int *places = ARENA_NEW(planning->scratch, int, graph->nodes_made);
    bool has_fused = false;
    for (int place = 0; place < graph->nodes.count; place++) {
        Node *dot = graph->nodes.items[place];
        places[dot->id] = place;
        if (!is_dot(dot))
            continue;
        // The product must be the later of the two, since it will read the other.
        const Value *const *vectors = dot->operands.items;
        int later = places[vectors[1]->source->node->id] > places[vectors[0]->source->node->id];
        Node *product = vectors[later]->source->node;
        if (product != vectors[!later]->source->node && value_is_whole(vectors[later]) &&
            can_take_dot(product, dot)) {
            fuse(graph, product, dot, vectors[!later]);
            has_fused = true;
        }
    }
    if (has_fused)
        graph_follow_first_results(graph, PRIMITIVE_SPMM);
    return STATUS_OK;
}
