#include "modular_product.h"

#include "../src/ir/modular.h"
#include "grid.h"
#include "warp.cuh"

// A number has one part if it is real, and two if it is complex.
template <int parts>
struct alignas(parts * sizeof(float)) Number {
    float part[parts];
};

// The moduli are coprime, and their product is the range of the integers that they tell apart.
// Modulo each of those for complex numbers, -1 has a square root j. The two residues re + j im and
// re - j im then multiply apart from each other, so a complex product takes only two real ones.
template <int parts>
struct ResidueSystem {
    int moduli[MODULAR_MODULI] = {}, roots[MODULAR_MODULI] = {};
    uint64_t range = 1;
    // A part of a number is the sum of its residues times these multiples of range / modulus.
    int weights[parts][MODULAR_MODULI] = {};

    __host__ __device__ constexpr ResidueSystem() {
        constexpr int choices[2][MODULAR_MODULI] = {{256, 255, 253, 251, 247, 241, 239},
                                                    {241, 233, 229, 221, 205, 197, 193}};
        for (int i = 0; i < MODULAR_MODULI; i++)
            range *= moduli[i] = choices[parts - 1][i];
        for (int i = 0; i < MODULAR_MODULI; i++) {
            int modulus = moduli[i], others = int(range / modulus % modulus);
            while (parts == 2 && (roots[i] * roots[i] + 1) % modulus != 0)
                roots[i]++;
            for (int part = 0; part < parts; part++)
                while (weights[part][i] * others * parts * (part ? roots[i] : 1) % modulus != 1)
                    weights[part][i]++;
        }
    }
};

// A thread block takes some lines over one span of their length, a tile at a time. A thread has a
// run of consecutive elements of one line.
constexpr int THREADS = 256, RUN = 16, SPANS = 16;
constexpr int TILE_LENGTH = MODULAR_PADDING, TEAM = TILE_LENGTH / RUN, TILE_LINES = THREADS / TEAM;

// The arrays have an element for each line, or one for each span and line.
struct LineStatistics {
    double *units;   // what the integer 1 stands for: 0 in a line of zeros, NaN if not finite
    double *squares; // their sums
    float *clipped;  // the sums of min(|x| / rms, 1)

    __device__ LineStatistics(const ResidueLines &lines)
        : units(static_cast<double *>(lines.statistics)), squares(units + lines.padded_count),
          clipped(reinterpret_cast<float *>(squares + SPANS * lines.padded_count)) {}
};
static_assert(sizeof(double) + SPANS * (sizeof(double) + sizeof(float)) <= MODULAR_LINE_BYTES);

static __device__ int64_t own_line() {
    return int64_t(blockIdx.x) * TILE_LINES + threadIdx.x / TEAM;
}

// Calls `work` with each of the thread's runs and its position. The padding is zeros.
template <int parts, class Work>
static __device__ __forceinline__ void each_run(const ResidueLines &lines, Work work) {
    __shared__ Number<parts> tile[TILE_LINES][TEAM * (RUN + 1) + 1];
    bool is_along = lines.element_stride == 1;
    int64_t first_line = int64_t(blockIdx.x) * TILE_LINES;
    for (int64_t start = blockIdx.y * TILE_LENGTH; start < lines.padded_length;
         start += SPANS * TILE_LENGTH) {
        int line = is_along ? threadIdx.x / TILE_LENGTH : threadIdx.x % TILE_LINES;
        int place = is_along ? threadIdx.x % TILE_LENGTH : threadIdx.x / TILE_LINES;
        int line_step = is_along ? THREADS / TILE_LENGTH : 0;
        int place_step = is_along ? 0 : THREADS / TILE_LINES;
        int lines_left = int(lines.count - first_line), places_left = int(lines.length - start);
        auto source = static_cast<const Number<parts> *>(lines.data) +
                      (first_line + line) * lines.line_stride +
                      (start + place) * lines.element_stride;
        int64_t step = line_step * lines.line_stride + place_step * lines.element_stride;
        Number<parts> run[RUN];
#pragma unroll
        for (int i = 0; i < RUN; i++, source += step)
            run[i] = line + i * line_step < lines_left && place + i * place_step < places_left
                         ? *source
                         : Number<parts>{};
        __syncthreads();
#pragma unroll
        for (int i = 0; i < RUN; i++, line += line_step, place += place_step)
            tile[line][place + place / RUN] = run[i];
        __syncthreads();
#pragma unroll
        for (int i = 0; i < RUN; i++)
            run[i] = tile[threadIdx.x / TEAM][threadIdx.x % TEAM * (RUN + 1) + i];
        work(run, start + threadIdx.x % TEAM * RUN);
    }
}

