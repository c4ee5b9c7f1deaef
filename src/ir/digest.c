#include "ir/digest.h"

#include "base/hash.h"
#include "ir/block_cyclic.h"
#include "ir/pattern.h"
#include "ir/row_program.h"

// A field that was left out here would let different work pass as the same. So each struct is
// listed in EVERY_FIELD, which stops compiling when it gains a field. Add the new one to that list,
// and to the lines below it unless it has no effect on what is computed.
#pragma GCC diagnostic error "-Wmissing-field-initializers"
#define EVERY_FIELD(Type, ...) (void)sizeof((Type){__VA_ARGS__})

// The fields of a struct as plain numbers, from which both its digest and its equality follow.
typedef struct Fields {
    size_t count;
    int64_t numbers[40];
} Fields;

#define FIELDS(...) ((Fields){COUNT_OF(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

static bool fields_equal(Fields a, Fields b) {
    return a.count == b.count && memcmp(a.numbers, b.numbers, a.count * sizeof *a.numbers) == 0;
}

static size_t scalar_words(Scalar scalar) {
    return dtype_is_complex(scalar.dtype) ? 2 : 1;
}

static Fields with_scalar(Fields fields, Scalar scalar) {
    size_t words = scalar_words(scalar);
    fields.numbers[fields.count++] = scalar.dtype;
    memcpy(&fields.numbers[fields.count], &scalar.value, words * sizeof *fields.numbers);
    fields.count += words;
    return fields;
}

static Fields instruction_fields(const Instruction *at) {
    EVERY_FIELD(Instruction, at->kind, at->dtype, at->op, at->operand, {0}, at->constant);
    _Static_assert(SCALAR_MAX_ARITY == 3, "list every argument");
    Fields fields = FIELDS(at->kind, at->dtype, at->op, at->operand, at->arguments[0],
                           at->arguments[1], at->arguments[2]);
    return at->kind == INSTRUCTION_CONSTANT ? with_scalar(fields, (Scalar){at->dtype, at->constant})
                                            : fields;
}

// Without its space and its code.
static Fields program_fields(const Program *p) {
#define PLAIN p->length, p->reduction, p->reduced, p->parts, p->is_placed
    EVERY_FIELD(Program, p->space, p->code, PLAIN);
    return FIELDS(PLAIN);
#undef PLAIN
}

// Without its programs.
static Fields settings_fields(const Settings *s) {
#define PLAIN                                                                                      \
    s->hermitian, s->listed, s->from_start, s->symmetric, s->normwise, s->right, s->upper,         \
        s->unit, s->transposed, s->owns_factors, s->definite, s->unpivoted, s->any_triangle,       \
        s->triangular, s->error_growth, s->robust, s->verifies, s->vectors, s->reduction,          \
        s->reduced, s->exclusive, s->descending, s->gives_keys, s->inverse, s->odd, s->axis,       \
        s->longest_row, s->entries
    EVERY_FIELD(Settings, s->program, s->rows, s->block_cyclic, s->scaling, s->alpha, s->beta,
                PLAIN);
    Fields fields = FIELDS(s->scaling, PLAIN);
#undef PLAIN
    return s->scaling == SCALING_CONSTANT ? with_scalar(with_scalar(fields, s->alpha), s->beta)
                                          : fields;
}

bool scalar_identical(Scalar a, Scalar b) {
    return a.dtype == b.dtype && memcmp(&a.value, &b.value, scalar_words(a) * sizeof(int64_t)) == 0;
}

static bool program_equal(const Program *a, const Program *b) {
    if (!a || !b)
        return a == b;
    bool equal =
        shape_equal(&a->space, &b->space) && fields_equal(program_fields(a), program_fields(b));
    for (int i = 0; equal && i < a->length; i++)
        equal = fields_equal(instruction_fields(&a->code[i]), instruction_fields(&b->code[i]));
    return equal;
}

