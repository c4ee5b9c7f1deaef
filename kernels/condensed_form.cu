// One kernel makes all the reflectors of a panel, with two barriers over the grid for each.
//
// A step turns a vector x into the reflector v = e + scale * tail, where e is the unit vector of
// x's first element, its head, and `tail` is the rest of x. It needs M v, where M is the matrix
// less the panel's terms so far: Hermitian, or by turns the general matrix's adjoint and itself.
//
//   multiply  Each block multiplies a square tile of the matrix by the tail, and a tile of a
//             Hermitian matrix serves for its mirror image too. Since the tail is not scaled, this
//             need not wait for its norm.
//   finish    Each block adds up the tiles' sums for some rows, in a fixed order, and makes those
//             rows of the new terms and of the next x.
//
// The time goes on reading the matrix, so each block keeps what it can in its shared memory.
#include "condensed_form.h"

#include "condensing.h"
#include "spectra_reflectors.cuh"

namespace {

constexpr int THREADS = 512, WARPS = THREADS / WARP, TERMS = CONDENSED_TERMS;
// The lanes that share a sum in `finish`. The dot products are made in as many parts.
constexpr int TEAM = THREADS / TERMS;
// A warp takes so many columns of a tile at once, and so many loads from each.
constexpr int CHUNK = 4, DEPTH = 2;
constexpr int SIDE_MULTIPLE = 8, LEAST_SIDE = 32;

// The consecutive rows that a lane loads.
template <class T>
struct alignas(16) Packet {
    static constexpr int SIZE = 16 / sizeof(T), PER_WARP = SIZE * WARP;
    T at[SIZE];
};

// How a panel's matrix, from `origin` on, is shared among the blocks.
struct PanelTiling {
    int origin, side, down, across, count;
    int kept; // the columns of a block's first tile that are in its shared memory
};

struct ReflectorStep {
    int number, terms; // of the panel so far
    int head, first_output, inputs, outputs;
    bool is_adjoint; // M is the adjoint of a general matrix
};

// What all the rows need in `finish`.
template <class T>
struct alignas(16) Common {
    T dots[TERMS], heads[TERMS], head_sums[TERMS];
    RealOf<T> quadratic_forms[TERMS], tail_square;
    Reflector<T> reflector;
    T head_of_w;
    RealOf<T> correction; // w = tau M v - correction * v
};

template <class T>
__device__ __forceinline__ Packet<T> &packet_at(T *address) {
    return *reinterpret_cast<Packet<T> *>(address);
}

// Past the L1 cache, which the shared memory leaves little of.
template <class T>
__device__ __forceinline__ Packet<T> load_packet(const T *address) {
    int4 words = __ldcg(reinterpret_cast<const int4 *>(address));
    Packet<T> packet;
    memcpy(&packet, &words, sizeof packet);
    return packet;
}

template <class T, bool hermitian>
struct PanelReduction {
    using R = RealOf<T>;
    static constexpr int SIZE = Packet<T>::SIZE, STRIP = Packet<T>::PER_WARP;

    const CondensedForm &form;
    const PanelTiling &tiling;
    int thread, lane, warp;
    ReflectorStep step;

    struct Tile {
        int down, across, top, left, height, width;
    };

    // Shared memory: the tail by a tile's rows and by its columns, each warp's sums of the rows,
    // and the kept columns.
    __device__ Common<T> &common() const { return *shared_at<Common<T>>(0); }
    __device__ T *tail_by_row() const { return shared_at<T>(sizeof(Common<T>)); }
    __device__ T *tail_by_column() const { return tail_by_row() + tiling.side; }
    __device__ T *row_sums(int of_warp) const {
        return tail_by_row() + (2 + of_warp) * tiling.side;
    }
    __device__ T *kept_column(int column) const { return row_sums(WARPS + column); }

    __device__ T *column_of(void *array, int column) const {
        return static_cast<T *>(array) + column * form.leading;
    }
    __device__ T *x() const { return column_of(form.vectors, step.number % 2); }
    __device__ T *next_x() const { return column_of(form.vectors, 1 - step.number % 2); }
    // The terms of M are output_term(j) @ input_term(j).H.
    __device__ T *input_term(int j) const {
        return column_of(step.is_adjoint ? form.left : form.right, j);
    }
    __device__ T *output_term(int j) const {
        return column_of(step.is_adjoint ? form.right : form.left, j);
    }
    __device__ T *dot_part(int j, int part) const {
        return static_cast<T *>(form.dots) + j * TEAM + part;
    }
    __device__ T tail(int i) const { return i > step.head && i < step.inputs ? x()[i] : T{}; }

