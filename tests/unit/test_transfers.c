// A plan made by hand, which carries a box of its input over every kind of route and saves it.
#include "support.h"

#include <stdlib.h>
#include <string.h>

// More than a staging buffer, and more than one piece of a spill.
enum { ROWS = 300, COLUMNS = 2000, DEVICES = 4, UNUSED_DEVICE = 2 };

static const Box source_box = {{2, {ROWS, COLUMNS}}, {2, {ROWS - 1, COLUMNS / 2}}, {1, 1}, {1, 2}};
static const int journey[] = {0, 1, DEVICE_HOST, 3, DEVICE_SCRATCH, 0, 3};

static struct {
    const Backend *real;
    Route route;
    atomic_int connections, direct_copies, staging_buffers, started[DEVICES];
    atomic_int elements, wrong;
} fixture;

static Operand *operand_in(Arena *arena, int buffer) {
    Operand *operand = ARENA_NEW(arena, Operand, 1);
    operand->view = view_dense(DTYPE_FLOAT64, &source_box.shape, ORDER_ROW);
    operand->view.buffer = buffer;
    return operand;
}

// Task i fills buffer i from the one before; the first reads, and one more writes.
static Plan *make_plan(Arena *arena) {
    Plan *plan = ARENA_NEW(arena, Plan, 1);
    int64_t bytes = shape_count(&source_box.shape) * 8;
    int stops = COUNT_OF(journey);
    plan->machine.device_count = DEVICES;
    plan->peak_bytes = ARENA_NEW(arena, int64_t, DEVICES);
    for (int id = 0; id <= stops; id++) {
        Task task = {.kind = id == 0      ? TASK_READ
                             : id < stops ? TASK_TRANSFER
                                          : TASK_WRITE,
                     .device = journey[id < stops && journey[id] >= 0 ? id : id - 1],
                     .box = id == 0 ? &source_box : NULL,
                     .operands = operand_in(arena, id - 1),
                     .operand_count = id > 0,
                     .results = operand_in(arena, id),
                     .result_count = id < stops,
                     .bytes = (double)bytes};
        if (id > 0)
            LIST_PUSH(arena, task.after, id - 1);
        LIST_PUSH(arena, plan->tasks, task);
    }
    for (const int *device = journey; device < journey + stops; device++) {
        int64_t *top = *device == DEVICE_HOST      ? &plan->host_bytes
                       : *device == DEVICE_SCRATCH ? &plan->scratch_bytes
                                                   : &plan->peak_bytes[*device];
        *top += PRIMITIVE_ALIGNMENT;
        LIST_PUSH(arena, plan->buffers, ((Buffer){*device, bytes, *top}));
        *top += round_up(bytes, PRIMITIVE_ALIGNMENT);
    }
    return plan;
}

static Status start_device(Session *session, int device, Error *error) {
    fixture.started[device]++;
    return fixture.real->start_device(session, device, error);
}

static Status open_staging_buffer(Session *session, int device, int64_t bytes,
                                  StagingBuffer **staging_buffer, Error *error) {
    fixture.staging_buffers++;
    return fixture.real->open_staging_buffer(session, device, bytes, staging_buffer, error);
}

static Status connect_devices(Session *session, int to, int from, Route *route, Error *error) {
    fixture.connections++;
    TRY(fixture.real->connect(session, to, from, route, error));
    fixture.wrong += *route != ROUTE_DIRECT;
    *route = fixture.route;
    return STATUS_OK;
}

static Status copy_directly(Session *session, Place to, Place from, int64_t bytes, Error *error) {
    fixture.direct_copies++;
    return fixture.real->copy_directly(session, to, from, bytes, error);
}

static Status accept(void *context, const Task *write, int64_t offset, const void *bytes,
                     int64_t length, Error *error) {
    (void)context;
    (void)write;
    (void)error;
    int wrong = 0;
    for (int64_t i = 0; i < length / 8; i++) {
        int64_t row = 1 + (offset / 8 + i) / (COLUMNS / 2);
        int64_t column = 1 + (offset / 8 + i) % (COLUMNS / 2) * 2;
        wrong += ((const double *)bytes)[i] != (double)(row * COLUMNS + column);
    }
    fixture.wrong += wrong;
    fixture.elements += (int)(length / 8);
    return STATUS_OK;
}

