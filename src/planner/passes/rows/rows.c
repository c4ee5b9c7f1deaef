// Joins scalar programs and thin products that work on the same rows into row programs. It follows
// pass_split, which therefore knows nothing of them: what is joined here are its blocks.
//
// Each large node in turn begins a group, once for each choice of its rows and columns. The nodes
// that follow it join if they line up, and the group that saves the most time becomes a node.
#include "ir/graph/body.h"
#include "ir/graph/walk.h"
#include "planner/passes/rows/group.h"
#include "planner/passes/select/select.h"

#include <math.h>

enum {
    MIN_POINTS = 1 << 14,     // of the first member
    MIN_CPU_POINTS = 1 << 21, // fewer stay in the cache anyway
    MIN_ROWS = 32,
    WINDOW = 48, // the nodes that are looked at for one group
    // What leaving a bundle costs in launches, beside its own.
    BUNDLE_LAUNCHES = 2,
    CACHED_BYTES = 32 << 20, // up to which the order of a matrix in memory matters little
};

// A member may lose so much of its own time, since the next one may win it back.
#define TOLERATED_LOSS 2.0
// The share of its time that a sibling must save, and a whole group. The prediction is rough, and
// the kernels of single programs are better tuned.
#define LEAST_GAIN 0.2
#define FORCED_GAIN_SECONDS 1.0

typedef struct RowFuser {
    Planning *planning;
    const Machine *machine;
    bool is_forced; // by a test: whatever lines up is joined, however small
    Arena *trials;  // emptied after each node
    int old_count;
    int *uses;        // by old node
    Result **moved;   // by old node: the result of a row program that took its place
    bool *by_columns; // by old node: it gives a large matrix that will be in column order
    int *marks;       // by node
    int mark;         // the latest
    Node **window;    // among the graph's nodes
    int length;
} RowFuser;

// A group as it grows.
typedef struct Growth {
    RowGroup group;
    double alone_seconds, gain;
    int best_end; // the place in the window after the member with which the gain was greatest
    double best_gain;
    // The places of the second member, and of the one that follows the first product; or 0.
    int later_starts[2];
    bool is_bundled; // every member would be
} Growth;

static void count_use(void *context, const Value **value) {
    if ((*value)->source->node)
        ((RowFuser *)context)->uses[(*value)->source->node->id]++;
}

static void redirect(void *context, const Value **value) {
    const RowFuser *fuser = context;
    const Node *node = (*value)->source->node;
    if (node && node->id < fuser->old_count && fuser->moved[node->id])
        *value = value_with_source(fuser->planning->graph, *value, fuser->moved[node->id]);
}

static bool reads_by_columns(const RowFuser *fuser, const Node *node) {
    LIST_EACH(operand, node->operands) {
        const Node *source = (*operand)->source->node;
        if (source && source->id < fuser->old_count && fuser->by_columns[source->id] &&
            value_distinct_bytes(*operand) > CACHED_BYTES)
            return true;
    }
    return false;
}

// LAPACK's routines take and give columns, and a map keeps the order of what it reads. Tilings are
// chosen for row order before the layouts are known, so they would cross such a matrix's memory.
static void find_column_orders(RowFuser *fuser) {
    NODES_EACH(entry, fuser->planning->graph->nodes) {
        const Node *node = *entry;
        bool is_lapack = node->kind == NODE_PRIMITIVE &&
                         primitives[node->primitive].core_rank == 2 &&
                         primitives[node->primitive].overwritten == 1;
        if (is_lapack && result_bytes(node->results) > CACHED_BYTES) {
            const Node *source = node->operands.items[0]->source->node;
            fuser->by_columns[node->id] = true;
            if (source && node_is_plain_program(source))
                fuser->by_columns[source->id] = true;
        }
        fuser->by_columns[node->id] |= node_is_plain_program(node) && reads_by_columns(fuser, node);
    }
}

static bool can_be_member(const RowFuser *fuser, const Node *node) {
    bool is_fusible =
        node_is_plain_program(node) ||
        (node_is_gemm(node) && fuser->machine->multiprocessors > 0 && !fuser->planning->as_written);
    return is_fusible && !fuser->by_columns[node->id] && !reads_by_columns(fuser, node);
}

static bool can_be_first(const RowFuser *fuser, const Node *node) {
    if (!can_be_member(fuser, node))
        return false;
    double points = node_is_gemm(node) ? (double)shape_count(node->results[0].shape) *
                                             (double)shape_columns(node->operands.items[0]->shape)
                                       : (double)shape_count(&node->call->settings.program->space);
    return points >= (fuser->machine->multiprocessors > 0 ? MIN_POINTS : MIN_CPU_POINTS) ||
           fuser->is_forced;
}

