// The report as one page, which needs no other file and no network.
#include "cli/report/describe.h"
#include "cli/report/page.h"

#include <math.h>
#include <string.h>

enum { MOST_STEPS = 200, WIDEST_NAME = 400 };

// page.css and page.js, which the build embeds.
extern const char *const page_part_texts[];

void html_print_text(const char *text) {
    while (*text) {
        size_t plain = strcspn(text, "<>&\"'\n");
        print_visible(stdout, text, plain);
        text += plain;
        if (*text)
            printf("&#%d;", *text++);
    }
}

void html_print_steps(const Dag *dag, const char *steps) {
    Indices nodes = dag_find(dag, steps);
    fputs(" data-steps=\"", stdout);
    LIST_EACH(node, nodes)
        printf("%s%d", node == nodes.items ? "" : " ", *node);
    putchar('"');
}

void html_print_figures(const Profile *profile, const BarGroup *work) {
    ReportRow line = describe_group(profile, work);
    static const int shown[] = {COLUMN_FLOPS, COLUMN_FLOP_RATE, COLUMN_BYTES, COLUMN_BYTE_RATE};
    printf("\n%s ", line.cells[COLUMN_KIND]);
    if (line.cells[COLUMN_OPS][0])
        html_print_text(arena_format(profile->arena, "(%s) ", line.cells[COLUMN_OPS]));
    fputs(line.cells[COLUMN_TIME], stdout);
    for (size_t i = 0; i < COUNT_OF(shown); i++) {
        fputs(line.cells[shown[i]][0] ? ", " : "", stdout);
        html_print_text(line.cells[shown[i]]);
    }
}

static void print_element(const char *tag, const char *class, const char *text) {
    printf("<%s class=\"%s\">", tag, class);
    html_print_text(text);
    printf("</%s>", tag);
}

static void print_line(Arena *arena, const ReportRow *line, const ReportRow *headings) {
    for (int column = 0; column < COLUMN_COUNT; column++) {
        if (!headings->cells[column])
            continue;
        const char *class = column >= COLUMN_TIME ? "figure" : column == COLUMN_NAME ? "name" : "";
        print_element(line == headings ? "th" : "td", class,
                      shortened_text(arena, line->cells[column], WIDEST_NAME));
        if (column == COLUMN_SHARE && line == headings)
            fputs("<th class=\"meter\"></th>", stdout);
        else if (column == COLUMN_SHARE)
            printf("<td class=\"meter\"><i class=\"%s\" style=\"width:%.2f%%\"></i></td>",
                   line->work ? task_kind_names[line->work->kind] : "idle",
                   100 * fmin(line->share, 1));
    }
}

static void print_table(const Dag *dag, ReportRows lines) {
    fputs("<div class=\"card\"><table>\n", stdout);
    LIST_EACH(line, lines) {
        fputs("<tr", stdout);
        if (line->work && line->work->step)
            html_print_steps(dag, line->work->step);
        putchar('>');
        print_line(dag->arena, line, lines.items);
        fputs("</tr>\n", stdout);
    }
    fputs("</table></div>\n", stdout);
}

static void print_provenance(const Profile *profile) {
    const Record *record = &profile->record;
    const struct {
        const char *term, *value;
    } facts[] = {
        {"result", profile->path},    {"command", record->command},
        {"started", record->started}, {"host", record->host},
        {"devices", record->devices}, {"Slurm job", record->slurm_job},
        {"lapipe", record->version},  {"libraries", record->libraries},
    };
    fputs("<h2>The run</h2>\n<div class=\"card\"><dl>\n", stdout);
    for (size_t i = 0; i < COUNT_OF(facts); i++) {
        if (!facts[i].value[0])
            continue;
        printf("<dt>%s</dt>", facts[i].term);
        print_element("dd", "", facts[i].value);
    }
    fputs("</dl>\n<details><summary>The job</summary>", stdout);
    // A job with Windows' line ends would show a mark at each.
    char *job = arena_format(profile->arena, "%s", record->job);
    for (char *at = job; (at = strchr(at, '\r'));)
        *at = at[1] == '\n' ? ' ' : '\n';
    print_element("pre", "", job);
    fputs("</details></div>\n", stdout);
}

void report_print_html(const Profile *profile) {
    Dag dag = dag_of(profile);
    fputs("<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
          "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
          "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
          "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<title>",
          stdout);
    html_print_text(describe_title(profile));
    printf(" - lapipe report</title>\n<style>\n%s</style>\n</head>\n<body>\n", page_part_texts[0]);
    print_element("h1", "", describe_title(profile));
    print_element("p", "run", describe_run(profile));
    print_element("p", "bound", describe_bottleneck(profile));
    fputs("\n<h2>Where the time went</h2>\n", stdout);
    print_table(&dag, describe_phases(profile));
    fputs("<h2>Timeline</h2>\n", stdout);
    page_print_timeline(profile, &dag);
    fputs("<h2>Steps</h2>\n", stdout);
    page_print_dag(profile, &dag);
    print_table(&dag, describe_steps(profile, MOST_STEPS));
    print_element("p", "note", describe_steps_left_out(profile, MOST_STEPS));
    page_print_previews(profile);
    print_provenance(profile);
    printf("<script>\n%s</script>\n</body>\n</html>\n", page_part_texts[1]);
}
