// A loop of the job as a body of the graph.
//
// Dry runs of the body come first, until the types of the state stop changing; errors are found
// then. The loop is then built with its test at the bottom: `until` and the steps that it needs are
// evaluated once on the start, and at the end of each iteration on the next state, and those steps
// are carried into the next iteration. So the body needs no branch. A step that the test needs only
// on one side of a conditional is not carried, since that side may not be taken; the body computes
// it again.
#include "ir/graph/body.h"
#include "planner/frontend/functions/conversion.h"
#include "planner/frontend/functions/picks.h"
#include "planner/frontend/scope.h"

#include <inttypes.h>

// A name whose value goes from one iteration to the next.
typedef struct Carried {
    Symbol *symbol;
    const Formula *formula; // its `start`; NULL for a step that `until` needs
    Symbol *next;           // for a state
    const Value *given;
    int level;
    Type type;
    const Value *start, *carry, *after;
} Carried;

typedef struct LoopBuilder {
    Scope *scope;
    Graph *graph;
    Frame *frame;
    const Loop *loop;
    const Origin *origin, *inner_origin; // only the first has the step's `after:` and `device:`
    Span span;
    int64_t count;
    LIST(Carried) carried; // the state comes first
    bool *step_varies;
    Body *body;
    const Value *condition, *iteration, *converged; // carries
    const Value **tables, **rows; // by what is collected: its carry and its next value
    int level;
} LoopBuilder;

// Restores the graph's context, for the nodes that the loop itself adds.
static void resume(LoopBuilder *builder) {
    Graph *graph = builder->graph;
    builder->scope->is_testing = false;
    graph->origin = builder->inner_origin;
    graph->span = builder->span;
    builder->level = (int)larger(builder->level, graph->level);
    graph->level = 0;
}

static bool read_count(LoopBuilder *builder) {
    const Expr *count = builder->loop->count;
    if (!evaluate_integer(builder->scope, count, "'count'", &builder->count))
        return false;
    if (builder->count >= 0)
        return true;
    return graph_fail_at(builder->graph, count->span, "'count' must be 0 or more, not %" PRId64,
                         builder->count);
}

static bool read_starts(LoopBuilder *builder) {
    Scope *scope = builder->scope;
    bool valid = true;
    LIST_EACH(formula, builder->loop->start) {
        resume(builder);
        Carried state = {.formula = formula, .given = evaluate(scope, formula->expr)};
        state.level = builder->graph->level;
        scope->frame = builder->frame;
        state.symbol = scope_definition(scope, formula->name);
        state.next = scope_next_of(scope, formula->name.text);
        scope->frame = builder->frame->parent;
        valid &= state.given != NULL;
        state.type = state.given ? value_type(state.given) : state.type;
        LIST_PUSH(builder->graph->arena, builder->carried, state);
    }
    return valid;
}

static bool is_state(const Carried *carried) {
    return carried->formula != NULL;
}

static bool changes(const Carried *carried) {
    return carried->next != carried->symbol && !value_is_empty(carried->given);
}

static void bind(Carried *carried, const Value *value) {
    carried->symbol->value = value;
    carried->symbol->level = carried->level;
}

static void bind_index(LoopBuilder *builder, const Value *iteration) {
    Symbol *index =
        builder->loop->index.text ? scope_definition(builder->scope, builder->loop->index) : NULL;
    if (index)
        index->value = iteration;
}

static bool convert_starts(LoopBuilder *builder) {
    Graph *graph = builder->graph;
    resume(builder);
    LIST_EACH(state, builder->carried) {
        state->start =
            conversion_promote(graph, state->formula->expr->span, state->given, state->type);
        if (!state->start)
            return false;
        state->start = value_inherit_column(graph, state->start, state->given);
    }
    return true;
}

static const Value *add_carry(LoopBuilder *builder, const Value *start, const char *kind,
                              const char *name) {
    Graph *graph = builder->graph;
    return body_add_named_carry(graph, builder->body, start,
                                name ? arena_format(graph->arena, "%s %s", kind, name) : kind);
}

