#include "exec/distributed_member.h"

#include <inttypes.h>

DistributedMember distributed_member_of(const Bound *bound) {
    const Task *task = bound->task;
    const BlockCyclic *layout = task->settings.block_cyclic;
    DistributedMember member = {task,
                                layout,
                                task->device,
                                block_cyclic_row(layout, task->device),
                                block_cyclic_column(layout, task->device),
                                bound_matrix(bound, task->results),
                                .unused = bound_workspace(bound)};
    if (task->primitive == PRIMITIVE_ORGQR) {
        member.vector = bound_address(bound, &task->operands[1]);
        return member;
    }
    if (task->primitive != PRIMITIVE_POTRF)
        member.vector = bound_address(bound, &task->results[1]);
    member.info = bound_address(bound, &task->results[task->result_count - 1]);
    return member;
}

Status member_take(DistributedMember *member, int64_t bytes, void **taken, Error *error) {
    if (bytes > member->unused.bytes)
        return error_set(error, STATUS_MACHINE,
                         "the library asks for %" PRId64 " bytes of workspace for %s, and the plan "
                         "has only %" PRId64,
                         bytes, member->task->op, member->unused.bytes);
    bytes = smaller(round_up(bytes, PRIMITIVE_ALIGNMENT), member->unused.bytes);
    *taken = member->unused.data;
    member->unused = (Workspace){member->unused.data + bytes, member->unused.bytes - bytes};
    return STATUS_OK;
}

DiagonalPiece member_diagonal_tile(const DistributedMember *member, int64_t first) {
    const BlockCyclic *layout = member->layout;
    return (DiagonalPiece){first,
                           smaller(layout->rows.block, block_cyclic_order(layout) - first),
                           cyclic_local_index(layout->rows, first),
                           cyclic_local_index(layout->columns, first),
                           cyclic_owner(layout->rows, first) == member->row,
                           cyclic_owner(layout->columns, first) == member->column};
}
