#include "cli/load.h"

#include <stdarg.h>
#include <string.h>

void say(const char *label, const char *format, ...) {
    Error line;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line.message, sizeof line.message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "lapipe: %s%s", label ? label : "", label ? ": " : "");
    print_visible(stderr, line.message, strlen(line.message));
    fputc('\n', stderr);
}

static void report_problem(Loaded *loaded, const Input *input, const Problem *problem,
                           const Options *options) {
    // With a declared shape, a job can be checked before an earlier one has written its input.
    bool awaited =
        problem->fault == FAULT_NO_FILE && input->has_shape && options->command != COMMAND_RUN;
    diagnostics_add(&loaded->diagnostics, awaited ? SEVERITY_WARNING : SEVERITY_ERROR,
                    problem->fault == FAULT_IN_DATASET ? input->dataset_span : input->file_span,
                    "input '%s': %s", input->name.text, problem->error.message);
    if (awaited || problem->hint.chars[0])
        diagnostics_hint(&loaded->diagnostics, "%s",
                         awaited ? "going by its declared shape" : problem->hint.chars);
}

static void describe_inputs(Arena *arena, Loaded *loaded, const Options *options) {
    size_t count = (size_t)loaded->job->inputs.count;
    struct stat *read_files = ARENA_NEW(arena, struct stat, (2 + DATASET_MAX_LINKS) * count + 1);
    int read_count = stat(loaded->source.path, &read_files[0]) == 0;
    loaded->headers = ARENA_NEW(arena, InputHeader, count);
    loaded->sources = ARENA_NEW(arena, InputSource, count);
    for (size_t i = 0; i < count; i++) {
        const Input *input = &loaded->job->inputs.items[i];
        loaded->sources[i].values = input->values;
        if (input->broken || input->values)
            continue;
        Dataset *dataset = ARENA_NEW(arena, Dataset, 1);
        Problem problem;
        if (!dataset_describe(input->file, input->dataset, dataset, &problem)) {
            report_problem(loaded, input, &problem, options);
            continue;
        }
        if (dataset->narrowed)
            diagnostics_warning(&loaded->diagnostics, input->dataset_span,
                                "input '%s' is stored in extended precision, and is rounded to %s",
                                input->name.text, dtype_names[dataset->dtype]);
        loaded->headers[i] = (InputHeader){true, dataset->dtype, dataset->shape, dataset->order};
        loaded->sources[i].dataset = dataset;
        read_files[read_count++] = dataset->named;
        read_files[read_count++] = dataset->holder;
        for (int j = 0; j < dataset->linking_count; j++)
            read_files[read_count++] = dataset->linking[j];
    }
    loaded->policy = (ReplacePolicy){options->force, read_files, read_count};
}

static void check_output(Loaded *loaded, const Options *options) {
    const Job *job = loaded->job;
    Error error;
    if (!job->output_file)
        return;
    // A file that is in the way now may be gone by the time of the run.
    bool fatal = result_check_not_read(job->output_file, &loaded->policy, &error) != STATUS_OK;
    if (fatal || (options->command != COMMAND_RUN &&
                  result_check_replaceable(job->output_file, &loaded->policy, &error) != STATUS_OK))
        diagnostics_add(&loaded->diagnostics, fatal ? SEVERITY_ERROR : SEVERITY_WARNING,
                        job->output_span, "%s", error.message);
}

Status load_job(Arena *arena, const char *path, const Options *options, Loaded **made,
                Error *error) {
    Loaded *loaded = *made = ARENA_NEW(arena, Loaded, 1);
    loaded->diagnostics = (Diagnostics){.arena = arena, .source = &loaded->source};
    if (source_read(arena, path, &loaded->source, error) != STATUS_OK) {
        loaded->source = source_from_text(arena, path, "", 0);
        diagnostics_error(&loaded->diagnostics, (Span){0}, "%s", error->message);
        return STATUS_OK;
    }
    Job *job = NULL;
    TRY(job_parse(&loaded->diagnostics, &options->overrides, &job, error));
    loaded->job = job;
    if (!job)
        return STATUS_OK;
    describe_inputs(arena, loaded, options);
    check_output(loaded, options);
    loaded->graph = planner_check(job, loaded->headers, &loaded->diagnostics);
    return STATUS_OK;
}

Status load_and_plan(Arena *arena, const Options *options, Loaded **made, Target *target,
                     Plan **plan, Error *error) {
    TRY(load_job(arena, options->arguments.items[0], options, made, error));
    Loaded *loaded = *made;
    diagnostics_print(&loaded->diagnostics, stderr);
    if (diagnostics_error_count(&loaded->diagnostics) > 0)
        return error_already_reported(error, STATUS_INVALID);
    if (options->command == COMMAND_RUN)
        TRY(result_check_replaceable(loaded->job->output_file, &loaded->policy, error));
    TRY(target_choose(options->backend, options->ordinal, options->memory, target, error));
    if (target->for_want_of_gpu && !options->quiet)
        say("note", "this machine shows no GPU, so the CPU backend is used");
    PlanOptions choices = {options->dump, options->no_rewrite};
    return planner_plan(loaded->graph, &target->machine, choices, plan, error);
}
