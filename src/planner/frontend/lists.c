// Nested lists of scalars as arrays, for indices and for the parameters that take them.
#include "planner/frontend/functions/ops.h"
#include "planner/frontend/scope.h"

// So many items are one scalar program, which chooses among them by position.
enum { ITEMS_PER_PROGRAM = 16 };

static bool collect_items(Scope *scope, const Expr *expr, const Shape *shape, int axis,
                          Values *items) {
    bool is_list = expr->kind == EXPR_TUPLE;
    if (is_list != (axis < shape->rank) || (is_list && expr->children.count != shape->sizes[axis]))
        return graph_fail_at(scope->graph, expr->span, "the lists in a list need equal lengths");
    if (is_list) {
        LIST_EACH(child, expr->children)
            if (!collect_items(scope, *child, shape, axis + 1, items))
                return false;
        return true;
    }
    const Value *item = evaluate(scope, expr);
    if (item && item->shape->rank > 0)
        return graph_fail_at(scope->graph, expr->span,
                             "an item of this list must be a scalar, not shape %s",
                             shape_text(item->shape).chars);
    LIST_PUSH(scope->graph->arena, *items, item);
    return item != NULL;
}

static const Value *short_vector(Graph *graph, const Value *const *items, int count, Type type) {
    Shape shape = shape_vector(count);
    const Value *positions = build_positions(graph, &shape, 0);
    const Value *vector = value_broadcast(graph, build_cast(graph, items[0], type), &shape);
    for (int i = 1; i < count; i++)
        vector = build_where(graph, build_equal(graph, positions, build_integer(graph, i)),
                             build_cast(graph, items[i], type), vector);
    return vector;
}

const Value *evaluate_list(Scope *scope, const Expr *expr, Values *items) {
    Graph *graph = scope->graph;
    if (expr->kind != EXPR_TUPLE) {
        const Value *value = evaluate(scope, expr);
        LIST_PUSH(graph->arena, *items, value);
        return value;
    }
    Shape shape = {0};
    for (const Expr *list = expr; list && list->kind == EXPR_TUPLE;
         list = list->children.count > 0 ? expr_child(list, 0) : NULL) {
        if (shape.rank == SHAPE_MAX_USER_RANK)
            return graph_fail_at(graph, expr->span, "an array has at most %d axes",
                                 SHAPE_MAX_USER_RANK);
        shape.sizes[shape.rank++] = list->children.count;
    }
    if (!collect_items(scope, expr, &shape, 0, items))
        return NULL;
    if (items->count == 0)
        return build_zeros(graph, &shape, (Type){DTYPE_INT64, false});
    // As in NumPy, an array of literals does not adapt its type.
    Type type = {build_common_type(items->items, items->count).dtype, false};
    LIST_EACH(item, *items)
        type.dtype = dtype_promote(type.dtype, value_dtype(*item));
    Values parts = {0};
    for (int first = 0; first < items->count; first += ITEMS_PER_PROGRAM) {
        int count = (int)smaller(items->count - first, ITEMS_PER_PROGRAM);
        LIST_PUSH(graph->arena, parts, short_vector(graph, items->items + first, count, type));
    }
    return build_reshaped(graph, ops_join(graph, "list", &parts, 0), &shape);
}
