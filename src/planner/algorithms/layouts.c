#include "planner/algorithms/layouts.h"

const Layouts layouts_of_factorisation = {{PLAIN_MATRIX},
                                          {LAYOUT_MATRIX, LAYOUT_DENSE, LAYOUT_DENSE}};
const Layouts layouts_of_reflectors = {{PLAIN_MATRIX, DENSE_ARRAY}, {LAYOUT_MATRIX}};
const Layouts layouts_of_gemm = {{ANY_MATRIX, ANY_MATRIX, PLAIN_MATRIX}, {LAYOUT_MATRIX}};

const Layouts layouts_of_syrk = {{SYMMETRIC_MATRIX, PLAIN_MATRIX}, {LAYOUT_MATRIX}};

const Layouts layouts_of_trsm = {{ANY_MATRIX, PLAIN_MATRIX}, {LAYOUT_MATRIX}};

const Layouts layouts_dense = {{DENSE_ARRAY, DENSE_ARRAY, DENSE_ARRAY, DENSE_ARRAY},
                               {LAYOUT_DENSE}};

OperandRule layouts_rule(const Layouts *layouts, const Settings *settings, int index, int count) {
    if (!layouts || settings_take_scalar(settings, index, count))
        return (OperandRule){LAYOUT_STRIDED};
    OperandRule rule = layouts->operands[settings->listed ? 0 : index];
    if (settings->hermitian && rule.forms == FORM_SYMMETRIC)
        rule.forms = FORM_PLAIN | FORM_ADJOINT;
    return rule;
}

Form layouts_form(const View *view, Order order, unsigned accepted) {
    int64_t stride = 0;
    if (!view_batch_stride(view, &stride))
        return 0;
    if (!view->conjugated && view_leading_dimension(view, order) && (accepted & FORM_PLAIN))
        return FORM_PLAIN;
    Form crossed = view->conjugated ? FORM_ADJOINT : FORM_TRANSPOSED;
    return view_leading_dimension(view, order_opposite(order)) && (accepted & crossed) ? crossed
                                                                                       : 0;
}
