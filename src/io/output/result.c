#include "io/output/result.h"

#include "base/numbers.h"
#include "base/system.h"
#include "io/exit_cleanup.h"
#include "io/file_box.h"
#include "io/hdf5_support.h"
#include "io/output/compression.h"
#include "io/output/result_checksum.h"
#include "io/output/temporary.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

// A write that starts on such a boundary fills few and large pieces of the page cache, which nearly
// doubles the rate at which tiles are written.
#define DATASET_ALIGNMENT (64 * KIB)
#define LEAST_ALIGNED_BYTES MIB

struct ResultFile {
    const char *path;
    ResultDataset *datasets;
    int count, first_point, points;
    int64_t *offsets;       // by dataset: where its elements are written
    int64_t *final_offsets; // and where they belong, which differs if its points interleave
    int64_t laid_out_bytes;
    BlockSums sums; // of what has been written there
    bool compresses;
    double safe_time; // see result_checksum_wait
    Temporary temporary;
    bool was_tried; // creating it, with this outcome
    Status status;
    Error failure;
    pthread_rwlock_t writing; // held exclusively by a write that rewrites the gaps between its runs
};

static void discard(void *object) {
    ResultFile *result = object;
    temporary_discard(&result->temporary);
    free(result->sums.items);
}

ResultFile *result_new(Arena *arena, const char *path, ResultDatasets datasets, int first_point,
                       int points, bool compresses) {
    ResultFile *result = arena_defer(arena, sizeof *result, discard);
    int count = datasets.count;
    *result = (ResultFile){path,
                           datasets.items,
                           count,
                           first_point,
                           points,
                           .offsets = ARENA_NEW(arena, int64_t, count),
                           .final_offsets = ARENA_NEW(arena, int64_t, count),
                           .compresses = compresses,
                           .writing = PTHREAD_RWLOCK_INITIALIZER};
    return result;
}

static Shape whole_shape(const ResultDataset *saved, int points) {
    if (points == 0)
        return saved->shape;
    return saved->order == ORDER_ROW ? shape_join(shape_vector(points), saved->shape)
                                     : shape_join(saved->shape, shape_vector(points));
}

// In column order the axis of the points is the fastest in the file. So that a point is still one
// write, such a dataset is gathered past the end of the file, and transposed into place at last.
static bool interleaves(const ResultFile *result, const ResultDataset *saved) {
    return saved->order == ORDER_COLUMN && result->points > 1 && shape_count(&saved->shape) > 1;
}

static hid_t add_dataset(Handles *handles, hid_t file, hid_t creation, const ResultDataset *saved,
                         Shape shape) {
    hid_t links = hdf5_keep(handles, H5Pcreate(H5P_LINK_CREATE));
    hid_t type = hdf5_element_type(handles, saved->dtype);
    hid_t space = hdf5_dataspace(handles, &shape);
    if (creation < 0 || H5Pset_create_intermediate_group(links, true) < 0)
        return H5I_INVALID_HID;
    hid_t dataset = hdf5_keep(
        handles, H5Dcreate2(file, saved->path, type, space, links, creation, H5P_DEFAULT));
    bool added =
        dataset >= 0 && (saved->order == ORDER_ROW ||
                         hdf5_write_text_attribute(dataset, DATASET_ORDER_ATTRIBUTE, "column"));
    return added ? dataset : H5I_INVALID_HID;
}

static bool lay_out_dataset(hid_t file, hid_t creation, ResultFile *result, int index) {
    const ResultDataset *saved = &result->datasets[index];
    Handles handles = {0};
    hid_t dataset =
        add_dataset(&handles, file, creation, saved, whole_shape(saved, result->points));
    bool added = dataset >= 0;
    if (added && shape_count(&saved->shape) > 0) {
        haddr_t address = H5Dget_offset(dataset);
        added = address != HADDR_UNDEF;
        result->final_offsets[index] = (int64_t)address;
    }
    return hdf5_close_all(&handles) && added;
}

