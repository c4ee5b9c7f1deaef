#include "planner/algorithms/algorithm.h"

#include "planner/algorithms/cost.h"
#include "planner/algorithms/distributed.h"

#include <math.h>
#include <string.h>

static const Algorithm *const table[] = {
#define ALGORITHM(name) &(name),
#include "planner/algorithms/table.h"
};

#define TABLE_EACH(row)                                                                            \
    for (const Algorithm *const *(row) = table; (row) < table + COUNT_OF(table); (row)++)

const Algorithm *algorithm_named(const char *name) {
    TABLE_EACH(row) {
        Label own = label_format("%s.%s", primitives[(*row)->primitive].name, (*row)->name);
        if (strcmp(own.chars, name) == 0)
            return *row;
    }
    return NULL;
}

static bool can_be_chosen(const Algorithm *algorithm, Primitive primitive) {
    return algorithm->primitive == primitive && algorithm->leaf != LEAF_BUNDLED &&
           algorithm->leaf != LEAF_DISTRIBUTED && !algorithm->is_fallback &&
           !algorithm->factor_tiles;
}

static bool applies(const Algorithm *algorithm, const Operation *operation,
                    const Conditions *conditions, bool may_expand) {
    return can_be_chosen(algorithm, operation->primitive) && (may_expand || !algorithm->expand) &&
           (!algorithm->applies || algorithm->applies(operation, conditions));
}

static Price price_of(const Algorithm *algorithm, const Operation *operation,
                      const Conditions *conditions) {
    if (algorithm->price)
        return algorithm->price(operation, conditions);
    return (Price){cost_of_operation(conditions->machine, algorithm, operation).score,
                   algorithm->workspace ? (double)algorithm->workspace(operation) : 0};
}

// A streamed job needs half of the memory for the blocks that are on their way.
static bool is_better(Price a, Price b, const Conditions *conditions) {
    double most =
        conditions->block_bytes > 0 ? (double)conditions->machine->memory_bytes / 2 : INFINITY;
    return fmax(a.bytes, b.bytes) > most ? a.bytes < b.bytes : a.seconds < b.seconds;
}

static const Algorithm *choose(const Operation *operation, const Conditions *conditions,
                               bool may_expand) {
    if (operation->settings->block_cyclic)
        return algorithm_of_leaf(operation->primitive, LEAF_DISTRIBUTED);
    if (conditions->forced && applies(conditions->forced, operation, conditions, may_expand))
        return conditions->forced;
    const Algorithm *best = NULL;
    TABLE_EACH(row) {
        if (!applies(*row, operation, conditions, may_expand))
            continue;
        if ((*row)->is_fastest) {
            if ((*row)->is_fastest(operation))
                return *row;
        } else if (!best || is_better(price_of(*row, operation, conditions),
                                      price_of(best, operation, conditions), conditions)) {
            best = *row;
        }
    }
    return best;
}

const Algorithm *algorithm_choose(const Operation *operation, const Conditions *conditions) {
    return choose(operation, conditions, true);
}

const Algorithm *algorithm_choose_leaf(const Operation *operation, const Conditions *conditions) {
    return choose(operation, conditions, false);
}

Price algorithm_price(const Operation *call, const Conditions *conditions) {
    BlockCyclic layout;
    if (distributed_applies(call, conditions->machine, &layout) &&
        distributed_is_better(call, &layout, conditions->machine, true))
        return distributed_price(call, &layout, conditions->machine);
    const Algorithm *algorithm = algorithm_choose(call, conditions);
    Price price = price_of(algorithm, call, conditions);
    if (algorithm->price)
        return price;
    int64_t members = matrix_members(call->operands[0]);
    double bytes = (double)shape_count(call->operands[0]) * (double)dtype_size(call->dtype);
    return (Price){price.seconds / (double)smaller(members, conditions->machine->device_count),
                   price.bytes + bytes / (double)members};
}

Price algorithm_price_call(Primitive primitive, const Settings *settings, DType dtype,
                           const Shape *shape, const Conditions *conditions) {
    double bytes = (double)shape_count(shape) * (double)dtype_size(dtype);
    return algorithm_price(
        &(Operation){primitive, settings, dtype, {shape, shape}, shape, 2 * bytes}, conditions);
}

const Algorithm *algorithm_general(Primitive primitive) {
    const Algorithm *last = NULL;
    TABLE_EACH(row)
        last = can_be_chosen(*row, primitive) ? *row : last;
    return last;
}

const Algorithm *algorithm_of_leaf(Primitive primitive, Leaf leaf) {
    TABLE_EACH(row)
        if ((*row)->primitive == primitive && (*row)->leaf == leaf && !(*row)->expand &&
            !(*row)->factor_tiles)
            return *row;
    return NULL;
}

const Algorithm *algorithm_in_bundle(const Operation *operation) {
    const Algorithm *bundled = algorithm_of_leaf(operation->primitive, LEAF_BUNDLED);
    return bundled && (!bundled->is_fastest || bundled->is_fastest(operation)) ? bundled : NULL;
}

const Algorithm *algorithm_on_tiles(Primitive primitive) {
    TABLE_EACH(row)
        if ((*row)->primitive == primitive && (*row)->factor_tiles)
            return *row;
    return NULL;
}
