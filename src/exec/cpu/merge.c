// The stable merge of two vectors. If they are not sorted, it still stays within them.
#include "exec/cpu/ordered_keys.h"
#include "exec/cpu/tasks.h"
#include "exec/cpu/threads.h"

enum {
    // The results of an item. They are fixed, so that even unsorted vectors give the same twice.
    MERGE_PIECE = 8192,
    MERGED_AT_ONCE = 512,
};

typedef struct MergeRun {
    DType dtype;
    int64_t size; // of an element
    const char *from[2];
    int64_t counts[2];
    char *to;
} MergeRun;

static int64_t encode(const MergeRun *run, int side, int64_t first, int64_t most, uint64_t *keys) {
    int64_t count = smaller(most, run->counts[side] - first);
    keys_encode(keys, run->from[side] + first * run->size, count, run->dtype, false);
    return count;
}

// How many of the first `done` results come from the first vector.
static int64_t taken_from_first(const MergeRun *run, int64_t done) {
    int64_t low = larger(done - run->counts[1], 0);
    for (int64_t high = smaller(done, run->counts[0]); low < high;) {
        int64_t middle = low + (high - low) / 2;
        uint64_t keys[2];
        encode(run, 0, middle, 1, &keys[0]);
        encode(run, 1, done - middle - 1, 1, &keys[1]);
        if (keys[0] <= keys[1])
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// Merges at most `most` elements after those that are `taken`.
static void merge_block(const MergeRun *run, int64_t *taken, int64_t most) {
    char *to = run->to + (taken[0] + taken[1]) * run->size;
    if (taken[0] == run->counts[0] || taken[1] == run->counts[1]) {
        int side = taken[0] == run->counts[0];
        memcpy(to, run->from[side] + taken[side] * run->size, (size_t)(most * run->size));
        taken[side] += most;
        return;
    }
    uint64_t keys[2][MERGED_AT_ONCE];
    int64_t counts[2];
    int64_t starts[2]; // from the first vector; both are in the device's one allocation
    for (int side = 0; side < 2; side++) {
        counts[side] = encode(run, side, taken[side], most, keys[side]);
        starts[side] = (run->from[side] - run->from[0]) / run->size + taken[side];
    }
    int64_t offsets[MERGED_AT_ONCE];
    int64_t i = 0;
    int64_t j = 0;
    while (i < counts[0] && j < counts[1] && i + j < most) {
        int64_t second = keys[1][j] < keys[0][i];
        offsets[i + j] = starts[0] + i + (-second & (starts[1] + j - starts[0] - i));
        i += 1 - second;
        j += second;
    }
    block_gather(to, run->from[0], offsets, (int)(i + j), run->size);
    taken[0] += i;
    taken[1] += j;
}

static Status merge_pieces(void *context, int64_t first, int64_t end, Error *error) {
    (void)error;
    const MergeRun *run = context;
    for (int64_t done = first * MERGE_PIECE; done < end * MERGE_PIECE; done += MERGE_PIECE) {
        int64_t last = smaller(done + MERGE_PIECE, run->counts[0] + run->counts[1]);
        int64_t taken[2] = {taken_from_first(run, done)};
        for (taken[1] = done - taken[0]; taken[0] + taken[1] < last;)
            merge_block(run, taken, smaller(MERGED_AT_ONCE, last - taken[0] - taken[1]));
    }
    return STATUS_OK;
}

Status cpu_merge(const Bound *bound, Error *error) {
    const Task *task = bound->task;
    MergeRun run = {task->results[0].view.dtype, .to = bound_address(bound, &task->results[0])};
    run.size = dtype_size(run.dtype);
    for (int side = 0; side < 2; side++) {
        run.from[side] = bound_address(bound, &task->operands[side]);
        run.counts[side] = shape_count(&task->operands[side].view.shape);
    }
    return cpu_parallel(divide_up(run.counts[0] + run.counts[1], MERGE_PIECE), 3 * MERGE_PIECE,
                        merge_pieces, &run, error);
}