static int make_members(const RowFuser *fuser, Graph *graph, Node *node, Member members[2]) {
    members[0] = (Member){node, node->call->settings.program, node->operands, node->results};
    int count = node_is_gemm(node) ? products_as_members(graph, node, members) : 1;
    for (int i = 0; i < count; i++)
        members[i].uses = i == count - 1 ? fuser->uses[node->id] : 1;
    return count;
}

// The nodes from `first` on that run as often as it does, and that no pinned step separates from
// it.
static void open_window(RowFuser *fuser, int first) {
    const Nodes *nodes = &fuser->planning->graph->nodes;
    const Node *start = nodes->items[first];
    fuser->window = &nodes->items[first];
    for (fuser->length = 0; fuser->length < smaller(WINDOW, nodes->count - first);
         fuser->length++) {
        Node *node = fuser->window[fuser->length];
        bool is_pinned = origin_is_pinned(node->origin) || origin_is_pinned(start->origin);
        if (node_is_carried(node) || node->body != start->body || node->level != start->level ||
            (is_pinned && node->origin != start->origin && node->kind != NODE_INPUT))
            return;
        LIST_EACH(operand, node->operands)
            redirect(fuser, operand);
    }
}

static bool is_marked(const RowFuser *fuser, const Value *value) {
    return value->source->node && fuser->marks[value->source->node->id] == fuser->mark;
}

typedef enum Relation {
    RELATION_NONE,
    RELATION_SIBLING, // it has an operand in common with the group
    RELATION_USER,    // of a member
    RELATION_BARRED,  // it must follow the group, or a member must be stored for it
} Relation;

// The members, and the nodes that depend on them, are marked.
static Relation relation_of(const RowFuser *fuser, const RowGroup *group, const Node *node) {
    Relation relation = RELATION_NONE;
    LIST_EACH(operand, node->operands) {
        if (is_marked(fuser, *operand)) {
            if (group_stage_of(group, (*operand)->source) == ROW_NONE ||
                (*operand)->source->node->stands_alone)
                return RELATION_BARRED;
            relation = RELATION_USER;
        }
        LIST_EACH(known, group->operands)
            if (relation == RELATION_NONE && (*known)->source == (*operand)->source)
                relation = RELATION_SIBLING;
    }
    return relation;
}

static bool is_bundled(const Node *node) {
    const Body *body = node->body;
    while (body && !body_repeats(body))
        body = body->parent;
    Operation operation = operation_of_node(node);
    return body && algorithm_in_bundle(&operation);
}

// `roles` is NULL unless it is the first. The map after a product is left out if it cannot join.
static bool append_node(const RowFuser *fuser, Growth *growth, Node *node, const Roles *roles) {
    RowGroup *group = &growth->group;
    Member members[2];
    int count = make_members(fuser, group->graph, node, members);
    // The map has the first axes of the product, and may be the one that reads the group.
    Roles matched = roles ? *roles : group_open_roles();
    for (int i = count - 1; i >= 0 && !roles; i--)
        if (!group_match_roles(group, &members[i], &matched))
            return false;
    if (count == 0 || !group_append(group, &members[0], matched))
        return false;
    const Machine *machine = fuser->machine;
    bool is_in_bundle = machine->multiprocessors > 0 && is_bundled(node);
    growth->is_bundled &= is_in_bundle;
    growth->alone_seconds += seconds_alone(machine, node) -
                             (is_in_bundle ? machine->task_seconds : 0) +
                             (fuser->is_forced ? FORCED_GAIN_SECONDS : 0);
    RowGroup before = *group;
    matched = group_open_roles();
    if (count == 2 && !(group_match_roles(group, &members[1], &matched) &&
                        group_append(group, &members[1], matched))) {
        *group = before;
        growth->alone_seconds -= 2 * result_bytes(node->results) / machine->bytes_per_second +
                                 (node->body ? 0 : machine->task_seconds);
    }
    return true;
}

static bool try_to_join(const RowFuser *fuser, Growth *growth, Node *node, Relation relation) {
    Growth grown = *growth;
    if (!append_node(fuser, &grown, node, NULL))
        return false;
    // Its launch would have overlapped the group's.
    if (relation == RELATION_SIBLING && !node->body)
        grown.alone_seconds -= fuser->machine->task_seconds / 2;
    group_choose_results(&grown.group);
    grown.gain = grown.alone_seconds - tiling_choose(fuser->machine, &grown.group);
    double own = grown.alone_seconds - growth->alone_seconds;
    double needed = relation == RELATION_USER
                        ? growth->gain - TOLERATED_LOSS * fabs(own)
                        : (isinf(growth->gain) ? 0 : growth->gain) + LEAST_GAIN * own;
    if (isinf(grown.gain) || grown.gain < needed)
        return false;
    *growth = grown;
    return true;
}

