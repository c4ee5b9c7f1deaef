// Sums, products and the union of bits, in int64, which wraps.
#include "exec/cpu/reducer.h"

ALWAYS_INLINE int64_t combine(Reduction reduction, int64_t a, int64_t b) {
    return (int64_t)(reduction == REDUCTION_PRODUCT ? (uint64_t)a * (uint64_t)b
                     : reduction == REDUCTION_OR    ? (uint64_t)a | (uint64_t)b
                                                    : (uint64_t)a + (uint64_t)b);
}

static void start(Accumulators *all) {
    for (int i = 0; i < all->count; i++)
        all->integers[i] = all->reducer.reduction == REDUCTION_PRODUCT;
}

ALWAYS_INLINE void fold(int64_t *restrict totals, int64_t count, const int64_t *block, int terms,
                        bool by_rows, Reduction reduction) {
    for (int64_t i = 0; by_rows && i < count; i++)
        for (int term = 0; term < terms; term++)
            totals[i] = combine(reduction, totals[i], block[i * terms + term]);
    for (int term = 0; !by_rows && term < terms; term++)
        for (int64_t i = 0; i < count; i++)
            totals[i] = combine(reduction, totals[i], block[term * count + i]);
}

VECTORISED static void add(Accumulators *all, const void *block, int terms, bool by_rows) {
    int64_t wide[TILE_MAX_POINTS];
    if (all->reducer.dtype != DTYPE_INT64) {
        block_convert(wide, DTYPE_INT64, block, all->reducer.dtype, all->count * terms);
        block = wide;
    }
    if (all->reducer.reduction == REDUCTION_PRODUCT)
        fold(all->integers, all->count, block, terms, by_rows, REDUCTION_PRODUCT);
    else if (all->reducer.reduction == REDUCTION_OR)
        fold(all->integers, all->count, block, terms, by_rows, REDUCTION_OR);
    else
        fold(all->integers, all->count, block, terms, by_rows, REDUCTION_SUM);
}

static const void *results(const Accumulators *all, Wide *room, DType *dtype) {
    (void)room;
    *dtype = DTYPE_INT64;
    return all->integers;
}

static PartialResult partial(const Accumulators *all, int index) {
    return (PartialResult){.integer = all->integers[index]};
}

static Scalar join(Reducer reducer, const PartialResult *parts, int64_t count) {
    int64_t total = parts[0].integer;
    for (int64_t i = 1; i < count; i++)
        total = combine(reducer.reduction, total, parts[i].integer);
    return scalar_integer(total);
}

const ReducerMethods reduce_integers = {
    .start = start, .add = add, .results = results, .partial = partial, .join = join};
