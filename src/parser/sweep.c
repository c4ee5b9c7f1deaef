// The `sweep` section.
#include "parser/number.h"
#include "parser/schema.h"

#include <string.h>

static int find_or_add_param(Schema *schema, Name name) {
    for (int i = 0; i < schema->job->params.count; i++)
        if (strcmp(schema->job->params.items[i].name.text, name.text) == 0)
            return i;
    LIST_PUSH(schema->arena, schema->job->params, ((Param){.name = name}));
    return schema->job->params.count - 1;
}

void schema_declare_sweep(Schema *schema, const YamlNode *sweep) {
    Job *job = schema->job;
    if (sweep->entries.count == 0)
        schema_error(schema, sweep->span, "'sweep' is empty");
    LIST_EACH(entry, sweep->entries) {
        Name name = {entry->key->text, entry->key->span};
        if (!expr_check_name(schema->diagnostics, name.text, name.span))
            continue;
        if (job->sweep.count == SWEEP_MAX_KEYS) {
            schema_error(schema, name.span, "a sweep has at most %d keys", SWEEP_MAX_KEYS);
            return;
        }
        SweepKey key = {.param = find_or_add_param(schema, name), .span = entry->value->span};
        LIST_PUSH(schema->arena, job->sweep, key);
        const char *pinned = schema_override(&schema->overrides->params, name.text);
        Param *param = &job->params.items[key.param];
        // Any text will do to find what is wrong with a path whatever the point.
        *param = (Param){
            .name = name, .text = pinned ? pinned : "0", .level = pinned ? 0 : job->sweep.count};
    }
}

static void read_numbers(Schema *schema, SweepKey *key) {
    Scalar number;
    key->dtype = DTYPE_BOOL;
    for (int i = 0; i < key->count; i++) {
        if (!number_from_text(key->texts[i], &number))
            return;
        key->dtype = dtype_promote(key->dtype, number.dtype);
    }
    key->numbers = ARENA_NEW(schema->arena, Wide, key->count);
    for (int i = 0; i < key->count && number_from_text(key->texts[i], &number); i++)
        key->numbers[i] = scalar_convert(number, key->dtype).value;
}

static void read_list(Schema *schema, SweepKey *key, const YamlNode *list, const char *name) {
    const char *what = arena_format(schema->arena, "a value of '%s'", name);
    bool valid = true;
    if (list->entries.count == 0)
        schema_error(schema, list->span, "'%s' is swept over no values", name);
    key->texts = ARENA_NEW(schema->arena, const char *, list->entries.count);
    for (int i = 0; i < list->entries.count; i++) {
        valid &= schema_expect(schema, list->entries.items[i].value, YAML_SCALAR, what);
        key->texts[i] = list->entries.items[i].value->text;
    }
    key->count = valid ? list->entries.count : 0;
    read_numbers(schema, key);
}

static bool is_glob(const Expr *expr) {
    return expr && expr->kind == EXPR_CALL && strcmp(expr->text, "glob") == 0;
}

static bool is_formula(const Expr *expr) {
    return expr && !is_glob(expr) && expr->kind != EXPR_TUPLE && expr->kind != EXPR_STRING;
}

static void read_values(Schema *schema, SweepKey *key, const YamlNode *node, const char *name) {
    if (node->kind == YAML_SEQUENCE) {
        read_list(schema, key, node, name);
        return;
    }
    int earlier_errors = diagnostics_error_count(schema->diagnostics);
    const Expr *expr = NULL;
    if (node->kind == YAML_SCALAR && node->text[0] != '\0')
        expr = expr_parse(schema->diagnostics, node);
    if (is_glob(expr)) {
        schema_read_glob(schema, key, expr);
    } else if (is_formula(expr)) {
        key->formula = expr;
    } else {
        if (diagnostics_error_count(schema->diagnostics) == earlier_errors)
            schema_error(schema, node->span, "'%s' needs values to sweep over", name);
        schema_hint(schema, "write a list such as [1, 2, 4], a formula such as "
                            "logspace(-3, 1, 50), or glob(\"runs/*.h5\")");
    }
}

void job_widen_pinned(Job *job, SweepKey *key, DType dtype) {
    Param *param = &job->params.items[key->param];
    key->dtype = dtype_promote(key->dtype, dtype);
    param->number = scalar_convert(param->number, key->dtype);
    key->numbers[0] = param->number.value;
}

// Only the type of the job's own values is used, so what is wrong with them is not reported.
static void read_pinned(Schema *schema, SweepKey *key, Param *param, const YamlNode *node) {
    key->count = 1;
    key->texts = &param->text;
    read_numbers(schema, key);
    param->is_number = number_from_text(param->text, &param->number);
    if (!param->is_number)
        return;
    Diagnostics discarded = {schema->arena, schema->diagnostics->source};
    if (node->kind == YAML_SEQUENCE) {
        SweepKey whole = {0};
        read_list(&(Schema){&discarded, schema->arena}, &whole, node, param->name.text);
        if (whole.numbers)
            job_widen_pinned(schema->job, key, whole.dtype);
    } else if (node->kind == YAML_SCALAR && node->text[0] != '\0') {
        const Expr *expr = expr_parse(&discarded, node);
        key->formula = is_formula(expr) ? expr : NULL;
    }
}

void schema_read_sweep(Schema *schema, const YamlNode *sweep) {
    LIST_EACH(key, schema->job->sweep) {
        Param *param = &schema->job->params.items[key->param];
        const YamlNode *node = yaml_find(sweep, param->name.text);
        if (param->level == 0) {
            read_pinned(schema, key, param, node);
            continue;
        }
        read_values(schema, key, node, param->name.text);
        if (!key->formula)
            param->text = key->count > 0 ? key->texts[0] : NULL;
    }
}

void schema_note_names(Schema *schema, const Expr *expr) {
    const Param *param = expr->kind == EXPR_NAME ? table_get(&schema->params, expr->text) : NULL;
    if (param && param->level > 0)
        schema->job->sweep.items[param->level - 1].is_named = true;
    LIST_EACH(child, expr->children)
        schema_note_names(schema, *child);
}

bool schema_refuse_swept(Schema *schema, Span span, const char *what) {
    if (schema->keys == 0)
        return false;
    const SweepKey *key = &schema->job->sweep.items[__builtin_ctz(schema->keys)];
    schema_error(schema, span, "%s cannot hold ${%s}, which is swept", what,
                 schema->job->params.items[key->param].name.text);
    schema->keys = 0;
    return true;
}
