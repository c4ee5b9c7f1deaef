// Compiles generated CUDA source with NVRTC, which needs no GPU, and tests the cache of it.
#include "support.h"

#include "base/system.h"
#include "base/table.h"
#include "exec/cuda/compiler/codegen.h"
#include "exec/cuda/compiler/compiler.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ARCHITECTURE = 80, WRITERS = 32 };

static void assert_compiles(const char *source) {
    Error error = {""};
    Binary binary;
    Status status = compiler_build(source, ARCHITECTURE, &binary, &error);
    if (status != STATUS_OK)
        fail_msg("%s\n%s", error.message, source);
    assert_memory_equal(binary.bytes, "\177ELF", 4);
    free(binary.bytes);
}

static const char *source_of(Arena *arena, const Plan *plan, const Task *task) {
    Text *source = text_in_arena(arena);
    KernelCall call;
    codegen_program(&(Bound){plan, task, NULL}, source, &call);
    return source->chars;
}

// Instantiates the device's version of every operation for every type that the host's takes.
static void test_every_scalar_op_in_every_type(void **state) {
    Text *source = text_in_arena(*state);
    text_append(source, "#include \"program.cuh\"\n#include \"special_ops.cuh\"\n");
    for (DType from = 0; from < DTYPE_COUNT; from++) {
        const char *type = dtype_names[from];
        text_append(source, "__global__ void on_%s(const %s_ *in, char *out) {\n", type, type);
        for (DType to = 0; to < DTYPE_COUNT; to++)
            text_append(source, "((%s_ *)out)[%d] = op_cast<%s_>(in[0]);\n", dtype_names[to],
                        99 * to, dtype_names[to]);
        for (ScalarOp op = SCALAR_WHERE; op < SCALAR_OP_COUNT; op++) {
            static const char *const arguments[] = {"in[0]", "in[0], in[1]", "in[0], in[1], in[2]"};
            Yield yield = scalar_ops[op].yield;
            DType result = yield == YIELD_SAME   ? from
                           : yield == YIELD_BOOL ? DTYPE_BOOL
                                                 : dtype_real_part(from);
            // The planner widens bools for arithmetic that has no meaning on them.
            bool widened = from == DTYPE_BOOL && op >= SCALAR_FLOOR_DIVIDE && op <= SCALAR_NEGATE;
            if (scalar_op_takes(op, dtype_kind(from)) && !widened)
                text_append(source, "((%s_ *)out)[%d] = %sop_%s(%s);\n", dtype_names[result], op,
                            scalar_op_is_special(op) ? "special::" : "", scalar_ops[op].name,
                            op == SCALAR_WHERE ? "*out, in[0], in[1]"
                                               : arguments[scalar_ops[op].arity - 1]);
        }
        text_append(source, "}\n");
    }
    for (DType narrow = DTYPE_COUNT + 1; narrow < DTYPE_END; narrow++)
        text_append(source, "__global__ void load(const %s_ *in, %s_ *out) { *out = *in; }\n",
                    dtype_names[narrow], dtype_names[dtype_widened(narrow)]);
    assert_compiles(source->chars);
}

static void test_every_kind_of_loop(void **state) {
    Arena *arena = *state;
    Planned planned = support_plan(
        arena,
        "inputs:\n"
        "  A: {file: none, dataset: A, shape: [300, 300], dtype: float32}\n"
        "  Z: {file: none, dataset: Z, shape: [5, 40, 40], dtype: complex64, is: symmetric}\n"
        "  big: {file: none, dataset: big, shape: [70000, 70000], dtype: int32}\n"
        "steps:\n"
        "  tiles: A.T + A * eye(300)\n"
        "  solved: solve(Z.H * 2j, Z, on_fail=nan)\n"
        "  across: mean(A, axis=0) + argmax(A, axis=0)\n"
        "  along: norm(A) + sum(Z) + argmax(Z)\n"
        "  wide: sum(big[::-1] // 3, axis=1)\n"
        "  wide_map: big.T > big\n"
        "output: {file: out.h5, save: [tiles, solved, across, along, wide, wide_map]}\n");
    Text *all = text_in_arena(arena);
    Table compiled = {0};
    LIST_EACH(task, planned.plan->tasks) {
        if (task->kind != TASK_COMPUTE || task->primitive != PRIMITIVE_PROGRAM)
            continue;
        const char *source = source_of(arena, planned.plan, task);
        if (!table_get(&compiled, source))
            assert_compiles(source);
        table_put(arena, &compiled, source, task);
        text_append(all, "%s", source);
    }
    const char *const features[] = {
        "map<P",       "map_tiles<P",      "finish_reduction<P", "along_memory = true",
        "clamp_index", "Index = long long"};
    for (size_t i = 0; i < COUNT_OF(features); i++)
        assert_non_null(strstr(all->chars, features[i]));
}

