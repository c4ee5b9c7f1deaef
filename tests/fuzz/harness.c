#include "harness.h"

#include "driver/run/load.h"
#include "driver/sweep/plan_set.h"
#include "planner/print/print.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

enum { DEVICES = 3 };

// Larger jobs take longer and show nothing new.
enum { MAX_POINTS = 24, MAX_TASKS_TO_STREAM = 40 };

typedef struct Trial {
    Arena arena;
    const char *text;
    size_t length;
    FILE *printed;
    Source source;
    Job *job;
} Trial;

// The linker leads the parser's calls of glob here.
int match_nothing(const char *pattern, int flags, int (*on_error)(const char *, int),
                  glob_t *matches) __asm__("__wrap_glob");

int match_nothing(const char *pattern, int flags, int (*on_error)(const char *, int),
                  glob_t *matches) {
    (void)pattern, (void)flags, (void)on_error, (void)matches;
    return GLOB_NOMATCH;
}

static _Noreturn void fail(const char *message) {
    fprintf(stderr, "%s\n", message);
    abort();
}

// NULL if the job does not fit the machine, or is past a limit.
static const Plan *try_machine(Trial *trial, const Machine *machine) {
    if (load_devices_needed(&trial->job->steps) > machine->device_count)
        return NULL;
    Diagnostics repeated = {&trial->arena, &trial->source};
    SweepAnalysis *analysis = analyse_job(trial->job, true, &repeated);
    PlanSet *plans = NULL;
    Error error;
    if (partition_and_plan(&trial->arena, analysis, machine, (PlanOptions){0}, &plans, &error) !=
        STATUS_OK) {
        if (strstr(error.message, "the plan is unsound"))
            fail(error.message);
        return NULL;
    }
    Overview overview = overview_of(&trial->arena, plans->first);
    plan_print_text(&overview, trial->printed);
    if (plans->first->tasks.count <= MAX_TASKS_TO_STREAM) {
        Json json = {trial->printed};
        json_object(&json, NULL);
        plan_write_json(&overview, &json);
        json_end(&json);
        plan_print_dot(&overview, trial->printed);
    }
    return plans->first;
}

static void try_machines(Trial *trial) {
    Machine one = machine_of_h100s(1);
    Machine several = machine_of_h100s(DEVICES);
    // So that small arrays are split too.
    several.devices_are_named = true;
    several.task_seconds = several.transfer_seconds = 1e-12;
    const Plan *whole = try_machine(trial, &one);
    try_machine(trial, &several);
    if (!whole || whole->tasks.count > MAX_TASKS_TO_STREAM)
        return;
    one.memory_bytes = whole->peak_bytes[0] / 3 * 2;
    try_machine(trial, &one);
}

static Status try_job(void *context, Error *error) {
    Trial *trial = context;
    Arena *arena = &trial->arena;
    trial->source = source_from_text(
        arena, "job.yaml", arena_substring(arena, trial->text, trial->length), (int)trial->length);
    Diagnostics diagnostics = {.arena = arena, .source = &trial->source};
    Overrides overrides = {0};
    Job *job = NULL;
    TRY(job_parse(&diagnostics, &overrides, NULL, &job, error));
    trial->job = job;
    bool is_tried =
        job && points_of(job, &(Diagnostics){arena, &trial->source}).count <= MAX_POINTS;
    if (is_tried) {
        LIST_EACH(input, job->inputs) {
            input->file = input->file ? "" : NULL;
            input->files.count = 0;
            input->keys = 0;
        }
        analyse_job(job, true, &diagnostics);
    }
    diagnostics_print(&diagnostics, trial->printed);
    diagnostics_write_json(&diagnostics, &(Json){trial->printed}, NULL);
    if (is_tried && diagnostics_error_count(&diagnostics) == 0)
        try_machines(trial);
    return STATUS_OK;
}

static void check_is_text(const char *printed, size_t length) {
    for (size_t at = 0, width = 0; at < length; at += width) {
        width = (size_t)utf8_length(printed + at, length - at);
        if (width == 0 || (printed[at] != '\n' && utf8_is_control(printed + at)))
            fail("a control character or a stray byte was printed");
    }
}

void harness_try_job(const char *text, size_t length) {
    char *printed = NULL;
    size_t printed_length = 0;
    Trial trial = {.text = text, .length = length};
    trial.printed = open_memstream(&printed, &printed_length);
    Error error;
    if (!trial.printed || arena_run(&trial.arena, try_job, &trial, &error) != STATUS_OK ||
        fclose(trial.printed) != 0)
        fail("out of memory");
    arena_release(&trial.arena);
    check_is_text(printed, printed_length);
    free(printed);
}
