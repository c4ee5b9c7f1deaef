#include "cli/terminal/console.h"

#include "base/system.h"
#include "base/text.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { BAR_WIDTH = 20 };

#define REDRAW_SECONDS 0.2

// A log gets a line after a tenth of the time so far, within these bounds.
#define LEAST_LOG_SECONDS 30.0
#define MOST_LOG_SECONDS 600.0

#define CLEAR_LINE "\r\033[K"
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"

// Reading, start-up and arithmetic each differ from their predictions by their own factor, so a
// smaller fraction of one point says little about the time that is left.
#define LEAST_FRACTION_FOR_ESTIMATE 0.25

// The number of points, possibly fractional, that were done at a time.
typedef struct ProgressSample {
    double time, done;
} ProgressSample;

typedef struct ProgressMeter {
    bool on_terminal;
    double began, last_shown, last_logged;
    int points, skipped, ended;
    ProgressSample latest;                            // when the run last advanced
    ProgressSample first_iteration, latest_iteration; // seen in the running loop
    Label detail;                                     // at the latest of those
    pthread_mutex_t lock;
} ProgressMeter;

static atomic_bool is_drawn;

static bool can_redraw(void) {
    const char *terminal = getenv("TERM");
    return isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
}

void progress_clear(void) {
    if (atomic_exchange(&is_drawn, false))
        fputs(CLEAR_LINE, stderr);
}

void progress_log(const char *text) {
    if (can_redraw())
        return;
    char now[32] = "";
    struct tm fields;
    if (localtime_r(&(time_t){time(NULL)}, &fields))
        strftime(now, sizeof now, "%Y-%m-%d %H:%M:%S ", &fields);
    flockfile(stderr);
    fprintf(stderr, "%slapipe: ", now);
    print_visible_line(stderr, text);
    funlockfile(stderr);
}

static void draw_bar(double fraction, const char *text) {
    char bar[BAR_WIDTH + 1] = "";
    for (int i = 0; i < BAR_WIDTH; i++)
        bar[i] = i < (int)(fraction * BAR_WIDTH) ? '#' : '.';
    flockfile(stderr);
    fprintf(stderr, CLEAR_LINE WRAP_OFF "[%s] ", bar);
    print_visible(stderr, text, strlen(text));
    fputs(WRAP_ON, stderr);
    fflush(stderr);
    is_drawn = true;
    funlockfile(stderr);
}

// `detail` describes the running loop, and changes with each iteration.
static void note_sample(ProgressMeter *meter, ProgressSample sample, const char *detail) {
    if (sample.done > meter->latest.done)
        meter->latest = sample;
    if (strcmp(detail, meter->detail.chars) == 0)
        return;
    if (!detail[0] || !meter->detail.chars[0])
        meter->first_iteration = sample;
    meter->latest_iteration = sample;
    snprintf(meter->detail.chars, sizeof meter->detail.chars, "%s", detail);
}

// Extrapolates from work that is like the rest: whole points, the iterations of a loop, or a large
// fraction of a point. Not positive if there is none yet, or if the run has outlasted the estimate.
static double seconds_left(const ProgressMeter *meter, double now) {
    ProgressSample from = {meter->began};
    ProgressSample to = meter->latest;
    if (meter->ended == 0 && meter->latest_iteration.done > meter->first_iteration.done) {
        from = meter->first_iteration;
        to = meter->latest_iteration;
    } else if (to.done < LEAST_FRACTION_FOR_ESTIMATE) {
        return 0;
    }
    double seconds_per_point = (to.time - from.time) / (to.done - from.done);
    return seconds_per_point * (meter->points - meter->skipped - to.done) - (now - to.time);
}

// `fraction` is that of one point.
static void show(ProgressMeter *meter, double fraction, const char *detail) {
    double now = meter->last_shown = system_seconds();
    double elapsed = now - meter->began;
    double done = fmin(meter->ended + fraction, meter->points - meter->skipped);
    note_sample(meter, (ProgressSample){now, done}, detail);
    if (!meter->on_terminal &&
        now - meter->last_logged < fmin(fmax(elapsed / 10, LEAST_LOG_SECONDS), MOST_LOG_SECONDS))
        return;
    meter->last_logged = now;
    fraction = (meter->skipped + done) / meter->points;
    Label line =
        label_format("%.0f%% after %s", floor(100 * fraction), duration_text(elapsed).chars);
    double left = seconds_left(meter, now);
    if (left > 0)
        label_append(&line, ", about %s left", duration_text(left).chars);
    if (meter->points > 1)
        label_append(&line, ", point %d of %d", meter->skipped + meter->ended, meter->points);
    label_append(&line, "%s%s", detail[0] ? ", " : "", detail);
    if (meter->on_terminal)
        draw_bar(fraction, line.chars);
    else
        progress_log(line.chars);
}

static void show_progress(void *context, double fraction, const char *detail) {
    ProgressMeter *meter = context;
    SCOPED_LOCK(&meter->lock);
    show(meter, fraction, detail);
}

static void point_done(void *context) {
    ProgressMeter *meter = context;
    SCOPED_LOCK(&meter->lock);
    // A short point ends before the scheduler reports any progress.
    if (meter->skipped + ++meter->ended < meter->points &&
        system_seconds() - meter->last_shown >= REDRAW_SECONDS)
        show(meter, 0, "");
}

static void points_begin(void *context, int points, int skipped) {
    double now = system_seconds();
    *(ProgressMeter *)context = (ProgressMeter){
        can_redraw(), now, now, now, points, skipped, .lock = PTHREAD_MUTEX_INITIALIZER};
}

static void points_end(void *context) {
    (void)context;
    progress_clear();
}

Events progress_events(Arena *arena) {
    return (Events){ARENA_NEW(arena, ProgressMeter, 1), .points_begin = points_begin,
                    .points_end = points_end, .progress = show_progress, .point_done = point_done};
}
