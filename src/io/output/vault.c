#include "io/output/vault.h"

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

struct Vault {
    const char *folder;
    bool syncs;
    int folder_descriptor, lock_descriptor;
    DataFile *files; // by number; the first `committed` are those of the index
    int count, committed;
    int64_t next_number;
    struct {
        int file, descriptor; // the latter is -1 until something is appended
    } shelves[SHELF_COUNT];
};

static Label data_name(int64_t number) {
    Label name = {0};
    label_append(&name, INDEX_NAME ".%" PRId64, number);
    return name;
}

static int compare_numbers(const void *left, const void *right) {
    return COMPARE(((const DataFile *)left)->number, ((const DataFile *)right)->number);
}

static DataFile *find_file(const Vault *vault, int64_t number) {
    return vault->count == 0 ? NULL
                             : bsearch(&(DataFile){number}, vault->files, (size_t)vault->count,
                                       sizeof(DataFile), compare_numbers);
}

static Status cannot(const Vault *vault, const char *verb, Error *error) {
    return error_from_errno(error, STATUS_MACHINE, "cannot %s the checkpoint in %s", verb,
                            vault->folder);
}

Status vault_damaged(const Vault *vault, const char *cause, Error *error) {
    return error_set(error, STATUS_INVALID,
                     "the checkpoint in %s is damaged: %s; remove it to start again", vault->folder,
                     cause);
}

static void close_vault(void *object) {
    Vault *vault = object;
    vault_abandon(vault);
    if (vault->lock_descriptor >= 0)
        close(vault->lock_descriptor);
    if (vault->folder_descriptor >= 0)
        close(vault->folder_descriptor);
    free(vault->files);
}

