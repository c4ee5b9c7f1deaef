#include "cli/report/profile.h"

#include "base/table.h"

#include <math.h>
#include <string.h>

// Only this many lanes are searched for a gap, which keeps the search short.
enum { LANES_SEARCHED = 64 };

// If the recorded times exceed what the bars cover by more than this fraction of the run, the rows
// must be sums.
#define UNCOVERED_SHARE 0.05

static bool read_bar(const TimingRow *row, Bar *bar) {
    int kind = 0;
    while (kind < KIND_COUNT && strcmp(row->kind, task_kind_names[kind]) != 0)
        kind++;
    *bar = (Bar){row, (TaskKind)kind, fmax(row->start, 0)};
    return kind < KIND_COUNT && row->device >= 0 && record_is_amount(fabs(row->start)) &&
           record_is_amount(row->seconds) && record_is_amount(row->flops) &&
           record_is_amount(row->bytes);
}

static int compare_bars(const void *left, const void *right) {
    const Bar *a = *(const Bar *const *)left;
    const Bar *b = *(const Bar *const *)right;
    int order = COMPARE(a->row->device, b->row->device);
    order = order ? order : COMPARE(a->kind, b->kind);
    order = order ? order : COMPARE(a->start, b->start);
    return order ? order : COMPARE(a->row, b->row);
}

static void assign_lanes(Track *track) {
    double ends[LANES_SEARCHED] = {0};
    LIST_EACH(bar, track->bars) {
        int lane = 0;
        while (lane < LANES_SEARCHED && ends[lane] > (*bar)->start)
            lane++;
        if (lane < LANES_SEARCHED)
            ends[lane] = (*bar)->start + (*bar)->row->seconds;
        else
            lane = track->lane_count;
        (*bar)->lane = lane;
        track->lane_count = (int)larger(track->lane_count, lane + 1);
    }
}

static void make_tracks(Profile *profile) {
    LIST_SORT(profile->bars, compare_bars);
    Track *track = NULL;
    LIST_EACH(bar, profile->bars) {
        if (!track || track->device != (*bar)->row->device || track->kind != (*bar)->kind) {
            LIST_PUSH(profile->arena, profile->tracks,
                      ((Track){(*bar)->row->device, (*bar)->kind}));
            track = &profile->tracks.items[profile->tracks.count - 1];
        }
        LIST_PUSH(profile->arena, track->bars, *bar);
    }
    LIST_EACH(each, profile->tracks)
        assign_lanes(each);
}

static double covered_seconds(Arena *arena, Bars bars) {
    Interval *intervals = ARENA_NEW(arena, Interval, bars.count);
    for (int i = 0; i < bars.count; i++)
        intervals[i] = (Interval){bars.items[i]->start, bars.items[i]->row->seconds};
    return intervals_cover(arena, intervals, bars.count);
}

// The bars are in the order of their devices.
static double busiest_seconds(Bars bars) {
    double most = 0;
    double sum = 0;
    for (int i = 0; i < bars.count; i++) {
        const TimingRow *row = bars.items[i]->row;
        sum = (i > 0 && bars.items[i - 1]->row->device == row->device ? sum : 0) + row->seconds;
        most = fmax(most, sum);
    }
    return most;
}

static void add_up(const Profile *profile, BarGroup *work) {
    work->seconds = profile->is_summed ? fmin(busiest_seconds(work->bars), profile->seconds)
                                       : covered_seconds(profile->arena, work->bars);
    work->flops = work->bytes = 0;
    LIST_EACH(bar, work->bars) {
        work->flops += (*bar)->row->flops;
        work->bytes += (*bar)->row->bytes;
    }
}

// A row includes waits for a thread, and summed blocks overlap, so the total of its kind is a cap.
void profile_add_up(const Profile *profile, BarGroup *work) {
    add_up(profile, work);
    work->seconds = fmin(work->seconds, profile->kinds[work->kind].seconds);
}