static void test_source_depends_on_neither_constants_nor_sizes(void **state) {
    const char *sources[2];
    for (int i = 0; i < 2; i++) {
        Planned planned = support_plan(
            *state,
            arena_format(*state, "output: {file: out.h5, save: {x: %d.5 * eye(%d)}}", i, 20 + i));
        sources[i] = source_of(*state, planned.plan, &planned.plan->tasks.items[0]);
    }
    assert_string_equal(sources[0], sources[1]);
}

static void test_a_syntax_error_comes_with_the_log(void **state) {
    (void)state;
    Error error;
    Binary binary;
    assert_int_equal(compiler_build("no_such_type x;", ARCHITECTURE, &binary, &error),
                     STATUS_MACHINE);
    assert_non_null(strstr(error.message, "no_such_type"));
}

static void test_a_card_newer_than_the_toolkit_gets_ptx(void **state) {
    (void)state;
    Error error = {""};
    Binary binary;
    const char *source = "__global__ void f(double *x) { x[0] = x[1] * x[2] + x[3]; }";
    // No card is an sm_99.
    assert_int_equal(compiler_build(source, 99, &binary, &error), STATUS_OK);
    assert_int_equal(strnlen(binary.bytes, binary.size), binary.size - 1);
    assert_non_null(strstr(binary.bytes, ".target sm_90\n"));
    // The driver may not fuse operations whose rounding is spelled out.
    assert_non_null(strstr(binary.bytes, "mul.rn.f64"));
    free(binary.bytes);
}

static bool cache_has(const char *key, const char *contents) {
    Binary binary = {0};
    bool found = cache_fetch(key, &binary) && binary.size == strlen(contents) &&
                 memcmp(binary.bytes, contents, binary.size) == 0;
    free(binary.bytes);
    return found;
}

static void cache_put(const char *key, const char *contents) {
    cache_store(key, &(Binary){(void *)contents, strlen(contents)});
}

static void use_cache(Arena *arena, const char *name) {
    assert_int_equal(
        setenv("LAPIPE_CACHE", arena_format(arena, "%s/%s", support_cache_folder, name), 1), 0);
}

static void test_a_damaged_entry_is_a_miss(void **state) {
    use_cache(*state, "new/folder");
    assert_false(cache_has("key", "binary"));
    cache_put("key", "binary");
    assert_true(cache_has("key", "binary"));
    glob_t entries;
    assert_int_equal(glob(arena_format(*state, "%s/*", getenv("LAPIPE_CACHE")), 0, NULL, &entries),
                     0);
    assert_int_equal(entries.gl_pathc, 1);
    FILE *file = fopen(entries.gl_pathv[0], "r+");
    assert_true(file && fputc('B', file) == 'B' && fclose(file) == 0);
    assert_false(cache_fetch("key", &(Binary){0}));
    cache_put("key", "binary");
    assert_int_equal(truncate(entries.gl_pathv[0], 12), 0);
    assert_false(cache_fetch("key", &(Binary){0}));
    globfree(&entries);
}

static void store_and_fetch(void *context, int64_t item) {
    (void)item;
    cache_put("shared", "the same binary");
    if (!cache_has("shared", "the same binary"))
        ++*(atomic_int *)context;
}

static void test_concurrent_writers_never_show_a_partial_entry(void **state) {
    use_cache(*state, "shared");
    atomic_int misses = 0;
    system_parallel_for(WRITERS, store_and_fetch, &misses);
    assert_int_equal(misses, 0);
}

static void test_a_cache_that_cannot_be_written_is_a_miss(void **state) {
    (void)state;
    assert_int_equal(setenv("LAPIPE_CACHE", "/dev/null/cache", 1), 0);
    cache_put("key", "binary");
    assert_false(cache_has("key", "binary"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(test_every_scalar_op_in_every_type),
        ARENA_TEST(test_every_kind_of_loop),
        ARENA_TEST(test_source_depends_on_neither_constants_nor_sizes),
        ARENA_TEST(test_a_syntax_error_comes_with_the_log),
        ARENA_TEST(test_a_card_newer_than_the_toolkit_gets_ptx),
        ARENA_TEST(test_a_damaged_entry_is_a_miss),
        ARENA_TEST(test_concurrent_writers_never_show_a_partial_entry),
        ARENA_TEST(test_a_cache_that_cannot_be_written_is_a_miss),
    };
    return cmocka_run_group_tests(tests, support_open_cache, support_close_cache);
}
