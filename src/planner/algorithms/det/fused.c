// det and slogdet of a batch as one gedet, which reads each matrix once and stores no factors.
#include "ir/gesv.h"
#include "planner/algorithms/batches.h"
#include "planner/algorithms/expansion.h"

// The fallback needs the matrices to be kept, as that of det_lu does.
static bool applies(const Operation *operation, const Conditions *conditions) {
    return batch_has_kernel(operation, conditions) && det_lu.is_fastest(operation);
}

static void expand(Expansion *expansion) {
    Graph *graph = expansion->graph;
    PrimitiveCall gedet = *expansion->call;
    gedet.primitive = PRIMITIVE_GEDET;
    gedet.specs[DET_SIGN].dtype = value_dtype(gedet.operands[0]);
    expansion->subject = build_primitive(graph, &gedet);
    expansion->values[DET_SIGN] = build_widened(graph, gedet.results[DET_SIGN]);
    expansion->values[DET_LOG] = gedet.results[DET_LOG];
    expansion->values[DET_EXPONENT] = gedet.results[DET_EXPONENT];
    expansion->values[DET_FINITE] = gedet.results[GEDET_MODERATE];
}

// A matrix that passes is finite.
static const Value *guard(Expansion *expansion) {
    return expansion->values[DET_FINITE];
}

static Price price(const Operation *operation, const Conditions *conditions) {
    return det_lu.price(operation, conditions);
}

const Algorithm det_fused = {.name = "fused",
                             .primitive = PRIMITIVE_DET,
                             .applies = applies,
                             .is_fastest = batch_needs_launch,
                             .price = price,
                             .expand = expand,
                             .guard = guard,
                             .fallback = &det_scaled_lu};

const Algorithm gedet_small = SMALL_LEAF(PRIMITIVE_GEDET);
const Algorithm gedet_blocked = BLOCKED_LEAF(PRIMITIVE_GEDET);
