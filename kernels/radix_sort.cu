// A least-significant-digit radix sort of each row, with one sweep over memory for each digit
// (Adinets and Merrill 2022). Unlike cub::DeviceRadixSort it chooses its digits from their counts:
//
// - A digit is skipped if it is the same in all the keys of a row, or only repeats their signs.
// - If the leading digits tell nearly all keys apart, only those are sorted. The few neighbours
//   that agree in them are then put in order by comparison.
// - If that meets too long a run, the sort starts again with every digit.
#include "grid.h"
#include "sort_keys.h"
#include "tile_partition.h"

namespace {

using namespace partition;

constexpr int resident_blocks = 1024; // more than any device holds at once

// Runs that agree in their leading digits should be this short on average, and may be this long.
constexpr float expected_run = 4;
constexpr int longest_run = 64;

using Count = unsigned long long;
using Index = uint32_t;

// Starts as zeros. Sets of digits have a bit for each, the least significant first.
struct SortProgress {
    unsigned varying, leading;
    Count magnitudes; // the bits in which any key differs from its sign
    unsigned starts_again;
    struct {
        Count taken, finished; // tiles, counted on through all passes
    } attempts[2];
};

// What a tile knows of one digit's count, for the tiles after it in its row.
struct TileStatus {
    static constexpr int flag_shift = 56;
    Count word;

    __device__ static Count of(int pass, bool includes_earlier, Count count) {
        return Count(2 * pass + 2 + includes_earlier) << flag_shift | count;
    }
    __device__ bool is_from(int pass) const { return word >> (flag_shift + 1) == pass + 1; }
    __device__ bool includes_earlier() const { return word >> flag_shift & 1; }
    __device__ Count count() const { return word & ((Count(1) << flag_shift) - 1); }
};

template <class Bits, bool indexed>
struct RadixSort {
    static constexpr int digits = sizeof(Bits);
    static constexpr int per_thread = indexed ? (digits == 8 ? 12 : 16) : digits == 8 ? 16 : 24;
    static constexpr int tile_length = threads * per_thread;

    Sort sort;
    KeyOrder<Bits> order;
    int64_t tiles; // in a row
    SortProgress *progress;
    Count *counts; // by row, digit and its value; then where each value's keys start
    volatile Count *statuses;
    int64_t zeroed_bytes, scratch_bytes;
    Bits *keys[2]; // the first is the result, if keys are wanted
    Index *indices[2];

    explicit RadixSort(const Sort &given)
        : sort(given), order(given.from.type, given.descending),
          tiles(pieces_of(given.from.length, tile_length)) {
        int64_t count = sort.from.count * sort.from.length;
        ScratchArrays scratch = {sort.scratch};
        progress = scratch.take<SortProgress>(1);
        counts = scratch.take<Count>(sort.from.count * digits * radix);
        statuses = scratch.take<Count>(sort.from.count * tiles * radix);
        zeroed_bytes = scratch.used;
        keys[0] = sort.keys ? static_cast<Bits *>(sort.keys) : scratch.take<Bits>(count);
        keys[1] = scratch.take<Bits>(count);
        for (Index *&array : indices)
            array = scratch.take<Index>(indexed ? count : 0);
        scratch_bytes = scratch.used;
    }

    __device__ unsigned digit_of(Bits bits, int digit) const {
        return unsigned(order(bits) >> digit_bits * digit) % radix;
    }

    __device__ unsigned all_digits() const { return max(progress->varying, 1U); }

