// The names of a job, and the evaluation of expressions over them to values of the graph.
// Evaluation gives NULL after an error and reports nothing more about what depends on it.
#pragma once

#include "base/table.h"
#include "ir/graph/body.h"
#include "planner/frontend/frontend.h"
#include "planner/frontend/functions/function.h"

typedef enum SymbolKind {
    SYMBOL_PARAM,
    SYMBOL_INPUT,
    SYMBOL_STEP,
    SYMBOL_STATE,
    SYMBOL_INDEX,
    SYMBOL_MEMBER, // of a loop, as seen from outside
    SYMBOL_ARGUMENT,
} SymbolKind;

typedef struct Symbol {
    SymbolKind kind;
    Name name;
    int index; // among the job's params or inputs, or its frame's steps
    struct Frame *frame;
    struct Frame *loop; // if it names one
    const Value *value;
    int level;    // the highest of the swept params that were folded into it
    bool is_text; // an input that has no value, and can only be saved
} Symbol;

typedef LIST(Symbol *) Symbols;

#define MEMBER_ITERATIONS "iterations"
#define MEMBER_CONVERGED "converged"

typedef struct StepUse {
    bool is_needed;
    bool is_tested;        // `until` needs it
    bool is_always_tested; // and not just on a side of a conditional
    bool is_condition;     // `until` needs it, and it is bools that change between iterations
    struct Frame *loop;
} StepUse;

// The names of the job, or of one loop.
typedef struct Frame {
    struct Frame *parent;
    const Loop *loop;
    const char *path; // what goes before a step's name, as in "cg."
    bool is_unneeded;
    Table symbols;
    Steps steps;   // a loop's own, then one called "next.x" for each in its `next`
    StepUse *uses; // by step
    Indices order; // each step after those that it names
    Symbols members;
    Table members_by_name;
    struct References *references; // where resolve.c notes the steps that are named
} Frame;

// A mask that has been counted, so that its inputs are read once. The run checks each count.
typedef struct MaskCount {
    uint64_t hash;
    int64_t count;
} MaskCount;

typedef LIST(MaskCount) MaskCounts;

typedef struct Scope {
    Graph *graph;
    const Job *job;
    const InputHeader *headers;
    Frame top, *frame;
    bool is_dry_run; // only types and shapes are wanted of the loops that are met
    bool is_testing; // what is being evaluated decides whether a loop ends
    int sides;       // of conditionals, around what resolve.c is walking
    MaskCounts mask_counts;
    // For unrolling.c.
    UnrollableLoops unrolled;
    const char *iterations; // as Check.unrolled, within any of those; otherwise NULL
    bool is_spreading;      // the iterations of one of them are independent
    int64_t turn;           // the number of that iteration, over all such loops around it
    // For inlining.c.
    Table functions;               // the job's own, by name
    Table expansions;              // by the address of the call
    struct InlinedCall *expansion; // the innermost whose body is being walked, or NULL
    int expanded_terms;
} Scope;

// names.c

// Adds a symbol to the current frame; NULL, with a report, if the name is taken there.
Symbol *scope_define(Scope *scope, SymbolKind kind, Name name, int index);

// Defines the steps of the current frame, and makes a frame for each that is a loop.
void scope_define_steps(Scope *scope);

// The symbol that this very definition made; NULL for "_" and for a repeated name.
Symbol *scope_definition(const Scope *scope, Name name);

// What a name means in the current frame, or NULL.
Symbol *scope_find(const Scope *scope, const char *name);

// The symbol that an expression names: `x`, `next.x`, or a loop's `cg.x`. Otherwise NULL.
Symbol *scope_named_by(const Scope *scope, const Expr *expr);

// What `next.NAME` means: the state itself if it stays, and NULL if there is no such state.
Symbol *scope_next_of(const Scope *scope, const char *name);

// Whether the expression is `next.x` in a loop, whatever x is.
bool scope_is_next(const Scope *scope, const Expr *expr);

// resolve.c: fills the scope, and reports unknown and repeated names, and cycles.
void resolve_names(Scope *scope);
void resolve_warn_of_unneeded(Graph *graph, const Frame *frame);

// infer.c: builds the graph for every input, step, assertion and saved value.
void infer_values(Scope *scope, const InputHeader *headers);

// infer.c: one of the current frame's.
void infer_step(Scope *scope, int index);

// loops.c: gives values to the members of the loop, which has the current origin.
void infer_loop(Scope *scope, Frame *frame);

