// Each line of the input is an expression, in a job that is otherwise valid, so that the fuzzer
// spends its time behind the YAML. The steps are called a, b, c and so on, and the last is saved.
#include "base/text.h"
#include "harness.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_STEPS = 8 };

static const char *const heading =
    "params: {n: 48, t: 0.5, part: lower}\n"
    "inputs:\n"
    "  A: {file: in.h5, dataset: A, shape: [48, 48]}\n"
    "  S: {file: in.h5, dataset: S, shape: [48, 48], is: spd}\n"
    "  D: {file: in.h5, dataset: D, shape: [48, 48], is: diagonal}\n"
    "  Z: {file: in.h5, dataset: Z, shape: [48, 48], dtype: complex64}\n"
    "  X: {file: in.h5, dataset: X, shape: [48, 5], order: column}\n"
    "  P: {file: in.h5, dataset: P, shape: [5, 48, 48], dtype: float32}\n"
    "  E: {file: in.h5, dataset: E, shape: [0, 48]}\n"
    "  v: {file: in.h5, dataset: v, shape: [48]}\n"
    "  i: {file: in.h5, dataset: i, shape: [48], dtype: int32}\n"
    "  k: {values: 1, dtype: int64}\n"
    "functions:\n"
    "  twice(x): x + x\n"
    "steps:\n";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *lines = (const char *)data;
    Text job = {0};
    text_append(&job, "%s", heading);
    int count = 0;
    for (size_t at = 0; at < size && count < MAX_STEPS; count++) {
        const char *end = memchr(lines + at, '\n', size - at);
        size_t length = end ? (size_t)(end - lines) - at : size - at;
        text_append(&job, "  %c: |\n    %.*s\n", 'a' + count, (int)length, lines + at);
        at += length + 1;
    }
    text_append(&job, "output: {file: out.h5, save: [%c]}\n", 'a' + count - 1);
    if (job.failed)
        abort();
    harness_try_job(job.chars, job.length);
    text_free(&job);
    return 0;
}
