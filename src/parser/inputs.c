// The `inputs` section.
#include "parser/number.h"
#include "parser/schema.h"
#include "parser/typos.h"

#include <math.h>
#include <string.h>

const char *const structure_names[] = {"symmetric", "spd", "lower", "upper", "diagonal", NULL};
const char *const order_names[] = {"row", "column", NULL};

static const char *const input_keys[] = {"file",  "dataset", "values",  "dtype", "order",
                                         "shape", "is",      "missing", NULL};

static const char *from_root(Schema *schema, const char *dataset) {
    return !dataset || dataset[0] == '/' ? dataset : arena_format(schema->arena, "/%s", dataset);
}

// FILE:/DATASET. `node` is NULL if the text is from the command line.
static bool read_location(Schema *schema, Input *input, const char *text, const YamlNode *node) {
    input->file_span = input->dataset_span = node ? node->span : (Span){0};
    const char *expanded = schema_expand(schema, text, node);
    if (!expanded)
        return false;
    const char *colon = strstr(expanded, ":/");
    colon = colon ? colon : strrchr(expanded, ':');
    if (!colon || colon == expanded || colon[1] == '\0') {
        schema_error(schema, input->file_span, "input '%s' must be FILE:/DATASET, not '%s'",
                     input->name.text, text);
        return schema_fail_with_hint(schema, "%s",
                                     node ? "for numbers, write {values: ...} or use a param"
                                          : "that is from --input, which takes NAME=FILE:/DATASET");
    }
    const char *typed_colon = node ? strstr(text, ":/") : NULL;
    if (typed_colon) {
        const int *offsets = yaml_scalar_offsets(schema->diagnostics, node);
        input->file_span = (Span){offsets[0], (int)(typed_colon - text)};
        input->dataset_span = (Span){offsets[typed_colon + 1 - text], (int)strlen(typed_colon + 1)};
    }
    input->dataset = from_root(schema, colon + 1);
    input->file = schema_locate(
        schema, arena_substring(schema->arena, expanded, (size_t)(colon - expanded)), node);
    return input->file != NULL;
}

static bool read_file_and_dataset(Schema *schema, Input *input, const YamlNode *mapping) {
    const YamlNode *file = yaml_find(mapping, "file");
    const YamlNode *dataset = yaml_find(mapping, "dataset");
    if (!file || !dataset)
        return schema_fail(schema, input->name.span,
                           "input '%s' needs 'file' and 'dataset', or else 'values'",
                           input->name.text);
    input->file_span = file->span;
    input->dataset_span = dataset->span;
    if (schema_expect(schema, file, YAML_SCALAR, "'file'"))
        input->file = schema_locate(schema, schema_expand(schema, file->text, file), file);
    if (schema_expect(schema, dataset, YAML_SCALAR, "'dataset'"))
        input->dataset = from_root(schema, schema_expand(schema, dataset->text, dataset));
    return input->file && input->dataset;
}

// Rounding to a real type is expected; anything else that changes the number is not.
static bool converts_exactly(Scalar typed, Scalar stored) {
    if (dtype_is_complex(typed.dtype) && !dtype_is_complex(stored.dtype))
        return false;
    if (dtype_is_inexact(stored.dtype))
        return isinf(stored.value.real) == isinf(scalar_as_real(typed));
    if (dtype_is_inexact(typed.dtype))
        return scalar_is(stored, typed.value.real);
    return stored.value.integer == typed.value.integer;
}

typedef LIST(Wide) Elements;

static bool read_elements(Schema *schema, const Input *input, const YamlNode *node, int axis,
                          Elements *elements) {
    const Shape *shape = &input->values_shape;
    if (axis < shape->rank
            ? node->kind != YAML_SEQUENCE || node->entries.count != shape->sizes[axis]
            : node->kind != YAML_SCALAR)
        return schema_fail(schema, node->span,
                           "this does not fit the shape %s that the first values have",
                           shape_text(shape).chars);
    LIST_EACH(entry, node->entries)
        if (!read_elements(schema, input, entry->value, axis + 1, elements))
            return false;
    if (axis < shape->rank)
        return true;
    Scalar typed;
    if (!number_from_text(node->text, &typed)) {
        schema_error(schema, node->span, "'%s' is not a number", node->text);
        diagnostics_hint_if(schema->diagnostics, typos_number_hint(schema->arena, node->text));
        return false;
    }
    Scalar stored = scalar_convert(typed, input->dtype);
    if (!converts_exactly(typed, stored)) {
        schema_error(schema, node->span, "%s does not fit in %s", node->text,
                     dtype_names[input->dtype]);
        return schema_fail_with_hint(schema, "give the input a 'dtype' that holds it");
    }
    LIST_PUSH(schema->arena, *elements, stored.value);
    return true;
}

static bool read_values(Schema *schema, Input *input, const YamlNode *values) {
    Shape *shape = &input->values_shape;
    for (const YamlNode *node = values; node && node->kind == YAML_SEQUENCE;
         node = node->entries.count ? node->entries.items[0].value : NULL) {
        if (shape->rank == SHAPE_MAX_USER_RANK)
            return schema_fail(schema, node->span, "an array has at most %d axes",
                               SHAPE_MAX_USER_RANK);
        shape->sizes[shape->rank++] = node->entries.count;
    }
    Elements elements = {0};
    if (!read_elements(schema, input, values, 0, &elements))
        return false;
    void *stored =
        arena_allocate(schema->arena, (size_t)elements.count, (size_t)dtype_size(input->dtype));
    wide_store(elements.items, elements.count, stored, input->dtype);
    input->values = stored;
    return true;
}

