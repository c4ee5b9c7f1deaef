#include "cli/progress.h"

#include "base/system.h"

#include <math.h>
#include <pthread.h>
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

typedef struct Meter {
    bool on_terminal;
    double began, last_shown, last_logged;
    int points, skipped, ended;
    pthread_mutex_t lock;
} Meter;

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
    print_visible(stderr, text, strlen(text));
    fputc('\n', stderr);
    funlockfile(stderr);
}

Label progress_duration_text(double seconds) {
    Label label = {0};
    if (seconds < 100)
        label_append(&label, "%.0f s", seconds);
    else if (seconds < 100 * 60)
        label_append(&label, "%.0f min", seconds / 60);
    else
        label_append(&label, "%.1f h", seconds / 3600);
    return label;
}

static void draw_bar(double share, const char *text) {
    char bar[BAR_WIDTH + 1] = "";
    for (int i = 0; i < BAR_WIDTH; i++)
        bar[i] = i < (int)(share * BAR_WIDTH) ? '#' : '.';
    flockfile(stderr);
    fprintf(stderr, CLEAR_LINE WRAP_OFF "[%s] ", bar);
    print_visible(stderr, text, strlen(text));
    fputs(WRAP_ON, stderr);
    fflush(stderr);
    is_drawn = true;
    funlockfile(stderr);
}

// `share` is that of one point.
static void show(Meter *meter, double share, const char *detail) {
    double now = meter->last_shown = system_seconds();
    double elapsed = now - meter->began;
    if (!meter->on_terminal &&
        now - meter->last_logged < fmin(fmax(elapsed / 10, LEAST_LOG_SECONDS), MOST_LOG_SECONDS))
        return;
    meter->last_logged = now;
    double done = fmin(meter->ended + share, meter->points - meter->skipped);
    share = (meter->skipped + done) / meter->points;
    Label line = {0};
    label_append(&line, "%.0f%% after %s", floor(100 * share),
                 progress_duration_text(elapsed).chars);
    if (done > 0)
        label_append(
            &line, ", about %s left",
            progress_duration_text(elapsed / done * (meter->points - meter->skipped - done)).chars);
    if (meter->points > 1)
        label_append(&line, ", point %d of %d", meter->skipped + meter->ended, meter->points);
    label_append(&line, "%s%s", detail[0] ? ", " : "", detail);
    if (meter->on_terminal)
        draw_bar(share, line.chars);
    else
        progress_log(line.chars);
}

static void show_in_turn(void *context, double share, const char *detail) {
    Meter *meter = context;
    pthread_mutex_lock(&meter->lock);
    show(meter, share, detail);
    pthread_mutex_unlock(&meter->lock);
}

Progress progress_begin(Arena *arena, const Options *options, int points, int skipped) {
    Meter *meter = ARENA_NEW(arena, Meter, 1);
    double now = system_seconds();
    *meter =
        (Meter){can_redraw(), now, now, now, points, skipped, .lock = PTHREAD_MUTEX_INITIALIZER};
    return (Progress){options->quiet ? NULL : show_in_turn, meter};
}

void progress_end_point(Progress progress) {
    Meter *meter = progress.context;
    pthread_mutex_lock(&meter->lock);
    // A short point ends before the scheduler would show it.
    if (meter->skipped + ++meter->ended < meter->points && progress.show &&
        system_seconds() - meter->last_shown >= REDRAW_SECONDS)
        show(meter, 0, "");
    pthread_mutex_unlock(&meter->lock);
}
