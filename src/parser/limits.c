// The limits on steps and expressions. A syntax tree takes a hundred times the memory of its text,
// so these are checked on the YAML, before any tree is kept.
#include "parser/schema.h"

#include <ctype.h>

typedef struct JobSize {
    Schema *schema;
    Arena *scratch;
} JobSize;

static const YamlNode *find_mapping(const YamlNode *node, const char *key) {
    const YamlNode *value = yaml_find(node, key);
    return value && value->kind == YAML_MAPPING ? value : NULL;
}

static int count_steps(const YamlNode *steps) {
    if (!steps)
        return 0;
    int count = steps->entries.count;
    LIST_EACH(entry, steps->entries)
        count += count_steps(find_mapping(find_mapping(entry->value, "loop"), "steps"));
    return count;
}

static bool check_steps(Schema *schema, const YamlNode *steps) {
    int count = count_steps(steps);
    if (count <= JOB_MAX_STEPS)
        return true;
    schema_error(schema, steps->span, "the job has %d steps, and the limit is %d", count,
                 JOB_MAX_STEPS);
    return schema_fail_with_hint(schema, "write what repeats as a loop or a sweep");
}

// Words, and the signs between them: about what the lexer would find, and many times faster.
static int count_tokens(const char *text) {
    int count = 0;
    for (bool in_word = false; *text; text++) {
        bool is_letter = *text == '_' || isalnum((unsigned char)*text);
        count += is_letter ? !in_word : !isspace((unsigned char)*text);
        in_word = is_letter;
    }
    return count;
}

static bool check_expression(JobSize *size, const YamlNode *scalar) {
    Diagnostics *diagnostics = size->schema->diagnostics;
    int tokens = count_tokens(scalar->text);
    // A shorter one is within every limit of its own.
    if (tokens >= EXPR_MAX_NESTING) {
        bool is_past = expr_is_past_limit(size->scratch, diagnostics->source, scalar);
        arena_reset(size->scratch);
        if (is_past)
            return expr_parse(diagnostics, scalar) != NULL;
    }
    size->schema->tokens += tokens;
    if (size->schema->tokens <= JOB_MAX_TOKENS)
        return true;
    diagnostics_error(diagnostics, scalar->span,
                      "the job's expressions have more than %d words and signs, the limit",
                      JOB_MAX_TOKENS);
    return diagnostics_fail_with_hint(diagnostics, "write what repeats as a loop or a sweep");
}

// All the values beneath a node, which may be NULL. The few that are names pass as expressions too.
static bool check_expressions(JobSize *size, const YamlNode *node) {
    if (!node)
        return true;
    if (node->kind == YAML_SCALAR)
        return check_expression(size, node);
    return LIST_ALL(entry, node->entries, check_expressions(size, entry->value));
}

static bool check_sections(JobSize *size, const YamlNode *root) {
    const YamlNode *sweep = find_mapping(root, "sweep");
    const YamlNode *functions = find_mapping(root, "functions");
    bool fits =
        (!sweep ||
         LIST_ALL(entry, sweep->entries,
                  entry->value->kind != YAML_SCALAR || check_expression(size, entry->value))) &&
        (!functions || LIST_ALL(entry, functions->entries, check_expression(size, entry->key)));
    const YamlNode *sections[] = {yaml_find(root, "steps"), yaml_find(root, "assert"),
                                  yaml_find(yaml_find(root, "output"), "save")};
    fits = fits && check_expressions(size, functions);
    for (size_t i = 0; fits && i < COUNT_OF(sections); i++)
        fits = check_expressions(size, sections[i]);
    return fits && (!functions ||
                    schema_check_expansion(size->schema, functions, sections, COUNT_OF(sections)));
}

bool schema_check_limits(Schema *schema, const YamlNode *root) {
    JobSize size = {schema, arena_nested(schema->arena)};
    bool fits = check_steps(schema, find_mapping(root, "steps")) && check_sections(&size, root);
    arena_release(size.scratch);
    return fits;
}
