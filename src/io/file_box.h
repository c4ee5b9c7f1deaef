// Reads and writes a box of an array that lies in a file. Short runs with small gaps between them
// pass through a window that takes in the gaps, so that they cost no system call each.
#pragma once

#include "base/runs.h"

typedef struct FileBox {
    int descriptor;
    int64_t start; // of the whole array
    Runs runs;
} FileBox;

// Offsets count the box's own bytes. These give false and set errno on failure, as system_read_at.
bool file_box_read(const FileBox *box, int64_t offset, int64_t length, void *bytes);
bool file_box_write(const FileBox *box, int64_t offset, int64_t length, const void *bytes);

// Copies a row-major matrix, which is not empty, from one offset of a file to another as its
// transpose, in bounded memory. It fails as the two above do.
bool file_transpose(int descriptor, int64_t from, int64_t to, Shape shape, int64_t element_bytes);

// If so, a write puts back the gaps as it found them, and nothing may write those meanwhile.
bool file_box_rewrites_gaps(const Runs *runs);

// About how many consecutive bytes could be read in the time that each byte of the box takes.
int64_t file_box_read_effort(const Runs *runs);
