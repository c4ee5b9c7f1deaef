// Writes a bundle's calls of the matrix routines in kernels/. They take any strides, so each
// has one form, to which transposing and reversing the views bring all the others.
#include "exec/cuda/compiler/caching.h"
#include "exec/cuda/compiler/codegen.h"
#include "exec/cuda/compiler/stages.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    LEAST_TILED_RESULTS = 256,
    LEAST_LARGE_RESULT = 1 << 14,
    MAX_SHORT_SUM = 16,
    MAX_SOLVED_WIDTH = 4,
    SOLVING_WARPS = 8,
    TILING_WARPS = 4,
    MAX_BAND_HEIGHT = 8,
    BYTES_IN_FLIGHT = 64 * 1024, // of a block, to keep the memory busy
};

enum { TILE_HEIGHT = 16, TILE_WIDTH = 8 }; // as in kernels/bundle_tiles.cuh

static int64_t row_stride(const View *view) {
    return view->strides[view->shape.rank - 2];
}

static int64_t column_stride(const View *view) {
    return view->strides[view->shape.rank - 1];
}

static const char *truth(bool value) {
    return value ? "true" : "false";
}

// Appends it as one more argument, unless it is the first.
static void write_matrices(Writer *writer, const View *view, bool is_first) {
    int64_t member_stride = 0;
    view_batch_stride(view, &member_stride);
    text_append(writer->source, "%sMatrixBatch<%s_, %s, %s, %s, %s>{%s}", is_first ? "" : ", ",
                dtype_names[view->dtype], writer_stride(writer, view, member_stride).chars,
                writer_stride(writer, view, row_stride(view)).chars,
                writer_stride(writer, view, column_stride(view)).chars, truth(view->conjugated),
                writer_address(writer, view).chars);
}

// Appends alpha, or alpha and beta, as more arguments.
static void write_scalars(Writer *writer, int count) {
    const Task *task = writer->bound.task;
    Scalar constants[2];
    task_constant_scalars(task, &constants[0], &constants[1]);
    for (int i = 0; i < count; i++) {
        text_append(writer->source, ", op_cast<%s_>(", dtype_names[task->results[0].view.dtype]);
        if (task->settings.scaling == SCALING_COMPUTED)
            text_append(writer->source, "*%s)",
                        writer_address(writer, &task_computed_scalars(task)[i].view).chars);
        else if (task->settings.scaling == SCALING_CONSTANT)
            text_append(writer->source, "%s)",
                        writer_constant(writer, constants[i].dtype, constants[i].value).chars);
        else
            text_append(writer->source, "%d)", i == 0);
    }
}

// For a routine whose thread group is a warp.
static Label warps_text(const Writer *writer, const Stage *stage) {
    if (stage->warp != ALL_WARPS)
        return stage_group(writer, stage);
    return label_format("every_warp<%d>(warp)", stage_blocks(writer, stage));
}

typedef struct ProductViews {
    View a, b, c;
    int triangle; // 1 if only the upper one is written, -1 if only the lower
} ProductViews;

static ProductViews factors_of(const Task *task) {
    const Settings *settings = &task->settings;
    View first = task->operands[0].view;
    if (task->primitive == PRIMITIVE_GEMM)
        return (ProductViews){first, task->operands[1].view, task->results[0].view};
    View reflected = view_transposed(&first);
    reflected.conjugated ^= settings->hermitian;
    return (ProductViews){settings->right ? reflected : first, settings->right ? first : reflected,
                          task->results[0].view, settings->upper ? 1 : -1};
}

static ProductViews transposed(ProductViews given) {
    return (ProductViews){view_transposed(&given.b), view_transposed(&given.a),
                          view_transposed(&given.c), -given.triangle};
}

// Neighbouring threads take neighbouring rows, which should be many and close together in memory.
static ProductViews oriented(ProductViews given) {
    int64_t rows = shape_rows(&given.c.shape);
    int64_t columns = shape_columns(&given.c.shape);
    bool rows_adjoin = row_stride(&given.a) == 1;
    bool columns_adjoin = column_stride(&given.b) == 1;
    // A large result of few terms takes longer to write than to work out.
    if (rows >= WARP && shape_columns(&given.a.shape) <= MAX_SHORT_SUM &&
        shape_count(&given.c.shape) > LEAST_LARGE_RESULT)
        return given;
    bool transposes = rows == 1 || columns == 1 || rows_adjoin == columns_adjoin
                          ? columns > rows && rows < WARP
                          : columns_adjoin;
    return transposes ? transposed(given) : given;
}

