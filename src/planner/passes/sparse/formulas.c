// Follows a matrix back through elementwise work, slices and gathers to its sparse inputs.
#include "planner/passes/sparse/lowering.h"

// A deeper formula is left dense, since this analysis is recursive.
enum { MAX_DEPTH = 256 };

static SparseFormula *formula_of(Lowering *lowering, const Value *matrix,
                                 const Gathered *const *gathered, int depth);

// What a formula sees of one axis of its matrix's source.
static LinePicks picks_of(Arena *arena, const SparseFormula *formula, AxisSource from) {
    LinePicks picks = {formula->matrix->shape->sizes[from.axis], from.start, from.step};
    const Gathered *gathered = formula->gathered[from.axis];
    if (!gathered)
        return picks;
    int64_t *list = ARENA_NEW(arena, int64_t, gathered->picks.count);
    for (int64_t i = 0; i < gathered->picks.count; i++)
        list[i] = line_picked(&picks, gathered->picks.list[i]);
    return (LinePicks){gathered->picks.count, .list = list};
}

// False if they are a list that does not ascend, as after a reversing slice.
static bool finish_picks(Arena *arena, LinePicks *picks) {
    for (int64_t i = 1; picks->list && i < picks->count; i++)
        if (picks->list[i] <= picks->list[i - 1])
            return false;
    *picks = picks->list ? line_picks_listed(arena, picks->list, picks->count) : *picks;
    return true;
}

static void make_view(Lowering *lowering, SparseFormula *formula, SparseInput *input) {
    Graph *graph = lowering->graph;
    const AxisSource *map = formula->matrix->map;
    int axis = map[1].axis == 0;
    SparseView view = {input, input ? axis : 0, picks_of(lowering->scratch, formula, map[axis]),
                       picks_of(lowering->scratch, formula, map[!axis])};
    if (!finish_picks(graph->arena, &view.rows) || !finish_picks(graph->arena, &view.columns))
        return;
    formula->kind = FORMULA_VIEW;
    LIST_PUSH(lowering->scratch, formula->views, view);
    formula->background.usual =
        build_zeros(graph, &(Shape){2, {1, 1}}, (Type){value_dtype(formula->matrix)});
}

// The part of a matrix that is not repeated.
static const Value *line_of(Graph *graph, const Value *matrix, const Gathered *const *gathered) {
    Axes varying = value_varying_axes(matrix);
    for (int axis = 0; axis < 2; axis++)
        if (!axes_have(varying, axis))
            matrix = value_slice(graph, matrix, axis, 0, 1);
    for (int axis = 0; axis < 2; axis++)
        if (axes_have(varying, axis) && gathered[axis])
            matrix = build_gather(
                graph, matrix, value_add_axes(graph, gathered[axis]->indices, 1U << !axis), axis);
    return value_with_weakness(graph, matrix, false);
}

// Whether an added line is still one afterwards: the operation adds, scales, clips or picks by
// lines.
static bool keeps_offsets(const SparseFormula *formula) {
    SparseFormula *const *operands = formula->operands;
    switch (formula->op) {
    case SCALAR_MULTIPLY:
    case SCALAR_MINIMUM:
    case SCALAR_MAXIMUM:
        return operands[0]->views.count == 0 || operands[1]->views.count == 0;
    case SCALAR_DIVIDE:
        return operands[1]->views.count == 0;
    case SCALAR_WHERE:
        return operands[0]->views.count == 0;
    default:
        return formula->op == SCALAR_ADD || formula->op == SCALAR_SUBTRACT ||
               formula->op == SCALAR_NEGATE || formula->op == SCALAR_CAST ||
               formula->op == SCALAR_CONJ;
    }
}

// Whether a zero with a hidden sign could give an infinity, by a quotient or a negative odd power.
static bool shows_hidden_sign(const SparseFormula *formula) {
    bool divides = formula->op == SCALAR_DIVIDE || formula->op == SCALAR_FLOOR_DIVIDE;
    if (!divides && formula->op != SCALAR_POWER)
        return false;
    const Value *first = formula->operands[0]->background.usual;
    const Value *second = formula->operands[1]->background.usual;
    if (!divides)
        return formula->operands[0]->hides_sign && second && !value_is_constant(second);
    return formula->operands[1]->hides_sign && formula->operands[1]->views.count > 0 && first &&
           !value_is_zero(first) && second && (!value_is_constant(second) || value_is_zero(second));
}

// What its background does not show of an operation.
static void note_caveats(SparseFormula *formula) {
    Background *background = &formula->background;
    bool is_opaque = !keeps_offsets(formula);
    formula->hides_sign = background->regions.count > 0 || formula->op == SCALAR_WHERE;
    for (int i = 0; i < scalar_ops[formula->op].arity; i++) {
        const SparseFormula *operand = formula->operands[i];
        is_opaque |=
            operand->has_opaque_offset || !background_is_nan_in_regions(&operand->background);
        formula->hides_sign |= operand->hides_sign;
    }
    formula->hides_sign &= formula->op != SCALAR_ABS;
    if (shows_hidden_sign(formula))
        *background = (Background){0};
    formula->has_opaque_offset = is_opaque && formula->views.count > 0 &&
                                 !(background->usual && value_is_zero(background->usual));
}

