// The primitive gesv by a thread block. The right-hand sides, and after them S::probes probes, are
// more columns of the copy. The estimates of the error are those of
// src/planner/algorithms/solve/accuracy.c.
#pragma once

#include "blocked_factors.cuh"
#include "philox.h"

template <class S>
struct BlockedSolve : Factorisation<S> {
    using T = typename S::T;
    using Real = typename S::Real;
    using Base = Factorisation<S>;
    using Base::a, Base::at, Base::lane, Base::sync, Base::order;
    static constexpr int sides = S::columns + S::probes, first_probe = S::first_side + S::columns;

    using Base::Base;

    // Of a triangular system, A is U.
    __device__ __forceinline__ T element(int row, int column) const {
        return S::triangular && !S::is_shared ? a(0, row, column) : at(row, column);
    }

    template <int first, int count, bool is_u, bool adjoint>
    __device__ __forceinline__ void solve_with() const {
        this->template solve<count, is_u != adjoint, !S::definite && !is_u>(
            [&](int i, int k) { return adjoint ? op_conj(element(k, i)) : element(i, k); },
            [&](int i, int j) -> T & { return at(i, first + j); });
    }

    template <class Visit>
    __device__ __forceinline__ void each_probe(Visit visit) const {
        each_pivot<S>(*this, [&](int row) {
#pragma unroll
            for (int probe = 0; probe < S::probes; probe++)
                visit(row, probe, at(row, first_probe + probe));
        });
    }

    // Together the probes have a mean square of scale(row)^2 in each row.
    template <class Scale>
    __device__ __forceinline__ void make_probes(Scale scale) const {
        static_assert(S::probes == 4);
        each_probe([&](int row, int probe, T &entry) {
            entry = op_cast<T>(scale(row) * quick_probe_of_four(row * S::probes + probe));
        });
        sync();
    }

    __device__ __forceinline__ void load_sides(typename S::B b) const {
        this->template copy<order, S::columns, is_by_rows(typename S::B{})>(
            [](int, int) { return true; }, [&](int i, int j) { return b(0, i, j); },
            [&](int i, int j, T entry) {
                this->copied()[i * S::pitch + S::first_side + j] = entry;
            });
    }

    __device__ __forceinline__ void store_solution(typename S::X x) const {
        this->template copy<order, S::columns, true>(
            [](int, int) { return true; }, [&](int i, int j) { return at(i, S::first_side + j); },
            [&](int i, int j, T entry) { x.at(0, i, j) = entry; });
    }

    // The elimination of an LU takes the right-hand sides along.
    __device__ __forceinline__ void factor_and_solve() {
        if constexpr (!S::triangular)
            this->factor(S::definite ? order : S::first_side + sides);
        if constexpr (S::definite)
            solve_with<S::first_side, sides, false, false>();
        solve_with<S::first_side, sides, !S::definite, S::definite>();
    }

    // Solves, and gives the error.
    __device__ __forceinline__ Real solve_definite() {
        auto scale = [&](int row) { return sqrt(op_real(a(0, row, row))); };
        make_probes([&](int row) { return EPSILON<typename S::Real> * scale(row); });
        factor_and_solve();
        // A plain sum will do: what underflows is harmless, and what overflows fails.
        Real squares = 0;
        each_probe([&](int row, int, T entry) {
            squares = plus_square(squares, times_real(entry, scale(row)));
        });
        return sqrt(sum_across(*this, squares));
    }

    // Solves, and gives whether the probes leave the member's error in doubt.
    __device__ __forceinline__ bool solve_and_screen() {
        Real size = from_leading_bits<Real>(largest_across(*this, this->largest));
        make_probes([&](int) { return size; });
        factor_and_solve();
        unsigned probed = 0, grown = max(this->largest, this->largest_in_u);
        each_probe([&](int row, int, T entry) {
            probed = max(probed, leading_bits(entry));
            grown = max(grown, leading_bits(element(row, row)));
        });
        Real growth = from_leading_bits<Real>(largest_across(*this, grown)) / size;
        return !(from_leading_bits<Real>(largest_across(*this, probed)) * growth * order / 2 <
                 S::probe_limit);
    }

