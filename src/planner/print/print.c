#include "planner/print/print.h"

#include "base/json.h"

#include <inttypes.h>
#include <string.h>

static void print_indices(const Indices *indices, FILE *stream) {
    for (int i = 0; i < indices->count; i++)
        fprintf(stream, "%s%d", i ? ", " : "", indices->items[i]);
}

// The segment that holds the task, or -1. `cursor` starts at 0 and tasks are asked in order.
static int segment_of(const Plan *plan, int id, int *cursor) {
    if (plan->tasks.items[id].kind != TASK_COMPUTE)
        return -1;
    while (id >= plan->segments.items[*cursor].first + plan->segments.items[*cursor].count)
        ++*cursor;
    return *cursor;
}

static Label steps_text(const Task *task) {
    Label label = label_format("%s", task->step);
    LIST_EACH(step, task->fused_steps)
        label_append(&label, " + %s", *step);
    return label;
}

static void print_task_row(const Plan *plan, int id, int segment, int width, FILE *stream) {
    const Task *task = &plan->tasks.items[id];
    Label steps = steps_text(task);
    Label graph = segment >= 0 ? label_format("%d", segment) : (Label){0};
    Label op = {0};
    for (const PlanBody *body = task->body; body; body = body->parent)
        label_append(&op, "%s", body == task->body && task_is_boundary(task) ? "" : ". ");
    label_append(&op, "%s", print_op_text(plan, task).chars);
    fprintf(stream, "%5d %6d %7s  %-14s %-*s%11s %9s %9s  ", id, task->device, graph.chars,
            op.chars, width, task_algorithm_text(task, false).chars,
            task->flops > 0 ? flops_text(task->flops).chars : "", bytes_text(task->bytes).chars,
            seconds_text(task->seconds).chars);
    print_visible(stream, steps.chars, strlen(steps.chars));
    if (task->after.count > 0) {
        fprintf(stream, "%*s after ", (int)larger(0, 12 - (int64_t)strlen(steps.chars)), "");
        print_indices(&task->after, stream);
    }
    fputc('\n', stream);
}

static void print_task_rows(const Plan *plan, FILE *stream) {
    // The column of algorithms is left out if all are the general ones.
    int width = 0;
    LIST_EACH(task, plan->tasks) {
        int length = (int)strlen(task_algorithm_text(task, false).chars);
        width = length > 0 ? (int)larger(width, larger(length, strlen("algorithm")) + 1) : width;
    }
    fprintf(stream, "%5s %6s %7s  %-14s %-*s%11s %9s %9s  %s\n", "task", "device", "segment", "op",
            width, width > 0 ? "algorithm" : "", "arithmetic", "traffic", "time", "step");
    for (int id = 0, cursor = 0; id < plan->tasks.count; id++)
        print_task_row(plan, id, segment_of(plan, id, &cursor), width, stream);
}

static void print_uncaptured(const Plan *plan, FILE *stream) {
    int count = 0;
    LIST_EACH(segment, plan->segments)
        count += plan->tasks.items[segment->first].needs_host;
    for (int i = 0, shown = 0; i < plan->segments.count; i++) {
        const Task *first = &plan->tasks.items[plan->segments.items[i].first];
        if (!first->needs_host)
            continue;
        if (print_truncates_list(shown++, count, "such segments", stream))
            break;
        fprintf(stream,
                "segment %d runs between graphs: %s needs the host and cannot be captured\n", i,
                first->op);
    }
}

static void print_rewrites(const Plan *plan, FILE *stream) {
    fputs(plan->rewrites.count > 0 ? "rewrites:\n" : "rewrites: none\n", stream);
    LIST_EACH(rewrite, plan->rewrites) {
        if (print_truncates_list((int)(rewrite - plan->rewrites.items), plan->rewrites.count,
                                 "rewrites", stream))
            break;
        Label text = label_format("  %s: %s", rewrite->step, rewrite->description);
        print_visible(stream, text.chars, strlen(text.chars));
        if (rewrite->flops_saved > 0)
            fprintf(stream, "; saves %s", flops_text(rewrite->flops_saved).chars);
        else if (rewrite->bytes_saved > 0)
            fprintf(stream, "; saves %s of traffic", bytes_text(rewrite->bytes_saved).chars);
        fputc('\n', stream);
    }
}

