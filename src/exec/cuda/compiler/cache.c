#include "exec/cuda/compiler/cache.h"

#include "base/hash.h"
#include "base/system.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

// An entry is the binary, the key, and the checksum of the binary.
typedef uint64_t Checksum;

static bool entry_path(const char *key, char *path) {
    static const char *const places[][2] = {
        {"LAPIPE_CACHE", ""}, {"XDG_CACHE_HOME", "/lapipe"}, {"HOME", "/.cache/lapipe"}};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const char *folder = getenv(places[i][0]);
        if (folder && *folder)
            return snprintf(path, PATH_MAX, "%s%s/%016" PRIx64 ".kernel", folder, places[i][1],
                            hash_string(HASH_START, key)) < PATH_MAX;
    }
    return false;
}

static bool read_entry(int file, const char *key, Binary *binary) {
    size_t key_size = strlen(key) + 1;
    struct stat status;
    if (fstat(file, &status) != 0 || (size_t)status.st_size <= key_size + sizeof(Checksum))
        return false;
    size_t size = (size_t)status.st_size - key_size - sizeof(Checksum);
    char *bytes = malloc((size_t)status.st_size);
    if (bytes && system_read_at(file, bytes, status.st_size, 0) &&
        memcmp(bytes + size, key, key_size) == 0 &&
        memcmp(bytes + size + key_size, &(Checksum){hash_bytes(HASH_START, bytes, size)},
               sizeof(Checksum)) == 0) {
        *binary = (Binary){bytes, size};
        return true;
    }
    free(bytes);
    return false;
}

bool cache_fetch(const char *key, Binary *binary) {
    char path[PATH_MAX];
    int file = entry_path(key, path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return false;
    bool found = read_entry(file, key, binary);
    close(file);
    return found;
}

void cache_store(const char *key, const Binary *binary) {
    char path[PATH_MAX];
    char temporary[PATH_MAX];
    if (!entry_path(key, path))
        return;
    path_folder(path, temporary);
    if (!system_make_folders(temporary) ||
        snprintf(temporary, sizeof temporary, "%s.XXXXXX", path) >= PATH_MAX)
        return;
    int file = mkostemp(temporary, O_CLOEXEC);
    if (file < 0)
        return;
    int64_t size = (int64_t)binary->size;
    int64_t key_size = (int64_t)strlen(key) + 1;
    Checksum checksum = hash_bytes(HASH_START, binary->bytes, binary->size);
    bool written = system_write_at(file, binary->bytes, size, 0) &&
                   system_write_at(file, key, key_size, size) &&
                   system_write_at(file, &checksum, sizeof checksum, size + key_size);
    if (close(file) != 0 || !written || rename(temporary, path) != 0)
        unlink(temporary);
}
