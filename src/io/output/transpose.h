// Transposes a matrix that lies in a file, in bounded memory.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Row-major, and not empty.
typedef struct FileMatrix {
    int descriptor;
    int64_t offset, rows, columns, element_bytes;
} FileMatrix;

// Writes the transpose at another offset of the same file. Gives false and sets errno on failure.
bool transpose_in_file(const FileMatrix *matrix, int64_t offset);
