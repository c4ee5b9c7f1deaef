// Finds what each step depends on, and orders the steps.
#include "base/nearest.h"
#include "parser/foreign.h"
#include "planner/frontend/inlining.h"
#include "planner/frontend/scope.h"

#include <string.h>

enum { MAX_CYCLE_SHOWN = 24 };

typedef struct Reference {
    int step;
    Name name;
    bool is_on_a_side; // of a conditional
} Reference;

typedef struct References {
    LIST(Reference) list;
} References;

static const char *nearest_name(const Scope *scope, const char *typed) {
    const Job *job = scope->job;
    Nearest nearest = {.typed = typed};
    if (scope->expansion)
        LIST_EACH(parameter, scope->expansion->function->definition->parameters)
            nearest_offer(&nearest, parameter->text);
    LIST_EACH(input, job->inputs)
        nearest_offer(&nearest, input->name.text);
    LIST_EACH(param, job->params)
        nearest_offer(&nearest, param->name.text);
    for (const Frame *frame = scope->frame; frame; frame = frame->parent) {
        LIST_EACH(step, frame->steps)
            LIST_EACH(name, step->names)
                nearest_offer(&nearest, name->text);
        for (int i = 0; frame->loop && i < frame->loop->start.count; i++)
            nearest_offer(&nearest, frame->loop->start.items[i].name.text);
    }
    return nearest.best;
}

// The loop among the current frame's steps that has such a member.
static const char *loop_with_member(const Scope *scope, const char *name) {
    const Frame *frame = scope->frame;
    for (int i = 0; i < frame->steps.count; i++)
        if (frame->uses[i].loop && table_get(&frame->uses[i].loop->members_by_name, name))
            return frame->steps.items[i].key.text;
    return NULL;
}

static void report_unknown_name(Scope *scope, Name name) {
    Diagnostics *diagnostics = scope->graph->diagnostics;
    diagnostics_error(diagnostics, name.span, "unknown name '%s'", name.text);
    if (diagnostics_error_count(diagnostics) > DIAGNOSTICS_MAX_SUGGESTIONS)
        return;
    const char *nearest = nearest_name(scope, name.text);
    const char *dot = strchr(name.text, '.');
    const char *loop = scope->expansion ? NULL : loop_with_member(scope, name.text);
    if (dot)
        diagnostics_hint(diagnostics, "'after' names a whole loop: %.*s", (int)(dot - name.text),
                         name.text);
    else if (loop)
        diagnostics_hint(diagnostics,
                         "after the loop it is %s.%s; 'start' and 'count' cannot use it", loop,
                         name.text);
    else if (function_find(name.text) || inlining_function(scope, name.text))
        diagnostics_hint(diagnostics, "it is a function; call it as %s(...)", name.text);
    else if (scope->expansion && scope_find(scope, name.text))
        diagnostics_hint(diagnostics,
                         "a function does not see a loop's names; pass it as an argument");
    else if (!diagnostics_hint_if(diagnostics, foreign_constant_hint(name.text)) && nearest)
        diagnostics_hint(diagnostics, "did you mean '%s'?", nearest);
}

// A use within a loop counts as a use by the loop's own step.
static void refer(Scope *scope, const Symbol *symbol, Name name) {
    if (!symbol)
        report_unknown_name(scope, name);
    else if (symbol->kind == SYMBOL_STEP)
        LIST_PUSH(scope->graph->arena, symbol->frame->references->list,
                  ((Reference){symbol->index, {symbol->name.text, name.span}, scope->sides > 0}));
}

static void refer_to_next(Scope *scope, const Expr *expr) {
    const Symbol *symbol = scope_named_by(scope, expr);
    if (symbol)
        refer(scope, symbol, (Name){expr->text, expr->span});
    else
        graph_error(scope->graph, expr->focus,
                    "there is no next.%s: '%s' is not in the loop's 'start'", expr->text,
                    expr->text);
}

