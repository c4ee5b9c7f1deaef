// The C library's checked longjmp refuses to jump to another stack.
#undef _FORTIFY_SOURCE

#include "emulator.h"

#include "base/hash.h"
#include "exec/cuda/compiler/codegen.h"
#include "ir/gpu.h"

#include "host/emulator.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

enum { STACK_BYTES = 32 * 1024, MAX_IDLE_ROUNDS = 10000, UNSET_BYTE = 0xff };

typedef enum State { STATE_READY, STATE_AT_WARP, STATE_AT_BLOCK, STATE_POLLING, STATE_DONE } State;

typedef struct Thread {
    jmp_buf place;
    char *stack;
    bool started;
    State state;
    unsigned word, lane; // what it offers, and then gets; and from where
} Thread;

typedef void Kernel(const void *argument);

typedef struct Grid {
    int blocks, threads;
    int64_t shared_bytes;
    bool finishes; // it runs the second kernel
} Grid;

static struct {
    Emulator view;
    Kernel *kernel;
    const void *argument;
    Thread *running;
    jmp_buf scheduler;
} host;

static unsigned wait_in(State state, unsigned word, unsigned lane) {
    Thread *thread = host.running;
    thread->state = state;
    thread->word = word;
    thread->lane = lane;
    if (!_setjmp(thread->place))
        _longjmp(host.scheduler, 1);
    return host.running->word;
}

static bool sync_block(bool vote) {
    return wait_in(STATE_AT_BLOCK, vote, 0);
}

static unsigned exchange(unsigned word, unsigned lane) {
    return wait_in(STATE_AT_WARP, word, lane);
}

static void let_other_blocks_run(void) {
    wait_in(STATE_POLLING, 0, 0);
}

static void thread_main(void) {
    host.kernel(host.argument);
    wait_in(STATE_DONE, 0, 0);
}

// Only the start goes through a context, as switching those takes a system call.
static void resume(Thread *thread) {
    static ucontext_t start;
    host.running = thread;
    if (_setjmp(host.scheduler))
        return;
    if (host.running->started)
        _longjmp(host.running->place, 1);
    host.running->started = true;
    getcontext(&start);
    start.uc_stack = (stack_t){.ss_sp = host.running->stack, .ss_size = STACK_BYTES};
    makecontext(&start, thread_main, 0);
    setcontext(&start);
}

static bool are_all(const Thread *threads, int count, State state) {
    for (int i = 0; i < count; i++)
        if (threads[i].state != state)
            return false;
    return true;
}

static int in_turn(int turn, int count, bool downwards) {
    return downwards ? count - 1 - turn : turn;
}

static void run_warp(Thread *threads, int warp, bool downwards) {
    Thread *lanes = &threads[(ptrdiff_t)warp * WARP];
    for (;;) {
        for (int turn = 0; turn < WARP; turn++) {
            int lane = in_turn(turn, WARP, downwards);
            host.view.thread = (unsigned)(warp * WARP + lane);
            if (lanes[lane].state == STATE_READY || lanes[lane].state == STATE_POLLING)
                resume(&lanes[lane]);
        }
        if (!are_all(lanes, WARP, STATE_AT_WARP))
            return;
        unsigned words[WARP];
        for (int lane = 0; lane < WARP; lane++)
            words[lane] = lanes[lanes[lane].lane].word;
        for (int lane = 0; lane < WARP; lane++) {
            lanes[lane].word = words[lane];
            lanes[lane].state = STATE_READY;
        }
    }
}

// Whether it got past a barrier.
static bool run_block(Thread *threads, int count, bool downwards) {
    for (bool moved = false;; moved = true) {
        for (int turn = 0; turn < count / WARP; turn++)
            run_warp(threads, in_turn(turn, count / WARP, downwards), downwards);
        if (!are_all(threads, count, STATE_AT_BLOCK))
            return moved;
        unsigned any = 0;
        for (int i = 0; i < count; i++)
            any |= threads[i].word;
        for (int i = 0; i < count; i++) {
            threads[i].word = any;
            threads[i].state = STATE_READY;
        }
    }
}

static Status run_grid(Grid grid, bool downwards, Error *error) {
    size_t count = (size_t)grid.blocks * (size_t)grid.threads;
    size_t shared_bytes = (size_t)(grid.blocks * grid.shared_bytes);
    Thread *threads = calloc(count, sizeof *threads);
    char *stacks = malloc(count * STACK_BYTES);
    char *shared = malloc(shared_bytes + 1);
    Status status = threads && stacks && shared ? STATUS_OK : error_out_of_memory(error);
    if (shared)
        memset(shared, UNSET_BYTE, shared_bytes);
    for (size_t i = 0; threads && stacks && i < count; i++)
        threads[i].stack = stacks + i * STACK_BYTES;
    for (int idle = 0; status == STATUS_OK && !are_all(threads, (int)count, STATE_DONE); idle++) {
        for (int turn = 0; turn < grid.blocks; turn++) {
            int block = in_turn(turn, grid.blocks, downwards);
            host.view.block = (unsigned)block;
            host.view.shared = shared + block * grid.shared_bytes;
            idle = run_block(&threads[(ptrdiff_t)block * grid.threads], grid.threads, downwards)
                       ? 0
                       : idle;
        }
        if (idle == MAX_IDLE_ROUNDS)
            status = error_set(error, STATUS_MACHINE, "the threads of a kernel are deadlocked");
    }
    free(shared);
    free(stacks);
    free(threads);
    return status;
}

