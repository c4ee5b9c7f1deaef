// One array from the same dataset of many files.
#pragma once

#include "io/input/dataset.h"

typedef struct JoinRequest {
    DatasetRequest each; // its file is the pattern that gave the others
    Names files;
    bool stacks; // along a new axis, or else it concatenates
    int axis;    // as in NumPy, among the axes that the job sees
    bool has_order;
    Order order; // that the job gives
} JoinRequest;

// The dataset has the first file's name, and the rest among its `others`. It does not point into
// the request. NULL if there is a problem.
const Dataset *join_describe(Arena *arena, const JoinRequest *request, Problem *problem);
