// A row program that is being put together from nodes.
#pragma once

#include "ir/graph/value.h"
#include "ir/row_program.h"

// What can become a stage: a node that is a scalar program, or one of the two parts of a gemm.
typedef struct Member {
    Node *node;
    const Program *program;
    Values operands;
    Result *result;
    bool is_product;
    int uses; // of its result, in the whole graph
} Member;

// Which of the nine axes each axis of a member's space is. NO_AXIS for those of size 1, and for
// those that are still open.
typedef struct Roles {
    int of[SHAPE_MAX_RANK];
} Roles;

typedef struct RowGroup {
    Graph *graph;
    RowProgram program;
    Member *members; // by stage
    Values operands; // on the nine axes, and a gathered one after them
} RowGroup;

// group.c

RowGroup group_begin(Graph *graph);

// The ways in which a first member's axes can be rows and columns. Gives their number.
enum { GROUP_MAX_SEEDED_RANK = 4, GROUP_MAX_ROLES = 81 };
int group_first_roles(const Member *member, int least_rows, Roles *choices);

// The stage that computes the result, or ROW_NONE.
int group_stage_of(const RowGroup *group, const Result *result);

Roles group_open_roles(void);

// Adds the roles of a further member that follow from what it reads. False if it does not line up.
bool group_match_roles(const RowGroup *group, const Member *member, Roles *roles);

// Adds the member as the last stage, giving roles to its open axes. If that fails, the group must
// be restored from a copy, which also undoes a success.
bool group_append(RowGroup *group, const Member *member, Roles roles);

// Numbers the results, which are the stages that something outside the group uses.
void group_choose_results(RowGroup *group);

// Where the value's elements would be if its source were in row-major order, as most are.
View group_presumed_view(const Value *value);

// products.c

// A gemm as a sum of products and then, if it scales or adds, a map. Gives the number of members,
// or 0 if it is not thin enough to be done so.
int products_as_members(Graph *graph, Node *gemm, Member members[2]);

// tiling.c

// Sets the tiling and the phases, for the results as they are chosen. Gives the predicted seconds,
// which are infinite if no tiling fits a multiprocessor.
double tiling_choose(const Machine *machine, RowGroup *group);

// The memory that the task needs at once, with its tiling as it is chosen.
double tiling_footprint(const RowGroup *group);

// seconds.c

// Of a scalar program or a gemm as a task of its own, by a like estimate.
double seconds_alone(const Machine *machine, const Node *node);
