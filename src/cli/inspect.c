// `lapipe inspect`.
#include "cli/commands.h"
#include "cli/terminal/console.h"
#include "io/input/contents.h"
#include "io/input/sparse.h"

#include <limits.h>
#include <string.h>

enum { WIDEST_COLUMN = 40 };

static const char *order_text(Arena *arena, const Dataset *dataset) {
    if (dataset->order_doubt && dataset->shape.rank > 1)
        return "must be given";
    if (dataset->marker == MARKER_NONE)
        return "row (no mark)";
    return arena_format(arena, "column (%s)", marker_names[dataset->marker]);
}

static Label packing_text(const Dataset *dataset) {
    const Packing *packing = dataset->packing;
    Label label = {0};
    if (packing && packing->origin != 0)
        label_append(&label, "; unpacked as (x - %s) * %s",
                     scalar_text(scalar_real(packing->origin)).chars,
                     scalar_text(scalar_real(packing->scale)).chars);
    else if (packing && packing->is_scaled)
        label_append(&label, "; unpacked as x * %s + %s",
                     scalar_text(scalar_real(packing->scale)).chars,
                     scalar_text(scalar_real(packing->offset)).chars);
    if (packing && packing->is_unwritten)
        label_append(&label, "; never written, so all of it is missing");
    else if (packing && packing->mark_count > 0)
        label_append(&label, "; %s means missing",
                     packing_marks_text(packing, dataset->widened).chars);
    if (packing && packing->has_range)
        label_append(&label, "; valid from %s",
                     packing_range_text(packing, dataset->widened).chars);
    if (dataset->mask)
        label_append(&label, "; masked by %s", dataset->mask);
    if (dataset_is_short(dataset))
        label_append(&label, "; missing past the %s that were written",
                     shape_text(&dataset->extent).chars);
    return label;
}

static const char *storage_text(Arena *arena, const Dataset *dataset, const Label *storage) {
    bool is_elsewhere = strcmp(dataset->file, dataset->holder) != 0;
    return arena_format(arena, "%s%s%s%s%s%s%s", dataset->sparse ? sparse_text(dataset).chars : "",
                        dataset->sparse ? "; " : "", storage->chars, is_elsewhere ? ", in " : "",
                        is_elsewhere ? dataset->holder : "", packing_text(dataset).chars,
                        dataset->narrowed ? "; rounded from extended precision" : "");
}

static const char *refusal_text(Arena *arena, const char *file, const char *name,
                                const Problem *problem) {
    const char *message = problem->error.message;
    const char *subject = arena_format(arena, "%s:%s ", file, name);
    bool has_subject = starts_with(message, subject);
    bool has_hint = problem->hint.chars[0];
    return arena_format(arena, "refused: %s%s%s%s%s", has_subject ? "it " : "",
                        message + (has_subject ? strlen(subject) : 0), has_hint ? " (" : "",
                        problem->hint.chars, has_hint ? ")" : "");
}

static Names row_of(Arena *arena, const char *file, const Contents *entry) {
    const Dataset *dataset = &entry->dataset;
    Names row = {0};
    LIST_PUSH(arena, row, entry->name);
    if (!entry->is_readable) {
        LIST_PUSH(arena, row, refusal_text(arena, file, entry->name, &entry->problem));
        return row;
    }
    Shape shape =
        dataset_order(dataset) == ORDER_ROW ? dataset->shape : shape_reversed(&dataset->shape);
    LIST_PUSH(arena, row, arena_format(arena, "%s", shape_text(&shape).chars));
    LIST_PUSH(arena, row, dtype_names[dataset->dtype]);
    LIST_PUSH(arena, row, order_text(arena, dataset));
    LIST_PUSH(arena, row, storage_text(arena, dataset, &entry->storage));
    return row;
}

Status command_inspect(Arena *arena, const Options *options, Error *error) {
    const char *file = options->arguments.items[0];
    Contents contents;
    if (!contents_open(arena, file, false, &contents))
        return refuse_file(&contents.problem, error);
    const char *headings[] = {"dataset", "shape", "type", "order", "storage"};
    TextTable table = {0};
    LIST_PUSH(arena, table, ((Names){headings, COUNT_OF(headings)}));
    while (contents_next(&contents))
        LIST_PUSH(arena, table, row_of(arena, file, &contents));
    if (table.count == 1)
        say(NULL, "%s holds no datasets", file);
    else
        text_table_print(arena, &table, INT_MAX, WIDEST_COLUMN);
    return STATUS_OK;
}
