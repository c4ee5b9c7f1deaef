// Fourier transforms by cuFFT or FFTW.
#include "ir/fourier.h"
#include "planner/algorithms/counts.h"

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

// The rows of a matrix that may be stored by columns. For these lengths, cuFFT reads them where
// they are in less time than a transposition takes: on an H100, 0.45 ms against 0.55 for 256 MiB.
static bool reads_strides(const Operation *operation, const Conditions *conditions) {
    const Shape *shape = operation->operands[0];
    if (!has_generated_kernels(conditions) || shape->rank != 2 ||
        operation->settings->reduced != 1U << 1 || !shape_equal(shape, operation->result))
        return false;
    int64_t length = shape_columns(shape);
    bool pays = operation->dtype == DTYPE_COMPLEX128 && length > 4096 && length <= 65536 &&
                (length & (length - 1)) == 0;
    return shape_rows(shape) > 1 && length > 2 && (pays || conditions->forced == &fft_strided);
}

const Algorithm fft_strided = {
    .name = "strided",
    .primitive = PRIMITIVE_FFT,
    .applies = reads_strides,
    .is_fastest = always_fastest,
    .flops = fourier_flops,
    .efficiency = 0.2,
    .workspace = fourier_workspace,
    .leaf = LEAF_STRIDED,
    .layouts = &(const Layouts){{{LAYOUT_MATRIX, FORM_PLAIN | FORM_TRANSPOSED}}, {LAYOUT_DENSE}}};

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
