// geev of small matrices, by LAPACK's methods: balancing, reflections to a Hessenberg matrix,
// Francis's double-shift QR iteration, and back substitution. Real and complex matrices take the
// same steps, which leave blocks of one or two rows on the diagonal.
#pragma once

#include "spectra_reflectors.cuh"

// Of [[a, b], [c, d]], with a vector (z, c) for the first and (b, -z) for the second. Of a real
// matrix's conjugate pair, the first is above the real axis.
template <class R>
struct BlockValues {
    Complex<R> first, second, z;
};

template <class T, class R = RealOf<T>, class C = Complex<R>>
__device__ __noinline__ BlockValues<R> block_values(T a, T b, T c, T d) {
    T half_gap = times_real(a - d, R(0.5));
    // Scaled so that no product underflows, for which b and c may differ greatly.
    R size = fmax(largest_part(half_gap), sqrt(largest_part(b)) * sqrt(largest_part(c)));
    if (size < NEGLIGIBLE<R> * NEGLIGIBLE<R>)
        return {op_cast<C>(d), op_cast<C>(d), C{}};
    int exponent = ilogb(size);
    R scale = ldexp(R(1), exponent), factor = ldexp(R(1), -exponent);
    T p = times_real(half_gap, factor), product = times_real(b, factor) * times_real(c, factor);
    T square = plus_product(product, p, p), root;
    if constexpr (is_complex<T>) {
        root = complex_sqrt(square);
    } else {
        root = sqrt(fabs(square));
        if (square < 0)
            return {{d + half_gap, root * scale},
                    {d + half_gap, -root * scale},
                    {half_gap, root * scale}};
    }
    T z = op_real(op_conj(p) * root) < 0 ? p - root : p + root;
    T move = times_real(product / z, scale);
    return {op_cast<C>(a + move), op_cast<C>(d - move), op_cast<C>(times_real(z, scale))};
}

template <class S>
struct GeneralEigenproblem {
    using T = typename S::T;
    using R = RealOf<T>;
    using C = Complex<R>;
    static constexpr int n = S::columns, MAX_SWEEPS = 40 * n + 100;
    // Sweeps without a deflation, after which a shift is exceptional, or any e under epsilon is
    // zero.
    static constexpr int EXCEPTIONAL_SWEEPS = 10, STRICT_SWEEPS = 30;
    // Of a row's scale, so that no element of a matrix as the planner scales it can overflow.
    static constexpr int MAX_EXPONENT = sizeof(R) == 4 ? 60 : 500;

    struct Vectors {
        union {
            T taus[n];
            C values[n];
        };
        R subdiagonal[n];
        // By row of the original: its place in the balanced matrix; and by place, the scale there.
        short places[n], exponents[n];
        short keys[n];
    };

    SpectrumTeam<S> team;
    Vectors &vectors;
    ColumnMajor<T, S::pitch> h, x;
    ColumnMajor<T, S::vectors ? S::pitch : 0> z;

    __device__ __forceinline__ GeneralEigenproblem(const SpectrumTeam<S> &team,
                                                   const SmallLaunch &launch)
        : team(team),
          vectors(team.template shared<Vectors>()), h{team.template matrices<0>(launch)},
          x{team.template matrices<2 * n>(launch)}, z{team.template matrices<n>(launch)} {}

