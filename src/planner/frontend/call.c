// Binds the arguments of a call to the parameters of a function.
#include "parser/number.h"
#include "planner/frontend/functions/ops.h"
#include "planner/frontend/inlining.h"
#include "planner/frontend/scope.h"

#include <string.h>

const Function *call_function(const Expr *call) {
    static const char *const methods[] = {
        "reshape", "ravel",   "squeeze", "transpose", "swapaxes", "repeat",   "take",
        "conj",    "astype",  "round",   "clip",      "sum",      "prod",     "min",
        "max",     "mean",    "var",     "std",       "any",      "all",      "argmin",
        "argmax",  "argsort", "cumsum",  "cumprod",   "trace",    "diagonal", NULL};
    static const char *const renamed[][2] = {
        {"flatten", "ravel"}, {"conjugate", "conj"}, {"copy", "array"}};
    if (call->kind != EXPR_METHOD || word_index(methods, call->text) >= 0)
        return function_find(call->text);
    for (size_t i = 0; i < COUNT_OF(renamed); i++)
        if (strcmp(call->text, renamed[i][0]) == 0)
            return function_find(renamed[i][1]);
    return NULL;
}

int call_result_count(const Function *function, const Expr *call) {
    if (function->parameters[0].kind != PARAMETER_REST)
        return function_result_count(function);
    int count = 0;
    LIST_EACH(argument, call->children)
        count += (*argument)->kind != EXPR_KEYWORD;
    return count;
}

const Parameter *call_parameter(const Function *function, const Expr *call, int argument) {
    const Expr *expr = expr_child(call, argument);
    int positional = function_positional_count(function);
    int index = argument < positional ? argument : -1;
    if (index < 0 && positional > 0 && function->parameters[positional - 1].kind == PARAMETER_REST)
        index = positional - 1;
    // sum(A, 1) may be MATLAB's, whose axes count from 1, but A.sum(1) can only be NumPy's.
    if (call->kind == EXPR_METHOD && argument == positional &&
        function_parameter_index(function, "axis") == positional)
        index = positional;
    if (expr->kind == EXPR_KEYWORD)
        index = function_parameter_index(function, expr->text);
    return index < 0 ? NULL : &function->parameters[index];
}

// The text of a param that is no number, if the expression names one.
static const char *text_param(const Scope *scope, const Expr *expr) {
    const Symbol *symbol = scope_named_by(scope, expr);
    const Param *param =
        symbol && symbol->kind == SYMBOL_PARAM ? &scope->job->params.items[symbol->index] : NULL;
    // `nan` reads as a number, and is a word as well.
    return param && param->text && (!param->is_number || strcmp(param->text, "nan") == 0)
               ? param->text
               : NULL;
}

bool call_takes_as_word(const Scope *scope, const Parameter *parameter, const Expr *expr) {
    if (!parameter->words)
        return false;
    if (parameter->kind == PARAMETER_WORD || expr->kind == EXPR_STRING)
        return expr->kind == EXPR_NAME || expr->kind == EXPR_STRING || expr->kind == EXPR_NUMBER;
    return expr->kind == EXPR_NAME &&
           (text_param(scope, expr) ||
            (word_index(parameter->words, expr->text) >= 0 && !scope_named_by(scope, expr)));
}

static int find_word(const Parameter *parameter, const char *word) {
    static const char *const python_types[] = {"int", "float", "complex", NULL};
    static const DType meant[] = {DTYPE_INT64, DTYPE_FLOAT64, DTYPE_COMPLEX128};
    if (parameter->words == dtype_names && word_index(python_types, word) >= 0)
        return (int)meant[word_index(python_types, word)];
    const char *letter =
        parameter->letters && strlen(word) == 1 ? strchr(parameter->letters, word[0]) : NULL;
    return letter ? (int)(letter - parameter->letters) : word_index(parameter->words, word);
}

static bool bind_word(Scope *scope, const Parameter *parameter, const Expr *expr,
                      Argument *argument) {
    Diagnostics *diagnostics = scope->graph->diagnostics;
    if (!call_takes_as_word(scope, parameter, expr))
        return graph_fail_at(scope->graph, expr->span, "'%s' must be a word: %s", parameter->name,
                             words_text(parameter->words).chars);
    const char *word = text_param(scope, expr) ? text_param(scope, expr) : expr->text;
    argument->word = find_word(parameter, word);
    if (argument->word >= 0)
        return true;
    diagnostics_error(diagnostics, expr->span, "'%s' cannot be '%s'", parameter->name, word);
    diagnostics_hint_words(diagnostics, word, parameter->words);
    return false;
}

