#include "planner/graph/check.h"

#include <inttypes.h>

Scalar check_passing_verdict(const Check *check) {
    if (check->kind == CHECK_ASSERTION)
        return scalar_bool(true);
    return scalar_integer(check->kind == CHECK_PIVOTS ? CHECK_NO_FAULT : 0);
}

bool check_holds(const Check *check, const Scalar *values) {
    return values[0].value.integer == check_passing_verdict(check).value.integer;
}

bool check_can_stop(const Check *check) {
    return check->status != STATUS_OK && check->kind != CHECK_ASSERTION;
}

bool check_is_fatal(const Check *check, const Scalar *values) {
    return check_can_stop(check) && !check_holds(check, values);
}

static Label describe_pivot(const Check *check, int64_t code) {
    static const char *const faults[PIVOT_FAULT_COUNT][2] = {
        [PIVOT_MATRIX_NOT_FINITE] = {"holds NaN or Inf", NULL},
        [PIVOT_ZERO] = {"is singular", "is zero"},
        [PIVOT_NOT_POSITIVE] = {"is not positive definite", "is not above zero"},
        [PIVOT_OVERFLOW] = {"cannot be factored", "overflowed"},
        [PIVOT_RESULT_NOT_FINITE] = {"cannot be factored without overflow", NULL},
        [PIVOT_NOT_CONVERGED] = {"cannot be decomposed: the iteration did not converge", NULL},
        [PIVOT_TOO_MANY_SQUARINGS] = {"is too large in norm: raise max_squarings", NULL},
    };
    const char *const *words = faults[code % PIVOT_FAULT_COUNT];
    int64_t position = code / PIVOT_FAULT_COUNT;
    Label label = {": the matrix"};
    if (check->batch.rank > 0)
        label_append(&label, " of batch member %s",
                     shape_index_text(&check->batch, position / check->size).chars);
    label_append(&label, " %s", words[0]);
    if (words[1])
        label_append(&label, ": pivot %" PRId64 " (from 0) %s", position % check->size, words[1]);
    return label;
}

static Label describe_passes(const Check *check, const Scalar *values) {
    const Scalar *passes = values + check->value_count - check->loop_count;
    Label label = {0};
    for (int i = 0; i < check->loop_count; i++)
        label_append(&label, ", %sin pass %" PRId64 "%s of '%s'",
                     i > 0 || check_can_stop(check) ? "" : "first ", passes[i].value.integer,
                     i > 0 ? "" : " (from 0)", check->loops[i]);
    return label;
}

void check_report(const Check *check, const Scalar *values, Diagnostics *diagnostics) {
    int64_t verdict = values[0].value.integer;
    Label detail = {0};
    if (check->kind == CHECK_PIVOTS)
        detail = describe_pivot(check, verdict);
    else if (check->kind == CHECK_COUNT && check->unit)
        label_append(&detail, " (%" PRId64 " %s%s)", verdict, check->unit, plural(verdict));
    else if (check->value_count - check->loop_count == 3)
        label_append(&detail, " (the left side is %s and the right side %s)",
                     scalar_text(values[1]).chars, scalar_text(values[2]).chars);
    diagnostics_add(diagnostics, check->status == STATUS_OK ? SEVERITY_WARNING : SEVERITY_ERROR,
                    check->span, "%s%s%s", check->message, detail.chars,
                    describe_passes(check, values).chars);
    if (check->hint)
        diagnostics_hint(diagnostics, "%s", check->hint);
}
