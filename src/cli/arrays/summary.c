#include "cli/arrays/summary.h"

#include "base/sort.h"
#include "io/input/sparse.h"

#include <complex.h>
#include <inttypes.h>
#include <math.h>

// The first two are NumPy's.
enum { MOST_CELLS = 1000, EDGE = 3, LINE_WIDTH = 100, BLOCK = 512 };

// The index that follows `at` among those of an axis that are printed.
static int64_t next_shown(int64_t at, int64_t size, int64_t edge) {
    return at + 1 == edge && size > 2 * edge ? size - edge : at + 1;
}

static int64_t choose_edge(const Shape *shape) {
    if (shape_count(shape) <= MOST_CELLS)
        return MOST_CELLS;
    for (int64_t edge = EDGE;; edge--) {
        int64_t count = 1;
        for (int axis = 0; axis < shape->rank; axis++)
            count *= smaller(shape->sizes[axis], 2 * edge);
        if (count <= MOST_CELLS || edge == 1)
            return edge;
    }
}

static void list_cells(Arena *arena, Summary *summary, const Shape *shape, int axis,
                       int64_t *index) {
    if (axis == shape->rank) {
        LIST_PUSH(arena, summary->cells,
                  ((ShownElement){subarray_position(summary->subarray, index)}));
        return;
    }
    int64_t size = shape->sizes[axis];
    for (index[axis] = 0; index[axis] < size;
         index[axis] = next_shown(index[axis], size, summary->edge))
        list_cells(arena, summary, shape, axis + 1, index);
}

static int compare_cells(const void *left, const void *right) {
    return COMPARE(((const ShownElement *)left)->position, ((const ShownElement *)right)->position);
}

static ShownElement *first_cell_from(const Summary *summary, int64_t position) {
    ShownElement *cells = summary->cells.items;
    return cells + COUNT_LEADING(i, summary->cells.count, cells[i].position < position);
}

static void add_numbers(Summary *summary, const Wide *numbers, int count, Kind kind) {
    Wide *least = &summary->least.value;
    Wide *greatest = &summary->greatest.value;
    for (const Wide *number = numbers; number < numbers + count; number++) {
        if (wide_is_nan(*number, kind)) {
            summary->nan_count++;
            continue;
        }
        bool is_first = summary->count++ == 0;
        if (kind <= KIND_INTEGER) {
            summary->sum += (long double)number->integer;
            least->integer = is_first ? number->integer : smaller(least->integer, number->integer);
            greatest->integer =
                is_first ? number->integer : larger(greatest->integer, number->integer);
            continue;
        }
        double real = kind == KIND_COMPLEX ? cabs(number->pair) : number->real;
        summary->sum += kind == KIND_COMPLEX ? number->pair : real;
        least->real = is_first || real < least->real ? real : least->real;
        greatest->real = is_first || real > greatest->real ? real : greatest->real;
    }
}

static Status add_region(void *context, const void *bytes, Region region, Error *error) {
    (void)error;
    Summary *summary = context;
    int64_t size = subarray_element_bytes(summary->subarray);
    const ShownElement *end = summary->cells.items + summary->cells.count;
    for (int64_t run = 0; run < region.height; run++) {
        int64_t first = (region.offset + run * region.pitch) / size;
        for (ShownElement *cell = first_cell_from(summary, first);
             cell < end && cell->position < first + region.width / size; cell++)
            memcpy(&cell->element,
                   (const char *)bytes + run * region.width + (cell->position - first) * size,
                   (size_t)size);
    }
    DType dtype = summary->subarray->dataset->dtype;
    int64_t count = summary->subarray->texts ? 0 : region_bytes(region) / size;
    for (int64_t done = 0; done < count; done += BLOCK) {
        Wide numbers[BLOCK];
        int length = (int)smaller(BLOCK, count - done);
        wide_load(numbers, length, (const char *)bytes + done * size, dtype);
        add_numbers(summary, numbers, length, dtype_kind(dtype));
    }
    return STATUS_OK;
}

static void add_entry(void *context, int64_t position, const void *value) {
    int64_t size = subarray_element_bytes(((Summary *)context)->subarray);
    (void)add_region(context, value, region_contiguous(position * size, size), NULL);
}

