// The datasets of a job's result, with their labels.
#pragma once

#include "driver/sweep/analysis.h"
#include "io/output/labels.h"

// One for each saved value. The analysis must have found no error, and still have its first graph.
// Reads the attributes and the text of the inputs that are saved as they are.
ResultDatasets saved_datasets(const SweepAnalysis *analysis, Diagnostics *diagnostics);
