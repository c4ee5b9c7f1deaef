// The files of a checkpoint: data files, which never change once written, and an index, which is
// replaced in one step. So a run that is killed at any moment leaves the old state or the new one,
// and data that stay the same are written once. It touches no other file in its folder.
//
// One thread at a time may add and commit, while any number read what is committed.
#pragma once

#include "base/archive.h"

// Raise it, and keep reading the old ones, if what any `*_archive` function visits changes.
enum { VAULT_FORMAT = 1 };

// Consecutive bytes of a data file. All zeros is an empty one.
typedef struct Blob {
    int64_t file, offset, bytes;
} Blob;

// A file goes when the last of its blobs does, so data of different lifetimes are kept apart.
typedef enum Shelf { SHELF_RESULTS, SHELF_STEPS, SHELF_LOOPS, SHELF_COUNT } Shelf;

typedef struct Vault Vault;

// Makes the folder and keeps other runs out of it until the arena is released. `index` is then
// ready to read, and has no bytes if there is no checkpoint.
Status vault_open(Arena *arena, const char *folder, bool sync, Vault **made, Archive *index,
                  Error *error);

// Reads every data file, and compares it with its checksum.
Status vault_verify(const Vault *vault, Error *error);

// The error for a checkpoint that is not as it was written.
Status vault_damaged(const Vault *vault, const char *cause, Error *error);

// Lengthens a blob that is empty, or was the last to be lengthened on that shelf.
Status vault_append(Vault *vault, Shelf shelf, Blob *blob, const void *bytes, int64_t length,
                    Error *error);

// Every blob of an index goes through this, which is how the vault knows what to keep.
void vault_archive_blob(Vault *vault, Archive *index, Blob *blob);

// Either makes the new index the checkpoint, or drops what was appended since the last one.
Status vault_commit(Vault *vault, Archive *index, Error *error);
void vault_abandon(Vault *vault);

Status vault_read(const Vault *vault, Blob blob, int64_t offset, void *bytes, int64_t length,
                  Error *error);

// The whole of a blob that is not empty, until it is unmapped.
Status vault_map(const Vault *vault, Blob blob, const char **bytes, Error *error);
void vault_unmap(Blob blob, const char *bytes);

// Removes the checkpoint, and leaves the folder.
Status vault_remove(Vault *vault, Error *error);
