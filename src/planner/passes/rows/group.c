// Lines the axes of members up with the rows and the columns of a group.
#include "planner/passes/rows/group.h"

#include <stdlib.h>

enum {
    MAX_INDEX = INT32_MAX - (1 << 20), // the kernels count in int, and up to a tile past the end
    MAX_INNER_POINTS = 4096,
    MAX_SHORT_AXIS = 32, // a longer one becomes the columns, if there are none yet
};

RowGroup group_begin(Graph *graph) {
    RowGroup group = {
        graph,
        {.space = {ROW_SPACE_RANK}, .stages = ARENA_NEW(graph->arena, RowStage, ROW_MAX_STAGES)},
        ARENA_NEW(graph->arena, Member, ROW_MAX_STAGES)};
    LIST_START(graph->arena, group.operands, ROW_MAX_OPERANDS);
    for (int axis = 0; axis < ROW_SPACE_RANK; axis++)
        group.program.space.sizes[axis] = 1;
    return group;
}

View group_presumed_view(const Value *value) {
    View stored = view_dense(value_dtype(value), value->source->shape, ORDER_ROW);
    stored.buffer = value->source->node ? 0 : NO_BUFFER;
    Result source = {.view = &stored};
    return value_view(&(Value){&source, value->shape, value->map});
}

Roles group_open_roles(void) {
    Roles roles;
    for (int axis = 0; axis < SHAPE_MAX_RANK; axis++)
        roles.of[axis] = NO_AXIS;
    return roles;
}

// The axes that are longer than 1, with those last along which the largest operand lies in memory.
static int sort_long_axes(const Member *member, int *axes) {
    const Shape *space = &member->program->space;
    const Value *largest = NULL;
    LIST_EACH(operand, member->operands)
        if (!largest || value_distinct_count(*operand) > value_distinct_count(largest))
            largest = *operand;
    View view = largest ? group_presumed_view(largest) : (View){0};
    int count = 0;
    for (int axis = 0; axis < space->rank; axis++) {
        if (space->sizes[axis] == 1)
            continue;
        int at = count++;
        for (; at > 0 && view.strides[axes[at - 1]] != 0 &&
               llabs(view.strides[axes[at - 1]]) < llabs(view.strides[axis]);
             at--)
            axes[at] = axes[at - 1];
        axes[at] = axis;
    }
    return count;
}

int group_first_roles(const Member *member, int least_rows, Roles *choices) {
    int axes[SHAPE_MAX_RANK];
    int rank = sort_long_axes(member, axes);
    int ways = rank <= GROUP_MAX_SEEDED_RANK;
    for (int i = 0; i < rank; i++)
        ways *= 3;
    int count = 0;
    for (int way = 0; way < ways; way++) {
        Roles roles = group_open_roles();
        int taken[3] = {0};
        int64_t rows = 1;
        bool fits = true;
        // Each kind is filled from its last axis.
        for (int i = rank - 1, digits = way; i >= 0; i--, digits /= 3) {
            int kind = digits % 3;
            roles.of[axes[i]] = (kind + 1) * ROW_KIND_RANK - ++taken[kind];
            fits &= taken[kind] <= ROW_KIND_RANK;
            rows *= kind == 0 ? member->program->space.sizes[axes[i]] : 1;
        }
        if (fits && rows >= least_rows)
            choices[count++] = roles;
    }
    return count;
}

int group_stage_of(const RowGroup *group, const Result *result) {
    for (int stage = 0; stage < group->program.stage_count; stage++)
        if (group->members[stage].result == result)
            return stage;
    return ROW_NONE;
}

static Axes taken_axes(const Roles *roles) {
    Axes taken = 0;
    for (int axis = 0; axis < SHAPE_MAX_RANK; axis++)
        taken |= roles->of[axis] == NO_AXIS ? 0 : 1U << roles->of[axis];
    return taken;
}

// Gives roles so that, in each row and column, `value` is at the elements of its source that the
// group's `map` is at.
static bool align(const RowGroup *group, const Value *value, const AxisSource *map, Roles *roles) {
    for (int axis = 0; axis < value->source->shape->rank; axis++) {
        AxisSource own = value->map[axis];
        int role = map[axis].axis;
        if (role == NO_AXIS || role >= ROW_FIRST_INNER_AXIS)
            continue;
        if (own.axis == NO_AXIS || own.start != map[axis].start || own.step != map[axis].step ||
            value->shape->sizes[own.axis] != group->program.space.sizes[role])
            return false;
        if (roles->of[own.axis] != role &&
            (roles->of[own.axis] != NO_AXIS || axes_have(taken_axes(roles), role)))
            return false;
        roles->of[own.axis] = role;
    }
    return true;
}

