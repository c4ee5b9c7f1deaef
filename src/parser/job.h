// A job file as data: its keys checked, its paths resolved and its expressions parsed. What had
// an error is kept with a NULL in it, so that its name raises no further errors.
#pragma once

#include "base/host_array.h"
#include "base/job_constants.h"
#include "base/view.h"
#include "parser/expr.h"

typedef struct Name {
    const char *text;
    Span span;
} Name;

typedef struct Param {
    Name name;
    const char *text; // exactly as typed; NULL after an error
    bool is_number;   // or bool
    Scalar number;
    int level;        // of a swept param, its place among the sweep's keys, from 1; otherwise 0
    bool is_variable; // a swept number that is read at run time like an input, not folded in
} Param;

enum { SWEEP_MAX_KEYS = 24, SWEEP_MAX_POINTS = 1000000 };

// A set of the sweep's keys, one bit each.
typedef unsigned Keys;

// A swept param and its values. One that `--set` pins has just that value.
typedef struct SweepKey {
    int param;
    Span span;           // of the values
    const Expr *formula; // or NULL; the caller evaluates it, for the values or a pinned key's type
    int count;           // 0 until then, and after an error
    const char **texts;  // as typed or matched; NULL for a formula's
    Wide *numbers;       // NULL unless every value is a number
    DType dtype;
    bool is_matched; // by `glob`, so the values are paths from the job's folder
    Names skipped;   // matches that have the name of a result
    bool is_named;   // in some expression, and not in paths alone
} SweepKey;

typedef enum Structure {
    STRUCTURE_SYMMETRIC,
    STRUCTURE_SPD,
    STRUCTURE_LOWER,
    STRUCTURE_UPPER,
    STRUCTURE_DIAGONAL,
    STRUCTURE_NONE,
} Structure;

// By Structure, then NULL.
extern const char *const structure_names[];
extern const char *const order_names[];

// How an input's `files` become one array.
typedef enum Joining { JOINING_NONE, JOINING_CONCATENATE, JOINING_STACK } Joining;

typedef struct Input {
    Name name;
    bool broken;
    const char *file,
        *dataset;          // NULL if the job gives `values`; the latter is empty if it names none
    const char *attribute; // or NULL
    Joining joining;
    int axis;      // of the joining
    Names files;   // to be joined; `file` is then their pattern, or the first of their list
    Names skipped; // matches of that pattern that have the name of a result
    Span file_span, dataset_span, shape_span;
    const void *values; // row-major elements of `dtype`, in `values_shape`
    Shape values_shape;
    bool has_dtype, has_order, has_shape, has_missing;
    bool keeps_missing; // `missing: keep`
    DType dtype;
    Order order;
    Shape shape;
    Structure structure;
    Scalar missing;       // stands for the values that the file marks as missing
    int level;            // the highest of the params in its path
    Keys keys;            // the swept ones among those
    const YamlNode *node; // for job_locate_input
    bool is_saved;        // as it is, so it may be text
} Input;

enum {
    DEFINITION_MAX_PARAMETERS = 32,
    INLINING_MAX_TERMS = 1000000, // in all expansions of them: each level of calls can double those
    INLINING_MAX_DEPTH = 500,     // of bodies within bodies, which are walked on the C stack
};

// One of the job's own functions.
typedef struct Definition {
    Name name;
    LIST(Name) parameters;
    const Expr *body; // NULL after an error
} Definition;

// The position of a parameter, or -1.
int definition_parameter_index(const Definition *definition, const char *name);

void definition_report_too_many_terms(Diagnostics *diagnostics, Span span);
void definition_report_too_deep(Diagnostics *diagnostics, Span span);

typedef struct Step {
    Name key;         // as typed, such as "w, V"
    LIST(Name) names; // one for each result; "_" drops it
    const Expr *expr; // NULL after an error, and for a loop
    const struct Loop *loop;
    LIST(Name) after;
    int device;
    Span device_span;
} Step;

typedef LIST(Step) Steps;

enum {
    JOB_MAX_STEPS = 200000,   // with those of its loops
    JOB_MAX_TOKENS = 3000000, // in all its expressions
};

typedef struct Formula {
    Name name;
    const Expr *expr; // NULL after an error
} Formula;

typedef LIST(Formula) Formulas;

typedef struct Loop {
    bool broken;
    Formulas start, next, collect;
    Steps steps;
    const Expr *count, *until; // the latter may be NULL
    const Expr *must_converge; // NULL for true
    Name index;                // its text may be NULL
} Loop;

typedef struct Assertion {
    const char *text;
    const Expr *expr;
} Assertion;

typedef struct SavedAttribute {
    Attribute attribute;
    Span span;
} SavedAttribute;

typedef struct Saved {
    Name path; // of the dataset, from "/"
    const Expr *expr;
    bool is_input; // the expression is just the name of `input`
    int input;
    bool has_dims;
    Span dims_span;
    LIST(Name) dims;
    LIST(SavedAttribute) attributes;
} Saved;

// The results go to the output's path with this added, if an assertion fails.
#define JOB_FAILED_SUFFIX ".failed"

// The end of an output's name, if that promises a format other than HDF5; otherwise NULL.
const char *job_foreign_extension(const char *path);
#define JOB_FOREIGN_OUTPUT "the output %s cannot end in %s: results are HDF5 files"

typedef struct Job {
    const char *name; // or NULL
    const struct Overrides *overrides;
    LIST(Param) params;
    LIST(SweepKey) sweep;
    LIST(Input) inputs;
    LIST(Definition) functions;
    Steps steps;
    LIST(Assertion) assertions;
    LIST(Saved) saved;
    const char *output_file;
    const YamlNode *output_node; // the path that the job names, even under --output; or NULL
    Span output_span;
    bool output_names_shard;
    Order output_order;
    bool compresses_output;
} Job;

typedef struct Assignment {
    const char *name, *value;
} Assignment;

typedef LIST(Assignment) Assignments;

// One of several parts of a sweep. All zeros is the whole.
typedef struct Shard {
    int index, count;
} Shard;

// What the command line changes. The last assignment to a name wins.
typedef struct Overrides {
    Assignments params, inputs;
    const char *output_file;
    Shard shard;
} Overrides;

// Gives a key that --set pins the type that its values have together with the pinned one.
void job_widen_pinned(Job *job, SweepKey *key, DType dtype);

// Called when a job's params and sweep have been read, and no steps yet. True if it has reported
// that the job is past a limit.
typedef bool JobPrecheck(Job *job, Diagnostics *diagnostics);

// Errors in the job go to `diagnostics`; `*job` is NULL if it is no YAML mapping or is too large.
// The status is STATUS_USAGE if an override names nothing in the job. `precheck`, unless it is
// NULL, sees a long job before its steps take their memory.
Status job_parse(Diagnostics *diagnostics, const Overrides *overrides, JobPrecheck *precheck,
                 Job **job, Error *error);

// In FILE:/DATASET, the colon before the dataset. NULL if the text names none.
const char *job_find_colon(const char *text);

// Gives an input of a sweep the file and dataset that go with the job's params as they now are.
// False if that fails, which is reported unless a param has had an error.
bool job_locate_input(Diagnostics *diagnostics, const Job *job, Input *input);
