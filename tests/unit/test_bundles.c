// Runs the kernels of bundles on the host, against the CPU backend; compiles them with NVRTC; and
// plants faults in bundles for the verifier.
#include "emulator.h"
#include "support.h"

#include "exec/cuda/compiler/codegen.h"
#include "exec/cuda/compiler/compiler.h"
#include "ir/verify.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_BODIES = 4, MAX_VALUES = 1 << 16, OLDEST_ARCHITECTURE = 75 };

// A few blocks keep the emulation short, and little shared memory leaves some buffers without.
static const Machine small_gpu = {.multiprocessors = 3, .shared_bytes = 48 * KIB};

// Each job has one loop that is one bundle, and saves one array of float64.
static const char filter_job[] =
    "steps:\n"
    "  F: (randn((18, 18), seed=1) + 1j * randn((18, 18), seed=2)) / 9\n"
    "  it:\n"
    "    loop:\n"
    "      count: 2\n"
    "      start: {P: F}\n"
    "      steps: {S: herk(P) + eye(18), K: 'solve(S, F.H @ P, assume=spd)'}\n"
    "      next: {P: 'gemm(K, F, P, 0.5, 2, transa=C) + solve(K + F, S)'}\n"
    "output: {file: out.h5, save: {x: abs(it.P)}}\n";

// Of the two factorisations, one has pivots that are too small for the quick way.
static const char tiled_job[] = "steps:\n"
                                "  F: randn((24, 16), seed=7) / 4\n"
                                "  it:\n"
                                "    loop:\n"
                                "      count: 2\n"
                                "      index: k\n"
                                "      start: {P: F}\n"
                                "      steps:\n"
                                "        S: 'P[:21, 3:].T @ P[:21, 3:] + eye(13)'\n"
                                "        L: cholesky(S) + 1e40 * cholesky(S * 1e-80)\n"
                                "        G: 'P[::-1, :13] @ L @ F[:13] + P @ diagonal(F) @ F'\n"
                                "      next: {P: 'G.at[k].set(P[0, ::-1]) / 9'}\n"
                                "output: {file: out.h5, save: [it.P]}\n";

// Products with few tiles and many terms.
static const char deep_job[] = "steps:\n"
                               "  A: randn((203, 19), seed=8) / 14\n"
                               "  it:\n"
                               "    loop:\n"
                               "      count: 2\n"
                               "      start: {W: 'A[:, :9]'}\n"
                               "      next: {W: 'A @ (A.T @ W) - W @ (W.T @ W)'}\n"
                               "output: {file: out.h5, save: [it.W]}\n";

static const char wide_job[] =
    "steps:\n"
    "  A: randn((1501, 21), seed=3) / 40\n"
    "  it:\n"
    "    loop:\n"
    "      count: 3\n"
    "      index: k\n"
    "      start: {x: ones(21), B: A}\n"
    "      steps: {y: B @ x}\n"
    "      next: {x: B.T @ y / norm(B) + argmax(y) / 1501, B: 'B + A * y[k]'}\n"
    "      collect: {rows: 'next.x + max(next.B, axis=0)'}\n"
    "output: {file: out.h5, save: [it.rows]}\n";

static const char nested_job[] =
    "steps:\n"
    "  v: rand(20000, seed=4)\n"
    "  it:\n"
    "    loop:\n"
    "      count: 4\n"
    "      index: k\n"
    "      start: {x: v}\n"
    "      steps:\n"
    "        halving:\n"
    "          loop: {count: 9, start: {s: sum(x)}, next: {s: s / 8}, until: s < 10 ** k}\n"
    "      next: {x: 'halving.s * (x[::-1] + v if k % 2 == 0 else x.at[k].set(sum(x)))'}\n"
    "output: {file: out.h5, save: [it.x]}\n";

static const char power_job[] = "steps:\n"
                                "  A: randn((200, 200), seed=5)\n"
                                "  it:\n"
                                "    loop:\n"
                                "      count: 3\n"
                                "      start: {x: ones(200)}\n"
                                "      steps: {y: A @ x + x, z: y / norm(y)}\n"
                                "      next: {x: z / max(abs(z))}\n"
                                "output: {file: out.h5, save: [it.x]}\n";

