
#include "ir/graph/value.h"
#include "planner/passes/split/blocks.h"

#include <complex.h>

void calls_read_coefficients(Splitter *splitter, const Node *node, Coefficient *alpha,
                             Coefficient *beta) {
    const Settings *settings = &node->call->settings;
    bool is_constant = settings->scaling == SCALING_CONSTANT;
    *alpha = is_constant ? (Coefficient){settings->alpha} : coefficient_of(1);
    *beta = is_constant ? (Coefficient){settings->beta} : coefficient_of(0);
    if (settings->scaling != SCALING_COMPUTED)
        return;
    const Value *const *scalars = &node->operands.items[node->operands.count - 2];
    alpha->computed =
        nodes_plain(splitter, blocks_fetch(splitter, scalars[0], ANY_DEVICE), ANY_DEVICE);
    beta->computed =
        nodes_plain(splitter, blocks_fetch(splitter, scalars[1], ANY_DEVICE), ANY_DEVICE);
}

Coefficient calls_conjugate(Splitter *splitter, Coefficient coefficient) {
    if (coefficient.computed)
        coefficient.computed =
            nodes_add_copy(splitter, site_here(splitter, ANY_DEVICE),
                           value_conjugate(splitter->graph, coefficient.computed));
    else if (dtype_is_complex(coefficient.constant.dtype))
        coefficient.constant.value.pair = conj(coefficient.constant.value.pair);
    return coefficient;
}

static const Value *stored_coefficient(Splitter *splitter, Site site, Coefficient coefficient,
                                       DType dtype) {
    return coefficient.computed
               ? nodes_add_cast(splitter, site, coefficient.computed, dtype)
               : nodes_add_fill(splitter, site, scalar_convert(coefficient.constant, dtype),
                                &(Shape){0});
}

static const char *hermitian_name(Primitive primitive) {
    return primitive == PRIMITIVE_SYMM ? "hemm" : primitive == PRIMITIVE_SYRK ? "herk" : "her2k";
}

const Value *calls_add(Splitter *splitter, const BlockCall *call) {
    Site site = site_here(splitter, call->device);
    DType dtype = value_dtype(call->a);
    bool is_update = call->primitive == PRIMITIVE_SYRK || call->primitive == PRIMITIVE_SYR2K;
    DType beta_type = call->settings.hermitian && is_update ? dtype_real_part(dtype) : dtype;
    DType alpha_type = call->primitive == PRIMITIVE_SYRK ? beta_type : dtype;
    Coefficient beta = call->c ? call->beta : coefficient_of(0);
    const Value *operands[] = {call->a, call->b, call->c, NULL, NULL};
    Settings settings = call->settings;
    settings.scaling = call->alpha.computed || beta.computed ? SCALING_COMPUTED : SCALING_CONSTANT;
    if (settings.scaling == SCALING_COMPUTED) {
        operands[3] = stored_coefficient(splitter, site, call->alpha, alpha_type);
        operands[4] = stored_coefficient(splitter, site, beta, beta_type);
    } else {
        settings.alpha = scalar_convert(call->alpha.constant, alpha_type);
        settings.beta = scalar_convert(beta.constant, beta_type);
    }
    Node *node = nodes_place(
        graph_add_call(splitter->graph, call->primitive, NULL, 0, dtype, &call->shape), site);
    node->call->settings = settings;
    node->call->label = settings.hermitian ? hermitian_name(call->primitive) : node->call->label;
    node->call->expansion = splitter->node->call->expansion;
    node->call->fused_steps = splitter->node->call->fused_steps;
    for (size_t i = 0; i < COUNT_OF(operands); i++)
        if (operands[i])
            nodes_add_operand(splitter, node, operands[i]);
    return node_value(splitter->graph, node);
}
