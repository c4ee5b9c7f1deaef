// Fourier transforms by cuFFT or FFTW.
#include "ir/fourier.h"
#include "planner/algorithms/algorithm.h"

#include <math.h>

// 5 n log2(n) for a complex signal. A half spectrum has half the elements, and takes half of that.
static double fourier_flops(const Operation *operation) {
    FourierBatch batch = fourier_batch(operation);
    return 5 * (double)shape_count(operation->result) * log2((double)fourier_points(&batch));
}

static bool has_small_factors(int64_t length) {
    for (int64_t factor = 2; factor <= 7; factor++)
        while (length % factor == 0)
            length /= factor;
    return length == 1;
}

// cuFFT takes up to a complex copy of the signals, two of real ones of odd length, which it pairs,
// and up to eight where Bluestein's algorithm pads them. The backend transforms as many at a time
// as there is room for, which must be two.
static int64_t fourier_workspace(const Operation *operation) {
    FourierBatch batch = fourier_batch(operation);
    int64_t copies = 1 + batch.lengths[batch.rank - 1] % 2;
    for (int axis = 0; axis < batch.rank; axis++)
        copies = has_small_factors(batch.lengths[axis]) ? copies : 8;
    int64_t each = copies * fourier_points(&batch) * dtype_size(operation->dtype);
    int64_t members = batch.outer * batch.inner;
    return each * smaller(members, larger(2, 256 * MIB / each)) + 16 * KIB;
}

// cuFFT takes real numbers only where a complex one could be.
static const Layouts layouts = {{{LAYOUT_DENSE, .has_even_offset = true}},
                                {LAYOUT_DENSE, LAYOUT_DENSE}};

const Algorithm fft_library = {.name = "library",
                               .primitive = PRIMITIVE_FFT,
                               .flops = fourier_flops,
                               .efficiency = 0.2,
                               .workspace = fourier_workspace,
                               .layouts = &layouts};

const Algorithm irfft_library = {.name = "library",
                                 .primitive = PRIMITIVE_IRFFT,
                                 .flops = fourier_flops,
                                 .efficiency = 0.2,
                                 .workspace = fourier_workspace,
                                 .layouts = &layouts_dense};