    // A row with nothing beside the diagonal goes to the bottom, and such a column to the top,
    // again and again. Gives the rows that are left between them.
    __device__ __forceinline__ Range isolate(const T *original) const {
        auto element = [&](int i, int j) { return original[i * n + j]; };
        short *keys = vectors.keys, *next = vectors.exponents;
        team.template each_element<n, n>(element, [&](int i, int j, T value) { h(i, j) = value; });
        team.each({0, n}, [&](int i) { keys[i] = 0; });
        bool found = true;
#pragma unroll 1
        for (int key = n; team.any(found); key--) {
            found = false;
            team.each({0, n}, [&](int i) {
                bool in_row = false, in_column = false;
                for (int j = 0; j < n; j++) {
                    in_row |= j != i && keys[j] == 0 && !(h(i, j) == T{});
                    in_column |= j != i && keys[j] == 0 && !(h(j, i) == T{});
                }
                next[i] = short(keys[i] ? keys[i] : !in_row ? key : !in_column ? -key : 0);
                found |= next[i] != keys[i];
            });
            team.sync();
            team.each({0, n}, [&](int i) { keys[i] = next[i]; });
        }
        team.template rank<n>(vectors.places, [&](int i) { return keys[i]; });
        team.template each_element<n, n>(element, [&](int i, int j, T value) {
            h(vectors.places[i], vectors.places[j]) = value;
        });
        team.each({0, n}, [&](int i) { vectors.exponents[i] = 0; });
        return {team.sum({0, n}, [&](int i) { return int(keys[i] < 0); }),
                team.sum({0, n}, [&](int i) { return int(keys[i] <= 0); })};
    }

    // Scales by powers of two until each of those rows has about the norm of its column.
    __device__ __forceinline__ void balance(Range rows) const {
        for (bool changed = true; team.any(changed);) {
            changed = false;
#pragma unroll 1
            for (int k = 0; k < n; k++) {
                R column = team.sum(rows, [&](int i) { return pivot_size(h(i, k)); });
                R row = team.sum(rows, [&](int j) { return pivot_size(h(k, j)); });
                int before = vectors.exponents[k], after = before;
                if (k >= rows.first && k < rows.end && column > 0 && row > 0)
                    after += (ilogb(row) - ilogb(column)) / 2;
                after = max(-MAX_EXPONENT, min(after, +MAX_EXPONENT));
                R up = ldexp(R(1), after - before), down = ldexp(R(1), before - after);
                bool gains = column * up + row * down < R(0.95) * (column + row);
                if (!team.any(gains))
                    continue;
                changed |= gains;
                team.each({0, gains ? n : 0}, [&](int i) {
                    if (i == k) {
                        vectors.exponents[k] = short(after);
                    } else {
                        h(i, k) = times_real(h(i, k), up);
                        h(k, i) = times_real(h(k, i), down);
                    }
                });
                team.sync();
            }
        }
    }

    // Gives what it has divided by.
    __device__ __forceinline__ R normalise() const {
        int exponent = scaling_exponent(team.template largest_in<n, n>(h));
        R factor = ldexp(R(1), -exponent);
        team.sync();
        team.template each_element<n, n>(
            h, [&](int i, int j, T value) { h(i, j) = times_real(value, factor); });
        team.sync();
        return ldexp(R(1), exponent);
    }

    __device__ __forceinline__ void reduce() const {
        reduce_to_hessenberg<false>(team, h, z, vectors.taus, vectors.subdiagonal);
        team.template each_element<n, n>(h, [&](int i, int j, T) {
            if (i > j)
                h(i, j) = i == j + 1 ? op_cast<T>(vectors.subdiagonal[j]) : T{};
        });
        if constexpr (S::vectors)
            form_product(team, z, n, 1, vectors.taus);
        team.sync();
    }

    // Whether the element left of the diagonal in row k counts as zero. The second test is Ahues
    // and Tisseur's, which keeps the digits of a graded matrix's small eigenvalues.
    __device__ __forceinline__ bool splits(int k, R floor) const {
        R below = pivot_size(h(k, k - 1)), own = pivot_size(h(k, k));
        if (below <= floor)
            return true;
        R around = own + pivot_size(h(k - 1, k - 1));
        if (around == 0)
            around = (k > 1 ? pivot_size(h(k - 1, k - 2)) : 0) +
                     (k + 1 < n ? pivot_size(h(k + 1, k)) : 0);
        return below <= EPSILON<R> * around &&
               below * pivot_size(h(k - 1, k)) <=
                   EPSILON<R> * own * pivot_size(h(k - 1, k - 1) - h(k, k));
    }

    __device__ __forceinline__ BlockValues<R> values_at(int k) const {
        return block_values(h(k, k), h(k, k + 1), h(k + 1, k), h(k + 1, k + 1));
    }

