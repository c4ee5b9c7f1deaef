// Products that have a symmetric or Hermitian factor or result.
#include "exec/cpu/blas.h"

#include <complex.h>

enum { TILE_GRANULE = 8 };

// The Hermitian routines, which take some scalars as reals: their ARGUMENTS takes REAL too.
#define CBLAS_COMPLEX(dtype, routine, ARGUMENTS)                                                   \
    ((dtype) == DTYPE_COMPLEX64 ? cblas_c##routine ARGUMENTS(AS_FLOAT_PAIR, AS_FLOAT)              \
                                : cblas_z##routine ARGUMENTS(AS_DOUBLE_PAIR, AS_DOUBLE))

static CBLAS_SIDE side(const Task *task) {
    return task->settings.right ? CblasRight : CblasLeft;
}

static CBLAS_UPLO triangle(const Matrix *matrix, const Task *task) {
    return matrix_stores_upper(matrix, task) ? CblasUpper : CblasLower;
}

static void multiply_symmetric(const Task *task, const MatrixProduct *p) {
#define SYMM(SCALE)                                                                                \
    (CblasColMajor, side(task), triangle(&p->a, task), (int)p->c.rows, (int)p->c.columns,          \
     SCALE(p->scalars.alpha), WHOLE(p->a), WHOLE(p->b), SCALE(p->scalars.beta), WHOLE(p->c))
#define HEMM(SCALE, REAL) SYMM(SCALE)
    task->settings.hermitian ? CBLAS_COMPLEX(p->c.dtype, hemm, HEMM)
                             : CBLAS(p->c.dtype, symm, SYMM);
}

Status cpu_symm(const Bound *bound, Error *error) {
    return cpu_call_sided(bound, CALLS_LOCKED, multiply_symmetric, error);
}

// One triangle of C = alpha A B' + beta C, in square tiles. In a syrk B is A, and a syr2k also adds
// (alpha A B')'.
typedef struct RankUpdate {
    const Task *task;
    MatrixProduct whole;
    int64_t side; // of a tile
} RankUpdate;

static Matrix primed(const Task *task, Matrix matrix) {
    matrix = transposed(matrix);
    if (task->settings.hermitian && matrix.form == FORM_TRANSPOSED)
        matrix.form = FORM_ADJOINT;
    return matrix;
}

static void update_diagonal_tile(const Task *task, const MatrixProduct *p) {
    bool hermitian = task->settings.hermitian;
    CBLAS_TRANSPOSE stored = p->a.form == FORM_PLAIN ? CblasNoTrans
                             : hermitian             ? CblasConjTrans
                                                     : CblasTrans;
#define UPDATE CblasColMajor, triangle(&p->c, task), stored, (int)p->c.rows, (int)p->a.columns
#define SYRK(SCALE)                                                                                \
    (UPDATE, SCALE(p->scalars.alpha), WHOLE(p->a), SCALE(p->scalars.beta), WHOLE(p->c))
#define HERK(SCALE, REAL) SYRK(REAL)
#define HER2K(SCALE, REAL)                                                                         \
    (UPDATE, SCALE(p->scalars.alpha), WHOLE(p->a), WHOLE(p->b), REAL(p->scalars.beta), WHOLE(p->c))
#define SYR2K(SCALE) HER2K(SCALE, SCALE)
    if (task->primitive == PRIMITIVE_SYRK)
        hermitian ? CBLAS_COMPLEX(p->c.dtype, herk, HERK) : CBLAS(p->c.dtype, syrk, SYRK);
    else
        hermitian ? CBLAS_COMPLEX(p->c.dtype, her2k, HER2K) : CBLAS(p->c.dtype, syr2k, SYR2K);
}

static Matrix rows_of(const RankUpdate *update, Matrix factor, int64_t tile) {
    return block_at(factor, tile * update->side, 0, update->side, INT64_MAX);
}

static void update_tile(const RankUpdate *update, int64_t row, int64_t column) {
    const Task *task = update->task;
    const MatrixProduct *whole = &update->whole;
    MatrixProduct p = {
        whole->scalars, rows_of(update, whole->a, row), rows_of(update, whole->b, column),
        block_at(whole->c, row * update->side, column * update->side, update->side, update->side)};
    if (row == column) {
        update_diagonal_tile(task, &p);
        return;
    }
    p.b = primed(task, p.b);
    cpu_multiply(&p);
    if (task->primitive == PRIMITIVE_SYRK)
        return;
    p.scalars = (Scalars){task->settings.hermitian ? conj(p.scalars.alpha) : p.scalars.alpha, 1};
    p.a = rows_of(update, whole->b, row);
    p.b = primed(task, rows_of(update, whole->a, column));
    cpu_multiply(&p);
}

// A tile on the diagonal is half as much work as another, so two of them make one piece.
static int64_t count_pieces(int64_t across) {
    return divide_up(across * across, 2);
}

// First come the tiles off the diagonal, numbered along the rows of a lower triangle.
static Status update_pieces(void *context, int64_t first, int64_t end, Error *error) {
    (void)error;
    const RankUpdate *update = context;
    bool upper = update->task->settings.upper;
    int64_t across = divide_up(update->whole.c.rows, update->side);
    for (int64_t piece = first; piece < end; piece++) {
        int64_t row = 1;
        int64_t column = piece;
        while (row < across && column >= row)
            column -= row++;
        if (row < across)
            update_tile(update, upper ? column : row, upper ? row : column);
        for (int64_t k = 2 * column; row == across && k < smaller(2 * column + 2, across); k++)
            update_tile(update, k, k);
    }
    return STATUS_OK;
}

Status cpu_rank_update(const Bound *bound, Error *error) {
    const Task *task = bound->task;
    Matrix a = bound_matrix(bound, &task->operands[0]);
    Matrix b = task->primitive == PRIMITIVE_SYRK ? a : bound_matrix(bound, &task->operands[1]);
    Matrix c = bound_matrix(bound, &task->results[0]);
    bool right = task->settings.right;
    RankUpdate update = {
        task,
        {cpu_scalars(bound), right ? primed(task, a) : a, right ? primed(task, b) : b, c},
        c.rows};
    if (!cpu_prefers_pool(task, c.rows))
        return cpu_each_member_with(task, CALLS_LOCKED, update_pieces, &update, error);
    double nanoseconds = cpu_task_nanoseconds(task);
    int64_t calls = cpu_count_calls(nanoseconds);
    int64_t across = 1;
    while (count_pieces(across + 1) <= calls)
        across++;
    update.side = round_up(divide_up(c.rows, across), TILE_GRANULE);
    int64_t pieces = count_pieces(divide_up(c.rows, update.side));
    return cpu_share_calls(pieces, nanoseconds / (double)pieces, update_pieces, &update, error);
}
