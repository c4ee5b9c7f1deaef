// A job file as data: its keys checked, its paths resolved and its expressions parsed. What had
// an error is kept with a NULL in it, so that its name raises no further errors.
#pragma once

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
} Param;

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

typedef struct Input {
    Name name;
    bool broken;
    const char *file, *dataset; // NULL if the job gives `values`
    Span file_span, dataset_span, shape_span;
    const void *values; // row-major elements of `dtype`, in `values_shape`
    Shape values_shape;
    bool has_dtype, has_order, has_shape;
    DType dtype;
    Order order;
    Shape shape;
    Structure structure;
} Input;

enum { DEFINITION_MAX_PARAMETERS = 32 };

// One of the job's own functions.
typedef struct Definition {
    Name name;
    LIST(Name) parameters;
    const Expr *body; // NULL after an error
} Definition;

// The position of a parameter, or -1.
int definition_parameter_index(const Definition *definition, const char *name);

enum { ANY_DEVICE = -1 };

typedef struct Step {
    Name key;         // as typed, such as "w, V"
    LIST(Name) names; // one for each result; "_" drops it
    const Expr *expr; // NULL after an error
    LIST(Name) after;
    int device;
    Span device_span;
} Step;

typedef struct Assertion {
    const char *text;
    const Expr *expr;
} Assertion;

typedef struct Saved {
    Name path; // of the dataset, from "/"
    const Expr *expr;
} Saved;

typedef struct Job {
    const char *name; // or NULL
    LIST(Param) params;
    LIST(Input) inputs;
    LIST(Definition) functions;
    LIST(Step) steps;
    LIST(Assertion) assertions;
    LIST(Saved) saved;
    const char *output_file;
    Span output_span;
    Order output_order;
} Job;

typedef struct Assignment {
    const char *name, *value;
} Assignment;

typedef LIST(Assignment) Assignments;

// What the command line changes. The last assignment to a name wins.
typedef struct Overrides {
    Assignments params, inputs;
    const char *output_file;
} Overrides;

// Errors in the job go to `diagnostics`; `*job` is NULL if it is not even a YAML mapping.
// The status is STATUS_USAGE if an override names nothing in the job.
Status job_parse(Diagnostics *diagnostics, const Overrides *overrides, Job **job, Error *error);
