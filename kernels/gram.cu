#include "gram.h"

#include "grid.h"

static __device__ int64_t block_start(const GramLaunch &gram, int64_t index) {
    return min(index * gram.side, gram.size - gram.side);
}

cudaError_t launch_gram_pointers(const GramLaunch *launch, void **lefts, void **rights,
                                 void **products, cudaStream_t stream) {
    GramLaunch gram = *launch;
    return grid_each(gram.blocks * (gram.bands + 1), stream, [=] __device__(int64_t product) {
        int64_t row = 0;
        int64_t column = product % gram.blocks;
        while (column > row)
            column -= ++row;
        int64_t bytes = gram.element_bytes;
        char *band = gram.factor + product / gram.blocks * gram.band * gram.inner_stride * bytes;
        lefts[product] = band + block_start(gram, row) * gram.outer_stride * bytes;
        rights[product] = band + block_start(gram, column) * gram.outer_stride * bytes;
        // The short band is added to the first.
        products[product] =
            gram.partials + product % (gram.blocks * gram.bands) * gram.side * gram.side * bytes;
    });
}

template <class Real, int parts>
static cudaError_t sum_bands(GramLaunch gram, cudaStream_t stream) {
    return grid_each(gram.size * gram.size, stream, [=] __device__(int64_t element) {
        int64_t row = element % gram.size;
        int64_t column = element / gram.size;
        if (row < column)
            return;
        int64_t down = row / gram.side;
        int64_t across = column / gram.side;
        int64_t area = gram.side * gram.side;
        const Real *partial = reinterpret_cast<const Real *>(gram.partials) +
                              parts * ((down * (down + 1) / 2 + across) * area +
                                       (column - block_start(gram, across)) * gram.side + row -
                                       block_start(gram, down));
        double sum[2] = {0, 0};
        for (int64_t band = 0; band < gram.bands; band++)
            for (int part = 0; part < parts; part++)
                sum[part] += partial[band * gram.blocks * area * parts + part];
        sum[1] = gram.hermitian && gram.upper ? -sum[1] : sum[1];

        Real *target =
            static_cast<Real *>(gram.result) +
            parts * (gram.upper ? row * gram.leading + column : column * gram.leading + row);
        bool is_real = parts == 1 || (gram.hermitian && row == column);
        double value[2] = {0, 0};
        auto add = [&](const double *scale, double real, double imaginary) {
            if (scale[0] == 0 && scale[1] == 0)
                return;
            value[0] += scale[0] * real - (scale[1] == 0 ? 0 : scale[1] * imaginary);
            value[1] += scale[0] * imaginary + (scale[1] == 0 ? 0 : scale[1] * real);
        };
        add(gram.alpha, sum[0], sum[1]);
        add(gram.beta, target[0], target[parts - 1]);
        target[parts - 1] = is_real ? 0 : Real(value[1]);
        target[0] = Real(value[0]);
    });
}

cudaError_t launch_gram_sum(const GramLaunch *gram, cudaStream_t stream) {
    if (gram->is_complex)
        return (gram->element_bytes == 8 ? sum_bands<float, 2> : sum_bands<double, 2>)(*gram,
                                                                                       stream);
    return (gram->element_bytes == 4 ? sum_bands<float, 1> : sum_bands<double, 1>)(*gram, stream);
}
