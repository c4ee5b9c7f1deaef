#include "planner/frontend/frontend.h"

#include "planner/frontend/scope.h"

// What is needed to build the graph again. A sweep goes on to change the job's params and inputs.
typedef struct GraphSource {
    Job job;
    const InputHeader *headers;
    UnrollableLoops unrolled;
    MaskCounts mask_counts;
} GraphSource;

static GraphSource *keep_source(Arena *arena, const Job *job, const InputHeader *headers) {
    GraphSource *source =
        ARENA_MAKE(arena, GraphSource, *job, ARENA_COPY(arena, headers, job->inputs.count));
    source->job.params.items = ARENA_COPY(arena, job->params.items, job->params.count);
    source->job.inputs.items = ARENA_COPY(arena, job->inputs.items, job->inputs.count);
    return source;
}

static Graph *build_graph(const Job *job, const InputHeader *headers, UnrollableLoops unrolled,
                          Patterns *patterns, MaskCounts mask_counts, Diagnostics *diagnostics) {
    Graph *graph = ARENA_MAKE(diagnostics->arena, Graph, .arena = diagnostics->arena,
                              .diagnostics = diagnostics, .patterns = patterns);
    GraphSource *source = keep_source(graph->arena, job, headers);
    source->unrolled = unrolled;
    graph->source = source;
    Scope scope = {.graph = graph, .job = job, .unrolled = unrolled};
    LIST_EACH(known, mask_counts)
        LIST_PUSH(graph->arena, scope.mask_counts, *known);
    resolve_names(&scope);
    if (scope.expanded_terms > INLINING_MAX_TERMS)
        return graph;
    int resolved = diagnostics->list.count;
    infer_values(&scope, headers);
    source->mask_counts = scope.mask_counts;
    other_order_hint(&scope, headers, resolved);
    if (diagnostics_error_count(diagnostics) == 0)
        resolve_warn_of_unneeded(graph, &scope.top);
    return graph;
}

Graph *frontend_build_graph(const Job *job, const InputHeader *headers, Diagnostics *diagnostics) {
    Patterns *patterns = ARENA_MAKE(diagnostics->arena, Patterns, diagnostics->arena);
    return build_graph(job, headers, (UnrollableLoops){0}, patterns, (MaskCounts){0}, diagnostics);
}

static Graph *rebuild_graph(Arena *arena, const Graph *graph, UnrollableLoops unrolled) {
    Diagnostics *repeated =
        ARENA_MAKE(arena, Diagnostics, .arena = arena, .source = graph->diagnostics->source);
    return build_graph(&graph->source->job, graph->source->headers, unrolled, graph->patterns,
                       graph->source->mask_counts, repeated);
}

Graph *frontend_rebuild_graph(Arena *arena, const Graph *graph) {
    return rebuild_graph(arena, graph, graph->source->unrolled);
}

Graph *frontend_unroll_graph(Arena *arena, const Graph *graph, UnrollableLoops loops) {
    Graph *unrolled = rebuild_graph(arena, graph, loops);
    return diagnostics_error_count(unrolled->diagnostics) == 0 ? unrolled : NULL;
}
