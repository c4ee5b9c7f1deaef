// The primitives geqr and gels: Householder QR with the matrix in the registers of a team.
//
// The team is a grid of lanes, over which the rows and the columns of [A B] are dealt cyclically.
// Columns that do not fit come in later chunks, to which the stored reflectors are applied first.
#pragma once

#include "philox.h"
#include "small_batch.cuh"

// H = I + coefficient u u', by levels and row lanes, in packs that one load reads.
template <class S>
struct PackedReflector {
    using T = typename S::T;
    static constexpr int pack = 16 / sizeof(T);
    struct alignas(16) Pack {
        T entries[pack];
    };

    Pack packs[(S::depth + pack - 1) / pack][S::row_lanes];

    __device__ __forceinline__ T &at(int level, int row_lane) {
        return packs[level / pack][row_lane].entries[level % pack];
    }
};

template <class S>
struct alignas(16) SharedQr {
    static constexpr int steps = S::rows < S::columns ? S::rows : S::columns;
    typename S::T coefficients[steps], diagonal[steps], parts[S::parts];

    // The reflectors follow, if S::is_shared, and then what the caller wants.
    __device__ __forceinline__ PackedReflector<S> *reflectors() {
        return reinterpret_cast<PackedReflector<S> *>(this + 1);
    }
    __device__ __forceinline__ void *rest() { return reflectors() + S::is_shared * S::stored; }
};

template <class S>
struct Householder {
    using T = typename S::T;
    using Real = typename S::Real;
    static constexpr int depth = S::depth, width = S::width, steps = SharedQr<S>::steps;
    static constexpr int chunk_columns = width * S::column_lanes;
    static constexpr bool is_single = sizeof(Real) == 4;
    // Each column is scaled by a power of two to have its largest part near 2^target. No sum of
    // squares then overflows, and one that is `negligible` is far below the column's rounding.
    static constexpr int target = is_single ? 40 : 400;
    static constexpr Real negligible = is_single ? 0x1p-100 : 0x1p-960;

    const Team<S> &team;
    SharedQr<S> &shared;
    PackedReflector<S> *reflectors;
    int row_lane, column_lane;
    int first = 0; // column of the chunk
    bool is_finite = true;
    T entries[width][depth];
    int exponents[width]; // by which the columns were scaled

    __device__ __forceinline__ Householder(const Team<S> &own, void *workspace)
        : team(own), shared(own.template shared<SharedQr<S>>()),
          reflectors(S::is_shared
                         ? shared.reflectors()
                         : static_cast<PackedReflector<S> *>(workspace) + own.member * S::stored),
          row_lane(own.lane % S::row_lanes), column_lane(own.lane / S::row_lanes) {}

    __device__ __forceinline__ int row_at(int level) const {
        return level * S::row_lanes + row_lane;
    }
    __device__ __forceinline__ int column_at(int slot) const {
        return first + slot * S::column_lanes + column_lane;
    }
    __device__ __forceinline__ PackedReflector<S> &reflector(int step) const {
        return reflectors[S::stored < steps ? step % S::stored : step];
    }

    // The levels before this one are above the diagonal in all the columns of the slot.
    static __device__ constexpr int first_level(int slot) {
        return S::chunks > 1 ? 0 : slot * S::column_lanes / S::row_lanes;
    }

    // Joins each value from `start` on with those of the other row lanes.
    template <int start, class V, int count, class Join>
    __device__ __forceinline__ void across_rows(V (&values)[count], Join join) const {
        constexpr int warps = S::row_lanes / WARP;
#pragma unroll
        for (int i = start; i < count; i++)
            values[i] = across_team<(warps > 1 ? WARP : S::row_lanes)>(values[i], join);
        if constexpr (warps > 1) {
            V *parts = reinterpret_cast<V *>(shared.parts) + column_lane * warps * count;
#pragma unroll
            for (int i = start; i < count; i++)
                if (row_lane % WARP == 0)
                    parts[row_lane / WARP * count + i] = values[i];
            team.sync();
#pragma unroll
            for (int i = start; i < count; i++) {
                values[i] = parts[i];
#pragma unroll
                for (int warp = 1; warp < warps; warp++)
                    values[i] = join(values[i], parts[warp * count + i]);
            }
            team.sync();
        }
    }

    template <int start, class V, int count>
    __device__ __forceinline__ void sum_over_rows(V (&values)[count]) const {
        across_rows<start>(values, [](V a, V b) { return a + b; });
    }

