// Conditions that are checked at run time. Each is a scalar computed by ordinary tasks, so no
// backend knows of them; the host reads it when its segment ends.
#pragma once

#include "base/diagnostics.h"
#include "base/job_constants.h"
#include "base/scalar.h"
#include "base/shape.h"

enum { CHECK_MAX_VALUES = 1 + LOOP_MAX_DEPTH };

typedef enum CheckKind {
    CHECK_ASSERTION, // a bool that must hold, then the two sides if it is a comparison
    CHECK_COUNT,     // the number of offending `units`, which must be 0
    // These are CHECK_NO_FAULT, or else member * size + detail for the first member that fails.
    CHECK_PIVOTS,   // pivot * PIVOT_FAULT_COUNT + fault
    CHECK_ACCURACY, // the relative error of a solve, in units of CHECK_ERROR_STEP
    CHECK_RANK,     // the rank of a matrix whose full rank is `size`
} CheckKind;

typedef enum PivotFault {
    PIVOT_MATRIX_NOT_FINITE,
    PIVOT_ZERO,
    PIVOT_NOT_POSITIVE,
    PIVOT_OVERFLOW,
    // Faults of a whole member, which name no pivot.
    PIVOT_NOT_SYMMETRIC,
    PIVOT_FILLED_ABOVE,
    PIVOT_RESULT_NOT_FINITE,
    PIVOT_NOT_CONVERGED,
    PIVOT_TOO_MANY_SQUARINGS,
    PIVOT_FAULT_COUNT,
} PivotFault;

#define CHECK_NO_FAULT INT64_MAX
#define CHECK_ERROR_STEP 0x1p-8
#define CHECK_ERROR_CODES (INT64_C(1) << 30)

typedef struct Check {
    CheckKind kind;
    Status status; // of the job if the check does not hold; STATUS_OK makes it a warning
    Span span;
    const char *message;
    const char *hint;
    const char *unit; // what CHECK_COUNT counts, or NULL to leave the count out
    Shape batch;      // of the members
    int64_t size;
    double epsilon; // of the solve that CHECK_ACCURACY judges
    int value_count;
    // The loops around it, innermost first. The last values are the iterations in which it failed.
    const char *const *loops;
    int loop_count;
    const char *unrolled; // the same for the loops that were unrolled, as text; or NULL
} Check;

// The verdict, which is a check's first value, when the check holds.
Scalar check_passing_verdict(const Check *check);

bool check_holds(const Check *check, const Scalar *values);

// Whether a failure stops the run. After a failed assertion or an inaccurate solve it goes on,
// to keep the results.
bool check_can_stop(const Check *check);
bool check_is_fatal(const Check *check, const Scalar *values);

// Adds the error or warning for a check that does not hold.
void check_report(const Check *check, const Scalar *values, Diagnostics *diagnostics);
