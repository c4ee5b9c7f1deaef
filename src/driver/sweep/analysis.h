// Checks a job at all its points, and finds which of them can share a plan.
//
// A swept number is a variable where it can be: the run reads it, so one plan serves all its
// values. The other swept params are fixed in the plan. Points that agree in those, and in their
// inputs' shapes, types and orders, are one variant of the job.
#pragma once

#include "driver/sweep/points.h"
#include "io/input/dataset.h"
#include "planner/planner.h"

// input_files.c: the datasets that a job reads at each of its points.
typedef struct InputFiles {
    const Points *points;
    const Dataset ***datasets; // by input, then by the combination of the keys in its path
    NeededFiles needed;        // by any of the datasets
} InputFiles;

// Reads the header of each distinct dataset once. With `may_be_missing`, a missing file is only a
// warning if its input declares a shape.
InputFiles input_files_describe(const Points *points, bool may_be_missing,
                                Diagnostics *diagnostics);

// The dataset of an input at a point. NULL if the job holds the values itself, and after an error.
const Dataset *input_files_at(const InputFiles *files, int point, int input);

// What the planner needs to know of each input at a point.
InputHeader *input_files_headers(Arena *arena, const InputFiles *files, int point);

typedef struct Variant {
    int first_point, point_count;
} Variant;

typedef struct SweepAnalysis {
    const Source *source;
    Points points;
    InputFiles files;
    Keys variables;
    Keys fixed;    // the keys that expressions use, other than the variables
    Keys deciding; // the fixed keys and those in input paths, which select the variant
    LIST(Variant) variants;
    int *variant_of;    // by the combination of the deciding keys
    Graph *first_graph; // of the first variant; NULL after analysis_take_graph
} SweepAnalysis;

// The job may be planned if the diagnostics then hold no error. See input_files_describe for the
// flag.
SweepAnalysis *analyse_job(Job *job, bool may_be_missing, Diagnostics *diagnostics);

int analysis_variant_at(const SweepAnalysis *analysis, int point);

// A graph of the variant, which the caller may change. It lasts at least as long as `arena`.
Graph *analysis_take_graph(SweepAnalysis *analysis, int variant, Arena *arena);