    // Ordering the runs costs about as much as one pass.
    __device__ bool orders_runs() const {
        return __popc(progress->varying & ~progress->leading) > 1;
    }
};

// A block counts every digit in `span` keys of a row.
template <class Bits, bool indexed>
__global__ void __launch_bounds__(threads) count_digits(RadixSort<Bits, indexed> job, int span) {
    constexpr int digits = sizeof(Bits), batch = 8;
    __shared__ unsigned counts[digits][radix];
    for (int digit = 0; digit < digits; digit++)
        counts[digit][threadIdx.x] = 0;
    __syncthreads();
    int64_t length = job.sort.from.length;
    int64_t row = blockIdx.x / pieces_of(length, span);
    int64_t start = blockIdx.x % pieces_of(length, span) * span;
    const Bits *from = static_cast<const Bits *>(job.sort.from.data) + row * length + start;
    int count = int(min(int64_t(span), length - start));
    Bits magnitudes = 0;
    for (int first = threadIdx.x; first < count; first += batch * threads) {
        Bits items[batch];
#pragma unroll
        for (int i = 0; i < batch; i++)
            items[i] = from[min(first + i * threads, count - 1)];
#pragma unroll
        for (int i = 0; i < batch; i++) {
            Bits key = job.order(items[i]);
            magnitudes |= key & job.order.sign ? key : ~key;
            for (int digit = 0; digit < digits && first + i * threads < count; digit++)
                atomicAdd(&counts[digit][job.digit_of(items[i], digit)], 1);
        }
    }
    magnitudes = across_team<WARP>(magnitudes, [](Bits a, Bits b) { return a | b; });
    if (threadIdx.x % WARP == 0 && (magnitudes & ~job.progress->magnitudes))
        atomicOr(&job.progress->magnitudes, Count(magnitudes));
    __syncthreads();
    for (int digit = 0; digit < digits; digit++)
        if (unsigned own = counts[digit][threadIdx.x])
            atomicAdd(&job.counts[(row * digits + digit) * radix + threadIdx.x], Count(own));
}

// How the values of one digit are spread over a row.
struct Spread {
    float collisions; // the chance that two keys have the same value
    float most;       // keys that have one value