// `done` is the test on the start.
static void open_body(LoopBuilder *builder, const Value *done) {
    Graph *graph = builder->graph;
    resume(builder);
    const Value *enters = builder->count > 0 ? build_not(graph, done) : build_bool(graph, false);
    graph->origin = builder->origin;
    builder->body = body_open(graph, true, builder->count);
    builder->body->is_counted = !builder->loop->until;
    graph->level = builder->level;
    builder->condition = add_carry(builder, enters, CARRY_NAME_CONDITION, NULL);
    resume(builder);
    builder->iteration = add_carry(builder, build_integer(graph, 0), CARRY_NAME_ITERATION, NULL);
    builder->converged =
        builder->loop->until ? add_carry(builder, done, MEMBER_CONVERGED, NULL) : NULL;
    bind_index(builder, builder->iteration);
    LIST_EACH(carried, builder->carried) {
        carried->carry = changes(carried) ? add_carry(builder, carried->start,
                                                      is_state(carried) ? "state" : "step",
                                                      carried->symbol->name.text)
                                          : NULL;
        bind(carried, carried->carry ? carried->carry : carried->start);
    }
}

typedef enum Which { ALL_STEPS, TESTED_STEPS, VARYING_TESTED_STEPS, OTHER_STEPS } Which;

static bool is_among(const LoopBuilder *builder, int step, Which which) {
    const StepUse *use = &builder->frame->uses[step];
    switch (which) {
    case TESTED_STEPS:
        return use->is_tested;
    case VARYING_TESTED_STEPS:
        return use->is_tested && builder->step_varies[step];
    case OTHER_STEPS:
        return !use->is_always_tested;
    default:
        return true;
    }
}

static void infer_steps(LoopBuilder *builder, Which which) {
    LIST_EACH(step, builder->frame->order) {
        if (is_among(builder, *step, which)) {
            infer_step(builder->scope, *step);
            resume(builder);
        }
    }
}

static const Value *test(LoopBuilder *builder) {
    const Expr *until = builder->loop->until;
    resume(builder);
    if (!until)
        return build_bool(builder->graph, false);
    builder->scope->is_testing = true;
    const Value *done = value_as_scalar(builder->graph, evaluate(builder->scope, until));
    resume(builder);
    if (!done || (done->shape->rank == 0 && value_dtype(done) == DTYPE_BOOL))
        return done;
    graph_error(builder->graph, until->span, "'until' must be one bool, not %s of shape %s",
                dtype_names[value_dtype(done)], shape_text(done->shape).chars);
    return graph_fail_with_hint(builder->graph,
                                "compare scalars, as in norm(r) < 1e-6, or use all()");
}

static bool collect_row(LoopBuilder *builder, int index) {
    Graph *graph = builder->graph;
    const Formula *formula = &builder->loop->collect.items[index];
    resume(builder);
    const Value *row = evaluate(builder->scope, formula->expr);
    graph->span = formula->name.span;
    Shape shape = row ? shape_join(shape_vector(builder->count), *row->shape) : (Shape){0};
    if (!row || !ops_check_size(graph, &shape))
        return false;
    const Value *zeros = build_zeros(graph, &shape, value_type(row));
    builder->tables[index] =
        value_is_empty(zeros) ? zeros : add_carry(builder, zeros, "collected", formula->name.text);
    builder->rows[index] = value_is_empty(zeros)
                               ? NULL
                               : pick_place(graph, &(Pick){builder->iteration, builder->count},
                                            builder->tables[index], value_identity_map, 0, row);
    return true;
}

static bool collect_rows(LoopBuilder *builder) {
    bool valid = true;
    for (int i = 0; i < builder->loop->collect.count; i++)
        valid &= collect_row(builder, i);
    return valid;
}

