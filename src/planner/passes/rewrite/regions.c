// Chooses which nodes are inlined into the formulas of their users. A node that something needs
// whole is computed anyway, and stays. One with several users is inlined if they multiply it by so
// few columns that it is cheaper for each to apply its factors in turn.
#include "ir/graph/walk.h"
#include "planner/passes/rewrite/formula.h"

#include <math.h>

enum {
    MAX_NESTING = 8,      // of sums and brackets in a formula
    MAX_APPLICATIONS = 8, // the formulas that one node may be inlined into
    WIDE = 64,            // right-hand sides, for each row, from which an inverse may be formed
};

typedef struct NodeUsage {
    // From its operands.
    int nesting;
    double formation;       // the seconds to compute it from its factors
    double elements, tasks; // of its factors
    // From its users.
    bool is_needed_whole;
    bool is_formed; // some user needs the whole matrix, and not only its product with another
    int applications, depth;
    double runs, columns; // how often it is multiplied, and by how many columns in all
} NodeUsage;

// Moving a scale may take a product out of range, so only moderate constants move freely.
typedef enum Scale { SCALE_MODERATE, SCALE_EXTREME, SCALE_COMPUTED } Scale;

static Scale scale_of(const Node *scaling) {
    if (scaling->op == SCALAR_NEGATE)
        return SCALE_MODERATE;
    Scalar constant;
    if (!value_constant(scaling->operands.items[1 - structure_scaled_operand(scaling)], &constant))
        return SCALE_COMPUTED;
    return coefficient_is_moderate(scalar_convert(constant, DTYPE_COMPLEX128).value.pair,
                                   scaling->results[0].dtype)
               ? SCALE_MODERATE
               : SCALE_EXTREME;
}

// As in (A / max(abs(A))) @ B, or with that scaling as a step of its own.
static bool is_scaled_first(const Algebra *algebra, const Node *node, const Node *user) {
    const FormulaNode *entry = &algebra->nodes[node->id];
    return entry->role == ROLE_SCALING && !entry->has_product &&
           (node->results[0].bracketed || node->origin != user->origin) &&
           scale_of(node) == SCALE_COMPUTED;
}

static Role role_of(Algebra *algebra, const Node *node) {
    const Result *result = &node->results[0];
    Value whole = {(Result *)result, result->shape, value_identity_map};
    if (!dtype_is_inexact(result->dtype) || result->shape->rank == 0)
        return ROLE_NONE;
    if (result->meaning)
        return meaning_of(result, MEANING_INVERSE) ? ROLE_INVERSE : ROLE_NONE;
    if (node_is_product(node))
        return ROLE_PRODUCT;
    if (node->kind != NODE_SCALAR || structure_is_diagonal(algebra->rewriter, &whole))
        return ROLE_NONE;
    if (node->op == SCALAR_NEGATE)
        return ROLE_SCALING;
    int scaled = structure_scaled_operand(node);
    if (scaled >= 0)
        return matrix_is_line(node->operands.items[1 - scaled]) && scale_of(node) != SCALE_EXTREME
                   ? ROLE_SCALING
                   : ROLE_NONE;
    bool is_worth_a_look = LIST_ANY(operand, node->operands,
                                    algebra->nodes[(*operand)->source->node->id].has_product ||
                                        structure_is_diagonal(algebra->rewriter, *operand));
    bool adds = node->op == SCALAR_ADD || node->op == SCALAR_SUBTRACT;
    return adds && is_worth_a_look ? ROLE_SUM : ROLE_NONE;
}

static bool can_inline(const Algebra *algebra, const Node *user, const Value *use) {
    const Node *node = use->source->node;
    Role user_role = algebra->nodes[user->id].role;
    Role role = algebra->nodes[node->id].role;
    if (role == ROLE_NONE || user_role == ROLE_NONE || user_role == ROLE_INVERSE ||
        node->stands_alone || is_scaled_first(algebra, node, user) ||
        (node->origin != user->origin && (node_is_fixed(node) || node_is_fixed(user))))
        return false;
    Trans trans = TRANS_NONE;
    bool is_elementwise = role == ROLE_SUM || role == ROLE_SCALING;
    if (user_role == ROLE_PRODUCT)
        return is_elementwise ? value_distinct_count(use) == shape_count(use->source->shape)
                              : trans_of(use, &trans) && !use->source->bracketed;
    Shape upright = shape_join(*use->shape, shape_vector(1));
    Value column = *use;
    column.shape = &upright;
    return value_is_whole(use) &&
           (is_elementwise || trans_of(use, &trans) || trans_of(&column, &trans));
}