static bool is_gathered(const Member *member, const Value *operand) {
    return operand->shape->rank > member->program->space.rank;
}

static bool align_with_stage(const RowGroup *group, const Value *value, const RowStage *stage,
                             Roles *roles) {
    AxisSource map[SHAPE_MAX_RANK] = {0};
    for (int axis = 0; axis < value->source->shape->rank; axis++)
        map[axis] = (AxisSource){stage->result_axes[axis], 0, 1};
    return !stage_reduces(stage, ROW_AXES) && align(group, value, map, roles);
}

bool group_match_roles(const RowGroup *group, const Member *member, Roles *roles) {
    LIST_EACH(operand, member->operands) {
        int stage = group_stage_of(group, (*operand)->source);
        if (stage != ROW_NONE &&
            (is_gathered(member, *operand) ||
             !align_with_stage(group, *operand, &group->program.stages[stage], roles)))
            return false;
    }
    LIST_EACH(operand, member->operands) {
        LIST_EACH(known, group->operands) {
            Roles tried = *roles;
            if ((*known)->source == (*operand)->source && !is_gathered(member, *operand) &&
                (value_varying_axes(*known) & ROW_AXES) &&
                align(group, *operand, (*known)->map, &tried))
                *roles = tried;
        }
    }
    return true;
}

// An open axis that suits the group's one axis of columns takes that role. The rest are inner ones.
static bool close_roles(const RowGroup *group, const Shape *space, Roles *roles) {
    enum { LAST_COLUMN_AXIS = ROW_FIRST_INNER_AXIS - 1 };
    int64_t columns = row_points(&group->program.space, COLUMN_AXES);
    int chosen = NO_AXIS;
    for (int axis = 0; axis < space->rank && !(taken_axes(roles) & COLUMN_AXES); axis++) {
        int64_t size = space->sizes[axis];
        int64_t to_beat = chosen == NO_AXIS ? MAX_SHORT_AXIS : space->sizes[chosen];
        if (roles->of[axis] == NO_AXIS && (columns > 1 ? size == columns : size > to_beat))
            chosen = axis;
    }
    if (chosen != NO_AXIS)
        roles->of[chosen] = LAST_COLUMN_AXIS;
    for (int axis = 0, next = ROW_FIRST_INNER_AXIS; axis < space->rank; axis++) {
        if (roles->of[axis] != NO_AXIS || space->sizes[axis] == 1)
            continue;
        if (next == ROW_SPACE_RANK)
            return false;
        roles->of[axis] = next++;
    }
    return true;
}

static RowStage stage_of(const Member *member, const Roles *roles) {
    const Program *own = member->program;
    RowStage stage = {.program = *own, .is_product = member->is_product, .result = ROW_NONE};
    Program *program = &stage.program;
    program->space.rank = ROW_SPACE_RANK;
    program->reduced = 0;
    program->parts = 1;
    for (int axis = 0; axis < ROW_SPACE_RANK; axis++)
        program->space.sizes[axis] = 1;
    for (int axis = 0, kept = 0; axis < own->space.rank; axis++) {
        int role = roles->of[axis];
        if (role != NO_AXIS)
            program->space.sizes[role] = own->space.sizes[axis];
        if (!axes_have(own->reduced, axis))
            stage.result_axes[kept++] = role;
        else if (role != NO_AXIS)
            program->reduced |= 1U << role;
    }
    return stage;
}

// Whether it has all of the group's axes of one kind, and reduces all or none of them. The first
// stage that has any gives them to the group.
static bool share_axes(RowGroup *group, const Program *program, Axes kind) {
    Shape *space = &group->program.space;
    bool is_first = row_points(space, kind) == 1;
    for (int axis = 0; axis < ROW_SPACE_RANK; axis++) {
        if (axes_have(kind, axis) && is_first)
            space->sizes[axis] = program->space.sizes[axis];
        if (axes_have(kind, axis) && space->sizes[axis] != program->space.sizes[axis])
            return false;
    }
    Axes reduced = program->reduced & kind;
    return row_points(space, kind) <= MAX_INDEX &&
           (!reduced || reduced == (shape_long_axes(space) & kind));
}

