// The dataflow graph of a job, on which the passes before the plan work.
//
// A node computes results. A value is a result seen through an index map, so transposes, slices
// and broadcasts are not nodes and cost nothing. Values never change once made.
#pragma once

#include "planner/plan.h"

enum { NO_AXIS = -1 };

// Where an axis of a result takes its index from: start + step * (the value's index on `axis`).
typedef struct AxisSource {
    int axis; // or NO_AXIS
    int64_t start, step;
} AxisSource;

typedef struct Value {
    struct Result *source;
    Shape shape;
    const AxisSource *map; // one for each axis of the source
    bool conjugated;
    bool weak;
    bool column_from_input; // its last axis has size 1 because an input's has
} Value;

typedef LIST(const Value *) Values;

typedef struct Result {
    struct Node *node; // NULL for the positions that a program counts, which are never stored
    DType dtype;
    Shape shape;
    // Set by pass_choose_layouts.
    const struct Node *last_user;
    bool kept; // read after the last node, so never overwritten
    bool has_preference;
    Order preference;
    View view; // its buffer is set by pass_make_tasks
} Result;

// The step, assertion or saved expression that a node belongs to.
typedef struct Origin {
    const char *step;
    int device;
    Values after;
} Origin;

// Whether the job orders or places the step, so that its work must stay in tasks of its own.
static inline bool origin_is_pinned(const Origin *origin) {
    return origin->after.count > 0 || origin->device >= 0;
}

typedef enum NodeKind {
    NODE_INPUT,
    NODE_PRIMITIVE,
    // The fuse pass turns the rest into programs.
    NODE_CONSTANT,
    NODE_IOTA,   // 0, 1, 2, ...
    NODE_SCALAR, // operands of the result's shape
    NODE_GATHER, // a source with one more axis than the result, and the indices along it
    NODE_REDUCE,
} NodeKind;

// Where a program puts what it computes.
typedef enum Destination {
    DESTINATION_WHOLE,
    DESTINATION_RESHAPED, // all of a result of another shape, in row-major order
    DESTINATION_WINDOW,   // part of the result; the second operand, if there is one, gives the rest
} Destination;

typedef struct Node {
    NodeKind kind;
    int id; // the number of nodes made before it
    const Origin *origin;
    Values operands;
    Result *results;
    int result_count;
    bool live;
    bool stands_alone; // is never fused into a user
    Destination destination;
    const AxisSource *window; // as for value_remap, from the result to the program's space
    bool aliases;             // a reshape that shares its operand's memory, and has no task
    Values stacked;           // the members along the first axis, if `stack` made the result
    union {
        int input;
        Scalar constant;
        ScalarOp op;
        struct {
            Reduction reduction;
            Axes reduced;
        };
        struct {
            Primitive primitive;
            Settings settings;
            const char *label;
            Names fused_steps;
            Order order;     // of its matrix results
            int overwritten; // the operand whose place the first result takes, or -1
        };
    };
} Node;

typedef LIST(Node *) Nodes;

typedef struct GraphCheck {
    Check check;
    const Value *values[CHECK_MAX_VALUES];
    const Node *subject; // the check runs only if this does; NULL for always
} GraphCheck;

typedef struct GraphOutput {
    const char *path;
    Span span;
    const Origin *origin;
    const Value *value; // in the order in which it is stored
} GraphOutput;

typedef struct Graph {
    Arena *arena;
    Diagnostics *diagnostics;
    Nodes nodes; // operands come before their users
    int nodes_made;
    LIST(GraphCheck) checks;
    LIST(GraphOutput) outputs;
    // What is being built.
    const Origin *origin;
    Span span;
} Graph;

typedef struct Type {
    DType dtype;
    bool weak;
} Type;

// Reports an error at what is being built, and is NULL.
#define graph_fail(graph, ...) graph_fail_at(graph, (graph)->span, __VA_ARGS__)
#define graph_fail_at(graph, span, ...)                                                            \
    (diagnostics_error((graph)->diagnostics, span, __VA_ARGS__), NULL)

// Appends a node of the current origin. The caller gives its results their types and shapes.
Node *graph_add_node(Graph *graph, NodeKind kind, const Value *const *operands, int operand_count,
                     int result_count);

// Appends a finished program that copies the value into a result of `shape`. If that is not the
// value's shape, the caller sets the destination.
Node *graph_add_copy(Graph *graph, const Value *value, const Shape *shape, const char *label);

// The whole of a result.
Value *graph_result(Graph *graph, Result *result, bool weak);

// Adds a check with the current span, which runs if `subject` is computed or is NULL.
void graph_add_check(Graph *graph, Check check, const Value *const *values, const Value *subject);

// Calls `visit` on the place of each value that is read after the last node.
void graph_each_root(Graph *graph, void (*visit)(void *context, const Value **root), void *context);

void graph_print(const Graph *graph, FILE *stream);

static inline DType value_dtype(const Value *value) {
    return value->source->dtype;
}

static inline Kind value_kind(const Value *value) {
    return dtype_kind(value_dtype(value));
}

static inline bool value_is_empty(const Value *value) {
    return shape_count(&value->shape) == 0;
}
