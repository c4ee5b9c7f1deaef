#include "io/crashes.h"

#include "base/rlimits.h"
#include "io/exit_cleanup.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

// An item takes microseconds, and a virtual dataset of 100,000 sources a quarter of a second.
enum { DEADLINE_SECONDS = 10, ITEMS_PER_SECOND = 10000 };

// Made beforehand, since a handler may do little. Empty while no file is being read.
static _Thread_local Error crash_message;

// Likewise, and empty unless the process has a limit on its memory.
static Error out_of_memory;

// The process is ending, so a failed write is ignored.
static void print_in_handler(const char *text) {
    (void)!write(STDERR_FILENO, text, strlen(text));
}

void crashes_handle_signal(int signal_number, siginfo_t *info, void *context) {
    (void)context;
    bool lacks_memory = out_of_memory.message[0] && (errno == ENOMEM || !rlimits_allow(0));
    exit_cleanup_run();
    if (lacks_memory) {
        print_in_handler(out_of_memory.message);
        print_in_handler("\n");
        _exit(STATUS_MACHINE);
    }
    // A deadline's signal may arrive on any thread, so it carries a pointer to the message.
    bool is_deadline = signal_number == SIGVTALRM;
    const Error *words = !is_deadline                ? &crash_message
                         : info->si_code == SI_TIMER ? info->si_value.sival_ptr
                                                     : NULL;
    if (words && words->message[0]) {
        print_in_handler(words->message);
        print_in_handler(is_deadline ? "does not come to an end" : "ended in a crash");
        print_in_handler("; the file is probably damaged\n");
        _exit(STATUS_INVALID);
    }
    sigaction(signal_number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    raise(signal_number);
}

static bool is_ours(int signal_number) {
    struct sigaction current;
    return sigaction(signal_number, NULL, &current) == 0 &&
           current.sa_sigaction == crashes_handle_signal;
}

void crashes_prepare(void) {
    if (rlimits_are_set())
        rlimits_explain(error_set(&out_of_memory, STATUS_MACHINE,
                                  "lapipe: error: a library ran out of host memory"),
                        &out_of_memory);
}

void crashes_blame(const char *path) {
    crashes_blame_library(path, "HDF5");
}

void crashes_blame_library(const char *path, const char *library) {
    crash_message.message[0] = '\0';
    if (!path)
        return;
    error_format(&crash_message, "lapipe: error: reading %.1500s with the %s library ", path,
                 library);
    // A name must not send control characters to the terminal, and some lie beyond ASCII.
    for (unsigned char *at = (unsigned char *)crash_message.message; *at; at++)
        *at = *at < ' ' || *at > '~' ? '?' : *at;
}

// If no timer can be made, the call simply has no deadline.
Deadline crashes_set_deadline(int64_t items) {
    Deadline deadline = {0};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL,
                             .sigev_signo = SIGVTALRM,
                             .sigev_value.sival_ptr = &crash_message};
    struct itimerspec limit = {.it_value.tv_sec = DEADLINE_SECONDS + items / ITEMS_PER_SECOND};
    deadline.is_set = crash_message.message[0] && is_ours(SIGVTALRM) &&
                      timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &deadline.timer) == 0;
    if (deadline.is_set)
        (void)timer_settime(deadline.timer, 0, &limit, NULL);
    return deadline;
}

void crashes_clear_deadline(Deadline deadline) {
    if (deadline.is_set)
        (void)timer_delete(deadline.timer);
}
