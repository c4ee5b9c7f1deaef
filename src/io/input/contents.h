// What a file holds.
#pragma once

#include "io/input/dataset.h"

// `dataset` is NULL if there is a problem. What they point to lasts until the visit ends.
typedef void (*ContentsVisit)(void *context, const char *name, const Dataset *dataset,
                              const Label *storage, const Problem *problem);

// Describes, in the order of their names, all that a job could name in a file but its plain groups.
// Soft and external links to groups are not entered, and no group is entered twice. False if the
// file cannot be listed. See DatasetRequest for the flag.
bool contents_each(Arena *arena, const char *file, bool is_of_sweep, ContentsVisit visit,
                   void *context, Problem *problem);