// Prefers the totals that the run measured, which are exact even where the rows are sums.
static void add_up_kinds(Profile *profile) {
    const Record *record = &profile->record;
    const double measured[KIND_COUNT] = {
        [TASK_READ] = record->read_seconds,
        [TASK_COMPUTE] = record->repeats > 0 ? 0 : record->compute_seconds,
        [TASK_TRANSFER] = record->transfer_seconds,
        [TASK_WRITE] = record->write_seconds,
    };
    LIST_EACH(bar, profile->bars)
        LIST_PUSH(profile->arena, profile->kinds[(*bar)->kind].bars, *bar);
    double uncovered = 0;
    for (int kind = 0; kind < KIND_COUNT; kind++)
        uncovered +=
            fmax(0, measured[kind] - covered_seconds(profile->arena, profile->kinds[kind].bars));
    profile->is_summed = record->sweep.points > 1 || uncovered > UNCOVERED_SHARE * profile->seconds;
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        BarGroup *work = &profile->kinds[kind];
        work->kind = (TaskKind)kind;
        add_up(profile, work);
        work->seconds = measured[kind] > 0 ? measured[kind] : work->seconds;
    }
}

static int compare_groups(const void *left, const void *right) {
    const BarGroup *a = *(const BarGroup *const *)left;
    const BarGroup *b = *(const BarGroup *const *)right;
    int order = COMPARE(b->seconds, a->seconds);
    return order ? order : COMPARE(a->bars.items[0]->row, b->bars.items[0]->row);
}

static void add_up_steps(Profile *profile) {
    Table known[KIND_COUNT] = {0};
    LIST_EACH(bar, profile->bars) {
        const char *step = (*bar)->row->step;
        BarGroup *work = table_get(&known[(*bar)->kind], step);
        if (!work) {
            work = ARENA_MAKE(profile->arena, BarGroup, step, (*bar)->kind);
            table_put(profile->arena, &known[work->kind], step, work);
            LIST_PUSH(profile->arena, profile->steps, work);
        }
        LIST_PUSH(profile->arena, work->bars, *bar);
    }
    LIST_EACH(work, profile->steps)
        profile_add_up(profile, *work);
    LIST_SORT(profile->steps, compare_groups);
}

// The time before the arithmetic in which nothing ran. Reading may begin amid the start-up.
static double start_up_seconds(const Profile *profile) {
    Bars leading = profile->kinds[TASK_COMPUTE].bars;
    double end = profile->seconds;
    LIST_EACH(bar, leading.count > 0 && !profile->is_summed ? leading : profile->bars)
        end = fmin(end, (*bar)->start);
    LIST(Interval) early = {0};
    LIST_EACH(bar, profile->bars)
        if ((*bar)->start < end)
            LIST_PUSH(profile->arena, early,
                      ((Interval){(*bar)->start, fmin((*bar)->row->seconds, end - (*bar)->start)}));
    return end - intervals_cover(profile->arena, early.items, early.count);
}

static void list_phases(Profile *profile) {
    double start_up = start_up_seconds(profile);
    double serial_seconds = 0;
    LIST_PUSH(profile->arena, profile->phases, ((Phase){"start-up", start_up}));
    for (const BarGroup *work = profile->kinds; work < profile->kinds + KIND_COUNT; work++) {
        serial_seconds += work->seconds;
        if (work->bars.count > 0)
            LIST_PUSH(profile->arena, profile->phases,
                      ((Phase){task_kind_names[work->kind], work->seconds, work}));
    }
    double busy =
        profile->is_summed ? serial_seconds : covered_seconds(profile->arena, profile->bars);
    LIST_PUSH(profile->arena, profile->phases,
              ((Phase){profile->record.repeats > 0 ? "repeats" : "other",
                       fmax(0, profile->seconds - start_up - busy)}));
}

Status profile_read(Arena *arena, const char *path, Profile *profile, Error *error) {
    *profile = (Profile){arena, path};
    TRY(record_read(arena, path, &profile->record, error));
    profile->seconds = profile->record.total_seconds;
    Bar *bars = ARENA_NEW(arena, Bar, profile->record.timing.count);
    for (int i = 0; i < profile->record.timing.count; i++) {
        if (!read_bar(&profile->record.timing.items[i], &bars[i]))
            return error_set(error, STATUS_INVALID,
                             "%s is damaged, or was edited: no run gives row %d of /lapipe/timing",
                             path, i);
        LIST_PUSH(arena, profile->bars, &bars[i]);
    }
    if (profile->seconds <= 0)
        return error_set(error, STATUS_INVALID,
                         "%s is damaged, or was edited: /lapipe has no total_seconds", path);
    make_tracks(profile);
    add_up_kinds(profile);
    add_up_steps(profile);
    list_phases(profile);
    return STATUS_OK;
}