static void hint_function(const Scope *scope, const char *typed) {
    Diagnostics *diagnostics = scope->graph->diagnostics;
    if (diagnostics_error_count(diagnostics) > DIAGNOSTICS_MAX_SUGGESTIONS)
        return;
    Nearest nearest = {.typed = typed};
    LIST_EACH(definition, scope->job->functions)
        nearest_offer(&nearest, definition->name.text);
    Label hint = function_hint(nearest);
    diagnostics_hint_if(diagnostics, hint.chars[0] ? hint.chars : NULL);
}

static void report_unknown_function(Scope *scope, const Expr *call) {
    Diagnostics *diagnostics = scope->graph->diagnostics;
    diagnostics_error(diagnostics, call->focus, "unknown function '%s'", call->text);
    if (scope_find(scope, call->text))
        diagnostics_hint(diagnostics, "to index, write %s[0, 1]: square brackets, from 0",
                         call->text);
    else
        hint_function(scope, call->text);
}

// For `np.NAME` and the like.
static void report_module(const Scope *scope, const Expr *member) {
    Diagnostics *diagnostics = scope->graph->diagnostics;
    diagnostics_error(diagnostics, expr_child(member, 0)->span, "lapipe has no modules");
    if (function_find(member->text) || expr_is_reserved(member->text))
        diagnostics_hint(diagnostics, "write just %s", member->text);
    else if (!diagnostics_hint_if(diagnostics, foreign_constant_hint(member->text)))
        hint_function(scope, member->text);
}

static void collect(Scope *scope, const Expr *expr);

static void collect_inlined(Scope *scope, UserFunction *function, const Expr *call) {
    const Diagnostics *diagnostics = scope->graph->diagnostics;
    InlinedCall *expansion = inlining_expand(scope, function, call);
    if (!expansion)
        return;
    LIST_EACH(binding, expansion->bindings)
        collect(scope, binding->expr);
    int earlier_errors = diagnostics_error_count(diagnostics);
    if (inlining_enter(scope, expansion)) {
        collect(scope, expansion->body);
        inlining_leave(scope);
    }
    function->broken |= diagnostics_error_count(diagnostics) > earlier_errors;
}

static void collect_call(Scope *scope, const Expr *call) {
    const Function *function = call_function(call);
    if (!function)
        report_unknown_function(scope, call);
    for (int i = 0; i < call->children.count; i++) {
        const Expr *argument = expr_child(call, i);
        const Expr *given = argument->kind == EXPR_KEYWORD ? expr_child(argument, 0) : argument;
        const Parameter *parameter = function ? call_parameter(function, call, i) : NULL;
        // Where the parameter is not known, a bare name may well be a word.
        bool word = parameter ? call_takes_as_word(scope, parameter, given)
                              : given->kind == EXPR_NAME && (function || given != argument);
        if (!word)
            collect(scope, given);
    }
}

static bool is_python_module(const Scope *scope, const Expr *expr) {
    static const char *const modules[] = {"np", "numpy", "jnp", "cp",   "scipy", "torch", "linalg",
                                          "la", "sp",    "jax", "cupy", "math",  NULL};
    while (expr->kind == EXPR_ATTRIBUTE)
        expr = expr_child(expr, 0);
    return expr->kind == EXPR_NAME && word_index(modules, expr->text) >= 0 &&
           !scope_named_by(scope, expr);
}

// For `add.outer(a, b)` and the like.
static bool is_ufunc_method(const Scope *scope, const Expr *expr) {
    return expr->kind == EXPR_METHOD && expr_child(expr, 0)->kind == EXPR_NAME &&
           !scope_named_by(scope, expr_child(expr, 0)) && foreign_ufunc_hint(expr->text);
}

