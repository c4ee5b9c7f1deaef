// Adds to a base that is too large for one table in shared memory. Its cells are dealt to buckets,
// each tile of the values is grouped by bucket, and a block then sums one bucket of all the tiles.
//
// It sums in fixed point, so the order of its atomics has no effect. One scale serves as long as it
// loses no bit of any value. Otherwise each cell gets the scale of its own largest term.
#include "scatter.h"
#include "shared_memory.h"
#include "tile_partition.h"

namespace {

constexpr int buckets = 256, tile_length = 4096;
constexpr int grouping_threads = 512, adding_threads = 1024;

// The values of one bucket in one tile.
struct alignas(4) Group {
    uint16_t first, count;
};

// The cells are dealt to the buckets in runs, so that a block reads and writes whole sectors of the
// base, if it has enough. The round of the deal is mixed in, so that the cells of a column are
// spread too.
struct Deal {
    int run_bits;

    explicit Deal(int64_t cells = 0) : run_bits(cells < 256 * buckets ? 0 : 3) {}

    int count_slots(int64_t cells) const {
        return int(pieces_of(cells, buckets << run_bits) << run_bits);
    }
    __device__ unsigned in_run(unsigned number) const { return number & ((1U << run_bits) - 1); }
    __device__ unsigned bucket_of(unsigned cell) const {
        return (cell ^ cell / buckets) >> run_bits & (buckets - 1);
    }
    __device__ unsigned slot_of(unsigned cell) const {
        return cell / buckets - in_run(cell / buckets) + in_run(cell);
    }
    __device__ unsigned cell_of(unsigned bucket, unsigned slot) const {
        unsigned round = slot >> run_bits;
        return (round * buckets + (bucket ^ round) % buckets) << run_bits | in_run(slot);
    }
};

constexpr int bias = 1023, not_finite = 2047; // of exponents

// Biased, as it is stored; subnormal numbers have that of the least normal one.
__device__ unsigned exponent_of(double value) {
    return max(unsigned(__double2hiint(value)) >> 20 & unsigned(not_finite), 1U);
}

__device__ bool is_negative_zero(double value) {
    return value == 0 && signbit(value);
}

// The sums of a bucket, in shared memory. A term is cut into signed digits, and each is added to a
// limb of 32 bits, which seldom overflows into the next. A sum's `top` is an exponent that none of
// its terms exceeds.
struct FixedPointSums {
    static constexpr int digits = 4, digit_bits = 24, limbs = digits + 1;
    static constexpr int slot_bytes = (limbs + 1) * sizeof(int);
    // Between these, the numbers that `add` rounds by are normal.
    static constexpr unsigned least_top = 64, greatest_top = 2000;
    int slots;

    __device__ static int &limb(int number, unsigned slot) {
        return shared_at<int>(0)[slot * limbs + number];
    }
    // When each has its own. It stays 0 until there is a term other than -0.
    __device__ int &top(unsigned slot) const { return shared_at<int>(0)[slots * limbs + slot]; }

    // The biased exponent of a digit's unit.
    __device__ static int unit(unsigned top, int digit) {
        return int(top) + 2 - (digits - digit) * digit_bits;
    }

    __device__ void clear() const {
        for (int i = threadIdx.x; i < (limbs + 1) * slots; i += adding_threads)
            shared_at<int>(0)[i] = 0;
        __syncthreads();
    }

    // Gives whether it overflowed, in the sign bit.
    __device__ static int add_to_limb(int number, unsigned slot, int amount) {
        int before = atomicAdd(&limb(number, slot), amount), after = op_add(before, amount);
        return (before ^ after) & (amount ^ after);
    }

    __device__ __noinline__ static void carry(int number, unsigned slot, bool is_negative) {
        int amount = (is_negative ? -1 : 1) * (1 << (32 - digit_bits));
        while (add_to_limb(++number, slot, amount) < 0 && number < digits)
            ;
    }