    // A multiple of the first column of (H - s) (H - t), for the shifts of that block.
    __device__ __forceinline__ void start_bulge(int top, int bottom, int sweeps, T *bulge) const {
        BlockValues<R> shifts = values_at(bottom - 1);
        C s = shifts.first, t = shifts.second;
        if (sweeps % EXCEPTIONAL_SWEEPS == 0) {
            int k = sweeps % (2 * EXCEPTIONAL_SWEEPS) == 0 ? top + 2 : bottom;
            R size = pivot_size(h(k, k - 1)) + pivot_size(h(k - 1, k - 2));
            s = op_cast<C>(h(k, k)) + C{R(0.75) * size, R(0.66) * size};
            t = op_cast<C>(h(k, k)) + C{R(0.75) * size, R(-0.66) * size};
        } else if (!is_complex<T> && s.im == 0) {
            s = t; // which is the nearer to the last element
        }
        C corner = op_cast<C>(h(top, top));
        R factor = 1 / (pivot_size(corner - t) + pivot_size(h(top + 1, top)));
        T below = times_real(h(top + 1, top), factor);
        bulge[0] = plus_product(op_cast<T>((corner - s) * times_real(corner - t, factor)), below,
                                h(top, top + 1));
        bulge[1] = below * op_cast<T>((corner - s) + (op_cast<C>(h(top + 1, top + 1)) - t));
        bulge[2] = below * h(top + 2, top + 1);
    }

    // Reflects two or three elements, which are `step` apart, by v = (1, v1, v2).
    static __device__ __forceinline__ void reflect_few(T *at, int step, bool three, T v1, T v2,
                                                       T tau) {
        T a = at[0], b = at[step], c = three ? at[2 * step] : T{};
        T move = -(tau * plus_product(plus_product(a, op_conj(v1), b), op_conj(v2), c));
        at[0] = a + move;
        at[step] = plus_product(b, v1, move);
        if (three)
            at[2 * step] = plus_product(c, v2, move);
    }

    // Chases the bulge down the block. Without vectors, the rest of H does not matter.
    __device__ __forceinline__ void sweep(int top, int bottom, T *bulge) const {
        int first_row = S::vectors ? 0 : top, end_column = S::vectors ? n : bottom + 1;
#pragma unroll 1
        for (int k = top; team.any(k < bottom); k++) {
            bool works = k < bottom, three = k + 1 < bottom;
#pragma unroll
            for (int i = 0; i < 3; i++)
                if (works && k > top)
                    bulge[i] = i < 2 || three ? h(k + i, k - 1) : T{};
            R size = pivot_size(bulge[0]) + pivot_size(bulge[1]) + pivot_size(bulge[2]) +
                     NEGLIGIBLE<R> * NEGLIGIBLE<R>;
            R factor = reciprocal_of_ordinary(size);
            T v1 = times_real(bulge[1], factor), v2 = times_real(bulge[2], factor);
            Reflector<T> reflector =
                reflector_of(times_real(bulge[0], factor), squared_size(v1) + squared_size(v2));
            v1 = v1 * reflector.scale;
            v2 = v2 * reflector.scale;
            team.each({k, works ? end_column : 0}, [&](int j) {
                reflect_few(&h(k, j), 1, three, v1, v2, op_conj(reflector.tau));
            });
            team.sync();
            if (!works)
                continue;
            int end_row = min(k + 3, bottom) + 1;
            team.each({first_row, end_row + S::vectors * n}, [&](int i) {
                reflect_few(i < end_row ? &h(i, k) : &z(i - end_row, k), S::pitch, three,
                            op_conj(v1), op_conj(v2), reflector.tau);
            });
            team.each({0, k > top ? 2 + three : 0}, [&](int i) {
                h(k + i, k - 1) = i == 0 ? op_cast<T>(reflector.beta * size) : T{};
            });
        }
    }