static bool fits_exactly(const Value *value, DType dtype) {
    Scalar constant;
    return value_constant(value, &constant) && !dtype_is_complex(constant.dtype) &&
           scalar_is(scalar_convert(constant, dtype), scalar_as_real(constant));
}

// The type that the state needs, to hold both its start and its next value.
static Type needed_type(const Carried *state, const Value *next, bool first_try) {
    if (first_try && state->given->weak && !next->weak &&
        fits_exactly(state->given, value_dtype(next)))
        return value_type(next);
    return build_common_type((const Value *[]){state->start, next}, 2);
}

typedef enum Fit { FIT_SETTLED, FIT_RETYPED, FIT_WRONG } Fit;

static Fit fit_state(LoopBuilder *builder, Carried *state, bool first_try) {
    Diagnostics *diagnostics = builder->graph->diagnostics;
    const char *name = state->symbol->name.text;
    const Value *next = state->next->value;
    if (!next)
        return FIT_WRONG;
    if (!shape_equal(next->shape, state->given->shape)) {
        diagnostics_error(diagnostics, state->next->name.span,
                          "'%s' starts with shape %s, and 'next' gives it shape %s", name,
                          shape_text(state->given->shape).chars, shape_text(next->shape).chars);
        diagnostics_hint(diagnostics, "the state keeps its shape; start it as zeros(%s)",
                         shape_text(next->shape).chars);
        return FIT_WRONG;
    }
    Type needed = needed_type(state, next, first_try);
    if (needed.dtype == state->type.dtype && needed.weak == state->type.weak)
        return FIT_SETTLED;
    if (state->given->weak) {
        state->type = needed;
        return FIT_RETYPED;
    }
    diagnostics_error(diagnostics, state->next->name.span,
                      "'%s' starts as %s, and 'next' makes it %s", name,
                      dtype_names[state->type.dtype], dtype_names[needed.dtype]);
    diagnostics_hint(diagnostics, "the state keeps its type; start it as astype(..., %s)",
                     dtype_names[needed.dtype]);
    return FIT_WRONG;
}

static bool dry_run(LoopBuilder *builder) {
    Graph *graph = builder->graph;
    Diagnostics earlier = *graph->diagnostics;
    int checks = graph->checks.count;
    Body *outer = graph->body;
    for (bool first_try = true;; first_try = false) {
        if (!convert_starts(builder))
            return false;
        open_body(builder, build_bool(graph, false));
        infer_steps(builder, ALL_STEPS);
        bool valid = collect_rows(builder);
        valid &= test(builder) != NULL;
        graph->body = outer;
        graph->checks.count = checks;
        bool retyped = false;
        LIST_EACH(state, builder->carried) {
            Fit fit = fit_state(builder, state, first_try);
            retyped |= fit == FIT_RETYPED;
            valid &= fit != FIT_WRONG;
        }
        if (!retyped)
            return valid;
        *graph->diagnostics = earlier;
    }
}

static void carry_if_varying(LoopBuilder *builder, int step, Symbol *symbol) {
    const Value *value = symbol ? symbol->value : NULL;
    if (!value || !(value->source->node->varies & builder->body->bit))
        return;
    builder->step_varies[step] = true;
    builder->frame->uses[step].is_condition |=
        symbol->kind == SYMBOL_STEP && value_dtype(value) == DTYPE_BOOL;
    if (!builder->frame->uses[step].is_always_tested)
        return;
    Carried carried = {
        .symbol = symbol, .given = value, .level = symbol->level, .type = value_type(value)};
    LIST_PUSH(builder->graph->arena, builder->carried, carried);
}

// From the values that the dry run left.
static void find_tested_carries(LoopBuilder *builder) {
    const Frame *frame = builder->frame;
    builder->step_varies = ARENA_NEW(builder->graph->arena, bool, frame->steps.count);
    for (int i = 0; i < frame->steps.count; i++) {
        if (!frame->uses[i].is_tested)
            continue;
        LIST_EACH(name, frame->steps.items[i].names)
            carry_if_varying(builder, i, scope_definition(builder->scope, *name));
        for (int j = 0; frame->uses[i].loop && j < frame->uses[i].loop->members.count; j++)
            carry_if_varying(builder, i, frame->uses[i].loop->members.items[j]);
    }
}

