// Householder reflections H = I - tau v v.H of a team's matrix, and the reductions made of them.
#pragma once

#include "spectra_team.cuh"

// H.H takes a vector to beta times the first unit vector. v is 1, and then the rest of that vector
// times `scale`.
template <class T>
struct Reflector {
    T tau, scale;
    RealOf<T> beta;
};

// `rest` is the sum of the squares of all elements but the first.
template <class T>
__device__ __forceinline__ Reflector<T> reflector_of(T first, RealOf<T> rest) {
    using R = RealOf<T>;
    R square = squared_size(first) + rest;
    if (rest == 0 || square < NEGLIGIBLE<R> * NEGLIGIBLE<R>) {
        if (op_imag(first) == 0)
            return {T{}, T{}, op_real(first)};
        return {op_cast<T>(1) - op_sign(first), T{}, op_abs(first)};
    }
    R reciprocal = -copysign(inverse_root(square), op_real(first)), beta = square * reciprocal;
    T gap = first - op_cast<T>(beta);
    return {times_real(gap, -reciprocal),
            times_real(op_conj(gap), reciprocal_of_ordinary(squared_size(gap))), beta};
}

// The reflector for those rows of column k of `a`. Its v goes to the same rows of `v`, which may be
// that column.
template <class S, class M, class T = typename S::T>
__device__ __forceinline__ Reflector<T> make_reflector(const SpectrumTeam<S> &team, M a, Range rows,
                                                       int k, T *v) {
    auto rest = team.sum({rows.first + 1, rows.end}, [&](int i) { return squared_size(a(i, k)); });
    Reflector<T> reflector = reflector_of(a(rows.first, k), rest);
    team.sync();
    team.each(rows,
              [&](int i) { v[i] = i == rows.first ? op_cast<T>(1) : a(i, k) * reflector.scale; });
    team.sync();
    return reflector;
}

// That block of `a` becomes (I - tau v v.H) times itself, where v(i) is the element for row i.
template <int split, class S, class M, class V, class T = typename S::T>
__device__ __forceinline__ void reflect(const SpectrumTeam<S> &team, M a, Range rows, Range columns,
                                        V v, T tau) {
    team.template each_dot<split>(
        rows, columns,
        [&](int i, int j) {
            return Pair<T, T>{op_conj(v(i)), a(i, j)};
        },
        [&](int j, T dot, Range own) {
            T factor = -(tau * dot);
            load_ahead<S::ahead>(
                own, split, [&](int i) { return plus_product(a(i, j), v(i), factor); },
                [&](int i, T element) { a(i, j) = element; });
        });
    team.sync();
}

// That block becomes H.H times itself.
template <class S, class M, class T = typename S::T>
__device__ __forceinline__ void reflect_rows(const SpectrumTeam<S> &team, M a, Range rows,
                                             Range columns, const T *v, T tau) {
    reflect<S::split>(
        team, a, rows, columns, [&](int i) { return v[i]; }, op_conj(tau));
}

// Column k of `q` holds a v from its diagonal down, for each k from `first`. It becomes the
// first columns of the product of their reflections.
template <class S, class M, class T = typename S::T>
__device__ __forceinline__ void form_product(const SpectrumTeam<S> &team, M q, int rows, int first,
                                             const T *taus) {
#pragma unroll 1
    for (int k = S::columns - 1; k >= 0; k--) {
        T *v = &q(0, k);
        if (k >= first)
            reflect_rows(team, q, {k, rows}, {k + 1, S::columns}, v, op_conj(taus[k]));
        team.each({0, rows}, [&](int i) {
            T unit = op_cast<T>(i == k);
            v[i] = i < k || k < first ? unit : unit - taus[k] * v[i];
        });
        team.sync();
    }
}

// Multiplies the square `z`, with zeros below it, by the product that form_product would make. So
// many `lanes` keep a column in their registers through all the reflections.
template <int rows, int lanes, class S, class M, class T = typename S::T>
__device__ __forceinline__ void apply_product(const SpectrumTeam<S> &team, M q, int first,
                                              const T *taus, M z) {
    constexpr int n = S::columns, depth = (rows + lanes - 1) / lanes;
    int part = team.lane % lanes;
#pragma unroll 1
    for (int start = team.lane / WARP * (WARP / lanes); start < n; start += S::lanes / lanes) {
        int j = start + team.lane % WARP / lanes;
        T own[depth];
#pragma unroll
        for (int i = 0; i < depth; i++)
            own[i] = j < n && part + i * lanes < n ? z(part + i * lanes, j) : T{};
#pragma unroll 1
        for (int k = n - 1; k >= first; k--) {
            T v[depth], sums[2] = {};
#pragma unroll
            for (int i = 0; i < depth; i++) {
                int row = part + i * lanes;
                v[i] = row >= k && row < rows ? q(row, k) : T{};
                sums[i % 2] = plus_product(sums[i % 2], op_conj(v[i]), own[i]);
            }
            T factor = -taus[k] * sum_in_team<lanes>(sums[0] + sums[1]);
#pragma unroll
            for (int i = 0; i < depth; i++)
                own[i] = plus_product(own[i], v[i], factor);
        }
#pragma unroll
        for (int i = 0; i < depth; i++)
            if (j < n && part + i * lanes < rows)
                z(part + i * lanes, j) = own[i];
    }
}

