#include "io/input/filters.h"

#include "base/numbers.h"
#include "io/input/codecs.h"

#include <hdf5.h>
#include <libdeflate.h>
#include <string.h>

enum { CHECKSUM_BYTES = 4, FLETCHER_BLOCK_BYTES = 1 << 16, SHUFFLE_BLOCK = 32 };

static void exchange(FilterBuffers *buffers) {
    unsigned char *bytes = buffers->bytes;
    buffers->bytes = buffers->spare;
    buffers->spare = bytes;
}

static bool inflate(FilterBuffers *buffers) {
    size_t length = 0;
    if (libdeflate_zlib_decompress(buffers->inflater, buffers->bytes, (size_t)buffers->length,
                                   buffers->spare, (size_t)buffers->capacity,
                                   &length) != LIBDEFLATE_SUCCESS)
        return false;
    buffers->length = (int64_t)length;
    exchange(buffers);
    return true;
}

static bool decompress(const Codec *codec, FilterBuffers *buffers) {
    if (buffers->length > 0)
        buffers->length =
            codec->decompress(buffers->bytes, buffers->length, buffers->spare, buffers->capacity);
    exchange(buffers);
    return buffers->length > 0;
}

// Does whole blocks, and gives how many elements that was. The compiler vectorises it for each
// constant size.
static inline __attribute__((always_inline)) int64_t
interleave_blocks(const unsigned char *restrict planes, unsigned char *restrict to, int64_t count,
                  int64_t size) {
    int64_t done = 0;
    for (; done + SHUFFLE_BLOCK <= count; done += SHUFFLE_BLOCK)
        for (int64_t i = 0; i < SHUFFLE_BLOCK; i++)
#pragma GCC unroll 16
            for (int64_t byte = 0; byte < size; byte++)
                to[(done + i) * size + byte] = planes[byte * count + done + i];
    return done;
}

static __attribute__((noinline)) void interleave(const unsigned char *restrict planes,
                                                 unsigned char *restrict to, int64_t count,
                                                 int64_t size) {
    int64_t done = 0;
    if (size == 2)
        done = interleave_blocks(planes, to, count, 2);
    else if (size == 4)
        done = interleave_blocks(planes, to, count, 4);
    else if (size == 8)
        done = interleave_blocks(planes, to, count, 8);
    else if (size == 16)
        done = interleave_blocks(planes, to, count, 16);
    for (; done < count; done++)
        for (int64_t byte = 0; byte < size; byte++)
            to[done * size + byte] = planes[byte * count + done];
}

static void unshuffle(FilterBuffers *buffers, int64_t size) {
    if (size == 1)
        return;
    int64_t count = buffers->length / size;
    interleave(buffers->bytes, buffers->spare, count, size);
    // What makes no whole element was left in place.
    memcpy(buffers->spare + count * size, buffers->bytes + count * size,
           (size_t)(buffers->length % size));
    exchange(buffers);
}

// Modulo 65535, where only a sum of zeros is 0.
static uint64_t fold(uint64_t sum) {
    return sum ? (sum - 1) % 0xffff + 1 : 0;
}

// Over big-endian words, the last of which may be padded.
static uint32_t fletcher32(const unsigned char *bytes, int64_t length) {
    uint64_t sum = 0;
    uint64_t sum_of_sums = 0;
    for (int64_t at = 0; at < length;) {
        for (int64_t end = smaller(at + FLETCHER_BLOCK_BYTES, length); at < end; at += 2) {
            sum += (uint64_t)bytes[at] << 8 | (at + 1 < length ? bytes[at + 1] : 0U);
            sum_of_sums += sum;
        }
        sum = fold(sum);
        sum_of_sums = fold(sum_of_sums);
    }
    return (uint32_t)(sum_of_sums << 16 | sum);
}

static bool strip_checksum(FilterBuffers *buffers) {
    if (buffers->length < CHECKSUM_BYTES)
        return false;
    buffers->length -= CHECKSUM_BYTES;
    uint32_t stored = 0;
    for (int i = 0; i < CHECKSUM_BYTES; i++)
        stored |= (uint32_t)buffers->bytes[buffers->length + i] << (8 * i);
    uint32_t sum = fletcher32(buffers->bytes, buffers->length);
    // The library also accepts the byte order of its earliest versions.
    return stored == sum || stored == ((sum & 0x00ff00ff) << 8 | (sum >> 8 & 0x00ff00ff));
}

const char *filters_undo(const Pipeline *pipeline, uint32_t skipped, int64_t element_bytes,
                         FilterBuffers *buffers) {
    for (int i = pipeline->count - 1; i >= 0; i--) {
        int filter = pipeline->filters[i];
        if (skipped >> i & 1)
            continue;
        if (filter == H5Z_FILTER_SHUFFLE)
            unshuffle(buffers, element_bytes);
        else if ((filter == H5Z_FILTER_DEFLATE && !inflate(buffers)) ||
                 (codec_of(filter) && !decompress(codec_of(filter), buffers)))
            return "does not decompress";
        else if (filter == H5Z_FILTER_FLETCHER32 && !strip_checksum(buffers))
            return "fails its checksum";
    }
    return NULL;
}