// The test on the start. Constants are hidden, so that it means what it does in any other
// iteration.
static const Value *test_start(LoopBuilder *builder) {
    Graph *graph = builder->graph;
    bind_index(builder, graph_add_opaque(graph, build_integer(graph, 0)));
    LIST_EACH(state, builder->carried)
        if (is_state(state))
            bind(state, changes(state) && value_is_constant(state->start)
                            ? graph_add_opaque(graph, state->start)
                            : state->start);
    infer_steps(builder, TESTED_STEPS);
    LIST_EACH(step, builder->carried)
        step->start = is_state(step) ? step->start : step->symbol->value;
    return test(builder);
}

// The test on the next state.
static const Value *test_next(LoopBuilder *builder, const Value *next_iteration) {
    Graph *graph = builder->graph;
    LIST_EACH(state, builder->carried) {
        if (!is_state(state))
            continue;
        state->after = state->next->value ? conversion_promote(graph, state->next->name.span,
                                                               state->next->value, state->type)
                                          : NULL;
        if (!state->after)
            return NULL;
    }
    LIST_EACH(state, builder->carried)
        if (is_state(state) && changes(state))
            bind(state, value_is_constant(state->after) ? graph_add_opaque(graph, state->after)
                                                        : state->after);
    bind_index(builder, next_iteration);
    int first_check = graph->checks.count;
    infer_steps(builder, VARYING_TESTED_STEPS);
    const Value *done = test(builder);
    for (int i = first_check; i < graph->checks.count; i++)
        graph->checks.items[i].ahead |= builder->body->bit;
    LIST_EACH(step, builder->carried)
        step->after = is_state(step) ? step->after : step->symbol->value;
    return done;
}

static void set_member(const LoopBuilder *builder, const char *name, const Value *value) {
    Symbol *member = table_get(&builder->frame->members_by_name, name);
    member->value = value;
    member->level = builder->level;
}

static const Value *close_body(LoopBuilder *builder, const Value *next_iteration,
                               const Value *done) {
    Graph *graph = builder->graph;
    resume(builder);
    const Value *goes_on = build_less(graph, next_iteration, build_integer(graph, builder->count));
    if (builder->converged)
        goes_on = build_and(graph, goes_on, build_not(graph, done));
    body_set_next(graph, builder->condition, goes_on);
    set_member(builder, MEMBER_ITERATIONS,
               body_set_next(graph, builder->iteration, next_iteration));
    const Value *converged = builder->converged ? body_set_next(graph, builder->converged, done)
                                                : build_bool(graph, true);
    set_member(builder, MEMBER_CONVERGED, converged);
    LIST_EACH(carried, builder->carried) {
        const Value *final =
            carried->carry ? body_set_next(graph, carried->carry, carried->after) : carried->start;
        if (is_state(carried))
            set_member(builder, carried->symbol->name.text, final);
    }
    for (int i = 0; i < builder->loop->collect.count; i++)
        set_member(builder, builder->loop->collect.items[i].name.text,
                   builder->rows[i] ? body_set_next(graph, builder->tables[i], builder->rows[i])
                                    : builder->tables[i]);
    body_close(graph, builder->body);
    return converged;
}

// For an outer loop's dry run: gives the members their types and shapes from this loop's dry run.
static void close_dry_run(LoopBuilder *builder) {
    LIST_EACH(state, builder->carried)
        state->after = state->next->value;
    close_body(builder, builder->iteration, test(builder));
}