static bool has_dims(const ResultFile *result) {
    return result->count > 0 && result->datasets[0].has_dims;
}

// netCDF passes over a dataset of bools or complex numbers unless the file has named that type
// before it.
static bool name_types(hid_t file, const ResultFile *result) {
    bool is_named[DTYPE_END] = {0};
    bool named = true;
    for (int i = 0; named && i < result->count; i++) {
        DType dtype = result->datasets[i].dtype;
        if (is_named[dtype] || result->datasets[i].text ||
            (dtype != DTYPE_BOOL && !dtype_is_complex(dtype)))
            continue;
        is_named[dtype] = true;
        Handles handles = {0};
        named = H5Tcommit2(file, label_format("lapipe_%s", dtype_names[dtype]).chars,
                           hdf5_element_type(&handles, dtype), H5P_DEFAULT, H5P_DEFAULT,
                           H5P_DEFAULT) >= 0;
        named &= hdf5_close_all(&handles);
    }
    return named;
}

// The library's default, the oldest layout of each object, is what HDF5 1.8 reads.
static hid_t create_file(Handles *handles, const ResultFile *result, hsize_t alignment) {
    hid_t access = hdf5_keep(handles, H5Pcreate(H5P_FILE_ACCESS));
    hid_t creation = hdf5_keep(handles, H5Pcreate(H5P_FILE_CREATE));
    unsigned order = has_dims(result) ? H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED : 0;
    if (H5Pset_link_creation_order(creation, order) < 0 ||
        H5Pset_file_locking(access, false, true) < 0 ||
        H5Pset_alignment(access, LEAST_ALIGNED_BYTES, alignment) < 0 ||
        H5Pset_libver_bounds(access, H5F_LIBVER_EARLIEST, H5F_LIBVER_V18) < 0)
        return H5I_INVALID_HID;
    exit_cleanup_hold();
    hid_t file = H5Fcreate(result->temporary.path, H5F_ACC_TRUNC, creation, access);
    exit_cleanup_release();
    file = hdf5_keep(handles, file);
    return file < 0 || !has_dims(result) || name_types(file, result) ? file : H5I_INVALID_HID;
}

static bool lay_out(Handles *handles, ResultFile *result) {
    hid_t file = create_file(handles, result, DATASET_ALIGNMENT);
    if (file < 0)
        return false;
    hid_t creation = hdf5_keep(handles, H5Pcreate(H5P_DATASET_CREATE));
    bool added = H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY) >= 0 &&
                 H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER) >= 0;
    for (int i = 0; added && i < result->count; i++)
        added = lay_out_dataset(file, creation, result, i);
    return added;
}

// So that a full disk is found now, and not after the arithmetic.
static Status claim_space(ResultFile *result, int64_t spare_bytes, Error *error) {
    int descriptor = result->temporary.descriptor;
    struct stat laid_out;
    if (fstat(descriptor, &laid_out) != 0)
        return error_from_errno(error, STATUS_MACHINE, "cannot write %s", result->path);
    int64_t end = laid_out.st_size;
    // The labels repeat the swept params of the record.
    spare_bytes *= has_dims(result) ? 2 : 1;
    for (int i = 0; i < result->count; i++) {
        const ResultDataset *saved = &result->datasets[i];
        spare_bytes += labels_size_bound(saved);
        result->offsets[i] = interleaves(result, saved) ? end : result->final_offsets[i];
        if (interleaves(result, saved))
            end += result->points * shape_bytes(&saved->shape, saved->dtype);
    }
    int64_t bytes = larger(end, laid_out.st_size + spare_bytes);
    if (!system_claim_space(descriptor, bytes))
        return error_from_errno(error, STATUS_MACHINE, "cannot write %s, which needs %s",
                                result->path, bytes_text((double)bytes).chars);
    result->laid_out_bytes = laid_out.st_size;
    int64_t blocks = result->compresses ? 0 : laid_out.st_size / CHECKSUM_BLOCK_BYTES;
    if (blocks > 0 && !(result->sums.items = calloc((size_t)blocks, sizeof *result->sums.items)))
        return error_out_of_memory(error);
    result->sums.count = blocks;
    return STATUS_OK;
}

