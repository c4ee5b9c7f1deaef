// A priority queue of ints, smallest first, in storage that the caller has made large enough.
#pragma once

typedef struct Heap {
    int *items; // the first is the smallest
    int count;
} Heap;

static inline void heap_push(Heap *heap, int item) {
    int at = heap->count++;
    for (; at > 0 && heap->items[(at - 1) / 2] > item; at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = item;
}

static inline int heap_pop(Heap *heap) {
    int *items = heap->items;
    int smallest = items[0];
    int moved = items[--heap->count];
    int at = 0;
    for (int child = 1; child < heap->count; at = child, child = 2 * child + 1) {
        child += child + 1 < heap->count && items[child + 1] < items[child];
        if (items[child] > moved)
            break;
        items[at] = items[child];
    }
    items[at] = moved;
    return smallest;
}
