// The `output` section.
#include "parser/schema.h"

#include <string.h>
#include <strings.h>

enum { MAX_PATH_BYTES = 1024 };

static const char *const output_keys[] = {"file", "save", "order", "compress", NULL};
static const char *const saved_keys[] = {"expr", "dims", "attrs", NULL};
static const char *const foreign_extensions[] = {".npy", ".npz", ".mtx", ".csv"};
static const char *const compressions[] = {"none", "gzip", NULL};

// "cg.x" is saved as "/cg/x". NULL if the expression is more than a name.
static const char *path_of_name(Schema *schema, const Expr *expr) {
    if (expr->kind == EXPR_NAME)
        return arena_format(schema->arena, "/%s", expr->text);
    const char *group =
        expr->kind == EXPR_ATTRIBUTE ? path_of_name(schema, expr_child(expr, 0)) : NULL;
    return group ? arena_format(schema->arena, "%s/%s", group, expr->text) : NULL;
}

static Saved read_labelled(Schema *schema, const YamlNode *mapping) {
    const YamlNode *expr = yaml_find(mapping, "expr");
    if (schema_check_keys(schema, mapping, saved_keys, "a saved value") && !expr)
        schema_error(schema, mapping->span, "a saved value needs 'expr'");
    Saved saved = {.expr = schema_expression(schema, expr, "'expr'")};
    schema_read_labels(schema, mapping, &saved);
    return saved;
}

static Saved read_saved(Schema *schema, const YamlEntry *entry) {
    Saved saved = entry->key && entry->value->kind == YAML_MAPPING
                      ? read_labelled(schema, entry->value)
                      : (Saved){.expr = schema_expression(schema, entry->value, "a saved value")};
    if (entry->key) {
        const char *key = entry->key->text;
        saved.path = (Name){arena_format(schema->arena, "%s%s", key[0] == '/' ? "" : "/", key),
                            entry->key->span};
    } else if (saved.expr) {
        saved.path = (Name){path_of_name(schema, saved.expr), entry->value->span};
        if (!saved.path.text) {
            schema_error(schema, saved.path.span, "a 'save' list holds names");
            schema_hint(schema, "to save an expression, use a mapping: save: {/result: \"%s\"}",
                        entry->value->text);
        }
    }
    return saved;
}

// What is wrong with a dataset's path, or NULL. Records the dataset and the groups above it.
static const char *claim_path(Schema *schema, Table *datasets, Table *groups, const char *path) {
    if (strlen(path) > MAX_PATH_BYTES)
        return "is too long a path";
    const char *closed = arena_format(schema->arena, "%s/", path);
    if (strstr(closed, "//") || strstr(closed, "/./") || strstr(closed, "/../"))
        return "is not a valid dataset path";
    if (strncmp(closed, "/lapipe/", 8) == 0)
        return "is where lapipe records the run";
    if (table_get(groups, path))
        return "is a group that holds another saved value";
    if (!table_add(schema->arena, datasets, path))
        return "is saved twice";
    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        char *group = arena_substring(schema->arena, path, (size_t)(slash - path));
        if (table_get(datasets, group))
            return "would lie inside another saved value";
        table_put(schema->arena, groups, group, group);
    }
    return NULL;
}

static void read_save(Schema *schema, const YamlNode *save) {
    if (save->kind != YAML_MAPPING)
        save = schema_list(schema, save, "'save'");
    if (!save)
        return;
    Table datasets = {0};
    Table groups = {0};
    LIST_EACH(entry, save->entries) {
        Saved saved = read_saved(schema, entry);
        const char *fault =
            saved.path.text ? claim_path(schema, &datasets, &groups, saved.path.text) : NULL;
        if (fault)
            schema_error(schema, saved.path.span, "%.1024s %s", saved.path.text, fault);
        if (saved.expr && saved.path.text)
            LIST_PUSH(schema->arena, schema->job->saved, saved);
    }
}

void schema_note_saved_inputs(Schema *schema) {
    Job *job = schema->job;
    Table inputs = {0};
    LIST_EACH(input, job->inputs)
        table_put(schema->arena, &inputs, input->name.text, input);
    LIST_EACH(saved, job->saved) {
        Input *input =
            saved->expr->kind == EXPR_NAME ? table_get(&inputs, saved->expr->text) : NULL;
        if (!input)
            continue;
        input->is_saved = saved->is_input = true;
        saved->input = (int)(input - job->inputs.items);
    }
}

const char *job_foreign_extension(const char *path) {
    const char *extension = strrchr(path, '.');
    for (size_t i = 0; extension && i < COUNT_OF(foreign_extensions); i++)
        if (strcasecmp(extension, foreign_extensions[i]) == 0)
            return extension;
    return NULL;
}

const char *schema_output_path(Schema *schema, const YamlNode *node, int shard) {
    const char *text = node ? node->text : schema->overrides->output_file;
    schema->shard =
        schema->overrides->shard.count > 0 ? arena_format(schema->arena, "%d", shard) : NULL;
    const char *path = text ? schema_locate(schema, schema_expand(schema, text, node), node) : NULL;
    schema->shard = NULL;
    return path;
}

static void read_file(Schema *schema, const YamlNode *file) {
    Job *job = schema->job;
    schema->job->output_node = file && file->kind == YAML_SCALAR ? file : NULL;
    if (schema->overrides->output_file || !schema_expect(schema, file, YAML_SCALAR, "'file'"))
        file = NULL;
    if (file)
        job->output_span = file->span;
    job->output_file = schema_output_path(schema, file, schema->overrides->shard.index);
    if (schema_refuse_swept(schema, job->output_span, "the output's path")) {
        schema_hint(schema, "all points go to one file, along a leading axis");
        job->output_file = NULL;
    }
    if (job->output_file && job->output_file[strlen(job->output_file) - 1] == '/') {
        schema_error(schema, job->output_span, "the output %s is a folder; add a file name",
                     job->output_file);
        job->output_file = NULL;
    }
    if (job->output_file && job_foreign_extension(job->output_file)) {
        schema_error(schema, job->output_span, JOB_FOREIGN_OUTPUT, job->output_file,
                     job_foreign_extension(job->output_file));
        schema_hint(schema,
                    "name it .h5 or .nc; 'lapipe show FILE:/DATASET --format csv' prints a table");
        job->output_file = NULL;
    }
}

void schema_read_output(Schema *schema, const YamlNode *output) {
    const YamlNode *file = yaml_find(output, "file");
    const YamlNode *save = yaml_find(output, "save");
    // A mistyped key has been reported already, and is most likely the missing one.
    if (schema_check_keys(schema, output, output_keys, "'output'") &&
        (!save || (!file && !schema->overrides->output_file)))
        schema_error(schema, output->span, "'output' needs '%s'", save ? "file" : "save");
    read_file(schema, file);
    if (save)
        read_save(schema, save);
    if (schema_word(schema, yaml_find(output, "order"), order_names, "'order'") == ORDER_COLUMN)
        schema->job->output_order = ORDER_COLUMN;
    schema->job->compresses_output =
        schema_word(schema, yaml_find(output, "compress"), compressions, "'compress'") > 0;
}
