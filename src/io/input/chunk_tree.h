// Finds chunks in a B-tree of version 1, which is the index of nearly all HDF5 files. The library
// takes about 0.8 µs for each chunk, on one thread at a time; this works on any thread. Whatever it
// does not find or understand is left to the library.
#pragma once

#include "base/shape.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct ChunkPlace {
    int64_t offset, length; // in the file
    uint32_t skipped;       // a bit for each filter that was not applied
} ChunkPlace;

typedef struct ChunkTree {
    int descriptor, rank;
    int64_t root; // in the file
    int64_t base; // from which the addresses in the nodes count
    int64_t end;  // of the file
} ChunkTree;

enum {
    TREE_MAX_DEPTH = 6,
    TREE_MAX_CHILDREN = 64, // the library's default
    TREE_MAX_NODE_BYTES = 24 + (TREE_MAX_CHILDREN + 1) * (24 + 8 * SHAPE_MAX_RANK),
};

// The nodes of the last search, which the next will mostly need again. Its offsets must be zero
// before the first search of a tree.
typedef struct TreePath {
    int64_t offsets[TREE_MAX_DEPTH];
    unsigned char nodes[TREE_MAX_DEPTH][TREE_MAX_NODE_BYTES];
} TreePath;

// `corner` is the chunk's first element.
bool chunk_tree_find(const ChunkTree *tree, TreePath *path, const int64_t *corner,
                     ChunkPlace *place);

typedef bool (*ChunkTest)(const void *context, ChunkPlace place);

// Whether the chunks whose corners lie from `first` to `last` on axis 0 all pass a test. If not,
// `failed` is the first that does not.
bool chunk_tree_all(const ChunkTree *tree, int64_t first, int64_t last, ChunkTest test,
                    const void *context, ChunkPlace *failed);