bool settings_equal(const Settings *a, const Settings *b) {
    return fields_equal(settings_fields(a), settings_fields(b)) &&
           program_equal(a->program, b->program) && a->rows == b->rows &&
           a->block_cyclic == b->block_cyclic;
}

uint64_t digest_number(uint64_t digest, int64_t number) {
    return hash_bytes(digest, &number, sizeof number);
}

static uint64_t digest_axes(uint64_t digest, const int64_t *numbers, int rank) {
    return hash_bytes(digest, numbers, (size_t)rank * sizeof *numbers);
}

static uint64_t digest_fields(uint64_t digest, Fields fields) {
    return hash_bytes(digest, fields.numbers, fields.count * sizeof *fields.numbers);
}

static uint64_t digest_shape(uint64_t digest, const Shape *shape) {
    return digest_axes(digest_number(digest, shape->rank), shape->sizes, shape->rank);
}

static uint64_t digest_program(uint64_t digest, const Program *program) {
    digest = digest_fields(digest_shape(digest, &program->space), program_fields(program));
    for (int i = 0; i < program->length; i++)
        digest = digest_fields(digest, instruction_fields(&program->code[i]));
    return digest;
}

static uint64_t digest_stage(uint64_t digest, const RowStage *s) {
    EVERY_FIELD(RowStage, s->program, s->inputs, s->input_count, s->is_product, s->phases,
                s->result, {0}, s->reusable);
    digest = hash_bytes(digest, s->inputs, (size_t)s->input_count * sizeof *s->inputs);
    digest = hash_bytes(digest, s->result_axes, sizeof s->result_axes);
    return digest_fields(digest_program(digest, &s->program),
                         FIELDS(s->is_product, s->phases, s->result));
}

static uint64_t digest_rows(uint64_t digest, const RowProgram *rows) {
    const BlockTiling *t = &rows->tiling;
#define PLAIN                                                                                      \
    t->threads, t->lanes, t->along_memory, t->rows, t->columns, t->holds_row, t->resident_blocks,  \
        t->prefetched_tile, t->blocks
    EVERY_FIELD(RowProgram, rows->space, rows->stages, rows->stage_count, {PLAIN});
    for (int i = 0; i < rows->stage_count; i++)
        digest = digest_stage(digest, &rows->stages[i]);
    return digest_fields(digest, FIELDS(PLAIN));
#undef PLAIN
}

static uint64_t digest_cyclic_axis(uint64_t digest, CyclicAxis axis) {
    EVERY_FIELD(CyclicAxis, axis.length, axis.block, axis.ranks);
    return digest_fields(digest, FIELDS(axis.length, axis.block, axis.ranks));
}

static uint64_t digest_settings(uint64_t digest, const Settings *settings) {
    if (settings->program)
        digest = digest_program(digest, settings->program);
    if (settings->rows)
        digest = digest_rows(digest, settings->rows);
    if (settings->block_cyclic)
        digest = digest_cyclic_axis(digest_cyclic_axis(digest, settings->block_cyclic->rows),
                                    settings->block_cyclic->columns);
    return digest_fields(digest, settings_fields(settings));
}

// By its place in memory, since plans that agree there may number their buffers differently.
static uint64_t digest_buffer(uint64_t digest, const Plan *plan, int index) {
    Buffer buffer = index == NO_BUFFER ? (Buffer){-1, 0, -1} : plan->buffers.items[index];
    EVERY_FIELD(Buffer, buffer.device, buffer.bytes, buffer.offset);
    return digest_fields(digest, FIELDS(buffer.device, buffer.offset, buffer.bytes));
}

static uint64_t digest_view(uint64_t digest, const Plan *plan, const View *v) {
    EVERY_FIELD(View, v->buffer, v->dtype, v->conjugated, v->shape, v->offset, {0});
    digest = digest_buffer(digest, plan, v->buffer);
    digest = digest_fields(digest, FIELDS(v->dtype, v->conjugated, v->offset));
    return digest_axes(digest_shape(digest, &v->shape), v->strides, v->shape.rank);
}

