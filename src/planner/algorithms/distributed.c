// LU, Cholesky, QR and the Hermitian eigenproblem by ScaLAPACK or cuSOLVERMp. Their times are
// estimates, which no cluster has confirmed.
#include "planner/algorithms/distributed.h"

#include "planner/algorithms/cost.h"

enum {
    // Each tile takes tasks to fill it and to use it, so blocks grow until there are no more.
    FEW_TILES = 32 * 32,
    MOST_TILES = 64 * 64,
    LEAST_BLOCK = 4,
    // From these a product runs at nearly its full rate, and up to so many times more the work is
    // still well balanced.
    GPU_BLOCK = 512,
    CPU_BLOCK = 64,
    BLOCK_RANGE = 4,
};

// Of a short collective call within a library, which needs no round of lapipe's.
#define MESSAGE_SECONDS 30e-6

// Of what the library for one device reaches.
#define PARALLEL_EFFICIENCY 0.7

// The rest of a device's memory is for the blocks that come and go.
#define MEMORY_SHARE 0.75

static bool lay_out(const Shape *shape, int ranks, bool on_gpus, BlockCyclic *layout) {
    int64_t rows = shape_rows(shape);
    int64_t columns = shape_columns(shape);
    int grid_rows = process_grid_rows(ranks);
    // Every rank gets a whole tile, which ScaLAPACK's eigensolver needs. That of cuSOLVERMp has
    // divided by zero where a rank had fewer than two along an axis.
    int64_t most = smaller(rows / grid_rows, columns / (ranks / grid_rows));
    int64_t efficient = on_gpus ? GPU_BLOCK : CPU_BLOCK;
    int64_t block = LEAST_BLOCK;
    while ((4 * block <= most && block < efficient) ||
           divide_up(rows, block) * divide_up(columns, block) >
               (block < BLOCK_RANGE * efficient ? FEW_TILES : MOST_TILES))
        block *= 2;
    *layout = (BlockCyclic){{rows, block, grid_rows}, {columns, block, ranks / grid_rows}, on_gpus};
    return (on_gpus ? 2 : 1) * block <= most;
}

bool distributed_may_apply(const Graph *graph) {
    LIST_EACH(node, graph->nodes) {
        Primitive primitive = (*node)->primitive;
        if ((*node)->kind == NODE_PRIMITIVE &&
            (primitives[primitive].is_whole
                 ? primitive != PRIMITIVE_VARIANCE
                 : algorithm_of_leaf(primitive, LEAF_DISTRIBUTED) != NULL))
            return true;
    }
    return false;
}

bool distributed_applies(const Operation *call, const Machine *machine, BlockCyclic *layout) {
    return machine->distributed != DISTRIBUTED_NEVER && machine->device_count > 1 &&
           algorithm_of_leaf(call->primitive, LEAF_DISTRIBUTED) && call->operands[0]->rank == 2 &&
           !call->settings->unpivoted && !call->settings->verifies &&
           lay_out(call->operands[0], machine->device_count, machine->multiprocessors > 0, layout);
}

// The eigensolver of cuSOLVERMp pads the matrix until all ranks have equal parts.
static int64_t padded_elements(const BlockCyclic *layout) {
    int64_t round = layout->columns.ranks;
    while (round % layout->rows.ranks != 0)
        round += layout->columns.ranks;
    int64_t side = round_up(layout->rows.length, round * layout->rows.block);
    return side / layout->rows.ranks * (side / layout->columns.ranks);
}

// Both libraries ask for a few panels. cuSOLVERMp 0.8 also asks for 800,000 elements in geqrf, a
// local matrix in orgqr, and five of real numbers in syevd, where ScaLAPACK asks for three at most.
// The eigenvectors are made here too.
static int64_t workspace(const Operation *member) {
    const BlockCyclic *layout = member->settings->block_cyclic;
    bool on_gpus = layout->is_on_gpus;
    int64_t width = larger(layout->rows.block, on_gpus ? GPU_BLOCK : 0);
    int64_t elements = 2 * width *
                           (cyclic_local_length(layout->rows, 0) +
                            cyclic_local_length(layout->columns, 0) + 2 * width) +
                       32 * layout->columns.length;
    if (member->primitive == PRIMITIVE_SYEVD || (member->primitive == PRIMITIVE_ORGQR && on_gpus))
        elements += block_cyclic_elements(layout);
    int64_t reals = member->primitive != PRIMITIVE_SYEVD ? 0
                    : on_gpus                            ? 5 * padded_elements(layout)
                                                         : 3 * block_cyclic_elements(layout);
    return elements * dtype_size(member->dtype) +
           reals * dtype_size(dtype_real_part(member->dtype)) + 4 * KIB;
}

