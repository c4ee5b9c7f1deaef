// Symbolic differences of integers that are computed at run time.
//
// The difference is kept as a constant plus multiples of values. The newest value is replaced by
// its operands for as long as a sum or a multiple is left that has not cancelled.
#include "planner/frontend/selection.h"

#include "ir/graph/value.h"

#include <string.h>

// Nodes that one comparison may visit, which bounds its depth and its time.
enum { COMPARISON_BUDGET = 256 };

// Arithmetic is unsigned, to wrap as the run's does.
typedef struct LinearTerm {
    const Value *value;
    uint64_t factor;
    bool is_opaque; // found to be no sum or multiple
} LinearTerm;

typedef struct LinearForm {
    Arena *arena;
    uint64_t constant;
    LIST(LinearTerm) terms;
} LinearForm;

static bool same_work(const Node *a, const Node *b) {
    if (a->kind != b->kind || a->operands.count != b->operands.count)
        return false;
    if (a->kind == NODE_CONSTANT)
        return strcmp(scalar_text(a->constant).chars, scalar_text(b->constant).chars) == 0;
    if (a->kind == NODE_SCALAR)
        return a->op == b->op;
    if (a->kind == NODE_REDUCE)
        return a->reduction == b->reduction && a->reduced == b->reduced;
    return a->kind == NODE_IOTA || a->kind == NODE_GATHER;
}

// An expression that is written twice makes its nodes twice.
static bool same_value(const Value *a, const Value *b, int *budget) {
    if (value_dtype(a) != value_dtype(b) || !shape_equal(a->source->shape, b->source->shape))
        return false;
    Value moved = *b;
    moved.source = a->source;
    if (!value_equal(a, &moved))
        return false;
    if (a->source == b->source)
        return true;
    const Node *first = a->source->node;
    const Node *second = b->source->node;
    bool same = --*budget >= 0 && same_work(first, second);
    for (int i = 0; same && i < first->operands.count; i++)
        same = same_value(first->operands.items[i], second->operands.items[i], budget);
    return same;
}

static void add_term(LinearForm *form, const Value *value, uint64_t factor) {
    Scalar constant;
    if (value_constant(value, &constant)) {
        form->constant += factor * (uint64_t)constant.value.integer;
        return;
    }
    LIST_EACH(term, form->terms)
        if (same_value(term->value, value, &(int){COMPARISON_BUDGET})) {
            term->factor += factor;
            return;
        }
    LIST_PUSH(form->arena, form->terms, ((LinearTerm){.value = value, .factor = factor}));
}

// Among the terms that have not cancelled and may be expanded; NULL if there is none.
static LinearTerm *find_newest(const LinearForm *form) {
    LinearTerm *newest = NULL;
    LIST_EACH(term, form->terms)
        if (term->factor != 0 && !term->is_opaque &&
            (!newest || term->value->source->node->id > newest->value->source->node->id))
            newest = term;
    return newest;
}

// Adds the term by way of its operands, if it is linear in them.
static bool expand(LinearForm *form, LinearTerm term) {
    const Node *node = term.value->source->node;
    if (node->kind != NODE_SCALAR || term.value->source->shape->rank > 0 ||
        value_kind(node->operands.items[0]) != KIND_INTEGER)
        return false;
    const Value *const *operands = node->operands.items;
    Scalar constant;
    switch (node->op) {
    case SCALAR_CAST:
    case SCALAR_NEGATE:
        add_term(form, operands[0], node->op == SCALAR_CAST ? term.factor : -term.factor);
        return true;
    case SCALAR_ADD:
    case SCALAR_SUBTRACT:
        add_term(form, operands[0], term.factor);
        add_term(form, operands[1], node->op == SCALAR_ADD ? term.factor : -term.factor);
        return true;
    case SCALAR_MULTIPLY:
        for (int i = 0; i < 2; i++)
            if (value_constant(operands[i], &constant)) {
                add_term(form, operands[1 - i], term.factor * (uint64_t)constant.value.integer);
                return true;
            }
        return false;
    default:
        return false;
    }
}

bool distance_is_constant(Graph *graph, const Value *from, const Value *to, int64_t *distance) {
    LinearForm form = {.arena = graph->arena};
    add_term(&form, to, 1);
    add_term(&form, from, UINT64_MAX);
    for (LinearTerm *newest = find_newest(&form); newest; newest = find_newest(&form)) {
        LinearTerm term = *newest;
        *newest = form.terms.items[--form.terms.count];
        term.is_opaque = !expand(&form, term);
        if (term.is_opaque)
            LIST_PUSH(form.arena, form.terms, term);
    }
    if (LIST_ANY(term, form.terms, term->factor != 0))
        return false;
    *distance = (int64_t)form.constant;
    return true;
}
