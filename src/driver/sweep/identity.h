// What a job's results depend on, so that work from two runs is joined only if that is the same.
#pragma once

#include "base/archive.h"
#include "driver/sweep/plan_set.h"
#include "io/output/record.h"

typedef struct Identity {
    const char *job; // its text
    IdentityFields fields;
} Identity;

// An input is identified by its file's real path, size and modification time.
Identity identity_of(Arena *arena, const SweepAnalysis *analysis);

// A digest of inode numbers and ctimes, which is another after any write to the files.
uint64_t identity_of_inodes(NeededFiles files);

// For a checkpoint: adds checksums, which detect a file that was rewritten with the same size and
// time. It reads the files of `points`, unless their inodes are unchanged since `earlier`. A
// checksum is compared only if both identities have it.
Status identity_add_checksums(Arena *arena, const SweepAnalysis *analysis, PointRange points,
                              const Identity *earlier, Identity *identity, Error *error);

// For a shard: adds the inode of each file of `points` that other points use too, and the checksums
// of as many of them as have `most_bytes`.
void identity_add_shared_files(Arena *arena, const SweepAnalysis *analysis, PointRange points,
                               double most_bytes, Identity *identity);

// Compares those with the ones of earlier shards, which `seen` keeps. NULL if each file has the
// same checksum, or else the same inode or, if `trusts_times`, no checksum to compare.
const char *identity_compare_files(Arena *arena, Table *seen, IdentityFields fields,
                                   bool trusts_times);

// NULL if they are the same; else such as "param 'lambda' is 0.1 there and 0.2 here".
const char *identity_difference(Arena *arena, const Identity *one, const char *there,
                                const Identity *other, const char *here);

void identity_archive(Archive *archive, Identity *identity);
