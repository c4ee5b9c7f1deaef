// Splits level-3 BLAS. Each block of the result is a sum of terms along the inner axis: every
// device accumulates its own in a chain of calls, and the chains are added. A term is a gemm,
// except on the diagonal of a symmetric or triangular matrix, where it is the routine itself.
//
// A call with its square operand on the right is split as its transpose.
#include "ir/graph/value.h"
#include "planner/passes/split/blocks.h"
#include "planner/passes/split/choose.h"
#include "planner/passes/split/methods.h"

// The axes of the space that follow the batch axes.
enum { ROW, COLUMN, INNER, PRODUCT_AXES };

// The matrices as they are in C = A B. Of a rank-k update, B is the transpose or adjoint of a
// factor.
typedef struct Matrices {
    const Value *result, *a, *b, *c;
    bool upper;
} Matrices;

// A block of the result while it is being made.
typedef struct BlockSum {
    Cell cell;
    Shape shape;
    Values chains;
    bool c_is_taken;
} BlockSum;

typedef struct TiledProduct {
    Splitter *splitter;
    const Space *space;
    Primitive primitive;
    Settings settings; // for the calls on the diagonal
    int row, column, inner;
    const SpaceArray *result, *a, *b, *c;
    Coefficient alpha, mirrored_alpha, beta;
    int block_number;
    BlockSum sum; // that is being added to
} TiledProduct;

static bool is_update(Primitive primitive) {
    return primitive == PRIMITIVE_SYRK || primitive == PRIMITIVE_SYR2K;
}

static bool is_triangular(Primitive primitive) {
    return primitive == PRIMITIVE_TRSM || primitive == PRIMITIVE_TRMM;
}

static Matrices matrices_of(Graph *graph, Node *node) {
    const Settings *settings = &node->call->settings;
    const Value **operands = node->operands.items;
    int count = node->operands.count - (settings->scaling == SCALING_COMPUTED ? 2 : 0);
    int factors = node->primitive == PRIMITIVE_SYRK ? 1 : 2;
    Matrices matrices = {node_value(graph, node), operands[0], operands[factors - 1],
                         count > factors ? operands[factors] : NULL, settings->upper};
    if (is_update(node->primitive)) {
        const Value **turned = settings->right ? &matrices.a : &matrices.b;
        *turned = value_reflect(graph, *turned, settings->hermitian);
    } else if (settings->right && node->primitive != PRIMITIVE_GEMM) {
        matrices =
            (Matrices){value_transpose(graph, matrices.result), value_transpose(graph, matrices.a),
                       value_transpose(graph, matrices.b),
                       matrices.c ? value_transpose(graph, matrices.c) : NULL, !settings->upper};
    }
    return matrices;
}

static void add_matrix(Space *space, const Value *matrix, int rows, int columns, bool is_result) {
    int batch = space->shape.rank - PRODUCT_AXES;
    int axes[SHAPE_MAX_RANK] = {0};
    for (int axis = 0; axis < batch; axis++)
        axes[axis] = axis;
    axes[batch] = batch + rows;
    axes[batch + 1] = batch + columns;
    space_add_array(space, matrix, axes, is_result);
}

// The arrays are the result, C if there is one, A and B. Among arrays of equal size, the work goes
// to the first.
static void describe_matrices(Splitter *splitter, const Matrices *matrices, Space *space) {
    Primitive primitive = splitter->node->primitive;
    Shape shape =
        shape_join(*matrices->result->shape, shape_vector(shape_columns(matrices->a->shape)));
    int batch = shape.rank - PRODUCT_AXES;
    space_begin(splitter, space, &shape);
    add_matrix(space, matrices->result, ROW, COLUMN, true);
    if (matrices->c)
        add_matrix(space, matrices->c, ROW, COLUMN, false);
    add_matrix(space, matrices->a, ROW, INNER, false);
    // What trsm multiplies by is its own result, and B is where each sum starts.
    add_matrix(space, matrices->b, primitive == PRIMITIVE_TRSM ? ROW : INNER, COLUMN, false);
    if (primitive != PRIMITIVE_GEMM)
        space->tied_axes = (1U << ROW | 1U << (is_update(primitive) ? COLUMN : INNER)) << batch;
    space->is_triangle = is_update(primitive) || primitive == PRIMITIVE_TRMM;
    space->serial = primitive == PRIMITIVE_TRSM ? space->tied_axes : 0;
}