static bool fits(RowGroup *group, const RowStage *stage) {
    const Program *program = &stage->program;
    return share_axes(group, program, ROW_AXES) &&
           (!stage_has_columns(stage) || share_axes(group, program, COLUMN_AXES)) &&
           stage_kept(stage, INNER_AXES) <= ROW_MAX_UNROLLED &&
           row_points(&program->space, INNER_AXES) <= MAX_INNER_POINTS &&
           (!reduction_gives_position(program->reduction) ||
            __builtin_popcount(program->reduced) == 1);
}

// With size 1 wherever it is broadcast, so that stages with other inner axes can share it.
static const Value *on_nine_axes(Graph *graph, const Member *member, const Value *value,
                                 const Roles *roles) {
    Shape shape = {ROW_SPACE_RANK + is_gathered(member, value)};
    AxisSource map[SHAPE_MAX_RANK] = {0};
    Axes varying = value_varying_axes(value);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.sizes[axis] = 1;
    for (int axis = 0; axis < value->shape->rank; axis++) {
        int role = axis < member->program->space.rank ? roles->of[axis] : ROW_SPACE_RANK;
        bool moves = axes_have(varying, axis) || role == ROW_SPACE_RANK;
        map[axis] = moves ? value_identity_map[role] : (AxisSource){.axis = NO_AXIS};
        if (moves)
            shape.sizes[role] = value->shape->sizes[axis];
    }
    return value_remap(graph, value, &shape, map);
}

// False if a row or a column would choose among the earlier stage's inner axes.
static bool index_stage(const RowStage *earlier, const Value *value, StageInput *input) {
    for (int axis = 0; axis < value->source->shape->rank; axis++) {
        int role = earlier->result_axes[axis];
        if (role < ROW_FIRST_INNER_AXIS)
            continue;
        AxisSource from = value->map[axis];
        int64_t stride = stage_kept(earlier, INNER_AXES & ~axes_all(role + 1));
        input->offset += (int)(from.start * stride);
        if (from.axis >= ROW_FIRST_INNER_AXIS)
            input->strides[from.axis - ROW_FIRST_INNER_AXIS] += (int)(from.step * stride);
        else if (from.axis != NO_AXIS)
            return false;
    }
    return true;
}

static bool connect_input(RowGroup *group, const Value *value, StageInput *input) {
    *input = (StageInput){ROW_NONE, group_stage_of(group, value->source)};
    if (input->stage != ROW_NONE)
        return index_stage(&group->program.stages[input->stage], value, input);
    Values *operands = &group->operands;
    input->operand = 0;
    while (input->operand < operands->count && !value_equal(operands->items[input->operand], value))
        input->operand++;
    if (input->operand == ROW_MAX_OPERANDS)
        return false;
    if (input->operand == operands->count)
        operands->items[operands->count++] = value;
    return true;
}

bool group_append(RowGroup *group, const Member *member, Roles roles) {
    RowProgram *program = &group->program;
    if (program->stage_count == ROW_MAX_STAGES ||
        !close_roles(group, &member->program->space, &roles))
        return false;
    // A shape has room for one gathered axis after the nine.
    LIST_EACH(operand, member->operands)
        if ((*operand)->shape->rank > member->program->space.rank + 1)
            return false;
    RowStage stage = stage_of(member, &roles);
    if (row_points(&stage.program.space, ROW_AXES) == 1 || !fits(group, &stage))
        return false;
    StageInput *inputs = ARENA_NEW(group->graph->arena, StageInput, member->operands.count);
    for (int i = 0; i < member->operands.count; i++)
        if (!connect_input(group,
                           on_nine_axes(group->graph, member, member->operands.items[i], &roles),
                           &inputs[i]))
            return false;
    stage.inputs = inputs;
    stage.input_count = member->operands.count;
    group->members[program->stage_count] = *member;
    program->stages[program->stage_count++] = stage;
    return true;
}

// The last stage is the first result, which can take the place of an operand outside loops too.
void group_choose_results(RowGroup *group) {
    int inner_uses[ROW_MAX_STAGES] = {0};
    for (int index = group->program.stage_count - 1, count = 0; index >= 0; index--) {
        RowStage *stage = &group->program.stages[index];
        stage->result = group->members[index].uses > inner_uses[index] ? count++ : ROW_NONE;
        for (int i = 0; i < stage->input_count; i++)
            if (stage->inputs[i].stage != ROW_NONE)
                inner_uses[stage->inputs[i].stage]++;
    }
}
