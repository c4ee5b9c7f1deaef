#include "sweep/walk.h"

Walk *walk_new(Arena *arena, const Course *course, const Target *target) {
    const Job *job = course->survey->points.job;
    size_t inputs = (size_t)job->inputs.count;
    size_t params = (size_t)job->params.count;
    Walk *walk = ARENA_NEW(arena, Walk, 1);
    *walk = (Walk){.arena = arena,
                   .course = course,
                   .target = target,
                   .point = NO_POINT,
                   .plan_arenas = {arena_nested(arena), arena_nested(arena)},
                   .sources = ARENA_NEW(arena, InputSource, inputs + params),
                   .param_values = ARENA_NEW(arena, Wide, params),
                   .ahead = ARENA_NEW(arena, const Dataset *, inputs)};
    return walk;
}

static void find_sources(Walk *walk, int point) {
    const Survey *survey = walk->course->survey;
    const Job *job = survey->points.job;
    for (int i = 0; i < job->inputs.count; i++)
        walk->sources[i] =
            (InputSource){files_at(&survey->files, point, i), job->inputs.items[i].values};
    for (int index = 0; index < job->sweep.count; index++) {
        const SweepKey *key = &job->sweep.items[index];
        if (!keys_have(survey->variables, index))
            continue;
        Wide *stored = &walk->param_values[key->param];
        wide_store(&key->numbers[points_value(&survey->points, point, index)], 1, stored, 1,
                   key->dtype);
        walk->sources[plan_param_source(job->inputs.count, key->param)].values = stored;
    }
}

Status walk_run(Walk *walk, int point, int next, const Sink *sink, Progress progress,
                Error *error) {
    (void)next;
    Survey *survey = walk->course->survey;
    find_sources(walk, point);
    if (!walk->execution || survey->points.count > 1) {
        Arena *arena = walk->plan_arenas[0];
        arena_reset(arena);
        walk->plan = walk->course->first;
        if (survey->points.count > 1) {
            Diagnostics found = {.arena = arena, .source = survey->source};
            Plan *plan = NULL;
            TRY(planner_plan(planner_check(points_job(arena, &survey->points, point, 0),
                                           files_headers(arena, &survey->files, point), &found),
                             &walk->course->machine, walk->course->options, &plan, error));
            walk->plan = plan;
        }
        walk->outcome = outcome_new(arena, walk->plan);
        TRY(execution_open(arena, walk->target, walk->plan, walk->sources, &walk->execution,
                           error));
    }
    walk->point = point;
    return execution_run(walk->execution, sink, progress, &walk->outcome, error);
}
