// The timeline and the graph of the page.
#include "cli/report/describe.h"
#include "cli/report/page.h"

#include <math.h>

// More than these would slow the browser, and could not be read anyway.
enum { MOST_BARS = 4000, MOST_LANES = 8, MOST_NODES = 1500 };

// In pixels, for the fonts of page.css.
enum { NODE_HEIGHT = 42, NODE_PADDING = 11, LANE_HEIGHT = 20, THIN_LANE_HEIGHT = 7 };
#define NAME_PITCH 7.9
#define DETAIL_PITCH 6.7

#define SHARED_WEIGHT 0.1

enum { NAME_IN_NODE = 22, NAME_IN_BAR = 200, MOST_THICK_LANES = 3 };

// The duration up to which bars are left out; negative if all are drawn.
static double longest_left_out(const Profile *profile) {
    int count = profile->bars.count;
    if (count <= MOST_BARS)
        return -1;
    double *seconds = ARENA_NEW(profile->arena, double, count);
    for (int i = 0; i < count; i++)
        seconds[i] = profile->bars.items[i]->row->seconds;
    sort_reals(seconds, count);
    return seconds[count - 1 - MOST_BARS];
}

static void print_bar(const Profile *profile, const Dag *dag, Bar *bar) {
    const TimingRow *row = bar->row;
    const char *name = shortened_text(profile->arena, row->step, NAME_IN_BAR);
    BarGroup work = {row->step, bar->kind, {&bar, 1}, row->seconds, row->flops, row->bytes};
    printf("<b class=\"%s\" style=\"left:%.5f%%;width:%.5f%%;--lane:%d\"",
           task_kind_names[bar->kind], 100 * bar->start / profile->seconds,
           100 * row->seconds / profile->seconds, bar->lane % MOST_LANES);
    html_print_steps(dag, row->step);
    fputs(" title=\"", stdout);
    html_print_text(name);
    html_print_figures(profile, &work);
    printf("\nfrom %s\"><span>", seconds_text(bar->start).chars);
    html_print_text(name);
    fputs("</span></b>\n", stdout);
}

static void print_start_up(const Profile *profile) {
    double end = profile->seconds;
    LIST_EACH(bar, profile->bars)
        end = fmin(end, (*bar)->start);
    printf("<div class=\"track first\" style=\"--lanes:1;--pitch:%dpx\">"
           "<span class=\"device\">host</span><span></span><div class=\"window\">"
           "<div class=\"strip\"><b class=\"idle\" style=\"width:%.5f%%;--lane:0\" "
           "title=\"%s before the first task\"><span>start-up</span></b></div></div></div>\n",
           LANE_HEIGHT, 100 * end / profile->seconds, seconds_text(end).chars);
}

void page_print_timeline(const Profile *profile, const Dag *dag) {
    double left_out = longest_left_out(profile);
    printf("<div class=\"card\" id=\"timeline\" data-seconds=\"%.9g\">\n"
           "<div class=\"track\"><span></span><span></span><div id=\"axis\"></div></div>\n",
           profile->seconds);
    print_start_up(profile);
    LIST_EACH(track, profile->tracks) {
        bool begins = track == profile->tracks.items || track[-1].device != track->device;
        bool is_thin = track->lane_count > MOST_THICK_LANES;
        printf("<div class=\"track%s%s\" style=\"--lanes:%d;--pitch:%dpx\"><span class=\"device\">",
               begins ? " first" : "", is_thin ? " thin" : "",
               (int)smaller(track->lane_count, MOST_LANES),
               is_thin ? THIN_LANE_HEIGHT : LANE_HEIGHT);
        if (begins)
            printf("device %d", track->device);
        printf("</span><span>%s</span><div class=\"window\"><div class=\"strip\">\n",
               task_kind_names[track->kind]);
        LIST_EACH(bar, track->bars)
            if ((*bar)->row->seconds > left_out)
                print_bar(profile, dag, *bar);
        fputs("</div></div></div>\n", stdout);
    }
    fputs(
        "<div id=\"selection\" hidden></div></div>\n<p class=\"note\">Drag to zoom in, and "
        "double-click to see the whole run. A bar for all the iterations of a loop or points of a "
        "sweep begins with the first, and is as long as all together.",
        stdout);
    if (left_out >= 0)
        printf(" Bars of up to %s are left out; --format trace has them all.",
               seconds_text(left_out).chars);
    fputs("</p>\n", stdout);
}

// The kind of work that took a step longest, which decides its colour. Time that was measured
// together with other steps counts less.
static const BarGroup *main_work(const DagNode *node) {
    const BarGroup *longest = node->own;
    for (const BarGroup *work = node->own; work < node->own + KIND_COUNT; work++)
        longest = work->seconds > longest->seconds ? work : longest;
    return longest->seconds < SHARED_WEIGHT * node->shared.seconds ? &node->shared : longest;
}