    // The norm of term(i) over a range, in two passes so that no square leaves the range.
    template <class Term>
    static __device__ __forceinline__ Real norm(int begin, int end, Term term) {
        unsigned bits = 0;
#pragma unroll 4
        for (int i = begin; i < end; i++)
            bits = max(bits, leading_bits(term(i)));
        int exponent = min(exponent_of_leading_bits<Real>(bits), most_exponent<Real> - 1);
        Real squares = 0;
#pragma unroll 4
        for (int i = begin; i < end; i++)
            squares = plus_square(squares, times_real(term(i), power_of_two<Real>(-exponent)));
        return times_power_of_two(sqrt(squares), exponent);
    }

    __device__ __noinline__ Real general_error() const {
        constexpr Real most = sizeof(Real) == 4 ? 0x1p127 : 0x1p1023;
        make_probes([](int) { return EPSILON<typename S::Real>; });
        solve_with<first_probe, S::probes, true, true>();
        if constexpr (!S::triangular)
            solve_with<first_probe, S::probes, false, true>();
        // The weights take the places of the probes.
        enum { BY_EQUATION, BY_PIVOT, BY_UNKNOWN };
        auto weight = [&](int kind, int k) -> Real & {
            return reinterpret_cast<Real &>(at(k, first_probe + kind));
        };
        each_pivot<S>(*this, [&](int k) {
            weight(BY_EQUATION, k) =
                norm(0, S::probes, [&](int i) { return at(k, first_probe + i); });
        });
        sync();
        each_pivot<S>(*this, [&](int k) {
            weight(BY_PIVOT, k) = norm(k, S::triangular ? k + 1 : order, [&](int i) {
                return times_real(i > k ? element(i, k) : op_cast<T>(1), weight(BY_EQUATION, i));
            });
        });
        sync();
        each_pivot<S>(*this, [&](int k) {
            Real own = norm(0, k + 1,
                            [&](int i) { return times_real(element(i, k), weight(BY_PIVOT, i)); });
            weight(BY_UNKNOWN, k) = fmin(most, own);
            weight(BY_EQUATION, k) = fmin(most, weight(BY_EQUATION, k) * op_abs(element(k, k)) * 2);
        });
        sync();
        Real worst = 0;
#pragma unroll 1
        for (int column = S::first_side + lane; column < first_probe; column += S::lanes) {
            Real alike = 0, heaviest = 0;
#pragma unroll 4
            for (int row = 0; row < order; row++) {
                alike += weight(BY_EQUATION, row) * op_abs(at(row, column));
                heaviest = fmax(heaviest, weight(BY_EQUATION, row));
            }
            Real independent = norm(0, order, [&](int row) {
                return times_real(at(row, column), weight(BY_UNKNOWN, row));
            });
            Real size = norm(0, order, [&](int row) { return at(row, column); });
            worst = fmax(worst, relative_error<Real>(fmax(independent, alike), size, heaviest));
        }
        return largest_across(*this, worst);
    }
};

template <class S>
__device__ __forceinline__ void blocked_gesv(const Team<S> &team, const SmallLaunch &launch) {
    BlockedSolve<S> own(team, launch);
    own.load_sides(team.template matrices<typename S::B>(launch.operands[1]));
    own.load();
    typename S::Real error = 0;
    bool is_doubtful = false;
    if constexpr (S::probes == 0)
        own.factor_and_solve();
    else if constexpr (S::definite)
        error = own.solve_definite();
    else
        is_doubtful = own.solve_and_screen();
    own.store_solution(team.template matrices<typename S::X>(launch.results[0]));
    int fault = find_fault<S>(
        own, [&](int k) { return own.element(k, k); }, own.is_symmetric, own.largest);
    if constexpr (!S::definite && S::probes > 0)
        if (is_doubtful && fault == S::sound)
            error = BlockedSolve<S>(own).general_error();
    if (own.lane == 0) {
        static_cast<int *>(launch.results[1])[team.member] = fault;
        static_cast<typename S::Real *>(launch.results[2])[team.member] =
            fault == S::sound ? error : 0;
    }
}
