#include "cli/report/describe.h"

#include "base/system.h"
#include "base/table.h"

#include <math.h>
#include <string.h>

enum { NAME_IN_SENTENCE = 60, WIDEST_OPS = 254 };

const char *shortened_text(Arena *arena, const char *text, int characters) {
    if (utf8_count(text) <= characters)
        return text;
    const char *end = text;
    for (int kept = 0; kept < characters - 3 || is_utf8_continuation(*end); end++)
        kept += !is_utf8_continuation(*end);
    return arena_format(arena, "%.*s...", (int)(end - text), text);
}

static const char *copied(const Profile *profile, Label label) {
    return arena_format(profile->arena, "%s", label.chars);
}

static const char *rate_text(Arena *arena, double rate, const char *unit) {
    if (!isfinite(rate) || rate == 0)
        return "";
    if (rate < 0.01)
        return arena_format(arena, "<0.01 %s", unit);
    return arena_format(arena, "%.*f %s", rate >= 100 ? 0 : rate >= 10 ? 1 : 2, rate, unit);
}

static const char *flop_rate_text(Arena *arena, double rate) {
    return rate >= 1e12 ? rate_text(arena, rate / 1e12, "TFLOP/s")
                        : rate_text(arena, rate / 1e9, "GFLOP/s");
}

// The distinct operations of a group. One row may list several, with commas.
static const char *ops_text(Arena *arena, const BarGroup *work) {
    NameSet ops = {0};
    LIST_EACH(bar, work->bars)
        for (const char *at = (*bar)->row->op; *at; at += strspn(at, ", ")) {
            char *op = arena_substring(arena, at, strcspn(at, ","));
            if (strcmp(op, task_kind_names[work->kind]) != 0)
                name_set_add(arena, &ops, op);
            at += strlen(op);
        }
    return shortened_text(arena, names_join(arena, ops.names, ", "), WIDEST_OPS);
}

// Such as "0-3,6". The bars are in the order of their devices.
static Label devices_text(const BarGroup *work) {
    Label label = {0};
    for (int i = 0; i < work->bars.count; i++) {
        int first = work->bars.items[i]->row->device;
        while (i + 1 < work->bars.count &&
               work->bars.items[i + 1]->row->device - work->bars.items[i]->row->device <= 1)
            i++;
        label_append(&label, "%s%d", label.chars[0] ? "," : "", first);
        if (work->bars.items[i]->row->device > first)
            label_append(&label, "-%d", work->bars.items[i]->row->device);
    }
    return label;
}

static ReportRow line_of(const Profile *profile, const char *name, double seconds,
                         const BarGroup *work) {
    Arena *arena = profile->arena;
    ReportRow line = {.share = seconds / profile->seconds, .work = work};
    for (int column = 0; column < COLUMN_COUNT; column++)
        line.cells[column] = "";
    line.cells[COLUMN_NAME] = name;
    line.cells[COLUMN_TIME] = copied(profile, seconds_text(seconds));
    line.cells[COLUMN_SHARE] = arena_format(arena, "%.1f%%", 100 * line.share);
    if (work && work->flops > 0) {
        line.cells[COLUMN_FLOPS] = copied(profile, flops_text(work->flops));
        line.cells[COLUMN_FLOP_RATE] = flop_rate_text(arena, work->flops / seconds);
    }
    if (work && work->bytes > 0) {
        line.cells[COLUMN_BYTES] = copied(profile, bytes_text(work->bytes));
        line.cells[COLUMN_BYTE_RATE] = rate_text(arena, work->bytes / seconds / 1e9, "GB/s");
    }
    return line;
}

ReportRow describe_group(const Profile *profile, const BarGroup *work) {
    ReportRow line = line_of(profile, work->step, work->seconds, work);
    line.cells[COLUMN_KIND] = task_kind_names[work->kind];
    line.cells[COLUMN_OPS] = ops_text(profile->arena, work);
    line.cells[COLUMN_DEVICES] = copied(profile, devices_text(work));
    return line;
}

static ReportRows headed(Arena *arena, const char *name, const char *kind, const char *ops,
                         const char *devices) {
    ReportRows lines = {0};
    LIST_PUSH(arena, lines,
              ((ReportRow){
                  {name, kind, ops, devices, "time", "share", "flops", "rate", "bytes", "rate"}}));
    return lines;
}

