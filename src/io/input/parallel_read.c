#include "io/input/parallel_read.h"

#include "base/system.h"
#include "io/input/chunks.h"
#include "io/input/formats.h"

#include <inttypes.h>
#include <stdatomic.h>

enum { PIECE_ELEMENTS = 1 << 18 };

typedef struct RangeRead {
    const Dataset *dataset;
    Box box;
    DType dtype;
    char *elements;
    int descriptor;    // of a raw dataset
    ChunkFile *chunks; // of one that is read by chunks, with its tiles
    Tiling tiling;
    int64_t piece_count;
    _Atomic int64_t next_piece;
    pthread_mutex_t lock;
    int64_t failed_piece; // the first, whose status and error are kept
    Status status;
    Error *error;
} RangeRead;

static Status convert(const RangeRead *read, const void *from, int64_t first, int64_t count,
                      Error *error) {
    void *to = read->elements + first * dtype_size(read->dtype);
    if (read->dtype == read->dataset->dtype) {
        memcpy(to, from, (size_t)(count * dtype_size(read->dtype)));
        return STATUS_OK;
    }
    bool is_wide = read->dataset->dtype == DTYPE_INT64;
    for (int64_t i = 0; i < count; i++) {
        int64_t integer = is_wide ? ((const int64_t *)from)[i] : ((const int32_t *)from)[i];
        if (read->dtype == DTYPE_BOOL)
            ((bool *)to)[i] = integer != 0;
        else if (read->dtype == DTYPE_INT64)
            ((int64_t *)to)[i] = integer;
        else if (integer >= INT32_MIN && integer <= INT32_MAX)
            ((int32_t *)to)[i] = (int32_t)integer;
        else
            return error_set(error, STATUS_INVALID, "%s holds %" PRId64 ", which is out of range",
                             dataset_title(read->dataset).message, integer);
    }
    return STATUS_OK;
}

static Status convert_region(void *context, const void *bytes, Region region, Error *error) {
    const RangeRead *read = context;
    int64_t size = dtype_size(read->dataset->dtype);
    for (int64_t run = 0; run < region.height; run++)
        TRY(convert(read, (const char *)bytes + run * region.width,
                    (region.offset + run * region.pitch) / size, region.width / size, error));
    return STATUS_OK;
}

static Status read_tile(RangeRead *read, int64_t index, ChunkDecoder *decoder, Error *error) {
    Tile tile = tiling_tile(&read->tiling, index);
    const void *elements = NULL;
    TRY(chunks_read_tile(read->chunks, decoder, &read->tiling, &tile, &elements, error));
    return dataset_deliver(read->dataset, &tile, elements, convert_region, read, error);
}

// Of a raw dataset, or all of one of another format.
static Status read_directly(const RangeRead *read, int64_t first, int64_t count, Error *error) {
    const Dataset *dataset = read->dataset;
    int64_t size = dataset_decoding_bytes(dataset);
    bool is_in_place = dataset->dtype == read->dtype && dataset_decodes_in_place(dataset);
    void *bytes = is_in_place ? read->elements + first * size : sparse_allocate(count, size);
    if (!bytes)
        return error_out_of_memory(error);
    Status status = dataset->access == ACCESS_RAW
                        ? dataset_read_raw(dataset, read->descriptor, &read->box, first * size,
                                           count * size, bytes, error)
                        : format_read(dataset, &read->box, bytes, error);
    if (status == STATUS_OK && dataset->access != ACCESS_RAW)
        status = dataset_decode(dataset, bytes, count, error);
    if (is_in_place)
        return status;
    if (status == STATUS_OK)
        status = convert(read, bytes, first, count, error);
    free(bytes);
    return status;
}

static void read_pieces(void *context, int64_t thread) {
    (void)thread;
    RangeRead *read = context;
    ChunkDecoder *decoder = read->chunks ? chunk_decoder_new() : NULL;
    for (int64_t piece = 0; (piece = read->next_piece++) < read->piece_count;) {
        Error error;
        int64_t first = piece * PIECE_ELEMENTS;
        int64_t count = smaller(PIECE_ELEMENTS, shape_count(&read->box.shape) - first);
        Status status = !read->chunks ? read_directly(read, first, count, &error)
                        : decoder     ? read_tile(read, piece, decoder, &error)
                                      : error_out_of_memory(&error);
        if (status == STATUS_OK)
            continue;
        read->next_piece = read->piece_count;
        SCOPED_LOCK(&read->lock);
        if (piece < read->failed_piece) {
            read->failed_piece = piece;
            read->status = status;
            *read->error = error;
        }
    }
    chunk_decoder_free(decoder);
}

Status dataset_read_range(const Dataset *dataset, int64_t first, int64_t count, DType dtype,
                          void *elements, Error *error) {
    if (count == 0)
        return STATUS_OK;
    Shape shape = dataset->shape.rank > 0 ? dataset->shape : shape_vector(1);
    RangeRead read = {dataset,
                      box_whole(&shape),
                      dtype,
                      elements,
                      .piece_count = divide_up(count, PIECE_ELEMENTS),
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .failed_piece = INT64_MAX,
                      .error = error};
    if (count < shape_count(&shape)) {
        int axis = __builtin_ctz(shape_long_axes(&shape));
        read.box.corner[axis] = first;
        read.box.shape.sizes[axis] = count;
    }
    SCOPED_DESCRIPTOR int descriptor = -1;
    if (dataset->access == ACCESS_RAW) {
        TRY(dataset_open_raw(dataset, &descriptor, error));
        read.descriptor = descriptor;
    } else if (dataset->access == ACCESS_CHUNKS) {
        read.tiling = chunks_tiling(dataset, &read.box);
        read.piece_count = read.tiling.count;
        if (!(read.chunks = chunk_file_new(dataset)))
            return error_out_of_memory(error);
    } else {
        return dataset->is_foreign
                   ? read_directly(&read, 0, count, error)
                   : dataset_read_regions(dataset, &read.box, convert_region, &read, error);
    }
    system_parallel_for(
        smaller(smaller(read.piece_count, system_core_count()), DATASET_MAX_READERS), read_pieces,
        &read);
    chunk_file_free(read.chunks);
    return read.status;
}
