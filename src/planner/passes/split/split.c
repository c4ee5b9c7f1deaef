// Rewrites large nodes as nodes on blocks. Sharding preferences propagate backwards from the costly
// operations; then each node, in order, is cut to suit its operands, its users and the limit.
#include "ir/graph/walk.h"
#include "planner/passes/passes.h"
#include "planner/passes/split/blocks.h"
#include "planner/passes/split/choose.h"
#include "planner/passes/split/methods.h"

#include <math.h>

// NULL for a node that cannot be split.
static const SplitMethod *method_of(const Splitter *splitter, const Node *node) {
    if (node->kind != NODE_PRIMITIVE)
        return node->kind == NODE_INPUT   ? &method_input
               : node->kind == NODE_CARRY ? &method_carry
                                          : &method_final;
    switch (node->primitive) {
    case PRIMITIVE_PROGRAM:
        return node->destination == DESTINATION_WINDOW     ? &method_window
               : node->destination == DESTINATION_RESHAPED ? &method_reshape
                                                           : &method_program;
    case PRIMITIVE_GEMM:
    case PRIMITIVE_SYMM:
    case PRIMITIVE_SYRK:
    case PRIMITIVE_SYR2K:
    case PRIMITIVE_TRMM:
    case PRIMITIVE_TRSM:
        // The inner axis needs room in the space.
        return node->results[0].shape->rank == SHAPE_MAX_RANK ? NULL
               : node->call->settings.listed                  ? &method_listed_product
                                                              : &method_product;
    case PRIMITIVE_SCAN:
        return shape_count(node->results[0].shape) >
                       node->results[0].shape->sizes[node->call->settings.axis]
                   ? &method_scan
                   : NULL;
    case PRIMITIVE_FFT:
    case PRIMITIVE_IRFFT:
        return shape_long_axes(node->results[0].shape) & ~node->call->settings.reduced
                   ? &method_fourier
                   : NULL;
    case PRIMITIVE_SPMM:
    case PRIMITIVE_SPREDUCE:
        return &method_sparse;
    case PRIMITIVE_SCATTER:
        return node->results[0].shape->rank > 1 ? &method_scatter : NULL;
    default: {
        if (node->primitive == PRIMITIVE_GETRF && !node->call->settings.unpivoted &&
            panels_are_needed(splitter, node))
            return &method_panels;
        if (node->primitive == PRIMITIVE_POTRF)
            return &method_tiles;
        Shape batch =
            shape_leading(node->operands.items[0]->shape, primitives[node->primitive].core_rank);
        return shape_count(&batch) > 1 ? &method_batch : NULL;
    }
    }
}

static void count_use(void *context, const Value **value) {
    if ((*value)->source->node)
        facts_of(context, (*value)->source->node)->uses++;
}

static void analyse(Splitter *splitter) {
    Graph *graph = splitter->graph;
    NODES_EACH(node, graph->nodes)
        facts_of(splitter, *node)->is_divisible = method_of(splitter, *node) != NULL;
    graph_each_use(graph, count_use, splitter);
    NODES_EACH(node, graph->nodes) {
        SplitFacts *facts = facts_of(splitter, *node);
        const Node *link = windows_earlier_link(splitter, *node);
        if (link)
            facts_of(splitter, link)->is_deferred = true;
        if ((*node)->kind == NODE_CARRY)
            facts->is_deferred = (*node)->operands.count == 0 && facts->uses == 1;
    }
    workload_measure(splitter);
}

// With memory to spare, all cuts begin at a long operation, and all extracts at a pinned step.
static bool has_work(const Splitter *splitter) {
    LIST_EACH(node, splitter->graph->nodes) {
        const SplitFacts *facts = facts_of(splitter, *node);
        if ((*node)->origin->device >= 0 ||
            (facts->is_divisible && cutting_is_worthwhile(splitter, facts->seconds, 2)))
            return true;
    }
    return false;
}

static void choose_space(Splitter *splitter, Node *node, Space *space, bool is_tentative) {
    const SplitMethod *method = method_of(splitter, node);
    method->describe(splitter, node, space);
    space_choose(splitter, space, is_tentative);
    if (method->refine)
        method->refine(splitter, node, space);
}

static void gather_preferences(Splitter *splitter) {
    const Nodes *nodes = &splitter->graph->nodes;
    NODES_EACH_BACKWARDS(i, *nodes) {
        Node *node = nodes->items[i];
        const SplitFacts *facts = facts_of(splitter, node);
        if (facts->is_deferred)
            continue;
        splitter->node = node;
        if (facts->block_cyclic) {
            distributed_calls_record_preference(splitter, node);
            continue;
        }
        if (facts->is_divisible) {
            Space space;
            choose_space(splitter, node, &space, true);
            preferences_propagate(splitter, &space);
            continue;
        }
        LIST_EACH(operand, node->operands)
            preferences_record(
                splitter, *operand,
                (ShardingPreference){.grid = grid_whole(splitter->scratch, (*operand)->shape),
                                     .devices = 1,
                                     .first_device = ANY_DEVICE,
                                     .seconds = facts->seconds * facts->runs});
    }
}

static void keep_alone(Splitter *splitter, Node *node) {
    if (node->kind == NODE_FINAL) {
        carries_finish(splitter, node);
        return;
    }
    LIST_EACH(operand, node->operands)
        *operand = blocks_fetch(splitter, *operand, node_device(node));
    LIST_PUSH(splitter->graph->arena, splitter->graph->nodes, node);
}

