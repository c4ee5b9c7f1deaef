#include "base/system.h"

#include "base/numbers.h"
#include "base/rlimits.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

enum { MAX_THREADS = 256, MAX_LINKS = 40, MAX_CORES = 8192 };

// What no plan counts: the code and the libraries' buffers, and what grows with the job, such as
// page tables and decoded tiles. A plan that filled a control group would be killed.
#define PROGRAM_BYTES (128 * MIB)
enum { RESERVED_SHARE = 16, CACHE_SHARE = 32 };

// A busy core maps about 150 MiB, most of it OpenBLAS's buffer. So under `ulimit -v` the threads
// take less than a third of the limit.
#define LIMIT_BYTES_PER_CORE (512 * MIB)

double system_seconds(void) {
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static ResourceLimits own_resource_limits;

static void read_resource_limits(void) {
    own_resource_limits = resource_limits_read("");
}

static ResourceLimits resource_limits(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_resource_limits);
    return own_resource_limits;
}

int system_process_count(void) {
    return resource_limits().processes;
}

int system_core_count(void) {
    cpu_set_t mask[MAX_CORES / CPU_SETSIZE];
    int64_t cores = sched_getaffinity(0, sizeof mask, mask) == 0 ? CPU_COUNT_S(sizeof mask, mask)
                                                                 : sysconf(_SC_NPROCESSORS_ONLN);
    cores = smaller(cores, rlimits_bytes() / LIMIT_BYTES_PER_CORE);
    return (int)larger(1, smaller(cores, resource_limits().cores / resource_limits().processes));
}

int64_t system_memory_bytes(void) {
    int64_t bytes = smaller((int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                            resource_limits().memory_bytes);
    return bytes -
           smaller(bytes / 2, bytes / RESERVED_SHARE + resource_limits().processes * PROGRAM_BYTES);
}

int64_t system_cache_bytes(void) {
    return smaller(system_memory_bytes(), rlimits_bytes()) / CACHE_SHARE;
}

Status system_start_thread(pthread_t *thread, void *(*work)(void *), void *argument, Error *error) {
    errno = pthread_create(thread, NULL, work, argument);
    return errno == 0 ? STATUS_OK
                      : error_from_errno(error, STATUS_MACHINE, "cannot start a thread");
}

void system_unlock(pthread_mutex_t *const *mutex) {
    pthread_mutex_unlock(*mutex);
}

struct timespec system_deadline(clockid_t clock, double seconds) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    int64_t nanoseconds = now.tv_nsec + (int64_t)(seconds * 1e9);
    return (struct timespec){now.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
}

typedef struct ParallelLoop {
    atomic_int_least64_t next;
    int64_t count;
    void (*work)(void *context, int64_t item);
    void *context;
} ParallelLoop;

static void *take_items(void *argument) {
    ParallelLoop *loop = argument;
    for (int64_t item = loop->next++; item < loop->count; item = loop->next++)
        loop->work(loop->context, item);
    return NULL;
}

void system_parallel_for(int64_t count, void (*work)(void *context, int64_t item), void *context) {
    ParallelLoop loop = {.count = count, .work = work, .context = context};
    pthread_t helpers[MAX_THREADS];
    int64_t wanted = count > 1 ? smaller(smaller(count, system_core_count()), MAX_THREADS) - 1 : 0;
    int started = 0;
    // If a thread cannot start, the others take its items.
    while (started < wanted && pthread_create(&helpers[started], NULL, take_items, &loop) == 0)
        started++;
    take_items(&loop);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
}

// Accounts for one pread or pwrite; false if the transfer has failed.
static bool advance(ssize_t moved, int64_t *done) {
    if (moved == 0)
        errno = ENODATA;
    *done += larger(moved, 0);
    return moved > 0 || errno == EINTR;
}

bool system_read_at(int file, void *bytes, int64_t length, int64_t offset) {
    for (int64_t done = 0; done < length;)
        if (!advance(pread(file, (char *)bytes + done, (size_t)(length - done), offset + done),
                     &done))
            return false;
    return true;
}

bool system_write_at(int file, const void *bytes, int64_t length, int64_t offset) {
    for (int64_t done = 0; done < length;)
        if (!advance(
                pwrite(file, (const char *)bytes + done, (size_t)(length - done), offset + done),
                &done))
            return false;
    return true;
}

void system_close(const int *descriptor) {
    int cause = errno;
    if (*descriptor >= 0)
        close(*descriptor);
    errno = cause;
}

bool system_make_folders(const char *path) {
    char partial[PATH_MAX];
    if (snprintf(partial, sizeof partial, "%s/", path) >= (int)sizeof partial) {
        errno = ENAMETOOLONG;
        return false;
    }
    for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (access(partial, F_OK) != 0 && mkdir(partial, 0777) != 0 && errno != EEXIST)
            return false;
        *slash = '/';
    }
    return true;
}

bool system_claim_space(int file, int64_t bytes) {
    int claimed = 0;
    do
        claimed = fallocate(file, 0, 0, bytes);
    while (claimed != 0 && errno == EINTR);
    if (claimed == 0 || (errno != EOPNOTSUPP && errno != ENOSYS))
        return claimed == 0;
    // Some file systems give their size as 0, which says nothing.
    struct statvfs disk;
    if (fstatvfs(file, &disk) == 0 && disk.f_blocks > 0 &&
        (double)disk.f_bavail * (double)disk.f_frsize < (double)bytes) {
        errno = ENOSPC;
        return false;
    }
    return ftruncate(file, bytes) == 0;
}

bool system_same_time(struct timespec a, struct timespec b) {
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

int64_t system_nanoseconds(struct timespec time) {
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

bool system_file_changed(const struct stat *then, const struct stat *now) {
    return now->st_ino != then->st_ino || now->st_size != then->st_size ||
           !system_same_time(now->st_mtim, then->st_mtim) ||
           !system_same_time(now->st_ctim, then->st_ctim);
}

const char *path_follow_links(const char *path, char *resolved) {
    for (int links = 0; links < MAX_LINKS; links++) {
        char target[PATH_MAX] = "";
        if (readlink(path, target, sizeof target - 1) < 0)
            break;
        size_t kept = target[0] == '/' ? 0 : (size_t)(path_name(path) - path);
        if (kept + strlen(target) >= PATH_MAX)
            break;
        memmove(resolved, path, kept);
        memcpy(resolved + kept, target, strlen(target) + 1);
        path = resolved;
    }
    return path;
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_absolute(const char *path, char *resolved) {
    return realpath(path, resolved) ? resolved : path;
}

void path_folder(const char *path, char *folder) {
    int length = (int)(path_name(path) - path);
    if (length == 0)
        snprintf(folder, PATH_MAX, ".");
    else
        snprintf(folder, PATH_MAX, "%.*s", length > 1 ? length - 1 : 1, path);
}
