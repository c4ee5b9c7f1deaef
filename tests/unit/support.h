// What the unit tests share.
#pragma once

#include "exec/execution.h"
#include "planner/planner.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

// A job with a plan. Its inputs have `values`, or a `shape` and no file.
typedef struct Planned {
    const Job *job;
    Target target;
    Plan *plan;
} Planned;

// Fails the test if the job has an error. The text is not copied.
Planned support_plan_for(Arena *arena, BackendChoice backend, const char *text);
Planned support_plan(Arena *arena, const char *text); // for the CPU

// For the CPU, but with the bundles of a GPU that has these multiprocessors and this shared memory.
Planned support_plan_like(Arena *arena, const Machine *gpu, const char *text);

// For cmocka_unit_test_setup_teardown: the state is an Arena.
int support_open_arena(void **state);
int support_close_arena(void **state);
#define ARENA_TEST(test)                                                                           \
    cmocka_unit_test_setup_teardown(test, support_open_arena, support_close_arena)

// For a group's set-up and teardown: an empty folder as the cache of kernels.
extern char support_cache_folder[];
int support_open_cache(void **state);
int support_close_cache(void **state);

// A number below `bound` from a seeded sequence.
int support_random(uint64_t *state, int bound);

// Sleeps for up to a tenth of a millisecond, or not at all; which, follows from `seed`.
void support_delay(uint64_t seed);