static Label node_detail(const DagNode *node) {
    const BarGroup *work = main_work(node);
    Label label = {0};
    if (work->bars.count > 0)
        label_append(&label, "%s%s",
                     work == &node->shared        ? "in "
                     : work->kind == TASK_COMPUTE ? ""
                     : work->kind == TASK_READ    ? "read "
                     : work->kind == TASK_WRITE   ? "write "
                                                  : "move ",
                     seconds_text(work->seconds).chars);
    return label;
}

static void print_edges(const Dag *dag, const DagNode *node) {
    const DagNode *source = node;
    while (!source->name)
        source = dag->nodes.items[source->from.items[0]];
    LIST_EACH(index, node->to) {
        const DagNode *next = dag->nodes.items[*index];
        double start = node->x + node->width;
        double middle = (start + next->x) / 2;
        printf("<path data-from=\"%d\" d=\"M%.0f %.1fC%.0f %.1f %.0f %.1f %.0f %.1fH%.0f\"%s/>\n",
               source->index, start, node->y, middle, node->y, middle, next->y, next->x - 6,
               next->y, next->name ? next->x - 1 : next->x + next->width,
               next->name ? " marker-end=\"url(#tip)\"" : "");
    }
}

static void print_node(const Profile *profile, const DagNode *node, double longest) {
    const BarGroup *work = main_work(node);
    bool is_shared = work == &node->shared;
    printf("<g class=\"node %s%s\" data-steps=\"%d\" transform=\"translate(%.0f %.1f)\"><title>",
           task_kind_names[work->kind], is_shared ? " shared" : "", node->index, node->x,
           node->y - node->height / 2);
    html_print_text(node->name);
    for (const BarGroup *own = node->own; own < node->own + KIND_COUNT; own++)
        if (own->bars.count > 0)
            html_print_figures(profile, own);
    if (node->shared.bars.count > 0) {
        fputs("\ntogether with other steps:", stdout);
        html_print_figures(profile, &node->shared);
    }
    printf("</title><rect width=\"%.0f\" height=\"%.0f\" rx=\"6\" fill-opacity=\"%.2f\"/>",
           node->width, node->height, 0.06 + (longest > 0 ? 0.54 * work->seconds / longest : 0));
    printf("<text x=\"%d\" y=\"18\" class=\"name\">", NODE_PADDING);
    html_print_text(shortened_text(profile->arena, node->name, NAME_IN_NODE));
    printf("</text><text x=\"%d\" y=\"33\" class=\"detail\">%s</text>", NODE_PADDING,
           node_detail(node).chars);
    if (node->own[TASK_WRITE].bars.count > 0)
        printf("<circle class=\"write\" cx=\"%.0f\" cy=\"4\" r=\"5\"/>", node->width - 4);
    fputs("</g>\n", stdout);
}

void page_print_dag(const Profile *profile, Dag *dag) {
    double longest = 0;
    LIST_EACH(node, dag->nodes) {
        int letters = (int)smaller(utf8_count((*node)->name), NAME_IN_NODE);
        (*node)->height = NODE_HEIGHT;
        (*node)->width =
            2 * NODE_PADDING +
            ceil(fmax(NAME_PITCH * letters, DETAIL_PITCH * utf8_count(node_detail(*node).chars)));
        longest = fmax(longest, main_work(*node)->seconds);
    }
    if (dag->step_count == 0 || !dag_lay_out(dag, MOST_NODES)) {
        printf("<p class=\"note\">%s</p>\n",
               dag->step_count ? "The graph of the steps is too large to draw."
                               : "This result does not record which steps use which.");
        return;
    }
    printf("<div class=\"card\"><svg id=\"dag\" role=\"img\" aria-label=\"the graph of the steps\" "
           "viewBox=\"0 0 %.0f %.0f\" style=\"--width:%.0fpx\">\n"
           "<marker id=\"tip\" viewBox=\"0 0 6 6\" refX=\"6\" refY=\"3\" markerWidth=\"7\" "
           "markerHeight=\"7\" markerUnits=\"userSpaceOnUse\" orient=\"auto\">"
           "<polygon points=\"0,0 6,3 0,6\"/></marker>\n",
           dag->width, dag->height, dag->width);
    LIST_EACH(node, dag->nodes)
        print_edges(dag, *node);
    for (int index = 0; index < dag->step_count; index++)
        print_node(profile, dag->nodes.items[index], longest);
    fputs("</svg></div>\n<p class=\"note\">A deeper colour is a longer time, and a dot marks what "
          "is saved. Dashed steps were timed together with others. A loop is one step.</p>\n",
          stdout);
}