// Its zeros are only counted, since they may be far too many to read.
static Status add_sparse(Summary *summary, Error *error) {
    const Dataset *dataset = summary->subarray->dataset;
    Box box = subarray_box(summary->subarray);
    TRY(sparse_visit_box(dataset, &box, add_entry, summary, error));
    int64_t numbers = shape_count(&box.shape) - summary->nan_count;
    if (summary->count < numbers)
        add_numbers(summary, &(Wide){.pair = 0}, 1, dtype_kind(dataset->dtype));
    summary->count = numbers;
    return STATUS_OK;
}

Status summary_read(Arena *arena, const Subarray *subarray, Summary *summary, Error *error) {
    Shape shape = subarray_shape(subarray);
    Scalar none = {dtype_real_part(subarray->dataset->dtype)};
    *summary = (Summary){subarray, choose_edge(&shape), .least = none, .greatest = none};
    if (shape_count(&shape) == 0)
        return STATUS_OK;
    list_cells(arena, summary, &shape, 0, (int64_t[SHAPE_MAX_RANK]){0});
    LIST_SORT(summary->cells, compare_cells);
    return subarray->dataset->sparse ? add_sparse(summary, error)
                                     : subarray_stream(arena, subarray, add_region, summary, error);
}

typedef struct Printer {
    const Summary *summary;
    Shape shape;
    const char **texts; // by cell
    int width;          // of the widest
    int64_t index[SHAPE_MAX_RANK];
} Printer;

// Before an item of an axis other than its first, with `shown` items before it.
static void print_separator(const Printer *printer, int axis, int64_t shown) {
    int rank = printer->shape.rank;
    int64_t in_a_line = larger((LINE_WIDTH - rank) / (printer->width + 1), 2 * EDGE + 1);
    if (axis == rank - 1 && shown % in_a_line != 0)
        putchar(' ');
    else
        printf("%s%*s", axis < rank - 2 ? "\n\n" : "\n", axis + 1, "");
}

static void print_axis(Printer *printer, int axis) {
    const Summary *summary = printer->summary;
    if (axis == printer->shape.rank) {
        const ShownElement *cell =
            first_cell_from(summary, subarray_position(summary->subarray, printer->index));
        const char *text = printer->texts[cell - summary->cells.items];
        printf("%*s", printer->width - utf8_count(text), "");
        print_visible(stdout, text, strlen(text));
        return;
    }
    int64_t size = printer->shape.sizes[axis];
    putchar('[');
    for (int64_t at = 0, shown = 0; at < size; at = next_shown(at, size, summary->edge), shown++) {
        if (at > shown && shown == summary->edge) {
            print_separator(printer, axis, shown++);
            fputs("...", stdout);
        }
        if (at > 0)
            print_separator(printer, axis, shown);
        printer->index[axis] = at;
        print_axis(printer, axis + 1);
    }
    putchar(']');
}

static void print_statistics(const Summary *summary) {
    DType dtype = summary->subarray->dataset->dtype;
    if (summary->count > 0) {
        long double count = (long double)summary->count;
        Scalar mean = scalar_complex((double)(creall(summary->sum) / count),
                                     (double)(cimagl(summary->sum) / count));
        const char *of = dtype_is_complex(dtype) ? " magnitude" : "";
        printf("least%s %s, greatest%s %s, mean %s, ", of, scalar_text(summary->least).chars, of,
               scalar_text(summary->greatest).chars,
               scalar_text(scalar_convert(mean, dtype_is_inexact(dtype) ? dtype : DTYPE_FLOAT64))
                   .chars);
    }
    printf("%" PRId64 " NaN\n", summary->nan_count);
}

void summary_print(Arena *arena, const Summary *summary) {
    const Subarray *subarray = summary->subarray;
    if (summary->cells.count == 0) {
        puts("[]");
        return;
    }
    Printer printer = {summary, subarray_shape(subarray),
                       ARENA_NEW(arena, const char *, summary->cells.count)};
    for (int i = 0; i < summary->cells.count; i++) {
        const ShownElement *cell = &summary->cells.items[i];
        printer.texts[i] =
            subarray->texts
                ? arena_format(arena, "'%s'", cell->element.text)
                : arena_format(
                      arena, "%s",
                      scalar_text(scalar_load(&cell->element, subarray->dataset->dtype)).chars);
        printer.width = (int)larger(printer.width, utf8_count(printer.texts[i]));
    }
    print_axis(&printer, 0);
    putchar('\n');
    if (!subarray->texts && printer.shape.rank > 0)
        print_statistics(summary);
}
