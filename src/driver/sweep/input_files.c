#include "driver/sweep/analysis.h"

#include "base/system.h"
#include "driver/sweep/diagnostics.h"
#include "io/input/changes.h"
#include "io/input/join.h"
#include "io/input/memory_sink.h"
#include "io/input/metadata.h"
#include "io/input/sparse.h"
#include "io/output/record.h"

typedef struct InputScan {
    Arena *arena;
    InputFiles *files;
    bool may_be_missing;
    Table known; // datasets, by file and name
    SweepDiagnostics diagnostics;
} InputScan;

static void report_problem(const InputScan *scan, const Input *input, const Problem *problem,
                           Diagnostics *diagnostics) {
    // With a declared shape, a job can be checked before an earlier job has written its input.
    bool is_tolerated = problem->fault == FAULT_NO_FILE && input->has_shape && scan->may_be_missing;
    diagnostics_add(diagnostics, is_tolerated ? SEVERITY_WARNING : SEVERITY_ERROR,
                    problem->fault >= FAULT_IN_DATASET ? input->dataset_span : input->file_span,
                    "input '%s': %s", input->name.text, problem->error.message);
    if (is_tolerated || problem->hint.chars[0])
        diagnostics_hint(diagnostics, "%s",
                         is_tolerated ? "going by its declared shape" : problem->hint.chars);
}

static void report_ambiguities(const Input *input, const Dataset *dataset,
                               Diagnostics *diagnostics) {
    if (dataset->order_doubt && !input->has_order && dataset->shape.rank > 1) {
        diagnostics_error(diagnostics, input->dataset_span, "input '%s': %s:%s %s",
                          input->name.text, dataset->file, dataset->name, dataset->order_doubt);
        diagnostics_hint(diagnostics, "give the input 'order: row' or 'order: column'");
    }
    if (dataset->narrowed)
        diagnostics_warning(diagnostics, input->dataset_span,
                            "input '%s' is stored in extended precision, and is rounded to %s",
                            input->name.text, dtype_names[dataset->dtype]);
}

// A pattern skips the output. If that is no result, it is one of the user's data files, which
// --force would destroy.
static void refuse_data_as_output(Names skipped, Span pattern, const char *path,
                                  Diagnostics *diagnostics) {
    struct stat output;
    struct stat match;
    Ownership ownership = OWNERSHIP_OURS;
    if (skipped.count == 0 || !path || stat(path, &output) != 0 || !S_ISREG(output.st_mode) ||
        output.st_size == 0 ||
        !LIST_ANY(name, skipped, stat(*name, &match) == 0 && same_file(&output, &match)) ||
        record_ownership(path, &ownership, &(Error){0}) != STATUS_OK ||
        ownership != OWNERSHIP_FOREIGN)
        return;
    diagnostics_error(
        diagnostics, pattern,
        "the output %s is one of the files that this pattern names, and not a lapipe result", path);
    diagnostics_hint(diagnostics, "choose another output, or remove that file");
}

// Text is saved once, as it is.
static bool may_be_text(const Input *input) {
    return input->is_saved && !input->keys && !input->joining && !input->attribute &&
           !input->has_dtype && !input->has_shape && input->structure == STRUCTURE_NONE;
}

// Equal for inputs that have the same dataset.
static const char *key_of(Arena *arena, const Input *input) {
    const char *key = arena_format(arena, "%s\n%s\n%s\n%d%s", input->file, input->dataset,
                                   input->attribute ? input->attribute : "\n", input->keeps_missing,
                                   input->has_missing ? scalar_text(input->missing).chars : "");
    if (!input->joining)
        return key;
    return arena_format(arena, "%s\n%d %d %d %d\n%s", key, input->joining, input->axis,
                        input->has_order, input->order, names_join(arena, input->files, "\n"));
}

// The dataset is in `arena`.
static const Dataset *read_headers(Arena *arena, Arena *scratch, const Input *input,
                                   Problem *problem) {
    DatasetRequest request = {input->file, input->dataset,
                              input->has_missing ? &input->missing : NULL,
                              .keeps_missing = input->keeps_missing, .attribute = input->attribute};
    if (input->joining)
        return join_describe(arena,
                             &(JoinRequest){request, input->files, input->joining == JOINING_STACK,
                                            input->axis, input->has_order, input->order},
                             problem);
    Dataset dataset;
    bool is_described = dataset_describe(scratch, request, &dataset, problem) ||
                        (may_be_text(input) &&
                         metadata_describe_text(scratch, input->file, input->dataset, &dataset));
    return is_described ? dataset_copy(arena, &dataset) : NULL;
}

