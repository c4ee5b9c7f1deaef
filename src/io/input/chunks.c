#include "io/input/chunks.h"

#include "base/huge_pages.h"
#include "base/numbers.h"
#include "base/system.h"
#include "io/crashes.h"
#include "io/input/driver.h"

#include <inttypes.h>
#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Small enough to stay in a cache, and large enough for a copy to a device.
#define TILE_BYTES (2 * MIB)
enum { TILE_MAX_CHUNKS = 1024 };

// A device takes short runs slowly, so a tile of narrow chunks grows, up to a limit, until its runs
// are this long.
#define WANTED_RUN_BYTES 512
#define WIDENED_TILE_BYTES (16 * MIB)

// Chunks that follow each other in the file are read with one system call, up to this size.
#define BATCH_BYTES (128 * KIB)

struct ChunkFile {
    const Dataset *dataset;
    // Set once, under the library's lock.
    _Atomic bool is_open;
    int descriptor;
    Handles handles;
    hid_t object;   // negative if it could not be opened with lapipe's file driver
    ChunkTree tree; // has no root if only the library can find the chunks
};

typedef struct DecoderBuffer {
    void *bytes;
    int64_t capacity;
} DecoderBuffer;

struct ChunkDecoder {
    struct libdeflate_decompressor *inflater;
    DecoderBuffer stored, spare, elements, places, batch;
    int64_t place_count;
    TreePath path;
};

static bool has_short_runs(const Tiling *tiling, int64_t element_bytes) {
    // The first tile may be cut short by the box, so this measures a full one.
    Box tile = box_whole(&tiling->box.shape);
    for (int axis = 0; axis < tile.shape.rank; axis++)
        tile.shape.sizes[axis] =
            smaller(divide_up(tiling->sizes[axis], tiling->box.step[axis]), tile.shape.sizes[axis]);
    Runs runs = runs_of_box(&tile, element_bytes);
    return runs.rank > 0 && runs.width < WANTED_RUN_BYTES;
}

Tiling chunks_tiling(const Dataset *dataset, const Box *box) {
    Box whole = box_whole(&dataset->shape);
    for (int64_t bytes = TILE_BYTES;; bytes *= 2) {
        Tiling tiling = tiling_new(box ? box : &whole, &dataset->chunk,
                                   smaller(bytes / dataset_chunk_bytes(dataset), TILE_MAX_CHUNKS));
        if (bytes >= WIDENED_TILE_BYTES || !has_short_runs(&tiling, dtype_size(dataset->dtype)))
            return tiling;
    }
}

ChunkFile *chunk_file_new(const Dataset *dataset) {
    ChunkFile *file = malloc(sizeof *file);
    if (file)
        *file = (ChunkFile){dataset};
    return file;
}

void chunk_file_free(ChunkFile *file) {
    if (file && file->is_open) {
        close(file->descriptor);
        hdf5_lock();
        hdf5_start();
        // Nothing was written, so a failed close loses nothing.
        hdf5_close_all(&file->handles);
        hdf5_unlock();
    }
    free(file);
}

ChunkDecoder *chunk_decoder_new(void) {
    ChunkDecoder *decoder = calloc(1, sizeof *decoder);
    if (decoder)
        decoder->inflater = libdeflate_alloc_decompressor();
    if (decoder && decoder->inflater)
        return decoder;
    free(decoder);
    return NULL;
}

void chunk_decoder_free(ChunkDecoder *decoder) {
    if (!decoder)
        return;
    libdeflate_free_decompressor(decoder->inflater);
    free(decoder->stored.bytes);
    free(decoder->spare.bytes);
    free(decoder->elements.bytes);
    free(decoder->places.bytes);
    free(decoder->batch.bytes);
    free(decoder);
}

static bool reserve(DecoderBuffer *memory, int64_t bytes) {
    if (memory->capacity < bytes) {
        free(memory->bytes);
        memory->bytes = malloc((size_t)bytes);
        memory->capacity = memory->bytes ? bytes : 0;
        huge_pages_advise(memory->bytes, (size_t)memory->capacity);
    }
    return memory->bytes != NULL;
}

