// Products of general matrices.
#include "exec/cpu/blas.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_SMALL_TERMS = 4096, // in a product that small_gemm takes
    // OpenBLAS scales the terms and adds them to C in groups: a few in gemv, and at least so many
    // in gemm. That would round a large C many times, and terms before they have cancelled. So a
    // longer product is finished first, a tile at a time.
    MOST_TERMS_ADDED_DIRECTLY = 96,
    TILE = 1024,
    // OpenBLAS shares a thin product badly among threads, and never cuts its inner axis.
    MOST_THIN_SIZE = 64,
    MOST_PIECES = 64,
    PIECE_GRANULE = 8,
    LEAST_PIECE_LENGTH = 32, // since each copies the whole of the other factor, or has its own C
    MOST_PARTIAL_BYTES = 65536,
};

// C = alpha A B + beta C
typedef struct MatrixProduct {
    Scalars scalars;
    Matrix a, b, c;
} MatrixProduct;

static bool is_small(const MatrixProduct *p) {
    return larger(larger(p->c.rows, p->c.columns), p->a.columns) <= CPU_SMALL_ORDER &&
           p->c.rows * p->c.columns * p->a.columns <= MOST_SMALL_TERMS && p->c.rows > 1;
}

// As it is stored.
#define STORED_SIZES(matrix)                                                                       \
    (int)((matrix).form == FORM_PLAIN ? (matrix).rows : (matrix).columns),                         \
        (int)((matrix).form == FORM_PLAIN ? (matrix).columns : (matrix).rows)

// gemm would first copy the matrix, which takes longer than gemv's one pass over it.
static void multiply(const MatrixProduct *p) {
#define GEMM(SCALE)                                                                                \
    (CblasColMajor, operation(&p->a), operation(&p->b), (int)p->c.rows, (int)p->c.columns,         \
     (int)p->a.columns, SCALE(p->scalars.alpha), WHOLE(p->a), WHOLE(p->b), SCALE(p->scalars.beta), \
     WHOLE(p->c))
#define TIMES_COLUMN(SCALE)                                                                        \
    (CblasColMajor, operation(&p->a), STORED_SIZES(p->a), SCALE(p->scalars.alpha), WHOLE(p->a),    \
     p->b.data, (int)matrix_row_stride(&p->b), SCALE(p->scalars.beta), p->c.data, 1)
#define ROW_TIMES(SCALE)                                                                           \
    (CblasColMajor, transposed_operation(&p->b), STORED_SIZES(p->b), SCALE(p->scalars.alpha),      \
     WHOLE(p->b), p->a.data, (int)matrix_column_stride(&p->a), SCALE(p->scalars.beta),             \
     WHOLE(p->c))
    DType dtype = p->c.dtype;
    bool by_column = p->c.columns == 1 && p->b.form != FORM_ADJOINT;
    bool by_row = p->c.rows == 1 && p->a.form != FORM_ADJOINT;
    if (is_small(p) && p->scalars.alpha != 0) {
        small_gemm(p->scalars, &p->a, &p->b, &p->c);
        return;
    }
    // Some versions of gemv multiply by a beta of 0, and so keep a NaN.
    size_t size = (size_t)dtype_size(dtype);
    for (int64_t j = 0; (by_column || by_row) && p->scalars.beta == 0 && j < p->c.columns; j++)
        memset((char *)p->c.data + (size_t)(j * p->c.leading) * size, 0, size * (size_t)p->c.rows);
    if (by_column)
        CBLAS(dtype, gemv, TIMES_COLUMN);
    else if (by_row)
        CBLAS(dtype, gemv, ROW_TIMES);
    else
        CBLAS(dtype, gemm, GEMM);
}

// At most so many rows and columns of it, from this element on.
static Matrix block_at(Matrix matrix, int64_t row, int64_t column, int64_t rows, int64_t columns) {
    int64_t offset = row * matrix_row_stride(&matrix) + column * matrix_column_stride(&matrix);
    matrix.data = (char *)matrix.data + offset * dtype_size(matrix.dtype);
    matrix.rows = smaller(rows, matrix.rows - row);
    matrix.columns = smaller(columns, matrix.columns - column);
    return matrix;
}

