// Describing a dataset from its header.
#include "io/input/formats.h"
#include "io/input/parts.h"
#include "io/input/sparse_matrix.h"

#include <sys/resource.h>

Error dataset_title(const Dataset *dataset) {
    Error title;
    error_format(&title, "%s%s%s", dataset->file, dataset->name[0] ? ":" : "", dataset->name);
    return title;
}

void probe_add_subject(HeaderProbe *probe) {
    Error predicate = probe->problem->error;
    error_format(&probe->problem->error, "%s %s", dataset_title(probe->dataset).message,
                 predicate.message);
}

bool probe_fail(HeaderProbe *probe) {
    return !hdf5_error(&probe->problem->error, STATUS_INVALID, "cannot read the header of %s:%s",
                       probe->dataset->file, probe->dataset->name);
}

bool probe_read_shape(HeaderProbe *probe) {
    Shape *shape = &probe->dataset->shape;
    hsize_t sizes[H5S_MAX_RANK];
    hsize_t limits[H5S_MAX_RANK];
    int rank = H5Sget_simple_extent_dims(probe->space, sizes, limits);
    if (rank < 0 || H5Sget_simple_extent_type(probe->space) == H5S_NULL)
        return probe_refuse(probe, "holds no data (its dataspace is null)");
    if (rank > SHAPE_MAX_USER_RANK + probe->is_of_sweep)
        return probe_refuse(probe, "has %d axes, and an array has at most %d", rank,
                            SHAPE_MAX_USER_RANK);
    shape->rank = rank;
    bool fits = true;
    for (int axis = 0; axis < rank; axis++) {
        if (sizes[axis] > limits[axis])
            return probe_refuse(probe, "is damaged: an axis is longer than its own limit");
        fits &= sizes[axis] <= SHAPE_MAX_ELEMENTS;
        shape->sizes[axis] = (int64_t)sizes[axis];
    }
    return (fits && shape_is_countable(shape)) || probe_refuse(probe, "is too large");
}

// The library keeps the sources of a virtual dataset open. If this fails, the read reports it.
static void allow_many_files(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < limit.rlim_max)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static bool open_header(HeaderProbe *probe) {
    // In this order, so that the mappings are as they are stored: the last call looks for sources.
    probe->creation = hdf5_keep(&probe->handles, H5Dget_create_plist(probe->object));
    if (probe->creation < 0)
        return probe_fail(probe);
    probe->dataset->is_chunked = H5Pget_layout(probe->creation) == H5D_CHUNKED;
    probe->dataset->is_virtual = H5Pget_layout(probe->creation) == H5D_VIRTUAL;
    if (probe->dataset->is_virtual)
        allow_many_files();
    probe->type = hdf5_keep(&probe->handles, H5Dget_type(probe->object));
    probe->space = hdf5_keep(&probe->handles, H5Dget_space(probe->object));
    return (probe->type >= 0 && probe->space >= 0) || probe_fail(probe);
}

static bool check_dataset(HeaderProbe *probe) {
    if (!conventions_check_object(probe) || !open_header(probe) || !element_type_choose(probe) ||
        !probe_read_shape(probe) || !netcdf_describe(probe))
        return false;
    conventions_doubt_order(probe);
    return unpacking_describe(probe) && missing_describe(probe) && storage_check_filters(probe) &&
           (probe->dataset->is_virtual ? virtual_check_sources : external_check_files)(probe);
}

bool probe_run(HeaderProbe *probe) {
    return links_follow(probe) && check_dataset(probe);
}

// The library is tried first, since an HDF5 file may start with anything.
static bool check_request(HeaderProbe *probe, DatasetRequest request) {
    if (!links_follow(probe))
        return probe->format && probe->dataset->holder == request.file && stand_in_for_array(probe);
    if (request.attribute)
        return stand_in_for_attribute(probe);
    if (sparse_is_group(probe))
        return sparse_describe_group(probe);
    if (request.name[0])
        return check_dataset(probe);
    links_hint_contents(probe, probe->file, NULL);
    return problem_set(probe->problem, NEEDS_DATASET, request.file);
}