template <int parts>
static __global__ void __launch_bounds__(THREADS, 4 / parts) sum_squares(ResidueLines lines) {
    double sum = 0;
    each_run<parts>(lines, [&](const Number<parts>(&run)[RUN], int64_t) {
#pragma unroll
        for (const Number<parts> &number : run)
            for (double part : number.part)
                sum += part * part;
    });
    sum = sum_in_team<TEAM>(sum);
    if (threadIdx.x % TEAM == 0)
        LineStatistics(lines).squares[blockIdx.y * lines.padded_count + own_line()] = sum;
}

// The residue from -128 to 127 of a value of less than 2^30, in the lowest byte.
static __device__ __forceinline__ unsigned centred_residue(int value, unsigned modulus) {
    return (value + ((1U << 30) / modulus + 1) * modulus + 128) % modulus - 128;
}

// Each line is scaled by a power of two to a norm of less than the root of half the range. No sum
// of products can then leave the range.
template <int parts>
static __global__ void __launch_bounds__(THREADS, 4 - parts) convert(ResidueLines lines) {
    constexpr ResidueSystem<parts> system;
    LineStatistics statistics(lines);
    double squares = 0;
    for (int span = threadIdx.x % TEAM; span < SPANS; span += TEAM)
        squares += statistics.squares[span * lines.padded_count + own_line()];
    squares = sum_in_team<TEAM>(squares);
    bool is_usable = squares > 0 && isfinite(squares);
    int exponent = is_usable ? ilogb(0.499 * double(system.range) / squares) >> 1 : 0;
    // The whole scale may be too large for a float.
    float scales[2] = {ldexpf(1, exponent / 2), ldexpf(1, exponent - exponent / 2)};
    float inverse_rms = rsqrtf(float(ldexp(squares, 2 * exponent)) / float(lines.length));
    float clipped = 0;
    each_run<parts>(lines, [&](const Number<parts>(&run)[RUN], int64_t place) {
        int integers[RUN][parts];
#pragma unroll
        for (int i = 0; i < RUN; i++) {
            float size = 0;
            for (int part = 0; part < parts; part++) {
                float scaled = run[i].part[part] * scales[0] * scales[1];
                integers[i][part] = __float2int_rn(part && lines.conjugated ? -scaled : scaled);
                size = parts == 1 ? fabsf(scaled) : size + scaled * scaled;
            }
            clipped += __saturatef((parts == 1 ? size : size * rsqrtf(size)) * inverse_rms);
        }
        int8_t *target = lines.residues + own_line() * lines.padded_length + place;
#pragma unroll
        for (int matrix = 0; matrix < parts * MODULAR_MODULI; matrix++) {
            int modulus = system.moduli[matrix / parts], root = system.roots[matrix / parts];
            unsigned words[RUN / 4] = {};
#pragma unroll
            for (int i = 0; i < RUN; i++) {
                int value = integers[i][0];
                if constexpr (parts == 2)
                    value +=
                        (matrix % 2 ? -root : root) * int(centred_residue(integers[i][1], modulus));
                words[i / 4] = __byte_perm(words[i / 4], centred_residue(value, modulus), 0x4321);
            }
            *reinterpret_cast<uint4 *>(target + matrix * lines.padded_count *
                                                    lines.padded_length) = {words[0], words[1],
                                                                            words[2], words[3]};
        }
    });
    clipped = sum_in_team<TEAM>(clipped);
    if (threadIdx.x % TEAM == 0)
        statistics.clipped[blockIdx.y * lines.padded_count + own_line()] = clipped;
    if (threadIdx.x % TEAM == 0 && blockIdx.y == 0)
        statistics.units[own_line()] =
            isfinite(squares) ? (is_usable ? ldexp(1.0, -exponent) : 0) : NAN;
}

cudaError_t launch_residues(const ResidueLines *lines, cudaStream_t stream) {
    dim3 grid(unsigned(lines->padded_count / TILE_LINES), SPANS);
    auto measure = lines->is_complex ? sum_squares<2> : sum_squares<1>;
    GRID_LAUNCH(measure<<<grid, THREADS, 0, stream>>>(*lines));
    auto round_lines = lines->is_complex ? convert<2> : convert<1>;
    GRID_LAUNCH(round_lines<<<grid, THREADS, 0, stream>>>(*lines));
    return cudaSuccess;
}

constexpr int GUARD_THREADS = 1024;

// The least, over the lines that are not zero, of the mean of min(|x| / rms, 1). That is 0.63 for
// normal numbers, and counts as 0 for a line that is not finite.
static __device__ float least_flatness(const ResidueLines &lines) {
    __shared__ float of_warps[GUARD_THREADS / WARP];
    LineStatistics statistics(lines);
    float least = 1;
    for (int64_t line = threadIdx.x; line < lines.count; line += GUARD_THREADS) {
        float sum = 0;
#pragma unroll
        for (int span = 0; span < SPANS; span++)
            sum += statistics.clipped[span * lines.padded_count + line];
        double unit = statistics.units[line];
        least = fminf(least, unit > 0 ? sum / float(lines.length) : unit == 0 ? 1 : 0);
    }
    __syncthreads();
    of_warps[threadIdx.x / WARP] = smallest_in_team<WARP>(least);
    __syncthreads();
    return smallest_in_team<WARP>(of_warps[threadIdx.x % WARP]);
}

