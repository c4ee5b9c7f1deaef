// A snapshot in a checkpoint's index. See CHECKPOINT_STORE_FORMAT before changing anything here.
#include "exec/checkpoint/snapshot.h"

#include <limits.h>

static void archive_dtype(Archive *archive, DType *dtype) {
    const char *name = dtype_names[*dtype];
    archive_text(archive, &name);
    int found = word_index(dtype_names, name);
    archive->is_damaged |= found < 0;
    if (archive->is_reading && found >= 0)
        *dtype = (DType)found;
}

static void archive_carry(Archive *archive, CheckpointStore *store, SavedCarry *carry) {
    Box *box = &carry->box;
    archive_text(archive, &carry->name);
    archive_dtype(archive, &carry->dtype);
    archive_index(archive, &box->shape.rank, SHAPE_MAX_RANK);
    if (archive->is_reading)
        box->whole.rank = box->shape.rank;
    for (int axis = 0; axis < box->shape.rank; axis++) {
        archive_number(archive, &box->whole.sizes[axis]);
        archive_number(archive, &box->shape.sizes[axis]);
        archive_number(archive, &box->corner[axis]);
        archive_number(archive, &carry->strides[axis]);
    }
    checkpoint_store_archive_blob(store, archive, &carry->blob);
    archive->is_damaged |= !shape_is_countable(&box->shape) ||
                           shape_bytes(&box->shape, carry->dtype) != carry->blob.bytes;
}

static void archive_loop(Archive *archive, CheckpointStore *store, SavedLoop *loop) {
    archive_text(archive, &loop->step);
    ARCHIVE_ENUM(archive, loop->shares_name, true);
    archive_index(archive, &loop->body, INT_MAX);
    archive_number(archive, &loop->iterations);
    ARCHIVE_LIST(archive, loop->carries);
    LIST_EACH(carry, loop->carries)
        archive_carry(archive, store, carry);
}

static void archive_value(Archive *archive, CheckpointStore *store, SavedValue *value) {
    int buffer = value->output.buffer - NO_BUFFER;
    archive_index(archive, &value->output.unit, INT_MAX);
    archive_index(archive, &buffer, INT_MAX);
    if (archive->is_reading)
        value->output.buffer = buffer + NO_BUFFER;
    checkpoint_store_archive_blob(store, archive, &value->blob);
}

void snapshot_archive(Archive *archive, CheckpointStore *store, Snapshot *snapshot) {
    archive_number(archive, (int64_t *)&snapshot->plan);
    ARCHIVE_LIST(archive, snapshot->actions);
    LIST_EACH(action, snapshot->actions)
        ARCHIVE_ENUM(archive, *action, RESUME_SKIP);
    ARCHIVE_LIST(archive, snapshot->values);
    LIST_EACH(value, snapshot->values)
        archive_value(archive, store, value);
    ARCHIVE_LIST(archive, snapshot->checks);
    archive_bytes(archive, snapshot->checks.items, snapshot->checks.count);
    ARCHIVE_LIST(archive, snapshot->loops);
    LIST_EACH(loop, snapshot->loops)
        archive_loop(archive, store, loop);
}
