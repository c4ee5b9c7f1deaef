// The radix sort, against the definition of a stable order.
#include "support.h"

#include "base/sort.h"

#include <math.h>

static void test_keys_ascend_and_equals_keep_their_order(void **state) {
    for (uint64_t seed = 0; seed < 200; seed++) {
        uint64_t random = seed;
        size_t count = (size_t)support_random(&random, seed % 2 ? 4 : 3000);
        int shifts[] = {support_random(&random, 64), support_random(&random, 64)};
        uint64_t *keys = ARENA_NEW(*state, uint64_t, count);
        Keyed *items = ARENA_NEW(*state, Keyed, count);
        for (size_t i = 0; i < count; i++) {
            for (size_t part = 0; part < COUNT_OF(shifts); part++)
                keys[i] ^= (uint64_t)support_random(&random, 600) << shifts[part];
            items[i] = (Keyed){keys[i], i};
        }
        sort_by_key(*state, items, count);
        for (size_t i = 0; i < count; i++) {
            assert_true(items[i].key == keys[items[i].index]);
            assert_true(i == 0 || items[i - 1].key < items[i].key ||
                        (items[i - 1].key == items[i].key && items[i - 1].index < items[i].index));
        }
        arena_reset(*state);
    }
}

static void test_keys_are_in_the_order_of_their_numbers(void **state) {
    (void)state;
    static const int64_t integers[] = {INT64_MIN, -3, -1, 0, 1, 256, INT64_MAX};
    static const double reals[] = {-INFINITY, -2.5, -1e-300, 0, 1e-300, 1, 2.5, INFINITY};
    for (size_t i = 1; i < COUNT_OF(integers); i++)
        assert_true(sort_key_of_integer(integers[i - 1]) < sort_key_of_integer(integers[i]));
    for (size_t i = 1; i < COUNT_OF(reals); i++)
        assert_true(sort_key_of_real(reals[i - 1]) < sort_key_of_real(reals[i]));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(test_keys_ascend_and_equals_keep_their_order),
        cmocka_unit_test(test_keys_are_in_the_order_of_their_numbers)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
