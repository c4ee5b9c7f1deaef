#include "driver/sweep/points.h"

#include "parser/number.h"

static void type_overridden_key(Job *job, SweepKey *key, const Diagnostics *diagnostics) {
    Diagnostics discarded = {.arena = arena_nested(diagnostics->arena),
                             .source = diagnostics->source};
    SweepKey whole = {.span = key->span, .formula = key->formula};
    if (formula_evaluate(job, &whole, &discarded) && whole.numbers)
        job_widen_pinned(job, key, whole.dtype);
    arena_reset(discarded.arena);
}

Points points_of(Job *job, Diagnostics *diagnostics) {
    Points points = {.job = job, .count = 1};
    double count = 1;
    LIST_EACH(key, job->sweep) {
        if (key->formula && job->params.items[key->param].level == 0)
            type_overridden_key(job, key, diagnostics);
        // Once the limit is passed, evaluating more keys would only waste time and memory.
        else if (key->formula && count <= SWEEP_MAX_POINTS)
            points.are_too_many |= !formula_evaluate(job, key, diagnostics);
        if (count <= SWEEP_MAX_POINTS && count * key->count > SWEEP_MAX_POINTS)
            diagnostics_error(diagnostics, key->span,
                              "this brings the sweep to %.0f points, and it may have at most %d",
                              count * key->count, SWEEP_MAX_POINTS);
        count *= key->count > 0 ? key->count : 1;
    }
    points.are_too_many |= count > SWEEP_MAX_POINTS;
    points.are_named =
        job->sweep.count > 0 && !points.are_too_many && LIST_ALL(key, job->sweep, key->count > 0);
    for (int key = job->sweep.count - 1; key >= 0; key--) {
        points.sizes[key] = points.are_named ? job->sweep.items[key].count : 1;
        points.strides[key] = points.count;
        points.count *= points.sizes[key];
    }
    return points;
}

// The first evaluation reports nothing: the steps are not parsed yet, and a formula may name one.
bool points_precheck(Job *job, Diagnostics *diagnostics) {
    Diagnostics discarded = {.arena = arena_nested(diagnostics->arena),
                             .source = diagnostics->source};
    double count = 1;
    for (int i = 0; i < job->sweep.count && count <= SWEEP_MAX_POINTS; i++) {
        SweepKey key = job->sweep.items[i];
        bool is_swept = job->params.items[key.param].level > 0;
        if (key.formula && is_swept && !formula_evaluate(job, &key, &discarded))
            key.count = SWEEP_MAX_POINTS + 1;
        count *= key.count > 0 ? key.count : 1;
    }
    arena_release(discarded.arena);
    return count > SWEEP_MAX_POINTS && points_of(job, diagnostics).are_too_many;
}

int points_combinations(const Points *points, Keys keys) {
    int count = 1;
    for (int key = 0; keys >> key; key++)
        count *= keys_have(keys, key) ? points->sizes[key] : 1;
    return count;
}

int points_combination_at(const Points *points, Keys keys, int point) {
    int combination = 0;
    for (int key = 0; keys >> key; key++)
        if (keys_have(keys, key))
            combination = combination * points->sizes[key] + points_value(points, point, key);
    return combination;
}

int points_first_with(const Points *points, Keys keys, int combination) {
    int point = 0;
    for (int key = points->job->sweep.count - 1; key >= 0; key--) {
        if (!keys_have(keys, key))
            continue;
        point += combination % points->sizes[key] * points->strides[key];
        combination /= points->sizes[key];
    }
    return point;
}

int points_changed_level(const Points *points, int from, int to) {
    for (int key = 0; from != NO_POINT && key < points->job->sweep.count; key++)
        if (points_value(points, from, key) != points_value(points, to, key))
            return key + 1;
    return 0;
}

const char *points_key_name(const Points *points, int key) {
    return points->job->params.items[points->job->sweep.items[key].param].name.text;
}

const char *points_text(Arena *arena, const Points *points, int point, int key) {
    const SweepKey *swept = &points->job->sweep.items[key];
    int value = points_value(points, point, key);
    if (swept->texts)
        return swept->texts[value];
    return arena_format(arena, "%s",
                        scalar_text((Scalar){swept->dtype, swept->numbers[value]}).chars);
}

const char *points_name(Arena *arena, const Points *points, int point) {
    const char *name = arena_format(arena, "%d (", point);
    for (int key = 0; key < points->job->sweep.count; key++)
        name = arena_format(arena, "%s%s = %s%s", name, points_key_name(points, key),
                            points_text(arena, points, point, key),
                            key + 1 < points->job->sweep.count ? ", " : ")");
    return name;
}

void points_add_context(Arena *arena, const Points *points, int point, Error *error) {
    if (points->are_named)
        error_add_context(error, "at point %s", points_name(arena, points, point));
}

Job *points_job(Arena *arena, const Points *points, int point, Keys variables) {
    Job *job = ARENA_COPY(arena, points->job, 1);
    job->params.items = ARENA_COPY(arena, job->params.items, job->params.count);
    for (int key = 0; key < job->sweep.count; key++) {
        const SweepKey *swept = &job->sweep.items[key];
        Param *param = &job->params.items[swept->param];
        param->text = swept->count > 0 ? points_text(arena, points, point, key) : NULL;
        param->is_variable = keys_have(variables, key);
        param->is_number = param->text && swept->numbers;
        if (param->is_number)
            param->number =
                (Scalar){swept->dtype, swept->numbers[points_value(points, point, key)]};
        else
            param->is_number = param->text && number_from_text(param->text, &param->number);
    }
    return job;
}
