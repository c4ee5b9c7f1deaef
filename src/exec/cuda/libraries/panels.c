// Large triangular solves and Cholesky factorisations, by halves.
#include "exec/cuda/libraries/panels.h"

#include "ir/gesv.h"
#include "substitution.h"
#include "tile_solves.h"

#include <stdlib.h>

// Measured on an H100.
enum {
    SOLVE_ORDER = 3072,     // up to which a solve is one kernel
    SOLVE_SIDES = 512,      // and so it is for any order with up to so many right-hand sides
    CHOLESKY_ORDER = 10240, // up to which a factorisation is one kernel
    PANEL = 1024,           // columns, in multiples of which anything larger is cut
    SYRK_ORDER = 4096,      // above it, cuBLAS's gemm is faster than its syrk
    MODULAR_CHOLESKY_ORDER = 3072,
    MODULAR_SIZE = 1024, // from which a product is faster in integers; half the terms if complex
};

Status steps_begin(Steps *steps, Enqueue *call, int64_t length, Error *error) {
    *steps = (Steps){call, call->task->leaf == LEAF_MODULAR};
    TRY(calls_take(call, tile_counter_bytes(length), (void **)&steps->counters, error));
    return calls_set_blas_workspace(call, error);
}

Status steps_clear_info(const Steps *steps, int32_t **info, Error *error) {
    const Enqueue *call = steps->call;
    *info = bound_address(call->bound, &call->task->results[call->task->result_count - 1]);
    CUDA_TRY(cudaMemsetAsync(*info, 0, (size_t)call->members * sizeof **info, call->stream));
    return STATUS_OK;
}

static bool suits_integers(const Steps *steps, const BlasProduct *product) {
    int64_t terms = product->a.columns * (dtype_is_complex(product->c.dtype) ? 2 : 1);
    return steps->is_modular &&
           smaller(smaller(product->c.rows, product->c.columns), terms) >= MODULAR_SIZE;
}

Status steps_subtract(const Steps *steps, BlasProduct product, Error *error) {
    const Matrix *c = &product.c;
    if (c->rows == 0 || c->columns == 0)
        return STATUS_OK;
    product.scalars = (BlasScalars){calls_integer(c->dtype, -1), calls_integer(c->dtype, 1)};
    // The products take turns in the workspace.
    Enqueue own = *steps->call;
    return (suits_integers(steps, &product) ? cuda_multiply_modular : cuda_multiply)(&own, &product,
                                                                                     error);
}

// The part of a matrix that begins at this element.
static StridedMatrices from(InexactType type, StridedMatrices matrix, int64_t row, int64_t column) {
    int64_t offset = row * matrix.row_stride + column * matrix.column_stride;
    matrix.data = (char *)matrix.data + offset * type.bytes;
    return matrix;
}

static StridedMatrices strides_of(const Matrix *plain) {
    return (StridedMatrices){plain->data, 0, 1, plain->leading};
}

static Matrix matrix_from(const Matrix *matrix, int64_t row, int64_t column) {
    return matrix_block(matrix, row, column, INT64_MAX, INT64_MAX);
}

// The length of the first of two parts, as a multiple of `unit`.
static int64_t first_half(int64_t length, int64_t unit) {
    return round_up((length + 1) / 2, unit);
}

// An upper triangle is a lower one with its axes reversed. An axis is then reversed in both the
// blocks that have it, so their product is the same from their lowest addresses.
static Matrix block_of(DType dtype, StridedMatrices at, int64_t rows, int64_t columns) {
    at = from(element_type(dtype), at, at.row_stride < 0 ? rows - 1 : 0,
              at.column_stride < 0 ? columns - 1 : 0);
    return (Matrix){at.data, dtype,   llabs(at.row_stride) == 1 ? FORM_PLAIN : FORM_TRANSPOSED,
                    rows,    columns, larger(llabs(at.row_stride), llabs(at.column_stride))};
}

static Matrix transposed(Matrix matrix) {
    return matrix_turned(&matrix, matrix.form == FORM_PLAIN ? FORM_TRANSPOSED : FORM_PLAIN);
}

// B2 -= A21 X1, where X1 is the first rows. A is conjugated only if it lies across B.
static Status eliminate(const Steps *steps, const LowerSystems *system, int64_t known,
                        Error *error) {
    DType dtype = steps->call->task->results[0].view.dtype;
    int64_t rest = system->order - known;
    Matrix a = block_of(dtype, from(system->type, system->a, known, 0), rest, known);
    Matrix x = block_of(dtype, system->b, known, system->columns);
    Matrix b = block_of(dtype, from(system->type, system->b, known, 0), rest, system->columns);
    bool by_rows = b.form != FORM_PLAIN;
    a = by_rows ? transposed(a) : a;
    a.form = system->conjugated ? FORM_ADJOINT : a.form;
    return steps_subtract(
        steps, by_rows ? (BlasProduct){transposed(x), a, transposed(b)} : (BlasProduct){a, x, b},
        error);
}

// X1 = inv(A11) B1, and X2 = inv(A22) (B2 - A21 X1).
static Status solve(const Steps *steps, LowerSystems system, Error *error) {
    int64_t most = steps->is_modular ? PANEL : SOLVE_ORDER;
    if (system.order <= most || system.columns <= SOLVE_SIDES) {
        system.workspace = steps->counters;
        CUDA_TRY(launch_tile_solve(&system, steps->call->stream));
        return STATUS_OK;
    }
    LowerSystems first = system;
    LowerSystems second = system;
    first.order = first_half(system.order, PANEL);
    second.order -= first.order;
    second.a = from(system.type, system.a, first.order, first.order);
    second.b = from(system.type, system.b, first.order, 0);
    TRY(solve(steps, first, error));
    TRY(eliminate(steps, &system, first.order, error));
    return solve(steps, second, error);
}

