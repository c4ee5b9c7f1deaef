// The checks of the self-test. Each is a small built-in job.
#include "base/system.h"
#include "driver/self_test/self_test.h"
#include "planner/print/overview.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

// The factors of the product repeat with these periods, so its answer is a small table. Its
// elements are whole numbers, and exact in any order of summing.
enum { ROW_PERIOD = 7, COLUMN_PERIOD = 5 };

// A rate is the best of so many runs, of which the first also starts the devices.
enum { RUNS = 3 };

// The split job doubles its size, at most this often, until the planner uses all the devices.
enum { MOST_DOUBLINGS = 2 };

// Its matrix has a condition number of about 5, so rounding stays far below this.
#define SPLIT_TOLERANCE 1e-10

// 0 if nothing was timed.
static double rate_of(double amount, double seconds) {
    return seconds > 0 ? amount / seconds : 0;
}

static void note_rate(double *lowest, double rate) {
    if (rate > 0 && (*lowest == 0 || rate < *lowest))
        *lowest = rate;
}

static Status verify_doubled_product(const SelfTest *test, const double *found, Error *error) {
    double expected[ROW_PERIOD][COLUMN_PERIOD] = {{0}};
    for (int row = 0; row < ROW_PERIOD; row++)
        for (int column = 0; column < COLUMN_PERIOD; column++)
            for (int64_t k = 0; k < test->side; k++)
                expected[row][column] +=
                    2 * (double)(((row + k) % ROW_PERIOD + 1) * ((k + column) % COLUMN_PERIOD + 1));
    for (int64_t row = 0; row < test->side; row++) {
        for (int64_t column = 0; column < test->side; column++, found++) {
            double right = expected[row % ROW_PERIOD][column % COLUMN_PERIOD];
            if (*found != right)
                return error_set(error, STATUS_MACHINE,
                                 "element [%" PRId64 ", %" PRId64
                                 "] of a product is %.17g, not %.0f",
                                 row, column, *found, right);
        }
    }
    return STATUS_OK;
}

// The flops or the bytes per second of a step's timed compute tasks.
static double step_rate(const BuiltinJob *job, const char *step, bool of_flops) {
    double amount = 0;
    double seconds = 0;
    for (int id = 0; id < job->plan->tasks.count; id++) {
        const Task *task = &job->plan->tasks.items[id];
        if (task->kind != TASK_COMPUTE || !task_is_timed(task) || strcmp(task->step, step) != 0)
            continue;
        amount += of_flops ? task->flops : task->bytes;
        seconds += job->outcome.tasks[id].seconds;
    }
    return rate_of(amount, seconds);
}

static void note_start(SelfTest *test, int device, const BuiltinJob *job, double began) {
    double ready = job->outcome.segments[0].start;
    bool is_new_card = true;
    for (int earlier = 0; earlier < device; earlier++)
        is_new_card &= test->target->ordinals[earlier] != test->target->ordinals[device];
    if (device == 0)
        test->measured.start_seconds = ready - test->started;
    else if (is_new_card)
        test->measured.device_start_seconds =
            fmax(test->measured.device_start_seconds, ready - began);
}

// The best rate of the job's step `timed`. Frees the jobs that came before it.
static Status measure(SelfTest *test, const Target *target, Label text, bool of_flops, double *best,
                      Error *error) {
    arena_reset(test->scratch);
    BuiltinJob *job = NULL;
    TRY(builtin_job_plan(test->scratch, target, arena_format(test->scratch, "%s", text.chars), &job,
                         error));
    *best = 0;
    for (int run = 0; run < RUNS; run++) {
        TRY(builtin_job_run(job, error));
        *best = fmax(*best, step_rate(job, "timed", of_flops));
    }
    return STATUS_OK;
}

static Status measure_product(SelfTest *test, const Target *target, DType dtype, Error *error) {
    Label text = label_format("steps:\n"
                              "  A: astype(rand([%" PRId64 ", %" PRId64 "], seed=1), '%s')\n"
                              "  timed: A @ A\n"
                              "  total: astype(norm(timed), 'float64')\n"
                              "output: {save: [total]}\n",
                              test->side, test->side, dtype_names[dtype]);
    double best = 0;
    TRY(measure(test, target, text, true, &best, error));
    note_rate(&test->measured.flops_per_second[dtype], best);
    return STATUS_OK;
}

