// The `dims` and `attrs` of a saved value.
#include "parser/number.h"
#include "parser/schema.h"

#include <ctype.h>

enum { NETCDF_MAX_NAME = 256 };

static bool check_netcdf_name(Schema *schema, const YamlNode *node, const char *what) {
    const unsigned char *name = (const unsigned char *)node->text;
    size_t length = strlen(node->text);
    bool is_valid = (isalnum(name[0]) || name[0] == '_' || name[0] > 127) &&
                    length <= NETCDF_MAX_NAME && name[length - 1] != ' ';
    for (size_t i = 0; i < length; i++)
        is_valid &= name[i] != '/' && !iscntrl(name[i]);
    if (is_valid)
        return true;
    schema_error(schema, node->span, "'%.300s' cannot be the name of %s", node->text, what);
    return schema_fail_with_hint(schema,
                                 "a name starts with a letter, a digit or '_', and has no '/' and "
                                 "at most %d bytes",
                                 NETCDF_MAX_NAME);
}

static void read_dims(Schema *schema, const YamlNode *node, Saved *saved) {
    const YamlNode *list = schema_list(schema, node, "'dims'");
    if (!list)
        return;
    saved->has_dims = true;
    saved->dims_span = node->span;
    LIST_EACH(entry, list->entries)
        if (schema_expect(schema, entry->value, YAML_SCALAR, "a dimension") &&
            check_netcdf_name(schema, entry->value, "a dimension"))
            LIST_PUSH(schema->arena, saved->dims, ((Name){entry->value->text, entry->value->span}));
}

// Numbers if all the items are real numbers without quotes, and otherwise text as it was typed.
static bool read_items(Schema *schema, const YamlNode *list, bool is_text, HostArray *value) {
    int count = list->entries.count;
    const char **texts = ARENA_NEW(schema->arena, const char *, count);
    Scalar *numbers = ARENA_NEW(schema->arena, Scalar, count);
    DType dtype = DTYPE_INT64;
    for (int i = 0; i < count; i++) {
        const YamlNode *item = list->entries.items[i].value;
        if (!schema_expect(schema, item, YAML_SCALAR, "an attribute's value"))
            return false;
        texts[i] = item->text;
        is_text = is_text || !item->plain || !number_from_text(item->text, &numbers[i]) ||
                  (numbers[i].dtype != DTYPE_INT64 && numbers[i].dtype != DTYPE_FLOAT64);
        dtype = numbers[i].dtype == DTYPE_FLOAT64 ? DTYPE_FLOAT64 : dtype;
    }
    *value = (HostArray){shape_vector(count), is_text ? texts : NULL, .dtype = dtype};
    if (is_text)
        return true;
    char *elements = arena_allocate(schema->arena, (size_t)count, (size_t)dtype_size(dtype));
    for (int i = 0; i < count; i++)
        scalar_store(scalar_convert(numbers[i], dtype), elements + i * dtype_size(dtype));
    value->elements = elements;
    return true;
}

static void read_attribute(Schema *schema, const YamlEntry *entry, Saved *saved) {
    SavedAttribute given = {{entry->key->text}, entry->key->span};
    HostArray *value = &given.attribute.value;
    const YamlNode *list = entry->value;
    if (list->kind != YAML_SEQUENCE) {
        YamlNode *one = ARENA_MAKE(schema->arena, YamlNode, .kind = YAML_SEQUENCE);
        LIST_PUSH(schema->arena, one->entries, *entry);
        list = one;
    }
    // `units: 1` is the usual way to say that there are none, and readers expect text.
    if (!check_netcdf_name(schema, entry->key, "an attribute") ||
        !read_items(schema, list, strcmp(entry->key->text, "units") == 0, value))
        return;
    if (list != entry->value) {
        value->shape.rank = 0;
        value->is_chars = value->texts != NULL;
    }
    if (host_array_header_bytes(value) > ATTRIBUTE_MAX_BYTES)
        schema_error(schema, given.span, "an attribute holds at most %d bytes",
                     ATTRIBUTE_MAX_BYTES);
    LIST_PUSH(schema->arena, saved->attributes, given);
}

void schema_read_labels(Schema *schema, const YamlNode *mapping, Saved *saved) {
    read_dims(schema, yaml_find(mapping, "dims"), saved);
    const YamlNode *attributes = yaml_find(mapping, "attrs");
    if (schema_expect(schema, attributes, YAML_MAPPING, "'attrs'"))
        LIST_EACH(entry, attributes->entries)
            read_attribute(schema, entry, saved);
}
