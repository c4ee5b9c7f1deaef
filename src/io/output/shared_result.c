#include "io/output/shared_result.h"

#include "base/hash.h"
#include "base/runs.h"
#include "base/system.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

// The ends of shorter runs would be much of their bytes, and a smaller box is not worth a flush.
enum { LEAST_RUN_PAGES = 8 };
#define LEAST_BOX_BYTES (256 * KIB)
#define SMALLEST_PAGE_BYTES (4 * KIB)

// A remainder is a series of these. Each is followed by its bytes, or has none and gives the sum of
// the block at that position.
typedef struct Fragment {
    int64_t position, length;
    uint64_t sum;
} Fragment;

static void close_file(void *object) {
    SharedResult *shared = object;
    if (!shared->is_owner)
        system_close(&shared->descriptor);
}

SharedResult *shared_result_new(Arena *arena, const char *name, int dataset_count) {
    SharedDataset *datasets = ARENA_NEW(arena, SharedDataset, dataset_count);
    SharedResult *shared = arena_defer(arena, sizeof *shared, close_file);
    *shared = (SharedResult){name, .datasets = datasets, .descriptor = -1};
    return shared;
}

// NFS sends what it has cached whenever a descriptor is closed, and other shared file systems are
// coherent without that.
static bool flush(const SharedResult *shared, bool syncs) {
    if (syncs)
        return fdatasync(shared->descriptor) == 0;
    int copy = fcntl(shared->descriptor, F_DUPFD_CLOEXEC, 0);
    return copy >= 0 && close(copy) == 0;
}

// Only advice, which a file system without a cache may refuse.
static void forget(const SharedResult *shared, int64_t position, int64_t length) {
    (void)posix_fadvise(shared->descriptor, position, length, POSIX_FADV_DONTNEED);
}

static int64_t token_position(const ResultOffer *offer, int page) {
    return offer->test_start + page * offer->page_bytes;
}

static bool write_token(const SharedResult *shared, int page) {
    const ResultOffer *offer = &shared->offer;
    return system_write_at(shared->descriptor, &offer->token, sizeof offer->token,
                           token_position(offer, page)) &&
           flush(shared, false);
}

static bool has_token(const SharedResult *shared, int page) {
    uint64_t token = 0;
    int64_t position = token_position(&shared->offer, page);
    forget(shared, position, shared->offer.page_bytes);
    return system_read_at(shared->descriptor, &token, sizeof token, position) &&
           token == shared->offer.token;
}

// The owner's token lies last, so that only the owner lengthens the file.
void shared_result_offer(SharedResult *shared, ResultFile *file, ResultDatasets datasets,
                         int first_point, int count, bool sync) {
    ResultStorage storage = result_storage(file);
    shared->is_owner = true;
    shared->descriptor = storage.descriptor;
    shared->sums = storage.sums;
    for (int i = 0; i < datasets.count; i++) {
        const ResultDataset *saved = &datasets.items[i];
        int64_t size = dtype_size(saved->dtype);
        // The space of a coordinate may be given up, so its blocks must have no sums.
        int64_t elements = labels_is_coordinate(saved) ? 0 : shape_count(&saved->shape);
        shared->datasets[i] = (SharedDataset){storage.offsets[i], elements * size, size};
    }
    struct stat now;
    char resolved[PATH_MAX];
    double seconds = system_seconds();
    int64_t page_bytes = larger(sysconf(_SC_PAGESIZE), SMALLEST_PAGE_BYTES);
    if (fstat(shared->descriptor, &now) != 0)
        return;
    shared->offer = (ResultOffer){.first_point = first_point,
                                  .page_bytes = page_bytes,
                                  .test_start = round_up(now.st_size, page_bytes),
                                  .token = hash_bytes(HASH_START, &seconds, sizeof seconds) | 1U,
                                  .syncs = sync};
    if (write_token(shared, count))
        snprintf(shared->offer.path, PATH_MAX, "%s", path_absolute(storage.path, resolved));
}

bool shared_result_accept(SharedResult *shared, int process, int count) {
    if (sysconf(_SC_PAGESIZE) > shared->offer.page_bytes)
        return false;
    shared->descriptor = open(shared->offer.path, O_RDWR | O_CLOEXEC);
    return shared->descriptor >= 0 && has_token(shared, count) && write_token(shared, process);
}

bool shared_result_confirm(const SharedResult *shared, int process) {
    return has_token(shared, process);
}

