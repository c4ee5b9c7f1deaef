// Scans, sorts and searches.
#include "planner/frontend/functions/conversion.h"
#include "planner/frontend/functions/picks.h"

static const Value *build_scan(Call *call) {
    Graph *graph = call->graph;
    int axis = 0;
    const Value *x = ops_read_along_axis(call, &axis);
    if (!x)
        return NULL;
    int places[SHAPE_MAX_RANK] = {0};
    const Value *terms = ops_summable(graph, ops_in_stored_order(graph, x, places));
    PrimitiveCall scan = {.primitive = PRIMITIVE_SCAN,
                          .settings = {.reduction = (Reduction)call->function->variant,
                                       .exclusive = call_argument(call, "exclusive")->integer,
                                       .axis = places[axis]},
                          .operands = {terms},
                          .specs = {{value_dtype(terms), *terms->shape}},
                          .result_count = 1};
    const Value *totals = value_permute(graph, build_primitive(graph, &scan), places);
    return value_inherit_column(graph, totals, x);
}

enum { GIVES_VALUES, GIVES_INDICES };

static const Value *build_sort(Call *call) {
    Graph *graph = call->graph;
    int axis = 0;
    const Value *x = ops_read_along_axis(call, &axis);
    if (!x)
        return NULL;
    int last = x->shape->rank - 1;
    const Value *rows = value_move_axis(graph, x, axis, last);
    bool descending = call_argument(call, "descending")->integer;
    const Value *sorted = call->function->variant == GIVES_VALUES
                              ? build_sorted(graph, rows, descending)
                              : build_argsort(graph, rows, descending);
    return value_inherit_column(graph, value_move_axis(graph, sorted, last, axis), x);
}

static const Value *build_take(Call *call) {
    Graph *graph = call->graph;
    const Argument *indices = &call->arguments[1];
    int axis = 0;
    Pick pick;
    const Value *x = ops_read_along_axis(call, &axis);
    if (!x || !pick_from_indices(graph, indices->span, indices->value, x->shape, axis, &pick))
        return NULL;
    int rank = x->shape->rank - 1 + indices->value->shape->rank;
    Shape shape =
        rank > SHAPE_MAX_USER_RANK ? (Shape){.rank = rank} : pick_shape(&pick, x->shape, axis);
    if (!ops_check_size(graph, &shape))
        return NULL;
    const Value *taken = pick_read(graph, &pick, x, axis);
    pick_check(graph, &pick, taken);
    return axis == 0 ? value_inherit_column(graph, taken, x) : taken;
}

static const Value *build_take_along_axis(Call *call) {
    Graph *graph = call->graph;
    const Argument *indices = &call->arguments[1];
    const Shape *given = indices->value->shape;
    int axis = 0;
    Pick pick;
    const Value *x = ops_read_along_axis(call, &axis);
    if (!x || !pick_from_indices(graph, indices->span, indices->value, x->shape, axis, &pick))
        return NULL;
    Shape shape = *x->shape;
    shape.sizes[axis] = 1;
    if (given->rank != shape.rank || !shape_broadcast(&shape, given, &shape))
        return graph_fail(graph,
                          "shapes %s and %s do not fit in take_along_axis: they need equally many "
                          "axes, which broadcast but for axis %d",
                          shape_text(x->shape).chars, shape_text(given).chars, axis);
    if (!ops_check_size(graph, &shape))
        return NULL;
    const Value *taken = build_gather(graph, x, pick.indices, axis);
    pick_check(graph, &pick, taken);
    return axis == 0 ? value_inherit_column(graph, taken, x) : taken;
}

