#include "reflectors.h"

#include "grid.h"
#include "matrices.cuh"

#include <cfloat>

// Gaussian elimination of M in [M I; I 0] leaves inv(L) on its right and inv(U) below it. A launch
// eliminates one tile of columns. Each thread block updates one tile of the rest, and repeats the
// work on the diagonal tile and on the two between them, so that it waits for no other.
constexpr int TILE = ELIMINATION_TILE, SIDE = 16, OWN = 2 * TILE / SIDE;

struct EliminationStep {
    ReflectorPanel panel;
    TriangularFactors factors;
    const void *r; // null for Cholesky's factors
    int tiles, step;
};

// `line` counts the rows or columns of the diagonal tile, and then those of the block's own.
static __device__ int position(const EliminationStep &task, int line, unsigned block) {
    return (task.step + (line < TILE ? 0 : block)) * TILE + line;
}

template <class T>
static __global__ void __launch_bounds__(SIDE *SIDE) eliminate(EliminationStep task) {
    using R = RealOf<T>;
    __shared__ T pivot_row[2][2 * TILE], multipliers[2][2 * TILE], subtracted[TILE][2 * TILE + 1];
    __shared__ R notes[TILE]; // of each pivot: its sign, or for Cholesky its value
    const ReflectorPanel &panel = task.panel;
    int x = threadIdx.x % SIDE, y = threadIdx.x / SIDE, order = task.tiles * TILE;
    T *work = static_cast<T *>(panel.work);
    auto place = [&](int a, int b) {
        return position(task, x + a * SIDE, blockIdx.x) +
               position(task, y + b * SIDE, blockIdx.y) * panel.small_leading;
    };
    T own[OWN][OWN];
#pragma unroll
    for (int a = 0; a < OWN; a++)
#pragma unroll
        for (int b = 0; b < OWN; b++) {
            own[a][b] = work[place(a, b)];
            int row = position(task, x + a * SIDE, blockIdx.x);
            int column = position(task, y + b * SIDE, blockIdx.y);
            if (a < OWN / 2)
                subtracted[x + a * SIDE][y + b * SIDE] =
                    !task.r || column < row ? T{}
                    : column < order        ? static_cast<const T *>(task.r)[place(a, b)]
                                            : op_cast<T>(column == row + order);
        }
    __syncthreads();
#pragma unroll
    for (int half = 0; half < OWN / 2; half++) {
#pragma unroll 2
        for (int owner = 0; owner < SIDE; owner++) {
            int k = half * SIDE + owner, turn = owner % 2;
            if (y / 2 == owner / 2) {
                T pivot = from_lane(own[half][half], owner % 2 * SIDE + owner), reciprocal;
                R note = op_real(pivot);
                if (task.r) {
                    R length = op_real(subtracted[k][k]);
                    R margin = 32 * (sizeof(R) == 4 ? FLT_EPSILON : DBL_EPSILON);
                    if (!(fabs(note) < length * (1 - margin)))
                        *panel.info = 1;
                    note = note < 0 ? 1 : -1;
                    pivot = pivot - op_cast<T>(note * length);
                }
                if constexpr (is_complex<T>)
                    reciprocal = task.r
                                     ? times_real(op_conj(pivot),
                                                  reciprocal_of_ordinary(plus_square(R(0), pivot)))
                                     : op_cast<T>(reciprocal_of_ordinary(pivot.re));
                else
                    reciprocal = reciprocal_of_ordinary(pivot);
                if (y == owner) {
                    notes[k] = note;
#pragma unroll
                    for (int a = 0; a < OWN; a++) {
                        bool is_below = x + a * SIDE > k;
                        if (is_below)
                            own[a][half] = own[a][half] * reciprocal;
                        multipliers[turn][x + a * SIDE] = is_below ? -own[a][half] : T{};
                    }
                }
            }
            if (x == owner)
#pragma unroll
                for (int b = half; b < OWN; b++)
                    pivot_row[turn][y + b * SIDE] = own[half][b];
            __syncthreads();
#pragma unroll
            for (int b = half; b < OWN; b++) {
                T above = pivot_row[turn][y + b * SIDE];
                if (task.r)
                    above = above - times_real(subtracted[k][y + b * SIDE], notes[k]);
                if (x == owner && y + b * SIDE >= k)
                    own[half][b] = above;
                if (y + b * SIDE > k)
#pragma unroll
                    for (int a = half; a < OWN; a++)
                        own[a][b] = plus_product(own[a][b], multipliers[turn][x + a * SIDE], above);
            }
        }
    }
#pragma unroll
    for (int a = 0; a < OWN; a++)
#pragma unroll
        for (int b = 0; b < OWN; b++) {
            int row = x + a * SIDE, column = y + b * SIDE;
            if ((row < TILE && blockIdx.x > 0) || (column < TILE && blockIdx.y > 0))
                continue;
            T value = own[a][b];
            if (row >= TILE && column >= TILE)
                work[place(a, b)] = value;
            if (row < TILE && row <= column)
                static_cast<T *>(task.factors.upper)[place(a, b)] =
                    task.r ? value
                           : times_real(row == column ? op_cast<T>(notes[row]) : value,
                                        1 / sqrt(notes[row]));
            value = row == column ? op_cast<T>(1) : value;
            if (column < TILE && row >= column)
                static_cast<T *>(task.factors.lower)[place(a, b)] =
                    task.r ? value : times_real(value, sqrt(notes[column]));
            if (task.r && row == column && row < TILE)
                panel.signs[task.step * TILE + row] = int8_t(notes[row]);
        }
}