    // How many tiles leave a sum for each output.
    __device__ int sum_count() const {
        return hermitian ? tiling.down + 1 : step.is_adjoint ? tiling.down : tiling.across;
    }

    __device__ Tile tile_at(int index) const {
        int down = index % tiling.down, across = index / tiling.down;
        if (hermitian) {
            down = int((sqrtf(8.0F * index + 1.5F) - 1) / 2);
            across = index - down * (down + 1) / 2;
        }
        int top = tiling.origin + down * tiling.side, left = tiling.origin + across * tiling.side;
        return {down,
                across,
                top,
                left,
                min(tiling.side, form.rows - top),
                min(tiling.side, form.columns - left)};
    }

    __device__ void fill_shared_memory() const {
        for (int i = thread; i < WARPS * tiling.side; i += THREADS)
            row_sums(0)[i] = T{};
        if (int(blockIdx.x) >= tiling.count)
            return;
        Tile tile = tile_at(blockIdx.x);
        for (int first = warp * CHUNK; first < min(tiling.kept, tile.width); first += WARPS * CHUNK)
            for (int row = lane * SIZE; row < tile.height; row += STRIP) {
                Packet<T> packets[CHUNK];
#pragma unroll
                for (int j = 0; j < CHUNK; j++)
                    packets[j] =
                        packet_at(column_of(form.matrix, tile.left + first + j) + tile.top + row);
#pragma unroll
                for (int j = 0; j < CHUNK; j++)
                    packet_at(kept_column(first + j) + row) = packets[j];
            }
    }

    // Adds to the warp's sums of the rows, and gives that of the lane's quarter's column. On the
    // diagonal, half of each element goes to either.
    template <bool by_rows, bool by_columns, class Load>
    __device__ __forceinline__ T multiply_chunk(const Tile &tile, int first, Load load) const {
        bool is_diagonal = hermitian && tile.down == tile.across;
        T factors[CHUNK], column_sums[CHUNK] = {};
#pragma unroll
        for (int j = 0; j < CHUNK; j++)
            factors[j] = tail_by_column()[first + j];
#pragma unroll 1
        for (int start = (is_diagonal ? first / STRIP * STRIP : 0) + lane * SIZE;
             start < tile.height; start += DEPTH * STRIP) {
            Packet<T> packets[DEPTH][CHUNK];
#pragma unroll
            for (int k = 0; k < DEPTH; k++)
#pragma unroll
                for (int j = 0; j < CHUNK; j++)
                    if (start + k * STRIP < tile.height)
                        packets[k][j] = load(start + k * STRIP, j);
            if (is_diagonal && start < first + CHUNK)
#pragma unroll
                for (int j = 0; j < CHUNK; j++)
#pragma unroll
                    for (int i = 0; i < SIZE; i++) {
                        T &a = packets[0][j].at[i];
                        int below = start + i - first - j;
                        a = below > 0 ? a : op_cast<T>(below == 0 ? op_real(a) / 2 : 0);
                    }
#pragma unroll
            for (int k = 0; k < DEPTH; k++) {
                int row = start + k * STRIP;
                if (row >= tile.height)
                    break;
                Packet<T> own = packet_at(tail_by_row() + row),
                          sums = packet_at(row_sums(warp) + row);
#pragma unroll
                for (int j = 0; j < CHUNK; j++)
#pragma unroll
                    for (int i = 0; i < SIZE; i++) {
                        T a = packets[k][j].at[i];
                        sums.at[i] = plus_product(sums.at[i], a, factors[j]);
                        column_sums[j] = plus_product(column_sums[j], op_conj(a), own.at[i]);
                    }
                if (by_rows)
                    packet_at(row_sums(warp) + row) = sums;
            }
        }
        return by_columns ? sums_in_warp(column_sums) : T{};
    }

