// Writes the CUDA source of lapipe's own kernels for batches of small matrices.
#include "exec/cuda/compiler/small.h"

#include "ir/gesv.h"

#include <complex.h>
#include <inttypes.h>

enum {
    LANE_BYTES = 256,      // of a matrix, in the registers of one lane
    MAX_ALONE = 4,         // rows of a matrix that one lane has to itself
    MAX_ROUNDS = 11,       // copies of the code for a step, which NVRTC has to compile
    MAX_UNROLLED = 1024,   // multiplications in a substitution, for the same reason
    MAX_WIDTH = 4,         // right-hand sides that a team takes at a time, or columns of a tile
    WARP_BYTES = 5 * 1024, // of the factors of a warp's products
};

_Static_assert((int)SMALL_MAX_ORDER <= (int)WARP, "a team is at most a warp");

static int64_t count_members(const Task *task) {
    Shape batch =
        shape_leading(&task->operands[0].view.shape, primitives[task->primitive].core_rank);
    return shape_count(&batch);
}

static int64_t order_of(const Task *task) {
    const Shape *shape = &task->operands[0].view.shape;
    return shape->sizes[shape->rank - 1];
}

static int64_t factor_bytes(const Task *task) {
    const View *c = &task->results[0].view;
    return order_of(task) * ((shape_rows(&c->shape) | 1) + (shape_columns(&c->shape) | 1)) *
           dtype_size(c->dtype);
}

void small_write_constant(const SmallWriter *writer, const char *name, int64_t value) {
    text_append(writer->source, "    static constexpr int %s = %" PRId64 ";\n", name, value);
}

void small_write_matrices(const SmallWriter *writer, const char *name, const View *view) {
    int64_t stride = 0;
    view_batch_stride(view, &stride);
    text_append(writer->source,
                "    using %s = MatrixBatch<T, %" PRId64 "LL, %" PRId64 "LL, %" PRId64 "LL, %s>;\n",
                name, stride, view->strides[view->shape.rank - 2],
                view->strides[view->shape.rank - 1], view->conjugated ? "true" : "false");
}

void small_write_faults(const SmallWriter *writer) {
    small_write_constant(writer, "not_finite", PIVOT_MATRIX_NOT_FINITE);
    small_write_constant(writer, "not_symmetric", PIVOT_NOT_SYMMETRIC);
    small_write_constant(writer, "overflow", PIVOT_OVERFLOW);
    small_write_constant(writer, "result_not_finite", PIVOT_RESULT_NOT_FINITE);
    small_write_constant(writer, "fault_count", PIVOT_FAULT_COUNT);
}

void *small_address(const SmallWriter *writer, const View *view) {
    return writer->bound->memory ? bound_address(writer->bound, &(Operand){*view}) : NULL;
}

void small_write_teams(const SmallWriter *writer, int lanes, int64_t member_bytes) {
    small_write_constant(writer, "lanes", lanes);
    small_write_constant(writer, "member_bytes", member_bytes);
    SmallCall *call = writer->call;
    call->threads = lanes > WARP ? lanes : SMALL_THREADS;
    call->blocks = divide_up(call->launch.members, call->threads / lanes);
    call->shared_bytes = call->threads / lanes * member_bytes;
}

// Gives the lanes of a team. The fewer they are, the more members share each of its instructions.
static int write_shared_matrix(const SmallWriter *writer, const View *a) {
    int64_t order = shape_rows(&a->shape);
    int64_t size = dtype_size(a->dtype);
    bool takes_two = size < PACK_BYTES && 2 * order * size <= LANE_BYTES;
    int64_t depth = order <= MAX_ALONE ? order : 1 + takes_two;
    int lanes = power_of_two(divide_up(order, depth), WARP);
    int64_t steps = divide_up(order, MAX_ROUNDS);
    int64_t row_bytes = in_odd_packs((order + steps - 1) * size);
    small_write_constant(writer, "order", order);
    small_write_constant(writer, "steps", steps);
    small_write_constant(writer, "pitch", row_bytes / size);
    small_write_matrices(writer, "A", a);
    small_write_teams(writer, lanes, in_odd_packs(order * (row_bytes + 2)));
    return lanes;
}

void small_write_scalars(const SmallWriter *writer) {
    const Task *task = writer->task;
    SmallLaunch *launch = &writer->call->launch;
    Scalar pair[2];
    task_constant_scalars(task, &pair[0], &pair[1]);
    for (int i = 0; i < 2; i++) {
        double _Complex constant = scalar_convert(pair[i], DTYPE_COMPLEX128).value.pair;
        launch->constants[i][0] = creal(constant);
        launch->constants[i][1] = cimag(constant);
        if (task->settings.scaling == SCALING_COMPUTED)
            launch->computed[i] = small_address(writer, &task_computed_scalars(task)[i].view);
    }
    small_write_constant(writer, "scales", task->settings.scaling != SCALING_NONE);
}

