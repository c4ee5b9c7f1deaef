// A checksum of a file's bytes, made of a CRC-32 of each block, so that blocks can be summed in any
// order and by several threads. Its definition is part of the formats of results and checkpoints.
#pragma once

#include "base/numbers.h"

#include <stdatomic.h>
#include <stdbool.h>

#define CHECKSUM_BLOCK_BYTES (64 * KIB)

// The sums of the blocks that were written whole, which then need not be read back.
typedef struct BlockSums {
    atomic_uint_least64_t *items; // 0 where it is not known
    int64_t count;
} BlockSums;

// To be told of every write to those blocks. Any threads may do so at once.
void block_sums_note(BlockSums sums, int64_t position, const void *bytes, int64_t length);

// The same in two steps, for the whole block that begins at a position.
uint64_t block_sum(int64_t position, const void *bytes);
void block_sums_set(BlockSums sums, int64_t position, uint64_t sum);

typedef struct ChecksumRequest {
    int descriptor;
    int64_t size;
    // The rest are optional.
    BlockSums known;
    int64_t blank_start, blank_bytes; // these count as zeros
    int64_t samples; // sums just so many blocks, evenly spread from the first to the last
} ChecksumRequest;

// Gives false and sets errno if the file cannot be read.
bool checksum_file(ChecksumRequest request, uint64_t *checksum);
