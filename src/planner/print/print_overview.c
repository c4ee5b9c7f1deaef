#include "planner/print/print.h"

#include <inttypes.h>

enum { MOST_CRITICAL_STEPS = 10, MOST_LISTED_TRANSFERS = 8, MOST_TABLED_DEVICES = 8 };

bool print_truncates_list(int index, int count, const char *things, FILE *stream) {
    if (index < PRINT_MOST_ROWS)
        return false;
    fprintf(stream, "and %d more %s, which --format json lists\n", count - index, things);
    return true;
}

static Label place_text(int place) {
    return place >= 0 ? label_format("%d", place)
                      : label_format("%s", place == DEVICE_HOST ? "host" : "scratch");
}

Label print_op_text(const Plan *plan, const Task *task) {
    Label text = label_format("%s", task->op);
    if (task->kind == TASK_TRANSFER) {
        Flow flow = overview_flow(plan, task);
        label_append(&text, " %s>%s", place_text(flow.from).chars, place_text(flow.to).chars);
    }
    return text;
}

// "0-3,6"
static Label devices_text(uint64_t devices) {
    Label text = {0};
    for (int first = 0; first < MACHINE_MAX_DEVICES; first++) {
        if (!(devices >> first & 1))
            continue;
        int last = first;
        while (last + 1 < MACHINE_MAX_DEVICES && devices >> (last + 1) & 1)
            last++;
        label_append(&text, "%s%d", text.chars[0] ? "," : "", first);
        if (last > first)
            label_append(&text, "-%d", last);
        first = last;
    }
    return text;
}

// The `most` that take longest, in their order. The others are summed in `rest`, whose count is
// then one of tasks.
static TaskGroups longest(Arena *arena, TaskGroups groups, int most, TaskGroup *rest) {
    if (groups.count <= most)
        return groups;
    double *seconds = ARENA_NEW(arena, double, groups.count);
    for (int i = 0; i < groups.count; i++)
        seconds[i] = groups.items[i]->seconds;
    sort_reals(seconds, groups.count);
    double least = seconds[groups.count - most];
    int ties = 0;
    for (int i = groups.count - most; i < groups.count; i++)
        ties += seconds[i] == least;
    TaskGroups kept = {0};
    for (int i = 0; i < groups.count; i++) {
        TaskGroup *group = groups.items[i];
        if (group->seconds > least || (group->seconds == least && ties-- > 0)) {
            LIST_PUSH(arena, kept, group);
            continue;
        }
        rest->count += group->count;
        rest->devices |= group->devices;
        rest->flops += group->flops;
        rest->bytes += group->bytes;
        rest->seconds += group->seconds;
    }
    return kept;
}

static void print_group(const TaskGroup *group, FILE *stream) {
    fprintf(stream, "%7d %8s  %-14s %11s %9s %9s  ", group->count,
            devices_text(group->devices).chars, group->op,
            group->flops > 0 ? flops_text(group->flops).chars : "", bytes_text(group->bytes).chars,
            seconds_text(group->seconds).chars);
    print_visible_line(stream, group->step);
}

void overview_print_groups(const Overview *overview, FILE *stream) {
    TaskGroup rest = {"(all others, each shorter than these)", ""};
    TaskGroups shown =
        longest(overview->arena, overview_group_tasks(overview), PRINT_MOST_ROWS, &rest);
    fprintf(
        stream,
        "Tasks are summed by step and operation, over all devices and iterations; --format json "
        "lists each.\n\n%7s %8s  %-14s %11s %9s %9s  %s\n",
        "tasks", "devices", "op", "arithmetic", "traffic", "time", "step");
    LIST_EACH(group, shown)
        print_group(*group, stream);
    if (rest.count > 0)
        print_group(&rest, stream);
}