    __device__ __forceinline__ void load(typename S::A a, typename S::B b) {
        unsigned largest[width] = {};
#pragma unroll
        for (int slot = 0; slot < width; slot++) {
#pragma unroll
            for (int level = 0; level < depth; level++) {
                int row = row_at(level), column = column_at(slot);
                entries[slot][level] = T{};
                if (row < S::rows && column < S::columns)
                    entries[slot][level] = a(0, row, column);
                else if (S::sides > 0 && row < S::rows && column < S::columns + S::sides)
                    entries[slot][level] = b(0, row, column - S::columns);
            }
        }
#pragma unroll
        for (int i = 0; i < width * depth; i++)
            largest[i / depth] =
                max(largest[i / depth], leading_bits(entries[i / depth][i % depth]));
        across_rows<0>(largest, [](unsigned x, unsigned y) { return max(x, y); });
#pragma unroll
        for (int slot = 0; slot < width; slot++) {
            int exponent = exponent_of_leading_bits<Real>(largest[slot]);
            is_finite &= exponent <= most_exponent<Real> || column_at(slot) >= S::columns;
            exponents[slot] = min(target - exponent, most_exponent<Real> - 1);
#pragma unroll
            for (T &entry : entries[slot])
                entry = times_real(entry, power_of_two<Real>(exponents[slot]));
        }
    }

    // From the column that `owner` has in the slot. The signs are LAPACK's.
    template <int slot>
    __device__ __forceinline__ void make_reflector(int step, int owner) {
        constexpr int top = first_level(slot);
        constexpr int below = S::chunks > 1 ? depth : first_level(slot + 1) + 1;
        T u[depth], sums[2] = {}; // the entry on the diagonal, and the squares under it
        Real squares = 0;
#pragma unroll
        for (int level = top; level < depth; level++) {
            T entry = entries[slot][level];
            u[level] = level >= below || row_at(level) > step ? entry : T{};
            sums[0] = level < below && row_at(level) == step ? entry : sums[0];
            squares = plus_square(squares, u[level]);
        }
        sums[1] = op_cast<T>(squares);
        sum_over_rows<0>(sums);
        T alpha = sums[0];
        squares = op_real(sums[1]);
        if constexpr (is_complex<T>)
            squares = plus_square(squares, alpha.im);
        bool reflects = squares > negligible;
        Real beta = -copysign(sqrt(plus_square(squares, op_real(alpha))), op_real(alpha));
        T head = alpha - op_cast<T>(beta), coefficient;
        if constexpr (is_complex<T>)
            coefficient = times_real(times_real(head, 1 / plus_square(Real(0), head)), 1 / beta);
        else
            coefficient = 1 / (beta * head);
        if (column_lane != owner)
            return;
        shared.coefficients[step] = reflects ? coefficient : T{};
        shared.diagonal[step] = op_cast<T>(reflects ? beta : op_real(alpha));
#pragma unroll
        for (int level = top; level < depth; level++)
            reflector(step).at(level, row_lane) =
                level < below && row_at(level) == step ? head : u[level];
    }

    // Multiplies the columns from the slot on by H, or by its adjoint.
    template <int start, bool adjoint>
    __device__ __forceinline__ void reflect(int step) {
        constexpr int top = first_level(start);
        T u[depth], sums[width] = {};
        T coefficient = adjoint ? op_conj(shared.coefficients[step]) : shared.coefficients[step];
#pragma unroll
        for (int level = top; level < depth; level++) {
            u[level] = reflector(step).at(level, row_lane);
#pragma unroll
            for (int slot = start; slot < width; slot++)
                sums[slot] = plus_product(sums[slot], op_conj(u[level]), entries[slot][level]);
        }
        sum_over_rows<start>(sums);
#pragma unroll
        for (int slot = start; slot < width; slot++) {
            T factor = coefficient * sums[slot];
#pragma unroll
            for (int level = top; level < depth; level++)
                entries[slot][level] = plus_product(entries[slot][level], u[level], factor);
        }
    }

    // Finished columns of the slot take part too, which changes them only from the diagonal down.
    template <int slot>
    __device__ __forceinline__ void factor_slot() {
        constexpr int per_warp = S::row_lanes < WARP ? WARP / S::row_lanes : 1;
        constexpr bool all_take_part = S::lanes <= WARP || S::row_lanes > WARP;
        int start = first + slot * S::column_lanes;
#pragma unroll 1
        for (int owner = 0; owner < min(S::column_lanes, steps - start); owner++) {
            if (all_take_part || owner / per_warp == warp_number())
                make_reflector<slot>(start + owner, owner);
            team.sync();
            reflect<slot, true>(start + owner);
        }
    }

