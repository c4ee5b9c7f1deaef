// A quicksort of 32-bit numbers on AVX-512, which takes half the time of the radix sort.
#pragma once

#include "exec/cpu/sort.h"

// Whether this processor can, and the row suits: it is a sort of values that equal each other only
// if their bits do.
bool quicksort_applies(const SortedRow *row);

Status quicksort_row(const SortedRow *row, Error *error);
