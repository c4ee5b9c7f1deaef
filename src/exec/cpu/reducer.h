// Reductions on the CPU: the running state of one tile's results, and a table of functions for each
// family of reductions.
#pragma once

#include "exec/cpu/interpreter.h"

// A part of one result, as threads leave it to be joined.
typedef union PartialResult {
    long double _Complex total; // whose range holds any sum of squares
    int64_t integer;
    struct {
        Wide value;
        int64_t position;
    } best;
} PartialResult;

_Static_assert(sizeof(PartialResult) <= PROGRAM_PARTIAL_BYTES, "the planner leaves this much room");

// What is reduced, and how.
typedef struct Reducer {
    const struct ReducerMethods *methods;
    Reduction reduction;
    DType dtype;    // of the terms
    double divisor; // reduction_divisor
} Reducer;

typedef struct Accumulators {
    Reducer reducer;
    int count;
    int64_t position; // of the first term that is coming, within the reduced axes; it only rises
    bool is_empty;    // no terms have come yet
    bool is_scaled;   // the terms of sums are coming for a second time
    union {
        // With a place for each part of a complex number.
        struct {
            // Half a page longer, since a load waits for a store that is whole pages away.
            _Alignas(CACHE_LINE) double sums[2 * TILE_MAX_POINTS + 256];
            double errors[2 * TILE_MAX_POINTS], scales[2 * TILE_MAX_POINTS];
        };
        struct {
            Wide bests[TILE_MAX_POINTS]; // a block of the terms' type
            int64_t positions[TILE_MAX_POINTS];
        };
        int64_t integers[TILE_MAX_POINTS];
        long double _Complex products[TILE_MAX_POINTS];
    };
} Accumulators;

// Takes a block with a row, or else a column, of `terms` values for each accumulator.
typedef void AddTerms(Accumulators *all, const void *block, int terms, bool by_rows);

typedef struct ReducerMethods {
    int least_rows; // of a tile whose columns are reduced
    void (*start)(Accumulators *all);
    AddTerms *add;
    // Optional. If it gives true, it has started the accumulators anew to take the terms again.
    bool (*retry)(Accumulators *all);
    // Gives the results as a block of the type that it sets. It may write them to `room`.
    const void *(*results)(const Accumulators *all, Wide *room, DType *dtype);
    PartialResult (*partial)(const Accumulators *all, int index);
    Scalar (*join)(Reducer reducer, const PartialResult *parts, int64_t count);
} ReducerMethods;

// As reduce_sums.add of the complex products, in one pass over the factors; those of complex64 are
// not rounded first. False if it has left them to that.
bool reduce_sums_add_products(Accumulators *all, BlockFactors factors, int terms);

extern const ReducerMethods reduce_sums;     // of real and complex numbers, and of squares
extern const ReducerMethods reduce_products; // of real and complex numbers
extern const ReducerMethods reduce_integers; // sums, products and bits
extern const ReducerMethods reduce_extremes;
