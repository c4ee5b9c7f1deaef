#include "exec/compute.h"

static int level_of(const Plan *plan, int check) {
    return plan->tasks.items[plan->checks.items[check].task].level;
}

// What an assertion doubts was still computed as written, so that is kept.
static bool fails_point(const Failures *failures, int index) {
    const Check *check = &failures->run->plan->checks.items[index].check;
    return failures->are_survived && check->status == STATUS_NUMERICAL &&
           check->kind != CHECK_ASSERTION &&
           !check_holds(check, failures->run->outcome->checks[index].values);
}

void failures_note_level(Failures *failures, int level) {
    int known = failures->level;
    while (level < known && !atomic_compare_exchange_weak(&failures->level, &known, level))
        continue;
}

bool failures_note_check(Failures *failures, int check) {
    bool fails = fails_point(failures, check);
    if (fails)
        failures_note_level(failures, level_of(failures->run->plan, check));
    return fails;
}

void failures_begin_run(Failures *failures) {
    const Plan *plan = failures->run->plan;
    failures->level = NO_FAILED_LEVEL;
    for (int i = 0; i < plan->checks.count; i++)
        if (resume_skips(failures->run->resume, plan->checks.items[i].task))
            failures_note_check(failures, i);
}

bool failures_end_loop(const Failures *failures, const Task *boundary) {
    return task_is_boundary(boundary) && boundary->body->repeats &&
           boundary->level >= failures->level;
}

// Within a level, the checks are listed with causes before their effects.
void failures_conclude(const Failures *failures) {
    Outcome *outcome = failures->run->outcome;
    outcome->failed_check = NO_CHECK;
    outcome->failed_level = NO_FAILED_LEVEL;
    for (int i = 0; i < failures->run->plan->checks.count; i++)
        if (fails_point(failures, i) && level_of(failures->run->plan, i) < outcome->failed_level) {
            outcome->failed_check = i;
            outcome->failed_level = level_of(failures->run->plan, i);
        }
}
