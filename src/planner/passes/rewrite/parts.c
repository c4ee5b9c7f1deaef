// Slices and diagonals of products, computed without the rest. The walk is from users to operands,
// so a part of a chain, or of elementwise work on products, asks for parts of its operands in turn.
#include "ir/graph/walk.h"
#include "planner/passes/rewrite/rewriter.h"

enum { MAX_PARTS = 4 }; // of one result

typedef LIST(const Value **) Places;

typedef struct PartRewrite {
    Rewriter *rewriter;
    int node_count;
    Places *uses;        // by node
    bool *holds_product; // by node: it is one, or elementwise work on one
} PartRewrite;

static void note_use(void *context, const Value **place) {
    PartRewrite *state = context;
    int id = (*place)->source->node->id;
    if (id < state->node_count && state->holds_product[id])
        LIST_PUSH(state->rewriter->scratch, state->uses[id], place);
}

static void note_operands(PartRewrite *state, Node *node) {
    LIST_EACH(operand, node->operands) {
        // A swept param may choose the part, and then the whole serves every point.
        const Node *source = (*operand)->source->node;
        if (source->id < state->node_count && node_own_level(node) > source->level)
            state->holds_product[source->id] = false;
        note_use(state, operand);
    }
}

// A use, as a part that shows each element once and the view of that part which gives the use.
typedef struct Part {
    Value *value;
    AxisSource map[SHAPE_MAX_RANK];
} Part;

// The part has an axis for each of the source's, but for the columns if it runs along a diagonal.
static bool find_part(Graph *graph, const Value *use, Part *part) {
    const Shape *whole = use->source->shape;
    int last = whole->rank - 1;
    AxisSource map[SHAPE_MAX_RANK] = {0};
    Shape shape = *whole;
    Axes taken = 0;
    for (int axis = 0; axis <= last; axis++) {
        AxisSource from = use->map[axis];
        bool runs = from.axis != NO_AXIS && use->shape->sizes[from.axis] > 1;
        map[axis] = (AxisSource){axis, from.start, runs ? from.step : 1};
        shape.sizes[axis] = runs ? use->shape->sizes[from.axis] : 1;
        part->map[axis] = runs ? value_identity_map[from.axis] : (AxisSource){.axis = NO_AXIS};
        if (runs && axes_have(taken, from.axis)) {
            if (axis != last || use->map[last - 1].axis != from.axis)
                return false;
            map[axis].axis = last - 1;
            shape.rank--;
        }
        taken |= runs ? 1U << from.axis : 0;
    }
    part->value = value_remap(graph, graph_result(graph, use->source, false), &shape, map);
    return true;
}

// The rows of `left` that the part needs, or with `axis` the last, the columns of `right`.
static const Value *narrow_factor(Graph *graph, const Value *part, const Value *factor, int axis) {
    int rank = factor->shape->rank;
    Shape shape = *factor->shape;
    AxisSource map[SHAPE_MAX_RANK] = {0};
    for (int i = 0; i < rank; i++) {
        map[i] = value_identity_map[i];
        if (i >= rank - 2 && i != axis)
            continue;
        map[i] = (AxisSource){i, part->map[i].start, part->map[i].step};
        shape.sizes[i] = part->shape->sizes[smaller(i, part->shape->rank - 1)];
    }
    return value_with_weakness(graph, value_remap(graph, factor, &shape, map), false);
}

static const Value *narrow_product(Graph *graph, const Value *part) {
    const Value *const *operands = part->source->node->operands.items;
    int rank = part->source->shape->rank;
    const Value *left = narrow_factor(graph, part, operands[0], rank - 2);
    const Value *right = narrow_factor(graph, part, operands[1], rank - 1);
    if (part->shape->rank == rank)
        return build_matmul(graph, left, right);
    const Value *terms = build_multiply(graph, left, value_transpose(graph, right));
    return build_reduce(graph, REDUCTION_SUM, terms, 1U << (rank - 1));
}

// Some columns or rows of an inverse are its product with those of the identity.
static const Value *narrow_inverse(Graph *graph, const Value *part) {
    Result *inverse = part->source;
    int rank = inverse->shape->rank;
    bool by_rows = shape_rows(part->shape) < shape_columns(part->shape);
    const Value *identity = build_cast(graph, build_identity(graph, shape_rows(inverse->shape)),
                                       (Type){inverse->dtype, false});
    int axis = by_rows ? rank - 2 : rank - 1;
    Shape shape = *inverse->shape;
    AxisSource picks[SHAPE_MAX_RANK] = {0};
    AxisSource rest[SHAPE_MAX_RANK] = {0};
    for (int i = 0; i < rank; i++) {
        picks[i] = i == axis ? part->map[i] : value_identity_map[i];
        rest[i] = i == axis ? value_identity_map[i] : part->map[i];
    }
    shape.sizes[axis] = part->shape->sizes[axis];
    const Value *picker =
        value_remap(graph, value_broadcast(graph, identity, inverse->shape), &shape, picks);
    const Value *whole = graph_result(graph, inverse, false);
    const Value *lines =
        by_rows ? build_matmul(graph, picker, whole) : build_matmul(graph, whole, picker);
    return value_remap(graph, lines, part->shape, rest);
}

