// Large triangular solves and factorisations. lapipe's kernels do the panels, whose time in the
// libraries goes on waiting for one column after another, and cuBLAS does the updates between them.
#include "exec/cuda/libraries/calls.h"

#include "lu_panel.h"
#include "substitution.h"
#include "tile_solves.h"

// Measured on an H100.
enum {
    SOLVE_ORDER = 3072,     // up to which a solve is one kernel
    SOLVE_SIDES = 512,      // and so it is for any order with up to so many right-hand sides
    CHOLESKY_ORDER = 10240, // up to which a factorisation is one kernel
    PANEL = 1024,           // columns, in multiples of which anything larger is cut
    SYRK_ORDER = 4096,      // above it, cuBLAS's gemm is faster than its syrk
    LU_BLOCK = 256,         // the columns that are updated after each of LU's narrow panels
    LU_ORDER = 6144,        // up to which the others are updated after each such block
};

// What the steps of one call share.
typedef struct Steps {
    Enqueue *call;
    DType dtype;
    unsigned *counters;
} Steps;

#define MINUS_ONE(steps) calls_integer((steps)->dtype, -1)
#define ONE(steps) calls_integer((steps)->dtype, 1)

// `length` is the most right-hand sides, or rows to be factored, that one kernel gets.
static Status start_steps(Steps *steps, Enqueue *call, int64_t length, Error *error) {
    DType dtype = call->task->results[0].view.dtype;
    *steps = (Steps){call, dtype};
    TRY(calls_take(call, tile_counter_bytes(length), (void **)&steps->counters, error));
    return calls_set_blas_workspace(call, error);
}

// The part of a matrix that begins at this element.
static StridedMatrices from(const Steps *steps, StridedMatrices matrix, int64_t row,
                            int64_t column) {
    int64_t offset = row * matrix.row_stride + column * matrix.column_stride;
    matrix.data = (char *)matrix.data + offset * dtype_size(steps->dtype);
    return matrix;
}

static StridedMatrices transposed(StridedMatrices matrix) {
    return (StridedMatrices){matrix.data, 0, matrix.column_stride, matrix.row_stride};
}

// A factor or the result of a product.
typedef struct Submatrix {
    StridedMatrices at;
    int64_t rows, columns;
    bool conjugated;
} Submatrix;

static Submatrix transposed_block(Submatrix block) {
    return (Submatrix){transposed(block.at), block.columns, block.rows, block.conjugated};
}

static cublasOperation_t operation(Submatrix block) {
    return llabs(block.at.row_stride) == 1 ? CUBLAS_OP_N
           : block.conjugated              ? CUBLAS_OP_C
                                           : CUBLAS_OP_T;
}

static int64_t leading(Submatrix block) {
    return larger(llabs(block.at.row_stride), llabs(block.at.column_stride));
}

// An upper triangle is a lower one with its axes reversed. An axis is then reversed in both the
// blocks that have it, so the product is the same from their lowest addresses.
static void *lowest(const Steps *steps, Submatrix block) {
    return from(steps, block.at, block.at.row_stride < 0 ? block.rows - 1 : 0,
                block.at.column_stride < 0 ? block.columns - 1 : 0)
        .data;
}

// C -= A B
static Status subtract_product(const Steps *steps, Submatrix c, Submatrix a, Submatrix b,
                               Error *error) {
    Enqueue *call = steps->call;
    if (c.rows == 0 || c.columns == 0)
        return STATUS_OK;
    if (operation(c) != CUBLAS_OP_N)
        return subtract_product(steps, transposed_block(c), transposed_block(b),
                                transposed_block(a), error);
    BLAS_TRY(steps->dtype, gemm_64, operation(a), operation(b), c.rows, c.columns, a.columns,
             MINUS_ONE(steps), lowest(steps, a), leading(a), lowest(steps, b), leading(b),
             ONE(steps), lowest(steps, c), leading(c));
    return STATUS_OK;
}

static int64_t first_half(int64_t length) {
    return round_up((length + 1) / 2, PANEL);
}