    template <int... slots>
    __device__ __forceinline__ void factor(Indices<slots...>) {
#pragma unroll 1
        for (int step = 0; step < min(first, steps); step++)
            reflect<0, true>(step);
        (factor_slot<slots>(), ...);
    }

    // Calls `keep` with the row, the column, the scaled value and the slot of each of the lane's
    // entries of [R Q'B].
    template <class Keep>
    __device__ __forceinline__ void each_result(Keep keep) const {
#pragma unroll
        for (int slot = 0; slot < width; slot++) {
            int column = column_at(slot);
            T diagonal = shared.diagonal[min(column, steps - 1)];
#pragma unroll
            for (int level = 0; level < (steps + S::row_lanes - 1) / S::row_lanes; level++) {
                int row = row_at(level);
                if (row < steps && column < S::columns + S::sides)
                    keep(row, column,
                         row < column    ? entries[slot][level]
                         : row == column ? diagonal
                                         : T{},
                         slot);
            }
        }
    }

    template <int slot>
    __device__ __forceinline__ void accumulate_slot() {
        int start = first + slot * S::column_lanes;
#pragma unroll 1
        for (int step = min(start + S::column_lanes, steps) - 1; step >= start; step--)
            reflect<slot, false>(step);
    }

    // A chunk of Q is the reflectors, from the last back, times columns of the identity.
    template <int... slots>
    __device__ __forceinline__ void make_q(Indices<slots...>) {
#pragma unroll
        for (int i = 0; i < width * depth; i++)
            entries[i / depth][i % depth] = op_cast<T>(row_at(i % depth) == column_at(i / depth));
        (accumulate_slot<width - 1 - slots>(), ...);
#pragma unroll 1
        for (int step = first - 1; step >= 0; step--)
            reflect<0, false>(step);
    }

    // With few column lanes, stores would fill parts of sectors. So a result of `size` elements is
    // then put in shared memory at `staging`, and the teams of a warp store theirs along memory.
    // `fill` is called with where to put it.
    template <unsigned size, class Fill>
    __device__ __forceinline__ void store(const SmallLaunch &launch, int result, void *staging,
                                          Fill fill) const {
        T *all = static_cast<T *>(launch.results[result]);
        if constexpr (S::is_staged) {
            constexpr int threads = S::lanes > WARP ? S::lanes : WARP, teams = threads / S::lanes;
            int thread = threadIdx.x % threads;
            long long member = from_lane(team.member, 0);
            unsigned count = min((long long)teams, launch.members - member) * size;
            team.sync();
            fill(static_cast<T *>(staging));
            team.sync();
            const char *start = static_cast<char *>(staging) - thread / S::lanes * S::member_bytes;
#pragma unroll 8
            for (unsigned at = thread; at < count; at += threads)
                all[member * size + at] =
                    reinterpret_cast<const T *>(start + at / size * S::member_bytes)[at % size];
        } else if (!team.is_spare) {
            fill(all + team.member * size);
        }
    }

    // The chunk's part of `count` columns of [R Q'B]. Gives whether it overflowed.
    template <int begin, int count>
    __device__ __forceinline__ bool store_columns(const SmallLaunch &launch, int result) const {
        bool overflowed = false;
        store<steps * count>(launch, result, shared.rest(), [&](T *to) {
            each_result([&](int row, int column, T value, int slot) {
                if (column < begin || column >= begin + count)
                    return;
                value = times_real(value, power_of_two<Real>(-exponents[slot]));
                overflowed |= !op_isfinite(value);
                to[row * count + column - begin] = value;
            });
        });
        return overflowed;
    }

    __device__ __forceinline__ void store_q(const SmallLaunch &launch) {
        make_q(Counting<width>{});
        store<S::rows * steps>(launch, 0, reflectors, [&](T *to) {
#pragma unroll
            for (int i = 0; i < width * depth; i++)
                if (row_at(i / width) < S::rows && column_at(i % width) < steps)
                    to[row_at(i / width) * steps + column_at(i % width)] =
                        entries[i % width][i / width];
        });
    }

