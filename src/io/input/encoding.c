#include "io/input/encoding.h"

#include <string.h>

// Loops of a fixed length over a block of their own are ones that the compiler vectorises.
enum { BLOCK = 256 };

typedef union Block {
    int8_t int8[BLOCK];
    uint8_t uint8[BLOCK];
    int16_t int16[BLOCK];
    uint16_t uint16[BLOCK];
    int32_t int32[BLOCK];
    uint32_t uint32[BLOCK];
    int64_t int64[BLOCK];
    uint64_t uint64[BLOCK];
} Block;

static void swap_bytes(Block *block, int64_t size) {
    if (size == 2)
        for (int i = 0; i < BLOCK; i++)
            block->uint16[i] = __builtin_bswap16(block->uint16[i]);
    else if (size == 4)
        for (int i = 0; i < BLOCK; i++)
            block->uint32[i] = __builtin_bswap32(block->uint32[i]);
    else if (size == 8)
        for (int i = 0; i < BLOCK; i++)
            block->uint64[i] = __builtin_bswap64(block->uint64[i]);
}

static uint32_t float32_bits_of_float16(uint32_t half) {
    uint32_t magnitude = half & 0x7fff;
    union {
        float value;
        uint32_t bits;
    } subnormal = {(float)(int32_t)magnitude * 0x1p-24F};
    // Infinities and NaNs keep an exponent of all ones; the rest change their bias.
    uint32_t exponent_gain = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
    uint32_t normal = (magnitude << 13) + (exponent_gain << 23);
    return (half & 0x8000) << 16 | (magnitude < 0x400 ? subnormal.bits : normal);
}

// Gives whichever block holds the result, or NULL if a value does not fit.
static const Block *widen(Widening widening, const Block *restrict from, Block *restrict to) {
    int64_t signs = 0;
    switch (widening) {
    case WIDEN_NOTHING:
        return from;
    case WIDEN_BOOL:
        for (int i = 0; i < BLOCK; i++)
            to->uint8[i] = from->uint8[i] != 0;
        break;
    case WIDEN_INT8:
        for (int i = 0; i < BLOCK; i++)
            to->int32[i] = (int32_t)from->int8[i];
        break;
    case WIDEN_UINT8:
        for (int i = 0; i < BLOCK; i++)
            to->int32[i] = from->uint8[i];
        break;
    case WIDEN_INT16:
        for (int i = 0; i < BLOCK; i++)
            to->int32[i] = from->int16[i];
        break;
    case WIDEN_UINT16:
        for (int i = 0; i < BLOCK; i++)
            to->int32[i] = from->uint16[i];
        break;
    case WIDEN_UINT32:
        for (int i = 0; i < BLOCK; i++)
            to->int64[i] = from->uint32[i];
        break;
    case WIDEN_UINT64:
        for (int i = 0; i < BLOCK; i++)
            signs |= from->int64[i];
        return signs < 0 ? NULL : from;
    case WIDEN_FLOAT16:
        for (int i = 0; i < BLOCK; i++)
            to->uint32[i] = float32_bits_of_float16(from->uint16[i]);
        break;
    }
    return to;
}

bool encoding_decode(Encoding encoding, DType dtype, void *elements, int64_t count) {
    if (encoding.widening == WIDEN_NOTHING && !encoding.swapped)
        return true;
    // A complex number is two numbers.
    int64_t parts = dtype_is_complex(dtype) ? 2 : 1;
    int64_t from_size = encoding.size / parts;
    int64_t to_size = dtype_size(dtype) / parts;
    Block stored = {.uint64 = {0}};
    Block widened;
    // From the end, so that nothing is overwritten before it is read.
    for (int64_t end = count * parts; end > 0;) {
        int64_t first = (end - 1) / BLOCK * BLOCK;
        memcpy(&stored, (char *)elements + first * from_size, (size_t)((end - first) * from_size));
        if (encoding.swapped)
            swap_bytes(&stored, from_size);
        const Block *decoded = widen(encoding.widening, &stored, &widened);
        if (!decoded)
            return false;
        memcpy((char *)elements + first * to_size, decoded, (size_t)((end - first) * to_size));
        end = first;
    }
    return true;
}
