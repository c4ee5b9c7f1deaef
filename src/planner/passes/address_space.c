#include "planner/passes/address_space.h"

// Bounds the best-fit search, to keep planning linear in the number of buffers.
enum { MAX_PROBES = 64 };

AddressSpace address_space_new(Arena *arena, int64_t bytes) {
    Extent *all = ARENA_MAKE(arena, Extent, .bytes = bytes - bytes % PRIMITIVE_ALIGNMENT,
                             .buffer = NO_BUFFER);
    return (AddressSpace){arena, all, all};
}

ExtentRange address_space_first_fit(const AddressSpace *space, int64_t bytes, bool from_top,
                                    bool (*may_reuse)(void *context, int buffer), void *context) {
    Extent *start = NULL;
    int64_t found = 0;
    for (Extent *extent = from_top ? space->top : space->bottom; extent;
         extent = from_top ? extent->below : extent->above) {
        bool is_taken = extent->owner || (may_reuse && extent->buffer != NO_BUFFER &&
                                          !may_reuse(context, extent->buffer));
        start = is_taken ? NULL : start ? start : extent;
        found = is_taken ? 0 : found + extent->bytes;
        if (found >= bytes)
            return from_top ? (ExtentRange){extent, start} : (ExtentRange){start, extent};
    }
    return (ExtentRange){0};
}

ExtentRange address_space_best_fit(const AddressSpace *space, int64_t bytes,
                                   bool (*may_reuse)(void *context, int buffer), void *context) {
    ExtentRange best = {0};
    int64_t best_cost = INT64_MAX;
    Extent *first = space->last_released;
    for (int probes = 0; first && probes < MAX_PROBES && best_cost > 0;
         first = first->older, probes++) {
        // A quick way out, since `may_reuse` is the costly part.
        if (first->bytes < bytes && first->above->owner)
            continue;
        int64_t found = 0;
        Extent *last = first;
        Extent *next = first;
        for (int count = 0; next != space->top && found < bytes && count < MAX_PROBES &&
                            !next->owner && (!may_reuse || may_reuse(context, next->buffer));
             count++) {
            found += next->bytes;
            last = next;
            next = next->above;
        }
        int64_t cost = found >= bytes       ? found - bytes
                       : next == space->top ? INT64_MAX / 2 - found
                                            : INT64_MAX;
        if (cost < best_cost) {
            best = (ExtentRange){first, found >= bytes ? last : next};
            best_cost = cost;
        }
    }
    return best;
}

void address_space_release(AddressSpace *space, Extent *extent) {
    extent->owner = NULL;
    extent->newer = NULL;
    extent->older = space->last_released;
    if (extent->older)
        extent->older->newer = extent;
    space->last_released = extent;
}

static void remove_from_released(AddressSpace *space, const Extent *extent) {
    if (extent->older)
        extent->older->newer = extent->newer;
    *(extent->newer ? &extent->newer->older : &space->last_released) = extent->older;
}

static void link_neighbours(AddressSpace *space, Extent *below, Extent *above) {
    *(below ? &below->above : &space->bottom) = above;
    *(above ? &above->below : &space->top) = below;
}

Extent *address_space_occupy(AddressSpace *space, ExtentRange range, int64_t bytes, bool at_top,
                             int buffer, void *owner) {
    EXTENTS_EACH(extent, range)
    if (extent->buffer != NO_BUFFER)
        remove_from_released(space, extent);
    int64_t spare = range.last->offset + range.last->bytes - range.first->offset - bytes;
    Extent *below = range.first->below;
    Extent *above = range.last->above;
    Extent *taken = ARENA_MAKE(space->arena, Extent, range.first->offset + (at_top ? spare : 0),
                               bytes, buffer, owner);
    if (spare > 0) {
        Extent *rest = at_top ? range.first : range.last;
        rest->offset = at_top ? rest->offset : taken->offset + bytes;
        rest->bytes = spare;
        *(at_top ? &below : &above) = rest;
        if (rest->buffer != NO_BUFFER)
            address_space_release(space, rest);
    }
    link_neighbours(space, below, taken);
    link_neighbours(space, taken, above);
    space->peak = larger(space->peak, taken->offset + bytes);
    return taken;
}
