// gesvd and syevd of small matrices, by LAPACK's methods: reflections to a bidiagonal or
// tridiagonal matrix, and then bisection or the QR iteration. Both give A conj(W) = U diag(d),
// where W = conj(U) for syevd.
//
// Each member is scaled, verified, and if need be done again, in the way that
// src/planner/algorithms/spectra has for the libraries.
#pragma once

#include "spectra_bisection.cuh"
#include "spectra_reflectors.cuh"
#include "spectra_rotations.cuh"

// From -1 up to 1.
template <class R>
__device__ __forceinline__ R noise(unsigned i, unsigned j) {
    unsigned bits = (i + 1) * 0x9e3779b1U + (j + 1) * 0x85ebca77U;
    bits = (bits ^ bits >> 15) * 0x2c1b3c6dU;
    return R(int(bits ^ bits >> 13)) * R(0x1p-31);
}

template <class S, bool is_svd>
struct OrthogonalDecomposition {
    using T = typename S::T;
    using R = RealOf<T>;
    static constexpr int m = S::rows, n = S::columns, sides = is_svd ? 2 : 1;
    static constexpr int MAX_SWEEPS = 40 * n, PROBES = 2;

    struct Vectors {
        union {
            T taus[sides][n];
            Rotation<R> turns[sides][n];
            T product[n];
        };
        R d[n], e[n], probe[n]; // a sweep reads one element past d, and ignores it
        R scratch[S::bisects ? sides * n : 1];
        short places[n];
        Block block;
    };

    SpectrumTeam<S> team;
    Vectors &vectors;
    const MatrixView<T, n, 1> original;
    // The first has n + 1 columns for A and U. For syevd the reflector from column k of A belongs
    // in column k + 1 of U, so A begins one later. The second has bisection's U, W, and bisection's
    // W.
    const ColumnMajor<T, S::pitch> room, more_room;
    ColumnMajor<T, S::pitch> a, u;
    ColumnMajor<T, S::vectors ? S::right_pitch : 0> w;
    R factor; // by which the matrix is scaled; 0 if it is not finite

    __device__ __forceinline__ OrthogonalDecomposition(const SpectrumTeam<S> &team,
                                                       const SmallLaunch &launch)
        : team(team), vectors(team.template shared<Vectors>()), original{team.template result<T>(
                                                                    launch, 0, m * n)},
          room{team.template matrices<0>(launch)}, more_room{
                                                       team.template matrices<n + 1>(launch)} {}

    __device__ __forceinline__ T element(int row, int column) const {
        T value = times_real(original(row, column), factor);
        return factor == 0 ? T{} : value;
    }

    // For the second attempt each element moves by a rounding of itself, and 1/n of one of 1.
    __device__ __forceinline__ void load(bool perturbs) {
        a = {&room(0, !is_svd)};
        u = room;
        w = {&more_room(0, S::bisects && S::vectors ? n : 0)};
        team.template each_element<m, n>(
            [&](int i, int j) { return element(i, j); },
            [&](int i, int j, T value) {
                if (perturbs)
                    value = value +
                            op_cast<T>((largest_part(value) + R(1) / m) * EPSILON<R> *
                                       noise<R>(is_svd ? i : min(i, j), is_svd ? j : max(i, j)));
                a(i, j) = value;
            });
        team.sync();
    }

    __device__ __forceinline__ void reduce() const {
        if constexpr (is_svd) {
            reduce_to_bidiagonal(team, a, w, vectors.taus[0], vectors.taus[1], vectors.d,
                                 vectors.e);
        } else {
            reduce_to_hessenberg<true>(team, a, u, vectors.taus[0], vectors.e);
            team.each({0, n}, [&](int k) { vectors.d[k] = op_real(a(k, k)); });
            team.sync();
        }
    }

    // Whether the member suits bisection. If not, nothing has changed.
    __device__ __forceinline__ bool bisect() {
        Bisection<S, sides> bisection = {team, vectors.d, vectors.e, vectors.probe,
                                         vectors.scratch};
        if (!bisection.find_values())
            return false;
        if constexpr (S::vectors) {
            decltype(u) left = more_room;
            decltype(w) right = {&w(0, n)};
            bisection.find_vectors(left, right);
            apply_product<m, S::left_lanes>(team, u, !is_svd, vectors.taus[0], left);
            if constexpr (is_svd)
                apply_product<n, S::right_lanes>(team, w, 1, vectors.taus[1], right);
            u = left;
            w = right;
        }
        team.each({0, n}, [&](int k) { vectors.d[k] = bisection.values[k]; });
        team.sync();
        return true;
    }

