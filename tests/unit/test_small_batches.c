// Runs the kernels for batches of small matrices on the host, against the CPU backend, and compiles
// them with NVRTC.
#include "emulator.h"
#include "support.h"

#include "exec/cuda/compiler/codegen.h"
#include "exec/cuda/compiler/compiler.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { OLDEST_ARCHITECTURE = 75, PLAIN_SHARED_BYTES = 48 * 1024, THRESHOLD = 30 };

static struct {
    const Plan *plan;
    const Backend *cpu;
    unsigned emulated; // a bit for each primitive
} fixture;

static double _Complex element(const Bound *bound, const Operand *result, int64_t index) {
    DType dtype = result->view.dtype;
    const char *start = bound_address(bound, result);
    return scalar_convert(scalar_load(start + index * dtype_size(dtype), dtype), DTYPE_COMPLEX128)
        .value.pair;
}

// The members are well conditioned, so LAPACK's results are near, and its pivots are the same.
static void assert_same_result(const Bound *found, const Bound *expected, const Operand *result) {
    DType dtype = result->view.dtype;
    int64_t count = shape_count(&result->view.shape);
    double scale = 0;
    for (int64_t i = 0; i < count; i++)
        scale = fmax(scale, cabs(element(expected, result, i)));
    double tolerance = dtype_is_inexact(dtype) ? THRESHOLD * dtype_epsilon(dtype) * scale : 0;
    for (int64_t i = 0; i < count; i++) {
        double gap = cabs(element(found, result, i) - element(expected, result, i));
        if (!(gap <= tolerance))
            fail_msg("%s: element %ld of result %ld is off by %g", found->task->op, (long)i,
                     (long)(result - found->task->results), gap);
    }
}

// Runs one task as a segment, and on a copy of the memory before it the task's kernel.
static Status run_task(Session *session, StagingBuffer *staging_buffer, int index,
                       RunControl control, Interval *whole, Interval *tasks, Error *error) {
    const Task *task = &fixture.plan->tasks.items[fixture.plan->segments.items[index].first];
    if (task->leaf != LEAF_SMALL)
        return fixture.cpu->run(session, index, control, whole, tasks, error);
    Region all = {.width = fixture.plan->peak_bytes[0], .height = 1};
    size_t bytes = (size_t)all.width;
    TRY(fixture.cpu->copy(staging_buffer, TO_HOST, 0, all, error));
    char *copies = malloc(2 * bytes);
    if (!copies)
        return error_out_of_memory(error);
    Bound upwards = {fixture.plan, task, memcpy(copies, staging_buffer->bytes, bytes)};
    Bound downwards = {fixture.plan, task, memcpy(copies + bytes, staging_buffer->bytes, bytes)};
    if (emulator_run_small(&upwards, false, error) != STATUS_OK ||
        emulator_run_small(&downwards, true, error) != STATUS_OK ||
        fixture.cpu->run(session, index, control, whole, tasks, error) != STATUS_OK ||
        fixture.cpu->copy(staging_buffer, TO_HOST, 0, all, error) != STATUS_OK)
        fail_msg("%s", error->message);
    assert_true(memcmp(upwards.memory, downwards.memory, bytes) == 0);
    for (int i = 0; i < task->result_count; i++) {
        const Operand *result = &task->results[i];
        assert_same_result(&upwards, &(Bound){fixture.plan, task, staging_buffer->bytes}, result);
        memcpy(bound_address(&upwards, result),
               bound_address(&(Bound){fixture.plan, task, staging_buffer->bytes}, result),
               (size_t)(shape_count(&result->view.shape) * dtype_size(result->view.dtype)));
    }
    // It has written nothing else.
    assert_true(memcmp(upwards.memory, staging_buffer->bytes, bytes) == 0);
    fixture.emulated |= 1U << task->primitive;
    free(copies);
    return STATUS_OK;
}

