// Orders the stages of a bundle and puts barriers between them. Each stage runs as early as its
// conflicts allow. Grid barriers are minimised first, as one costs as much as a dozen block
// barriers. No stage moves past the boundary of a body.
#include "planner/passes/bundles/bundling.h"

#include <stdlib.h>

typedef struct ScheduledStage {
    Stage stage;
    int index; // in the tasks' order
    bool is_boundary;
    int region, round, phase; // the boundaries, grid barriers and block barriers before it
} ScheduledStage;

static int compare_times(const ScheduledStage *a, const ScheduledStage *b) {
    return a->region != b->region ? COMPARE(a->region, b->region)
           : a->round != b->round ? COMPARE(a->round, b->round)
                                  : COMPARE(a->phase, b->phase);
}

// Stages of a single warp come first, so that the other warps can meanwhile start the block's work.
static int compare_slots(const void *left, const void *right) {
    const ScheduledStage *a = left;
    const ScheduledStage *b = right;
    if (compare_times(a, b) != 0)
        return compare_times(a, b);
    return a->stage.warp != b->stage.warp ? COMPARE(b->stage.warp, a->stage.warp)
                                          : COMPARE(a->index, b->index);
}

static void schedule_after(ScheduledStage *slot, const ScheduledStage *earlier, Barrier needed) {
    ScheduledStage soonest = *earlier;
    soonest.round += needed == BARRIER_GRID;
    soonest.phase = needed == BARRIER_GRID ? 0 : earlier->phase + 1;
    if (needed != BARRIER_NONE && compare_times(slot, &soonest) < 0) {
        slot->round = soonest.round;
        slot->phase = soonest.phase;
    }
}

static bool is_short_program(const Plan *plan, const Stage *stage) {
    return bundle_is_short_sum(plan, stage) ||
           (stage->kind == STAGE_TASK && stage->warp != ALL_WARPS &&
            plan->tasks.items[stage->task].primitive == PRIMITIVE_PROGRAM);
}

// If nothing needs a short program until after a triangular solve of one warp, another warp has
// time to do it meanwhile. It takes the last such solve, which leaves room for what it reads.
static void hide_program(const Plan *plan, ScheduledStage *slots, int count,
                         const Barrier *conflicts, int index) {
    ScheduledStage *program = &slots[index];
    if (!is_short_program(plan, &program->stage))
        return;
    for (const ScheduledStage *solve = slots; solve < slots + count; solve++) {
        bool fits = solve->stage.kind == STAGE_TASK && solve->stage.warp != ALL_WARPS &&
                    plan->tasks.items[solve->stage.task].primitive == PRIMITIVE_TRSM &&
                    solve->region == program->region && solve->round == program->round &&
                    solve->phase >= program->phase;
        for (int later = index + 1; fits && later < count; later++)
            fits = conflicts[later * count + index] == BARRIER_NONE ||
                   compare_times(solve, &slots[later]) < 0;
        if (fits) {
            program->phase = solve->phase;
            program->stage.warp = 0;
        }
    }
}

// Gives the stages in their new order. If the bundle closes a body, that last task does not branch
// within the kernel, and so is no boundary here.
static ScheduledStage *find_times(Arena *arena, const Plan *plan, const Bundle *bundle,
                                  const Barrier *conflicts) {
    int count = bundle->stages.count;
    ScheduledStage *slots = ARENA_NEW(arena, ScheduledStage, count);
    for (int i = 0, region = 0; i < count; i++) {
        Stage stage = bundle->stages.items[i];
        stage.warp = bundle_fits_warp(plan, &stage) ? 0 : ALL_WARPS;
        bool is_boundary = !stage_copies(&stage) &&
                           task_is_boundary(&plan->tasks.items[stage.task]) &&
                           stage.task < bundle->first + bundle->count - bundle->closes;
        slots[i] = (ScheduledStage){stage, i, is_boundary, region + is_boundary};
        region += 2 * is_boundary;
        for (int earlier = 0; earlier < i; earlier++)
            schedule_after(&slots[i], &slots[earlier], conflicts[i * count + earlier]);
    }
    for (int i = count - 1; i >= 0; i--)
        hide_program(plan, slots, count, conflicts, i);
    qsort(slots, (size_t)count, sizeof *slots, compare_slots);
    return slots;
}

// Whether a stage since the last grid barrier conflicts across blocks with one that may run next.
// After a boundary, any stage may run next.
static bool needs_grid_barrier(const ScheduledStage *slots, int count, const Barrier *conflicts,
                               int last_grid, int next) {
    bool any = slots[next].is_boundary;
    for (int later = any ? 0 : next;
         later < count && (any || compare_times(&slots[later], &slots[next]) == 0); later++)
        for (int earlier = last_grid; earlier < next; earlier++)
            if (conflicts[slots[earlier].index * count + slots[later].index] == BARRIER_GRID)
                return true;
    return false;
}

// Splits the grid barrier: a block signals its arrival before the stages that touch only its own
// shared memory, and waits after them.
static void arrive_early(Arena *arena, const Plan *plan, Bundle *bundle, Stage *grid_barrier) {
    Stage *earliest = NULL;
    for (Stage *stage = grid_barrier; stage > bundle->stages.items;) {
        stage--;
        if (stage->barrier == BARRIER_GRID || !bundle_is_private(arena, plan, bundle, stage))
            break;
        earliest = stage->barrier == BARRIER_BLOCK ? stage : earliest;
    }
    if (earliest)
        earliest->arrives = true;
}

void bundle_schedule(Arena *arena, const Plan *plan, Bundle *bundle) {
    int count = bundle->stages.count;
    const Barrier *conflicts = bundle_conflicts(arena, plan, bundle);
    const ScheduledStage *slots = find_times(arena, plan, bundle, conflicts);
    for (int i = 0, last_grid = 0, busy = 0; i < count; i++) {
        Stage stage = slots[i].stage;
        // A boundary ends with a barrier of its own.
        if (i > 0 && compare_times(&slots[i - 1], &slots[i]) != 0) {
            stage.barrier = needs_grid_barrier(slots, count, conflicts, last_grid, i) ? BARRIER_GRID
                            : slots[i - 1].is_boundary                                ? BARRIER_NONE
                                                       : BARRIER_BLOCK;
            last_grid = stage.barrier == BARRIER_GRID ? i : last_grid;
            busy = 0;
        }
        // Small block-wide stages leave the last warps idle, so those take the single-warp stages.
        if (stage.warp != ALL_WARPS)
            stage.warp = BUNDLE_WARPS - 1 - busy++ % BUNDLE_WARPS;
        bundle->stages.items[i] = stage;
        if (stage.barrier == BARRIER_GRID)
            arrive_early(arena, plan, bundle, &bundle->stages.items[i]);
    }
}