// The node stays as it is, after those that were deferred to it, and gets its operands whole.
static void keep(Splitter *splitter, Node *node) {
    Nodes chain = {0};
    for (Node *link = windows_earlier_link(splitter, node); link;
         link = windows_earlier_link(splitter, link))
        LIST_PUSH(splitter->scratch, chain, link);
    if (node->kind == NODE_FINAL && facts_of(splitter, node->partner)->is_deferred)
        LIST_PUSH(splitter->scratch, chain, node->partner);
    for (int i = chain.count - 1; i >= 0; i--)
        keep_alone(splitter, chain.items[i]);
    keep_alone(splitter, node);
}

// Whether nothing could lead the node to be cut, which spares most nodes of a long job the choice.
static bool stays_whole(const Splitter *splitter, const Node *node) {
    const SplitFacts *facts = facts_of(splitter, node);
    bool stays = isinf(splitter->block_bytes) &&
                 !cutting_is_worthwhile(splitter, facts->seconds, 2) &&
                 !(facts->preference &&
                   (facts->preference->devices > 1 || facts->preference->is_mandatory)) &&
                 !windows_earlier_link(splitter, node);
    LIST_EACH(operand, node->operands)
        stays &= !tiling_of(splitter, (*operand)->source);
    return stays;
}

// False if that takes too many blocks.
static bool replace(Splitter *splitter, Node *node) {
    const SplitFacts *facts = facts_of(splitter, node);
    splitter->node = node;
    roots_redirect_after(splitter, node->origin);
    if (facts->is_deferred)
        return true;
    if (facts->block_cyclic) {
        distributed_calls_emit(splitter, node);
        return !splitter_is_exhausted(splitter);
    }
    bool follows_carry =
        node->kind == NODE_FINAL && !facts_of(splitter, node->partner)->is_deferred;
    Space space;
    double cells = 1;
    if (facts->is_divisible && !follows_carry && !stays_whole(splitter, node)) {
        choose_space(splitter, node, &space, false);
        cells = grid_count(&space.grid);
    }
    // The users of an input can ask for any boxes, so it is for them to refuse.
    if (cells > SPLIT_MAX_PIECES && node->kind == NODE_INPUT)
        cells = 1;
    if (cells > SPLIT_MAX_PIECES)
        return false;
    if (cells > 1)
        method_of(splitter, node)->emit(splitter, node, &space);
    else
        keep(splitter, node);
    return !splitter_is_exhausted(splitter);
}

static Status refuse(Planning *planning, const Origin *origin) {
    return planning_does_not_fit(planning, (Shortfall){SHORTFALL_BLOCK_COUNT, origin->step});
}

Status pass_split(Planning *planning) {
    Machine *machine = &planning->plan->machine;
    if (machine->device_count == 1 && planning->strategy.block_bytes == 0 &&
        !planning->strategy.is_pipelined)
        return STATUS_OK;
    // From here on a body is in one piece, after its carries.
    TRY(pass_order(planning));
    Graph *graph = planning->graph;
    Splitter splitter = {
        .scratch = planning->scratch,
        .graph = graph,
        .machine = machine,
        .block_bytes =
            planning->strategy.block_bytes > 0 ? (double)planning->strategy.block_bytes : INFINITY,
        .may_group = planning->strategy.block_bytes > 0 && !planning->strategy.has_no_groups,
        .recomputes = planning->strategy.recomputes};
    if (splitter.recomputes && !recompute_maps(&splitter))
        return error_set(planning->error, STATUS_MACHINE, "nothing can be recomputed");
    if (planning->strategy.block_bytes > 0)
        scatters_slice_targets(&splitter);
    splitter.old_count = graph->nodes_made;
    splitter.facts = ARENA_NEW(planning->scratch, SplitFacts, graph->nodes_made);
    analyse(&splitter);
    machine->device_count = workload_count_devices(&splitter, planning->least_seconds);
    for (int i = 0; i < graph->spread.count && machine->device_count > 1; i++)
        graph->spread.items[i].origin->device =
            (int)(graph->spread.items[i].turn % machine->device_count);
    bool cuts = planning->strategy.is_pipelined ? pipelines_add_preferences(&splitter)
                                                : machine->device_count > 1 && has_work(&splitter);
    cuts |= planning->strategy.block_bytes > 0;
    if (!cuts && machine->distributed == DISTRIBUTED_NEVER)
        return STATUS_OK;
    workload_share_devices(&splitter);
    if (!distributed_calls_choose(&splitter) && !cuts)
        return STATUS_OK;
    Shortfall shortfall = planning->strategy.block_bytes > 0
                              ? least_memory_shortfall(&splitter, planning->as_written)
                              : (Shortfall){0};
    if (shortfall.kind)
        return planning_does_not_fit(planning, shortfall);
    bands_analyse(&splitter);
    gather_preferences(&splitter);

    Nodes nodes = graph->nodes;
    graph->nodes = (Nodes){0};
    NODES_EACH(node, nodes)
        if (!replace(&splitter, *node))
            return refuse(planning, (*node)->origin);
    const Origin *refused = NULL;
    if (!roots_split_outputs(&splitter, &refused))
        return refuse(planning, refused);
    planning->has_groups = splitter.sequences.count > 0;
    roots_redirect_checks(&splitter);
    carries_list_blocks(&splitter);
    TRY(pass_prune(planning));
    if (planning->strategy.block_bytes > 0 || planning->strategy.is_pipelined)
        locality_order(&splitter);
    return STATUS_OK;
}