void small_write_pivots(const SmallWriter *writer) {
    const Task *task = writer->task;
    bool definite = task->primitive == PRIMITIVE_POTRF ||
                    (task->settings.definite && task->primitive != PRIMITIVE_GETRF);
    small_write_constant(writer, "definite", definite);
    small_write_constant(writer, "any_triangle", task->settings.any_triangle);
    small_write_constant(writer, "triangular", task->settings.triangular);
    small_write_constant(writer, "reversed", task->settings.triangular && !task->settings.upper);
    small_write_constant(writer, "sound", GESV_SOUND);
    small_write_constant(writer, "too_small", gesv_small_pivot_fault(task));
    small_write_constant(writer, "moderate_exponent",
                         det_moderate_exponent(task->operands[0].view.dtype));
    small_write_faults(writer);
}

View small_write_system(const SmallWriter *writer, int probes) {
    const Task *task = writer->task;
    View a = task->operands[0].view;
    View b = task->operands[1].view;
    View x = task->results[0].view;
    if (task->settings.triangular && !task->settings.upper) {
        view_reverse(&a, 0);
        view_reverse(&a, 1);
        view_reverse(&b, 1);
        view_reverse(&x, 1);
    }
    writer->call->launch.operands[0] = small_address(writer, &a);
    writer->call->launch.operands[1] = small_address(writer, &b);
    writer->call->launch.results[0] = small_address(writer, &x);
    small_write_constant(writer, "columns", shape_columns(&x.shape));
    small_write_constant(writer, "probes", probes);
    small_write_constant(writer, "probe_limit", gesv_probe_limit(task));
    small_write_matrices(writer, "B", &b);
    small_write_matrices(writer, "X", &x);
    return a;
}

static void write_gesv(const SmallWriter *writer) {
    const View *x = &writer->task->results[0].view;
    int64_t order = shape_rows(&x->shape);
    int64_t columns = shape_columns(&x->shape);
    int probes = gesv_probe_count(writer->task);
    View a = small_write_system(writer, probes);
    int lanes = write_shared_matrix(writer, &a);
    bool by_columns = MAX_WIDTH * columns >= lanes &&
                      order * order * (dtype_is_complex(x->dtype) ? 4 : 1) <= MAX_UNROLLED;
    int64_t with_probes = divide_up(columns + probes, divide_up(columns, MAX_WIDTH));
    small_write_constant(writer, "width", by_columns ? 0 : with_probes);
    small_write_pivots(writer);
}

static void write_gedet(const SmallWriter *writer) {
    write_shared_matrix(writer, &writer->task->operands[0].view);
    small_write_pivots(writer);
}

static void write_factorisation(const SmallWriter *writer) {
    write_gedet(writer);
    small_write_matrices(writer, "X", &writer->task->results[0].view);
}

static void write_permutation(const SmallWriter *writer) {
    small_write_constant(writer, "order", order_of(writer->task));
    small_write_teams(writer, 1, 0);
}

void small_write_lower_solve(const SmallWriter *writer, View *a, View *b) {
    task_as_lower_solve(writer->task, a, b);
    writer->call->launch.operands[0] = small_address(writer, a);
    writer->call->launch.results[0] = small_address(writer, b);
    small_write_constant(writer, "columns", shape_columns(&b->shape));
    small_write_constant(writer, "unit", writer->task->settings.unit);
    small_write_matrices(writer, "X", b);
}

static void write_trsm(const SmallWriter *writer) {
    View a;
    View b;
    small_write_lower_solve(writer, &a, &b);
    write_shared_matrix(writer, &a);
    small_write_scalars(writer);
}

void small_write_product(const SmallWriter *writer, const View *a, const View *b, const View *c) {
    small_write_constant(writer, "rows", shape_rows(&c->shape));
    small_write_constant(writer, "columns", shape_columns(&c->shape));
    small_write_constant(writer, "inner", shape_columns(&a->shape));
    small_write_matrices(writer, "A", a);
    small_write_matrices(writer, "B", b);
    small_write_matrices(writer, "C", c);
    small_write_scalars(writer);
}

