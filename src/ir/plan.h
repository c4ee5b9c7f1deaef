// The plan: plain data that says what runs where, in what memory, after what.
#pragma once

#include "base/box.h"
#include "base/sort.h"
#include "base/table.h"
#include "ir/bundle.h"
#include "ir/check.h"
#include "ir/leaf.h"
#include "ir/machine.h"

// Tasks predicted to take longer get a row of their own in the timing table.
#define PLAN_TIMED_SECONDS 50e-6

enum { NO_TASK = -1 };

// Consecutive tasks that run while a condition holds: a loop, or one side of a conditional. The
// first and the last are PRIMITIVE_BEGIN and PRIMITIVE_END, and no other has an edge to the
// outside.
typedef struct PlanBody {
    const char *step;
    int index;
    const struct PlanBody *parent;
    int begin, end;
    bool repeats;
    int64_t iterations; // a loop's maximum; for a branch 1, or 0 if it is a fallback
    // A task in it that needs the host, so that the scheduler runs each iteration; else NO_TASK.
    int host_task;
    bool is_ping_pong; // each of its iterations is two of the job's
    bool is_ordinary;  // a fallback that is a usual step of its method, and is not reported
} PlanBody;

static inline bool plan_body_is_fallback(const PlanBody *body) {
    return !body->repeats && body->iterations == 0;
}

// Where buffers are spilled when their device is full. Only transfers touch these.
enum { DEVICE_HOST = -2, DEVICE_SCRATCH = -3 };

// Memory for one value, and for whatever overwrites it in place.
typedef struct Buffer {
    int device;
    int64_t bytes;
    int64_t offset; // in the device's one allocation, or in the host's, or in the scratch file
} Buffer;

// Names a carry in a way that holds for any plan of the job. Checkpoints store these names, so they
// are part of that format.
typedef struct CarryLabel {
    const char *name;
    const Box *box; // the block of it; NULL for all
} CarryLabel;

#define CARRY_NAME_CONDITION "condition"
#define CARRY_NAME_ITERATION "pass"
#define CARRY_NAME_BUDGET "fuel"
#define CARRY_PREFIX_CHECK "check "

// Values of the iteration budget (planner/passes/nest/iteration_budget.c). A loop that has
// finished, and was not merely interrupted, leaves the second.
#define BUDGET_UNLIMITED INT64_MAX
#define BUDGET_NOT_NEEDED (-1)

typedef struct Operand {
    View view;
    Form form;                     // of a matrix
    const CarryLabel *carry_label; // of the operands of a loop's last task
} Operand;

typedef enum TaskKind { TASK_READ, TASK_COMPUTE, TASK_TRANSFER, TASK_WRITE } TaskKind;

extern const char *const task_kind_names[];

// A task reads its operands and writes its results and its workspace. A result that overwrites an
// operand has that operand's buffer. A transfer copies the whole of one buffer to another, and its
// device is that of its result, or of its operand if the result is on none.
typedef struct Task {
    TaskKind kind;
    int device;
    // In a sweep it runs again only at the points where the param of this level, or of a lower one,
    // has changed. Tasks are in the order of their levels, and writes have the highest.
    int level;
    const PlanBody *body; // the innermost that it is in, or begins or ends
    const Bundle *bundle; // or NULL
    const char *step;
    const char *op;
    Names fused_steps; // others whose work it does
    Primitive primitive;
    Settings settings;
    Leaf leaf;
    bool needs_host;       // while it runs, so it is a segment by itself, outside any CUDA Graph
    const GramCut *gram;   // for LEAF_GRAM
    const char *algorithm; // the leaf's name; NULL unless it computes
    const char *expansion; // as in NodeCall
    int dataset; // which output a write writes, or which input a read reads; see plan_param_source
    const Box *box; // the part of that dataset, which is dense in the buffer; NULL for all of it
    const struct PatternArray *array; // what a read reads in place of the dataset, or NULL
    Operand *operands, *results;
    int operand_count, result_count;
    int workspace; // a buffer, or NO_BUFFER
    Indices after;
    bool input_survives; // of a read: nothing else writes its memory, so a replay may skip it
    double flops, bytes, seconds;
} Task;

