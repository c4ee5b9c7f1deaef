// MATLAB's files from version 5 to 7, through matio. After a header, such a file is a series of
// elements, one for each variable: a type, a length, and that many bytes, which may be deflated.
// matio overlooks an element that is cut short, has a wrong checksum, or holds too few numbers for
// its shape, so those are checked here.
#include "base/numbers.h"
#include "base/system.h"
#include "io/formats/format.h"

#include <fcntl.h>
#include <matio.h>
#include <zlib.h>

enum { HEADER_BYTES = 128, TAG_BYTES = 8, MAX_NESTING = 16 };

typedef struct MatElement {
    uint32_t type;
    int64_t start, length; // without the tag
} MatElement;

typedef struct MatFile {
    mat_t *library;
    int descriptor;
    bool is_swapped;
    int64_t bytes;
    matvar_t *variable; // the current one
    MatElement element; // which holds that
} MatFile;

// The first that matio has logged. It goes on after some.
static Label complaint;

static void note_complaint(int level, char *message) {
    if (!complaint.chars[0] && (level & (MATIO_LOG_LEVEL_ERROR | MATIO_LOG_LEVEL_CRITICAL)))
        complaint = label_format("%s", message);
}

static Status check(bool succeeded, Error *error) {
    if (succeeded && !complaint.chars[0])
        return STATUS_OK;
    return format_damaged(error, complaint.chars[0] ? complaint.chars : "matio cannot read it");
}

static void close_mat(void *context) {
    const MatFile *mat = context;
    Mat_VarFree(mat->variable);
    if (mat->library)
        Mat_Close(mat->library);
    system_close(&mat->descriptor);
}

static Status open_mat(MatFile *mat, const char *path, Error *error) {
    *mat = (MatFile){.descriptor = open(path, O_RDONLY | O_CLOEXEC), .element.start = HEADER_BYTES};
    struct stat status;
    if (mat->descriptor < 0 || fstat(mat->descriptor, &status) != 0) {
        error_take_errno(error);
        return STATUS_INVALID;
    }
    mat->bytes = status.st_size;
    uint16_t mark = 0;
    if (!system_read_at(mat->descriptor, &mark, sizeof mark, HEADER_BYTES - sizeof mark))
        return format_damaged(error, "it has no header");
    mat->is_swapped = mark != ('M' << 8 | 'I');
    complaint = (Label){0};
    Mat_LogInitFunc("lapipe", note_complaint);
    mat->library = Mat_Open(path, MAT_ACC_RDONLY);
    return check(mat->library && Mat_GetVersion(mat->library) == MAT_FT_MAT5, error);
}

static bool read_words(const MatFile *mat, int64_t at, uint32_t *words, int count) {
    if (!system_read_at(mat->descriptor, words, count * (int64_t)sizeof *words, at))
        return false;
    for (int i = 0; mat->is_swapped && i < count; i++)
        words[i] = __builtin_bswap32(words[i]);
    return true;
}

// Reads the tag at `*at`, and moves to the next one. False unless the element ends by `end`.
static bool next_element(const MatFile *mat, int64_t *at, int64_t end, MatElement *element) {
    uint32_t tag[2];
    if (!read_words(mat, *at, tag, 2))
        return false;
    // Up to four bytes may lie within the tag.
    *element = tag[0] >> 16 ? (MatElement){tag[0] & UINT16_MAX, *at + TAG_BYTES / 2, tag[0] >> 16}
                            : (MatElement){tag[0], *at + TAG_BYTES, tag[1]};
    *at = round_up(element->start + element->length, TAG_BYTES);
    return element->start + element->length <= end;
}

// As a real number, which cannot overflow; or -1.
static double count_elements(const MatFile *mat, MatElement sizes) {
    double count = 1;
    uint32_t size = 0;
    for (int64_t at = 0; at < sizes.length; at += (int64_t)sizeof size) {
        if (!read_words(mat, sizes.start + at, &size, 1))
            return -1;
        count *= size;
    }
    return count;
}

