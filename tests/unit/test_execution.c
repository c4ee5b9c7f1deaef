// Runs a plan through a backend that wraps the CPU's, delays its calls at random and fails the Nth.
// Also tries the order of the calls around a loop, and shuffled runs.
#include "support.h"

#include <stdlib.h>
#include <unistd.h>

// The large result cuts the plan into segments, and is written while the last one runs.
static const char job[] = "inputs: {v: {values: [1, 2, 3]}}\n"
                          "steps:\n"
                          "  v2: v * 2\n"
                          "  large: zeros((200000, 3)) + v2\n"
                          "  total: sum(solve(2 * eye(3), large[7]))\n"
                          "assert: [total == 6]\n"
                          "output: {file: out.h5, save: [large, total]}\n";

static struct {
    const Backend *cpu;
    atomic_int calls;
    int failing_call; // from 1; 0 for none
    atomic_int elements, wrong;
} fixture;

static Status intercept(Error *error) {
    int call = ++fixture.calls;
    support_delay((uint64_t)call * 131 + (uint64_t)fixture.failing_call);
    return call == fixture.failing_call ? error_set(error, STATUS_MACHINE, "planted") : STATUS_OK;
}

static Status start_device(Session *session, int device, Error *error) {
    TRY(intercept(error));
    return fixture.cpu->start_device(session, device, error);
}

static Status start_libraries(Session *session, int device, Error *error) {
    TRY(intercept(error));
    return fixture.cpu->start_libraries(session, device, error);
}

static Status prepare(Session *session, int segment, Error *error) {
    TRY(intercept(error));
    return fixture.cpu->prepare(session, segment, error);
}

static Status run(Session *session, int segment, RunControl control, Interval *whole,
                  Interval *tasks, Error *error) {
    TRY(intercept(error));
    return fixture.cpu->run(session, segment, control, whole, tasks, error);
}

static Status open_staging_buffer(Session *session, int device, int64_t bytes,
                                  StagingBuffer **staging_buffer, Error *error) {
    TRY(intercept(error));
    return fixture.cpu->open_staging_buffer(session, device, bytes, staging_buffer, error);
}

static Status copy(StagingBuffer *staging_buffer, Direction direction, int device, Region region,
                   Error *error) {
    TRY(intercept(error));
    return fixture.cpu->copy(staging_buffer, direction, device, region, error);
}

static Status wait_for_staging_buffer(StagingBuffer *staging_buffer, Error *error) {
    TRY(intercept(error));
    return fixture.cpu->wait(staging_buffer, error);
}

static Status accept(void *context, const Task *write, int64_t offset, const void *bytes,
                     int64_t length, Error *error) {
    (void)context;
    const double *values = bytes;
    int wrong = 0;
    for (int64_t i = 0; i < length / 8; i++)
        wrong += values[i] != (write->dataset == 0 ? (double)((offset / 8 + i) % 3 + 1) * 2 : 6);
    fixture.wrong += wrong;
    fixture.elements += (int)(length / 8);
    return intercept(error);
}

static Status run_rounds(int failing_call, int rounds, Error *error) {
    Arena arena = {0};
    Planned planned = support_plan(&arena, job);
    assert_int_equal(planned.plan->segments.count, 2);
    Backend wrapped = *planned.target.backend;
    wrapped.start_device = start_device;
    wrapped.start_libraries = start_libraries;
    wrapped.prepare = prepare;
    wrapped.run = run;
    wrapped.open_staging_buffer = open_staging_buffer;
    wrapped.copy = copy;
    wrapped.wait = wait_for_staging_buffer;
    fixture.cpu = planned.target.backend;
    fixture.calls = fixture.elements = fixture.wrong = 0;
    fixture.failing_call = failing_call;
    planned.target.backend = &wrapped;

    Execution *execution = NULL;
    InputSource input = {.values = planned.job->inputs.items[0].values};
    Status status =
        execution_open(&arena, &planned.target, planned.plan, &input, &execution, error);
    Outcome outcome = outcome_new(&arena, planned.plan);
    for (int round = 0; round < rounds && status == STATUS_OK; round++)
        status =
            execution_run(execution, &(RunRequest){&(Sink){.accept = accept}}, &outcome, error);
    arena_release(&arena);
    return status;
}

// The first step overwrites its input, so a replay that did not restore it would double again.
static void test_replays_give_the_same_values(void **state) {
    (void)state;
    Error error;
    assert_int_equal(run_rounds(0, 3, &error), STATUS_OK);
    assert_int_equal(fixture.elements, 3 * (200000 * 3 + 1));
    assert_int_equal(fixture.wrong, 0);
}

