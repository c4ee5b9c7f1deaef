#include "base/host_array.h"

// A string of variable length is a reference to a heap, where it has a header and padding.
enum { REFERENCE_BYTES = 16, HEAP_ENTRY_BYTES = 32 };

HostArray host_array_chars(Arena *arena, const char *text) {
    return (HostArray){.texts = (const char **)ARENA_COPY(arena, &text, 1), .is_chars = true};
}

HostArray host_array_transposed(Arena *arena, const HostArray *array) {
    int64_t count = shape_count(&array->shape);
    HostArray transposed = {shape_reversed(&array->shape), ARENA_NEW(arena, const char *, count)};
    for (int64_t from = 0; from < count; from++) {
        int64_t to = 0;
        int64_t rest = from;
        for (int axis = array->shape.rank - 1; axis >= 0; axis--) {
            to = to * array->shape.sizes[axis] + rest % array->shape.sizes[axis];
            rest /= array->shape.sizes[axis];
        }
        transposed.texts[to] = array->texts[from];
    }
    return transposed;
}

int64_t host_array_header_bytes(const HostArray *array) {
    int64_t size = array->is_chars       ? (int64_t)strlen(array->texts[0])
                   : array->texts        ? REFERENCE_BYTES
                   : array->encoded_type ? array->encoded_size
                                         : dtype_size(array->dtype);
    return size * shape_count(&array->shape);
}

int64_t host_array_bytes(const HostArray *array) {
    int64_t bytes = host_array_header_bytes(array);
    for (int64_t i = 0; array->texts && i < shape_count(&array->shape); i++)
        bytes += HEAP_ENTRY_BYTES + (int64_t)strlen(array->texts[i]);
    return bytes;
}

static bool are_equal(const HostArray *a, const HostArray *b) {
    int64_t bytes = host_array_header_bytes(a);
    // netCDF stores one value as a vector, and h5py as a scalar.
    bool are_single = shape_count(&a->shape) == 1 && shape_count(&b->shape) == 1;
    bool equal = (are_single || shape_equal(&a->shape, &b->shape)) && !a->texts == !b->texts &&
                 (a->texts || (a->dtype == b->dtype && bytes == host_array_header_bytes(b)));
    for (int64_t i = 0; equal && a->texts && i < shape_count(&a->shape); i++)
        equal = strcmp(a->texts[i], b->texts[i]) == 0;
    return equal && (a->texts || memcmp(a->elements, b->elements, (size_t)bytes) == 0);
}

const Attribute *attributes_find(Attributes attributes, const char *name) {
    return LIST_FIND(attribute, attributes, strcmp(attribute->name, name) == 0);
}

bool attributes_have(Attributes attributes, const Attribute *attribute) {
    const Attribute *other = attributes_find(attributes, attribute->name);
    return other && are_equal(&other->value, &attribute->value);
}
