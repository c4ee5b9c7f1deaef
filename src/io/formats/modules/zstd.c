// A chunk of HDF5's zstd filter is a plain frame.
#include "io/formats/codec.h"

#include <zstd.h>
#include <zstd_errors.h>

static int64_t decompress(const unsigned char *from, int64_t length, unsigned char *to,
                          int64_t capacity) {
    size_t found = ZSTD_decompress(to, (size_t)capacity, from, (size_t)length);
    if (!ZSTD_isError(found))
        return (int64_t)found;
    return ZSTD_getErrorCode(found) == ZSTD_error_dstSize_tooSmall ? CODEC_NEEDS_ROOM
                                                                   : CODEC_DAMAGED;
}

const Codec lapipe_codec = {LAPIPE_VERSION, decompress};
