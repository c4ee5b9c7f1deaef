#include "ir/graph/graph.h"

#include "base/hash.h"

static const Shape **find_slot(const ShapePool *pool, const Shape *shape) {
    uint64_t hash = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        hash = hash_word(hash, shape->sizes[axis]);
    size_t mask = pool->capacity - 1;
    size_t index = hash & mask;
    while (pool->slots[index] && !shape_equal(pool->slots[index], shape))
        index = (index + 1) & mask;
    return &pool->slots[index];
}

static void grow(Arena *arena, ShapePool *pool) {
    ShapePool old = *pool;
    pool->capacity = old.capacity ? old.capacity * 2 : 64;
    pool->slots = ARENA_NEW(arena, const Shape *, pool->capacity);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i])
            *find_slot(pool, old.slots[i]) = old.slots[i];
}

const Shape *graph_shape(Graph *graph, const Shape *shape) {
    ShapePool *pool = &graph->shapes;
    if (pool->count * 2 >= pool->capacity)
        grow(graph->arena, pool);
    const Shape **slot = find_slot(pool, shape);
    if (!*slot) {
        *slot = ARENA_COPY(graph->arena, shape, 1);
        pool->count++;
    }
    return *slot;
}