Status steps_solve_unit(const Steps *steps, Matrix a, Matrix b, Error *error) {
    if (b.columns == 0)
        return STATUS_OK;
    return solve(steps,
                 (LowerSystems){element_type(a.dtype), strides_of(&a), strides_of(&b), 1, a.rows,
                                b.columns, .unit = true},
                 error);
}

// C -= A A.H, on and below the diagonal of C. A has a row for each of C's.
static Status subtract_square(const Steps *steps, Matrix c, Matrix a, Error *error) {
    bool is_complex = dtype_is_complex(c.dtype);
    bool is_whole = c.columns <= SYRK_ORDER || steps->is_modular;
    int64_t side = is_whole ? c.columns : first_half(c.columns, PANEL);
    Matrix top = matrix_block(&a, 0, 0, side, a.columns);
    Matrix mirror = matrix_turned(&top, is_complex ? FORM_ADJOINT : FORM_TRANSPOSED);
    Matrix square = matrix_block(&c, 0, 0, side, side);
    TRY(is_whole ? steps_subtract(steps,
                                  (BlasProduct){top, mirror, square, .part = PRODUCT_LOWER,
                                                .hermitian = is_complex},
                                  error)
                 : subtract_square(steps, square, top, error));
    Matrix below = matrix_from(&a, side, 0);
    TRY(steps_subtract(steps, (BlasProduct){below, mirror, matrix_block(&c, side, 0, c.rows, side)},
                       error));
    return is_whole ? STATUS_OK : subtract_square(steps, matrix_from(&c, side, side), below, error);
}

// Factors the left columns, subtracts their products from the others, and factors those. So many
// `earlier` columns have been factored.
static Status factor_cholesky(const Steps *steps, Matrix a, int64_t earlier, int32_t *info,
                              Error *error) {
    int64_t panel = steps->is_modular ? PANEL : PANEL / 2;
    int64_t most = steps->is_modular ? MODULAR_CHOLESKY_ORDER : CHOLESKY_ORDER;
    if (a.rows <= most || a.columns <= panel) {
        TileCholesky whole = {
            element_type(a.dtype), strides_of(&a), a.rows, a.columns, info, earlier,
            steps->counters};
        CUDA_TRY(launch_tile_cholesky(&whole, steps->call->stream));
        return STATUS_OK;
    }
    int64_t half = first_half(a.columns, panel);
    Matrix right = matrix_from(&a, half, half);
    TRY(factor_cholesky(steps, matrix_block(&a, 0, 0, a.rows, half), earlier, info, error));
    TRY(subtract_square(steps, right, matrix_block(&a, half, 0, a.rows, half), error));
    return factor_cholesky(steps, right, earlier + half, info, error);
}

static StridedMatrices strided(const Enqueue *call, const View *view) {
    const int64_t *strides = &view->strides[view->shape.rank - 2];
    StridedMatrices matrices = {bound_address(call->bound, &(Operand){*view}), 0, strides[0],
                                strides[1]};
    view_batch_stride(view, &matrices.member_stride);
    return matrices;
}

static LowerSystems systems_of(const Enqueue *call) {
    View a;
    View b;
    task_as_lower_solve(call->task, &a, &b);
    return (LowerSystems){.type = element_type(b.dtype),
                          .a = strided(call, &a),
                          .b = strided(call, &b),
                          .members = call->members,
                          .order = shape_rows(&b.shape),
                          .columns = shape_columns(&b.shape),
                          .conjugated = a.conjugated,
                          .unit = call->task->settings.unit};
}

static TriangleScreen screen_of(const Enqueue *call) {
    const Task *task = call->task;
    View given = task->operands[1].view;
    if (task->settings.upper)
        view_reverse(&given, 1);
    return (TriangleScreen){
        strided(call, &given),
        gesv_probe_count(task),
        gesv_triangle_limit(task),
        task->settings.upper,
        {GESV_SOUND, PIVOT_MATRIX_NOT_FINITE, PIVOT_ZERO, PIVOT_OVERFLOW, PIVOT_FAULT_COUNT},
        bound_address(call->bound, &task->results[GESV_FAULTS]),
        bound_address(call->bound, &task->results[GESV_ERRORS])};
}

Status cuda_substitute(Enqueue *call, Error *error) {
    LowerSystems systems = systems_of(call);
    TriangleScreen screen =
        call->task->primitive == PRIMITIVE_GESV ? screen_of(call) : (TriangleScreen){0};
    TRY(calls_take(call, substitution_workspace_bytes(&systems, &screen), &systems.workspace,
                   error));
    CUDA_TRY(launch_substitution(&systems, &screen, call->stream));
    return STATUS_OK;
}

Status cuda_trsm_by_panels(Enqueue *call, Error *error) {
    LowerSystems system = systems_of(call);
    Steps steps;
    TRY(steps_begin(&steps, call, system.columns, error));
    for (int64_t member = 0; member < system.members; member++) {
        TRY(solve(&steps, system, error));
        system.a.data = (char *)system.a.data + system.a.member_stride * system.type.bytes;
        system.b.data = (char *)system.b.data + system.b.member_stride * system.type.bytes;
    }
    return STATUS_OK;
}

Status cuda_potrf_by_panels(Enqueue *call, Error *error) {
    Matrix a = bound_matrix(call->bound, &call->task->results[0]);
    int32_t *info = NULL;
    Steps steps;
    TRY(steps_begin(&steps, call, a.rows, error));
    TRY(steps_clear_info(&steps, &info, error));
    for (int64_t member = 0; member < call->members; member++) {
        TRY(factor_cholesky(&steps, a, 0, info + member, error));
        a.data = matrix_member(&a, 1);
    }
    return STATUS_OK;
}
