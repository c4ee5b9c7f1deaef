// Runs a plan through a backend that wraps the CPU's, delays its calls at random and fails the Nth.
#include "support.h"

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
} trial;

static Status intercept(Error *error) {
    int call = ++trial.calls;
    support_delay((uint64_t)call * 131 + (uint64_t)trial.failing_call);
    return call == trial.failing_call ? error_set(error, STATUS_MACHINE, "planted") : STATUS_OK;
}

static Status start_device(Session *session, int device, Error *error) {
    TRY(intercept(error));
    return trial.cpu->start_device(session, device, error);
}

static Status start_libraries(Session *session, int device, Error *error) {
    TRY(intercept(error));
    return trial.cpu->start_libraries(session, device, error);
}

static Status prepare(Session *session, int segment, Error *error) {
    TRY(intercept(error));
    return trial.cpu->prepare(session, segment, error);
}

static Status run(Session *session, int segment, Watch watch, Interval *whole, Interval *tasks,
                  Error *error) {
    TRY(intercept(error));
    return trial.cpu->run(session, segment, watch, whole, tasks, error);
}

static Status open_stage(Session *session, int device, int64_t bytes, Stage **stage, Error *error) {
    TRY(intercept(error));
    return trial.cpu->open_stage(session, device, bytes, stage, error);
}

static Status copy(Stage *stage, Direction direction, int device, Region region, Error *error) {
    TRY(intercept(error));
    return trial.cpu->copy(stage, direction, device, region, error);
}

static Status wait_for_stage(Stage *stage, Error *error) {
    TRY(intercept(error));
    return trial.cpu->wait(stage, error);
}

static Status accept(void *context, const Task *write, int64_t offset, const void *bytes,
                     int64_t length, Error *error) {
    (void)context;
    const double *values = bytes;
    int wrong = 0;
    for (int64_t i = 0; i < length / 8; i++)
        wrong += values[i] != (write->dataset == 0 ? (double)((offset / 8 + i) % 3 + 1) * 2 : 6);
    trial.wrong += wrong;
    trial.elements += (int)(length / 8);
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
    wrapped.open_stage = open_stage;
    wrapped.copy = copy;
    wrapped.wait = wait_for_stage;
    trial.cpu = planned.target.backend;
    trial.calls = trial.elements = trial.wrong = 0;
    trial.failing_call = failing_call;
    planned.target.backend = &wrapped;

    Execution *execution = NULL;
    InputSource input = {.values = planned.job->inputs.items[0].values};
    Status status =
        execution_open(&arena, &planned.target, planned.plan, &input, &execution, error);
    Outcome outcome = outcome_new(&arena, planned.plan);
    for (int round = 0; round < rounds && status == STATUS_OK; round++)
        status =
            execution_run(execution, &(Sink){.accept = accept}, (Progress){0}, &outcome, error);
    arena_release(&arena);
    return status;
}

// The first step overwrites its input, so a replay that did not restore it would double again.
static void test_replays_give_the_same_values(void **state) {
    (void)state;
    Error error;
    assert_int_equal(run_rounds(0, 3, &error), STATUS_OK);
    assert_int_equal(trial.elements, 3 * (200000 * 3 + 1));
    assert_int_equal(trial.wrong, 0);
}

static void test_every_call_may_fail(void **state) {
    (void)state;
    Error error;
    int failing_call = 1;
    for (; run_rounds(failing_call, 1, &error) != STATUS_OK; failing_call++) {
        assert_string_equal(error.message, "planted");
        assert_int_equal(trial.wrong, 0);
    }
    // It passed only because there was no such call.
    assert_true(trial.calls < failing_call);
    assert_true(failing_call > 30);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_replays_give_the_same_values),
        cmocka_unit_test(test_every_call_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
