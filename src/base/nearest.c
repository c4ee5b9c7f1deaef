#include "base/nearest.h"

#include "base/numbers.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

// In half edits, so that a wrong case counts for less than a wrong letter.
enum { EDIT = 2, WRONG_CASE = 1, LONGEST = 128 };

static int substitution_cost(char a, char b) {
    if (a == b)
        return 0;
    return tolower((unsigned char)a) == tolower((unsigned char)b) ? WRONG_CASE : EDIT;
}

// Insertions, deletions, substitutions and swaps of neighbours.
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
    int rows[3][LONGEST + 1] = {{0}};
    for (int i = 0; i <= a_length; i++) {
        int *row = rows[i % 3];
        const int *above = rows[(i + 2) % 3];
        const int *two_above = rows[(i + 1) % 3];
        for (int j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                row[j] = (i + j) * EDIT;
                continue;
            }
            int64_t cost = smaller(smaller(above[j], row[j - 1]) + EDIT,
                                   above[j - 1] + substitution_cost(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost = smaller(cost, two_above[j - 2] + EDIT);
            row[j] = (int)cost;
        }
    }
    return rows[a_length % 3][b_length];
}

bool nearest_offer(Nearest *nearest, const char *candidate) {
    int typed_length = (int)strnlen(nearest->typed, LONGEST + 1);
    int length = (int)strnlen(candidate, LONGEST + 1);
    int allowed = EDIT * (int)larger(1, (larger(typed_length, length) + 1) / 3);
    if (typed_length > LONGEST || length > LONGEST || abs(typed_length - length) * EDIT > allowed)
        return false;
    int distance = edit_distance(nearest->typed, typed_length, candidate, length);
    if (distance > allowed || (nearest->best && distance >= nearest->distance))
        return false;
    nearest->best = candidate;
    nearest->distance = distance;
    return true;
}

const char *nearest_word(const char *typed, const char *const *words) {
    Nearest nearest = {.typed = typed};
    for (; *words; words++)
        nearest_offer(&nearest, *words);
    return nearest.best;
}
