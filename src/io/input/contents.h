// What a file holds.
#pragma once

#include "io/input/dataset.h"

// Goes through all that a job could name in a file but its plain groups, in the order of the names.
// Soft and external links to groups are not entered, and no group is entered twice.
typedef struct Contents {
    // The current entry, which lasts until the next. Only a readable one has a dataset and its
    // storage.
    const char *name;
    bool is_readable;
    Dataset dataset;
    Label storage;
    Problem problem;
    // Private to contents.c.
    Arena *scratch;
    DatasetRequest request;
    Names links;
    int next;
} Contents;

// False, with the problem set, if the file cannot be listed. See DatasetRequest for the flag.
bool contents_open(Arena *arena, const char *file, bool is_of_sweep, Contents *contents);

// Describes the next entry. False at the end.
bool contents_next(Contents *contents);
