// The fewest terms that inlining the job's functions can make, counted on the YAML. A job that is
// certain to pass the limit is so refused before its trees take any memory. The planner counts
// exactly, with the arguments.
#include "parser/lexer.h"
#include "parser/schema.h"

#include <string.h>

typedef struct Callee {
    const YamlNode *body;
    bool is_counted;
    double terms;
} Callee;

typedef struct Tally {
    Diagnostics *diagnostics;
    Arena *arena, *scratch;
    Table callees; // by name
    double terms;
    bool is_too_deep;
} Tally;

static double terms_of(Tally *tally, Callee *callee, int depth);

static const char *leading_name(Arena *arena, const char *text) {
    return arena_substring(arena, text, lexer_name_length(text));
}

// Those of the functions that the text calls. A name after a dot is a method's.
static double called_terms(Tally *tally, const char *text, int depth) {
    double terms = 0;
    for (const char *at = text; *at && !strchr("#'\"", *at);) {
        size_t length = lexer_name_length(at);
        if (length > 0 && at[length] == '(' && (at == text || at[-1] != '.')) {
            Callee *callee = table_get(&tally->callees, leading_name(tally->scratch, at));
            terms += callee ? terms_of(tally, callee, depth + 1) : 0;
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

// A cycle adds nothing here: the planner has better words for it.
static double terms_of(Tally *tally, Callee *callee, int depth) {
    tally->is_too_deep |= depth > INLINING_MAX_DEPTH;
    if (callee->is_counted || tally->is_too_deep)
        return callee->terms;
    callee->is_counted = true;
    Diagnostics unheard = {tally->scratch, tally->diagnostics->source};
    const Expr *body = expr_parse(&unheard, callee->body);
    int own = body ? count_terms(body) : 0;
    arena_reset(tally->scratch);
    callee->terms = own > 0 ? own + called_terms(tally, callee->body->text, depth) : 0;
    return callee->terms;
}

static bool add_terms(Tally *tally, double terms, Span span) {
    tally->terms += terms;
    arena_reset(tally->scratch);
    if (tally->is_too_deep)
        definition_report_too_deep(tally->diagnostics, span);
    else if (tally->terms > INLINING_MAX_TERMS)
        definition_report_too_many_terms(tally->diagnostics, span);
    return !tally->is_too_deep && tally->terms <= INLINING_MAX_TERMS;
}

static bool add_calls(Tally *tally, const YamlNode *node) {
    if (!node)
        return true;
    if (node->kind == YAML_SCALAR)
        return add_terms(tally, called_terms(tally, node->text, 0), node->span);
    LIST_EACH(entry, node->entries)
        if (!add_calls(tally, entry->value))
            return false;
    return true;
}

// Each is expanded once by itself, for a check of its names.
static bool add_functions(Tally *tally, const YamlNode *functions) {
    Callee *callees = ARENA_NEW(tally->arena, Callee, (size_t)functions->entries.count);
    for (int i = 0; i < functions->entries.count; i++) {
        const YamlNode *body = functions->entries.items[i].value;
        callees[i] = (Callee){body, .is_counted = body->kind != YAML_SCALAR};
        table_put(tally->arena, &tally->callees,
                  leading_name(tally->arena, functions->entries.items[i].key->text), &callees[i]);
    }
    for (int i = 0; i < functions->entries.count; i++)
        if (!add_terms(tally, terms_of(tally, &callees[i], 0),
                       functions->entries.items[i].key->span))
            return false;
    return true;
}

bool schema_check_expansion(Schema *schema, const YamlNode *functions,
                            const YamlNode *const *sections, int count) {
    Arena *arena = arena_nested(schema->arena);
    Tally tally = {schema->diagnostics, arena, arena_nested(arena)};
    bool fits = add_functions(&tally, functions);
    for (int i = 0; fits && i < count; i++)
        fits = add_calls(&tally, sections[i]);
    arena_release(arena);
    return fits;
}
