// One-dimensional transforms by FFTW. They are a module of their own, so that only jobs with a
// Fourier transform need that library, and no other part of lapipe is linked with it.
#pragma once

#include "base/error.h"
#include "ir/fourier.h"

#define FFTW_MODULE "fftw"
#define FFTW_SYMBOL "lapipe_fftw"

// Signals of one length, each without gaps.
typedef struct FourierLines {
    FourierKind kind;
    bool is_single;
    int64_t length, count;
    int64_t distances[2]; // from line to line, in elements of the operand and of the result
} FourierLines;

typedef struct FftwCalls {
    const char *version;
    // From any thread. The arrays do not overlap, and FOURIER_TO_REAL destroys `from`.
    Status (*transform)(const FourierLines *lines, void *from, void *to, Error *error);
    Label (*describe)(void);
} FftwCalls;
