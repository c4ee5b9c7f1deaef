// Cuppen's divide and conquer, with the vectors of Gu and Eisenstat (1995). A merge finds the
// eigenpairs of diag(poles) + rho z z.T. Each step has a warp for each column, in all pairs at
// once.
//
// Deflation is for accuracy alone: its rotations and unit vectors go into the dense factors, so the
// sizes of the products are known beforehand and the host waits for nothing.
#include "tridiagonal.h"

#include "grid.h"
#include "matrices.cuh"

namespace {

constexpr int THREADS = 256;
constexpr double ROUNDING = 0x1p-53;
// Far below the matrix's rounding errors, and far enough from underflow for the secular equation.
constexpr double LEAST_TOLERANCE = 0x1p-130;
// After so many steps every other one is a bisection, of which 64 exhaust a double.
constexpr int FREE_STEPS = 10, MAX_STEPS = FREE_STEPS + 2 * 64;

// An element of z and its pole.
struct alignas(16) Term {
    double pole, z;
};

// An eigenvalue, as its distance from the nearer pole.
struct alignas(16) Root {
    double origin, offset;

    __device__ double above(double pole) const { return (origin - pole) + offset; }
};

struct Deflation {
    int deflated, kept; // rows
    double cosine, sine;
};

struct Counts {
    int terms, rotations;
};

// Each has an element for each column.
struct MergeArrays {
    double *values;
    Term *sorted;
    int *source; // the column that each of those comes from
    Term *terms; // those that are not deflated
    int *places; // by column: the number of its term, or else of the column that it becomes
    Root *roots;
    double *exact_z; // for which the roots are exact
    Deflation *rotations;
    Counts *counts; // at a pair's first column
    int64_t bytes;

    MergeArrays(void *scratch, int order) {
        ScratchArrays arrays = {scratch};
        values = arrays.take<double>(order);
        sorted = arrays.take<Term>(order);
        source = arrays.take<int>(order);
        terms = arrays.take<Term>(order);
        places = arrays.take<int>(order);
        roots = arrays.take<Root>(order);
        exact_z = arrays.take<double>(order);
        rotations = arrays.take<Deflation>(order);
        counts = arrays.take<Counts>(order);
        bytes = arrays.used;
    }
};

// Of values[index] in a stable sort, by a warp.
__device__ __forceinline__ int rank_among(const double *values, int count, int index) {
    double own = values[index];
    int rank = 0;
#pragma unroll 4
    for (int i = threadIdx.x % WARP; i < count; i += WARP)
        rank += values[i] < own || (values[i] == own && i < index);
    return sum_in_team<WARP>(rank);
}

// Of two numbers that are not negative: halfway in the order of all doubles.
__device__ __forceinline__ double halfway(double low, double high) {
    return __longlong_as_double((bits_of(low) + bits_of(high)) / 2);
}

// One pair of blocks, as the warp for one of its columns sees it.
struct BlockPair {
    MergeArrays all;
    int first, half, size, column, lane;
    double beside, rho;

    __device__ BlockPair(const TridiagonalMatrix &matrix, const MergeArrays &arrays, int half,
                         int index)
        : all(arrays), first(index / (2 * half) * (2 * half)), half(half),
          size(min(2 * half, matrix.order - first)), column(index - first),
          lane(threadIdx.x % WARP), beside(size > half ? matrix.beside[first + half - 1] : 0),
          rho(2 * fabs(beside)) {}

    __device__ int term_count() const { return all.counts[first].terms; }

    // z is the last row of the first block's vectors, and the first row of the second's.
    template <class R>
    __device__ void sort(const R *vectors, int64_t leading) const {
        int rank = rank_among(all.values + first, size, column);
        if (lane != 0)
            return;
        int row = column < half ? min(half, size) - 1 : half;
        double z = vectors[first + row + (first + column) * leading] * M_SQRT1_2;
        all.sorted[first + rank] = {all.values[first + column],
                                    column >= half && beside < 0 ? -z : z};
        all.source[first + rank] = column;
    }

