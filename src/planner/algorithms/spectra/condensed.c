// The eigenpairs or the singular values of a large matrix by lapipe's own reduction to tridiagonal
// or bidiagonal form (kernels/condensed_form.cu). Each is the first attempt of a verified
// decomposition, whose second is the library's.
#include "planner/algorithms/counts.h"
#include "planner/algorithms/spectra/spectra.h"

#include <math.h>

// The kernel's tiles need this much, and it adds up the sums of at most 511 of them for a row.
enum { LEAST_SHARED_BYTES = 96 * KIB, MAX_ROWS = 100000 };

static bool is_hermitian(const Operation *operation) {
    return operation->primitive == PRIMITIVE_SYEVD;
}

static bool applies(const Operation *operation, const Conditions *conditions) {
    const Settings *settings = operation->settings;
    return (is_hermitian(operation) || !settings->vectors) && !settings->verifies &&
           !settings->robust && !conditions->as_written &&
           shape_rows(operation->operands[0]) <= MAX_ROWS &&
           conditions->machine->shared_bytes >= LEAST_SHARED_BYTES;
}

// The updates of the trailing matrix; and the merges and the reflection of the vectors.
static double flops(const Operation *operation) {
    double n = (double)operation_order(operation);
    if (!is_hermitian(operation))
        return 2 * weighted_elements(operation) * n;
    double merges = 1.5 * n * n * all_columns(operation);
    return operation->settings->vectors ? 3 * weighted_elements(operation) * n + merges
                                        : weighted_elements(operation) * n;
}

// A step passes two barriers, and reads what is left of the matrix and is not kept on the chip.
static double waits(const Operation *operation) {
    const double bytes_per_wait = 9e6;
    const double kept_bytes = 12e6;
    double n = (double)operation_order(operation);
    double rows = (double)shape_rows(operation->operands[0]);
    double bytes =
        rows * n * (double)dtype_size(operation->dtype) / (is_hermitian(operation) ? 2 : 1);
    double mean_bytes = bytes * (0.5 - n / rows / 6) * fmax(1 - sqrt(kept_bytes / bytes), 0);
    double steps = is_hermitian(operation) ? n : 2 * n;
    return (double)operation_members(operation) * (steps * (1.8 + mean_bytes / bytes_per_wait) +
                                                   (operation->settings->vectors ? 150 : 40));
}

// For one member: a padded copy with its panels and partial sums, and for the vectors three real
// matrices and a block of reflectors.
static int64_t workspace(const Operation *operation) {
    int64_t rows = round_up(shape_rows(operation->operands[0]), 32);
    int64_t n = operation_order(operation);
    int64_t block = smaller(n, SPECTRA_REFLECTOR_BLOCK);
    int64_t size = dtype_size(operation->dtype);
    int64_t reduction = rows * (n + 200 + smaller(rows / 64, 512)) * size;
    int64_t vectors = larger((3 * rows + 32) * n * dtype_size(dtype_real_part(operation->dtype)),
                             block * (block + n) * size);
    return reduction + (operation->settings->vectors ? vectors : 0) + 64 * KIB +
           blas_workspace(operation);
}

#define CONDENSED_LEAF(own_name, own_primitive)                                                    \
    {                                                                                              \
        .name = (own_name), .primitive = (own_primitive), .applies = applies, .flops = flops,      \
        .waits = waits, .efficiency = 0.6, .workspace = workspace, .leaf = LEAF_CONDENSED,         \
        .layouts = &layouts_of_factorisation, .needs_host = true                                   \
    }

const Algorithm syevd_tridiagonal = CONDENSED_LEAF("tridiagonal", PRIMITIVE_SYEVD);
const Algorithm gesvd_bidiagonal = CONDENSED_LEAF("bidiagonal", PRIMITIVE_GESVD);

// Eigenvalues alone in two stages (kernels/band_form.cu), which read the matrix once for each panel
// and not for each column. The vectors would have to pass back through both.
enum { PANEL_OWN_BYTES = 28 * KIB, PANEL_MOST_BLOCKS = 256 };

// A panel is spread over the shared memory of all the multiprocessors.
static bool band_applies(const Operation *operation, const Conditions *conditions) {
    const Machine *machine = conditions->machine;
    int64_t rows_of_block = (machine->shared_bytes - PANEL_OWN_BYTES) /
                            ((SPECTRA_BAND_WIDTH + 1) * dtype_size(operation->dtype));
    return applies(operation, conditions) && !operation->settings->vectors &&
           operation_order(operation) <=
               rows_of_block * smaller(machine->multiprocessors, PANEL_MOST_BLOCKS);
}

static double band_flops(const Operation *operation) {
    return 4.0 / 3 * weighted_elements(operation) * (double)operation_order(operation);
}

// Products with so few columns are bound by memory, and a complex element has twice the work for
// each byte.
static double band_efficiency(const Operation *operation) {
    return dtype_is_complex(operation->dtype) ? 0.44 : 0.22;
}

// A barrier in a panel, two steps of a sweep and the bisection, for each column.
static double band_waits(const Operation *operation) {
    return (2.3 + 0.09 * (double)dtype_size(operation->dtype)) * all_columns(operation) +
           40 * (double)operation_members(operation);
}

static int64_t band_workspace(const Operation *operation) {
    int64_t n = round_up(operation_order(operation), SPECTRA_BAND_WIDTH);
    return n * (n + INT64_C(7) * SPECTRA_BAND_WIDTH) * dtype_size(operation->dtype) + 512 * KIB +
           blas_workspace(operation);
}

const Algorithm syevd_band = {.name = "band",
                              .primitive = PRIMITIVE_SYEVD,
                              .applies = band_applies,
                              .flops = band_flops,
                              .waits = band_waits,
                              .efficiency_of = band_efficiency,
                              .workspace = band_workspace,
                              .leaf = LEAF_TWO_STAGE,
                              .layouts = &layouts_of_factorisation,
                              .needs_host = true};