    // Tells whether it kept every bit. Nearly all values have no more than `usual` digits.
    template <int usual>
    __device__ bool add(unsigned slot, unsigned top, double value) const {
#pragma unroll
        for (int digit = digits - 1; digit >= 0; digit--) {
            if (digit < digits - usual && value == 0)
                return true;
            // Adding this rounds to a whole number of units, which is then the low word.
            double rounder = __hiloint2double((unit(top, digit) + 52) << 20 | 1 << 19, 0);
            double rounded = value + rounder;
            value -= rounded - rounder;
            if (add_to_limb(digit, slot, __double2loint(rounded)) < 0)
                carry(digit, slot, __double2loint(rounded) < 0);
        }
        return value == 0;
    }

    // In units of the last digit.
    __device__ double total(unsigned slot) const {
        unsigned __int128 sum = 0;
#pragma unroll
        for (int i = 0; i < limbs; i++)
            sum += (unsigned __int128)limb(i, slot) << digit_bits * i;
        return double(__int128(sum));
    }

    // A sum with such a term needs no limbs, so they mark which of the three kinds it has had.
    __device__ void add_not_finite(unsigned slot, double value) const {
        limb(isnan(value) ? 0 : value > 0 ? 1 : 2, slot) = 1;
    }

    __device__ double total(unsigned slot, unsigned top) const {
        if (top != not_finite)
            return ldexp(total(slot), unit(top, 0) - bias);
        return (limb(0, slot) ? NAN : 0.0) + (limb(1, slot) ? INFINITY : 0.0) -
               (limb(2, slot) ? INFINITY : 0.0);
    }
};

// Complex numbers count as two columns of reals.
template <class Real>
struct Buckets {
    Arrays<Real> arrays;
    int64_t count, tiles;
    Deal deal;
    FixedPointSums sums;
    Real *values;
    uint16_t *slots;
    Group *groups;  // by tile and bucket
    unsigned *tops; // the largest exponent in each tile
    int64_t scratch_bytes;