// X1 = inv(A11) B1, and X2 = inv(A22) (B2 - A21 X1).
static Status solve(const Steps *steps, LowerSystems system, Error *error) {
    if (system.order <= SOLVE_ORDER || system.columns <= SOLVE_SIDES) {
        system.type = element_type(steps->dtype);
        system.workspace = steps->counters;
        CUDA_TRY(launch_tile_solve(&system, steps->call->stream));
        return STATUS_OK;
    }
    LowerSystems first = system;
    LowerSystems second = system;
    first.order = first_half(system.order);
    second.order -= first.order;
    second.a = from(steps, system.a, first.order, first.order);
    second.b = from(steps, system.b, first.order, 0);
    TRY(solve(steps, first, error));
    TRY(subtract_product(steps, (Submatrix){second.b, second.order, system.columns},
                         (Submatrix){from(steps, system.a, first.order, 0), second.order,
                                     first.order, system.conjugated},
                         (Submatrix){first.b, first.order, system.columns}, error));
    return solve(steps, second, error);
}

// C -= A A.H, in the lower triangle of C.
static Status subtract_square(const Steps *steps, StridedMatrices c, Submatrix a, Error *error) {
    Enqueue *call = steps->call;
    if (a.rows > SYRK_ORDER) {
        int64_t half = first_half(a.rows);
        Submatrix upper = {a.at, half, a.columns};
        Submatrix lower = {from(steps, a.at, half, 0), a.rows - half, a.columns};
        TRY(subtract_square(steps, c, upper, error));
        TRY(subtract_product(steps, (Submatrix){from(steps, c, half, 0), lower.rows, half}, lower,
                             (Submatrix){transposed(a.at), a.columns, half, true}, error));
        return subtract_square(steps, from(steps, c, half, half), lower, error);
    }
#define UPDATE                                                                                     \
    CUBLAS_FILL_MODE_LOWER, CUBLAS_OP_N, a.rows, a.columns, MINUS_ONE(steps), a.at.data,           \
        leading(a), ONE(steps), c.data, c.column_stride
    if (dtype_is_complex(steps->dtype))
        COMPLEX_BLAS_TRY(steps->dtype, herk_64, UPDATE);
    else
        BLAS_TRY(steps->dtype, syrk_64, UPDATE);
    return STATUS_OK;
}

// Factors the left columns, subtracts their products from the others, and factors those.
static Status factor_cholesky(const Steps *steps, TileCholesky panel, Error *error) {
    if (panel.rows <= CHOLESKY_ORDER || panel.columns <= PANEL) {
        CUDA_TRY(launch_tile_cholesky(&panel, steps->call->stream));
        return STATUS_OK;
    }
    TileCholesky left = panel;
    TileCholesky right = panel;
    int64_t half = left.columns = first_half(panel.columns);
    right.a = from(steps, panel.a, half, half);
    right.rows -= half;
    right.columns -= half;
    right.earlier += half;
    Submatrix beside = {from(steps, panel.a, half, 0), right.columns, half};
    int64_t rest = panel.rows - panel.columns;
    TRY(factor_cholesky(steps, left, error));
    TRY(subtract_square(steps, right.a, beside, error));
    TRY(subtract_product(steps,
                         (Submatrix){from(steps, right.a, right.columns, 0), rest, right.columns},
                         (Submatrix){from(steps, panel.a, panel.columns, 0), rest, half},
                         (Submatrix){transposed(beside.at), half, right.columns, true}, error));
    return factor_cholesky(steps, right, error);
}

static StridedMatrices lu_from(const Steps *steps, const PivotedMatrix *matrix, int64_t row,
                               int64_t column) {
    return from(steps, (StridedMatrices){matrix->data, 0, 1, matrix->leading}, row, column);
}

// A22 -= L21 U12, where L21 has the columns from `first` to `middle`, and A22 those from there on.
static Status update_lu(const Steps *steps, const PivotedMatrix *matrix, int64_t first,
                        int64_t middle, int64_t end, Error *error) {
    int64_t rows = matrix->rows - middle;
    return subtract_product(
        steps, (Submatrix){lu_from(steps, matrix, middle, middle), rows, end - middle},
        (Submatrix){lu_from(steps, matrix, middle, first), rows, middle - first},
        (Submatrix){lu_from(steps, matrix, first, middle), middle - first, end - middle}, error);
}

static Status factor_block(const Steps *steps, const PivotedMatrix *matrix, int first, int end,
                           Error *error) {
    NarrowPanel panel = {first, end, lu_panel_width(matrix, first), .first = first};
    for (; panel.first < end; panel.index++, panel.first = panel.end) {
        panel.end = (int)smaller(panel.first + panel.width, end);
        CUDA_TRY(launch_lu_panel(matrix, panel, steps->call->stream));
        TRY(update_lu(steps, matrix, panel.first, panel.end, end, error));
    }
    return STATUS_OK;
}

