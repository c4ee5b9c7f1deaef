// The report for a terminal.
#include "cli/report/describe.h"
#include "cli/terminal/console.h"

#include <limits.h>

enum { MOST_STEPS = 40, WIDEST_NAME = 32, WIDEST_OPS = 24 };

static void print_table(Arena *arena, ReportRows rows) {
    TextTable table = {0};
    LIST_EACH(row, rows) {
        Names cells = {0};
        for (int i = 0; i < COLUMN_COUNT; i++)
            if (rows.items[0].cells[i])
                LIST_PUSH(arena, cells,
                          shortened_text(arena, row->cells[i],
                                         i == COLUMN_OPS ? WIDEST_OPS : WIDEST_NAME));
        LIST_PUSH(arena, table, cells);
    }
    putchar('\n');
    text_table_print(arena, &table, table.items[0].count - (COLUMN_COUNT - COLUMN_TIME), INT_MAX);
}

void report_print_text(const Profile *profile) {
    print_visible_line(stdout, arena_format(profile->arena, "%s: %s", describe_title(profile),
                                            describe_run(profile)));
    print_visible_line(stdout, describe_bottleneck(profile));
    print_table(profile->arena, describe_phases(profile));
    print_table(profile->arena, describe_steps(profile, MOST_STEPS));
    const char *left_out = describe_steps_left_out(profile, MOST_STEPS);
    if (left_out[0])
        puts(left_out);
}
