#include "exec/checkpoint/snapshot.h"

#include <stdlib.h>
#include <string.h>

SavedCarry carry_describe(const Operand *carry) {
    const CarryLabel *label = carry->carry_label;
    SavedCarry saved = {label->name, carry->view.dtype,
                        label->box ? *label->box : box_whole(&carry->view.shape)};
    memcpy(saved.strides, carry->view.strides, sizeof saved.strides);
    return saved;
}

bool loop_shares_name(const Plan *plan, const PlanBody *loop) {
    return LIST_ANY(other, plan->bodies,
                    other != loop && body_is_outermost_loop(other) &&
                        strcmp(other->step, loop->step) == 0);
}

static int64_t shared_elements(const SavedCarry *a, const SavedCarry *b) {
    if (strcmp(a->name, b->name) != 0 || a->dtype != b->dtype ||
        !shape_equal(&a->box.whole, &b->box.whole))
        return 0;
    int64_t count = 1;
    for (int axis = 0; axis < a->box.shape.rank; axis++)
        count *= larger(0, smaller(a->box.corner[axis] + a->box.shape.sizes[axis],
                                   b->box.corner[axis] + b->box.shape.sizes[axis]) -
                               larger(a->box.corner[axis], b->box.corner[axis]));
    return count;
}

// Which checks a job has depends on the version and on the rewrites. One that was not saved starts
// as passed, and one that the plan no longer has is dropped.
static bool is_check(const SavedCarry *carry) {
    return strncmp(carry->name, CARRY_PREFIX_CHECK, strlen(CARRY_PREFIX_CHECK)) == 0;
}

// Blocks of one plan do not overlap, so equal counts mean the same elements.
bool carries_fit(const Plan *plan, const Carries *carries, const SavedLoop *saved) {
    int64_t unplaced = 0;
    LIST_EACH(old, saved->carries)
        unplaced += is_check(old) ? 0 : shape_count(&old->box.shape);
    LIST_EACH(carry, *carries) {
        SavedCarry wanted = carry_describe(*carry);
        if (is_check(&wanted))
            continue;
        int64_t found = 0;
        LIST_EACH(old, saved->carries)
            found += shared_elements(&wanted, old);
        if (found != shape_count(&wanted.box.shape) ||
            found * dtype_size(wanted.dtype) != plan->buffers.items[(*carry)->view.buffer].bytes)
            return false;
        unplaced -= found;
    }
    return unplaced == 0;
}

static bool same_layout(const SavedCarry *a, const SavedCarry *b) {
    bool alike = shape_equal(&a->box.shape, &b->box.shape) &&
                 shared_elements(a, b) == shape_count(&a->box.shape);
    for (int axis = 0; alike && axis < a->box.shape.rank; axis++)
        alike = a->box.shape.sizes[axis] == 1 || a->strides[axis] == b->strides[axis];
    return alike;
}

typedef struct MappedCarry {
    const SavedCarry *saved;
    const char *bytes;
} MappedCarry;

// A block that is put together from others, element by element.
typedef struct CarryGather {
    SavedCarry wanted;
    MappedCarry *sources;
    int count;
} CarryGather;

// NULL if the source does not have the element at this index of the whole.
static const char *find_element(const MappedCarry *source, const int64_t *index) {
    const SavedCarry *saved = source->saved;
    int64_t position = 0;
    for (int axis = 0; axis < saved->box.shape.rank; axis++) {
        int64_t own = index[axis] - saved->box.corner[axis];
        if (own < 0 || own >= saved->box.shape.sizes[axis])
            return NULL;
        position += own * saved->strides[axis];
    }
    int64_t offset = position * dtype_size(saved->dtype);
    return offset >= 0 && offset < saved->blob.bytes ? source->bytes + offset : NULL;
}

static Status gather_elements(void *context, int64_t offset, void *bytes, int64_t length,
                              Error *error) {
    const CarryGather *gather = context;
    const SavedCarry *wanted = &gather->wanted;
    int64_t size = dtype_size(wanted->dtype);
    int source = 0; // the latest one most likely has the next element too
    for (int64_t at = 0; at < length; at += size) {
        int64_t position = (offset + at) / size;
        int64_t index[SHAPE_MAX_RANK] = {0};
        for (int axis = 0; axis < wanted->box.shape.rank; axis++)
            index[axis] = wanted->box.corner[axis] + position / larger(wanted->strides[axis], 1) %
                                                         wanted->box.shape.sizes[axis];
        const char *element = NULL;
        for (int tried = 0; !element && tried < gather->count; tried++) {
            source = (source + (tried > 0)) % gather->count;
            element = find_element(&gather->sources[source], index);
        }
        if (!element)
            return error_set(error, STATUS_INVALID, "the checkpoint lacks a part of the %s",
                             wanted->name);
        memcpy((char *)bytes + at, element, (size_t)size);
    }
    return STATUS_OK;
}

static Status map_and_gather(RunState *run, const CheckpointStore *store, const SavedLoop *loop,
                             CarryGather *gather, int buffer, Error *error) {
    LIST_EACH(old, loop->carries) {
        if (shared_elements(&gather->wanted, old) == 0)
            continue;
        MappedCarry *source = &gather->sources[gather->count];
        source->saved = old;
        TRY(checkpoint_store_map(store, old->blob, &source->bytes, error));
        gather->count++;
    }
    int64_t bytes = shape_bytes(&gather->wanted.box.shape, gather->wanted.dtype);
    return run_write(run, buffer, bytes, gather_elements, gather, error);
}

typedef struct BlobSource {
    const CheckpointStore *store;
    Blob blob;
} BlobSource;

static Status fill_from_blob(void *context, int64_t offset, void *bytes, int64_t length,
                             Error *error) {
    const BlobSource *source = context;
    return checkpoint_store_read(source->store, source->blob, offset, bytes, length, error);
}

Status blob_restore(RunState *run, const CheckpointStore *store, Blob blob, int buffer,
                    Error *error) {
    return run_write(run, buffer, blob.bytes, fill_from_blob, &(BlobSource){store, blob}, error);
}

Status carry_restore(RunState *run, const CheckpointStore *store, const SavedLoop *loop,
                     const Operand *carry, Error *error) {
    int buffer = carry->view.buffer;
    CarryGather gather = {carry_describe(carry)};
    LIST_EACH(old, loop->carries)
        if (same_layout(&gather.wanted, old))
            return blob_restore(run, store, old->blob, buffer, error);
    if (is_check(&gather.wanted))
        return STATUS_OK;
    gather.sources = calloc((size_t)loop->carries.count, sizeof(MappedCarry));
    if (!gather.sources)
        return error_out_of_memory(error);
    Status status = map_and_gather(run, store, loop, &gather, buffer, error);
    for (int i = 0; i < gather.count; i++)
        checkpoint_store_unmap(gather.sources[i].saved->blob, gather.sources[i].bytes);
    free(gather.sources);
    return status;
}
