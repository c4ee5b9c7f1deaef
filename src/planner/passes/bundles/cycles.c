// The cycles of one multiprocessor that a task takes within a bundle, as measured on an H100, and
// the number of threads that it is therefore given. The cost model turns the cycles into seconds.
#include "ir/sparse.h"
#include "planner/algorithms/cost.h"
#include "planner/passes/bundles/bundling.h"

#include <math.h>

enum {
    // Up to these, one thread block is faster than several with a grid barrier.
    MAX_ONE_BLOCK_CYCLES = 4096,
    MAX_ONE_BLOCK_BYTES = 144 * 1024,
    LEAST_CYCLES_PER_BLOCK = 256,
    LEAST_PART_LENGTH = 256,
    LEAST_RESULTS_PER_BLOCK = 8,
    MAX_WARP_BYTES = 256,
    TILE_SIDE = 8, // of a tensor core's smallest product; a warp takes two or four at once
    TERMS_PER_TILE = 32,
    MAX_THIN_TILES = 8,
    DEVICE_BYTES_PER_CYCLE = 40,
    SHARED_BYTES_PER_CYCLE = 128,
    ROUTINE_INSTRUCTIONS = 40, // of a division, a transcendental function or a random number
    STAGE_CYCLES = 50,
    REDUCTION_CYCLES = 250,
    LEAST_TILE_CYCLES = 300,
    SCATTER_CYCLES = 1500,
    SPARSE_PIECE_CYCLES = 1500, // for three dependent loads
    BLOCK_BARRIER_CYCLES = 70,
    GRID_BARRIER_CYCLES = 2000,
};

static const Shape *result_shape(const Task *task) {
    return &task->results[0].view.shape;
}

static int64_t order_of(const Task *task) {
    const Shape *shape = &task->operands[0].view.shape;
    return shape->sizes[shape->rank - 1];
}

static bool is_product(const Task *task) {
    return task->primitive == PRIMITIVE_GEMM || task->primitive == PRIMITIVE_SYRK;
}

static bool is_reduction(const Task *task) {
    return task->primitive == PRIMITIVE_PROGRAM && task->settings.program->reduction;
}

// The number of terms in each result of a product or a reduction.
static int64_t term_count(const Task *task) {
    if (is_reduction(task))
        return shape_count(&task->settings.program->space) / shape_count(result_shape(task));
    const Shape *factor = &task->operands[0].view.shape;
    return task->primitive == PRIMITIVE_SYRK && task->settings.right ? shape_rows(factor)
                                                                     : shape_columns(factor);
}

static int64_t count_tiles(const Task *task) {
    return task_members(task) * divide_up(shape_rows(result_shape(task)), TILE_SIDE) *
           divide_up(shape_columns(result_shape(task)), TILE_SIDE);
}

static bool fills_tiles(const Task *task) {
    return smaller(shape_rows(result_shape(task)), shape_columns(result_shape(task))) >
           TILE_SIDE / 2;
}

static bool suits_a_warp_per_tile(const Task *task, int blocks) {
    int64_t each = count_tiles(task) / blocks;
    return each >= BUNDLE_WARPS || term_count(task) <= TERMS_PER_TILE * larger(each, 1);
}

// A vector leaves most of each tile empty, which matters only if it is long.
bool bundle_suits_tensor_cores(const Task *task, int blocks) {
    DType dtype = task->results[0].view.dtype;
    if (!is_product(task) || dtype_real_part(dtype) != DTYPE_FLOAT64)
        return false;
    int64_t longer = larger(shape_rows(result_shape(task)), shape_columns(result_shape(task)));
    if (!fills_tiles(task) && (longer < TILE_SIDE || count_tiles(task) > MAX_THIN_TILES))
        return false;
    return suits_a_warp_per_tile(task, blocks);
}

int bundle_tile_warps(const Plan *plan, const Bundle *bundle, const Stage *stage) {
    if (stage->kind != STAGE_TASK || stage->warp != ALL_WARPS)
        return 0;
    const Task *task = &plan->tasks.items[stage->task];
    if (!is_product(task))
        return 0;
    int blocks = stage->spread ? bundle->blocks : 1;
    DType dtype = task->results[0].view.dtype;
    bool suits = bundle_suits_tensor_cores(task, blocks);
    if (dtype_is_complex(dtype) || !fills_tiles(task) ||
        !machine_has_fast_doubles(&plan->machine, dtype))
        return suits;
    int64_t rows = shape_rows(result_shape(task));
    int64_t columns = shape_columns(result_shape(task));
    int64_t each = divide_up(task_members(task) * divide_up(larger(rows, columns), 2L * TILE_SIDE) *
                                 divide_up(smaller(rows, columns), TILE_SIDE),
                             blocks);
    // Joining the warps' sums takes about as long as so many terms.
    int warps = 1;
    while (term_count(task) > 2L * TERMS_PER_TILE && 2 * each * warps <= BUNDLE_WARPS &&
           term_count(task) >= (int64_t)warps * TERMS_PER_TILE)
        warps *= 2;
    return warps;
}

