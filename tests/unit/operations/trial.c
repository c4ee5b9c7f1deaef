#include "trial.h"

#include <ctype.h>

// A window starts this far into each axis of its array, and ends twice as far from the end.
enum { MARGIN = 1 };

static int choice_count(const char *brace) {
    int count = 1;
    for (; *brace != '}'; brace++)
        count += *brace == '|';
    return count;
}

int trial_option_count(const char *formula) {
    int count = 1;
    for (const char *brace = strchr(formula, '{'); brace; brace = strchr(brace + 1, '{'))
        count *= choice_count(brace);
    return count;
}

static const char *choose_options(Arena *arena, const char *formula, int options) {
    const char *brace = strchr(formula, '{');
    if (!brace)
        return formula;
    const char *choice = brace + 1;
    for (int i = 0; i < options % choice_count(brace); i++)
        choice = strchr(choice, '|') + 1;
    return arena_format(
        arena, "%.*s%.*s%s", (int)(brace - formula), formula, (int)strcspn(choice, "|}"), choice,
        choose_options(arena, strchr(brace, '}') + 1, options / choice_count(brace)));
}

// Gives -1 for '?'.
static int64_t axis_size(const Trial *trial, char axis) {
    int64_t m = trial->m, n = trial->n, k = trial->k;
    static const char letters[] = "mnkrslt?";
    int64_t sizes[] = {m,     n,     k, smaller(m, n), chosen(&trial->sample, "side=right") ? n : m,
                       m * n, m + k, -1};
    return isdigit(axis) ? axis - '0' : sizes[strchr(letters, axis) - letters];
}

// The shape of one member.
static Shape member_shape(const Trial *trial, const char *axes) {
    Shape shape = {0};
    for (axes += *axes == '*'; *axes; axes++)
        shape.sizes[shape.rank++] = axis_size(trial, *axes);
    return shape;
}

static Shape batch_shape(const Trial *trial, const char *axes) {
    return *axes == '*' && trial->batch != NO_BATCH ? shape_vector(trial->batch) : (Shape){0};
}

// Pivots go with the factors before them.
static bool is_broadcast(const Trial *trial, int operand) {
    return trial->broadcast == operand - (trial->row->operands[operand].fill == PIVOTS);
}

static int64_t size_or_one(const Shape *shape, int axis) {
    return axis < shape->rank ? shape->sizes[axis] : 1;
}

static void store(void *elements, DType dtype, int64_t i, Number x) {
    // What stands for NaN is far from any operand's values.
    int32_t whole = dtype_is_inexact(dtype) || number_is_nan(x) ? 1 << 30 : (int32_t)creall(x);
    switch (dtype) {
    // clang-format off
    case DTYPE_BOOL:      ((bool *)elements)[i] = whole != 0;                  break;
    case DTYPE_INT32:     ((int32_t *)elements)[i] = whole;                    break;
    case DTYPE_INT64:     ((int64_t *)elements)[i] = whole;                    break;
    case DTYPE_FLOAT32:   ((float *)elements)[i] = (float)creall(x);           break;
    case DTYPE_FLOAT64:   ((double *)elements)[i] = (double)creall(x);         break;
    case DTYPE_COMPLEX64: ((float complex *)elements)[i] = (float complex)x;   break;
    default:              ((double complex *)elements)[i] = (double complex)x; break;
        // clang-format on
    }
}

static Number load(const void *elements, DType dtype, int64_t i) {
    switch (dtype) {
    // clang-format off
    case DTYPE_BOOL:      return ((const uint8_t *)elements)[i];
    case DTYPE_INT32:     return ((const int32_t *)elements)[i];
    case DTYPE_INT64:     return ((const int64_t *)elements)[i];
    case DTYPE_FLOAT32:   return ((const float *)elements)[i];
    case DTYPE_FLOAT64:   return ((const double *)elements)[i];
    case DTYPE_COMPLEX64: return ((const float complex *)elements)[i];
    default:              return ((const double complex *)elements)[i];
        // clang-format on
    }
}

