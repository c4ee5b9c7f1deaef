// Random numbers as functions of a seed, a stream and a position. Read by the C compiler and by
// NVRTC. Every operation here is exactly rounded, so the host and the device give the same bits.
#pragma once

#include "host_device.h"

// The numbers are integers that count these units, since a scalar operation works in one type.
#define PHILOX_UNIFORM_UNIT 0x1p-53
#define PHILOX_NORMAL_UNIT 0x1p-59

typedef struct PhiloxBits {
    unsigned long long low, high;
} PhiloxBits;

// A fixed number for each row, from 1 to 2 in size, with no simple relation among them. It serves
// as a probe where Philox would cost too much.
HOST_DEVICE float quick_probe(unsigned row) {
    unsigned bits = (row + 1) * 0x9e3779b9U;
    bits = (bits ^ bits >> 15) * 0x85ebca6bU;
    return (bits & 256 ? -0x1p-23F : 0x1p-23F) * (float)(bits >> 9 | 1U << 23);
}

// One of four whose squares add up to 1 on average. That of a quick probe is 7 / 3.
HOST_DEVICE float quick_probe_of_four(unsigned row) {
    return 0.32733F * quick_probe(row);
}

// Philox4x32-10, from Salmon and others, "Parallel random numbers: as easy as 1, 2, 3" (2011).
// The seed is the key, and the position and the stream are the counter, low words first.
HOST_DEVICE PhiloxBits philox_bits(unsigned long long seed, unsigned long long stream,
                                   unsigned long long position) {
    unsigned key[2] = {(unsigned)seed, (unsigned)(seed >> 32)};
    unsigned words[4] = {(unsigned)position, (unsigned)(position >> 32), (unsigned)stream,
                         (unsigned)(stream >> 32)};
    for (int round = 0; round < 10; round++) {
        unsigned long long first = 0xD2511F53ULL * words[0];
        unsigned long long second = 0xCD9E8D57ULL * words[2];
        words[0] = (unsigned)(second >> 32) ^ words[1] ^ key[0];
        words[1] = (unsigned)second;
        words[2] = (unsigned)(first >> 32) ^ words[3] ^ key[1];
        words[3] = (unsigned)first;
        key[0] += 0x9E3779B9U;
        key[1] += 0xBB67AE85U;
    }
    PhiloxBits bits = {(unsigned long long)words[1] << 32 | words[0],
                       (unsigned long long)words[3] << 32 | words[2]};
    return bits;
}

// The logarithm of a positive normal number, by the series of atanh. Libraries differ in the last
// bit.
HOST_DEVICE double philox_log(double x) {
    // As frexp, which the host's compiler cannot vectorise.
    union {
        double value;
        unsigned long long bits;
    } parts = {x};
    int exponent = (int)(parts.bits >> 52) - 1022;
    parts.bits = parts.bits << 12 >> 12 | 1022ULL << 52;
    double fraction = parts.value;
    if (fraction < 0.7071067811865476) {
        fraction *= 2;
        exponent--;
    }
    double ratio = (fraction - 1) / (fraction + 1);
    double series = 0;
    for (int power = 21; power > 0; power -= 2)
        series = series * (ratio * ratio) + 1.0 / power;
    return exponent * 0.6931471805599453 + 2 * ratio * series;
}

// The sine of an angle within a quarter turn of 0, by Taylor's series.
HOST_DEVICE double philox_sin(double angle) {
    double series = 1;
    for (int power = 23; power > 1; power -= 2)
        series = 1 - series * (angle * angle) * (1.0 / (power * (power - 1)));
    return angle * series;
}

// In [0, 1).
HOST_DEVICE long long philox_uniform(PhiloxBits bits) {
    return (long long)(bits.low >> 11);
}

// Box and Muller's method. Half a turn about 0 gives the sine the distribution that a whole does.
HOST_DEVICE long long philox_normal(PhiloxBits bits) {
    double radius = sqrt(-2 * philox_log((double)((bits.low >> 11) + 1) * PHILOX_UNIFORM_UNIT));
    double half_turns = (double)(bits.high >> 11 | 1) * PHILOX_UNIFORM_UNIT - 0.5;
    return (long long)(radius * philox_sin(3.141592653589793 * half_turns) / PHILOX_NORMAL_UNIT);
}
