// Amounts with units as people type them: 8GiB, 25 GB/s, 57 Tflop/s, 30 us.
#pragma once

#include <stdbool.h>

typedef enum Quantity {
    QUANTITY_BYTES,
    QUANTITY_BYTES_PER_SECOND,
    QUANTITY_FLOPS_PER_SECOND,
    QUANTITY_SECONDS
} Quantity;

// The amount in bytes, seconds and flops, from 0 to 2^62. 8GiB and 8G count in 1024s, as Slurm
// does, and 8GB in 1000s. Only a size may come without a unit.
bool quantity_from_text(const char *text, Quantity quantity, double *amount);
