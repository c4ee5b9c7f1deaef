// Householder QR by panels that are factored by CholeskyQR2; see ir/geqrt.h and
// planner/algorithms/qr/reconstructed.c.
#include "exec/cuda/libraries/calls.h"

#include "ir/geqrt.h"
#include "reflectors.h"
#include "tile_solves.h"

enum { SMALL_LEADING = 2 * GEQRT_WIDTH };

typedef struct PanelQr {
    Enqueue *call;
    Matrix matrix, t;
    int64_t reflectors;
    Matrix v, bands[2];
    Matrix small[GEQRT_SMALL_MATRICES];
    int8_t *signs;
    void *counters;
    int32_t *info;
} PanelQr;

static Status begin(PanelQr *qr, const Operand *t, Error *error) {
    Enqueue *call = qr->call;
    qr->matrix = bound_matrix(call->bound, &call->task->results[0]);
    qr->t = bound_matrix(call->bound, t);
    qr->reflectors = qr->t.columns;
    DType dtype = qr->matrix.dtype;
    TRY(calls_take_matrix(call, dtype, qr->matrix.rows, GEQRT_WIDTH, &qr->v, error));
    for (size_t i = 0; i < COUNT_OF(qr->bands); i++)
        TRY(calls_take_matrix(call, dtype, GEQRT_WIDTH, qr->matrix.columns, &qr->bands[i], error));
    for (size_t i = 0; i < COUNT_OF(qr->small); i++)
        TRY(calls_take_matrix(call, dtype, SMALL_LEADING, SMALL_LEADING, &qr->small[i], error));
    TRY(calls_take(call, GEQRT_WIDTH, (void **)&qr->signs, error));
    TRY(calls_take(call, tile_counter_bytes(qr->matrix.rows), &qr->counters, error));
    return calls_set_blas_workspace(call, error);
}

static int64_t panel_width(const PanelQr *qr, int64_t first) {
    return geqrt_panel_width(qr->matrix.rows - first, qr->reflectors - first);
}

static ReflectorPanel panel_at(const PanelQr *qr, int64_t first) {
    return (ReflectorPanel){.type = element_type(qr->matrix.dtype),
                            .matrix = matrix_block(&qr->matrix, first, first, 1, 1).data,
                            .rows = qr->matrix.rows - first,
                            .width = panel_width(qr, first),
                            .rows_above = first,
                            .leading = qr->matrix.leading,
                            .reflectors = qr->v.data,
                            .reflector_leading = qr->v.leading,
                            .small_leading = SMALL_LEADING,
                            .work = qr->small[0].data,
                            .signs = qr->signs,
                            .info = qr->info};
}

static Matrix adjoint(Matrix plain) {
    return matrix_turned(&plain, FORM_ADJOINT);
}

static Status multiply(const PanelQr *qr, Matrix a, Matrix b, Matrix c, Error *error) {
    BlasScalars scalars = {calls_integer(c.dtype, 1), calls_integer(c.dtype, 0)};
    return cuda_multiply(qr->call, &(BlasProduct){a, b, c, scalars}, error);
}

// C -= V T V.H C for the columns from `first` on, with T.H for the adjoint of the reflections.
static Status reflect(const PanelQr *qr, const ReflectorPanel *panel, int64_t first,
                      bool is_adjoint, Error *error) {
    int64_t width = panel->width;
    Matrix c = matrix_block(&qr->matrix, panel->rows_above, first, panel->rows, INT64_MAX);
    if (c.columns == 0)
        return STATUS_OK;
    Matrix v = matrix_block(&qr->v, 0, 0, panel->rows, width);
    Matrix t = matrix_block(&qr->t, 0, panel->rows_above, width, width);
    Matrix projected = matrix_block(&qr->bands[0], 0, 0, width, c.columns);
    Matrix weighted = matrix_block(&qr->bands[1], 0, 0, width, c.columns);
    TRY(multiply(qr, adjoint(v), c, projected, error));
    TRY(multiply(qr, is_adjoint ? adjoint(t) : t, projected, weighted, error));
    BlasScalars scalars = {calls_integer(c.dtype, -1), calls_integer(c.dtype, 1)};
    return cuda_multiply(qr->call, &(BlasProduct){v, weighted, c, scalars}, error);
}

// A triangular factor, and the inverse that follows the other.
typedef struct Triangles {
    TriangularFactors factors;
    Matrix upper, upper_inverse, lower_inverse;
} Triangles;

