// Lays out the kernels for gesvd, syevd and geev: the threads and the memory of each member.
#include "ir/spectra.h"

#include "exec/cuda/compiler/small.h"

#include <math.h>

enum {
    MAX_LANES = 512,
    MAX_SPLIT = 4,            // lanes for each column of a square member
    BUSY_THREADS = 32 * 1024, // that keep a large GPU's schedulers busy
    BYTES_PER_LANE = 420,     // of shared memory, at which as many fit
    BANK_BYTES = 128,
    PARTS_BYTES = 8 * MAX_LANES / WARP, // for the parts of a sum that several warps share
    REGISTER_BYTES = 128,               // of a column, that one lane keeps
};

// Which of a member's matrices are in shared memory.
typedef enum Residence { RESIDENT_ALL, RESIDENT_FIRST, RESIDENT_NONE } Residence;

typedef struct MemberLayout {
    int lanes;
    int split; // the lanes that share a column
    int64_t pitch, right_pitch;
    int64_t vector_bytes, shared_columns, shared_bytes;
} MemberLayout;

// A team's scalar work occupies all its lanes, so a large batch gets small teams. A small one is
// done soonest with a lane for each row of the vectors, or with several for each column.
static int choose_lanes(const Operation *operation) {
    int64_t rows = shape_rows(operation->result);
    int64_t n = shape_columns(operation->result);
    int64_t wanted = larger(divide_up(spectra_matrix_bytes(operation, 0), BYTES_PER_LANE),
                            BUSY_THREADS / operation_members(operation));
    if (spectra_bisects(operation)) {
        int64_t least = power_of_two(larger(n, WARP), MAX_LANES);
        return power_of_two(clamp(wanted, least, least * MAX_SPLIT), MAX_LANES);
    }
    if (operation->settings->vectors && operation->primitive != PRIMITIVE_SYEVD)
        rows += n;
    return power_of_two(smaller(wanted, rows), MAX_LANES);
}

// The least odd multiple of `unit` that is not below `wanted`. Groups of `unit` neighbours that are
// so far apart lie in different banks.
static int64_t odd_multiple(int64_t wanted, int64_t unit) {
    return (divide_up(wanted, unit) | 1) * unit;
}

// A bound on the size of the kernel's struct Vectors.
static int64_t vector_bytes(const Operation *operation) {
    int64_t n = shape_columns(operation->result);
    int64_t order = operation->primitive == PRIMITIVE_GESVD ? 2 * n : n;
    int64_t reals = 3 * n + 2 * order + (spectra_bisects(operation) ? order : 1);
    return reals * dtype_size(dtype_real_part(operation->dtype)) + 2 * n + 4;
}

static MemberLayout lay_out(const Operation *operation, Residence residence) {
    int64_t m = shape_rows(operation->result);
    int64_t n = shape_columns(operation->result);
    int64_t size = dtype_size(operation->dtype);
    bool is_geev = operation->primitive == PRIMITIVE_GEEV;
    int64_t alignment = is_geev ? 2 * dtype_size(dtype_real_part(operation->dtype)) : size;
    MemberLayout layout = {choose_lanes(operation), WARP, m, n,
                           round_up(vector_bytes(operation), alignment)};
    if (residence == RESIDENT_NONE) {
        layout.lanes = (int)clamp(4L * layout.lanes, 2L * WARP, MAX_LANES);
        layout.shared_bytes = round_up(layout.vector_bytes, BANK_BYTES) + PARTS_BYTES;
        return layout;
    }
    layout.split = (int)clamp(layout.lanes / power_of_two(n, MAX_LANES), 1, WARP);
    if (layout.lanes > 1 && layout.split * size < BANK_BYTES) {
        layout.pitch = odd_multiple(m, layout.split);
        layout.right_pitch = odd_multiple(n, layout.split);
    }
    SpectraColumns columns = spectra_columns(operation);
    layout.shared_columns = residence == RESIDENT_ALL ? INT32_MAX : n + !is_geev;
    int64_t elements = residence == RESIDENT_ALL ? columns.long_ones * layout.pitch +
                                                       columns.short_ones * layout.right_pitch
                                                 : layout.shared_columns * layout.pitch;
    layout.shared_bytes = odd_multiple(layout.vector_bytes + elements * size +
                                           (layout.lanes > WARP ? PARTS_BYTES : 0),
                                       clamp(layout.lanes * size, alignment, BANK_BYTES));
    return layout;
}

static MemberLayout choose_layout(const Operation *operation, const Machine *machine) {
    MemberLayout layout = lay_out(operation, RESIDENT_ALL);
    if (spectra_workspace_bytes(operation) == 0)
        return layout;
    for (Residence next = RESIDENT_FIRST;
         next <= RESIDENT_NONE && layout.shared_bytes > machine->shared_bytes; next++)
        layout = lay_out(operation, next);
    return layout;
}

// Those that keep a column of so many rows in their registers.
static int column_lanes(const Operation *operation, const MemberLayout *layout, int64_t rows) {
    int64_t depth = smaller(REGISTER_BYTES / dtype_size(operation->dtype), 16);
    return power_of_two(
        larger(divide_up(rows, depth),
               layout->lanes / power_of_two(shape_columns(operation->result), MAX_LANES)),
        WARP);
}

void small_write_spectrum(const SmallWriter *writer) {
    const Task *task = writer->task;
    Operation operation = operation_of_task(task);
    int64_t m = shape_rows(operation.result);
    int64_t n = shape_columns(operation.result);
    MemberLayout layout = choose_layout(&operation, &writer->bound->plan->machine);
    bool is_short = n < 6 && m < 6L * layout.split;
    small_write_teams(writer, layout.lanes, layout.shared_bytes);
    small_write_constant(writer, "split", layout.split);
    small_write_constant(writer, "ahead", is_short ? 1 : 4);
    small_write_constant(writer, "vector_bytes", layout.vector_bytes);
    small_write_constant(writer, "shared_columns", layout.shared_columns);
    small_write_constant(writer, "workspace_elements",
                         spectra_workspace_bytes(&operation) / dtype_size(operation.dtype));
    small_write_constant(writer, "rows", m);
    small_write_constant(writer, "columns", n);
    small_write_constant(writer, "pitch", layout.pitch);
    small_write_constant(writer, "vectors", task->settings.vectors);

    if (task->primitive == PRIMITIVE_GEEV)
        return;
    small_write_constant(writer, "right_pitch", layout.right_pitch);
    small_write_constant(writer, "bisects", spectra_bisects(&operation));
    small_write_constant(writer, "left_lanes", column_lanes(&operation, &layout, m));
    small_write_constant(writer, "right_lanes", column_lanes(&operation, &layout, n));
    small_write_constant(writer, "robust", task->settings.robust);
    small_write_constant(writer, "roundings", n + (int64_t)sqrt((double)m) + 4);
    small_write_constant(writer, "first_ratio", FIRST_RATIO);
    small_write_constant(writer, "last_ratio", LAST_RATIO);
    small_write_constant(writer, "matrix_not_finite", INFO_MATRIX_NOT_FINITE);
    small_write_constant(writer, "result_not_finite", INFO_RESULT_NOT_FINITE);
}