// A CPU's test matrices would stay in its caches.
static Status measure_bandwidth(SelfTest *test, const Target *target, double *best, Error *error) {
    enum { UNCACHED_ELEMENTS = 1 << 23, MEMORY_SHARE = 64 };
    int64_t count = larger(test->side * test->side,
                           smaller(UNCACHED_ELEMENTS, target->machine.memory_bytes / MEMORY_SHARE));
    Label text = label_format("steps:\n"
                              "  v: {expr: arange(%" PRId64 ") + 0.5, device: 0}\n"
                              "  timed: {expr: 2 * v, device: 0}\n"
                              "  total: {expr: sum(v + timed), device: 0}\n"
                              "output: {save: [total]}\n",
                              count);
    TRY(measure(test, target, text, false, best, error));
    note_rate(&test->measured.bytes_per_second, *best);
    return STATUS_OK;
}

Status self_test_device(SelfTest *test, int device, Label *report, Error *error) {
    Target target = builtin_job_narrow(test->target, &device, 1);
    const char *text = arena_format(test->scratch,
                                    "steps:\n"
                                    "  i: arange(%" PRId64 ")\n"
                                    "  A:\n"
                                    "    expr: (i[:, None] + i) %% %d + 1.0\n"
                                    "    device: 0\n"
                                    "  B:\n"
                                    "    expr: (i[:, None] + i) %% %d + 1.0\n"
                                    "    device: 0\n"
                                    "  product: {expr: A @ B, device: 0}\n"
                                    "  doubled: {expr: 2 * product, device: 0}\n"
                                    "output: {save: [doubled]}\n",
                                    test->side, ROW_PERIOD, COLUMN_PERIOD);
    BuiltinJob *job = NULL;
    double began = system_seconds();
    TRY(builtin_job_plan(test->scratch, &target, text, &job, error));
    double bytes = (double)builtin_job_result_count(job, 0) * sizeof(double);
    double flops = 0;
    double memory = 0;
    double host = 0;
    for (int run = 0; run < RUNS; run++) {
        TRY(builtin_job_run(job, error));
        if (run == 0)
            note_start(test, device, job, began);
        TRY(verify_doubled_product(test, job->results[0], error));
        flops = fmax(flops, step_rate(job, "product", true));
        host = fmax(host, rate_of(bytes, job->outcome.seconds[TASK_WRITE]));
    }
    note_rate(&test->measured.flops_per_second[DTYPE_FLOAT64], flops);
    note_rate(&test->measured.host_bytes_per_second, host);
    TRY(measure_bandwidth(test, &target, &memory, error));
    TRY(measure_product(test, &target, DTYPE_FLOAT32, error));
    TRY(measure_product(test, &target, DTYPE_COMPLEX64, error));
    TRY(measure_product(test, &target, DTYPE_COMPLEX128, error));
    label_append(report, "a product is right, at %s/s; memory %.1f GB/s; to the host %.1f GB/s",
                 flops_text(flops).chars, memory / 1e9, host / 1e9);
    return STATUS_OK;
}

static Status verify_copy(const BuiltinJob *job, Error *error) {
    int64_t count = builtin_job_result_count(job, 0);
    int64_t damaged = 0;
    for (int64_t i = 0; i < count; i++)
        damaged += job->results[0][i] != job->results[1][i];
    if (damaged > 0)
        return error_set(error, STATUS_MACHINE,
                         "%" PRId64 " of %" PRId64 " numbers arrived damaged", damaged, count);
    return STATUS_OK;
}

// `after` delays the saving of the original, which would slow the copy. Each check has its own
// seed, so that data left in memory by an earlier check cannot pass.
static const char *copy_job(const SelfTest *test) {
    return arena_format(test->scratch,
                        "steps:\n"
                        "  sent:\n"
                        "    expr: rand(%" PRId64 ", seed=%d)\n"
                        "    device: 0\n"
                        "  arrived: {expr: sent, device: 1}\n"
                        "  kept: {expr: sent, device: 0, after: [arrived]}\n"
                        "output: {save: [kept, arrived]}\n",
                        test->side * test->side, test->checks);
}

Status self_test_copy(SelfTest *test, int from, int to, bool direct, Label *report, Error *error) {
    Target target = builtin_job_narrow(test->target, (int[]){from, to}, 2);
    target.forbids_peer_copies = !direct;
    BuiltinJob *job = NULL;
    TRY(builtin_job_plan(test->scratch, &target, copy_job(test), &job, error));
    double bytes = overview_of(test->scratch, job->plan).devices[1].received_bytes;
    if (bytes < (double)builtin_job_result_count(job, 0) * sizeof(double))
        return error_set(error, STATUS_MACHINE, "the plan does not make the copy");
    TRY(builtin_job_run(job, error));
    Route route = execution_route(job->execution, 1, 0);
    test->lacks_direct_route |= direct && route != ROUTE_DIRECT;
    if (route == ROUTE_DIVERTED)
        return error_set(error, STATUS_MACHINE,
                         "a test copy arrived damaged, so jobs will use the staged route");
    TRY(verify_copy(job, error));
    if (direct && route != ROUTE_DIRECT) {
        label_append(report, "no such route");
        return STATUS_OK;
    }
    double best = 0;
    for (int run = 1; run < RUNS; run++) {
        TRY(builtin_job_run(job, error));
        TRY(verify_copy(job, error));
        best = fmax(best, rate_of(bytes, job->outcome.seconds[TASK_TRANSFER]));
    }
    note_rate(direct ? &test->measured.link_bytes_per_second : &test->staged_rate, best);
    label_append(report, "%.1f GB/s", best / 1e9);
    return STATUS_OK;
}