    // A term is deflated if its z is negligible, or if a rotation with the next one makes it so.
    // All lanes follow the same steps. The deflated ones take the last columns.
    __device__ void deflate() const {
        const Term *sorted = all.sorted + first;
        double largest = fmax(fabs(sorted[0].pole), fabs(sorted[size - 1].pole));
        double tolerance = fmax(8 * ROUNDING * fmax(largest, rho), LEAST_TOLERANCE);
        Counts counts = {};
        int deflated = size, held_source = -1;
        Term held = {};
        auto settle = [&](Term term, int source, bool is_kept) {
            int place = is_kept ? counts.terms++ : --deflated;
            if (lane == 0) {
                all.terms[first + place] = term;
                all.places[first + source] = place;
            }
        };
        for (int start = 0; start < size; start += WARP) {
            int own = min(start + lane, size - 1), own_source = all.source[first + own];
            Term own_term = sorted[own];
#pragma unroll 4
            for (int i = 0; i < min(int(WARP), size - start); i++) {
                Term term = from_lane(own_term, i);
                int source = from_lane(own_source, i);
                if (!(rho * fabs(term.z) > tolerance)) {
                    settle(term, source, false);
                    continue;
                }
                double gap = term.pole - held.pole, square = held.z * held.z + term.z * term.z;
                bool rotates =
                    held_source >= 0 && fabs(gap * held.z * term.z) <= tolerance * square;
                if (rotates) {
                    double length = sqrt(square), cosine = term.z / length, sine = -held.z / length;
                    if (lane == 0)
                        all.rotations[first + counts.rotations] = {held_source, source, cosine,
                                                                   sine};
                    counts.rotations++;
                    held.pole += gap * sine * sine;
                    term = {term.pole - gap * sine * sine, length};
                }
                if (held_source >= 0)
                    settle(held, held_source, !rotates);
                held = term;
                held_source = source;
            }
        }
        if (held_source >= 0)
            settle(held, held_source, true);
        if (lane == 0)
            all.counts[first] = counts;
    }

    // Of z^2 / (pole - x) over some terms, and its derivative.
    struct Sum {
        double value, slope;
    };

    __device__ Sum sum_terms(int start, int end, Root x) const {
        Sum sum = {};
#pragma unroll 4
        for (int i = start + lane; i < end; i += WARP) {
            Term term = all.terms[first + i];
            double ratio = term.z * reciprocal_of_ordinary(-x.above(term.pole));
            sum = {fma(ratio, term.z, sum.value), fma(ratio, ratio, sum.slope)};
        }
        return {sum_in_team<WARP>(sum.value), sum_in_team<WARP>(sum.slope)};
    }

    // The root of 1 / rho + sum(z^2 / (pole - x)) above the column's pole. A step puts one pole for
    // all those on either side, with the same value and slope (Li's middle way, 1993). It works in
    // the distance from the nearer pole, towards the other.
    __device__ Root find_root() const {
        int count = term_count();
        bool is_last = column + 1 == count;
        double left = all.terms[first + column].pole;
        double right = is_last ? 0 : all.terms[first + column + 1].pole;
        double gap = is_last ? 4 * rho : right - left;
        double origin = left, direction = 1, distance = gap / 2, low = 0x1p-500, high = distance;
        for (int step = 0; step < MAX_STEPS; step++) {
            Root x = {origin, direction * distance};
            Sum below = sum_terms(0, column + 1, x), above = sum_terms(column + 1, count, x);
            double value = 1 / rho + below.value + above.value;
            if (step == 0 && value < 0 && !is_last) {
                origin = right;
                direction = -1;
            }
            if (fabs(value) <= 4 * ROUNDING * (1 / rho - below.value + above.value))
                break;
            value *= direction;
            (value < 0 ? low : high) = distance;
            // constant - near / distance + far / (gap - distance) = 0
            double near = (direction > 0 ? below : above).slope * distance;
            double far = (direction > 0 ? above : below).slope * (gap - distance);
            double constant = value + near - far;
            near *= distance;
            far *= gap - distance;
            double middle = constant * gap + near + far, skew = constant * gap - near + far;
            double root = sqrt(skew * skew + 4 * near * far);
            double next =
                middle > 0 ? 2 * near * gap / (middle + root) : (middle - root) / (2 * constant);
            if (fabs(next - distance) <= 4 * ROUNDING * distance)
                break;
            bool is_good = low < next && next < high && (step < FREE_STEPS || step % 2 == 0);
            distance = is_good ? next : halfway(low, high);
            if (distance == low)
                break;
        }
        return {origin, direction * distance};
    }

    __device__ void find_value() const {
        Root root = column < term_count() ? find_root() : Root{all.terms[first + column].pole, 0};
        if (lane == 0) {
            all.roots[first + column] = root;
            all.values[first + column] = root.origin + root.offset;
        }
    }

    // By Loewner's formula, but for a factor that is the same for all.
    __device__ void find_exact_z() const {
        int count = term_count();
        if (column >= count)
            return;
        Term own = all.terms[first + column];
        double product = 1;
#pragma unroll 4
        for (int j = lane; j < count; j += WARP)
            product *=
                all.roots[first + j].above(own.pole) *
                reciprocal_of_ordinary(j == column ? rho : all.terms[first + j].pole - own.pole);
        product = across_team<WARP>(product, [](double a, double b) { return a * b; });
        if (lane == 0)
            all.exact_z[first + column] = copysign(sqrt(product), own.z);
    }

