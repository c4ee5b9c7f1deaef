// The compression filters that the HDF5 library lacks and lapipe has.
#pragma once

#include "io/formats/codec.h"

#include <stdbool.h>

enum {
    LZF_FILTER_NUMBER = 32000,
    BLOSC_FILTER_NUMBER = 32001,
    LZ4_FILTER_NUMBER = 32004,
    ZSTD_FILTER_NUMBER = 32015,
};

// Loads the codec of a filter, if this build has one, and lets the library read such chunks too,
// though not write them. It needs the library's lock, and is false if the library fails.
bool codec_load(int filter);

// NULL unless it has been loaded.
const Codec *codec_of(int filter);

// For when a filter before lzf may shrink a chunk. Otherwise the library's reads refuse one that
// lzf decodes to too few bytes.
void codec_allow_short_chunks(void);
