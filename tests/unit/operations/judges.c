#include "case.h"

Real judge_error(const Sample *sample, Real error, Real scale) {
    return error == 0 ? 0 : error / (scale * sample->epsilon);
}

Real judge_distance(const Sample *sample, Matrix actual, Matrix expected, Real scale) {
    return judge_error(sample, matrix_distance(actual, expected), scale);
}

Real judge_solution(const Sample *sample, Matrix a, Matrix x, Matrix b) {
    return judge_distance(sample, matrix_product(a, x), b, matrix_norm(a) * matrix_norm(x));
}

Matrix sample_transposed(const Sample *sample, const char *option, Matrix a) {
    const char *found = strstr(sample->formula, option);
    int letter = found ? found[strlen(option) + 1] : 'N';
    return letter == 'N' ? a : letter == 'T' ? matrix_transpose(a) : matrix_adjoint(a);
}

Matrix sample_lines(const Sample *sample, Matrix a) {
    if (!chosen(sample, "axis="))
        return (Matrix){a.rows * a.columns, 1, a.entries};
    return chosen(sample, "axis=-1") ? matrix_transpose(a) : a;
}

// Relative to the expected value plus `slack`, which allows for cancellation.
static Real judge_number(const Sample *sample, Number actual, Number expected, Real slack) {
    if (number_is_nan(expected))
        return judge_that(number_is_nan(actual));
    Real error = number_is_nan(actual) ? INFINITY : cabsl(actual - expected);
    return judge_error(sample, error, cabsl(expected) + slack);
}

static Real judge_entries(const Case *row, const Sample *sample) {
    Matrix result = sample->results[0];
    Real worst = 0;
    EACH_ENTRY(i, j, result) {
        if (row->entry) {
            Number expected = row->entry(sample, i, j), actual = AT(result, i, j);
            if (actual != expected && !(number_is_nan(actual) && number_is_nan(expected)))
                return INFINITY;
            continue;
        }
        Number a = AT(sample->a, i, j);
        Number expected = row->map ? row->map(a) : row->real_map(creall(a));
        worst = fmaxl(worst, judge_number(sample, AT(result, i, j), expected, cabsl(a)));
    }
    return worst;
}

static Real judge_folds(const Case *row, const Sample *sample) {
    Matrix lines = sample_lines(sample, sample->a), result = sample->results[0];
    if (result.rows * result.columns != lines.columns)
        return INFINITY;
    Real worst = 0;
    for (int64_t j = 0; j < lines.columns; j++) {
        Matrix line = matrix_column(lines, j);
        Real slack = fmaxl(matrix_norm(line), 0); // 0 for a line with NaN
        worst = fmaxl(worst, judge_number(sample, result.entries[j], row->fold(line), slack));
    }
    return worst;
}

Real judge_sample(const Case *row, const Sample *sample) {
    if (row->judge)
        return row->judge(sample);
    return row->fold ? judge_folds(row, sample) : judge_entries(row, sample);
}
