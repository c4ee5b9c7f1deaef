#include "io/output/checkpoint_store.h"

#include "base/numbers.h"
#include "base/system.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define INDEX_NAME "lapipe-checkpoint"
#define NEW_INDEX_NAME INDEX_NAME ".new"
#define LOCK_NAME INDEX_NAME ".lock"
#define MAGIC "lapipe checkpoint\n"

typedef struct DataFile {
    int64_t number, bytes, checksum;
    bool is_wanted; // by the index that is being written
} DataFile;

struct CheckpointStore {
    const char *folder;
    bool syncs;
    int folder_descriptor, lock_descriptor;
    DataFile *files; // by number; the first `committed` are those of the index
    int count, committed;
    int64_t next_number;
    struct {
        int file, descriptor; // the latter is -1 until something is appended
    } appending[BLOB_CLASS_COUNT];
};

static Label data_name(int64_t number) {
    return label_format(INDEX_NAME ".%" PRId64, number);
}

static int compare_numbers(const void *left, const void *right) {
    return COMPARE(((const DataFile *)left)->number, ((const DataFile *)right)->number);
}

static DataFile *find_file(const CheckpointStore *store, int64_t number) {
    return store->count == 0 ? NULL
                             : bsearch(&(DataFile){number}, store->files, (size_t)store->count,
                                       sizeof(DataFile), compare_numbers);
}

static Status cannot(const CheckpointStore *store, const char *verb, Error *error) {
    return error_from_errno(error, STATUS_MACHINE, "cannot %s the checkpoint in %s", verb,
                            store->folder);
}

Status checkpoint_store_damaged(const CheckpointStore *store, const char *cause, Error *error) {
    return error_set(error, STATUS_INVALID,
                     "the checkpoint in %s is damaged: %s; remove it to start again", store->folder,
                     cause);
}

static void close_store(void *object) {
    CheckpointStore *store = object;
    checkpoint_store_abandon(store);
    system_close(&store->lock_descriptor);
    system_close(&store->folder_descriptor);
    free(store->files);
}

