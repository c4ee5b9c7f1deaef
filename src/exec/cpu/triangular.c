// Products and solves with a triangular matrix.
#include "exec/cpu/blas.h"

enum {
    // A solve for so few vectors has no strips to share, but its updates are products.
    MOST_FEW_VECTORS = 16,
    LEAST_HALVED_ORDER = 192,
};

// `upper` is of A as its form shows it.
typedef struct TriangleOptions {
    bool right, upper, unit;
} TriangleOptions;

static TriangleOptions options_of(const Task *task) {
    return (TriangleOptions){task->settings.right, task->settings.upper, task->settings.unit};
}

static bool is_small_solve(TriangleOptions options, const MatrixProduct *p) {
    return larger(p->b.rows, p->b.columns) <= CPU_SMALL_ORDER && p->scalars.alpha == 1 &&
           !(options.right && p->a.form == FORM_ADJOINT);
}

#define STORED_TRIANGLE (options.upper == (p->a.form == FORM_PLAIN) ? CblasUpper : CblasLower)
#define DIAGONAL (options.unit ? CblasUnit : CblasNonUnit)
#define TRIANGULAR(SCALE)                                                                          \
    (CblasColMajor, options.right ? CblasRight : CblasLeft, STORED_TRIANGLE, operation(&p->a),     \
     DIAGONAL, (int)p->b.rows, (int)p->b.columns, SCALE(p->scalars.alpha), WHOLE(p->a),            \
     WHOLE(p->b))
#define TRSV(SCALE)                                                                                \
    (CblasColMajor, STORED_TRIANGLE, right ? transposed_operation(&p->a) : operation(&p->a),       \
     DIAGONAL, (int)p->a.rows, WHOLE(p->a), p->b.data, right ? (int)p->b.leading : 1)

static void solve(TriangleOptions options, const MatrixProduct *p) {
    bool right = options.right;
    if (is_small_solve(options, p))
        small_trsm((Matrix[]){right ? transposed(p->a) : p->a}, options.upper != right,
                   options.unit, (Matrix[]){right ? transposed(p->b) : p->b});
    else if ((right ? p->b.rows : p->b.columns) == 1 && p->scalars.alpha == 1)
        CBLAS(p->b.dtype, trsv, TRSV);
    else
        CBLAS(p->b.dtype, trsm, TRIANGULAR);
}

static void call_trsm(const Task *task, const MatrixProduct *p) {
    solve(options_of(task), p);
}

static void call_trmm(const Task *task, const MatrixProduct *p) {
    TriangleOptions options = options_of(task);
    CBLAS(p->b.dtype, trmm, TRIANGULAR);
}

// Solves for one half of the unknowns, takes them out of the other equations, and solves those.
static Status solve_by_halves(TriangleOptions options, Matrix a, Matrix b, double nanoseconds,
                              Error *error) {
    if (a.rows < LEAST_HALVED_ORDER) {
        solve(options, &(MatrixProduct){{1}, a, b});
        return STATUS_OK;
    }
    int64_t starts[] = {0, a.rows / 2, a.rows};
    Matrix triangles[2];
    Matrix parts[2];
    for (int half = 0; half < 2; half++) {
        int64_t size = starts[half + 1] - starts[half];
        triangles[half] = block_at(a, starts[half], starts[half], size, size);
        parts[half] = options.right ? block_at(b, 0, starts[half], INT64_MAX, size)
                                    : block_at(b, starts[half], 0, size, INT64_MAX);
    }
    Matrix corner = options.upper ? block_at(a, 0, starts[1], starts[1], INT64_MAX)
                                  : block_at(a, starts[1], 0, INT64_MAX, starts[1]);
    int first = options.upper != options.right;
    MatrixProduct update = {{-1, 1},
                            options.right ? parts[first] : corner,
                            options.right ? corner : parts[first],
                            parts[!first]};
    TRY(solve_by_halves(options, triangles[first], parts[first], nanoseconds / 4, error));
    TRY(cpu_multiply_on_pool(&update, nanoseconds / 2, error));
    return solve_by_halves(options, triangles[!first], parts[!first], nanoseconds / 4, error);
}

Status cpu_trmm(const Bound *bound, Error *error) {
    return cpu_call_sided(bound, CALLS_LOCKED, call_trmm, error);
}

Status cpu_trsm(const Bound *bound, Error *error) {
    const Task *task = bound->task;
    TriangleOptions options = options_of(task);
    MatrixProduct p = {cpu_scalars(bound), bound_matrix(bound, &task->operands[0]),
                       bound_matrix(bound, &task->results[0])};
    int64_t vectors = options.right ? p.b.rows : p.b.columns;
    if (vectors <= MOST_FEW_VECTORS && p.a.rows >= LEAST_HALVED_ORDER && p.scalars.alpha == 1 &&
        cpu_prefers_pool(task, vectors)) {
        cpu_keep_calls_serial();
        return solve_by_halves(options, p.a, p.b, cpu_task_nanoseconds(task), error);
    }
    return cpu_call_sided(bound, is_small_solve(options, &p) ? CALLS_NONE : CALLS_LOCKED, call_trsm,
                          error);
}

void cpu_solve_factored(DType dtype, bool definite, int order, int columns, const void *factors,
                        void *right) {
    MatrixProduct p = {{1},
                       {(void *)factors, dtype, FORM_PLAIN, order, order, order},
                       {right, dtype, FORM_PLAIN, order, columns, order}};
    solve((TriangleOptions){.unit = !definite}, &p);
    p.a.form = definite ? FORM_ADJOINT : FORM_PLAIN;
    solve((TriangleOptions){.upper = true}, &p);
}
