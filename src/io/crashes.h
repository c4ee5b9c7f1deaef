// The HDF5 library trusts what a file's headers say, and some damage there makes it crash or loop
// for ever.
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

// The handler for SIGSEGV, SIGBUS, SIGFPE, SIGABRT and SIGVTALRM, on which all of this relies.
void crashes_handle_signal(int signal_number, siginfo_t *info, void *context);

// Libraries may also crash or abort when an allocation fails. From now on, if that happens under
// `ulimit -v` or `-d`, the process ends with an error that names the limit, and STATUS_MACHINE.
void crashes_prepare(void);

// Until it is called again with NULL, a crash on this thread ends the process with an error that
// names the file, and STATUS_INVALID.
void crashes_blame(const char *path);

// The same, for a library other than HDF5.
void crashes_blame_library(const char *path, const char *library);

typedef struct Deadline {
    bool is_set;
    timer_t timer;
} Deadline;

// These surround a call that opens one object or reads so many strings, which is when the library
// walks the file's heap. If this thread computes for far longer than that can take, the process
// ends as for a crash. Waiting for a slow disk does not count.
Deadline crashes_set_deadline(int64_t items);
void crashes_clear_deadline(Deadline deadline);
