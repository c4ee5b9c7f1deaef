// The input is a whole job.
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    harness_try_job(size > 0 ? (const char *)data : "", size);
    return 0;
}
