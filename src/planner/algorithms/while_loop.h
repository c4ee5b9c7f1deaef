// A loop within an algorithm. The caller adds its own carries to `body`.
#pragma once

#include "ir/graph/body.h"

typedef struct WhileLoop {
    Body *body;
    const Value *condition;
    const Value *iteration, *next_iteration; // counted from 0
} WhileLoop;

// What is built next is in a loop that runs if `enters`. `iterations` is as in Body.
WhileLoop while_loop_open(Graph *graph, const Value *enters, int64_t iterations);

// Call it when the caller's carries have their next values.
void while_loop_close(Graph *graph, const WhileLoop *loop, const Value *goes_on);
