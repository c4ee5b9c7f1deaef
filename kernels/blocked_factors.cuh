// LU with partial pivoting in Crout's order, and left-looking Cholesky, by a thread block. They
// work on a copy of the member: in shared memory if S::is_shared, and else in the workspace.
#pragma once

#include "blocked_triangles.cuh"
#include "row_swaps.cuh"
#include "small_accuracy.cuh"

template <class S>
struct SharedElimination {
    struct alignas(16) Row {
        typename S::T entries[S::panel];
    };

    SharedBlock<S> block;
    // Each warp's best row for a step, with its key and its position. Steps take turns in the two.
    Row best_rows[2][S::panel_warps];
    alignas(16) unsigned keys[2][S::panel_warps];
    int positions[2][S::panel_warps];
    // Rows are never moved. By pivot: where its row starts, and where LAPACK finds it.
    int row_starts[S::order], swaps[S::order];
};

template <class S>
struct Factorisation : MemberBlock<S> {
    using T = typename S::T;
    using Real = typename S::Real;
    using Row = typename SharedElimination<S>::Row;
    using Base = MemberBlock<S>;
    using Base::lane, Base::warp, Base::warps, Base::sync, Base::order, Base::last, Base::panel;
    static constexpr int panel_lanes = S::panel_warps * WARP;
    static constexpr bool swaps_rows = !S::definite && !S::triangular;

    typename S::A a;
    T *workspace;
    // Leading bits of the largest part that this lane has seen in A, and in U beside the panels.
    unsigned largest = 0, largest_in_u = 0;
    bool is_symmetric = true;

    __device__ __forceinline__ Factorisation(const Team<S> &team, const SmallLaunch &launch)
        : a(team.template matrices<typename S::A>(launch.operands[0])),
          workspace(static_cast<T *>(launch.workspace) + team.member * (order * S::pitch)) {}

    static __device__ __forceinline__ SharedElimination<S> &shared() {
        return Team<S>::template shared<SharedElimination<S>>();
    }
    __device__ __forceinline__ T *copied() const {
        return S::is_shared ? reinterpret_cast<T *>(&shared() + 1) : workspace;
    }
    static __device__ __forceinline__ int row_start(int pivot) {
        return swaps_rows ? shared().row_starts[pivot] : pivot * S::pitch;
    }
    __device__ __forceinline__ T &at(int pivot, int column) const {
        return (copied() + row_start(pivot))[column];
    }
    __device__ __forceinline__ auto entries() const {
        return [this](int pivot, int column) -> T & { return at(pivot, column); };
    }
    __device__ __forceinline__ auto pivots() const {
        return [this](int k) { return at(k, k); };
    }

    // A triangle that is not in shared memory is read where it is.
    __device__ __forceinline__ void load() {
        if constexpr (S::any_triangle)
            choose_triangle(load_and_compare());
        else
            this->template copy<order, order, is_by_rows(typename S::A{})>(
                [](int i, int j) { return S::triangular ? i <= j : !S::definite || i >= j; },
                [&](int i, int j) { return a(0, i, j); },
                [&](int i, int j, T entry) { keep(i, j, entry); });
        if constexpr (swaps_rows)
            each_pivot<S>(*this, [&](int k) { shared().row_starts[k] = k * S::pitch; });
        sync();
    }

    __device__ __forceinline__ void keep(int row, int column, T entry) {
        largest = max(largest, leading_bits(entry));
        if (S::is_shared || !S::triangular)
            (copied() + row * S::pitch)[column] = entry;
    }

    // Copies the lower triangle, and gives the leading bits of the lane's largest gap to the upper.
    // A warp reads 8 rows by 4 columns at a time, which fills whole sectors in the mirror too.
    __device__ __forceinline__ unsigned load_and_compare() {
        constexpr int in_flight = sizeof(T) > 8 ? 6 : 12;
        unsigned gap = 0;
#pragma unroll 1
        for (int row = 8 * warp + lane % WARP / 4; row < order; row += 8 * warps) {
#pragma unroll 1
            for (int left = lane % 4; left <= row; left += 4 * in_flight) {
                T own[in_flight], mirror[in_flight];
#pragma unroll
                for (int i = 0; i < in_flight; i++) {
                    own[i] = left + 4 * i <= row ? a(0, row, left + 4 * i) : T{};
                    mirror[i] = left + 4 * i <= row ? a(0, left + 4 * i, row) : T{};
                }
#pragma unroll
                for (int i = 0; i < in_flight; i++) {
                    gap = max(gap, leading_bits(own[i] - op_conj(mirror[i])));
                    if (left + 4 * i <= row)
                        keep(row, left + 4 * i, own[i]);
                }
            }
        }
        return gap;
    }

