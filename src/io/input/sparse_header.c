// Describing a sparse matrix from headers: those of anndata, 10x, MATLAB and Octave, whose groups
// have a dataset for each array, and of SciPy, whose archives have a member for each.
#include "base/system.h"
#include "io/input/formats.h"
#include "io/input/parallel_read.h"
#include "io/input/parts.h"
#include "io/input/sparse_matrix.h"

#include <inttypes.h>

#define INVALID "is not a valid sparse matrix: "

// The names of the members, in the order of SparseSource.
typedef struct MemberNames {
    const char *lines, *indices, *values;
} MemberNames;

static const MemberNames scipy_names = {"indptr", "indices", "data"};

static bool has_link(hid_t group, const char *name) {
    return H5Lexists(group, name, H5P_DEFAULT) > 0;
}

// Octave's variable is a group with the name of its type, and with another group for its value.
static bool is_octave_variable(hid_t group) {
    return hdf5_has_attribute(group, OCTAVE_MARK) &&
           starts_with(hdf5_text_dataset(group, "type").chars, "sparse");
}

bool sparse_is_group(const HeaderProbe *probe) {
    hid_t group = probe->object;
    return H5Iget_type(group) == H5I_GROUP &&
           (hdf5_has_attribute(group, "MATLAB_sparse") || is_octave_variable(group) ||
            (is_octave_variable(probe->parent) && has_link(group, "cidx")) ||
            (has_link(group, "data") && has_link(group, "indices") && has_link(group, "indptr")));
}

// The input's options apply to the member that holds its values, and the others are integers.
static const Dataset *describe_member(HeaderProbe *probe, const char *name, bool holds_values) {
    const Dataset *dataset = probe->dataset;
    const DatasetRequest *given = &probe->scope->request;
    if (!probe->array && hdf5_is_group(probe->object, name)) {
        (void)probe_refuse(probe, INVALID "its '%s' is a group", name);
        return NULL;
    }
    bool ends_in_slash = dataset->name[0] && !*path_name(dataset->name);
    name = arena_format(probe->arena, "%s%s%s", dataset->name, ends_in_slash ? "" : "/", name);
    DatasetRequest request = {dataset->file, name, .storage = holds_values ? given->storage : NULL,
                              .keeps_missing = true};
    if (holds_values && !probe->is_logical) {
        request.substitute = given->substitute;
        request.keeps_missing = given->keeps_missing;
        request.promote_with = given->promote_with;
    }
    Dataset *member = ARENA_NEW(probe->arena, Dataset, 1);
    if (!dataset_describe(probe->arena, request, member, probe->problem))
        return NULL;
    probe->problem->fault = FAULT_IN_DATASET;
    bool is_fit =
        (holds_values || dtype_kind(member->dtype) == KIND_INTEGER ||
         probe_refuse(probe, INVALID "%s holds %s", name, dtype_names[member->dtype])) &&
        LIST_ALL(other, member->others, links_note_file(probe, other->path, &(struct stat){0}));
    return is_fit ? member : NULL;
}

static bool read_sizes(HeaderProbe *probe, const char *name, int count, int64_t *sizes) {
    const Dataset *member = describe_member(probe, name, false);
    if (member && shape_count(&member->shape) != count)
        return probe_refuse(probe, "is a sparse array that does not have two axes");
    return member && dataset_read_range(member, 0, count, DTYPE_INT64, sizes,
                                        &probe->problem->error) == STATUS_OK;
}

static bool read_size_attribute(HeaderProbe *probe, const char *name, int count, int64_t *sizes) {
    SCOPED_HANDLES Handles handles = {0};
    Hdf5Attribute attribute = hdf5_open_attribute(&handles, probe->object, name);
    if (attribute.count >= 0 && attribute.count != count)
        return probe_refuse(probe, "is a sparse array that does not have two axes");
    return (attribute.count >= 0 &&
            hdf5_read_whole(attribute.id, H5T_NATIVE_INT64, count, sizes)) ||
           probe_fail(probe);
}

static bool check_shape(const Dataset *dataset, Problem *problem) {
    const Shape *shape = &dataset->shape;
    const char *fault = smaller(shape_rows(shape), shape_columns(shape)) < 0 ? "is no shape"
                        : larger(shape_rows(shape), shape_columns(shape)) > INT32_MAX
                            ? "has an axis of 2^31 or more"
                        : !shape_is_countable(shape) ? "has more than 2^52 elements"
                                                     : NULL;
    return !fault || problem_set(problem, "%s is a sparse matrix of shape %s, which %s",
                                 dataset_title(dataset).message, shape_text(shape).chars, fault);
}

// A vector, though it may have further axes of length 1.
static bool check_length(HeaderProbe *probe, const Dataset *member, int64_t length) {
    const Shape *shape = &member->shape;
    if (shape_count(shape) == length &&
        (length == 0 || __builtin_popcount(shape_long_axes(shape)) <= 1))
        return true;
    return probe_refuse(probe, INVALID "%s has shape %s, and should have %" PRId64 " element%s",
                        member->name, shape_text(shape).chars, length, plural(length));
}

