// The checks that the libraries do not make: potrf can report success on NaN, and trsm divides by
// zero without a word. `faults` hold a PivotFault for each member, or PIVOT_FAULT_COUNT for none.
//
// Each check is made only if its `subject` is computed. Under on_fail=nan it is a warning, and the
// function gives a bool for each member, true if it failed; otherwise it gives NULL.
#pragma once

#include "ir/graph/factors.h"

extern const char faults_singular_hint[];

// For each member, whether all its elements are finite.
const Value *build_members_finite(Graph *graph, const Value *matrix);

// `fault` for the members of which `holds` is false, and `others`, which may be NULL, for the rest.
const Value *faults_unless(Graph *graph, const Value *holds, PivotFault fault, const Value *others);

// PIVOT_MATRIX_NOT_FINITE for such members. `read` masks the elements that count; NULL for all.
const Value *faults_unless_finite(Graph *graph, const Value *matrix, const Value *read);

// Checks that no member has a fault.
const Value *faults_check_members(Graph *graph, const CallSite *site, const Value *faults,
                                  const Value *subject);

// Checks the pivots of a factorisation, and the `faults` of the matrix that it was given.
const Value *faults_check_factors(Graph *graph, const Factors *factors, const Value *faults);

// What that check would find in the LU factors of a matrix, as the GESV_FAULTS of gesv.h.
const Value *faults_of_lu(Graph *graph, const Factors *factors, const Value *faults);

// These check a matrix that is solved with: a triangle, one whose diagonal counts as ones and is
// not read, a diagonal given as a vector, and L and U together.
const Value *faults_check_triangle(Graph *graph, const CallSite *site, const Value *matrix,
                                   bool upper, const Value *subject);
const Value *faults_check_unit_triangle(Graph *graph, const CallSite *site, const Value *matrix,
                                        bool upper, const Value *subject);
const Value *faults_check_diagonal(Graph *graph, const CallSite *site, const Value *diagonal,
                                   const Value *subject);
const Value *faults_check_lu(Graph *graph, const CallSite *site, const Value *matrix,
                             const Value *subject);

// The verdict of a check: member * size + detail for the first element that `fails`, or
// CHECK_NO_FAULT. Those two have the batch axes and one more.
const Value *faults_first_code(Graph *graph, int64_t size, const Value *fails,
                               const Value *details);

// NaN in the members that `failed`, if that is not NULL. The last `rank` axes are a member's own.
const Value *faults_blank(Graph *graph, const Value *value, const Value *failed, int rank);
