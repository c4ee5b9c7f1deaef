#include "io/file_box.h"

#include "base/numbers.h"
#include "base/system.h"

#include <errno.h>
#include <stdlib.h>

#define WINDOW_BYTES (256 * KIB)

// The longest runs and gaps that are joined: about what can be moved in the time of a system call.
// A write moves each gap twice.
#define READ_JOIN_BYTES (8 * KIB)
#define WRITE_JOIN_BYTES (2 * KIB)

typedef struct BoxTransfer {
    const FileBox *box;
    int64_t offset, end;
    char *target;       // of a read
    const char *source; // of a write
} BoxTransfer;

// The box's bytes fall into groups of this size, within which no gap is too long.
static int64_t group_bytes(const Runs *runs, int64_t longest) {
    int64_t bytes = runs->width;
    int64_t span = runs->width;
    for (int axis = 0; axis < runs->rank && runs->width <= longest; axis++) {
        if (runs->axes[axis].pitch - span > longest)
            break;
        span += (runs->axes[axis].count - 1) * runs->axes[axis].pitch;
        bytes *= runs->axes[axis].count;
    }
    return bytes;
}

static bool move_run_by_run(const BoxTransfer *transfer) {
    const FileBox *box = transfer->box;
    for (int64_t offset = transfer->offset; offset < transfer->end;) {
        Region run = runs_region(&box->runs, offset, transfer->end - offset);
        int64_t done = offset - transfer->offset;
        int64_t position = box->start + run.offset;
        if (!(transfer->source
                  ? system_write_at(box->descriptor, transfer->source + done, run.width, position)
                  : system_read_at(box->descriptor, transfer->target + done, run.width, position)))
            return false;
        offset += run.width;
    }
    return true;
}

// Moves the runs from `*offset` to `stop` that one window holds, and steps over them.
static bool move_window(const BoxTransfer *transfer, int64_t *offset, int64_t stop, char *window) {
    const FileBox *box = transfer->box;
    int64_t first = runs_position(&box->runs, *offset);
    int64_t span = smaller(WINDOW_BYTES, runs_position(&box->runs, stop - 1) + 1 - first);
    if (!system_read_at(box->descriptor, window, span, box->start + first))
        return false;
    while (*offset < stop) {
        Region region = runs_region(&box->runs, *offset, stop - *offset);
        region.offset -= first;
        int64_t spare = span - region.offset - region.width;
        if (spare < 0)
            break;
        region.height = smaller(region.height, spare / region.pitch + 1);
        if (transfer->source)
            region_scatter(region, window, transfer->source + (*offset - transfer->offset));
        else
            region_gather(region, window, transfer->target + (*offset - transfer->offset));
        *offset += region_bytes(region);
    }
    return !transfer->source || system_write_at(box->descriptor, window, span, box->start + first);
}

static bool move(const BoxTransfer *transfer, int64_t longest) {
    int64_t group = group_bytes(&transfer->box->runs, longest);
    if (group == transfer->box->runs.width)
        return move_run_by_run(transfer);
    char *window = malloc(WINDOW_BYTES);
    bool moved = window != NULL;
    for (int64_t offset = transfer->offset; moved && offset < transfer->end;)
        moved = move_window(transfer, &offset, smaller(transfer->end, round_up(offset + 1, group)),
                            window);
    int cause = errno;
    free(window);
    errno = cause;
    return moved;
}

bool file_box_read(const FileBox *box, int64_t offset, int64_t length, void *bytes) {
    return move(&(BoxTransfer){box, offset, offset + length, .target = bytes}, READ_JOIN_BYTES);
}

bool file_box_write(const FileBox *box, int64_t offset, int64_t length, const void *bytes) {
    return move(&(BoxTransfer){box, offset, offset + length, .source = bytes}, WRITE_JOIN_BYTES);
}

bool file_transpose(int descriptor, int64_t from, int64_t to, Shape shape, int64_t element_bytes) {
    enum { TILE_SIDE = 1024, TILE_ELEMENTS = TILE_SIDE * TILE_SIDE };
    int64_t width = smaller(shape.sizes[1], TILE_ELEMENTS / smaller(shape.sizes[0], TILE_SIDE));
    int64_t height = smaller(shape.sizes[0], TILE_ELEMENTS / width);
    int64_t across = divide_up(shape.sizes[1], width);
    char *buffer = malloc((size_t)(2 * height * width * element_bytes));
    bool done = buffer != NULL;
    for (int64_t i = 0; done && i < divide_up(shape.sizes[0], height) * across; i++) {
        int64_t top = i / across * height;
        int64_t left = i % across * width;
        int64_t rows = smaller(height, shape.sizes[0] - top);
        int64_t columns = smaller(width, shape.sizes[1] - left);
        int64_t bytes = rows * columns * element_bytes;
        Box tile = {shape, shape_matrix(rows, columns), {top, left}, {1, 1}};
        Box image = {shape_reversed(&shape), shape_matrix(columns, rows), {left, top}, {1, 1}};
        done = file_box_read(&(FileBox){descriptor, from, runs_of_box(&tile, element_bytes)}, 0,
                             bytes, buffer);
        for (int64_t row = 0; done && row < rows; row++)
            region_scatter(
                (Region){row * element_bytes, element_bytes, columns, rows * element_bytes},
                buffer + bytes, buffer + row * columns * element_bytes);
        done =
            done && file_box_write(&(FileBox){descriptor, to, runs_of_box(&image, element_bytes)},
                                   0, bytes, buffer + bytes);
    }
    free(buffer);
    return done;
}

bool file_box_rewrites_gaps(const Runs *runs) {
    return group_bytes(runs, WRITE_JOIN_BYTES) != runs->width;
}

int64_t file_box_read_effort(const Runs *runs) {
    if (runs->rank == 0)
        return 1;
    return 1 + smaller(runs->axes[0].pitch - runs->width, READ_JOIN_BYTES) / runs->width;
}
