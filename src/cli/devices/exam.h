// `lapipe devices --test`: the state that its checks share.
#pragma once

#include "exec/target.h"

// The lowest of several measurements; 0 while there is none.
typedef struct Rates {
    double flops, memory, host, direct, staged;
} Rates;

typedef struct Exam {
    Arena *scratch; // emptied after each trial, which frees the devices' memory
    const Target *target;
    int64_t side;   // of the matrices in the trials
    double started; // when the process did
    Rates rates;
    bool lacks_direct_route;                    // for some pair
    double start_seconds, device_start_seconds; // 0 until they are measured
    int checks, failures;
} Exam;

// Each runs one check and appends what it found to `findings`. A wrong result is an error.

// A product against its known answer.
Status exam_device(Exam *exam, int device, Label *findings, Error *error);

// A copy, straight from device to device or staged through the host.
Status exam_copy(Exam *exam, int from, int to, bool direct, Label *findings, Error *error);

// A job that is split over all the devices, against the same job on the first.
Status exam_split_job(Exam *exam, Label *findings, Error *error);

// Runs them all, reports on standard error, and prints the machine that it measured.
Status exam_run(Arena *arena, const Target *target, double started, Error *error);
