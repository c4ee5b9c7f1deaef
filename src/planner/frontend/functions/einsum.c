// einsum: operands are contracted in pairs, the smallest result first, each pair as one product.
#include "planner/frontend/functions/conversion.h"
#include "planner/frontend/functions/ops.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

// An index is one of the axes that `...` stands for, counted so that the last axes agree, or a
// letter. They are numbered in the order of an implicit output.
static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

enum {
    FIRST_LETTER = SHAPE_MAX_USER_RANK,
    INDEX_COUNT = FIRST_LETTER + sizeof letters - 1,
    MAX_OPERANDS = 64,
    NARROWEST_MEMBER = 24, // a batch of narrower products is slower than a copy and one product
};

typedef uint64_t IndexSet;

// An array with an index for each axis.
typedef struct EinsumTerm {
    const Value *value;
    int rank;
    int indices[INDEX_COUNT];
} EinsumTerm;

typedef struct Einsum {
    Graph *graph;
    Span span; // of the subscripts
    EinsumTerm terms[MAX_OPERANDS];
    int count;
    EinsumTerm output;
    int64_t sizes[INDEX_COUNT];
    int uses[INDEX_COUNT];
    int dots; // the most axes that `...` stands for
} Einsum;

static IndexSet only(int index) {
    return UINT64_C(1) << index;
}

static IndexSet indices_of(const EinsumTerm *term) {
    IndexSet set = 0;
    for (int axis = 0; axis < term->rank; axis++)
        set |= only(term->indices[axis]);
    return set;
}

static Label index_text(int index) {
    Label label = {"..."};
    return index < FIRST_LETTER ? label : (Label){{letters[index - FIRST_LETTER]}};
}

// The letters and dots of one term as they are written.
typedef struct Subscripts {
    EinsumTerm letters;
    int dots_at; // how many letters come before `...`, or -1
} Subscripts;

// Reads up to a comma, an arrow or the end.
static bool read_term(const Einsum *einsum, const char **text, Subscripts *written) {
    *written = (Subscripts){.dots_at = -1};
    for (; **text && **text != ',' && strncmp(*text, "->", 2) != 0; ++*text) {
        const char *letter = strchr(letters, **text);
        EinsumTerm *term = &written->letters;
        if (letter && term->rank == SHAPE_MAX_USER_RANK)
            return graph_fail_at(einsum->graph, einsum->span, "an array has at most %d axes",
                                 SHAPE_MAX_USER_RANK);
        if (letter) {
            term->indices[term->rank++] = FIRST_LETTER + (int)(letter - letters);
        } else if (strncmp(*text, "...", 3) == 0 && written->dots_at < 0) {
            written->dots_at = term->rank;
            *text += 2;
        } else if (**text != ' ')
            return graph_fail_at(einsum->graph, einsum->span,
                                 "the subscripts of an array are letters, with at most one '...'");
    }
    return true;
}

static EinsumTerm expand_dots(const Subscripts *written, int dots) {
    EinsumTerm term = {0};
    for (int i = 0; i <= written->letters.rank; i++) {
        for (int dot = 0; i == written->dots_at && dot < dots; dot++)
            term.indices[term.rank++] = FIRST_LETTER - dots + dot;
        if (i < written->letters.rank)
            term.indices[term.rank++] = written->letters.indices[i];
    }
    return term;
}

// A size of 1 broadcasts against other operands, but not within its own.
static bool note_sizes(Einsum *einsum, const EinsumTerm *term) {
    IndexSet seen = 0;
    int64_t own[INDEX_COUNT] = {0};
    for (int axis = 0; axis < term->rank; axis++) {
        int index = term->indices[axis];
        int64_t size = term->value->shape->sizes[axis];
        bool repeated = seen & only(index);
        int64_t known = repeated ? own[index] : einsum->uses[index] ? einsum->sizes[index] : 1;
        if (size != known && (repeated || (size != 1 && known != 1)))
            return graph_fail(
                einsum->graph,
                "shape %s does not fit in einsum: '%s' has sizes %" PRId64 " and %" PRId64,
                shape_text(term->value->shape).chars, index_text(index).chars, known, size);
        if (!repeated)
            einsum->sizes[index] = size == 1 ? known : size;
        own[index] = size;
        seen |= only(index);
        einsum->uses[index]++;
    }
    return true;
}