// Some file systems have no locks, and then nothing can be done about a second run.
static Status lock(Vault *vault, Error *error) {
    if (!system_make_folders(vault->folder) ||
        (vault->folder_descriptor = open(vault->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        faccessat(vault->folder_descriptor, ".", W_OK, AT_EACCESS) != 0 ||
        (vault->lock_descriptor =
             openat(vault->folder_descriptor, LOCK_NAME, O_RDWR | O_CREAT | O_CLOEXEC, 0666)) < 0)
        return cannot(vault, "write", error);
    if (flock(vault->lock_descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return error_set(error, STATUS_MACHINE, "another run is using the checkpoint in %s",
                         vault->folder);
    return STATUS_OK;
}

static Status read_index(const Vault *vault, Archive *index, Error *error) {
    struct stat file;
    if (fstatat(vault->folder_descriptor, INDEX_NAME, &file, 0) != 0)
        return errno == ENOENT ? STATUS_OK : cannot(vault, "read", error);
    index->size = file.st_size;
    index->bytes = arena_allocate(index->arena, (size_t)index->size + 1, 1);
    int descriptor = openat(vault->folder_descriptor, INDEX_NAME, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return cannot(vault, "read", error);
    Status status = system_read_at(descriptor, index->bytes, index->size, 0)
                        ? STATUS_OK
                        : cannot(vault, "read", error);
    close(descriptor);
    return status;
}

static void archive_file(Archive *index, DataFile *file) {
    archive_number(index, &file->number);
    archive_number(index, &file->bytes);
    archive_number(index, &file->checksum);
}

// An index is the magic text, the format, the data files, the caller's part and a checksum.
static Status read_header(Vault *vault, Archive *index, Error *error) {
    char magic[sizeof MAGIC] = "";
    int64_t format = 0;
    int64_t checksum = 0;
    archive_bytes(index, magic, sizeof MAGIC - 1);
    archive_number(index, &format);
    if (index->is_damaged || strcmp(magic, MAGIC) != 0)
        return vault_damaged(vault, INDEX_NAME " is not what lapipe wrote", error);
    if (format != VAULT_FORMAT)
        return error_set(error, STATUS_INVALID,
                         "the checkpoint in %s has format %" PRId64
                         ", and this lapipe reads format %d; use a newer one",
                         vault->folder, format, VAULT_FORMAT);
    Archive end = *index;
    end.at = index->size -= (int64_t)sizeof checksum;
    archive_number(&end, &checksum);
    if (checksum != libdeflate_crc32(0, index->bytes, (size_t)index->size))
        return vault_damaged(vault, INDEX_NAME " does not match its checksum", error);
    int count = 0;
    archive_count(index, &count);
    vault->files = calloc((size_t)count + 1, sizeof(DataFile));
    if (!vault->files)
        return error_out_of_memory(error);
    vault->count = vault->committed = count;
    for (int i = 0; i < count; i++) {
        archive_file(index, &vault->files[i]);
        vault->next_number = vault->files[i].number + 1;
    }
    return STATUS_OK;
}

Status vault_open(Arena *arena, const char *folder, bool sync, Vault **made, Archive *index,
                  Error *error) {
    Vault *vault = *made = arena_defer(arena, sizeof *vault, close_vault);
    *vault = (Vault){folder, sync, -1, -1, .next_number = 1};
    for (int shelf = 0; shelf < SHELF_COUNT; shelf++)
        vault->shelves[shelf].descriptor = -1;
    *index = (Archive){arena, .is_reading = true};
    TRY(lock(vault, error));
    TRY(read_index(vault, index, error));
    return index->bytes ? read_header(vault, index, error) : STATUS_OK;
}

static Status open_data(const Vault *vault, int64_t number, int *descriptor, Error *error) {
    *descriptor = openat(vault->folder_descriptor, data_name(number).chars, O_RDONLY | O_CLOEXEC);
    return *descriptor >= 0 ? STATUS_OK : cannot(vault, "read", error);
}

Status vault_read(const Vault *vault, Blob blob, int64_t offset, void *bytes, int64_t length,
                  Error *error) {
    int descriptor = -1;
    TRY(open_data(vault, blob.file, &descriptor, error));
    Status status = system_read_at(descriptor, bytes, length, blob.offset + offset)
                        ? STATUS_OK
                        : cannot(vault, "read", error);
    close(descriptor);
    return status;
}

static Status verify_file(const Vault *vault, const DataFile *file, void *buffer, Error *error) {
    Label cause = data_name(file->number);
    struct stat found = {0};
    if (fstatat(vault->folder_descriptor, cause.chars, &found, 0) != 0 && errno != ENOENT)
        return cannot(vault, "read", error);
    uint32_t checksum = 0;
    for (int64_t at = 0; found.st_size == file->bytes && at < file->bytes; at += MIB) {
        int64_t length = smaller(MIB, file->bytes - at);
        TRY(vault_read(vault, (Blob){file->number}, at, buffer, length, error));
        checksum = libdeflate_crc32(checksum, buffer, (size_t)length);
    }
    if (found.st_size == file->bytes && checksum == file->checksum)
        return STATUS_OK;
    label_append(&cause, found.st_nlink == 0 ? " is missing" : " has changed");
    return vault_damaged(vault, cause.chars, error);
}

Status vault_verify(const Vault *vault, Error *error) {
    void *buffer = malloc(MIB);
    Status status = buffer ? STATUS_OK : error_out_of_memory(error);
    for (int i = 0; status == STATUS_OK && i < vault->count; i++)
        status = verify_file(vault, &vault->files[i], buffer, error);
    free(buffer);
    return status;
}

static int64_t page_offset(Blob blob) {
    return blob.offset % sysconf(_SC_PAGESIZE);
}

Status vault_map(const Vault *vault, Blob blob, const char **bytes, Error *error) {
    int descriptor = -1;
    TRY(open_data(vault, blob.file, &descriptor, error));
    const char *mapped = mmap(NULL, (size_t)(page_offset(blob) + blob.bytes), PROT_READ,
                              MAP_PRIVATE, descriptor, blob.offset - page_offset(blob));
    Status status = mapped == MAP_FAILED ? cannot(vault, "read", error) : STATUS_OK;
    *bytes = mapped == MAP_FAILED ? NULL : mapped + page_offset(blob);
    close(descriptor);
    return status;
}

void vault_unmap(Blob blob, const char *bytes) {
    munmap((char *)bytes - page_offset(blob), (size_t)(page_offset(blob) + blob.bytes));
}

static int create(const Vault *vault, const char *name) {
    return openat(vault->folder_descriptor, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
}

static Status begin_file(Vault *vault, Shelf shelf, Error *error) {
    DataFile *files = realloc(vault->files, ((size_t)vault->count + 1) * sizeof *files);
    if (!files)
        return error_out_of_memory(error);
    vault->files = files;
    vault->shelves[shelf].descriptor = create(vault, data_name(vault->next_number).chars);
    if (vault->shelves[shelf].descriptor < 0)
        return cannot(vault, "write", error);
    vault->shelves[shelf].file = vault->count;
    files[vault->count++] = (DataFile){vault->next_number++};
    return STATUS_OK;
}

Status vault_append(Vault *vault, Shelf shelf, Blob *blob, const void *bytes, int64_t length,
                    Error *error) {
    if (vault->shelves[shelf].descriptor < 0)
        TRY(begin_file(vault, shelf, error));
    DataFile *file = &vault->files[vault->shelves[shelf].file];
    if (!system_write_at(vault->shelves[shelf].descriptor, bytes, length, file->bytes))
        return cannot(vault, "write", error);
    *blob = (Blob){file->number, file->bytes - blob->bytes, blob->bytes + length};
    file->bytes += length;
    file->checksum = libdeflate_crc32((uint32_t)file->checksum, bytes, (size_t)length);
    return STATUS_OK;
}

void vault_archive_blob(Vault *vault, Archive *index, Blob *blob) {
    archive_number(index, &blob->file);
    archive_number(index, &blob->offset);
    archive_number(index, &blob->bytes);
    DataFile *file = find_file(vault, blob->file);
    if (file && !index->is_reading)
        file->is_wanted = true;
    index->is_damaged |= blob->bytes != 0 && (!file || blob->bytes < 0 || blob->offset < 0 ||
                                              blob->bytes > file->bytes - blob->offset);
}

// NFS reports a failed write as late as the close.
static Status finish_file(const Vault *vault, int *descriptor, Error *error) {
    if (*descriptor < 0)
        return STATUS_OK;
    Status status =
        vault->syncs && fsync(*descriptor) != 0 ? cannot(vault, "write", error) : STATUS_OK;
    if (close(*descriptor) != 0 && status == STATUS_OK)
        status = cannot(vault, "write", error);
    *descriptor = -1;
    return status;
}

static Status sync_folder(const Vault *vault, Error *error) {
    return !vault->syncs || fsync(vault->folder_descriptor) == 0 || errno == EINVAL
               ? STATUS_OK
               : cannot(vault, "write", error);
}

static Status write_index(Vault *vault, Archive *body, Error *error) {
    Archive index = {body->arena};
    int wanted = 0;
    for (int i = 0; i < vault->count; i++)
        wanted += vault->files[i].is_wanted;
    archive_bytes(&index, MAGIC, sizeof MAGIC - 1);
    archive_number(&index, &(int64_t){VAULT_FORMAT});
    archive_count(&index, &wanted);
    for (int i = 0; i < vault->count; i++)
        if (vault->files[i].is_wanted)
            archive_file(&index, &vault->files[i]);
    archive_bytes(&index, body->bytes, body->at);
    archive_number(&index, &(int64_t){libdeflate_crc32(0, index.bytes, (size_t)index.at)});
    int descriptor = create(vault, NEW_INDEX_NAME);
    if (descriptor >= 0 && system_write_at(descriptor, index.bytes, index.at, 0))
        return finish_file(vault, &descriptor, error);
    Status status = cannot(vault, "write", error);
    if (descriptor >= 0)
        close(descriptor);
    return status;
}

// Those of killed runs too. One that cannot be removed costs only space.
static void remove_unlisted(const Vault *vault) {
    DIR *folder = opendir(vault->folder);
    for (const struct dirent *entry = NULL; folder && (entry = readdir(folder));) {
        const char *dot = strrchr(entry->d_name, '.');
        int64_t number = dot ? strtoll(dot + 1, NULL, 10) : 0;
        if (strcmp(entry->d_name, data_name(number).chars) == 0 && !find_file(vault, number))
            (void)unlinkat(vault->folder_descriptor, entry->d_name, 0);
    }
    if (folder)
        closedir(folder);
}

Status vault_commit(Vault *vault, Archive *index, Error *error) {
    if (index->is_damaged)
        return error_set(error, STATUS_MACHINE,
                         "internal error: a checkpoint names data that are gone");
    for (int shelf = 0; shelf < SHELF_COUNT; shelf++)
        TRY(finish_file(vault, &vault->shelves[shelf].descriptor, error));
    TRY(write_index(vault, index, error));
    TRY(sync_folder(vault, error));
    if (renameat(vault->folder_descriptor, NEW_INDEX_NAME, vault->folder_descriptor, INDEX_NAME))
        return cannot(vault, "write", error);
    // Until the new name is on the disk, either index may be the one that a crash leaves.
    vault->committed = vault->count;
    TRY(sync_folder(vault, error));
    vault->count = 0;
    for (int i = 0; i < vault->committed; i++) {
        DataFile file = vault->files[i];
        if (file.is_wanted)
            vault->files[vault->count++] = (DataFile){file.number, file.bytes, file.checksum};
    }
    vault->committed = vault->count;
    remove_unlisted(vault);
    return STATUS_OK;
}

void vault_abandon(Vault *vault) {
    for (int shelf = 0; shelf < SHELF_COUNT; shelf++) {
        if (vault->shelves[shelf].descriptor >= 0)
            close(vault->shelves[shelf].descriptor);
        vault->shelves[shelf].descriptor = -1;
    }
    for (; vault->count > vault->committed; vault->count--)
        (void)unlinkat(vault->folder_descriptor,
                       data_name(vault->files[vault->count - 1].number).chars, 0);
    for (int i = 0; i < vault->count; i++)
        vault->files[i].is_wanted = false;
}

Status vault_remove(Vault *vault, Error *error) {
    if (unlinkat(vault->folder_descriptor, INDEX_NAME, 0) != 0 && errno != ENOENT)
        return cannot(vault, "remove", error);
    vault->count = vault->committed = 0;
    remove_unlisted(vault);
    (void)unlinkat(vault->folder_descriptor, NEW_INDEX_NAME, 0);
    (void)unlinkat(vault->folder_descriptor, LOCK_NAME, 0);
    return STATUS_OK;
}