static Status create(ResultFile *result, int64_t spare_bytes, Error *error) {
    TRY(temporary_create(&result->temporary, result->path, error));
    hdf5_start();
    Handles handles = {0};
    bool laid_out = lay_out(&handles, result);
    if (!hdf5_close_all(&handles) || !laid_out)
        return hdf5_error(error, STATUS_MACHINE, "cannot write %s", result->path);
    return claim_space(result, spare_bytes, error);
}

Status result_create(ResultFile *result, int64_t spare_bytes, Error *error) {
    hdf5_lock();
    if (!result->was_tried)
        result->status = create(result, spare_bytes, &result->failure);
    result->was_tried = true;
    hdf5_unlock();
    if (result->status != STATUS_OK)
        *error = result->failure;
    return result->status;
}

ResultStorage result_storage(const ResultFile *result) {
    return (ResultStorage){result->temporary.path, result->temporary.descriptor, result->offsets,
                           result->sums};
}

static FileBox locate(const ResultFile *result, ResultPlace place) {
    const ResultDataset *saved = &result->datasets[place.dataset];
    int64_t size = dtype_size(saved->dtype);
    return (FileBox){result->temporary.descriptor,
                     result->offsets[place.dataset] +
                         (place.point - result->first_point) * shape_count(&saved->shape) * size,
                     runs_of_box(place.box, size)};
}

// While the bytes are in the cache, and outside the lock.
static void note_sums(const ResultFile *result, const FileBox *box, int64_t offset,
                      const char *bytes, int64_t length) {
    for (int64_t done = 0; result->sums.count > 0 && done < length;) {
        Region region = runs_region(&box->runs, offset + done, length - done);
        for (int64_t run = 0; run < region.height; run++, done += region.width)
            block_sums_note(result->sums, box->start + region.offset + run * region.pitch,
                            bytes + done, region.width);
    }
}

Status result_write(ResultFile *result, ResultPlace place, const void *bytes, int64_t length,
                    Error *error) {
    FileBox box = locate(result, place);
    // The space of a coordinate may be given up, and used for something else.
    if (!labels_is_coordinate(&result->datasets[place.dataset]))
        note_sums(result, &box, place.offset, bytes, length);
    errno = file_box_rewrites_gaps(&box.runs) ? pthread_rwlock_wrlock(&result->writing)
                                              : pthread_rwlock_rdlock(&result->writing);
    if (errno != 0)
        return error_from_errno(error, STATUS_MACHINE, "cannot write %s", result->path);
    Status status = file_box_write(&box, place.offset, length, bytes)
                        ? STATUS_OK
                        : error_from_errno(error, STATUS_MACHINE, "cannot write %s", result->path);
    pthread_rwlock_unlock(&result->writing);
    return status;
}

Status result_read(ResultFile *result, ResultPlace place, void *bytes, int64_t length,
                   Error *error) {
    FileBox box = locate(result, place);
    if (file_box_read(&box, place.offset, length, bytes))
        return STATUS_OK;
    return error_from_errno(error, STATUS_MACHINE, "cannot read %s back", result->path);
}