// The product for that block of C.
static MatrixProduct product_at(const MatrixProduct *p, int64_t row, int64_t column, int64_t rows,
                                int64_t columns) {
    return (MatrixProduct){p->scalars, block_at(p->a, row, 0, rows, INT64_MAX),
                           block_at(p->b, 0, column, INT64_MAX, columns),
                           block_at(p->c, row, column, rows, columns)};
}

// Leaves A B in `room`, without gaps.
static void multiply_into(MatrixProduct p, void *room) {
    p.scalars = (Scalars){1, 0};
    p.c.data = room;
    p.c.leading = p.c.rows;
    multiply(&p);
}

// C = alpha terms + beta C, where the terms have no gaps.
static void add_to(Matrix c, Scalars scalars, const char *terms) {
    double _Complex beta = scalars.beta;
#define SCAL(SCALE) ((int)c.rows, SCALE(beta), target, 1)
#define AXPY(SCALE) ((int)c.rows, SCALE(scalars.alpha), (const void *)terms, 1, target, 1)
    size_t bytes = (size_t)(c.rows * dtype_size(c.dtype));
    for (int64_t j = 0; j < c.columns; j++, terms += bytes) {
        void *target = block_at(c, 0, j, c.rows, 1).data;
        if (beta == 0)
            memset(target, 0, bytes);
        else if (beta != 1)
            CBLAS(c.dtype, scal, SCAL);
        CBLAS(c.dtype, axpy, AXPY);
    }
}

static Status multiply_accurately(const MatrixProduct *p, Error *error) {
    bool is_plain = p->scalars.beta == 0 && (p->scalars.alpha == 1 || p->scalars.alpha == -1);
    bool is_one_group =
        smaller(p->c.rows, p->c.columns) > 1 && p->a.columns <= MOST_TERMS_ADDED_DIRECTLY;
    if (is_plain || is_one_group || is_small(p)) {
        multiply(p);
        return STATUS_OK;
    }
    void *room = calloc((size_t)(smaller(TILE, p->c.rows) * smaller(TILE, p->c.columns)),
                        (size_t)dtype_size(p->c.dtype));
    if (!room)
        return error_out_of_memory(error);
    for (int64_t column = 0; column < p->c.columns; column += TILE) {
        for (int64_t row = 0; row < p->c.rows; row += TILE) {
            MatrixProduct tile = product_at(p, row, column, TILE, TILE);
            multiply_into(tile, room);
            add_to(tile.c, p->scalars, room);
        }
    }
    free(room);
    return STATUS_OK;
}

static MatrixProduct first_product(const Bound *bound) {
    const Task *task = bound->task;
    int64_t right = task->settings.listed ? task_members(task) : 1;
    return (MatrixProduct){cpu_scalars(bound), bound_matrix(bound, &task->operands[0]),
                           bound_matrix(bound, &task->operands[right]),
                           bound_matrix(bound, &task->results[0])};
}

static Status multiply_members(void *context, int64_t first, int64_t end, Error *error) {
    const Bound *bound = context;
    const Task *task = bound->task;
    MatrixProduct batch = first_product(bound);
    for (int64_t member = first; member < end; member++) {
        MatrixProduct p = {batch.scalars, member_of(batch.a, member), member_of(batch.b, member),
                           member_of(batch.c, member)};
        if (task->settings.listed) {
            p.a = bound_matrix(bound, &task->operands[member]);
            p.b = bound_matrix(bound, &task->operands[task_members(task) + member]);
        }
        TRY(multiply_accurately(&p, error));
    }
    return STATUS_OK;
}

// A thin product, cut along its longest axis.
typedef struct ProductPieces {
    MatrixProduct whole;
    enum { CUT_ROWS, CUT_COLUMNS, CUT_TERMS } cut;
    int64_t length; // of a piece
    char *partials; // for CUT_TERMS, a C without gaps for each piece
    int64_t partial_bytes;
} ProductPieces;

