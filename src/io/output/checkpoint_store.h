// The files of a checkpoint: data files, which never change once written, and an index, which is
// replaced in one step. So a run that is killed at any moment leaves the old state or the new one,
// and data that stay the same are written once. It touches no other file in its folder.
//
// One thread at a time may add and commit, while any number read what is committed.
#pragma once

#include "base/archive.h"

// Raise it, and keep reading the old ones, if what any `*_archive` function visits changes.
enum { CHECKPOINT_STORE_FORMAT = 1 };

// Consecutive bytes of a data file. All zeros is an empty one.
typedef struct Blob {
    int64_t file, offset, bytes;
} Blob;

// A file goes when the last of its blobs does, so data of different lifetimes are kept apart.
typedef enum BlobClass { BLOBS_RESULTS, BLOBS_STEPS, BLOBS_LOOPS, BLOB_CLASS_COUNT } BlobClass;

typedef struct CheckpointStore CheckpointStore;

// Makes the folder and keeps other runs out of it until the arena is released. `index` is then
// ready to read, and has no bytes if there is no checkpoint.
Status checkpoint_store_open(Arena *arena, const char *folder, bool sync, CheckpointStore **made,
                             Archive *index, Error *error);

// Reads every data file, and compares it with its checksum.
Status checkpoint_store_verify(Arena *arena, const CheckpointStore *store, Error *error);

// The error for a checkpoint that is not as it was written.
Status checkpoint_store_damaged(const CheckpointStore *store, const char *cause, Error *error);

// Lengthens a blob that is empty, or was the last to be lengthened in that class.
Status checkpoint_store_append(CheckpointStore *store, BlobClass blob_class, Blob *blob,
                               const void *bytes, int64_t length, Error *error);

// Every blob of an index goes through this, which is how the store knows what to keep.
void checkpoint_store_archive_blob(CheckpointStore *store, Archive *index, Blob *blob);

// Either makes the new index the checkpoint, or drops what was appended since the last one.
Status checkpoint_store_commit(CheckpointStore *store, Archive *index, Error *error);
void checkpoint_store_abandon(CheckpointStore *store);

Status checkpoint_store_read(const CheckpointStore *store, Blob blob, int64_t offset, void *bytes,
                             int64_t length, Error *error);

// The whole of a blob that is not empty, until it is unmapped.
Status checkpoint_store_map(const CheckpointStore *store, Blob blob, const char **bytes,
                            Error *error);
void checkpoint_store_unmap(Blob blob, const char *bytes);

// Removes the checkpoint, and leaves the folder.
Status checkpoint_store_remove(CheckpointStore *store, Error *error);
