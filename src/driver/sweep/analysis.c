#include "driver/sweep/analysis.h"

#include "base/hash.h"
#include "driver/sweep/diagnostics.h"

// A mistake in the job is an error in every variant, and there may be a million of them.
enum { MAX_FAULTY_VARIANTS = 1000 };

typedef struct AnalysisState {
    Arena *arena, *scratch;
    SweepAnalysis *analysis;
    int earlier_errors; // the planner then leaves out errors that may follow from them
    SweepDiagnostics diagnostics;
} AnalysisState;

static Graph *build_graph_at(const SweepAnalysis *analysis, Arena *arena, int point, Keys variables,
                             int earlier_errors) {
    Diagnostics *found = ARENA_MAKE(arena, Diagnostics, arena, analysis->source);
    found->counts[SEVERITY_ERROR] = earlier_errors > 0;
    return frontend_build_graph(points_job(arena, &analysis->points, point, variables),
                                input_files_headers(arena, &analysis->files, point), found);
}

// HASH_START if there are none.
static uint64_t digest_errors(const Graph *graph) {
    uint64_t digest = HASH_START;
    LIST_EACH(diagnostic, graph->diagnostics->list)
        if (diagnostic->severity == SEVERITY_ERROR)
            digest = hash_string(digest, diagnostic->message);
    return digest;
}

// The swept params that can be run-time variables at this point without changing the planner's
// errors.
static Keys usable_variables(const AnalysisState *state, int point) {
    const SweepAnalysis *analysis = state->analysis;
    Arena *arena = state->scratch;
    uint64_t errors = digest_errors(build_graph_at(analysis, arena, point, 0, 0));
    Keys usable = 0;
    for (int key = 0; analysis->variables >> key; key++) {
        if (!keys_have(analysis->variables, key))
            continue;
        const Graph *candidate = build_graph_at(analysis, arena, point, usable | 1U << key, 0);
        if (!candidate->needs_fixed_params && digest_errors(candidate) == errors)
            usable |= 1U << key;
    }
    return usable;
}

static void choose_variables(SweepAnalysis *analysis, Keys variables) {
    const Job *job = analysis->points.job;
    analysis->variables = analysis->fixed = 0;
    for (int index = 0; index < job->sweep.count; index++) {
        const SweepKey *key = &job->sweep.items[index];
        if (!key->is_named || analysis->points.sizes[index] == 1)
            continue;
        *(key->numbers && keys_have(variables, index) ? &analysis->variables : &analysis->fixed) |=
            1U << index;
    }
    analysis->deciding = analysis->fixed;
    LIST_EACH(input, job->inputs)
        analysis->deciding |= input->keys;
}

// Equal for the points of one variant.
static const char *signature(const SweepAnalysis *analysis, int point, Text *text) {
    const Job *job = analysis->points.job;
    text->length = 0;
    text_append(text, "%d", points_combination_at(&analysis->points, analysis->fixed, point));
    for (int i = 0; i < job->inputs.count; i++) {
        const Dataset *dataset = input_files_at(&analysis->files, point, i);
        if (job->inputs.items[i].keys && dataset)
            text_append(text, " %d %d %d %s", i, dataset_stored_type(dataset),
                        dataset_order(dataset), shape_text(&dataset->shape).chars);
        // The plan follows from where the entries are.
        if (job->inputs.items[i].keys && dataset && dataset->sparse)
            text_append(text, " sparse %d",
                        points_combination_at(&analysis->points, job->inputs.items[i].keys, point));
    }
    return text->failed ? NULL : text->chars;
}

static void find_variants(AnalysisState *state) {
    SweepAnalysis *analysis = state->analysis;
    Arena *scratch = state->scratch;
    int count = points_combinations(&analysis->points, analysis->deciding);
    Text *text = text_in_arena(scratch);
    Table known = {0}; // by signature: its first entry in `variant_of`
    analysis->variants.count = 0;
    analysis->variant_of = ARENA_NEW(state->arena, int, count);
    for (int combination = 0; combination < count; combination++) {
        int point = points_first_with(&analysis->points, analysis->deciding, combination);
        const char *key = signature(analysis, point, text);
        if (!key)
            arena_exhausted(scratch);
        const int *earlier = table_get(&known, key);
        int *variant = &analysis->variant_of[combination];
        *variant = earlier ? *earlier : analysis->variants.count;
        if (!earlier) {
            table_put(scratch, &known, arena_format(scratch, "%s", key), variant);
            LIST_PUSH(state->arena, analysis->variants, ((Variant){point}));
        }
        analysis->variants.items[*variant].point_count += analysis->points.count / count;
    }
}