static void print_devices(const Overview *overview, FILE *stream) {
    const Plan *plan = overview->plan;
    const Machine *machine = &plan->machine;
    fprintf(stream, "%d device%s (%s), with %s to use%s\n", machine->device_count,
            plural(machine->device_count), machine->model,
            bytes_text((double)machine->memory_bytes).chars,
            machine->device_count > 1 ? " on each" : "");
    fprintf(stream, "%8s %11s %9s %12s %9s %9s %9s %9s\n", "device", "arithmetic", "busy",
            "peak memory", "reads", "writes", "sends", "receives");
    for (int device = 0; device < machine->device_count; device++) {
        const DeviceWork *work = &overview->devices[device];
        fprintf(stream, "%8d %11s %9s %12s %9s %9s %9s %9s\n", device,
                flops_text(work->flops).chars, seconds_text(work->busy_seconds).chars,
                bytes_text((double)plan->peak_bytes[device]).chars,
                bytes_text(work->read_bytes).chars, bytes_text(work->written_bytes).chars,
                bytes_text(work->sent_bytes).chars, bytes_text(work->received_bytes).chars);
    }
}

// The flows are in the order of the table's cells.
static void print_transfer_table(const Overview *overview, FILE *stream) {
    int count = overview->plan->machine.device_count;
    const Flows *flows = &overview->transfers;
    fprintf(stream, "%9s", "from \\ to");
    for (int to = 0; to < count; to++)
        fprintf(stream, " %9d", to);
    for (int from = 0, next = 0; from < count; from++) {
        fprintf(stream, "\n%9d", from);
        for (int to = 0; to < count; to++) {
            bool used = next < flows->count && flows->items[next].from == from &&
                        flows->items[next].to == to;
            fprintf(stream, " %9s", used ? bytes_text(flows->items[next++].bytes).chars : "-");
        }
    }
    fputc('\n', stream);
}

static void print_transfers(const Overview *overview, FILE *stream) {
    const Flows *flows = &overview->transfers;
    fprintf(stream, "transfers between devices: %s\n",
            flows->count > 0 ? bytes_text(overview->transfer_bytes).chars : "none");
    if (flows->count > MOST_LISTED_TRANSFERS &&
        overview->plan->machine.device_count <= MOST_TABLED_DEVICES) {
        print_transfer_table(overview, stream);
        return;
    }
    for (int i = 0; i < flows->count && !print_truncates_list(i, flows->count, "pairs", stream);
         i++) {
        const Flow *flow = &flows->items[i];
        fprintf(stream, "  from %d to %d: %s in %.0f transfer%s\n", flow->from, flow->to,
                bytes_text(flow->bytes).chars, flow->count, flow->count == 1 ? "" : "s");
    }
}

static void print_spills(const Overview *overview, int place, FILE *stream) {
    const Plan *plan = overview->plan;
    double stored = 0;
    double loaded = 0;
    LIST_EACH(flow, overview->spills) {
        stored += flow->to == place ? flow->bytes : 0;
        loaded += flow->from == place ? flow->bytes : 0;
    }
    bool is_host = place == DEVICE_HOST;
    if (stored + loaded > 0)
        fprintf(stream, "spills to %s: %s out and %s back, in %s of space\n",
                is_host ? "the host's memory" : "the scratch file", bytes_text(stored).chars,
                bytes_text(loaded).chars,
                bytes_text((double)(is_host ? plan->host_bytes : plan->scratch_bytes)).chars);
}

static void print_critical_step(const TaskGroup *group, FILE *stream) {
    fprintf(stream, "%11s in %6d task%-1s  ", seconds_text(group->seconds).chars, group->count,
            plural(group->count));
    print_visible_line(stream, group->step);
}

static void print_critical_path(const Overview *overview, FILE *stream) {
    TaskGroup rest = {"(all other steps)"};
    TaskGroups shown =
        longest(overview->arena, overview->critical_steps, MOST_CRITICAL_STEPS, &rest);
    fprintf(stream, "critical path: %s\n", seconds_text(overview->critical_seconds).chars);
    LIST_EACH(group, shown)
        print_critical_step(*group, stream);
    if (rest.count > 0)
        print_critical_step(&rest, stream);
}

void overview_print_text(const Overview *overview, FILE *stream) {
    fputc('\n', stream);
    print_devices(overview, stream);
    print_transfers(overview, stream);
    print_spills(overview, DEVICE_HOST, stream);
    print_spills(overview, DEVICE_SCRATCH, stream);
    print_critical_path(overview, stream);
}

static void write_place_json(Json *json, const char *key, int place) {
    if (place >= 0)
        json_integer(json, key, place);
    else
        json_string(json, key, place_text(place).chars);
}

