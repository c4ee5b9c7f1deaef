// Runs every case in operations/ on each backend, and judges it by reference code of its own.
//
//   test_operations [cpu|cuda|all [PATTERN]]     such as: test_operations cuda 'sy*'
#include "operations/trial.h"
#include "planner/frontend/functions/function.h"

#include <stdlib.h>

static const Case *const tables[] = {product_cases, solver_cases,  elementwise_cases,
                                     array_cases,   fourier_cases, function_cases,
                                     NULL};

// That of the group of tests being run.
static BackendChoice backend;

// The function that a case's formula begins with.
static Label case_name(const Case *row) {
    size_t length = strspn(row->formula, "abcdefghijklmnopqrstuvwxyz0123456789_");
    Label name = {0};
    if (length > 0 && row->formula[length] == '(')
        label_append(&name, "%.*s", (int)length, row->formula);
    else
        label_append(&name, "operators");
    return name;
}

// Whether an operand or a result has one of these axes.
static bool case_has_axis(const Case *row, const char *axes) {
    for (int i = 0; i < CASE_MAX_OPERANDS && row->operands[i].axes; i++)
        if (strpbrk(row->operands[i].axes, axes))
            return true;
    return strpbrk(row->results[0].axes, axes) != NULL;
}

// The choice of trials. The product of all that can vary is too large, so types are crossed with
// options, and the rest take turns.

typedef struct Chooser {
    Arena *arena;
    const Case *row;
    DType types[DTYPE_COUNT];
    int type_count, option_count;
    uint64_t seed;
    Trials trials;
} Chooser;

// A trial at odd sizes, wide or tall, with the next type and random options and layouts.
static Trial *add_trial(Chooser *chooser) {
    int number = chooser->trials.count;
    bool tall = support_random(&chooser->seed, 2);
    Trial trial = {.row = chooser->row,
                   .number = number,
                   .dtype = chooser->types[number % chooser->type_count],
                   .options = support_random(&chooser->seed, chooser->option_count),
                   .m = tall ? 29 : 17,
                   .n = 24,
                   .k = tall ? 17 : 29,
                   .batch = NO_BATCH,
                   .broadcast = NO_OPERAND};
    if (chooser->row->flags & ILL_CONDITIONED)
        trial.ill_conditioned = support_random(&chooser->seed, 2);
    for (int i = 0; i < CASE_MAX_OPERANDS; i++)
        trial.layouts[i] = support_random(&chooser->seed, LAYOUT_COUNT);
    LIST_PUSH(chooser->arena, chooser->trials, trial);
    return &chooser->trials.items[number];
}

static void add_options_and_layouts(Chooser *chooser) {
    int least = chooser->row->flags & EVERY_LAYOUT ? LAYOUT_COUNT : 1;
    for (int round = 0; round < larger(chooser->option_count, least); round++)
        for (int type = 0; type < chooser->type_count; type++) {
            Trial *trial = add_trial(chooser);
            trial->options = round % chooser->option_count;
            trial->layouts[0] = (round + type) % LAYOUT_COUNT;
        }
}

static void add_edges(Chooser *chooser, int64_t size) {
    const Case *row = chooser->row;
    if (case_has_axis(row, "*"))
        add_trial(chooser)->batch = size;
    if (size == 0 && row->flags & NOT_EMPTY)
        return;
    if (case_has_axis(row, "mlt"))
        add_trial(chooser)->m = size;
    if (case_has_axis(row, "nl"))
        add_trial(chooser)->n = size;
    if (case_has_axis(row, "kt"))
        add_trial(chooser)->k = size;
    Trial *all = add_trial(chooser);
    all->m = all->n = all->k = size;
}

// Whole batches, and then one in which each operand in turn is broadcast against the others.
static void add_batches(Chooser *chooser) {
    const Case *row = chooser->row;
    for (int i = 0; i < (row->flags & EVERY_LAYOUT ? chooser->type_count : 1); i++)
        add_trial(chooser)->batch = 3;
    int batched = 0;
    for (int i = 0; i < CASE_MAX_OPERANDS && row->operands[i].axes; i++)
        batched += row->operands[i].axes[0] == '*';
    for (int i = 0; i < CASE_MAX_OPERANDS && row->operands[i].axes && batched > 1; i++)
        if (row->operands[i].axes[0] == '*' && row->operands[i].fill != PIVOTS) {
            Trial *trial = add_trial(chooser);
            trial->batch = 5;
            trial->broadcast = i;
        }
}

static void add_large(Chooser *chooser) {
    for (int type = 0; type < chooser->type_count; type++) {
        Trial *trial = add_trial(chooser);
        bool tall = trial->m > trial->n;
        trial->m = tall ? 293 : 173;
        trial->n = 241;
        trial->k = tall ? 173 : 293;
    }
}

static Trials choose_trials(Arena *arena, const Case *row) {
    Chooser chooser = {.arena = arena, .row = row};
    chooser.option_count = trial_option_count(row->formula);
    for (const char *letter = row->formula; *letter; letter++)
        chooser.seed = chooser.seed * 31 + (uint64_t)*letter;
    for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (row->types & 1U << dtype)
            chooser.types[chooser.type_count++] = dtype;
    add_options_and_layouts(&chooser);
    add_edges(&chooser, 0);
    add_edges(&chooser, 1);
    if (case_has_axis(row, "*"))
        add_batches(&chooser);
    if (row->flags & LARGE)
        add_large(&chooser);
    return chooser.trials;
}