    // Gives the block that it has swept.
    __device__ __forceinline__ Block sweep(int bottom, R floor) const {
        Block block =
            find_block(vectors.d, vectors.e, bottom, EPSILON<R> * (is_svd ? 2 : R(0.5)), floor);
        auto record = [&](int side, int i, Rotation<R> turn) {
            if constexpr (S::vectors)
                vectors.turns[side][i] = turn;
        };
        if (block.bottom > 0 && is_svd)
            sweep_bidiagonal(vectors.d, vectors.e, block.top, block.bottom, record);
        else if (block.bottom > 0)
            sweep_tridiagonal(vectors.d, vectors.e, block.top, block.bottom, record);
        return block;
    }

    // The QR iteration. Gives whether it converged.
    __device__ __forceinline__ bool iterate(R floor) const {
        if constexpr (S::vectors)
            form_product(team, u, m, !is_svd, vectors.taus[0]);
        if constexpr (S::vectors && is_svd)
            form_product(team, w, n, 1, vectors.taus[1]);
        Block block = {0, n - 1};
#pragma unroll 1
        for (int count = 0; count < MAX_SWEEPS; count++) {
            if (team.lane == 0)
                vectors.block = block = sweep(block.bottom, floor);
            if constexpr (S::vectors) {
                team.sync();
                block = vectors.block;
                team.each({0, m + is_svd * n}, [&](int i) {
                    bool in_w = is_svd && i >= m;
                    rotate_row<S::ahead>(in_w ? &w(i - m, 0) : &u(i, 0),
                                         in_w ? S::right_pitch : S::pitch, vectors.turns[in_w],
                                         block);
                });
            }
            if (S::vectors ? !team.any(block.bottom > 0) : team.lane > 0 || block.bottom == 0)
                break;
        }
        team.sync();
        return vectors.block.bottom == 0;
    }

    // Calls use(i, sum) with the sum of the products of factors(i, j) over each row.
    template <class Factors, class Use>
    __device__ __forceinline__ void each_row(int rows, Factors factors, Use use) const {
        constexpr int split = S::lanes >= 4 * m ? 4 : S::lanes >= 2 * m ? 2 : 1;
        team.template each_dot<split>(
            {0, n}, {0, rows}, [&](int j, int i) { return factors(i, j); },
            [&](int i, T dot, Range own) {
                if (own.first == 0)
                    use(i, dot);
            });
        team.sync();
    }

    // The square of the norm of Q.H Q z - z, for the probe z. Leaves Q z in the spare column.
    template <class M>
    __device__ __forceinline__ R orthogonality(M q, int rows) const {
        T *image = &room(0, n);
        each_row(
            rows,
            [&](int i, int j) {
                return Pair<T, T>{q(i, j), op_cast<T>(vectors.probe[j])};
            },
            [&](int i, T dot) { image[i] = dot; });
        team.template each_dot<S::split>(
            {0, rows}, {0, n},
            [&](int i, int j) {
                return Pair<T, T>{op_conj(q(i, j)), image[i]};
            },
            [&](int j, T dot, Range own) {
                if (own.first == 0)
                    vectors.product[j] = dot - op_cast<T>(vectors.probe[j]);
            });
        team.sync();
        return team.sum({0, n}, [&](int j) { return squared_size(vectors.product[j]); });
    }

    // The square of the norm of A conj(W) z - U diag(d) z, once the spare column has W z, or U z.
    __device__ __forceinline__ R residual() const {
        T *spare = &room(0, n), *image = vectors.product;
        team.sync();
        team.each({0, n}, [&](int j) { image[j] = is_svd ? op_conj(spare[j]) : spare[j]; });
        team.sync();
        each_row(
            m,
            [&](int i, int j) {
                return Pair<T, T>{element(i, j), image[j]};
            },
            [&](int i, T dot) { spare[i] = dot; });
        each_row(
            m,
            [&](int i, int j) {
                return Pair<T, T>{u(i, j), op_cast<T>(vectors.d[j] * vectors.probe[j])};
            },
            [&](int i, T dot) { spare[i] = spare[i] - dot; });
        return team.sum({0, m}, [&](int i) { return squared_size(spare[i]); });
    }

