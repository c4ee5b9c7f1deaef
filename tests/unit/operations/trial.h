// One use of a case's formula, as a step of a job that holds all the trials of that case.
#pragma once

#include "../support.h"
#include "case.h"

// Two bits: whether an operand is stored in column order, and as a window of a larger array.
enum { LAYOUT_COLUMN = 1, LAYOUT_WINDOW = 2, LAYOUT_COUNT = 4 };

enum { NO_BATCH = -1, NO_OPERAND = -1 };

typedef struct Trial {
    const Case *row;
    int number; // within its job
    DType dtype;
    int options; // which combination of the formula's choices
    int64_t m, n, k, batch;
    bool ill_conditioned;
    int broadcast; // the operand whose batch axis is 1, or NO_OPERAND
    int layouts[CASE_MAX_OPERANDS];
    // Set by trial_write.
    Sample sample;
    Matrix *members[CASE_MAX_OPERANDS];
    int first_output;
} Trial;

typedef LIST(Trial) Trials;

// The sections of a job as it is written.
typedef struct Draft {
    Arena *arena;
    Text *inputs, *steps, *saved;
    LIST(InputSource) sources;
    int output_count;
} Draft;

// The number of combinations of a formula's choices.
int trial_option_count(const char *formula);

// Makes the trial's operands, and adds them and its step to the job.
void trial_write(Trial *trial, Draft *draft);

// Whether its results have the right types, shapes and values; if not, prints why. `outputs` holds
// the elements of the plan's outputs.
bool trial_passes(const Trial *trial, const Plan *plan, void *const *outputs);