    // Whether it converged.
    __device__ __forceinline__ bool iterate() const {
        int bottom = n - 1, sweeps = 0;
#pragma unroll 1
        for (int count = 0; count < MAX_SWEEPS && team.any(bottom > 0); count++) {
            R floor = sweeps < STRICT_SWEEPS ? NEGLIGIBLE<R> : EPSILON<R>;
            int top =
                team.largest({1, bottom + 1}, [&](int k) { return splits(k, floor) ? k : 0; });
            bool is_done = top >= bottom - 1;
            sweeps = is_done ? 0 : sweeps + 1;
            T bulge[3] = {};
            if (!is_done)
                start_bulge(top, bottom, sweeps, bulge);
            team.sync();
            if (team.lane == 0 && top > 0)
                h(top, top - 1) = T{};
            sweep(top, is_done ? top : bottom, bulge);
            bottom = is_done ? top - 1 : bottom;
        }
        team.sync();
        return bottom <= 0;
    }

    // Whether row k is the second of a block.
    __device__ __forceinline__ bool is_second(int k) const {
        return k > 0 && k < n && !(h(k, k - 1) == T{});
    }

    __device__ __forceinline__ void find_values() const {
        team.each({0, n}, [&](int k) {
            bool second = is_second(k);
            C value = op_cast<C>(h(k, k));
            if (second || is_second(k + 1)) {
                BlockValues<R> block = values_at(k - second);
                value = second ? block.second : block.first;
            }
            vectors.values[k] = value;
        });
        team.sync();
    }

    // A vector as LAPACK stores it. That of a real matrix's complex value takes two columns, and
    // stands for its conjugate too.
    struct Column {
        T *at;
        bool is_pair;

        __device__ __forceinline__ C operator[](int i) const {
            if constexpr (is_complex<T>)
                return at[i];
            else
                return {at[i], is_pair ? at[i + S::pitch] : 0};
        }
        __device__ __forceinline__ void set(int i, C value) const {
            at[i] = op_cast<T>(value);
            if (is_pair)
                at[i + S::pitch] = op_cast<T>(value.im);
        }
    };

    // Calls `visit` with the index and the place in `matrix` of each vector that is stored.
    template <class Visit>
    __device__ __forceinline__ void each_vector(ColumnMajor<T, S::pitch> matrix,
                                                Visit visit) const {
        team.each({0, n}, [&](int k) {
            R side = is_complex<T> ? 0 : vectors.values[k].im;
            if (!(side < 0))
                visit(k, Column{&matrix(0, k), side > 0 && k + 1 < n});
        });
        team.sync();
    }

    // A pivot that is smaller than `least` counts as that.
    static __device__ __noinline__ C divide(C value, C pivot, R least) {
        return pivot_size(pivot) < least ? divided_by_real(value, least) : value / pivot;
    }

    // Solves for the rows of the block at k, with complete pivoting. They hold the right-hand side.
    __device__ __forceinline__ void solve_block(int k, C value, R least, Column vector) const {
        auto element = [&](int i, int j) {
            return op_cast<C>(h(k + i, k + j)) - (i == j ? value : C{});
        };
        int i = 0, j = 0;
        for (int at = 1; at < 4; at++) {
            if (pivot_size(element(at % 2, at / 2)) > pivot_size(element(i, j))) {
                i = at % 2;
                j = at / 2;
            }
        }
        C multiplier = divide(element(1 - i, j), element(i, j), least), side = vector[k + i];
        C other = divide(vector[k + 1 - i] - multiplier * side,
                         element(1 - i, 1 - j) - multiplier * element(i, 1 - j), least);
        vector.set(k + j, divide(side - element(i, 1 - j) * other, element(i, j), least));
        vector.set(k + 1 - j, other);
    }

    static __device__ __forceinline__ void multiply(Column vector, Range rows, C factor) {
#pragma unroll 1
        for (int i = rows.first; i < rows.end; i++)
            vector.set(i, vector[i] * factor);
    }