// An operation that is a subroutine on a GPU counts as many instructions.
static int instruction_count(const Program *program) {
    int count = program->length;
    for (const Instruction *at = program->code; at < program->code + program->length; at++) {
        ScalarOp op = at->op;
        if (at->kind == INSTRUCTION_APPLY &&
            (scalar_op_is_function(op) || op == SCALAR_FLOOR_DIVIDE || op == SCALAR_REMAINDER))
            count += ROUTINE_INSTRUCTIONS * (dtype_is_complex(at->dtype) ? 4 : 1);
    }
    return count;
}

int bundle_code_weight(const Task *task) {
    if (task->primitive == PRIMITIVE_PROGRAM)
        return instruction_count(task->settings.program) + (is_reduction(task) ? 24 : 8);
    return task_is_boundary(task) ? 8 : 60;
}

static double product_cycles(const Task *task, int blocks) {
    return task->flops / (bundle_suits_tensor_cores(task, blocks) ? 128 : 64);
}

static bool fits_registers(const Task *task) {
    return order_of(task) <= WARP &&
           order_of(task) * dtype_size(task->operands[0].view.dtype) <= MAX_WARP_BYTES;
}

// The dependent steps, such as one column after another, which more threads do not shorten.
static double serial_cycles(const Task *task) {
    if (task->primitive == PRIMITIVE_PROGRAM || task_is_boundary(task))
        return is_reduction(task) ? REDUCTION_CYCLES : 0;
    double order = (double)order_of(task);
    bool in_registers = fits_registers(task);
    switch (task->primitive) {
    case PRIMITIVE_POTRF:
        return order * (in_registers ? 90 + 3 * order : 450 + 5 * order);
    case PRIMITIVE_GETRF:
        return order * ((in_registers ? 150 : 850) + 10 * order);
    case PRIMITIVE_SCATTER:
        return SCATTER_CYCLES;
    case PRIMITIVE_SPMM:
    case PRIMITIVE_SPREDUCE:
        return SPARSE_PIECE_CYCLES / 2.0;
    case PRIMITIVE_TRSM:
        return order * (in_registers ? 45 : 70);
    default:
        if (bundle_suits_tensor_cores(task, 1))
            return fmax(0, LEAST_TILE_CYCLES - product_cycles(task, 1));
        return is_product(task) ? REDUCTION_CYCLES : 0;
    }
}

static double parallel_cycles(const Task *task) {
    if (task->primitive == PRIMITIVE_PROGRAM) {
        const Program *program = task->settings.program;
        return (double)shape_count(&program->space) * (instruction_count(program) + 4) / 64;
    }
    if (primitive_is_sparse(task->primitive)) {
        Operation operation = operation_of_task(task);
        CsrTiling tiling = csr_tiling(&operation);
        return (double)(tiling.pieces * tiling.panels) * SPARSE_PIECE_CYCLES / BUNDLE_WARPS;
    }
    // Each bin looks at every target.
    if (task->primitive == PRIMITIVE_SCATTER) {
        int64_t bins = result_shape(task)->sizes[0];
        return (double)(bins * divide_up(shape_count(result_shape(task)) / bins, WARP) *
                        shape_count(&task->operands[SCATTER_TARGETS].view.shape)) /
               8;
    }
    if (task->primitive == PRIMITIVE_POTRF || task->primitive == PRIMITIVE_GETRF)
        return serial_cycles(task) * (double)(task_members(task) - 1) /
               (order_of(task) <= WARP ? BUNDLE_WARPS / 2 : 1);
    return is_product(task) ? product_cycles(task, 1) : task->flops / 8;
}

int bundle_blocks_wanted(const Task *task) {
    double cycles = parallel_cycles(task);
    if (cycles <= MAX_ONE_BLOCK_CYCLES && task->bytes <= MAX_ONE_BLOCK_BYTES)
        return 1;
    return (int)(fmax(cycles, task->bytes / DEVICE_BYTES_PER_CYCLE) / LEAST_CYCLES_PER_BLOCK);
}

static int64_t parts_that_fit(const Plan *plan, const Task *task) {
    if (task->workspace == NO_BUFFER)
        return 0;
    return plan->buffers.items[task->workspace].bytes /
           (shape_count(result_shape(task)) * PROGRAM_PARTIAL_BYTES);
}

