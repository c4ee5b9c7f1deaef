// The planner's allocator for one memory: a device's, the host's or the scratch file's. It
// remembers which buffer was last at each address, since the next one must wait for its users.
#pragma once

#include "ir/plan.h"

// The extents of an address space tile it. Free neighbours are not merged until they are reused.
typedef struct Extent {
    int64_t offset, bytes;
    int buffer;  // the one that is here, or was here last; NO_BUFFER if there never was one
    void *owner; // the caller's record of that buffer; NULL if the extent is free
    struct Extent *below, *above;
    struct Extent *older, *newer; // in the list of released extents
} Extent;

typedef struct AddressSpace {
    Arena *arena; // holds the extents
    Extent *bottom, *top;
    Extent *last_released;
    int64_t peak; // the end of the highest extent that was ever occupied
} AddressSpace;

// Consecutive extents.
typedef struct ExtentRange {
    Extent *first, *last; // NULL if no range was found
} ExtentRange;

#define EXTENTS_EACH(extent, range)                                                                \
    for (Extent * (extent) = (range).first; (extent) != (range).last->above;                       \
         (extent) = (extent)->above)

AddressSpace address_space_new(Arena *arena, int64_t bytes);

// The free range of at least `bytes` that is nearest to one end. `may_reuse`, unless it is NULL,
// can veto each previous buffer.
ExtentRange address_space_first_fit(const AddressSpace *space, int64_t bytes, bool from_top,
                                    bool (*may_reuse)(void *context, int buffer), void *context);

// Of the ranges that start at a recently released extent, the one that leaves the least over, or
// else the one that raises the peak least. The space must be so large that its top is never
// reached.
ExtentRange address_space_best_fit(const AddressSpace *space, int64_t bytes,
                                   bool (*may_reuse)(void *context, int buffer), void *context);

// Puts a buffer at the bottom or the top of a free range that one of the searches would give: it
// has no extent to spare. `bytes` is a multiple of PRIMITIVE_ALIGNMENT.
Extent *address_space_occupy(AddressSpace *space, ExtentRange range, int64_t bytes, bool at_top,
                             int buffer, void *owner);

void address_space_release(AddressSpace *space, Extent *extent);
