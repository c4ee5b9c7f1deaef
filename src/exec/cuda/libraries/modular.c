// A single-precision product as int8 products of residues, a tile at a time. A tile that fails the
// guard goes to cuBLAS.
#include "exec/cuda/libraries/calls.h"

#include "ir/modular.h"
#include "modular_product.h"

#include <string.h>

// Larger products are faster with a call for each modulus.
enum { MAX_BATCHED_ELEMENTS = 12 << 20 };

static Status take_lines(Enqueue *call, DType dtype, int64_t count, int64_t length,
                         ResidueLines *lines, Error *error) {
    lines->is_complex = dtype_is_complex(dtype);
    TRY(calls_take(call, count * MODULAR_LINE_BYTES, &lines->statistics, error));
    return calls_take(call, modular_products(lines->is_complex) * count * length,
                      (void **)&lines->residues, error);
}

static Status convert(Enqueue *call, const Matrix *factor, bool by_rows, ResidueLines *lines,
                      Error *error) {
    bool is_along = by_rows != (factor->form == FORM_PLAIN);
    lines->data = factor->data;
    lines->count = by_rows ? factor->rows : factor->columns;
    lines->length = by_rows ? factor->columns : factor->rows;
    lines->line_stride = is_along ? factor->leading : 1;
    lines->element_stride = is_along ? 1 : factor->leading;
    lines->conjugated = factor->form == FORM_ADJOINT;
    lines->padded_count = modular_padded(lines->count);
    lines->padded_length = modular_padded(lines->length);
    CUDA_TRY(launch_residues(lines, call->stream));
    return STATUS_OK;
}

typedef struct ModularTile {
    BlasProduct product;
    ResidueProduct residues;
} ModularTile;

// Of the rows from `row` on and the columns from `column` on, for each modulus.
static Status multiply_residues(Enqueue *call, const ResidueProduct *residues, int64_t row,
                                int64_t rows, int64_t column, int64_t columns, Error *error) {
    static const int32_t one = 1;
    static const int32_t zero = 0;
    const ResidueLines *a = &residues->left;
    const ResidueLines *b = &residues->right;
    int64_t inner = a->padded_length;
    int64_t strides[] = {a->padded_count * inner, b->padded_count * inner,
                         a->padded_count * b->padded_count};
    int64_t count = modular_products(a->is_complex);
    int64_t together = rows * columns < MAX_BATCHED_ELEMENTS ? count : 1;
    for (int64_t i = 0; i < count; i += together) {
        const int8_t *left = a->residues + i * strides[0] + row * inner;
        const int8_t *right = b->residues + i * strides[1] + column * inner;
        int32_t *product = residues->products + i * strides[2] + column * a->padded_count + row;
        TRY(blas_status(cublasGemmStridedBatchedEx_64(
                            call->handles->blas, CUBLAS_OP_T, CUBLAS_OP_N, rows, columns, inner,
                            &one, left, CUDA_R_8I, inner, strides[0], right, CUDA_R_8I, inner,
                            strides[1], &zero, product, CUDA_R_32I, a->padded_count, strides[2],
                            together, CUBLAS_COMPUTE_32I, CUBLAS_GEMM_DEFAULT),
                        "gemm of int8", error));
    }
    return STATUS_OK;
}

// A triangle is covered by strips of columns.
static Status multiply_in_integers(Enqueue *call, void *context, Error *error) {
    const ResidueProduct *residues = &((ModularTile *)context)->residues;
    int64_t rows = residues->left.padded_count;
    int64_t columns = residues->right.padded_count;
    int64_t strip =
        residues->part == PRODUCT_WHOLE ? columns : modular_part(columns, MODULAR_STRIP);
    TRY(calls_set_scalar_mode(call, &(BlasScalars){.on_device = false}, error));
    for (int64_t column = 0; column < columns; column += strip) {
        int64_t width = smaller(strip, columns - column);
        int64_t first = residues->part == PRODUCT_LOWER ? column : 0;
        int64_t end = residues->part == PRODUCT_UPPER ? column + width : rows;
        TRY(multiply_residues(call, residues, first, end - first, column, width, error));
    }
    CUDA_TRY(launch_residue_reconstruction(residues, call->stream));
    return STATUS_OK;
}