static Status compile(const char *source, const char *library, Error *error) {
    Label path = {0};
    label_append(&path, "%s.cc", library);
    FILE *file = fopen(path.chars, "w");
    bool written = file && fputs(source, file) >= 0;
    if (!file || fclose(file) != 0 || !written)
        return error_set(error, STATUS_MACHINE, "cannot write %s", path.chars);
    const char *host_first = "-I" SOURCE_FOLDER "/kernels/host";
    const char *kernels = "-I" SOURCE_FOLDER "/kernels";
    const char *base = "-I" SOURCE_FOLDER "/src/base";
    const char *const arguments[] = {"c++",      "-std=c++17",   "-shared",
                                     "-fPIC",    "-w",           "-ffp-contract=off",
                                     host_first, kernels,        base,
                                     "-include", "hardware.cuh", "-o",
                                     library,    path.chars,     "-fvisibility=hidden",
                                     NULL};
    pid_t child = 0;
    int outcome = 0;
    if (posix_spawnp(&child, arguments[0], NULL, NULL, (char *const *)arguments, environ) != 0 ||
        waitpid(child, &outcome, 0) != child || outcome != 0)
        return error_set(error, STATUS_MACHINE, "cannot compile %s", path.chars);
    return STATUS_OK;
}

// Frees the source.
static Status run_source(Text source, const void *argument, Grid grid, bool downwards,
                         Error *error) {
    host.argument = argument;
    text_append(&source,
                "template <class W> void call(void kernel(W), const void *words) {\n"
                "    kernel(*static_cast<const W *>(words));\n}\n"
                "template <class L, class W> void call(void kernel(L, W), const void *both) {\n"
                "    auto *launch = static_cast<const L *>(both);\n"
                "    kernel(*launch, *reinterpret_cast<const W *>(launch + 1));\n}\n"
                "EXPORTED void enter(const void *words) { call(run, words); }\n");
    if (!source.failed && strstr(source.chars, "\n" CODEGEN_FINISHING_KERNEL "("))
        text_append(&source, "EXPORTED void end(const void *words) { call(finish, words); }\n");
    Label path = {0};
    Status status = source.failed ? error_out_of_memory(error) : STATUS_OK;
    if (status == STATUS_OK)
        label_append(&path, "%s/%016" PRIx64 ".so", getenv("LAPIPE_CACHE"),
                     hash_string(HASH_START, source.chars));
    if (status == STATUS_OK && access(path.chars, F_OK) != 0)
        status = compile(source.chars, path.chars, error);
    text_free(&source);
    TRY(status);
    void *library = dlopen(path.chars, RTLD_NOW);
    const Emulator **view = library ? dlsym(library, "emulator") : NULL;
    void *entry = library ? dlsym(library, grid.finishes ? "end" : "enter") : NULL;
    if (!view || !entry)
        return error_set(error, STATUS_MACHINE, "cannot load %s: %s", path.chars, dlerror());
    memcpy(&host.kernel, &entry, sizeof entry);
    host.view = (Emulator){0, 0, NULL, sync_block, exchange, let_other_blocks_run};
    *view = &host.view;
    status = run_grid(grid, downwards, error);
    dlclose(library);
    return status;
}

Status emulator_run(const Plan *plan, const Bundle *bundle, BundleLaunch launch, bool downwards,
                    Error *error) {
    Text source = {0};
    BundleCall call = {launch};
    codegen_bundle(plan, bundle, &source, &call);
    return run_source(source, &call, (Grid){bundle->blocks, BUNDLE_THREADS, bundle->shared_bytes},
                      downwards, error);
}

Status emulator_run_small(const Bound *bound, bool downwards, Error *error) {
    Text source = {0};
    SmallCall call;
    codegen_small(bound, &source, &call);
    TRY(run_source(source, &call.launch, (Grid){(int)call.blocks, call.threads, call.shared_bytes},
                   downwards, error));
    if (call.finishing_blocks == 0)
        return STATUS_OK;
    source = (Text){0};
    codegen_small(bound, &source, &call);
    Grid grid = {(int)call.finishing_blocks, ROW_FINISHING_THREADS, .finishes = true};
    return run_source(source, &call.launch, grid, downwards, error);
}

Status emulator_run_rows(const Bound *bound, bool downwards, Error *error) {
    Text source = {0};
    RowCall call;
    codegen_by_rows(bound->task)(bound, &source, &call);
    TRY(run_source(source, call.words, (Grid){(int)call.blocks, call.threads}, downwards, error));
    if (call.finishing_blocks == 0)
        return STATUS_OK;
    source = (Text){0};
    codegen_by_rows(bound->task)(bound, &source, &call);
    Grid grid = {(int)call.finishing_blocks, ROW_FINISHING_THREADS, .finishes = true};
    return run_source(source, call.words, grid, downwards, error);
}

Status emulator_run_program(const Bound *bound, bool downwards, Error *error) {
    Text source = {0};
    KernelCall call;
    codegen_program(bound, &source, &call);
    TRY(run_source(source, &call, (Grid){(int)call.blocks, PROGRAM_THREADS}, downwards, error));
    if (call.finishing_blocks == 0)
        return STATUS_OK;
    source = (Text){0};
    codegen_program(bound, &source, &call);
    Grid grid = {(int)call.finishing_blocks, PROGRAM_THREADS, .finishes = true};
    return run_source(source, &call, grid, downwards, error);
}
