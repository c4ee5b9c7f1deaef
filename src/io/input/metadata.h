// What a result keeps of an input besides its numbers: attributes, and datasets of text.
#pragma once

#include "base/host_array.h"
#include "io/input/dataset.h"

// Whether an attribute says how numbers are stored: their packing, marks for missing ones, their
// order, or a writer's own bookkeeping. It would be false of the numbers that lapipe saves.
bool metadata_is_of_storage(const char *name);

// All the others, less those that refer to objects of the file or are too large for a result. Of
// joined files, those on which all agree.
Status metadata_attributes(Arena *arena, const Dataset *dataset, Attributes *attributes,
                           Error *error);

// Drops those that the dataset lacks, or has with another value. It resets `scratch`.
Status metadata_keep_common(Arena *scratch, const Dataset *dataset, Attributes *attributes,
                            Error *error);

// False unless the dataset is one of strings, which dataset_describe refuses. It then has
// `is_text`, its shape and its files, and only metadata_text can read it.
bool metadata_describe_text(Arena *arena, const char *file, const char *name, Dataset *dataset);

Status metadata_text(Arena *arena, const Dataset *dataset, HostArray *text, Error *error);
