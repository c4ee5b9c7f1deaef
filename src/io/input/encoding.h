// Stored types that lapipe turns into its own without the HDF5 library, so on any thread.
#pragma once

#include "base/dtype.h"

typedef enum Widening {
    WIDEN_NOTHING,
    WIDEN_BOOL, // any byte but 0 is true
    WIDEN_INT8,
    WIDEN_UINT8,
    WIDEN_INT16,
    WIDEN_UINT16,
    WIDEN_UINT32,
    WIDEN_UINT64,
    WIDEN_FLOAT16,
} Widening;

typedef struct Encoding {
    int64_t size; // of a stored element, or 0 for a type that is left to the library
    bool swapped; // its bytes are in the other order
    Widening widening;
} Encoding;

// Of bytes that are bools, or else unsigned.
static inline Encoding encoding_of_bytes(DType dtype) {
    Widening widening = dtype == DTYPE_BOOL    ? WIDEN_BOOL
                        : dtype == DTYPE_UINT8 ? WIDEN_NOTHING
                                               : WIDEN_UINT8;
    return (Encoding){1, false, widening};
}

// The narrow type that it widens, if there is one, and else `widened`.
DType encoding_stored_type(Encoding encoding, DType widened);

// In place: the stored elements are at the start of room for as many of `dtype`. False if a value
// does not fit.
bool encoding_decode(Encoding encoding, DType dtype, void *elements, int64_t count);