// The elements of an operand as its input holds them. Each member is `padded`, and begins `margin`
// into each of its axes.
static void *lay_out(Arena *arena, const Trial *trial, int operand, int64_t members, Shape padded,
                     int64_t margin) {
    Fill fill = trial->row->operands[operand].fill;
    DType dtype = fill_dtype(fill, trial->dtype);
    int64_t rows = size_or_one(&padded, 0), columns = size_or_one(&padded, 1);
    void *elements =
        arena_allocate(arena, (size_t)(members * rows * columns), (size_t)dtype_size(dtype));
    for (int64_t i = 0; i < members * rows * columns; i++)
        store(elements, dtype, i, NAN);
    for (int64_t member = 0; member < members; member++) {
        Matrix a = trial->members[operand][member];
        EACH_ENTRY(i, j, a) {
            int64_t row = i + (padded.rank > 0) * margin, column = j + (padded.rank > 1) * margin;
            int64_t position = trial->layouts[operand] & LAYOUT_COLUMN
                                   ? (column * rows + row) * members + member
                                   : (member * rows + row) * columns + column;
            if (!fill_is_unread(&trial->sample, fill, i, j))
                store(elements, dtype, position, AT(a, i, j));
        }
    }
    return elements;
}

// Adds an input, and gives the expression for the operand within it.
static Label write_operand(Trial *trial, int operand, Draft *draft) {
    const CaseOperand *spec = &trial->row->operands[operand];
    DType dtype = fill_dtype(spec->fill, trial->dtype);
    Shape shape = member_shape(trial, spec->axes), batch = batch_shape(trial, spec->axes);
    if (spec->unless && !chosen(&trial->sample, spec->unless))
        shape = shape_reversed(&shape);
    if (is_broadcast(trial, operand))
        batch.sizes[0] = 1;

    int64_t members = shape_count(&batch);
    uint64_t seed = (uint64_t)(trial->number * CASE_MAX_OPERANDS + operand) * 0x9e3779b97f4a7c15U;
    trial->members[operand] = ARENA_NEW(draft->arena, Matrix, (size_t)members);
    for (int64_t member = 0; member < members; member++)
        trial->members[operand][member] =
            fill_matrix(&trial->sample, spec->fill, dtype, size_or_one(&shape, 0),
                        size_or_one(&shape, 1), &seed);

    Label use = {0};
    label_append(&use, "%c%d", 'a' + operand, trial->number);
    text_append(draft->inputs, "  %s: {file: absent.h5, dataset: x, dtype: %s, order: %s, shape: [",
                use.chars, dtype_names[dtype],
                trial->layouts[operand] & LAYOUT_COLUMN ? "column" : "row");
    int margin = trial->layouts[operand] & LAYOUT_WINDOW ? MARGIN : 0;
    for (int axis = 0; margin > 0 && axis < shape.rank; axis++) {
        label_append(&use, "%s, %d:%d%s", axis == 0 ? "[..." : "", margin, -2 * margin,
                     axis == shape.rank - 1 ? "]" : "");
        shape.sizes[axis] += 3 * (int64_t)margin;
    }
    Shape whole = shape_join(batch, shape);
    for (int axis = 0; axis < whole.rank; axis++)
        text_append(draft->inputs, "%s%d", axis > 0 ? ", " : "", (int)whole.sizes[axis]);
    text_append(draft->inputs, "]}\n");
    InputSource source = {.values = lay_out(draft->arena, trial, operand, members, shape, margin)};
    LIST_PUSH(draft->arena, draft->sources, source);
    return use;
}

// Copies the formula, with the trial's operands, sizes and type for the words that stand for them.
static void write_formula(const Trial *trial, const Label *operands, Text *text) {
    for (const char *word = trial->sample.formula; *word;) {
        int length = 0;
        while (isalnum(word[length]) || word[length] == '_')
            length++;
        bool letter = length == 1 && word[1] != '=';
        if (letter && strchr("abcde", *word))
            text_append(text, "%s", operands[*word - 'a'].chars);
        else if (letter && strchr("mnk", *word))
            text_append(text, "%d", (int)axis_size(trial, *word));
        else if (length == 4 && strncmp(word, "type", 4) == 0)
            text_append(text, "%s", dtype_names[trial->dtype]);
        else
            text_append(text, "%.*s", length > 0 ? length : 1, word);
        word += length > 0 ? length : 1;
    }
}

static DType result_dtype(TypeRule rule, DType dtype) {
    bool inexact = dtype_is_inexact(dtype);
    const DType by_rule[] = {
        [SAME] = dtype,
        [REAL_PART] = dtype_real_part(dtype),
        [AS_COMPLEX] = dtype_promote(dtype, DTYPE_COMPLEX64),
        [AS_INEXACT] = inexact ? dtype : DTYPE_FLOAT64,
        [WIDENED] = inexact ? dtype : DTYPE_INT64,
        [AS_BOOL] = DTYPE_BOOL,
        [AS_INT32] = DTYPE_INT32,
        [AS_INT64] = DTYPE_INT64,
    };
    return by_rule[rule];
}

