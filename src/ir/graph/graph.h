// The dataflow graph of a job, on which the passes before the plan work.
//
// A node computes results. A value is a result seen through an index map, so transposes, slices
// and broadcasts are not nodes and cost nothing. Values never change once made.
//
// A long job has a million nodes, and the passes are bound by memory bandwidth. So nodes are small:
// shapes are shared, and the fields that only primitives need are in a NodeCall.
//
// Loops and conditionals are bodies with carried values; body.h describes them. Other nodes belong
// to no body until pass_nest finds the best one for each.
#pragma once

#include "base/arena.h"
#include "base/shape.h"
#include "ir/operation.h"
#include "ir/plan.h"

enum { NO_AXIS = -1 };

// Where an axis of a result takes its index from: start + step * (the value's index on `axis`).
typedef struct AxisSource {
    int axis; // or NO_AXIS
    int64_t start, step;
} AxisSource;

typedef struct Value {
    struct Result *source;
    const Shape *shape;
    const AxisSource *map; // one for each axis of the source
    bool conjugated;
    bool weak; // it adapts its type to the other operand's, as a Python number does in NumPy
    bool column_from_input; // its last axis has size 1 because an input's has
} Value;

typedef LIST(const Value *) Values;

typedef struct Result {
    struct Node *node; // NULL for the positions that a program counts, which are never stored
    const struct Meaning *meaning; // what pass_rewrite knows of it, or NULL
    const Shape *shape;
    DType dtype;
    bool bracketed; // a product or a scaling that the job put in brackets
    bool from_rand; // it is from `rand` and weak values alone, and may not round up to 1
    bool is_sparse; // it is a sparse input, or elementwise in one; see pass_sparse
    // Set by pass_choose_layouts.
    bool kept; // read after the last node, so never overwritten
    bool has_preference;
    Order preference;
    const struct Node *last_user;
    struct Node *in_carry; // the carry whose buffer it is stored in, or NULL
    View *view;            // its own; the buffer is set by pass_make_tasks
} Result;

// The step, assertion or saved expression that a node belongs to.
typedef struct Origin {
    const char *step;
    int device;
    Values after;
    bool is_unneeded;     // nothing saved or asserted names it
    const char *unrolled; // as in Check
} Origin;

// Whether the job orders or places the step, so that its work must stay in tasks of its own.
static inline bool origin_is_pinned(const Origin *origin) {
    return origin->after.count > 0 || origin->device >= 0;
}

typedef enum NodeKind {
    NODE_INPUT,
    NODE_PRIMITIVE,
    NODE_CARRY, // its start, if it has one -> the carried value at the top of an iteration
    NODE_FINAL, // the next value, and the carry -> the value after the last iteration
    // The fuse pass turns the rest into programs.
    NODE_CONSTANT,
    NODE_IOTA,   // 0, 1, 2, ...
    NODE_SCALAR, // operands of the result's shape
    NODE_GATHER, // a source with one more axis than the result, and the indices along it
    NODE_REDUCE,
} NodeKind;

// Where a program puts what it computes.
typedef enum __attribute__((packed)) Destination {
    DESTINATION_WHOLE,
    DESTINATION_RESHAPED, // all of a result of another shape, in row-major order
    DESTINATION_WINDOW,   // part of the result; the second operand, if there is one, gives the rest
} Destination;

// The loops in which a value may change between iterations, with a bit for each depth.
typedef unsigned Varies;

// How a node calls its primitive.
typedef struct NodeCall {
    Settings settings;
    const char *label;
    struct Body *written_in; // Graph.body when it was built, for the nodes of its expansion
    int written_level;       // and Graph.level
    Leaf leaf;               // set by pass_select_leaves
    const char *expansion;   // the algorithms that it is part of, as "outer/inner"; or NULL
    Names fused_steps;
    Order order;               // of its matrix results
    const AxisSource *window;  // as for value_remap, from the result to the program's space
    bool lacks_base;           // a window whose second operand is its program's own
    int64_t place_count;       // if the program is_placed, the length of the indexed axis
    Values stacked;            // the members along the first axis, if `stack` made the result
    const struct Solve *solve; // what it completes, until the check of its accuracy is added
    struct Node *next_member;  // of a distributed call, in a ring
} NodeCall;

