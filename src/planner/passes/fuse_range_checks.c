// The check that a scatter's targets are in range reads them all again, which costs up to half as
// much as the scatter. That tests each target anyway, so it counts for the check.
#include "ir/graph/results.h"
#include "ir/graph/value.h"
#include "ir/graph/walk.h"
#include "planner/passes/passes.h"

// Under this, the check runs beside the scatter and adds nothing to its time.
enum { LEAST_TARGETS = 1 << 18 };

static bool can_count(const Machine *machine, const Node *node) {
    if (!node_is_primitive(node, PRIMITIVE_SCATTER) || node->body || origin_is_pinned(node->origin))
        return false;
    int64_t count = shape_count(node->operands.items[SCATTER_TARGETS]->shape);
    Leaf leaf = node->call->leaf;
    return (machine->multiprocessors == 0 || leaf == LEAF_PRIVATISED || leaf == LEAF_PARTITIONED ||
            leaf == LEAF_ATOMIC) &&
           node->call->settings.reduction == REDUCTION_SUM && count >= LEAST_TARGETS;
}

static const Instruction *argument(const Program *program, const Instruction *user, int which) {
    return &program->code[user->arguments[which]];
}

static bool applies(const Instruction *instruction, ScalarOp op) {
    return instruction->kind == INSTRUCTION_APPLY && instruction->op == op;
}

static const Instruction *before_widening(const Program *program, const Instruction *at) {
    return applies(at, SCALAR_CAST) && at->dtype == DTYPE_INT64 ? argument(program, at, 0) : at;
}

// Whether it compares what is loaded with `bound`, which is its argument of number `place`.
static bool compares(const Program *program, const Instruction *at, ScalarOp op, int place,
                     int64_t bound) {
    if (!applies(at, op))
        return false;
    const Instruction *constant = argument(program, at, place);
    return constant->kind == INSTRUCTION_CONSTANT && constant->dtype == DTYPE_INT64 &&
           constant->constant.integer == bound &&
           before_widening(program, argument(program, at, !place))->kind == INSTRUCTION_LOAD;
}

// Whether the node is sum((targets < -bins) | (bins <= targets)) for that scatter, or the same
// with 0 for -bins.
static bool counts_strays(const Node *node, const Node *scatter, bool from_start) {
    if (!node_is_plain_program(node) || node->operands.count != 1 || node->body ||
        node->level != scatter->level || node->results[0].shape->rank > 0 ||
        !value_equal(node->operands.items[0], scatter->operands.items[SCATTER_TARGETS]))
        return false;
    const Program *program = node->call->settings.program;
    const Instruction *either = before_widening(program, &program->code[program->length - 1]);
    int64_t bins = scatter->results[0].shape->sizes[0];
    return program->reduction == REDUCTION_SUM && applies(either, SCALAR_OR) &&
           compares(program, argument(program, either, 0), SCALAR_LESS, 1,
                    from_start ? 0 : -bins) &&
           compares(program, argument(program, either, 1), SCALAR_LESS_EQUAL, 0, bins);
}

static const Value *give_count(Graph *graph, Node *scatter, const Result *model) {
    if (scatter->result_count == 1)
        graph_add_second_result(graph, scatter, DTYPE_INT64, model->shape);
    return graph_result(graph, &scatter->results[SCATTER_STRAYS], false);
}

Status pass_fuse_range_checks(Planning *planning) {
    Graph *graph = planning->graph;
    bool has_fused = false;
    NODES_EACH(node, graph->nodes) {
        if (!can_count(&planning->plan->machine, *node))
            continue;
        LIST_EACH(check, graph->checks) {
            const Result *count = check->values[0]->source;
            Settings *settings = &(*node)->call->settings;
            if (check->check.kind != CHECK_COUNT)
                continue;
            if ((*node)->result_count == 1)
                settings->from_start = counts_strays(count->node, *node, true);
            if (counts_strays(count->node, *node, settings->from_start)) {
                check->values[0] = give_count(graph, *node, count);
                has_fused = true;
            }
        }
    }
    if (!has_fused)
        return STATUS_OK;
    graph_follow_first_results(graph, PRIMITIVE_SCATTER);
    return pass_prune_replaced(planning);
}