// Goes through the chunks that hold an element of a tile.
typedef struct ChunkIterator {
    const Box *tile; // in the dataset
    const Shape *chunk;
    int64_t first[SHAPE_MAX_RANK]; // of the tile's elements that are in this chunk
} ChunkIterator;

static int64_t chunk_position(const ChunkIterator *it, int axis) {
    return it->tile->corner[axis] + it->first[axis] * it->tile->step[axis];
}

static int64_t chunk_within(const ChunkIterator *it, int axis) {
    return chunk_position(it, axis) % it->chunk->sizes[axis];
}

// How many of the tile's indices on an axis are in this chunk.
static int64_t chunk_count_on_axis(const ChunkIterator *it, int axis) {
    return smaller(divide_up(it->chunk->sizes[axis] - chunk_within(it, axis), it->tile->step[axis]),
                   it->tile->shape.sizes[axis] - it->first[axis]);
}

static bool next_chunk(ChunkIterator *it) {
    for (int axis = it->chunk->rank - 1; axis >= 0; axis--) {
        it->first[axis] += chunk_count_on_axis(it, axis);
        if (it->first[axis] < it->tile->shape.sizes[axis])
            return true;
        it->first[axis] = 0;
    }
    return false;
}

typedef struct CopyAxis {
    int64_t count, from_pitch, to_pitch;
} CopyAxis;

// Of two axes. For a constant width, the compiler needs no call for each run.
static inline __attribute__((always_inline)) void copy_plane(CopyAxis fast, CopyAxis slow,
                                                             int64_t width,
                                                             const unsigned char *from,
                                                             unsigned char *to) {
    for (int64_t i = 0; i < slow.count; i++, from += slow.from_pitch, to += slow.to_pitch)
        for (int64_t j = 0; j < fast.count; j++)
            memcpy(to + j * fast.to_pitch, from + j * fast.from_pitch, (size_t)width);
}

static void copy_runs(const CopyAxis *axes, int rank, int64_t width, const unsigned char *from,
                      unsigned char *to) {
    if (rank > 2) {
        const CopyAxis *slowest = &axes[rank - 1];
        for (int64_t i = 0; i < slowest->count; i++)
            copy_runs(axes, rank - 1, width, from + i * slowest->from_pitch,
                      to + i * slowest->to_pitch);
        return;
    }
    CopyAxis fast = rank > 0 ? axes[0] : (CopyAxis){1};
    CopyAxis slow = rank > 1 ? axes[1] : (CopyAxis){1};
    if (width == 4)
        copy_plane(fast, slow, 4, from, to);
    else if (width == 8)
        copy_plane(fast, slow, 8, from, to);
    else if (width == 16)
        copy_plane(fast, slow, 16, from, to);
    else if (width == 32)
        copy_plane(fast, slow, 32, from, to);
    else
        copy_plane(fast, slow, width, from, to);
}

static void copy_to_tile(const ChunkIterator *it, int64_t size, const unsigned char *chunk,
                         unsigned char *tile) {
    CopyAxis axes[SHAPE_MAX_RANK]; // the fastest first
    int rank = 0;
    int64_t width = size;
    int64_t chunk_stride = size;
    int64_t tile_stride = size;
    for (int axis = it->chunk->rank - 1; axis >= 0; axis--) {
        int64_t count = chunk_count_on_axis(it, axis);
        int64_t pitch = count > 1 ? it->tile->step[axis] * chunk_stride : 0;
        if (rank == 0 && pitch == width && tile_stride == width)
            width *= count;
        else if (count > 1)
            axes[rank++] = (CopyAxis){count, pitch, tile_stride};
        chunk += chunk_within(it, axis) * chunk_stride;
        tile += it->first[axis] * tile_stride;
        chunk_stride *= it->chunk->sizes[axis];
        tile_stride *= it->tile->shape.sizes[axis];
    }
    copy_runs(axes, rank, width, chunk, tile);
}

static int64_t stored_chunk_bytes(const Dataset *dataset) {
    return shape_count(&dataset->chunk) * dataset->encoding.size;
}

