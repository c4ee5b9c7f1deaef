// Bisection on Sturm counts, with several points for each eigenvalue at once. The counts come from
// the pivots of the shifted matrix, which is slower than the minors of spectra_bisection.cuh but
// stays in range where the matrix splits or is graded.
#include "tridiagonal.h"

#include "grid.h"
#include "matrices.cuh"

namespace {

constexpr int THREADS = 128;
// A count is a chain of divisions, so up to about this many threads take no longer than one.
constexpr int64_t FREE_THREADS = 50000;
// No pivot is smaller and no eigenvalue larger, so nothing overflows.
constexpr double LEAST_PIVOT = 0x1p-900, BOUND = 0x1p50;

// Of the eigenvalues up to x.
__device__ __forceinline__ int count_up_to(const TridiagonalMatrix &matrix, double x) {
    int count = 0;
    auto take = [&](double pivot) {
        pivot = leading_bits(pivot) < leading_bits(LEAST_PIVOT) ? -LEAST_PIVOT : pivot;
        count += int(bits_of(pivot) >> 63);
        return pivot;
    };
    double pivot = take(matrix.diagonal[0] - x);
#pragma unroll 8
    for (int i = 1; i < matrix.order; i++) {
        double beside = matrix.beside[i - 1];
        // The square of a small singular value would underflow.
        pivot = take(fma(-beside, beside * reciprocal_of_ordinary(pivot), matrix.diagonal[i] - x));
    }
    return count;
}

// Intervals are of the doubles' places in their order, with 0 for zero. So the smallest eigenvalues
// of a graded matrix get all their digits in as many steps as the largest.
__device__ __forceinline__ double double_at(long long place) {
    return place < 0 ? -__longlong_as_double(-place) : __longlong_as_double(place);
}

// A team of `lanes` cuts its interval into one part more. Two teams have the same points for as
// long as they have the same interval, so the values come out in order whatever the roundings.
__global__ void __launch_bounds__(THREADS)
    bisect(TridiagonalMatrix matrix, bool singular, int count, int lanes, void *values) {
    int thread = blockIdx.x * THREADS + threadIdx.x, member = thread % lanes;
    int index = thread / lanes, lower_ones = singular ? matrix.order - 1 - index : index;
    unsigned team = (WHOLE_WARP >> (WARP - lanes)) << (thread % WARP - member);
    // The value is above `low`, by no more than `width`.
    unsigned long long low = singular ? 0 : -bits_of(BOUND), width = bits_of(BOUND) - low;
    while (width > (matrix.real_bytes == 4 ? 1 << 27 : 1)) {
        width = (width + lanes) / (lanes + 1);
        bool is_low = count_up_to(matrix, double_at(low + (member + 1) * width)) <= lower_ones;
        low += __popc(team & __ballot_sync(WHOLE_WARP, is_low)) * width;
    }
    double value = double_at(low + width);
    value = fabs(value) > 2 * LEAST_PIVOT ? value : 0;
    if (member > 0 || index >= count)
        return;
    if (matrix.real_bytes == 4)
        static_cast<float *>(values)[index] = float(value);
    else
        static_cast<double *>(values)[index] = value;
}

} // namespace

cudaError_t launch_bisection(const TridiagonalMatrix *matrix, bool singular, void *values,
                             cudaStream_t stream) {
    int count = singular ? matrix->order / 2 : matrix->order, lanes = WARP;
    while (lanes > 2 && int64_t(count) * lanes > FREE_THREADS)
        lanes /= 2;
    auto blocks = unsigned(pieces_of(int64_t(count) * lanes, THREADS));
    bisect<<<blocks, THREADS, 0, stream>>>(*matrix, singular, count, lanes, values);
    return cudaGetLastError();
}
