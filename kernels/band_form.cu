#include "band_form.h"

#include "condensing.h"
#include "spectra_reflectors.cuh"

namespace {

constexpr int WIDTH = BAND_WIDTH;
static_assert(WIDTH == WARP);

// The first stage: Householder QR of a panel. Each block has some rows in its shared memory, and
// each lane a column of them. A step has one barrier over the grid, since the products of the
// unscaled tail with all the columns need not wait for its norm.

constexpr int PANEL_THREADS = 512, PANEL_WARPS = PANEL_THREADS / WARP;
// More blocks with fewer rows would take longer to add up their sums.
constexpr int LEAST_HEIGHT = 64, MOST_BLOCKS = 256;

template <class T>
struct PanelStorage {
    T sums[PANEL_WARPS][WIDTH];
    T overlaps[WIDTH][WIDTH]; // [k][j] is v[j].H v[k] below the diagonal, and tau on it
    T rows[1][WIDTH + 1];     // as many as the block has
};

template <class T>
__device__ __forceinline__ T sum_of_warps(const T (*sums)[WIDTH], int warps, int lane) {
    T halves[2] = {};
#pragma unroll
    for (int warp = 0; warp < warps; warp++)
        halves[warp % 2] = halves[warp % 2] + sums[warp][lane];
    return halves[0] + halves[1];
}

template <class T>
struct BandPanel {
    const BandForm &form;
    int origin;
    int first, height; // of the block's rows, among those below the band
    int lane, warp;

    __device__ PanelStorage<T> &shared() const { return *shared_at<PanelStorage<T>>(0); }
    __device__ T *row(int i) const {
        return shared_at<T>(offsetof(PanelStorage<T>, rows)) + i * (WIDTH + 1);
    }
    __device__ T &element(void *array, int i, int j) const {
        return static_cast<T *>(array)[origin + WIDTH + first + i + j * form.padded];
    }
    template <class Visit>
    __device__ __forceinline__ void each_element(Visit visit) const {
        for (int j = warp; j < WIDTH; j += PANEL_WARPS)
            for (int i = lane; i < height; i += WARP)
                visit(i, j);
        __syncthreads();
    }

    // The lane's element of row k, and the product of column k below that row with its column.
    __device__ __forceinline__ Pair<T, T> exchange(int k) const {
        T sum = {};
#pragma unroll 4
        for (int i = warp; i < height; i += PANEL_WARPS)
            if (first + i > k)
                sum = plus_product(sum, op_conj(row(i)[k]), row(i)[lane]);
        shared().sums[warp][lane] = sum;
        __syncthreads();
        // A block may be a step ahead of another. The row comes after the blocks' sums.
        T *sums = static_cast<T *>(form.sums) + k % 2 * (MOST_BLOCKS + 1) * WIDTH + lane;
        if (warp == 0)
            sums[blockIdx.x * WIDTH] = sum_of_warps(shared().sums, PANEL_WARPS, lane);
        if (warp == 1 && first == 0)
            sums[MOST_BLOCKS * WIDTH] = row(k)[lane];
        wait_for_grid(form.arrivals + origin / WIDTH, k + 1);
        T head = sums[MOST_BLOCKS * WIDTH];
        sum = {};
#pragma unroll 8
        for (unsigned block = warp; block < gridDim.x; block += PANEL_WARPS)
            sum = sum + sums[block * WIDTH];
        shared().sums[warp][lane] = sum;
        __syncthreads();
        sum = sum_of_warps(shared().sums, PANEL_WARPS, lane);
        __syncthreads();
        return {head, sum};
    }

    __device__ __forceinline__ void reflect(int k) const {
        auto [head, dot] = exchange(k);
        Reflector<T> reflector = reflector_of(from_lane(head, k), from_lane(op_real(dot), k));
        dot = plus_product(head, op_conj(reflector.scale), dot);
        if (warp == 0)
            shared().overlaps[k][lane] = lane == k ? reflector.tau : op_conj(dot);
        T factor = -(op_conj(reflector.tau) * dot);
#pragma unroll 4
        for (int i = warp; i < height; i += PANEL_WARPS) {
            bool is_head = first + i == k;
            T v = is_head ? op_cast<T>(1) : row(i)[k] * reflector.scale;
            T own = lane > k  ? plus_product(row(i)[lane], v, factor)
                    : is_head ? op_cast<T>(reflector.beta)
                              : v;
            __syncwarp();
            if (lane >= k && first + i >= k)
                row(i)[lane] = own;
        }
        __syncwarp();
    }

