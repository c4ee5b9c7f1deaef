// A node has a signature, a type, a level, a count of children and the addresses of two siblings.
// Then each child has a key and an address. A key is the length, the filter mask and the corner of
// the child's first chunk, with one more axis for the bytes of an element.
#include "io/input/chunk_tree.h"

#include "base/numbers.h"
#include "base/sort.h"
#include "base/system.h"

#include <string.h>

enum { LEVEL_AT = 5, COUNT_AT = 6, ENTRIES_AT = 24, MASK_AT = 4, CORNER_AT = 8, NUMBER_BYTES = 8 };

static inline int64_t little_endian(const unsigned char *bytes, int count) {
    uint64_t number = 0;
#pragma GCC unroll 8
    for (int i = 0; i < count; i++)
        number |= (uint64_t)bytes[i] << (8 * i);
    return (int64_t)number;
}

static int compare_key(const unsigned char *key, const int64_t *corner, int rank) {
    key += CORNER_AT;
    for (int axis = 0; axis <= rank; axis++, key += NUMBER_BYTES) {
        int64_t stored = little_endian(key, NUMBER_BYTES);
        int64_t wanted = axis < rank ? corner[axis] : 0;
        if (stored != wanted)
            return COMPARE(stored, wanted);
    }
    return 0;
}

static int64_t key_bytes(const ChunkTree *tree) {
    return CORNER_AT + (int64_t)(tree->rank + 1) * NUMBER_BYTES;
}

// A node always has room for the most children, so it is read whole. NULL if it is no node.
static const unsigned char *read_node(const ChunkTree *tree, TreePath *path, int depth,
                                      int64_t offset, int64_t entry_bytes) {
    unsigned char *node = path->nodes[depth];
    if (path->offsets[depth] == offset)
        return node;
    path->offsets[depth] = 0;
    if (!system_read_at(tree->descriptor, node, ENTRIES_AT + TREE_MAX_CHILDREN * entry_bytes,
                        offset) ||
        memcmp(node, "TREE\1", LEVEL_AT) != 0 ||
        little_endian(node + COUNT_AT, 2) > TREE_MAX_CHILDREN)
        return NULL;
    path->offsets[depth] = offset;
    return node;
}

// The last whose key is not past the corner, or NULL.
static const unsigned char *find_entry(const unsigned char *node, int64_t entry_bytes,
                                       const int64_t *corner, int rank) {
    int low = COUNT_LEADING(i, (int)little_endian(node + COUNT_AT, 2),
                            compare_key(node + ENTRIES_AT + i * entry_bytes, corner, rank) <= 0);
    return low > 0 ? node + ENTRIES_AT + (low - 1) * entry_bytes : NULL;
}

// The root's level tells the leaves, so that one damaged byte cannot make a chunk of a node.
static bool is_at_depth(const unsigned char *node, const TreePath *path, int depth) {
    return node && node[LEVEL_AT] == path->nodes[0][LEVEL_AT] - depth;
}

// Of a chunk or of a further node. It has no offset if that is not in the file.
static ChunkPlace child_of(const ChunkTree *tree, const unsigned char *entry) {
    int64_t address = entry ? little_endian(entry + key_bytes(tree), NUMBER_BYTES) : 0;
    if (address <= 0 || address > tree->end)
        return (ChunkPlace){0};
    return (ChunkPlace){tree->base + address, little_endian(entry, MASK_AT),
                        (uint32_t)little_endian(entry + MASK_AT, CORNER_AT - MASK_AT)};
}

bool chunk_tree_find(const ChunkTree *tree, TreePath *path, const int64_t *corner,
                     ChunkPlace *place) {
    int64_t entry_bytes = key_bytes(tree) + NUMBER_BYTES;
    *place = (ChunkPlace){tree->root};
    for (int depth = 0; depth < TREE_MAX_DEPTH && place->offset > 0; depth++) {
        const unsigned char *node = read_node(tree, path, depth, place->offset, entry_bytes);
        if (!is_at_depth(node, path, depth))
            return false;
        const unsigned char *entry = find_entry(node, entry_bytes, corner, tree->rank);
        *place = child_of(tree, entry);
        if (node[LEVEL_AT] == 0)
            return place->offset > 0 && compare_key(entry, corner, tree->rank) == 0 &&
                   place->offset + place->length <= tree->end;
    }
    return false;
}

typedef struct TreeScan {
    const ChunkTree *tree;
    int64_t first, last;
    ChunkTest test;
    const void *context;
    ChunkPlace *failed;
    TreePath path;
} TreeScan;

static bool all_beneath(TreeScan *scan, int depth, int64_t offset) {
    int64_t entry_bytes = key_bytes(scan->tree) + NUMBER_BYTES;
    const unsigned char *node = depth < TREE_MAX_DEPTH
                                    ? read_node(scan->tree, &scan->path, depth, offset, entry_bytes)
                                    : NULL;
    int64_t count = is_at_depth(node, &scan->path, depth) ? little_endian(node + COUNT_AT, 2) : 0;
    for (int64_t i = 0; i < count; i++) {
        const unsigned char *entry = node + ENTRIES_AT + i * entry_bytes;
        bool is_leaf = node[LEVEL_AT] == 0;
        int64_t start = little_endian(entry + CORNER_AT, NUMBER_BYTES);
        int64_t end = is_leaf         ? start
                      : i + 1 < count ? little_endian(entry + entry_bytes + CORNER_AT, NUMBER_BYTES)
                                      : INT64_MAX;
        *scan->failed = child_of(scan->tree, entry);
        if (start <= scan->last && end >= scan->first && scan->failed->offset > 0 &&
            !(is_leaf ? scan->test(scan->context, *scan->failed)
                      : all_beneath(scan, depth + 1, scan->failed->offset)))
            return false;
    }
    return true;
}

bool chunk_tree_all(const ChunkTree *tree, int64_t first, int64_t last, ChunkTest test,
                    const void *context, ChunkPlace *failed) {
    return all_beneath(&(TreeScan){tree, first, last, test, context, failed}, 0, tree->root);
}
