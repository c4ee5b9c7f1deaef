// The mean first, and then the distances from it. The sum of squares less the squared sum would
// cancel.
#include "planner/algorithms/variance/variance.h"

#include <math.h>

static const Value *distance(Graph *graph, const Value *a, const Value *b) {
    return build_abs(graph, build_subtract(graph, a, b));
}

// The deviation is a norm, which is in range even where the variance is not. So is a quarter of any
// distance.
static void expand(Expansion *expansion) {
    Graph *graph = expansion->graph;
    Variance variance = variance_of_call(expansion->call);
    const Value *x = variance.x;
    const Value *mean = build_mean(graph, x, variance.axes);
    if (variance.is_deviation) {
        x = build_multiply(graph, x, build_real(graph, 0.25));
        mean = build_multiply(graph, mean, build_real(graph, 0.25));
    }
    expansion->subject = expansion->values[0] = build_scaled_quotient(
        graph, expansion->call->settings.reduction,
        distance(graph, x, value_add_axes(graph, mean, variance.axes)), variance.axes,
        build_real(graph, variance.is_deviation ? sqrt(variance.freedom) / 4 : variance.freedom));
}

// A row program keeps a short row in registers between the two.
static Price price(const Operation *operation, const Conditions *conditions) {
    enum { LONGEST_HELD = 2048 };
    int64_t length = shape_count(operation->operands[0]) / shape_count(operation->result);
    bool is_held = conditions->machine->multiprocessors > 0 && length <= LONGEST_HELD;
    return variance_price(operation, conditions, is_held ? 1 : 2, 0);
}

const Algorithm variance_two_pass = {
    .name = "two_pass", .primitive = PRIMITIVE_VARIANCE, .price = price, .expand = expand};