void overview_write_route_json(Flow flow, Json *json) {
    write_place_json(json, "from", flow.from);
    write_place_json(json, "to", flow.to);
}

static void write_flows_json(const char *key, const Flows *flows, Json *json) {
    json_array(json, key);
    LIST_EACH(flow, *flows) {
        json_object(json, NULL);
        overview_write_route_json(*flow, json);
        json_number(json, "bytes", "%.0f", flow->bytes);
        json_number(json, "count", "%.0f", flow->count);
        json_end(json);
    }
    json_end(json);
}

static void write_critical_path_json(const Overview *overview, Json *json) {
    json_object(json, "critical_path");
    json_number(json, "seconds", "%.6g", overview->critical_seconds);
    json_integers(json, "tasks", overview->critical_tasks.items, overview->critical_tasks.count);
    json_array(json, "steps");
    LIST_EACH(group, overview->critical_steps) {
        json_object(json, NULL);
        json_string(json, "step", (*group)->step);
        json_integer(json, "tasks", (*group)->count);
        json_number(json, "seconds", "%.6g", (*group)->seconds);
        json_end(json);
    }
    json_end(json);
    json_end(json);
}

void overview_write_json(const Overview *overview, Json *json) {
    const Plan *plan = overview->plan;
    json_array(json, "devices");
    for (int device = 0; device < plan->machine.device_count; device++) {
        const DeviceWork *work = &overview->devices[device];
        json_object(json, NULL);
        json_number(json, "flops", "%.0f", work->flops);
        json_number(json, "busy_seconds", "%.6g", work->busy_seconds);
        json_integer(json, "peak_bytes", plan->peak_bytes[device]);
        json_number(json, "read_bytes", "%.0f", work->read_bytes);
        json_number(json, "written_bytes", "%.0f", work->written_bytes);
        json_number(json, "sent_bytes", "%.0f", work->sent_bytes);
        json_number(json, "received_bytes", "%.0f", work->received_bytes);
        json_end(json);
    }
    json_end(json);
    write_flows_json("transfers", &overview->transfers, json);
    write_flows_json("spills", &overview->spills, json);
    json_integer(json, "memory_bytes", plan->machine.memory_bytes);
    json_integer(json, "host_memory_bytes", plan->machine.host_bytes);
    json_integer(json, "peak_host_bytes", plan->host_bytes);
    json_integer(json, "peak_scratch_bytes", plan->scratch_bytes);
    write_critical_path_json(overview, json);
}

static void print_flows_dot(const Flows *flows, const char *noun, FILE *stream) {
    LIST_EACH(flow, *flows)
        fprintf(stream, "\n    + \"%s from %s to %s: %s\\l\"", noun, place_text(flow->from).chars,
                place_text(flow->to).chars, bytes_text(flow->bytes).chars);
}

void overview_print_dot(const Overview *overview, FILE *stream) {
    const Plan *plan = overview->plan;
    for (int id = 0; plan->machine.device_count > 1 && id < plan->tasks.count; id++)
        fprintf(stream, "  t%d [style=filled, fillcolor=\"%.3f 0.2 1\"];\n", id,
                (double)larger(0, plan->tasks.items[id].device) / plan->machine.device_count);
    LIST_EACH(id, overview->critical_tasks)
        fprintf(stream, "  t%d [color=red, penwidth=2];\n", *id);
    fprintf(stream,
            "  summary [shape=note, label=\"predicted time %s\\l\"\n    + \"critical path (red) "
            "%s\\l\"",
            seconds_text(plan->predicted_seconds).chars,
            seconds_text(overview->critical_seconds).chars);
    for (int device = 0; device < plan->machine.device_count; device++) {
        const DeviceWork *work = &overview->devices[device];
        fprintf(stream, "\n    + \"device %d: %s, busy %s, peak memory %s, reads %s\\l\"", device,
                flops_text(work->flops).chars, seconds_text(work->busy_seconds).chars,
                bytes_text((double)plan->peak_bytes[device]).chars,
                bytes_text(work->read_bytes).chars);
    }
    print_flows_dot(&overview->transfers, "transfers", stream);
    print_flows_dot(&overview->spills, "spills", stream);
    fputs("];\n", stream);
}
