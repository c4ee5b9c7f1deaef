// A small picture of each saved array, from a sample of its elements.
#include "cli/arrays/subarray.h"
#include "cli/report/page.h"
#include "io/output/labels.h"

#include <complex.h>
#include <inttypes.h>
#include <math.h>

enum { MOST_PREVIEWS = 24, MOST_IN_LINE = 400, MOST_IN_MAP = 80, MOST_DOTS = 40, LEVELS = 33 };

// In pixels.
enum { WIDTH = 260, HEIGHT = 130 };

typedef struct Sample {
    int64_t rows, columns; // a line has one row
    double *values;
    double least, greatest; // of those that are finite; reversed if there are none
} Sample;

// The last two axes that are longer than 1, thinned, at the first index of the others.
static Subarray choose_sample(const Dataset *dataset) {
    Subarray subarray = subarray_whole(dataset);
    int kept = 0;
    for (int axis = subarray.rank - 1; axis >= 0; axis--) {
        AxisRange *range = &subarray.ranges[axis];
        range->is_dropped = kept == 2 || range->count == 1;
        kept += !range->is_dropped;
    }
    for (AxisRange *range = subarray.ranges; range < subarray.ranges + subarray.rank; range++) {
        range->step = range->is_dropped
                          ? range->count
                          : divide_up(range->count, kept == 1 ? MOST_IN_LINE : MOST_IN_MAP);
        range->count = divide_up(range->count, range->step);
    }
    return subarray;
}

static Status read_sample(Arena *arena, const Subarray *subarray, Sample *sample, Error *error) {
    const char *elements = NULL;
    TRY(subarray_read(arena, subarray, &elements, error));
    Shape shape = subarray_shape(subarray);
    DType dtype = subarray->dataset->dtype;
    *sample = (Sample){shape.rank == 2 ? shape.sizes[0] : 1, shape.sizes[shape.rank - 1],
                       ARENA_NEW(arena, double, shape_count(&shape)), INFINITY, -INFINITY};
    for (int64_t i = 0; i < shape_count(&shape); i++) {
        int64_t index[] = {i / sample->columns, i % sample->columns};
        int64_t position = subarray_position(subarray, index + 2 - shape.rank);
        Scalar element = scalar_load(elements + position * dtype_size(dtype), dtype);
        double value = dtype_is_complex(dtype) ? cabs(element.value.pair) : scalar_as_real(element);
        sample->values[i] = value;
        if (isfinite(value)) {
            sample->least = fmin(sample->least, value);
            sample->greatest = fmax(sample->greatest, value);
        }
    }
    return STATUS_OK;
}

// From 0 at `low` to 1 at `high`. The halves cannot overflow.
static double fraction(double value, double low, double high) {
    double span = high / 2 - low / 2;
    return span > 0 ? (value / 2 - low / 2) / span : 0.5;
}

static void print_line_plot(const Sample *sample) {
    printf("<svg class=\"line\" viewBox=\"0 0 %d %d\"><path d=\"", WIDTH, HEIGHT);
    for (int dots = 0; dots < 2; dots++) {
        for (int64_t i = 0; i < sample->columns; i++) {
            const double *value = &sample->values[i];
            bool continues = i > 0 && isfinite(value[-1]);
            bool is_alone = !continues && (i + 1 == sample->columns || !isfinite(value[1]));
            if (!isfinite(*value) || (dots && !is_alone && sample->columns > MOST_DOTS))
                continue;
            printf("%c%.1f %.1f%s", continues && !dots ? 'L' : 'M',
                   WIDTH * fraction((double)i, 0, (double)(sample->columns - 1)),
                   HEIGHT * (1 - fraction(*value, sample->least, sample->greatest)),
                   dots ? "h0" : "");
        }
        fputs(dots ? "\"/></svg>" : "\"/><path class=\"dots\" d=\"", stdout);
    }
}

static bool has_both_signs(const Sample *sample) {
    return sample->least < 0 && sample->greatest > 0;
}

// -1 for what is not finite.
static int level_of(const Sample *sample, double value) {
    double reach = fmax(-sample->least, sample->greatest);
    if (!isfinite(value))
        return -1;
    return (int)lround((LEVELS - 1) * (has_both_signs(sample)
                                           ? fraction(value, -reach, reach)
                                           : fraction(value, sample->least, sample->greatest)));
}

