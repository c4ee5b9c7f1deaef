// Lets processes on other hosts write into a result's temporary file, on a file system that they
// share with its owner.
//
// NFS does not keep two hosts' writes to one page apart. So another process writes only pages that
// are wholly its own, and leaves a remainder to the owner: the ends of its runs, and the sums of
// its blocks for the checksum.
#pragma once

#include "io/output/result.h"

#include <limits.h>

// Where a dataset lies. One that only the owner may write has no bytes.
typedef struct SharedDataset {
    int64_t start, point_bytes, element_bytes;
} SharedDataset;

// What the owner tells the others, beside the datasets.
typedef struct ResultOffer {
    char path[PATH_MAX];
    int first_point;
    int64_t page_bytes;
    // Past the file's end, each process has a page for the token. The owner is process 0.
    int64_t test_start;
    uint64_t token;
    bool syncs;
} ResultOffer;

typedef struct SharedResult {
    const char *name; // for messages
    ResultOffer offer;
    SharedDataset *datasets;
    uint64_t writers; // a bit for each process that has passed the test; the caller sets it
    int descriptor;
    bool is_owner;
    BlockSums sums; // the owner's
} SharedResult;

// Has no file yet. Releasing the arena closes it.
SharedResult *shared_result_new(Arena *arena, const char *name, int dataset_count);

// The test of whether the file is shared: the owner writes a token, and each of the `count`
// processes that can read it writes it back. A failure only means that the process is no writer.
// The first call is the owner's, on a file that has been created and not yet written.
void shared_result_offer(SharedResult *shared, ResultFile *file, ResultDatasets datasets,
                         int first_point, int count, bool sync);
bool shared_result_accept(SharedResult *shared, int process, int count);
bool shared_result_confirm(const SharedResult *shared, int process);

// Whether that process is a writer, and enough of the box is whole pages.
bool shared_result_suits(const SharedResult *shared, int process, int dataset, const Box *box);

typedef struct Remainder {
    char *bytes;
    int64_t length;
} Remainder;

// Of a write of so many bytes of a box that suits.
int64_t shared_result_remainder_bound(int64_t length);

// As result_write. Lengthens the remainder, which the owner must then complete.
Status shared_result_write(const SharedResult *shared, ResultPlace place, const void *bytes,
                           int64_t length, Remainder *remainder, Error *error);
Status shared_result_complete(const SharedResult *shared, Remainder remainder, Error *error);

// The owner may read what another process has written once that has flushed, and the owner's host
// has then forgotten what it had cached of the box.
Status shared_result_flush(const SharedResult *shared, Error *error);
void shared_result_forget(const SharedResult *shared, ResultPlace place);