static bool read_shape(Schema *schema, Input *input, const YamlNode *node) {
    if (node->kind == YAML_SCALAR && strpbrk(node->text, "(,x"))
        return schema_fail(schema, node->span, "'shape' is a list, such as [3, 4]");
    const YamlNode *sizes = schema_list(schema, node, "'shape'");
    if (!sizes)
        return false;
    input->has_shape = true;
    input->shape_span = node->span;
    if (sizes->entries.count > SHAPE_MAX_USER_RANK)
        return schema_fail(schema, node->span, "an array has at most %d axes", SHAPE_MAX_USER_RANK);
    LIST_EACH(entry, sizes->entries)
        if (!schema_count(schema, entry->value, "a size", &input->shape.sizes[input->shape.rank++]))
            return false;
    if (shape_is_countable(&input->shape))
        return true;
    return schema_fail(schema, node->span, "this shape is too large");
}

static bool read_missing(Schema *schema, Input *input, const YamlNode *node) {
    if (!schema_expect(schema, node, YAML_SCALAR, "'missing'"))
        return false;
    input->keeps_missing = strcmp(node->text, "keep") == 0;
    if (input->keeps_missing)
        return true;
    input->has_missing =
        number_from_text(node->text, &input->missing) &&
        (input->missing.dtype == DTYPE_INT64 || input->missing.dtype == DTYPE_FLOAT64);
    if (!input->has_missing)
        schema_error(schema, node->span,
                     "'missing' is nan or a real number, or else keep, not '%s'", node->text);
    return input->has_missing;
}

// `*choice` is -1 if the key is absent. False after an error.
static bool read_choice(Schema *schema, const YamlNode *mapping, const char *key,
                        const char *const *words, int *choice) {
    const YamlNode *node = yaml_find(mapping, key);
    *choice = schema_word(schema, node, words, arena_format(schema->arena, "'%s'", key));
    return !node || *choice >= 0;
}

static bool read_options(Schema *schema, Input *input, const YamlNode *mapping) {
    int dtype = -1;
    int order = -1;
    int structure = -1;
    bool valid = schema_check_keys(schema, mapping, input_keys, "an input");
    const YamlNode *missing = yaml_find(mapping, "missing");
    valid &= !missing || read_missing(schema, input, missing);
    valid &= read_choice(schema, mapping, "dtype", dtype_names, &dtype);
    valid &= read_choice(schema, mapping, "order", order_names, &order);
    valid &= read_choice(schema, mapping, "is", structure_names, &structure);
    const YamlNode *shape = yaml_find(mapping, "shape");
    valid &= !shape || read_shape(schema, input, shape);
    input->has_dtype = dtype >= 0;
    input->dtype = dtype >= 0 ? (DType)dtype : DTYPE_FLOAT64;
    input->has_order = order >= 0;
    input->order = order >= 0 ? (Order)order : ORDER_ROW;
    input->structure = structure >= 0 ? (Structure)structure : STRUCTURE_NONE;
    return valid;
}

static bool read_source(Schema *schema, Input *input) {
    const YamlNode *node = input->node;
    bool is_mapping = node->kind == YAML_MAPPING;
    const char *replacement = schema_override(&schema->overrides->inputs, input->name.text);
    if (replacement)
        return read_location(schema, input, replacement, NULL);
    if (!is_mapping) {
        const char *what = arena_format(schema->arena, "input '%s'", input->name.text);
        if (schema_expect(schema, node, YAML_SCALAR, what))
            return read_location(schema, input, node->text, node);
        return schema_fail_with_hint(schema, "write FILE:/DATASET, or {values: [1, 2]}");
    }
    const YamlNode *values = yaml_find(node, "values");
    if (!values)
        return read_file_and_dataset(schema, input, node);
    if (!yaml_find(node, "file") && !yaml_find(node, "dataset"))
        return read_values(schema, input, values);
    return schema_fail(schema, input->name.span, "input '%s' has both 'values' and a file",
                       input->name.text);
}

void schema_read_inputs(Schema *schema, const YamlNode *inputs) {
    LIST_EACH(entry, inputs->entries) {
        Input input = {.name = {entry->key->text, entry->key->span}, .structure = STRUCTURE_NONE};
        if (!expr_check_name(schema->diagnostics, input.name.text, input.name.span))
            continue;
        input.node = entry->value;
        schema->keys = 0;
        input.broken =
            (input.node->kind == YAML_MAPPING && !read_options(schema, &input, input.node)) ||
            !read_source(schema, &input);
        input.keys = schema->keys;
        while (input.keys >> input.level)
            input.level++;
        LIST_PUSH(schema->arena, schema->job->inputs, input);
    }
}

bool job_locate_input(Diagnostics *diagnostics, const Job *job, Input *input) {
    Job copy = *job;
    Schema schema = {.diagnostics = diagnostics,
                     .arena = diagnostics->arena,
                     .overrides = job->overrides,
                     .relocating = true,
                     .job = &copy};
    LIST_EACH(param, copy.params)
        table_put(schema.arena, &schema.params, param->name.text, param);
    return read_source(&schema, input);
}
