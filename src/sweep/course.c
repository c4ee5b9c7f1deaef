#include "sweep/course.h"

#include <math.h>

static const Level *levels_of(const Course *course, int variant) {
    return &course->levels[(size_t)variant * (size_t)course->level_count];
}

static void make_room(Course *course, const Plan *plan) {
    const Job *job = course->survey->points.job;
    Room *room = &course->room;
    room_include(room, plan);
    LIST_EACH(task, plan->tasks) {
        if (task->kind == TASK_READ && task->dataset < job->inputs.count &&
            job->inputs.items[task->dataset].keys && course->survey->points.count > 1) {
            Landing *landing = &room->landings[task->dataset];
            landing->device = task->device;
            landing->bytes = larger(landing->bytes, (int64_t)task->bytes);
        }
    }
}

// Above the largest plan, if they all fit there.
static void place_landings(Arena *arena, Course *course) {
    Room *room = &course->room;
    int64_t *tops = ARENA_NEW(arena, int64_t, (size_t)course->machine.device_count);
    for (int device = 0; device < course->machine.device_count; device++)
        tops[device] = room->bytes[device];
    bool fit = true;
    for (int input = 0; fit && input < room->landing_count; input++) {
        Landing *landing = &room->landings[input];
        landing->offset = tops[landing->device];
        tops[landing->device] += round_up(landing->bytes, PRIMITIVE_ALIGNMENT);
        fit = tops[landing->device] <= course->machine.memory_bytes;
    }
    for (int input = 0; input < room->landing_count; input++)
        course->landing_bytes += round_up(room->landings[input].bytes, PRIMITIVE_ALIGNMENT);
    course->loads_ahead = fit && course->landing_bytes > 0;
    if (course->loads_ahead)
        room->bytes = tops;
    else
        room->landing_count = 0;
}

static Status plan_variant(const Course *course, int variant, Arena *arena, const Plan **plan,
                           Error *error) {
    Survey *survey = course->survey;
    Plan *made = NULL;
    Status status = planner_plan(survey_take_graph(survey, variant, arena), &course->machine,
                                 course->options, &made, error);
    if (status != STATUS_OK)
        points_add_context(arena, &survey->points, survey->variants.items[variant].first_point,
                           error);
    *plan = made;
    return status;
}

Status course_plan(Arena *arena, Survey *survey, const Machine *machine, PlanOptions options,
                   Course **made, Error *error) {
    const Job *job = survey->points.job;
    Course *course = *made = ARENA_NEW(arena, Course, 1);
    size_t level_count = (size_t)job->sweep.count + 1;
    *course =
        (Course){.survey = survey,
                 .machine = *machine,
                 .options = options,
                 .level_count = (int)level_count,
                 .levels = ARENA_NEW(arena, Level, (size_t)survey->variants.count * level_count),
                 .room = {.bytes = ARENA_NEW(arena, int64_t, (size_t)machine->device_count),
                          .landings = ARENA_NEW(arena, Landing, (size_t)job->inputs.count),
                          .landing_count = job->inputs.count}};
    Arena *scratch = arena_nested(arena);
    for (int variant = 0; variant < survey->variants.count; variant++) {
        const Plan *plan = NULL;
        TRY(plan_variant(course, variant, variant == 0 ? arena : scratch, &plan, error));
        course->first = variant == 0 ? plan : course->first;
        course->options.dump = NULL;
        make_room(course, plan);
        if (job->sweep.count > 0)
            levels_summarise(scratch, plan, &course->levels[(size_t)variant * level_count],
                             course->level_count);
        arena_reset(scratch);
    }
    arena_release(scratch);
    place_landings(arena, course);
    return STATUS_OK;
}

Status course_replan(const Course *course, int variant, Arena *arena, const Plan **plan,
                     Error *error) {
    *plan = course->first;
    return variant == 0 ? STATUS_OK : plan_variant(course, variant, arena, plan, error);
}

int course_common_levels(const Course *course, int variant, int other) {
    int level = 0;
    while (level < course->level_count &&
           levels_of(course, variant)[level].digest == levels_of(course, other)[level].digest)
        level++;
    return level;
}

int course_start_level(const Course *course, int from, int to) {
    const Survey *survey = course->survey;
    if (from == NO_POINT)
        return 0;
    return (int)smaller(points_changed_level(&survey->points, from, to),
                        course_common_levels(course, survey_variant_at(survey, from),
                                             survey_variant_at(survey, to)));
}

// The sum over the levels that run at a point.
static Level work_at(const Course *course, int point, int start_level) {
    const Level *levels = levels_of(course, survey_variant_at(course->survey, point));
    Level sum = {0};
    for (int level = start_level; level < course->level_count; level++) {
        sum.read_seconds += levels[level].read_seconds;
        sum.compute_seconds += levels[level].compute_seconds;
        sum.write_seconds += levels[level].write_seconds;
        sum.flops += levels[level].flops;
    }
    return sum;
}

Forecast course_forecast(const Course *course) {
    Level before = work_at(course, 0, 0);
    Forecast forecast = {course->first->predicted_seconds, course->first->predicted_compute_seconds,
                         before.flops, true};
    for (int point = 1; point < course->survey->points.count; point++) {
        int level = course_start_level(course, point - 1, point);
        Level work = work_at(course, point, level);
        double hidden = course->loads_ahead ? before.compute_seconds + before.write_seconds : 0;
        forecast.seconds +=
            fmax(0, work.read_seconds - hidden) + work.compute_seconds + work.write_seconds;
        forecast.compute_seconds += work.compute_seconds;
        forecast.flops += work.flops;
        forecast.keeps_level_zero &= level > 0;
        before = work;
    }
    return forecast;
}
