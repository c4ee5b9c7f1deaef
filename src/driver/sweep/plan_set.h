// The plans of all of a job's variants, for one machine. Each is made once before the run, so that
// what does not fit is refused early. Only the first is kept; the run makes the others again.
#pragma once

#include "driver/sweep/analysis.h"
#include "exec/reservation.h"
#include "ir/plan.h"

// What each level of a plan does and costs, in a few numbers that can be kept for every plan.

typedef struct Level {
    // Of its tasks, their memory, and which of their results a higher level reads. Two plans that
    // agree in the digests of their first levels leave the same values in the same places there.
    uint64_t digest;
    double read_seconds, compute_seconds, write_seconds, flops;
    // From its first task to its last, on all devices, without reads and writes.
    double span_seconds;
} Level;

// Fills `count` levels, which must be all that the plan has.
void levels_summarise(Arena *scratch, const Plan *plan, Level *levels, int count);

typedef LIST(PrefetchBuffer) PrefetchBuffers;

// Consecutive points.
typedef struct PointRange {
    int first, count;
} PointRange;

typedef LIST(PointRange) PointRanges;

typedef struct PlanSet {
    SweepAnalysis *analysis;
    Machine machine;
    PlanOptions options;
    PointRange whole; // all the points, or those of the job's shard
    const Plan *first;
    int level_count;
    Level *levels;                     // by variant, then level
    PrefetchBuffers *prefetch_buffers; // by variant
    Reservation reservation;           // the memory that holds any of the plans
    int64_t prefetch_buffer_bytes;     // 0 if no file is swept
    bool prefetches;                   // the prefetch buffers fit in memory
    // Just `whole`, or one range for each device. In that case the plans and the reservation are
    // for one device, and each device runs them by itself.
    PointRanges partitions;
} PlanSet;

Status plan_set_new(Arena *arena, SweepAnalysis *analysis, const Machine *machine,
                    PlanOptions options, PlanSet **made, Error *error);

// partition.c: as plan_set_new, but gives each device its own range of points and a single-device
// plan, if that is predicted to be faster than splitting every point over all devices.
Status partition_and_plan(Arena *arena, SweepAnalysis *analysis, const Machine *machine,
                          PlanOptions options, PlanSet **made, Error *error);

// A variant's plan, which lasts at least as long as `arena`.
Status plan_set_replan(const PlanSet *plans, int variant, Arena *arena, const Plan **plan,
                       Error *error);

// How many of their first levels the plans of two variants have in common.
int plan_set_common_levels(const PlanSet *plans, int variant, int other);

// The lowest level that runs at a point after another, which may be NO_POINT.
int plan_set_start_level(const PlanSet *plans, int from, int to);

static inline bool plan_set_is_partitioned(const PlanSet *plans) {
    return plans->partitions.count > 1;
}

// The plans use the first so many of the target's devices.
static inline int plan_set_device_count(const PlanSet *plans) {
    return plan_set_is_partitioned(plans) ? plans->partitions.count
                                          : plans->reservation.device_count;
}

// The index in the reservation of one of those devices.
static inline int plan_set_reservation_device(const PlanSet *plans, int device) {
    return plan_set_is_partitioned(plans) ? 0 : device;
}

// The predicted time of a point that follows the one before it.
double plan_set_point_seconds(const PlanSet *plans, int point);

typedef struct SweepPrediction {
    double seconds, compute_seconds, flops;
    bool runs_level_zero_once; // the tasks of level 0 run only once in each partition
} SweepPrediction;

// Predicts the run of all the points in `whole`.
SweepPrediction plan_set_predict(const PlanSet *plans);
