// lstsq of small matrices as one gels, which factors, solves and tests the rank in one pass.
#include "planner/algorithms/counts.h"
#include "planner/algorithms/lstsq/lstsq.h"
#include "planner/algorithms/qr/small.h"

// The fallback reads the matrices again, which a streamed job should not have to.
static bool applies(const Operation *operation, const Conditions *conditions) {
    const Shape *a = operation->operands[0];
    return qr_small_applies(operation, conditions) && qr_small_takes_sides(operation) &&
           conditions->block_bytes == 0 &&
           shape_columns(a) <= smaller(shape_rows(a), GELS_MAX_COLUMNS) &&
           geqr_tiling(operation).chunks == 1;
}

static void expand(Expansion *expansion) {
    const PrimitiveCall *call = expansion->call;
    PrimitiveCall gels = {.primitive = PRIMITIVE_GELS,
                          .operands = {call->operands[0], call->operands[1]},
                          .specs = {call->specs[LSTSQ_SOLUTION],
                                    call->specs[LSTSQ_FAULTS],
                                    {DTYPE_BOOL, call->specs[LSTSQ_FAULTS].shape}},
                          .result_count = GELS_RESULT_COUNT};
    expansion->subject = expansion->values[LSTSQ_SOLUTION] =
        build_primitive(expansion->graph, &gels);
    expansion->values[LSTSQ_FAULTS] = gels.results[GELS_FAULTS];
    lstsq_assume_full_rank(expansion);
}

static const Value *guard(Expansion *expansion) {
    const Node *gels = expansion->subject->source->node;
    return graph_result(expansion->graph, &gels->results[GELS_SETTLED], false);
}

const Algorithm lstsq_fused = {.name = "fused",
                               .primitive = PRIMITIVE_LSTSQ,
                               .applies = applies,
                               .is_fastest = always_fastest,
                               .price = lstsq_price,
                               .expand = expand,
                               .guard = guard,
                               .fallback = &lstsq_svd,
                               .guards_members = true};