static bool check_lengths(HeaderProbe *probe, const SparseSource *source) {
    const Shape *shape = &probe->dataset->shape;
    const Shape *values = &source->values->shape;
    bool is_by_rows = source->values->marker == MARKER_NONE;
    if (source->layout == LAYOUT_DIA)
        return values->rank == 2 && is_by_rows
                   ? check_length(probe, source->lines, values->sizes[0])
                   : probe_refuse(probe, INVALID "its diagonals are not the rows of a matrix");
    if (source->layout == LAYOUT_BSR)
        return values->rank == 3 && is_by_rows && shape_rows(values) > 0 &&
                       shape_columns(values) > 0 && shape_rows(shape) % shape_rows(values) == 0 &&
                       shape_columns(shape) % shape_columns(values) == 0
                   ? check_length(probe, source->indices, values->sizes[0]) &&
                         check_length(probe, source->lines,
                                      shape_rows(shape) / shape_rows(values) + 1)
                   : probe_refuse(probe, INVALID "its blocks do not fit its shape");
    return check_length(probe, source->values, source->listed) &&
           check_length(probe, source->indices, source->listed) &&
           check_length(probe, source->lines,
                        source->layout == LAYOUT_COO
                            ? source->listed
                            : shape->sizes[sparse_source_axis(source)] + 1);
}

// The dataset has its shape and marker.
static bool finish(HeaderProbe *probe, SparseSource source) {
    Dataset *dataset = probe->dataset;
    DType dtype = probe->is_logical ? DTYPE_BOOL : source.values->dtype;
    if (dtype != source.values->dtype && dtype_kind(source.values->dtype) != KIND_INTEGER)
        return probe_refuse(probe, INVALID "it is logical, and holds %s",
                            dtype_names[source.values->dtype]);
    NeededFiles files = probe->scope->files;
    *dataset = (Dataset){dataset->file,
                         dataset->name,
                         dataset->holder,
                         dataset->place,
                         files.items[0].status,
                         {files.items + 1, files.count - 1, files.count - 1},
                         dtype,
                         dtype,
                         source.values->narrowed,
                         .shape = dataset->shape,
                         .extent = dataset->shape,
                         .marker = dataset->marker,
                         .encoding = {dtype_size(dtype)},
                         .chunk = shape_matrix(1, 1),
                         .is_foreign = true};
    sparse_attach(probe->arena, dataset, source);
    return check_shape(dataset, probe->problem);
}

// A writer that has no entries to save may leave their members out.
static const Dataset *empty_member(HeaderProbe *probe, DType dtype) {
    const Dataset *dataset = probe->dataset;
    return ARENA_MAKE(probe->arena, Dataset, dataset->file, dataset->name, dataset->holder,
                      dataset->place, .widened = dtype, .dtype = dtype, .shape = shape_vector(0));
}

// Without the name of its values it has no entries.
static bool describe_members(HeaderProbe *probe, SparseLayout layout, MemberNames names) {
    SparseSource source = {layout};
    if (!names.values && probe->scope->request.storage)
        *probe->scope->request.storage = label_format("empty");
    if (!check_shape(probe->dataset, probe->problem) ||
        !(source.lines = describe_member(probe, names.lines, false)) ||
        !(source.values =
              names.values ? describe_member(probe, names.values, true)
                           : empty_member(probe, probe->is_logical ? DTYPE_BOOL : DTYPE_FLOAT64)) ||
        !(source.indices = names.indices ? describe_member(probe, names.indices, false)
                                         : empty_member(probe, DTYPE_INT32)))
        return false;
    source.listed = source.most_entries = shape_count(&source.values->shape);
    return check_lengths(probe, &source) && finish(probe, source);
}

// It is compressed by columns, which are the rows of the stored shape.
static bool describe_matlab(HeaderProbe *probe) {
    Dataset *dataset = probe->dataset;
    dataset->marker = MARKER_MATLAB;
    probe->is_logical =
        strcmp(hdf5_text_attribute(probe->object, "MATLAB_class").chars, "logical") == 0;
    const Dataset *starts = describe_member(probe, "jc", false);
    if (!starts)
        return false;
    dataset->shape = shape_matrix(shape_count(&starts->shape) - 1, 0);
    bool has_entries = has_link(probe->object, "data") || has_link(probe->object, "ir");
    return read_size_attribute(probe, "MATLAB_sparse", 1, &dataset->shape.sizes[1]) &&
           describe_members(probe, LAYOUT_CSR,
                            has_entries ? (MemberNames){"jc", "ir", "data"} : (MemberNames){"jc"});
}

