// A profile in words and figures, which the text and the page have in common.
#pragma once

#include "cli/report/profile.h"

// The columns from COLUMN_TIME on hold figures.
enum {
    COLUMN_NAME,
    COLUMN_KIND,
    COLUMN_OPS,
    COLUMN_DEVICES,
    COLUMN_TIME,
    COLUMN_SHARE,
    COLUMN_FLOPS,
    COLUMN_FLOP_RATE,
    COLUMN_BYTES,
    COLUMN_BYTE_RATE,
    COLUMN_COUNT
};

// A cell is empty where it has nothing to say. A table leaves out the columns whose heading is
// NULL.
typedef struct Line {
    const char *cells[COLUMN_COUNT];
    double share;     // of the whole run
    const Work *work; // or NULL
} Line;

typedef LIST(Line) Lines;

// The headings come first. The second has a line for at most `most` steps.
Lines wording_phases(const Profile *profile);
Lines wording_steps(const Profile *profile, int most);

Line wording_line(const Profile *profile, const Work *work);

// Empty if the table of steps is whole.
const char *wording_steps_left_out(const Profile *profile, int most);

const char *wording_title(const Profile *profile);
const char *wording_run(const Profile *profile);   // how long it took, and on what
const char *wording_bound(const Profile *profile); // a sentence or two

// At most so many characters, of which the last three are then dots.
const char *wording_shortened(Arena *arena, const char *text, int characters);
int wording_length(const char *text); // in characters