static Status copy_compressed(Handles *handles, hid_t file, const ResultFile *result, int index,
                              int plain, Error *error) {
    const ResultDataset *saved = &result->datasets[index];
    FileArray array = {plain, result->final_offsets[index], whole_shape(saved, result->points),
                       saved->dtype};
    int64_t count = shape_count(&array.shape);
    bool has_chunks = array.shape.rank > 0 && count > 0;
    hid_t creation = has_chunks ? compression_properties(handles, &array) : H5P_DEFAULT;
    hid_t dataset = add_dataset(handles, file, creation, saved, array.shape);
    if (dataset >= 0 && has_chunks)
        return compression_write(dataset, &array, result->path, error);
    Wide scalar;
    if (dataset >= 0 &&
        !system_read_at(plain, &scalar, count * dtype_size(saved->dtype), array.offset))
        return error_from_errno(error, STATUS_MACHINE, "cannot read %s back", result->path);
    if (dataset < 0 || (count > 0 && H5Dwrite(dataset, hdf5_element_type(handles, saved->dtype),
                                              H5S_ALL, H5S_ALL, H5P_DEFAULT, &scalar) < 0))
        return hdf5_error(error, STATUS_MACHINE, "cannot write %s", result->path);
    return STATUS_OK;
}

static Status write_compressed(ResultFile *result, int plain, Error *error) {
    TRY(temporary_create(&result->temporary, result->path, error));
    hdf5_start();
    Handles handles = {0};
    hid_t file = create_file(&handles, result, 1);
    bool closed = file >= 0;
    Status status = STATUS_OK;
    for (int i = 0; closed && status == STATUS_OK && i < result->count; i++) {
        Handles own = {0};
        status = copy_compressed(&own, file, result, i, plain, error);
        closed = hdf5_close_all(&own);
    }
    if ((!hdf5_close_all(&handles) || !closed) && status == STATUS_OK)
        return hdf5_error(error, STATUS_MACHINE, "cannot write %s", result->path);
    return status;
}

// Blocks and points arrive in any order and are read back, which chunks would not allow. So the
// finished plain file loses its name, and a new temporary one is filled from it.
static Status compress(ResultFile *result, Error *error) {
    int plain = fcntl(result->temporary.descriptor, F_DUPFD_CLOEXEC, 0);
    if (plain < 0)
        return error_from_errno(error, STATUS_MACHINE, "cannot write %s", result->path);
    temporary_discard(&result->temporary);
    Status status = write_compressed(result, plain, error);
    // NFS reports a failed write as late as this.
    if (close(plain) != 0 && status == STATUS_OK)
        return error_from_errno(error, STATUS_MACHINE, "cannot write %s", result->path);
    return status;
}

// Gives a coordinate of a sweep as one vector, if it is the same at all points that did not fail.
static Status find_common(ResultFile *result, int dataset, const Record *record, Arena *arena,
                          const HostArray **common, Error *error) {
    const ResultDataset *saved = &result->datasets[dataset];
    int64_t bytes = shape_bytes(&saved->shape, saved->dtype);
    char *first = arena_allocate(arena, 2, (size_t)bytes);
    bool *has_failed = ARENA_NEW(arena, bool, result->points);
    LIST_EACH(point, record->failed_points)
        if (record->failed_points.count < result->points && *point >= result->first_point &&
            *point < result->first_point + result->points)
            has_failed[*point - result->first_point] = true;
    char *into = first;
    for (int i = 0; bytes > 0 && i < result->points; i++) {
        if (has_failed[i])
            continue;
        TRY(result_read(result, (ResultPlace){dataset, result->first_point + i}, into, bytes,
                        error));
        if (memcmp(first, into, (size_t)bytes) != 0)
            return STATUS_OK;
        into = first + bytes;
    }
    *common = ARENA_MAKE(arena, HostArray, saved->shape, NULL, first, saved->dtype);
    return STATUS_OK;
}

// For labels_write: what is stored once for all points.
static Status find_constant_values(ResultFile *result, const Record *record, Arena *arena,
                                   const HostArray **constants, Error *notice, Error *error) {
    for (int i = 0; i < result->count; i++) {
        const ResultDataset *saved = &result->datasets[i];
        constants[i] = saved->text;
        if (saved->text || result->points == 0 || !labels_is_coordinate(saved))
            continue;
        TRY(find_common(result, i, record, arena, &constants[i], error));
        if (!constants[i])
            error_format(
                notice,
                "%s differs from point to point, so its dimension is named %s" RENAMED_SUFFIX,
                saved->path, path_name(saved->path));
    }
    return STATUS_OK;
}