static void test_every_call_may_fail(void **state) {
    (void)state;
    Error error;
    int failing_call = 1;
    for (; run_rounds(failing_call, 1, &error) != STATUS_OK; failing_call++) {
        assert_string_equal(error.message, "planted");
        assert_int_equal(fixture.wrong, 0);
    }
    // It passed only because there was no such call.
    assert_true(fixture.calls < failing_call);
    assert_true(failing_call > 30);
}

// The loop's segment comes first, and the one after it is still to be prepared when it could start.
static const char looping[] =
    "steps:\n"
    "  it: {loop: {count: 3, start: {x: 1.0}, next: {x: sin(x)}}}\n"
    "output: {file: out.h5, save: {y: 'it.x + rand((900000,), seed=1)'}}\n";

static struct {
    const Plan *plan;
    atomic_bool has_begun;
    atomic_int late_calls;
} loop;

static Status prepare_slowly(Session *session, int segment, Error *error) {
    usleep(5000);
    loop.late_calls += loop.has_begun;
    return fixture.cpu->prepare(session, segment, error);
}

static Status open_staging_buffer_early(Session *session, int device, int64_t bytes,
                                        StagingBuffer **staging_buffer, Error *error) {
    loop.late_calls += loop.has_begun;
    return fixture.cpu->open_staging_buffer(session, device, bytes, staging_buffer, error);
}

static Status run_noting_loop(Session *session, int segment, RunControl control, Interval *whole,
                              Interval *tasks, Error *error) {
    if (loop.plan->tasks.items[loop.plan->segments.items[segment].first].body)
        loop.has_begun = true;
    return fixture.cpu->run(session, segment, control, whole, tasks, error);
}

static Status keep_first(void *context, const Task *write, int64_t offset, const void *bytes,
                         int64_t length, Error *error) {
    (void)write;
    (void)length;
    (void)error;
    if (offset == 0)
        *(double *)context = *(const double *)bytes;
    return STATUS_OK;
}

// Gives the first element of the one output.
static double run_once(Arena *outer, const Planned *planned) {
    Arena *arena = arena_nested(outer);
    Error error;
    double first = 0;
    Execution *execution = NULL;
    Outcome outcome = outcome_new(arena, planned->plan);
    assert_int_equal(
        execution_open(arena, &planned->target, planned->plan, NULL, &execution, &error),
        STATUS_OK);
    assert_int_equal(execution_run(execution,
                                   &(RunRequest){&(Sink){.accept = keep_first, .context = &first}},
                                   &outcome, &error),
                     STATUS_OK);
    arena_release(arena);
    return first;
}

static void test_nothing_is_set_up_once_a_loop_has_begun(void **state) {
    Planned planned = support_plan(*state, looping);
    Backend wrapped = *planned.target.backend;
    wrapped.prepare = prepare_slowly;
    wrapped.open_staging_buffer = open_staging_buffer_early;
    wrapped.run = run_noting_loop;
    fixture.cpu = planned.target.backend;
    planned.target.backend = &wrapped;
    loop.plan = planned.plan;
    run_once(*state, &planned);
    assert_true(loop.has_begun);
    assert_int_equal(loop.late_calls, 0);
}

static int count_spoilt_shuffles(Arena *arena, const Planned *planned, double expected) {
    int spoilt = 0;
    for (char seed[] = "a"; seed[0] <= 'z'; seed[0]++) {
        assert_int_equal(setenv("LAPIPE_SHUFFLE", seed, true), 0);
        spoilt += run_once(arena, planned) != expected;
    }
    assert_int_equal(unsetenv("LAPIPE_SHUFFLE"), 0);
    return spoilt;
}

// One edge within a segment, and one from a segment to a write.
static void test_shuffling_shows_a_missing_edge(void **state) {
    Planned planned = support_plan(
        *state, "output: {file: out.h5, save: {x: 'max(cumsum(rand((9,), seed=1)))'}}");
    double expected = run_once(*state, &planned);
    assert_int_equal(count_spoilt_shuffles(*state, &planned, expected), 0);
    for (int back = 1; back <= 2; back++) {
        Task *task = &planned.plan->tasks.items[planned.plan->tasks.count - back];
        Indices edges = task->after;
        task->after = (Indices){0};
        assert_true(count_spoilt_shuffles(*state, &planned, expected) > 0);
        task->after = edges;
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_replays_give_the_same_values),
        cmocka_unit_test(test_every_call_may_fail),
        ARENA_TEST(test_nothing_is_set_up_once_a_loop_has_begun),
        ARENA_TEST(test_shuffling_shows_a_missing_edge),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
