// Blocks of numbers on the host. A block is an array of one type without gaps, so that loops over
// it can be vectorised.
#pragma once

#include "base/dtype.h"

// Compiles a function for AVX2 and AVX-512 too, and the loader picks. A product is fused with a sum
// only by MULTIPLY_ADD, in all three, so the bits are the same. ThreadSanitizer is not ready when
// the loader picks.
#if !defined(__x86_64__) || defined(__clang__) || defined(__SANITIZE_THREAD__) ||                  \
    defined(__SANITIZE_ADDRESS__)
#define VECTORISED
#elif __GNUC__ >= 12
#define VECTORISED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#define MULTIPLY_ADD __builtin_fma
#else
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#endif
#ifndef MULTIPLY_ADD
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#endif

// For what a VECTORISED function calls: a call that remained would keep its loop scalar.
#define ALWAYS_INLINE static inline __attribute__((always_inline))

enum { CACHE_LINE = 64 };

typedef float _Complex Complex64;
typedef double _Complex Complex128;

// Where the numbers of a block, taken row by row, are stored. Strides are in elements.
typedef struct BlockLayout {
    int rows, columns;
    int64_t row_stride, column_stride;
} BlockLayout;

static inline bool block_layout_is_dense(const BlockLayout *layout) {
    return (layout->columns == 1 || layout->column_stride == 1) &&
           (layout->rows == 1 || layout->row_stride == layout->columns);
}

// These copy elements of `size` bytes.
void block_load(void *block, const void *elements, const BlockLayout *layout, int64_t size);
void block_store(const void *block, void *elements, const BlockLayout *layout, int64_t size);
void block_gather(void *block, const void *elements, const int64_t *offsets, int count,
                  int64_t size);

// Starts to fetch into the cache what a load from `offset` elements further on would read, if that
// lies in runs. There need be no memory there.
void block_prefetch(const void *elements, int64_t offset, const BlockLayout *layout, int64_t size);

// As scalar_convert, between blocks that do not overlap. Only `from` may be narrow.
void block_convert(void *results, DType to, const void *block, DType from, int count);