static void collect(Scope *scope, const Expr *expr) {
    if (expr->kind == EXPR_NAME) {
        refer(scope, scope_named_by(scope, expr), (Name){expr->text, expr->focus});
    } else if (scope_is_next(scope, expr)) {
        refer_to_next(scope, expr);
    } else if (expr->kind == EXPR_CALL && inlining_function(scope, expr->text)) {
        collect_inlined(scope, inlining_function(scope, expr->text), expr);
    } else if ((expr->kind == EXPR_METHOD || expr->kind == EXPR_ATTRIBUTE) &&
               is_python_module(scope, expr_child(expr, 0))) {
        report_module(scope, expr);
    } else if (is_ufunc_method(scope, expr)) {
        graph_error(scope->graph, expr->focus, "lapipe has no %s.%s", expr_child(expr, 0)->text,
                    expr->text);
        graph_hint(scope->graph, "%s", foreign_ufunc_hint(expr->text));
    } else if (expr->kind == EXPR_CALL || expr_is_function_method(expr)) {
        collect_call(scope, expr);
    } else if (expr->kind == EXPR_CONDITIONAL) {
        for (int i = 0; i < expr->children.count; i++) {
            scope->sides += i != 1;
            collect(scope, expr_child(expr, i));
            scope->sides -= i != 1;
        }
    } else {
        LIST_EACH(child, expr->children)
            if ((*child)->kind != EXPR_KEYWORD)
                collect(scope, *child);
    }
}

// A depth-first search with its own stack, since a chain of steps may be very long.
typedef struct StepSearch {
    Scope *scope;
    References *references; // by step
    int *visited;           // by step: how many of its references have been followed, plus one
    bool *finished;
    LIST(Reference) path;
} StepSearch;

static void report_cycle(StepSearch *search, Reference closing) {
    Diagnostics *diagnostics = search->scope->graph->diagnostics;
    int first = search->path.count - 1;
    while (search->path.items[first].step != closing.step &&
           diagnostics_error_count(diagnostics) < DIAGNOSTICS_MAX)
        first--;
    const char *path = closing.name.text;
    for (int i = first + 1; i < search->path.count && i <= first + MAX_CYCLE_SHOWN; i++)
        path = arena_format(diagnostics->arena, "%s -> %s", path,
                            i == first + MAX_CYCLE_SHOWN ? "..." : search->path.items[i].name.text);
    diagnostics_error(diagnostics, closing.name.span, "steps form a cycle: %s -> %s", path,
                      closing.name.text);
    if (first == search->path.count - 1)
        diagnostics_hint(diagnostics, "values never change; give the new one a name of its own");
}

static void enter(StepSearch *search, Reference reference) {
    if (search->finished[reference.step])
        return;
    if (search->path.count > 0 && search->visited[reference.step]) {
        report_cycle(search, reference);
        return;
    }
    search->visited[reference.step] = 1;
    LIST_PUSH(search->scope->graph->arena, search->path, reference);
}

static void order_from(StepSearch *search, int root) {
    for (enter(search, (Reference){.step = root}); search->path.count > 0;) {
        int step = search->path.items[search->path.count - 1].step;
        const References *references = &search->references[step];
        if (search->visited[step] <= references->list.count) {
            enter(search, references->list.items[search->visited[step]++ - 1]);
            continue;
        }
        search->finished[step] = true;
        search->path.count--;
        LIST_PUSH(search->scope->graph->arena, search->scope->frame->order, step);
    }
}

static void collect_formulas(Scope *scope, const Formulas *formulas) {
    LIST_EACH(formula, *formulas)
        if (formula->expr)
            collect(scope, formula->expr);
}

static void resolve_frame(Scope *scope);

static void collect_loop(Scope *scope, Frame *frame) {
    collect_formulas(scope, &frame->loop->start);
    collect(scope, frame->loop->count);
    if (frame->loop->must_converge)
        collect(scope, frame->loop->must_converge);
    scope->frame = frame;
    resolve_frame(scope);
    scope->frame = frame->parent;
}

// By step, whether the roots need it; with `always`, whichever side each conditional takes.
static bool *reach(const StepSearch *search, const References *roots, bool always) {
    const Frame *frame = search->scope->frame;
    bool *reached = ARENA_NEW(search->scope->graph->arena, bool, frame->steps.count);
    LIST_EACH(root, roots->list)
        reached[root->step] |= !(always && root->is_on_a_side);
    for (int i = frame->order.count - 1; i >= 0; i--) {
        int step = frame->order.items[i];
        LIST_EACH(reference, search->references[step].list)
            reached[reference->step] |= reached[step] && !(always && reference->is_on_a_side);
    }
    return reached;
}