static const Value *narrow_elementwise(Graph *graph, const Value *part) {
    const Node *node = part->source->node;
    const Value *operands[SCALAR_MAX_ARITY] = {0};
    for (int i = 0; i < node->operands.count; i++)
        operands[i] = matrix_operand_through(graph, part, i);
    Value *narrow = graph_add_value(graph, NODE_SCALAR, operands, node->operands.count,
                                    (Type){part->source->dtype}, part->shape);
    narrow->source->node->op = node->op;
    return narrow;
}

// The share of the node's work that the part needs.
static double share_of(const Value *part) {
    const Shape *whole = part->source->shape;
    if (!meaning_of(part->source, MEANING_INVERSE))
        return (double)shape_count(part->shape) / (double)shape_count(whole);
    if (part->shape->rank < whole->rank)
        return 1;
    return (double)smaller(shape_rows(part->shape), shape_columns(part->shape)) /
           (double)shape_rows(whole);
}

static bool narrow_node(PartRewrite *state, Node *node) {
    Rewriter *rewriter = state->rewriter;
    Graph *graph = rewriter->graph;
    Result *result = &node->results[0];
    Places uses = state->uses[node->id];
    if (!state->holds_product[node->id] || uses.count == 0 || uses.count > MAX_PARTS)
        return false;
    Part parts[MAX_PARTS];
    double share = 0;
    for (int i = 0; i < uses.count; i++) {
        const Value *use = *uses.items[i];
        if (value_is_empty(use) || value_distinct_count(use) == shape_count(result->shape) ||
            !find_part(graph, use, &parts[i]))
            return false;
        share += share_of(parts[i].value);
    }
    if (share >= 1)
        return false;
    graph->origin = node->origin;
    graph->level = node_own_level(node);
    bool is_inverse = meaning_of(result, MEANING_INVERSE);
    int first = graph->nodes.count;
    for (int i = 0; i < uses.count; i++) {
        const Value *narrow = is_inverse              ? narrow_inverse(graph, parts[i].value)
                              : node_is_product(node) ? narrow_product(graph, parts[i].value)
                                                      : narrow_elementwise(graph, parts[i].value);
        if (node_is_product(narrow->source->node))
            narrow->source->bracketed = result->bracketed;
        Value use = **uses.items[i];
        use.map = parts[i].map;
        *uses.items[i] = rewriter_redirect(graph, &use, narrow);
    }
    graph->level = 0;
    for (int i = first; i < graph->nodes.count; i++)
        note_operands(state, graph->nodes.items[i]);
    if (node_is_product(node) && !is_inverse)
        rewriter_note(
            rewriter, "part", "computed only the part of a product that is used",
            cost_subtract(cost_of_node(rewriter, node), cost_of_nodes_from(rewriter, first)));
    rewriter->changed = true;
    return !is_inverse;
}

static bool holds_product(const PartRewrite *state, const Node *node) {
    const Result *result = &node->results[0];
    if (node_is_fixed(node) || rewriter_facts(state->rewriter, node)->is_subject)
        return false;
    if (result->meaning)
        return meaning_of(result, MEANING_INVERSE);
    return node_is_product(node) ||
           LIST_ANY(operand, node->operands,
                    node->kind == NODE_SCALAR &&
                        state->holds_product[(*operand)->source->node->id]);
}

void rewrite_parts(Rewriter *rewriter) {
    Graph *graph = rewriter->graph;
    PartRewrite state = {rewriter, graph->nodes_made,
                         ARENA_NEW(rewriter->scratch, Places, graph->nodes_made),
                         ARENA_NEW(rewriter->scratch, bool, graph->nodes_made)};
    NODES_EACH(node, graph->nodes)
        state.holds_product[(*node)->id] = holds_product(&state, *node);
    // What a step waits for stays whole.
    NODES_EACH(node, graph->nodes)
        LIST_EACH(earlier, (*node)->origin->after)
            state.holds_product[(*earlier)->source->node->id] = false;
    graph_each_root(graph, note_use, &state);
    NODES_EACH_BACKWARDS(i, graph->nodes)
        if (!narrow_node(&state, graph->nodes.items[i]))
            note_operands(&state, graph->nodes.items[i]);
}