// A streamed job needs half of the memory for the blocks that are on their way.
static bool fits_memory(const RowFuser *fuser, const RowGroup *group) {
    return fuser->planning->strategy.block_bytes == 0 ||
           tiling_footprint(group) <= (double)fuser->machine->memory_bytes / 2;
}

// The group's node needs the place of a member, and a gemm that keeps its scaling leaves none.
static bool frees_a_place(const RowGroup *group) {
    for (int i = 0; i < group->program.stage_count; i++)
        if (group->members[i].result == group->members[i].node->results)
            return true;
    return false;
}

// Looks at the window up to `end`.
static Growth grow(RowFuser *fuser, Graph *graph, const Roles *roles, int end) {
    Node *first = fuser->window[0];
    Growth growth = {group_begin(graph), .gain = -INFINITY, .is_bundled = true};
    if (!append_node(fuser, &growth, first, roles))
        return growth;
    fuser->marks[first->id] = ++fuser->mark;
    for (int at = 1; at < end; at++) {
        Node *node = fuser->window[at];
        Relation relation = relation_of(fuser, &growth.group, node);
        bool has_product = false;
        for (int i = 0; i < growth.group.program.stage_count; i++)
            has_product |= growth.group.members[i].is_product;
        bool joins = (relation == RELATION_SIBLING || relation == RELATION_USER) &&
                     can_be_member(fuser, node) && node->device == first->device &&
                     try_to_join(fuser, &growth, node, relation);
        for (int i = 0; joins && i <= has_product; i++)
            growth.later_starts[i] = growth.later_starts[i] ? growth.later_starts[i] : at;
        if (joins || relation >= RELATION_USER)
            fuser->marks[node->id] = fuser->mark;
        double net =
            growth.gain - (growth.is_bundled ? BUNDLE_LAUNCHES * fuser->machine->task_seconds : 0);
        if (joins && net > growth.best_gain && net > LEAST_GAIN * growth.alone_seconds &&
            fits_memory(fuser, &growth.group) && frees_a_place(&growth.group)) {
            growth.best_gain = net;
            growth.best_end = at + 1;
        }
    }
    return growth;
}

// The operands whose elements are the stage's own, and which no later phase reads.
static uint32_t find_reusable(const RowGroup *group, int index) {
    const RowProgram *program = &group->program;
    const RowStage *stage = &program->stages[index];
    const Shape *shape = group->members[index].result->shape;
    // Without columns, every lane would read what one of them writes.
    if (stage_reduces(stage, ROW_AXES) ||
        (program->tiling.lanes > 1 && !stage_gives_columns(stage)))
        return 0;
    uint32_t reusable = 0;
    for (int i = 0; i < group->operands.count; i++) {
        const Value *operand = group->operands.items[i];
        bool is_alike = shape_equal(operand->source->shape, shape) && value_is_whole(operand) &&
                        row_operand_phases(program, i) >> stage_phase(stage) <= 1;
        for (int axis = 0; is_alike && axis < shape->rank; axis++)
            is_alike = operand->map[axis].axis == stage->result_axes[axis];
        reusable |= (uint32_t)is_alike << i;
    }
    return reusable;
}

// What is left of a gemm whose product is a stage.
static void keep_scaling(RowFuser *fuser, Node *gemm, Result *product) {
    Graph *graph = fuser->planning->graph;
    Member members[2];
    products_as_members(graph, gemm, members);
    gemm->primitive = PRIMITIVE_PROGRAM;
    gemm->call->settings = (Settings){.program = members[1].program};
    gemm->call->label = primitives[PRIMITIVE_PROGRAM].name;
    gemm->call->leaf = LEAF_GENERAL;
    gemm->operands = members[1].operands;
    gemm->operands.items[0] = graph_result(graph, product, false);
}

static Node *make_node(RowFuser *fuser, RowGroup *group) {
    Graph *graph = fuser->planning->graph;
    RowProgram *program = &group->program;
    group_choose_results(group);
    tiling_choose(fuser->machine, group);
    Node *fused = graph_copy_node(graph, group->members[program->stage_count - 1].node);
    fused->primitive = PRIMITIVE_ROWS;
    *fused->call = (NodeCall){.settings = {.rows = ARENA_COPY(graph->arena, program, 1)},
                              .label = primitives[PRIMITIVE_ROWS].name,
                              .expansion = fused->call->expansion};
    fused->operands = group->operands;
    fused->results = ARENA_NEW(graph->arena, Result, program->stage_count);
    fused->result_count = 0;
    for (int i = 0; i < program->stage_count; i++) {
        const Member *member = &group->members[i];
        node_note_fused(graph, fused, member->node);
        if (program->stages[i].result == ROW_NONE)
            continue;
        Result *result = &fused->results[program->stages[i].result];
        *result = (Result){fused, .shape = member->result->shape, .dtype = member->result->dtype};
        fused->result_count++;
        program->stages[i].reusable = find_reusable(group, i);
        if (member->result == member->node->results)
            fuser->moved[member->node->id] = result;
        else
            keep_scaling(fuser, member->node, result);
    }
    return fused;
}

