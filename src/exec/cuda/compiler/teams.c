// Chooses how many threads share each result of a reduction or a product in a bundle. It follows
// from the plan alone, and so do the bits of the sums.
#include "exec/cuda/compiler/stages.h"

#include <math.h>

// In cycles.
enum {
    SHARED_LATENCY = 40,
    DEVICE_LATENCY = 500,
    ADDITION_LATENCY = 10,
    INSTRUCTION_LATENCY = 2,
    SHUFFLE_LATENCY = 40,
    BARRIER_LATENCY = 120,
};

enum { MAX_UNROLL = 8, UNROLLED_INSTRUCTIONS = 64 };

Label stage_group(const Writer *writer, const Stage *stage) {
    return label_format("this_group<%d, %d>()", stage_threads(stage), stage_blocks(writer, stage));
}

static int unroll_of(const Sums *sums) {
    return (int)clamp(UNROLLED_INSTRUCTIONS / sums->instructions, 1, MAX_UNROLL);
}

// More lanes shorten each thread's chain of terms, and lengthen the joining.
static double cycles_with(const Sums *sums, int lanes, int threads, int blocks, int parts) {
    int teams = threads / lanes;
    int64_t rounds = divide_up(divide_up(sums->results, teams) * parts, blocks);
    int64_t terms = divide_up(divide_up(sums->length, parts), lanes);
    double warps = (double)divide_up(smaller(teams, sums->results) * lanes, WARP);
    // A warp's load is served in as many transactions as it has separate runs of memory.
    int64_t run = sums->along_memory ? lanes : teams;
    int64_t runs = smaller(WARP / smaller(run, WARP), sums->along_memory ? sums->results : lanes);
    double issuing = fmax(sums->loads * (double)larger(runs, 2), sums->instructions / 2.0);
    double waiting = (sums->resident ? SHARED_LATENCY : DEVICE_LATENCY) *
                         (double)divide_up(terms, unroll_of(sums)) +
                     (ADDITION_LATENCY + INSTRUCTION_LATENCY * sums->instructions) * (double)terms;
    int64_t in_warp = smaller(lanes, sums->along_memory ? WARP : WARP / teams);
    in_warp = larger(in_warp, 1);
    double joining =
        log2((double)in_warp) * fmax(SHUFFLE_LATENCY, warps * sums->accumulator_bytes / 2);
    if (lanes > in_warp)
        joining += BARRIER_LATENCY + (double)lanes / (double)in_warp * sums->accumulator_bytes;
    return (double)rounds * (fmax(waiting, (double)terms * warps * issuing) + joining);
}

void sums_begin_call(Writer *writer, const Stage *stage, Sums sums) {
    if (stage->kind == STAGE_JOIN)
        sums = (Sums){sums.results, stage->parts, true, false, 1, 8, sums.accumulator_bytes};
    int parts = stage->kind == STAGE_PARTS ? stage->parts : 1;
    int threads = stage_threads(stage);
    int blocks = stage_blocks(writer, stage);
    int best = 1;
    for (int lanes = 2; lanes <= threads; lanes *= 2)
        if (cycles_with(&sums, lanes, threads, blocks, parts) <
            cycles_with(&sums, best, threads, blocks, parts))
            best = lanes;
    text_append(writer->source, "%s<Teams<%d, %s, %d>",
                stage->kind == STAGE_TASK    ? "reduce_whole"
                : stage->kind == STAGE_PARTS ? "reduce_parts"
                                             : "join_parts",
                best, sums.along_memory ? "true" : "false", unroll_of(&sums));
    if (stage->kind != STAGE_TASK)
        text_append(writer->source, ", %d", stage->parts);
    text_append(writer->source, ">(%s, ", stage_group(writer, stage).chars);
}

void sums_end_call(Writer *writer, const Stage *stage) {
    if (stage->kind != STAGE_TASK) {
        const Buffer *workspace = &writer->bound.plan->buffers.items[writer->bound.task->workspace];
        text_append(writer->source, ", %s",
                    writer_in_memory(writer, "char", workspace->offset).chars);
    }
    text_append(writer->source, ");\n");
}
