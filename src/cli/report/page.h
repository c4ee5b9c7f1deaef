// The parts of the report as a page.
#pragma once

#include "cli/report/dag.h"

// html.c

// Prints text, escaped for an element or a quoted attribute.
void html_print_text(const char *text);

// Prints the attribute by which the page's script links the elements of the same steps.
void html_print_steps(const Dag *dag, const char *steps);

// A line of a tooltip.
void html_print_figures(const Profile *profile, const BarGroup *work);

// previews.c
void page_print_previews(const Profile *profile);

// drawings.c
void page_print_timeline(const Profile *profile, const Dag *dag);
void page_print_dag(const Profile *profile, Dag *dag);