// Running them.

static Status collect(void *context, const Task *write, int64_t offset, const void *bytes,
                      int64_t length, Error *error) {
    (void)error;
    memcpy((char *)((void **)context)[write->dataset] + offset, bytes, (size_t)length);
    return STATUS_OK;
}

// Gives the elements of each output.
static void **run_plan(Arena *arena, const Planned *planned, const InputSource *sources) {
    const Plan *plan = planned->plan;
    void **outputs = ARENA_NEW(arena, void *, (size_t)plan->outputs.count);
    for (int i = 0; i < plan->outputs.count; i++) {
        const PlanOutput *output = &plan->outputs.items[i];
        size_t bytes = (size_t)(shape_count(&output->shape) * dtype_size(output->dtype));
        // So that what is never delivered does not pass for zeros.
        outputs[i] = memset(arena_allocate(arena, bytes, 1), 0x7f, bytes);
    }
    Error error;
    Execution *execution = NULL;
    Outcome outcome = outcome_new(arena, plan);
    Sink sink = {.accept = collect, .context = outputs};
    if (execution_open(arena, &planned->target, plan, sources, &execution, &error) != STATUS_OK ||
        execution_run(execution, &(RunRequest){&sink}, &outcome, &error) != STATUS_OK)
        fail_msg("%s", error.message);
    return outputs;
}

// Gives the number of trials that fail.
static int run_case(Arena *arena, const Case *row) {
    Trials trials = choose_trials(arena, row);
    Draft draft = {arena, text_in_arena(arena), text_in_arena(arena), text_in_arena(arena)};
    text_append(draft.inputs, "%s", row->operands[0].axes ? "inputs:\n" : "");
    LIST_EACH(trial, trials)
        trial_write(trial, &draft);
    assert_false(draft.inputs->failed || draft.steps->failed || draft.saved->failed);
    const char *job = arena_format(arena, "%ssteps:\n%soutput:\n  file: out.h5\n  save:\n%s",
                                   draft.inputs->chars, draft.steps->chars, draft.saved->chars);
    Planned planned = support_plan_for(arena, backend, job);
    void **outputs = run_plan(arena, &planned, draft.sources.items);
    int failures = 0;
    LIST_EACH(trial, trials)
        failures += !trial_passes(trial, planned.plan, outputs);
    return failures;
}

// A test is all the cases of one function.
typedef struct Subject {
    Label name;
    Arena arena;
} Subject;

static int release_subject(void **state) {
    Subject *subject = *state;
    arena_release(&subject->arena);
    subject->arena = (Arena){0};
    matrix_release_all();
    return 0;
}

static void test_function(void **state) {
    Subject *subject = *state;
    Target target;
    Error error;
    if (target_choose(&(TargetRequest){backend}, &target, &error) != STATUS_OK) {
        if (strstr(error.message, "shows no GPU"))
            skip();
        fail_msg("%s", error.message);
    }
    int cases = 0, failures = 0;
    for (const Case *const *table = tables; *table; table++)
        for (const Case *row = *table; row->formula; row++)
            if (strcmp(case_name(row).chars, subject->name.chars) == 0) {
                cases++;
                failures += run_case(&subject->arena, row);
                release_subject(state);
            }
    if (cases == 0)
        fail_msg("%s has no case: add a row to a table in operations/", subject->name.chars);
    assert_int_equal(failures, 0);
}

typedef LIST(struct CMUnitTest) Tests;

static void add_test(Arena *arena, Tests *tests, const char *name) {
    LIST_EACH(test, *tests)
        if (strcmp(test->name, name) == 0)
            return;
    Subject *subject = ARENA_NEW(arena, Subject, 1);
    label_append(&subject->name, "%s", name);
    struct CMUnitTest test = {subject->name.chars, test_function, NULL, release_subject, subject};
    LIST_PUSH(arena, *tests, test);
}

int main(int argc, char **argv) {
    const char *only = argc > 1 && strcmp(argv[1], "all") != 0 ? argv[1] : NULL;
    if (argc > 3 || (only && word_index(backend_names, only) <= BACKEND_AUTO)) {
        print_error("usage: %s [cpu|cuda|all [PATTERN]]\n", argv[0]);
        return EXIT_FAILURE;
    }
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);

    // Every function gets a test, so that one without a case fails.
    Arena arena = {0};
    Tests tests = {0};
    for (const Family *family = function_families; family->name; family++)
        for (const Function *function = family->functions; function->name; function++)
            add_test(&arena, &tests, function->name);
    for (const Case *const *table = tables; *table; table++)
        for (const Case *row = *table; row->formula; row++)
            add_test(&arena, &tests, case_name(row).chars);

    int failures = 0;
    for (backend = BACKEND_CPU; backend != BACKEND_AUTO; backend--)
        if (!only || strcmp(only, backend_names[backend]) == 0) {
            print_message("On the %s backend:\n", backend_names[backend]);
            failures += _cmocka_run_group_tests(backend_names[backend], tests.items,
                                                (size_t)tests.count, NULL, NULL);
        }
    arena_release(&arena);
    return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
