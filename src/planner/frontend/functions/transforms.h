// A Fourier transform as NumPy defines it, made of the primitives of ir/fourier.h.
#pragma once

#include "ir/fourier.h"
#include "ir/graph/graph.h"

typedef struct Transform {
    FourierKind kind;
    Shape shape;   // of the signal, with the batch axes
    Axes axes;     // not none
    int half_axis; // the one along which a real signal has half a spectrum
    double scale;
} Transform;

// `x` has any type, but not a complex one for FOURIER_FROM_REAL. It is cut, or padded with zeros.
const Value *transform_build(Graph *graph, const Transform *transform, const Value *x);
