#include "planner/plan.h"

#include <stdlib.h>

const char *const task_kind_names[] = {"read", "compute", "transfer", "write"};

static int compare_indices(const void *left, const void *right) {
    return COMPARE(*(const int *)left, *(const int *)right);
}

void indices_sort_distinct(Indices *indices) {
    if (indices->count == 0)
        return;
    qsort(indices->items, (size_t)indices->count, sizeof(int), compare_indices);
    int kept = 1;
    LIST_EACH(index, *indices)
        if (*index != indices->items[kept - 1])
            indices->items[kept++] = *index;
    indices->count = kept;
}

double task_most_runs(const Task *task) {
    double runs = 1;
    for (const PlanBody *body = task_runs_in(task); body; body = body->parent)
        runs *= (double)body->passes;
    return runs;
}
