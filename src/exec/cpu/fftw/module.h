// One-dimensional transforms by FFTW. They are a module of their own, so that only jobs with a
// Fourier transform need that library, and no other part of lapipe is linked with it.
#pragma once

#include "base/error.h"
#include "ir/fourier.h"

#define FFTW_MODULE "fftw"
#define FFTW_SYMBOL "lapipe_fftw"

// Signals of one length. Strides and distances are in elements, of the operand and then the result.
typedef struct FourierLines {
    FourierKind kind;
    bool is_single;
    int64_t length, count;
    int64_t stride;       // between the elements of a line
    int64_t distances[2]; // between lines
} FourierLines;

typedef struct FftwCalls {
    const char *version;
    // From any thread. `from` may be `to` if both are complex, and is destroyed by FOURIER_TO_REAL.
    Status (*transform)(const FourierLines *lines, void *from, void *to, Error *error);
    Label (*describe)(void);
} FftwCalls;
