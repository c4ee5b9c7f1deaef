// What the kernels for large products share.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// The elements of a result that are computed. No others are read or written.
typedef enum ProductPart { PRODUCT_WHOLE, PRODUCT_LOWER, PRODUCT_UPPER } ProductPart;

// How often a guard within a task has failed.
typedef struct FallbackCount {
    unsigned long long count;
    int first_task;
} FallbackCount;