static bool describe_octave(HeaderProbe *probe) {
    Dataset *dataset = probe->dataset;
    bool is_variable = is_octave_variable(probe->object);
    hid_t variable = is_variable ? probe->object : probe->parent;
    probe->is_logical = strstr(hdf5_text_dataset(variable, "type").chars, "bool");
    dataset->marker = MARKER_OCTAVE;
    if (hdf5_has_attribute(variable, "OCTAVE_EMPTY_MATRIX"))
        return probe_refuse(probe, "is an empty matrix of Octave");
    const char *names[] = {"nc", "nr", "cidx", "ridx", "data"};
    for (size_t i = 0; is_variable && i < COUNT_OF(names); i++)
        names[i] = arena_format(probe->arena, "value/%s", names[i]);
    dataset->shape.rank = 2;
    return read_sizes(probe, names[0], 1, &dataset->shape.sizes[0]) &&
           read_sizes(probe, names[1], 1, &dataset->shape.sizes[1]) &&
           describe_members(probe, LAYOUT_CSR, (MemberNames){names[2], names[3], names[4]});
}

// anndata says which it is, and 10x has a column for each barcode. Otherwise the number of index
// pointers tells, unless the matrix is square.
static bool find_layout(HeaderProbe *probe, SparseLayout *layout) {
    static const char *const attributes[] = {"encoding-type", "h5sparse_format", "format"};
    hid_t group = probe->object;
    for (size_t i = 0; i < COUNT_OF(attributes); i++) {
        Label said = hdf5_text_attribute(group, attributes[i]);
        *layout = starts_with(said.chars, "csr")   ? LAYOUT_CSR
                  : starts_with(said.chars, "csc") ? LAYOUT_CSC
                                                   : LAYOUT_DENSE;
        if (*layout != LAYOUT_DENSE)
            return true;
    }
    *layout = LAYOUT_CSC;
    if (has_link(group, "barcodes"))
        return true;
    const Shape *shape = &probe->dataset->shape;
    const Dataset *starts = describe_member(probe, scipy_names.lines, false);
    if (!starts)
        return false;
    *layout = shape_count(&starts->shape) - 1 == shape_columns(shape) ? LAYOUT_CSC : LAYOUT_CSR;
    if (shape_rows(shape) != shape_columns(shape))
        return true;
    probe_hint(probe, "give the group an attribute 'encoding-type' of csr_matrix or csc_matrix");
    return probe_refuse(probe, "is a sparse matrix that may be compressed by rows or by columns");
}

static bool read_shape(HeaderProbe *probe) {
    Shape *shape = &probe->dataset->shape;
    shape->rank = 2;
    if (hdf5_has_attribute(probe->object, "shape"))
        return read_size_attribute(probe, "shape", 2, shape->sizes);
    if (hdf5_has_attribute(probe->object, "h5sparse_shape"))
        return read_size_attribute(probe, "h5sparse_shape", 2, shape->sizes);
    if (has_link(probe->object, "shape"))
        return read_sizes(probe, "shape", 2, shape->sizes);
    probe_hint(probe, "give the group an attribute 'shape'");
    return probe_refuse(probe, "is a sparse matrix that does not say its shape");
}

bool sparse_describe_group(HeaderProbe *probe) {
    if (hdf5_has_attribute(probe->object, "MATLAB_sparse"))
        return describe_matlab(probe);
    if (!has_link(probe->object, scipy_names.lines))
        return describe_octave(probe);
    SparseLayout layout = LAYOUT_DENSE;
    return read_shape(probe) && find_layout(probe, &layout) &&
           describe_members(probe, layout, scipy_names);
}

bool sparse_describe_array(HeaderProbe *probe) {
    const StoredArray *array = probe->array;
    Dataset *dataset = probe->dataset;
    if (dataset->reader->read_entries)
        return finish(probe,
                      (SparseSource){array->layout, array->listed_entries, array->most_entries,
                                     .values = ARENA_COPY(probe->arena, dataset, 1)});
    dataset->shape.rank = 2;
    return read_sizes(probe, "shape", 2, dataset->shape.sizes) &&
           describe_members(probe, array->layout,
                            array->layout == LAYOUT_COO   ? (MemberNames){"row", "col", "data"}
                            : array->layout == LAYOUT_DIA ? (MemberNames){"offsets", NULL, "data"}
                                                          : scipy_names);
}

bool sparse_describe_joined(Arena *arena, Dataset *joined, int axis, Problem *problem) {
    SparseSource source = {axis == 0 ? LAYOUT_CSR : LAYOUT_CSC};
    LIST_EACH(part, joined->parts) {
        const SparseMatrix *matrix = part->source->sparse;
        if (!matrix || joined->shape.rank != 2 ||
            dataset_order(part->source) != dataset_order(joined))
            return true;
        source.listed += matrix->source.listed;
        source.most_entries += matrix->source.most_entries;
    }
    sparse_attach(arena, joined, source);
    return check_shape(joined, problem);
}