static bool bind_arrays(Scope *scope, const Expr *const *items, int count, Argument *argument) {
    bool valid = true;
    for (int i = 0; i < count; i++) {
        const Value *value = evaluate(scope, items[i]);
        LIST_PUSH(scope->graph->arena, argument->values, value);
        valid &= value != NULL;
    }
    return valid;
}

static bool bind(Scope *scope, const Parameter *parameter, const Expr *expr, Argument *argument) {
    const char *what = arena_format(scope->graph->arena, "'%s'", parameter->name);
    *argument = (Argument){.span = expr->span, .word = -1, .values = argument->values};
    bool defaults_to_none = parameter->default_text && strcmp(parameter->default_text, "None") == 0;
    if (expr->kind == EXPR_NONE && (defaults_to_none || parameter->may_be_none))
        return true;
    argument->present = true;
    if (text_param(scope, expr))
        graph_use_level(scope->graph, scope_named_by(scope, expr)->level);
    if (parameter->kind == PARAMETER_WORD || call_takes_as_word(scope, parameter, expr))
        return bind_word(scope, parameter, expr, argument);
    switch (parameter->kind) {
    case PARAMETER_ARRAYS:
        argument->is_list = expr->kind == EXPR_TUPLE;
        if (argument->is_list)
            return bind_arrays(scope, expr->children.items, expr->children.count, argument);
        return bind_arrays(scope, &expr, 1, argument);
    case PARAMETER_REST:
        return bind_arrays(scope, &expr, 1, argument);
    case PARAMETER_TEXT:
        argument->text = expr->kind == EXPR_STRING ? expr->text : text_param(scope, expr);
        return argument->text ||
               graph_fail_at(scope->graph, expr->span, "%s must be text in quotes", what);
    case PARAMETER_INTEGER:
        argument->integers.rank = evaluate_integer(scope, expr, what, &argument->integer);
        argument->integers.sizes[0] = argument->integer;
        return argument->integers.rank == 1;
    case PARAMETER_INTEGERS:
        return evaluate_integers(scope, expr, what, &argument->integers);
    case PARAMETER_NUMBER:
        return evaluate_constant(scope, expr, what, &argument->number);
    case PARAMETER_FLAG:
        return evaluate_flag(scope, expr, what, &argument->integer);
    default:
        argument->value = parameter->takes_list ? evaluate_list(scope, expr, &argument->values)
                                                : evaluate(scope, expr);
        return argument->value != NULL;
    }
}

static void take_as_scalars(Graph *graph, Argument *argument) {
    argument->value = value_as_scalar(graph, argument->value);
    LIST_EACH(value, argument->values)
        *value = value_as_scalar(graph, *value);
}

static Argument default_argument(Graph *graph, const Parameter *parameter, Span span) {
    Argument argument = {.span = span, .word = -1};
    argument.present = strcmp(parameter->default_text, "None") != 0;
    if (parameter->kind == PARAMETER_WORD) {
        argument.word = word_index(parameter->words, parameter->default_text);
    } else if (number_from_text(parameter->default_text, &argument.number)) {
        argument.integer = argument.number.value.integer;
        argument.integers = shape_vector(argument.integer);
        if (parameter->kind == PARAMETER_ARRAY)
            argument.value = build_constant(graph, argument.number);
    }
    return argument;
}

static void report_unexpected(Graph *graph, const Function *function, const Expr *argument) {
    const char *names[FUNCTION_MAX_PARAMETERS + 1] = {0};
    for (int i = 0; i < function_parameter_count(function); i++)
        names[i] = function->parameters[i].name;
    if (argument->kind == EXPR_KEYWORD) {
        graph_error(graph, argument->focus, "%s has no option '%s'", function->name,
                    argument->text);
        diagnostics_hint_words(graph->diagnostics, argument->text, names);
        return;
    }
    int count = function_positional_count(function);
    graph_error(graph, argument->span, "%s takes %d argument%s by position", function->name, count,
                plural(count));
    if (names[0] && strcmp(names[0], "shape") == 0)
        graph_hint(graph, "a shape has brackets of its own: %s((m, n))", function->name);
    else if (strcmp(function->name, "min") == 0 || strcmp(function->name, "max") == 0)
        graph_hint(graph, "to compare two values, write %simum(a, b); give an axis as axis=...",
                   function->name);
    else if (names[count])
        graph_hint(graph, "give the others by keyword, as in %s=...", names[count]);
}

