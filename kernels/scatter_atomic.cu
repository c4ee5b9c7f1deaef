// Adds integers by atomics. To set, it finds the last of each bin's targets by an atomic maximum.
#include "scatter.h"

namespace {

constexpr int64_t cached_bins = 5 << 20;

template <class Element>
cudaError_t set_by_atomics(Arrays<Element> arrays, unsigned *lasts, cudaStream_t stream) {
    Targets targets = arrays.targets;
    bool repeats_often = targets.count / 8 >= targets.bins;
    GRID_TRY(cudaMemsetAsync(lasts, 0, targets.bins * sizeof *lasts, stream));
    // Atomics are several times faster within the L2 cache, which repays reading the targets again.
    int64_t slice = targets.bins > 16 * cached_bins || targets.count < targets.bins / 4
                        ? targets.bins
                        : pieces_of(targets.bins, pieces_of(targets.bins, cached_bins));
    for (int64_t first = 0; first < targets.bins; first += slice) {
        int64_t end = std::min(first + slice, targets.bins);
        // From the last, so that most targets that repeat find a later one already there.
        GRID_TRY(grid_each(pieces_of(targets.count, 2), stream, [=] __device__(int64_t index) {
            unsigned numbers[] = {unsigned(targets.count - 2 * index),
                                  unsigned(max(targets.count - 2 * index - 1, int64_t(1)))};
            int64_t bins[] = {targets[numbers[0] - 1], targets[numbers[1] - 1]};
            for (int i = 0; i < 2; i++)
                if (bins[i] >= first && bins[i] < end &&
                    (!repeats_often || __ldcg(&lasts[bins[i]]) < numbers[i]))
                    atomicMax(&lasts[bins[i]], numbers[i]);
        }));
    }
    return grid_each(targets.bins * arrays.columns, stream, [=] __device__(int64_t index) {
        if (unsigned number = lasts[index / arrays.columns])
            arrays.base[index] = arrays.value(number - 1, index % arrays.columns);
    });
}

constexpr int histogram_threads = 1024, histogram_blocks = 264, histogram_batch = 4;

// Adds one number at every target, by counting them in shared memory.
template <class Element>
__global__ void __launch_bounds__(histogram_threads) add_histogram(Arrays<Element> arrays) {
    const Targets &targets = arrays.targets;
    unsigned *counts = shared_at<unsigned>(0);
    for (int bin = threadIdx.x; bin <= targets.bins; bin += histogram_threads)
        counts[bin] = 0;
    __syncthreads();
    int64_t stride = int64_t(gridDim.x) * histogram_threads;
    for (int64_t first = blockIdx.x * histogram_threads + threadIdx.x; first < targets.count;
         first += histogram_batch * stride) {
        int64_t given[histogram_batch];
#pragma unroll
        for (int i = 0; i < histogram_batch; i++)
            given[i] = first + i * stride < targets.count ? targets.given(first + i * stride)
                                                          : targets.bins;
#pragma unroll
        for (int i = 0; i < histogram_batch; i++)
            atomicAdd(&counts[targets.bin_of(given[i], first + i * stride < targets.count)], 1);
    }
    __syncthreads();
    for (int bin = threadIdx.x; bin < targets.bins; bin += histogram_threads)
        if (counts[bin] > 0)
            atomicAdd(&arrays.base[bin], counts[bin] * arrays.values[0]);
}

template <class Element>
cudaError_t add_by_atomics(Arrays<Element> arrays, cudaStream_t stream) {
    Targets targets = arrays.targets;
    int64_t bytes = (targets.bins + 1) * int64_t(sizeof(unsigned));
    if (arrays.columns == 1 && arrays.step == 0 && bytes <= shared_bytes) {
        int64_t blocks = std::min<int64_t>(
            pieces_of(targets.count, histogram_threads * histogram_batch), histogram_blocks);
        add_histogram<<<unsigned(blocks), histogram_threads, bytes, stream>>>(arrays);
        return cudaGetLastError();
    }
    return grid_each(targets.count * arrays.columns, stream, [=] __device__(int64_t index) {
        int64_t row = index / arrays.columns, column = index % arrays.columns;
        Element value = arrays.value(row, column);
        if (int64_t bin = targets.bin_of(targets.given(row), column == 0); bin < targets.bins)
            atomicAdd(&arrays.cell(bin, column), value);
    });
}

template <class Join>
struct ByAtomics {
    using Element = typename Join::Element;
    Scatter scatter;
    int64_t scratch_bytes;

    explicit ByAtomics(const Scatter &given)
        : scatter(given), scratch_bytes(given.adds ? 0 : given.base.count * sizeof(unsigned)) {}

    cudaError_t launch(cudaStream_t stream) const {
        Arrays<Element> arrays(scatter);
        if (!scatter.adds)
            return set_by_atomics(arrays, static_cast<unsigned *>(scatter.scratch), stream);
        if constexpr (std::is_integral_v<Element> && !std::is_same_v<Element, bool>)
            return add_by_atomics(arrays, stream);
        return cudaErrorInvalidValue;
    }
};

} // namespace

const ScatterMethod scatter_by_atomics = method_of<ByAtomics>();
