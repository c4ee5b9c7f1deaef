// `lapipe show`.
#include "cli/arrays/summary.h"
#include "cli/commands.h"
#include "cli/terminal/console.h"
#include "io/input/metadata.h"

#include <math.h>
#include <unistd.h>

#define CSV_BAND_BYTES (64 * MIB)

typedef struct Shown {
    Arena *arena;
    DatasetRequest request;
    const char *index; // without its brackets; or NULL
    Dataset dataset;
    Subarray subarray;
    Summary summary;
} Shown;

static bool describe(Shown *shown, const char *location, Problem *problem) {
    const char *colon = job_find_colon(location);
    shown->request.file =
        colon ? arena_substring(shown->arena, location, (size_t)(colon - location)) : location;
    shown->request.name =
        !colon ? "" : arena_format(shown->arena, "%s%s", colon[1] == '/' ? "" : "/", colon + 1);
    return dataset_describe(shown->arena, shown->request, &shown->dataset, problem) ||
           metadata_describe_text(shown->arena, shown->request.file, shown->request.name,
                                  &shown->dataset);
}

static Status select_part(Shown *shown, const char *argument, Error *error) {
    Arena *arena = shown->arena;
    const char *bracket = strrchr(argument, '[');
    bool may_have_index = bracket && argument[strlen(argument) - 1] == ']';
    Problem problem;
    // A dataset's own name may end in brackets, as in "speed [m s-1]".
    bool is_found = describe(shown, argument, &problem);
    if (!is_found && may_have_index) {
        shown->index = arena_substring(arena, bracket + 1, strlen(bracket) - 2);
        is_found = describe(shown, arena_substring(arena, argument, (size_t)(bracket - argument)),
                            &problem);
    }
    if (!is_found)
        return refuse_file(&problem, error);
    shown->subarray = subarray_whole(&shown->dataset);
    if (shown->dataset.is_text) {
        HostArray text;
        TRY(metadata_text(arena, &shown->dataset, &text, error));
        shown->subarray.texts = text.texts;
    }
    return shown->index ? subarray_apply(arena, &shown->subarray, shown->index, error) : STATUS_OK;
}

// Missing values become NaN only if there are any, since that may change the type.
static Status summarise(Shown *shown, const char *argument, Error *error) {
    Status status = summary_read(shown->arena, &shown->subarray, &shown->summary, error);
    if (status != STATUS_INVALID)
        return status;
    shown->request.substitute = ARENA_MAKE(shown->arena, Scalar, DTYPE_FLOAT64, {.real = NAN});
    TRY(select_part(shown, argument, error));
    TRY(summary_read(shown->arena, &shown->subarray, &shown->summary, error));
    say("note", "missing values are shown as NaN; to read them so, a job needs 'missing: nan'");
    return STATUS_OK;
}

static void print_field(const Subarray *subarray, const char *element) {
    if (!subarray->texts) {
        fputs(scalar_text(scalar_load(element, subarray->dataset->dtype)).chars, stdout);
        return;
    }
    const char *text = *(const char *const *)element;
    bool is_terminal = isatty(STDOUT_FILENO);
    putchar('"');
    for (size_t length = 0; *text; text += length) {
        length = *text == '"' ? 1 : strcspn(text, "\"");
        if (*text == '"')
            fputs("\"\"", stdout);
        else if (is_terminal)
            print_visible(stdout, text, length);
        else
            fwrite(text, 1, length, stdout);
    }
    putchar('"');
}

static Status print_rows(Arena *arena, const Subarray *band, int64_t rows, int64_t columns,
                         Error *error) {
    const char *elements = NULL;
    TRY(subarray_read(arena, band, &elements, error));
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column++) {
            int64_t position = subarray_position(band, (int64_t[]){row, column});
            print_field(band, elements + position * subarray_element_bytes(band));
            putchar(column + 1 < columns ? ',' : '\n');
        }
    return STATUS_OK;
}

static Status print_csv(Arena *arena, const Subarray *subarray, Error *error) {
    Shape shape = subarray_shape(subarray);
    if (shape.rank == 0)
        return print_rows(arena, subarray, 1, 1, error);
    int64_t columns = shape.rank == 2 ? shape.sizes[1] : 1;
    int64_t height =
        larger(CSV_BAND_BYTES / subarray_element_bytes(subarray) / larger(columns, 1), 1);
    Subarray band = *subarray;
    AxisRange *rows = band.ranges;
    while (rows->is_dropped)
        rows++;
    Arena *scratch = arena_nested(arena);
    for (int64_t left = columns > 0 ? rows->count : 0; left > 0 && !console_flush();
         left -= rows->count) {
        rows->count = smaller(left, height);
        TRY(print_rows(scratch, &band, rows->count, columns, error));
        rows->start += rows->step * rows->count;
        arena_reset(scratch);
    }
    return STATUS_OK;
}

Status command_show(Arena *arena, const Options *options, Error *error) {
    const char *argument = options->arguments.items[0];
    Shown shown = {arena, {.is_of_sweep = true}};
    TRY(select_part(&shown, argument, error));
    Shape shape = subarray_shape(&shown.subarray);
    bool is_csv = options->format == FORMAT_CSV;
    if (is_csv && shape.rank > 2)
        return error_set(
            error, STATUS_INVALID,
            "a table has one or two axes, and %s has shape %s; choose a part of it with an "
            "index, as in 'FILE:/DATASET[0]'",
            argument, shape_text(&shape).chars);
    if (shown.dataset.order_doubt && shown.dataset.shape.rank > 1)
        say("note", "it is shown in row order, but %s", shown.dataset.order_doubt);
    TRY(summarise(&shown, argument, error));
    if (is_csv)
        return print_csv(arena, &shown.subarray, error);
    print_visible(stdout, argument, strlen(argument));
    printf(": %s %s\n", shape_text(&shape).chars,
           shown.dataset.is_text ? "text" : dtype_names[shown.dataset.dtype]);
    summary_print(arena, &shown.summary);
    return STATUS_OK;
}
