// The steps that `device:` pins, against the devices that there are.
#pragma once

#include "parser/job.h"

// How many devices the pins need: one more than the highest, and at least 1.
int pins_device_count(const Job *job);

// Reports each pin beyond the machine's devices.
void pins_check(const Job *job, int device_count, Diagnostics *diagnostics);