static bool read_operand(Einsum *einsum, const char **text, const Value *value) {
    Subscripts written;
    if (!read_term(einsum, text, &written))
        return false;
    int dots = value->shape->rank - written.letters.rank;
    if (dots < 0 || (dots > 0 && written.dots_at < 0))
        return graph_fail(einsum->graph, "operand %d of einsum has shape %s, and %d subscript%s",
                          einsum->count + 1, shape_text(value->shape).chars, written.letters.rank,
                          plural(written.letters.rank));
    EinsumTerm *term = &einsum->terms[einsum->count++];
    *term = expand_dots(&written, dots);
    term->value = value;
    einsum->dots = (int)larger(einsum->dots, dots);
    return note_sizes(einsum, term);
}

// `text` is at the arrow, or at the end.
static bool read_output(Einsum *einsum, const char *text) {
    Graph *graph = einsum->graph;
    EinsumTerm *output = &einsum->output;
    if (!*text) {
        for (int index = 0; index < INDEX_COUNT; index++)
            if (index < FIRST_LETTER ? einsum->uses[index] > 0 : einsum->uses[index] == 1)
                output->indices[output->rank++] = index;
        return true;
    }
    Subscripts written;
    text += 2;
    if (!read_term(einsum, &text, &written))
        return false;
    if (*text)
        return graph_fail_at(graph, einsum->span, "einsum has one output, after one '->'");
    if (einsum->dots > 0 && written.dots_at < 0)
        return graph_fail_at(graph, einsum->span, "the output needs '...' too");
    *output = expand_dots(&written, einsum->dots);
    IndexSet seen = 0;
    for (int axis = 0; axis < output->rank; axis++) {
        int index = output->indices[axis];
        if (!einsum->uses[index] || (seen & only(index)))
            return graph_fail_at(graph, einsum->span, "the output has '%s' %s",
                                 index_text(index).chars,
                                 einsum->uses[index] ? "twice" : "but no operand does");
        seen |= only(index);
    }
    return true;
}

static bool read_subscripts(Einsum *einsum, const char *text, const Values *operands) {
    int written = 1;
    for (const char *at = text; *at && strncmp(at, "->", 2) != 0; at++)
        written += *at == ',';
    if (written != operands->count)
        return graph_fail_at(einsum->graph, einsum->span,
                             "the subscripts are for %d operand%s, and einsum has %d", written,
                             plural(written), operands->count);
    if (written > MAX_OPERANDS)
        return graph_fail(einsum->graph, "einsum takes at most %d operands", MAX_OPERANDS);
    Type type = build_common_type(operands->items, operands->count);
    LIST_EACH(operand, *operands) {
        const Value *value = conversion_promote(einsum->graph, einsum->graph->span, *operand, type);
        if (!value || !read_operand(einsum, &text, value))
            return false;
        text += *text == ',';
    }
    return read_output(einsum, text);
}

static bool shape_of(const Einsum *einsum, const EinsumTerm *term, Shape *shape) {
    *shape = (Shape){.rank = term->rank};
    if (term->rank > SHAPE_MAX_USER_RANK)
        return graph_fail(einsum->graph, "einsum would need %d axes, and an array has at most %d",
                          term->rank, SHAPE_MAX_USER_RANK);
    for (int axis = 0; axis < term->rank; axis++)
        shape->sizes[axis] = einsum->sizes[term->indices[axis]];
    return ops_check_size(einsum->graph, shape);
}

// Appends those of `from`'s indices that are in the set, in its order.
static void append_indices(EinsumTerm *term, const EinsumTerm *from, IndexSet set) {
    for (int axis = 0; axis < from->rank; axis++)
        if (set & ~indices_of(term) & only(from->indices[axis]))
            term->indices[term->rank++] = from->indices[axis];
}

