// The job's own functions. Each call gets a copy of the body with the arguments in place of the
// parameters, so the other passes meet only ordinary expressions. An argument that must be computed
// gets a name of its own, which no job can spell, and is computed once however often it is used.
#pragma once

#include "planner/frontend/scope.h"

typedef struct UserFunction {
    const Definition *definition;
    bool broken; // its error has been reported, and calls of it fail without another
} UserFunction;

typedef struct Binding {
    Symbol *symbol; // NULL if the body never uses the expression
    const Expr *expr;
} Binding;

typedef struct InlinedCall {
    UserFunction *function;
    const Expr *call;       // NULL for the check of a function by itself
    LIST(Binding) bindings; // they belong to the caller, so they are walked before entering
    const Expr *body;
    // While it is entered.
    struct InlinedCall *caller;
    int depth; // of its body and its callers' together
    int earlier_diagnostics;
} InlinedCall;

// Fills `scope->functions`, and reports names that repeat. They hide the built-in functions, so
// that a new one of those breaks no job.
void inlining_define(Scope *scope);

// NULL if the job defines no such function.
UserFunction *inlining_function(const Scope *scope, const char *name);

// Expands a call; with none, the body alone, for a check of its names. NULL after an error.
InlinedCall *inlining_expand(Scope *scope, UserFunction *function, const Expr *call);

// These surround each walk over a body. Entering reports recursion and too great a depth, and
// leaving adds the call's line to what was reported meanwhile.
bool inlining_enter(Scope *scope, InlinedCall *expansion);
void inlining_leave(Scope *scope);

// As evaluate_call, for a call that has been expanded.
bool inlining_evaluate(Scope *scope, const Expr *call, const Value **results, int count);
