#include "planner/frontend/inlining.h"

#include "base/numbers.h"

#include <string.h>

typedef struct Substitution {
    Scope *scope;
    InlinedCall *expansion;
    const Expr *arguments[DEFINITION_MAX_PARAMETERS];
    bool used[DEFINITION_MAX_PARAMETERS];
} Substitution;

static int line_of(const Scope *scope, Span span) {
    return source_line(scope->graph->diagnostics->source, span.offset);
}

UserFunction *inlining_function(const Scope *scope, const char *name) {
    return table_get(&scope->functions, name);
}

void inlining_define(Scope *scope) {
    Graph *graph = scope->graph;
    LIST_EACH(definition, scope->job->functions) {
        Name name = definition->name;
        const UserFunction *first = inlining_function(scope, name.text);
        if (first) {
            graph_error(graph, name.span, "'%s' is already a function, on line %d", name.text,
                        line_of(scope, first->definition->name.span));
        } else {
            UserFunction *function =
                ARENA_MAKE(graph->arena, UserFunction, definition, .broken = !definition->body);
            table_put(graph->arena, &scope->functions, name.text, function);
        }
    }
}

static Expr *without_children(Scope *scope, const Expr *expr) {
    Expr *copy = ARENA_COPY(scope->graph->arena, expr, 1);
    memset(&copy->children, 0, sizeof copy->children);
    copy->depth = 1;
    scope->expanded_terms++;
    return copy;
}

static void adopt(Scope *scope, Expr *parent, const Expr *child) {
    LIST_PUSH(scope->graph->arena, parent->children, child);
    parent->depth = (int)larger(parent->depth, child->depth + 1);
}

// A new name for the value of `expr`, which is NULL if there is no call.
static const Expr *name_argument(Substitution *substitution, Name parameter, const Expr *expr) {
    Scope *scope = substitution->scope;
    Arena *arena = scope->graph->arena;
    Name name = {arena_format(arena, "%s#%d", parameter.text, ++scope->expanded_terms),
                 expr ? expr->span : parameter.span};
    Symbol *symbol = ARENA_MAKE(arena, Symbol, .kind = SYMBOL_ARGUMENT, .name = name);
    table_put(arena, &scope->top.symbols, name.text, symbol);
    if (expr)
        LIST_PUSH(arena, substitution->expansion->bindings, ((Binding){symbol, expr}));
    return ARENA_MAKE(arena, Expr, .kind = EXPR_NAME, .span = name.span, .focus = name.span,
                      .text = name.text);
}

// Lists, shapes and slices of shapes are not values, so no name can stand for one.
static bool is_structure(const Expr *expr) {
    if (expr->kind == EXPR_INDEX && expr->children.count == 2 &&
        expr_child(expr, 1)->kind == EXPR_SLICE)
        expr = expr_child(expr, 0);
    return expr->kind == EXPR_TUPLE || expr->kind == EXPR_SLICE ||
           (expr->kind == EXPR_ATTRIBUTE && strcmp(expr->text, "shape") == 0);
}

// What stands for an argument in the body. A bare name stays as it is, since it may be a word.
static const Expr *stand_in(Substitution *substitution, Name parameter, const Expr *expr) {
    if (expr->children.count == 0 && expr->kind != EXPR_CALL)
        return expr;
    if (!is_structure(expr))
        return name_argument(substitution, parameter, expr);
    Expr *copy = without_children(substitution->scope, expr);
    LIST_EACH(child, expr->children)
        adopt(substitution->scope, copy, stand_in(substitution, parameter, *child));
    return copy;
}

// Arguments are copied as well, so that the count of terms bounds the work of every later walk.
static const Expr *copy_tree(Substitution *substitution, const Expr *expr, bool in_body) {
    Scope *scope = substitution->scope;
    int index =
        in_body && expr->kind == EXPR_NAME
            ? definition_parameter_index(substitution->expansion->function->definition, expr->text)
            : -1;
    if (index >= 0) {
        substitution->used[index] = true;
        return copy_tree(substitution, substitution->arguments[index], false);
    }
    Expr *copy = without_children(scope, expr);
    copy->is_global |= in_body;
    for (int i = 0; i < expr->children.count && scope->expanded_terms <= INLINING_MAX_TERMS; i++)
        adopt(scope, copy, copy_tree(substitution, expr_child(expr, i), in_body));
    return copy;
}

static void report_unexpected(Graph *graph, const Definition *definition, const Expr *argument) {
    int count = definition->parameters.count;
    if (argument->kind != EXPR_KEYWORD) {
        graph_error(graph, argument->span, "%s takes %d argument%s", definition->name.text, count,
                    plural(count));
        return;
    }
    const char *names[DEFINITION_MAX_PARAMETERS + 1] = {0};
    for (int i = 0; i < count; i++)
        names[i] = definition->parameters.items[i].text;
    graph_error(graph, argument->focus, "%s has no parameter '%s'", definition->name.text,
                argument->text);
    if (count > 0)
        diagnostics_hint_words(graph->diagnostics, argument->text, names);
}