    // Gives the thread's share of tail.H @ matrix @ tail.
    template <bool by_rows, bool by_columns>
    __device__ __forceinline__ R multiply_tile(const Tile &tile, int kept) const {
        for (int i = thread; i < tiling.side; i += THREADS) {
            T of_row = by_columns ? tail(tile.top + i) : T{};
            T of_column = by_rows ? tail(tile.left + i) : T{};
            tail_by_row()[i] = of_row;
            tail_by_column()[i] = of_column;
        }
        __syncthreads();
        R quadratic_form = 0;
        int chunks = (tile.width + CHUNK - 1) / CHUNK;
#pragma unroll 1
        for (int chunk = warp; chunk < chunks; chunk += WARPS) {
            // What was read last is still in the L2 cache, so the next step begins with it.
            int first = CHUNK * (step.number % 2 ? chunks - 1 - chunk : chunk);
            T *stored = column_of(form.matrix, tile.left + first) + tile.top;
            T sum =
                first < kept
                    ? multiply_chunk<by_rows, by_columns>(
                          tile, first,
                          [&](int row, int j) { return packet_at(kept_column(first + j) + row); })
                    : multiply_chunk<by_rows, by_columns>(tile, first, [&](int row, int j) {
                          return load_packet(stored + j * form.leading + row);
                      });
            int column = first + lane / 8;
            if (by_columns && lane % 8 == 0) {
                column_of(form.sums, tile.down + hermitian)[tile.left + column] = sum;
                quadratic_form += 2 * op_real(op_conj(tail_by_column()[column]) * sum);
            }
        }
        __syncthreads();
        for (int i = thread; by_rows && i < tiling.side; i += THREADS) {
            T sums[2] = {};
#pragma unroll
            for (int of_warp = 0; of_warp < WARPS; of_warp++) {
                sums[of_warp % 2] = sums[of_warp % 2] + row_sums(of_warp)[i];
                row_sums(of_warp)[i] = T{};
            }
            if (i < tile.height)
                column_of(form.sums, tile.across)[tile.top + i] = sums[0] + sums[1];
        }
        return quadratic_form;
    }

    // One part of the tail's products with the input terms, and with itself.
    __device__ __forceinline__ void multiply_terms(int part) const {
        constexpr int EACH = TERMS / WARPS;
        int length = int(pieces_of(step.inputs - tiling.origin, TEAM * STRIP)) * STRIP;
        int start = tiling.origin + part * length, end = min(start + length, step.inputs);
        static_assert(EACH == CHUNK);
        T dots[EACH] = {};
        R square = 0;
#pragma unroll 2
        for (int row = start + lane * SIZE; row < end; row += STRIP) {
            Packet<T> own = packet_at(x() + row), terms[EACH];
#pragma unroll
            for (int j = 0; j < EACH; j++)
                terms[j] = warp + j * WARPS < step.terms
                               ? packet_at(input_term(warp + j * WARPS) + row)
                               : Packet<T>{};
#pragma unroll
            for (int i = 0; i < SIZE; i++) {
                T factor = row + i > step.head ? own.at[i] : T{};
                square = plus_square(square, factor);
#pragma unroll
                for (int j = 0; j < EACH; j++)
                    dots[j] = plus_product(dots[j], op_conj(terms[j].at[i]), factor);
            }
        }
        T dot = sums_in_warp(dots);
        square = sum_in_team<WARP>(square);
        if (lane % 8 == 0)
            *dot_part(warp + lane / 8 * WARPS, part) = dot;
        if (thread == 0)
            *dot_part(TERMS, part) = op_cast<T>(square);
    }

    __device__ __forceinline__ void multiply() const {
        R quadratic_form = 0;
#pragma unroll 1
        for (int index = blockIdx.x; index < tiling.count + TEAM; index += gridDim.x) {
            int kept = index == int(blockIdx.x) ? tiling.kept : 0;
            if (index >= tiling.count)
                multiply_terms(index - tiling.count);
            else if constexpr (hermitian)
                quadratic_form += multiply_tile<true, true>(tile_at(index), kept);
            else if (step.is_adjoint)
                multiply_tile<false, true>(tile_at(index), kept);
            else
                multiply_tile<true, false>(tile_at(index), kept);
        }
        if constexpr (hermitian) {
            quadratic_form += from_lane(quadratic_form, lane ^ 8);
            quadratic_form += from_lane(quadratic_form, lane ^ 16);
            if (lane == 0)
                common().quadratic_forms[warp] = quadratic_form;
            __syncthreads();
            if (warp == 0) {
                R sum = sum_in_team<WARPS>(common().quadratic_forms[lane % WARPS]);
                if (lane == 0)
                    static_cast<R *>(form.quadratic_forms)[blockIdx.x] = sum;
            }
        }
    }

    // A team's share of what a row needs from memory.
    struct Row {
        T terms[TERMS / TEAM], sums[2], of_matrix, of_x;
    };

