// A chunk of HDF5's blosc filter is a plain buffer of Blosc 1.
#include "io/formats/codec.h"

#include <blosc.h>

static int64_t decompress(const unsigned char *from, int64_t length, unsigned char *to,
                          int64_t capacity) {
    size_t size = 0;
    if (blosc_cbuffer_validate(from, (size_t)length, &size) < 0)
        return CODEC_DAMAGED;
    if (size > (size_t)capacity)
        return CODEC_NEEDS_ROOM;
    // Only this form of the call takes no global lock.
    int found = blosc_decompress_ctx(from, to, size, 1);
    return found > 0 ? found : CODEC_DAMAGED;
}

const Codec lapipe_codec = {LAPIPE_VERSION, decompress};
