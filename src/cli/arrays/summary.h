// What `lapipe show` prints of an array, from one pass over its elements.
#pragma once

#include "cli/arrays/subarray.h"

// An element that is printed.
typedef struct ShownElement {
    int64_t position; // see subarray_position
    union {
        Wide number; // as it is stored
        const char *text;
    } element;
} ShownElement;

typedef struct Summary {
    const Subarray *subarray;
    int64_t edge;             // a longer axis than twice this shows only so many at each end
    LIST(ShownElement) cells; // by position
    // Of the elements that are not NaN. Complex numbers are compared by their magnitudes.
    int64_t count, nan_count;
    Scalar least, greatest;
    long double _Complex sum;
} Summary;

Status summary_read(Arena *arena, const Subarray *subarray, Summary *summary, Error *error);

void summary_print(Arena *arena, const Summary *summary);
