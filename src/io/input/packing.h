// What a file's attributes make of stored numbers: another sign, missing values, and a scale.
#pragma once

#include "base/scalar.h"

enum { PACKING_MAX_MARKS = 16 };

typedef struct Packing {
    // Stored integers of this many bits are taken with that sign; 0 bits for reals.
    int bits;
    bool is_unsigned;
    // The numbers that mean "missing", with that sign and before the scale.
    Wide marks[PACKING_MAX_MARKS];
    int mark_count;
    bool marks_unwritten; // one of them is netCDF's own, for what was never written
    bool is_unwritten;    // as all of the dataset is
    bool marks_r_na;      // one of them is R's NA
    // What lies outside these two is missing as well. They are numbers like the marks.
    bool has_range;
    Wide least, greatest;
    bool is_scaled; // as (x - origin) * scale + offset
    double origin, scale, offset;
    bool has_substitute;
    Wide substitute; // of the unpacked type
    // How many are missing, once a read has failed on one. Guarded by the library's lock.
    int64_t counted, counted_among;
} Packing;

// The low bits of a stored integer, with the packing's sign. Past int64 it is negative.
int64_t packing_integer(const Packing *packing, int64_t stored);

// Adds a mark unless it is there. False if there is no room.
bool packing_add_mark(Packing *packing, Wide mark);

// Leaves valid only what is also within these bounds. False if nothing is then.
bool packing_narrow_range(Packing *packing, Wide least, Wide greatest);

// As in "0 to 100".
Label packing_range_text(const Packing *packing, DType stored);

// The marks, as in "-999 or nan".
Label packing_marks_text(const Packing *packing, DType stored);

// In place: the elements of `from` are at the start of room for as many of either type. `masked` is
// NULL, or has a byte for each that is not 0 if it is missing. Adds to `*missing` those that are
// missing and have no substitute. False if a value does not fit.
bool packing_undo(const Packing *packing, DType from, DType to, void *elements, int64_t count,
                  const uint8_t *masked, int64_t *missing);
