// Running sums and products. Sums are in double precision, and for float64 also keep what each
// addition rounds away. Products are in extended precision.
#include "exec/cpu/tasks.h"
#include "exec/cpu/threads.h"
#include "exec/cpu/two_sum.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    STRIP_COLUMNS = 128, // that a thread takes together
    STRIP_ROWS = 16, // that a column of a full strip takes before its neighbour, which shares their
                     // cache lines
    // Sums over few strips are cut along the axis too.
    STRIPS_WANTED = 64,
    LEAST_PIECE_ELEMENTS = 32768,
    ELEMENT_NANOSECONDS = 2,
};

typedef union ScanTotal {
    struct {
        double sum, error;
    };
    uint64_t integer; // unsigned, so that it wraps
    long double product;
    long double _Complex pair;
} ScanTotal;

// Takes `count` elements into `total`. Unless `to` is NULL, it gets each running value; to those of
// a sum, `before` is added.
typedef void ScanLine(ScanTotal *total, const ScanTotal *before, const void *from, void *to,
                      int64_t count, int64_t stride);

static void sum_float64(ScanTotal *total, const ScanTotal *before, const void *from, void *to,
                        int64_t count, int64_t stride) {
    ScanTotal own = {{total->sum, total->error}};
    ScanTotal start = {{before->sum, before->error}};
    for (int64_t at = 0; at < count * stride; at += stride) {
        add_compensated(&own.sum, &own.error, ((const double *)from)[at]);
        double error = start.error + own.error;
        // Subtracting leaves a sum of -0 as it is.
        if (to)
            ((double *)to)[at] = (start.sum + own.sum) - (isnan(error) ? 0 : 0 - error);
    }
    total->sum = own.sum;
    total->error = own.error;
}

#define SCAN_LINE(name, Type, member, operator, output)                                            \
    static void name(ScanTotal *total, const ScanTotal *before, const void *from, void *to,        \
                     int64_t count, int64_t stride) {                                              \
        (void)before;                                                                              \
        __typeof__(total->member) own = total->member;                                             \
        for (int64_t at = 0; at < count * stride; at += stride) {                                  \
            own = own operator((const Type *)from)[at];                                            \
            if (to)                                                                                \
                ((Type *)to)[at] = (Type)(output);                                                 \
        }                                                                                          \
        total->member = own;                                                                       \
    }

SCAN_LINE(sum_int64, uint64_t, integer, +, before->integer + own)
SCAN_LINE(sum_float32, float, sum, +, before->sum + own)
SCAN_LINE(product_int64, uint64_t, integer, *, own)
SCAN_LINE(product_float32, float, product, *, own)
SCAN_LINE(product_float64, double, product, *, own)
SCAN_LINE(product_complex64, Complex64, pair, *, own)
SCAN_LINE(product_complex128, Complex128, pair, *, own)

// The array as `outer` matrices, each of which is scanned down its columns.
typedef struct ScanRun {
    ScanLine *line;
    bool sums;
    DType dtype;
    int64_t size; // of an element
    const char *from;
    char *to;
    int64_t outer, rows, columns, matrix_stride;
    int64_t strips;       // of each matrix
    int64_t pieces, span; // of each strip, and their rows
    ScanTotal *befores;   // for each piece and column, if the pieces are taken in any order
    bool is_totalling;    // the first of two passes, which finds those
    atomic_bool *has_infinite_piece;
} ScanRun;

static ScanTotal zero_total(const ScanRun *run) {
    return run->dtype == DTYPE_INT64 ? (ScanTotal){.integer = 0} : (ScanTotal){{-0.0, 0}};
}

static void add_total(const ScanRun *run, ScanTotal *total, const ScanTotal *more) {
    if (run->dtype == DTYPE_INT64) {
        total->integer += more->integer;
        return;
    }
    add_compensated(&total->sum, &total->error, more->sum);
    total->error += more->error;
}

