#include "exec/cpu/panel.h"

#include "base/philox.h"

#include <lapacke.h>
#include <math.h>
#include <string.h>

static void conjugate(Panel *panel) {
    int count = panel->rows * panel->columns;
    if (panel->dtype == DTYPE_COMPLEX64)
        LAPACKE_clacgv_work(count, panel->entries, 1);
    else
        LAPACKE_zlacgv_work(count, panel->entries, 1);
}

void panel_exchange(const Bound *bound, const Operand *operand, int64_t member, int64_t first,
                    Panel *panel, bool stores) {
    const View *view = &operand->view;
    int64_t size = dtype_size(view->dtype);
    int64_t stride = 0;
    view_batch_stride(view, &stride);
    const int64_t *strides = &view->strides[view->shape.rank - 2];
    char *start = (char *)bound_address(bound, operand) + member * stride * size;
    start += first * strides[1] * size;
    BlockLayout layout = {panel->columns, panel->rows, strides[1], strides[0]};
    if (stores)
        block_store(panel->entries, start, &layout, size);
    else
        block_load(panel->entries, start, &layout, size);
    if (view->conjugated && dtype_is_complex(view->dtype))
        conjugate(panel);
}

// Without their signs, numbers are ordered as their bits are, and NaN comes last.
VECTORISED static double largest_of(const void *numbers, int count, bool is_single) {
    union {
        int32_t bits;
        float number;
    } narrow = {0};
    union {
        int64_t bits;
        double number;
    } wide = {0};
    for (int i = 0; is_single && i < count; i++) {
        int32_t bits = 0;
        memcpy(&bits, (const float *)numbers + i, sizeof bits);
        narrow.bits = (bits & INT32_MAX) > narrow.bits ? bits & INT32_MAX : narrow.bits;
    }
    for (int i = 0; !is_single && i < count; i++) {
        int64_t bits = 0;
        memcpy(&bits, (const double *)numbers + i, sizeof bits);
        wide.bits = larger(bits & INT64_MAX, wide.bits);
    }
    double largest = is_single ? narrow.number : wide.number;
    return isnan(largest) ? INFINITY : largest;
}

double largest_part(DType dtype, const void *elements, int count) {
    return largest_of(elements, count * (dtype_is_complex(dtype) ? 2 : 1), dtype_is_single(dtype));
}

// A quarter of a probe cannot overflow.
void panel_set_probes(Panel *x, int probes, double size) {
    for (int probe = 0; probe < probes; probe++)
        for (int row = 0; row < x->rows; row++)
            panel_set(x, row, x->columns + probe,
                      size / 4 *
                          quick_probe((unsigned)(row + larger(x->rows, SMALL_MAX_ORDER) * probe)));
}

double panel_probed_size(const Panel *x, int probes) {
    return 4 * largest_part(x->dtype, panel_at(x, 0, x->columns), probes * x->rows);
}

void gesv_report(const Bound *bound, int64_t member, int32_t fault, double error) {
    const Operand *results = bound->task->results;
    element_set(results[GESV_ERRORS].view.dtype, bound_address(bound, &results[GESV_ERRORS]),
                member, error);
    ((int32_t *)bound_address(bound, &results[GESV_FAULTS]))[member] = fault;
}