static void describe(Splitter *splitter, Node *node, Space *space) {
    Matrices matrices = matrices_of(splitter->graph, node);
    describe_matrices(splitter, &matrices, space);
    int replicated = bands_replicated_factor(splitter, node);
    if (replicated != NO_FACTOR)
        space->band_axis = replicated == 0 ? COLUMN : ROW;
}

static Cell with_index(Cell cell, int axis, int index) {
    cell.at[axis] = index;
    return cell;
}

static Cell swapped(const Cell *cell, int axis, int other) {
    return with_index(with_index(*cell, axis, cell->at[other]), other, cell->at[axis]);
}

static const Value *fetch(const TiledProduct *product, const SpaceArray *array, const Cell *cell,
                          int device) {
    return space_fetch(product->splitter, product->space, array, cell, device);
}

static const Value *fetch_reflected(const TiledProduct *product, const SpaceArray *array,
                                    const Cell *cell, int device) {
    return value_reflect(product->splitter->graph, fetch(product, array, cell, device),
                         product->settings.hermitian);
}

// Whether a block off the diagonal is in the triangle that counts.
static bool is_in_triangle(const TiledProduct *product, int row, int column) {
    return product->settings.upper == (row < column);
}

static const Value *zeros(const TiledProduct *product, int device) {
    // Adding a negative zero changes no number, not even a zero.
    DType dtype = value_dtype(product->result->value);
    Scalar zero = dtype_is_complex(dtype) ? scalar_complex(-0.0, -0.0) : scalar_real(-0.0);
    return nodes_add_fill(product->splitter, site_here(product->splitter, device),
                          scalar_convert(zero, dtype), &product->sum.shape);
}

// Adds the call's result to the chain of its device. The first chain starts from C.
static void accumulate(TiledProduct *product, const Cell *cell, BlockCall call) {
    Splitter *splitter = product->splitter;
    const Value **chain = NULL;
    LIST_EACH(candidate, product->sum.chains)
        if ((*candidate)->source->node->device == call.device)
            chain = candidate;
    call.shape = product->sum.shape;
    if (chain) {
        call.c = *chain;
        call.beta = coefficient_of(1);
        *chain = calls_add(splitter, &call);
        return;
    }
    if (product->c && !product->sum.c_is_taken) {
        call.c = fetch(product, product->c, cell, call.device);
        call.beta = product->beta;
        product->sum.c_is_taken = true;
    } else if (product->c && is_update(call.primitive)) {
        // The sum of the chains must leave the other triangle of C as it is.
        call.c = zeros(product, call.device);
        call.beta = coefficient_of(0);
    }
    const Value *first = calls_add(splitter, &call);
    LIST_PUSH(splitter->scratch, product->sum.chains, first);
}

static void add_update_term(TiledProduct *product, const Cell *cell) {
    int device = space_device(product->splitter, product->space, cell);
    BlockCall call = {PRIMITIVE_GEMM, .a = fetch(product, product->a, cell, device),
                      .alpha = product->alpha, .device = device};
    if (cell->at[product->row] == cell->at[product->column]) {
        call.primitive = product->primitive;
        call.settings = product->settings;
        if (product->primitive == PRIMITIVE_SYR2K)
            call.b = fetch_reflected(product, product->b, cell, device);
        accumulate(product, cell, call);
        return;
    }
    call.b = fetch(product, product->b, cell, device);
    accumulate(product, cell, call);
    if (product->primitive == PRIMITIVE_SYRK)
        return;
    Cell across = swapped(cell, product->row, product->column);
    call.a = fetch_reflected(product, product->b, &across, device);
    call.b = fetch_reflected(product, product->a, &across, device);
    call.alpha = product->mirrored_alpha;
    accumulate(product, cell, call);
}

static void add_term(TiledProduct *product, const Cell *cell) {
    if (is_update(product->primitive)) {
        add_update_term(product, cell);
        return;
    }
    int row = cell->at[product->row];
    int inner = cell->at[product->inner];
    bool is_general = product->primitive == PRIMITIVE_GEMM;
    bool is_stored = is_general || row == inner || is_in_triangle(product, row, inner);
    if (!is_stored && is_triangular(product->primitive))
        return;
    Cell stored = is_stored ? *cell : swapped(cell, product->row, product->inner);
    int device = space_device(product->splitter, product->space,
                              product->space->anchor == product->a ? &stored : cell);
    BlockCall call = {PRIMITIVE_GEMM, .alpha = product->alpha, .device = device};
    call.a = (is_stored ? fetch : fetch_reflected)(product, product->a, &stored, device);
    if (product->primitive == PRIMITIVE_TRSM) {
        Cell solved = with_index(*cell, product->row, inner);
        call.b = fetch(product, product->result, &solved, device);
    } else {
        call.b = fetch(product, product->b, cell, device);
    }
    if (!is_general && row == inner) {
        call.primitive = product->primitive;
        call.settings = product->settings;
    }
    accumulate(product, cell, call);
}

static const Value *sum_chains(TiledProduct *product) {
    Join join = {REDUCTION_SUM, product->sum.chains};
    const Grid *grid = &product->space->grid;
    bool is_only_block = grid_count(grid) == grid->axes[product->inner].count;
    return join_finish(product->splitter, &join, is_only_block ? -1 : product->block_number++);
}

static const Value *solve_block(TiledProduct *product, const Cell *cell) {
    Cell diagonal = with_index(*cell, product->inner, cell->at[product->row]);
    int device = space_device(product->splitter, product->space, &diagonal);
    bool is_scaled = product->sum.chains.count > 0;
    BlockCall call = {PRIMITIVE_TRSM, product->settings, .shape = product->sum.shape,
                      .device = device, .alpha = is_scaled ? coefficient_of(1) : product->beta};
    call.b = is_scaled ? sum_chains(product) : fetch(product, product->c, cell, device);
    call.a = fetch(product, product->a, &diagonal, device);
    return calls_add(product->splitter, &call);
}

static BlockSum begin_sum(const Space *space, Cell cell) {
    Shape shape = grid_cell_shape(&space->grid, &cell);
    return (BlockSum){cell, shape_leading(&shape, 1)};
}

static const Value *make_block(TiledProduct *product, Cell cell) {
    Splitter *splitter = product->splitter;
    const Space *space = product->space;
    int row = cell.at[product->row];
    int column = cell.at[product->column];
    product->sum = begin_sum(space, cell);
    if (is_update(product->primitive) && row != column && !is_in_triangle(product, row, column)) {
        int device = space_device(splitter, space, &cell);
        return product->c ? nodes_plain(splitter, fetch(product, product->c, &cell, device), device)
                          : zeros(product, device);
    }
    // trmm cannot accumulate, so it comes first.
    if (product->primitive == PRIMITIVE_TRMM) {
        cell.at[product->inner] = row;
        add_term(product, &cell);
    }
    int count = space->grid.axes[product->inner].count;
    bool is_backward = product->primitive == PRIMITIVE_TRSM && product->settings.upper;
    for (int i = 0; i < count; i++) {
        cell.at[product->inner] = is_backward ? count - 1 - i : i;
        if (!is_triangular(product->primitive) || cell.at[product->inner] != row)
            add_term(product, &cell);
    }
    return product->primitive == PRIMITIVE_TRSM ? solve_block(product, &cell) : sum_chains(product);
}

static TiledProduct product_of(Splitter *splitter, const Node *node, const Space *space,
                               bool upper) {
    int batch = space->shape.rank - PRODUCT_AXES;
    const SpaceArray *last = &space->arrays[space->array_count - 1];
    TiledProduct product = {.splitter = splitter,
                            .space = space,
                            .primitive = node->primitive,
                            .settings = {.hermitian = node->call->settings.hermitian,
                                         .upper = upper,
                                         .unit = node->call->settings.unit},
                            .row = batch + ROW,
                            .column = batch + COLUMN,
                            .inner = batch + INNER,
                            .result = space->arrays,
                            .a = last - 1,
                            .b = last,
                            .c = last - 2 == space->arrays ? NULL : last - 2};
    calls_read_coefficients(splitter, node, &product.alpha, &product.beta);
    product.mirrored_alpha = node->primitive == PRIMITIVE_SYR2K && node->call->settings.hermitian
                                 ? calls_conjugate(splitter, product.alpha)
                                 : product.alpha;
    if (node->primitive == PRIMITIVE_TRSM) {
        product.c = product.b;
        product.beta = product.alpha;
        product.alpha = coefficient_of(-1);
    }
    return product;
}

// Makes the group of blocks that begins at `corner`, term by term, so that each block of a factor
// serves a whole row or column of them.
static void make_group(TiledProduct *product, Cell corner, ProductGroup group) {
    Splitter *splitter = product->splitter;
    const Cuts *axes = product->space->grid.axes;
    int end_row = (int)smaller(corner.at[product->row] + group.rows, axes[product->row].count);
    int end_column =
        (int)smaller(corner.at[product->column] + group.columns, axes[product->column].count);
    LIST(BlockSum) sums = {0};
    for (int row = corner.at[product->row]; row < end_row; row++)
        for (int column = corner.at[product->column]; column < end_column; column++)
            LIST_PUSH(splitter->scratch, sums,
                      begin_sum(product->space, with_index(with_index(corner, product->row, row),
                                                           product->column, column)));
    const Nodes *nodes = &splitter->graph->nodes;
    Nodes run = {0};
    for (int inner = 0; inner < axes[product->inner].count; inner++) {
        LIST_EACH(sum, sums) {
            Cell cell = with_index(sum->cell, product->inner, inner);
            product->sum = *sum;
            add_term(product, &cell);
            *sum = product->sum;
            LIST_PUSH(splitter->scratch, run, nodes->items[nodes->count - 1]);
        }
    }
    LIST_PUSH(splitter->scratch, splitter->sequences, run);
    LIST_EACH(sum, sums) {
        product->sum = *sum;
        space_put(splitter, product->space, product->result, &sum->cell, sum_chains(product));
    }
}

static void emit_groups(TiledProduct *product, ProductGroup group) {
    Cell cell = {0};
    do {
        if (cell.at[product->row] % group.rows == 0 &&
            cell.at[product->column] % group.columns == 0)
            make_group(product, cell, group);
    } while (space_next(product->splitter, product->space, axes_all(product->inner), &cell));
}

static void emit(Splitter *splitter, Node *node, Space *space) {
    TiledProduct product =
        product_of(splitter, node, space, matrices_of(splitter->graph, node).upper);
    ProductGroup group = groups_choose(splitter, space);
    if (group.rows * group.columns > 1) {
        emit_groups(&product, group);
        return;
    }
    bool is_backward = node->primitive == PRIMITIVE_TRSM && product.settings.upper;
    int rows = space->grid.axes[product.row].count;
    Cell forward = {0};
    do {
        Cell cell = is_backward
                        ? with_index(forward, product.row, rows - 1 - forward.at[product.row])
                        : forward;
        space_put(splitter, space, product.result, &cell, make_block(&product, cell));
    } while (space_next(splitter, space, axes_all(product.inner), &forward));
}

const SplitMethod method_product = {describe, emit, groups_refine};

// One member of a listed product, with a batch axis along which it is broadcast.
static const Value *listed_member(Graph *graph, const Node *node, int operand) {
    Shape batch = shape_leading(node->results[0].shape, 2);
    return value_broadcast_batch(graph, node->operands.items[operand], &batch);
}

static void describe_listed(Splitter *splitter, Node *node, Space *space) {
    Graph *graph = splitter->graph;
    Matrices matrices = {node_value(graph, node), listed_member(graph, node, 0),
                         listed_member(graph, node, node->operands.count / 2)};
    describe_matrices(splitter, &matrices, space);
    // The members are separate arrays, however alike the first ones make them look.
    for (int i = 1; i < space->array_count; i++) {
        space->arrays[i].spanned |= 1;
        space->arrays[i].bytes *= (double)space->shape.sizes[0];
    }
}

// Each member becomes a product of its own.
static void emit_listed(Splitter *splitter, Node *node, Space *space) {
    int members = node->operands.count / 2;
    Cuts whole = cuts_none(splitter->scratch, members);
    space->grid.axes[0] = cuts_refine(splitter->scratch, &whole, members);
    TiledProduct product = product_of(splitter, node, space, false);
    Cell cell = {0};
    do {
        for (int side = 0; side < 2; side++)
            space->arrays[1 + side].value =
                listed_member(splitter->graph, node, side * members + cell.at[0]);
        space_put(splitter, space, product.result, &cell, make_block(&product, cell));
    } while (space_next(splitter, space, axes_all(product.inner), &cell));
}

const SplitMethod method_listed_product = {describe_listed, emit_listed};
