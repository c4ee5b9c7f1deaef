// The eigenvalues of a real tridiagonal matrix by bisection, and its vectors by twisted
// factorisations, with a lane for each. That is several times faster than the QR iteration, whose
// sweeps are serial, but it suits only values that are well apart. A team is at least a warp.
//
// A bidiagonal matrix has two `sides`. Its singular values are the positive eigenvalues of the
// tridiagonal matrix with zeros on its diagonal and d[0], e[0], d[1]... beside it, whose vectors
// take turns between the elements of a right and a left singular vector.
#pragma once

#include "spectra_team.cuh"

template <class S, int sides>
struct Bisection {
    using T = typename S::T;
    using R = RealOf<T>;
    static constexpr int n = S::columns, order = sides * n;
    static constexpr bool single = sizeof(R) == 4;
    // While no element beside the diagonal is smaller, so many steps keep a minor within the range.
    static constexpr R LEAST_BESIDE = R(single ? 0x1p-18 : 0x1p-45);
    static constexpr int UNSCALED_STEPS = single ? 4 : 8;
    // Every other step at least is a bisection or better, and small values need more than all
    // digits.
    static constexpr int MAX_STEPS = single ? 60 : 120;
    static constexpr R HALF_THE_DIGITS = R(single ? 0x1p-12 : 0x1p-26);
    // The vectors of values that are so far apart are close enough to orthogonal to be made so.
    static constexpr R LEAST_GAP = R(single ? 0x1p-18 : 0x1p-44);
    static constexpr int MAX_PASSES = 5;

    SpectrumTeam<S> team;
    const R *d, *e;
    R *values;  // n of them, ascending
    R *scratch; // for `order` numbers
    R bound;    // of all the values

    __device__ __forceinline__ R diagonal(int i) const { return sides == 1 ? d[i] : 0; }

    // Between rows i and i + 1.
    __device__ __forceinline__ R beside(int i) const {
        return sides == 1 ? e[i] : (i % 2 ? e : d)[i / 2];
    }

    // The determinant of the matrix less x and its derivative, times some positive number; and the
    // number of values below x, which is that of the changes of sign among the leading minors.
    struct Evaluation {
        R determinant, slope;
        int below;
    };

    // `scratch` has the squares of the elements left of the diagonal.
    __device__ __forceinline__ Evaluation evaluate(R x) const {
        R minor = 1, earlier = 0, slope = 0, earlier_slope = 0;
        int below = 0;
        auto step = [&](int i) {
            R own = diagonal(i) - x, next = fma(own, minor, -scratch[i] * earlier);
            R next_slope = fma(own, slope, -fma(scratch[i], earlier_slope, minor));
            below += int((bits_of(next) ^ bits_of(minor)) >> 63);
            earlier = minor;
            minor = next;
            earlier_slope = slope;
            slope = next_slope;
        };
#pragma unroll 2
        for (int start = 0; start + UNSCALED_STEPS <= order; start += UNSCALED_STEPS) {
#pragma unroll
            for (int i = 0; i < UNSCALED_STEPS; i++)
                step(start + i);
            R factor = rough_reciprocal(fabs(minor) + fabs(earlier));
            minor *= factor;
            earlier *= factor;
            slope *= factor;
            earlier_slope *= factor;
        }
#pragma unroll
        for (int i = order - order % UNSCALED_STEPS; i < order; i++)
            step(i);
        return {minor, slope, below};
    }

    // The value that has so many below it. Once it is alone in its interval, Newton's method takes
    // over from bisection for as long as its steps shrink.
    __device__ __forceinline__ R find_value(int place) const {
        R low = sides == 1 ? -bound : 0, high = bound, x = (low + high) / 2, last_step = bound;
        int below_low = order - n, below_high = order;
#pragma unroll 1
        for (int i = 0; i < MAX_STEPS && low < x && x < high; i++) {
            Evaluation at = evaluate(x);
            bool is_high = at.below > place;
            low = is_high ? low : x;
            high = is_high ? x : high;
            below_low = is_high ? below_low : at.below;
            below_high = is_high ? at.below : below_high;
            R next = fma(-at.determinant, reciprocal_of_ordinary(at.slope), x),
              step = fabs(next - x);
            // The slope has the other sign at the neighbouring values.
            bool leads_there = below_high - below_low == 1 && (at.slope > 0) == (place % 2 == 1);
            if (leads_there && step <= fmin(2 * EPSILON<R> * bound, HALF_THE_DIGITS * fabs(x)))
                return next;
            bool is_good = leads_there && low < next && next < high && step < last_step / 2;
            x = is_good ? next : (low + high) / 2;
            last_step = is_good ? step : bound;
        }
        return x;
    }

