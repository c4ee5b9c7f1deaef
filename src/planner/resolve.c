// Defines the job's names, finds what each step depends on, and orders the steps.
#include "base/nearest.h"
#include "planner/inlining.h"
#include "planner/scope.h"

#include <string.h>

// Looking for the nearest name costs a pass over all of them.
enum { MAX_SUGGESTIONS = 100, MAX_CYCLE_SHOWN = 24 };

typedef struct Reference {
    int step;
    Name name;
} Reference;

typedef LIST(Reference) References;

static void define(Scope *scope, SymbolKind kind, Name name, int index) {
    static const char *const kinds[] = {"a param", "an input", "a step"};
    Graph *graph = scope->graph;
    const Symbol *first = table_get(&scope->symbols, name.text);
    if (first) {
        diagnostics_error(
            graph->diagnostics, name.span, "'%s' is already %s, on line %d", name.text,
            kinds[first->kind],
            source_position(graph->diagnostics->source, first->name.span.offset).line);
        return;
    }
    Symbol *symbol = ARENA_NEW(graph->arena, Symbol, 1);
    *symbol = (Symbol){.kind = kind, .name = name, .index = index};
    table_put(graph->arena, &scope->symbols, name.text, symbol);
}

static void define_all(Scope *scope) {
    const Job *job = scope->job;
    for (int i = 0; i < job->params.count; i++)
        define(scope, SYMBOL_PARAM, job->params.items[i].name, i);
    for (int i = 0; i < job->inputs.count; i++)
        define(scope, SYMBOL_INPUT, job->inputs.items[i].name, i);
    for (int i = 0; i < job->steps.count; i++)
        LIST_EACH(name, job->steps.items[i].names)
            if (strcmp(name->text, "_") != 0)
                define(scope, SYMBOL_STEP, *name, i);
}

Symbol *scope_definition(const Scope *scope, Name name) {
    Symbol *symbol = table_get(&scope->symbols, name.text);
    return symbol && symbol->name.text == name.text ? symbol : NULL;
}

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
    LIST_EACH(step, job->steps)
        LIST_EACH(name, step->names)
            nearest_offer(&nearest, name->text);
    return nearest.best;
}

static void refer(Scope *scope, Name name, References *references) {
    Diagnostics *diagnostics = scope->graph->diagnostics;
    const Symbol *symbol = table_get(&scope->symbols, name.text);
    if (symbol) {
        if (symbol->kind == SYMBOL_STEP)
            LIST_PUSH(diagnostics->arena, *references, ((Reference){symbol->index, name}));
        return;
    }
    diagnostics_error(diagnostics, name.span, "unknown name '%s'", name.text);
    const char *nearest = diagnostics_error_count(diagnostics) <= MAX_SUGGESTIONS
                              ? nearest_name(scope, name.text)
                              : NULL;
    if (function_find(name.text) || inlining_function(scope, name.text))
        diagnostics_hint(diagnostics, "it is a function; call it as %s(...)", name.text);
    else if (nearest)
        diagnostics_hint(diagnostics, "did you mean '%s'?", nearest);
}

static const char *nearest_function(const Scope *scope, const char *typed) {
    Nearest nearest = {.typed = typed};
    const char *built_in = function_nearest(typed);
    if (diagnostics_error_count(scope->graph->diagnostics) <= MAX_SUGGESTIONS)
        LIST_EACH(definition, scope->job->functions)
            nearest_offer(&nearest, definition->name.text);
    if (built_in)
        nearest_offer(&nearest, built_in);
    return nearest.best;
}

static void report_unknown_function(Scope *scope, const Expr *call) {
    Diagnostics *diagnostics = scope->graph->diagnostics;
    diagnostics_error(diagnostics, call->focus, "unknown function '%s'", call->text);
    const char *nearest = nearest_function(scope, call->text);
    if (table_get(&scope->symbols, call->text))
        diagnostics_hint(diagnostics, "to index, write %s[0, 1]: square brackets, from 0",
                         call->text);
    else if (nearest)
        diagnostics_hint(diagnostics, "did you mean '%s'?", nearest);
}

static void collect(Scope *scope, const Expr *expr, References *references);

static void collect_inlined(Scope *scope, UserFunction *function, const Expr *call,
                            References *references) {
    const Diagnostics *diagnostics = scope->graph->diagnostics;
    Expansion *expansion = inlining_expand(scope, function, call);
    if (!expansion)
        return;
    LIST_EACH(binding, expansion->bindings)
        collect(scope, binding->expr, references);
    int earlier_errors = diagnostics_error_count(diagnostics);
    if (inlining_enter(scope, expansion)) {
        collect(scope, expansion->body, references);
        inlining_leave(scope);
    }
    function->broken |= diagnostics_error_count(diagnostics) > earlier_errors;
}

static void collect_call(Scope *scope, const Expr *call, References *references) {
    const Function *function = function_find(call->text);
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
            collect(scope, given, references);
    }
}

