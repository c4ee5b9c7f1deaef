// The fewest terms that inlining the job's functions can make, counted on the YAML. A job that is
// certain to pass the limit is thus refused before its trees take any memory. The planner counts
// exactly, with the arguments.
#include "parser/lexer.h"
#include "parser/schema.h"

#include <string.h>

typedef struct Callee {
    const YamlNode *body;
    bool is_counted;
    double terms;
} Callee;

typedef struct TermCounter {
    Diagnostics *diagnostics;
    Arena *arena, *scratch;
    Table callees; // by name
    double terms;
    bool is_too_deep;
} TermCounter;

static double terms_of(TermCounter *counter, Callee *callee, int depth);

static const char *leading_name(Arena *arena, const char *text) {
    return arena_substring(arena, text, lexer_name_length(text));
}

// Those of the functions that the text calls. A name after a dot is a method's.
static double called_terms(TermCounter *counter, const char *text, int depth) {
    double terms = 0;
    for (const char *at = text; *at && !strchr("#'\"", *at);) {
        size_t length = lexer_name_length(at);
        if (length > 0 && at[length] == '(' && (at == text || at[-1] != '.')) {
            Callee *callee = table_get(&counter->callees, leading_name(counter->scratch, at));
            terms += callee ? terms_of(counter, callee, depth + 1) : 0;
        }
        at += length > 0 ? length : 1;
    }
    return terms;
}

static int count_terms(const Expr *expr) {
    int terms = 1;
    LIST_EACH(child, expr->children)
        terms += count_terms(*child);
    return terms;
}

// A cycle adds nothing here: the front end reports it.
static double terms_of(TermCounter *counter, Callee *callee, int depth) {
    counter->is_too_deep |= depth > INLINING_MAX_DEPTH;
    if (callee->is_counted || counter->is_too_deep)
        return callee->terms;
    callee->is_counted = true;
    Diagnostics discarded = {counter->scratch, counter->diagnostics->source};
    const Expr *body = expr_parse(&discarded, callee->body);
    int own = body ? count_terms(body) : 0;
    arena_reset(counter->scratch);
    callee->terms = own > 0 ? own + called_terms(counter, callee->body->text, depth) : 0;
    return callee->terms;
}

static bool add_terms(TermCounter *counter, double terms, Span span) {
    counter->terms += terms;
    arena_reset(counter->scratch);
    if (counter->is_too_deep)
        definition_report_too_deep(counter->diagnostics, span);
    else if (counter->terms > INLINING_MAX_TERMS)
        definition_report_too_many_terms(counter->diagnostics, span);
    return !counter->is_too_deep && counter->terms <= INLINING_MAX_TERMS;
}

static bool add_calls(TermCounter *counter, const YamlNode *node) {
    if (!node)
        return true;
    if (node->kind == YAML_SCALAR)
        return add_terms(counter, called_terms(counter, node->text, 0), node->span);
    return LIST_ALL(entry, node->entries, add_calls(counter, entry->value));
}

// Each is expanded once by itself, for a check of its names.
static bool add_functions(TermCounter *counter, const YamlNode *functions) {
    Callee *callees = ARENA_NEW(counter->arena, Callee, functions->entries.count);
    for (int i = 0; i < functions->entries.count; i++) {
        const YamlNode *body = functions->entries.items[i].value;
        callees[i] = (Callee){body, .is_counted = body->kind != YAML_SCALAR};
        table_put(counter->arena, &counter->callees,
                  leading_name(counter->arena, functions->entries.items[i].key->text), &callees[i]);
    }
    for (int i = 0; i < functions->entries.count; i++)
        if (!add_terms(counter, terms_of(counter, &callees[i], 0),
                       functions->entries.items[i].key->span))
            return false;
    return true;
}

bool schema_check_expansion(Schema *schema, const YamlNode *functions,
                            const YamlNode *const *sections, int count) {
    Arena *arena = arena_nested(schema->arena);
    TermCounter counter = {schema->diagnostics, arena, arena_nested(arena)};
    bool fits = add_functions(&counter, functions);
    for (int i = 0; fits && i < count; i++)
        fits = add_calls(&counter, sections[i]);
    arena_release(arena);
    return fits;
}