bool bundle_can_gather(const Plan *plan, const Task *task) {
    const View *result = &task->results[0].view;
    return task->primitive == PRIMITIVE_GEMM && task_members(task) == 1 &&
           smaller(shape_rows(&result->shape), shape_columns(&result->shape)) == 1 &&
           3 * shape_count(&result->shape) * dtype_size(result->dtype) <= MAX_ONE_BLOCK_BYTES &&
           parts_that_fit(plan, task) > 0;
}

int bundle_parts_wanted(const Plan *plan, const Task *task, int blocks) {
    if (!(is_product(task) || is_reduction(task)) || bundle_suits_bands(task))
        return 1;
    int64_t results = shape_count(result_shape(task));
    int64_t capacity = parts_that_fit(plan, task);
    int64_t wanted = smaller((int64_t)LEAST_RESULTS_PER_BLOCK * blocks / results, blocks);
    return (int)larger(1, smaller(wanted, smaller(capacity, term_count(task) / LEAST_PART_LENGTH)));
}

bool bundle_fits_warp(const Plan *plan, const Stage *stage) {
    if (stage_copies(stage))
        return plan->buffers.items[stage->buffer].bytes <= MAX_WARP_BYTES;
    const Task *task = &plan->tasks.items[stage->task];
    if (stage->kind != STAGE_TASK)
        return stage->kind == STAGE_JOIN && shape_count(result_shape(task)) == 1;
    switch (task->primitive) {
    case PRIMITIVE_PROGRAM:
        return shape_count(&task->settings.program->space) <=
               (int64_t)WARP * (is_reduction(task) ? 4 : 1);
    case PRIMITIVE_GEMM:
    case PRIMITIVE_SYRK:
        return shape_count(result_shape(task)) <= WARP && term_count(task) <= WARP &&
               !bundle_suits_tensor_cores(task, 1);
    case PRIMITIVE_POTRF:
    case PRIMITIVE_GETRF:
        return task_members(task) == 1 && order_of(task) <= WARP / 4;
    case PRIMITIVE_TRSM:
        // In registers each lane takes a right-hand side.
        return shape_count(result_shape(task)) <=
               WARP * (task_members(task) == 1 && fits_registers(task) ? order_of(task) : 1);
    case PRIMITIVE_PERMUTATION:
        return shape_count(result_shape(task)) <= WARP;
    default:
        return false;
    }
}

bool bundle_is_short_sum(const Plan *plan, const Stage *stage) {
    enum { MOST_TERMS_PER_LANE = 12 };
    const Task *task = stage->kind == STAGE_TASK ? &plan->tasks.items[stage->task] : NULL;
    return task && !stage->spread && is_reduction(task) &&
           shape_count(&task->settings.program->space) <= (int64_t)WARP * MOST_TERMS_PER_LANE;
}

static double stage_seconds(const Machine *machine, const Bundle *bundle, const Stage *stage,
                            const Task *task) {
    static const int barriers[] = {0, BLOCK_BARRIER_CYCLES, GRID_BARRIER_CYCLES};
    double cycles = barriers[stage->barrier] + (stage->warp == ALL_WARPS ? STAGE_CYCLES : 0);
    if (stage->kind != STAGE_TASK && stage->kind != STAGE_PARTS)
        return cost_of_stage(machine, NULL, cycles, 1);
    double moving = task->bytes / (stage->spread ? DEVICE_BYTES_PER_CYCLE : SHARED_BYTES_PER_CYCLE);
    double working = stage->spread && is_product(task) ? 3 * product_cycles(task, bundle->blocks)
                                                       : parallel_cycles(task);
    double own = serial_cycles(task) + fmax(working, moving) / (stage->spread ? bundle->blocks : 1);
    // A stage of a single warp overlaps with other stages.
    cycles += stage->warp == ALL_WARPS ? own : own / 2;
    return cost_of_stage(machine, task, cycles, stage->spread ? bundle->blocks : 1);
}

// The multiprocessors share the points, and nothing moves between iterations.
static double pointwise_seconds(const Machine *machine, const Bundle *bundle, const Task *task) {
    return task_is_boundary(task)
               ? 0
               : cost_of_stage(machine, NULL,
                               STAGE_CYCLES + parallel_cycles(task) / 2 / bundle->blocks, 1);
}

// The launch, the loads and the stores count towards the first task.
void bundle_predict(Plan *plan, const Bundle *bundle) {
    Task *first = &plan->tasks.items[bundle->first];
    for (int i = 0; i < bundle->count; i++)
        first[i].seconds = i == 0 ? plan->machine.task_seconds : 0;
    LIST_EACH(stage, bundle->stages) {
        Task *task = stage_copies(stage) ? first : &plan->tasks.items[stage->task];
        task->seconds += bundle->points > 0 ? pointwise_seconds(&plan->machine, bundle, task)
                                            : stage_seconds(&plan->machine, bundle, stage, task);
    }
}