// Every result is near 1, though sums, squares and quotients on the way are out of range.
static const char extreme_job[] =
    "steps:\n"
    "  it:\n"
    "    loop:\n"
    "      count: 2\n"
    "      index: k\n"
    "      steps:\n"
    "        u: rand(50, seed=k) / 2 + 0.5\n"
    "        z: (u + 1j * u[::-1]) * 1.7e308\n"
    "        w: (u - 1j) * 1e-312\n"
    "        spread: 'var(u * 5e154) / 1e308 + std(z) / 1e308 + abs(mean(z) / 1e308)'\n"
    "        quotients: 'z / z[::-1] + w / w[::-1] + (z / 1e154) ** -2 * 1e308'\n"
    "      collect: {x: 'spread + abs(quotients) + norm(u * 1e-200, 3) * 1e200'}\n"
    "output: {file: out.h5, save: [it.x]}\n";

static const char exponential_job[] = "steps: {E: 'expm(randn((3, 5, 5), seed=8) * 3)'}\n"
                                      "output: {file: out.h5, save: [E]}\n";

static const char reversing_job[] =
    "steps: {it: {loop: {count: 2, start: {x: ones(9999)}, next: {x: 'x[::-1] * 2'}}}}\n"
    "output: {file: out.h5, save: [it.x]}\n";

// A part of the first matrix stays in shared memory, and the second is too large for any.
static const char banded_job[] =
    "steps:\n"
    "  A: randn((401, 771), seed=9) / 20\n"
    "  B: randn((131, 1030), seed=10) + 1j * randn((131, 1030), seed=11)\n"
    "  it:\n"
    "    loop:\n"
    "      count: 2\n"
    "      start: {x: ones(1030)}\n"
    "      steps: {y: 'A @ x[:771] - x[:401]', z: 'conj(B) @ (x + 1j)'}\n"
    "      next: {x: 'concatenate([y, y, abs(z), x[:97]]) / norm(y)'}\n"
    "output: {file: out.h5, save: [it.x]}\n";

static const char scatter_job[] =
    "steps:\n"
    "  X: randn((700, 35), seed=12)\n"
    "  it:\n"
    "    loop:\n"
    "      count: 2\n"
    "      start: {C: 'X[:23]'}\n"
    "      steps:\n"
    "        label: 'argmax(X[:, :23] + C[:, 0], axis=1)'\n"
    "        members: 'ones(23, dtype=int64).at[label].add(1)'\n"
    "        few: 'zeros((3, 2)).at[label[:9] % 3 - 3].add(X[0, :2])'\n"
    "      next: {C: 'C.at[label - 23].add(X) / members[:, None] + few[1, 1]'}\n"
    "output: {file: out.h5, save: [it.C]}\n";

// It has more iterations than lie between two looks at the stop word.
static const char pointwise_job[] =
    "steps:\n"
    "  Q: rand((137, 151), seed=13)\n"
    "  it:\n"
    "    loop:\n"
    "      count: 300\n"
    "      index: k\n"
    "      start: {q: Q, p: 'Q[::-1]', t: 0.5}\n"
    "      next: {p: 'p - q * Q[0] / 99 + t', q: 'q + next.p / (k + 50)', t: -t / 2}\n"
    "      until: k == 260\n"
    "output: {file: out.h5, save: {x: it.q + it.p * it.t}}\n";

static struct {
    const Plan *plan;
    const Backend *cpu;
    bool downwards;
    long long stop;
} fixture;

typedef struct Found {
    double values[MAX_VALUES];
    int64_t count;
    int64_t iterations[MAX_BODIES];
} Found;

static Planned plan_job(Arena *arena, const char *job) {
    Planned planned = support_plan_like(arena, &small_gpu, job);
    assert_int_equal(planned.plan->bundles.count, 1);
    return planned;
}

static Status emulate(StagingBuffer *staging_buffer, const Bundle *bundle, RunControl control,
                      Error *error) {
    Region all = {.width = fixture.plan->peak_bytes[0], .height = 1};
    long long iterations[MAX_BODIES] = {0};
    TRY(fixture.cpu->copy(staging_buffer, TO_HOST, 0, all, error));
    TRY(emulator_run(fixture.plan, bundle,
                     (BundleLaunch){staging_buffer->bytes, &fixture.stop, iterations},
                     fixture.downwards, error));
    for (int body = 0; body < fixture.plan->bodies.count; body++)
        control.iterations[body] += iterations[body];
    return fixture.cpu->copy(staging_buffer, TO_DEVICE, 0, all, error);
}

static Status run(Session *session, int index, RunControl control, Interval *whole, Interval *tasks,
                  Error *error) {
    const Segment *segment = &fixture.plan->segments.items[index];
    const Bundle *bundle = fixture.plan->tasks.items[segment->first].bundle;
    if (!bundle)
        return fixture.cpu->run(session, index, control, whole, tasks, error);
    StagingBuffer *staging_buffer = NULL;
    Status status = fixture.cpu->open_staging_buffer(session, 0, fixture.plan->peak_bytes[0],
                                                     &staging_buffer, error);
    if (status == STATUS_OK)
        status = emulate(staging_buffer, bundle, control, error);
    if (staging_buffer)
        fixture.cpu->close_staging_buffer(staging_buffer);
    return status;
}