// Consecutive compute tasks on one device, which need nothing from the host in between. A body
// is a segment by itself or lies within one, unless the scheduler runs it; then its first and its
// last task are each alone in one.
typedef struct Segment {
    int device;
    int first, count;
    Indices checks; // those to look at when it ends
} Segment;

typedef struct PlanCheck {
    Check check;
    View *values;
    int task; // the last one that computes a value of it
} PlanCheck;

typedef struct PlanOutput {
    const char *path;
    Span span;
    DType dtype;
    Shape shape; // as it is stored
} PlanOutput;

// A change that the planner made to the job's formulas.
typedef struct Rewrite {
    const char *step, *rule, *description;
    double flops_saved, bytes_saved;
} Rewrite;

typedef LIST(Rewrite) Rewrites;

// The rule of a note that a sparse matrix is made dense.
#define REWRITE_DENSE_BLOCKS "dense-blocks"

// If there is such a note, adds it to a lack of room, with the ways to avoid it. That of `step` is
// preferred, unless that is NULL.
void rewrites_add_sparse_recipe(const Rewrites *rewrites, const char *step, Error *error);

typedef struct Plan {
    Machine machine;
    bool is_checkpointed; // its segments are short, and outermost loops have iteration budgets
    LIST(Task) tasks;     // every edge points backwards
    LIST(Buffer) buffers;
    LIST(PlanBody) bodies; // in the order of their beginnings
    LIST(Segment) segments;
    LIST(Bundle *) bundles; // in the order of their tasks
    LIST(PlanCheck) checks;
    LIST(PlanOutput) outputs;
    Rewrites rewrites;
    int64_t *peak_bytes; // by device
    int64_t host_bytes, scratch_bytes;
    double predicted_seconds, predicted_compute_seconds;
} Plan;

// A variable param is read as if it were one more input: they follow the job's own, by param.
static inline int plan_param_source(int input_count, int param) {
    return input_count + param;
}

// For a loop over all tasks in order: gives one, and prefetches a later one.
const Task *plan_next_task(const Plan *plan, int id);

// A task's uses are its operands, and then its results.
static inline int task_use_count(const Task *task) {
    return task->operand_count + task->result_count;
}

static inline const Operand *task_use(const Task *task, int index) {
    return index < task->operand_count ? &task->operands[index]
                                       : &task->results[index - task->operand_count];
}

static inline bool task_is_boundary(const Task *task) {
    return task->primitive == PRIMITIVE_BEGIN || task->primitive == PRIMITIVE_END;
}

// The body that runs it once per iteration, or NULL.
static inline const PlanBody *task_runs_in(const Task *task) {
    return task->primitive == PRIMITIVE_BEGIN ? task->body->parent : task->body;
}

// Adds the steps whose work the task does.
void task_list_steps(Arena *arena, const Task *task, NameSet *steps);

// The names of the algorithms that led to the task, outermost first, as in "tsqr/householder".
// That of a LEAF_GENERAL is left out unless `in_full`.
Label task_algorithm_text(const Task *task, bool in_full);

// How often it runs if no loop ends early. Its flops, bytes and seconds are for one run.
double task_most_runs(const Task *task);

static inline bool body_is_on_host(const PlanBody *body) {
    return body && body->host_task != NO_TASK;
}

static inline bool body_is_outermost_loop(const PlanBody *body) {
    return body && body->repeats && !body->parent;
}

static inline bool plan_can_interrupt(const Plan *plan, const PlanBody *body) {
    return plan->is_checkpointed && body_is_outermost_loop(body);
}

// The most kernels and library calls that one iteration launches on a GPU, with an inner body
// counted as one; 0 if the body runs within a kernel.
int body_launches(const Plan *plan, const PlanBody *body);

// Timing takes CUDA events, which can be neither in a conditional node nor in a kernel.
static inline bool task_is_timed(const Task *task) {
    return task->seconds > PLAN_TIMED_SECONDS && !task->bundle &&
           (!task->body || body_is_on_host(task->body));
}

// The number of matrices in the batch that a matrix primitive works on.
static inline int64_t task_members(const Task *task) {
    return matrix_members(&task->results[0].view.shape);
}
