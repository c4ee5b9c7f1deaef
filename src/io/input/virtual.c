// Virtual datasets. Where a source is missing or too small, the library gives fill values and
// reports nothing, so every source is checked here.
#include "base/numbers.h"
#include "base/system.h"
#include "io/input/coverage.h"
#include "io/input/hyperslab.h"
#include "io/input/parts.h"
#include "io/input/probe.h"

#include <dirent.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MAX_DEPTH = 16 };

// Sources that fill shorter runs than this would each cost too many copies to a device.
#define LEAST_PART_RUN_BYTES KIB

typedef struct VirtualSource {
    Dataset dataset;
    Label parts; // as element_type_parts gives them
    bool is_logical;
} VirtualSource;

typedef struct Mapping {
    const char *file, *name; // in which "%b" is the number of a block, and "%%" a percent sign
    const char *prefix;
    Hyperslab in_virtual, in_source;
} Mapping;

static bool refuse_source(HeaderProbe *probe, const Dataset *source, const char *fault) {
    return probe_refuse(probe, "is a virtual dataset whose source %s:%s %s", source->file,
                        source->name, fault);
}

static bool is_swapped_unsigned(hid_t type) {
    return H5Tget_class(type) == H5T_INTEGER && H5Tget_sign(type) == H5T_SGN_NONE &&
           H5Tget_order(type) != H5Tget_order(H5T_NATIVE_INT);
}

// Between integers of one size and two byte orders, the library only swaps, and so overlooks the
// sign. It converts from the innermost source straight to what is read.
static bool check_signs(HeaderProbe *probe) {
    DType widened = probe->dataset->widened;
    if (probe->scope->depth > 0 || dtype_kind(widened) != KIND_INTEGER ||
        !(probe->scope->swapped_sizes & (size_t)dtype_size(widened)) ||
        (widened == DTYPE_INT64 && H5Tget_sign(probe->type) == H5T_SGN_NONE))
        return true;
    return probe_refuse(probe,
                        "is a virtual dataset of %s with an unsigned source in the other byte "
                        "order, which HDF5 converts wrongly",
                        dtype_names[widened]);
}

// Leaves it to the library unless its stored numbers are its values, in the file that was named.
static bool prepare_direct_read(HeaderProbe *inner) {
    Dataset *source = inner->dataset;
    if (source->is_virtual || source->packing || inner->is_logical ||
        strcmp(source->file, source->holder) != 0)
        return true;
    source->dtype = source->widened;
    source->extent = source->shape;
    return links_note_file(inner, source->file, &source->named) && storage_describe(inner);
}

static const VirtualSource *describe_source(HeaderProbe *probe, const char *file,
                                            const char *name) {
    ProbeScope *scope = probe->scope;
    const char *key = arena_format(probe->arena, "%s\n%s", file, name);
    VirtualSource *source = table_get(&scope->sources, key);
    if (source)
        return source;
    if (scope->depth == MAX_DEPTH) {
        (void)probe_refuse(probe, "is its own source, or lies within over %d virtual datasets",
                           MAX_DEPTH);
        return NULL;
    }
    source = ARENA_NEW(probe->arena, VirtualSource, 1);
    source->dataset = (Dataset){.file = file, .name = name};
    HeaderProbe inner = {probe->arena, scope, &source->dataset, probe->problem};
    scope->depth++;
    bool described = probe_run(&inner) && prepare_direct_read(&inner);
    scope->depth--;
    if (described) {
        source->parts = element_type_parts(inner.type);
        source->is_logical = inner.is_logical;
        scope->swapped_sizes |= is_swapped_unsigned(inner.type) ? H5Tget_size(inner.type) : 0;
        table_put(probe->arena, &scope->sources, key, source);
        if (source->dataset.is_chunked)
            LIST_PUSH(probe->arena, scope->chunked,
                      ((ChunkedSource){source->dataset.holder, source->dataset.place}));
    }
    hdf5_close_all(&inner.handles);
    probe->problem->fault = FAULT_IN_DATASET;
    if (!described && scope->depth == 0)
        error_add_context(&probe->problem->error,
                          "%s:%s is a virtual dataset with a source that cannot be read",
                          probe->dataset->file, probe->dataset->name);
    // The library would not go from a group to the values that it stands for.
    if (described && inner.is_variable)
        described = refuse_source(probe, &source->dataset, "is a group, not a dataset");
    return described ? source : NULL;
}

