#include "exec/cuda/compiler/small.h"

#include "exec/cuda/compiler/codegen.h"
#include "planner/primitives/gesv.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    WARP = 32,
    PACK_BYTES = 16,    // the widest access to shared memory
    LANE_BYTES = 256,   // of a matrix, in the registers of one lane
    MAX_DEPTH = 4,      // rows of one lane
    MAX_STAGES = 11,    // copies of the code for a step, which NVRTC has to compile
    MAX_UNROLLED = 1024, // multiplications in a substitution, for the same reason
    MAX_WIDTH = 4,      // right-hand sides that a team takes at a time
};

bool small_takes(const Task *task) {
    return task->kind == TASK_COMPUTE && !task->bundle && task->primitive == PRIMITIVE_GESV;
}

static void write_constant(Text *source, const char *name, int64_t value) {
    text_append(source, "    static constexpr int %s = %" PRId64 ";\n", name, value);
}

static void write_matrices(Text *source, const char *name, const View *view) {
    int64_t stride = 0;
    view_batch_stride(view, &stride);
    text_append(source,
                "    using %s = Matrices<T, %" PRId64 "LL, %" PRId64 "LL, %" PRId64 "LL, %s>;\n",
                name, stride, view->strides[view->shape.rank - 2],
                view->strides[view->shape.rank - 1], view->conjugated ? "true" : "false");
}

// Neighbours that are an odd number of packs apart lie in different banks.
static int64_t in_odd_packs(int64_t bytes) {
    return (divide_up(bytes, PACK_BYTES) | 1) * PACK_BYTES;
}

// Gives the lanes of a team. The fewer they are, the more members share each of its instructions.
static int write_teams(const Task *task, Text *source, SmallCall *call) {
    const View *a = &task->operands[0].view;
    int64_t order = shape_rows(&a->shape);
    int64_t size = dtype_size(a->dtype);
    int64_t depth = clamp((getenv("LB") ? atoi(getenv("LB")) : LANE_BYTES) / (order * size), 1, getenv("MD") ? atoi(getenv("MD")) : MAX_DEPTH);
    int lanes = 1;
    while (lanes * depth < order)
        lanes *= 2;
    int64_t steps = divide_up(order, MAX_STAGES);
    int64_t row_bytes = in_odd_packs((order + steps - 1) * size);
    int64_t slate_bytes = in_odd_packs(order * row_bytes + order);
    write_constant(source, "order", order);
    write_constant(source, "lanes", lanes);
    write_constant(source, "steps", steps);
    write_constant(source, "pitch", row_bytes / size);
    write_constant(source, "slate_bytes", slate_bytes);
    write_constant(source, "by_rows", task->operands[0].form != FORM_PLAIN);
    write_matrices(source, "A", a);
    call->blocks = divide_up(call->launch.members, SMALL_THREADS / lanes);
    call->shared_bytes = SMALL_THREADS / lanes * slate_bytes;
    return lanes;
}

static void write_gesv(const Task *task, Text *source, SmallCall *call) {
    const View *x = &task->results[0].view;
    int64_t order = shape_rows(&x->shape);
    int64_t columns = shape_columns(&x->shape);
    int lanes = write_teams(task, source, call);
    bool by_columns = (getenv("BC") ? atoi(getenv("BC")) : 4) * columns >= lanes &&
                      order * order * (dtype_is_complex(x->dtype) ? 4 : 1) <= MAX_UNROLLED;
    write_constant(source, "definite", task->settings.definite);
    write_constant(source, "columns", columns);
    write_constant(source, "width", by_columns ? 0 : smaller(columns, MAX_WIDTH));
    write_constant(source, "sound", GESV_SOUND);
    write_constant(source, "fault_count", PIVOT_FAULT_COUNT);
    write_constant(source, "not_finite", PIVOT_MATRIX_NOT_FINITE);
    write_constant(source, "too_small", gesv_small_pivot_fault(task));
    write_constant(source, "overflow", PIVOT_OVERFLOW);
    write_matrices(source, "B", &task->operands[1].view);
    write_matrices(source, "X", x);
}

void small_write(const Bound *bound, Text *source, SmallCall *call) {
    const Task *task = bound->task;
    *call = (SmallCall){.launch.members = task_members(task)};
    for (int i = 0; bound->memory && i < task->operand_count; i++)
        call->launch.operands[i] = bound_address(bound, &task->operands[i]);
    for (int i = 0; bound->memory && i < task->result_count; i++)
        call->launch.results[i] = bound_address(bound, &task->results[i]);
    text_append(source, "#include \"small_solve.cuh\"\n\nstruct S {\n    using T = %s_;\n",
                dtype_names[task->results[0].view.dtype]);
    write_gesv(task, source, call);
    text_append(source,
                "};\n\nextern \"C\" __global__ void __launch_bounds__(SMALL_THREADS)\n" CODEGEN_KERNEL
                "(const __grid_constant__ SmallLaunch launch) {\n    small_%s<S>(launch);\n}\n",
                primitives[task->primitive]->name);
}
