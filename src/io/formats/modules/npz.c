// NumPy's .npz, through libzip: a zip archive of .npy files. A member is read whole, even if it is
// not compressed, since only then can its checksum be verified.
#include "base/numbers.h"
#include "base/system.h"
#include "io/formats/npy.h"

#include <zip.h>

#define SUFFIX ".npy"

typedef struct NpzFile {
    zip_t *archive;
    zip_file_t *member;
    zip_stat_t status; // of the member
} NpzFile;

static void close_npz(void *context) {
    const NpzFile *npz = context;
    if (npz->member)
        zip_fclose(npz->member);
    if (npz->archive)
        zip_discard(npz->archive);
}

static Status explain(zip_error_t *cause, Error *error) {
    int code = zip_error_code_zip(cause);
    if (code == ZIP_ER_MEMORY)
        return error_out_of_memory(error);
    if (code == ZIP_ER_OPEN || code == ZIP_ER_READ || code == ZIP_ER_COMPNOTSUPP)
        return error_set(error, STATUS_INVALID, "%s", zip_error_strerror(cause));
    return format_damaged(error, zip_error_strerror(cause));
}

static Status open_archive(NpzFile *npz, const char *path, Error *error) {
    // libzip converts each member's time, for which the C library resets its time zone.
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    SCOPED_LOCK(&lock);
    int code = 0;
    npz->archive = zip_open(path, ZIP_RDONLY, &code);
    if (npz->archive)
        return STATUS_OK;
    zip_error_t cause;
    zip_error_init_with_code(&cause, code);
    Status status = explain(&cause, error);
    zip_error_fini(&cause);
    return status;
}

static Status read_bytes(const NpzFile *npz, char *bytes, int64_t length, Error *error) {
    for (int64_t done = 0, count = 0; done < length; done += count) {
        count = zip_fread(npz->member, bytes + done, (zip_uint64_t)smaller(length - done, MIB));
        if (count < 0)
            return explain(zip_file_get_error(npz->member), error);
        if (count == 0)
            return format_damaged(error, "a member ends early");
    }
    return STATUS_OK;
}

// Reads the start of a member, as npy_parse wants it.
static Status open_member(NpzFile *npz, const char *name, char *start, StoredArray *array,
                          Error *error) {
    Label member = label_format("%s" SUFFIX, name + 1);
    if (zip_stat(npz->archive, member.chars, 0, &npz->status) == 0)
        npz->member = zip_fopen(npz->archive, member.chars, 0);
    if (!npz->member)
        return explain(zip_get_error(npz->archive), error);
    if (npz->status.size > INT64_MAX)
        return format_damaged(error, "a member is larger than the file can hold");
    int64_t bytes = (int64_t)npz->status.size;
    TRY(read_bytes(npz, start, smaller(bytes, NPY_HEADER_BYTES), error));
    return npy_parse(start, bytes, array, error);
}

static Status describe(NpzFile *npz, const StoredFile *file, StoredArray *array, Error *error) {
    char start[NPY_HEADER_BYTES + 1] = {0};
    TRY(open_member(npz, array->name, start, array, error));
    bool is_compressed = npz->status.comp_method != ZIP_CM_STORE;
    if ((int64_t)npz->status.size / (is_compressed ? DEFLATE_MAX_RATIO : 1) > file->bytes)
        return format_damaged(error, "a member is larger than the file can hold");
    array->raw_offset = 0;
    array->storage = is_compressed ? "compressed" : "contiguous";
    return STATUS_OK;
}

static bool has_member(const NpzFile *npz, const char *name) {
    return zip_name_locate(npz->archive, name, 0) >= 0;
}