    // Whether the matrix suits the method.
    __device__ __forceinline__ bool find_values() {
        auto left_of = [&](int i) { return i > 0 && i < order ? fabs(beside(i - 1)) : 0; };
        bound = R(1.01) * team.largest({0, order}, [&](int i) {
            return fabs(diagonal(i)) + left_of(i) + left_of(i + 1);
        });
        bool splits = false;
        team.each({0, order}, [&](int i) {
            scratch[i] = left_of(i) * left_of(i);
            splits |= i > 0 && left_of(i) < LEAST_BESIDE;
        });
        if (team.any(splits))
            return false;
        team.each({0, n}, [&](int k) { values[k] = find_value(order - n + k); });
        team.sync();
        bool is_close = false;
        team.each({1, S::vectors ? n : 0},
                  [&](int k) { is_close |= values[k] - values[k - 1] < LEAST_GAP * bound; });
        return !team.any(is_close);
    }

    // The vector for that value, in element(i). The matrix less the value is factored from the top
    // and from the bottom, and the two meet in the row where that leaves the least residual.
    template <class Element>
    __device__ __forceinline__ void find_vector(R value, Element element) const {
        // Takes the pivot of one row, and gives its multiplier and what the next pivot loses.
        auto eliminate = [](R pivot, R link, R &loss) {
            R ratio = link * reciprocal_of_ordinary(pivot + copysign(NEGLIGIBLE<R>, pivot));
            loss = ratio * link;
            return ratio;
        };
        R loss = 0, least = 0;
#pragma unroll 2
        for (int i = 0; i < order - 1; i++)
            element(i) = op_cast<T>(eliminate(diagonal(i) - value - loss, beside(i), loss));
        int twist = order - 1;
        loss = 0;
#pragma unroll 2
        for (int i = order - 1; i >= 0; i--) {
            R link = i > 0 ? beside(i - 1) : 0, pivot = diagonal(i) - value - loss;
            R residual = fabs(pivot - (i > 0 ? op_real(element(i - 1)) * link : 0));
            twist = residual < least ? i : twist;
            least = twist == i ? residual : least;
            eliminate(pivot, link, loss);
        }
        loss = 0;
#pragma unroll 2
        for (int i = order - 1; i > twist; i--)
            element(i) = op_cast<T>(eliminate(diagonal(i) - value - loss, beside(i - 1), loss));
        element(twist) = op_cast<T>(1);
        // From the twist up to the top, and then from the twist down.
        R last = 1;
        auto row = [&](int step) { return step <= twist ? twist - step : step; };
        load_ahead<S::ahead>(
            {1, order}, 1, [&](int step) { return op_real(element(row(step))); },
            [&](int step, R ratio) {
                last = -ratio * (step == twist + 1 ? 1 : last);
                element(row(step)) = op_cast<T>(last);
            });
    }

    // The columns of z are orthogonal, but for those of close values. Each gets length 1, and then
    // loses its share of the one before, of the one before that, and so on. The error that is left
    // is the square of a share, and this gives whether that calls for another pass.
    template <class M>
    __device__ __forceinline__ bool orthonormalise(M z) const {
        bool is_rough = false;
        auto find_products = [&](int distance) {
            team.template each_dot<S::split>(
                {0, n}, {distance, n},
                [&](int i, int j) {
                    return Pair<R, R>{op_real(z(i, j - distance)), op_real(z(i, j))};
                },
                [&](int j, R dot, Range own) {
                    if (own.first == 0)
                        scratch[j] = distance == 0 ? 1 / sqrt(dot) : dot;
                    is_rough |= distance > 0 && dot * dot > EPSILON<R>;
                });
            team.sync();
        };
        bool is_near = true;
#pragma unroll 1
        for (int distance = 0; team.any(is_near); distance++) {
            find_products(distance);
            team.each({0, n}, [&](int i) {
                load_ahead<S::ahead>(
                    {1, n + 1 - distance}, 1,
                    [&](int back) {
                        int j = n - back;
                        R own = distance == 0 ? 0 : op_real(z(i, j));
                        return fma(distance == 0 ? scratch[j] : -scratch[j],
                                   op_real(z(i, j - distance)), own);
                    },
                    [&](int back, R element) { z(i, n - back) = op_cast<T>(element); });
            });
            is_near = false;
            team.each({distance + 1, n}, [&](int j) {
                is_near |= (values[j] - values[j - distance - 1]) * n < bound;
            });
        }
        return team.any(is_rough);
    }

    // They go to the first n rows of `left`, and of `right` if there are two sides.
    template <class L, class M>
    __device__ __forceinline__ void find_vectors(L left, M right) const {
        team.each({0, n}, [&](int k) {
            find_vector(values[k], [&](int i) -> T & {
                return sides == 1 ? left(i, k) : i % 2 ? left(i / 2, k) : right(i / 2, k);
            });
        });
        bool is_rough = true;
#pragma unroll 1
        for (int pass = 0; pass < MAX_PASSES && is_rough; pass++) {
            is_rough = orthonormalise(left);
            if constexpr (sides == 2)
                is_rough |= orthonormalise(right);
        }
    }
};
