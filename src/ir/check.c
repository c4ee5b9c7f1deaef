#include "ir/check.h"

#include <inttypes.h>
#include <string.h>

Scalar check_passing_verdict(const Check *check) {
    if (check->kind == CHECK_ASSERTION)
        return scalar_bool(true);
    return scalar_integer(check->kind == CHECK_COUNT ? 0 : CHECK_NO_FAULT);
}

bool check_holds(const Check *check, const Scalar *values) {
    return values[0].value.integer == check_passing_verdict(check).value.integer;
}

bool check_can_stop(const Check *check) {
    return check->status != STATUS_OK && check->kind != CHECK_ASSERTION &&
           check->kind != CHECK_ACCURACY;
}

bool check_is_fatal(const Check *check, const Scalar *values) {
    return check_can_stop(check) && !check_holds(check, values);
}

static void describe_pivot(int64_t code, Label *label) {
    static const char *const faults[PIVOT_FAULT_COUNT][2] = {
        [PIVOT_MATRIX_NOT_FINITE] = {"holds NaN or Inf", NULL},
        [PIVOT_ZERO] = {"is singular", "is zero"},
        [PIVOT_NOT_POSITIVE] = {"is not positive definite", "is not above zero"},
        [PIVOT_OVERFLOW] = {"cannot be factored", "overflowed"},
        [PIVOT_NOT_SYMMETRIC] = {"is not symmetric: its triangles differ, and uplo=lower or "
                                 "uplo=upper would say which to read",
                                 NULL},
        [PIVOT_FILLED_ABOVE] =
            {"has numbers above its diagonal, and uplo=lower or uplo=upper would say which "
             "triangle is the factor",
             NULL},
        [PIVOT_RESULT_NOT_FINITE] = {"cannot be factored without overflow", NULL},
        [PIVOT_NOT_CONVERGED] =
            {"cannot be decomposed: no method that fits in memory converged to an accurate result",
             NULL},
        [PIVOT_TOO_MANY_SQUARINGS] = {"is too large in norm: raise max_squarings", NULL},
    };
    const char *const *words = faults[code % PIVOT_FAULT_COUNT];
    label_append(label, " %s", words[0]);
    if (words[1])
        label_append(label, ": pivot %" PRId64 " (from 0) %s", code / PIVOT_FAULT_COUNT, words[1]);
}

static Label describe_member(const Check *check, int64_t code) {
    int64_t detail = code % check->size;
    Label label = {": the matrix"};
    if (check->batch.rank > 0)
        label_append(&label, " of batch member %s",
                     shape_index_text(&check->batch, code / check->size).chars);
    if (check->kind == CHECK_PIVOTS)
        describe_pivot(detail, &label);
    else if (check->kind == CHECK_RANK)
        label_append(&label, " has rank %" PRId64 " of %" PRId64, detail, check->size);
    else
        label_append(&label, " is numerically singular, with an estimated condition %s %.1e",
                     detail == check->size - 1 ? "over" : "of",
                     (double)detail * CHECK_ERROR_STEP / check->epsilon);
    return label;
}

static Label describe_iterations(const Check *check, const Scalar *values) {
    const Scalar *iterations = values + check->value_count - check->loop_count;
    Label label = {0};
    for (int i = 0; i < check->loop_count; i++)
        label_append(&label, ", %sin iteration %" PRId64 "%s of '%s'",
                     i > 0 || check_can_stop(check) ? "" : "first ", iterations[i].value.integer,
                     i > 0 ? "" : " (from 0)", check->loops[i]);
    if (check->unrolled)
        label_append(&label, "%s", check->unrolled);
    return label;
}

// Only the message says which function failed.
static const char *convergence_hint(const Check *check) {
    if (strstr(check->message, "lstsq failed"))
        return "without room for an SVD, lstsq finds only up to 512 columns that depend on those "
               "before them; remove such columns, regularise by stacking a multiple of eye(n) "
               "under the matrix, or allow more device memory";
    return "for part of a spectrum, save all the values to get the full decomposition, which needs "
           "room for the dense matrix; or narrow the spectrum, by removing fixed unknowns instead "
           "of penalising them";
}

void check_report(const Check *check, const Scalar *values, Diagnostics *diagnostics) {
    int64_t verdict = values[0].value.integer;
    Label detail = {0};
    if (check->kind != CHECK_ASSERTION && check->kind != CHECK_COUNT)
        detail = describe_member(check, verdict);
    else if (check->kind == CHECK_COUNT && check->unit)
        label_append(&detail, " (%" PRId64 " %s%s)", verdict, check->unit, plural(verdict));
    else if (check->value_count - check->loop_count == 3)
        label_append(&detail, " (the left side is %s and the right side %s)",
                     scalar_text(values[1]).chars, scalar_text(values[2]).chars);
    diagnostics_add(diagnostics, check->status == STATUS_OK ? SEVERITY_WARNING : SEVERITY_ERROR,
                    check->span, "%s%s%s", check->message, detail.chars,
                    describe_iterations(check, values).chars);
    if (check->hint)
        diagnostics_hint(diagnostics, "%s", check->hint);
    else if (check->kind == CHECK_PIVOTS && verdict % PIVOT_FAULT_COUNT == PIVOT_NOT_CONVERGED)
        diagnostics_hint(diagnostics, "%s", convergence_hint(check));
}
