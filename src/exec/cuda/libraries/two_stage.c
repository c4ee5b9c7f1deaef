// The eigenvalues of a Hermitian matrix by the reduction of kernels/band_form.h, and bisection.
#include "exec/cuda/libraries/calls.h"

#include "band_form.h"
#include "ir/spectra.h"
#include "tridiagonal.h"

_Static_assert((int)BAND_WIDTH == (int)SPECTRA_BAND_WIDTH, "the planner sizes the workspace");

// The matrix is kept up to date in blocks of so many columns, each from the diagonal block down.
enum { BLOCK_COLUMNS = 2048 };

typedef struct TrailingMatrix {
    Enqueue *call;
    Matrix a, u, v, w;
    Matrix left, right; // [V W] and [W V]
    Matrix square;
} TrailingMatrix;

static Status multiply(Enqueue *call, double alpha, Matrix a, Matrix b, int beta, Matrix c,
                       Error *error) {
    cuDoubleComplex stored;
    scalar_store(scalar_convert(scalar_real(alpha), c.dtype), &stored);
    BlasScalars scalars = {&stored, calls_integer(c.dtype, beta)};
    return cuda_multiply(call, &(BlasProduct){a, b, c, scalars}, error);
}

static Matrix rows_of(const Matrix *matrix, int64_t first, int64_t count) {
    return matrix_block(matrix, first, 0, count, INT64_MAX);
}

static Matrix adjoint(Matrix plain) {
    return matrix_turned(&plain, FORM_ADJOINT);
}

static int64_t block_width(const TrailingMatrix *self, int64_t column) {
    return smaller(BLOCK_COLUMNS - column % BLOCK_COLUMNS, self->a.columns - column);
}

// W = A U - V U.H A U / 2, from that row and column on.
static Status make_w(const TrailingMatrix *self, int64_t first, Error *error) {
    Enqueue *call = self->call;
    for (int64_t at = first, width = 0; at < self->a.columns; at += width) {
        width = block_width(self, at);
        TRY(multiply(call, 1, matrix_block(&self->a, at, at, INT64_MAX, width),
                     rows_of(&self->u, at, width), at > first, rows_of(&self->w, at, INT64_MAX),
                     error));
        if (at + width < self->a.rows)
            TRY(multiply(call, 1, adjoint(matrix_block(&self->a, at + width, at, INT64_MAX, width)),
                         rows_of(&self->u, at + width, INT64_MAX), 1, rows_of(&self->w, at, width),
                         error));
    }
    Matrix w = rows_of(&self->w, first, INT64_MAX);
    TRY(multiply(call, 1, adjoint(rows_of(&self->u, first, INT64_MAX)), w, 0, self->square, error));
    return multiply(call, -0.5, rows_of(&self->v, first, INT64_MAX), self->square, 1, w, error);
}

// A -= V W.H + W V.H
static Status update(const TrailingMatrix *self, int64_t first, Error *error) {
    for (int64_t at = first, width = 0; at < self->a.columns; at += width) {
        width = block_width(self, at);
        TRY(multiply(self->call, -1, rows_of(&self->left, at, INT64_MAX),
                     adjoint(rows_of(&self->right, at, width)), 1,
                     matrix_block(&self->a, at, at, INT64_MAX, width), error));
    }
    return STATUS_OK;
}

static Matrix plain(DType dtype, void *data, int64_t rows, int64_t columns) {
    return (Matrix){.data = data,
                    .dtype = dtype,
                    .form = FORM_PLAIN,
                    .rows = rows,
                    .columns = columns,
                    .leading = rows};
}

// `call` is a copy, so that each member finds the same workspace free.
static Status find_values(Enqueue call, const Decomposition *a, Error *error) {
    DType dtype = a->dtype;
    BandForm form = {element_type(dtype), (int)a->rows};
    void *scratch = NULL;
    band_lay_out(&form, NULL);
    TRY(calls_take(&call, form.bytes, &scratch, error));
    band_lay_out(&form, scratch);
    TRY(calls_set_blas_workspace(&call, error));
    int64_t n = form.padded;
    TrailingMatrix trailing = {&call,
                               plain(dtype, form.matrix, n, n),
                               plain(dtype, form.u, n, BAND_WIDTH),
                               plain(dtype, form.v, n, BAND_WIDTH),
                               plain(dtype, form.w, n, BAND_WIDTH),
                               plain(dtype, form.v, n, BAND_TERMS),
                               plain(dtype, form.w, n, BAND_TERMS),
                               plain(dtype, form.square, BAND_WIDTH, BAND_WIDTH)};
    CUDA_TRY(cudaMemsetAsync(a->info, 0, sizeof *a->info, call.stream));
    CUDA_TRY(launch_band_start(&form, a->matrix, a->leading, call.stream));
    for (int first = BAND_WIDTH; first < n; first += BAND_WIDTH) {
        CUDA_TRY(launch_band_panel(&form, first - BAND_WIDTH, call.stream));
        TRY(make_w(&trailing, first, error));
        TRY(update(&trailing, first, error));
    }
    CUDA_TRY(launch_bulge_chase(&form, call.stream));
    TridiagonalMatrix tridiagonal = {form.order, (int)dtype_size(a->value_dtype), form.diagonal,
                                     form.beside};
    CUDA_TRY(launch_bisection(&tridiagonal, false, a->values, call.stream));
    return STATUS_OK;
}

Status cuda_two_stage(Enqueue *call, Error *error) {
    for (int64_t member = 0; member < call->members; member++) {
        Decomposition a = bound_decomposition(call->bound, member);
        TRY(find_values(*call, &a, error));
    }
    return STATUS_OK;
}