static void mark_tested(const StepSearch *search) {
    Frame *frame = search->scope->frame;
    Diagnostics *diagnostics = search->scope->graph->diagnostics;
    collect(search->scope, frame->loop->until);
    const bool *tested = reach(search, frame->references, false);
    const bool *always = reach(search, frame->references, true);
    bool reported = false;
    for (int i = 0; i < frame->steps.count; i++) {
        frame->uses[i].is_tested = tested[i];
        frame->uses[i].is_always_tested = always[i];
        if (!tested[i] || i < frame->loop->steps.count || reported)
            continue;
        diagnostics_error(diagnostics, frame->loop->until->span, "'until' cannot depend on %s",
                          frame->steps.items[i].key.text);
        diagnostics_hint(diagnostics,
                         "it is tested before each iteration, on the state as it is then");
        reported = true;
    }
}

static void collect_roots(const StepSearch *search) {
    Scope *scope = search->scope;
    const Frame *frame = scope->frame;
    if (!frame->loop) {
        LIST_EACH(assertion, scope->job->assertions)
            collect(scope, assertion->expr);
        LIST_EACH(saved, scope->job->saved)
            collect(scope, saved->expr);
        return;
    }
    if (frame->loop->until)
        mark_tested(search);
    collect_formulas(scope, &frame->loop->collect);
    for (int i = frame->loop->steps.count; i < frame->steps.count; i++)
        LIST_PUSH(scope->graph->arena, frame->references->list, ((Reference){.step = i}));
}

static void resolve_frame(Scope *scope) {
    Arena *arena = scope->graph->arena;
    Frame *frame = scope->frame;
    size_t count = (size_t)frame->steps.count;
    StepSearch search = {.scope = scope,
                         .references = ARENA_NEW(arena, References, count + 1),
                         .visited = ARENA_NEW(arena, int, count),
                         .finished = ARENA_NEW(arena, bool, count)};
    for (size_t i = 0; i < count; i++) {
        const Step *step = &frame->steps.items[i];
        frame->references = &search.references[i];
        LIST_EACH(name, step->after)
            refer(scope, scope_find(scope, name->text), *name);
        if (step->expr)
            collect(scope, step->expr);
        if (frame->uses[i].loop)
            collect_loop(scope, frame->uses[i].loop);
    }
    for (size_t i = 0; i < count; i++)
        order_from(&search, (int)i);
    frame->references = &search.references[count];
    collect_roots(&search);
    const bool *needed = reach(&search, frame->references, false);
    for (size_t i = 0; i < count; i++)
        frame->uses[i].is_needed = needed[i];
}

// Each by itself, so that one that is never called is checked too.
static void check_functions(Scope *scope) {
    scope->top.references = ARENA_NEW(scope->graph->arena, References, 1);
    LIST_EACH(definition, scope->job->functions) {
        UserFunction *function = inlining_function(scope, definition->name.text);
        if (function && function->definition == definition)
            collect_inlined(scope, function, NULL);
    }
}

void resolve_names(Scope *scope) {
    const Job *job = scope->job;
    scope->top = (Frame){.path = "", .steps = job->steps};
    scope->frame = &scope->top;
    for (int i = 0; i < job->params.count; i++)
        scope_define(scope, SYMBOL_PARAM, job->params.items[i].name, i);
    for (int i = 0; i < job->inputs.count; i++)
        scope_define(scope, SYMBOL_INPUT, job->inputs.items[i].name, i);
    scope_define_steps(scope);
    inlining_define(scope);
    check_functions(scope);
    resolve_frame(scope);
}

void resolve_warn_of_unneeded(Graph *graph, const Frame *frame) {
    for (int i = 0; i < frame->steps.count; i++) {
        Name key = frame->steps.items[i].key;
        if (!frame->uses[i].is_needed)
            diagnostics_warning(
                graph->diagnostics, key.span, "step '%s%s' is not run: nothing %s needs it",
                frame->path, key.text,
                frame->loop ? "in 'next', 'until' or 'collect'" : "saved or asserted");
        else if (frame->uses[i].loop)
            resolve_warn_of_unneeded(graph, frame->uses[i].loop);
    }
}