    __device__ __forceinline__ Row load_row(int row, bool exists) const {
        Row loaded = {};
        if (!exists)
            return loaded;
        int member = thread % TEAM;
#pragma unroll
        for (int i = 0; i < TERMS / TEAM; i++)
            if (member + i * TEAM < step.terms)
                loaded.terms[i] = output_term(member + i * TEAM)[row];
#pragma unroll
        for (int i = 0; i < 2; i++)
            if (member + i * TEAM < sum_count())
                loaded.sums[i] = column_of(form.sums, member + i * TEAM)[row];
        loaded.of_matrix = step.is_adjoint ? column_of(form.matrix, row)[step.head]
                                           : column_of(form.matrix, step.head)[row];
        if (hermitian)
            loaded.of_x = x()[row];
        return loaded;
    }

    __device__ __forceinline__ void gather_common() const {
        int j = thread / TEAM, member = thread % TEAM;
        T dot = *dot_part(j, member), head = j < step.terms ? input_term(j)[step.head] : T{};
        T head_sum =
            hermitian && thread < sum_count() ? column_of(form.sums, thread)[step.head] : T{};
        R quadratic_form = hermitian && thread < int(gridDim.x)
                               ? static_cast<R *>(form.quadratic_forms)[thread]
                               : 0;
        R square = op_real(*dot_part(TERMS, member));
        dot = sum_in_team<TEAM>(dot);
        square = sum_in_team<TEAM>(square);
        if constexpr (hermitian) {
            head_sum = sum_in_team<TEAM>(head_sum);
            quadratic_form = sum_in_team<TEAM>(quadratic_form);
        }
        if (member == 0) {
            common().dots[j] = dot;
            common().heads[j] = head;
            common().head_sums[j] = head_sum;
            common().quadratic_forms[j] = quadratic_form;
        }
        if (thread == 0)
            common().tail_square = square;
    }

    // One warp does this. A Hermitian matrix's terms come in pairs, v w.H and w v.H.
    __device__ __forceinline__ void make_reflector(T head_of_x, R corner) const {
        Common<T> &all = common();
        Reflector<T> reflector = reflector_of(head_of_x, all.tail_square);
        if constexpr (hermitian) {
            T mixed = {};               // e.H M tail
            R of_head = 0, of_tail = 0; // e.H M e, less the matrix's corner, and tail.H M tail
#pragma unroll
            for (int j = lane; j < TERMS; j += WARP) {
                mixed = plus_product(mixed + all.head_sums[j], -all.heads[j ^ 1], all.dots[j]);
                of_head -= op_real(all.heads[j ^ 1] * op_conj(all.heads[j]));
                of_tail += all.quadratic_forms[j] - op_real(op_conj(all.dots[j ^ 1]) * all.dots[j]);
            }
            mixed = reflector.scale * sum_in_team<WARP>(mixed);
            corner += sum_in_team<WARP>(of_head);
            R whole = corner + 2 * op_real(mixed) +
                      squared_size(reflector.scale) * sum_in_team<WARP>(of_tail);
            R correction = squared_size(reflector.tau) * whole / 2;
            T head_of_w = reflector.tau * (op_cast<T>(corner) + mixed) - op_cast<T>(correction);
            if (lane == 0) {
                all.correction = correction;
                all.head_of_w = head_of_w;
            }
        }
        if (lane == 0)
            all.reflector = reflector;
        if (lane == 0 && blockIdx.x == 0) {
            form.beside[step.number] = reflector.beta;
            if (hermitian)
                static_cast<T *>(form.taus)[step.number] = reflector.tau;
        }
    }

    // That row of M e and of M tail.
    __device__ __forceinline__ Pair<T, T> sum_row(int row, bool exists, const Row &loaded) const {
        int member = thread % TEAM;
        T of_head = {}, of_tail = loaded.sums[0] + loaded.sums[1];
        for (int i = member + 2 * TEAM; exists && i < sum_count(); i += TEAM)
            of_tail = of_tail + column_of(form.sums, i)[row];
#pragma unroll
        for (int i = 0; i < TERMS / TEAM; i++) {
            int j = member + i * TEAM;
            if (exists && i * TEAM < step.terms) {
                of_head = plus_product(of_head, -loaded.terms[i], op_conj(common().heads[j]));
                of_tail = plus_product(of_tail, -loaded.terms[i], common().dots[j]);
            }
        }
        T of_matrix = step.is_adjoint ? op_conj(loaded.of_matrix) : loaded.of_matrix;
        return {of_matrix + sum_in_team<TEAM>(of_head), sum_in_team<TEAM>(of_tail)};
    }