// Each matrix is compared through its product with a random vector, which shows an error in any
// element.
static const char *split_job(Arena *arena, int64_t side) {
    return arena_format(arena,
                        "params: {n: %" PRId64 "}\n"
                        "steps:\n"
                        "  A: randn((n, n), seed=1)\n"
                        "  B: randn((n, n), seed=2)\n"
                        "  v: randn(n, seed=3)\n"
                        "  P: A @ A.T\n"
                        "  L: cholesky(P / n + eye(n))\n"
                        "  X: cho_solve(L, B)\n"
                        "output:\n"
                        "  save:\n"
                        "    product: P @ v\n"
                        "    Cholesky: L @ v\n"
                        "    solve: X @ v\n"
                        "    reduction: sum(X * X, axis=0)\n",
                        side);
}

// How many devices do arithmetic for the step, or for any if it is NULL.
static int working_devices(const BuiltinJob *job, const char *step) {
    uint64_t devices = 0;
    LIST_EACH(task, job->plan->tasks)
        if (task->flops > 0 && (!step || strcmp(task->step, step) == 0))
            devices |= UINT64_C(1) << task->device;
    return __builtin_popcountll(devices);
}

static bool is_well_split(const BuiltinJob *job) {
    return working_devices(job, NULL) == job->plan->machine.device_count &&
           working_devices(job, "P") > 1 && working_devices(job, "L") > 1 &&
           working_devices(job, "X") > 1;
}

static double relative_difference(const double *found, const double *expected, int64_t count) {
    double distance = 0;
    double size = 0;
    for (int64_t i = 0; i < count; i++) {
        distance += (found[i] - expected[i]) * (found[i] - expected[i]);
        size += expected[i] * expected[i];
    }
    return sqrt(distance / size);
}

// Runs the job on the first device alone, and then frees its memory for the split job.
static Status run_on_first(const SelfTest *test, int64_t side, double ***results, Error *error) {
    Arena *arena = arena_nested(test->scratch);
    Target target = builtin_job_narrow(test->target, (int[]){0}, 1);
    BuiltinJob *job = NULL;
    TRY(builtin_job_plan(arena, &target, split_job(arena, side), &job, error));
    TRY(builtin_job_run(job, error));
    *results = ARENA_NEW(test->scratch, double *, job->plan->outputs.count);
    for (int i = 0; i < job->plan->outputs.count; i++)
        (*results)[i] =
            ARENA_COPY(test->scratch, job->results[i], builtin_job_result_count(job, i));
    arena_release(arena);
    return STATUS_OK;
}

Status self_test_split_job(SelfTest *test, Label *report, Error *error) {
    Target target = *test->target;
    target.machine.devices_are_named = true;
    int count = target.machine.device_count;
    int64_t side = test->side;
    BuiltinJob *split = NULL;
    for (;; side *= 2) {
        TRY(builtin_job_plan(test->scratch, &target, split_job(test->scratch, side), &split,
                             error));
        if (is_well_split(split) || side == test->side << MOST_DOUBLINGS)
            break;
    }
    double **expected = NULL;
    TRY(run_on_first(test, side, &expected, error));
    TRY(builtin_job_run(split, error));
    double largest = 0;
    for (int i = 0; i < split->plan->outputs.count; i++) {
        double difference =
            relative_difference(split->results[i], expected[i], builtin_job_result_count(split, i));
        if (!(difference <= SPLIT_TOLERANCE))
            return error_set(error, STATUS_MACHINE, "the %s differs from one device's by %.1e",
                             split->plan->outputs.items[i].path + 1, difference);
        largest = fmax(largest, difference);
    }
    label_append(report,
                 "size %" PRId64
                 " on %d of %d devices (product on %d, Cholesky on %d, solve on %d, "
                 "then a reduction) is within %.1e of one device's results",
                 side, working_devices(split, NULL), count, working_devices(split, "P"),
                 working_devices(split, "L"), working_devices(split, "X"), largest);
    return STATUS_OK;
}