    // R goes back into the matrix. Then u[k] = tau[k] (v[k] - sum of u[j] v[j].H v[k]).
    __device__ __forceinline__ void store() const {
        __syncthreads();
        each_element([&](int i, int j) {
            if (first + i <= j) {
                element(form.matrix, i, origin + j) = row(i)[j];
                row(i)[j] = op_cast<T>(first + i == j);
            }
            element(form.v, i, j) = element(form.w, i, WIDTH + j) = row(i)[j];
        });
        for (int i = threadIdx.x; i < height; i += PANEL_THREADS)
#pragma unroll 1
            for (int k = 0; k < WIDTH; k++) {
                T sum = row(i)[k];
#pragma unroll 4
                for (int j = 0; j < k; j++)
                    sum = plus_product(sum, -row(i)[j], shared().overlaps[k][j]);
                element(form.u, i, k) = row(i)[k] = shared().overlaps[k][k] * sum;
            }
    }
};

template <class T>
__global__ void __launch_bounds__(PANEL_THREADS, 1)
    factor_panel(const __grid_constant__ BandForm form, int origin, int share) {
    int first = blockIdx.x * share, height = min(share, int(form.padded) - origin - WIDTH - first);
    BandPanel<T> qr = {form, origin, first, height, int(threadIdx.x % WARP), int(warp_number())};
    qr.each_element([&](int i, int j) { qr.row(i)[j] = qr.element(form.matrix, i, origin + j); });
#pragma unroll 1
    for (int k = 0; k < WIDTH; k++)
        qr.reflect(k);
    qr.store();
}

template <class T>
cudaError_t launch_panel(const BandForm *form, int origin, cudaStream_t stream) {
    CooperativeLimits limits = {};
    GRID_TRY(cooperative_limits(&limits));
    int64_t rows = form->padded - origin - WIDTH;
    int share = std::max(int(pieces_of(rows, std::min(limits.blocks, MOST_BLOCKS))), LEAST_HEIGHT);
    size_t bytes = sizeof(PanelStorage<T>) + (share - 1) * (WIDTH + 1) * sizeof(T);
    return launch_cooperative(factor_panel<T>, int(pieces_of(rows, share)), PANEL_THREADS, bytes,
                              stream, *form, origin, share);
}

// The second stage. A sweep clears one column. That makes a bulge, of which each further step
// clears the first column, WIDTH rows down. A sweep keeps two steps behind the one before it.
//
// A block takes its sweeps from a counter, so it waits only for work that has started. Each lane
// has a row, and each warp some columns.

constexpr int CHASE_THREADS = 256, CHASE_WARPS = CHASE_THREADS / WARP;
constexpr int COLUMNS = WIDTH / CHASE_WARPS;
// What is stored of each column, from the diagonal down, and the columns of zeros at the end.
constexpr int STORED = 2 * WIDTH, SPARE_COLUMNS = WIDTH;

template <class T>
struct BulgeChase {
    T *band;
    int lane, warp;
    T v, tau; // of the reflection that the next step applies

    __device__ T &at(int row, int column) const {
        return band[row - column + int64_t(column) * STORED];
    }

    // From the lanes' elements of a column. Gives what is left of the first.
    __device__ __forceinline__ RealOf<T> take_reflector(T x) {
        auto rest = sum_in_team<WARP>(lane > 0 ? squared_size(x) : 0);
        Reflector<T> reflector = reflector_of(from_lane(x, 0), rest);
        v = lane > 0 ? x * reflector.scale : op_cast<T>(1);
        tau = reflector.tau;
        return reflector.beta;
    }

