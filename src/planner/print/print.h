// A plan for people and for programs.
#pragma once

#include "base/json.h"
#include "planner/print/overview.h"

void plan_print_text(const Overview *overview, FILE *stream);
void plan_print_dot(const Overview *overview, FILE *stream);

// Adds the plan's members to the open object.
void plan_write_json(const Overview *overview, Json *json);

// Every view and buffer, for work on the planner. The plan need not be finished.
void plan_print_details(const Plan *plan, FILE *stream);

// print_overview.c: the parts of a printed plan that come from its overview.

// No list in the text is longer than this, so that the summary stays in sight.
enum { PRINT_MOST_ROWS = 60 };

// For a list of `count` things: if `index` is past the limit, prints how many are left out and
// gives true.
bool print_truncates_list(int index, int count, const char *things, FILE *stream);

// A transfer's operation with its route, as in "transfer 0>host"; any other as it is.
Label print_op_text(const Plan *plan, const Task *task);

// A row for each step and operation, for plans with too many tasks to list.
void overview_print_groups(const Overview *overview, FILE *stream);

void overview_print_text(const Overview *overview, FILE *stream);

// These add members to the open object of a transfer, and of the plan.
void overview_write_route_json(Flow flow, Json *json);
void overview_write_json(const Overview *overview, Json *json);

// Statements for a graph whose nodes are t0, t1 and so on.
void overview_print_dot(const Overview *overview, FILE *stream);
