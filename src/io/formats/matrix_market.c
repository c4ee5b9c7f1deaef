// Matrix Market, plain or compressed with gzip: a banner, comments, the sizes, and then the numbers
// as text. The dense form lists the elements by columns. A matrix with a symmetry has only one
// triangle.
#include "io/formats/matrix_market.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <strings.h>

enum { STREAM_BUFFER_BYTES = 64 << 10 };

static void close_market(const MarketFile *file) {
    if (file->stream)
        gzclose_r(file->stream);
}

static int read_character(MarketFile *file) {
    int c = gzgetc(file->stream);
    file->line += c == '\n';
    return c;
}

// A word that is too long, or has a NUL, is made one that means nothing.
static const char *read_word(MarketFile *file, bool skips_comments) {
    int c = read_character(file);
    for (bool in_comment = false; c != EOF; c = read_character(file)) {
        in_comment = c != '\n' && (in_comment || (skips_comments && c == '%'));
        if (!in_comment && !isspace(c))
            break;
    }
    char *word = file->word.chars;
    size_t length = 0;
    for (; c != EOF && !isspace(c); c = read_character(file)) {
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
    return market_take_integer(&(const char *){read_word(file, true)}, integer);
}

static bool read_real(MarketFile *file, double *real) {
    return market_take_real(&(const char *){read_word(file, true)}, real);
}

static bool has_failed(const MarketFile *file) {
    int code = Z_OK;
    (void)gzerror(file->stream, &code);
    return code != Z_OK;
}

Status market_explain(const MarketFile *file, const char *sign, Error *error) {
    int code = Z_OK;
    (void)gzerror(file->stream, &code);
    if (code == Z_MEM_ERROR)
        return error_out_of_memory(error);
    if (code == Z_ERRNO)
        return error_set(error, STATUS_MACHINE, "a read failed");
    return format_damaged(error, code == Z_OK ? sign : "its gzip stream is cut or wrong");
}

Status market_refuse_cut(Error *error) {
    return error_set(error, STATUS_INVALID,
                     "it does not end with a newline, so its last number may be cut; if it is "
                     "not truncated, add one with 'echo >> FILE'");
}

bool market_has_banner(const char *start) {
    static const char mark[] = "\xef\xbb\xbf";
    static const char word[] = "%MatrixMarket";
    start += starts_with(start, mark) ? strlen(mark) : 0;
    return strncasecmp(start + starts_with(start, "%%"), word, strlen(word)) == 0;
}

static Status read_banner(MarketFile *file, Error *error) {
    static const char *const forms[] = {"array", "coordinate", NULL};
    static const char *const fields[] = {"integer", "unsigned-integer", "complex", "real",
                                         "double",  "pattern",          NULL};
    static const StoredKind kinds[] = {STORED_SIGNED, STORED_SIGNED, STORED_COMPLEX,
                                       STORED_REAL,   STORED_REAL,   STORED_REAL};
    static const char *const symmetries[] = {"general", "symmetric", "skew-symmetric", "hermitian",
                                             NULL};
    if (!market_has_banner(read_word(file, false)) && !has_failed(file))
        return error_set(error, STATUS_INVALID,
                         "it is a gzip archive with no Matrix Market file in it; unpack it with "
                         "gunzip, or with tar -xf");
    bool is_matrix = strcmp(read_word(file, false), "matrix") == 0;
    int form = word_index(forms, read_word(file, false));
    int field = word_index(fields, read_word(file, false));
    file->is_pattern = strcmp(file->word.chars, "pattern") == 0;
    int symmetry = word_index(symmetries, read_word(file, false));
    if (!is_matrix || form < 0 || field < 0 || symmetry < 0 || (file->is_pattern && form == 0))
        return market_explain(file, "its first line names no known kind of matrix", error);
    file->symmetry = (MarketSymmetry)symmetry;
    file->array =
        (StoredArray){"/", .type = {kinds[field], kinds[field] == STORED_COMPLEX ? 16 : 8},
                      .storage = file->is_zipped ? "text, gzip" : "text",
                      .layout = form == 0 ? LAYOUT_DENSE : LAYOUT_COO};
    return STATUS_OK;
}

static Status read_header(MarketFile *file, const char *path, Error *error) {
    errno = 0;
    file->stream = gzopen(path, "rbe");
    file->line = 1;
    if (!file->stream && errno != 0 && errno != ENOMEM) {
        error_take_errno(error);
        return STATUS_INVALID;
    }
    if (!file->stream || gzbuffer(file->stream, STREAM_BUFFER_BYTES) != 0)
        return error_out_of_memory(error);
    file->is_zipped = !gzdirect(file->stream);
    TRY(read_banner(file, error));
    StoredArray *array = &file->array;
    int64_t rows = 0;
    int64_t columns = 0;
    int64_t *listed = &array->listed_entries;
    if (!read_integer(file, &rows) || !read_integer(file, &columns) || rows < 0 || columns < 0 ||
        (file->symmetry != MARKET_GENERAL && rows != columns) ||
        (array->layout &&
         (!read_integer(file, listed) || *listed < 0 || *listed > SHAPE_MAX_ELEMENTS)))
        return market_explain(file, "its sizes are wrong", error);
    array->most_entries = *listed * (file->symmetry == MARKET_GENERAL ? 1 : 2);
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
    int64_t words = array->layout                     ? 2 * array->listed_entries
                    : file.symmetry == MARKET_GENERAL ? count
                                                      : (count - array->shape.sizes[0]) / 2;
    // A digit and a space for each.
    return 2 * words / (file.is_zipped ? DEFLATE_MAX_RATIO : 1) <= stored->bytes
               ? STATUS_OK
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

static Status reopen(MarketFile *file, const StoredRead *read, bool is_sparse, Error *error) {
    TRY(read_header(file, read->path, error));
    return shape_equal(&file->array.shape, &read->box.shape) &&
                   file->array.type.size == read->element_bytes &&
                   (file->array.layout != LAYOUT_DENSE) == is_sparse
               ? STATUS_OK
               : format_changed(error);
}

static Status read_entries(const StoredRead *read, SparseEntries *entries, Error *error) {
    __attribute__((cleanup(close_market))) MarketFile file = {0};
    TRY(reopen(&file, read, true, error));
    return market_read_entries(&file, entries, error);
}

static Status read_matrix(const StoredRead *read, Error *error) {
    __attribute__((cleanup(close_market))) MarketFile file = {0};
    TRY(reopen(&file, read, false, error));
    int64_t rows = shape_rows(&file.array.shape);
    int64_t columns = shape_columns(&file.array.shape);
    memset(read->elements, 0, (size_t)stored_read_bytes(read));
    for (int64_t column = 0; column < columns; column++) {
        int64_t top = file.symmetry == MARKET_GENERAL ? 0 : column + (file.symmetry == MARKET_SKEW);
        for (int64_t row = top; row < rows; row++)
            if (!read_element(&file, read->elements, row * columns + column, column * rows + row))
                return market_explain(&file,
                                      label_format("it has no number for row %" PRId64
                                                   " of column %" PRId64,
                                                   row + 1, column + 1)
                                          .chars,
                                      error);
    }
    if (file.is_cut && !file.is_zipped)
        return market_refuse_cut(error);
    if (read_word(&file, true)[0] || has_failed(&file))
        return market_explain(&file, "it has more numbers than its shape", error);
    return STATUS_OK;
}

const FormatReader matrix_market_reader = {LAPIPE_VERSION, scan, read_matrix,
                                           .is_thread_safe = true, .read_entries = read_entries};
