// Random vectors, by which guards and checks judge a matrix in O(n^2).
#pragma once

#include "ir/graph/arrays.h"

// Random columns Z, the same in every run, for which norm(M @ Z) estimates the Frobenius norm of
// any M. They have the matrix's type and batch axes, and a row for each of its columns.
// `scales` multiplies their transpose, or is NULL.
const Value *probes_build(Graph *graph, const Value *matrix, const Value *scales);

// Any number of such vectors, as weak rows; the identity if there are to be `length` or more.
const Value *probes_rows(Graph *graph, int64_t count, int64_t length);

// Shows the library calls among the graph's nodes from that position on as "probe" in a plan, to
// tell them from those that the job asks for.
void probes_label_calls(Graph *graph, int first_node);
