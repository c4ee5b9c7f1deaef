// The top level of a job, with its params and assertions.
#include "base/nearest.h"
#include "parser/number.h"
#include "parser/schema.h"

// A shorter job takes little memory, and is read to its end so that all its errors are reported.
enum { PRECHECKED_TOKENS = 100000 };

static const char *const job_keys[] = {"format", "name",      "description", "params",
                                       "inputs", "functions", "steps",       "assert",
                                       "sweep",  "output",    NULL};

static void read_params(Schema *schema, const YamlNode *params) {
    LIST_EACH(entry, params->entries) {
        Param param = {.name = {entry->key->text, entry->key->span}};
        if (!expr_check_name(schema->diagnostics, param.name.text, param.name.span))
            continue;
        param.text = schema_override(&schema->overrides->params, param.name.text);
        if (!param.text &&
            schema_expect(schema, entry->value, YAML_SCALAR,
                          arena_format(schema->arena, "param '%s'", param.name.text)))
            param.text = entry->value->text;
        param.is_number = param.text && number_from_text(param.text, &param.number);
        LIST_PUSH(schema->arena, schema->job->params, param);
    }
}

static void read_assertions(Schema *schema, const YamlNode *list) {
    LIST_EACH(entry, list->entries) {
        const Expr *expr = schema_expression(schema, entry->value, "an assertion");
        if (expr)
            LIST_PUSH(schema->arena, schema->job->assertions,
                      ((Assertion){entry->value->text, expr}));
    }
}

static void read_heading(Schema *schema, const YamlNode *root) {
    const YamlNode *format = yaml_find(root, "format");
    int64_t version = 1;
    if (schema_count(schema, format, "'format'", &version) && version != 1)
        schema_error(schema, format->span,
                     "this job is in format %s, and this lapipe reads format 1", format->text);
    const YamlNode *name = yaml_find(root, "name");
    if (schema_expect(schema, name, YAML_SCALAR, "'name'"))
        schema->job->name = name->text;
    schema_expect(schema, yaml_find(root, "description"), YAML_SCALAR, "'description'");
}

static void read_section(Schema *schema, const YamlNode *root, const char *key,
                         void (*read)(Schema *, const YamlNode *)) {
    const YamlNode *section = yaml_find(root, key);
    if (schema_expect(schema, section, YAML_MAPPING, arena_format(schema->arena, "'%s'", key)))
        read(schema, section);
}

static void offer_keys(Nearest *nearest, const YamlNode *section) {
    for (int i = 0; section && section->kind == YAML_MAPPING && i < section->entries.count; i++)
        nearest_offer(nearest, section->entries.items[i].key->text);
}

// Each name must be a key of one of the two sections, which may be NULL.
static Status check_overrides(const Assignments *assignments, const YamlNode *section,
                              const YamlNode *other, const char *option, const char *noun,
                              Error *error) {
    LIST_EACH(assignment, *assignments) {
        if (yaml_find(section, assignment->name) || yaml_find(other, assignment->name))
            continue;
        Nearest nearest = {.typed = assignment->name};
        offer_keys(&nearest, section);
        offer_keys(&nearest, other);
        Label hint = nearest.best ? label_format("; did you mean '%s'?", nearest.best) : (Label){0};
        return error_set(error, STATUS_USAGE, "%s: the job has no %s '%s'%s", option, noun,
                         assignment->name, hint.chars);
    }
    return STATUS_OK;
}

Status job_parse(Diagnostics *diagnostics, const Overrides *overrides, JobPrecheck *precheck,
                 Job **job, Error *error) {
    Schema schema = {
        .diagnostics = diagnostics, .arena = diagnostics->arena, .overrides = overrides};
    const YamlNode *root = yaml_tree_parse(diagnostics);
    *job = NULL;
    if (!schema_expect(&schema, root, YAML_MAPPING, "a job") || !schema_check_limits(&schema, root))
        return STATUS_OK;
    *job = schema.job = ARENA_NEW(schema.arena, Job, 1);
    if (schema_check_keys(&schema, root, job_keys, "the job") && !yaml_find(root, "output"))
        diagnostics_error(diagnostics, root->span,
                          "the job needs 'output', with 'file' and 'save'");
    schema.job->overrides = overrides;
    read_heading(&schema, root);
    read_section(&schema, root, "params", read_params);
    read_section(&schema, root, "sweep", schema_declare_sweep);
    LIST_EACH(param, schema.job->params)
        table_put(schema.arena, &schema.params, param->name.text, param);
    read_section(&schema, root, "output", schema_read_output);
    schema_read_sweep(&schema, yaml_find(root, "sweep"));
    if (precheck && schema.tokens > PRECHECKED_TOKENS && precheck(schema.job, diagnostics)) {
        *job = NULL;
        return STATUS_OK;
    }
    read_section(&schema, root, "inputs", schema_read_inputs);
    schema_note_saved_inputs(&schema);
    read_section(&schema, root, "functions", schema_read_functions);
    read_section(&schema, root, "steps", schema_read_steps);
    const YamlNode *assertions = schema_list(&schema, yaml_find(root, "assert"), "'assert'");
    if (assertions)
        read_assertions(&schema, assertions);
    TRY(check_overrides(&overrides->params, yaml_find(root, "params"), yaml_find(root, "sweep"),
                        "--set", "param", error));
    return check_overrides(&overrides->inputs, yaml_find(root, "inputs"), NULL, "--input", "input",
                           error);
}