// scipy.sparse.save_npz names the layout in a member, as bytes or as Unicode.
static Status describe_sparse(const StoredFile *file, StoredArray *matrix, Error *error) {
    static const char *const layouts[] = {[LAYOUT_DENSE] = "",
                                          [LAYOUT_CSR] = "csr",
                                          [LAYOUT_CSC] = "csc",
                                          [LAYOUT_COO] = "coo",
                                          [LAYOUT_BSR] = "bsr",
                                          [LAYOUT_DIA] = "dia",
                                          NULL};
    __attribute__((cleanup(close_npz))) NpzFile npz = {0};
    char start[NPY_HEADER_BYTES + 1] = {0};
    StoredArray text = {0};
    TRY(open_archive(&npz, file->path, error));
    TRY(open_member(&npz, "/format", start, &text, error));
    Label name = {0};
    for (int64_t i = text.raw_offset; i < smaller((int64_t)npz.status.size, NPY_HEADER_BYTES); i++)
        label_append(&name, "%.1s", start + i);
    matrix->layout = (SparseLayout)larger(word_index(layouts, name.chars), LAYOUT_DENSE);
    matrix->storage = npz.status.comp_method != ZIP_CM_STORE ? "compressed" : "contiguous";
    if (matrix->layout == LAYOUT_DENSE)
        matrix->refusal = "is a sparse matrix in a format that SciPy does not save";
    return STATUS_OK;
}

static Status scan(Arena *arena, StoredFile *file, const char *wanted, Error *error) {
    NpzFile *npz = arena_defer(file->scratch, sizeof *npz, close_npz);
    TRY(open_archive(npz, file->path, error));
    if (has_member(npz, "format.npy") && has_member(npz, "shape.npy") &&
        has_member(npz, "data.npy")) {
        StoredArray matrix = {"/"};
        if (strcmp(wanted, "/") == 0)
            TRY(describe_sparse(file, &matrix, error));
        LIST_PUSH(arena, file->arrays, matrix);
    }
    zip_int64_t count = zip_get_num_entries(npz->archive, 0);
    for (zip_int64_t i = 0; i < count; i++) {
        const char *name = zip_get_name(npz->archive, (zip_uint64_t)i, 0);
        if (!name)
            return explain(zip_get_error(npz->archive), error);
        const char *suffix = strrchr(name, '.');
        if (!suffix || strcmp(suffix, SUFFIX) != 0)
            continue;
        StoredArray array = {arena_format(arena, "/%.*s", (int)(suffix - name), name)};
        if (!npz->member && strcmp(array.name, wanted) == 0)
            TRY(describe(npz, file, &array, error));
        LIST_PUSH(arena, file->arrays, array);
    }
    if (count > 0 && file->arrays.count == 0)
        return error_set(error, STATUS_INVALID,
                         "it is a zip archive with no .npy files in it; unpack it");
    return STATUS_OK;
}

static Status read_member(const StoredRead *read, Error *error) {
    __attribute__((cleanup(close_npz))) NpzFile npz = {0};
    char start[NPY_HEADER_BYTES + 1] = {0};
    StoredArray array = {0};
    TRY(open_archive(&npz, read->path, error));
    TRY(open_member(&npz, read->name, start, &array, error));
    int64_t bytes = stored_read_bytes(read);
    if (array.refusal || (int64_t)npz.status.size - array.raw_offset != bytes ||
        array.raw_offset > NPY_HEADER_BYTES)
        return format_changed(error);
    int64_t early = smaller(bytes, NPY_HEADER_BYTES - array.raw_offset);
    memcpy(read->elements, start + array.raw_offset, (size_t)early);
    TRY(read_bytes(&npz, (char *)read->elements + early, bytes - early, error));
    // The library compares the checksum when it meets the end.
    zip_int64_t more = zip_fread(npz.member, start, 1);
    if (more < 0)
        return explain(zip_file_get_error(npz.member), error);
    return more == 0 ? STATUS_OK : format_damaged(error, "a member is too long");
}

const FormatReader lapipe_format_reader = {LAPIPE_VERSION, scan, read_member,
                                           .is_thread_safe = true};
