// Minima, maxima and their positions. NaN wins, and of equals the first does.
#include "exec/cpu/reducer.h"

#include <math.h>
#include <string.h>

static bool seeks_largest(Reducer reducer) {
    return reducer.reduction == REDUCTION_MAX || reducer.reduction == REDUCTION_ARGMAX;
}

static bool beats(Reducer reducer, Wide value, Wide best) {
    Kind kind = dtype_kind(reducer.dtype);
    if (wide_is_nan(value, kind) || wide_is_nan(best, kind))
        return !wide_is_nan(best, kind);
    return wide_compare(value, best, kind) == (seeks_largest(reducer) ? 1 : -1);
}

// The same for real numbers, in a form that is vectorised.
#define BEATS(largest, value, best)                                                                \
    (!((largest) ? (value) <= (best) : (value) >= (best)) & !isnan((double)(best)))

// With the `magnitude` bits of negative numbers inverted, reals are ordered as integers are, and
// NaN lies beyond either end. A row's best number is found so. Its place is looked for only if it
// beats the accumulator's, and then only if that is wanted or tells which zero or NaN it is.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define EXTREMES(name, Type, Bits, magnitude)                                                      \
    ALWAYS_INLINE Type name##_best(const Type *row, int terms, bool largest) {                     \
        const Bits most = (Bits)(UINT64_MAX >> (65 - 8 * sizeof(Bits)));                           \
        Bits ends[] = {most, (Bits)~most};                                                         \
        for (int term = 0; term < terms; term++) {                                                 \
            Bits bits = 0;                                                                         \
            memcpy(&bits, &row[term], sizeof bits);                                                \
            bits ^= (Bits)(bits >> (8 * sizeof bits - 1) & (magnitude));                           \
            ends[0] = bits < ends[0] ? bits : ends[0];                                             \
            ends[1] = bits > ends[1] ? bits : ends[1];                                             \
        }                                                                                          \
        Type numbers[2];                                                                           \
        for (int end = 0; end < 2; end++)                                                          \
            ends[end] ^= (Bits)(ends[end] < 0 ? (magnitude) : 0);                                  \
        memcpy(numbers, ends, sizeof numbers);                                                     \
        return isnan((double)numbers[!largest]) ? numbers[!largest] : numbers[largest];            \
    }                                                                                              \
    VECTORISED static void name##_rows(Accumulators *all, const void *block, int terms,            \
                                       int64_t position) {                                         \
        bool largest = seeks_largest(all->reducer);                                                \
        Type *bests = (Type *)all->bests;                                                          \
        const Type *row = block;                                                                   \
        for (int i = 0; i < all->count; i++, row += terms) {                                       \
            Type best = name##_best(row, terms, largest);                                          \
            if (!all->is_empty && !BEATS(largest, best, bests[i]))                                 \
                continue;                                                                          \
            bests[i] = best;                                                                       \
            if (!reduction_gives_position(all->reducer.reduction) &&                               \
                (!(magnitude) || best < 0 || best > 0))                                            \
                continue;                                                                          \
            unsigned first = UINT32_MAX;                                                           \
            for (unsigned term = 0; term < (unsigned)terms; term++) {                              \
                unsigned place =                                                                   \
                    term | -(unsigned)((row[term] != best) & !isnan((double)row[term]));           \
                first = place < first ? place : first;                                             \
            }                                                                                      \
            bests[i] = row[first];                                                                 \
            all->positions[i] = position + first;                                                  \
        }                                                                                          \
    }                                                                                              \
    ALWAYS_INLINE void name##_row(Accumulators *restrict all, const Type *restrict row,            \
                                  int64_t position, bool largest) {                                \
        Type *bests = (Type *)all->bests;                                                          \
        int count = all->count;                                                                    \
        for (int i = 0; reduction_gives_position(all->reducer.reduction) && i < count; i++)        \
            all->positions[i] = BEATS(largest, row[i], bests[i]) ? position : all->positions[i];   \
        for (int i = 0; i < count; i++)                                                            \
            bests[i] = BEATS(largest, row[i], bests[i]) ? row[i] : bests[i];                       \
    }                                                                                              \
    VECTORISED static void name##_columns(Accumulators *all, const void *block, int terms,         \
                                          int64_t position) {                                      \
        const Type *row = block;                                                                   \
        for (int i = 0; all->is_empty && i < all->count; i++) {                                    \
            ((Type *)all->bests)[i] = row[i];                                                      \
            all->positions[i] = position;                                                          \
        }                                                                                          \
        for (int term = 0; term < terms; term++, row += all->count) {                              \
            if (seeks_largest(all->reducer))                                                       \
                name##_row(all, row, position + term, true);                                       \
            else                                                                                   \
                name##_row(all, row, position + term, false);                                      \
        }                                                                                          \
    }