void ops_check_sorted(Graph *graph, const Value *x, const char *name, const Value *subject) {
    int64_t pairs = x->shape->sizes[0] - 1;
    if (pairs < 1)
        return;
    const Value *earlier = value_slice(graph, x, 0, 0, pairs);
    const Value *later = value_slice(graph, x, 0, 1, pairs);
    const Value *falls =
        build_or(graph, build_less(graph, later, earlier), build_is_nan(graph, earlier));
    Check check = {.status = STATUS_NUMERICAL,
                   .message = graph_message(graph, "the %s is not sorted", name),
                   .hint = "it must rise, with any NaN last, as sort(x) does"};
    build_check_none(graph, build_and(graph, falls, build_equal(graph, later, later)), check,
                     subject);
}

// A stable sort of one vector after the other is their stable merge.
static const Value *merge_by_sorting(Graph *graph, const Value *const *parts, const Shape *shape) {
    const Value *both = build_zeros(graph, shape, value_type(parts[0]));
    for (int i = 0; i < 2; i++) {
        AxisSource place = {.start = i * parts[0]->shape->sizes[0], .step = 1};
        both = build_update(graph, both, &place, parts[i]);
    }
    return build_sorted(graph, both, false);
}

static const Value *build_merge(Call *call) {
    Graph *graph = call->graph;
    if (!ops_require_vector(call, &call->arguments[0]) ||
        !ops_require_vector(call, &call->arguments[1]))
        return NULL;
    const Value *parts[] = {call->arguments[0].value, call->arguments[1].value};
    Type type = build_common_type(parts, 2);
    Shape shape = shape_vector(parts[0]->shape->sizes[0] + parts[1]->shape->sizes[0]);
    if (!ops_check_size(graph, &shape))
        return NULL;
    bool has_keys = dtype_kind(type.dtype) != KIND_BOOL && !dtype_is_complex(type.dtype);
    for (int i = 0; i < 2; i++) {
        parts[i] = conversion_promote(graph, call->arguments[i].span, parts[i], type);
        if (!parts[i])
            return NULL;
        has_keys &= !value_is_empty(parts[i]);
    }
    PrimitiveCall merge = {PRIMITIVE_MERGE, .operands = {parts[0], parts[1]},
                           .specs = {{type.dtype, shape}}, .result_count = 1};
    const Value *merged =
        has_keys ? build_primitive(graph, &merge) : merge_by_sorting(graph, parts, &shape);
    ops_check_sorted(graph, call->arguments[0].value, "first vector of merge", merged);
    ops_check_sorted(graph, call->arguments[1].value, "second vector of merge", merged);
    return merged;
}

static const Value *build_find(Call *call) {
    Graph *graph = call->graph;
    const Value *mask = call->arguments[0].value;
    if (!ops_require_vector(call, &call->arguments[0]))
        return NULL;
    if (value_dtype(mask) != DTYPE_BOOL) {
        graph_error(graph, call->arguments[0].span, "find needs bools, not %s",
                    dtype_names[value_dtype(mask)]);
        return graph_fail_with_hint(graph, "compare first, as in find(x != 0)");
    }
    const Value *places = build_where(graph, mask, build_positions(graph, mask->shape, 0),
                                      build_integer(graph, mask->shape->sizes[0]));
    return value_with_weakness(graph, build_reduce(graph, REDUCTION_MIN, places, axes_all(1)),
                               mask->weak);
}

enum { SIDE_LEFT, SIDE_RIGHT };

static const char *const side_words[] = {"left", "right", NULL};

// The steps have the same lengths for every key, so it is one scalar program.
const Value *ops_bisect(Graph *graph, const Value *sorted, const Value *keys, bool right) {
    const Value *first = build_zeros(graph, keys->shape, (Type){DTYPE_INT64, false});
    // The answer is one of `choices` places from `first` on.
    for (int64_t choices = sorted->shape->sizes[0] + 1; choices > 1; choices -= choices / 2) {
        Pick probe = {.indices = build_add(graph, first, build_integer(graph, choices / 2 - 1))};
        const Value *element = pick_read(graph, &probe, sorted, 0);
        const Value *is_after =
            build_binary(graph, right ? SCALAR_LESS_EQUAL : SCALAR_LESS, element, keys);
        if (value_kind(element) == KIND_COMPLEX) // one part may be NaN
            is_after = build_and(graph, is_after, build_equal(graph, element, element));
        first = build_where(graph, is_after,
                            build_add(graph, first, build_integer(graph, choices / 2)), first);
    }
    return first;
}

