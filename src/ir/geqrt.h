// The primitives for Householder QR of one large matrix by panels. Only a GPU has them.
//
//   geqrt    A and optionally B -> [R and the reflectors, Q.H B], padded with zeros; T;
//            info, which is 0 unless the results are not to be used.
//            The reflectors V of a panel make I - V T V.H, and T has the panel's columns.
//   orgqrt   that matrix, with or without the columns after the reflectors; T -> Q over them
#pragma once

#include "base/numbers.h"

enum { GEQRT_FACTORED, GEQRT_T, GEQRT_INFO, GEQRT_RESULT_COUNT };

// cuBLAS's fastest kernels want both sizes to be multiples of the padding.
enum { GEQRT_PADDING = 32, GEQRT_WIDTH = 256, GEQRT_SMALL_MATRICES = 8 };

// Of the panel with so many padded rows, if so many reflectors remain. Panels stay twice as tall as
// wide, which keeps those of most matrices well conditioned.
static inline int64_t geqrt_panel_width(int64_t rows, int64_t reflectors) {
    int64_t width = GEQRT_WIDTH;
    while (width > 1 && 2 * width > larger(rows - GEQRT_PADDING + 1, reflectors))
        width /= 2;
    return smaller(width, reflectors);
}

// Of the workspace: a panel's reflectors, two bands of rows, and some squares of twice its width.
static inline int64_t geqrt_workspace_elements(int64_t rows, int64_t columns) {
    return GEQRT_WIDTH * (rows + 2 * columns + INT64_C(4) * GEQRT_WIDTH * GEQRT_SMALL_MATRICES + 1);
}