// The library reads a source's numbers as they are stored, whatever its attributes say. It matches
// complex parts by name, and leaves those that it does not find untouched.
static bool adopt(HeaderProbe *probe, const VirtualSource *described) {
    Dataset *dataset = probe->dataset;
    const Dataset *source = &described->dataset;
    bool holds_only_bools = probe->is_logical && H5Tget_class(probe->type) != H5T_INTEGER;
    probe->has_numeric_source |= !described->is_logical;
    if (dtype_kind(source->widened) > dtype_kind(dataset->widened) ||
        (holds_only_bools && !described->is_logical) ||
        strcmp(described->parts.chars, element_type_parts(probe->type).chars) != 0)
        return refuse_source(probe, source, "has a type that does not convert to its own");
    if (dataset->marker == MARKER_NONE && (source->marker != MARKER_NONE || source->order_doubt))
        dataset->order_doubt =
            "is a virtual dataset whose order is not marked, though a source's is";
    dataset->narrowed |= source->narrowed;
    dataset->absent_filter = source->absent_filter ? source->absent_filter : dataset->absent_filter;
    const char *fault = unpacking_adopt(probe, source);
    return !fault || refuse_source(probe, source, fault);
}

static const char *fill_in(Arena *arena, const char *pattern, int64_t block) {
    enum { MOST_DIGITS = 20 };
    char *name = arena_allocate(arena, strlen(pattern) * MOST_DIGITS / 2 + 1, 1);
    char *end = name;
    for (const char *at = pattern; *at; at++) {
        bool is_escape = at[0] == '%' && (at[1] == 'b' || at[1] == '%');
        at += is_escape;
        if (is_escape && *at == 'b')
            end += snprintf(end, MOST_DIGITS, "%lld", (long long)block);
        else
            *end++ = *at;
    }
    return name;
}

static const char *find_source(const HeaderProbe *probe, const Mapping *mapping, int64_t block) {
    const char *name = fill_in(probe->arena, mapping->file, block);
    if (strcmp(name, ".") == 0)
        return probe->dataset->holder;
    return links_find_file(probe->arena, probe->dataset->holder, name, "HDF5_VDS_PREFIX",
                           mapping->prefix);
}

static bool mapping_as_part(const Mapping *mapping, const Dataset *whole, DatasetPart *part) {
    if (part->source->access == ACCESS_LIBRARY ||
        !hyperslab_as_box(&mapping->in_source, &part->source->shape, &part->in_source) ||
        !hyperslab_as_box(&mapping->in_virtual, &whole->shape, &part->in_whole))
        return false;
    for (int axis = 0; axis < whole->shape.rank; axis++)
        if (part->in_whole.step[axis] != 1)
            return false;
    Shape from = shape_select(&part->in_source.shape, shape_long_axes(&part->in_source.shape));
    Shape to = shape_select(&part->in_whole.shape, shape_long_axes(&part->in_whole.shape));
    return shape_equal(&from, &to) &&
           runs_of_box(&part->in_whole, dtype_size(whole->widened)).width >= LEAST_PART_RUN_BYTES;
}

static void note_part(HeaderProbe *probe, const Mapping *mapping, const Dataset *source) {
    DatasetPart part = {source};
    probe->has_other_mapping |= !mapping_as_part(mapping, probe->dataset, &part);
    if (!probe->has_other_mapping)
        LIST_PUSH(probe->arena, probe->parts, part);
}

static bool check_source(HeaderProbe *probe, const Mapping *mapping, int64_t block) {
    const char *file = find_source(probe, mapping, block);
    const char *name = fill_in(probe->arena, mapping->name, block);
    name = name[0] == '/' ? name : arena_format(probe->arena, "/%s", name);
    if (!file) {
        probe_hint(probe, "put it beside %s, or name its folder in HDF5_VDS_PREFIX",
                   probe->dataset->holder);
        Dataset absent = {.file = fill_in(probe->arena, mapping->file, block), .name = name};
        return refuse_source(probe, &absent, "is missing: the file is not found");
    }
    const VirtualSource *source = describe_source(probe, file, name);
    if (!source || !adopt(probe, source))
        return false;
    note_part(probe, mapping, &source->dataset);
    const Shape *shape = &source->dataset.shape;
    int64_t wanted = hyperslab_count_within(&mapping->in_virtual, &probe->dataset->shape);
    int64_t present = hyperslab_count_within(&mapping->in_source, shape);
    // The sources of an endless mapping decide the shape, so one with more was overlooked.
    bool is_exact =
        mapping->in_source.kind == SELECTS_ALL || hyperslab_endless_axis(&mapping->in_source) >= 0;
    if (present >= 0 && (is_exact ? present == wanted : present >= wanted))
        return true;
    return refuse_source(probe, &source->dataset,
                         arena_format(probe->arena,
                                      "has shape %s, which does not fit what is mapped",
                                      shape_text(shape).chars));
}

