// A comparison with NaN is false, so a loop that has diverged would run to its count, or with the
// test turned round would seem to have converged.
#include "planner/until.h"

#include "planner/body.h"
#include "planner/ops/ops.h"

typedef struct Lead {
    Node *node;
    Body *body; // in which it is evaluated
} Lead;

typedef struct Search {
    Graph *graph;
    LIST(Lead) leads;
    Table seen;
} Search;

// The search stays among bools and integers, which is what comparisons are combined as.
static void follow(Search *search, const Value *value, Body *body) {
    Arena *arena = search->graph->arena;
    const char *key = arena_format(arena, "%d", value->source->node->id);
    if (value_kind(value) > KIND_INTEGER || table_get(&search->seen, key))
        return;
    table_put(arena, &search->seen, key, value->source->node);
    LIST_PUSH(arena, search->leads, ((Lead){value->source->node, body}));
}

static bool compares_inexact(const Node *node) {
    return node->kind == NODE_SCALAR && node->operands.count == 2 &&
           scalar_ops[node->op].yield == YIELD_BOOL &&
           dtype_is_inexact(value_dtype(node->operands.items[0]));
}

static void check_comparison(Graph *graph, const Node *node) {
    const Value *offending =
        build_binary(graph, SCALAR_OR, build_unary(graph, SCALAR_ISNAN, node->operands.items[0]),
                     build_unary(graph, SCALAR_ISNAN, node->operands.items[1]));
    Check check = {.status = STATUS_NUMERICAL,
                   .message = ops_message(graph, "'until' compares NaN"),
                   .hint = "the iteration has broken down or diverged",
                   .unit = "element"};
    build_check_none(graph, offending, check, NULL);
}

static void visit(Search *search, Lead lead) {
    const Node *node = lead.node;
    if (compares_inexact(node)) {
        search->graph->body = lead.body;
        check_comparison(search->graph, node);
    } else if (node->kind == NODE_SCALAR || node->kind == NODE_REDUCE) {
        LIST_EACH(operand, node->operands)
            follow(search, *operand, lead.body);
    } else if (node->kind == NODE_FINAL && !body_repeats(node->owner) &&
               node->owner->written_in == lead.body) {
        follow(search, node->operands.items[FINAL_NEXT], node->owner);
        follow(search, body_condition(node->owner)->operands.items[0], lead.body);
        LIST_EACH(start, node->partner->operands)
            follow(search, *start, lead.body);
    }
}

const Value *until_evaluate(Scope *scope, const Expr *until) {
    Graph *graph = scope->graph;
    const Value *test = evaluate(scope, until);
    if (!test)
        return NULL;
    if (test->shape.rank > 0 || value_dtype(test) != DTYPE_BOOL) {
        diagnostics_error(graph->diagnostics, until->span,
                          "'until' must be one bool, not %s of shape %s",
                          dtype_names[value_dtype(test)], shape_text(&test->shape).chars);
        diagnostics_hint(graph->diagnostics, "compare scalars, as in norm(r) < 1e-6, or use all()");
        return NULL;
    }
    Body *body = graph->body;
    Search search = {.graph = graph};
    graph->span = until->span;
    follow(&search, test, body);
    for (int i = 0; i < search.leads.count; i++)
        visit(&search, search.leads.items[i]);
    graph->body = body;
    return test;
}
