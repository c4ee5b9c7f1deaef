// The planner builds the formula's graph as it would a step's, and its elementwise nodes are
// interpreted here. So the functions, their errors and their numbers are those of the steps, and
// `check` still needs no backend.
#include "driver/sweep/points.h"

#include "base/table.h"
#include "planner/planner.h"

#include <complex.h>

// A node's latest element, so that a value which is used twice is computed once.
typedef struct CachedElement {
    int64_t position; // plus one, so that 0 means none
    Wide value;
} CachedElement;

static const char *const advice =
    "write a list in [ ], or arange, linspace or logspace with elementwise arithmetic on numbers "
    "and params that are not swept";

// What the job defines and a formula may not use. Other names are left to the planner.
typedef struct ForbiddenNames {
    Table values, functions;
} ForbiddenNames;

static ForbiddenNames list_forbidden(Arena *arena, const Job *job) {
    ForbiddenNames forbidden = {0};
    LIST_EACH(key, job->sweep)
        table_add(arena, &forbidden.values, job->params.items[key->param].name.text);
    LIST_EACH(input, job->inputs)
        table_add(arena, &forbidden.values, input->name.text);
    LIST_EACH(step, job->steps)
        LIST_EACH(name, step->names)
            table_add(arena, &forbidden.values, name->text);
    LIST_EACH(function, job->functions)
        table_add(arena, &forbidden.functions, function->name.text);
    return forbidden;
}

static const Expr *find_forbidden(const ForbiddenNames *forbidden, const Expr *expr) {
    if ((expr->kind == EXPR_NAME && table_get(&forbidden->values, expr->text)) ||
        (expr->kind == EXPR_CALL && table_get(&forbidden->functions, expr->text)))
        return expr;
    const Expr *found = NULL;
    for (int i = 0; !found && i < expr->children.count; i++)
        found = find_forbidden(forbidden, expr_child(expr, i));
    return found;
}

static Wide element(CachedElement *latest, const Value *value, const int64_t *index);

static Wide compute(CachedElement *latest, const Node *node, const int64_t *index) {
    if (node->kind == NODE_CONSTANT)
        return node->constant.value;
    if (node->kind == NODE_IOTA)
        return (Wide){.integer = index[0]};
    Scalar arguments[SCALAR_MAX_ARITY] = {0};
    for (int i = 0; i < node->operands.count; i++) {
        const Value *operand = node->operands.items[i];
        arguments[i] = (Scalar){value_dtype(operand), element(latest, operand, index)};
    }
    return scalar_op_fold(node->op, arguments, node->results[0].dtype).value;
}

static Wide element(CachedElement *latest, const Value *value, const int64_t *index) {
    const Result *source = value->source;
    int64_t source_index[SHAPE_MAX_RANK] = {0};
    int64_t position = 0;
    for (int axis = 0; axis < source->shape->rank; axis++) {
        const AxisSource *from = &value->map[axis];
        source_index[axis] =
            from->start + (from->axis == NO_AXIS ? 0 : from->step * index[from->axis]);
        position = position * source->shape->sizes[axis] + source_index[axis];
    }
    CachedElement *known = &latest[source->node->id];
    if (known->position != position + 1)
        *known = (CachedElement){position + 1, compute(latest, source->node, source_index)};
    if (value->conjugated && dtype_is_complex(source->dtype))
        return (Wide){.pair = conj(known->value.pair)};
    return known->value;
}

// By node: whether it, and all that it needs, can be interpreted.
static bool *find_elementwise(const Graph *graph) {
    bool *elementwise = ARENA_NEW(graph->arena, bool, graph->nodes_made);
    LIST_EACH(item, graph->nodes) {
        const Node *node = *item;
        elementwise[node->id] =
            node->kind == NODE_CONSTANT || node->kind == NODE_IOTA || node->kind == NODE_SCALAR;
        LIST_EACH(operand, node->operands)
            elementwise[node->id] &= elementwise[(*operand)->source->node->id];
    }
    return elementwise;
}