    __device__ __forceinline__ void store_row(int row, Pair<T, T> products, T of_x) const {
        const Common<T> &all = common();
        auto [of_head, of_tail] = products;
        T w = all.reflector.tau * plus_product(of_head, all.reflector.scale, of_tail);
        if constexpr (hermitian) {
            T v = row == step.head ? op_cast<T>(1) : all.reflector.scale * of_x;
            w = row == step.head ? all.head_of_w : w - times_real(v, all.correction);
            of_head = plus_product(of_head, -v, op_conj(all.head_of_w));
            input_term(step.terms)[row] = output_term(step.terms + 1)[row] = v;
            input_term(step.terms + 1)[row] = w;
            column_of(form.matrix, step.number)[row] = v;
            if (row == step.head)
                form.diagonal[row] = op_real(of_head - w);
        }
        output_term(step.terms)[row] = w;
        next_x()[row] = of_head - w;
    }

    __device__ __forceinline__ void finish() const {
        // Whole warps take rows, so that their loads fill the sectors.
        constexpr int ROWS_PER_WARP = WARP / TEAM;
        int outputs = step.outputs - tiling.origin, blocks = gridDim.x;
        int share =
            (outputs + blocks * ROWS_PER_WARP - 1) / (blocks * ROWS_PER_WARP) * ROWS_PER_WARP;
        int first = tiling.origin + blockIdx.x * share, end = min(first + share, step.outputs);
        int row = first + thread / TEAM;
        auto exists = [&] { return row >= step.first_output && row < end; };

        Row loaded = load_row(row, exists());
        T head_of_x = x()[step.head];
        R corner = hermitian ? op_real(column_of(form.matrix, step.head)[step.head]) : 0;
        int input = step.head + thread * blocks + blockIdx.x;
        T of_input = hermitian ? T{} : tail(input);
        gather_common();
        __syncthreads();
        if (warp == WARPS - 1)
            make_reflector(head_of_x, corner);
        Pair<T, T> products = {};
        if (first + warp * ROWS_PER_WARP < end)
            products = sum_row(row, exists(), loaded);
        __syncthreads();
#pragma unroll 1
        for (;;) {
            if (exists() && thread % TEAM == 0)
                store_row(row, products, loaded.of_x);
            first += TERMS;
            row += TERMS;
            if (first + warp * ROWS_PER_WARP >= end)
                break;
            loaded = load_row(row, exists());
            products = sum_row(row, exists(), loaded);
        }
        for (; !hermitian && input < step.inputs; of_input = tail(input += blocks * THREADS))
            input_term(step.terms)[input] =
                input == step.head ? op_cast<T>(1) : common().reflector.scale * of_input;
    }