static Triangles triangles_in(const Matrix *pair, int64_t width) {
    int64_t order = round_up(width, ELIMINATION_TILE);
    return (Triangles){{pair[0].data, pair[1].data},
                       matrix_block(&pair[0], 0, 0, width, width),
                       matrix_block(&pair[1], order, 0, width, width),
                       matrix_block(&pair[0], 0, order, width, width)};
}

static Status factor_panel(const PanelQr *qr, const ReflectorPanel *panel, Error *error) {
    Enqueue *call = qr->call;
    int64_t first = panel->rows_above;
    int64_t width = panel->width;
    Matrix q = matrix_block(&qr->matrix, first, first, panel->rows, width);
    Matrix work = matrix_block(&qr->small[0], 0, 0, width, width);
    Matrix r = matrix_block(&qr->small[1], 0, 0, width, width);
    Triangles one = triangles_in(&qr->small[2], width);
    Triangles two = triangles_in(&qr->small[4], width);
    Triangles lu = triangles_in(&qr->small[6], width);

    // P.H P = R1.H R1, and Q1 = P inv(R1) by a solve, which is stable whatever R1 is.
    TRY(multiply(qr, adjoint(q), q, work, error));
    CUDA_TRY(launch_factor_gram(panel, false, one.factors, call->stream));
    LowerSystems transposed = {panel->type,
                               {one.upper.data, 0, SMALL_LEADING, 1},
                               {q.data, 0, q.leading, 1},
                               .members = 1,
                               .order = width,
                               .columns = q.rows,
                               .workspace = qr->counters};
    CUDA_TRY(launch_tile_solve(&transposed, call->stream));
    // Q1.H Q1 = R2.H R2, and Q1 - S R2 = V U. All these triangles are well conditioned.
    TRY(multiply(qr, adjoint(q), q, work, error));
    CUDA_TRY(launch_factor_gram(panel, true, two.factors, call->stream));
    CUDA_TRY(launch_factor_with_signs(panel, two.upper.data, lu.factors, call->stream));
    TRY(multiply(qr, q, lu.upper_inverse, matrix_block(&qr->v, 0, 0, q.rows, width), error));
    // R = S R2 R1
    TRY(multiply(qr, two.upper, one.upper, r, error));
    CUDA_TRY(launch_store_reflectors(panel, lu.factors.lower, r.data, call->stream));
    // T = -U inv(R2) S inv(L).H, where L is the top square of V.
    TRY(multiply(qr, lu.upper, two.upper_inverse, work, error));
    return multiply(qr, work, adjoint(lu.lower_inverse),
                    matrix_block(&qr->t, 0, first, width, width), error);
}

Status cuda_geqrt(Enqueue *call, Error *error) {
    const Task *task = call->task;
    PanelQr qr = {call, .info = bound_address(call->bound, &task->results[GEQRT_INFO])};
    TRY(begin(&qr, &task->results[GEQRT_T], error));
    int64_t rows = 0;
    for (int64_t i = 0, column = 0; i < task->operand_count; i++) {
        Matrix source = bound_matrix(call->bound, &task->operands[i]);
        Matrix target = matrix_block(&qr.matrix, 0, column, INT64_MAX,
                                     i + 1 < task->operand_count ? source.columns : INT64_MAX);
        TRY(calls_copy(call, &source, &target, error));
        column += source.columns;
        rows = source.rows;
    }
    CUDA_TRY(cudaMemsetAsync(qr.info, 0, sizeof *qr.info, call->stream));
    CUDA_TRY(cudaMemsetAsync(qr.t.data, 0,
                             (size_t)(qr.t.leading * qr.t.columns * dtype_size(qr.t.dtype)),
                             call->stream));
    // LAPACK does not reflect a single real number.
    int64_t end = smaller(qr.reflectors, rows - !dtype_is_complex(qr.matrix.dtype));
    for (int64_t first = 0; first < end; first += panel_width(&qr, first)) {
        ReflectorPanel panel = panel_at(&qr, first);
        TRY(factor_panel(&qr, &panel, error));
        TRY(reflect(&qr, &panel, first + panel.width, true, error));
    }
    return STATUS_OK;
}

Status cuda_orgqrt(Enqueue *call, Error *error) {
    PanelQr qr = {call};
    TRY(begin(&qr, &call->task->operands[1], error));
    for (int64_t end = qr.reflectors; end > 0;) {
        int64_t first = 0;
        while (first + panel_width(&qr, first) < end)
            first += panel_width(&qr, first);
        ReflectorPanel panel = panel_at(&qr, first);
        CUDA_TRY(launch_load_reflectors(&panel, call->stream));
        TRY(reflect(&qr, &panel, first, false, error));
        end = first;
    }
    return STATUS_OK;
}
