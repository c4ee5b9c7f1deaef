// One function for each command. An error with an empty message has been printed already.
#pragma once

#include "cli/options.h"
#include "io/input/dataset.h"

Status command_run(Arena *arena, const Options *options, Error *error);
Status command_check(Arena *arena, const Options *options, Error *error);
Status command_plan(Arena *arena, const Options *options, Error *error);
Status command_devices(Arena *arena, const Options *options, Error *error);
Status command_inspect(Arena *arena, const Options *options, Error *error);
Status command_show(Arena *arena, const Options *options, Error *error);
Status command_ops(Arena *arena, const Options *options, Error *error);

// The error of a command whose argument cannot be read.
static inline Status refuse_file(const Problem *problem, Error *error) {
    return error_set(error, STATUS_INVALID, "%s%s%s", problem->error.message,
                     problem->hint.chars[0] ? "; " : "", problem->hint.chars);
}