static Status accept(void *context, const Task *write, int64_t offset, const void *bytes,
                     int64_t length, Error *error) {
    (void)write;
    (void)error;
    memcpy((char *)((Found *)context)->values + offset, bytes, (size_t)length);
    return STATUS_OK;
}

static const Found *execute(Arena *arena, const Planned *planned, bool emulated) {
    Backend *backend = ARENA_NEW(arena, Backend, 1);
    Target *target = ARENA_NEW(arena, Target, 1);
    *backend = *planned->target.backend;
    backend->run = emulated ? run : backend->run;
    *target = planned->target;
    target->backend = backend;
    fixture.cpu = planned->target.backend;
    fixture.plan = planned->plan;
    Found *found = ARENA_NEW(arena, Found, 1);
    found->count = shape_count(&planned->plan->outputs.items[0].shape);
    assert_in_range(found->count, 1, MAX_VALUES);
    assert_in_range(planned->plan->bodies.count, 1, MAX_BODIES);
    Error error = {""};
    Execution *execution = NULL;
    Outcome outcome = outcome_new(arena, planned->plan);
    Sink sink = {.accept = accept, .context = found};
    if (execution_open(arena, target, planned->plan, NULL, &execution, &error) != STATUS_OK ||
        execution_run(execution, &(RunRequest){&sink}, &outcome, &error) != STATUS_OK)
        fail_msg("%s", error.message);
    memcpy(found->iterations, outcome.iterations,
           (size_t)planned->plan->bodies.count * sizeof(int64_t));
    return found;
}

static void assert_plan_agrees_with_the_cpu(Arena *arena, Planned planned) {
    const Found *expected = execute(arena, &planned, false);
    const Found *found[2];
    for (int order = 0; order < 2; order++) {
        fixture.downwards = order;
        found[order] = execute(arena, &planned, true);
    }
    assert_memory_equal(found[0], found[1], sizeof(Found));
    assert_memory_equal(found[0]->iterations, expected->iterations, sizeof expected->iterations);
    double scale = 0;
    for (int64_t i = 0; i < expected->count; i++)
        scale = fmax(scale, fabs(expected->values[i]));
    for (int64_t i = 0; i < expected->count; i++)
        assert_true(fabs(found[0]->values[i] - expected->values[i]) < 1e-11 * scale);
}

static void assert_agrees_with_the_cpu(Arena *arena, const char *job) {
    assert_plan_agrees_with_the_cpu(arena, plan_job(arena, job));
}

static void assert_fault(Arena *arena, const Plan *plan, const char *expected) {
    Error error = {""};
    assert_int_equal(plan_verify(arena, plan, &error), STATUS_MACHINE);
    if (!strstr(error.message, expected))
        fail_msg("expected '%s' in '%s'", expected, error.message);
}

static void test_small_matrices_in_one_block(void **state) {
    assert_agrees_with_the_cpu(*state, filter_job);
}

static Resident *first_padded(const Plan *plan) {
    LIST_EACH(resident, plan->bundles.items[0]->residents)
        if (resident->gap_bytes > 0)
            return resident;
    return NULL;
}

static void test_tiles_of_matrices_with_gaps_between_their_rows(void **state) {
    assert_non_null(first_padded(plan_job(*state, tiled_job).plan));
    assert_agrees_with_the_cpu(*state, tiled_job);
}

static void test_warps_share_the_terms_of_a_tile(void **state) {
    Planned planned = plan_job(*state, deep_job);
    assert_true(LIST_ANY(stage, planned.plan->bundles.items[0]->stages, stage->tile_warps > 1));
    assert_plan_agrees_with_the_cpu(*state, planned);
}

static void test_products_and_reductions_across_blocks(void **state) {
    assert_agrees_with_the_cpu(*state, wide_job);
}

static void test_bodies_within_a_body(void **state) {
    assert_agrees_with_the_cpu(*state, nested_job);
}

static void test_numbers_near_the_ends_of_the_range(void **state) {
    assert_agrees_with_the_cpu(*state, extreme_job);
}

static void test_the_squarings_of_an_exponential(void **state) {
    assert_agrees_with_the_cpu(*state, exponential_job);
}

