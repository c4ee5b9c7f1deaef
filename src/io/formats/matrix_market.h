// What the two forms of Matrix Market share: the open file and its header.
#pragma once

#include "io/formats/format.h"

#include <zlib.h>

typedef enum MarketSymmetry {
    MARKET_GENERAL,
    MARKET_SYMMETRIC,
    MARKET_SKEW, // it has no diagonal either
    MARKET_HERMITIAN,
} MarketSymmetry;

typedef struct MarketFile {
    gzFile stream;     // which reads plain text too
    bool is_zipped;    // so its checksum shows whether it is complete
    Label word;        // the latest, in lower case; empty at the end of the file
    bool is_cut;       // the file ends within that word
    int64_t line;      // of the next character, from 1
    StoredArray array; // in row order, as it is read
    MarketSymmetry symmetry;
    bool is_pattern; // its entries have no numbers, and are 1
} MarketFile;

#define MARKET_MAGIC "%%MatrixMarket"

// matrix_market.c

// Whether a text starts with the magic word, in any case, or with the one % that printf leaves of
// it. A byte order mark may come first.
bool market_has_banner(const char *start);

// The failure of the stream if there has been one, or else that sign of damage.
Status market_explain(const MarketFile *file, const char *sign, Error *error);

// For a file that ends within a number.
Status market_refuse_cut(Error *error);

// market_numbers.c: each reads the number that starts at `*at`, and moves past it. It must end at
// white space or a NUL.

bool market_take_real(const char **at, double *real);

// It may be written as a real, as R writes 1e+05.
bool market_take_integer(const char **at, int64_t *integer);

static inline bool market_is_blank(char c) {
    return c == ' ' || c == '\t' || c == '\r';
}

// market_entries.c

// Reads all that follows the header of the coordinate form, with the mirror images.
Status market_read_entries(MarketFile *file, SparseEntries *entries, Error *error);