static bool source_exists(const HeaderProbe *probe, const Mapping *mapping, int64_t block) {
    const char *path = find_source(probe, mapping, block);
    SCOPED_HANDLES Handles handles = {0};
    hid_t file = path ? hdf5_open_to_read(&handles, path) : H5I_INVALID_HID;
    return path && (file < 0 ||
                    H5Lexists(file, fill_in(probe->arena, mapping->name, block), H5P_DEFAULT) > 0);
}

// The names in the folder or the group that holds the numbered ones of a series.
typedef struct SeriesSearch {
    const HeaderProbe *probe;
    const Mapping *mapping;
    size_t prefix; // the length of what comes before the number in such a name
    int64_t first; // the least number to look for
    bool found;
} SeriesSearch;

// More digits may follow the number, so each start of them is tried.
static void try_name(SeriesSearch *search, const char *name) {
    int64_t block = 0;
    for (const char *at = name + smaller((int64_t)search->prefix, (int64_t)strlen(name));
         *at >= '0' && *at <= '9' && block < INT64_MAX / 10 && !search->found; at++) {
        block = 10 * block + (*at - '0');
        search->found =
            block >= search->first && source_exists(search->probe, search->mapping, block);
    }
}

static herr_t try_link(hid_t group, const char *name, const H5L_info_t *link, void *search) {
    (void)group;
    (void)link;
    try_name(search, name);
    return 0;
}

// Of the first "%b", or NULL.
static const char *find_number(const char *pattern) {
    for (const char *at = pattern; (at = strchr(at, '%')) && at[1]; at += 2)
        if (at[1] == 'b')
            return at;
    return NULL;
}

// Looks for a source with a number of `first` or more. False if that cannot be done.
static bool search_series(SeriesSearch *search) {
    const Mapping *mapping = search->mapping;
    Arena *arena = search->probe->arena;
    const char *pattern = find_number(mapping->file) ? mapping->file : mapping->name;
    const char *number = find_number(pattern);
    const char *first = find_source(search->probe, mapping, 0);
    if (!number)
        return true;
    const char *start =
        fill_in(arena, arena_format(arena, "%.*s", (int)(number - pattern), pattern), 0);
    search->prefix = strlen(strrchr(start, '/') ? strrchr(start, '/') + 1 : start);
    if (pattern == mapping->name) {
        SCOPED_HANDLES Handles handles = {0};
        const char *group =
            arena_format(arena, "%.*s.", (int)(strlen(start) - search->prefix), start);
        return H5Literate_by_name(hdf5_open_to_read(&handles, first), group, H5_INDEX_NAME,
                                  H5_ITER_NATIVE, NULL, try_link, search, H5P_DEFAULT) >= 0;
    }
    // From the first file, up to the folder that holds the name with the number.
    char path[PATH_MAX];
    path_folder(first, path);
    for (const char *at = strchr(number, '/'); at; at = strchr(at + 1, '/'))
        if (at[1] != '/')
            path_folder(arena_format(arena, "%s", path), path);
    DIR *folder = opendir(path);
    for (const struct dirent *entry = NULL; folder && (entry = readdir(folder));)
        try_name(search, entry->d_name);
    return folder && closedir(folder) == 0;
}

// Each block along the axis has a source of its own. The library ends the dataset at a gap.
static bool check_series(HeaderProbe *probe, Mapping *mapping, int axis) {
    Hyperslab *place = &mapping->in_virtual;
    hsize_t size = (hsize_t)probe->dataset->shape.sizes[axis];
    int64_t block = 0;
    for (; block == 0 || place->start[axis] < size; block++) {
        if (!check_source(probe, mapping, block))
            return false;
        place->start[axis] += place->stride[axis] ? place->stride[axis] : size;
    }
    SeriesSearch search = {probe, mapping, .first = block};
    if (!search_series(&search) && !probe->scope->request.keeps_missing) {
        probe_hint(probe, "'missing: keep' reads it up to the first gap, if there is one");
        return probe_refuse(probe, "is a virtual dataset whose numbered sources cannot be listed, "
                                   "so a gap in them would go unnoticed");
    }
    return !search.found ||
           (check_source(probe, mapping, block) &&
            probe_refuse(probe, "is a virtual dataset that ends before its sources do"));
}

