// A chunk of HDF5's lz4 filter starts with the size of its data and that of a block. Each block
// follows its own length, and is stored as it is if that is its size. The numbers are big-endian.
#include "base/numbers.h"
#include "io/formats/codec.h"

#include <lz4.h>
#include <string.h>

enum { SIZE_BYTES = 8, LENGTH_BYTES = 4 };

// Negative if the chunk ends first.
static int64_t take_number(const unsigned char **from, const unsigned char *end, int bytes) {
    uint64_t number = 0;
    if (end - *from < bytes)
        return -1;
    for (int i = 0; i < bytes; i++)
        number = number << 8 | *(*from)++;
    return (int64_t)number;
}

static int64_t decompress(const unsigned char *from, int64_t length, unsigned char *to,
                          int64_t capacity) {
    const unsigned char *end = from + length;
    int64_t size = take_number(&from, end, SIZE_BYTES);
    int64_t block = take_number(&from, end, LENGTH_BYTES);
    if (size <= 0 || block <= 0)
        return CODEC_DAMAGED;
    if (size > capacity)
        return CODEC_NEEDS_ROOM;
    for (int64_t done = 0; done < size; done += block) {
        int wanted = (int)smaller(block, size - done);
        int64_t stored = take_number(&from, end, LENGTH_BYTES);
        if (stored <= 0 || stored > end - from)
            return CODEC_DAMAGED;
        if (stored == wanted)
            memcpy(to + done, from, (size_t)wanted);
        else if (LZ4_decompress_safe((const char *)from, (char *)to + done, (int)stored, wanted) !=
                 wanted)
            return CODEC_DAMAGED;
        from += stored;
    }
    return size;
}

const Codec lapipe_codec = {LAPIPE_VERSION, decompress};
