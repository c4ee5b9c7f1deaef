// Products in extended precision, which keeps long ones accurate and in range.
#include "exec/cpu/reducer.h"

#include <complex.h>
#include <math.h>
#include <string.h>

static DType wide_dtype(Reducer reducer) {
    return dtype_of_kind(dtype_kind(reducer.dtype));
}

static void start(Accumulators *all) {
    for (int i = 0; i < all->count; i++)
        all->products[i] = 1;
}

enum { GROUP_ROWS = 16 }; // whose moderate terms have a product within the range of a double

// Multiplies the rows together in double precision, which is vectorised. False if a term is too
// large or small for that.
VECTORISED static bool multiply_rows(double *restrict products, const double *block, int rows,
                                     int64_t width) {
    int64_t extremes = 0;
    for (int64_t i = 0; i < rows * width; i++)
        extremes |= !((fabs(block[i]) > 0x1p-60) & (fabs(block[i]) < 0x1p60));
    if (extremes)
        return false;
    memcpy(products, block, (size_t)width * sizeof *block);
    for (int64_t row = 1; row < rows; row++)
        for (int64_t i = 0; i < width; i++)
            products[i] *= block[row * width + i];
    return true;
}

// Reals stay real: as a complex number, infinity times anything has a NaN in it.
static void add(Accumulators *all, const void *block, int terms, bool by_rows) {
    int64_t result_stride = by_rows ? terms : 1;
    int64_t term_stride = by_rows ? 1 : all->count;
    Wide wide[TILE_MAX_POINTS];
    DType dtype = wide_dtype(all->reducer);
    if (dtype != all->reducer.dtype) {
        block_convert(wide, dtype, block, all->reducer.dtype, all->count * terms);
        block = wide;
    }
    double grouped[TILE_MAX_POINTS];
    if (dtype == DTYPE_FLOAT64 && !by_rows && terms <= GROUP_ROWS &&
        multiply_rows(grouped, block, terms, all->count)) {
        block = grouped;
        terms = 1;
    }
    for (int i = 0; dtype == DTYPE_FLOAT64 && i < all->count; i++) {
        long double product = creall(all->products[i]);
        // Extended precision takes a hundred cycles for each NaN.
        for (int term = 0; term < terms && !isnan(product); term++)
            product *= ((const double *)block)[i * result_stride + term * term_stride];
        all->products[i] = product;
    }
    for (int i = 0; dtype == DTYPE_COMPLEX128 && i < all->count; i++) {
        long double complex product = all->products[i];
        for (int term = 0; term < terms; term++)
            product *= ((const Complex128 *)block)[i * result_stride + term * term_stride];
        all->products[i] = product;
    }
}

static const void *results(const Accumulators *all, Wide *room, DType *dtype) {
    *dtype = DTYPE_COMPLEX128;
    for (int i = 0; i < all->count; i++)
        room[i].pair = (Complex128)all->products[i];
    return room;
}

static PartialResult partial(const Accumulators *all, int index) {
    return (PartialResult){all->products[index]};
}

static Scalar join(Reducer reducer, const PartialResult *parts, int64_t count) {
    long double complex product = parts[0].total;
    for (int64_t i = 1; i < count; i++)
        product = dtype_is_complex(reducer.dtype) ? product * parts[i].total
                                                  : creall(product) * creall(parts[i].total);
    return (Scalar){wide_dtype(reducer), {.pair = (Complex128)product}};
}

// A long double is slow to store, so each takes many terms at a time.
const ReducerMethods reduce_products = {.least_rows = GROUP_ROWS,
                                        .start = start,
                                        .add = add,
                                        .results = results,
                                        .partial = partial,
                                        .join = join};