// NOLINTEND(bugprone-macro-parentheses)

EXTREMES(of_bools, int8_t, int8_t, 0)
EXTREMES(of_int32, int32_t, int32_t, 0)
EXTREMES(of_int64, int64_t, int64_t, 0)
EXTREMES(of_float32, float, int32_t, INT32_MAX)
EXTREMES(of_float64, double, int64_t, INT64_MAX)

static PartialResult partial(const Accumulators *all, int index) {
    DType dtype = all->reducer.dtype;
    Scalar best = scalar_load((const char *)all->bests + index * dtype_size(dtype), dtype);
    return (PartialResult){.best = {best.value, all->positions[index]}};
}

static void of_pairs(Accumulators *all, const void *block, int terms, bool by_rows) {
    int64_t position = all->position;
    int64_t result_stride = by_rows ? terms : 1;
    int64_t term_stride = by_rows ? 1 : all->count;
    DType dtype = all->reducer.dtype;
    Wide wide[TILE_MAX_POINTS];
    wide_load(wide, all->count * terms, block, dtype);
    for (int i = 0; i < all->count; i++) {
        const Wide *values = &wide[i * result_stride];
        PartialResult state =
            all->is_empty ? (PartialResult){.best = {values[0], position}} : partial(all, i);
        for (int term = 0; term < terms; term++)
            if (beats(all->reducer, values[term * term_stride], state.best.value))
                state = (PartialResult){.best = {values[term * term_stride], position + term}};
        wide_store(&state.best.value, 1, (char *)all->bests + i * dtype_size(dtype), dtype);
        all->positions[i] = state.best.position;
    }
}

static void add(Accumulators *all, const void *block, int terms, bool by_rows) {
    static void (*const of_type[][2])(Accumulators *, const void *, int, int64_t) = {
        [DTYPE_BOOL] = {of_bools_columns, of_bools_rows},
        [DTYPE_INT32] = {of_int32_columns, of_int32_rows},
        [DTYPE_INT64] = {of_int64_columns, of_int64_rows},
        [DTYPE_FLOAT32] = {of_float32_columns, of_float32_rows},
        [DTYPE_FLOAT64] = {of_float64_columns, of_float64_rows},
    };
    if (dtype_is_complex(all->reducer.dtype))
        of_pairs(all, block, terms, by_rows);
    else
        of_type[all->reducer.dtype][by_rows](all, block, terms, all->position);
}

// The first terms start the accumulators.
static void start(Accumulators *all) {
    (void)all;
}

static const void *results(const Accumulators *all, Wide *room, DType *dtype) {
    (void)room;
    bool gives_positions = reduction_gives_position(all->reducer.reduction);
    *dtype = gives_positions ? DTYPE_INT64 : all->reducer.dtype;
    return gives_positions ? (const void *)all->positions : all->bests;
}

static Scalar join(Reducer reducer, const PartialResult *parts, int64_t count) {
    const PartialResult *winner = parts;
    for (int64_t i = 1; i < count; i++)
        if (beats(reducer, parts[i].best.value, winner->best.value))
            winner = &parts[i];
    return reduction_gives_position(reducer.reduction)
               ? scalar_integer(winner->best.position)
               : (Scalar){reducer.dtype, winner->best.value};
}

const ReducerMethods reduce_extremes = {
    .start = start, .add = add, .results = results, .partial = partial, .join = join};