static Status add_record(Arena *arena, ResultFile *result, Record record, const char *path,
                         bool sync, Error *error) {
    int descriptor = result->temporary.descriptor;
    struct stat before;
    if (fstat(descriptor, &before) != 0)
        return error_from_errno(error, STATUS_MACHINE, "cannot write %s", path);
    Label placeholder = result_checksum_placeholder();
    record.checksum = placeholder.chars;
    if (record_write(arena, result->temporary.path, &record, error) != STATUS_OK) {
        error_add_context(error, "cannot write %s", path);
        return STATUS_MACHINE;
    }
    if (!result_checksum_write(descriptor, placeholder.chars, before.st_size, result->sums, sync,
                               &result->safe_time))
        return error_from_errno(error, STATUS_MACHINE, "cannot write %s", path);
    return STATUS_OK;
}

// For a file that has appeared or changed during the run, or that is another user's.
static bool is_refusal(const char *path, Status status) {
    return status == STATUS_INVALID ||
           (status == STATUS_MACHINE && access(path, R_OK | W_OK) != 0 && errno == EACCES);
}

// `error` says why `path` was refused.
static void commit_beside(ResultFile *result, const char *path, Arena *arena, bool sync,
                          Error *error) {
    const char *other = NULL;
    Error failure;
    Status status = STATUS_INVALID;
    // Another run may take the same name first.
    while (status == STATUS_INVALID) {
        other = replacement_free_name(arena, path, "new");
        status = temporary_commit(&result->temporary, other, NULL, sync, &failure);
    }
    Error refusal = *error;
    if (status == STATUS_OK)
        error_format(error, "this run's results are in %s, since %s", other, refusal.message);
    else
        error_format(error, "%s; and %s", refusal.message, failure.message);
}

Status result_commit(ResultFile *result, Record record, const char *path, ReplacePolicy *policy,
                     bool sync, Error *notice, Error *error) {
    const HostArray **constants = ARENA_NEW(policy->arena, const HostArray *, result->count);
    TRY(find_constant_values(result, &record, policy->arena, constants, notice, error));
    for (int i = 0; i < result->count; i++) {
        const ResultDataset *saved = &result->datasets[i];
        if (interleaves(result, saved) &&
            !file_transpose(
                result->temporary.descriptor, result->offsets[i], result->final_offsets[i],
                shape_matrix(result->points, shape_count(&saved->shape)), dtype_size(saved->dtype)))
            return error_from_errno(error, STATUS_MACHINE, "cannot write %s", path);
    }
    // Gives the spare space back just as the record needs it: HDF5 appends at the file's end.
    if (ftruncate(result->temporary.descriptor, result->laid_out_bytes) != 0)
        return error_from_errno(error, STATUS_MACHINE, "cannot write %s", path);
    if (result->compresses)
        TRY(compress(result, error));
    ResultDatasets datasets = {result->datasets, result->count, result->count};
    if (labels_write(policy->arena, result->temporary.path, datasets, constants, &record.sweep,
                     error) != STATUS_OK) {
        error_add_context(error, "cannot write %s", path);
        return STATUS_MACHINE;
    }
    record.job_file = policy->job_file;
    record.job_file_relative = replacement_job_from_result(policy->arena, path, policy->job_file);
    TRY(add_record(policy->arena, result, record, path, sync, error));
    // Again, since a run is long enough for something to have appeared there.
    Status status = replacement_prepare(path, policy, notice, error);
    if (status == STATUS_OK)
        status = temporary_commit(&result->temporary, path, policy, sync, error);
    if (result->temporary.exists && is_refusal(path, status))
        commit_beside(result, path, policy->arena, sync, error);
    result_checksum_wait(result->safe_time);
    return status;
}