static bool match_arguments(Graph *graph, const Definition *definition, const Expr *call,
                            const Expr **given) {
    bool after_keyword = false;
    for (int i = 0; i < call->children.count; i++) {
        const Expr *argument = expr_child(call, i);
        bool keyword = argument->kind == EXPR_KEYWORD;
        int index = keyword ? definition_parameter_index(definition, argument->text) : i;
        if (after_keyword && !keyword)
            return graph_fail_at(graph, argument->span,
                                 "this argument needs a keyword, as it follows one");
        if (index < 0 || index >= definition->parameters.count) {
            report_unexpected(graph, definition, argument);
            return false;
        }
        if (given[index])
            return graph_fail_at(graph, argument->focus, "'%s' is given twice", argument->text);
        given[index] = keyword ? expr_child(argument, 0) : argument;
        after_keyword = keyword;
    }
    for (int i = 0; i < definition->parameters.count; i++)
        if (!given[i])
            return graph_fail_at(graph, call->focus, "%s needs the argument '%s'",
                                 definition->name.text, definition->parameters.items[i].text);
    return true;
}

static const char *call_key(const Scope *scope, const Expr *call) {
    return arena_format(scope->graph->arena, "%p", (const void *)call);
}

InlinedCall *inlining_expand(Scope *scope, UserFunction *function, const Expr *call) {
    Graph *graph = scope->graph;
    const Definition *definition = function->definition;
    const Expr *given[DEFINITION_MAX_PARAMETERS] = {0};
    if (function->broken || scope->expanded_terms > INLINING_MAX_TERMS ||
        (call && !match_arguments(graph, definition, call, given)))
        return NULL;
    InlinedCall *expansion =
        ARENA_MAKE(graph->arena, InlinedCall, .function = function, .call = call);
    Substitution substitution = {scope, expansion};
    for (int i = 0; i < definition->parameters.count; i++) {
        Name parameter = definition->parameters.items[i];
        substitution.arguments[i] = given[i] ? stand_in(&substitution, parameter, given[i])
                                             : name_argument(&substitution, parameter, NULL);
    }
    expansion->body = copy_tree(&substitution, definition->body, true);
    if (scope->expanded_terms > INLINING_MAX_TERMS) {
        definition_report_too_many_terms(graph->diagnostics,
                                         call ? call->focus : definition->name.span);
        return NULL;
    }
    for (int i = 0; i < definition->parameters.count; i++)
        if (!substitution.used[i])
            LIST_PUSH(graph->arena, expansion->bindings,
                      ((Binding){NULL, substitution.arguments[i]}));
    if (call)
        table_put(graph->arena, &scope->expansions, call_key(scope, call), expansion);
    return expansion;
}

static void report_recursion(Scope *scope, const InlinedCall *closing) {
    Diagnostics *diagnostics = scope->graph->diagnostics;
    const char *path = closing->function->definition->name.text;
    const InlinedCall *link = closing;
    do {
        link = link->caller;
        path = arena_format(diagnostics->arena, "%s -> %s", link->function->definition->name.text,
                            path);
    } while (link->function != closing->function);
    diagnostics_error(diagnostics, closing->call->focus, "functions form a cycle: %s", path);
    diagnostics_hint(diagnostics, "functions are inlined, so none can call itself");
}

bool inlining_enter(Scope *scope, InlinedCall *expansion) {
    Graph *graph = scope->graph;
    expansion->caller = scope->expansion;
    expansion->depth = expansion->body->depth + (expansion->caller ? expansion->caller->depth : 0);
    expansion->earlier_diagnostics = graph->diagnostics->list.count;
    for (const InlinedCall *caller = expansion->caller; caller; caller = caller->caller) {
        if (caller->function == expansion->function) {
            report_recursion(scope, expansion);
            return false;
        }
    }
    if (expansion->depth > INLINING_MAX_DEPTH) {
        definition_report_too_deep(graph->diagnostics,
                                   expansion->call ? expansion->call->focus
                                                   : expansion->function->definition->name.span);
        return false;
    }
    scope->expansion = expansion;
    return true;
}

// Only the outermost call is named: the caret is in the innermost body already.
void inlining_leave(Scope *scope) {
    Diagnostics *diagnostics = scope->graph->diagnostics;
    const InlinedCall *expansion = scope->expansion;
    const Expr *call = expansion->call;
    scope->expansion = expansion->caller;
    if (expansion->caller || !call)
        return;
    for (int i = expansion->earlier_diagnostics; i < diagnostics->list.count; i++) {
        Diagnostic *diagnostic = &diagnostics->list.items[i];
        diagnostic->message =
            arena_format(diagnostics->arena, "%s (in the call of %s on line %d)",
                         diagnostic->message, call->text, line_of(scope, call->focus));
    }
}

static bool evaluate_body(Scope *scope, const InlinedCall *expansion, const Value **results,
                          int count) {
    if (expansion->body->kind == EXPR_CALL)
        return evaluate_call(scope, expansion->body, results, count);
    if (count != 1)
        return graph_fail_at(scope->graph, expansion->call->focus, "%s gives 1 result, not %d",
                             expansion->call->text, count);
    results[0] = evaluate(scope, expansion->body);
    return results[0] != NULL;
}

bool inlining_evaluate(Scope *scope, const Expr *call, const Value **results, int count) {
    InlinedCall *expansion = table_get(&scope->expansions, call_key(scope, call));
    if (!expansion || expansion->function->broken)
        return false;
    bool valid = true;
    LIST_EACH(binding, expansion->bindings) {
        if (binding->symbol) {
            binding->symbol->value = evaluate(scope, binding->expr);
            binding->symbol->level = scope->graph->level;
            valid &= binding->symbol->value != NULL;
        }
    }
    if (!valid || !inlining_enter(scope, expansion))
        return false;
    valid = evaluate_body(scope, expansion, results, count);
    inlining_leave(scope);
    return valid;
}