// From blue through white at zero to red, or else from dark to light.
static Label colour_of(const Sample *sample, int level) {
    static const int stops[2][3][3] = {{{38, 20, 96}, {30, 146, 140}, {250, 232, 80}},
                                       {{24, 84, 168}, {246, 246, 246}, {184, 28, 40}}};
    int half = LEVELS / 2;
    int upper = level > half;
    const int(*ends)[3] = &stops[has_both_signs(sample)][upper];
    Label colour = label_format("#");
    for (int i = 0; i < 3; i++)
        label_append(&colour, "%02x",
                     ends[0][i] + (ends[1][i] - ends[0][i]) * (level - upper * half) / half);
    return colour;
}

// A path for each colour, of a stroke for each run of cells in a row.
static void print_heat_map(const Sample *sample) {
    int levels[MOST_IN_MAP][MOST_IN_MAP] = {0};
    for (int64_t i = 0; i < sample->rows * sample->columns; i++)
        levels[i / sample->columns][i % sample->columns] = level_of(sample, sample->values[i]);
    printf("<svg class=\"map\" viewBox=\"0 -.5 %" PRId64 " %" PRId64
           "\" preserveAspectRatio=\"none\">",
           sample->columns, sample->rows);
    for (int level = 0; level < LEVELS; level++) {
        bool is_open = false;
        for (int64_t row = 0; row < sample->rows; row++) {
            for (int64_t start = 0, end = 0; start < sample->columns; start = ++end) {
                while (end < sample->columns && levels[row][end] == level)
                    end++;
                if (end == start)
                    continue;
                if (!is_open)
                    printf("<path stroke=\"%s\" d=\"", colour_of(sample, level).chars);
                is_open = true;
                printf("M%" PRId64 " %" PRId64 "h%" PRId64, start, row, end - start);
            }
        }
        fputs(is_open ? "\"/>" : "", stdout);
    }
    fputs("</svg>", stdout);
}

static void print_preview(Arena *arena, const Dataset *dataset) {
    Subarray subarray = choose_sample(dataset);
    Sample sample;
    Error error;
    bool is_read = read_sample(arena, &subarray, &sample, &error) == STATUS_OK;
    fputs("<figure>", stdout);
    if (is_read)
        (subarray_shape(&subarray).rank == 1 ? print_line_plot : print_heat_map)(&sample);
    fputs("<figcaption><b>", stdout);
    html_print_text(dataset->name + 1);
    Shape shape =
        dataset_order(dataset) == ORDER_ROW ? dataset->shape : shape_reversed(&dataset->shape);
    printf("%s</b>%s %s<br>", subarray_text(&subarray).chars, shape_text(&shape).chars,
           dtype_names[dataset->dtype]);
    if (!is_read)
        html_print_text(error.message);
    else if (sample.least > sample.greatest)
        fputs("no finite values", stdout);
    else
        printf("%sfrom %.4g to %.4g", dtype_is_complex(dataset->dtype) ? "magnitudes " : "",
               sample.least, sample.greatest);
    fputs("</figcaption></figure>\n", stdout);
}

void page_print_previews(const Profile *profile) {
    ResultDatasets datasets = {0};
    Error error;
    // The timings are worth showing even if the arrays are damaged.
    if (labels_read(profile->arena, profile->path, profile->record.sweep.points > 0, &datasets,
                    &error) != STATUS_OK)
        return;
    Arena *scratch = arena_nested(profile->arena);
    int count = 0;
    LIST_EACH(saved, datasets) {
        arena_reset(scratch);
        DatasetRequest request = {profile->path, saved->path, .is_of_sweep = true,
                                  .keeps_missing = true};
        Dataset dataset;
        if (!dataset_describe(scratch, request, &dataset, &(Problem){0}) ||
            shape_count(&dataset.shape) < 2)
            continue;
        if (count++ == 0)
            fputs("<h2>Results</h2>\n<div class=\"card previews\">\n", stdout);
        if (count <= MOST_PREVIEWS)
            print_preview(scratch, &dataset);
    }
    if (count == 0)
        return;
    fputs("</div>\n<p class=\"note\">Each shows the part that its index names. Maps with both "
          "signs run "
          "from blue through white at 0 to red, and others from dark to light. NaN and infinities "
          "are left blank.",
          stdout);
    if (count > MOST_PREVIEWS)
        printf(" Only %d of %d arrays are shown.", MOST_PREVIEWS, count);
    fputs("</p>\n", stdout);
}
