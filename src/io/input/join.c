#include "io/input/join.h"

#include "io/input/changes.h"
#include "io/input/parts.h"
#include "io/input/sparse_matrix.h"

typedef struct Joiner {
    Arena *arena, *scratch;
    const JoinRequest *request;
    Problem *problem;
    Dataset *whole;
    const Dataset *model; // whose order and shape the others must have
    Order order;
    int axis; // in the stored order
} Joiner;

static const Dataset *describe_file(const Joiner *joiner, int index, DatasetRequest request) {
    Dataset described;
    request.file = joiner->request->files.items[index];
    arena_reset(joiner->scratch);
    if (!dataset_describe(joiner->scratch, request, &described, joiner->problem))
        return NULL;
    // A part has no parts of its own.
    if (described.access == ACCESS_PARTS) {
        described.access = ACCESS_LIBRARY;
        described.parts = (DatasetParts){0};
    }
    return dataset_copy(joiner->arena, &described);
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

// Its elements lie the same way in either order. NumPy marks no such array as in Fortran's.
static bool is_one_line(const Shape *shape) {
    return __builtin_popcount(shape_long_axes(shape)) <= 1 || shape_count(shape) == 0;
}

static bool has_model_order(const Joiner *joiner, const Dataset *source) {
    return dataset_order(source) == dataset_order(joiner->model);
}

static Shape stored_shape(const Joiner *joiner, const Dataset *source) {
    return has_model_order(joiner, source) ? source->shape : shape_reversed(&source->shape);
}

static Label seen_shape(const Joiner *joiner, const Dataset *source) {
    Shape shape = stored_shape(joiner, source);
    shape = joiner->order == ORDER_ROW ? shape : shape_reversed(&shape);
    return shape_text(&shape);
}

static bool refuse_pair(const Joiner *joiner, const Dataset *source, const char *what,
                        const char *theirs, const char *models) {
    joiner->problem->fault = FAULT_IN_FILE;
    return problem_set(joiner->problem, "%s has %s %s, but %s has %s",
                       dataset_title(source).message, what, theirs, joiner->model->file, models);
}

static bool describe_files(Joiner *joiner) {
    Label units = {0};
    Label first_units = {0};
    DatasetRequest request = joiner->request->each;
    request.units = &units;
    for (int i = 0; i < joiner->request->files.count; i++) {
        const Dataset *source = describe_file(joiner, i, request);
        if (!source)
            return false;
        LIST_PUSH(joiner->arena, joiner->whole->parts,
                  ((DatasetPart){source, box_whole(&source->shape)}));
        first_units = i == 0 ? units : first_units;
        if (strcmp(units.chars, first_units.chars) != 0)
            return refuse_pair(joiner, source, "units", label_format("'%s'", units.chars).chars,
                               label_format("'%s'", first_units.chars).chars);
        if (i == 0 || (is_one_line(&joiner->model->shape) && !is_one_line(&source->shape)))
            joiner->model = source;
    }
    return true;
}

static bool begin(Joiner *joiner) {
    const JoinRequest *request = joiner->request;
    const Dataset *model = joiner->model;
    joiner->order = request->has_order ? request->order : dataset_order(model);
    int rank = model->shape.rank + request->stacks;
    int axis = request->axis < 0 ? request->axis + rank : request->axis;
    if (axis < 0 || axis >= rank || rank > SHAPE_MAX_USER_RANK)
        return problem_set(joiner->problem, "%s has shape %s, so it cannot be %s along axis %d",
                           dataset_title(model).message, seen_shape(joiner, model).chars,
                           request->stacks ? "stacked" : "concatenated", request->axis);
    joiner->axis = joiner->order == ORDER_ROW ? axis : rank - 1 - axis;
    Dataset *whole = joiner->whole;
    const Dataset *first = whole->parts.items[0].source;
    *whole = (Dataset){first->file,
                       first->name,
                       first->holder,
                       first->place,
                       first->named,
                       .dtype = first->dtype,
                       .shape = part_shape(joiner, &model->shape),
                       .marker = model->marker,
                       .access = ACCESS_PARTS,
                       .parts = whole->parts};
    whole->shape.sizes[joiner->axis] = 0;
    Shape chunk = dataset_decoded_chunk(model);
    if (chunk.rank > 0)
        whole->chunk = part_shape(joiner, &chunk);
    return true;
}

static bool fits_beside_model(const Joiner *joiner, const Dataset *source) {
    const Shape *model = &joiner->model->shape;
    Shape shape = stored_shape(joiner, source);
    bool fits = shape.rank == model->rank;
    for (int axis = 0; fits && axis < shape.rank; axis++)
        fits = shape.sizes[axis] == model->sizes[axis] ||
               (axis == joiner->axis && !joiner->request->stacks);
    return fits;
}

static bool is_integer_or_real(DType dtype) {
    return dtype != DTYPE_BOOL && !dtype_is_complex(dtype);
}

static bool check_agrees(const Joiner *joiner, const Dataset *source) {
    static const char *const orders[] = {[ORDER_ROW] = "rows", [ORDER_COLUMN] = "columns"};
    const Dataset *model = joiner->model;
    if (!has_model_order(joiner, source) && source->shape.rank > 1 &&
        (joiner->request->has_order || !is_one_line(&source->shape)))
        return refuse_pair(joiner, source, "its elements stored by", orders[dataset_order(source)],
                           label_format("them by %s", orders[dataset_order(model)]).chars);
    if (!fits_beside_model(joiner, source))
        return refuse_pair(joiner, source, "shape", seen_shape(joiner, source).chars,
                           seen_shape(joiner, model).chars);
    if (dtype_kind(source->dtype) != dtype_kind(model->dtype) &&
        !(is_integer_or_real(source->dtype) && is_integer_or_real(model->dtype)))
        return refuse_pair(joiner, source, "type", dtype_names[source->dtype],
                           dtype_names[model->dtype]);
    return true;
}

static bool append_part(const Joiner *joiner, DatasetPart *part) {
    Dataset *whole = joiner->whole;
    const Dataset *source = part->source;
    Shape shape = stored_shape(joiner, source);
    shape = part_shape(joiner, &shape);
    part->in_whole = box_whole(&shape);
    part->in_whole.corner[joiner->axis] = whole->shape.sizes[joiner->axis];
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
    promoted.promote_with = whole->dtype;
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
    return sparse_describe_joined(joiner->arena, whole, joiner->axis, joiner->problem);
}

const Dataset *join_describe(Arena *arena, const JoinRequest *request, Problem *problem) {
    if (request->files.count == 0) {
        *problem = (Problem){.fault = FAULT_NO_FILE};
        error_format(&problem->error, "no input file matches %s", request->each.file);
        return NULL;
    }
    Joiner joiner = {arena, arena_nested(arena), request, problem, ARENA_NEW(arena, Dataset, 1)};
    LIST_START(arena, joiner.whole->parts, request->files.count);
    bool is_joined = describe_files(&joiner) && begin(&joiner) &&
                     LIST_ALL(part, joiner.whole->parts,
                              check_agrees(&joiner, part->source) && append_part(&joiner, part)) &&
                     finish(&joiner);
    arena_release(joiner.scratch);
    return is_joined ? joiner.whole : NULL;
}
