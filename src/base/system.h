// What the operating system offers: time, cores, memory and whole reads and writes.
#pragma once

#include "base/error.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

// Seconds on a clock that never goes back.
double system_seconds(void);

// What a container or a batch system allows this process on its node, besides its affinity mask.
// The processes that one launcher started there are taken to share it.
typedef struct ResourceLimits {
    int64_t cores, memory_bytes; // INT64_MAX where there is no limit
    int processes;               // that share them; one at least
} ResourceLimits;

// The lowest limits of the process's control groups, in either version, of their parents, and of
// its Slurm job. `root` is put before /proc and /sys: "" but in tests. What cannot be read is no
// limit.
ResourceLimits resource_limits_read(const char *root);

// The processes that a launcher started on this node, with this one. They share the resource
// limits.
int system_process_count(void);

// The cores that this process may keep busy: those of its affinity mask, or its part of the
// resource limits if that is less, or as many as `ulimit -v` has room for.
int system_core_count(void);

// What the plans of all those processes may fill: the machine's memory, or the resource limits if
// that is less, without a reserve for the program.
int64_t system_memory_bytes(void);

// How much of that reserve may be filled with what only makes reading faster.
int64_t system_cache_bytes(void);

Status system_start_thread(pthread_t *thread, void *(*work)(void *), void *argument, Error *error);

// Holds a mutex from here to the end of the scope.
#define SCOPED_LOCK(mutex)                                                                         \
    __attribute__((cleanup(system_unlock), unused)) pthread_mutex_t *const scoped_lock =           \
        (pthread_mutex_lock(mutex), (mutex))
void system_unlock(pthread_mutex_t *const *mutex);

// So many seconds from now, for pthread_cond_timedwait.
struct timespec system_deadline(clockid_t clock, double seconds);

// Calls `work` once for each item below `count`, on up to system_core_count threads.
void system_parallel_for(int64_t count, void (*work)(void *context, int64_t item), void *context);

// These give false and set errno on failure. A file that ends early gives ENODATA.
bool system_read_at(int file, void *bytes, int64_t length, int64_t offset);
bool system_write_at(int file, const void *bytes, int64_t length, int64_t offset);
bool system_make_folders(const char *path);

// Closes a descriptor unless it is negative. It ignores a failure, and leaves errno as it was.
void system_close(const int *descriptor);

// Marks a variable that is closed in that way when its scope ends.
#define SCOPED_DESCRIPTOR __attribute__((cleanup(system_close)))

// Lengthens a file to `bytes` and reserves them. Where the file system cannot reserve, it only
// looks whether they are free now.
bool system_claim_space(int file, int64_t bytes);

bool system_same_time(struct timespec a, struct timespec b);
int64_t system_nanoseconds(struct timespec time);

// Whether it is another file, or anything about it has changed. The device number does not count,
// since an automounter changes it.
bool system_file_changed(const struct stat *then, const struct stat *now);

// Where a write to `path` would go if that is a symbolic link, even one to nothing. Gives `path`,
// or `resolved`, which has PATH_MAX bytes.
const char *path_follow_links(const char *path, char *resolved);

// The path without links, from the root. Gives `path` if it leads nowhere, or else `resolved`,
// which has PATH_MAX bytes.
const char *path_absolute(const char *path, char *resolved);

// Writes the folder that holds `path` ("." for a bare name) into PATH_MAX bytes.
void path_folder(const char *path, char *folder);

// How the name of a result ends while it is being written.
#define TEMPORARY_SUFFIX ".lapipe-tmp"

// What follows the last slash.
const char *path_name(const char *path);