static const Value *build_searchsorted(Call *call) {
    Graph *graph = call->graph;
    const Value *given[] = {call->arguments[0].value, call->arguments[1].value};
    if (!ops_require_vector(call, &call->arguments[0]))
        return NULL;
    // As in NumPy, numbers that are written out are not rounded to the other's type.
    Type type = {dtype_promote(value_dtype(given[0]), value_dtype(given[1]))};
    const Value *sorted = conversion_promote(graph, call->arguments[0].span, given[0], type);
    const Value *keys = conversion_promote(graph, call->arguments[1].span, given[1], type);
    if (!sorted || !keys)
        return NULL;
    bool right = call_argument(call, "side")->word == SIDE_RIGHT;
    const Value *first = ops_bisect(graph, sorted, keys, right);
    if (dtype_is_inexact(type.dtype)) {
        const Value *numbers = ops_summable(graph, build_equal(graph, sorted, sorted));
        const Value *of_nan = right ? build_integer(graph, sorted->shape->sizes[0])
                                    : build_reduce_last(graph, REDUCTION_SUM, numbers, 1);
        first = build_where(graph, build_is_nan(graph, keys), of_nan, first);
    }
    ops_check_sorted(graph, given[0], "vector of searchsorted", first);
    return value_inherit_column(graph, first, given[1]);
}

const Function order_functions[] = {
    {.name = "cumsum",
     .help =
         "Cumulative sums; without axis, of the flattened array. Integers and bools give int64.",
     .parameters = {ARRAY("x"), AXIS("None"), FLAG("exclusive")},
     .variant = REDUCTION_SUM,
     .build = build_scan},
    {.name = "cumprod",
     .help = "Cumulative products; without axis, of the flattened array. Integers and bools give "
             "int64.",
     .parameters = {ARRAY("x"), AXIS("None"), FLAG("exclusive")},
     .variant = REDUCTION_PRODUCT,
     .build = build_scan},
    {.name = "sort",
     .help = "Sorts stably, with NaN last; complex numbers by real, then imaginary part.",
     .parameters = {ARRAY("x"), AXIS_OR_NONE("-1"), FLAG("descending")},
     .variant = GIVES_VALUES,
     .build = build_sort},
    {.name = "argsort",
     .help = "The indices that sort x. Equal elements keep their order, and NaN is last.",
     .parameters = {ARRAY("x"), AXIS_OR_NONE("-1"), FLAG("descending")},
     .variant = GIVES_INDICES,
     .build = build_sort},
    {.name = "take",
     .help = "The elements at the indices along an axis; without axis, in the flattened array.",
     .parameters = {ARRAY("x"), ARRAY_OR_LIST("indices"), AXIS("None")},
     .build = build_take},
    {.name = "take_along_axis",
     .help =
         "The elements at indices that differ for each row or column, such as those of argsort.",
     .parameters = {ARRAY("x"), ARRAY("indices"), AXIS_OR_NONE("-1")},
     .build = build_take_along_axis},
    {.name = "merge",
     .help = "Merges two sorted vectors into one; among equal elements, those of a come first.",
     .parameters = {ARRAY("a"), ARRAY("b")},
     .build = build_merge},
    {.name = "searchsorted",
     .help = "Where each of v would go in the sorted vector a: before its equals, or after them.",
     .parameters = {ARRAY_OR_LIST("a"), ARRAY_OR_LIST("v"), WORD("side", side_words, "left")},
     .build = build_searchsorted},
    {.name = "find",
     .help = "The index of the first true element of a vector, or its length if there is none.",
     .parameters = {ARRAY("mask")},
     .build = build_find},
    {0},
};
