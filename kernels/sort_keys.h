// What the two sorts share. Both move the bits of the elements, and compare unsigned keys.
#pragma once

#include "order.h"

#include <cstdint>

// Gives keys that rise in the order wanted. All NaNs have one key, above the others, and so have
// the two zeros. The low bits of a key are zero where those of a real are.
template <class Bits>
struct KeyOrder {
    static constexpr Bits sign = Bits(1) << (8 * sizeof(Bits) - 1);
    static constexpr Bits infinity = Bits(sizeof(Bits) == 4 ? 0x7f800000 : 0x7ff0000000000000);
    static constexpr Bits nan = Bits(sizeof(Bits) == 4 ? 0xffc00000 : 0xfff8000000000000);
    Bits flip;
    bool is_real;

    KeyOrder(ElementType type, bool descending)
        : flip(descending ? ~sign : sign),
          is_real(type == ELEMENT_FLOAT32 || type == ELEMENT_FLOAT64) {}

    __device__ Bits operator()(Bits bits) const {
        Bits key = bits ^ flip;
        if (!is_real)
            return key;
        Bits magnitude = bits & ~sign;
        return magnitude > infinity ? nan : key & sign ? sign + magnitude : sign - magnitude;
    }
};

inline bool has_wide_keys(const Rows &rows) {
    return rows.type == ELEMENT_INT64 || rows.type == ELEMENT_FLOAT64;
}

// In radix_sort.cu, for rows of any length.
int64_t radix_sort_scratch_bytes(const Sort &sort);
cudaError_t launch_radix_sort(const Sort &sort, cudaStream_t stream);
