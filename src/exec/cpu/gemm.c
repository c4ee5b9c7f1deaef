// Products of general matrices.
#include "exec/cpu/blas.h"
#include "exec/cpu/gemv.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_SMALL_TERMS = 4096, // in a product that small_gemm takes
    MOST_SMALL_VECTOR_TERMS = 36,
    // OpenBLAS scales the terms and adds them to C in groups: a few in gemv, and at least so many
    // in gemm. That would round a large C many times, and terms before they have cancelled. So a
    // longer product is finished first, a tile at a time.
    MOST_TERMS_ADDED_DIRECTLY = 96,
    TILE = 1024,
    // gemv adds its terms one after another, or in a few interleaved sums if they are adjacent. In
    // single precision it gets only so many at a time.
    MOST_SPACED_TERMS = 1024,
    MOST_ADJACENT_TERMS = 16384,
    COPY_COST = 8, // of an element, in multiplications
    PIECE_GRANULE = 8,
    LEAST_PIECE_LENGTH = 32, // since each copies the whole of the other factor, or has its own C
    MOST_PARTIAL_BYTES = 65536,
};

static bool is_small(const MatrixProduct *p) {
    bool has_vector = smaller(p->c.rows, p->c.columns) == 1;
    return larger(larger(p->c.rows, p->c.columns), p->a.columns) <= CPU_SMALL_ORDER &&
           p->c.rows * p->c.columns * p->a.columns <=
               (has_vector ? MOST_SMALL_VECTOR_TERMS : MOST_SMALL_TERMS);
}

static bool is_real_gemv(const MatrixProduct *p) {
    return !dtype_is_complex(p->c.dtype) &&
           (p->c.columns == 1
                ? matrix_row_stride(&p->b) == 1
                : p->c.rows == 1 && matrix_column_stride(&p->a) == 1 && p->c.leading == 1);
}

// With an alpha of 0, BLAS does not read the factors.
static bool needs_openblas(const MatrixProduct *p) {
    return p->scalars.alpha == 0 || !(is_real_gemv(p) || is_small(p));
}

// As it is stored.
#define STORED_SIZES(matrix)                                                                       \
    (int)((matrix).form == FORM_PLAIN ? (matrix).rows : (matrix).columns),                         \
        (int)((matrix).form == FORM_PLAIN ? (matrix).columns : (matrix).rows)