    template <class R>
    __device__ void make_factor(R *factors, int64_t leading) const {
        Counts counts = all.counts[first];
        Root root = all.roots[first + column];
        auto element = [&](int i) {
            return all.exact_z[first + i] *
                   reciprocal_of_ordinary(-root.above(all.terms[first + i].pole));
        };
        bool is_root = column < counts.terms;
        double square = 0;
#pragma unroll 4
        for (int i = lane; i < (is_root ? counts.terms : 0); i += WARP)
            square = plus_square(square, element(i));
        double scale = 1 / sqrt(sum_in_team<WARP>(square));
        R *factor = factors + first + (first + column) * leading;
#pragma unroll 4
        for (int row = lane; row < size; row += WARP) {
            int place = all.places[first + row];
            factor[row] =
                R(is_root && place < counts.terms ? scale * element(place) : place == column);
        }
        __syncwarp();
        for (int i = lane == 0 ? counts.rotations - 1 : -1; i >= 0; i--) {
            Deflation turn = all.rotations[first + i];
            double deflated = factor[turn.deflated], kept = factor[turn.kept];
            factor[turn.deflated] = R(turn.cosine * deflated - turn.sine * kept);
            factor[turn.kept] = R(turn.sine * deflated + turn.cosine * kept);
        }
    }
};

template <class Work>
__global__ void __launch_bounds__(THREADS) each_warp_kernel(int count, Work work) {
    int index = blockIdx.x * (THREADS / WARP) + warp_number();
    if (index < count)
        work(index);
}

// Has a warp call `work` with each index below `count`.
template <class Work>
cudaError_t each_warp(int count, cudaStream_t stream, Work work) {
    auto blocks = unsigned(pieces_of(count, THREADS / WARP));
    each_warp_kernel<<<blocks, THREADS, 0, stream>>>(count, work);
    return cudaGetLastError();
}

template <class R>
__device__ void copy_pair(const DivideAndConquer &problem, const double *found, int column,
                          void *values, void *vectors, int64_t leading, int parts) {
    int order = problem.matrix.order, rank = rank_among(found, order, column);
    const R *from = static_cast<const R *>(problem.vectors) + column * problem.leading;
    R *to = static_cast<R *>(vectors) + rank * leading * parts;
    static_cast<R *>(values)[rank] = R(found[column]);
#pragma unroll 4
    for (int i = threadIdx.x % WARP; i < order * parts; i += WARP)
        to[i] = i & (parts - 1) ? 0 : from[i >> (parts - 1)];
}

} // namespace

int64_t divide_and_conquer_bytes(int order) {
    return MergeArrays(nullptr, order).bytes;
}

cudaError_t launch_tear(const DivideAndConquer *launch, cudaStream_t stream) {
    DivideAndConquer problem = *launch;
    TridiagonalMatrix matrix = problem.matrix;
    double *values = MergeArrays(problem.scratch, matrix.order).values;
    return grid_each(matrix.order, stream, [=] __device__(int64_t i) {
        values[i] = matrix.diagonal[i] - (i > 0 ? fabs(matrix.beside[i - 1]) : 0) -
                    (i + 1 < matrix.order ? fabs(matrix.beside[i]) : 0);
        if (matrix.real_bytes == 4)
            static_cast<float *>(problem.vectors)[i + i * problem.leading] = 1;
        else
            static_cast<double *>(problem.vectors)[i + i * problem.leading] = 1;
    });
}

cudaError_t launch_merge_level(const DivideAndConquer *launch, int half, cudaStream_t stream) {
    DivideAndConquer problem = *launch;
    TridiagonalMatrix matrix = problem.matrix;
    MergeArrays arrays(problem.scratch, matrix.order);
    GRID_TRY(each_warp(matrix.order, stream, [=] __device__(int index) {
        BlockPair pair(matrix, arrays, half, index);
        if (matrix.real_bytes == 4)
            pair.sort(static_cast<float *>(problem.vectors), problem.leading);
        else
            pair.sort(static_cast<double *>(problem.vectors), problem.leading);
    }));
    GRID_TRY(each_warp(int(pieces_of(matrix.order, 2 * half)), stream, [=] __device__(int pair) {
        BlockPair(matrix, arrays, half, pair * 2 * half).deflate();
    }));
    GRID_TRY(each_warp(matrix.order, stream, [=] __device__(int index) {
        BlockPair(matrix, arrays, half, index).find_value();
    }));
    GRID_TRY(each_warp(matrix.order, stream, [=] __device__(int index) {
        BlockPair(matrix, arrays, half, index).find_exact_z();
    }));
    return each_warp(matrix.order, stream, [=] __device__(int index) {
        BlockPair pair(matrix, arrays, half, index);
        if (matrix.real_bytes == 4)
            pair.make_factor(static_cast<float *>(problem.factors), problem.leading);
        else
            pair.make_factor(static_cast<double *>(problem.factors), problem.leading);
    });
}

cudaError_t launch_sorted_pairs(const DivideAndConquer *launch, void *values, void *vectors,
                                int64_t leading, bool is_complex, cudaStream_t stream) {
    DivideAndConquer problem = *launch;
    const double *found = MergeArrays(problem.scratch, problem.matrix.order).values;
    return each_warp(problem.matrix.order, stream, [=] __device__(int column) {
        if (problem.matrix.real_bytes == 4)
            copy_pair<float>(problem, found, column, values, vectors, leading, 1 + is_complex);
        else
            copy_pair<double>(problem, found, column, values, vectors, leading, 1 + is_complex);
    });
}