static void print_body(const Plan *plan, const PlanBody *body, FILE *stream) {
    Label text = label_format("%s '%s' (tasks %d to %d", body->repeats ? "loop" : "a branch of",
                              body->step, body->begin, body->end);
    if (body->repeats)
        label_append(&text, ", up to %" PRId64 " iterations%s", body->iterations,
                     body->is_ping_pong ? " of two steps each" : "");
    if (body_is_on_host(body)) {
        const Task *cause = &plan->tasks.items[body->host_task];
        label_append(&text, ") is %s by the scheduler: %s in step '%s' cannot be captured",
                     body->repeats ? "replayed" : "run", cause->op, cause->step);
    } else {
        label_append(&text, ") stays on the device");
    }
    print_visible_line(stream, text.chars);
    int launches = body_launches(plan, body);
    if (launches == 0)
        fputs("  on a GPU it runs within one kernel\n", stream);
    else
        fprintf(stream, "  on a GPU %s takes %d launch%s\n", body->repeats ? "an iteration" : "it",
                launches, launches == 1 ? "" : "es");
}

static int count_barriers(const Bundle *bundle, Barrier barrier) {
    int count = 0;
    LIST_EACH(stage, bundle->stages)
        count += stage->barrier == barrier;
    return count;
}

static void print_bundle(const Bundle *bundle, FILE *stream) {
    int barriers = count_barriers(bundle, BARRIER_GRID);
    fprintf(stream, "bundle %d (tasks %d to %d) is one kernel on a GPU: %d block%s", bundle->index,
            bundle->first, bundle->first + bundle->count - 1, bundle->blocks,
            plural(bundle->blocks));
    if (barriers > 0)
        fprintf(stream, ", %d grid barrier%s", barriers, plural(barriers));
    fprintf(stream, ", %s of shared memory\n", bytes_text((double)bundle->shared_bytes).chars);
}

void plan_print_text(const Overview *overview, FILE *stream) {
    const Plan *plan = overview->plan;
    if (plan->tasks.count > PRINT_MOST_ROWS)
        overview_print_groups(overview, stream);
    else
        print_task_rows(plan, stream);
    fprintf(stream, "\n%d task%s in %d segment%s, %s\n", plan->tasks.count,
            plural(plan->tasks.count), plan->segments.count, plural(plan->segments.count),
            flops_text(overview->flops).chars);
    print_uncaptured(plan, stream);
    LIST_EACH(body, plan->bodies) {
        if (print_truncates_list(body->index, plan->bodies.count, "loops and branches", stream))
            break;
        print_body(plan, body, stream);
    }
    LIST_EACH(bundle, plan->bundles) {
        if (print_truncates_list((*bundle)->index, plan->bundles.count, "bundles", stream))
            break;
        print_bundle(*bundle, stream);
    }
    print_rewrites(plan, stream);
    overview_print_text(overview, stream);
    fprintf(stream, "predicted time: %s, of which arithmetic %s\n",
            seconds_text(plan->predicted_seconds).chars,
            seconds_text(plan->predicted_compute_seconds).chars);
}

