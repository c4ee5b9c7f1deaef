// Sums in double precision, which for float64 terms also keep what each addition rounds away.
// Squares cannot cancel, so they keep that only from one group of terms to the next. A sum that
// overflows, or whose squares may have underflowed, is taken again with its terms scaled by a power
// of two. A complex number counts as two reals.
#include "exec/cpu/reducer.h"
#include "exec/cpu/two_sum.h"

#include <complex.h>
#include <float.h>
#include <math.h>
#include <string.h>

// A row is summed in this many interleaved sums, whatever the width of the processor's vectors.
enum { LANES = 32 };

// The sums of columns stay in registers for so many rows.
enum { ROWS_AT_ONCE = 4 };

// The bits of a constant that picks a variant of a loop.
enum { SUM_SINGLES = 1, SUM_SQUARES = 2 };

static bool sums_squares(Reducer reducer) {
    return reduction_is_norm(reducer.reduction) || reducer.reduction == REDUCTION_SCALED_SQUARES;
}

static bool sums_singles(Reducer reducer) {
    return dtype_is_single(reducer.dtype);
}

static int parts_of(Reducer reducer) {
    return reducer.dtype >= DTYPE_COMPLEX64 ? 2 : 1;
}

ALWAYS_INLINE double term_at(const void *block, int64_t index, int variant) {
    double value =
        variant & SUM_SINGLES ? ((const float *)block)[index] : ((const double *)block)[index];
    return variant & SUM_SQUARES ? value * value : value;
}

ALWAYS_INLINE void add_term(double *sum, double *error, double term, int variant) {
    if (variant & (SUM_SINGLES | SUM_SQUARES))
        *sum += term;
    else
        add_compensated(sum, error, term);
}

ALWAYS_INLINE void fold_lanes(double *sums, double *errors, int half, int variant) {
    // Unrolled first, the loop would not be vectorised.
#pragma GCC unroll 1
    for (int i = 0; i < half; i++) {
        if (variant == 0)
            errors[i] += errors[i + half];
        add_term(&sums[i], &errors[i], sums[i + half], variant);
    }
}

ALWAYS_INLINE void add_lanes(double *sum, double *error, int parts, double *sums, double *errors,
                             int variant) {
    fold_lanes(sums, errors, 16, variant);
    fold_lanes(sums, errors, 8, variant);
    fold_lanes(sums, errors, 4, variant);
    fold_lanes(sums, errors, 2, variant);
    if (variant != 0 && parts == 1) {
        add_compensated(sum, error, sums[0] + sums[1]);
        return;
    }
    for (int i = 0; i < 2; i++) {
        error[i & (parts - 1)] += errors[i];
        add_compensated(&sum[i & (parts - 1)], &error[i & (parts - 1)], sums[i]);
    }
}

// Adds the reals from `first` to before `end` to one sum, or by turns to two.
ALWAYS_INLINE void sum_row(double *sum, double *error, int parts, const void *block, int64_t first,
                           int64_t end, int variant) {
    if (end - first < LANES) {
        for (int part = 0; part < parts; part++)
            for (int64_t i = first + part; i < end; i += parts)
                add_compensated(&sum[part], &error[part], term_at(block, i, variant));
        return;
    }
    // The lanes start with the last terms, without those that the whole rounds will take.
    double sums[LANES];
    double errors[LANES];
    int64_t rest = (end - first - 1) % LANES + 1;
    for (int64_t i = 0; i < LANES; i++) {
        double term = term_at(block, end - LANES + i, variant);
        sums[i] = i < LANES - rest ? 0 : term;
        errors[i] = 0;
    }
    for (; first < end - rest; first += LANES)
        for (int i = 0; i < LANES; i++)
            add_term(&sums[i], &errors[i], term_at(block, first + i, variant), variant);
    add_lanes(sum, error, parts, sums, errors, variant);
}

// The parts of the complex128 products from the real at `first` on, rounded as quick_multiply's.
ALWAYS_INLINE void multiply_lanes(double *restrict terms, BlockFactors factors, int64_t first) {
    const double *left = (const double *)factors.left + first;
    const double *right = (const double *)factors.right + first;
    double sign = factors.conjugates_left ? -1 : 1;
    for (int i = 0; i < LANES; i += 2) {
        terms[i] = left[i] * right[i] + -sign * left[i + 1] * right[i + 1];
        terms[i + 1] = left[i] * right[i + 1] + sign * left[i + 1] * right[i];
    }
}

// A round has too many instructions for the processor to run far ahead by itself.
ALWAYS_INLINE void prefetch_lanes(const void *block, int64_t first, int variant) {
    enum { BYTES_AHEAD = 4096 };
    int64_t size = variant & SUM_SINGLES ? sizeof(float) : sizeof(double);
    for (int64_t at = 0; at < LANES * size; at += CACHE_LINE)
        __builtin_prefetch((const char *)block + first * size + at + BYTES_AHEAD);
}

