// A node is computed inside its user's program, and never stored, when that does no work twice:
// all its users are in one program and see it through one index map, which does not broadcast it.
// Constants and short functions of the element's position, such as `eye`, are computed wherever
// they are used.
#include "ir/graph/walk.h"
#include "planner/passes/draft.h"
#include "planner/passes/passes.h"

#include <string.h>

enum { MAX_FORMULA_LENGTH = 8 };

typedef struct ProgramSize {
    int instructions, operands;
} ProgramSize;

typedef struct Fusion {
    bool is_formula; // reads no memory
    bool stored;
    bool uses_agree;
    int uses;
    ProgramSize size;  // of a formula; for the last node of a program, of the program so far
    const Node *root;  // whose program holds it
    const Node *frame; // the nearest user with the same index space, or itself
    const Node *emitted_for;
    const Value *emitted_as;
    int instruction;
} Fusion;

typedef struct Fuser {
    Graph *graph;
    Fusion *fusions; // by node
    Node *root;
    Draft draft; // of the root
    Names steps;
} Fuser;

static Fusion *fusion_of(const Fuser *fuser, const Value *value) {
    return &fuser->fusions[value->source->node->id];
}

static bool is_program(const Node *node) {
    return node->kind != NODE_INPUT && node->kind != NODE_PRIMITIVE && !node_is_carried(node);
}

// An upper bound on what the node adds to a program, with its operands loaded or, if they are
// formulas, computed.
static ProgramSize own_size(const Fuser *fuser, const Node *node) {
    ProgramSize size = {1, node->kind == NODE_IOTA || node->kind == NODE_GATHER};
    LIST_EACH(operand, node->operands) {
        const Fusion *fusion = fusion_of(fuser, *operand);
        size.instructions +=
            (fusion->is_formula ? fusion->size.instructions : 1) + (*operand)->conjugated;
        size.operands += fusion->is_formula ? fusion->size.operands : 1;
    }
    return size;
}

static void find_formulas(Fuser *fuser) {
    NODES_EACH(entry, fuser->graph->nodes) {
        const Node *node = *entry;
        bool formula =
            !node->stands_alone &&
            (node->kind == NODE_CONSTANT || node->kind == NODE_IOTA || node->kind == NODE_SCALAR);
        LIST_EACH(operand, node->operands)
            formula &= fusion_of(fuser, *operand)->is_formula;
        ProgramSize size = own_size(fuser, node);
        fuser->fusions[node->id] = (Fusion){
            .is_formula = formula && size.instructions <= MAX_FORMULA_LENGTH, .size = size};
    }
}

static void require_stored(void *context, const Value **value) {
    fusion_of(context, *value)->stored = true;
}

static void note_use(Fuser *fuser, const Node *user, const Value *use) {
    const Fusion *outer = &fuser->fusions[user->id];
    Fusion *fusion = fusion_of(fuser, use);
    const Node *frame = value_is_identity(use) ? outer->frame : use->source->node;
    bool repeats = shape_count(use->shape) > shape_count(use->source->shape);
    if (fusion->uses++ == 0) {
        fusion->uses_agree = !repeats;
        fusion->root = outer->root;
        fusion->frame = frame;
    } else {
        fusion->uses_agree &= frame == fusion->frame && frame != use->source->node;
    }
}

static bool join_user(Fuser *fuser, const Node *node) {
    const Fusion *fusion = &fuser->fusions[node->id];
    if (fusion->stored || !fusion->uses_agree || node->stands_alone ||
        (node->kind != NODE_SCALAR && node->kind != NODE_GATHER))
        return false;
    // Its user may run more often than it does.
    if (node->body != fusion->root->body || node->level != fusion->root->level)
        return false;
    // A step with `after:` or `device:` is not fused with other steps.
    const Origin *origin = fusion->root->origin;
    if (origin != node->origin && origin_is_pinned(origin))
        return false;
    ProgramSize *total = &fuser->fusions[fusion->root->id].size;
    // It takes the place of one load.
    ProgramSize joined = {total->instructions + fusion->size.instructions - 1,
                          total->operands + fusion->size.operands - 1};
    if (joined.instructions > PROGRAM_MAX_INSTRUCTIONS || joined.operands > PROGRAM_MAX_OPERANDS)
        return false;
    *total = joined;
    return true;
}

static void choose_stored(Fuser *fuser) {
    graph_each_root(fuser->graph, require_stored, fuser);
    NODES_EACH_BACKWARDS(i, fuser->graph->nodes) {
        Node *node = fuser->graph->nodes.items[i];
        Fusion *fusion = &fuser->fusions[node->id];
        LIST_EACH(earlier, node->origin->after)
            require_stored(fuser, (const Value **)earlier);
        if (fusion->is_formula)
            continue;
        if (!join_user(fuser, node)) {
            fusion->stored = true;
            fusion->root = fusion->frame = node;
        }
        for (int j = 0; j < node->operands.count; j++) {
            if (!is_program(node) || (node->kind == NODE_GATHER && j == 0))
                require_stored(fuser, &node->operands.items[j]);
            else
                note_use(fuser, node, node->operands.items[j]);
        }
    }
}

// A load, a position or a gather.
static int emit_access(Fuser *fuser, Instruction access, const Value *value) {
    Graph *graph = fuser->graph;
    const Value *plain = value->conjugated ? value_conjugate(graph, value) : value;
    return draft_conjugate_if(&fuser->draft, value->conjugated,
                              draft_access_once(&fuser->draft, access, plain));
}

static int emit_node(Fuser *fuser, const Value *value);

