// A decompressor for the chunks of one HDF5 filter. Each may be called on any thread.
#pragma once

#include <stdint.h>

enum { CODEC_DAMAGED = -1, CODEC_NEEDS_ROOM = -2 };

typedef struct Codec {
    const char *version; // of lapipe
    // Gives the length of the result, or one of the two codes. Both sizes are from 1 to INT_MAX.
    int64_t (*decompress)(const unsigned char *from, int64_t length, unsigned char *to,
                          int64_t capacity);
} Codec;

// What each of the modules exports.
extern __attribute__((visibility("default"))) const Codec lapipe_codec;
