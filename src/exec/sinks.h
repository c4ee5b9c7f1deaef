// What becomes of saved values: they are stored, or compared with what was stored.
#pragma once

#include "exec/execution.h"
#include "io/output/shared_result.h"

#include <pthread.h>

// What has been seen of one output, at one point.
typedef struct Tally {
    int64_t not_finite;   // NaN and Inf, on storing
    bool differs;         // in any bit, on comparing
    long double distance; // the sums of squares of the differences, and of the values compared
    long double size;
} Tally;

typedef enum RunPurpose {
    PURPOSE_STORE,     // they are written to the file, which is created first
    PURPOSE_REPRODUCE, // they are compared with the file, bit for bit
    PURPOSE_MEASURE,   // their distance from the file is measured too, which is much slower
    PURPOSE_FOLLOW,    // the leading rank has the file, and they never reach this one's sink
} RunPurpose;

typedef struct Collector {
    const Plan *plan;
    ResultFile *file;
    RunPurpose purpose;
    int64_t spare_bytes;        // for the record, in a file that it creates
    const SharedResult *shared; // if other ranks store into the file too; the caller sets it
    Sink sink;
    bool created;
    int point;
    Tally *tallies; // by output
    pthread_mutex_t lock;
} Collector;

Collector *collector_new(Arena *arena, const Plan *plan, ResultFile *file, RunPurpose purpose,
                         int64_t spare_bytes);

// What follows belongs to this point of a sweep, and is tallied afresh.
void collector_begin_point(Collector *collector, int point);

// The parts of storing, for a rank that writes to the shared file and for the one that tallies.
ResultPlace collector_place(const Collector *collector, const Task *write, int64_t offset);
int64_t collector_count_not_finite(const Collector *collector, int output, const void *bytes,
                                   int64_t length);
void collector_add_not_finite(Collector *collector, int output, int64_t count);

// Gives the collector's sink NaN, or 0 where the type has none, in place of all that it has taken
// at this point.
Status collector_fail_point(Collector *collector, Error *error);

// The norm of the differences over the norm of the values compared; infinite if NaN or Inf differ.
double tally_relative_difference(const Tally *tally);