    // The vector of H for value k. Its elements are kept under about 1, so that none overflows.
    __device__ __forceinline__ void substitute(int k, Column vector) const {
        bool second = is_second(k);
        int first = k - second, end = k + 1 + is_second(k + 1);
        for (int i = 0; i < n; i++)
            vector.set(i, C{R(i == k), 0});
        if (end - first == 2) {
            C gap = values_at(first).z;
            C upper = second ? op_cast<C>(h(first, k)) : gap;
            C lower = second ? -gap : op_cast<C>(h(k + 1, k));
            R size = fmax(larger_part(upper), larger_part(lower));
            if (size > 0) {
                vector.set(first, divided_by_real(upper, size));
                vector.set(first + 1, divided_by_real(lower, size));
            }
        }
        C value = vectors.values[k];
        R least = fmax(EPSILON<R> * pivot_size(value), NEGLIGIBLE<R>);
#pragma unroll 1
        while (first > 0) {
            int known = first;
            first -= 1 + is_second(first - 1);
            for (int i = first; i < known; i++) {
                C sum{};
                for (int j = known; j < end; j++)
                    sum = plus_product(sum, op_cast<C>(h(i, j)), vector[j]);
                vector.set(i, -sum);
            }
            if (known - first == 2)
                solve_block(first, value, least, vector);
            else
                vector.set(first,
                           divide(vector[first], op_cast<C>(h(first, first)) - value, least));
            R size = fmax(larger_part(vector[first]), larger_part(vector[known - 1]));
            if (size > 1)
                multiply(vector, {first, end}, {1 / size, 0});
        }
    }

    // To length 1, with the largest element real.
    static __device__ __forceinline__ void normalise_vector(Column vector) {
        R largest = 0, sum = 0, most = 0;
        for (int i = 0; i < n; i++)
            largest = fmax(largest, larger_part(vector[i]));
        R factor = ldexp(R(1), -scaling_exponent(largest));
        int place = 0;
        for (int i = 0; i < n; i++) {
            vector.set(i, times_real(vector[i], factor));
            R square = squared_size(vector[i]);
            sum += square;
            place = square > most ? i : place;
            most = fmax(most, square);
        }
        multiply(vector, {0, n}, divided_by_real(op_conj(vector[place]), sqrt(most) * sqrt(sum)));
        vector.set(place, {vector[place].re, 0});
    }

    // The vectors of the balanced matrix are Z X. They take the place of H, with the scaling
    // undone.
    __device__ __forceinline__ void find_vectors() const {
        each_vector(x, [&](int k, Column vector) { substitute(k, vector); });
        team.template each_element<n, n>(
            [&](int i, int j) {
                T sum{};
#pragma unroll 4
                for (int k = 0; k < min(j + 2, +n); k++)
                    sum = plus_product(sum, z(i, k), x(k, j));
                return sum;
            },
            [&](int i, int j, T sum) {
                h(i, j) = times_real(sum, ldexp(R(1), vectors.exponents[i]));
            });
        team.sync();
        each_vector(h, [](int, Column vector) { normalise_vector(vector); });
    }
};

template <class S>
__device__ __forceinline__ void small_geev(const SpectrumTeam<S> &team, const SmallLaunch &launch) {
    using T = typename S::T;
    using C = Complex<RealOf<T>>;
    constexpr int n = S::columns;
    GeneralEigenproblem<S> problem(team, launch);
    problem.balance(problem.isolate(team.template result<T>(launch, 0, n * n)));
    auto scale = problem.normalise();
    problem.reduce();
    bool converged = problem.iterate();
    problem.find_values();
    if constexpr (S::vectors)
        problem.find_vectors();
    if (team.is_spare)
        return;
    C *values = team.template result<C>(launch, 1, n);
    team.each({0, n}, [&](int k) { values[k] = times_real(problem.vectors.values[k], scale); });
    if (team.lane == 0)
        *team.template result<int>(launch, 2, 1) = !converged;
    if constexpr (S::vectors) {
        T *result = team.template result<T>(launch, 3, n * n);
        team.template each_element<n, n>(
            [&](int i, int j) { return problem.h(problem.vectors.places[i], j); },
            [&](int i, int j, T value) { result[i * n + j] = value; });
    }
}