static Label saved_text(const SweepAnalysis *analysis, const Value *value) {
    bool reversed = analysis->points.job->output_order == ORDER_COLUMN;
    Shape shape = reversed ? shape_reversed(value->shape) : *value->shape;
    return label_format("%s of shape %s", dtype_names[value_dtype(value)],
                        shape_text(&shape).chars);
}

// Nothing is compared unless both graphs have every saved value, which errors may prevent.
static void compare_saved(const SweepAnalysis *analysis, const Graph *graph) {
    const Graph *first = analysis->first_graph;
    int count = analysis->points.job->saved.count;
    for (int i = 0; i < count && first->outputs.count == count && graph->outputs.count == count;
         i++) {
        const GraphOutput *output = &graph->outputs.items[i];
        const Value *model = first->outputs.items[i].value;
        Shape whole = shape_join(shape_vector(analysis->points.count), *output->value->shape);
        if (!shape_is_countable(&whole))
            diagnostics_error(graph->diagnostics, output->span,
                              "%s is too large to save at %d points", output->path,
                              analysis->points.count);
        if (value_dtype(model) == value_dtype(output->value) &&
            shape_equal(model->shape, output->value->shape))
            continue;
        diagnostics_error(graph->diagnostics, output->span, "%s is %s, but at point %s it is %s",
                          output->path, saved_text(analysis, output->value).chars,
                          points_name(graph->arena, &analysis->points, 0),
                          saved_text(analysis, model).chars);
        diagnostics_hint(
            graph->diagnostics,
            "the points are saved as one array, so each needs the same shape and type");
    }
}

// False if some params turn out not to work as variables, so that the variants must be found again.
static bool check_variants(AnalysisState *state) {
    SweepAnalysis *analysis = state->analysis;
    int faulty = 0;
    state->diagnostics = (SweepDiagnostics){state->arena, &analysis->points};
    for (int i = 0; i < analysis->variants.count && faulty < MAX_FAULTY_VARIANTS; i++) {
        const Variant *variant = &analysis->variants.items[i];
        arena_reset(state->scratch);
        Graph *graph =
            build_graph_at(analysis, i == 0 ? state->arena : state->scratch, variant->first_point,
                           analysis->variables, state->earlier_errors);
        if (analysis->variables &&
            (graph->needs_fixed_params || digest_errors(graph) != HASH_START)) {
            Keys usable = usable_variables(state, variant->first_point);
            if (usable != analysis->variables) {
                choose_variables(analysis, usable);
                return false;
            }
        }
        if (i == 0)
            analysis->first_graph = graph;
        compare_saved(analysis, graph);
        faulty += digest_errors(graph) != HASH_START;
        sweep_diagnostics_add(&state->diagnostics, graph->diagnostics, NULL, variant->first_point,
                              variant->point_count);
    }
    return true;
}

SweepAnalysis *analyse_job(Job *job, bool may_be_missing, Diagnostics *diagnostics) {
    Arena *arena = diagnostics->arena;
    SweepAnalysis *analysis = ARENA_NEW(arena, SweepAnalysis, 1);
    analysis->source = diagnostics->source;
    analysis->points = points_of(job, diagnostics);
    if (analysis->points.are_too_many)
        return analysis;
    analysis->files = input_files_describe(&analysis->points, may_be_missing, diagnostics);
    AnalysisState state = {arena, arena_nested(arena), analysis,
                           diagnostics_error_count(diagnostics)};
    choose_variables(analysis, ~0U);
    find_variants(&state);
    if (analysis->points.are_named) {
        while (!check_variants(&state))
            find_variants(&state);
        sweep_diagnostics_report(&state.diagnostics, diagnostics);
    } else {
        analysis->first_graph =
            frontend_build_graph(points_job(arena, &analysis->points, 0, 0),
                                 input_files_headers(arena, &analysis->files, 0), diagnostics);
    }
    arena_release(state.scratch);
    return analysis;
}

int analysis_variant_at(const SweepAnalysis *analysis, int point) {
    return analysis
        ->variant_of[points_combination_at(&analysis->points, analysis->deciding, point)];
}

Graph *analysis_take_graph(SweepAnalysis *analysis, int variant, Arena *arena) {
    Graph *graph = analysis->first_graph;
    if (variant > 0 || !graph)
        return build_graph_at(analysis, arena, analysis->variants.items[variant].first_point,
                              analysis->variables, 0);
    analysis->first_graph = NULL;
    return graph;
}
