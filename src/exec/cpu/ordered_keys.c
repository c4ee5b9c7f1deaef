#include "exec/cpu/ordered_keys.h"

#include <math.h>
#include <string.h>

static const uint64_t SIGN = UINT64_C(1) << 63;

// Signed keys. `flip` is -1 or 0. Masks stand for conditions, which compilers would make branches
// of.
#define INTEGER_KEY(value, flip) ((value) ^ (flip))

ALWAYS_INLINE int32_t float32_key(float value, int32_t flip) {
    int32_t bits = 0;
    value += 0.0F;
    memcpy(&bits, &value, sizeof bits);
    int32_t nan = -(isnan(value) != 0);
    return ((bits ^ (bits >> 31 & INT32_MAX) ^ flip) | nan) ^ (nan & INT32_MIN);
}

ALWAYS_INLINE int64_t float64_key(double value, int64_t flip) {
    int64_t bits = 0;
    value += 0.0;
    memcpy(&bits, &value, sizeof bits);
    int64_t nan = -(int64_t)(isnan(value) != 0);
    return ((bits ^ (bits >> 63 & INT64_MAX) ^ flip) | nan) ^ (nan & INT64_MIN);
}

#define ENCODE(Type, Key, key_of)                                                                  \
    for (int64_t i = 0; i < count; i++)                                                            \
        keys[i] = (uint64_t)(int64_t)key_of(((const Type *)elements)[i], (Key)flip) ^ SIGN;        \
    break

VECTORISED static void encode(uint64_t *restrict keys, const void *elements, int64_t count,
                              DType dtype, int flip) {
    switch (dtype) {
    case DTYPE_BOOL:
        ENCODE(uint8_t, int32_t, INTEGER_KEY);
    case DTYPE_INT32:
        ENCODE(int32_t, int32_t, INTEGER_KEY);
    case DTYPE_INT64:
        ENCODE(int64_t, int64_t, INTEGER_KEY);
    case DTYPE_FLOAT32:
        ENCODE(float, int32_t, float32_key);
    default:
        ENCODE(double, int64_t, float64_key);
    }
}

void keys_encode(uint64_t *keys, const void *elements, int64_t count, DType dtype,
                 bool descending) {
    encode(keys, elements, count, dtype, -descending);
}

// The bits of a negative real, but for its sign, are inverted.
#define DECODE(Bits, magnitude)                                                                    \
    for (int64_t i = 0; i < count; i++) {                                                          \
        int64_t key = (int64_t)(keys[i] ^ SIGN) ^ flip;                                            \
        Bits bits = (Bits)(key ^ (key >> 63 & (magnitude)));                                       \
        memcpy((char *)elements + (size_t)i * sizeof bits, &bits, sizeof bits);                    \
    }                                                                                              \
    break

VECTORISED static void decode(void *restrict elements, const uint64_t *keys, int64_t count,
                              DType dtype, int flip) {
    switch (dtype) {
    case DTYPE_BOOL:
        DECODE(uint8_t, 0);
    case DTYPE_INT32:
    case DTYPE_FLOAT32:
        DECODE(int32_t, dtype == DTYPE_FLOAT32 ? INT32_MAX : 0);
    default:
        DECODE(int64_t, dtype == DTYPE_FLOAT64 ? INT64_MAX : 0);
    }
}

void keys_decode(void *elements, const uint64_t *keys, int64_t count, DType dtype,
                 bool descending) {
    decode(elements, keys, count, dtype, -descending);
}

#define FIND_LOST(Type, Bits, negative_zero)                                                       \
    for (int64_t i = 0; i < count; i++) {                                                          \
        Type value = ((const Type *)elements)[i];                                                  \
        Bits bits = 0;                                                                             \
        memcpy(&bits, &value, sizeof bits);                                                        \
        found |= (isnan(value) != 0) | (bits == (negative_zero));                                  \
    }

VECTORISED static bool find_lost(const void *elements, int64_t count, DType dtype) {
    int found = 0;
    if (dtype == DTYPE_FLOAT32)
        FIND_LOST(float, int32_t, INT32_MIN)
    if (dtype == DTYPE_FLOAT64)
        FIND_LOST(double, int64_t, INT64_MIN)
    return found > 0;
}

bool keys_lose_bits(const void *elements, int64_t count, DType dtype) {
    return find_lost(elements, count, dtype);
}