static int count_factors(const Algebra *algebra, const Node *node) {
    Role role = algebra->nodes[node->id].role;
    if (role == ROLE_INVERSE || meaning_of(node->results, MEANING_SOLUTION) ||
        node_is_primitive(node, PRIMITIVE_POTRS) || node_is_primitive(node, PRIMITIVE_GETRS))
        return MAX_EXACT_FACTORS + 1;
    int64_t count = role == ROLE_NONE;
    for (int i = 0; role != ROLE_NONE && i < node->operands.count; i++) {
        int own = algebra->nodes[node->operands.items[i]->source->node->id].factor_count;
        if (role == ROLE_PRODUCT)
            count += own;
        else if (role == ROLE_SUM || node->op == SCALAR_NEGATE ||
                 i == structure_scaled_operand(node))
            count = larger(count, own);
    }
    return (int)smaller(larger(count, 1), MAX_EXACT_FACTORS + 1);
}

static void analyse_operands(Algebra *algebra, NodeUsage *usages, const Node *node) {
    Rewriter *rewriter = algebra->rewriter;
    FormulaNode *entry = &algebra->nodes[node->id];
    NodeUsage *usage = &usages[node->id];
    entry->role = role_of(algebra, node);
    entry->factor_count = count_factors(algebra, node);
    if (entry->role == ROLE_NONE)
        return;
    entry->has_product = entry->role == ROLE_PRODUCT || entry->role == ROLE_INVERSE;
    if (entry->role == ROLE_INVERSE)
        return;
    usage->formation = cost_of_node(rewriter, node).seconds;
    int deepest = 0;
    LIST_EACH(operand, node->operands) {
        int id = (*operand)->source->node->id;
        const NodeUsage *inner = &usages[id];
        bool is_inlinable = can_inline(algebra, node, *operand);
        bool opens = is_inlinable && !inner->is_needed_whole && inner->tasks > 0;
        double elements = (double)value_distinct_count(*operand);
        entry->has_product |= is_inlinable && algebra->nodes[id].has_product;
        usage->elements += opens ? fmin(inner->elements, elements) : elements;
        usage->tasks += opens && inner->elements < elements ? inner->tasks : 1;
        if (opens && facts_of(rewriter, *operand)->uses == 1)
            usage->formation += inner->formation;
        usage->nesting += opens && entry->role == ROLE_SUM ? inner->nesting : 0;
        deepest = (int)larger(deepest, opens ? inner->nesting : 0);
    }
    bool is_in_brackets = entry->role == ROLE_PRODUCT && node->results[0].bracketed;
    usage->nesting =
        (int)larger(usage->nesting, deepest) + (entry->role == ROLE_SUM || is_in_brackets);
    usage->is_needed_whole = usage->nesting >= MAX_NESTING;
}

// A solve is the more accurate, so the inverse is formed only for a loop or a very wide product.
static bool is_better_solved(const Rewriter *rewriter, const Node *node, const NodeUsage *usage) {
    const Result *result = &node->results[0];
    double own_runs = cost_runs(rewriter, node->varies, node->level);
    double size = (double)shape_rows(result->shape);
    if (usage->runs <= own_runs * usage->applications && usage->columns < WIDE * size * own_runs)
        return true;
    double members = (double)matrix_members(result->shape);
    double width = usage->columns / usage->runs;
    bool triangular = !result->meaning->solver.factors.pivots;
    double solving = cost_solve(rewriter, result->dtype, members, size, width, triangular);
    double multiplying = cost_product(rewriter, result->dtype, members, size, size, width);
    return usage->runs * (solving - multiplying) <= cost_of_inverse(rewriter, result).seconds;
}

static bool is_better_repeated(const Rewriter *rewriter, const Node *node, const NodeUsage *usage) {
    DType dtype = node->results[0].dtype;
    double width = usage->columns / usage->runs;
    double elements = (double)shape_count(node->results[0].shape);
    double through_factors =
        cost_task(rewriter, PRIMITIVE_GEMM, dtype, 2 * usage->elements * width, usage->elements) +
        (usage->tasks - 1) * rewriter->machine->task_seconds;
    double directly = cost_task(rewriter, PRIMITIVE_GEMM, dtype, 2 * elements * width, elements);
    // The estimate of the formation is that of the written order, which may be far from the best.
    return usage->runs * through_factors < 0.8 * (usage->formation + usage->runs * directly);
}

