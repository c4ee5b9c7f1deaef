// Random boxes in memory and in a file, against their definition element by element.
#include "support.h"

#include "base/system.h"
#include "io/file_box.h"
#include "io/scratch.h"

#include <string.h>
#include <unistd.h>

enum { SEEDS = 150 };

// The long last axis gives runs and gaps on both sides of what is joined, and several windows.
static Box random_box(uint64_t *random) {
    static const int lengths[] = {3, 40, 700, 5000};
    Box box = {.whole.rank = support_random(random, 4)};
    box.shape.rank = box.whole.rank;
    for (int axis = 0; axis < box.whole.rank; axis++) {
        int most = axis == box.whole.rank - 1 ? lengths[support_random(random, 4)] : 12;
        int size = 1 + support_random(random, most);
        bool whole = support_random(random, 3) == 0;
        int corner = whole ? 0 : support_random(random, size);
        int step = whole || support_random(random, 2) ? 1 : 1 + support_random(random, 4);
        box.whole.sizes[axis] = size;
        box.corner[axis] = corner;
        box.step[axis] = step;
        box.shape.sizes[axis] =
            whole ? size : 1 + support_random(random, (size - 1 - corner) / step + 1);
    }
    return box;
}

static int64_t element_of_whole(const Box *box, int64_t element) {
    int64_t position = 0;
    int64_t stride = 1;
    for (int axis = box->shape.rank - 1; axis >= 0; axis--) {
        int64_t size = larger(box->shape.sizes[axis], 1);
        position += (box->corner[axis] + element % size * box->step[axis]) * stride;
        element /= size;
        stride *= box->whole.sizes[axis];
    }
    return position;
}

static void try_box(Arena *arena, int descriptor, uint64_t random) {
    Box box = random_box(&random);
    size_t count = (size_t)shape_count(&box.shape);
    size_t all = (size_t)shape_count(&box.whole);
    int64_t bytes = (int64_t)count * 8;
    int64_t *whole = ARENA_NEW(arena, int64_t, all);
    int64_t *expected = ARENA_NEW(arena, int64_t, count);
    for (size_t i = 0; i < all; i++)
        whole[i] = (int64_t)i + 1;
    FileBox file = {descriptor, 24, runs_of_box(&box, 8)};
    assert_true(system_write_at(descriptor, whole, (int64_t)all * 8, file.start));
    for (size_t i = 0; i < count; i++)
        expected[i] = whole[element_of_whole(&box, (int64_t)i)];

    // In two parts, cut anywhere.
    int64_t cut = support_random(&random, (int)bytes);
    char *gathered = ARENA_NEW(arena, char, (size_t)bytes);
    char *from_file = ARENA_NEW(arena, char, (size_t)bytes);
    runs_gather(&file.runs, 0, cut, whole, gathered);
    runs_gather(&file.runs, cut, bytes - cut, whole, gathered + cut);
    assert_true(file_box_read(&file, 0, cut, from_file));
    assert_true(file_box_read(&file, cut, bytes - cut, from_file + cut));
    assert_memory_equal(gathered, expected, (size_t)bytes);
    assert_memory_equal(from_file, expected, (size_t)bytes);

    for (size_t i = 0; i < count; i++)
        whole[element_of_whole(&box, (int64_t)i)] = expected[i] = -expected[i];
    int64_t *written = ARENA_NEW(arena, int64_t, all);
    assert_true(file_box_write(&file, cut, bytes - cut, (char *)expected + cut));
    assert_true(file_box_write(&file, 0, cut, expected));
    assert_true(system_read_at(descriptor, written, (int64_t)all * 8, file.start));
    assert_memory_equal(written, whole, all * 8);
}

static void test_boxes_are_read_and_written_where_they_lie(void **state) {
    Error error;
    int descriptor = -1;
    assert_int_equal(scratch_open(".", 1, &descriptor, &error), STATUS_OK);
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        try_box(*state, descriptor, seed);
        arena_reset(*state);
    }
    close(descriptor);
}

int main(void) {
    const struct CMUnitTest tests[] = {ARENA_TEST(test_boxes_are_read_and_written_where_they_lie)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
