// Reads a dataset of ACCESS_CHUNKS tile by tile, on any number of threads. The library is asked
// only where each chunk is, and to read a tile that has a chunk for which it cannot say.
#pragma once

#include "io/input/dataset.h"

// The open dataset, which threads share.
typedef struct ChunkFile ChunkFile;

// The memory that one thread works in. It serves any dataset, and grows as needed.
typedef struct ChunkDecoder ChunkDecoder;

// Of a box, or of the whole dataset for NULL.
Tiling chunks_tiling(const Dataset *dataset, const Box *box);

// These give NULL when memory runs out. The file opens with the first tile that is read.
ChunkFile *chunk_file_new(const Dataset *dataset);
ChunkDecoder *chunk_decoder_new(void);

// Each accepts NULL.
void chunk_file_free(ChunkFile *file);
void chunk_decoder_free(ChunkDecoder *decoder);

// Gives the tile's elements in row-major order. They are the decoder's, until its next use.
Status chunks_read_tile(ChunkFile *file, ChunkDecoder *decoder, const Tiling *tiling,
                        const Tile *tile, const void **elements, Error *error);