    // Puts the upper triangle in the place of the lower, if that is the one that is filled.
    __device__ __forceinline__ void choose_triangle(unsigned gap) {
        Real most = 2 * from_leading_bits<Real>(largest_across(*this, gap));
        bool differ = false;
        each_pivot<S>(*this, [&](int k) {
            differ |= !(most <= op_real(at(k, k)) * sqrt(EPSILON<typename S::Real>));
        });
        if (!Team<S>::any(differ))
            return;
        TriangleChoice choice =
            judge_triangles<S>(Base(*this), [a = a](int i, int j) { return a(0, i, j); });
        is_symmetric = !choice.ambiguous;
        largest = choice.upper ? 0 : largest;
#pragma unroll 1
        for (int i = 0; choice.upper && i < order; i++)
#pragma unroll 1
            for (int j = i + lane; j < order; j += S::lanes)
                keep(j, i, op_conj(a(0, i, j)));
    }

    // The rows of a panel that one of the first S::panel_warps warps has in its registers.
    template <int levels>
    struct Panel {
        Row rows[levels];
        int row_starts[levels];
        int positions[levels]; // where LAPACK's swaps would have put them; -1 for no row
        int start, lane, warp;
        bool is_doubtful = false; // so that the panel must be done again, with more care

        static __device__ __forceinline__ void sync() {
            if constexpr (S::panel_warps > 1)
                __syncthreads();
            else
                __syncwarp();
        }

        // A key has a row's place and the leading bits of its size. So a pivot may be a thousandth
        // short of the largest, which counts as a doubt only if the job sees the pivots.
        template <int step>
        __device__ __forceinline__ const Row &find_pivot() {
            constexpr unsigned places = order > 128 ? 511 : 127, top_bit = 1U << 31;
            constexpr int turn = step % 2, kept = step / (16 / sizeof(T)) * (16 / sizeof(T));
            unsigned keys[levels], best = 0;
#pragma unroll
            for (int level = 0; level < levels; level++) {
                T entry = rows[level].entries[step];
                unsigned leading =
                    is_complex<T> ? leading_bits(pivot_size(entry)) : leading_bits(entry);
                keys[level] = positions[level] >= start + step
                                  ? (leading | top_bit | places) - (level * panel_lanes + lane)
                                  : 0;
                best = max(best, keys[level]);
            }
            best = largest_in_warp(best);
#pragma unroll
            for (int level = 0; level < levels; level++) {
                if (keys[level] != max(best, 1U))
                    continue;
#pragma unroll
                for (int j = kept; j < panel; j++)
                    shared().best_rows[turn][warp].entries[j] = rows[level].entries[j];
                shared().positions[turn][warp] = positions[level];
            }
            if (S::panel_warps > 1 && lane % WARP == 0)
                shared().keys[turn][warp] = best;
            sync();
#pragma unroll
            for (int other = 0; S::panel_warps > 1 && other < S::panel_warps; other++)
                best = max(best, shared().keys[turn][other]);
            int winner = S::panel_warps > 1 ? (~best & places) % panel_lanes / WARP : 0;
            int position = shared().positions[turn][winner];
            is_doubtful |= !has_normal_reciprocal<Real>(best - top_bit);
            if (lane == 0)
                shared().swaps[start + step] = position;
#pragma unroll
            for (int level = 0; level < levels; level++) {
                is_doubtful |= S::pivots_are_seen && (keys[level] ^ best) - 1 < places;
                positions[level] = after_swap(positions[level], position, start + step);
            }
            return shared().best_rows[turn][winner];
        }

        // The first lanes have the diagonal block, whose column becomes a row of D L'.
        template <int step>
        __device__ __forceinline__ const Row &mirror_column() {
            if (lane < panel)
                shared().best_rows[step % 2][0].entries[lane] = op_conj(rows[0].entries[step]);
            sync();
            return shared().best_rows[step % 2][0];
        }

        // It has no branch, so the compiler overlaps one step with the next.
        template <int step>
        __device__ __forceinline__ void eliminate() {
            if (step > last % panel && start + step > last)
                return;
            const Row upper = S::definite ? mirror_column<step>() : find_pivot<step>();
            Divisor<T> pivot = {upper.entries[step]};
            Real root = 0, reciprocal = 0;
            if constexpr (S::definite)
                root = root_and_reciprocal(op_real(pivot.value), reciprocal);
            else
                pivot.set_reciprocal(pivot.value);
#pragma unroll
            for (int level = 0; level < levels; level++) {
                T &entry = rows[level].entries[step], factor;
                if constexpr (S::definite) {
                    entry = divided_by_ordinary(entry, root, reciprocal);
                    factor = times_real(entry, reciprocal);
                    entry = level == 0 && lane == step ? op_cast<T>(root) : entry;
                } else {
                    bool is_below = positions[level] > start + step;
                    factor =
                        corrected_quotient(is_below ? entry : T{}, pivot.value, pivot.reciprocal);
                    entry = is_below ? factor : entry;
                }
#pragma unroll
                for (int j = step + 1; j < panel; j++)
                    rows[level].entries[j] =
                        plus_product(rows[level].entries[j], -factor, upper.entries[j]);
            }
        }
    };

