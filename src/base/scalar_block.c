#include "base/scalar_block.h"

#include "base/float16.h"

#include <complex.h>
#include <math.h>
#include <string.h>

// Calls an inlined function with the size of an element as a constant last argument.
#define WITH_SIZE(size, function, ...)                                                             \
    ((size) == 8    ? function(__VA_ARGS__, 8)                                                     \
     : (size) == 4  ? function(__VA_ARGS__, 4)                                                     \
     : (size) == 16 ? function(__VA_ARGS__, 16)                                                    \
     : (size) == 1  ? function(__VA_ARGS__, 1)                                                     \
                    : function(__VA_ARGS__, 2))

// Rows shorter than this are copied down their columns.
enum { SHORT_ROW = 8 };

ALWAYS_INLINE void copy_line(char *restrict to, int64_t to_stride, const char *restrict from,
                             int64_t from_stride, int64_t count, int64_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_stride * size, from + i * from_stride * size, (size_t)size);
}

#if defined(__clang__) || __GNUC__ >= 12
// Loads the leading rows of a block whose columns lie along memory, as squares of four by four that
// are transposed in registers. Gives how many rows it took; the last square overlaps the one
// before.
#define LOAD_TRANSPOSED(name, Element)                                                             \
    ALWAYS_INLINE int64_t name(char *block, const char *elements, BlockLayout from) {              \
        typedef Element Four __attribute__((vector_size(4 * sizeof(Element))));                    \
        const int64_t size = sizeof(Element);                                                      \
        for (int64_t next = 0; next < from.columns; next += 4) {                                   \
            int64_t column = next + 4 <= from.columns ? next : from.columns - 4;                   \
            for (int64_t row = 0; row + 4 <= from.rows; row += 4) {                                \
                Four in[4];                                                                        \
                for (int64_t i = 0; i < 4; i++)                                                    \
                    memcpy(&in[i], elements + ((column + i) * from.column_stride + row) * size,    \
                           sizeof(Four));                                                          \
                Four pairs[] = {__builtin_shufflevector(in[0], in[1], 0, 4, 2, 6),                 \
                                __builtin_shufflevector(in[0], in[1], 1, 5, 3, 7),                 \
                                __builtin_shufflevector(in[2], in[3], 0, 4, 2, 6),                 \
                                __builtin_shufflevector(in[2], in[3], 1, 5, 3, 7)};                \
                Four out[] = {__builtin_shufflevector(pairs[0], pairs[2], 0, 1, 4, 5),             \
                              __builtin_shufflevector(pairs[1], pairs[3], 0, 1, 4, 5),             \
                              __builtin_shufflevector(pairs[0], pairs[2], 2, 3, 6, 7),             \
                              __builtin_shufflevector(pairs[1], pairs[3], 2, 3, 6, 7)};            \
                for (int64_t i = 0; i < 4; i++)                                                    \
                    memcpy(block + ((row + i) * from.columns + column) * size, &out[i],            \
                           sizeof(Four));                                                          \
            }                                                                                      \
        }                                                                                          \
        return from.rows - from.rows % 4;                                                          \
    }
LOAD_TRANSPOSED(load_transposed_32, int32_t)
LOAD_TRANSPOSED(load_transposed_64, int64_t)
#else
#define load_transposed_32(...) 0
#define load_transposed_64(...) 0
#endif

// Each constant stride gives a loop that is vectorised.
ALWAYS_INLINE void load_sized(char *block, const char *elements, BlockLayout from, int64_t size) {
    if (from.columns < SHORT_ROW && from.rows > from.columns) {
        for (int64_t column = 0; column < from.columns; column++)
            copy_line(block + column * size, from.columns,
                      elements + column * from.column_stride * size, from.row_stride, from.rows,
                      size);
        return;
    }
    int64_t row = 0;
    if (from.row_stride == 1 && from.column_stride > 1 && from.columns >= 4)
        row = size == 4   ? load_transposed_32(block, elements, from)
              : size == 8 ? load_transposed_64(block, elements, from)
                          : 0;
    for (block += row * from.columns * size; row < from.rows; row++, block += from.columns * size) {
        const char *first = elements + row * from.row_stride * size;
        if (from.column_stride == 1)
            copy_line(block, 1, first, 1, from.columns, size);
        else if (from.column_stride == 0)
            copy_line(block, 1, first, 0, from.columns, size);
        else if (from.column_stride == -1)
            copy_line(block, 1, first, -1, from.columns, size);
        else
            copy_line(block, 1, first, from.column_stride, from.columns, size);
    }
}

ALWAYS_INLINE void store_sized(const char *block, char *elements, BlockLayout to, int64_t size) {
    if (to.columns < SHORT_ROW && to.rows > to.columns) {
        for (int64_t column = 0; column < to.columns; column++)
            copy_line(elements + column * to.column_stride * size, to.row_stride,
                      block + column * size, to.columns, to.rows, size);
        return;
    }
    for (int64_t row = 0; row < to.rows; row++, block += to.columns * size) {
        char *first = elements + row * to.row_stride * size;
        if (to.column_stride == 1)
            copy_line(first, 1, block, 1, to.columns, size);
        else
            copy_line(first, to.column_stride, block, 1, to.columns, size);
    }
}