// As sum_row, for at least LANES reals.
VECTORISED static void sum_double_products(double *sum, double *error, BlockFactors factors,
                                           int64_t end) {
    double terms[LANES];
    double sums[LANES];
    double errors[LANES];
    int64_t rest = (end - 1) % LANES + 1;
    multiply_lanes(terms, factors, end - LANES);
    for (int64_t i = 0; i < LANES; i++) {
        sums[i] = i < LANES - rest ? 0 : terms[i];
        errors[i] = 0;
    }
    for (int64_t first = 0; first < end - rest; first += LANES) {
        prefetch_lanes(factors.left, first, 0);
        prefetch_lanes(factors.right, first, 0);
        multiply_lanes(terms, factors, first);
        for (int i = 0; i < LANES; i++)
            add_compensated(&sums[i], &errors[i], terms[i]);
    }
    add_lanes(sum, error, 2, sums, errors, 0);
}

// A product of two floats is exact in a double, so the four real products are summed apart.
ALWAYS_INLINE void add_real_products(double *restrict like, double *restrict crossed,
                                     const float *left, const float *right, int64_t count) {
    for (int64_t i = 0; i < count; i += 2) {
        like[i] += (double)left[i] * right[i];
        like[i + 1] += (double)left[i + 1] * right[i + 1];
        crossed[i] += (double)left[i] * right[i + 1];
        crossed[i + 1] += (double)left[i + 1] * right[i];
    }
}

VECTORISED static void sum_single_products(double *sum, BlockFactors factors, int64_t end) {
    const float *left = factors.left;
    const float *right = factors.right;
    double like[LANES] = {0};
    double crossed[LANES] = {0};
    int64_t first = 0;
    for (; first + LANES <= end; first += LANES) {
        prefetch_lanes(left, first, SUM_SINGLES);
        prefetch_lanes(right, first, SUM_SINGLES);
        add_real_products(like, crossed, left + first, right + first, LANES);
    }
    add_real_products(like, crossed, left + first, right + first, end - first);
    double sign = factors.conjugates_left ? -1 : 1;
    for (int i = 0; i < LANES; i += 2) {
        sum[0] += like[i] - sign * like[i + 1];
        sum[1] += crossed[i] + sign * crossed[i + 1];
    }
}

// A product with a NaN in it may be an infinity that the full multiplication would recover.
bool reduce_sums_add_products(Accumulators *all, BlockFactors factors, int terms) {
    if (all->is_scaled || 2 * terms < LANES)
        return false;
    double sums[] = {all->sums[0], all->sums[1]};
    double errors[] = {all->errors[0], all->errors[1]};
    if (sums_singles(all->reducer))
        sum_single_products(sums, factors, INT64_C(2) * terms);
    else
        sum_double_products(sums, errors, factors, INT64_C(2) * terms);
    if (isnan(sums[0]) || isnan(sums[1]))
        return false;
    memcpy(all->sums, sums, sizeof sums);
    memcpy(all->errors, errors, sizeof errors);
    all->is_empty = false;
    return true;
}

ALWAYS_INLINE void sum_columns(Accumulators *restrict all, int64_t width,
                               const void *restrict block, int64_t first, int rows, int variant) {
    for (int64_t i = 0; variant != SUM_SQUARES && i < width; i++)
        for (int row = 0; row < rows; row++)
            add_term(&all->sums[i], &all->errors[i],
                     term_at(block, (first + row) * width + i, variant), variant);
    for (int64_t i = 0; variant == SUM_SQUARES && i < width; i++) {
        double group = term_at(block, first * width + i, variant);
        for (int row = 1; row < rows; row++)
            group += term_at(block, (first + row) * width + i, variant);
        add_compensated(&all->sums[i], &all->errors[i], group);
    }
}

ALWAYS_INLINE void sum_block(Accumulators *restrict all, const void *restrict block, int terms,
                             bool by_rows, int variant) {
    int parts = parts_of(all->reducer);
    int64_t width = (int64_t)all->count * parts;
    for (int64_t i = 0; by_rows && i < width; i += parts)
        sum_row(&all->sums[i], &all->errors[i], parts, block, i * terms, (i + parts) * terms,
                variant);
    int64_t row = 0;
    for (; !by_rows && row + ROWS_AT_ONCE <= terms; row += ROWS_AT_ONCE)
        sum_columns(all, width, block, row, ROWS_AT_ONCE, variant);
    for (; !by_rows && row < terms; row++)
        sum_columns(all, width, block, row, 1, variant);
}

VECTORISED static void sum_any_block(Accumulators *all, const void *block, int terms,
                                     bool by_rows) {
    bool squares = sums_squares(all->reducer);
    if (sums_singles(all->reducer) && squares)
        sum_block(all, block, terms, by_rows, SUM_SINGLES | SUM_SQUARES);
    else if (sums_singles(all->reducer))
        sum_block(all, block, terms, by_rows, SUM_SINGLES);
    else if (squares)
        sum_block(all, block, terms, by_rows, SUM_SQUARES);
    else
        sum_block(all, block, terms, by_rows, 0);
}