// A view with the axes of `order`: repeated indices give diagonals, and missing ones broadcast.
static const Value *arrange(const Einsum *einsum, const EinsumTerm *term, const EinsumTerm *order) {
    Shape shape = {.rank = order->rank};
    AxisSource map[SHAPE_MAX_RANK];
    for (int old = 0; old < term->rank; old++)
        map[old] = (AxisSource){.axis = NO_AXIS};
    for (int axis = 0; axis < order->rank; axis++) {
        shape.sizes[axis] = einsum->sizes[order->indices[axis]];
        for (int old = 0; old < term->rank; old++)
            if (term->indices[old] == order->indices[axis])
                map[old] = value_identity_map[axis];
    }
    return value_remap(einsum->graph, term->value, &shape, map);
}

static const Value *add_up(Graph *graph, const Value *value, Axes axes) {
    return build_reduce(graph, value_kind(value) == KIND_BOOL ? REDUCTION_MAX : REDUCTION_SUM,
                        value, axes);
}

// Takes diagonals, and drops axes of size 1, which is all that broadcasting asks. The indices come
// in the order in which they are stored, and then those that are broadcast.
static void simplify(const Einsum *einsum, EinsumTerm *term) {
    const Value *value = term->value;
    IndexSet longer = 0;
    for (int axis = 0; axis < term->rank; axis++)
        if (value->shape->sizes[axis] != 1)
            longer |= only(term->indices[axis]);
    EinsumTerm simple = {0};
    for (int stored = 0; stored < value->source->shape->rank; stored++)
        if (value->map[stored].axis != NO_AXIS)
            append_indices(&simple, term, longer & only(term->indices[value->map[stored].axis]));
    append_indices(&simple, term, longer);
    simple.value = arrange(einsum, term, &simple);
    *term = simple;
}

// The indices that the output has, or any term but these two.
static IndexSet needed_beyond(const Einsum *einsum, int first, int second) {
    IndexSet needed = indices_of(&einsum->output);
    for (int i = 0; i < einsum->count; i++)
        needed |= i == first || i == second ? 0 : indices_of(&einsum->terms[i]);
    return needed;
}

static void sum_unneeded(const Einsum *einsum, EinsumTerm *term, IndexSet needed) {
    Axes summed = 0;
    for (int axis = 0; axis < term->rank; axis++)
        summed |= needed & only(term->indices[axis]) ? 0 : 1U << axis;
    EinsumTerm kept = {.value = add_up(einsum->graph, term->value, summed)};
    append_indices(&kept, term, needed);
    *term = kept;
}

static double count_points(const Einsum *einsum, IndexSet set) {
    double count = 1;
    for (int index = 0; index < INDEX_COUNT; index++)
        count *= set & only(index) ? (double)einsum->sizes[index] : 1;
    return count;
}

// The roles of the indices of two terms in their product.
typedef struct Contraction {
    const EinsumTerm *large, *small;
    IndexSet batch, summed;
    bool is_elementwise; // a product of elements, summed if need be, instead of one of matrices
    enum { LARGE_AS_IS, LARGE_BATCHED, LARGE_COPIED } large_layout; // from the cheapest
} Contraction;

// Whether the indices of the set stand together in the term.
static bool are_adjacent(const EinsumTerm *term, IndexSet set) {
    int runs = 0;
    for (int axis = 0; axis < term->rank; axis++)
        runs += (set & only(term->indices[axis])) &&
                (axis == 0 || !(set & only(term->indices[axis - 1])));
    return runs <= 1;
}

// Those of the term's indices that come before all of the set.
static IndexSet indices_before(const EinsumTerm *term, IndexSet set) {
    IndexSet before = 0;
    for (int axis = 0; axis < term->rank && !(set & only(term->indices[axis])); axis++)
        before |= only(term->indices[axis]);
    return before;
}

