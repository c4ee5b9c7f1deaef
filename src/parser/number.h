// Numbers as people type them, in the C locale: 12, 007, 1e-6, 1.0d-6, .5, 3j.
#pragma once

#include <stdbool.h>

#include "base/scalar.h"

// The length of the unsigned number that starts `text`; 0 if there is none.
size_t number_length(const char *text);

// The value of what number_length found. False if it is too large for 64 bits.
bool number_value(const char *text, size_t length, Scalar *value);

// A whole string as a value: a signed number, `1+2j`, `inf`, `nan`, `true` or `false`.
bool number_from_text(const char *text, Scalar *value);

// Amounts with units as people type them: 8GiB, 25 GB/s, 57 Tflop/s, 30 us.

typedef enum Quantity {
    QUANTITY_BYTES,
    QUANTITY_BYTES_PER_SECOND,
    QUANTITY_FLOPS_PER_SECOND,
    QUANTITY_SECONDS
} Quantity;

// The amount in bytes, seconds and flops, from 0 to 2^62. 8GiB and 8G count in 1024s, as Slurm
// does, and 8GB in 1000s. Only a size may come without a unit.
bool quantity_from_text(const char *text, Quantity quantity, double *amount);