typedef struct Node {
    NodeKind kind;
    int id; // the number of nodes made before it; from pass_fuse on, of those that it kept
    const Origin *origin;
    Values operands;
    Result *results;
    int result_count;
    Varies varies;
    int level;         // the highest of the swept params that it depends on; see Task
    int device;        // where pass_split wants it, or ANY_DEVICE
    struct Body *body; // where it runs, from pass_nest on; NULL outside them all
    int overwritten;   // the operand whose place the first result takes, or -1
    Destination destination;
    bool stands_alone; // is never fused into a user
    bool aliases;      // a reshape that shares its operand's memory, and has no task
    union {
        struct {
            int input;
            DType stored_dtype;               // as in its InputHeader
            const Box *box;                   // the part of it that the result is; NULL for all
            const Shape *chunk;               // as in its InputHeader, or NULL
            const struct PatternArray *array; // as in Task
        };
        const int64_t *known_indices; // of a gather along one axis of a sparse matrix, or NULL
        Scalar constant;
        ScalarOp op;
        struct {
            struct Body *owner;
            struct Node *partner;          // a carry's final, and a final's carry
            const CarryLabel *carry_label; // in a loop
        };
        struct {
            Reduction reduction;
            Axes reduced;
        };
        struct {
            Primitive primitive;
            NodeCall *call; // its own
        };
    };
} Node;

typedef LIST(Node *) Nodes;

typedef struct GraphCheck {
    Check check;
    const Value *values[CHECK_MAX_VALUES];
    Node *subject;     // the check runs only if this does; NULL for always
    struct Body *body; // and only when this does; NULL for always
    Varies ahead;      // the loops that make it one iteration early, as part of `until`
} GraphCheck;

typedef LIST(GraphCheck) GraphChecks;

// A value that is saved in parts has several of these in a row, with one path.
typedef struct GraphOutput {
    const char *path;
    Span span;
    const Origin *origin;
    const Value *value; // in the order in which it is stored
    const Box *box;     // the part of the dataset that it is; NULL for all
} GraphOutput;

// A loop of the job that might run faster as a sequence of its iterations.
typedef struct UnrollableLoop {
    const struct Loop *loop;
    double nodes;         // that this would take
    double indexed_bytes; // of the largest array of which each iteration takes its own part
    bool is_independent;  // no costly work of an iteration needs an earlier one
} UnrollableLoop;

typedef LIST(UnrollableLoop) UnrollableLoops;

// A step of an unrolled loop whose iterations the devices take in turn.
typedef struct SpreadStep {
    Origin *origin;
    int64_t turn;
} SpreadStep;

// One copy of each distinct shape, as a hash set.
typedef struct ShapePool {
    const Shape **slots;
    size_t count, capacity;
} ShapePool;

typedef struct Graph {
    Arena *arena;
    Diagnostics *diagnostics;
    const struct GraphSource *source;
    Nodes nodes; // operands come before their users
    int nodes_made;
    GraphChecks checks;
    LIST(GraphOutput) outputs;
    LIST(struct Body *) bodies;
    UnrollableLoops unrollable;
    LIST(SpreadStep) spread; // pass_split pins them
    Rewrites rewrites;
    ShapePool shapes;
    Nodes sparse_inputs; // even if they have been pruned
    struct Patterns *patterns;
    int level_count;         // one more than the highest level of any param
    bool needs_fixed_params; // a variable param is used where a constant would act differently
    bool has_narrow_inputs;  // set by pass_widen
    // The context of the nodes that are being added.
    const Origin *origin;
    struct Body *body;
    int level; // of the constants that the current expression has used so far
    Span span;
} Graph;

typedef struct Type {
    DType dtype;
    bool weak;
} Type;

// Reports an error at the current span, or at another, and evaluates to NULL.
#define graph_fail(graph, ...) graph_fail_at(graph, (graph)->span, __VA_ARGS__)
#define graph_fail_at(graph, ...) diagnostics_fail((graph)->diagnostics, __VA_ARGS__)

// For an error that has a hint. The last also evaluates to NULL.
#define graph_error(graph, ...) diagnostics_error((graph)->diagnostics, __VA_ARGS__)
#define graph_hint(graph, ...) diagnostics_hint((graph)->diagnostics, __VA_ARGS__)
#define graph_fail_with_hint(graph, ...) (graph_hint(graph, __VA_ARGS__), NULL)

// "step 'W': " and the text, for messages that appear during the run.
const char *graph_message(Graph *graph, const char *format, ...) PRINTF_LIKE(2);

// Appends a node of the current origin. The caller gives its results their types, and their shapes
// unless they are scalars.
Node *graph_add_node(Graph *graph, NodeKind kind, const Value *const *operands, int operand_count,
                     int result_count);

// Appends a node with one result, and gives all of that.
Value *graph_add_value(Graph *graph, NodeKind kind, const Value *const *operands, int operand_count,
                       Type type, const Shape *shape);

// Appends a call of a primitive with one result.
Node *graph_add_call(Graph *graph, Primitive primitive, const Value *const *operands,
                     int operand_count, DType dtype, const Shape *shape);

// Gives the node a program of its own, like the one that it had but over that space.
Program *graph_resize_program(Graph *graph, Node *node, const Shape *space);

