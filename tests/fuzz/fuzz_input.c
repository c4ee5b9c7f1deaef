// The formats that lapipe parses itself: the header of .npy, and Matrix Market.
#include "harness.h"

#include "base/system.h"
#include "io/formats/format.h"

#include <sys/mman.h>

typedef struct InputTrial {
    Arena arena;
    const FormatReader *reader;
    StoredFile file;
} InputTrial;

static Status try_entries(const InputTrial *trial, const StoredArray *array, Error *error) {
    const Shape *shape = &array->shape;
    if (shape_rows(shape) > INT32_MAX || shape_columns(shape) > INT32_MAX)
        return STATUS_OK;
    __attribute__((cleanup(sparse_entries_free)))
    SparseEntries entries = {shape_rows(shape), shape_columns(shape)};
    StoredRead read = {trial->file.path, "/", box_whole(shape), array->type.size};
    TRY(trial->reader->read_entries(&read, &entries, error));
    if (entries.count < array->listed_entries || entries.count > array->most_entries)
        abort();
    for (int64_t i = 0; i < entries.count; i++)
        if (entries.lines[i] < 0 || entries.lines[i] >= entries.line_count ||
            entries.indices[i] < 0 || entries.indices[i] >= entries.line_length)
            abort();
    return STATUS_OK;
}

static Status try_file(void *context, Error *error) {
    InputTrial *trial = context;
    TRY(trial->reader->scan(&trial->arena, &trial->file, "/", error));
    const StoredArray *array = &trial->file.arrays.items[0];
    if (array->refusal)
        return STATUS_OK;
    if (!shape_is_countable(&array->shape))
        abort();
    if (array->layout)
        return try_entries(trial, array, error);
    int64_t bytes = shape_count(&array->shape) * array->type.size;
    // Two characters may stand for a complex number and its mirror image.
    if (bytes >
        (array->raw_offset ? trial->file.bytes - array->raw_offset : 32 * trial->file.bytes))
        abort();
    if (array->raw_offset || bytes == 0)
        return STATUS_OK;
    StoredRead read = {trial->file.path, "/", box_whole(&array->shape), array->type.size,
                       arena_allocate(&trial->arena, (size_t)bytes, 1)};
    return trial->reader->read(&read, error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    SCOPED_DESCRIPTOR int descriptor = memfd_create("input", MFD_CLOEXEC);
    if (descriptor < 0 || !system_write_at(descriptor, data, (int64_t)size, 0))
        abort();
    Label path = label_format("/proc/self/fd/%d", descriptor);
    InputTrial trial = {.reader = size > 0 && data[0] == '%' ? &matrix_market_reader : &npy_reader,
                        .file = {path.chars, (int64_t)size}};
    Error error;
    (void)arena_run(&trial.arena, try_file, &trial, &error);
    arena_release(&trial.arena);
    return 0;
}