// That block of a Hermitian matrix becomes H.H times itself times H, by an update of rank two. `y`
// is room for a column.
template <class S, class M, class T = typename S::T>
__device__ __forceinline__ void reflect_hermitian(const SpectrumTeam<S> &team, M a, Range rows,
                                                  const T *v, T tau, T *y) {
    team.template each_dot<S::split>(
        rows, rows,
        [&](int i, int j) {
            return Pair<T, T>{op_conj(a(i, j)), v[i]};
        },
        [&](int j, T dot, Range own) {
            if (own.first == rows.first)
                y[j] = tau * dot;
        });
    team.sync();
    auto both = team.sum(rows, [&](int i) { return op_real(op_conj(tau * v[i]) * y[i]); });
#pragma unroll 1
    for (int j = rows.first + team.lane / S::split; j < rows.end; j += S::lanes / S::split) {
        T of_v = op_conj(times_real(v[j], both) - y[j]), of_y = -op_conj(v[j]);
        load_ahead<S::ahead>(
            {rows.first + team.lane % S::split, rows.end}, S::split,
            [&](int i) { return plus_product(plus_product(a(i, j), v[i], of_v), y[i], of_y); },
            [&](int i, T element) { a(i, j) = element; });
    }
    team.sync();
}

// A becomes Q.H A Q, which has zeros below its first subdiagonal. That is real, and goes to `e`
// instead. The v go to `q` and the taus to `taus`, as form_product takes them from 1. If A is
// Hermitian, only its diagonal is of use afterwards.
template <bool hermitian, class S, class M, class Q, class T = typename S::T>
__device__ __forceinline__ void reduce_to_hessenberg(const SpectrumTeam<S> &team, M a, Q q, T *taus,
                                                     RealOf<T> *e) {
    constexpr int n = S::columns;
#pragma unroll 1
    for (int k = 1; k < n; k++) {
        Range rest = {k, n};
        T *v = &q(0, k);
        Reflector<T> reflector = make_reflector(team, a, rest, k - 1, v);
        if (team.lane == 0) {
            taus[k] = reflector.tau;
            e[k - 1] = reflector.beta;
        }
        if constexpr (hermitian) {
            reflect_hermitian(team, a, rest, v, reflector.tau, &q(0, 0));
        } else {
            reflect_rows(team, a, rest, rest, v, reflector.tau);
            reflect<1>(
                team, a.transposed(), rest, {0, n}, [&](int i) { return op_conj(v[i]); },
                reflector.tau);
        }
    }
}

// A = U B W.T, where B is real, with d on its diagonal and e above it. The v of U stay in A, and
// those of W go to `w`, as form_product takes them from 0 and from 1.
template <class S, class M, class W, class T = typename S::T>
__device__ __forceinline__ void reduce_to_bidiagonal(const SpectrumTeam<S> &team, M a, W w,
                                                     T *left_taus, T *right_taus, RealOf<T> *d,
                                                     RealOf<T> *e) {
    constexpr int m = S::rows, n = S::columns;
#pragma unroll 1
    for (int k = 0;; k++) {
        Range rest = {k + 1, n};
        Reflector<T> left = make_reflector(team, a, {k, m}, k, &a(0, k));
        if (team.lane == 0) {
            left_taus[k] = left.tau;
            d[k] = left.beta;
        }
        if (k + 1 == n)
            break;
        reflect_rows(team, a, {k, m}, rest, &a(0, k), left.tau);
        T *v = &w(0, k + 1);
        Reflector<T> right = make_reflector(team, a.transposed(), rest, k, v);
        if (team.lane == 0) {
            right_taus[k + 1] = right.tau;
            e[k] = right.beta;
        }
        reflect<1>(
            team, a.transposed(), rest, {k + 1, m}, [&](int i) { return v[i]; },
            op_conj(right.tau));
    }
    team.sync();
}