// Twice, on the GPU if there is one. Gives the execution's notice.
static Label travel(Arena *arena, Route route) {
    Error error;
    Target *target = ARENA_NEW(arena, Target, 1);
    TargetRequest request = {.ordinal_count = DEVICES, .scratch_folder = "."};
    assert_int_equal(target_choose(&request, target, &error), STATUS_OK);
    memset(&fixture, 0, sizeof fixture);
    fixture.real = target->backend;
    fixture.route = route;
    Backend *wrapped = ARENA_NEW(arena, Backend, 1);
    *wrapped = *fixture.real;
    wrapped->start_device = start_device;
    wrapped->open_staging_buffer = open_staging_buffer;
    wrapped->connect = connect_devices;
    wrapped->copy_directly = copy_directly;
    target->backend = wrapped;

    double *values = ARENA_NEW(arena, double, (size_t)ROWS *COLUMNS);
    for (int i = 0; i < ROWS * COLUMNS; i++)
        values[i] = i;
    const Plan *plan = make_plan(arena);
    Outcome outcome = outcome_new(arena, plan);
    Execution *execution = NULL;
    InputSource input = {.values = values};
    Status status = execution_open(arena, target, plan, &input, &execution, &error);
    for (int round = 0; round < 2 && status == STATUS_OK; round++)
        status =
            execution_run(execution, &(RunRequest){&(Sink){.accept = accept}}, &outcome, &error);
    if (status != STATUS_OK)
        fail_msg("%s", error.message);
    assert_int_equal(fixture.elements, 2 * shape_count(&source_box.shape));
    assert_int_equal(fixture.wrong, 0);
    return execution_report(execution).notice;
}

static void test_each_pair_is_tested_once_and_then_used(void **state) {
    assert_string_equal(travel(*state, ROUTE_DIRECT).chars, "");
    assert_int_equal(fixture.connections, 2);
    assert_int_equal(fixture.direct_copies, 4);
}

static void test_devices_without_tasks_stay_off_and_staging_buffers_are_shared(void **state) {
    travel(*state, ROUTE_STAGED);
    for (int device = 0; device < DEVICES; device++)
        assert_int_equal(fixture.started[device], device != UNUSED_DEVICE);
    // The moves follow one another, and the largest, the read with its gaps, has three pieces.
    assert_in_range(fixture.staging_buffers, 2, 2 * 3);
    assert_int_equal(fixture.direct_copies, 0);
}

static void test_a_faulty_pair_is_avoided_and_reported(void **state) {
    assert_non_null(strstr(travel(*state, ROUTE_DIVERTED).chars, "arrived damaged"));
    assert_int_equal(fixture.direct_copies, 0);
}

static void test_the_staged_route_can_be_forced(void **state) {
    assert_int_equal(setenv("LAPIPE_NO_PEER", "1", true), 0);
    travel(*state, ROUTE_DIRECT);
    assert_int_equal(unsetenv("LAPIPE_NO_PEER"), 0);
    assert_int_equal(fixture.connections + fixture.direct_copies, 0);
}

static void test_a_scratch_file_that_cannot_fit_is_refused_first(void **state) {
    Error error;
    Target *target = ARENA_NEW(*state, Target, 1);
    TargetRequest request = {BACKEND_CPU, .ordinal_count = DEVICES, .scratch_folder = "."};
    assert_int_equal(target_choose(&request, target, &error), STATUS_OK);
    Plan *plan = make_plan(*state);
    plan->scratch_bytes = INT64_MAX;
    Outcome outcome = outcome_new(*state, plan);
    Execution *execution = NULL;
    InputSource input = {.values = ARENA_NEW(*state, double, (size_t)ROWS *COLUMNS)};
    assert_int_equal(execution_open(*state, target, plan, &input, &execution, &error), STATUS_OK);
    assert_int_equal(execution_run(execution, &(RunRequest){&(Sink){0}}, &outcome, &error),
                     STATUS_MACHINE);
    assert_non_null(strstr(error.message, "no room for a scratch file"));
    assert_true(outcome.seconds[TASK_TRANSFER] == 0);
}

int main(void) {
    unsetenv("LAPIPE_NO_PEER");
    const struct CMUnitTest tests[] = {
        ARENA_TEST(test_each_pair_is_tested_once_and_then_used),
        ARENA_TEST(test_devices_without_tasks_stay_off_and_staging_buffers_are_shared),
        ARENA_TEST(test_a_faulty_pair_is_avoided_and_reported),
        ARENA_TEST(test_the_staged_route_can_be_forced),
        ARENA_TEST(test_a_scratch_file_that_cannot_fit_is_refused_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