// The large term is not copied where that can be helped. If the summed indices are in its middle,
// those before them become a batch, over which the small term is broadcast.
static Contraction plan_contraction(const Einsum *einsum, int first, int second) {
    const EinsumTerm *a = &einsum->terms[first];
    const EinsumTerm *b = &einsum->terms[second];
    IndexSet shared = indices_of(a) & indices_of(b);
    IndexSet batch = shared & needed_beyond(einsum, first, second);
    bool swaps = count_points(einsum, indices_of(b)) > count_points(einsum, indices_of(a));
    Contraction plan = {swaps ? b : a, swaps ? a : b, batch, shared & ~batch};
    plan.is_elementwise = !plan.summed || indices_of(a) == indices_of(b);
    if (plan.is_elementwise)
        return plan;
    IndexSet own = indices_of(plan.large) & ~shared;
    bool is_together = are_adjacent(plan.large, plan.summed);
    if (is_together && are_adjacent(plan.large, own) && are_adjacent(plan.large, batch) &&
        !(batch & only(plan.large->indices[plan.large->rank - 1])))
        return plan;
    IndexSet before = indices_before(plan.large, plan.summed);
    if (indices_of(plan.small) == shared) {
        plan.is_elementwise = true;
    } else if (is_together && !batch && count_points(einsum, own & ~before) >= NARROWEST_MEMBER) {
        plan.batch = before;
        plan.large_layout = LARGE_BATCHED;
    } else {
        plan.large_layout = LARGE_COPIED;
    }
    return plan;
}

// The term as a batch of matrices, with its own indices down and the summed ones across. The last
// axis stays in the faster of the two, so that a dense array needs no copy.
static const Value *as_matrices(const Einsum *einsum, const Contraction *plan,
                                const EinsumTerm *term) {
    IndexSet groups[] = {indices_of(term) & plan->batch,
                         indices_of(term) & ~plan->batch & ~plan->summed, plan->summed};
    bool crossed = !(plan->summed & only(term->indices[term->rank - 1]));
    EinsumTerm order = {0};
    Shape shape = {.rank = 3};
    for (int axis = 0; axis < shape.rank; axis++) {
        int group = crossed && axis > 0 ? 3 - axis : axis;
        append_indices(&order, group == 1 ? term : plan->large, groups[group]);
        shape.sizes[axis] = (int64_t)count_points(einsum, groups[group]);
    }
    const Value *matrices = build_reshaped(einsum->graph, arrange(einsum, term, &order), &shape);
    shape.sizes[0] = (int64_t)count_points(einsum, plan->batch);
    matrices = value_broadcast(einsum->graph, matrices, &shape);
    return crossed ? value_transpose(einsum->graph, matrices) : matrices;
}

// BLAS has no integers, so those are multiplied and summed, exactly.
static const Value *multiply_matrices(Graph *graph, const Value *left, const Value *right) {
    if (dtype_is_inexact(value_dtype(left)))
        return ops_matmul(graph, left, value_transpose(graph, right));
    Shape space = shape_join(shape_leading(left->shape, 1),
                             shape_matrix(shape_rows(right->shape), shape_columns(right->shape)));
    if (!ops_check_size(graph, &space))
        return NULL;
    return add_up(graph,
                  build_multiply(graph, value_add_axes(graph, left, 1U << 2),
                                 value_add_axes(graph, right, 1U << 1)),
                  1U << 3);
}

// Where the output has the first of a term's indices that are in the set; past its end if not.
static int place_in_output(const Einsum *einsum, const EinsumTerm *term, IndexSet set) {
    EinsumTerm own = {0};
    append_indices(&own, term, set);
    return __builtin_popcountll(indices_before(&einsum->output, only(own.indices[0])));
}

// A product may be stored either way round for nothing. The small term's indices take the place of
// the summed ones, unless that would bury an index that a later product sums.
static bool small_goes_first(const Einsum *einsum, const Contraction *plan) {
    IndexSet own = ~plan->batch & ~plan->summed;
    int large = place_in_output(einsum, plan->large, own);
    if (einsum->count == 2)
        return place_in_output(einsum, plan->small, own) < large;
    return !(indices_before(plan->large, plan->summed) & own) &&
           (plan->batch || large < einsum->output.rank);
}