static const char *mapped_name(HeaderProbe *probe, size_t index,
                               ssize_t (*get)(hid_t, size_t, char *, size_t)) {
    ssize_t length = get(probe->creation, index, NULL, 0);
    char *name = length < 0 ? NULL : arena_allocate(probe->arena, (size_t)length + 1, 1);
    return name && get(probe->creation, index, name, (size_t)length + 1) >= 0 ? name : NULL;
}

// Adds a mapping's share to the mean extent on each axis.
static void add_extents(const Hyperslab *place, const Shape *shape, size_t mappings,
                        double *means) {
    for (int axis = 0; axis < shape->rank; axis++)
        means[axis] += (double)hyperslab_extent(place, axis, shape->sizes[axis]) / (double)mappings;
}

// A fill value that is NaN already says that an element is missing, unless another is to stand for
// it.
static bool note_gaps(HeaderProbe *probe) {
    Dataset *dataset = probe->dataset;
    const DatasetRequest *request = &probe->scope->request;
    if (!coverage_is_exact(probe->creation, &dataset->shape, &probe->is_mapped_once))
        return probe_fail(probe);
    if (request->keeps_missing || (probe->has_fill && dtype_kind(dataset->widened) == KIND_REAL &&
                                   isnan(probe->fill.real) && !request->substitute))
        return true;
    dataset->may_have_gaps = !probe->is_mapped_once;
    if (dataset->may_have_gaps)
        unpacking_edit(probe);
    return true;
}

bool virtual_check_sources(HeaderProbe *probe) {
    char prefix[PATH_MAX] = "";
    size_t count = 0;
    hid_t access = hdf5_keep(&probe->handles, H5Dget_access_plist(probe->object));
    if (H5Pget_virtual_prefix(access, prefix, sizeof prefix) < 0 ||
        H5Pget_virtual_count(probe->creation, &count) < 0)
        return probe_fail(probe);
    Dataset *dataset = probe->dataset;
    double extents[SHAPE_MAX_RANK] = {0};
    bool opens_all = false;
    for (size_t i = 0; i < count; i++) {
        Mapping mapping = {mapped_name(probe, i, H5Pget_virtual_filename),
                           mapped_name(probe, i, H5Pget_virtual_dsetname), prefix};
        if (!mapping.file || !mapping.name ||
            !hyperslab_read(H5Pget_virtual_vspace(probe->creation, i), &mapping.in_virtual) ||
            !hyperslab_read(H5Pget_virtual_srcspace(probe->creation, i), &mapping.in_source))
            return probe_fail(probe);
        int axis = hyperslab_endless_axis(&mapping.in_virtual);
        bool is_series = axis >= 0 && axis < probe->dataset->shape.rank &&
                         hyperslab_endless_axis(&mapping.in_source) < 0;
        opens_all |= axis >= 0 && !is_series;
        if (is_series)
            mapping.in_virtual.count[axis] = 1;
        add_extents(&mapping.in_virtual, &dataset->shape, count, extents);
        if (!(is_series ? check_series(probe, &mapping, axis) : check_source(probe, &mapping, 0)))
            return false;
    }
    // Sources that can grow are all opened to find the shape, whichever part is read.
    dataset->source_shape.rank = opens_all ? 0 : dataset->shape.rank;
    for (int axis = 0; axis < dataset->source_shape.rank; axis++)
        dataset->source_shape.sizes[axis] = larger(llround(extents[axis]), 1);
    // Bytes that only bools fill are bools.
    probe->is_logical |= count > 0 && !probe->has_numeric_source &&
                         H5Tget_class(probe->type) == H5T_INTEGER && H5Tget_size(probe->type) == 1;
    return check_signs(probe) && note_gaps(probe);
}

// So no conversion of the library's is left out. The order of bytes makes no difference.
static bool has_same_type(const Dataset *source, const Dataset *whole) {
    return source->dtype == whole->dtype && source->encoding.size == whole->encoding.size &&
           source->encoding.widening == whole->encoding.widening;
}

void virtual_choose_parts(HeaderProbe *probe) {
    Dataset *dataset = probe->dataset;
    if (probe->parts.count > 0 && probe->is_mapped_once && !probe->has_other_mapping &&
        !probe->is_logical && !dataset->packing && !dataset->mask && !dataset_is_short(dataset) &&
        LIST_ALL(part, probe->parts, has_same_type(part->source, dataset))) {
        dataset->access = ACCESS_PARTS;
        dataset->parts = probe->parts;
    }
}