    explicit Buckets(const Scatter &scatter) : arrays(scatter) {
        if (scatter.base.type == ELEMENT_COMPLEX64 || scatter.base.type == ELEMENT_COMPLEX128) {
            arrays.columns *= 2;
            arrays.step *= 2;
        }
        count = arrays.targets.count * arrays.columns;
        tiles = pieces_of(count, tile_length);
        deal = Deal(arrays.targets.bins * arrays.columns);
        sums = {deal.count_slots(arrays.targets.bins * arrays.columns)};
        ScratchArrays scratch = {scatter.scratch};
        values = scratch.take<Real>(tiles * tile_length);
        slots = scratch.take<uint16_t>(tiles * tile_length);
        groups = scratch.take<Group>(tiles * buckets);
        tops = scratch.take<unsigned>(tiles);
        scratch_bytes = scratch.used;
    }
};

template <class T>
__device__ void copy_tile(T *to, const T *from) {
#pragma unroll
    for (int i = 0; i < tile_length * sizeof(T) / sizeof(uint4); i += grouping_threads)
        reinterpret_cast<uint4 *>(to)[i + threadIdx.x] =
            reinterpret_cast<const uint4 *>(from)[i + threadIdx.x];
}

constexpr int per_thread = tile_length / grouping_threads;
constexpr unsigned no_cell = ~0U;

// A whole tile of a vector, which needs neither divisions nor tests for the end.
template <class Real>
__device__ void load_plain_tile(const Arrays<Real> &arrays, int64_t start,
                                unsigned (&cells)[per_thread], Real (&values)[per_thread]) {
    const auto *targets = static_cast<const int64_t *>(arrays.targets.data) + start + threadIdx.x;
    const Real *from = arrays.values + start + threadIdx.x;
    int64_t given[per_thread];
#pragma unroll
    for (int i = 0; i < per_thread; i++) {
        given[i] = __ldcs(targets + i * grouping_threads);
        values[i] = __ldcs(from + i * grouping_threads);
    }
#pragma unroll
    for (int i = 0; i < per_thread; i++)
        cells[i] = unsigned(arrays.targets.bin_of(given[i], true));
}

template <class Real>
__device__ void load_tile(const Buckets<Real> &job, int64_t start, unsigned (&cells)[per_thread],
                          Real (&values)[per_thread]) {
    const auto &arrays = job.arrays;
    auto count = unsigned(min(int64_t(tile_length), job.count - start));
    auto columns = unsigned(arrays.columns);
    if (count == tile_length && columns == 1 && arrays.step == 1 && arrays.targets.is_wide)
        return load_plain_tile(arrays, start, cells, values);
#pragma unroll
    for (int i = 0; i < per_thread; i++) {
        unsigned own = threadIdx.x + i * grouping_threads;
        unsigned index = unsigned(start % columns) + min(own, count - 1);
        int64_t row = start / columns + index / columns;
        values[i] = arrays.value(row, index % columns);
        int64_t bin =
            arrays.targets.bin_of(arrays.targets.given(row), own < count && index % columns == 0);
        cells[i] = own < count ? unsigned(bin) * columns + index % columns : no_cell;
    }
}

template <class Real>
__global__ void __launch_bounds__(grouping_threads, 2) group_by_bucket(Buckets<Real> job) {
    __shared__ alignas(uint4) Real grouped[tile_length];
    __shared__ alignas(uint4) uint16_t slots[tile_length];
    __shared__ unsigned counts[buckets], firsts[buckets], top;
    if (threadIdx.x < buckets)
        counts[threadIdx.x] = top = 0;
    int64_t start = int64_t(blockIdx.x) * tile_length;
    auto end = unsigned(job.arrays.targets.bins * job.arrays.columns); // of the cells
    unsigned cells[per_thread], ranks[per_thread];
    Real values[per_thread];
    load_tile(job, start, cells, values);
    __syncthreads();
    unsigned own_top = 0;
#pragma unroll
    for (int i = 0; i < per_thread; i++) {
        if (cells[i] < end) {
            ranks[i] = atomicAdd(&counts[job.deal.bucket_of(cells[i])], 1);
            own_top = max(own_top, exponent_of(values[i]));
        }
    }
    own_top = largest_in_warp(own_top);
    if (threadIdx.x % WARP == 0)
        atomicMax(&top, own_top);
    __syncthreads();
    unsigned own = threadIdx.x < buckets ? counts[threadIdx.x] : 0;
    unsigned first = partition::sum_before<grouping_threads>(own);
    if (threadIdx.x < buckets) {
        firsts[threadIdx.x] = first;
        job.groups[int64_t(blockIdx.x) * buckets + threadIdx.x] = {uint16_t(first), uint16_t(own)};
    }
    if (threadIdx.x == 0)
        job.tops[blockIdx.x] = top;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < per_thread; i++) {
        if (cells[i] < end) {
            unsigned place = firsts[job.deal.bucket_of(cells[i])] + ranks[i];
            grouped[place] = values[i];
            slots[place] = uint16_t(job.deal.slot_of(cells[i]));
        }
    }
    __syncthreads();
    copy_tile(job.values + start, grouped);
    copy_tile(job.slots + start, slots);
}

// Calls `visit` with each slot and value of the block's bucket. A team of lanes takes each group,
// beginning with the last tiles, which are still in the cache.
template <class Real, class Visit>
__device__ void each_value(const Buckets<Real> &job, Visit visit) {
    constexpr int lanes = 8, batch = 3, teams = adding_threads / lanes;
    auto group_of = [&](int tile) {
        return tile >= 0 ? job.groups[int64_t(tile) * buckets + blockIdx.x] : Group{};
    };
    int tile = int(job.tiles) - 1 - int(threadIdx.x / lanes);
    for (Group next = group_of(tile); __any_sync(WHOLE_WARP, tile >= 0); tile -= teams) {
        int64_t first = int64_t(tile) * tile_length + next.first + threadIdx.x % lanes;
        int left = next.count - int(threadIdx.x % lanes);
        next = group_of(tile - teams);
        for (; left > 0; left -= batch * lanes, first += batch * lanes) {
            unsigned slots[batch];
            Real values[batch];
#pragma unroll
            for (int i = 0; i < batch; i++) {
                if (i * lanes < left) {
                    slots[i] = (job.slots + first)[i * lanes];
                    values[i] = (job.values + first)[i * lanes];
                }
            }
#pragma unroll
            for (int i = 0; i < batch; i++)
                if (i * lanes < left)
                    visit(slots[i], double(values[i]));
        }
    }
    __syncthreads();
}

