#include "io/crashes.h"

#include "io/output/temporary.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

// Made beforehand, since a handler may do little. Empty while no file is to blame.
static _Thread_local Error last_words;

static void explain_and_exit(int signal_number) {
    temporary_abandon();
    if (!last_words.message[0]) {
        signal(signal_number, SIG_DFL);
        raise(signal_number);
        return;
    }
    // Nothing is to be done about a failure.
    (void)!write(STDERR_FILENO, last_words.message, strlen(last_words.message));
    _exit(STATUS_INVALID);
}

// If this fails, a crash is merely unexplained.
static void handle_crashes(void) {
    static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGABRT};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        struct sigaction current;
        if (sigaction(signals[i], NULL, &current) == 0 && current.sa_handler == SIG_DFL)
            (void)sigaction(signals[i], &(struct sigaction){.sa_handler = explain_and_exit}, NULL);
    }
}

void crashes_blame(const char *path) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, handle_crashes);
    last_words.message[0] = '\0';
    if (!path)
        return;
    error_format(&last_words,
                 "lapipe: error: reading %.1500s with the HDF5 library ended in a crash; the file "
                 "is probably damaged\n",
                 path);
    // No name may drive the terminal, and the bytes beyond ASCII hold controls too.
    for (unsigned char *at = (unsigned char *)last_words.message; at[1]; at++)
        *at = *at < ' ' || *at > '~' ? '?' : *at;
}
