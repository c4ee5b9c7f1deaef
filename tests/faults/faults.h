// Counts the calls of one kind that a run makes, and strikes at the Nth.
#pragma once

#include <stdbool.h>

typedef enum CallKind { CALL_ALLOCATION, CALL_FILE, CALL_BACKEND } CallKind;

// Goes before each call. True if the call is to fail; it may also stop or kill the process.
bool faults_strike(CallKind kind, const char *name);

// What the run has yet to give back.
int allocations_held(void);
int threads_held(void);

// Declares the two names that the linker's --wrap gives a function, and begins the wrapper.
#define WRAP(type, name, parameters)                                                               \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters
