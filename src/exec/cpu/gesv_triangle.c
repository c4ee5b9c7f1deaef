// The gesv of one large triangle and some vectors. Reading the triangle takes most of the time, so
// each tile is searched for its largest element, and multiplied by every vector and probe, while it
// is in the cache.
#include "exec/cpu/blas.h"
#include "exec/cpu/panel.h"

#include <math.h>
#include <stdlib.h>

// A tile has so many lines along memory, of this length.
enum { TILE_LINES = 8, TILE_LENGTH = 512 };

// More vectors than this are multiplied together, by tiles of more lines.
enum { MOST_SINGLE_VECTORS = 8, PRODUCT_TILE_LINES = 64 };

// Unknowns that are found by substitution, and those that are eliminated from the other equations
// together.
enum { LEAF_ORDER = 16, PANEL_ORDER = 128 };

typedef struct TriangleSolve {
    Matrix a, x; // x has the probes too
    bool upper;
    double *largest; // by row: of the tiles and leaves that begin there
} TriangleSolve;

// The rows of an update lose their products with unknowns that are known.
typedef struct TriangleUpdate {
    const TriangleSolve *solve;
    int64_t first_row, rows, first_known, known;
    int64_t tile_rows, tile_columns;
} TriangleUpdate;

static void note_line(const TriangleSolve *solve, int64_t row, const void *line, int64_t length) {
    double own = largest_part(solve->a.dtype, line, (int)length);
    solve->largest[row] = own > solve->largest[row] ? own : solve->largest[row];
}

static void update_tile(const TriangleSolve *solve, Matrix tile, int64_t row, int64_t column) {
    int64_t width = solve->x.columns > MOST_SINGLE_VECTORS ? solve->x.columns : 1;
    for (int64_t vector = 0; vector < solve->x.columns; vector += width)
        cpu_multiply(&(MatrixProduct){{-1, 1},
                                      tile,
                                      block_at(solve->x, column, vector, tile.columns, width),
                                      block_at(solve->x, row, vector, tile.rows, width)});
    Matrix stored = tile.form == FORM_PLAIN ? tile : transposed(tile);
    for (int64_t line = 0; line < stored.columns; line++)
        note_line(solve, row, element_at(tile.dtype, tile.data, line * tile.leading), stored.rows);
}

static Status update_strips(void *context, int64_t first, int64_t end, Error *error) {
    (void)error;
    const TriangleUpdate *update = context;
    Matrix whole = block_at(update->solve->a, update->first_row, update->first_known, update->rows,
                            update->known);
    for (int64_t row = first * update->tile_rows; row < end * update->tile_rows;
         row += update->tile_rows)
        for (int64_t column = 0; column < whole.columns; column += update->tile_columns)
            update_tile(update->solve,
                        block_at(whole, row, column, update->tile_rows, update->tile_columns),
                        update->first_row + row, update->first_known + column);
    return STATUS_OK;
}

static Status eliminate(TriangleUpdate update, Error *error) {
    if (update.rows == 0 || update.known == 0)
        return STATUS_OK;
    bool by_columns = update.solve->a.form == FORM_PLAIN;
    int64_t lines = update.solve->x.columns > MOST_SINGLE_VECTORS ? PRODUCT_TILE_LINES : TILE_LINES;
    update.tile_rows = by_columns ? TILE_LENGTH : lines;
    update.tile_columns = by_columns ? lines : TILE_LENGTH;
    int64_t bytes = update.tile_rows * update.known * dtype_size(update.solve->a.dtype);
    return cpu_parallel_within(cpu_most_callers(), divide_up(update.rows, update.tile_rows),
                               (double)(bytes * larger(update.solve->x.columns, 4)) / 80,
                               update_strips, &update, error);
}

static void solve_leaf(const TriangleSolve *solve, int64_t first, int64_t order) {
    Matrix leaf = block_at(solve->a, first, first, order, order);
    bool lines_end_on_diagonal = solve->upper == (leaf.form == FORM_PLAIN);
    for (int64_t line = 0; line < order; line++) {
        int64_t start = line * leaf.leading + (lines_end_on_diagonal ? 0 : line);
        note_line(solve, first, element_at(leaf.dtype, leaf.data, start),
                  lines_end_on_diagonal ? line + 1 : order - line);
    }
    small_trsm(&leaf, solve->upper, false,
               (Matrix[]){block_at(solve->x, first, 0, order, INT64_MAX)});
}

// Solves with a block on the diagonal, a part at a time. Updates follow the lines in memory: rows
// are brought up to date just before their turn, and columns are eliminated just after theirs.
static Status solve_block(const TriangleSolve *solve, int64_t first, int64_t order, Error *error) {
    if (order <= LEAF_ORDER) {
        solve_leaf(solve, first, order);
        return STATUS_OK;
    }
    int64_t step = order > PANEL_ORDER ? PANEL_ORDER : LEAF_ORDER;
    for (int64_t done = 0; done < order; done += step) {
        int64_t size = smaller(step, order - done);
        int64_t left = order - done - size;
        int64_t part = first + (solve->upper ? left : done);
        int64_t solved = solve->upper ? part + size : first;
        int64_t unsolved = solve->upper ? first : part + size;
        if (solve->a.form != FORM_PLAIN)
            TRY(eliminate((TriangleUpdate){solve, part, size, solved, done}, error));
        TRY(solve_block(solve, part, size, error));
        if (solve->a.form == FORM_PLAIN)
            TRY(eliminate((TriangleUpdate){solve, unsolved, left, part, size}, error));
    }
    return STATUS_OK;
}

// Gives the size of the largest pivot.
static double judge_pivots(const Matrix *a, int32_t *fault) {
    double largest = 0;
    for (int64_t pivot = a->rows - 1; pivot >= 0; pivot--) {
        double size =
            pivot_size(a->dtype, element_get(a->dtype, a->data, pivot * (a->leading + 1)));
        if (size == 0 || isinf(size))
            *fault = (int32_t)pivot * PIVOT_FAULT_COUNT + (size == 0 ? PIVOT_ZERO : PIVOT_OVERFLOW);
        largest = size > largest ? size : largest;
    }
    return largest;
}

static Status solve_and_screen(const Bound *bound, TriangleSolve *solve, Panel *x, Error *error) {
    const Task *task = bound->task;
    int probes = gesv_probe_count(task);
    int32_t fault = GESV_SOUND;
    double size = judge_pivots(&solve->a, &fault);
    panel_exchange(bound, &task->operands[1], 0, 0, x, false);
    panel_set_probes(x, probes, size);
    cpu_keep_calls_serial();
    TRY(solve_block(solve, 0, x->rows, error));
    panel_exchange(bound, &task->results[GESV_SOLUTION], 0, 0, x, true);
    double largest = largest_part(DTYPE_FLOAT64, solve->largest, x->rows);
    fault = isfinite(largest) ? fault : PIVOT_MATRIX_NOT_FINITE;
    double probed = panel_probed_size(x, probes) * fmax(largest / size, 1);
    bool is_doubtful = probes > 0 && fault == GESV_SOUND && !(probed < gesv_triangle_limit(task));
    gesv_report(bound, 0, fault, is_doubtful ? INFINITY : 0);
    return STATUS_OK;
}

Status gesv_triangle(const Bound *bound, Error *error) {
    const Task *task = bound->task;
    Matrix a = bound_matrix(bound, &task->operands[0]);
    int64_t sides = shape_columns(&task->operands[1].view.shape);
    int64_t vectors = sides + gesv_probe_count(task);
    double *memory =
        calloc((size_t)a.rows, sizeof(double) + (size_t)(vectors * dtype_size(a.dtype)));
    if (!memory)
        return error_out_of_memory(error);
    Panel x = {memory + a.rows, a.dtype, (int)a.rows, (int)sides};
    TriangleSolve solve = {
        a, {x.entries, a.dtype, FORM_PLAIN, a.rows, vectors, a.rows}, task->settings.upper, memory};
    Status status = solve_and_screen(bound, &solve, &x, error);
    free(memory);
    return status;
}