// `value` has the shape of the program's space.
static int emit_value(Fuser *fuser, const Value *value) {
    Fusion *fusion = fusion_of(fuser, value);
    if (fusion->stored && !fusion->is_formula)
        return emit_access(fuser, (Instruction){.kind = INSTRUCTION_LOAD}, value);
    // Only a formula may be seen through several index maps.
    if (fusion->emitted_for != fuser->root ||
        (fusion->is_formula && !value_equal(fusion->emitted_as, value))) {
        fusion->instruction = emit_node(fuser, value);
        fusion->emitted_as = value;
        fusion->emitted_for = fuser->root;
    }
    return draft_conjugate_if(&fuser->draft, value->conjugated, fusion->instruction);
}

static void note_step(Fuser *fuser, const Node *node) {
    const char *step = node->origin->step;
    if (node->kind == NODE_CONSTANT || node->origin == fuser->root->origin ||
        strcmp(step, fuser->root->origin->step) == 0)
        return;
    LIST_EACH(known, fuser->steps)
        if (*known == step)
            return;
    LIST_PUSH(fuser->graph->arena, fuser->steps, step);
}

static int emit_node(Fuser *fuser, const Value *value) {
    Graph *graph = fuser->graph;
    const Node *node = value->source->node;
    Instruction instruction = {.dtype = value_dtype(value)};
    note_step(fuser, node);
    if (node->kind == NODE_CONSTANT)
        return draft_constant(&fuser->draft,
                              (Scalar){.dtype = instruction.dtype, .value = node->constant.value});
    if (node->kind == NODE_IOTA)
        return emit_access(
            fuser, (Instruction){.kind = INSTRUCTION_POSITION},
            value_with_source(graph, value, draft_positions(graph, value->source->shape)));
    if (node->kind == NODE_GATHER) {
        instruction.kind = INSTRUCTION_GATHER;
        instruction.arguments[0] =
            emit_value(fuser, value_seen_through(graph, value, node->operands.items[1]));
        return emit_access(fuser, instruction,
                           value_seen_through(graph, value, node->operands.items[0]));
    }
    instruction.kind = INSTRUCTION_APPLY;
    instruction.op = node->op;
    for (int i = 0; i < node->operands.count; i++)
        instruction.arguments[i] =
            emit_value(fuser, value_seen_through(graph, value, node->operands.items[i]));
    return draft_append(&fuser->draft, instruction);
}

// The program for a stored node, as a node that will take its place.
static Node compile(Fuser *fuser, Node *node) {
    Arena *arena = fuser->graph->arena;
    Draft *draft = &fuser->draft;
    bool reduces = node->kind == NODE_REDUCE;
    const Shape *space = reduces ? node->operands.items[0]->shape : node->results[0].shape;
    fuser->root = node;
    fuser->steps = (Names){0};
    draft_begin(draft);
    if (reduces)
        emit_value(fuser, node->operands.items[0]);
    else
        emit_node(fuser, &(Value){node->results, space, value_identity_map});
    const Program *program =
        draft_finish(arena, draft, space, reduces ? node->reduction : REDUCTION_NONE,
                     reduces ? node->reduced : 0);

    Node compiled = *node;
    compiled.kind = NODE_PRIMITIVE;
    compiled.primitive = PRIMITIVE_PROGRAM;
    compiled.call = ARENA_NEW(arena, NodeCall, 1);
    compiled.call->settings.program = program;
    compiled.call->label = program->reduction ? reduction_name(program->reduction)
                                              : primitives[PRIMITIVE_PROGRAM].name;
    compiled.call->fused_steps = fuser->steps;
    LIST_START(arena, compiled.operands, draft->operand_count);
    for (int i = 0; i < draft->operand_count; i++)
        LIST_PUSH(arena, compiled.operands, draft->operands[i]);
    return compiled;
}

static void keep_stored(Fuser *fuser) {
    Graph *graph = fuser->graph;
    int kept = 0;
    NODES_EACH(node, graph->nodes)
        if (fuser->fusions[(*node)->id].stored)
            graph->nodes.items[kept++] = *node;
    graph->nodes.count = kept;
}

// In the order of their numbers, so that later tables by node have no gaps. The source of an empty
// output and the subject of a check may be in no list, and need a place in those tables too.
static void renumber(Graph *graph, Arena *scratch) {
    int old_count = graph->nodes_made;
    Node **named = ARENA_NEW(scratch, Node *, old_count);
    LIST_EACH(node, graph->nodes)
        named[(*node)->id] = *node;
    LIST_EACH(output, graph->outputs)
        named[output->value->source->node->id] = output->value->source->node;
    LIST_EACH(check, graph->checks)
        if (check->subject)
            named[check->subject->id] = check->subject;
    graph->nodes_made = 0;
    for (int id = 0; id < old_count; id++)
        if (named[id])
            named[id]->id = graph->nodes_made++;
}

Status pass_fuse(Planning *planning) {
    Graph *graph = planning->graph;
    Fuser *fuser = ARENA_NEW(planning->scratch, Fuser, 1);
    fuser->graph = graph;
    fuser->fusions = ARENA_NEW(planning->scratch, Fusion, graph->nodes_made);
    find_formulas(fuser);
    choose_stored(fuser);
    // Last first, so that a formula which is also stored is still whole when its users copy it.
    NODES_EACH_BACKWARDS(i, graph->nodes) {
        Node *node = graph->nodes.items[i];
        if (is_program(node) && fuser->fusions[node->id].stored)
            *node = compile(fuser, node);
    }
    keep_stored(fuser);
    renumber(graph, planning->scratch);
    return STATUS_OK;
}
