// One function for each command. An error with an empty message has been printed already.
#pragma once

#include "cli/options.h"

Status command_run(Arena *arena, const Options *options, Error *error);
Status command_check(Arena *arena, const Options *options, Error *error);
Status command_plan(Arena *arena, const Options *options, Error *error);
Status command_devices(Arena *arena, const Options *options, Error *error);
Status command_inspect(Arena *arena, const Options *options, Error *error);
Status command_ops(Arena *arena, const Options *options, Error *error);
