// One matrix goes to the BLAS routine of the same name. cuBLAS has batched forms of gemm and trsm
// only, so for a batch the others are masks around a gemm.
#include "ir/graph/blas.h"

static bool is_constant(const Value *value, double number) {
    Scalar constant;
    return value_constant(value, &constant) && scalar_is(constant, number);
}

static const Value *number_like(Graph *graph, const Value *model, int number) {
    return build_full(graph, &(Shape){0}, value_type(model), scalar_integer(number));
}

static const Value *is_zero(Graph *graph, const Value *scalar) {
    return build_equal(graph, scalar, build_integer(graph, 0));
}

const Value *blas_scale(Graph *graph, const Value *scalar, const Value *matrix) {
    if (is_constant(scalar, 1))
        return matrix;
    return build_zero_where(graph, is_zero(graph, scalar), build_multiply(graph, scalar, matrix));
}

static const Value *used_triangle(const Blas *blas, const Value *matrix) {
    return build_triangle_mask(blas->graph, matrix->shape, blas->settings.upper, 0);
}

static const Value *with_diagonal(Graph *graph, const Value *matrix, const Value *diagonal) {
    return build_where(graph, is_zero(graph, build_diagonal_numbers(graph, matrix->shape)),
                       diagonal, matrix);
}

// BLAS takes the diagonal of a Hermitian matrix to be real.
static const Value *settle_diagonal(const Blas *blas, const Value *matrix) {
    if (!blas->settings.hermitian)
        return matrix;
    return with_diagonal(blas->graph, matrix, build_real_part(blas->graph, matrix));
}

// The symmetric or Hermitian matrix that one triangle stands for.
static const Value *complete(const Blas *blas, const Value *matrix) {
    return settle_diagonal(
        blas, build_where(blas->graph, used_triangle(blas, matrix), matrix,
                          value_reflect(blas->graph, matrix, blas->settings.hermitian)));
}

static bool is_single(const Blas *blas) {
    return matrix_members(&blas->shape) == 1 && !value_is_empty(blas->a);
}

static const Value *call_routine(const Blas *blas, Primitive primitive) {
    Graph *graph = blas->graph;
    Shape batch = shape_leading(&blas->shape, 2);
    PrimitiveCall call = {.primitive = primitive,
                          .settings = blas->settings,
                          .specs = {{value_dtype(blas->a), blas->shape}},
                          .result_count = 1};
    const Value *matrices[] = {blas->a, blas->b, blas->c};
    int count = 0;
    for (size_t i = 0; i < COUNT_OF(matrices); i++)
        if (matrices[i])
            call.operands[count++] = value_broadcast_batch(graph, matrices[i], &batch);
    const Value *beta = blas->c ? blas->beta : number_like(graph, blas->beta, 0);
    if (value_constant(blas->alpha, &call.settings.alpha) &&
        value_constant(beta, &call.settings.beta)) {
        // lapipe's own kernels for a trsm take no alpha.
        bool is_plain = primitive == PRIMITIVE_TRSM && scalar_is(call.settings.alpha, 1);
        call.settings.scaling = is_plain ? SCALING_NONE : SCALING_CONSTANT;
    } else {
        call.settings.scaling = SCALING_COMPUTED;
        call.operands[count++] = blas->alpha;
        call.operands[count++] = beta;
    }
    const Value *result = build_primitive(graph, &call);
    if (blas->settings.hermitian && result->source->node->kind == NODE_PRIMITIVE)
        result->source->node->call->label = blas->name;
    return result;
}

// The libraries are not trusted to overlook NaN in C when a computed beta turns out to be zero.
static const Value *accumulate(Blas blas, Primitive primitive) {
    Graph *graph = blas.graph;
    if (is_constant(blas.beta, 0))
        blas.c = NULL;
    if (blas.c)
        blas.c = build_zero_where(graph, is_zero(graph, blas.beta), blas.c);
    return call_routine(&blas, primitive);
}