static bool is_short_vector(const Value *value, const bool *elementwise) {
    return elementwise[value->source->node->id] && value->shape->rank <= 1 &&
           shape_count(value->shape) <= SWEEP_MAX_POINTS;
}

// Elementwise checks count offending elements, such as the negative exponents of 2 ** arange(n).
// False for any other kind.
static bool apply_check(const GraphCheck *check, const bool *elementwise, CachedElement *latest,
                        Diagnostics *diagnostics) {
    const Value *offending = check->values[0];
    if (offending->source->node->kind == NODE_REDUCE)
        offending = offending->source->node->operands.items[0];
    if (check->check.kind != CHECK_COUNT || !is_short_vector(offending, elementwise))
        return false;
    Scalar count = scalar_integer(0);
    for (int64_t i = 0; i < shape_count(offending->shape); i++)
        count.value.integer += element(latest, offending, (int64_t[SHAPE_MAX_RANK]){i}).integer;
    if (!check_holds(&check->check, &count))
        check_report(&check->check, &count, diagnostics);
    return true;
}

static void interpret(const Graph *graph, SweepKey *key, Diagnostics *diagnostics) {
    const Value *value = graph->outputs.items[0].value;
    int64_t count = shape_count(value->shape);
    if (value->shape->rank > 1 || count == 0 || count > SWEEP_MAX_POINTS) {
        diagnostics_error(diagnostics, key->span,
                          "this has shape %s, and a sweep takes a vector of 1 to %d values",
                          shape_text(value->shape).chars, SWEEP_MAX_POINTS);
        return;
    }
    const bool *elementwise = find_elementwise(graph);
    CachedElement *latest = ARENA_NEW(graph->arena, CachedElement, graph->nodes_made);
    bool possible =
        is_short_vector(value, elementwise) &&
        LIST_ALL(check, graph->checks, apply_check(check, elementwise, latest, diagnostics));
    if (!possible) {
        diagnostics_error(diagnostics, key->span, "a sweep cannot work this out before the run");
        diagnostics_hint(diagnostics, "%s", advice);
        return;
    }
    // Like a param that is written out, it has 64 bits.
    key->dtype = dtype_of_kind(value_kind(value));
    key->count = (int)count;
    key->numbers = ARENA_NEW(graph->arena, Wide, count);
    for (int64_t i = 0; i < count; i++)
        key->numbers[i] = element(latest, value, (int64_t[SHAPE_MAX_RANK]){i});
}

bool formula_evaluate(const Job *job, SweepKey *key, Diagnostics *diagnostics) {
    ForbiddenNames names = list_forbidden(diagnostics->arena, job);
    const Expr *forbidden = find_forbidden(&names, key->formula);
    if (forbidden) {
        diagnostics_error(diagnostics, forbidden->focus, "a sweep's values cannot depend on '%s'",
                          forbidden->text);
        diagnostics_hint(diagnostics, "%s", advice);
        return true;
    }
    Job alone = {0};
    LIST_EACH(param, job->params)
        if (param->level == 0)
            LIST_PUSH(diagnostics->arena, alone.params, *param);
    LIST_PUSH(diagnostics->arena, alone.saved, ((Saved){{"sweep", key->span}, key->formula}));
    int earlier_errors = diagnostics_error_count(diagnostics);
    const Graph *graph = frontend_build_graph(&alone, NULL, diagnostics);
    if (diagnostics_error_count(diagnostics) > earlier_errors) {
        if (key->formula->kind == EXPR_NAME)
            diagnostics_hint(diagnostics, "%s", advice);
    } else if (graph->outputs.count == 1) {
        interpret(graph, key, diagnostics);
        return shape_count(graph->outputs.items[0].value->shape) <= SWEEP_MAX_POINTS;
    }
    return true;
}
