// Fortran, Julia and R reverse an array's axes and leave no mark. lapipe never chooses an order by
// what fits, but where a job's errors would all go away in the other one, it says so.
#include "planner/frontend/scope.h"

#include <string.h>

// Each trial infers the whole job again, so a large job gets few or none.
enum { MOST_TRIALS = 24, MOST_TRIED_TERMS = 100000 };

typedef struct OrderSearch {
    const Job *job;
    const InputHeader *headers;
    const Source *source;
    Arena *scratch;
    int trials_left;
    bool *reordered; // by input
} OrderSearch;

// A declared shape has an error and a hint of its own.
static bool may_reorder(const OrderSearch *search, int index) {
    const Input *input = &search->job->inputs.items[index];
    const InputHeader *header = &search->headers[index];
    Shape reversed = shape_reversed(&header->shape);
    return header->found && !input->has_shape && (input->has_order || header->order == ORDER_ROW) &&
           !shape_equal(&reversed, &header->shape);
}

static bool fits(OrderSearch *search) {
    if (search->trials_left-- <= 0)
        return false;
    Arena *arena = search->scratch;
    arena_reset(arena);
    Job job = *search->job;
    job.inputs.items = ARENA_COPY(arena, job.inputs.items, job.inputs.count);
    for (int i = 0; i < job.inputs.count; i++) {
        Input *input = &job.inputs.items[i];
        if (search->reordered[i]) {
            input->has_order = true;
            input->order = input->order == ORDER_ROW ? ORDER_COLUMN : ORDER_ROW;
        }
    }
    Diagnostics found = {.arena = arena, .source = search->source};
    Graph graph = {.arena = arena, .diagnostics = &found, .patterns = &(Patterns){arena}};
    Scope scope = {.graph = &graph, .job = &job};
    resolve_names(&scope);
    infer_values(&scope, search->headers);
    return diagnostics_error_count(&found) == 0;
}

// Which inputs to try in the other order, the likeliest first: one program wrote a whole file.
typedef enum ReorderedSet { CHOOSE_FILE, CHOOSE_INPUT, CHOOSE_ALL, CHOICE_COUNT } ReorderedSet;

// False if the choice has been made before, for an earlier input.
static bool choose(OrderSearch *search, ReorderedSet choice, int first) {
    const Input *inputs = search->job->inputs.items;
    for (int i = 0; i < search->job->inputs.count; i++) {
        search->reordered[i] = may_reorder(search, i) &&
                               (i == first || choice == CHOOSE_ALL ||
                                (choice == CHOOSE_FILE && inputs[i].file && inputs[first].file &&
                                 strcmp(inputs[i].file, inputs[first].file) == 0));
        if (search->reordered[i] && i < first)
            return false;
    }
    return true;
}

static bool find(OrderSearch *search) {
    for (ReorderedSet choice = 0; choice < CHOICE_COUNT; choice++)
        for (int i = 0; i < search->job->inputs.count && search->trials_left > 0; i++)
            if (may_reorder(search, i) && choose(search, choice, i) && fits(search))
                return true;
    return false;
}

static Label advice(const OrderSearch *search) {
    Label label = {0};
    for (int i = 0; i < search->job->inputs.count; i++) {
        const Input *input = &search->job->inputs.items[i];
        if (search->reordered[i])
            label_append(&label, "%s'order: %s' for %s", label.chars[0] ? " and " : "",
                         order_names[input->order == ORDER_ROW ? ORDER_COLUMN : ORDER_ROW],
                         input->name.text);
    }
    return label;
}

void other_order_hint(const Scope *scope, const InputHeader *headers, int first_diagnostic) {
    Diagnostics *diagnostics = scope->graph->diagnostics;
    Diagnostic *error = NULL;
    for (int i = diagnostics->list.count - 1; i >= first_diagnostic; i--)
        if (diagnostics->list.items[i].severity == SEVERITY_ERROR)
            error = &diagnostics->list.items[i];
    if (!error)
        return;
    Arena *arena = diagnostics->arena;
    const Job *job = scope->job;
    int64_t terms = (int64_t)scope->graph->nodes_made + scope->expanded_terms +
                    diagnostics->source->length / 8 + 1;
    OrderSearch search = {job,
                          headers,
                          diagnostics->source,
                          arena_nested(arena),
                          (int)smaller(MOST_TRIALS, MOST_TRIED_TERMS / terms),
                          ARENA_NEW(arena, bool, job->inputs.count)};
    if (find(&search))
        error->hint = arena_format(
            arena,
            "%s%sit would fit in the other order, with %s; Fortran, Julia and R write 'column'",
            error->hint ? error->hint : "", error->hint ? "; or " : "", advice(&search).chars);
    arena_release(search.scratch);
}