// Gives whether the loop converged, or NULL.
static const Value *build(LoopBuilder *builder) {
    Graph *graph = builder->graph;
    Body *outer = graph->body;
    int first_check = graph->checks.count;
    if (!convert_starts(builder))
        return NULL;
    find_tested_carries(builder);
    const Value *done = test_start(builder);
    if (!done || !LIST_ALL(carried, builder->carried, carried->start))
        return NULL;
    open_body(builder, done);
    infer_steps(builder, OTHER_STEPS);
    const Value *next_iteration = build_add(graph, builder->iteration, build_integer(graph, 1));
    done = collect_rows(builder) ? test_next(builder, next_iteration) : NULL;
    graph->body = outer;
    if (!done || !LIST_ALL(carried, builder->carried, carried->after))
        return NULL;
    const Value *converged = close_body(builder, next_iteration, done);
    // What would be checked in any case is checked only if the loop runs.
    for (int i = first_check; i < graph->checks.count; i++)
        if (!graph->checks.items[i].subject)
            graph->checks.items[i].subject = body_condition(builder->body)->partner;
    return converged;
}

// Constants are hidden, so that every expression means what it does in a body.
static const Value *hidden(LoopBuilder *builder, const Value *value) {
    const Value *known = unrolling_known_index(builder->scope, value, INT64_MAX);
    value = known ? known : value;
    return value_is_constant(value) && !value_is_empty(value)
               ? graph_add_opaque(builder->graph, value)
               : value;
}

static bool collect_unrolled_row(LoopBuilder *builder, int index, int64_t iteration) {
    Graph *graph = builder->graph;
    resume(builder);
    const Value *row = evaluate(builder->scope, builder->loop->collect.items[index].expr);
    if (!row)
        return false;
    Shape shape = shape_join(shape_vector(builder->count), *row->shape);
    AxisSource map[SHAPE_MAX_RANK] = {{NO_AXIS, iteration}};
    for (int axis = 1; axis < shape.rank; axis++)
        map[axis] = value_identity_map[axis - 1];
    const Value **table = &builder->tables[index];
    *table = value_is_empty(row)
                 ? build_zeros(graph, &shape, value_type(row))
                 : build_window(graph, iteration > 0 ? *table : NULL, &shape, map, row, "update");
    return true;
}

static bool unroll_iteration(LoopBuilder *builder, int64_t iteration) {
    Graph *graph = builder->graph;
    const char *outer = builder->origin->unrolled;
    Origin *origin = ARENA_COPY(graph->arena, builder->inner_origin, 1);
    origin->unrolled = builder->scope->iterations =
        arena_format(graph->arena, ", in iteration %" PRId64 "%s of '%s'%s", iteration,
                     outer ? "" : " (from 0)", origin->step, outer ? outer : "");
    builder->inner_origin = origin;
    resume(builder);
    bind_index(builder, hidden(builder, build_integer(graph, iteration)));
    LIST_EACH(state, builder->carried)
        bind(state, changes(state) ? hidden(builder, state->start) : state->start);
    infer_steps(builder, ALL_STEPS);
    for (int i = 0; i < builder->loop->collect.count; i++)
        if (!collect_unrolled_row(builder, i, iteration))
            return false;
    resume(builder);
    LIST_EACH(state, builder->carried) {
        const Value *next = state->next->value;
        next = next ? conversion_promote(graph, state->next->name.span, next, state->type) : NULL;
        if (!next)
            return false;
        if (changes(state))
            state->start = value_inherit_column(graph, next, state->start);
    }
    return true;
}

// Builds each iteration by itself, without a body. The loop has no `until`.
static void unroll(LoopBuilder *builder, bool is_independent) {
    Graph *graph = builder->graph;
    Scope *scope = builder->scope;
    Scope outer = *scope;
    const Origin *inner = builder->inner_origin;
    scope->is_spreading |= is_independent;
    bool valid = convert_starts(builder);
    for (int64_t iteration = 0; valid && iteration < builder->count; iteration++) {
        scope->turn = is_independent ? outer.turn * builder->count + iteration : outer.turn;
        valid = unroll_iteration(builder, iteration);
    }
    builder->inner_origin = inner;
    resume(builder);
    if (valid) {
        set_member(builder, MEMBER_ITERATIONS,
                   hidden(builder, build_integer(graph, builder->count)));
        set_member(builder, MEMBER_CONVERGED, build_bool(graph, true));
        LIST_EACH(state, builder->carried)
            set_member(builder, state->symbol->name.text,
                       changes(state) ? hidden(builder, state->start) : state->start);
        for (int i = 0; i < builder->loop->collect.count; i++)
            set_member(builder, builder->loop->collect.items[i].name.text, builder->tables[i]);
    }
    scope->iterations = outer.iterations;
    scope->is_spreading = outer.is_spreading;
    scope->turn = outer.turn;
}

