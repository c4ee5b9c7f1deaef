// The scheduler on random graphs, with random delays and injected failures.
#include "support.h"

#include <string.h>

enum { ACTIONS = 60, QUEUES = 3, MAX_EDGES = 3, SEEDS = 25, NO_FAILURE = -1 };

static const int widths[QUEUES] = {1, 2, 5};

typedef struct ActionProbe {
    int queue, pieces;
    int before[MAX_EDGES], before_count;
    atomic_int pieces_run, finished;
} ActionProbe;

typedef struct SchedulerTest {
    ActionProbe probes[ACTIONS];
    atomic_int busy[QUEUES];
    atomic_int violations; // counted, since cmocka's assertions belong to the main thread
    uint64_t seed;
    int failing;
    bool fails_in_finish;
} SchedulerTest;

static Status run_probe(void *context, const ActionPiece *piece, Error *error) {
    SchedulerTest *test = context;
    ActionProbe *probe = &test->probes[piece->subject];
    test->violations += ++test->busy[probe->queue] > widths[probe->queue];
    for (int i = 0; i < probe->before_count; i++)
        test->violations += !test->probes[probe->before[i]].finished;
    support_delay(test->seed * 1000 + (uint64_t)(piece->subject * 7L + piece->index));
    probe->pieces_run++;
    test->busy[probe->queue]--;
    if (piece->subject == test->failing && !test->fails_in_finish && piece->index == 0)
        return error_set(error, STATUS_MACHINE, "planted");
    return STATUS_OK;
}

static Status finish_probe(void *context, int subject, Error *error) {
    SchedulerTest *test = context;
    ActionProbe *probe = &test->probes[subject];
    test->violations += probe->pieces_run != probe->pieces;
    if (subject == test->failing)
        return error_set(error, STATUS_MACHINE, "planted");
    probe->finished++;
    return STATUS_OK;
}

static Schedule *random_schedule(Arena *arena, SchedulerTest *test) {
    Schedule *schedule = schedule_new(arena, widths, QUEUES);
    uint64_t random = test->seed;
    for (int id = 0; id < ACTIONS; id++) {
        ActionProbe *probe = &test->probes[id];
        probe->queue = support_random(&random, QUEUES);
        probe->pieces = 1 + support_random(&random, 4);
        probe->before_count = id ? support_random(&random, MAX_EDGES + 1) : 0;
        schedule_add(schedule,
                     (Action){probe->queue, id, probe->pieces, run_probe, finish_probe, test});
        for (int i = 0; i < probe->before_count; i++) {
            probe->before[i] = support_random(&random, id);
            schedule_order(schedule, probe->before[i], id);
        }
    }
    return schedule;
}

static void test_everything_runs_once_in_order(void **state) {
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        SchedulerTest test = {.seed = seed, .failing = NO_FAILURE};
        Error error;
        assert_int_equal(schedule_run(random_schedule(*state, &test), (Progress){0}, &error),
                         STATUS_OK);
        assert_int_equal(test.violations, 0);
        for (int id = 0; id < ACTIONS; id++) {
            assert_int_equal(test.probes[id].pieces_run, test.probes[id].pieces);
            assert_int_equal(test.probes[id].finished, 1);
        }
    }
}

static void test_a_failure_anywhere_stops_what_depends_on_it(void **state) {
    for (int failing = 0; failing < ACTIONS; failing++) {
        SchedulerTest test = {
            .seed = (uint64_t)failing, .failing = failing, .fails_in_finish = failing % 2};
        Error error;
        assert_int_equal(schedule_run(random_schedule(*state, &test), (Progress){0}, &error),
                         STATUS_MACHINE);
        assert_string_equal(error.message, "planted");
        assert_int_equal(test.violations, 0);
        for (int queue = 0; queue < QUEUES; queue++)
            assert_int_equal(test.busy[queue], 0);
    }
}

static bool all_but_every_seventh(void *asked, int action) {
    (void)action;
    return ++*(int *)asked % 7 != 0;
}

