// A file written under a hidden name beside its final one. A process has one at a time.
#pragma once

#include "base/error.h"

#include <limits.h>
#include <stdbool.h>

// All zeros is a temporary that does not exist.
typedef struct Temporary {
    char path[PATH_MAX];
    int descriptor;
    bool exists;
} Temporary;

// Makes any missing folders. From now on SIGTERM, SIGINT and their like remove the file.
Status temporary_create(Temporary *temporary, const char *final_path, Error *error);

// With `sync`, the data and then the new name are on the disk when it returns.
Status temporary_commit(Temporary *temporary, const char *final_path, bool sync, Error *error);

void temporary_discard(Temporary *temporary);

// For a process that must end at once, on any thread. The first removes the file, if there is one.
// The second does that too, and ends the process as the signal would have.
void temporary_abandon(void);
void temporary_die(int signal_number);