const Value *blas_gemm(const Blas *blas) {
    Graph *graph = blas->graph;
    if (blas->c && shape_columns(blas->a->shape) == 0)
        return value_broadcast(graph, blas_scale(graph, blas->beta, blas->c), &blas->shape);
    Blas general = *blas;
    general.settings = (Settings){.normwise = blas->settings.normwise};
    return accumulate(general, PRIMITIVE_GEMM);
}

const Value *blas_geam(const Blas *blas) {
    Graph *graph = blas->graph;
    return build_add(graph, blas_scale(graph, blas->alpha, blas->a),
                     blas_scale(graph, blas->beta, blas->b));
}

// With the full matrix `square` in place of A, on its side.
static const Value *multiply_in_full(Blas blas, const Value *square) {
    blas.a = blas.settings.right ? blas.b : square;
    blas.b = blas.settings.right ? square : blas.b;
    return blas_gemm(&blas);
}

const Value *blas_symm_by_gemm(const Blas *blas) {
    return multiply_in_full(*blas, complete(blas, blas->a));
}

const Value *blas_symm(const Blas *blas) {
    return is_single(blas) ? accumulate(*blas, PRIMITIVE_SYMM) : blas_symm_by_gemm(blas);
}

static const Value *update_single(Blas blas) {
    Graph *graph = blas.graph;
    Primitive primitive = blas.b ? PRIMITIVE_SYR2K : PRIMITIVE_SYRK;
    if (!blas.c)
        return complete(&blas, call_routine(&blas, primitive));
    Scalar beta;
    if (!value_constant(blas.beta, &beta) || scalar_is(beta, 0)) {
        const Value *ignored =
            build_and(graph, is_zero(graph, blas.beta), used_triangle(&blas, blas.c));
        blas.c = build_zero_where(graph, ignored, blas.c);
    }
    return call_routine(&blas, primitive);
}

const Value *blas_update(const Blas *blas) {
    return is_single(blas) ? update_single(*blas) : blas_update_by_gemm(blas);
}

const Value *blas_update_by_gemm(const Blas *blas) {
    Graph *graph = blas->graph;
    Type type = value_type(blas->a);
    Blas product = *blas;
    product.b = value_reflect(blas->graph, blas->b ? blas->b : blas->a, blas->settings.hermitian);
    product.c = NULL;
    product.alpha = build_cast(graph, blas->alpha, type);
    product.beta = number_like(graph, blas->a, 0);
    const Value *sum = blas_gemm(&product);
    if (blas->b)
        sum = build_add(graph, sum, value_reflect(blas->graph, sum, blas->settings.hermitian));
    if (!blas->c)
        return blas->b ? sum : complete(blas, sum);
    const Value *scaled = blas_scale(graph, blas->beta, settle_diagonal(blas, blas->c));
    sum = settle_diagonal(blas, build_add(graph, sum, scaled));
    return build_where(graph, used_triangle(blas, sum), sum, blas->c);
}

// B is overwritten, so it is most often copied first, and a computed alpha rides on that copy.
static const Value *call_triangular(Blas blas, Primitive primitive) {
    Scalar alpha;
    if (!value_constant(blas.alpha, &alpha)) {
        blas.b = blas_scale(blas.graph, blas.alpha, blas.b);
        blas.alpha = number_like(blas.graph, blas.alpha, 1);
    }
    return call_routine(&blas, primitive);
}

const Value *blas_trmm(const Blas *blas) {
    Graph *graph = blas->graph;
    if (is_single(blas))
        return call_triangular(*blas, PRIMITIVE_TRMM);
    const Value *full = build_zero_unless(graph, used_triangle(blas, blas->a), blas->a);
    return multiply_in_full(
        *blas, blas->settings.unit ? with_diagonal(graph, full, build_integer(graph, 1)) : full);
}

const Value *blas_trsm(const Blas *blas) {
    return call_triangular(*blas, PRIMITIVE_TRSM);
}
