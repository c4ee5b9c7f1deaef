#include "ir/plan.h"

#include "base/prefetch.h"

const char *const task_kind_names[] = {"read", "compute", "transfer", "write"};

const Task *plan_next_task(const Plan *plan, int id) {
    enum { LEAD_OF_TASK = 16, LEAD_OF_OPERANDS = 8 };
    const Task *task = &plan->tasks.items[id];
    if (id + LEAD_OF_TASK >= plan->tasks.count)
        return task;
    prefetch(&task[LEAD_OF_TASK], sizeof *task);
    const Task *coming = &task[LEAD_OF_OPERANDS];
    prefetch(coming->operands, (size_t)coming->operand_count * sizeof(Operand));
    prefetch(coming->results, (size_t)coming->result_count * sizeof(Operand));
    prefetch(coming->after.items, (size_t)coming->after.count * sizeof(int));
    return task;
}

double task_most_runs(const Task *task) {
    double runs = 1;
    for (const PlanBody *body = task_runs_in(task); body; body = body->parent)
        runs *= (double)body->iterations;
    return runs;
}

int body_launches(const Plan *plan, const PlanBody *body) {
    int launches = 0;
    if (plan->tasks.items[body->begin].bundle)
        return launches;
    for (int id = body->begin + 1; id <= body->end; id++) {
        const Task *task = &plan->tasks.items[id];
        const Program *program = task->bundle ? NULL : task->settings.program;
        launches += !(task_is_boundary(task) && body_is_on_host(task->body));
        launches += program && program->parts > 1;
        if (task->bundle)
            id = task->bundle->first + task->bundle->count - 1;
        else if (task->primitive == PRIMITIVE_BEGIN)
            id = task->body->end;
    }
    return launches;
}

void task_list_steps(Arena *arena, const Task *task, NameSet *steps) {
    LIST_EACH(step, task->fused_steps)
        name_set_add(arena, steps, *step);
    name_set_add(arena, steps, task->step);
}

Label task_algorithm_text(const Task *task, bool in_full) {
    Label text = {0};
    if (task->expansion)
        label_append(&text, "%s", task->expansion);
    if (task->algorithm && (in_full || task->leaf != LEAF_GENERAL))
        label_append(&text, "%s%s", task->expansion ? "/" : "", task->algorithm);
    return text;
}

void rewrites_add_sparse_recipe(const Rewrites *rewrites, const char *step, Error *error) {
    const Rewrite *dense = NULL;
    LIST_EACH(note, *rewrites)
        if (strcmp(note->rule, REWRITE_DENSE_BLOCKS) == 0 &&
            (!dense || (step && strcmp(note->step, step) == 0)))
            dense = note;
    Error refusal = *error;
    if (dense)
        error_format(error,
                     "%s. Step '%s' %s. To keep it sparse, solve by conjugate gradients, ask for "
                     "part of a spectrum with k= or subset_by_index= and with no B but a diagonal "
                     "one, and save only products, sums or slices; see docs/sparse.md",
                     refusal.message, dense->step, dense->description);
}