ALWAYS_INLINE void gather_sized(char *restrict block, const char *elements, const int64_t *offsets,
                                int64_t count, int64_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(block + i * size, elements + offsets[i] * size, (size_t)size);
}

VECTORISED static void load(void *block, const void *elements, const BlockLayout *layout,
                            int64_t size) {
    WITH_SIZE(size, load_sized, block, elements, *layout);
}

void block_load(void *block, const void *elements, const BlockLayout *layout, int64_t size) {
    load(block, elements, layout, size);
}

void block_store(const void *block, void *elements, const BlockLayout *layout, int64_t size) {
    WITH_SIZE(size, store_sized, block, elements, *layout);
}

void block_gather(void *block, const void *elements, const int64_t *offsets, int count,
                  int64_t size) {
    WITH_SIZE(size, gather_sized, block, elements, offsets, count);
}

void block_prefetch(const void *elements, int64_t offset, const BlockLayout *layout, int64_t size) {
    bool down = layout->column_stride != 1;
    int64_t runs = down ? layout->columns : layout->rows;
    int64_t stride = (down ? layout->column_stride : layout->row_stride) * size;
    int64_t bytes = (down ? layout->rows : layout->columns) * size;
    if ((down && layout->row_stride != 1) || stride == 0)
        runs = !down;
    const char *run = (const char *)elements + offset * size;
    for (; runs > 0; runs--, run += stride)
        for (int64_t at = 0; at < bytes + CACHE_LINE - 1; at += CACHE_LINE)
            __builtin_prefetch(run + at, 0, 2);
}

ALWAYS_INLINE int32_t saturate_int32(double value) {
    double kept = value > INT32_MAX ? INT32_MAX : value < INT32_MIN ? INT32_MIN : value;
    return (int32_t)(isnan(value) ? 0 : kept);
}

ALWAYS_INLINE int64_t saturate_int64(double value) {
    double kept = value >= 0x1p63 || isnan(value) ? 0 : value < -0x1p63 ? -0x1p63 : value;
    return value >= 0x1p63 ? INT64_MAX : (int64_t)kept;
}

#define CONVERT(From, To, expression)                                                              \
    for (int i = 0; i < count; i++) {                                                              \
        From a = ((const From *)block)[i];                                                         \
        ((To *)results)[i] = (To)(expression);                                                     \
    }                                                                                              \
    break

// `value` is the number that the element `a` stands for. Each result is rounded once.
#define CONVERSIONS(name, From, value, as_int32, as_int64)                                         \
    VECTORISED static void name(void *restrict results, DType to, const void *restrict block,      \
                                int count) {                                                       \
        switch (to) {                                                                              \
        case DTYPE_BOOL:                                                                           \
            CONVERT(From, uint8_t, (value) != 0);                                                  \
        case DTYPE_INT32:                                                                          \
            CONVERT(From, int32_t, as_int32(value));                                               \
        case DTYPE_INT64:                                                                          \
            CONVERT(From, int64_t, as_int64(value));                                               \
        case DTYPE_FLOAT32:                                                                        \
            CONVERT(From, float, value);                                                           \
        case DTYPE_FLOAT64:                                                                        \
            CONVERT(From, double, value);                                                          \
        case DTYPE_COMPLEX64:                                                                      \
            CONVERT(From, Complex64, value);                                                       \
        default:                                                                                   \
            CONVERT(From, Complex128, value);                                                      \
        }                                                                                          \
    }
#define FROM_INTEGERS(name, From) CONVERSIONS(name, From, a, +, +)
#define SATURATED_INT32(value) saturate_int32((double)(value))
#define SATURATED_INT64(value) saturate_int64((double)(value))
#define FROM_INEXACT(name, From, value)                                                            \
    CONVERSIONS(name, From, value, SATURATED_INT32, SATURATED_INT64)

FROM_INTEGERS(from_int8, int8_t)
FROM_INTEGERS(from_uint8, uint8_t)
FROM_INTEGERS(from_int16, int16_t)
FROM_INTEGERS(from_uint16, uint16_t)
FROM_INTEGERS(from_int32, int32_t)
FROM_INTEGERS(from_uint32, uint32_t)
FROM_INTEGERS(from_int64, int64_t)
FROM_INEXACT(from_float16, uint16_t, float16_widen(a))
FROM_INEXACT(from_float32, float, a)
FROM_INEXACT(from_float64, double, a)
FROM_INEXACT(from_complex64, Complex64, a)
FROM_INEXACT(from_complex128, Complex128, a)

void block_convert(void *results, DType to, const void *block, DType from, int count) {
    static void (*const conversions[DTYPE_END])(void *, DType, const void *, int) = {
        [DTYPE_BOOL] = from_uint8,
        [DTYPE_INT8] = from_int8,
        [DTYPE_UINT8] = from_uint8,
        [DTYPE_INT16] = from_int16,
        [DTYPE_UINT16] = from_uint16,
        [DTYPE_INT32] = from_int32,
        [DTYPE_UINT32] = from_uint32,
        [DTYPE_INT64] = from_int64,
        [DTYPE_FLOAT16] = from_float16,
        [DTYPE_FLOAT32] = from_float32,
        [DTYPE_FLOAT64] = from_float64,
        [DTYPE_COMPLEX64] = from_complex64,
        [DTYPE_COMPLEX128] = from_complex128,
    };
    conversions[from](results, to, block, count);
}