static Status multiply_pieces(void *context, int64_t first, int64_t end, Error *error) {
    const ProductPieces *pieces = context;
    int64_t length = pieces->length;
    for (int64_t piece = first; piece < end; piece++) {
        MatrixProduct p = pieces->whole;
        if (pieces->cut == CUT_TERMS) {
            p.a = block_at(p.a, 0, piece * length, INT64_MAX, length);
            p.b = block_at(p.b, piece * length, 0, length, INT64_MAX);
            multiply_into(p, pieces->partials + piece * pieces->partial_bytes);
            continue;
        }
        p = pieces->cut == CUT_ROWS ? product_at(&p, piece * length, 0, length, INT64_MAX)
                                    : product_at(&p, 0, piece * length, INT64_MAX, length);
        TRY(multiply_accurately(&p, error));
    }
    return STATUS_OK;
}

static void join_pieces(const ProductPieces *pieces, int64_t count) {
    Matrix c = pieces->whole.c;
    Matrix sum = {pieces->partials, c.dtype, FORM_PLAIN, c.rows * c.columns, 1, c.rows * c.columns};
    for (int64_t piece = 1; piece < count; piece++)
        add_to(sum, (Scalars){1, 1}, pieces->partials + piece * pieces->partial_bytes);
    add_to(c, pieces->whole.scalars, pieces->partials);
}

static Status multiply_thin(const MatrixProduct *p, double nanoseconds, Error *error) {
    const Matrix *c = &p->c;
    ProductPieces pieces = {*p, c->rows > c->columns ? CUT_ROWS : CUT_COLUMNS,
                            .partial_bytes = c->rows * c->columns * dtype_size(c->dtype)};
    int64_t size = larger(c->rows, c->columns);
    // A matrix times a vector is best cut so that each thread reads one run of memory.
    bool terms_are_outermost =
        c->columns == 1 ? p->a.form == FORM_PLAIN : c->rows == 1 && p->b.form != FORM_PLAIN;
    if (p->a.columns * (terms_are_outermost ? 4 : 1) > size * (terms_are_outermost ? 1 : 4) &&
        pieces.partial_bytes <= MOST_PARTIAL_BYTES) {
        pieces.cut = CUT_TERMS;
        size = p->a.columns;
    }
    int64_t count = MOST_PIECES;
    while (count > 1 && (size / count < LEAST_PIECE_LENGTH ||
                         nanoseconds / (double)count < CPU_RANGE_NANOSECONDS))
        count /= 2;
    pieces.length = round_up(divide_up(size, count), PIECE_GRANULE);
    count = divide_up(size, pieces.length);
    if (pieces.cut == CUT_TERMS &&
        !(pieces.partials = malloc((size_t)(count * pieces.partial_bytes))))
        return error_out_of_memory(error);
    Status status =
        cpu_share_calls(count, nanoseconds / (double)count, multiply_pieces, &pieces, error);
    if (status == STATUS_OK && pieces.partials)
        join_pieces(&pieces, count);
    free(pieces.partials);
    return status;
}

Status cpu_gemm(const Bound *bound, Error *error) {
    MatrixProduct p = first_product(bound);
    bool is_thin = smaller(smaller(p.c.rows, p.c.columns), p.a.columns) <= MOST_THIN_SIZE;
    double nanoseconds = cpu_task_nanoseconds(bound->task);
    if (task_members(bound->task) == 1 && is_thin && nanoseconds >= 2 * CPU_RANGE_NANOSECONDS &&
        cpu_can_share_calls())
        return multiply_thin(&p, nanoseconds, error);
    BlasCalls calls = is_small(&p) && p.scalars.alpha != 0  ? CALLS_NONE
                      : smaller(p.c.rows, p.c.columns) == 1 ? CALLS_UNLOCKED
                                                            : CALLS_LOCKED;
    return cpu_each_member(bound, calls, multiply_members, error);
}
