// From a parsed job to a graph.
#pragma once

#include "ir/graph/graph.h"
#include "ir/pattern.h"
#include "parser/job.h"

// What an input's file says of it.
typedef struct InputHeader {
    bool found;
    DType dtype;
    Shape shape;        // as stored
    Order order;        // as the file marks it; row if it does not
    DType stored_dtype; // counts only if it is narrow
    Shape chunk;        // if its chunks can only be read whole; otherwise of rank 0
    bool is_text;
    // Reads a box of the stored array, in row-major order. Only the count of a mask needs this.
    Status (*read)(const void *dataset, const Box *box, void *elements, Error *error);
    const void *dataset;
    const SparseHeader *sparse; // or NULL
} InputHeader;

// Resolves names and infers every shape and type, reporting all errors that it finds. There is one
// header for each input. The graph lives in the diagnostics' arena, and can be planned only if they
// hold no error.
Graph *frontend_build_graph(const Job *job, const InputHeader *headers, Diagnostics *diagnostics);

// The graph as it was before any pass changed it, built again in `arena` without diagnostics. Few
// jobs need this, whereas keeping a copy would add a tenth or more to the memory of every long job.
Graph *frontend_rebuild_graph(Arena *arena, const Graph *graph);

// The same with some of its unrollable loops unrolled, as they also are in what is rebuilt from
// that. NULL if this has errors.
Graph *frontend_unroll_graph(Arena *arena, const Graph *graph, UnrollableLoops loops);
