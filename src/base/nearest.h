// Finds the valid name that a mistyped one most likely meant.
#pragma once

#include <stdbool.h>

// Start with `{.typed = name}`, offer the candidates, then read `best`: NULL if none is close.
typedef struct Nearest {
    const char *typed;
    const char *best;
    int distance;
} Nearest;

// True if the candidate is the best so far. It is not copied.
bool nearest_offer(Nearest *nearest, const char *candidate);

// The nearest in a NULL-terminated list, or NULL.
const char *nearest_word(const char *typed, const char *const *words);
