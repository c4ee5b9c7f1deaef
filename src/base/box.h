// A regular part of a row-major array.
#pragma once

#include "base/shape.h"

// Element i of an axis of the box is element corner + step * i of the whole's.
typedef struct Box {
    Shape whole, shape; // of one rank
    int64_t corner[SHAPE_MAX_RANK];
    int64_t step[SHAPE_MAX_RANK]; // 1 or more; 1 in what is written
} Box;

static inline Box box_whole(const Shape *shape) {
    Box box = {*shape, *shape};
    for (int axis = 0; axis < shape->rank; axis++)
        box.step[axis] = 1;
    return box;
}