static void write_gemm(const SmallWriter *writer) {
    const Task *task = writer->task;
    const View *c = &task->results[0].view;
    int64_t rows = shape_rows(&c->shape);
    int64_t columns = shape_columns(&c->shape);
    int lanes = 1;
    while (lanes < WARP && WARP / lanes * factor_bytes(task) > WARP_BYTES)
        lanes *= 2;
    small_write_constant(writer, "tile_rows", rows > 20 ? 4 : rows > 6 ? 2 : 1);
    small_write_constant(writer, "tile_columns",
                         columns > MAX_WIDTH ? divide_up(columns, divide_up(columns, MAX_WIDTH))
                                             : 1);
    small_write_product(writer, &task->operands[0].view, &task->operands[1].view, c);
    small_write_teams(writer, lanes, in_odd_packs(factor_bytes(task)));
}

typedef struct SmallRoutine {
    const char *header; // in kernels/, without its ending
    void (*write)(const SmallWriter *writer);
    const char *frame; // of small_batch.cuh
} SmallRoutine;

static const SmallRoutine routines[PRIMITIVE_COUNT] = {
    [PRIMITIVE_GESV] = {"small_solve", write_gesv, "WarpBatch"},
    [PRIMITIVE_GETRF] = {"small_routines", write_factorisation, "WarpBatch"},
    [PRIMITIVE_POTRF] = {"small_routines", write_factorisation, "WarpBatch"},
    [PRIMITIVE_FACTOR] = {"small_routines", write_factorisation, "WarpBatch"},
    [PRIMITIVE_GEDET] = {"small_routines", write_gedet, "WarpBatch"},
    [PRIMITIVE_PERMUTATION] = {"small_routines", write_permutation, "WarpBatch"},
    [PRIMITIVE_TRSM] = {"small_routines", write_trsm, "WarpBatch"},
    [PRIMITIVE_GEMM] = {"small_routines", write_gemm, "WarpBatch"},
    [PRIMITIVE_GESVD] = {"spectra_orthogonal", small_write_spectrum, "SpectrumTeam"},
    [PRIMITIVE_SYEVD] = {"spectra_orthogonal", small_write_spectrum, "SpectrumTeam"},
    [PRIMITIVE_GEEV] = {"spectra_general", small_write_spectrum, "SpectrumTeam"},
    [PRIMITIVE_GEQR] = {"small_qr", small_write_geqr, "Team"},
    [PRIMITIVE_GELS] = {"small_qr", small_write_gels, "Team"},
};

static const SmallRoutine blocked_routines[PRIMITIVE_COUNT] = {
    [PRIMITIVE_GESV] = {"blocked_solve", blocked_write_gesv, "Team"},
    [PRIMITIVE_FACTOR] = {"blocked_factors", blocked_write_factor, "Team"},
    [PRIMITIVE_GEDET] = {"blocked_factors", blocked_write_factor, "Team"},
    [PRIMITIVE_TRSM] = {"blocked_triangles", blocked_write_trsm, "Team"},
};

void codegen_small(const Bound *bound, Text *source, SmallCall *call) {
    const Task *task = bound->task;
    bool is_blocked = task->leaf == LEAF_BLOCKED;
    const SmallRoutine *routine = &(is_blocked ? blocked_routines : routines)[task->primitive];
    SmallWriter writer = {bound, task, source, call};
    *call = (SmallCall){.launch.members = count_members(task)};
    for (int i = 0; i < smaller(task->operand_count, COUNT_OF(call->launch.operands)); i++)
        call->launch.operands[i] = small_address(&writer, &task->operands[i].view);
    for (int i = 0; i < task->result_count; i++)
        call->launch.results[i] = small_address(&writer, &task->results[i].view);
    if (bound->memory)
        call->launch.workspace = bound_workspace(bound).data;
    if (is_blocked && task->primitive == PRIMITIVE_GEMM) {
        pipelined_write_gemm(&writer);
        return;
    }
    text_append(
        source,
        "#include \"%s.cuh\"\n\nstruct S {\n    using T = %s_;\n    using Real = RealOf<T>;\n",
        routine->header, dtype_names[task->operands[0].view.dtype]);
    routine->write(&writer);
    text_append(source,
                "};\n\nextern \"C\" __global__ void __launch_bounds__(%d, %d)\n" CODEGEN_KERNEL
                "(const __grid_constant__ SmallLaunch launch) {\n"
                "    %s<S> batch(launch.members);\n"
                "    if (batch.has_work())\n"
                "        %s_%s(batch, launch);\n}\n",
                call->threads, call->resident_blocks, routine->frame,
                is_blocked ? "blocked" : "small", primitives[task->primitive].name);
}