ReportRows describe_phases(const Profile *profile) {
    ReportRows lines = headed(profile->arena, "phase", NULL, NULL, NULL);
    LIST_EACH(phase, profile->phases)
        LIST_PUSH(profile->arena, lines,
                  line_of(profile, phase->name, phase->seconds, phase->work));
    return lines;
}

ReportRows describe_steps(const Profile *profile, int most) {
    int tracks = profile->tracks.count;
    bool has_several = tracks > 0 && profile->tracks.items[tracks - 1].device > 0;
    ReportRows lines =
        headed(profile->arena, "step", "kind", "operations", has_several ? "devices" : NULL);
    for (int i = 0; i < profile->steps.count && i < most; i++)
        LIST_PUSH(profile->arena, lines, describe_group(profile, profile->steps.items[i]));
    return lines;
}

const char *describe_steps_left_out(const Profile *profile, int most) {
    double seconds = 0;
    for (int i = most; i < profile->steps.count; i++)
        seconds += profile->steps.items[i]->seconds;
    return profile->steps.count <= most
               ? ""
               : arena_format(profile->arena, "... and %d more, with %s between them",
                              profile->steps.count - most, seconds_text(seconds).chars);
}

const char *describe_title(const Profile *profile) {
    return profile->record.name[0] ? profile->record.name : path_name(profile->path);
}

const char *describe_run(const Profile *profile) {
    const Record *record = &profile->record;
    int devices = 1;
    for (const char *at = record->devices; *at; at++)
        devices += *at == ',';
    Label more = {0};
    if (devices > 1)
        label_append(&more, ", %d devices", devices);
    if (record->sweep.points > 0)
        label_append(&more, ", %d point%s", record->sweep.points, plural(record->sweep.points));
    if (record->repeats > 0)
        label_append(&more, ", %lld repeat%s with a median of %s", (long long)record->repeats,
                     plural(record->repeats), seconds_text(record->compute_seconds).chars);
    if (strcmp(record->status, "failed") == 0)
        label_append(&more, "; an assertion failed");
    return arena_format(profile->arena, "%s (%s: %s)%s", seconds_text(profile->seconds).chars,
                        record->backend, record->device_model, more.chars);
}

static const char *longest_step(const Profile *profile, TaskKind kind) {
    LIST_EACH(work, profile->steps) {
        if ((*work)->kind != kind)
            continue;
        ReportRow line = describe_group(profile, *work);
        const char *rate = line.cells[(*work)->flops > 0 ? COLUMN_FLOP_RATE : COLUMN_BYTE_RATE];
        return arena_format(profile->arena, " The longest part is '%s': %s%s%s.",
                            shortened_text(profile->arena, (*work)->step, NAME_IN_SENTENCE),
                            line.cells[COLUMN_TIME], rate[0] ? " at " : "", rate);
    }
    return "";
}

const char *describe_bottleneck(const Profile *profile) {
    static const char *const causes[KIND_COUNT] = {[TASK_READ] = "reading the inputs",
                                                   [TASK_COMPUTE] = "arithmetic",
                                                   [TASK_TRANSFER] = "transfers and spills",
                                                   [TASK_WRITE] = "writing the results"};
    const Phase *first = profile->phases.items;
    const Phase *last = first + profile->phases.count - 1;
    const Phase *longest = first;
    // With --repeat the last phase is the repeats, which are not part of the timed run.
    for (const Phase *phase = first; phase < last + (profile->record.repeats <= 0); phase++)
        longest = phase->seconds > longest->seconds ? phase : longest;
    const char *cause = longest->work      ? causes[longest->work->kind]
                        : longest == first ? "start-up"
                                           : "the time between and after the tasks";
    const char *detail =
        longest->work ? longest_step(profile, longest->work->kind)
        : longest == first
            ? " That is checking, planning, starting the devices and loading libraries and kernels."
            : " That is scheduling, planning and compiling for later points, and --verify.";
    return arena_format(profile->arena, "Bound by %s: %s, %.0f%% of the run.%s", cause,
                        seconds_text(longest->seconds).chars,
                        100 * longest->seconds / profile->seconds, detail);
}
