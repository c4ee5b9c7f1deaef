// The kernels for gesvd, syevd and geev fit the least GPU, and NVRTC compiles them. What they
// compute is judged by tests/cli/test_small_spectra.py.
#include "support.h"

#include "exec/cuda/compiler/codegen.h"
#include "exec/cuda/compiler/compiler.h"

#include <stdlib.h>

enum { OLDEST_ARCHITECTURE = 75, LEAST_SHARED_BYTES = 48 * 1024 };

static const char *const all_results[] = {"U, x, V: svd", "x, V: eigh", "x, V: eig"};

static const char *write_kernel(Arena *arena, const char *call, DType dtype, int members, int rows,
                                int columns) {
    Machine gpu = machine_of_h100s(1);
    gpu.shared_bytes = LEAST_SHARED_BYTES;
    const char *job =
        arena_format(arena,
                     "inputs: {A: {file: none, dataset: A, shape: [%d, %d, %d], dtype: %s}}\n"
                     "steps:\n  %s(A)\noutput: {file: out.h5, save: [x, V]}\n",
                     members, rows, columns, dtype_names[dtype], call);
    const Plan *plan = support_plan_like(arena, &gpu, job).plan;
    LIST_EACH(task, plan->tasks) {
        if (task->primitive != PRIMITIVE_GESVD && task->primitive != PRIMITIVE_SYEVD &&
            task->primitive != PRIMITIVE_GEEV)
            continue;
        assert_int_equal(task->leaf, LEAF_SMALL);
        Text *source = text_in_arena(arena);
        SmallCall small;
        codegen_small(&(Bound){plan, task, NULL}, source, &small);
        assert_in_range(small.shared_bytes, 1, LEAST_SHARED_BYTES);
        return source->chars;
    }
    fail();
    return NULL;
}

static void test_every_size_fits_shared_memory(void **state) {
    for (DType dtype = DTYPE_FLOAT32; dtype <= DTYPE_COMPLEX128; dtype++) {
        for (int n = 2; n < 140; n += 1 + n / 8) {
            int members = n < 20 ? 40000 : 100;
            for (int ratio = 1; ratio < 10; ratio += 3)
                write_kernel(*state, all_results[0], dtype, members, ratio * n, n);
            write_kernel(*state, all_results[1 + n % 2], dtype, members, n, n);
        }
    }
}

static void test_they_compile(void **state) {
    for (size_t i = 0; i < COUNT_OF(all_results); i++) {
        Error error = {""};
        Binary binary;
        if (compiler_build(write_kernel(*state, all_results[i], DTYPE_FLOAT32, 2, 8, 8),
                           OLDEST_ARCHITECTURE, &binary, &error) != STATUS_OK)
            fail_msg("%s", error.message);
        free(binary.bytes);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(test_every_size_fits_shared_memory),
        ARENA_TEST(test_they_compile),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