static bool is_python_module(const Scope *scope, const Expr *expr) {
    static const char *const modules[] = {"np",    "numpy", "jnp",    "cp",
                                          "scipy", "torch", "linalg", NULL};
    while (expr->kind == EXPR_ATTRIBUTE)
        expr = expr_child(expr, 0);
    return expr->kind == EXPR_NAME && word_index(modules, expr->text) >= 0 &&
           !table_get(&scope->symbols, expr->text);
}

static void collect(Scope *scope, const Expr *expr, References *references) {
    if (expr->kind == EXPR_NAME) {
        refer(scope, (Name){expr->text, expr->focus}, references);
    } else if (expr->kind == EXPR_CALL && inlining_function(scope, expr->text)) {
        collect_inlined(scope, inlining_function(scope, expr->text), expr, references);
    } else if (expr->kind == EXPR_CALL) {
        collect_call(scope, expr, references);
    } else if ((expr->kind == EXPR_METHOD || expr->kind == EXPR_ATTRIBUTE) &&
               is_python_module(scope, expr_child(expr, 0))) {
        diagnostics_error(scope->graph->diagnostics, expr_child(expr, 0)->span,
                          "lapipe has no modules");
        diagnostics_hint(scope->graph->diagnostics, "write just %s", expr->text);
    } else {
        LIST_EACH(child, expr->children)
            if ((*child)->kind != EXPR_KEYWORD)
                collect(scope, *child, references);
    }
}

// A depth-first search with its own stack, since a chain of steps may be very long.
typedef struct Search {
    Scope *scope;
    References *references; // by step
    int *visited;           // by step: how many of its references have been followed, plus one
    bool *finished;
    References path;
} Search;

static void report_cycle(Search *search, Reference closing) {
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

static void enter(Search *search, Reference reference) {
    if (search->finished[reference.step])
        return;
    if (search->path.count > 0 && search->visited[reference.step]) {
        report_cycle(search, reference);
        return;
    }
    search->visited[reference.step] = 1;
    LIST_PUSH(search->scope->graph->arena, search->path, reference);
}

static void order_from(Search *search, int root) {
    for (enter(search, (Reference){.step = root}); search->path.count > 0;) {
        int step = search->path.items[search->path.count - 1].step;
        const References *references = &search->references[step];
        if (search->visited[step] <= references->count) {
            enter(search, references->items[search->visited[step]++ - 1]);
            continue;
        }
        search->finished[step] = true;
        search->path.count--;
        LIST_PUSH(search->scope->graph->arena, search->scope->step_order, step);
    }
}

static void mark_needed(Scope *scope, const References *by_step) {
    References roots = {0};
    LIST_EACH(assertion, scope->job->assertions)
        collect(scope, assertion->expr, &roots);
    LIST_EACH(saved, scope->job->saved)
        collect(scope, saved->expr, &roots);
    LIST_EACH(root, roots)
        scope->step_is_needed[root->step] = true;
    for (int i = scope->step_order.count - 1; i >= 0; i--) {
        int step = scope->step_order.items[i];
        LIST_EACH(reference, by_step[step])
            scope->step_is_needed[reference->step] |= scope->step_is_needed[step];
    }
}

// Each by itself, so that one that is never called is checked too.
static void check_functions(Scope *scope) {
    References unused = {0};
    LIST_EACH(definition, scope->job->functions) {
        UserFunction *function = inlining_function(scope, definition->name.text);
        if (function && function->definition == definition)
            collect_inlined(scope, function, NULL, &unused);
    }
}

void resolve_names(Scope *scope) {
    Arena *arena = scope->graph->arena;
    size_t count = (size_t)scope->job->steps.count;
    Search search = {.scope = scope,
                     .references = ARENA_NEW(arena, References, count),
                     .visited = ARENA_NEW(arena, int, count),
                     .finished = ARENA_NEW(arena, bool, count)};
    scope->step_is_needed = ARENA_NEW(arena, bool, count);
    define_all(scope);
    inlining_define(scope);
    check_functions(scope);
    for (size_t i = 0; i < count; i++) {
        const Step *step = &scope->job->steps.items[i];
        LIST_EACH(name, step->after)
            refer(scope, *name, &search.references[i]);
        if (step->expr)
            collect(scope, step->expr, &search.references[i]);
    }
    for (size_t i = 0; i < count; i++)
        order_from(&search, (int)i);
    mark_needed(scope, search.references);
}

void resolve_warn_of_unneeded(Scope *scope) {
    for (int i = 0; i < scope->job->steps.count; i++) {
        Name key = scope->job->steps.items[i].key;
        if (!scope->step_is_needed[i])
            diagnostics_warning(scope->graph->diagnostics, key.span,
                                "step '%s' is not run: nothing saved or asserted needs it",
                                key.text);
    }
}