static bool bind_all(Scope *scope, const Expr *expr, Call *call) {
    Graph *graph = scope->graph;
    const Function *function = call->function;
    bool given[FUNCTION_MAX_PARAMETERS] = {false};
    bool valid = true;
    bool after_keyword = false;
    for (int i = 0; i < expr->children.count; i++) {
        const Expr *argument = expr_child(expr, i);
        bool keyword = argument->kind == EXPR_KEYWORD;
        const Parameter *parameter = call_parameter(function, expr, i);
        if (after_keyword && !keyword)
            return graph_fail_at(graph, argument->span,
                                 "this argument needs a keyword, as it follows one");
        if (!parameter) {
            report_unexpected(graph, function, argument);
            return false;
        }
        ptrdiff_t index = parameter - function->parameters;
        if (given[index] && parameter->kind != PARAMETER_REST)
            return graph_fail_at(graph, argument->focus, "'%s' is given twice", parameter->name);
        given[index] = true;
        after_keyword = keyword;
        valid &= bind(scope, parameter, keyword ? expr_child(argument, 0) : argument,
                      &call->arguments[index]);
        if (parameter->is_scalar)
            take_as_scalars(graph, &call->arguments[index]);
    }
    for (int i = 0; i < function_parameter_count(function); i++) {
        const Parameter *parameter = &function->parameters[i];
        if (!given[i] && !parameter->default_text)
            return graph_fail_at(graph, expr->focus, "%s needs the argument '%s'", function->name,
                                 parameter->name);
        if (!given[i])
            call->arguments[i] = default_argument(graph, parameter, expr->focus);
    }
    return valid;
}

static bool check_result_count(Graph *graph, const Function *function, int count, int wanted) {
    if (count > FUNCTION_MAX_RESULTS)
        return graph_fail(graph, "%s takes at most %d arrays", function->name,
                          FUNCTION_MAX_RESULTS);
    if (wanted == count)
        return true;
    graph_error(graph, graph->span, "%s gives %d result%s, not %d", function->name, count,
                plural(count), wanted);
    Names names = {(const char **)function->results, count};
    if (count > 1)
        graph_hint(graph, "make it a step of its own, '%s: %s(...)'; '_' drops one",
                   names_join(graph->arena, names, ", "), function->name);
    return false;
}

// Only what is computed from weak values alone is weak, so conditions and indices count too. A seed
// does not: random numbers are a constructor's. An integer that comes from an array is an int64.
static bool stays_weak(const Call *call, const Value *result) {
    bool is_integer = value_kind(result) == KIND_INTEGER;
    bool weak = result->weak;
    for (int i = 0; i < function_parameter_count(call->function); i++) {
        const Argument *argument = &call->arguments[i];
        if (argument == call_argument(call, "seed"))
            continue;
        const Value *given = argument->value;
        weak &= !given || (given->weak && !(is_integer && given->shape->rank > 0));
        LIST_EACH(value, argument->values)
            weak &= (*value)->weak && !(is_integer && (*value)->shape->rank > 0);
    }
    return weak || call->function->gives_size;
}

void keep_folded_checks(Scope *scope, int first, const Value *result) {
    Graph *graph = scope->graph;
    if (first == graph->checks.count || !(value_is_empty(result) || value_is_constant(result)) ||
        graph->origin->is_unneeded)
        return;
    for (int i = first; i < graph->checks.count; i++)
        graph->checks.items[i].subject = NULL;
}

bool evaluate_call(Scope *scope, const Expr *expr, const Value **results, int count) {
    Graph *graph = scope->graph;
    if (expr->kind == EXPR_CALL && inlining_function(scope, expr->text))
        return inlining_evaluate(scope, expr, results, count);
    Call call = {.graph = graph, .function = call_function(expr)};
    if (!call.function || !bind_all(scope, expr, &call))
        return false;
    graph->span = expr->focus;
    if (!check_result_count(graph, call.function, call_result_count(call.function, expr), count))
        return false;
    int first_check = graph->checks.count;
    call.results[0] = call.function->build(&call);
    for (int i = 0; i < count; i++)
        if (!call.results[i] || !ops_check_size(graph, call.results[i]->shape))
            return false;
    // A constant such as ones_like(x) has no operand from which to take the level of its shape.
    for (int i = 0;
         value_is_constant(call.results[0]) && i < function_parameter_count(call.function); i++)
        if (call.arguments[i].value)
            graph_use_level(graph, call.arguments[i].value->source->node->level);
    keep_folded_checks(scope, first_check, call.results[0]);
    for (int i = 0; i < count; i++)
        results[i] =
            value_with_weakness(graph, call.results[i], stays_weak(&call, call.results[i]));
    return true;
}