    __device__ Spread operator+(Spread other) const {
        return {collisions + other.collisions, fmaxf(most, other.most)};
    }
};

// A block turns the counts of a row into starting places, and adds the digits that the row needs.
// The length of a run is estimated as if the digits were independent.
template <class Bits, bool indexed>
__global__ void __launch_bounds__(threads) choose_digits(RadixSort<Bits, indexed> job) {
    constexpr int digits = sizeof(Bits);
    __shared__ Spread of_warp[warps];
    Count *counts = job.counts + int64_t(blockIdx.x) * digits * radix + threadIdx.x;
    Count own[digits];
    for (int digit = 0; digit < digits; digit++)
        own[digit] = counts[digit * radix];
    float length = float(job.sort.from.length), run = length;
    float most = 0; // in the last of the leading digits
    unsigned varying = 0, leading = 0;
#pragma unroll
    for (int digit = digits - 1; digit >= 0; digit--) {
        float share = float(own[digit]) / length;
        Spread spread = across_team<WARP>(Spread{share * share, float(own[digit])},
                                          [](Spread a, Spread b) { return a + b; });
        if (threadIdx.x % WARP == 0)
            of_warp[threadIdx.x / WARP] = spread;
        counts[digit * radix] = sum_before(own[digit]);
        spread = {};
        for (Spread part : of_warp)
            spread = spread + part;
        bool varies = !__syncthreads_or(own[digit] == job.sort.from.length);
        // The first digit has the sign, and is never left out for this.
        if ((job.progress->magnitudes >> digit_bits * digit) % radix == 0)
            continue;
        if (run > expected_run) {
            leading |= 1U << digit;
            most = spread.most;
        }
        run *= spread.collisions;
        varying |= unsigned(varies) << digit;
    }
    // A count that is higher than chance allows is that of a cluster, which would make a long run.
    float even = length / radix;
    if (most - even > fmaxf(8 * sqrtf(even), even / 20))
        leading = (1U << digits) - 1;
    if (threadIdx.x == 0) {
        atomicOr(&job.progress->varying, varying);
        atomicOr(&job.progress->leading, leading);
    }
}

// The count of this thread's digit in the tiles before this one in its row.
__device__ Count look_back(const volatile Count *status, int64_t earlier_tiles, int pass) {
    constexpr int window = 4;
    Count sum = 0;
    while (earlier_tiles > 0) {
        TileStatus seen[window];
#pragma unroll
        for (int i = 0; i < window; i++)
            seen[i].word = i < earlier_tiles ? status[-(i + 1) * radix] : 0;
#pragma unroll
        for (int i = 0; i < window; i++) {
            if (!seen[i].is_from(pass))
                break;
            sum += seen[i].count();
            if (seen[i].includes_earlier())
                return sum;
            status -= radix;
            earlier_tiles--;
        }
    }
    return sum;
}

struct Pass {
    int number; // over both attempts
    int digit;
    int target; // which of the two arrays it writes
    bool is_first, is_last;
};

// Sorts one tile by a digit in shared memory, and writes each value's keys to their place.
template <class Bits, bool indexed>
__device__ void sweep_tile(const RadixSort<Bits, indexed> &job, Pass pass, unsigned tile) {
    using Job = RadixSort<Bits, indexed>;
    constexpr int per_thread = Job::per_thread;
    __shared__ Bits keys[Job::tile_length];
    __shared__ Index indices[indexed ? Job::tile_length : 1];
    __shared__ unsigned places[warps][radix];
    __shared__ int64_t shifts[radix];

    int64_t length = job.sort.from.length;
    int64_t row = tile / unsigned(job.tiles);
    int64_t earlier_tiles = tile % unsigned(job.tiles);
    int64_t start = earlier_tiles * Job::tile_length;
    int count = int(min(int64_t(Job::tile_length), length - start));
    TilePartition<per_thread> partition = {places};
    int first = partition.origin(0);
    int64_t offset = row * length + start + first;

    // Other blocks of this launch wrote the keys, so the loads pass by the L1 cache.
    const Bits *from =
        pass.is_first ? static_cast<const Bits *>(job.sort.from.data) : job.keys[!pass.target];
    Bits items[per_thread];
    Index origins[per_thread];
#pragma unroll
    for (int i = 0; i < per_thread; i++) {
        bool is_real = i * int(WARP) < count - first;
        items[i] = is_real ? __ldcg(from + offset + i * WARP) : 0;
        origins[i] = indexed && is_real && !pass.is_first
                         ? __ldcg(job.indices[!pass.target] + offset + i * WARP)
                         : Index(start + first + i * WARP);
    }
    // Each thread also stands for one value of the digit.
    Count base = job.counts[(row * Job::digits + pass.digit) * radix + threadIdx.x];
    unsigned total =
        partition.count_digits(count, [&](int i) { return job.digit_of(items[i], pass.digit); });
    volatile Count *status = job.statuses + int64_t(tile) * radix + threadIdx.x;
    *status = TileStatus::of(pass.number, earlier_tiles == 0, total);
    unsigned before = partition.place_items(total, [&](int i, unsigned place) {
        keys[place] = items[i];
        if (indexed)
            indices[place] = origins[i];
    });
    Count earlier = look_back(status, earlier_tiles, pass.number);
    *status = TileStatus::of(pass.number, true, earlier + total);
    shifts[threadIdx.x] = row * length + int64_t(base + earlier) - before;
    __syncthreads();

    Bits *to = pass.is_last ? static_cast<Bits *>(job.sort.keys) : job.keys[pass.target];
#pragma unroll 4
    for (int i = threadIdx.x; i < count; i += threads) {
        Bits key = keys[i];
        int64_t place = shifts[job.digit_of(key, pass.digit)] + i;
        if (!indexed || to)
            to[place] = key;
        if (indexed && pass.is_last)
            job.sort.indices[place] = indices[i];
        else if (indexed)
            job.indices[pass.target][place] = indices[i];
    }
}

// Does all the passes, since only the device knows how many there are. Blocks take tiles in order
// and wait only for tiles that are taken, so they need not all be resident.
template <class Bits, bool indexed>
__global__ void __launch_bounds__(threads, 3)
    sweep(const __grid_constant__ RadixSort<Bits, indexed> job, int attempt) {
    __shared__ Count ticket;
    if (attempt > 0 && !job.progress->starts_again)
        return;
    bool leaves_runs = attempt == 0 && job.orders_runs();
    unsigned digits = job.all_digits();
    if (leaves_runs)
        digits &= job.progress->leading;
    int passes = __popc(digits);
    auto &state = job.progress->attempts[attempt];
    Count tiles = job.sort.from.count * job.tiles;
    Count unreported = 0;
    for (int number = 0;; unreported++) {
        if (threadIdx.x == 0)
            ticket = atomicAdd(&state.taken, 1);
        __syncthreads();
        Count own = ticket;
        if (own >= (number + 1) * tiles) {
            for (; own >= (number + 1) * tiles && number < passes; number++)
                digits &= digits - 1;
            if (threadIdx.x == 0) {
                __threadfence();
                atomicAdd(&state.finished, unreported);
                while (number < passes && *(volatile Count *)&state.finished < number * tiles)
                    ;
                __threadfence();
            }
            if (number == passes)
                return;
            unreported = 0;
            __syncthreads();
        }
        int left = passes - 1 - number + leaves_runs;
        Pass pass = {attempt * job.digits + number, __ffs(digits) - 1, left % 2, number == 0,
                     left == 0};
        sweep_tile(job, pass, unsigned(own - number * tiles));
    }
}

// Moves each key to its rank within its run of equal leading digits. A block sees its tile with a
// halo, which is as wide as the longest run.
template <class Bits, bool indexed>
__global__ void __launch_bounds__(threads) order_runs(RadixSort<Bits, indexed> job) {
    constexpr int tile_length = RadixSort<Bits, indexed>::tile_length;
    constexpr int seen = tile_length + 2 * longest_run;
    __shared__ Bits keys[seen];
    __shared__ unsigned starts[seen / WARP + 1]; // a bit for the first key of each run
    if (!job.orders_runs())
        return;
    Bits leading = ~Bits(0) << digit_bits * (__ffs(job.progress->leading) - 1);
    int64_t length = job.sort.from.length;
    int64_t start = blockIdx.x % unsigned(job.tiles) * int64_t(tile_length) - longest_run;
    int64_t offset = blockIdx.x / unsigned(job.tiles) * length + start;
    const Bits *from = job.keys[1] + offset;
    int low = start < 0 ? longest_run : 0, high = int(min(int64_t(seen), length - start));
#pragma unroll
    for (int first = 0; first < seen; first += threads)
        if (int i = first + threadIdx.x; i < seen)
            keys[i] = job.order(from[max(low, min(i, high - 1))]);
    __syncthreads();
    for (int i = threadIdx.x; i < seen + WARP; i += threads) {
        bool is_start = i <= low || i >= high || ((keys[i - 1] ^ keys[i]) & leading) != 0;
        starts[i / WARP] = __ballot_sync(WHOLE_WARP, is_start);
    }
    __syncthreads();
    unsigned through_own = lanes_below() << 1 | 1;
    for (int i = longest_run + threadIdx.x; i < min(high, seen - longest_run); i += threads) {
        Bits bits = from[i], key = keys[i];
        Index origin = indexed ? job.indices[1][offset + i] : 0;
        int back = i / WARP, ahead = back;
        unsigned before = starts[back] & through_own, after = starts[ahead] & ~through_own;
        while (!before)
            before = starts[--back];
        while (!after)
            after = starts[++ahead];
        int first = (back + 1) * WARP - 1 - __clz(before), end = ahead * WARP + __ffs(after) - 1;
        int place = i;
        if (end - first <= longest_run) {
            place = first;
#pragma unroll 1
            for (int other = first; other < end; other++)
                place += other < i ? keys[other] <= key : keys[other] < key;
        } else if (i + 1 < end && keys[i + 1] < key) {
            job.progress->starts_again = true;
        }
        if (!indexed || job.sort.keys)
            job.keys[0][offset + place] = bits;
        if (indexed)
            job.sort.indices[offset + place] = origin;
    }
}

template <class Bits, bool indexed>
cudaError_t launch(const RadixSort<Bits, indexed> &job, cudaStream_t stream) {
    const Rows &rows = job.sort.from;
    int64_t tiles = rows.count * job.tiles;
    if (tiles > INT32_MAX)
        return cudaErrorInvalidConfiguration;
    int span = int(std::clamp<int64_t>(tiles / (2 * resident_blocks), 1, 64)) * job.tile_length;
    auto counters = unsigned(rows.count * pieces_of(rows.length, span));
    auto sweepers = unsigned(std::min<int64_t>(tiles, resident_blocks));
    GRID_TRY(cudaMemsetAsync(job.progress, 0, job.zeroed_bytes, stream));
    GRID_LAUNCH(count_digits<<<counters, threads, 0, stream>>>(job, span));
    GRID_LAUNCH(choose_digits<<<unsigned(rows.count), threads, 0, stream>>>(job));
    GRID_LAUNCH(sweep<<<sweepers, threads, 0, stream>>>(job, 0));
    GRID_LAUNCH(order_runs<<<unsigned(tiles), threads, 0, stream>>>(job));
    GRID_LAUNCH(sweep<<<sweepers, threads, 0, stream>>>(job, 1));
    return cudaSuccess;
}

template <class Use>
auto with_job(const Sort &sort, Use use) {
    if (has_wide_keys(sort.from))
        return sort.indices ? use(RadixSort<uint64_t, true>(sort))
                            : use(RadixSort<uint64_t, false>(sort));
    return sort.indices ? use(RadixSort<uint32_t, true>(sort))
                        : use(RadixSort<uint32_t, false>(sort));
}

} // namespace

int64_t radix_sort_scratch_bytes(const Sort &sort) {
    return with_job(sort, [](const auto &job) { return job.scratch_bytes; });
}

cudaError_t launch_radix_sort(const Sort &sort, cudaStream_t stream) {
    return with_job(sort, [=](const auto &job) { return launch(job, stream); });
}