static void test_a_suspension_leaves_nothing_running_and_the_run_goes_on_from_it(void **state) {
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        SchedulerTest test = {.seed = seed, .failing = NO_FAILURE};
        Schedule *schedule = random_schedule(*state, &test);
        int asked = 0;
        int runs = 0;
        schedule_gate(schedule, (Gate){all_but_every_seventh, &asked, .suspends = true});
        do {
            Error error;
            assert_int_equal(seed % 2 ? schedule_run(schedule, (Progress){0}, &error)
                                      : schedule_run_serially(schedule, &error),
                             STATUS_OK);
            assert_in_range(++runs, 1, ACTIONS);
            for (int queue = 0; queue < QUEUES; queue++)
                assert_int_equal(test.busy[queue], 0);
            for (int id = 0; id < ACTIONS; id++)
                assert_int_equal(schedule_is_done(schedule, id), test.probes[id].finished);
        } while (schedule_is_suspended(schedule));
        assert_true(runs > 1);
        assert_int_equal(test.violations, 0);
        for (int id = 0; id < ACTIONS; id++)
            assert_int_equal(test.probes[id].finished, 1);
    }
}

static Status note_order(void *context, const ActionPiece *piece, Error *error) {
    (void)error;
    char *order = context;
    order[strlen(order)] = (char)('0' + piece->subject);
    return STATUS_OK;
}

static void test_of_the_ready_actions_the_earliest_goes_first(void **state) {
    Schedule *schedule = schedule_new(*state, widths, 1);
    char order[16] = "";
    for (int id = 0; id < 8; id++)
        schedule_add(schedule,
                     (Action){.subject = id, .pieces = 1, .run = note_order, .context = order});
    // These become ready after the later ones.
    schedule_order(schedule, 0, 2);
    schedule_order(schedule, 0, 1);
    schedule_order(schedule, 3, 5);
    Error error;
    assert_int_equal(schedule_run(schedule, (Progress){0}, &error), STATUS_OK);
    assert_string_equal(order, "01234567");
}

// Actions 0 and 1 share a queue of one worker, and 0 is due only after 1 has run.
typedef struct Outside {
    char order[4]; // first, for note_order
    Schedule *schedule;
    atomic_bool has_come;
    bool interrupts;
} Outside;

static bool has_come(void *context, int subject) {
    (void)subject;
    return ((const Outside *)context)->has_come;
}

static Status bring(void *context, const ActionPiece *piece, Error *error) {
    Outside *outside = context;
    outside->has_come = !outside->interrupts;
    if (outside->interrupts)
        schedule_interrupt(outside->schedule);
    schedule_recheck(outside->schedule, 0);
    return note_order(context, piece, error);
}

static void test_an_action_that_is_not_due_holds_no_worker_and_can_be_interrupted(void **state) {
    for (int variant = 0; variant < 4; variant++) {
        Outside outside = {"", schedule_new(*state, widths, 1), .interrupts = variant % 2};
        schedule_add(outside.schedule,
                     (Action){0, 0, 1, note_order, .context = &outside, .is_due = has_come});
        schedule_add(outside.schedule, (Action){0, 1, 1, bring, .context = &outside});
        Error error;
        Status status = variant < 2 ? schedule_run(outside.schedule, (Progress){0}, &error)
                                    : schedule_run_serially(outside.schedule, &error);
        assert_int_equal(status, outside.interrupts ? STATUS_MACHINE : STATUS_OK);
        assert_string_equal(outside.order, outside.interrupts ? "1" : "10");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(test_everything_runs_once_in_order),
        ARENA_TEST(test_a_failure_anywhere_stops_what_depends_on_it),
        ARENA_TEST(test_a_suspension_leaves_nothing_running_and_the_run_goes_on_from_it),
        ARENA_TEST(test_of_the_ready_actions_the_earliest_goes_first),
        ARENA_TEST(test_an_action_that_is_not_due_holds_no_worker_and_can_be_interrupted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