// An array's element holds others: its flags, its sizes, its name, and then its numbers, or for a
// struct the names of the fields and their arrays. A sparse one has its rows and the starts of its
// columns before its numbers. Other classes are not read, so not checked.
static bool is_consistent(const MatFile *mat, MatElement array, int depth) {
    if (array.type != MAT_T_MATRIX || array.length == 0 || depth > MAX_NESTING)
        return true;
    int64_t at = array.start;
    int64_t end = array.start + array.length;
    MatElement part;
    uint32_t flags = 0;
    if (!next_element(mat, &at, end, &part) || !read_words(mat, part.start, &flags, 1))
        return false;
    uint32_t class = flags & UINT8_MAX;
    if (class != MAT_C_STRUCT && (class < MAT_C_SPARSE || class > MAT_C_UINT64))
        return true;
    double count = next_element(mat, &at, end, &part) ? count_elements(mat, part) : -1;
    if (count < 0 || !next_element(mat, &at, end, &part))
        return false;
    int parts = 0;
    for (; at < end; parts++) {
        if (!next_element(mat, &at, end, &part))
            return false;
        double size =
            part.type <= MAT_T_UINT64 ? (double)Mat_SizeOf((enum matio_types)part.type) : 0;
        if (class == MAT_C_STRUCT ? !is_consistent(mat, part, depth + 1)
                                  : class != MAT_C_SPARSE && (double)part.length != count * size)
            return false;
    }
    if (class == MAT_C_STRUCT)
        return parts == 2 || count < parts;
    return count == 0 || parts == (flags & MAT_F_COMPLEX ? 2 : 1) + (class == MAT_C_SPARSE ? 2 : 0);
}

// Leaves `variable` NULL at the end of the file.
static Status next_variable(MatFile *mat, Error *error) {
    Mat_VarFree(mat->variable);
    mat->variable = NULL;
    // These elements are not padded.
    int64_t at = mat->element.start + mat->element.length;
    if (at == mat->bytes)
        return STATUS_OK;
    if (!next_element(mat, &at, mat->bytes, &mat->element))
        return format_damaged(error, "it ends within a variable");
    if (!is_consistent(mat, mat->element, 0))
        return format_damaged(error, "a variable does not hold what its shape says");
    mat->variable = Mat_VarReadNextInfo(mat->library);
    return check(mat->variable != NULL, error);
}

static bool is_deflated(const MatFile *mat) {
    return mat->element.type == MAT_T_COMPRESSED;
}

static bool has_right_checksum(const MatFile *mat) {
    unsigned char in[16 * KIB];
    unsigned char out[32 * KIB];
    z_stream stream = {0};
    int code = inflateInit(&stream);
    for (int64_t done = 0; code == Z_OK;) {
        if (stream.avail_in == 0) {
            int64_t count = smaller(mat->element.length - done, sizeof in);
            if (!system_read_at(mat->descriptor, in, count, mat->element.start + done))
                break;
            stream.next_in = in;
            stream.avail_in = (uInt)count;
            done += count;
        }
        stream.next_out = out;
        stream.avail_out = sizeof out;
        code = inflate(&stream, Z_NO_FLUSH);
    }
    inflateEnd(&stream);
    return code == Z_STREAM_END;
}

static StoredType stored_type(const matvar_t *variable) {
    static const StoredKind kinds[] = {
        [MAT_C_DOUBLE] = STORED_REAL,  [MAT_C_SINGLE] = STORED_REAL,
        [MAT_C_INT8] = STORED_SIGNED,  [MAT_C_UINT8] = STORED_UNSIGNED,
        [MAT_C_INT16] = STORED_SIGNED, [MAT_C_UINT16] = STORED_UNSIGNED,
        [MAT_C_INT32] = STORED_SIGNED, [MAT_C_UINT32] = STORED_UNSIGNED,
        [MAT_C_INT64] = STORED_SIGNED, [MAT_C_UINT64] = STORED_UNSIGNED};
    size_t class = variable->class_type;
    if (class == MAT_C_SPARSE)
        class = variable->isLogical && !variable->isComplex ? MAT_C_UINT8 : MAT_C_DOUBLE;
    if (class >= COUNT_OF(kinds) || !kinds[class])
        return (StoredType){0};
    int size = (int)Mat_SizeOfClass((int)class);
    if (variable->isComplex)
        return kinds[class] == STORED_REAL ? (StoredType){STORED_COMPLEX, 2 * size}
                                           : (StoredType){0};
    return (StoredType){variable->isLogical && size == 1 ? STORED_BOOL : kinds[class], size};
}