static void test_a_matrix_in_bands_of_rows(void **state) {
    Machine roomy = small_gpu;
    roomy.shared_bytes = 160 * KIB;
    Planned planned = support_plan_like(*state, &roomy, banded_job);
    Stage *caching = NULL;
    int banded = 0;
    LIST_EACH(stage, planned.plan->bundles.items[0]->stages) {
        banded += stage->uses_bands;
        caching = stage->cached_rows > 0 ? stage : caching;
    }
    assert_int_equal(banded, 2);
    assert_non_null(caching);
    assert_plan_agrees_with_the_cpu(*state, planned);
    caching->cache_offset -= BUNDLE_ALIGNMENT;
    assert_fault(*state, planned.plan, "cannot keep the rows");
}

static void test_scatters_that_add(void **state) {
    assert_agrees_with_the_cpu(*state, scatter_job);
}

static void test_points_that_run_a_loop_alone(void **state) {
    Planned planned = plan_job(*state, pointwise_job);
    assert_int_equal(planned.plan->bundles.items[0]->points, 137 * 151);
    assert_plan_agrees_with_the_cpu(*state, planned);
    fixture.stop = 1;
    const Found *found = execute(*state, &planned, true);
    fixture.stop = 0;
    assert_int_equal(found->iterations[0], 256);
}

static void test_the_verifier_finds_a_point_that_needs_another(void **state) {
    Plan *plan = plan_job(*state, reversing_job).plan;
    assert_int_equal(plan->bundles.items[0]->points, 0);
    plan->bundles.items[0]->points = 9999;
    assert_fault(*state, plan, "separate points");
}

static void test_the_stop_word_ends_a_loop_in_every_block(void **state) {
    Planned planned = plan_job(*state, wide_job);
    fixture.stop = 1;
    const Found *found = execute(*state, &planned, true);
    fixture.stop = 0;
    assert_int_equal(found->iterations[0], 1);
}

// The loop takes the bytes of a wide array for narrow elements, which makes random bits of them.
static void test_narrow_types_widen_as_they_are_loaded(void **state) {
    for (DType narrow = DTYPE_COUNT + 1; narrow < DTYPE_END; narrow++) {
        DType wide = dtype_widened(narrow);
        Planned planned = plan_job(
            *state,
            arena_format(
                *state,
                "steps:\n"
                "  v: astype(randn(9999, seed=6) * 3e8, %s)\n"
                "  it: {loop: {count: 1, index: k, start: {x: 'ones(9999, dtype=float64)'},\n"
                "              next: {x: 'where(k == 0, v, v[::-1])'}}}\n"
                "output: {file: out.h5, save: [it.x]}\n",
                dtype_names[wide]));
        int retyped = 0;
        LIST_EACH(task, planned.plan->tasks) {
            for (int i = 0; task->bundle && !task_is_boundary(task) && i < task->operand_count;
                 i++) {
                View *view = &task->operands[i].view;
                bool is_array = view->dtype == wide && view_distinct_count(view) > 1;
                view->dtype = is_array ? narrow : view->dtype;
                retyped += is_array;
            }
        }
        assert_int_equal(retyped, 2);
        const Found *expected = execute(*state, &planned, false);
        assert_memory_equal(execute(*state, &planned, true), expected, sizeof *expected);
    }
}

static const char *source_of(Arena *arena, const Plan *plan) {
    Text *source = text_in_arena(arena);
    codegen_bundle(plan, plan->bundles.items[0], source, &(BundleCall){0});
    return source->chars;
}

static void test_nvrtc_compiles_them(void **state) {
    static const char closing_job[] =
        "steps: {it: {loop: {count: 2, start: {x: 'eye(3, dtype=float32)'}, "
        "next: {x: cholesky(inv(sort(x)))}}}}\noutput: {file: out.h5, save: [it.x]}\n";
    // Each generation of tensor cores has an instruction of its own.
    static const struct {
        const char *text;
        int architecture;
    } jobs[] = {{wide_job, OLDEST_ARCHITECTURE},
                {closing_job, OLDEST_ARCHITECTURE},
                {tiled_job, OLDEST_ARCHITECTURE},
                {banded_job, 90},
                {pointwise_job, 90},
                {tiled_job, 80},
                {tiled_job, 90}};
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        Error error = {""};
        Binary binary;
        if (compiler_build(source_of(*state, plan_job(*state, jobs[i].text).plan),
                           jobs[i].architecture, &binary, &error) != STATUS_OK)
            fail_msg("%s", error.message);
        assert_memory_equal(binary.bytes, "\177ELF", 4);
        free(binary.bytes);
    }
}