// Between 0 and 1, x y >= x + y - 1. So for every row a and column b, |a| . |b| is at least
// norm(a) norm(b) times the sum of the two flatnesses, less 1.
static __global__ void __launch_bounds__(GUARD_THREADS) guard(ResidueProduct product) {
    bool passed = least_flatness(product.left) + least_flatness(product.right) - 1 >= 1.0F / 6;
    if (threadIdx.x > 0)
        return;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const float *computed = product.computed[i / 2];
        product.verdict->scalars[i / 2][i % 2] = i % 2 && product.has_real_scalars ? 0
                                                 : computed                        ? computed[i % 2]
                                                            : product.scalars[i / 2][i % 2];
    }
    product.verdict->passed = passed;
    if (!passed && atomicAdd(&product.fallbacks->count, 1) == 0)
        product.fallbacks->first_task = product.task;
}

cudaError_t launch_residue_guard(const ResidueProduct *product, cudaStream_t stream) {
    GRID_LAUNCH(guard<<<1, GUARD_THREADS, 0, stream>>>(*product));
    return cudaSuccess;
}

// A thread takes so many consecutive rows of a column.
constexpr int ROWS = sizeof(int4) / sizeof(int);

// The weighted sum of the residues is the number plus a multiple of the range. Double precision
// finds that multiple, and arithmetic modulo 2^64 then gives the number exactly.
template <int parts>
static __global__ void __launch_bounds__(THREADS) reconstruct(ResidueProduct product) {
    constexpr ResidueSystem<parts> system;
    const ResidueVerdict verdict = *product.verdict;
    const float *alpha = verdict.scalars[0], *beta = verdict.scalars[1];
    int64_t first = (int64_t(blockIdx.x) * THREADS + threadIdx.x) * ROWS, column = blockIdx.y;
    int64_t begin = product.part == PRODUCT_LOWER ? column : 0;
    int64_t end = product.part == PRODUCT_UPPER ? column + 1 : product.left.count;
    if (first + ROWS <= begin || first >= end)
        return;
    int64_t area = product.left.padded_count * product.right.padded_count;
    alignas(int4) int residues[parts * MODULAR_MODULI][ROWS];
#pragma unroll
    for (int matrix = 0; matrix < parts * MODULAR_MODULI; matrix++)
        *reinterpret_cast<int4 *>(residues[matrix]) = __ldcs(reinterpret_cast<const int4 *>(
            product.products + matrix * area + column * product.left.padded_count + first));
    auto target = static_cast<Number<parts> *>(product.result) + column * product.leading + first;
    double column_unit = LineStatistics(product.right).units[column];
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
        if (first + row < begin || first + row >= end)
            continue;
        int used_parts = product.has_real_diagonal && first + row == column ? 1 : parts;
        double unit = column_unit * LineStatistics(product.left).units[first + row];
        double value[2] = {}, old[2] = {};
#pragma unroll
        for (int part = 0; part < parts; part++) {
            double ranges = 0;
            uint64_t sum = 0;
#pragma unroll
            for (int i = 0; i < MODULAR_MODULI; i++) {
                int residue = residues[parts * i][row];
                if constexpr (parts == 2)
                    residue += (part ? -1 : 1) * residues[2 * i + 1][row];
                ranges += residue * (double(system.weights[part][i]) / system.moduli[i]);
                sum += residue * (system.range / system.moduli[i] * system.weights[part][i]);
            }
            value[part] = unit * double(int64_t(sum - __double2ll_rn(ranges) * system.range));
            if (part < used_parts && (beta[0] != 0 || beta[1] != 0))
                old[part] = target[row].part[part];
        }
        Number<parts> number;
#pragma unroll
        for (int part = 0; part < parts; part++) {
            double sum = alpha[0] * value[part] + beta[0] * old[part];
            if constexpr (parts == 2)
                sum += (part ? 1 : -1) * (alpha[1] * value[1 - part] + beta[1] * old[1 - part]);
            number.part[part] = float(sum);
        }
        target[row] = number;
    }
}

cudaError_t launch_residue_reconstruction(const ResidueProduct *product, cudaStream_t stream) {
    dim3 grid(unsigned(pieces_of(product->left.count, THREADS * ROWS)),
              unsigned(product->right.count));
    auto kernel = product->left.is_complex ? reconstruct<2> : reconstruct<1>;
    GRID_LAUNCH(kernel<<<grid, THREADS, 0, stream>>>(*product));
    return cudaSuccess;
}