// A product starts from its first factor, since 1 times a complex infinity has a NaN in it.
static ScanTotal first_factor(const ScanRun *run, int64_t at) {
    memcpy(run->to + at, run->from + at, (size_t)run->size);
    Wide value = scalar_load(run->from + at, run->dtype).value;
    return run->dtype == DTYPE_INT64      ? (ScanTotal){.integer = (uint64_t)value.integer}
           : dtype_is_complex(run->dtype) ? (ScanTotal){.pair = value.pair}
                                          : (ScanTotal){.product = value.real};
}

static int strip_width(const ScanRun *run, int64_t strip) {
    return (int)smaller(STRIP_COLUMNS, run->columns - strip % run->strips * STRIP_COLUMNS);
}

static void scan_piece(const ScanRun *run, int64_t strip, int64_t piece, const ScanTotal *befores,
                       ScanTotal *totals) {
    int width = strip_width(run, strip);
    int64_t start = strip / run->strips * run->matrix_stride + strip % run->strips * STRIP_COLUMNS;
    int64_t end = smaller(run->rows, (piece + 1) * run->span);
    int64_t step = run->columns == 1 ? run->span : STRIP_ROWS * STRIP_COLUMNS / width;
    for (int column = 0; column < width; column++)
        totals[column] =
            run->sums ? zero_total(run) : first_factor(run, (start + column) * run->size);
    for (int64_t row = piece * run->span + !run->sums; row < end; row += step) {
        for (int column = 0; column < width; column++) {
            int64_t at = (start + row * run->columns + column) * run->size;
            run->line(&totals[column], &befores[column], run->from + at,
                      run->is_totalling ? NULL : run->to + at, smaller(step, end - row),
                      run->columns);
        }
    }
    for (int column = 0; piece > 0 && run->dtype == DTYPE_FLOAT64 && column < width; column++)
        if (!isfinite(totals[column].sum))
            *run->has_infinite_piece = true;
}

static Status scan_strips(void *context, int64_t first, int64_t end, Error *error) {
    (void)error;
    const ScanRun *run = context;
    ScanTotal befores[STRIP_COLUMNS];
    ScanTotal totals[STRIP_COLUMNS];
    for (int64_t strip = first; strip < end; strip++) {
        for (int column = 0; column < strip_width(run, strip); column++)
            befores[column] = zero_total(run);
        for (int64_t piece = 0; piece < run->pieces; piece++) {
            scan_piece(run, strip, piece, befores, totals);
            for (int column = 0; run->pieces > 1 && column < strip_width(run, strip); column++)
                add_total(run, &befores[column], &totals[column]);
        }
    }
    return STATUS_OK;
}

static ScanTotal *befores_of(const ScanRun *run, int64_t strip, int64_t piece) {
    return &run->befores[(strip * run->pieces + piece) * smaller(run->columns, STRIP_COLUMNS)];
}

static Status scan_pieces(void *context, int64_t first, int64_t end, Error *error) {
    (void)error;
    const ScanRun *run = context;
    ScanTotal totals[STRIP_COLUMNS];
    for (int64_t item = first; item < end; item++) {
        int64_t strip = item / run->pieces;
        ScanTotal *befores = befores_of(run, strip, item % run->pieces);
        scan_piece(run, strip, item % run->pieces, befores, totals);
        if (run->is_totalling)
            memcpy(befores, totals, (size_t)strip_width(run, strip) * sizeof *totals);
    }
    return STATUS_OK;
}

