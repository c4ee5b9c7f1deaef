#include "support.h"

#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static Planned plan_text(Arena *arena, BackendChoice backend, const Machine *gpu,
                         const char *text) {
    Source *source = ARENA_NEW(arena, Source, 1);
    *source = source_from_text(arena, "job.yaml", text, (int)strlen(text));
    Diagnostics diagnostics = {.arena = arena, .source = source};
    Error error;
    Job *job = NULL;
    assert_int_equal(job_parse(&diagnostics, &(Overrides){0}, NULL, &job, &error), STATUS_OK);
    Graph *graph =
        job ? frontend_build_graph(job, ARENA_NEW(arena, InputHeader, (size_t)job->inputs.count),
                                   &diagnostics)
            : NULL;
    if (diagnostics_error_count(&diagnostics) > 0)
        diagnostics_print(&diagnostics, stderr);
    assert_int_equal(diagnostics_error_count(&diagnostics), 0);
    Planned planned = {.job = job};
    assert_int_equal(target_choose(&(TargetRequest){backend}, &planned.target, &error), STATUS_OK);
    planned.target.machine.memory_bytes = INT64_MAX;
    if (gpu) {
        planned.target.machine.multiprocessors = gpu->multiprocessors;
        planned.target.machine.shared_bytes = gpu->shared_bytes;
    }
    assert_int_equal(
        planner_plan(graph, &planned.target.machine, (PlanOptions){0}, &planned.plan, &error),
        STATUS_OK);
    return planned;
}

Planned support_plan_for(Arena *arena, BackendChoice backend, const char *text) {
    return plan_text(arena, backend, NULL, text);
}

Planned support_plan(Arena *arena, const char *text) {
    return plan_text(arena, BACKEND_CPU, NULL, text);
}

Planned support_plan_like(Arena *arena, const Machine *gpu, const char *text) {
    // The CPU backend cannot run a GPU's row programs.
    assert_int_equal(setenv("LAPIPE_ALGORITHM", "elementwise.generated", 1), 0);
    return plan_text(arena, BACKEND_CPU, gpu, text);
}

int support_open_arena(void **state) {
    *state = calloc(1, sizeof(Arena));
    return *state ? 0 : -1;
}

int support_close_arena(void **state) {
    arena_release(*state);
    free(*state);
    return 0;
}

char support_cache_folder[] = "/tmp/lapipe-test-XXXXXX";

int support_open_cache(void **state) {
    (void)state;
    return mkdtemp(support_cache_folder) ? setenv("LAPIPE_CACHE", support_cache_folder, 1) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status;
    (void)type;
    (void)walk;
    return remove(path);
}

int support_close_cache(void **state) {
    (void)state;
    return nftw(support_cache_folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

int support_random(uint64_t *state, int bound) {
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (int)((*state >> 33) % (uint64_t)bound);
}

void support_delay(uint64_t seed) {
    support_random(&seed, 2);
    if (support_random(&seed, 2))
        usleep((useconds_t)support_random(&seed, 100));
}