// Its own shape is that of the task's view.
static uint64_t digest_box(uint64_t digest, const Box *box) {
    EVERY_FIELD(Box, box->whole, box->shape, {0}, {0});
    digest = digest_axes(digest_shape(digest, &box->whole), box->corner, box->shape.rank);
    return digest_axes(digest, box->step, box->shape.rank);
}

static uint64_t digest_picks(uint64_t digest, const LinePicks *p) {
    EVERY_FIELD(LinePicks, p->count, p->start, p->step, p->list, p->positions, p->digest);
    return digest_fields(digest, FIELDS(p->count, p->start, p->step, (int64_t)p->digest));
}

static uint64_t digest_sparse_view(uint64_t digest, const SparseView *v) {
    EVERY_FIELD(SparseView, v->input, v->axis, v->rows, v->columns);
    digest = digest_fields(digest, FIELDS(v->input ? v->input->index : -1, v->axis));
    return digest_picks(digest_picks(digest, &v->rows), &v->columns);
}

// The rest of a pattern follows from these.
static uint64_t digest_pattern_array(uint64_t digest, const PatternArray *a) {
    EVERY_FIELD(PatternArray, a->pattern, a->part, a->view, a->first_column);
    LIST_EACH(view, a->pattern->views)
        digest = digest_sparse_view(digest, view);
    return digest_fields(digest_sparse_view(digest, &a->view),
                         FIELDS(a->part, a->first_column, a->pattern->filled_axis));
}

static Fields body_fields(const PlanBody *b) {
    EVERY_FIELD(PlanBody, b->step, b->index, b->parent, b->begin, b->end, b->repeats, b->iterations,
                b->host_task, b->is_ping_pong, b->is_ordinary);
    return FIELDS(b->index, b->begin, b->end, b->repeats, b->iterations, b->host_task);
}

uint64_t digest_task(uint64_t digest, const Plan *plan, const Task *t) {
    EVERY_FIELD(Task, t->kind, t->device, t->level, t->body, t->bundle, t->step, t->op,
                t->fused_steps, t->primitive, t->settings, t->leaf, t->needs_host, t->gram,
                t->algorithm, t->expansion, t->dataset, t->box, t->array, t->operands, t->results,
                t->operand_count, t->result_count, t->workspace, t->after, t->input_survives,
                t->flops, t->bytes, t->seconds);
    digest = digest_fields(digest, FIELDS(t->kind, t->device, t->primitive, t->leaf, t->dataset,
                                          t->operand_count, t->result_count, t->after.count,
                                          task_is_timed(t)));
    if (t->body)
        digest = digest_fields(digest, body_fields(t->body));
    if (t->box)
        digest = digest_box(digest, t->box);
    if (t->array)
        digest = digest_pattern_array(digest, t->array);
    LIST_EACH(earlier, t->after)
        digest = digest_number(digest, *earlier);
    digest = digest_buffer(digest_settings(digest, &t->settings), plan, t->workspace);
    for (int i = 0; i < task_use_count(t); i++) {
        const Operand *use = task_use(t, i);
        EVERY_FIELD(Operand, use->view, use->form, use->carry_label);
        digest = digest_number(digest_view(digest, plan, &use->view), use->form);
    }
    return digest;
}

uint64_t digest_segment(uint64_t digest, const Plan *plan, const Segment *s) {
    EVERY_FIELD(Segment, s->device, s->first, s->count, s->checks);
    digest = digest_fields(digest, FIELDS(s->first, s->count, s->checks.count));
    LIST_EACH(index, s->checks) {
        const PlanCheck *check = &plan->checks.items[*index];
        for (int i = 0; i < check->check.value_count; i++)
            digest = digest_view(digest, plan, &check->values[i]);
    }
    return digest;
}