static Status multiply_by_library(Enqueue *call, void *context, Error *error) {
    return cuda_multiply(call, &((ModularTile *)context)->product, error);
}

// The left factor has been converted.
static Status multiply_tile(Enqueue *call, ModularTile *tile, Error *error) {
    ResidueProduct *residues = &tile->residues;
    TRY(convert(call, &tile->product.b, false, &residues->right, error));
    residues->result = tile->product.c.data;
    residues->leading = tile->product.c.leading;
    residues->part = tile->product.part;
    residues->has_real_diagonal = tile->product.hermitian && residues->part != PRODUCT_WHOLE;
    CUDA_TRY(launch_residue_guard(residues, call->stream));
    return calls_branch(call, &residues->verdict->passed,
                        (Branch[]){multiply_by_library, multiply_in_integers}, tile, error);
}

static void set_scalar(ResidueProduct *residues, int index, const void *scalar, bool on_device) {
    residues->computed[index] = on_device ? scalar : NULL;
    if (!on_device)
        memcpy(residues->scalars[index], scalar,
               sizeof(float) * (residues->has_real_scalars ? 1 : 2));
}

// Fills in what all the tiles share.
static Status begin(Enqueue *call, const BlasProduct *whole, GemmSizes most, ModularTile *tile,
                    Error *error) {
    LibraryHandles *handles = call->handles;
    if (!handles->fallbacks) {
        CUDA_TRY(cudaHostAlloc((void **)&handles->fallbacks, sizeof *handles->fallbacks,
                               cudaHostAllocMapped));
        *handles->fallbacks = (FallbackCount){0};
    }
    DType dtype = whole->c.dtype;
    ResidueProduct *residues = &tile->residues;
    *residues = (ResidueProduct){.fallbacks = handles->fallbacks,
                                 .task = (int)(call->task - call->bound->plan->tasks.items),
                                 .has_real_scalars = !dtype_is_complex(dtype) || whole->hermitian};
    set_scalar(residues, 0, whole->scalars.alpha, whole->scalars.on_device);
    set_scalar(residues, 1, whole->scalars.beta, whole->scalars.on_device);
    TRY(take_lines(call, dtype, most.rows, most.inner, &residues->left, error));
    TRY(take_lines(call, dtype, most.columns, most.inner, &residues->right, error));
    TRY(calls_take(call, modular_products(dtype_is_complex(dtype)) * 4 * most.rows * most.columns,
                   (void **)&residues->products, error));
    TRY(calls_take(call, sizeof(ResidueVerdict), (void **)&residues->verdict, error));
    // With scalars on the device, herk copies from the host, which no conditional node can hold.
    bool on_device = whole->scalars.on_device;
    float(*scalars)[2] = on_device ? residues->verdict->scalars : residues->scalars;
    tile->product = (BlasProduct){.scalars = {scalars[0], scalars[1], on_device},
                                  .hermitian = whole->hermitian};
    return STATUS_OK;
}

Status cuda_multiply_modular(Enqueue *call, const BlasProduct *whole, Error *error) {
    GemmSizes sizes = {whole->c.rows, whole->c.columns, whole->a.columns};
    GemmSizes most = modular_tile(sizes, whole->part != PRODUCT_WHOLE);
    ModularTile tile;
    TRY(begin(call, whole, most, &tile, error));
    BlasProduct *product = &tile.product;
    for (int64_t start = 0; start < sizes.inner; start += most.inner) {
        for (int64_t row = 0; row < sizes.rows; row += most.rows) {
            product->a = matrix_block(&whole->a, row, start, most.rows, most.inner);
            TRY(convert(call, &product->a, true, &tile.residues.left, error));
            int64_t end = whole->part == PRODUCT_LOWER ? row + 1 : sizes.columns;
            for (int64_t column = whole->part == PRODUCT_UPPER ? row : 0; column < end;
                 column += most.columns) {
                product->b = matrix_block(&whole->b, start, column, most.inner, most.columns);
                product->c = matrix_block(&whole->c, row, column, most.rows, most.columns);
                product->part = row == column ? whole->part : PRODUCT_WHOLE;
                TRY(multiply_tile(call, &tile, error));
            }
        }
        set_scalar(&tile.residues, 1, calls_integer(whole->c.dtype, 1), false);
    }
    return STATUS_OK;
}