// Sets `work` to [M I; I 0], or with signs to [M 0; I 0], and the factors to zero. M is padded so
// that no pivot is zero.
template <class T>
static cudaError_t border(EliminationStep task, cudaStream_t stream) {
    int order = task.tiles * TILE;
    return grid_each(4 * order * order, stream, [=] __device__(int64_t element) {
        const ReflectorPanel &panel = task.panel;
        int row = int(element) % (2 * order), column = int(element) / (2 * order);
        int64_t place = row + column * panel.small_leading;
        T *work = static_cast<T *>(panel.work);
        if (row >= panel.width || column >= panel.width)
            work[place] = op_cast<T>(row == column + order ||
                                     (!task.r && row < order && row == column % order));
        else if (task.r)
            work[place] = static_cast<const T *>(panel.matrix)[row + column * panel.leading];
        static_cast<T *>(task.factors.upper)[place] = T{};
        static_cast<T *>(task.factors.lower)[place] = T{};
    });
}

template <class T>
static cudaError_t factor(EliminationStep task, cudaStream_t stream) {
    task.tiles = int(pieces_of(task.panel.width, TILE));
    GRID_TRY(border<T>(task, stream));
    for (task.step = 0; task.step < task.tiles; task.step++)
        GRID_LAUNCH(eliminate<T><<<dim3(task.tiles, task.tiles), SIDE * SIDE, 0, stream>>>(task));
    return cudaSuccess;
}

// The 1-norm of a Hermitian matrix bounds its 2-norm. A warp takes each column.
template <class T>
static cudaError_t compare_with_identity(ReflectorPanel panel, cudaStream_t stream) {
    return grid_each(panel.width * WARP, stream, [=] __device__(int64_t thread) {
        int64_t column = thread / WARP;
        const T *gram = static_cast<const T *>(panel.work) + column * panel.small_leading;
        RealOf<T> sum = 0;
        for (int64_t row = thread % WARP; row < panel.width; row += WARP)
            sum += pivot_size(gram[row] - op_cast<T>(row == column));
        if (!(sum_in_team<WARP>(sum) < 0.5F))
            *panel.info = 1;
    });
}

cudaError_t launch_factor_gram(const ReflectorPanel *panel, bool is_near_identity,
                               TriangularFactors factors, cudaStream_t stream) {
    return with_element_type(panel->type, [&](auto zero) {
        if (is_near_identity)
            GRID_TRY(compare_with_identity<decltype(zero)>(*panel, stream));
        return factor<decltype(zero)>({*panel, factors, nullptr, 0, 0}, stream);
    });
}

cudaError_t launch_factor_with_signs(const ReflectorPanel *panel, const void *r,
                                     TriangularFactors factors, cudaStream_t stream) {
    return with_element_type(panel->type, [&](auto zero) {
        return factor<decltype(zero)>({*panel, factors, r, 0, 0}, stream);
    });
}

template <class T>
static cudaError_t store(ReflectorPanel panel, const T *lower, const T *r, cudaStream_t stream) {
    return grid_each(panel.rows * panel.width, stream, [=] __device__(int64_t element) {
        int64_t row = element % panel.rows, column = element / panel.rows;
        int64_t place = row + column * panel.leading, small = row + column * panel.small_leading;
        T &reflector = static_cast<T *>(panel.reflectors)[row + column * panel.reflector_leading];
        if (row < panel.width)
            reflector = lower[small];
        static_cast<T *>(panel.matrix)[place] =
            row > column ? reflector : times_real(r[small], RealOf<T>(panel.signs[row]));
    });
}

cudaError_t launch_store_reflectors(const ReflectorPanel *panel, const void *lower, const void *r,
                                    cudaStream_t stream) {
    return with_element_type(panel->type, [&](auto zero) {
        using T = decltype(zero);
        return store(*panel, static_cast<const T *>(lower), static_cast<const T *>(r), stream);
    });
}

template <class T>
static cudaError_t load(ReflectorPanel panel, cudaStream_t stream) {
    int64_t rows = panel.rows_above + panel.rows;
    return grid_each(rows * panel.width, stream, [=] __device__(int64_t element) {
        int64_t row = element % rows - panel.rows_above, column = element / rows;
        int64_t place = row + column * panel.leading;
        T &stored = static_cast<T *>(panel.matrix)[place];
        T identity = op_cast<T>(row == column);
        if (row >= 0)
            static_cast<T *>(panel.reflectors)[row + column * panel.reflector_leading] =
                row > column ? stored : identity;
        stored = identity;
    });
}

cudaError_t launch_load_reflectors(const ReflectorPanel *panel, cudaStream_t stream) {
    return with_element_type(panel->type,
                             [&](auto zero) { return load<decltype(zero)>(*panel, stream); });
}