static void write_work(Writer *writer, const ProductViews *factors, int tile_rows, int tile_columns,
                       bool skewed) {
    const Task *task = writer->bound.task;
    text_append(writer->source,
                "product<ProductSizes<%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64
                ", %d, %d, %d, %s, %s>>(",
                task_members(task), shape_rows(&factors->c.shape), shape_columns(&factors->c.shape),
                shape_columns(&factors->a.shape), tile_rows, tile_columns, factors->triangle,
                truth(task->settings.hermitian), truth(skewed));
    write_matrices(writer, &factors->a, true);
    write_matrices(writer, &factors->b, false);
    write_matrices(writer, &factors->c, false);
    write_scalars(writer, 2);
    text_append(writer->source, ")");
}

// A warp that takes two tiles at once loads less, so it does if that leaves enough warps at work.
// Products between the same barriers begin on different warps.
static void write_tiled_product(Writer *writer, const Stage *stage) {
    const Task *task = writer->bound.task;
    ProductViews factors = factors_of(task);
    if (shape_columns(&factors.c.shape) > shape_rows(&factors.c.shape))
        factors = transposed(factors);
    if (stage->tile_warps > 1) {
        text_append(writer->source, "multiply_in_shared_tiles<%d>(%s, warp, ", stage->tile_warps,
                    stage_group(writer, stage).chars);
        write_work(writer, &factors, 1, 1, false);
        text_append(writer->source, ");\n");
        return;
    }
    int64_t down = divide_up(shape_rows(&factors.c.shape), TILE_HEIGHT);
    int64_t across = divide_up(shape_columns(&factors.c.shape), TILE_WIDTH);
    int64_t tiles = divide_up(task_members(task) * down * across, stage_blocks(writer, stage));
    int tile_columns = across > 1 && tiles >= 2L * TILING_WARPS ? 2 : 1;
    text_append(writer->source, "multiply_in_tiles(every_warp<%d>(warp + %d), ",
                stage_blocks(writer, stage), BUNDLE_WARPS - writer->busy_warps);
    write_work(writer, &factors, 1, tile_columns, false);
    text_append(writer->source, ");\n");
    writer->busy_warps =
        (int)((writer->busy_warps + divide_up(tiles, tile_columns)) % BUNDLE_WARPS);
}

static void write_product(Writer *writer, const Stage *stage) {
    const Task *task = writer->bound.task;
    ProductViews factors = oriented(factors_of(task));
    int64_t rows = shape_rows(&factors.c.shape);
    int64_t columns = shape_columns(&factors.c.shape);
    int64_t inner = shape_columns(&factors.a.shape);
    int element = (int)dtype_size(factors.c.dtype);
    bool tiled = rows > 1 && columns > 1 && shape_count(&factors.c.shape) >= LEAST_TILED_RESULTS;
    int tile_rows = tiled && 4 * element <= PROGRAM_PARTIAL_BYTES ? 2 : 1;
    int tile_columns = tiled ? 2 : 1;
    bool resident = bundle_resident(writer->bundle, factors.a.buffer);
    bool along = llabs(column_stride(&factors.a)) == 1 && inner > 1 &&
                 (rows == 1 || row_stride(&factors.a) != 1);
    bool skewed = along && resident && rows >= WARP / 2 && row_stride(&factors.a) % 2 == 0;
    Sums sums = {task_members(task) * divide_up(rows, tile_rows) * divide_up(columns, tile_columns),
                 inner,
                 along && !skewed,
                 resident,
                 tile_rows + tile_columns,
                 (dtype_is_complex(factors.c.dtype) ? 3 : 1) * tile_rows * tile_columns + 4,
                 tile_rows * tile_columns * element};
    sums_begin_call(writer, stage, sums);
    write_work(writer, &factors, tile_rows, tile_columns, skewed);
    sums_end_call(writer, stage);
}

static ProductViews matrix_and_vector(const Task *task) {
    ProductViews factors = factors_of(task);
    return shape_columns(&factors.c.shape) == 1 ? factors : transposed(factors);
}

static Label band_type(const Writer *writer, const Stage *stage, const View *matrix) {
    return label_format("Band<%" PRId64 ", %" PRId64 ", %d, %d, %" PRId64 ">",
                        shape_rows(&matrix->shape), shape_columns(&matrix->shape),
                        writer->bundle->blocks, stage->cached_rows, stage->cache_offset);
}