    // Gives whether it left the panel as it was, for a doubt.
    template <int levels, int... steps>
    __device__ __forceinline__ bool factor_panel(int start, Indices<steps...> all) const {
        if constexpr (levels > 1)
            if (order - start <= (levels + 1) / 2 * panel_lanes)
                return factor_panel<(levels + 1) / 2>(start, all);
        Panel<levels> own;
        own.start = start, own.lane = lane, own.warp = S::panel_warps > 1 ? warp : 0;
        auto row_at = [&](int level) -> Row & {
            return *reinterpret_cast<Row *>(copied() + own.row_starts[level] + start);
        };
#pragma unroll
        for (int level = 0; level < levels; level++) {
            int position = start + level * panel_lanes + lane;
            own.positions[level] = position < order ? position : -1;
            own.row_starts[level] = row_start(min(position, last));
            own.rows[level] = row_at(level);
        }
        (own.template eliminate<steps>(), ...);
        if (!S::definite && (S::panel_warps > 1 ? __syncthreads_or(own.is_doubtful)
                                                : __any_sync(WHOLE_WARP, own.is_doubtful)))
            return true;
#pragma unroll
        for (int level = 0; level < levels; level++) {
            if (own.positions[level] < 0)
                continue;
            row_at(level) = own.rows[level];
            if (!S::definite)
                shared().row_starts[own.positions[level]] = own.row_starts[level];
        }
        return false;
    }

    // As LAPACK does it, for pivots that are nearly tied, or zero, or at the ends of the range.
    __device__ __noinline__ void factor_panel_with_care(int start) const {
        int end = min(start + panel, order);
#pragma unroll 1
        for (int column = start; column < end; column++) {
            unsigned long long size = 0;
            int first = order;
            for (int row = column + lane; row < order; row += S::lanes) {
                unsigned long long own = size_bits(pivot_size(at(row, column)));
                first = first == order || own > size ? row : first;
                size = max(size, own);
            }
            first = smallest_across(*this, size == largest_across(*this, size) ? first : order);
            if (lane == 0) {
                int displaced = row_start(column);
                shared().row_starts[column] = row_start(first);
                shared().row_starts[first] = displaced;
                shared().swaps[column] = first;
            }
            sync();
            Divisor<T> pivot;
            pivot.set(at(column, column));
            for (int row = column + 1 + lane; row < order; row += S::lanes) {
                T factor = at(row, column) = multiplier(at(row, column), pivot);
#pragma unroll 1
                for (int j = column + 1; j < end; j++)
                    at(row, j) = plus_product(at(row, j), -factor, at(column, j));
            }
            sync();
        }
    }

    // Columns of the copy up to `end` become inv(L) P times themselves, if it is LU.
    __device__ __forceinline__ void factor(int end) {
#pragma unroll 1
        for (int start = 0; start < order; start += panel) {
#pragma unroll 1
            for (int top = start + warp * S::height; top < order; top += warps * S::height)
                this->template subtract<S::height, panel>(
                    top, order, start, order, 0, start, entries(), entries(),
                    [&](int k, int j) { return S::definite ? op_conj(at(j, k)) : at(k, j); });
            sync();
            bool is_undone =
                warp < S::panel_warps && factor_panel<S::depth>(start, Counting<panel>{});
            if (warps > 1 ? __syncthreads_or(is_undone) : (sync(), is_undone))
                if constexpr (!S::definite)
                    Factorisation(*this).factor_panel_with_care(start);
            if constexpr (!S::definite) {
                largest_in_u =
                    max(largest_in_u, this->solve_rows(start, start + panel, end, order, Base::UNIT,
                                                       entries(), entries()));
                sync();
            }
        }
    }
};

template <class S>
__device__ __forceinline__ void blocked_gedet(const Team<S> &team, const SmallLaunch &launch) {
    Factorisation<S> lu(team, launch);
    lu.load();
    lu.factor(S::order);
    report_determinant<S>(
        lu, lu.pivots(), [&](int k) { return lu.shared().swaps[k]; }, lu.largest, launch,
        team.member);
}

template <class S>
__device__ __forceinline__ void blocked_factor(const Team<S> &team, const SmallLaunch &launch) {
    using T = typename S::T;
    constexpr int order = S::order;
    Factorisation<S> own(team, launch);
    own.load();
    own.factor(order);
    T *result = static_cast<T *>(launch.results[0]) + team.member * (order * order);
    own.template copy<order, order, true>(
        [](int, int) { return true; },
        [&](int i, int j) { return S::definite && i < j ? T{} : own.at(i, j); },
        [&](int i, int j, T entry) { result[i * order + j] = entry; });
    if constexpr (!S::definite)
        each_pivot<S>(own, [&](int k) {
            static_cast<int *>(launch.results[3])[team.member * order + k] =
                own.shared().swaps[k] + 1;
        });
    int info = find_info<S>(own, own.pivots());
    int fault = find_fault<S>(own, own.pivots(), own.is_symmetric, own.largest);
    if (own.lane == 0) {
        static_cast<int *>(launch.results[1])[team.member] = info;
        static_cast<int *>(launch.results[2])[team.member] = fault;
    }
}