// Gives the bits that scan_strips does, with twice the work.
static Status scan_in_two_passes(ScanRun *run, double strip_nanoseconds, Error *error) {
    int64_t strips = run->outer * run->strips;
    int64_t items = strips * run->pieces;
    run->befores =
        calloc((size_t)(items * smaller(run->columns, STRIP_COLUMNS)), sizeof(ScanTotal));
    if (!run->befores)
        return error_out_of_memory(error);
    double nanoseconds = strip_nanoseconds / (double)run->pieces;
    run->is_totalling = true;
    Status status = cpu_parallel(items, nanoseconds, scan_pieces, run, error);
    for (int64_t strip = 0; strip < strips; strip++) {
        for (int column = 0; column < strip_width(run, strip); column++) {
            ScanTotal before = zero_total(run);
            for (int64_t piece = 0; piece < run->pieces; piece++) {
                ScanTotal total = befores_of(run, strip, piece)[column];
                befores_of(run, strip, piece)[column] = before;
                add_total(run, &before, &total);
            }
        }
    }
    run->is_totalling = false;
    if (status == STATUS_OK)
        status = cpu_parallel(items, nanoseconds, scan_pieces, run, error);
    free(run->befores);
    return status;
}

// An exclusive scan is an inclusive one of all rows but the last, below a row of the identity.
static void make_inclusive(ScanRun *run) {
    Wide identity;
    scalar_store(scalar_convert(scalar_integer(!run->sums), run->dtype), &identity);
    for (int64_t matrix = 0; matrix < run->outer; matrix++)
        for (int64_t column = 0; column < run->columns; column++)
            memcpy(run->to + (matrix * run->matrix_stride + column) * run->size, &identity,
                   (size_t)run->size);
    run->to += run->columns * run->size;
    run->rows--;
}

Status cpu_scan(const Bound *bound, Error *error) {
    static ScanLine *const lines[DTYPE_COUNT][2] = {
        [DTYPE_INT64] = {product_int64, sum_int64},
        [DTYPE_FLOAT32] = {product_float32, sum_float32},
        [DTYPE_FLOAT64] = {product_float64, sum_float64},
        [DTYPE_COMPLEX64] = {product_complex64},
        [DTYPE_COMPLEX128] = {product_complex128},
    };
    const Task *task = bound->task;
    const View *view = &task->results[0].view;
    Shape after = shape_select(&view->shape, ~axes_all(task->settings.axis + 1));
    atomic_bool has_infinite_piece = false;
    ScanRun run = {.has_infinite_piece = &has_infinite_piece,
                   .sums = task->settings.reduction == REDUCTION_SUM,
                   .from = bound_address(bound, &task->operands[0]),
                   .to = bound_address(bound, &task->results[0]),
                   .rows = view->shape.sizes[task->settings.axis]};
    // The parts of complex numbers are summed as columns of their own.
    run.dtype = run.sums ? dtype_real_part(view->dtype) : view->dtype;
    run.size = dtype_size(run.dtype);
    run.line = lines[run.dtype][run.sums];
    run.outer = shape_count(&view->shape) / run.rows / shape_count(&after);
    run.columns = shape_bytes(&after, view->dtype) / run.size;
    run.matrix_stride = run.rows * run.columns;
    if (task->settings.exclusive)
        make_inclusive(&run);
    if (run.rows == 0)
        return STATUS_OK;

    run.strips = divide_up(run.columns, STRIP_COLUMNS);
    int64_t strips = run.outer * run.strips;
    int64_t elements = run.rows * run.columns / run.strips;
    // A piece of a product could overflow where the whole, after a zero, does not.
    int64_t pieces = smaller(STRIPS_WANTED / strips, elements / LEAST_PIECE_ELEMENTS);
    run.span = divide_up(run.rows, run.sums ? larger(pieces, 1) : 1);
    run.pieces = divide_up(run.rows, run.span);
    double nanoseconds = ELEMENT_NANOSECONDS * (double)elements;
    TRY(run.pieces > 1 && cpu_thread_count() > 2 * strips
            ? scan_in_two_passes(&run, nanoseconds, error)
            : cpu_parallel(strips, nanoseconds, scan_strips, &run, error));
    if (!has_infinite_piece)
        return STATUS_OK;
    // The sum before that piece may have kept it in range.
    run.span = run.rows;
    run.pieces = 1;
    return cpu_parallel(strips, nanoseconds, scan_strips, &run, error);
}
