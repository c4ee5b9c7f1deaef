#include "driver/self_test/self_test.h"

#include "planner/machine_file.h"

// The test matrices are large enough to measure rates: a product takes at least this long, and an
// elementwise step is long enough to be timed by itself.
#define PRODUCT_SECONDS 2e-3

static int64_t choose_side(const Machine *machine) {
    int64_t side = 256;
    while ((double)(2 * side * side * side) <
               PRODUCT_SECONDS * machine_flop_rate(machine, DTYPE_FLOAT64) ||
           (double)(2 * side * side) * sizeof(double) <
               PLAN_TIMED_SECONDS * machine->bytes_per_second)
        side *= 2;
    return side;
}

// The test goes on after a failure, since the checks that pass help to locate the fault.
static void count_check(SelfTest *test, Status status, const Error *error, Label *report) {
    test->checks++;
    test->failures += status != STATUS_OK;
    if (status != STATUS_OK)
        label_append(report, "FAILED (%s)", error->message);
    arena_reset(test->scratch);
}

static Label device_name(const Target *target, int device) {
    Label name = label_format("device %d", device);
    if (target->backend->identify && target->ordinals[device] != device)
        label_append(&name, " (GPU %d)", target->ordinals[device]);
    return name;
}

static void test_pair(SelfTest *test, int from, int to) {
    Label direct = {0};
    Label staged = {0};
    Error error;
    count_check(test, self_test_copy(test, from, to, true, &direct, &error), &error, &direct);
    count_check(test, self_test_copy(test, from, to, false, &staged, &error), &error, &staged);
    events_message(test->events, MESSAGE_STATUS, "%s to %s: direct %s; staged %s",
                   device_name(test->target, from).chars, device_name(test->target, to).chars,
                   direct.chars, staged.chars);
}

static void run_checks(SelfTest *test) {
    int count = test->target->machine.device_count;
    Error error;
    for (int device = 0; device < count; device++) {
        Label report = {0};
        count_check(test, self_test_device(test, device, &report, &error), &error, &report);
        events_message(test->events, MESSAGE_STATUS, "%s: %s",
                       device_name(test->target, device).chars, report.chars);
    }
    for (int from = 0; from < count; from++)
        for (int to = 0; to < count; to++)
            if (from != to)
                test_pair(test, from, to);
    if (count == 1) {
        events_message(
            test->events, MESSAGE_NOTE,
            "one device has no copies and no split job to test; --devices %d,%d tries them",
            test->target->ordinals[0], test->target->ordinals[0]);
        return;
    }
    Label report = {0};
    count_check(test, self_test_split_job(test, &report, &error), &error, &report);
    events_message(test->events, MESSAGE_STATUS, "split job: %s", report.chars);
}

SelfTestResult self_test_run(Arena *arena, const DriverOptions *options, const Target *target) {
    const Machine *machine = &target->machine;
    SelfTest test = {arena_nested(arena), &options->events, target, choose_side(machine),
                     options->started};
    events_message(test.events, MESSAGE_STATUS, "testing %d device%s (%s)", machine->device_count,
                   plural(machine->device_count), machine->model);
    run_checks(&test);
    if (test.lacks_direct_route)
        test.measured.link_bytes_per_second = test.staged_rate;
    SelfTestResult result = {test.checks, test.failures, *machine};
    result.measured_keys = machine_take_measured(&result.machine, &test.measured);
    return result;
}
