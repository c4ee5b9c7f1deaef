// Runs a graph of actions on threads, each as soon as it is ready. It knows nothing of plans.
//
// Each kind of resource has a work queue with a fixed number of workers. An action belongs to one
// queue and has pieces, which the queue's workers share. Of the ready actions, the earliest added
// goes first.
#pragma once

#include "base/arena.h"
#include "base/sort.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { NO_ACTION = -1 };

typedef struct ActionPiece {
    int subject; // the action's
    int64_t index;
    const atomic_bool *failed; // set once anything has failed, so that a long piece can stop
    // What a boundary decides; see schedule_enclose. Any other action of one piece that sets it is
    // run again.
    bool *enters;
} ActionPiece;

typedef struct Action {
    int queue;
    int subject;
    int64_t pieces; // one at least
    // NULL for an action that only orders others.
    Status (*run)(void *context, const ActionPiece *piece, Error *error);
    // Optional: runs once, after the last piece.
    Status (*finish)(void *context, int subject, Error *error);
    void *context; // for its three functions
    double weight; // its share of the progress, each time that it runs
    double reruns; // how many more times than once it may
    // Optional, for what waits for something outside the schedule, and holds no worker meanwhile.
    // It is asked under the schedule's lock when the action is otherwise ready, and again after
    // each schedule_recheck.
    bool (*is_due)(void *context, int subject);
} Action;

typedef struct Schedule Schedule;

// Called now and then on the thread that runs the schedule, with the share done and what is
// going on, which may be empty.
typedef struct Progress {
    void (*show)(void *context, double share, const char *detail);
    void *context;
    const atomic_bool *stop; // optional: as often, it is looked at, and fails the run if it is set
} Progress;

Schedule *schedule_new(Arena *arena, const int *queue_widths, int queue_count);

// Before the run, lets a queue have at least so many threads.
void schedule_widen(Schedule *schedule, int queue, int width);
int schedule_add(Schedule *schedule, Action action);

// Makes `later` wait for `earlier`, which may be NO_ACTION. In a body it must have been added
// first.
void schedule_order(Schedule *schedule, int earlier, int later);

// Makes two actions of one piece the boundaries of a body. Those after `first`, up to and with
// `last`, run if `first` enters, and again each time that `last` does. They must all follow `first`
// and precede `last`, and be ordered with no other action outside.
void schedule_enclose(Schedule *schedule, int first, int last);

// Once all actions are added: gives them priorities at random, in place of the order of adding.
void schedule_shuffle(Schedule *schedule, uint64_t seed);

// Holds actions back, for a checkpoint.
typedef struct Gate {
    // Is asked, under the schedule's lock, before each action outside a body, and so before each
    // iteration of an outermost one.
    bool (*admits)(void *context, int action);
    void *context;
    // After a refusal no further piece starts outside a body, and the run returns when the rest has
    // ended. Otherwise the run goes on, and what is refused waits for schedule_reopen.
    bool suspends;
} Gate;

void schedule_gate(Schedule *schedule, Gate gate);
bool schedule_is_suspended(const Schedule *schedule);
void schedule_reopen(Schedule *schedule); // from any thread

// For the last boundary of a body, whether all its iterations are.
bool schedule_is_done(const Schedule *schedule, int action);

// How many actions of a queue can run at once.
int schedule_concurrency(const Schedule *schedule, int queue);

// Is told of each action as it completes, under the schedule's lock, until anything has failed.
typedef Status (*ActionObserver)(void *context, int action, bool enters, Error *error);
void schedule_observe(Schedule *schedule, ActionObserver observer, void *context);

// Any thread may call these, whether or not the schedule is running. The second fails the run.
void schedule_recheck(Schedule *schedule, int action);
void schedule_interrupt(Schedule *schedule);
const atomic_bool *schedule_failed(const Schedule *schedule); // what each piece is given
Error schedule_error(Schedule *schedule);                     // once it has failed

int schedule_action_count(const Schedule *schedule);
double schedule_total_weight(const Schedule *schedule);

// After a run: when an action first began, and the time of all its runs.
Interval schedule_interval(const Schedule *schedule, int action);

// Runs every action, or stops at the first failure; no thread outlives it. If it was suspended,
// another call goes on.
Status schedule_run(Schedule *schedule, Progress progress, Error *error);

// The same on the caller's thread alone, one action after another.
Status schedule_run_serially(Schedule *schedule, Error *error);