VECTORISED static void scale_terms(double *restrict scaled, const Accumulators *all,
                                   const double *block, int terms, bool by_rows) {
    int64_t parts = parts_of(all->reducer);
    int64_t rows = by_rows ? all->count : terms;
    int64_t width = (by_rows ? terms : all->count) * parts;
    for (int64_t row = 0; row < rows; row++, scaled += width, block += width) {
        for (int64_t i = 0; by_rows && i < width; i++)
            scaled[i] = block[i] * all->scales[row * parts];
        for (int64_t i = 0; !by_rows && i < width; i++)
            scaled[i] = block[i] * all->scales[i];
    }
}

static void add(Accumulators *all, const void *block, int terms, bool by_rows) {
    double scaled[2 * TILE_MAX_POINTS];
    if (all->is_scaled)
        scale_terms(scaled, all, block, terms, by_rows);
    sum_any_block(all, all->is_scaled ? scaled : block, terms, by_rows);
}

static void start(Accumulators *all) {
    size_t bytes = sizeof(double) * (size_t)(all->count * parts_of(all->reducer));
    memset(all->sums, 0, bytes);
    memset(all->errors, 0, bytes);
}

// Above this, the squares that underflowed do not count.
static const double LEAST_SUM_OF_SQUARES = 0x1p-900;

// Two-sum's error is NaN if the sum is infinite, or if it is so near that a step overflows.
ALWAYS_INLINE bool overflowed(const Accumulators *all, int place) {
    return !(fabs(all->sums[place] + all->errors[place]) <= DBL_MAX);
}

VECTORISED static bool all_in_range(const Accumulators *all, int width, double least) {
    int64_t others = 0;
    for (int i = 0; i < width; i++)
        others |= overflowed(all, i) | (all->sums[i] < least);
    return !others;
}

static bool retry(Accumulators *all) {
    bool squares = sums_squares(all->reducer);
    int parts = parts_of(all->reducer);
    double least = squares ? LEAST_SUM_OF_SQUARES : -INFINITY;
    if (all->is_scaled || all->is_empty || sums_singles(all->reducer) ||
        all_in_range(all, all->count * parts, least))
        return false;
    for (int i = 0; i < all->count * parts; i += parts) {
        bool is_large = overflowed(all, i) || overflowed(all, i + parts - 1);
        double scale = is_large ? (squares ? 0x1p-600 : 0x1p-64) : 1;
        all->scales[i] = all->scales[i + parts - 1] = all->sums[i] < least ? 0x1p600 : scale;
    }
    all->is_scaled = true;
    start(all);
    return true;
}

static long double total_at(const Accumulators *all, int place) {
    double error = all->errors[place];
    long double total = (long double)all->sums[place] + (isfinite(error) ? error : 0);
    if (!all->is_scaled)
        return total;
    long double scale = all->scales[place];
    return total / (sums_squares(all->reducer) ? scale * scale : scale);
}

static PartialResult partial(const Accumulators *all, int index) {
    if (parts_of(all->reducer) == 1)
        return (PartialResult){total_at(all, index)};
    return (PartialResult){
        __builtin_complex(total_at(all, 2 * index), total_at(all, 2 * index + 1))};
}

static Scalar join(Reducer reducer, const PartialResult *parts, int64_t count) {
    long double complex total = 0;
    for (int64_t i = 0; i < count; i++)
        total += parts[i].total;
    if (reduction_is_norm(reducer.reduction))
        total = sqrtl(creall(total));
    return (Scalar){parts_of(reducer) == 1 ? DTYPE_FLOAT64 : DTYPE_COMPLEX128,
                    {.pair = (double complex)(total / reducer.divisor)}};
}

VECTORISED static void finish(double *restrict totals, const Accumulators *all, int width) {
    double factor = 1 / all->reducer.divisor;
    for (int i = 0; i < width; i++)
        totals[i] = all->sums[i] + (isfinite(all->errors[i]) ? all->errors[i] : 0);
    for (int i = 0; reduction_is_norm(all->reducer.reduction) && i < width; i++)
        totals[i] = sqrt(totals[i]);
    for (int i = 0; factor != 1 && i < width; i++)
        totals[i] *= factor;
}

static const void *results(const Accumulators *all, Wide *room, DType *dtype) {
    int parts = parts_of(all->reducer);
    double *totals = (double *)room;
    finish(totals, all, all->count * parts);
    for (int i = 0; all->is_scaled && i < all->count; i++, totals += parts) {
        if (all->scales[(int64_t)i * parts] == 1)
            continue;
        PartialResult whole = partial(all, i);
        scalar_store(join(all->reducer, &whole, 1), totals);
    }
    *dtype = parts == 1 ? DTYPE_FLOAT64 : DTYPE_COMPLEX128;
    return room;
}

const ReducerMethods reduce_sums = {.start = start,
                                    .add = add,
                                    .retry = retry,
                                    .results = results,
                                    .partial = partial,
                                    .join = join};
