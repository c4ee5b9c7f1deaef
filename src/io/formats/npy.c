// After the magic, a version and a length, the header is a dictionary in Python's syntax:
//   {'descr': '<f8', 'fortran_order': False, 'shape': (3, 4), }
#include "io/formats/npy.h"

#include "base/numbers.h"
#include "base/system.h"

#include <ctype.h>
#include <fcntl.h>

enum { KEY_DESCR = 1, KEY_ORDER = 2, KEY_SHAPE = 4, ALL_KEYS = 7 };

static bool take(const char **at, const char *token) {
    *at += strspn(*at, " \t\n");
    bool is_there = starts_with(*at, token);
    *at += is_there ? strlen(token) : 0;
    return is_there;
}

static bool take_string(const char **at, Label *string) {
    if (!take(at, "'") && !take(at, "\""))
        return false;
    const char *end = strchr(*at, (*at)[-1]);
    if (!end)
        return false;
    *string = label_format("%.*s", (int)(end - *at), *at);
    *at = end + 1;
    return true;
}

static void refuse_type(StoredArray *array, const char *kind) {
    static const struct {
        const char *kinds, *refusal, *hint;
    } others[] = {
        {"SUa", "holds text, not numbers"},
        {"O", "holds pickled Python objects, not numbers", "save x.astype(float)"},
        {"V[", "holds records, not numbers", "save each field as an array of its own"},
        {"Mm", "holds times, not numbers", "save x.astype('int64')"},
        {"fc", "is in extended precision, whose layout depends on the machine that wrote it",
         "save x.astype(float), or x.astype(complex)"},
    };
    array->refusal = "holds a type that lapipe does not know";
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        if (*kind && strchr(others[i].kinds, *kind)) {
            array->refusal = others[i].refusal;
            array->hint = others[i].hint;
        }
    }
}

static void set_type(StoredArray *array, const char *descr) {
    static const char *const numbers[] = {"b1", "i1", "i2", "i4", "i8", "u1",  "u2", "u4",
                                          "u8", "f2", "f4", "f8", "c8", "c16", NULL};
    char other_order = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '>' : '<';
    const char *kind = descr + (descr[0] && strchr("<>|=", descr[0]));
    if (word_index(numbers, kind) < 0)
        refuse_type(array, kind);
    else
        array->type = (StoredType){(StoredKind)kind[0], (int)strtol(kind + 1, NULL, 10),
                                   descr[0] == other_order};
}

static bool take_shape(const char **at, StoredArray *array) {
    if (!take(at, "("))
        return false;
    while (!take(at, ")")) {
        if (!isdigit((unsigned char)**at))
            return false;
        char *end = NULL;
        stored_array_add_axis(array, strtoull(*at, &end, 10));
        *at = end + (*end == 'L'); // Python 2
        if (!take(at, ","))
            return take(at, ")");
    }
    return true;
}

// Gives the key that it has read, or 0.
static int take_entry(const char **at, StoredArray *array, bool *is_fortran) {
    Label word;
    if (!take_string(at, &word) || !take(at, ":"))
        return 0;
    if (strcmp(word.chars, "shape") == 0)
        return take_shape(at, array) ? KEY_SHAPE : 0;
    if (strcmp(word.chars, "fortran_order") == 0) {
        *is_fortran = take(at, "True");
        return *is_fortran || take(at, "False") ? KEY_ORDER : 0;
    }
    if (strcmp(word.chars, "descr") != 0)
        return 0;
    if (take(at, "["))
        word = label_format("[");
    else if (!take_string(at, &word))
        return 0;
    set_type(array, word.chars);
    return KEY_DESCR;
}

// It stops at a refusal.
static bool take_dictionary(const char **at, StoredArray *array) {
    int keys = 0;
    bool is_fortran = false;
    if (!take(at, "{"))
        return false;
    while (keys != ALL_KEYS && !array->refusal) {
        int key = take_entry(at, array, &is_fortran);
        if (!key || (keys & key))
            return false;
        keys |= key;
        take(at, ",");
    }
    array->is_by_columns = is_fortran && array->shape.rank > 1;
    if (array->is_by_columns)
        array->shape = shape_reversed(&array->shape);
    return array->refusal || take(at, "}");
}

Status npy_parse(const char *start, int64_t bytes, StoredArray *array, Error *error) {
    enum { VERSION_AT = 6, LENGTH_AT = 8, SHORTEST = 12 };
    if (bytes < SHORTEST || !starts_with(start, NPY_MAGIC))
        return format_damaged(error, "it has no header");
    int version = (unsigned char)start[VERSION_AT];
    if (version < 1 || version > 3)
        return error_set(error, STATUS_INVALID, "version %d of .npy is unknown", version);
    int text_at = version == 1 ? LENGTH_AT + 2 : LENGTH_AT + 4;
    int64_t length = 0;
    for (int i = text_at - 1; i >= LENGTH_AT; i--)
        length = length << 8 | (unsigned char)start[i];
    array->raw_offset = text_at + length;
    const char *at = start + text_at;
    if (array->raw_offset > bytes || !take_dictionary(&at, array))
        return format_damaged(error, "its header cannot be read");
    if (array->refusal)
        return STATUS_OK;
    // A wrong length would shift all the elements.
    const char *end = start + smaller(array->raw_offset, NPY_HEADER_BYTES);
    if (at >= end || at + strspn(at, " ") != end - 1 || end[-1] != '\n')
        return format_damaged(error, "its header has the wrong length");
    int64_t left = bytes - array->raw_offset - shape_count(&array->shape) * array->type.size;
    if (left != 0)
        return format_damaged(error, left < 0 ? "it is too short for its shape"
                                              : "it is too long for its shape, or holds several "
                                                "arrays");
    return STATUS_OK;
}

static Status scan(Arena *arena, StoredFile *file, const char *wanted, Error *error) {
    (void)wanted;
    char start[NPY_HEADER_BYTES + 1] = {0};
    SCOPED_DESCRIPTOR int descriptor = open(file->path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0 ||
        !system_read_at(descriptor, start, smaller(file->bytes, NPY_HEADER_BYTES), 0)) {
        error_take_errno(error);
        return STATUS_INVALID;
    }
    StoredArray array = {"/", .storage = "contiguous"};
    TRY(npy_parse(start, file->bytes, &array, error));
    system_close(&descriptor);
    descriptor = -1;
    LIST_PUSH(arena, file->arrays, array);
    return STATUS_OK;
}

const FormatReader npy_reader = {LAPIPE_VERSION, scan, .is_thread_safe = true};