static bool describe_elements(HeaderProbe *probe, DatasetRequest request) {
    if (!records_extend(probe))
        return false;
    if (request.units)
        *request.units = hdf5_text_attribute(probe->object, "units");
    // It may have been the one that marks the order.
    if (hdf5_failures.missed_attribute)
        return probe_fail(probe);
    unpacking_finish(probe, request.substitute);
    if (!storage_describe(probe) || (probe->dataset->is_foreign && !stand_in_finish(probe)))
        return false;
    probe->dataset->chunked_sources = probe->scope->chunked;
    if (probe->dataset->is_virtual)
        virtual_choose_parts(probe);
    NeededFiles files = probe->scope->files;
    probe->dataset->named = files.items[0].status;
    probe->dataset->others = (NeededFiles){files.items + 1, files.count - 1, files.count - 1};
    return !probe->array || !probe->array->layout || sparse_describe_array(probe);
}

static bool describe(HeaderProbe *probe, DatasetRequest request) {
    probe->is_of_sweep = request.is_of_sweep;
    if (request.units)
        *request.units = (Label){0};
    if (!check_request(probe, request) ||
        (!probe->dataset->sparse && !describe_elements(probe, request)))
        return false;
    // Of a sparse group, it is that of the values.
    if (request.storage && (probe->array || !probe->dataset->sparse))
        *request.storage =
            probe->array ? label_format("%s", probe->array->storage) : storage_text(probe);
    return true;
}

bool dataset_describe(Arena *arena, DatasetRequest request, Dataset *dataset, Problem *problem) {
    hdf5_start();
    *dataset = (Dataset){.file = request.file, .name = request.name};
    *problem = (Problem){.fault = FAULT_IN_FILE};
    HeaderProbe probe = {arena, &(ProbeScope){request}, dataset, problem};
    bool described = describe(&probe, request);
    if (hdf5_failures.in_read) {
        *problem = (Problem){.fault = FAULT_IN_FILE};
        described = problem_set(problem, "cannot read %s: %s", request.file,
                                hdf5_failures.system_cause.chars);
    }
    // Nothing was written, so a failed close loses nothing.
    hdf5_close_all(&probe.handles);
    if (hdf5_failures.lacked_memory)
        arena_exhausted(arena);
    return described;
}

Dataset *dataset_copy(Arena *arena, const Dataset *dataset) {
    Dataset *copy = ARENA_COPY(arena, dataset, 1);
    const char **texts[] = {&copy->file, &copy->name, &copy->holder, &copy->place};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = arena_format(arena, "%s", *texts[i]);
    copy->mask = dataset->mask ? arena_format(arena, "%s", dataset->mask) : NULL;
    copy->others = (NeededFiles){0};
    LIST_EACH(other, dataset->others)
        LIST_PUSH(arena, copy->others,
                  ((NeededFile){arena_format(arena, "%s", other->path), other->status}));
    copy->chunked_sources = (ChunkedSources){0};
    LIST_EACH(source, dataset->chunked_sources)
        LIST_PUSH(arena, copy->chunked_sources,
                  ((ChunkedSource){arena_format(arena, "%s", source->holder),
                                   arena_format(arena, "%s", source->place)}));
    copy->parts = (DatasetParts){0};
    LIST_EACH(part, dataset->parts)
        LIST_PUSH(
            arena, copy->parts,
            ((DatasetPart){dataset_copy(arena, part->source), part->in_source, part->in_whole}));
    if (dataset->packing)
        copy->packing = ARENA_COPY(arena, dataset->packing, 1);
    if (dataset->elements)
        copy->elements = arena_copy(arena, dataset->elements, (size_t)shape_count(&dataset->shape),
                                    (size_t)dataset->encoding.size);
    if (dataset->sparse) {
        SparseSource source = dataset->sparse->source;
        const Dataset **members[] = {&source.lines, &source.indices, &source.values};
        for (size_t i = 0; i < COUNT_OF(members); i++)
            *members[i] = *members[i] ? dataset_copy(arena, *members[i]) : NULL;
        sparse_attach(arena, copy, source);
    }
    return copy;
}