    // Gives whether A is not finite.
    __device__ __forceinline__ bool report(void *faults, bool overflowed) const {
        bool is_invalid = team.any(!is_finite);
        overflowed = team.any(overflowed);
        if (team.lane == 0 && !team.is_spare)
            static_cast<long long *>(faults)[team.member] = is_invalid   ? S::not_finite
                                                            : overflowed ? S::result_not_finite
                                                                         : S::fault_count;
        return is_invalid;
    }
};

template <class S>
__device__ __forceinline__ void small_geqr(const Team<S> &team, const SmallLaunch &launch) {
    Householder<S> qr(team, launch.workspace);
    bool overflowed = false;
#pragma unroll 1
    for (int chunk = 0; chunk < S::chunks; chunk++) {
        qr.first = chunk * qr.chunk_columns;
        qr.load(team.template matrices<typename S::A>(launch.operands[0]),
                team.template matrices<typename S::B>(launch.operands[1]));
        qr.factor(Counting<S::width>{});
        overflowed |= qr.template store_columns<0, S::columns>(launch, 1);
        if constexpr (S::sides > 0)
            qr.template store_columns<S::columns, S::sides>(launch, 0);
        else if (qr.first < qr.steps)
            qr.store_q(launch);
    }
    qr.report(launch.results[2], overflowed);
}

// [R Q'B] with its columns still scaled.
template <class S>
struct SharedTriangle {
    typename S::T entries[S::columns][S::columns + S::sides];
    typename S::Real lengths[S::columns],
        reciprocals[S::columns]; // of A's columns; of R's diagonal
    int exponents[S::columns + S::sides];
};

// A lane solves for a right-hand side, or for a probe. The probes' solutions, times the lengths of
// the columns, estimate the norm of the inverse of R with columns of length 1.
template <class S>
__device__ __forceinline__ void small_gels(const Team<S> &team, const SmallLaunch &launch) {
    using T = typename S::T;
    using Real = typename S::Real;
    constexpr int order = S::columns, most_probes = 4;
    constexpr int probes = order < most_probes ? order : most_probes;
    Householder<S> qr(team, launch.workspace);
    auto &triangle = *static_cast<SharedTriangle<S> *>(qr.shared.rest());
    auto x = team.template matrices<typename S::X>(launch.results[0]);
    qr.load(team.template matrices<typename S::A>(launch.operands[0]),
            team.template matrices<typename S::B>(launch.operands[1]));
    qr.factor(Counting<S::width>{});
    qr.each_result([&](int row, int column, T value, int slot) {
        triangle.entries[row][column] = value;
        if (row == 0)
            triangle.exponents[column] = qr.exponents[slot];
    });
    team.sync();
    for (int column = team.lane; column < order; column += S::lanes) {
        Real squares = 0;
#pragma unroll
        for (int row = 0; row < order; row++)
            squares = plus_square(squares, triangle.entries[row][column]);
        triangle.lengths[column] = sqrt(squares);
        triangle.reciprocals[column] = 1 / op_real(triangle.entries[column][column]);
    }
    team.sync();
    Real squares = 0;
#pragma unroll 1
    for (int unit = team.lane; unit < probes + S::sides; unit += S::lanes) {
        int side = max(unit - probes, 0);
        T values[order];
#pragma unroll
        for (int row = 0; row < order; row++) {
            Real probe = order == probes ? row == unit : quick_probe_of_four(row + WARP * unit);
            values[row] = unit < probes ? op_cast<T>(probe) : triangle.entries[row][order + side];
        }
#pragma unroll
        for (int column = order - 1; column >= 0; column--) {
            T solved =
                divided_by_ordinary(values[column], op_real(triangle.entries[column][column]),
                                    triangle.reciprocals[column]);
#pragma unroll
            for (int row = 0; row < column; row++)
                values[row] = plus_product(values[row], triangle.entries[row][column], -solved);
            if (unit < probes)
                squares = plus_square(squares, times_real(solved, triangle.lengths[column]));
            else if (!team.is_spare)
                x.at(0, column, side) = times_power_of_two(
                    solved, triangle.exponents[column] - triangle.exponents[order + side]);
        }
    }
    squares = across_team<(S::lanes < most_probes ? S::lanes : most_probes)>(
        squares, [](Real a, Real b) { return a + b; });
    bool is_invalid = qr.report(launch.results[1], false);
    if (team.lane == 0 && !team.is_spare)
        static_cast<bool *>(launch.results[2])[team.member] =
            is_invalid || squares < Real(S::inverse_limit * S::inverse_limit);
}