static void make_operation(Lowering *lowering, SparseFormula *formula, ScalarOp op,
                           const Value *const *operands, int depth) {
    Background backgrounds[SCALAR_MAX_ARITY] = {0};
    for (int i = 0; i < scalar_ops[op].arity; i++) {
        SparseFormula *operand = formula_of(lowering, operands[i], formula->gathered, depth + 1);
        if (operand->kind == FORMULA_DENSE)
            return;
        formula->operands[i] = operand;
        backgrounds[i] = operand->background;
        LIST_EACH(view, operand->views)
            if (!LIST_ANY(known, formula->views, sparse_view_equal(known, view)))
                LIST_PUSH(lowering->scratch, formula->views, *view);
    }
    if (formula->views.count > PATTERN_MAX_VIEWS)
        return;
    formula->kind = FORMULA_OPERATION;
    formula->op = op;
    lowering->graph->origin = formula->matrix->source->node->origin;
    formula->background =
        background_of(lowering->graph, op, value_dtype(formula->matrix), backgrounds);
    note_caveats(formula);
}

// The formula is that of the gather's source, with the lines that it takes.
static SparseFormula *follow_gather(Lowering *lowering, SparseFormula *formula, int depth) {
    Graph *graph = lowering->graph;
    const Value *matrix = formula->matrix;
    const Node *node = matrix->source->node;
    Axes indexed = value_varying_axes(node->operands.items[1]);
    if (indexed == 0 || matrix->map[__builtin_ctz(indexed)].axis == NO_AXIS)
        return formula;
    AxisSource from = matrix->map[__builtin_ctz(indexed)];
    LinePicks positions = picks_of(lowering->scratch, formula, from);
    int64_t *list = ARENA_NEW(lowering->scratch, int64_t, positions.count);
    for (int64_t i = 0; i < positions.count; i++)
        list[i] = node->known_indices[line_picked(&positions, i)];
    const Value *indices = line_of(
        graph, value_seen_through(graph, matrix, node->operands.items[1]), formula->gathered);
    const Gathered *gathered[] = {formula->gathered[0], formula->gathered[1]};
    gathered[from.axis] = ARENA_MAKE(lowering->scratch, Gathered, {positions.count, .list = list},
                                     value_select(graph, indices, !from.axis, 0));
    const Value *source = value_select(
        graph, value_seen_through(graph, matrix, node->operands.items[0]), from.axis, 0);
    return formula_of(lowering, value_move_axis(graph, source, 1, from.axis), gathered, depth + 1);
}

static bool is_identity_mask(const Result *result) {
    const Meaning *declared = meaning_of(result, MEANING_DECLARED);
    return declared && declared->traits == TRAIT_IDENTITY && result->dtype == DTYPE_BOOL &&
           result->shape->rank == 2;
}

static SparseFormula *analyse(Lowering *lowering, SparseFormula *formula, int depth) {
    Graph *graph = lowering->graph;
    const Value *matrix = formula->matrix;
    const Node *node = matrix->source->node;
    const Value *operands[SCALAR_MAX_ARITY] = {0};
    graph->origin = node->origin;
    if (value_varying_axes(matrix) != axes_all(2)) {
        formula->kind = FORMULA_LINE;
        formula->background.usual = line_of(graph, matrix, formula->gathered);
    } else if (depth == MAX_DEPTH) {
        return formula;
    } else if (matrix->conjugated) {
        operands[0] = value_conjugate(graph, matrix);
        make_operation(lowering, formula, SCALAR_CONJ, operands, depth);
    } else if (node->kind == NODE_INPUT && matrix->source->is_sparse) {
        make_view(lowering, formula, patterns_input(graph->patterns, node->input));
    } else if (is_identity_mask(matrix->source)) {
        make_view(lowering, formula, NULL);
    } else if (node->kind == NODE_SCALAR) {
        for (int i = 0; i < node->operands.count; i++)
            operands[i] = value_seen_through(graph, matrix, node->operands.items[i]);
        make_operation(lowering, formula, node->op, operands, depth);
    } else if (node->kind == NODE_GATHER && node->known_indices) {
        return follow_gather(lowering, formula, depth);
    }
    return formula;
}

// What a view has turned out to be, which through a gather is the formula of another.
typedef struct KnownFormula {
    SparseFormula asked, *found;
} KnownFormula;

static SparseFormula *formula_of(Lowering *lowering, const Value *matrix,
                                 const Gathered *const *gathered, int depth) {
    uint64_t hash = (uint64_t)matrix->source->node->id;
    for (const LookupEntry *entry = lookup_first(&lowering->formulas, hash); entry;
         entry = lookup_next(entry)) {
        const KnownFormula *known = entry->item;
        if (value_equal(known->asked.matrix, matrix) && known->asked.gathered[0] == gathered[0] &&
            known->asked.gathered[1] == gathered[1])
            return known->found;
    }
    KnownFormula *known =
        ARENA_MAKE(lowering->scratch, KnownFormula, {matrix, {gathered[0], gathered[1]}});
    known->found = analyse(lowering, &known->asked, depth);
    lookup_add(&lowering->formulas, hash, known);
    return known->found;
}

SparseFormula *sparse_formula(Lowering *lowering, const Value *matrix) {
    if (matrix->shape->rank != 2 || value_varying_axes(matrix) != axes_all(2))
        return NULL;
    const Origin *origin = lowering->graph->origin;
    SparseFormula *formula = formula_of(lowering, matrix, (const Gathered *[2]){0}, 0);
    lowering->graph->origin = origin;
    return formula->kind != FORMULA_DENSE && formula->views.count > 0 ? formula : NULL;
}

bool sparse_follows_storage(const SparseFormula *formula) {
    const SparseView *first = LIST_FIND(view, formula->views, view->input);
    return !first || first->axis == first->input->header.axis;
}

int64_t sparse_most_entries(const SparseFormula *formula) {
    int64_t most = 1;
    LIST_EACH(view, formula->views)
        most = larger(most, view->input ? view->input->header.most_entries : view->rows.count);
    return most;
}