static void write_task_json(const Plan *plan, int id, int segment, Json *json) {
    const Task *task = &plan->tasks.items[id];
    json_object(json, NULL);
    json_integer(json, "id", id);
    json_string(json, "step", task->step);
    json_strings(json, "fused_steps", task->fused_steps.items, task->fused_steps.count);
    json_string(json, "op", task->op);
    if (task->algorithm)
        json_string(json, "algorithm", task_algorithm_text(task, true).chars);
    json_string(json, "kind", task_kind_names[task->kind]);
    json_integer(json, "device", task->device);
    if (task->kind == TASK_TRANSFER)
        overview_write_route_json(overview_flow(plan, task), json);
    if (segment >= 0) {
        json_integer(json, "segment", segment);
        json_bool(json, "captured", !task->needs_host);
    }
    if (task->body)
        json_integer(json, "body", task->body->index);
    if (task->bundle)
        json_integer(json, "bundle", task->bundle->index);
    json_integer(json, "level", task->level);
    json_integers(json, "after", task->after.items, task->after.count);
    json_number(json, "flops", "%.0f", task->flops);
    json_number(json, "bytes", "%.0f", task->bytes);
    json_number(json, "predicted_seconds", "%.6g", task->seconds);
    json_end(json);
}

static void write_rewrites_json(const Plan *plan, Json *json) {
    json_array(json, "rewrites");
    LIST_EACH(rewrite, plan->rewrites) {
        json_object(json, NULL);
        json_string(json, "step", rewrite->step);
        json_string(json, "rule", rewrite->rule);
        json_string(json, "description", rewrite->description);
        json_number(json, "flops_saved", "%.0f", rewrite->flops_saved);
        json_number(json, "bytes_saved", "%.0f", rewrite->bytes_saved);
        json_end(json);
    }
    json_end(json);
}

static void write_bodies_json(const Plan *plan, Json *json) {
    json_array(json, "bodies");
    LIST_EACH(body, plan->bodies) {
        json_object(json, NULL);
        json_string(json, "step", body->step);
        json_string(json, "kind", body->repeats ? "loop" : "if");
        json_integer(json, "begin", body->begin);
        json_integer(json, "end", body->end);
        json_integer(json, "passes", body->iterations);
        json_bool(json, "captured", !body_is_on_host(body));
        json_integer(json, "launches_per_pass", body_launches(plan, body));
        if (body_is_on_host(body))
            json_integer(json, "uncaptured_task", body->host_task);
        json_end(json);
    }
    json_end(json);
}

static void write_bundles_json(const Plan *plan, Json *json) {
    json_array(json, "bundles");
    LIST_EACH(entry, plan->bundles) {
        const Bundle *bundle = *entry;
        json_object(json, NULL);
        json_integer(json, "first", bundle->first);
        json_integer(json, "last", bundle->first + bundle->count - 1);
        json_integer(json, "blocks", bundle->blocks);
        json_integer(json, "shared_bytes", bundle->shared_bytes);
        json_integer(json, "block_barriers", count_barriers(bundle, BARRIER_BLOCK));
        json_integer(json, "grid_barriers", count_barriers(bundle, BARRIER_GRID));
        json_end(json);
    }
    json_end(json);
}

void plan_write_json(const Overview *overview, Json *json) {
    const Plan *plan = overview->plan;
    json_string(json, "machine", plan->machine.model);
    json_array(json, "tasks");
    for (int id = 0, cursor = 0; id < plan->tasks.count; id++)
        write_task_json(plan, id, segment_of(plan, id, &cursor), json);
    json_end(json);
    json_integer(json, "segments", plan->segments.count);
    json_number(json, "flops", "%.0f", overview->flops);
    json_number(json, "transfer_bytes", "%.0f", overview->transfer_bytes);
    overview_write_json(overview, json);
    json_array(json, "peak_bytes");
    for (int device = 0; device < plan->machine.device_count; device++)
        json_integer(json, NULL, plan->peak_bytes[device]);
    json_end(json);
    json_number(json, "predicted_seconds", "%.6g", plan->predicted_seconds);
    json_number(json, "predicted_compute_seconds", "%.6g", plan->predicted_compute_seconds);
    write_bodies_json(plan, json);
    write_bundles_json(plan, json);
    write_rewrites_json(plan, json);
}

