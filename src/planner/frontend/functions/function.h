// The description of a function that jobs can call. `check`, `lapipe ops` and the reference page
// all come from it.
#pragma once

#include "base/nearest.h"
#include "ir/graph/build.h"
#include "ir/graph/value.h"

enum { FUNCTION_MAX_PARAMETERS = 9, FUNCTION_MAX_RESULTS = 3 };

// All but arrays must be known before the run.
typedef enum ParameterKind {
    PARAMETER_ARRAY,
    PARAMETER_ARRAYS, // one, or a list
    PARAMETER_REST,   // all the remaining positional arguments, as arrays
    PARAMETER_TEXT,
    PARAMETER_INTEGER,
    PARAMETER_INTEGERS, // one, or a tuple
    PARAMETER_NUMBER,   // or one of `words`, if it has any
    PARAMETER_FLAG,
    PARAMETER_WORD,
} ParameterKind;

typedef struct Parameter {
    const char *name;
    ParameterKind kind;
    const char
        *default_text; // the default as a user would type it; NULL if the argument is required
    bool keyword_only; // so is every parameter after it
    bool may_be_none;  // even if that is not its default
    bool is_scalar;    // so a 1 x 1 matrix is taken for one
    bool takes_list;   // of scalars, as an array; they are then the argument's `values`
    const char *const *words;
    const char *letters; // BLAS's letter for each word, or NULL
} Parameter;

typedef struct Argument {
    bool present; // false for None
    Span span;
    const Value *value;
    Values values;
    bool is_list; // the values were written in brackets
    const char *text;
    Scalar number;
    int64_t integer; // also a flag
    Shape integers;
    int word; // its position in `words`, or -1
} Argument;

typedef struct Call {
    Graph *graph;
    const struct Function *function;
    Argument arguments[FUNCTION_MAX_PARAMETERS];
    const Value *results[FUNCTION_MAX_RESULTS];
} Call;

typedef struct Function {
    const char *name;
    const char *help;
    Parameter parameters[FUNCTION_MAX_PARAMETERS];
    const char *results[FUNCTION_MAX_RESULTS + 1]; // their names, if there are several
    int variant;                                   // for a `build` that serves several functions
    // Checks types and shapes and makes the nodes. Gives the first result and puts any others in
    // `call->results`, or reports an error and gives NULL.
    const Value *(*build)(Call *call);
    bool gives_size; // which is weak, like a literal
} Function;

typedef struct Family {
    const char *name;
    const Function *functions; // ends with one that has no name
} Family;

// Ends with one that has no name.
extern const Family function_families[];

const Function *function_find(const char *name);

// What to say of a call of the unknown `nearest.typed`; may be empty. `nearest` has been offered
// the job's own functions.
Label function_hint(Nearest nearest);

int function_parameter_count(const Function *function);
int function_positional_count(const Function *function);
int function_result_count(const Function *function);

// The position of a parameter, or -1.
int function_parameter_index(const Function *function, const char *name);

// An absent argument if the function has no such parameter.
const Argument *call_argument(const Call *call, const char *name);

// Parameters that many functions have.
#define ARRAY(parameter_name)                                                                      \
    { .name = (parameter_name) }
#define ARRAY_OR_LIST(parameter_name)                                                              \
    { .name = (parameter_name), .takes_list = true }
#define FLAG(parameter_name)                                                                       \
    { (parameter_name), PARAMETER_FLAG, .default_text = "false" }
#define LETTERED(parameter_name, choices, first, initials)                                         \
    {                                                                                              \
        (parameter_name), PARAMETER_WORD, .default_text = (first), .keyword_only = true,           \
                                          .words = (choices), .letters = (initials)                \
    }
#define WORD(parameter_name, choices, first) LETTERED(parameter_name, choices, first, NULL)
#define OPTIONAL(parameter_name)                                                                   \
    { (parameter_name), .default_text = "None" }
#define SCALAR(parameter_name)                                                                     \
    { (parameter_name), .is_scalar = true }
#define INTEGER(parameter_name, first)                                                             \
    { (parameter_name), PARAMETER_INTEGER, .default_text = (first) }
#define AXES                                                                                       \
    { "axis", PARAMETER_INTEGERS, .default_text = "None", .keyword_only = true }
#define AXIS(first)                                                                                \
    { "axis", PARAMETER_INTEGER, .default_text = (first), .keyword_only = true }
#define AXIS_OR_NONE(first)                                                                        \
    {                                                                                              \
        "axis", PARAMETER_INTEGER, .default_text = (first), .keyword_only = true,                  \
                                   .may_be_none = true                                             \
    }
#define DTYPE WORD("dtype", dtype_names, "None")