static StoredArray describe(const MatFile *mat, const matvar_t *variable, const char *name) {
    StoredArray array = {name, .type = stored_type(variable), .is_by_columns = true,
                         .storage = is_deflated(mat) ? "compressed" : "contiguous"};
    for (int axis = 0; variable->dims && axis < variable->rank; axis++)
        stored_array_add_axis(&array, variable->dims[axis]);
    enum matio_classes class = variable->class_type;
    if (array.type.size == 0)
        array.refusal = class == MAT_C_CHAR     ? "holds MATLAB text, not numbers"
                        : class == MAT_C_CELL   ? "is a cell array of MATLAB, not a matrix"
                        : class == MAT_C_STRUCT ? "is a MATLAB struct, not a matrix"
                        : class == MAT_C_EMPTY  ? "is empty"
                        : variable->isComplex   ? "holds complex integers"
                                                : "is a MATLAB object, not a matrix";
    // MATLAB may store a double in one byte. A sparse matrix has a start for each column.
    int64_t most = mat->element.length * (is_deflated(mat) ? DEFLATE_MAX_RATIO : 1);
    if (class == MAT_C_SPARSE) {
        array.layout = LAYOUT_CSR;
        // Until the numbers are read, matio keeps MATLAB's nzmax there.
        array.listed_entries = array.most_entries = smaller((int64_t)variable->nbytes, most);
    }
    if (!array.refusal && (array.layout ? array.shape.rank != 2 || array.shape.sizes[0] > most
                                        : array.shape.rank < 2 || shape_count(&array.shape) > most))
        array.refusal = "is damaged: the file cannot hold its shape";
    return array;
}

// An array of structs is not entered.
static unsigned count_fields(matvar_t *variable) {
    if (variable->class_type != MAT_C_STRUCT || !variable->data || !variable->dims)
        return 0;
    for (int axis = 0; axis < variable->rank; axis++)
        if (variable->dims[axis] != 1)
            return 0;
    return Mat_VarGetNumberOfFields(variable);
}

static void add_arrays(Arena *arena, const MatFile *mat, matvar_t *variable, const char *name,
                       int depth, StoredFile *file) {
    StoredArray array = describe(mat, variable, name);
    unsigned count = depth < MAX_NESTING ? count_fields(variable) : 0;
    char *const *fields = count > 0 ? Mat_VarGetStructFieldnames(variable) : NULL;
    if (fields && fields[0])
        array.hint = arena_format(arena, "name a field, such as %s/%s", name, fields[0]);
    LIST_PUSH(arena, file->arrays, array);
    for (unsigned i = 0; fields && i < count; i++) {
        matvar_t *field = Mat_VarGetStructFieldByIndex(variable, i, 0);
        if (field && fields[i])
            add_arrays(arena, mat, field, arena_format(arena, "%s/%s", name, fields[i]), depth + 1,
                       file);
    }
}

static Status scan(Arena *arena, StoredFile *file, const char *wanted, Error *error) {
    (void)wanted;
    MatFile *mat = arena_defer(file->scratch, sizeof *mat, close_mat);
    TRY(open_mat(mat, file->path, error));
    do {
        TRY(next_variable(mat, error));
        // The one without a name is MATLAB's own, for the objects in the file.
        if (mat->variable && mat->variable->name && mat->variable->name[0])
            add_arrays(arena, mat, mat->variable, arena_format(arena, "/%s", mat->variable->name),
                       0, file);
    } while (mat->variable);
    return STATUS_OK;
}

// Takes "/NAME" from the start of a path.
static Label take_name(const char **path) {
    int length = (int)strcspn(*path + 1, "/");
    Label name = label_format("%.*s", length, *path + 1);
    *path += length + 1;
    return name;
}

static void copy_elements(const matvar_t *variable, const StoredRead *read) {
    if (!variable->isComplex) {
        memcpy(read->elements, variable->data, (size_t)stored_read_bytes(read));
        return;
    }
    const mat_complex_split_t *parts = variable->data;
    int64_t half = read->element_bytes / 2;
    char *to = read->elements;
    for (int64_t at = 0; at < stored_read_bytes(read) / 2; at += half) {
        memcpy(to + 2 * at, (const char *)parts->Re + at, (size_t)half);
        memcpy(to + 2 * at + half, (const char *)parts->Im + at, (size_t)half);
    }
}