// A node that does what `model` does, with results of the same types and shapes. It has no operands
// yet, and is in no list.
Node *graph_copy_node(Graph *graph, const Node *model);

void graph_add_operand(Graph *graph, Node *node, const Value *operand);

// Appends a finished program that copies the value, widened, into a result of `shape`. If that is
// not the value's shape, the caller sets the destination.
Node *graph_add_copy(Graph *graph, const Value *value, const Shape *shape, const char *label);

// The same into the part of the result that `window` picks, as for value_remap. The rest is from
// `base`, unless that is NULL.
Node *graph_add_window(Graph *graph, const Value *value, const Value *base, const Shape *shape,
                       const AxisSource *window, const char *label);

// What a window may write, as a value of its result. A placed one has its extra axis.
const Value *graph_window_reach(Graph *graph, Node *node);

// The value, which is not empty, in a node of its own that is never folded to a constant.
const Value *graph_add_opaque(Graph *graph, const Value *value);

// The whole of a result.
Value *graph_result(Graph *graph, Result *result, bool weak);

// The whole of the node's first result, as a strong value.
static inline const Value *node_value(Graph *graph, const Node *node) {
    return graph_result(graph, node->results, false);
}

// Gives the result a view without gaps.
void graph_lay_out(Graph *graph, Result *result, Order order);

// Adds a check with the current span, which runs if `subject` is computed or is NULL.
void graph_add_check(Graph *graph, Check check, const Value *const *values, const Value *subject);

// Records that a program now does the work of another.
void node_note_fused(Graph *graph, Node *node, const Node *absorbed);

// The base of a window that has one. NULL for any other node.
const Value *node_window_base(const Node *node);

// Whether a window's program runs along the axes of its result, in steps of 1.
bool window_is_box(const Node *window);

// Whether it is such a box, and leaves only a border of its result.
bool window_fills_most(const Node *window);

// Whether a primitive's result has to take the place of that operand, or of a copy of it.
bool node_must_overwrite(const Node *node, int operand);

// The node must be a NODE_PRIMITIVE.
Operation operation_of_node(const Node *node);

// Calls `visit` on the place of each value that is read after the last node.
void graph_each_root(Graph *graph, void (*visit)(void *context, const Value **root), void *context);

// The same for every use: those, the operands of each node, and what its step must come after.
void graph_each_use(Graph *graph, void (*visit)(void *context, const Value **use), void *context);

// Restores the order of the nodes after some were given operands that were made later, moving no
// more than it must, and brings `varies` and `level` up to date. In sort.c.
void graph_sort(Graph *graph, Arena *scratch);

void graph_print(const Graph *graph, FILE *stream);

// A copy that lasts as long as the graph, for a value or a result.
const Shape *graph_shape(Graph *graph, const Shape *shape);

// What is built from here on in this expression depends on a swept param of that level.
static inline void graph_use_level(Graph *graph, int level) {
    graph->level = (int)larger(graph->level, level);
}

static inline bool node_is_carried(const Node *node) {
    return node->kind == NODE_CARRY || node->kind == NODE_FINAL;
}

static inline bool node_is_primitive(const Node *node, Primitive primitive) {
    return node->kind == NODE_PRIMITIVE && node->primitive == primitive;
}

// A program that is no reshape and no window.
static inline bool node_is_plain_program(const Node *node) {
    return node_is_primitive(node, PRIMITIVE_PROGRAM) && node->destination == DESTINATION_WHOLE &&
           node->result_count == 1;
}

static inline bool node_is_map(const Node *node) {
    return node_is_plain_program(node) && node->call->settings.program->reduction == REDUCTION_NONE;
}

// A gemm of two arrays, and not of lists; it may scale and add.
static inline bool node_is_gemm(const Node *node) {
    return node_is_primitive(node, PRIMITIVE_GEMM) && !node->call->settings.listed;
}

// The device that its step is pinned to, or else the one that pass_split wants.
static inline int node_device(const Node *node) {
    return node->origin->device >= 0 ? node->origin->device : node->device;
}

static inline double result_bytes(const Result *result) {
    return (double)shape_count(result->shape) * (double)dtype_size(result->dtype);
}

static inline DType value_dtype(const Value *value) {
    return value->source->dtype;
}

static inline Type value_type(const Value *value) {
    return (Type){value_dtype(value), value->weak};
}

static inline bool value_is_constant(const Value *value) {
    return value->source->node->kind == NODE_CONSTANT;
}

static inline Kind value_kind(const Value *value) {
    return dtype_kind(value_dtype(value));
}

// Whether it might be a constant if its swept params had fixed values.
static inline bool value_follows_params(const Value *value) {
    return value->weak && value->source->node->level > 0 && !value->source->node->varies;
}

static inline bool value_is_empty(const Value *value) {
    return shape_count(value->shape) == 0;
}
