// Small arrays that are held whole on the host: attributes, text and coordinates.
#pragma once

#include "base/dtype.h"
#include "base/shape.h"

// Row-major. It has either `texts` or `elements`.
typedef struct HostArray {
    Shape shape;
    const char **texts;
    const void *elements;
    DType dtype;
    const void *encoded_type; // if not NULL, the elements have this HDF5 type instead
    int64_t encoded_size;     // of one of those
    bool is_chars;            // it is one text, stored with a fixed length as netCDF's are
} HostArray;

typedef struct Attribute {
    const char *name;
    HostArray value;
} Attribute;

typedef LIST(Attribute) Attributes;

// HDF5's oldest layout has room for a little more, with the name and the type.
enum { ATTRIBUTE_MAX_BYTES = 60000 };

// `text` is not copied.
HostArray host_array_chars(Arena *arena, const char *text);

// With its axes in reverse. It must have `texts`.
HostArray host_array_transposed(Arena *arena, const HostArray *array);

// NULL if there is none of that name.
const Attribute *attributes_find(Attributes attributes, const char *name);

// Whether the list has one of that name and value.
bool attributes_have(Attributes attributes, const Attribute *attribute);

// An upper bound on its size in a file.
int64_t host_array_bytes(const HostArray *array);

// The part of that which lies in an object's header, if it is an attribute.
int64_t host_array_header_bytes(const HostArray *array);
