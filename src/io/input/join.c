#include "io/input/join.h"

#include "io/input/changes.h"
#include "io/input/parts.h"
#include "io/input/probe.h"

typedef struct Joiner {
    Arena *arena, *scratch;
    const JoinRequest *request;
    Problem *problem;
    Dataset *whole;
    Label units; // of the first file
    Order order;
    int axis; // in the stored order
} Joiner;

static const Dataset *describe_file(const Joiner *joiner, int index, DatasetRequest request) {
    Dataset described;
    request.file = joiner->request->files.items[index];
    arena_reset(joiner->scratch);
    return dataset_describe(joiner->scratch, request, &described, joiner->problem)
               ? dataset_copy(joiner->arena, &described)
               : NULL;
}

static Shape with_axis(const Shape *shape, int axis) {
    Shape longer = {shape->rank + 1};
    for (int i = 0; i < longer.rank; i++)
        longer.sizes[i] = i == axis ? 1 : shape->sizes[i - (i > axis)];
    return longer;
}

static Shape part_shape(const Joiner *joiner, const Shape *shape) {
    return joiner->request->stacks ? with_axis(shape, joiner->axis) : *shape;
}

static Label seen_shape(const Joiner *joiner, const Dataset *dataset) {
    Shape shape = joiner->order == ORDER_ROW ? dataset->shape : shape_reversed(&dataset->shape);
    return shape_text(&shape);
}

static bool begin(Joiner *joiner, const Dataset *first) {
    const JoinRequest *request = joiner->request;
    joiner->order = request->has_order ? request->order : dataset_order(first);
    int rank = first->shape.rank + request->stacks;
    int axis = request->axis < 0 ? request->axis + rank : request->axis;
    if (axis < 0 || axis >= rank || rank > SHAPE_MAX_USER_RANK)
        return problem_set(joiner->problem, "%s has shape %s, so it cannot be %s along axis %d",
                           dataset_title(first).message, seen_shape(joiner, first).chars,
                           request->stacks ? "stacked" : "concatenated", request->axis);
    joiner->axis = joiner->order == ORDER_ROW ? axis : rank - 1 - axis;
    Dataset *whole = joiner->whole;
    *whole = (Dataset){first->file,
                       first->name,
                       first->holder,
                       first->place,
                       first->named,
                       .dtype = first->dtype,
                       .shape = part_shape(joiner, &first->shape),
                       .marker = first->marker,
                       .access = ACCESS_PARTS};
    whole->shape.sizes[joiner->axis] = 0;
    Shape chunk = dataset_decoded_chunk(first);
    if (chunk.rank > 0)
        whole->chunk = part_shape(joiner, &chunk);
    return true;
}

static bool refuse_pair(const Joiner *joiner, const Dataset *source, const char *what,
                        const char *theirs, const char *firsts) {
    return problem_set(joiner->problem, "%s has %s %s, but %s has %s",
                       dataset_title(source).message, what, theirs, joiner->whole->file, firsts);
}

static bool fits_beside(const Joiner *joiner, const Dataset *first, const Dataset *source) {
    bool fits = source->shape.rank == first->shape.rank;
    for (int axis = 0; fits && axis < first->shape.rank; axis++)
        fits = source->shape.sizes[axis] == first->shape.sizes[axis] ||
               (axis == joiner->axis && !joiner->request->stacks);
    return fits;
}

static bool is_integer_or_real(DType dtype) {
    return dtype != DTYPE_BOOL && !dtype_is_complex(dtype);
}

static bool check_agrees(const Joiner *joiner, const Dataset *first, const Dataset *source,
                         const Label *units) {
    static const char *const orders[] = {[ORDER_ROW] = "rows", [ORDER_COLUMN] = "columns"};
    if (first->shape.rank > 1 && dataset_order(source) != dataset_order(first))
        return refuse_pair(joiner, source, "its elements stored by", orders[dataset_order(source)],
                           label_format("them by %s", orders[dataset_order(first)]).chars);
    if (!fits_beside(joiner, first, source))
        return refuse_pair(joiner, source, "shape", seen_shape(joiner, source).chars,
                           seen_shape(joiner, first).chars);
    if (strcmp(units->chars, joiner->units.chars) != 0)
        return refuse_pair(joiner, source, "units", label_format("'%s'", units->chars).chars,
                           label_format("'%s'", joiner->units.chars).chars);
    if (dtype_kind(source->dtype) != dtype_kind(first->dtype) &&
        !(is_integer_or_real(source->dtype) && is_integer_or_real(first->dtype)))
        return refuse_pair(joiner, source, "type", dtype_names[source->dtype],
                           dtype_names[first->dtype]);
    return true;
}

static bool add_file(Joiner *joiner, int index) {
    Dataset *whole = joiner->whole;
    Label units = {0};
    DatasetRequest request = joiner->request->each;
    request.units = index == 0 ? &joiner->units : &units;
    const Dataset *source = describe_file(joiner, index, request);
    if (!source)
        return false;
    joiner->problem->fault = FAULT_IN_FILE;
    if (!(index == 0 ? begin(joiner, source)
                     : check_agrees(joiner, whole->parts.items[0].source, source, &units)))
        return false;
    Shape shape = part_shape(joiner, &source->shape);
    DatasetPart part = {source, box_whole(&source->shape), box_whole(&shape)};
    part.in_whole.corner[joiner->axis] = whole->shape.sizes[joiner->axis];
    LIST_PUSH(joiner->arena, whole->parts, part);
    whole->shape.sizes[joiner->axis] += shape.sizes[joiner->axis];
    whole->dtype = dtype_promote(whole->dtype, source->dtype);
    whole->narrowed |= source->narrowed;
    if (!whole->order_doubt && source->shape.rank > 1)
        whole->order_doubt = source->order_doubt;
    return shape_is_countable(&whole->shape) ||
           problem_set(joiner->problem, "the files are too large together");
}

// Gives each part the type and the shape of the whole.
static bool finish(const Joiner *joiner) {
    Dataset *whole = joiner->whole;
    whole->widened = whole->dtype;
    whole->extent = whole->shape;
    DatasetRequest promoted = joiner->request->each;
    promoted.least_dtype = whole->dtype;
    NeededFiles files = {0};
    for (int i = 0; i < whole->parts.count; i++) {
        DatasetPart *part = &whole->parts.items[i];
        part->in_whole.whole = whole->shape;
        changes_list_files(joiner->arena, part->source, &files);
        if (part->source->dtype != whole->dtype)
            part->source = describe_file(joiner, i, promoted);
        if (!part->source)
            return false;
        if (part->source->dtype != whole->dtype ||
            !shape_equal(&part->source->shape, &part->in_source.whole))
            return problem_set(joiner->problem, "%s changed during the run", part->source->file);
    }
    whole->others = (NeededFiles){files.items + 1, files.count - 1, files.count - 1};
    return true;
}

const Dataset *join_describe(Arena *arena, const JoinRequest *request, Problem *problem) {
    if (request->files.count == 0) {
        *problem = (Problem){.fault = FAULT_NO_FILE};
        error_format(&problem->error, "no input file matches %s", request->each.file);
        return NULL;
    }
    Joiner joiner = {arena, arena_nested(arena), request, problem, ARENA_NEW(arena, Dataset, 1)};
    LIST_START(arena, joiner.whole->parts, request->files.count);
    bool is_joined = true;
    for (int i = 0; is_joined && i < request->files.count; i++)
        is_joined = add_file(&joiner, i);
    is_joined = is_joined && finish(&joiner);
    arena_release(joiner.scratch);
    return is_joined ? joiner.whole : NULL;
}