// Filters make some chunks a little longer.
static int64_t filtered_capacity(const Dataset *dataset) {
    return stored_chunk_bytes(dataset) / 8 * 9 + KIB;
}

static void chunk_corner(const ChunkIterator *it, int64_t *corner) {
    for (int axis = 0; axis < it->chunk->rank; axis++)
        corner[axis] = chunk_position(it, axis) - chunk_within(it, axis);
}

// In a file that has just been opened, the first node that the library reads in search of a chunk
// is the root. The tree is used only if it gives the same answer.
static void find_tree(ChunkFile *file, hid_t opened, ChunkDecoder *decoder, const Box *tile) {
    ChunkTree tree = {file->descriptor, file->dataset->chunk.rank};
    int64_t corner[SHAPE_MAX_RANK] = {0};
    chunk_corner(&(ChunkIterator){tile, &file->dataset->chunk}, corner);
    ChunkPlace expected = {0};
    ChunkPlace found = {0};
    if (!driver_measure_file(&file->handles, opened, &tree) ||
        !driver_find_chunk(file->object, tree.rank, corner, &expected, &tree.root) ||
        tree.root == 0)
        return;
    if (chunk_tree_find(&tree, &decoder->path, corner, &found) && found.offset == expected.offset &&
        found.length == expected.length && found.skipped == expected.skipped)
        file->tree = tree;
}

static Status open_once(ChunkFile *file, ChunkDecoder *decoder, const Box *tile, Error *error) {
    if (file->is_open)
        return STATUS_OK;
    TRY(dataset_check_unchanged(file->dataset, error));
    TRY(dataset_open_raw(file->dataset, &file->descriptor, error));
    hid_t opened = driver_open_apart(&file->handles, file->dataset->holder);
    file->object =
        opened < 0 ? opened
                   : hdf5_keep(&file->handles, H5Dopen2(opened, file->dataset->place, H5P_DEFAULT));
    if (file->object >= 0)
        find_tree(file, opened, decoder, tile);
    file->is_open = true;
    return STATUS_OK;
}

// False if any chunk is not found, or would not fit the buffers. The place of such a one has no
// offset.
static bool locate_all(const ChunkFile *file, ChunkDecoder *decoder, const Box *tile,
                       bool in_tree) {
    ChunkIterator it = {tile, &file->dataset->chunk};
    ChunkPlace *place = decoder->places.bytes;
    int64_t capacity = filtered_capacity(file->dataset);
    bool found_all = true;
    do {
        int64_t corner[SHAPE_MAX_RANK] = {0};
        chunk_corner(&it, corner);
        bool found = in_tree ? chunk_tree_find(&file->tree, &decoder->path, corner, place)
                             : file->object >= 0 && driver_find_chunk(file->object, it.chunk->rank,
                                                                      corner, place, &(int64_t){0});
        if (!found || place->length > capacity) {
            *place = (ChunkPlace){0};
            found_all = false;
        }
        place++;
    } while (next_chunk(&it));
    decoder->place_count = place - (ChunkPlace *)decoder->places.bytes;
    return found_all;
}

static void enter_library(const ChunkFile *file) {
    hdf5_lock();
    hdf5_start();
    crashes_blame(file->dataset->holder);
}

static void leave_library(void) {
    crashes_blame(NULL);
    hdf5_unlock();
}

static Status locate(ChunkFile *file, ChunkDecoder *decoder, const Box *tile, bool *found_all,
                     Error *error) {
    memset(decoder->path.offsets, 0, sizeof decoder->path.offsets);
    if (!file->is_open) {
        enter_library(file);
        Status status = open_once(file, decoder, tile, error);
        leave_library();
        TRY(status);
    }
    *found_all = file->tree.root && locate_all(file, decoder, tile, true);
    if (!*found_all) {
        enter_library(file);
        *found_all = locate_all(file, decoder, tile, false);
        leave_library();
    }
    return STATUS_OK;
}

