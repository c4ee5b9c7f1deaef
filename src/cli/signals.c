#include "cli/signals.h"

#include "exec/ranks/ranks.h"
#include "io/crashes.h"
#include "io/exit_cleanup.h"

// Each list ends with 0.
static const int stop_signals[] = {SIGTERM, SIGUSR1, SIGUSR2, 0};
static const int fatal_signals[] = {SIGINT,  SIGTERM, SIGHUP,  SIGQUIT, SIGPIPE,
                                    SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU, 0};
static const int crash_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGABRT, SIGVTALRM, 0};

static atomic_bool stop_requested;

static void request_stop(int number) {
    stop_requested = true;
    ranks_forward_stop(number);
}

static void clean_up_and_die(int number) {
    if (number == SIGPIPE || !ranks_forward_signal(number))
        exit_cleanup_and_die(number);
}

// Without `overrides`, a signal that is ignored, as under nohup, or that a sanitizer handles, stays
// as it is.
static Status install(const int *signals, struct sigaction action, bool overrides, Error *error) {
    for (struct sigaction current; *signals; signals++)
        if (sigaction(*signals, NULL, &current) != 0 ||
            ((overrides || current.sa_handler == SIG_DFL) &&
             sigaction(*signals, &action, NULL) != 0))
            return error_from_errno(error, STATUS_MACHINE, "cannot handle signals");
    return STATUS_OK;
}

Status signals_install(Options *options, Error *error) {
    const struct sigaction ignore = {.sa_handler = SIG_IGN};
    const struct sigaction stop = {.sa_handler = request_stop, .sa_flags = SA_RESTART};
    const struct sigaction die = {.sa_handler = clean_up_and_die, .sa_flags = SA_RESTART};
    const struct sigaction crash = {.sa_sigaction = crashes_handle_signal, .sa_flags = SA_SIGINFO};
    bool is_run = options->command == COMMAND_RUN;
    options->driver.stop_requested = &stop_requested;
    crashes_prepare();
    TRY(install(crash_signals, crash, false, error));
    // A file size limit then gives an error, as a full disk does.
    TRY(install((int[]){SIGXFSZ, 0}, ignore, true, error));
    // The result must not be lost because the reader of standard output has gone.
    if (is_run)
        TRY(install((int[]){SIGPIPE, 0}, ignore, true, error));
    if (is_run && options->driver.checkpoint)
        TRY(install(stop_signals, stop, true, error));
    // The other commands have nothing to clean up.
    if (is_run || options->command == COMMAND_MERGE || options->mpi)
        TRY(install(fatal_signals, die, false, error));
    return STATUS_OK;
}