static const Dataset *describe(InputScan *scan, const Input *input, Diagnostics *diagnostics,
                               Fault *fault) {
    const char *key = key_of(diagnostics->arena, input);
    const Dataset *dataset = table_get(&scan->known, key);
    if (!dataset || (dataset->is_text && !may_be_text(input))) {
        Problem problem;
        dataset = read_headers(scan->arena, diagnostics->arena, input, &problem);
        if (!dataset) {
            report_problem(scan, input, &problem, diagnostics);
            *fault = problem.fault;
            return NULL;
        }
        table_put(scan->arena, &scan->known, arena_format(scan->arena, "%s", key), (void *)dataset);
        if (dataset->sparse)
            sparse_set_series(dataset, input->name.text);
        changes_list_files(scan->arena, dataset, &scan->files->needed);
        refuse_data_as_output(input->skipped, input->file_span,
                              scan->files->points->job->output_file, diagnostics);
    }
    report_ambiguities(input, dataset, diagnostics);
    return dataset;
}

static void describe_swept(InputScan *scan, int index, const Source *source) {
    const Points *points = scan->files->points;
    Input input = points->job->inputs.items[index];
    int count = points_combinations(points, input.keys);
    Arena *scratch = arena_nested(scan->arena);
    for (int combination = 0; combination < count; combination++) {
        int point = points_first_with(points, input.keys, combination);
        Diagnostics found = {.arena = scratch, .source = source};
        Fault fault = FAULT_IN_DATASET;
        if (job_locate_input(&found, points_job(scratch, points, point, 0), &input))
            scan->files->datasets[index][combination] = describe(scan, &input, &found, &fault);
        sweep_diagnostics_add(&scan->diagnostics, &found,
                              arena_format(scratch, "%d %d", index, fault), point,
                              points->count / count);
        arena_reset(scratch);
    }
    arena_release(scratch);
}

InputFiles input_files_describe(const Points *points, bool may_be_missing,
                                Diagnostics *diagnostics) {
    Arena *arena = diagnostics->arena;
    const Job *job = points->job;
    InputFiles files = {points, ARENA_NEW(arena, const Dataset **, job->inputs.count)};
    InputScan scan = {arena, &files, may_be_missing, .diagnostics = {arena, points}};
    LIST_EACH(key, job->sweep)
        refuse_data_as_output(key->skipped, key->span, job->output_file, diagnostics);
    for (int i = 0; i < job->inputs.count; i++) {
        const Input *input = &job->inputs.items[i];
        files.datasets[i] =
            ARENA_NEW(arena, const Dataset *, (size_t)points_combinations(points, input->keys));
        if (input->broken || input->values)
            continue;
        if (input->keys)
            describe_swept(&scan, i, diagnostics->source);
        else
            files.datasets[i][0] = describe(&scan, input, diagnostics, &(Fault){0});
    }
    sweep_diagnostics_report(&scan.diagnostics, diagnostics);
    return files;
}

const Dataset *input_files_at(const InputFiles *files, int point, int input) {
    Keys keys = files->points->job->inputs.items[input].keys;
    return files->datasets[input][points_combination_at(files->points, keys, point)];
}

static Status read_box(const void *dataset, const Box *box, void *elements, Error *error) {
    return dataset_read_regions(dataset, box, memory_sink, elements, error);
}

static Status read_entries(const void *dataset, int axis, SparseArray array, int64_t first,
                           int64_t count, void *elements, Error *error) {
    return sparse_read_entries(dataset, axis, array, first, count, elements, error);
}

static Status read_starts(const void *dataset, int axis, int64_t *starts, Error *error) {
    return sparse_read_starts(dataset, axis, starts, error);
}

static const SparseHeader *sparse_header(Arena *arena, const Dataset *dataset) {
    if (!dataset->sparse)
        return NULL;
    SparseSummary summary = sparse_summary(dataset);
    return ARENA_MAKE(arena, SparseHeader, summary.axis, summary.most_entries, read_starts,
                      read_entries);
}

InputHeader *input_files_headers(Arena *arena, const InputFiles *files, int point) {
    int count = files->points->job->inputs.count;
    InputHeader *headers = ARENA_NEW(arena, InputHeader, count);
    for (int i = 0; i < count; i++) {
        const Dataset *dataset = input_files_at(files, point, i);
        if (dataset)
            headers[i] = (InputHeader){true,
                                       dataset->dtype,
                                       dataset->shape,
                                       dataset_order(dataset),
                                       dataset_stored_type(dataset),
                                       dataset_decoded_chunk(dataset),
                                       .is_text = dataset->is_text,
                                       .read = read_box,
                                       .dataset = dataset,
                                       .sparse = sparse_header(arena, dataset)};
    }
    return headers;
}