// unrolling.c

// Lists the loop among the graph's unrollable ones if it is such. Its dry run has just ended.
void unrolling_note(Graph *graph, const Loop *loop, const Body *dry_run);

// NULL if the loop is to stay one.
const UnrollableLoop *unrolling_wanted(const Scope *scope, const Loop *loop);

// In an unrolled loop, an integer as a constant, if it follows from the iteration's number and is
// from 0 to `most`. Otherwise NULL, and it is left to the run, which reports any fault in it.
const Value *unrolling_known_index(const Scope *scope, const Value *index, int64_t most);

// inputs.c
const Value *infer_input(Graph *graph, const Input *input, int index, const InputHeader *header);

// other_order.c: if the errors from `first_diagnostic` on would vanish with inputs read in the
// other order, adds a hint to the first of them.
void other_order_hint(const Scope *scope, const InputHeader *headers, int first_diagnostic);

// evaluate.c
const Value *evaluate(Scope *scope, const Expr *expr);

// A scalar known before the run. `what` names it in messages.
bool evaluate_constant(Scope *scope, const Expr *expr, const char *what, Scalar *constant);
bool evaluate_flag(Scope *scope, const Expr *expr, const char *what, int64_t *flag); // 0 or 1
bool evaluate_integer(Scope *scope, const Expr *expr, const char *what, int64_t *integer);

// An integer, a tuple of them, `A.shape` or a slice of that.
bool evaluate_integers(Scope *scope, const Expr *expr, const char *what, Shape *integers);

// Whether it is a method that stands for a function, such as `x.sum()`.
bool expr_is_function_method(const Expr *expr);

// lists.c: as evaluate, but nested lists of scalars are an array. `items` gets those scalars in
// row-major order, or else the one value.
const Value *evaluate_list(Scope *scope, const Expr *expr, Values *items);

// call.c: fills `count` results, which must be as many as the function has.
bool evaluate_call(Scope *scope, const Expr *expr, const Value **results, int count);

// The built-in function that a call, a method or an attribute stands for, or NULL.
const Function *call_function(const Expr *call);

// A function that has only a PARAMETER_REST to take arrays gives a result for each.
int call_result_count(const Function *function, const Expr *call);

// The parameter that an argument of a call is for, or NULL if there is none.
const Parameter *call_parameter(const Function *function, const Expr *call, int argument);

// Whether a bare name given for this parameter is a word, and not the name of a value.
bool call_takes_as_word(const Scope *scope, const Parameter *parameter, const Expr *expr);

// conditional.c: a conditional whose condition is computed at run time. Work that one side alone
// needs runs only if that side is taken, wherever it was built; checks count for the side in which
// they were added.

typedef struct Conditional {
    Body *sides[2]; // taken if the condition holds, and if not
    int first_checks[2];
    const Value *condition;
} Conditional;

// What is built next belongs to the side that is taken if the scalar is not zero.
Conditional conditional_open(Graph *graph, const Value *condition);

// What is built next belongs to the other side.
void conditional_otherwise(Graph *graph, Conditional *conditional);

// The two have one shape. The result has their common type.
const Value *conditional_close(Graph *graph, Conditional *conditional, const Value *when_true,
                               const Value *when_false);

// After an error, in place of conditional_close.
void conditional_abandon(Graph *graph, const Conditional *conditional);

// masks.c: the number of true elements, or a report of why only the run could tell.
bool mask_count(Scope *scope, const Value *mask, Span span, int64_t *count);

// masks.c: so many int64 indices, or the true places of a mask. NULL if only the run could tell, or
// unless they are from 0 to below `size`.
const int64_t *indices_on_host(Scope *scope, const Value *given, int64_t count, int64_t size);

// indexing.c
const Value *evaluate_index(Scope *scope, const Expr *expr);

// A method of `A.at[...]`.
const Value *evaluate_update(Scope *scope, const Expr *expr);

// The indices that a slice picks from `size`: start, start + step, ...
typedef struct SliceRange {
    int64_t start, step, length;
} SliceRange;

bool evaluate_range(Scope *scope, const Expr *slice, int64_t size, SliceRange *range);

// call.c: a check runs only if its subject is computed. A result that is constant or empty may
// never be, although the job uses it, and an index out of range must still fail that job. If
// `result` is such a value, makes the checks from index `first` on run whenever the current step is
// needed.
void keep_folded_checks(Scope *scope, int first, const Value *result);
