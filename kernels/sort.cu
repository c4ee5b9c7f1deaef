// Keys of every type become unsigned integers that rise in the order wanted, so that one instance
// of CUB's radix sort serves them all.
#include "grid.h"
#include "order.h"

#include <cub/device/device_radix_sort.cuh>

namespace {

// Up to this length, comparing every pair in a row beats the passes of a radix sort.
constexpr int64_t short_row = 512;

constexpr uint64_t sign_bit = uint64_t(1) << 63;

// The low `key_bits` bits decide the order.
__device__ uint64_t ordered_key(const Rows &rows, int64_t index, bool descending) {
    uint64_t bits = 0;
    if (rows.type == ELEMENT_BOOL) {
        bits = static_cast<const uint8_t *>(rows.data)[index] != 0;
    } else if (rows.type == ELEMENT_INT32) {
        bits = static_cast<const uint32_t *>(rows.data)[index] ^ 0x80000000U;
    } else if (rows.type == ELEMENT_INT64) {
        bits = static_cast<const uint64_t *>(rows.data)[index] ^ sign_bit;
    } else if (rows.type == ELEMENT_FLOAT32) {
        float key = static_cast<const float *>(rows.data)[index];
        if (isnan(key))
            return UINT64_MAX;
        // Setting the sign of what is not below zero makes -0 equal 0.
        bits = key < 0 ? ~__float_as_uint(key) : __float_as_uint(key) | 0x80000000U;
    } else {
        double key = static_cast<const double *>(rows.data)[index];
        if (isnan(key))
            return UINT64_MAX;
        bits = uint64_t(__double_as_longlong(key));
        bits = key < 0 ? ~bits : bits | sign_bit;
    }
    return descending ? ~bits : bits;
}

int key_bits(ElementType type) {
    return type == ELEMENT_BOOL ? 1 : type == ELEMENT_INT32 || type == ELEMENT_FLOAT32 ? 32 : 64;
}

int64_t array_bytes(const Rows &rows) {
    return (rows.count * rows.length * 8 + 255) / 256 * 256;
}

// Each key goes to the place given by the number of keys in its row that come before it.
cudaError_t sort_by_counting(Sort sort, cudaStream_t stream) {
    int64_t count = sort.from.count * sort.from.length;
    int length = int(sort.from.length);
    auto *keys = static_cast<uint64_t *>(sort.scratch);
    GRID_TRY(grid_each(count, stream, [=] __device__(int64_t index) {
        keys[index] = ordered_key(sort.from, index, sort.descending);
    }));
    return grid_each(count, stream, [=] __device__(int64_t index) {
        int own = int(index % length);
        const uint64_t *row = keys + (index - own);
        uint64_t key = row[own];
        int place = 0;
        for (int other = 0; other < length; other++)
            place += row[other] < key || (row[other] == key && other < own);
        sort.indices[index - own + place] = own;
    });
}

struct RadixSort {
    cub::DoubleBuffer<uint64_t> keys;
    cub::DoubleBuffer<int64_t> positions;
    void *storage; // null to ask for its size
    size_t storage_bytes;

    cudaError_t run(int64_t count, int bits, cudaStream_t stream) {
        return cub::DeviceRadixSort::SortPairs(storage, storage_bytes, keys, positions, count, 0,
                                               bits, stream);
    }
};

// Sorts all the rows as one, then stably by row. Unlike a segmented sort, which gives each row one
// block, this fills the device whatever the shape.
cudaError_t sort_by_radix(Sort sort, cudaStream_t stream) {
    int64_t length = sort.from.length;
    int64_t count = sort.from.count * length;
    int64_t bytes = array_bytes(sort.from);
    auto array = [&](int number) { return static_cast<char *>(sort.scratch) + number * bytes; };
    auto *keys = reinterpret_cast<uint64_t *>(array(0));
    RadixSort radix = {{keys, reinterpret_cast<uint64_t *>(array(1))},
                       {sort.indices, reinterpret_cast<int64_t *>(array(2))},
                       array(3),
                       size_t(sort.scratch_bytes - 3 * bytes)};
    GRID_TRY(grid_each(count, stream, [=] __device__(int64_t index) {
        keys[index] = ordered_key(sort.from, index, sort.descending);
        sort.indices[index] = index;
    }));
    GRID_TRY(radix.run(count, key_bits(sort.from.type), stream));
    if (sort.from.count > 1) {
        uint64_t *rows = radix.keys.Current();
        const int64_t *by_key = radix.positions.Current();
        GRID_TRY(grid_each(count, stream, [=] __device__(int64_t index) {
            rows[index] = uint64_t(by_key[index] / length);
        }));
        GRID_TRY(radix.run(count, 64 - __builtin_clzll(uint64_t(sort.from.count - 1)), stream));
    }
    const int64_t *positions = radix.positions.Current();
    return grid_each(count, stream, [=] __device__(int64_t index) {
        sort.indices[index] = positions[index] % length;
    });
}

} // namespace

cudaError_t sort_measure_scratch(Sort *sort) {
    sort->scratch_bytes = array_bytes(sort->from);
    if (sort->from.length <= short_row)
        return cudaSuccess;
    RadixSort radix{};
    GRID_TRY(radix.run(sort->from.count * sort->from.length, 64, nullptr));
    sort->scratch_bytes = 3 * array_bytes(sort->from) + int64_t(radix.storage_bytes);
    return cudaSuccess;
}

cudaError_t launch_sort(const Sort *sort, cudaStream_t stream) {
    return sort->from.length <= short_row ? sort_by_counting(*sort, stream)
                                          : sort_by_radix(*sort, stream);
}
