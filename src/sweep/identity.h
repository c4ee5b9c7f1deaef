// What a job's results depend on, so that work from two runs is joined only if that is the same.
#pragma once

#include "base/archive.h"
#include "sweep/survey.h"

// "param 'lambda'" is "0.1". These words are part of the formats of checkpoints and of shards.
typedef struct Fact {
    const char *subject, *value;
} Fact;

typedef struct Identity {
    const char *job; // its text
    LIST(Fact) facts;
} Identity;

// An input is known by its file's real path, size and time. Reading it would take too long.
Identity identity_of(Arena *arena, const Survey *survey);

// NULL if they are the same; else such as "param 'lambda' is 0.1 there and 0.2 here".
const char *identity_difference(Arena *arena, const Identity *one, const char *there,
                                const Identity *other, const char *here);

void identity_archive(Archive *archive, Identity *identity);
