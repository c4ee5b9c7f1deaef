// Describes a task of LEAF_BLOCKED to kernels/blocked_*.cuh.
#include "ir/blocked.h"

#include "exec/cuda/compiler/small.h"
#include "ir/gesv.h"

enum {
    RESIDENT_THREADS = 512, // for which a multiprocessor is to have registers, 128 each
    MOST_WARPS = 8,
    PANEL_LANE_BYTES = 256,     // of a panel in the registers of one lane
    BYTES_PER_WARP = 22 * 1024, // of shared memory, so that a multiprocessor has warps enough
};

static void write_block(const SmallWriter *writer, const View *a, int panel, int warps,
                        int64_t shared_bytes) {
    int64_t order = shape_rows(&a->shape);
    small_write_constant(writer, "order", order);
    small_write_constant(writer, "panel", panel);
    small_write_constant(writer, "unrolled",
                         dtype_is_complex(a->dtype) ? 64 / dtype_size(a->dtype) : panel);
    small_write_constant(writer, "height", warps >= divide_up(order, WARP) ? WARP / 2 : WARP);
    small_write_matrices(writer, "A", a);
    small_write_teams(writer, warps * WARP, shared_bytes);
    SmallCall *call = writer->call;
    call->resident_blocks =
        (int)smaller(RESIDENT_THREADS / call->threads,
                     writer->bound->plan->machine.shared_bytes / call->shared_bytes);
}

// A bound on the size of a SharedElimination, or with no panel warps of a SharedBlock.
static int64_t header_bytes(const View *a, int panel, int64_t panel_warps) {
    int64_t size = dtype_size(a->dtype);
    return round_up(shape_rows(&a->shape) * (size + 8) + 2 * panel_warps * (panel * size + 8),
                    PACK_BYTES) +
           (int64_t)PACK_BYTES * (BLOCKED_MAX_ORDER / WARP + 2);
}

// A member that has a multiprocessor's shared memory to itself is done sooner than in the
// workspace, but no other fills its waits.
static bool is_copy_shared(const SmallWriter *writer, const Operation *operation, const View *a) {
    const Machine *machine = &writer->bound->plan->machine;
    int64_t bytes =
        blocked_copy(operation, true).bytes + header_bytes(a, BLOCKED_SHARED_PANEL, MOST_WARPS);
    int sharers = writer->call->launch.members > INT64_C(2) * machine->multiprocessors ? 2 : 1;
    return !blocked_needs_workspace(operation) || sharers * bytes <= machine->shared_bytes;
}

static void write_factorisation(const SmallWriter *writer, const View *a) {
    Operation operation = operation_of_task(writer->task);
    int64_t order = shape_rows(&a->shape);
    bool is_shared = is_copy_shared(writer, &operation, a);
    BlockedCopy copy = blocked_copy(&operation, is_shared);
    int panel = is_shared ? BLOCKED_SHARED_PANEL : BLOCKED_WORKSPACE_PANEL;
    int64_t most_depth = PANEL_LANE_BYTES / panel / larger(dtype_size(a->dtype), 8);
    int64_t warp_rows = WARP * (order > (int64_t)MOST_WARPS * WARP ? most_depth : 1);
    int warps = (int)(is_shared ? clamp(divide_up(copy.bytes, BYTES_PER_WARP), 2, MOST_WARPS)
                                : divide_up(order, warp_rows));
    // One warp needs no barriers for a panel, if that fits in its registers.
    int panel_warps = order <= WARP * most_depth ? 1 : warps;
    write_block(writer, a, panel, warps,
                header_bytes(a, panel, panel_warps) + (is_shared ? copy.bytes : 0));
    small_write_pivots(writer);
    small_write_constant(writer, "panel_warps", panel_warps);
    small_write_constant(writer, "depth", divide_up(order, (int64_t)WARP * panel_warps));
    small_write_constant(writer, "pivots_are_seen", writer->task->primitive == PRIMITIVE_FACTOR);
    small_write_constant(writer, "is_shared", is_shared);
    small_write_constant(writer, "pitch", copy.pitch);
    small_write_constant(writer, "first_side", copy.first_side);
}

void blocked_write_factor(const SmallWriter *writer) {
    write_factorisation(writer, &writer->task->operands[0].view);
}

void blocked_write_gesv(const SmallWriter *writer) {
    View a = small_write_system(writer, gesv_probe_count(writer->task) > 0 ? BLOCKED_PROBES : 0);
    write_factorisation(writer, &a);
}

void blocked_write_trsm(const SmallWriter *writer) {
    View a;
    View b;
    small_write_lower_solve(writer, &a, &b);
    int64_t units = larger(shape_rows(&a.shape) / 2, shape_columns(&b.shape));
    write_block(writer, &a, BLOCKED_WORKSPACE_PANEL,
                (int)smaller(divide_up(units, WARP), MOST_WARPS), header_bytes(&a, 0, 0));
}
