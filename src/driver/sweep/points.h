// The points of a sweep: every combination of its keys' values, numbered from 0 with the last key
// fastest. A job without a sweep has one point.
#pragma once

#include "parser/job.h"

enum { NO_POINT = -1 };

typedef struct Points {
    const Job *job;
    int count;
    bool are_named; // there is a sweep, and nothing is wrong with its values
    bool are_too_many;
    int sizes[SWEEP_MAX_KEYS], strides[SWEEP_MAX_KEYS];
} Points;

// Works out the values of the keys that have formulas. After an error there is one point.
Points points_of(Job *job, Diagnostics *diagnostics);

// For job_parse: stops the parser early if the sweep has too many points.
bool points_precheck(Job *job, Diagnostics *diagnostics);

// formula.c: sets the count and the numbers of a key that has a formula, such as
// logspace(-3, 1, 50), or reports why not. False if it has too many values.
bool formula_evaluate(const Job *job, SweepKey *key, Diagnostics *diagnostics);

// The index of a key's value at a point.
static inline int points_value(const Points *points, int point, int key) {
    return point / points->strides[key] % points->sizes[key];
}

// The combinations of some keys alone are numbered in the same way: how many there are, which one
// a point has, and the first point that has one.
int points_combinations(const Points *points, Keys keys);
int points_combination_at(const Points *points, Keys keys, int point);
int points_first_with(const Points *points, Keys keys, int combination);

// The level of the slowest key that differs between two points; 0 if the first is NO_POINT.
int points_changed_level(const Points *points, int from, int to);

const char *points_key_name(const Points *points, int key);

// A key's value as typed, or as its formula gives it.
const char *points_text(Arena *arena, const Points *points, int point, int key);

// "3 (run = a, lambda = 0.1)"
const char *points_name(Arena *arena, const Points *points, int point);

// Puts "at point 3 (...): " before the message, if points are named.
void points_add_context(Arena *arena, const Points *points, int point, Error *error);

// The job with the point's params. Its inputs' paths are not brought up to date.
Job *points_job(Arena *arena, const Points *points, int point, Keys variables);

static inline bool keys_have(Keys keys, int key) {
    return (keys >> key) & 1U;
}
