// What makes a process that uses CUDA start and end sooner, and keeps its signals its own:
// `signal` leaves SIGINT and SIGTERM alone, so use `sigaction` for those.
#pragma once

#include "base/error.h"

#include <stdbool.h>

// Changes the environment, so it comes before any thread starts.
Status process_begin(bool has_ranks, Error *error);

// When everything has been released. Gives the exit status, or ends the process with it.
int process_end(Status status);
