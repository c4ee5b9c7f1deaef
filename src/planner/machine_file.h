// Machines that are described and not present: the built-in ones, and those of YAML files.
#pragma once

#include "base/diagnostics.h"
#include "ir/machine.h"

// The names of the built-in machines, then NULL.
extern const char *const machine_names[];

// False if no built-in machine has that name.
bool machine_find(const char *name, Machine *machine);

// Reads the diagnostics' source. The machine is of use only if they then hold no error.
void machine_file_parse(Diagnostics *diagnostics, Machine *machine);

// The same, but takes only the rates and times that the file gives, and leaves the rest as it is.
void machine_file_take_rates(Diagnostics *diagnostics, Machine *machine);

// Takes over the rates and times of `measured` that are above 0, and lists their keys.
Label machine_take_measured(Machine *machine, const Machine *measured);

// Prints what machine_file_parse reads, for a machine of one node.
void machine_file_print(const Machine *machine, FILE *stream);