// Right-looking, by blocks, or by several at a time. U12 = inv(L11) A12.
static Status factor_lu(const Steps *steps, const PivotedMatrix *matrix, int64_t first, int64_t end,
                        Error *error) {
    if (end - first <= LU_BLOCK)
        return factor_block(steps, matrix, (int)first, (int)end, error);
    for (int64_t middle = 0; first < end; first = middle) {
        int64_t width = end - first > LU_ORDER ? PANEL : LU_BLOCK;
        middle = smaller(first + width, end);
        TRY(factor_lu(steps, matrix, first, middle, error));
        if (middle < end)
            TRY(solve(steps,
                      (LowerSystems){.a = lu_from(steps, matrix, first, first),
                                     .b = lu_from(steps, matrix, first, middle),
                                     .order = width,
                                     .columns = end - middle,
                                     .unit = true},
                      error));
        TRY(update_lu(steps, matrix, first, middle, end, error));
    }
    return STATUS_OK;
}

static StridedMatrices strided(const Enqueue *call, const View *view) {
    const int64_t *strides = &view->strides[view->shape.rank - 2];
    StridedMatrices matrices = {bound_address(call->bound, &(Operand){*view}), 0, strides[0],
                                strides[1]};
    view_batch_stride(view, &matrices.member_stride);
    return matrices;
}

static StridedMatrices member_of(const Steps *steps, StridedMatrices all, int64_t member) {
    all.data = (char *)all.data + member * all.member_stride * dtype_size(steps->dtype);
    return all;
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

Status cuda_substitute(Enqueue *call, Error *error) {
    LowerSystems systems = systems_of(call);
    TRY(calls_take(call, substitution_workspace_bytes(&systems), &systems.workspace, error));
    CUDA_TRY(launch_substitution(&systems, call->stream));
    return STATUS_OK;
}

Status cuda_trsm_by_panels(Enqueue *call, Error *error) {
    LowerSystems all = systems_of(call);
    Steps steps;
    TRY(start_steps(&steps, call, all.columns, error));
    for (int64_t member = 0; member < all.members; member++) {
        LowerSystems one = all;
        one.a = member_of(&steps, all.a, member);
        one.b = member_of(&steps, all.b, member);
        TRY(solve(&steps, one, error));
    }
    return STATUS_OK;
}

static Status clear_info(Enqueue *call, int32_t **info, Error *error) {
    *info = bound_address(call->bound, &call->task->results[call->task->result_count - 1]);
    CUDA_TRY(cudaMemsetAsync(*info, 0, (size_t)call->members * sizeof **info, call->stream));
    return STATUS_OK;
}

Status cuda_potrf_by_panels(Enqueue *call, Error *error) {
    Matrix a = bound_matrix(call->bound, &call->task->results[0]);
    int32_t *info = NULL;
    Steps steps;
    TRY(start_steps(&steps, call, a.rows, error));
    TRY(clear_info(call, &info, error));
    for (int64_t member = 0; member < call->members; member++)
        TRY(factor_cholesky(&steps,
                            (TileCholesky){.type = element_type(a.dtype),
                                           .a = {matrix_member(&a, member), 0, 1, a.leading},
                                           .rows = a.rows,
                                           .columns = a.rows,
                                           .info = info + member,
                                           .counters = steps.counters},
                            error));
    return STATUS_OK;
}

Status cuda_getrf_by_panels(Enqueue *call, bool *done, Error *error) {
    Matrix a = bound_matrix(call->bound, &call->task->results[0]);
    PivotedMatrix matrix = {element_type(a.dtype),
                            a.data,
                            a.rows,
                            a.columns,
                            a.leading,
                            bound_address(call->bound, &call->task->results[1])};
    CUDA_TRY(lu_panel_cluster(matrix.type, &matrix.cluster));
    *done = lu_panel_width(&matrix, 0) > 0;
    if (!*done)
        return STATUS_OK;
    Steps steps;
    TRY(calls_take(call, 2 * sizeof(RowMoves), (void **)&matrix.moves, error));
    TRY(start_steps(&steps, call, a.columns, error));
    TRY(clear_info(call, &matrix.info, error));
    for (int64_t member = 0; member < call->members; member++) {
        matrix.data = matrix_member(&a, member);
        TRY(factor_lu(&steps, &matrix, 0, a.columns, error));
        matrix.pivots += a.columns;
        matrix.info++;
    }
    return STATUS_OK;
}