static int64_t box_bytes(const SharedDataset *dataset, const Box *box) {
    return box ? shape_count(&box->shape) * dataset->element_bytes : dataset->point_bytes;
}

bool shared_result_suits(const SharedResult *shared, int process, int dataset, const Box *box) {
    const SharedDataset *saved = &shared->datasets[dataset];
    return (shared->writers >> process & 1U) && saved->point_bytes > 0 &&
           box_bytes(saved, box) >= LEAST_BOX_BYTES &&
           runs_of_box(box, saved->element_bytes).width >=
               LEAST_RUN_PAGES * shared->offer.page_bytes;
}

int64_t shared_result_remainder_bound(int64_t length) {
    int64_t runs = 2 + length / (LEAST_RUN_PAGES * SMALLEST_PAGE_BYTES);
    return length + (2 * runs + length / CHECKSUM_BLOCK_BYTES) * (int64_t)sizeof(Fragment);
}

static void leave(Remainder *remainder, Fragment fragment, const char *bytes) {
    if (fragment.length == 0 && fragment.sum == 0)
        return;
    char *end = remainder->bytes + remainder->length;
    memcpy(end, &fragment, sizeof fragment);
    memcpy(end + sizeof fragment, bytes, (size_t)fragment.length);
    remainder->length += (int64_t)sizeof fragment + fragment.length;
}

static bool write_run(const SharedResult *shared, int64_t start, const char *bytes, int64_t length,
                      Remainder *remainder) {
    int64_t page = shared->offer.page_bytes;
    int64_t end = start + length;
    int64_t first = smaller(round_up(start, page), end);
    int64_t last = larger(end / page * page, first);
    leave(remainder, (Fragment){start, first - start}, bytes);
    leave(remainder, (Fragment){last, end - last}, bytes + (last - start));
    for (int64_t at = round_up(start, CHECKSUM_BLOCK_BYTES); at + CHECKSUM_BLOCK_BYTES <= end;
         at += CHECKSUM_BLOCK_BYTES)
        leave(remainder, (Fragment){at, .sum = block_sum(at, bytes + (at - start))}, bytes);
    return system_write_at(shared->descriptor, bytes + (first - start), last - first, first);
}

static int64_t point_start(const SharedResult *shared, ResultPlace place) {
    const SharedDataset *saved = &shared->datasets[place.dataset];
    return saved->start + (place.point - shared->offer.first_point) * saved->point_bytes;
}

static Status cannot_write(const SharedResult *shared, Error *error) {
    return error_from_errno(error, STATUS_MACHINE, "cannot write %s", shared->name);
}

Status shared_result_write(const SharedResult *shared, ResultPlace place, const void *bytes,
                           int64_t length, Remainder *remainder, Error *error) {
    Runs runs = runs_of_box(place.box, shared->datasets[place.dataset].element_bytes);
    for (int64_t done = 0; done < length;) {
        Region run = runs_region(&runs, place.offset + done, length - done);
        if (!write_run(shared, point_start(shared, place) + run.offset, (const char *)bytes + done,
                       run.width, remainder))
            return cannot_write(shared, error);
        done += run.width;
    }
    return STATUS_OK;
}

// It needs no lock, since the gaps that result_write rewrites are shorter than these runs.
Status shared_result_complete(const SharedResult *shared, Remainder remainder, Error *error) {
    Fragment fragment;
    for (int64_t at = 0; at < remainder.length; at += fragment.length) {
        memcpy(&fragment, remainder.bytes + at, sizeof fragment);
        at += (int64_t)sizeof fragment;
        if (fragment.length == 0)
            block_sums_set(shared->sums, fragment.position, fragment.sum);
        else if (!system_write_at(shared->descriptor, remainder.bytes + at, fragment.length,
                                  fragment.position))
            return cannot_write(shared, error);
    }
    return STATUS_OK;
}

Status shared_result_flush(const SharedResult *shared, Error *error) {
    return flush(shared, shared->offer.syncs) ? STATUS_OK : cannot_write(shared, error);
}

void shared_result_forget(const SharedResult *shared, ResultPlace place) {
    const SharedDataset *saved = &shared->datasets[place.dataset];
    Runs runs = runs_of_box(place.box, saved->element_bytes);
    int64_t first = runs_position(&runs, 0);
    forget(shared, point_start(shared, place) + first,
           runs_position(&runs, box_bytes(saved, place.box) - 1) + 1 - first);
}
