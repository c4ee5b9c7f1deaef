// Each prints a whole report on standard output.
#pragma once

#include "cli/report/profile.h"

void report_print_text(const Profile *profile);
void report_print_html(const Profile *profile);
void report_print_trace(const Profile *profile);
