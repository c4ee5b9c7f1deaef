// Runs lapipe's command line once for each line of standard input, in a fork, which spares each run
// the loading of the libraries. A line is "KIND N BLOW":
//   KIND  allocation, file or backend
//   BLOW  "once" fails the Nth call of that kind, and "always" every later one too. A number is a
//         signal, which the process gets just before that call.
// Lines that begin with '@' tell what happened, among what the run prints on standard output.
#include "faults.h"

#include "base/text.h"
#include "io/hdf5_support.h"

#include <dirent.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HANG_SECONDS = 120 };

static struct {
    CallKind kind;
    long call;
    bool lasts;
    int signal_number;
} order;

static atomic_bool is_armed;
static atomic_long calls;

bool faults_strike(CallKind kind, const char *name) {
    if (!is_armed || kind != order.kind)
        return false;
    // Relaxed, or it would order the threads and hide their races from ThreadSanitizer.
    long call = atomic_fetch_add_explicit(&calls, 1, memory_order_relaxed) + 1;
    if (call == order.call) {
        Label line = {0};
        label_append(&line, "@struck %s\n", name);
        if (write(STDOUT_FILENO, line.chars, strlen(line.chars)) < 0)
            abort();
        if (order.signal_number != 0)
            raise(order.signal_number);
    }
    return order.signal_number == 0 && (call == order.call || (order.lasts && call > order.call));
}

static bool read_order(void) {
    static const char *const kinds[] = {"allocation", "file", "backend", NULL};
    char kind[16];
    char call[16];
    char blow[16];
    if (scanf("%15s %15s %15s", kind, call, blow) != 3 || word_index(kinds, kind) < 0)
        return false;
    order.kind = (CallKind)word_index(kinds, kind);
    order.call = strtol(call, NULL, 10);
    order.lasts = strcmp(blow, "always") == 0;
    order.signal_number = (int)strtol(blow, NULL, 10);
    return true;
}

static int descriptors_held(void) {
    DIR *listing = opendir("/proc/self/fd");
    if (!listing)
        abort();
    int count = 0;
    while (readdir(listing))
        count++;
    closedir(listing);
    return count;
}

static void tell_leak(const char *what, long count) {
    if (count != 0)
        printf("@leaked %ld %s\n", count, what);
}

_Noreturn static void run(int (*program)(int, char **), int argc, char **argv) {
    int descriptors = descriptors_held();
    alarm(HANG_SECONDS);
    is_armed = true;
    int status = program(argc, argv);
    is_armed = false;
    printf("@calls %ld\n", calls);
    tell_leak("allocations", allocations_held());
    tell_leak("threads", threads_held());
    tell_leak("descriptors", descriptors_held() - descriptors);
    fflush(NULL);
    _exit(status);
}

static void await(pid_t child) {
    int status = 0;
    do {
        if (waitpid(child, &status, WUNTRACED) != child)
            abort();
        if (WIFSTOPPED(status))
            printf("@stopped %d\n", (int)child);
        else
            printf("@ended %d\n", WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status));
        fflush(stdout);
    } while (WIFSTOPPED(status));
}

WRAP(int, main, (int argc, char **argv)) {
    // The library starts up once, here.
    hdf5_start();
    while (read_order()) {
        pid_t child = fork();
        if (child < 0)
            abort();
        if (child == 0)
            run(__real_main, argc, argv);
        await(child);
    }
    return 0;
}
