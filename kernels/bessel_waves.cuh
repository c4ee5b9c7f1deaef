// J and Y of order 0 and 1 where they oscillate. CUDA's own have only eleven digits there.
#pragma once

#include "complex.cuh"
#include "normal_distribution.h"

// Each gives J + iY.

// Miller's backward recurrence for J, and Neumann's series for Y (DLMF 10.23.17), for x up to 20.
__device__ inline Complex<double> bessel_by_recurrence(int order, double x) {
    double step = 2 / x;
    double even = 1, odd = 0; // multiples of J(2k) and J(2k + 1)
    double total = 0, series = 0;
#pragma unroll
    for (int k = 27; k > 0; k--) {
        double below = 2 * k * step * even - odd;
        total += 2 * even;
        series += (k % 2 ? -1.0 : 1.0) / k * (order ? below - odd : -2 * even);
        even = (2 * k - 1) * step * below - even;
        odd = below;
    }
    double scale = 1 / (total + even), j = order ? odd : even;
    double y = (log(x / 2) + EULER_GAMMA) * j + series - (order ? even * step / 2 : 0);
    return {j * scale, 2 / SPECIAL_PI * y * scale};
}

// Hankel's expansion (DLMF 10.17.5), for x from 20.
__device__ inline Complex<double> bessel_by_expansion(int order, double x) {
    double inverse = 1 / x;
    Complex<double> sum = {1, 0};
#pragma unroll
    for (int k = 20; k > 0; k--) {
        double ratio = (4 * order - (2 * k - 1) * (2 * k - 1)) * (0.125 / k) * inverse;
        sum = {1 - ratio * sum.im, ratio * sum.re};
    }
    double height = sqrt(inverse / SPECIAL_PI);
    Complex<double> phase = {order ? -height : height, -height};
    return isinf(x) ? Complex<double>{0, 0} : sum * Complex<double>{cos(x), sin(x)} * phase;
}

template <int order>
__device__ __noinline__ Complex<double> bessel_wave(double x) {
    return x < 20 ? bessel_by_recurrence(order, x) : bessel_by_expansion(order, x);
}
