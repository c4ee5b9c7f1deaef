#include "planner/frontend/functions/factors.h"

#include "ir/graph/meaning.h"
#include "planner/frontend/functions/triangles.h"

const char *const ops_on_fail_words[] = {"error", "nan", "ignore", NULL};
const char *const ops_trans_words[] = {"N", "T", "C", NULL};

const CallSite *call_site_of(const Call *call) {
    return ARENA_MAKE(call->graph->arena, CallSite, call->function->name,
                      (OnFail)call_argument(call, "on_fail")->word, call->graph->span,
                      call->graph->body);
}

Factors ops_factor_lu(const Call *call, const Value *matrix) {
    Graph *graph = call->graph;
    // Made first, so that the factorisation is the matrix's last user and may overwrite it.
    const Value *faults = faults_unless_finite(graph, matrix, NULL);
    Factors factors = build_lu(graph, matrix);
    factors.site = call_site_of(call);
    factors.failed = faults_check_factors(graph, &factors, faults);
    return factors;
}

Factors ops_factor_cholesky(const Call *call, const Value *matrix) {
    Graph *graph = call->graph;
    FilledTriangle filled = ops_find_filled_triangle(call, matrix, true);
    const Value *lower = ops_take_filled(graph, &filled, matrix, value_adjoint(graph, matrix));
    const Value *faults = filled.faults;
    if (!faults)
        faults =
            faults_unless_finite(graph, lower, build_triangle_mask(graph, matrix->shape, false, 0));
    else if (filled.is_own_precision && !value_is_constant(lower))
        meaning_record(graph, lower, (Meaning){MEANING_FILLED_TRIANGLE, .matrix = matrix});
    Factors factors = build_cholesky_factor(graph, lower);
    factors.compares_triangles = filled.faults;
    factors.site = call_site_of(call);
    factors.failed = faults_check_factors(graph, &factors, faults);
    return factors;
}
