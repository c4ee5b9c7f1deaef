// Whether a run's input files still hold the bytes that they held at its start.
//
// Size and mtime do not settle that, since a program can reset the mtime. The ctime cannot be
// reset, but also moves with a chgrp or a `touch -a`. So when only that has moved, the file is
// compared with a checksum from the start: of all its bytes while that costs little, and otherwise
// of samples. Then something other than a write must also explain the new ctime. The device number
// never counts, since an automounter changes it.
#pragma once

#include "base/arena.h"
#include "io/input/dataset.h"

// Adds all the files that a dataset needs.
void changes_list_files(Arena *arena, const Dataset *dataset, NeededFiles *files);

// Once in a process, before any of the files' data is read. The arena's release ends the tracking.
Status changes_begin(Arena *arena, NeededFiles files, Error *error);

// An error that names the file, unless it holds what it did when it had that status. Any thread may
// ask. While it is being read, a write must be ruled out, since old and new numbers would be mixed;
// later it is enough that none shows.
Status changes_check(NeededFile file, bool is_being_read, Error *error);

// The checksum of all of a tracked file, which is read unless that is known already.
Status changes_checksum(NeededFile file, uint64_t *checksum, Error *error);

// After the last check. The kernel then frees the inotify watches in the background, and does not
// delay the exit.
void changes_stop(void);