// Whether a product that its user must form anyway is better left in its own step: no addition
// folds into one that runs less often, or into a Gram matrix.
static bool gains_nothing(const Node *product, const Node *user) {
    const Value *const *operands = product->operands.items;
    return product->origin != user->origin &&
           (operands[0]->source == operands[1]->source || product->varies != user->varies ||
            product->level != user->level);
}

static bool should_inline(Algebra *algebra, const Node *node, const NodeUsage *usage) {
    Rewriter *rewriter = algebra->rewriter;
    const FormulaNode *entry = &algebra->nodes[node->id];
    const RewriteFacts *facts = rewriter_facts(rewriter, node);
    const Shape *shape = node->results[0].shape;
    if (entry->role == ROLE_NONE || usage->is_needed_whole || facts->is_root || facts->is_subject)
        return false;
    if (entry->role == ROLE_INVERSE)
        return !usage->is_formed && is_better_solved(rewriter, node, usage);
    if (entry->role == ROLE_PRODUCT && usage->is_formed && gains_nothing(node, facts->last_user))
        return false;
    // A product of diagonals becomes one, which its users then see.
    if (entry->role == ROLE_PRODUCT && traits_have(facts->traits, TRAIT_DIAGONAL) &&
        shape_rows(shape) == shape_columns(shape))
        return false;
    if (usage->applications > 1)
        return entry->has_product && !usage->is_formed && usage->applications <= MAX_APPLICATIONS &&
               is_better_repeated(rewriter, node, usage);
    // A long chain keeps all its factors in memory, which pays only if it ends in few columns.
    bool is_thin = !usage->is_formed && shape->rank >= 2 &&
                   2 * usage->columns <=
                       usage->runs * (double)smaller(shape_rows(shape), shape_columns(shape));
    return is_thin || usage->depth < CHAIN_MAX_FACTORS - 1;
}

static void analyse_use(const Algebra *algebra, NodeUsage *usages, const Node *user, int index) {
    const Value *use = user->operands.items[index];
    const FormulaNode *entry = &algebra->nodes[user->id];
    const NodeUsage *outer = &usages[user->id];
    NodeUsage *usage = &usages[use->source->node->id];
    if (!can_inline(algebra, user, use)) {
        usage->is_needed_whole = true;
        return;
    }
    bool is_multiplied = entry->is_inlined && !outer->is_formed;
    double runs =
        is_multiplied ? outer->runs : cost_runs(algebra->rewriter, user->varies, user->level);
    double width = is_multiplied ? outer->columns / outer->runs : INFINITY;
    if (entry->role == ROLE_PRODUCT) {
        const Shape *shape = user->results[0].shape;
        width = fmin(width, (double)(index == 0 ? shape_columns(shape) : shape_rows(shape))) *
                (double)shape_count(use->shape) / (double)value_distinct_count(use);
    }
    usage->is_formed |= isinf(width);
    usage->applications += entry->is_inlined ? outer->applications : 1;
    usage->applications = (int)smaller(usage->applications, MAX_APPLICATIONS + 1);
    usage->depth = (int)larger(usage->depth, entry->is_inlined ? outer->depth + 1 : 1);
    usage->runs += runs;
    usage->columns += runs * width;
}

void regions_choose(Algebra *algebra) {
    Graph *graph = algebra->graph;
    algebra->node_count = graph->nodes_made;
    algebra->nodes = ARENA_NEW(algebra->rewriter->scratch, FormulaNode, graph->nodes_made);
    NodeUsage *usages = ARENA_NEW(algebra->rewriter->scratch, NodeUsage, graph->nodes_made);
    NODES_EACH(node, graph->nodes)
        analyse_operands(algebra, usages, *node);
    NODES_EACH_BACKWARDS(i, graph->nodes) {
        const Node *node = graph->nodes.items[i];
        algebra->nodes[node->id].is_inlined = should_inline(algebra, node, &usages[node->id]);
        for (int j = 0; j < node->operands.count; j++)
            analyse_use(algebra, usages, node, j);
    }
}
