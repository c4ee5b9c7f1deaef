// The `inputs` section.
#include "parser/number.h"
#include "parser/schema.h"
#include "parser/typos.h"

#include <math.h>
#include <string.h>

const char *const structure_names[] = {"symmetric", "spd", "lower", "upper", "diagonal", NULL};
const char *const order_names[] = {"row", "column", NULL};

static const char *const input_keys[] = {"file",        "dataset", "values",  "dtype",     "order",
                                         "shape",       "is",      "missing", "attribute", "files",
                                         "concatenate", "stack",   NULL};

static const char *from_root(Schema *schema, const char *dataset) {
    return !dataset || dataset[0] == '/' ? dataset : arena_format(schema->arena, "/%s", dataset);
}

// The input's file, or the pattern of its files.
static bool locate(Schema *schema, Input *input, const char *expanded, const YamlNode *node) {
    input->file = schema_locate(schema, expanded, node);
    return input->file && (!input->joining || schema_match_files(schema, expanded, node, input));
}

const char *job_find_colon(const char *text) {
    static const char *const single_arrays[] = {".npy", ".mtx", NULL};
    const char *colon = strstr(text, ":/");
    const char *extension = strrchr(text, '.');
    return colon || (extension && word_index(single_arrays, extension) >= 0) ? colon
                                                                             : strrchr(text, ':');
}

// FILE:/DATASET, or FILE. `node` is NULL if the text is from the command line.
static bool read_location(Schema *schema, Input *input, const char *text, const YamlNode *node) {
    input->file_span = input->dataset_span = node ? node->span : (Span){0};
    const char *expanded = schema_expand(schema, text, node);
    if (!expanded)
        return false;
    const char *colon = job_find_colon(expanded);
    if (colon ? colon == expanded || colon[1] == '\0' : number_from_text(expanded, &(Scalar){0})) {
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
    input->dataset = colon ? from_root(schema, colon + 1) : "";
    size_t length = colon ? (size_t)(colon - expanded) : strlen(expanded);
    return locate(schema, input, arena_substring(schema->arena, expanded, length), node);
}

static const char *read_path(Schema *schema, const YamlNode *node, const char *what) {
    return schema_expect(schema, node, YAML_SCALAR, what) ? schema_expand(schema, node->text, node)
                                                          : NULL;
}

static bool read_file_list(Schema *schema, Input *input, const YamlNode *list) {
    input->files = input->skipped = (Names){0};
    LIST_EACH(entry, list->entries) {
        const YamlNode *node = entry->value;
        input->file = schema_locate(schema, read_path(schema, node, "each of 'files'"), node);
        if (!input->file)
            return false;
        LIST_PUSH(schema->arena, input->files, input->file);
    }
    if (input->files.count == 0)
        return schema_fail(schema, list->span, "'files' is empty");
    input->file = input->files.items[0];
    return true;
}

static bool read_file_and_dataset(Schema *schema, Input *input, const YamlNode *mapping) {
    const YamlNode *file = yaml_find(mapping, input->joining ? "files" : "file");
    const YamlNode *dataset = yaml_find(mapping, "dataset");
    if (!file)
        return schema_fail(schema, input->name.span,
                           "input '%s' needs 'file' or 'files', or else 'values'",
                           input->name.text);
    input->file_span = file->span;
    input->dataset_span = (dataset ? dataset : file)->span;
    bool is_found =
        input->joining && file->kind == YAML_SEQUENCE
            ? read_file_list(schema, input, file)
            : locate(schema, input, read_path(schema, file, input->joining ? "'files'" : "'file'"),
                     file);
    input->dataset = dataset ? from_root(schema, read_path(schema, dataset, "'dataset'")) : "";
    return is_found && input->dataset;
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
    if (axis < shape->rank)
        return LIST_ALL(entry, node->entries,
                        read_elements(schema, input, entry->value, axis + 1, elements));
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

static bool read_joining(Schema *schema, Input *input, const YamlNode *mapping) {
    const YamlNode *files = yaml_find(mapping, "files");
    const YamlNode *stack = yaml_find(mapping, "stack");
    const YamlNode *concatenate = yaml_find(mapping, "concatenate");
    const YamlNode *axis = stack ? stack : concatenate;
    const char *key = stack ? "'stack'" : "'concatenate'";
    if (!files && axis)
        return schema_fail(schema, axis->span, "%s is for an input with 'files'", key);
    if (!files)
        return true;
    if (yaml_find(mapping, "file"))
        return schema_fail(schema, input->name.span, "input '%s' has both 'file' and 'files'",
                           input->name.text);
    if (!axis || (stack && concatenate)) {
        schema_error(schema, files->span, "'files' needs one of 'concatenate' and 'stack'");
        return schema_fail_with_hint(schema, "'concatenate: 0' joins them along their first axis, "
                                             "and 'stack: 0' along a new one");
    }
    Scalar number;
    if (!schema_expect(schema, axis, YAML_SCALAR, key))
        return false;
    if (!number_from_text(axis->text, &number) || number.dtype != DTYPE_INT64 ||
        number.value.integer < -SHAPE_MAX_USER_RANK || number.value.integer >= SHAPE_MAX_USER_RANK)
        return schema_fail(schema, axis->span, "%s is an axis, such as 0, not '%s'", key,
                           axis->text);
    input->joining = stack ? JOINING_STACK : JOINING_CONCATENATE;
    input->axis = (int)number.value.integer;
    return true;
}

static bool read_options(Schema *schema, Input *input, const YamlNode *mapping) {
    int dtype = -1;
    int order = -1;
    int structure = -1;
    bool valid = schema_check_keys(schema, mapping, input_keys, "an input");
    const YamlNode *missing = yaml_find(mapping, "missing");
    valid &= !missing || read_missing(schema, input, missing);
    const YamlNode *attribute = yaml_find(mapping, "attribute");
    input->attribute =
        schema_expect(schema, attribute, YAML_SCALAR, "'attribute'") ? attribute->text : NULL;
    valid &= !attribute || input->attribute;
    valid &= read_joining(schema, input, mapping);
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
    if (!yaml_find(node, "file") && !yaml_find(node, "dataset") && !input->joining &&
        !input->attribute)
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