static bool may_unroll(const LoopBuilder *builder) {
    return !builder->loop->until && builder->count > 1 && !origin_is_pinned(builder->origin) &&
           !builder->frame->is_unneeded && builder->graph->level_count == 1;
}

static void require_convergence(LoopBuilder *builder, const Value *converged) {
    Graph *graph = builder->graph;
    Check check = {
        .kind = CHECK_ASSERTION,
        .status = STATUS_NUMERICAL,
        .message = graph_message(graph, "the loop did not converge in %" PRId64 " iteration%s",
                                 builder->count, plural(builder->count)),
        .hint = "raise 'count', or write 'must_converge: false' to go on with what it reached",
        .value_count = 1};
    graph->span = builder->loop->until->span;
    graph_add_check(graph, check, &converged,
                    node_value(graph, body_condition(builder->body)->partner));
}

static void check_and_build(LoopBuilder *builder, bool must_converge) {
    Scope *scope = builder->scope;
    Diagnostics *diagnostics = builder->graph->diagnostics;
    bool is_only_dry_run = scope->is_dry_run;
    scope->is_dry_run = true;
    bool valid = dry_run(builder);
    scope->is_dry_run = is_only_dry_run;
    Diagnostics after_dry_run = *diagnostics;
    const UnrollableLoop *wanted = unrolling_wanted(scope, builder->loop);
    // After any error the graph is not planned, and the dry run's members serve to check the rest.
    if (valid && (is_only_dry_run || diagnostics_error_count(diagnostics) > 0)) {
        close_dry_run(builder);
    } else if (valid && wanted) {
        unroll(builder, wanted->is_independent);
        return;
    } else if (valid) {
        if (may_unroll(builder))
            unrolling_note(builder->graph, builder->loop, builder->body);
        const Value *converged = build(builder);
        if (!converged)
            return;
        if (must_converge && builder->loop->until)
            require_convergence(builder, converged);
    }
    // Building repeats the warnings of the dry run.
    *diagnostics = after_dry_run;
}

void infer_loop(Scope *scope, Frame *frame) {
    Graph *graph = scope->graph;
    size_t collected = (size_t)frame->loop->collect.count;
    Origin *inner =
        ARENA_MAKE(graph->arena, Origin, .step = graph->origin->step, .device = ANY_DEVICE,
                   .is_unneeded = graph->origin->is_unneeded, .unrolled = graph->origin->unrolled);
    LoopBuilder builder = {.scope = scope,
                           .graph = graph,
                           .frame = frame,
                           .loop = frame->loop,
                           .origin = graph->origin,
                           .inner_origin = inner,
                           .span = graph->span,
                           .tables = ARENA_NEW(graph->arena, const Value *, collected),
                           .rows = ARENA_NEW(graph->arena, const Value *, collected)};
    frame->is_unneeded = inner->is_unneeded;
    LIST_EACH(member, frame->members)
        (*member)->value = NULL;
    int64_t must_converge = true;
    bool valid = read_count(&builder);
    if (frame->loop->must_converge)
        valid &=
            evaluate_flag(scope, frame->loop->must_converge, "'must_converge'", &must_converge);
    if (!read_starts(&builder) || !valid)
        return;
    scope->frame = frame;
    check_and_build(&builder, must_converge);
    scope->frame = frame->parent;
}
