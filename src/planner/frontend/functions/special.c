// The special functions, as in scipy.special.
#include "planner/frontend/functions/ops.h"

static const Value *build_chdtrc(Call *call) {
    Graph *graph = call->graph;
    const Value *halves[2];
    for (int i = 0; i < 2; i++)
        halves[i] = build_divide(graph, call->arguments[i].value, build_integer(graph, 2));
    return ops_elementwise(graph, "chdtrc", SCALAR_GAMMAINCC, halves);
}

static const Value *build_expit(Call *call) {
    Graph *graph = call->graph;
    const Value *x = call->arguments[0].value;
    if (!ops_require_real(call, x))
        return NULL;
    const Value *one = build_integer(graph, 1);
    const Value *odds =
        build_unary(graph, SCALAR_EXP, build_negate(graph, build_inexact(graph, x)));
    return value_inherit_column(graph, build_divide(graph, one, build_add(graph, one, odds)), x);
}

const Function special_functions[] = {
    UNARY("gamma", SCALAR_GAMMA, "The gamma function; NaN at the negative integers."),
    OPERATION("gammainc", SCALAR_GAMMAINC, "The regularised lower incomplete gamma function.",
              ARRAY("a"), ARRAY("x")),
    OPERATION("gammaincc", SCALAR_GAMMAINCC, "1 - gammainc(a, x), accurate for large x.",
              ARRAY("a"), ARRAY("x")),
    OPERATION("betainc", SCALAR_BETAINC, "The regularised incomplete beta function.", ARRAY("a"),
              ARRAY("b"), ARRAY("x")),
    UNARY("ndtr", SCALAR_NDTR, "The probability that a standard normal variable is below x."),
    OPERATION("ndtri", SCALAR_NDTRI, "The inverse of ndtr.", ARRAY("p")),
    UNARY("log_ndtr", SCALAR_LOG_NDTR, "log(ndtr(x)), accurate in both tails."),
    OPERATION("stdtr", SCALAR_STDTR,
              "The probability that Student's t with df degrees of freedom is below t.",
              ARRAY("df"), ARRAY("t")),
    {.name = "chdtrc",
     .help = "The probability that chi-square with df degrees of freedom is above x.",
     .parameters = {ARRAY("df"), ARRAY("x")},
     .build = build_chdtrc},
    {.name = "expit",
     .help = "The logistic function 1 / (1 + exp(-x)).",
     .parameters = {ARRAY("x")},
     .build = build_expit},
    UNARY("j0", SCALAR_J0, "The Bessel function of the first kind and order 0."),
    UNARY("j1", SCALAR_J1, "The Bessel function of the first kind and order 1."),
    UNARY("y0", SCALAR_Y0, "The Bessel function of the second kind and order 0."),
    UNARY("y1", SCALAR_Y1, "The Bessel function of the second kind and order 1."),
    UNARY("i0", SCALAR_I0, "The modified Bessel function of the first kind and order 0."),
    UNARY("i1", SCALAR_I1, "The modified Bessel function of the first kind and order 1."),
    OPERATION("kv", SCALAR_KV, "The modified Bessel function of the second kind and real order v.",
              ARRAY("v"), ARRAY("x")),
    {0},
};