// Leaves the value NULL after an error.
static EinsumTerm multiply_as_matrices(const Einsum *einsum, const Contraction *plan) {
    bool swaps = small_goes_first(einsum, plan);
    const EinsumTerm *left = swaps ? plan->small : plan->large;
    const EinsumTerm *right = swaps ? plan->large : plan->small;
    EinsumTerm product = {0};
    append_indices(&product, plan->large, plan->batch);
    append_indices(&product, left, ~plan->summed);
    append_indices(&product, right, ~plan->summed);
    Shape shape;
    if (!shape_of(einsum, &product, &shape))
        return product;
    const Value *rows = as_matrices(einsum, plan, left);
    const Value *matrices =
        multiply_matrices(einsum->graph, rows, as_matrices(einsum, plan, right));
    product.value = matrices ? build_reshaped(einsum->graph, matrices, &shape) : NULL;
    return product;
}

static EinsumTerm multiply_elements(const Einsum *einsum, const Contraction *plan) {
    IndexSet all = indices_of(plan->large) | indices_of(plan->small);
    EinsumTerm product = {0};
    if (einsum->count == 2 && !plan->summed)
        append_indices(&product, &einsum->output, all);
    append_indices(&product, plan->large, all);
    append_indices(&product, plan->small, all);
    Shape shape;
    if (!shape_of(einsum, &product, &shape))
        return product;
    product.value = build_multiply(einsum->graph, arrange(einsum, plan->large, &product),
                                   arrange(einsum, plan->small, &product));
    sum_unneeded(einsum, &product, ~plan->summed);
    return product;
}

// The size of the pair's result. An outer product comes last, since it makes the others dearer.
static double rank_pair(const Einsum *einsum, int first, int second) {
    IndexSet a = indices_of(&einsum->terms[first]);
    IndexSet b = indices_of(&einsum->terms[second]);
    double points = count_points(einsum, (a | b) & needed_beyond(einsum, first, second));
    return a && b && !(a & b) ? (points + 1) * (double)SHAPE_MAX_ELEMENTS : points;
}

// Of the pairs that rank first, the least awkward.
static bool contract_smallest(Einsum *einsum) {
    int best[2] = {0, 1};
    double least = INFINITY;
    Contraction plan = plan_contraction(einsum, 0, 1);
    for (int first = 0; first < einsum->count; first++) {
        for (int second = first + 1; second < einsum->count; second++) {
            double points = rank_pair(einsum, first, second);
            if (points > least)
                continue;
            Contraction other = plan_contraction(einsum, first, second);
            if (points < least || other.large_layout < plan.large_layout) {
                least = points;
                plan = other;
                best[0] = first;
                best[1] = second;
            }
        }
    }
    einsum->terms[best[0]] =
        (plan.is_elementwise ? multiply_elements : multiply_as_matrices)(einsum, &plan);
    einsum->terms[best[1]] = einsum->terms[--einsum->count];
    return einsum->terms[best[0]].value != NULL;
}

const Value *products_build_einsum(Call *call) {
    Einsum *einsum = ARENA_NEW(call->graph->arena, Einsum, 1);
    einsum->graph = call->graph;
    einsum->span = call->arguments[0].span;
    Shape shape;
    if (!read_subscripts(einsum, call->arguments[0].text, &call->arguments[1].values) ||
        !shape_of(einsum, &einsum->output, &shape))
        return NULL;
    for (int i = 0; i < einsum->count; i++)
        simplify(einsum, &einsum->terms[i]);
    for (int i = 0; i < einsum->count; i++)
        sum_unneeded(einsum, &einsum->terms[i], needed_beyond(einsum, i, i));
    while (einsum->count > 1)
        if (!contract_smallest(einsum))
            return NULL;
    return arrange(einsum, &einsum->terms[0], &einsum->output);
}