// `batch` is the part of the file that the decoder's buffer of that name holds. Places go on up to
// `end`.
static bool read_stored(int descriptor, ChunkDecoder *decoder, const ChunkPlace *place,
                        const ChunkPlace *end, ChunkPlace *batch) {
    if (place->offset < batch->offset ||
        place->offset + place->length > batch->offset + batch->length) {
        int64_t length = place->length;
        for (const ChunkPlace *next = place + 1;
             next < end && next->offset == place->offset + length &&
             length + next->length <= BATCH_BYTES;
             next++)
            length += next->length;
        if (length == place->length)
            return system_read_at(descriptor, decoder->stored.bytes, length, place->offset);
        *batch = (ChunkPlace){place->offset, length};
        if (!system_read_at(descriptor, decoder->batch.bytes, length, place->offset))
            return false;
    }
    memcpy(decoder->stored.bytes, (char *)decoder->batch.bytes + (place->offset - batch->offset),
           (size_t)place->length);
    return true;
}

// From the decoder's stored bytes.
static Status decode_chunk(const Dataset *dataset, ChunkDecoder *decoder, const ChunkIterator *it,
                           ChunkPlace place, Error *error) {
    FilterBuffers buffers = {decoder->inflater, decoder->stored.bytes, decoder->spare.bytes,
                             place.length, filtered_capacity(dataset)};
    const char *damage =
        filters_undo(&dataset->pipeline, place.skipped, dataset->encoding.size, &buffers);
    if (!damage && buffers.length != stored_chunk_bytes(dataset))
        damage = "has the wrong length";
    if (damage)
        return error_set(error, STATUS_INVALID,
                         "cannot read %s:%s: it is damaged (the chunk at byte %" PRId64 " %s)",
                         dataset->file, dataset->name, place.offset, damage);
    copy_to_tile(it, dataset->encoding.size, buffers.bytes, decoder->elements.bytes);
    return STATUS_OK;
}

static Status decode_found(const ChunkFile *file, ChunkDecoder *decoder, const Box *tile,
                           Error *error) {
    ChunkIterator it = {tile, &file->dataset->chunk};
    const ChunkPlace *place = decoder->places.bytes;
    ChunkPlace batch = {0};
    for (const ChunkPlace *end = place + decoder->place_count; place < end;
         place++, next_chunk(&it)) {
        if (place->offset == 0)
            continue;
        if (!read_stored(file->descriptor, decoder, place, end, &batch))
            return dataset_read_failure(file->dataset, error);
        TRY(decode_chunk(file->dataset, decoder, &it, *place, error));
    }
    return STATUS_OK;
}

static Status keep_region(void *elements, const void *bytes, Region region, Error *error) {
    (void)error;
    region_scatter(region, elements, bytes);
    return STATUS_OK;
}

Status chunks_read_tile(ChunkFile *file, ChunkDecoder *decoder, const Tiling *tiling,
                        const Tile *tile, const void **elements, Error *error) {
    const Dataset *dataset = file->dataset;
    if (!reserve(&decoder->stored, filtered_capacity(dataset)) ||
        !reserve(&decoder->spare, filtered_capacity(dataset)) ||
        !reserve(&decoder->batch, BATCH_BYTES) ||
        !reserve(&decoder->elements, tiling->most_elements * dataset_decoding_bytes(dataset)) ||
        !reserve(&decoder->places, tiling->most_chunks * (int64_t)sizeof(ChunkPlace)))
        return error_out_of_memory(error);
    *elements = decoder->elements.bytes;
    Box written = dataset_written_part(dataset, &tile->in_dataset);
    bool found_all = false;
    if (shape_count(&written.shape) > 0) {
        TRY(locate(file, decoder, &written, &found_all, error));
        // Even if the library is to read the tile, since it overlooks a chunk that is too short.
        TRY(decode_found(file, decoder, &written, error));
    }
    if (found_all && shape_equal(&written.shape, &tile->in_dataset.shape))
        return dataset_decode(dataset, decoder->elements.bytes, shape_count(&tile->in_box.shape),
                              error);
    return dataset_read_regions(dataset, &tile->in_dataset, keep_region, decoder->elements.bytes,
                                error);
}
