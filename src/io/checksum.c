#include "io/checksum.h"

#include "base/hash.h"
#include "base/system.h"

#include <errno.h>
#include <libdeflate.h>

enum { BLOCKS_PER_ITEM = 64 };

// Never 0, which stands for a sum that is not known.
static uint64_t sum_block(int64_t block, const void *bytes, int64_t length) {
    return hash_word(hash_word(HASH_START, block), libdeflate_crc32(0, bytes, (size_t)length)) | 1U;
}

uint64_t block_sum(int64_t position, const void *bytes) {
    return sum_block(position / CHECKSUM_BLOCK_BYTES, bytes, CHECKSUM_BLOCK_BYTES);
}

void block_sums_set(BlockSums sums, int64_t position, uint64_t sum) {
    if (position / CHECKSUM_BLOCK_BYTES < sums.count)
        atomic_store_explicit(&sums.items[position / CHECKSUM_BLOCK_BYTES], sum,
                              memory_order_relaxed);
}

void block_sums_note(BlockSums sums, int64_t position, const void *bytes, int64_t length) {
    int64_t end = smaller(position + length, sums.count * CHECKSUM_BLOCK_BYTES);
    for (int64_t start = position - position % CHECKSUM_BLOCK_BYTES; start < end;
         start += CHECKSUM_BLOCK_BYTES) {
        int64_t at = start - position;
        bool is_whole = at >= 0 && at + CHECKSUM_BLOCK_BYTES <= length;
        block_sums_set(sums, start, is_whole ? block_sum(start, (const char *)bytes + at) : 0);
    }
}

typedef struct ChecksumJob {
    ChecksumRequest request;
    int64_t blocks, count; // in the file, and to sum
    atomic_uint_least64_t total;
    atomic_int failure; // an errno
} ChecksumJob;

static uint64_t read_block(ChecksumJob *job, int64_t block) {
    const ChecksumRequest *request = &job->request;
    char bytes[CHECKSUM_BLOCK_BYTES];
    int64_t start = block * CHECKSUM_BLOCK_BYTES;
    int64_t length = smaller(CHECKSUM_BLOCK_BYTES, request->size - start);
    if (!system_read_at(request->descriptor, bytes, length, start)) {
        job->failure = errno;
        return 0;
    }
    int64_t blank_end = smaller(request->blank_start + request->blank_bytes - start, length);
    for (int64_t at = larger(request->blank_start - start, 0); at < blank_end; at++)
        bytes[at] = 0;
    return sum_block(block, bytes, length);
}

static void sum_item(void *context, int64_t item) {
    ChecksumJob *job = context;
    const BlockSums *known = &job->request.known;
    int64_t end = smaller((item + 1) * BLOCKS_PER_ITEM, job->count);
    uint64_t total = 0;
    for (int64_t i = item * BLOCKS_PER_ITEM; i < end && !job->failure; i++) {
        int64_t block =
            job->count == job->blocks ? i : (job->blocks - 1) * i / larger(job->count - 1, 1);
        uint64_t sum = block < known->count ? known->items[block] : 0;
        total += sum ? sum : read_block(job, block);
    }
    job->total += total;
}

bool checksum_file(ChecksumRequest request, uint64_t *checksum) {
    int64_t blocks = divide_up(request.size, CHECKSUM_BLOCK_BYTES);
    ChecksumJob job = {request, blocks,
                       request.samples > 0 ? smaller(request.samples, blocks) : blocks};
    system_parallel_for(divide_up(job.count, BLOCKS_PER_ITEM), sum_item, &job);
    *checksum = hash_word(job.total, request.size);
    errno = job.failure;
    return job.failure == 0;
}