    // A Hermitian matrix has a step for each head from 1 on. A general one has two, but for head 0.
    __device__ __forceinline__ void reduce() {
        constexpr int STEPS_PER_HEAD = hermitian ? 1 : 2;
        int first = max(STEPS_PER_HEAD * tiling.origin - 1, 0);
        int end = STEPS_PER_HEAD * min(tiling.origin + CONDENSED_PANEL, form.columns) - 1;
        fill_shared_memory();
#pragma unroll 1
        for (int number = first; number < end; number++) {
            bool is_adjoint = !hermitian && number % 2 == 0;
            step = {number,
                    (number - first) * 2 / STEPS_PER_HEAD,
                    (number + 1) / STEPS_PER_HEAD,
                    number / STEPS_PER_HEAD + 1,
                    is_adjoint ? form.rows : form.columns,
                    is_adjoint ? form.columns : form.rows,
                    is_adjoint};
            multiply();
            wait_for_grid(form.arrivals, 2 * number + 1);
            finish();
            wait_for_grid(form.arrivals, 2 * number + 2);
        }
    }
};

template <class T, bool hermitian>
__global__ void __launch_bounds__(THREADS, 1)
    reduce_panel(const __grid_constant__ CondensedForm form,
                 const __grid_constant__ PanelTiling tiling) {
    int thread = threadIdx.x;
    PanelReduction<T, hermitian>{form, tiling, thread, thread % int(WARP), int(warp_number()), {}}
        .reduce();
}

int most_sums(const CondensedForm *form) {
    return std::min(form->rows / 64 + 32, THREADS);
}

// The smallest tiles that take no more turns of the blocks than the largest would.
PanelTiling choose_tiling(const CondensedForm *form, int origin, int blocks, int shared_bytes) {
    auto with_side = [&](int side) {
        int down = int(pieces_of(form->rows - origin, side));
        int across = int(pieces_of(form->columns - origin, side));
        return PanelTiling{
            origin, side, down, across, form->hermitian ? down * (down + 1) / 2 : down * across, 0};
    };
    auto turns = [&](const PanelTiling &tiling) { return pieces_of(tiling.count + TEAM, blocks); };
    // A block needs 18 columns of its tile in shared memory, beside those that it keeps.
    int most_side_bytes = shared_bytes >= 160 * 1024 ? 8192 : 4096;
    PanelTiling best = with_side(most_side_bytes / int(form->type.bytes));
    while (best.side > LEAST_SIDE) {
        PanelTiling finer = with_side(best.side - SIDE_MULTIPLE);
        if (turns(finer) > turns(best) || finer.down >= most_sums(form))
            break;
        best = finer;
    }
    return best;
}

template <class T>
cudaError_t launch_panel(const CondensedForm *form, int origin, cudaStream_t stream) {
    CooperativeLimits limits = {};
    GRID_TRY(cooperative_limits(&limits));
    int blocks = std::min(limits.blocks, THREADS), shared_bytes = limits.shared_bytes;
    PanelTiling tiling = choose_tiling(form, origin, blocks, shared_bytes);
    int column_bytes = tiling.side * int(sizeof(T));
    int needed = int(sizeof(Common<T>)) + (2 + WARPS) * column_bytes;
    tiling.kept =
        std::clamp((shared_bytes - needed) / column_bytes / CHUNK * CHUNK, 0, tiling.side);
    return launch_cooperative(form->hermitian ? reduce_panel<T, true> : reduce_panel<T, false>,
                              blocks, THREADS, needed + tiling.kept * column_bytes, stream, *form,
                              tiling);
}

template <class T>
cudaError_t launch_start(const CondensedForm *launch, const void *matrix, int64_t leading,
                         cudaStream_t stream) {
    CondensedForm form = *launch;
    return grid_each(int64_t(form.rows) * form.columns, stream, [=] __device__(int64_t index) {
        int64_t row = index % form.rows, column = index / form.rows;
        T element = static_cast<const T *>(matrix)[row + column * leading];
        static_cast<T *>(form.matrix)[row + column * form.leading] = element;
        if (column == 0)
            static_cast<T *>(form.vectors)[row] = element;
        if (index == 0 && form.hermitian)
            form.diagonal[0] = op_real(element);
    });
}

} // namespace

// The padding is zero, so that whole packets and chunks may be read.
void condensed_lay_out(CondensedForm *form, void *scratch) {
    ScratchArrays arrays = {scratch};
    form->leading = pieces_of(form->rows, WARP) * WARP;
    auto take = [&](int64_t elements) { return arrays.take<char>(elements * form->type.bytes); };
    form->matrix = take(form->leading * pieces_of(form->columns, CHUNK) * CHUNK);
    form->taus = take(form->columns);
    form->left = take(form->leading * TERMS);
    form->right = take(form->leading * TERMS);
    form->diagonal = arrays.take<double>(2 * form->columns);
    form->beside = arrays.take<double>(2 * form->columns);
    form->vectors = take(form->leading * 2);
    form->sums = take(form->leading * most_sums(form));
    form->dots = take((TERMS + 1) * TEAM);
    form->quadratic_forms = take(THREADS);
    form->arrivals = arrays.take<unsigned>(1);
    form->bytes = arrays.used;
}

cudaError_t launch_condensed_start(const CondensedForm *form, const void *matrix, int64_t leading,
                                   cudaStream_t stream) {
    GRID_TRY(cudaMemsetAsync(form->matrix, 0, form->bytes, stream));
    return with_element_type(form->type, [&](auto zero) {
        return launch_start<decltype(zero)>(form, matrix, leading, stream);
    });
}

cudaError_t launch_condensed_panel(const CondensedForm *form, int origin, cudaStream_t stream) {
    return with_element_type(
        form->type, [&](auto zero) { return launch_panel<decltype(zero)>(form, origin, stream); });
}

cudaError_t launch_condensed_clear(const CondensedForm *form, cudaStream_t stream) {
    int words = int(form->type.bytes / sizeof(int));
    int64_t height = int64_t(form->rows) * words, leading = form->leading * words;
    int *matrix = static_cast<int *>(form->matrix);
    return grid_each(height * form->columns, stream, [=] __device__(int64_t index) {
        int64_t word = index % height, column = index / height;
        if (word < (column + 1) * words)
            matrix[word + column * leading] = 0;
    });
}
