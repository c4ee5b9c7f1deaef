// The discrete Fourier transforms, without normalisation, over the `reduced` axes of a dense array.
// Those are at most FOURIER_MAX_RANK, longer than 1, and come either first or last.
//
//   fft    complex x -> its transform, or with `inverse` the one of the opposite sign
//          real x    -> the same with only n / 2 + 1 frequencies along the last transformed axis
//   irfft  such a half spectrum, which must be exactly Hermitian -> it destroyed, the real x.
//          `odd` tells whether n is.
#pragma once

#include "ir/operation.h"

enum { FOURIER_MAX_RANK = 3 };

typedef enum FourierKind {
    FOURIER_FORWARD,
    FOURIER_INVERSE,
    FOURIER_FROM_REAL,
    FOURIER_TO_REAL,
} FourierKind;

// The array has the axes (outer, lengths..., inner), and `outer` or `inner` is 1.
typedef struct FourierBatch {
    int rank;
    int64_t lengths[FOURIER_MAX_RANK]; // of the signal, and not of a half spectrum
    int64_t outer, inner;
} FourierBatch;

FourierBatch fourier_batch(const Operation *operation);

FourierKind fourier_kind(const struct Task *task);

// The elements of one signal.
int64_t fourier_points(const FourierBatch *batch);

// The length of the last transformed axis, in the operand or in the result.
static inline int64_t fourier_stored_length(FourierKind kind, int64_t length, bool in_result) {
    return kind == (in_result ? FOURIER_FROM_REAL : FOURIER_TO_REAL) ? length / 2 + 1 : length;
}

static inline bool primitive_is_fourier(Primitive primitive) {
    return primitive == PRIMITIVE_FFT || primitive == PRIMITIVE_IRFFT;
}
