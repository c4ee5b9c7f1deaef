
#include "ir/graph/value.h"
#include "planner/passes/split/blocks.h"

#include <math.h>

enum { MAX_FAN_IN = 8 };

static int device_of(const Value *partial) {
    return node_device(partial->source->node);
}

// How many one task may read, and still touch no more than an operation on blocks does.
static int fan_in(const Splitter *splitter, const Value *partial) {
    return (int)fmax(fmin(2 * splitter->block_bytes / result_bytes(partial->source), MAX_FAN_IN),
                     2);
}

static const Value *combine(Splitter *splitter, Reduction reduction, const Value *const *partials,
                            int count, int device) {
    if (count == 1)
        return partials[0];
    Graph *graph = splitter->graph;
    Site site = site_here(splitter, device);
    const Shape *shape = partials[0]->shape;
    Draft draft;
    draft_begin(&draft);
    if (reduction == REDUCTION_SUM || reduction == REDUCTION_PRODUCT) {
        ScalarOp op = reduction == REDUCTION_SUM ? SCALAR_ADD : SCALAR_MULTIPLY;
        int total = draft_load(&draft, partials[0]);
        for (int i = 1; i < count; i++)
            total = draft_binary(&draft, op, total, draft_load(&draft, partials[i]));
        return nodes_add_map(splitter, site, &draft, shape);
    }
    // The reduction itself, along a new axis, knows best about NaN, ties and overflow.
    Shape space = shape_join(shape_vector(count), *shape);
    int position = draft_position(&draft, graph, &space, 0);
    int chosen = draft_load(&draft, value_broadcast(graph, partials[0], &space));
    for (int i = 1; i < count; i++) {
        int is_this =
            draft_binary(&draft, SCALAR_EQUAL, position, draft_constant(&draft, scalar_integer(i)));
        int partial = draft_load(&draft, value_broadcast(graph, partials[i], &space));
        chosen = draft_where(&draft, is_this, partial, chosen);
    }
    return nodes_add_reduction(splitter, site, &draft, &space, reduction, 1);
}

// Combines those on the device, if there are at least `least`.
static void combine_on(Splitter *splitter, Join *join, int device, int least) {
    const Value *local[MAX_FAN_IN] = {0};
    int count = 0;
    LIST_EACH(partial, join->pending)
        if (device_of(*partial) == device)
            local[count++] = *partial;
    if (count < least)
        return;
    int kept = 0;
    LIST_EACH(partial, join->pending)
        if (*partial == local[0])
            join->pending.items[kept++] = combine(splitter, join->reduction, local, count, device);
        else if (device_of(*partial) != device)
            join->pending.items[kept++] = *partial;
    join->pending.count = kept;
}

void join_add(Splitter *splitter, Join *join, const Value *partial) {
    LIST_PUSH(splitter->scratch, join->pending, partial);
    combine_on(splitter, join, device_of(partial), fan_in(splitter, partial));
}

const Value *join_finish(Splitter *splitter, Join *join, int block_number) {
    Values *pending = &join->pending;
    for (int i = 0; i < pending->count; i++)
        combine_on(splitter, join, device_of(pending->items[i]), 2);
    int device =
        block_number < 0 ? ANY_DEVICE : device_of(pending->items[block_number % pending->count]);
    int most = fan_in(splitter, pending->items[0]);
    for (int done = 0;;) {
        int count = (int)smaller(most, pending->count - done);
        const Value *joined =
            combine(splitter, join->reduction, &pending->items[done], count, device);
        done += count - 1;
        if (done == pending->count - 1)
            return joined;
        pending->items[done] = joined;
    }
}
