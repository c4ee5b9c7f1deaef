// A file written under a hidden name beside its final one. A process has one at a time.
#pragma once

#include "io/output/replacement.h"

#include <limits.h>

// All zeros is a temporary that does not exist.
typedef struct Temporary {
    char path[PATH_MAX];
    int descriptor;
    bool exists;
} Temporary;

// Makes any missing folders. The file is registered with io/exit_cleanup.h.
Status temporary_create(Temporary *temporary, const char *final_path, Error *error);

// The policy is checked last of all, and again if the file that it judged has changed. NULL
// replaces nothing. After a refusal the file may be committed to another path. With `sync`, the
// data and then the new name are on the disk when it returns.
Status temporary_commit(Temporary *temporary, const char *final_path, ReplacePolicy *policy,
                        bool sync, Error *error);

void temporary_discard(Temporary *temporary);

// stale_files.c: the temporary files that killed runs have left. Locks cannot tell those from the
// files of live runs, since a shared file system may have none, or keep them to each host. So the
// name of a temporary file says which process made it, and it is removed only once that is known to
// be gone.

// So much of the result's name is part of that of its temporary file.
enum { TEMPORARY_NAME_BYTES = 150 };

// What follows the result's name in that of a temporary file, different at each call.
Label stale_files_signature(void);

// Removes such files from the folder of the result `path`, except those that the job reads.
// Gives a notice of an old file for `path` that only another host can judge, or an empty text.
Error stale_files_clear(const char *path, const ReplacePolicy *policy);