// gemm would first copy the matrix, which takes longer than gemv's one pass over it.
void cpu_multiply(const MatrixProduct *p) {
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
    if (!needs_openblas(p)) {
        if (!is_real_gemv(p))
            small_gemm(p->scalars, &p->a, &p->b, &p->c);
        else if (by_column)
            real_gemv(p->scalars, &p->a, p->b.data, p->c.data);
        else
            real_gemv(p->scalars, (Matrix[]){transposed(p->b)}, p->a.data, p->c.data);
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

// The product for that block of C.
static MatrixProduct product_at(const MatrixProduct *p, int64_t row, int64_t column, int64_t rows,
                                int64_t columns) {
    return (MatrixProduct){p->scalars, block_at(p->a, row, 0, rows, INT64_MAX),
                           block_at(p->b, 0, column, INT64_MAX, columns),
                           block_at(p->c, row, column, rows, columns)};
}

// The product that leaves A B in `room`, without gaps.
static MatrixProduct product_into(MatrixProduct p, void *room) {
    p.scalars = (Scalars){1, 0};
    p.c.data = room;
    p.c.leading = p.c.rows;
    return p;
}

static void multiply_into(MatrixProduct p, void *room) {
    p = product_into(p, room);
    cpu_multiply(&p);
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

// The product for those terms.
static MatrixProduct product_of_terms(MatrixProduct p, int64_t first, int64_t count) {
    p.a = block_at(p.a, 0, first, INT64_MAX, count);
    p.b = block_at(p.b, first, 0, count, INT64_MAX);
    return p;
}

// Of a product with a vector: whether the matrix has each term's elements together in memory.
static bool terms_are_outermost(const MatrixProduct *p) {
    return p->c.columns == 1 ? p->a.form == FORM_PLAIN : p->c.rows == 1 && p->b.form != FORM_PLAIN;
}

// A product with a vector in single precision, whose stretches of terms are added in double.
static void multiply_in_stretches(const MatrixProduct *p, int64_t stretch) {
    for (int64_t first = 0; first < p->c.rows * p->c.columns; first += TILE) {
        MatrixProduct tile =
            p->c.columns == 1 ? product_at(p, first, 0, TILE, 1) : product_at(p, 0, first, 1, TILE);
        int64_t count = tile.c.rows * tile.c.columns * (dtype_is_complex(p->c.dtype) ? 2 : 1);
        float sums[2 * TILE] = {0};
        double totals[2 * TILE] = {0};
        for (int64_t term = 0; term < p->a.columns; term += stretch) {
            multiply_into(product_of_terms(tile, term, stretch), sums);
            for (int64_t i = 0; i < count; i++)
                totals[i] += sums[i];
        }
        for (int64_t i = 0; i < count; i++)
            sums[i] = (float)totals[i];
        add_to(tile.c, p->scalars, (const char *)sums);
    }
}

static Status multiply_accurately(const MatrixProduct *p, Error *error) {
    int64_t stretch = terms_are_outermost(p) ? MOST_SPACED_TERMS : MOST_ADJACENT_TERMS;
    if (p->a.columns > stretch && smaller(p->c.rows, p->c.columns) == 1 &&
        dtype_is_single(p->c.dtype)) {
        multiply_in_stretches(p, stretch);
        return STATUS_OK;
    }
    bool is_plain = p->scalars.beta == 0 && (p->scalars.alpha == 1 || p->scalars.alpha == -1);
    bool is_one_group =
        smaller(p->c.rows, p->c.columns) > 1 && p->a.columns <= MOST_TERMS_ADDED_DIRECTLY;
    if (is_plain || is_one_group || is_small(p)) {
        cpu_multiply(p);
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

// A product cut into a grid of blocks of C, or else along its inner axis.
typedef struct ProductPieces {
    MatrixProduct whole;
    int64_t rows, columns, terms; // of a piece
    char *partials;               // if the inner axis is cut, a C without gaps for each piece
    int64_t partial_bytes;
} ProductPieces;

static Status multiply_pieces(void *context, int64_t first, int64_t end, Error *error) {
    const ProductPieces *pieces = context;
    int64_t down = divide_up(pieces->whole.c.rows, pieces->rows);
    for (int64_t piece = first; piece < end; piece++) {
        MatrixProduct p = pieces->whole;
        if (pieces->partials) {
            p = product_into(product_of_terms(p, piece * pieces->terms, pieces->terms),
                             pieces->partials + piece * pieces->partial_bytes);
        } else {
            p = product_at(&p, piece % down * pieces->rows, piece / down * pieces->columns,
                           pieces->rows, pieces->columns);
        }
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

static bool is_best_cut_inside(const MatrixProduct *p, int64_t partial_bytes) {
    // A matrix times a vector is best cut so that each thread reads one run of memory.
    int64_t size = larger(p->c.rows, p->c.columns);
    return partial_bytes <= MOST_PARTIAL_BYTES &&
           p->a.columns > (terms_are_outermost(p) ? size / 4 : size * 4);
}

static int64_t piece_length(int64_t size, int64_t count) {
    return larger(round_up(divide_up(size, count), PIECE_GRANULE), LEAST_PIECE_LENGTH);
}

// The grid whose blocks take least time, with the copies of their factors.
static void choose_grid(ProductPieces *pieces, int64_t count) {
    const Matrix *c = &pieces->whole.c;
    int64_t least = INT64_MAX;
    for (int64_t down = 1; down <= count; down++) {
        int64_t rows = smaller(piece_length(c->rows, down), c->rows);
        int64_t columns = smaller(piece_length(c->columns, count / down), c->columns);
        int64_t cost = rows * columns + COPY_COST * (rows + columns);
        if (cost < least) {
            least = cost;
            pieces->rows = rows;
            pieces->columns = columns;
        }
    }
}

static Status multiply_in_pieces(const MatrixProduct *p, double nanoseconds, int64_t count,
                                 Error *error) {
    const Matrix *c = &p->c;
    ProductPieces pieces = {*p, c->rows, c->columns,
                            .partial_bytes = c->rows * c->columns * dtype_size(c->dtype)};
    if (count > 1 && is_best_cut_inside(p, pieces.partial_bytes)) {
        pieces.terms = piece_length(p->a.columns, count);
        count = divide_up(p->a.columns, pieces.terms);
        pieces.partials = malloc((size_t)(count * pieces.partial_bytes));
        if (!pieces.partials)
            return error_out_of_memory(error);
    } else {
        choose_grid(&pieces, count);
        count = divide_up(c->rows, pieces.rows) * divide_up(c->columns, pieces.columns);
    }
    Status status =
        cpu_share_calls(count, nanoseconds / (double)count, multiply_pieces, &pieces, error);
    if (status == STATUS_OK && pieces.partials)
        join_pieces(&pieces, count);
    free(pieces.partials);
    return status;
}

Status cpu_multiply_on_pool(const MatrixProduct *p, double nanoseconds, Error *error) {
    int64_t pieces = needs_openblas(p) ? cpu_count_calls(nanoseconds)
                                       : smaller(cpu_most_callers(),
                                                 (int64_t)(nanoseconds / CPU_RANGE_NANOSECONDS));
    return multiply_in_pieces(p, nanoseconds, larger(pieces, 1), error);
}

// OpenBLAS shares a thin product badly among its threads, and never cuts the inner axis.
Status cpu_gemm(const Bound *bound, Error *error) {
    MatrixProduct p = first_product(bound);
    if (cpu_prefers_pool(bound->task, smaller(smaller(p.c.rows, p.c.columns), p.a.columns)))
        return cpu_multiply_on_pool(&p, cpu_task_nanoseconds(bound->task), error);
    BlasCalls calls = !needs_openblas(&p) && p.a.columns <= MOST_TERMS_ADDED_DIRECTLY ? CALLS_NONE
                      : smaller(p.c.rows, p.c.columns) == 1 ? CALLS_UNLOCKED
                                                            : CALLS_LOCKED;
    return cpu_each_member(bound, calls, multiply_members, error);
}