static void assert_agrees_with_the_cpu(Arena *arena, const char *steps, unsigned primitive_bits) {
    const char *job = arena_format(arena, "steps:\n%soutput: {file: out.h5, save: [x]}\n", steps);
    Planned planned = support_plan(arena, job);
    Plan *plan = planned.plan;
    fixture.plan = plan;
    fixture.cpu = planned.target.backend;
    fixture.emulated = 0;
    plan->segments.count = 0;
    // The only bodies here are the fallbacks for extreme matrices, which are not taken.
    bool in_body = false;
    for (int id = 0; id < plan->tasks.count; id++) {
        const Task *task = &plan->tasks.items[id];
        if (task_is_boundary(task))
            in_body = !in_body;
        else if (task->kind == TASK_COMPUTE && !in_body)
            LIST_PUSH(arena, plan->segments, ((Segment){0, id, 1}));
    }
    Reservation reservation = {.device_count = 1, .bytes = plan->peak_bytes};
    Interval *intervals = ARENA_NEW(arena, Interval, (size_t)plan->tasks.count + 1);
    Session *session = NULL;
    StagingBuffer *staging_buffer = NULL;
    Error error = {""};
    atomic_bool stop = false;
    assert_int_equal(fixture.cpu->open(&reservation, plan, (int[]){0}, &session, &error),
                     STATUS_OK);
    assert_int_equal(fixture.cpu->start_device(session, 0, &error), STATUS_OK);
    assert_int_equal(
        fixture.cpu->open_staging_buffer(session, 0, reservation.bytes[0], &staging_buffer, &error),
        STATUS_OK);
    for (int index = 0; index < plan->segments.count; index++)
        assert_int_equal(run_task(session, staging_buffer, index, (RunControl){.stop = &stop},
                                  intervals, intervals + 1, &error),
                         STATUS_OK);
    fixture.cpu->close_staging_buffer(staging_buffer);
    fixture.cpu->close(session);
    assert_int_equal(fixture.emulated, primitive_bits);
}

// The largest entry of each column is on the other diagonal.
static void test_a_solve_with_one_right_hand_side(void **state) {
    assert_agrees_with_the_cpu(*state,
                               "  A: randn((131, 13, 13), seed=1) + 20 * eye(13)[::-1]\n"
                               "  x: solve(A.T, randn((131, 13, 1), seed=2))\n",
                               1U << PRIMITIVE_GESV);
}

static void test_a_definite_solve_with_many(void **state) {
    assert_agrees_with_the_cpu(*state,
                               "  A: randn((130, 5, 5), seed=1) + 1j * randn((130, 5, 5), seed=3)\n"
                               "  x: solve(A + 20 * eye(5), A.H, assume=spd)\n",
                               1U << PRIMITIVE_GESV);
}

// Some members are near enough to singular for the full estimate of the error. The factors are
// exact, so both backends have the same.
static void test_the_error_of_a_doubtful_member(void **state) {
    static const char *const solves[] = {"solve(A, b)", "solve(A @ A.T, b, assume=spd)",
                                         "solve(triu(A @ A.T), b, assume=spd)"};
    for (size_t i = 0; i < COUNT_OF(solves); i++)
        assert_agrees_with_the_cpu(
            *state,
            arena_format(*state,
                         "  d: 2.0 ** (-40 * (arange(130)[:, None] %% 20 == arange(9)))\n"
                         "  A: (eye(9) + eye(9, k=-1) / 2) * d[:, :, None]\n"
                         "  b: ones((1, 9, 1))\n"
                         "  x: %s\n",
                         solves[i]),
            1U << PRIMITIVE_GESV | (i > 0 ? 1U << PRIMITIVE_GEMM : 0));
}

// Many entries of a column are equal in size, or differ in their last bits alone.
static void test_pivots_are_the_first_of_the_largest(void **state) {
    assert_agrees_with_the_cpu(*state,
                               "  close: sign(randn((129, 7, 1), seed=1)) * (1 + floor(3 * "
                               "rand((129, 7, 1), seed=2)) / 2 ** 50)\n"
                               "  A: where(arange(7) == 0, close, randn((129, 7, 7), seed=3))\n"
                               "  x: det(A)\n",
                               1U << PRIMITIVE_GETRF);
}

static void test_cholesky_triangles_and_products(void **state) {
    const char *steps = "  G: randn((129, 7, 5), seed=1)\n"
                        "  L: cholesky(2 * G @ G.T + 20 * eye(7))\n"
                        "  x: solve(L.T, G, assume=upper)\n";
    unsigned others = 1U << PRIMITIVE_GEMM | 1U << PRIMITIVE_TRSM;
    assert_agrees_with_the_cpu(*state, steps, others | 1U << PRIMITIVE_FACTOR);
    assert_int_equal(setenv("LAPIPE_ALGORITHM", "potrf.small", 1), 0);
    assert_agrees_with_the_cpu(*state, steps, others | 1U << PRIMITIVE_POTRF);
    assert_int_equal(unsetenv("LAPIPE_ALGORITHM"), 0);
}

