// The job's own functions: `rms(x): sqrt(mean(x * x))`.
#include "parser/schema.h"

#include <string.h>

static bool read_parameter(Schema *schema, Definition *definition, const Expr *expr) {
    Diagnostics *diagnostics = schema->diagnostics;
    if (expr->kind != EXPR_NAME)
        return diagnostics_fail(diagnostics, expr->span, "a parameter is just a name%s",
                                expr->kind == EXPR_KEYWORD ? ", with no default" : "");
    if (definition_parameter_index(definition, expr->text) >= 0)
        return diagnostics_fail(diagnostics, expr->span, "parameter '%s' is named twice",
                                expr->text);
    if (definition->parameters.count == DEFINITION_MAX_PARAMETERS)
        return diagnostics_fail(diagnostics, expr->span, "a function has at most %d parameters",
                                DEFINITION_MAX_PARAMETERS);
    LIST_PUSH(schema->arena, definition->parameters, ((Name){expr->text, expr->span}));
    return true;
}

static void read_function(Schema *schema, const YamlNode *key, const YamlNode *body) {
    // A heading has the syntax of a call.
    const Expr *heading = expr_parse(schema->diagnostics, key);
    if (!heading)
        return;
    if (heading->kind != EXPR_CALL) {
        schema_error(schema, key->span, "a function needs a name and its parameters");
        schema_hint(schema, "as in rms(x): sqrt(mean(x * x))");
        return;
    }
    Definition definition = {.name = {heading->text, heading->focus}};
    if (LIST_ALL(parameter, heading->children, read_parameter(schema, &definition, *parameter)))
        definition.body = schema_expression(
            schema, body, arena_format(schema->arena, "function '%s'", heading->text));
    LIST_PUSH(schema->arena, schema->job->functions, definition);
}

void schema_read_functions(Schema *schema, const YamlNode *functions) {
    LIST_EACH(entry, functions->entries)
        read_function(schema, entry->key, entry->value);
}

int definition_parameter_index(const Definition *definition, const char *name) {
    for (int i = 0; i < definition->parameters.count; i++)
        if (strcmp(definition->parameters.items[i].text, name) == 0)
            return i;
    return -1;
}

void definition_report_too_deep(Diagnostics *diagnostics, Span span) {
    diagnostics_error(diagnostics, span,
                      "functions and their expressions nest more than %d deep, the limit",
                      INLINING_MAX_DEPTH);
}

void definition_report_too_many_terms(Diagnostics *diagnostics, Span span) {
    diagnostics_error(diagnostics, span,
                      "the job's functions expand to more than %d terms, the limit",
                      INLINING_MAX_TERMS);
    diagnostics_hint(diagnostics, "each call is replaced by a copy of the body");
}
