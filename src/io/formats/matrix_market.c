// Matrix Market's dense form: a banner, comments, the two sizes, and then the elements as text, by
// columns. A matrix with a symmetry has only its lower triangle.
#include "io/formats/format.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

typedef enum MarketSymmetry {
    MARKET_GENERAL,
    MARKET_SYMMETRIC,
    MARKET_SKEW, // it has no diagonal either
    MARKET_HERMITIAN,
} MarketSymmetry;

typedef struct MarketFile {
    FILE *stream;
    Label word;        // the latest, in lower case; empty at the end of the file
    bool is_cut;       // the file ends within that word
    StoredArray array; // in row order, as it is read
    MarketSymmetry symmetry;
} MarketFile;

static void close_market(const MarketFile *file) {
    if (file->stream)
        fclose(file->stream);
}

// A word that is too long, or has a NUL, is made one that means nothing.
static const char *read_word(MarketFile *file, bool skips_comments) {
    int c = getc_unlocked(file->stream);
    for (bool in_comment = false; c != EOF; c = getc_unlocked(file->stream)) {
        in_comment = c != '\n' && (in_comment || (skips_comments && c == '%'));
        if (!in_comment && !isspace(c))
            break;
    }
    char *word = file->word.chars;
    size_t length = 0;
    for (; c != EOF && !isspace(c); c = getc_unlocked(file->stream)) {
        if (length + 1 < sizeof file->word.chars)
            word[length++] = (char)(c ? tolower(c) : '?');
        else
            word[0] = '?';
    }
    word[length] = '\0';
    file->is_cut = c == EOF;
    return word;
}

static bool read_integer(MarketFile *file, int64_t *integer) {
    const char *word = read_word(file, true);
    char *end = NULL;
    errno = 0;
    *integer = strtoll(word, &end, 10);
    return end > word && !*end && errno == 0;
}

static bool read_real(MarketFile *file, double *real) {
    const char *word = read_word(file, true);
    char *end = NULL;
    *real = strtod(word, &end);
    // Fortran's exponent.
    if (*end == 'd') {
        *end = 'e';
        *real = strtod(word, &end);
    }
    return end > word && !*end;
}

static Status explain(const MarketFile *file, const char *sign, Error *error) {
    if (!ferror(file->stream))
        return format_damaged(error, sign);
    return error_set(error, STATUS_MACHINE, "a read failed");
}

static Status read_header(MarketFile *file, const char *path, Error *error) {
    static const char *const fields[] = {"integer", "complex", "real", "double", NULL};
    static const char *const symmetries[] = {"general", "symmetric", "skew-symmetric", "hermitian",
                                             NULL};
    file->stream = fopen(path, "re");
    if (!file->stream) {
        error_take_errno(error);
        return STATUS_INVALID;
    }
    StoredArray *array = &file->array;
    *array = (StoredArray){"/", .storage = "text"};
    read_word(file, false);
    bool is_matrix = strcmp(read_word(file, false), "matrix") == 0;
    if (strcmp(read_word(file, false), "coordinate") == 0) {
        array->refusal = "is a sparse matrix";
        array->hint = SPARSE_HINT "scipy.io.mmread('x.mtx').toarray() with numpy.save";
        return STATUS_OK;
    }
    bool is_array = strcmp(file->word.chars, "array") == 0;
    int field = word_index(fields, read_word(file, false));
    int symmetry = word_index(symmetries, read_word(file, false));
    if (!is_matrix || !is_array || field < 0 || symmetry < 0)
        return explain(file, "its first line names no known kind of matrix", error);
    file->symmetry = (MarketSymmetry)symmetry;
    array->type = field == 0   ? (StoredType){STORED_SIGNED, 8}
                  : field == 1 ? (StoredType){STORED_COMPLEX, 16}
                               : (StoredType){STORED_REAL, 8};
    int64_t rows = 0;
    int64_t columns = 0;
    if (!read_integer(file, &rows) || !read_integer(file, &columns) || rows < 0 || columns < 0 ||
        (file->symmetry != MARKET_GENERAL && rows != columns))
        return explain(file, "its sizes are wrong", error);
    stored_array_add_axis(array, (uint64_t)rows);
    stored_array_add_axis(array, (uint64_t)columns);
    return STATUS_OK;
}

static Status describe(const StoredFile *stored, StoredArray *array, Error *error) {
    __attribute__((cleanup(close_market))) MarketFile file = {0};
    TRY(read_header(&file, stored->path, error));
    *array = file.array;
    if (array->refusal)
        return STATUS_OK;
    int64_t count = shape_count(&array->shape);
    int64_t listed = file.symmetry == MARKET_GENERAL ? count : (count - array->shape.sizes[0]) / 2;
    // A digit and a space for each.
    return 2 * listed <= stored->bytes ? STATUS_OK
                                       : format_damaged(error, "it is too short for its shape");
}

static Status scan(Arena *arena, StoredFile *file, const char *wanted, Error *error) {
    (void)wanted;
    StoredArray array;
    TRY(describe(file, &array, error));
    LIST_PUSH(arena, file->arrays, array);
    return STATUS_OK;
}

// Reads the element for one index, and sets that at its mirror image unless there is no symmetry.
static bool read_element(MarketFile *file, void *elements, int64_t index, int64_t mirror) {
    bool is_mirrored = file->symmetry != MARKET_GENERAL && mirror != index;
    bool is_skew = file->symmetry == MARKET_SKEW;
    if (file->array.type.kind == STORED_SIGNED) {
        int64_t *integers = elements;
        if (!read_integer(file, &integers[index]) || (is_skew && integers[index] == INT64_MIN))
            return false;
        if (is_mirrored)
            integers[mirror] = is_skew ? -integers[index] : integers[index];
        return true;
    }
    double *reals = elements;
    int parts = file->array.type.kind == STORED_COMPLEX ? 2 : 1;
    for (int part = 0; part < parts; part++) {
        double *real = &reals[index * parts + part];
        if (!read_real(file, real))
            return false;
        bool is_negated = is_skew || (part == 1 && file->symmetry == MARKET_HERMITIAN);
        if (is_mirrored)
            reals[mirror * parts + part] = is_negated ? -*real : *real;
    }
    return true;
}

static Status read_matrix(const StoredRead *read, Error *error) {
    __attribute__((cleanup(close_market))) MarketFile file = {0};
    TRY(read_header(&file, read->path, error));
    if (!shape_equal(&file.array.shape, &read->box.shape) ||
        file.array.type.size != read->element_bytes)
        return format_changed(error);
    int64_t rows = shape_rows(&file.array.shape);
    int64_t columns = shape_columns(&file.array.shape);
    memset(read->elements, 0, (size_t)stored_read_bytes(read));
    for (int64_t column = 0; column < columns; column++) {
        int64_t top = file.symmetry == MARKET_GENERAL ? 0 : column + (file.symmetry == MARKET_SKEW);
        for (int64_t row = top; row < rows; row++)
            if (!read_element(&file, read->elements, row * columns + column, column * rows + row))
                return explain(&file,
                               label_format("it has no number for row %" PRId64
                                            " of column %" PRId64,
                                            row + 1, column + 1)
                                   .chars,
                               error);
    }
    if (file.is_cut)
        return explain(&file, "it does not end with a newline, so its last number may be cut",
                       error);
    if (read_word(&file, true)[0] || ferror(file.stream))
        return explain(&file, "it has more numbers than its shape", error);
    return STATUS_OK;
}

const FormatReader matrix_market_reader = {LAPIPE_VERSION, scan, read_matrix,
                                           .is_thread_safe = true};