    // The block D on the diagonal becomes H.H D H, and the block B below it G.H B H, where G is the
    // next reflection.
    __device__ __forceinline__ void step(int top) {
        __shared__ T sums[2][CHASE_WARPS][WIDTH];
        int first = warp * COLUMNS;
        T d[COLUMNS], b[COLUMNS], v_across[COLUMNS];
        T x = at(top + WIDTH + lane, top);
#pragma unroll
        for (int j = 0; j < COLUMNS; j++) {
            d[j] = at(top + max(lane, first + j), top + min(lane, first + j));
            b[j] = at(top + WIDTH + lane, top + first + j);
        }
        T w = {}, y = {};
#pragma unroll
        for (int j = 0; j < COLUMNS; j++) {
            int below = lane - first - j;
            d[j] = below > 0 ? d[j] : below < 0 ? op_conj(d[j]) : op_cast<T>(op_real(d[j]));
            v_across[j] = from_lane(v, first + j);
            w = plus_product(w, d[j], v_across[j]);
            y = plus_product(y, b[j], v_across[j]);
        }
        sums[0][warp][lane] = w;
        sums[1][warp][lane] = y;
        __syncthreads();
        w = tau * sum_of_warps(sums[0], CHASE_WARPS, lane);
        y = tau * sum_of_warps(sums[1], CHASE_WARPS, lane);
        w = w - times_real(v, sum_in_team<WARP>(op_real(op_conj(tau * v) * w)) / 2);
#pragma unroll
        for (int j = 0; j < COLUMNS; j++) {
            d[j] = plus_product(d[j], -w, op_conj(v_across[j]));
            d[j] = plus_product(d[j], -v, op_conj(from_lane(w, first + j)));
            b[j] = plus_product(b[j], -y, op_conj(v_across[j]));
            if (lane >= first + j)
                at(top + lane, top + first + j) = d[j];
        }
        RealOf<T> beta = take_reflector(x - y);
        T products[COLUMNS];
#pragma unroll
        for (int j = 0; j < COLUMNS; j++)
            products[j] = op_conj(v) * b[j];
        T factor = -(op_conj(tau) * sums_in_warp(products));
#pragma unroll
        for (int j = 0; j < COLUMNS; j++) {
            b[j] = plus_product(b[j], v, from_lane(factor, 8 * j));
            at(top + WIDTH + lane, top + first + j) =
                first + j > 0 ? b[j] : op_cast<T>(lane == 0 ? beta : 0);
        }
    }
};

// `progress` counts the steps of each sweep, after an element that counts the sweeps.
template <class T>
__global__ void __launch_bounds__(CHASE_THREADS)
    chase_bulges(const __grid_constant__ BandForm form) {
    __shared__ int taken;
    BulgeChase<T> chase = {static_cast<T *>(form.band), int(threadIdx.x % WARP),
                           int(warp_number())};
    for (;;) {
        if (threadIdx.x == 0)
            taken = int(atomicAdd(form.progress, 1));
        __syncthreads();
        int sweep = taken;
        if (sweep >= form.order)
            return;
        int steps = max(int(pieces_of(form.order - sweep - 1, WIDTH)), 1);
#pragma unroll 1
        for (int step = 0; step < steps; step++) {
            if (threadIdx.x == WARP && sweep > 0)
                await_count(form.progress + sweep, step + 2);
            __syncthreads();
            if (step == 0) {
                RealOf<T> beta = chase.take_reflector(chase.at(sweep + 1 + chase.lane, sweep));
                if (threadIdx.x == 0) {
                    form.diagonal[sweep] = op_real(chase.at(sweep, sweep));
                    form.beside[sweep] = beta;
                }
            }
            chase.step(sweep + 1 + step * WIDTH);
            __syncthreads();
            if (threadIdx.x == 0)
                add_and_release(form.progress + sweep + 1, step + 1 < steps ? 1 : 2);
        }
    }
}

template <class T>
cudaError_t launch_chase(const BandForm *launch, cudaStream_t stream) {
    BandForm form = *launch;
    GRID_TRY(grid_each(int64_t(form.order) * STORED, stream, [=] __device__(int64_t index) {
        int64_t column = index / STORED, row = column + index % STORED;
        if (row <= column + WIDTH && row < form.order)
            static_cast<T *>(form.band)[index] =
                static_cast<T *>(form.matrix)[row + column * form.padded];
    }));
    chase_bulges<T><<<form.order / (2 * WIDTH) + 2, CHASE_THREADS, 0, stream>>>(form);
    return cudaGetLastError();
}

} // namespace

void band_lay_out(BandForm *form, void *scratch) {
    ScratchArrays arrays = {scratch};
    int64_t padded = form->padded = pieces_of(form->order, WIDTH) * WIDTH;
    auto take = [&](int64_t elements) { return arrays.take<char>(elements * form->type.bytes); };
    form->matrix = take(padded * padded);
    form->u = take(padded * WIDTH);
    form->v = take(padded * WIDTH);
    form->w = take(padded * WIDTH * 2);
    form->square = take(WIDTH * WIDTH);
    form->diagonal = arrays.take<double>(padded);
    form->beside = arrays.take<double>(padded);
    form->band = take((padded + SPARE_COLUMNS) * STORED);
    form->sums = take(2 * (MOST_BLOCKS + 1) * WIDTH);
    form->arrivals = arrays.take<unsigned>(padded / WIDTH);
    form->progress = arrays.take<unsigned>(padded + 1);
    form->bytes = arrays.used;
}

cudaError_t launch_band_start(const BandForm *form, const void *matrix, int64_t leading,
                              cudaStream_t stream) {
    int64_t size = form->type.bytes;
    GRID_TRY(cudaMemsetAsync(form->matrix, 0, form->bytes, stream));
    return cudaMemcpy2DAsync(form->matrix, form->padded * size, matrix, leading * size,
                             form->order * size, form->order, cudaMemcpyDeviceToDevice, stream);
}

cudaError_t launch_band_panel(const BandForm *form, int origin, cudaStream_t stream) {
    return with_element_type(
        form->type, [&](auto zero) { return launch_panel<decltype(zero)>(form, origin, stream); });
}

cudaError_t launch_bulge_chase(const BandForm *form, cudaStream_t stream) {
    return with_element_type(form->type,
                             [&](auto zero) { return launch_chase<decltype(zero)>(form, stream); });
}
