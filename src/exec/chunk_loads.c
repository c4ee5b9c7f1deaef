#include "exec/loads.h"

#include <stdlib.h>
#include <string.h>

#include "base/huge_pages.h"
#include "base/system.h"

void decoder_pool_free(DecoderPool *pool) {
    for (int i = 0; i < pool->idle_count; i++)
        chunk_decoder_free(pool->idle[i]);
}

void chunk_load_allow_early(Arena *arena, ChunkLoad *load, int64_t *bytes_left) {
    int64_t tile_bytes = load->tiling.most_elements * dtype_size(load->dtype);
    int64_t count = smaller(load->tiling.count, *bytes_left / tile_bytes);
    load->early_tiles = ARENA_NEW(arena, void *, count);
    load->early_count = count;
    *bytes_left -= count * tile_bytes;
}

// The elements are in the decoder, which the caller releases even on failure.
static Status decode(ChunkLoad *load, const Tile *tile, ChunkDecoder **decoder,
                     const void **elements, Error *error) {
    DecoderPool *pool = load->decoders;
    pthread_mutex_lock(&pool->lock);
    if (!load->file)
        load->file = chunk_file_new(load->dataset);
    ChunkFile *file = load->file;
    *decoder = pool->idle_count > 0 ? pool->idle[--pool->idle_count] : chunk_decoder_new();
    pthread_mutex_unlock(&pool->lock);
    if (!file || !*decoder)
        return error_out_of_memory(error);
    return chunks_read_tile(file, *decoder, &load->tiling, tile, elements, error);
}

static void release_decoder(DecoderPool *pool, ChunkDecoder *decoder) {
    SCOPED_LOCK(&pool->lock);
    if (decoder)
        pool->idle[pool->idle_count++] = decoder;
}

Status chunk_load_tile(ChunkLoad *load, int64_t index, RegionSink upload, void *context,
                       Error *error) {
    Tile tile = tiling_tile(&load->tiling, index);
    void *early = index < load->early_count ? load->early_tiles[index] : NULL;
    ChunkDecoder *decoder = NULL;
    const void *elements = early;
    Status status = early ? STATUS_OK : decode(load, &tile, &decoder, &elements, error);
    if (status == STATUS_OK)
        status = dataset_deliver(load->dataset, &tile, elements, upload, context, error);
    release_decoder(load->decoders, decoder);
    if (early)
        load->early_tiles[index] = NULL;
    free(early);
    return status;
}

Status chunk_load_decode_early(ChunkLoad *load, int64_t index, Error *error) {
    Tile tile = tiling_tile(&load->tiling, index);
    size_t bytes = (size_t)(shape_bytes(&tile.in_box.shape, load->dtype));
    // Without this memory, the tile is just decoded later.
    void *copy = load->early_tiles[index] = malloc(bytes);
    if (!copy)
        return STATUS_OK;
    huge_pages_advise(copy, bytes);
    ChunkDecoder *decoder = NULL;
    const void *elements = NULL;
    Status status = decode(load, &tile, &decoder, &elements, error);
    if (status == STATUS_OK)
        memcpy(copy, elements, bytes);
    release_decoder(load->decoders, decoder);
    return status;
}

void chunk_load_close(ChunkLoad *load) {
    chunk_file_free(load->file);
    load->file = NULL;
}

void chunk_load_free(ChunkLoad *load) {
    chunk_load_close(load);
    for (int64_t i = 0; i < load->early_count; i++)
        free(load->early_tiles[i]);
}