template <class Real, class Visit>
__device__ void each_cell(const Buckets<Real> &job, Visit visit) {
    for (unsigned slot = threadIdx.x; slot < job.sums.slots; slot += adding_threads)
        if (unsigned cell = job.deal.cell_of(blockIdx.x, slot);
            cell < job.arrays.targets.bins * job.arrays.columns)
            visit(slot, job.arrays.base[cell]);
}

// Gives false, and leaves the base as it was, if one scale will not do.
template <class Real>
__device__ bool add_at_one_scale(const Buckets<Real> &job) {
    constexpr int usual_digits = sizeof(Real) == 4 ? 2 : 3;
    __shared__ unsigned shared_top;
    const FixedPointSums &sums = job.sums;
    shared_top = 0;
    sums.clear();
    unsigned top = sums.least_top;
    for (int64_t tile = threadIdx.x; tile < job.tiles; tile += adding_threads)
        top = max(top, job.tops[tile]);
    top = largest_in_warp(top);
    if (threadIdx.x % WARP == 0)
        atomicMax(&shared_top, top);
    __syncthreads();
    top = shared_top;
    if (top > sums.greatest_top)
        return false;
    bool fails = false;
    each_value(job, [&](unsigned slot, double value) {
        fails |= !sums.add<usual_digits>(slot, top, value);
    });
    // Whether -0 stays so depends on whether it has terms, which a sum of 0 does not show.
    each_cell(job, [&](unsigned slot, Real cell) {
        fails |= is_negative_zero(cell) && sums.total(slot) == 0;
    });
    if (__syncthreads_or(fails))
        return false;
    each_cell(job, [&](unsigned slot, Real &cell) { cell = Real(cell + sums.total(slot, top)); });
    return true;
}

template <class Real>
__device__ void add_at_own_scales(const Buckets<Real> &job) {
    const FixedPointSums &sums = job.sums;
    sums.clear();
    each_value(job, [&](unsigned slot, double value) {
        if (!is_negative_zero(value))
            atomicMax(&sums.top(slot), int(exponent_of(value)));
    });
    each_value(job, [&](unsigned slot, double value) {
        if (!isfinite(value))
            sums.add_not_finite(slot, value);
        else if (sums.top(slot) != not_finite)
            sums.add<0>(slot, bias, ldexp(value, bias - sums.top(slot)));
    });
    each_cell(job, [&](unsigned slot, Real &cell) {
        if (sums.top(slot) != 0)
            cell = Real(cell + sums.total(slot, sums.top(slot)));
    });
}

template <class Real>
__global__ void __launch_bounds__(adding_threads, 2)
    add_buckets(const __grid_constant__ Buckets<Real> job) {
    if (!add_at_one_scale(job))
        add_at_own_scales(job);
}

template <class Real>
cudaError_t launch(const Buckets<Real> &job, cudaStream_t stream) {
    constexpr int other_shared_bytes = 1024;
    int bytes = job.sums.slots * FixedPointSums::slot_bytes;
    if (job.tiles > INT32_MAX)
        return cudaErrorInvalidConfiguration;
    auto kernel = add_buckets<Real>;
    if (int most = 0; bytes > shared_bytes - other_shared_bytes)
        GRID_TRY(allow_all_shared_memory(kernel, &most));
    GRID_LAUNCH(group_by_bucket<<<unsigned(job.tiles), grouping_threads, 0, stream>>>(job));
    GRID_LAUNCH(kernel<<<buckets, adding_threads, bytes, stream>>>(job));
    return cudaSuccess;
}

template <class Use>
auto with_job(const Scatter &scatter, Use use) {
    return scatter.base.type == ELEMENT_FLOAT32 || scatter.base.type == ELEMENT_COMPLEX64
               ? use(Buckets<float>(scatter))
               : use(Buckets<double>(scatter));
}

} // namespace

const ScatterMethod scatter_by_buckets = {
    [](const Scatter *scatter) {
        return with_job(*scatter, [](const auto &job) { return job.scratch_bytes; });
    },
    [](const Scatter *scatter, cudaStream_t stream) {
        return with_job(*scatter, [=](const auto &job) { return launch(job, stream); });
    }};