static void test_shared_factors_and_a_broadcast_right_hand_side(void **state) {
    assert_agrees_with_the_cpu(*state,
                               "  A: randn((5, 27, 6, 6), seed=1) + 20 * eye(6)[::-1]\n"
                               "  x: solve(A, A[:1, :1]) + det(A)[..., None, None]\n",
                               1U << PRIMITIVE_GETRF | 1U << PRIMITIVE_PERMUTATION |
                                   1U << PRIMITIVE_TRSM);
}

static void test_a_broadcast_right_hand_side(void **state) {
    assert_agrees_with_the_cpu(*state,
                               "  A: randn((5, 27, 6, 6), seed=1) + 20 * eye(6)[::-1]\n"
                               "  x: solve(A, A[:1, :1])\n",
                               1U << PRIMITIVE_GESV);
}

static void assert_compiles(const Text *source) {
    Error error = {""};
    Binary binary;
    if (compiler_build(source->chars, OLDEST_ARCHITECTURE, &binary, &error) != STATUS_OK)
        fail_msg("%s", error.message);
    free(binary.bytes);
}

// The emulator's compiler accepts more than NVRTC does.
static void test_the_kernels_that_only_a_gpu_has_compile(void **state) {
    const char *job =
        "inputs: {A: {file: none, dataset: A, shape: [9000, 33, 33], dtype: float64}}\n"
        "steps: {\"Q, R\": \"qr(A[:, :3, :2])\", x: \"solve(A, A, assume=spd)\"}\n"
        "output: {file: out.h5, save: [Q, x]}\n";
    Machine gpu = machine_of_h100s(1);
    const Plan *plan = support_plan_like(*state, &gpu, job).plan;
    int kernels = 0;
    LIST_EACH(task, plan->tasks) {
        if (!leaf_is_generated(task->leaf))
            continue;
        Text *source = text_in_arena(*state);
        codegen_small(&(Bound){plan, task, NULL}, source, &(SmallCall){0});
        assert_compiles(source);
        kernels++;
    }
    assert_int_equal(kernels, 2);
}

static void test_every_size_fits_shared_memory_and_the_largest_compiles(void **state) {
    for (DType dtype = DTYPE_FLOAT32; dtype <= DTYPE_COMPLEX128; dtype++) {
        for (int order = 1; order <= 32; order++) {
            const char *job = arena_format(
                *state,
                "inputs: {A: {file: none, dataset: A, shape: [200, %d, %d], dtype: %s}}\n"
                "output: {file: out.h5, save: {x: inv(A), y: A @ A}}\n",
                order, order, dtype_names[dtype]);
            const Plan *plan = support_plan(*state, job).plan;
            int solves = 0;
            LIST_EACH(task, plan->tasks) {
                if (task->leaf != LEAF_SMALL)
                    continue;
                Text *source = text_in_arena(*state);
                SmallCall call;
                codegen_small(&(Bound){plan, task, NULL}, source, &call);
                assert_in_range(call.shared_bytes, 1, PLAIN_SHARED_BYTES);
                solves += task->primitive == PRIMITIVE_GESV;
                if (order == 32 && dtype == DTYPE_COMPLEX128)
                    assert_compiles(source);
            }
            assert_int_equal(solves, 1);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(test_a_solve_with_one_right_hand_side),
        ARENA_TEST(test_a_definite_solve_with_many),
        ARENA_TEST(test_the_error_of_a_doubtful_member),
        ARENA_TEST(test_pivots_are_the_first_of_the_largest),
        ARENA_TEST(test_cholesky_triangles_and_products),
        ARENA_TEST(test_shared_factors_and_a_broadcast_right_hand_side),
        ARENA_TEST(test_a_broadcast_right_hand_side),
        ARENA_TEST(test_the_kernels_that_only_a_gpu_has_compile),
        ARENA_TEST(test_every_size_fits_shared_memory_and_the_largest_compiles),
    };
    return cmocka_run_group_tests(tests, support_open_cache, support_close_cache);
}
