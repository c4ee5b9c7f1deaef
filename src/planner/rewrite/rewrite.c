#include "planner/rewrite/rewriter.h"

static void (*const stages[])(Rewriter *rewriter) = {
    rewrite_share,    // first, so that the others can tell equal values by their nodes
    rewrite_inverses, // before the products, which take the inverses as factors
    rewrite_cholesky, // while the products still show that a matrix is positive definite
    rewrite_sums,         rewrite_parts, rewrite_products, rewrite_diagonal_sums, rewrite_share,
    rewrite_small_solves, // last, when it is known what else needs the factors
};

Status pass_rewrite(Planning *planning, Error *error) {
    (void)error;
    if (planning->as_written)
        return STATUS_OK;
    Graph *graph = planning->graph;
    Rewriter rewriter = {planning, graph, &planning->plan->machine, .changed = true};
    graph->level = 0;
    graph->body = NULL;
    cost_count_passes(&rewriter);
    rewriter_settle(&rewriter);
    for (size_t i = 0; i < COUNT_OF(stages); i++) {
        stages[i](&rewriter);
        rewriter_settle(&rewriter);
    }
    return STATUS_OK;
}