void trial_write(Trial *trial, Draft *draft) {
    const Case *row = trial->row;
    DType first = result_dtype(row->results[0].type, trial->dtype);
    Real epsilon = dtype_is_inexact(first) ? dtype_epsilon(first) : 0;
    trial->sample = (Sample){.formula = choose_options(draft->arena, row->formula, trial->options),
                             .m = trial->m,
                             .n = trial->n,
                             .k = trial->k,
                             .epsilon = epsilon,
                             .condition = trial->ill_conditioned ? powl(epsilon, -0.75) : 10};
    Label operands[CASE_MAX_OPERANDS];
    for (int i = 0; i < CASE_MAX_OPERANDS && row->operands[i].axes; i++)
        operands[i] = write_operand(trial, i, draft);

    trial->first_output = draft->output_count;
    for (int i = 0; i < CASE_MAX_RESULTS && row->results[i].axes; i++) {
        text_append(draft->steps, "%sresult%d", i == 0 ? "  " : ", ", draft->output_count);
        text_append(draft->saved, "    - result%d\n", draft->output_count++);
    }
    text_append(draft->steps, ": '");
    write_formula(trial, operands, draft->steps);
    text_append(draft->steps, "'\n");
}

static bool reject(const Trial *trial, const char *format, ...) PRINTF_LIKE(2);
static bool reject(const Trial *trial, const char *format, ...) {
    static const char *const layout_names[] = {"row", "column", "row window", "column window"};
    print_error("%s in %s, m=%d n=%d k=%d", trial->sample.formula, dtype_names[trial->dtype],
                (int)trial->m, (int)trial->n, (int)trial->k);
    if (trial->batch != NO_BATCH)
        print_error(" batch=%d", (int)trial->batch);
    for (int i = 0; i < CASE_MAX_OPERANDS && trial->row->operands[i].axes; i++)
        print_error(", %c: %s%s", 'a' + i, layout_names[trial->layouts[i]],
                    is_broadcast(trial, i) ? " broadcast" : "");
    va_list arguments;
    va_start(arguments, format);
    print_error("\n    ");
    vprint_error(format, arguments);
    print_error("\n");
    va_end(arguments);
    return false;
}

static bool has_expected_form(const Trial *trial, int result, const PlanOutput *output) {
    const CaseResult *spec = &trial->row->results[result];
    Shape shape = shape_join(batch_shape(trial, spec->axes), member_shape(trial, spec->axes));
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.sizes[axis] < 0)
            shape.sizes[axis] = output->shape.sizes[axis];
    DType dtype = result_dtype(spec->type, trial->dtype);
    return (dtype == output->dtype && shape_equal(&shape, &output->shape)) ||
           reject(trial, "result %d is %s %s, not %s %s", result, dtype_names[output->dtype],
                  shape_text(&output->shape).chars, dtype_names[dtype], shape_text(&shape).chars);
}

static Matrix load_member(const Trial *trial, const PlanOutput *output, const void *elements,
                          int64_t member) {
    int first = trial->batch != NO_BATCH;
    Matrix a =
        matrix_zeros(size_or_one(&output->shape, first), size_or_one(&output->shape, first + 1));
    EACH_ENTRY(i, j, a)
        AT(a, i, j) = load(elements, output->dtype, (member * a.rows + i) * a.columns + j);
    return a;
}

bool trial_passes(const Trial *trial, const Plan *plan, void *const *outputs) {
    const Case *row = trial->row;
    const PlanOutput *planned = &plan->outputs.items[trial->first_output];
    for (int i = 0; i < CASE_MAX_RESULTS && row->results[i].axes; i++)
        if (!has_expected_form(trial, i, &planned[i]))
            return false;
    for (int member = 0; member < (trial->batch == NO_BATCH ? 1 : trial->batch); member++) {
        Sample sample = trial->sample;
        Matrix *operands[] = {&sample.a, &sample.b, &sample.c, &sample.d, &sample.e};
        for (int i = 0; i < CASE_MAX_OPERANDS && row->operands[i].axes; i++) {
            bool shared = is_broadcast(trial, i) || row->operands[i].axes[0] != '*';
            *operands[i] = trial->members[i][shared ? 0 : member];
        }
        for (int i = 0; i < CASE_MAX_RESULTS && row->results[i].axes; i++)
            sample.results[i] =
                load_member(trial, &planned[i], outputs[trial->first_output + i], member);
        Real residual = judge_sample(row, &sample);
        if (!(residual < CASE_THRESHOLD))
            return reject(trial, "member %d has a scaled residual of %Lg", member, residual);
    }
    return true;
}
