// Runs a scalar program that has one point, such as a loop's counter or the verdict of a check.
// Setting up tiles and an interpreter would take several times as long as its instructions.
#pragma once

#include "exec/operands.h"

bool single_point_applies(const Task *task);

// Gives the bits that the interpreter would.
void single_point_run(const Bound *bound);