    // Without vectors, what is left to compare are the sums that the reductions should preserve.
    __device__ __forceinline__ bool has_invariants(R square, R tolerance) const {
        R gap = -square + R(team.template reduce_matrix<m, n>(
                              [&](int i, int j) { return double(squared_size(element(i, j))); },
                              [](double a, double b) { return a + b; }));
        bool holds = fabs(gap) <= 2 * tolerance * square / sqrt(R(n));
        if constexpr (is_svd)
            return holds;
        gap = team.sum({0, n}, [&](int i) { return op_real(element(i, i)) - vectors.d[i]; });
        return holds && gap * gap <= tolerance * tolerance * square;
    }

    // No element of a probe is near zero, so that it sees an error in any one vector.
    __device__ __forceinline__ bool verify(R ratio) const {
        R tolerance = ratio * R(S::roundings) * EPSILON<R>, limit = tolerance * tolerance;
        R square = team.sum({0, n}, [&](int i) { return vectors.d[i] * vectors.d[i]; });
        if constexpr (!S::vectors)
            return has_invariants(square, tolerance);
        R left = 0, right = 0, misfit = 0;
#pragma unroll 1
        for (int probe = 0; probe < PROBES; probe++) {
            team.sync();
            team.each({0, n}, [&](int j) {
                R number = noise<R>(probe, j);
                vectors.probe[j] = number + copysign(R(0.5), number);
            });
            team.sync();
            left += orthogonality(u, m);
            if constexpr (is_svd)
                right += orthogonality(w, n);
            misfit += residual();
        }
        return left <= PROBES * limit && right <= PROBES * limit &&
               misfit <= PROBES * limit / n * square;
    }

    __device__ __forceinline__ void store(const SmallLaunch &launch, R scale) const {
        const R *d = vectors.d;
        team.template rank<n>(vectors.places, [&](int i) { return is_svd ? -fabs(d[i]) : d[i]; });
        if (team.is_spare)
            return;
        R *values = team.template result<R>(launch, 1, n);
        team.each({0, n},
                  [&](int i) { values[vectors.places[i]] = (is_svd ? fabs(d[i]) : d[i]) * scale; });
        if constexpr (S::vectors) {
            T *left = team.template result<T>(launch, is_svd ? 3 : 0, m * n);
            team.template each_element<m, n>(
                u, [&](int i, int j, T value) { left[i * n + vectors.places[j]] = value; });
        }
        if constexpr (S::vectors && is_svd) {
            T *right = team.template result<T>(launch, 4, n * n);
            team.template each_element<n, n>(w.transposed(), [&](int i, int j, T value) {
                right[vectors.places[i] * n + j] = d[i] < 0 ? -value : value;
            });
        }
    }

    __device__ __forceinline__ void run(const SmallLaunch &launch) {
        R largest = team.template largest_in<m, n>(original);
        int exponent = isfinite(largest) ? scaling_exponent(largest) : 0;
        factor = isfinite(largest) ? ldexp(R(1), -exponent) : 0;
        // A team that has passed repeats its first attempt while another makes its second.
        bool again = S::robust && largest > 0, verified;
#pragma unroll 1
        for (int attempt = S::robust; attempt < 2; attempt++) {
            load(again);
            reduce();
            verified = false;
            if constexpr (S::bisects)
                verified = !again && bisect();
            if (!verified)
                verified = iterate(NEGLIGIBLE<R> + (again ? EPSILON<R> * largest * factor : 0));
            verified &= verify(again ? S::last_ratio : S::first_ratio);
            again = !verified;
            if (!team.any(again))
                break;
        }
        R scale = ldexp(R(1), exponent);
        R top = team.largest({0, n}, [&](int i) { return fabs(vectors.d[i]); }) * scale;
        store(launch, scale);
        if (!team.is_spare && team.lane == 0)
            *team.template result<int>(launch, 2, 1) = factor == 0      ? S::matrix_not_finite
                                                       : !verified      ? 1
                                                       : !isfinite(top) ? S::result_not_finite
                                                                        : 0;
    }
};

template <class S>
__device__ __forceinline__ void small_gesvd(const SpectrumTeam<S> &team,
                                            const SmallLaunch &launch) {
    OrthogonalDecomposition<S, true>(team, launch).run(launch);
}

template <class S>
__device__ __forceinline__ void small_syevd(const SpectrumTeam<S> &team,
                                            const SmallLaunch &launch) {
    OrthogonalDecomposition<S, false>(team, launch).run(launch);
}
