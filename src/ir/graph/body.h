// A body is work that runs while a condition holds: again and again for a loop, and at most once
// for a side of a conditional.
//
// Values enter and leave it through carries, its loop-carried variables. A carry has a start; each
// iteration replaces it by its next value; and its final is what it holds at the end, which is the
// start if the body never ran. The first carry is the condition, and a loop's second is the
// iteration's number.
#pragma once

#include "ir/graph/graph.h"

enum { CARRY_CONDITION, CARRY_ITERATION };

// A final's operands.
enum { FINAL_NEXT, FINAL_CARRY };

typedef struct Body {
    const Origin *origin;
    struct Body *written_in;
    Varies bit;         // a loop's own; 0 for a side of a conditional
    int64_t iterations; // a loop's maximum, or its usual count in an algorithm that
                        // has none; for a branch 1, or 0 if it is a fallback
    bool is_counted;    // a loop that nothing ends before its maximum
    bool is_ping_pong;  // each of its iterations is two of the job's
    bool is_ordinary;   // a fallback that is a usual step of its method, and is not reported
    Nodes carries;
    struct Body *other_side; // for the second side of a conditional, the first
    // Set by pass_nest.
    bool holds_bodies; // in the job's text, before any code motion
    struct Body *parent;
    int depth; // 1 if it has no parent
    int index; // among the graph's bodies
} Body;

// Makes a body of the current origin, in which what follows is written. It has no carry yet.
Body *body_open(Graph *graph, bool repeats, int64_t iterations);

// A carry like `model`, which is not empty. It starts as that if `has_start`, and unset if not.
const Value *body_add_carry(Graph *graph, Body *body, const Value *model, bool has_start);

// Every carry of a loop needs a name. It is not copied.
void body_name_carry(Graph *graph, const Value *carry, const char *name);

// Both of those, for a carry that has a start.
const Value *body_add_named_carry(Graph *graph, Body *loop, const Value *start, const char *name);

// Gives a carry the value that it has after an iteration, of its own type and shape. The result is
// its final, which may be used once the body is closed.
const Value *body_set_next(Graph *graph, const Value *carry, const Value *next);

// Call it when every carry has its next value.
void body_close(Graph *graph, Body *body);

// Works out which outer loops the body's finals depend on, and the level at which it runs.
void body_summarise(Body *body);

// The innermost body that holds both, once they are placed; NULL stands for the job.
Body *body_common(Body *a, Body *b);

static inline int body_depth(const Body *body) {
    return body ? body->depth : 0;
}

// Where a node's result may be used: a carry's within its body, and a final's around that.
static inline Body *node_result_body(const Node *node) {
    return node->kind == NODE_CARRY   ? node->owner
           : node->kind == NODE_FINAL ? node->owner->parent
                                      : node->body;
}

static inline bool body_repeats(const Body *body) {
    return body->bit != 0;
}

static inline bool body_is_fallback(const Body *body) {
    return !body_repeats(body) && body->iterations == 0;
}

// The number of built-in carries: the condition, and a loop's iteration.
static inline int body_own_carries(const Body *body) {
    return body_repeats(body) ? 2 : 1;
}

static inline Node *body_condition(const Body *body) {
    return body->carries.items[CARRY_CONDITION];
}

// The final of the condition represents all the finals of its body. Other nodes represent
// themselves.
static inline Node *node_leader(Node *node) {
    return node->kind == NODE_FINAL ? body_condition(node->owner)->partner : node;
}

static inline const Value *carry_next(const Node *carry) {
    return carry->partner->operands.items[FINAL_NEXT];
}