// The messages that follow one another, and how often the matrix passes along a row and a column of
// the grid. All but Cholesky combine something over the ranks for each column.
static double communication_seconds(const Operation *member, const Machine *machine) {
    const BlockCyclic *layout = member->settings->block_cyclic;
    int ranks = block_cyclic_ranks(layout);
    Link link = machine_link_among(machine, ranks);
    double steps = (double)block_cyclic_order(layout);
    bool is_spectrum = member->primitive == PRIMITIVE_SYEVD;
    bool by_columns =
        is_spectrum || (layout->rows.ranks > 1 && member->primitive != PRIMITIVE_POTRF &&
                        member->primitive != PRIMITIVE_ORGQR);
    double messages = (by_columns ? steps : 0) + steps / (double)layout->rows.block;
    double elements =
        steps / 2 *
        (double)(cyclic_local_length(layout->rows, 0) + cyclic_local_length(layout->columns, 0));
    return (is_spectrum ? 4 : 1) *
           (messages * MESSAGE_SECONDS +
            elements * (double)dtype_size(member->dtype) / link.bytes_per_second);
}

static Estimate cost_on_one_device(const Operation *member, const Machine *machine) {
    const BlockCyclic *layout = member->settings->block_cyclic;
    Shape shape = shape_matrix(layout->rows.length, layout->columns.length);
    Settings settings = *member->settings;
    settings.block_cyclic = NULL;
    Operation whole = {member->primitive, &settings, member->dtype, {&shape}, &shape};
    return cost_of_operation(machine, algorithm_general(member->primitive), &whole);
}

// What is serial in the eigensolver is reading the matrix for each column, which the ranks share.
static Estimate cost(const Operation *member, const Machine *machine) {
    Estimate whole = cost_on_one_device(member, machine);
    int ranks = block_cyclic_ranks(member->settings->block_cyclic);
    double serial = member->primitive == PRIMITIVE_SYEVD ? 0 : whole.serial_seconds;
    double seconds = (whole.seconds - serial) / (PARALLEL_EFFICIENCY * ranks);
    serial += communication_seconds(member, machine);
    return (Estimate){whole.flops / ranks, member->bytes, seconds + serial, serial,
                      seconds + serial};
}

Price distributed_price(const Operation *call, const BlockCyclic *layout, const Machine *machine) {
    Settings settings = *call->settings;
    settings.block_cyclic = layout;
    Operation member = *call;
    member.settings = &settings;
    bool is_forced = machine->distributed == DISTRIBUTED_ALWAYS;
    return (Price){
        is_forced ? 0 : cost(&member, machine).seconds,
        (double)(block_cyclic_elements(layout) * dtype_size(call->dtype) + workspace(&member))};
}

static bool fits(Price price, const Machine *machine) {
    return price.bytes <= MEMORY_SHARE * (double)machine->memory_bytes;
}

bool distributed_is_better(const Operation *call, const BlockCyclic *layout, const Machine *machine,
                           bool may_take_all) {
    const Algorithm *single = algorithm_general(call->primitive);
    Price alone = {cost_of_operation(machine, single, call).seconds,
                   (double)shape_count(call->operands[0]) * (double)dtype_size(call->dtype) +
                       (double)single->workspace(call)};
    Price together = distributed_price(call, layout, machine);
    // The libraries cannot stream, and lapipe's own tiles can.
    if (!fits(together, machine))
        return !algorithm_on_tiles(call->primitive) && together.bytes < alone.bytes;
    return machine->distributed == DISTRIBUTED_ALWAYS || !fits(alone, machine) ||
           (may_take_all && together.seconds < alone.seconds);
}

int distributed_ranks_needed(const Operation *call, const Machine *machine) {
    if (!algorithm_of_leaf(call->primitive, LEAF_DISTRIBUTED))
        return 0;
    for (int ranks = 2; ranks <= MACHINE_MAX_DEVICES; ranks *= 2) {
        BlockCyclic layout;
        if (lay_out(call->operands[0], ranks, machine->multiprocessors > 0, &layout) &&
            fits(distributed_price(call, &layout, machine), machine))
            return ranks;
    }
    return 0;
}

#define DISTRIBUTED(of, its_layouts)                                                               \
    {                                                                                              \
        .name = "distributed", .primitive = (of), .cost = cost, .workspace = workspace,            \
        .leaf = LEAF_DISTRIBUTED, .layouts = &(its_layouts), .needs_host = true                    \
    }

const Algorithm potrf_distributed = DISTRIBUTED(PRIMITIVE_POTRF, layouts_of_factorisation);
const Algorithm getrf_distributed = DISTRIBUTED(PRIMITIVE_GETRF, layouts_of_factorisation);
const Algorithm geqrf_distributed = DISTRIBUTED(PRIMITIVE_GEQRF, layouts_of_factorisation);
const Algorithm orgqr_distributed = DISTRIBUTED(PRIMITIVE_ORGQR, layouts_of_reflectors);
const Algorithm syevd_distributed = DISTRIBUTED(PRIMITIVE_SYEVD, layouts_of_factorisation);
