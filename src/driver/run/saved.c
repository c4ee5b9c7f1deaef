#include "driver/run/saved.h"

#include "base/system.h"
#include "io/input/metadata.h"

#include <inttypes.h>

// The first axis that was given a dimension.
typedef struct FirstUse {
    const char *path;
    int64_t length;
} FirstUse;

typedef struct Labeller {
    Arena *arena;
    const Job *job;
    Diagnostics *diagnostics;
    Table datasets; // by path
    Table groups;
    Table uses; // by a dimension's path
} Labeller;

// An attribute that differs from file to file of a sweep would be false of some points.
static Status keep_common(const SweepAnalysis *analysis, int index, Attributes *attributes,
                          Diagnostics *diagnostics, Error *error) {
    const Input *input = &analysis->points.job->inputs.items[index];
    int count = points_combinations(&analysis->points, input->keys);
    Arena *scratch = arena_nested(diagnostics->arena);
    for (int i = 1; i < count; i++) {
        const Dataset *other = analysis->files.datasets[index][i];
        bool had_units = attributes_find(*attributes, "units");
        if (other)
            TRY(metadata_keep_common(scratch, other, attributes, error));
        if (other && had_units && !attributes_find(*attributes, "units"))
            diagnostics_warning(
                diagnostics, input->dataset_span,
                "input '%s': %s has other units than the first point's file, so none are saved",
                input->name.text, other->file);
    }
    arena_release(scratch);
    return STATUS_OK;
}

static void copy_from_input(const SweepAnalysis *analysis, const Saved *saved,
                            ResultDataset *result, Diagnostics *diagnostics) {
    Arena *arena = diagnostics->arena;
    const Input *input = &analysis->points.job->inputs.items[saved->input];
    const Dataset *dataset = input_files_at(&analysis->files, 0, saved->input);
    if (!dataset)
        return;
    Error error;
    HostArray *text = dataset->is_text ? ARENA_NEW(arena, HostArray, 1) : NULL;
    if (metadata_attributes(arena, dataset, &result->attributes, &error) != STATUS_OK ||
        keep_common(analysis, saved->input, &result->attributes, diagnostics, &error) !=
            STATUS_OK ||
        (text && metadata_text(arena, dataset, text, &error) != STATUS_OK)) {
        diagnostics_error(diagnostics, input->dataset_span, "input '%s': %s", input->name.text,
                          error.message);
        return;
    }
    if (text && input->order != result->order)
        *text = host_array_transposed(arena, text);
    result->text = text;
}

static void add_attributes(const Saved *saved, ResultDataset *result, Diagnostics *diagnostics) {
    LIST_EACH(given, saved->attributes) {
        const char *name = given->attribute.name;
        if (metadata_is_of_storage(name)) {
            diagnostics_error(diagnostics, given->span, "the attribute '%s' cannot be set", name);
            diagnostics_hint(diagnostics, "readers take it to say how the numbers are stored");
        }
        LIST_FILTER(copied, result->attributes, strcmp(copied->name, name) != 0);
    }
    LIST_EACH(given, saved->attributes)
        LIST_PUSH(diagnostics->arena, result->attributes, given->attribute);
}

// As in netCDF, the innermost group around `path` that has something of that name decides.
static const char *dimension_path(const Labeller *labeller, const char *path, const char *name) {
    for (int end = (int)strlen(path) - 1;; end--) {
        if (path[end] != '/')
            continue;
        const char *candidate = arena_format(labeller->arena, "%.*s/%s", end, path, name);
        if (end == 0 || table_get(&labeller->datasets, candidate))
            return candidate;
    }
}

static void add_dimension(Labeller *labeller, ResultDataset *result, const char *path, Span span) {
    Diagnostics *diagnostics = labeller->diagnostics;
    const char *name = path_name(path);
    int64_t length = labels_shape(result)->sizes[result->dims.count];
    LIST_PUSH(labeller->arena, result->dims, path);
    const FirstUse *first = table_get(&labeller->uses, path);
    if (first && first->length != length)
        diagnostics_error(diagnostics, span,
                          "dimension '%s' has length %" PRId64 " in %s, but %" PRId64 " in %s",
                          name, length, result->path, first->length, first->path);
    if (first)
        return;
    table_put(labeller->arena, &labeller->uses, path,
              ARENA_MAKE(labeller->arena, FirstUse, result->path, length));
    if (table_get(&labeller->groups, path))
        diagnostics_error(diagnostics, span, "dimension '%s' has the name of a group", name);
    if (labeller->job->sweep.count > 0 && strcmp(path, POINT_DIMENSION) == 0) {
        diagnostics_error(diagnostics, span, "'point' is the dimension of the sweep");
        diagnostics_hint(diagnostics, "lapipe adds it; name only the axes that one point has");
    }
}