static void test_source_depends_on_neither_constants_nor_the_count(void **state) {
    const char *sources[2];
    for (int i = 0; i < 2; i++) {
        const char *job = arena_format(
            *state,
            "steps: {it: {loop: {count: %d, start: {x: ones(5)}, next: {x: x * %d.5}}}}\n"
            "output: {file: out.h5, save: [it.x]}\n",
            10 + i, i);
        sources[i] = source_of(*state, plan_job(*state, job).plan);
    }
    assert_string_equal(sources[0], sources[1]);
}

static void test_the_verifier_misses_no_barrier_of_the_grid(void **state) {
    Plan *plan = plan_job(*state, wide_job).plan;
    int weakened = 0;
    LIST_EACH(stage, plan->bundles.items[0]->stages) {
        if (stage->barrier != BARRIER_GRID || task_is_boundary(&plan->tasks.items[stage->task]))
            continue;
        stage->barrier = BARRIER_BLOCK;
        assert_fault(*state, plan, "lacks a barrier");
        stage->barrier = BARRIER_GRID;
        weakened++;
    }
    assert_true(weakened > 0);
}

static void test_the_verifier_follows_a_loop_round(void **state) {
    Plan *plan = plan_job(*state, reversing_job).plan;
    LIST_EACH(stage, plan->bundles.items[0]->stages)
        if (stage->task == plan->bodies.items[0].end)
            stage->barrier = BARRIER_BLOCK;
    assert_fault(*state, plan, "lacks a barrier");
}

static void test_a_block_arrives_as_early_as_is_safe(void **state) {
    assert_agrees_with_the_cpu(*state, power_job);
    Plan *plan = plan_job(*state, power_job).plan;
    Stage *stage = plan->bundles.items[0]->stages.items;
    Stage *arrival = NULL;
    LIST_EACH(candidate, plan->bundles.items[0]->stages)
        arrival = candidate->arrives ? candidate : arrival;
    assert_non_null(arrival);
    for (; stage < arrival; stage++) {
        if (stage->barrier == BARRIER_NONE || stage->arrives)
            continue;
        stage->arrives = true;
        assert_fault(*state, plan, "arrive");
        stage->arrives = false;
    }
}

static void test_the_verifier_finds_other_faults(void **state) {
    Plan *plan = plan_job(*state, wide_job).plan;
    Bundle *bundle = plan->bundles.items[0];
    const Bundle sound = *bundle;
    bundle->stages.count--;
    assert_fault(*state, plan, "does not store buffer");
    bundle->stages = sound.stages;
    bundle->stages.items++;
    bundle->stages.count--;
    assert_fault(*state, plan, "does not load buffer");
    *bundle = sound;
    bundle->count--;
    assert_fault(*state, plan, "holds a part of the body");
    *bundle = sound;
    bundle->blocks++;
    assert_fault(*state, plan, "does not fit the GPU");
    *bundle = sound;
    bundle->residents.items[1].offset = bundle->residents.items[0].offset;
    assert_fault(*state, plan, "on top of another");
}

static void test_the_verifier_finds_a_gap_within_a_row(void **state) {
    Plan *plan = plan_job(*state, tiled_job).plan;
    first_padded(plan)->row_bytes += dtype_size(DTYPE_FLOAT64);
    assert_fault(*state, plan, "has gaps within a view");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(test_small_matrices_in_one_block),
        ARENA_TEST(test_tiles_of_matrices_with_gaps_between_their_rows),
        ARENA_TEST(test_warps_share_the_terms_of_a_tile),
        ARENA_TEST(test_products_and_reductions_across_blocks),
        ARENA_TEST(test_bodies_within_a_body),
        ARENA_TEST(test_numbers_near_the_ends_of_the_range),
        ARENA_TEST(test_the_squarings_of_an_exponential),
        ARENA_TEST(test_a_matrix_in_bands_of_rows),
        ARENA_TEST(test_scatters_that_add),
        ARENA_TEST(test_points_that_run_a_loop_alone),
        ARENA_TEST(test_the_verifier_finds_a_point_that_needs_another),
        ARENA_TEST(test_the_stop_word_ends_a_loop_in_every_block),
        ARENA_TEST(test_narrow_types_widen_as_they_are_loaded),
        ARENA_TEST(test_nvrtc_compiles_them),
        ARENA_TEST(test_source_depends_on_neither_constants_nor_the_count),
        ARENA_TEST(test_the_verifier_misses_no_barrier_of_the_grid),
        ARENA_TEST(test_the_verifier_follows_a_loop_round),
        ARENA_TEST(test_a_block_arrives_as_early_as_is_safe),
        ARENA_TEST(test_the_verifier_finds_other_faults),
        ARENA_TEST(test_the_verifier_finds_a_gap_within_a_row),
    };
    return cmocka_run_group_tests(tests, support_open_cache, support_close_cache);
}