// Reads the variable that holds the array, and finds that within it.
static Status load(MatFile *mat, const StoredRead *read, bool is_sparse, const matvar_t **found,
                   Error *error) {
    TRY(open_mat(mat, read->path, error));
    const char *rest = read->name;
    Label name = take_name(&rest);
    do {
        TRY(next_variable(mat, error));
        if (!mat->variable)
            return format_changed(error);
    } while (!mat->variable->name || strcmp(mat->variable->name, name.chars) != 0);
    if (is_deflated(mat) && !has_right_checksum(mat))
        return format_damaged(error, "a variable has the wrong checksum");
    TRY(check(Mat_VarReadDataAll(mat->library, mat->variable) == 0, error));
    matvar_t *variable = mat->variable;
    while (variable && *rest)
        variable = Mat_VarGetStructFieldByName(variable, take_name(&rest).chars, 0);
    StoredArray array = variable ? describe(mat, variable, read->name) : (StoredArray){0};
    if (!variable || array.refusal || array.type.size != read->element_bytes ||
        !shape_equal(&array.shape, &read->box.shape) || (array.layout != LAYOUT_DENSE) != is_sparse)
        return format_changed(error);
    *found = variable;
    return check(variable->data != NULL, error);
}

static Status read_variable(const StoredRead *read, Error *error) {
    __attribute__((cleanup(close_mat))) MatFile mat = {.descriptor = -1};
    const matvar_t *variable = NULL;
    TRY(load(&mat, read, false, &variable, error));
    int64_t held = (int64_t)variable->nbytes * (variable->isComplex ? 2 : 1);
    TRY(check(held == stored_read_bytes(read), error));
    copy_elements(variable, read);
    return STATUS_OK;
}

// matio leaves the numbers of a sparse matrix in the type in which they are stored.
static double number_at(const void *numbers, enum matio_types type, int64_t index) {
    switch (type) {
    case MAT_T_INT8:
        return ((const int8_t *)numbers)[index];
    case MAT_T_INT16:
        return ((const int16_t *)numbers)[index];
    case MAT_T_UINT16:
        return ((const uint16_t *)numbers)[index];
    case MAT_T_INT32:
        return ((const int32_t *)numbers)[index];
    case MAT_T_UINT32:
        return ((const uint32_t *)numbers)[index];
    case MAT_T_INT64:
        return (double)((const int64_t *)numbers)[index];
    case MAT_T_UINT64:
        return (double)((const uint64_t *)numbers)[index];
    case MAT_T_SINGLE:
        return ((const float *)numbers)[index];
    case MAT_T_DOUBLE:
        return ((const double *)numbers)[index];
    default:
        return ((const uint8_t *)numbers)[index];
    }
}

static void copy_values(const matvar_t *variable, int64_t element_bytes, SparseEntries *entries) {
    const void *numbers = ((const mat_sparse_t *)variable->data)->data;
    const mat_complex_split_t *parts = numbers;
    double *reals = entries->values;
    for (int64_t i = 0; i < entries->count; i++)
        if (variable->isComplex) {
            reals[2 * i] = number_at(parts->Re, variable->data_type, i);
            reals[2 * i + 1] = number_at(parts->Im, variable->data_type, i);
        } else if (element_bytes == 1) {
            ((bool *)entries->values)[i] = number_at(numbers, variable->data_type, i) != 0;
        } else {
            reals[i] = number_at(numbers, variable->data_type, i);
        }
}

static Status read_entries(const StoredRead *read, SparseEntries *entries, Error *error) {
    __attribute__((cleanup(close_mat))) MatFile mat = {.descriptor = -1};
    const matvar_t *variable = NULL;
    TRY(load(&mat, read, true, &variable, error));
    const mat_sparse_t *sparse = variable->data;
    if (!sparse->jc || sparse->njc != entries->line_count + 1)
        return format_damaged(error, "a sparse matrix does not have a start for each column");
    entries->count = sparse->ir && sparse->data ? smaller(sparse->nir, sparse->ndata) : 0;
    entries->starts = sparse_allocate(sparse->njc, sizeof *entries->starts);
    entries->indices = sparse_allocate(entries->count, sizeof *entries->indices);
    entries->values = sparse_allocate(entries->count, read->element_bytes);
    if (!entries->starts || !entries->indices || !entries->values)
        return error_out_of_memory(error);
    for (int64_t column = 0; column <= entries->line_count; column++)
        entries->starts[column] = sparse->jc[column];
    for (int64_t i = 0; i < entries->count; i++)
        entries->indices[i] = (int32_t)sparse->ir[i];
    copy_values(variable, read->element_bytes, entries);
    return STATUS_OK;
}

const FormatReader lapipe_format_reader = {LAPIPE_VERSION, scan, read_variable,
                                           .read_entries = read_entries};
