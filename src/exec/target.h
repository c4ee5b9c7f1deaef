// Chooses the backend and the devices that a command will use.
#pragma once

#include "exec/backend.h"

typedef enum BackendChoice { BACKEND_AUTO, BACKEND_CUDA, BACKEND_CPU } BackendChoice;

// By BackendChoice, then NULL.
extern const char *const backend_names[];

typedef struct Target {
    const Backend *backend;
    int ordinal;
    Machine machine;
    bool for_want_of_gpu; // `auto` chose the CPU
} Target;

// `memory_limit` lowers what a plan may use; 0 leaves it.
Status target_choose(BackendChoice choice, int ordinal, int64_t memory_limit, Target *target,
                     Error *error);