static void add_given_dims(Labeller *labeller, const Saved *saved, ResultDataset *result) {
    const Shape *stored = labels_shape(result);
    bool is_reversed = result->order == ORDER_COLUMN;
    if (saved->dims.count != stored->rank) {
        Shape shape = is_reversed ? shape_reversed(stored) : *stored;
        diagnostics_error(labeller->diagnostics, saved->dims_span,
                          "'dims' has %d name%s, but %s has shape %s", saved->dims.count,
                          plural(saved->dims.count), result->path, shape_text(&shape).chars);
        return;
    }
    for (int axis = 0; axis < stored->rank; axis++) {
        Name dim = saved->dims.items[is_reversed ? stored->rank - 1 - axis : axis];
        add_dimension(labeller, result, dimension_path(labeller, result->path, dim.text), dim.span);
    }
}

// Otherwise netCDF would give each axis any dimension that has its length.
static void add_default_dims(Labeller *labeller, const Saved *saved, ResultDataset *result) {
    int rank = labels_shape(result)->rank;
    if (rank == 1 && table_get(&labeller->uses, result->path)) {
        add_dimension(labeller, result, result->path, saved->path.span);
        return;
    }
    for (int axis = 0; axis < rank; axis++)
        add_dimension(labeller, result,
                      arena_format(labeller->arena, "%s_axis%d", result->path,
                                   result->order == ORDER_COLUMN ? rank - 1 - axis : axis),
                      saved->path.span);
}

static void check_name(const Labeller *labeller, const Saved *saved, const ResultDataset *result) {
    bool is_of_sweep = labeller->job->sweep.count > 0 &&
                       starts_with(result->path, POINT_DIMENSION) &&
                       strchr("/", result->path[strlen(POINT_DIMENSION)]);
    if (is_of_sweep)
        diagnostics_error(labeller->diagnostics, saved->path.span,
                          "'point' is the dimension of the sweep, so nothing can be saved as %s",
                          result->path);
    if (is_of_sweep || !table_get(&labeller->uses, result->path) || labels_is_coordinate(result) ||
        result->dims.count != labels_shape(result)->rank)
        return;
    diagnostics_error(labeller->diagnostics, saved->path.span,
                      "%s has the name of a dimension, so it must be a vector along that dimension",
                      result->path);
    diagnostics_hint(labeller->diagnostics,
                     "to save something else, give one of them another name");
}

static void add_dims(const Job *job, ResultDatasets datasets, Diagnostics *diagnostics) {
    Arena *arena = diagnostics->arena;
    Labeller labeller = {arena, job, diagnostics};
    table_add(arena, &labeller.groups, "/lapipe");
    LIST_EACH(result, datasets) {
        result->has_dims = true;
        table_add(arena, &labeller.datasets, result->path);
        labels_add_groups(arena, &labeller.groups, result->path);
    }
    for (int i = 0; i < datasets.count; i++)
        if (job->saved.items[i].has_dims)
            add_given_dims(&labeller, &job->saved.items[i], &datasets.items[i]);
    for (int i = 0; i < datasets.count; i++)
        if (!job->saved.items[i].has_dims)
            add_default_dims(&labeller, &job->saved.items[i], &datasets.items[i]);
    for (int i = 0; i < datasets.count; i++)
        check_name(&labeller, &job->saved.items[i], &datasets.items[i]);
}

ResultDatasets saved_datasets(const SweepAnalysis *analysis, Diagnostics *diagnostics) {
    const Job *job = analysis->points.job;
    ResultDatasets datasets = {0};
    LIST_START(diagnostics->arena, datasets, job->saved.count);
    bool has_dims = false;
    LIST_EACH(output, analysis->first_graph->outputs) {
        const Saved *saved = &job->saved.items[datasets.count];
        ResultDataset result = {output->path, value_dtype(output->value), *output->value->shape,
                                job->output_order};
        if (saved->is_input)
            copy_from_input(analysis, saved, &result, diagnostics);
        add_attributes(saved, &result, diagnostics);
        LIST_PUSH(diagnostics->arena, datasets, result);
        has_dims |= saved->has_dims;
    }
    if (has_dims && diagnostics_error_count(diagnostics) == 0)
        add_dims(job, datasets, diagnostics);
    return datasets;
}
