#include "io/output/temporary.h"

#include "base/hash.h"
#include "base/system.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { NOTICE_AFTER_SECONDS = 3600, FIELD_DIGITS = 16 };

// The parts of a signature, each a dot and a number in hexadecimal. 0 stands for unknown.
enum {
    FIELD_HOST, // a digest of its name and its machine-id
    FIELD_BOOT,
    FIELD_SPACE, // the namespace within which the process has its number
    FIELD_PROCESS,
    FIELD_NONCE,
    FIELD_COUNT
};

typedef struct Signature {
    uint64_t fields[FIELD_COUNT];
} Signature;

// Empty if it cannot be read.
static Label start_of_file(const char *path) {
    Label text = {0};
    SCOPED_DESCRIPTOR int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    return descriptor >= 0 && read(descriptor, text.chars, sizeof text.chars - 1) >= 0 ? text
                                                                                       : (Label){0};
}

static uint64_t digest(uint64_t start, Label text) {
    return start != 0 && text.chars[0] ? hash_string(start, text.chars) : 0;
}

static Signature own_signature(void) {
    Label host = {0};
    Label space = {0};
    if (gethostname(host.chars, sizeof host.chars - 1) != 0)
        host = (Label){0};
    if (readlink("/proc/self/ns/pid", space.chars, sizeof space.chars - 1) < 0)
        space = (Label){0};
    return (Signature){{
        [FIELD_HOST] = digest(digest(HASH_START, host), start_of_file("/etc/machine-id")),
        [FIELD_BOOT] = digest(HASH_START, start_of_file("/proc/sys/kernel/random/boot_id")),
        [FIELD_SPACE] = digest(HASH_START, space),
        [FIELD_PROCESS] = (uint64_t)getpid(),
        [FIELD_NONCE] = digest(HASH_START, label_format("%.9f", system_seconds())),
    }};
}

Label stale_files_signature(void) {
    Signature own = own_signature();
    Label text = {0};
    for (int i = 0; i < FIELD_COUNT; i++)
        label_append(&text, ".%0*" PRIx64, FIELD_DIGITS, own.fields[i]);
    label_append(&text, TEMPORARY_SUFFIX);
    return text;
}

// Gives the length of the result's name within `name`, or 0 if that is no temporary file's.
static size_t read_signature(const char *name, Signature *signature) {
    size_t length = strlen(name);
    size_t tail = (size_t)FIELD_COUNT * (1 + FIELD_DIGITS) + strlen(TEMPORARY_SUFFIX);
    if (name[0] != '.' || length <= 1 + tail)
        return 0;
    const char *at = name + length - tail;
    for (int i = 0; i < FIELD_COUNT; i++, at += 1 + FIELD_DIGITS) {
        if (at[0] != '.' || strspn(at + 1, "0123456789abcdef") != FIELD_DIGITS)
            return 0;
        signature->fields[i] = strtoull(at + 1, NULL, 16);
    }
    return strcmp(at, TEMPORARY_SUFFIX) == 0 ? length - tail - 1 : 0;
}

// If the process id has been reused, the file stays until that process has ended too.
static bool has_ended(uint64_t process) {
    if (process == 0 || process > INT_MAX)
        return false;
    if (kill((pid_t)process, 0) != 0)
        return errno == ESRCH;
    // A killed process stays until its parent asks for it, which in a container may be never.
    Label path = label_format("/proc/%d/stat", (int)process);
    Label status = start_of_file(path.chars);
    const char *after_name = strrchr(status.chars, ')');
    return after_name && strncmp(after_name, ") Z ", 4) == 0;
}

static bool agree(const Signature *a, const Signature *b, int field) {
    return a->fields[field] != 0 && a->fields[field] == b->fields[field];
}

// The time is a safeguard against machines that are clones of each other, name and all.
static bool predates_boot(const Signature *maker, const Signature *own, const struct stat *file) {
    struct timespec up;
    return agree(maker, own, FIELD_HOST) && !agree(maker, own, FIELD_BOOT) &&
           clock_gettime(CLOCK_BOOTTIME, &up) == 0 && file->st_mtime < time(NULL) - up.tv_sec;
}

typedef struct FolderScan {
    const char *folder, *result_name;
    const ReplacePolicy *policy;
    Signature own;
    Error notice;
} FolderScan;

static void clear_entry(FolderScan *scan, const char *name) {
    Signature maker;
    size_t length = read_signature(name, &maker);
    char path[PATH_MAX];
    struct stat file;
    if (length == 0 || snprintf(path, PATH_MAX, "%s/%s", scan->folder, name) >= PATH_MAX ||
        lstat(path, &file) != 0 || !S_ISREG(file.st_mode) ||
        replacement_check_not_read(path, scan->policy, &(Error){0}) != STATUS_OK)
        return;
    const Signature *own = &scan->own;
    bool is_near = agree(&maker, own, FIELD_BOOT) && agree(&maker, own, FIELD_SPACE);
    if (is_near ? has_ended(maker.fields[FIELD_PROCESS]) : predates_boot(&maker, own, &file))
        (void)unlink(path); // it may be another user's, or another run may have been quicker
    else if (!is_near && file.st_mtime < time(NULL) - NOTICE_AFTER_SECONDS &&
             length == strnlen(scan->result_name, TEMPORARY_NAME_BYTES) &&
             strncmp(name + 1, scan->result_name, length) == 0)
        error_format(&scan->notice,
                     "%s (%s) is from a run on another host or in another container; delete it if "
                     "that run has ended",
                     path, bytes_text((double)file.st_size).chars);
}

Error stale_files_clear(const char *path, const ReplacePolicy *policy) {
    char resolved[PATH_MAX];
    char folder[PATH_MAX];
    const char *target = path_follow_links(path, resolved);
    path_folder(target, folder);
    // A folder that cannot be listed may still take a result.
    DIR *listing = opendir(folder);
    if (!listing)
        return (Error){""};
    FolderScan scan = {folder, path_name(target), policy, own_signature()};
    for (const struct dirent *entry = NULL; (entry = readdir(listing));)
        clear_entry(&scan, entry->d_name);
    closedir(listing);
    return scan.notice;
}