// Some file systems have no locks, and then nothing can be done about a second run.
static Status lock(CheckpointStore *store, Error *error) {
    if (!system_make_folders(store->folder) ||
        (store->folder_descriptor = open(store->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        faccessat(store->folder_descriptor, ".", W_OK, AT_EACCESS) != 0 ||
        (store->lock_descriptor =
             openat(store->folder_descriptor, LOCK_NAME, O_RDWR | O_CREAT | O_CLOEXEC, 0666)) < 0)
        return cannot(store, "write", error);
    if (flock(store->lock_descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return error_set(error, STATUS_MACHINE, "another run is using the checkpoint in %s",
                         store->folder);
    return STATUS_OK;
}

static Status read_file(const CheckpointStore *store, const char *name, void *bytes, int64_t length,
                        int64_t offset, Error *error) {
    SCOPED_DESCRIPTOR int descriptor = openat(store->folder_descriptor, name, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0 || !system_read_at(descriptor, bytes, length, offset))
        return cannot(store, "read", error);
    return STATUS_OK;
}

static Status read_index(const CheckpointStore *store, Archive *index, Error *error) {
    struct stat file;
    if (fstatat(store->folder_descriptor, INDEX_NAME, &file, 0) != 0)
        return errno == ENOENT ? STATUS_OK : cannot(store, "read", error);
    index->size = file.st_size;
    index->bytes = arena_allocate(index->arena, (size_t)index->size + 1, 1);
    return read_file(store, INDEX_NAME, index->bytes, index->size, 0, error);
}

static void archive_file(Archive *index, DataFile *file) {
    archive_number(index, &file->number);
    archive_number(index, &file->bytes);
    archive_number(index, &file->checksum);
}

// An index is the magic text, the format, the data files, the caller's part and a checksum.
static Status read_header(CheckpointStore *store, Archive *index, Error *error) {
    char magic[sizeof MAGIC] = "";
    int64_t format = 0;
    int64_t checksum = 0;
    archive_bytes(index, magic, sizeof MAGIC - 1);
    archive_number(index, &format);
    if (index->is_damaged || strcmp(magic, MAGIC) != 0)
        return checkpoint_store_damaged(store, INDEX_NAME " is not what lapipe wrote", error);
    if (format != CHECKPOINT_STORE_FORMAT)
        return error_set(error, STATUS_INVALID,
                         "the checkpoint in %s has format %" PRId64
                         ", and this lapipe reads format %d; use a newer one",
                         store->folder, format, CHECKPOINT_STORE_FORMAT);
    Archive end = *index;
    end.at = index->size -= (int64_t)sizeof checksum;
    archive_number(&end, &checksum);
    if (checksum != libdeflate_crc32(0, index->bytes, (size_t)index->size))
        return checkpoint_store_damaged(store, INDEX_NAME " does not match its checksum", error);
    int count = 0;
    archive_count(index, &count);
    store->files = calloc((size_t)count + 1, sizeof(DataFile));
    if (!store->files)
        return error_out_of_memory(error);
    store->count = store->committed = count;
    for (int i = 0; i < count; i++) {
        archive_file(index, &store->files[i]);
        store->next_number = store->files[i].number + 1;
    }
    return STATUS_OK;
}

Status checkpoint_store_open(Arena *arena, const char *folder, bool sync, CheckpointStore **made,
                             Archive *index, Error *error) {
    CheckpointStore *store = *made = arena_defer(arena, sizeof *store, close_store);
    *store = (CheckpointStore){folder, sync, -1, -1, .next_number = 1};
    for (int blob_class = 0; blob_class < BLOB_CLASS_COUNT; blob_class++)
        store->appending[blob_class].descriptor = -1;
    *index = (Archive){arena, .is_reading = true};
    TRY(lock(store, error));
    TRY(read_index(store, index, error));
    return index->bytes ? read_header(store, index, error) : STATUS_OK;
}

Status checkpoint_store_read(const CheckpointStore *store, Blob blob, int64_t offset, void *bytes,
                             int64_t length, Error *error) {
    return read_file(store, data_name(blob.file).chars, bytes, length, blob.offset + offset, error);
}

static Status verify_file(const CheckpointStore *store, const DataFile *file, void *buffer,
                          Error *error) {
    Label cause = data_name(file->number);
    struct stat found = {0};
    if (fstatat(store->folder_descriptor, cause.chars, &found, 0) != 0 && errno != ENOENT)
        return cannot(store, "read", error);
    uint32_t checksum = 0;
    for (int64_t at = 0; found.st_size == file->bytes && at < file->bytes; at += MIB) {
        int64_t length = smaller(MIB, file->bytes - at);
        TRY(checkpoint_store_read(store, (Blob){file->number}, at, buffer, length, error));
        checksum = libdeflate_crc32(checksum, buffer, (size_t)length);
    }
    if (found.st_size == file->bytes && checksum == file->checksum)
        return STATUS_OK;
    label_append(&cause, found.st_nlink == 0 ? " is missing" : " has changed");
    return checkpoint_store_damaged(store, cause.chars, error);
}

Status checkpoint_store_verify(Arena *arena, const CheckpointStore *store, Error *error) {
    void *buffer = arena_allocate(arena, MIB, 1);
    for (int i = 0; i < store->count; i++)
        TRY(verify_file(store, &store->files[i], buffer, error));
    return STATUS_OK;
}

static int64_t page_offset(Blob blob) {
    return blob.offset % sysconf(_SC_PAGESIZE);
}

Status checkpoint_store_map(const CheckpointStore *store, Blob blob, const char **bytes,
                            Error *error) {
    SCOPED_DESCRIPTOR int descriptor =
        openat(store->folder_descriptor, data_name(blob.file).chars, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return cannot(store, "read", error);
    const char *mapped = mmap(NULL, (size_t)(page_offset(blob) + blob.bytes), PROT_READ,
                              MAP_PRIVATE, descriptor, blob.offset - page_offset(blob));
    *bytes = mapped == MAP_FAILED ? NULL : mapped + page_offset(blob);
    return *bytes ? STATUS_OK : cannot(store, "read", error);
}

void checkpoint_store_unmap(Blob blob, const char *bytes) {
    munmap((char *)bytes - page_offset(blob), (size_t)(page_offset(blob) + blob.bytes));
}

static int create(const CheckpointStore *store, const char *name) {
    return openat(store->folder_descriptor, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
}

static Status begin_file(CheckpointStore *store, BlobClass blob_class, Error *error) {
    DataFile *files = realloc(store->files, ((size_t)store->count + 1) * sizeof *files);
    if (!files)
        return error_out_of_memory(error);
    store->files = files;
    store->appending[blob_class].descriptor = create(store, data_name(store->next_number).chars);
    if (store->appending[blob_class].descriptor < 0)
        return cannot(store, "write", error);
    store->appending[blob_class].file = store->count;
    files[store->count++] = (DataFile){store->next_number++};
    return STATUS_OK;
}

Status checkpoint_store_append(CheckpointStore *store, BlobClass blob_class, Blob *blob,
                               const void *bytes, int64_t length, Error *error) {
    if (store->appending[blob_class].descriptor < 0)
        TRY(begin_file(store, blob_class, error));
    DataFile *file = &store->files[store->appending[blob_class].file];
    if (!system_write_at(store->appending[blob_class].descriptor, bytes, length, file->bytes))
        return cannot(store, "write", error);
    *blob = (Blob){file->number, file->bytes - blob->bytes, blob->bytes + length};
    file->bytes += length;
    file->checksum = libdeflate_crc32((uint32_t)file->checksum, bytes, (size_t)length);
    return STATUS_OK;
}

void checkpoint_store_archive_blob(CheckpointStore *store, Archive *index, Blob *blob) {
    archive_number(index, &blob->file);
    archive_number(index, &blob->offset);
    archive_number(index, &blob->bytes);
    DataFile *file = find_file(store, blob->file);
    if (file && !index->is_reading)
        file->is_wanted = true;
    index->is_damaged |= blob->bytes != 0 && (!file || blob->bytes < 0 || blob->offset < 0 ||
                                              blob->bytes > file->bytes - blob->offset);
}

// NFS reports a failed write as late as the close.
static Status finish_file(const CheckpointStore *store, int *descriptor, Error *error) {
    if (*descriptor < 0)
        return STATUS_OK;
    Status status =
        store->syncs && fsync(*descriptor) != 0 ? cannot(store, "write", error) : STATUS_OK;
    if (close(*descriptor) != 0 && status == STATUS_OK)
        status = cannot(store, "write", error);
    *descriptor = -1;
    return status;
}

static Status sync_folder(const CheckpointStore *store, Error *error) {
    return !store->syncs || fsync(store->folder_descriptor) == 0 || errno == EINVAL
               ? STATUS_OK
               : cannot(store, "write", error);
}

static Status write_index(CheckpointStore *store, Archive *body, Error *error) {
    Archive index = {body->arena};
    int wanted = 0;
    for (int i = 0; i < store->count; i++)
        wanted += store->files[i].is_wanted;
    archive_bytes(&index, MAGIC, sizeof MAGIC - 1);
    archive_number(&index, &(int64_t){CHECKPOINT_STORE_FORMAT});
    archive_count(&index, &wanted);
    for (int i = 0; i < store->count; i++)
        if (store->files[i].is_wanted)
            archive_file(&index, &store->files[i]);
    archive_bytes(&index, body->bytes, body->at);
    archive_number(&index, &(int64_t){libdeflate_crc32(0, index.bytes, (size_t)index.at)});
    int descriptor = create(store, NEW_INDEX_NAME);
    if (descriptor >= 0 && system_write_at(descriptor, index.bytes, index.at, 0))
        return finish_file(store, &descriptor, error);
    system_close(&descriptor);
    return cannot(store, "write", error);
}

// Removes the data files that the index does not list, such as those of killed runs. One that
// cannot be removed costs only space.
static void remove_unlisted(const CheckpointStore *store) {
    DIR *folder = opendir(store->folder);
    for (const struct dirent *entry = NULL; folder && (entry = readdir(folder));) {
        const char *dot = strrchr(entry->d_name, '.');
        int64_t number = dot ? strtoll(dot + 1, NULL, 10) : 0;
        if (strcmp(entry->d_name, data_name(number).chars) == 0 && !find_file(store, number))
            (void)unlinkat(store->folder_descriptor, entry->d_name, 0);
    }
    if (folder)
        closedir(folder);
}

Status checkpoint_store_commit(CheckpointStore *store, Archive *index, Error *error) {
    if (index->is_damaged)
        return error_set(error, STATUS_MACHINE,
                         "internal error: a checkpoint names data that are gone");
    for (int blob_class = 0; blob_class < BLOB_CLASS_COUNT; blob_class++)
        TRY(finish_file(store, &store->appending[blob_class].descriptor, error));
    TRY(write_index(store, index, error));
    TRY(sync_folder(store, error));
    if (renameat(store->folder_descriptor, NEW_INDEX_NAME, store->folder_descriptor, INDEX_NAME))
        return cannot(store, "write", error);
    // Until the new name is on the disk, either index may be the one that a crash leaves.
    store->committed = store->count;
    TRY(sync_folder(store, error));
    store->count = 0;
    for (int i = 0; i < store->committed; i++) {
        DataFile file = store->files[i];
        if (file.is_wanted)
            store->files[store->count++] = (DataFile){file.number, file.bytes, file.checksum};
    }
    store->committed = store->count;
    remove_unlisted(store);
    return STATUS_OK;
}

void checkpoint_store_abandon(CheckpointStore *store) {
    for (int blob_class = 0; blob_class < BLOB_CLASS_COUNT; blob_class++) {
        system_close(&store->appending[blob_class].descriptor);
        store->appending[blob_class].descriptor = -1;
    }
    for (; store->count > store->committed; store->count--)
        (void)unlinkat(store->folder_descriptor,
                       data_name(store->files[store->count - 1].number).chars, 0);
    for (int i = 0; i < store->count; i++)
        store->files[i].is_wanted = false;
}

Status checkpoint_store_remove(CheckpointStore *store, Error *error) {
    if (unlinkat(store->folder_descriptor, INDEX_NAME, 0) != 0 && errno != ENOENT)
        return cannot(store, "remove", error);
    store->count = store->committed = 0;
    remove_unlisted(store);
    (void)unlinkat(store->folder_descriptor, NEW_INDEX_NAME, 0);
    (void)unlinkat(store->folder_descriptor, LOCK_NAME, 0);
    return STATUS_OK;
}