static void mark_operands(RowFuser *fuser, const Node *node) {
    LIST_EACH(operand, node->operands)
        if ((*operand)->source->node)
            fuser->marks[(*operand)->source->node->id] = fuser->mark;
}

// Puts the group's node as early as it can be, with the rest of the window in its order. The gaps
// that the members leave come first. Gives their number.
static int replace_members(RowFuser *fuser, RowGroup *group, int end) {
    Node *fused = make_node(fuser, group);
    Node *before[WINDOW];
    int count = 0;
    int place = end;
    fuser->mark++;
    mark_operands(fuser, fused);
    for (int at = end - 1; at >= 0; at--) {
        Node *node = fuser->window[at];
        if (fuser->marks[node->id] == fuser->mark) {
            mark_operands(fuser, node);
            before[count++] = node;
        } else if (group_stage_of(group, node->results) == ROW_NONE) {
            fuser->window[--place] = node;
        }
    }
    fuser->window[--place] = fused;
    for (int i = 0; i < count; i++)
        fuser->window[--place] = before[i];
    return place;
}

// The best group that begins at that place among the graph's nodes. Only its figures last.
static Growth find_group(RowFuser *fuser, int first, Roles *roles) {
    open_window(fuser, first);
    Graph trial = {.arena = fuser->trials};
    Member members[2];
    Roles choices[GROUP_MAX_ROLES];
    int count = fuser->length > 1 && make_members(fuser, &trial, fuser->window[0], members) > 0
                    ? group_first_roles(&members[0], fuser->is_forced ? 2 : MIN_ROWS, choices)
                    : 0;
    Growth best = {0};
    for (int i = 0; i < count; i++) {
        Growth growth = grow(fuser, &trial, &choices[i], fuser->length);
        if (growth.best_gain > best.best_gain) {
            best = growth;
            *roles = choices[i];
        }
    }
    arena_reset(fuser->trials);
    return best;
}

// Gives the number of places by which the graph's nodes from `first` on now begin later, or -1 if
// they are as they were.
static int fuse_from(RowFuser *fuser, int first) {
    Roles roles;
    Growth best = find_group(fuser, first, &roles);
    if (best.best_gain == 0)
        return -1;
    // The first member may only hinder the rest, and so may a product that the library does faster.
    for (int i = 0; i < 2; i++) {
        int start = best.later_starts[i];
        if (start > 0 && start < best.best_end && (i == 0 || start != best.later_starts[0]) &&
            find_group(fuser, first + start, &(Roles){0}).best_gain > best.best_gain)
            return -1;
    }
    open_window(fuser, first);
    best = grow(fuser, fuser->planning->graph, &roles, best.best_end);
    return replace_members(fuser, &best.group, best.best_end);
}

static bool has_work(const RowFuser *fuser) {
    NODES_EACH(node, fuser->planning->graph->nodes)
        if (can_be_first(fuser, *node))
            return true;
    return false;
}

Status pass_fuse_rows(Planning *planning) {
    Graph *graph = planning->graph;
    Arena *scratch = planning->scratch;
    Selector selector;
    TRY(selector_open(planning, &selector));
    RowFuser fuser = {planning, &planning->plan->machine,
                      selector.conditions.forced == &rows_generated,
                      .old_count = graph->nodes_made};
    fuser.by_columns = ARENA_NEW(scratch, bool, fuser.old_count);
    find_column_orders(&fuser);
    if (selector.conditions.forced == &program_generated || !has_work(&fuser))
        return STATUS_OK;
    // From here on a body is in one piece.
    TRY(pass_order(planning));
    fuser.trials = arena_nested(scratch);
    fuser.uses = ARENA_NEW(scratch, int, fuser.old_count);
    fuser.moved = ARENA_NEW(scratch, Result *, fuser.old_count);
    // Each new node takes the place of one old node at least.
    fuser.marks = ARENA_NEW(scratch, int, 2 * (size_t)fuser.old_count);
    graph_each_use(graph, count_use, &fuser);
    int kept = 0;
    for (int at = 0; at < graph->nodes.count;) {
        int gaps = can_be_first(&fuser, graph->nodes.items[at]) ? fuse_from(&fuser, at) : -1;
        if (gaps < 0)
            graph->nodes.items[kept++] = graph->nodes.items[at++];
        else
            at += gaps;
    }
    graph->nodes.count = kept;
    graph_each_use(graph, redirect, &fuser);
    return STATUS_OK;
}