void matrices_write_caching(Writer *writer, const Stage *stage) {
    View matrix = matrix_and_vector(writer->bound.task).a;
    text_append(writer->source, "    cache_band<%s>(", band_type(writer, stage, &matrix).chars);
    write_matrices(writer, &matrix, true);
    text_append(writer->source, ");\n");
}

static void write_banded_product(Writer *writer, const Stage *stage) {
    ProductViews factors = matrix_and_vector(writer->bound.task);
    int64_t row_bytes = shape_columns(&factors.a.shape) * dtype_size(factors.a.dtype);
    int64_t uncached_rows =
        shape_rows(&factors.a.shape) - (int64_t)stage->cached_rows * writer->bundle->blocks;
    int height = power_of_two(divide_up(BYTES_IN_FLIGHT, row_bytes), MAX_BAND_HEIGHT);
    text_append(writer->source, "multiply_by_bands<%s, %d, %d>(",
                band_type(writer, stage, &factors.a).chars, height,
                caching_share(&writer->bound, &factors.a, uncached_rows * row_bytes));
    write_work(writer, &factors, 1, 1, false);
    sums_end_call(writer, stage);
}

static void write_solve(Writer *writer, const Stage *stage) {
    const Task *task = writer->bound.task;
    View a;
    View b;
    task_as_lower_solve(task, &a, &b);
    int64_t order = shape_rows(&b.shape);
    int64_t columns = shape_columns(&b.shape);
    int lanes = power_of_two(order, WARP);
    int64_t teams = (int64_t)stage_blocks(writer, stage) * SOLVING_WARPS * (WARP / lanes);
    int64_t most = MAX_SOLVED_WIDTH / (dtype_is_complex(b.dtype) ? 2 : 1);
    int64_t width = clamp(task_members(task) * columns / teams, 1, smaller(columns, most));
    text_append(writer->source,
                "solve_lower<%" PRId64 ", %" PRId64 ", %" PRId64 ", %d, %" PRId64 ", %s>(%s",
                task_members(task), order, columns, lanes, width, truth(task->settings.unit),
                warps_text(writer, stage).chars);
    write_matrices(writer, &a, false);
    write_matrices(writer, &b, false);
    write_scalars(writer, 1);
    text_append(writer->source, ");\n");
}

static void write_factorisation(Writer *writer, const Stage *stage) {
    const Task *task = writer->bound.task;
    int64_t order = shape_rows(&task->results[0].view.shape);
    bool by_warps = task_members(task) > 1 && order <= WARP;
    const View *matrix = &task->results[0].view;
    bool staged = !by_warps && stage->warp == ALL_WARPS && stage->spread &&
                  order * order * dtype_size(matrix->dtype) <= writer->bundle->scratch_bytes;
    text_append(writer->source, "factor_%s<%" PRId64 ", %" PRId64 ", %s>(%s",
                task->primitive == PRIMITIVE_POTRF ? "cholesky" : "lu", task_members(task), order,
                truth(staged), (by_warps ? warps_text : stage_group)(writer, stage).chars);
    write_matrices(writer, matrix, false);
    for (int i = 1; i < task->result_count; i++)
        text_append(writer->source, ", %s", writer_address(writer, &task->results[i].view).chars);
    text_append(writer->source, ");\n");
}

static void write_permutation(Writer *writer, const Stage *stage) {
    const Task *task = writer->bound.task;
    const View *rows = &task->results[0].view;
    int64_t order = rows->shape.sizes[rows->shape.rank - 1];
    Label result = writer_address(writer, rows);
    text_append(writer->source, "trace_swaps<%" PRId64 ", %" PRId64 ">(%s, %s, %s);\n",
                shape_count(&rows->shape) / order, order, stage_group(writer, stage).chars,
                result.chars, writer_address(writer, &task->operands[0].view).chars);
}

void matrices_write_stage(Writer *writer, const Stage *stage) {
    Primitive primitive = writer->bound.task->primitive;
    if (stage->uses_bands)
        write_banded_product(writer, stage);
    else if (stage->tile_warps > 0)
        write_tiled_product(writer, stage);
    else if (primitive == PRIMITIVE_GEMM || primitive == PRIMITIVE_SYRK)
        write_product(writer, stage);
    else if (primitive == PRIMITIVE_TRSM)
        write_solve(writer, stage);
    else if (primitive == PRIMITIVE_PERMUTATION)
        write_permutation(writer, stage);
    else
        write_factorisation(writer, stage);
}
