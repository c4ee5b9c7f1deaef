// The names of a job, and the evaluation of expressions over them to values of the graph.
// Evaluation gives NULL after an error and reports nothing more about what depends on it.
#pragma once

#include "base/table.h"
#include "planner/ops/function.h"
#include "planner/planner.h"

typedef enum SymbolKind { SYMBOL_PARAM, SYMBOL_INPUT, SYMBOL_STEP, SYMBOL_ARGUMENT } SymbolKind;

typedef struct Symbol {
    SymbolKind kind;
    Name name;
    int index; // among the job's params, inputs or steps
    const Value *value;
} Symbol;

typedef struct Scope {
    Graph *graph;
    const Job *job;
    Table symbols;
    Indices step_order; // each step after those that it names
    bool *step_is_needed;
    // For inlining.c.
    Table functions;             // the job's own, by name
    Table expansions;            // by the address of the call
    struct Expansion *expansion; // the innermost whose body is being walked, or NULL
    int expanded_terms;
} Scope;

// resolve.c: fills the scope, and reports unknown and repeated names, and cycles.
void resolve_names(Scope *scope);
void resolve_warn_of_unneeded(Scope *scope);

// The symbol that this very definition made; NULL for "_" and for a repeated name.
Symbol *scope_definition(const Scope *scope, Name name);

// infer.c: builds the graph for every input, step, assertion and saved value.
void infer_values(Scope *scope, const InputHeader *headers);

// inputs.c
const Value *infer_input(Graph *graph, const Input *input, int index, const InputHeader *header);

// evaluate.c
const Value *evaluate(Scope *scope, const Expr *expr);

// A scalar known before the run. `what` names it in messages.
bool evaluate_constant(Scope *scope, const Expr *expr, const char *what, Scalar *constant);
bool evaluate_integer(Scope *scope, const Expr *expr, const char *what, int64_t *integer);

// An integer, a tuple of them, `A.shape` or a slice of that.
bool evaluate_integers(Scope *scope, const Expr *expr, const char *what, Shape *integers);

// call.c: fills `count` results, which must be as many as the function has.
bool evaluate_call(Scope *scope, const Expr *expr, const Value **results, int count);

// The parameter that an argument of a call is for, or NULL if there is none.
const Parameter *call_parameter(const Function *function, const Expr *call, int argument);

// Whether a bare name given for this parameter is a word, and not the name of a value.
bool call_takes_as_word(const Scope *scope, const Parameter *parameter, const Expr *expr);

// indexing.c
const Value *evaluate_index(Scope *scope, const Expr *expr);

// A method of `A.at[...]`.
const Value *evaluate_update(Scope *scope, const Expr *expr);

// The indices that a slice picks from `size`: start, start + step, ...
typedef struct Range {
    int64_t start, step, length;
} Range;

bool evaluate_range(Scope *scope, const Expr *slice, int64_t size, Range *range);
