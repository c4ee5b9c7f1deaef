#include "io/input/codecs.h"

#include "base/module.h"
#include "base/numbers.h"

#include <errno.h>
#include <hdf5.h>
#include <limits.h>
#include <lzf.h>
#include <stdatomic.h>

static int64_t decompress_lzf(const unsigned char *from, int64_t length, unsigned char *to,
                              int64_t capacity) {
    unsigned found = lzf_decompress(from, (unsigned)length, to, (unsigned)capacity);
    if (found > 0)
        return found;
    return errno == E2BIG ? CODEC_NEEDS_ROOM : CODEC_DAMAGED;
}

static const Codec lzf_codec = {LAPIPE_VERSION, decompress_lzf};

static atomic_bool may_be_short;

void codec_allow_short_chunks(void) {
    may_be_short = true;
}

// The library does not say how large a chunk is. h5py notes it in the third parameter of lzf, but
// a filter before that one may have added to it.
static size_t run_as_filter(int filter, unsigned flags, size_t count, const unsigned parameters[],
                            size_t length, size_t *capacity, void **bytes) {
    if (!(flags & H5Z_FLAG_REVERSE) || length == 0 || length > INT_MAX)
        return 0;
    int64_t noted = filter == LZF_FILTER_NUMBER && count > 2 ? parameters[2] : 0;
    for (int64_t size = larger(noted, (int64_t)*capacity);; size *= 2) {
        size = smaller(size, INT_MAX);
        void *buffer = H5allocate_memory((size_t)size, true);
        if (!buffer)
            return 0;
        int64_t found = codec_of(filter)->decompress(*bytes, (int64_t)length, buffer, size);
        // lzf has no mark at its end, and the library overlooks a chunk that is too short.
        if (found > 0 && found < noted && !may_be_short)
            found = CODEC_DAMAGED;
        H5free_memory(found > 0 ? *bytes : buffer);
        if (found > 0) {
            *bytes = buffer;
            *capacity = (size_t)size;
            return (size_t)found;
        }
        if (found != CODEC_NEEDS_ROOM || size == INT_MAX)
            return 0;
    }
}

// Nor does it tell a callback which filter it is.
#define DEFINE_CALLBACK(name, filter)                                                              \
    static size_t name(unsigned flags, size_t count, const unsigned parameters[], size_t length,   \
                       size_t *capacity, void **bytes) {                                           \
        return run_as_filter(filter, flags, count, parameters, length, capacity, bytes);           \
    }
DEFINE_CALLBACK(run_lzf, LZF_FILTER_NUMBER)
DEFINE_CALLBACK(run_blosc, BLOSC_FILTER_NUMBER)
DEFINE_CALLBACK(run_lz4, LZ4_FILTER_NUMBER)
DEFINE_CALLBACK(run_zstd, ZSTD_FILTER_NUMBER)

typedef struct KnownFilter {
    int number;
    const char *name; // also that of its module
    H5Z_func_t callback;
    const Codec *_Atomic codec;
} KnownFilter;

static KnownFilter *find_filter(int number) {
    static KnownFilter filters[] = {
        {LZF_FILTER_NUMBER, "lzf", run_lzf, &lzf_codec},
        {BLOSC_FILTER_NUMBER, "blosc", run_blosc},
        {LZ4_FILTER_NUMBER, "lz4", run_lz4},
        {ZSTD_FILTER_NUMBER, "zstd", run_zstd},
    };
    for (size_t i = 0; i < COUNT_OF(filters); i++)
        if (filters[i].number == number)
            return &filters[i];
    return NULL;
}

bool codec_load(int filter) {
    KnownFilter *known = find_filter(filter);
    if (!known)
        return true;
    if (!known->codec) {
        const void *codec = NULL;
        // Without the module, the library may still find a plugin.
        if (module_load(known->name, "lapipe_codec", &codec, &(Error){0}) != STATUS_OK)
            return true;
        known->codec = codec;
    }
    return H5Zregister(&(H5Z_class2_t){.version = H5Z_CLASS_T_VERS,
                                       .id = filter,
                                       .decoder_present = 1,
                                       .name = known->name,
                                       .filter = known->callback}) >= 0;
}

const Codec *codec_of(int filter) {
    const KnownFilter *known = find_filter(filter);
    return known ? known->codec : NULL;
}