void plan_print_dot(const Overview *overview, FILE *stream) {
    const Plan *plan = overview->plan;
    fputs("digraph plan {\n  node [shape=box, fontname=\"sans-serif\"];\n", stream);
    for (int id = 0; id < plan->tasks.count; id++) {
        const Task *task = &plan->tasks.items[id];
        // Graphviz reads JSON's escapes for quotes and backslashes, and joins strings with +.
        fprintf(stream, "  t%d [label=", id);
        print_json_string(stream, steps_text(task).chars);
        fprintf(stream, " + \"\\n%s, %s\"%s];\n", print_op_text(plan, task).chars,
                seconds_text(task->seconds).chars,
                task->kind == TASK_COMPUTE ? "" : ", shape=cylinder");
        LIST_EACH(earlier, task->after)
            fprintf(stream, "  t%d -> t%d;\n", *earlier, id);
    }
    for (int i = 0; i < plan->segments.count; i++) {
        const Segment *segment = &plan->segments.items[i];
        bool uncaptured = plan->tasks.items[segment->first].needs_host;
        fprintf(stream, "  subgraph cluster_%d {\n    label=\"segment %d, device %d%s\";\n   ", i,
                i, segment->device, uncaptured ? "\\nneeds the host and cannot be captured" : "");
        for (int id = segment->first; id < segment->first + segment->count; id++)
            fprintf(stream, " t%d;", id);
        fputs("\n  }\n", stream);
    }
    overview_print_dot(overview, stream);
    fputs("}\n", stream);
}

static void print_views(const char *role, const Operand *operands, int count, FILE *stream) {
    for (int i = 0; i < count; i++) {
        const View *view = &operands[i].view;
        fprintf(stream, "    %s buffer %d + %" PRId64 ": %s%s, strides", role, view->buffer,
                view->offset, dtype_names[view->dtype], shape_text(&view->shape).chars);
        for (int axis = 0; axis < view->shape.rank; axis++)
            fprintf(stream, " %" PRId64, view->strides[axis]);
        fputs(view->conjugated ? ", conjugated\n" : "\n", stream);
    }
}

static void print_stages(const Bundle *bundle, FILE *stream) {
    static const char *const kinds[] = {"task", "parts of task", "join of task", "load buffer",
                                        "store buffer"};
    static const char *const barriers[] = {"", "    block barrier\n", "    grid barrier\n"};
    print_bundle(bundle, stream);
    LIST_EACH(stage, bundle->stages) {
        fprintf(stream, "%s    %s %d%s", barriers[stage->barrier], kinds[stage->kind],
                stage_copies(stage) ? stage->buffer : stage->task, stage->spread ? ", spread" : "");
        if (stage->warp != ALL_WARPS)
            fprintf(stream, ", by warp %d", stage->warp);
        fputc('\n', stream);
    }
}

void plan_print_details(const Plan *plan, FILE *stream) {
    for (int id = 0; id < plan->tasks.count; id++) {
        const Task *task = &plan->tasks.items[id];
        fprintf(stream, "task %d: %s for ", id, task->op);
        print_json_string(stream, task->step);
        fputs(", after [", stream);
        print_indices(&task->after, stream);
        fputs("]\n", stream);
        print_views("reads ", task->operands, task->operand_count, stream);
        print_views("writes", task->results, task->result_count, stream);
        if (task->workspace != NO_BUFFER)
            fprintf(stream, "    works in buffer %d\n", task->workspace);
    }
    for (int i = 0; i < plan->buffers.count; i++)
        fprintf(stream, "buffer %d: %" PRId64 " bytes at %" PRId64 " on device %d\n", i,
                plan->buffers.items[i].bytes, plan->buffers.items[i].offset,
                plan->buffers.items[i].device);
    LIST_EACH(segment, plan->segments)
        fprintf(stream, "segment: tasks %d to %d\n", segment->first,
                segment->first + segment->count - 1);
    LIST_EACH(bundle, plan->bundles)
        print_stages(*bundle, stream);
}
