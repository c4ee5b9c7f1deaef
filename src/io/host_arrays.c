#include "io/host_arrays.h"

#include "base/numbers.h"

// Text is held whole, and a damaged header may claim any size.
#define TEXT_MAX_BYTES (4 * GIB)

static void close_handles(void *handles) {
    hdf5_close_all(handles);
}

Handles *hdf5_handles_in(Arena *arena) {
    return arena_defer(arena, sizeof(Handles), close_handles);
}

static bool read_shape(hid_t space, Shape *shape) {
    hsize_t sizes[H5S_MAX_RANK];
    int rank = H5Sget_simple_extent_dims(space, sizes, NULL);
    if (rank < 0 || rank > SHAPE_MAX_USER_RANK || H5Sget_simple_extent_type(space) == H5S_NULL)
        return false;
    *shape = (Shape){rank};
    for (int axis = 0; axis < rank; axis++)
        shape->sizes[axis] = sizes[axis] > SHAPE_MAX_ELEMENTS ? INT64_MAX : (int64_t)sizes[axis];
    return shape_is_countable(shape);
}

// What the library has allocated.
typedef struct Strings {
    char **items;
    int64_t count;
} Strings;

static void free_strings(void *object) {
    const Strings *strings = object;
    for (int64_t i = 0; i < strings->count; i++)
        H5free_memory(strings->items[i]);
}

// From an attribute or a dataset whose strings have variable lengths.
static bool read_strings(Arena *arena, Arena *scratch, hid_t holder, hid_t type, HostArray *array) {
    int64_t count = shape_count(&array->shape);
    char **items = ARENA_NEW(scratch, char *, count);
    Strings *strings = arena_defer(scratch, sizeof *strings, free_strings);
    if (count > 0 && !hdf5_read_whole(holder, type, count, (void *)items))
        return false;
    *strings = (Strings){items, count};
    array->texts = ARENA_NEW(arena, const char *, count);
    for (int64_t i = 0; i < count; i++)
        array->texts[i] = arena_format(arena, "%s", items[i] ? items[i] : "");
    return true;
}

// Whether its elements are all there is to them, with nothing that points elsewhere in the file.
static bool is_self_contained(hid_t type) {
    H5T_class_t class = H5Tget_class(type);
    bool is_contained =
        class != H5T_VLEN && class != H5T_REFERENCE && H5Tis_variable_str(type) <= 0;
    int parts = class == H5T_COMPOUND ? H5Tget_nmembers(type) : class == H5T_ARRAY;
    for (int i = 0; is_contained && i < parts; i++) {
        SCOPED_HANDLES Handles handles = {0};
        is_contained = is_self_contained(
            hdf5_keep(&handles, class == H5T_ARRAY ? H5Tget_super(type)
                                                   : H5Tget_member_type(type, (unsigned)i)));
    }
    return is_contained;
}

static bool read_as_stored(Arena *arena, hid_t attribute, hid_t type, HostArray *value) {
    size_t length = 0;
    if (H5Tencode(type, NULL, &length) < 0)
        return false;
    int64_t count = shape_count(&value->shape);
    void *encoded = arena_allocate(arena, length, 1);
    void *elements = arena_allocate(arena, (size_t)count, (size_t)value->encoded_size);
    value->encoded_type = encoded;
    value->elements = elements;
    return H5Tencode(type, encoded, &length) >= 0 &&
           (count == 0 || hdf5_read_whole(attribute, type, count, elements));
}

// Gives one string, or plain numbers, the form that they have from other formats, so that the
// attributes of different files compare by value.
static void recognise(Arena *arena, hid_t type, HostArray *value) {
    SCOPED_HANDLES Handles handles = {0};
    H5T_class_t class = H5Tget_class(type);
    if (class == H5T_STRING && value->shape.rank == 0 && H5Tget_strpad(type) != H5T_STR_SPACEPAD) {
        const char *chars = value->elements;
        size_t length = (size_t)value->encoded_size;
        while (length > 0 && chars[length - 1] == '\0')
            length--;
        if (!memchr(chars, '\0', length))
            *value = host_array_chars(arena, arena_substring(arena, chars, length));
    } else if (class == H5T_INTEGER || class == H5T_FLOAT) {
        for (DType dtype = 0; dtype < DTYPE_END; dtype++)
            if (dtype != DTYPE_COUNT && dtype_size(dtype) == value->encoded_size &&
                H5Tequal(type, hdf5_element_type(&handles, dtype)) > 0)
                value->dtype = dtype;
    }
}

static bool read_attribute(Arena *arena, Arena *scratch, hid_t object, const char *name,
                           Attributes *attributes) {
    Handles *handles = hdf5_handles_in(scratch);
    Hdf5Attribute stored = hdf5_open_attribute(handles, object, name);
    hid_t space = hdf5_keep(handles, H5Aget_space(stored.id));
    // A copy, since the type may be a named one of the file.
    hid_t type = hdf5_keep(handles, H5Tcopy(stored.type));
    if (stored.count < 0 || space < 0 || type < 0)
        return false;
    HostArray value = {.encoded_size = (int64_t)H5Tget_size(type)};
    bool is_variable = H5Tis_variable_str(type) > 0;
    bool has_shape = read_shape(space, &value.shape);
    // This is how netCDF stores empty text.
    if (!has_shape && H5Tget_class(type) == H5T_STRING)
        value = host_array_chars(arena, "");
    else if (!has_shape || stored.count > ATTRIBUTE_MAX_BYTES / larger(value.encoded_size, 1) ||
             (!is_variable && !is_self_contained(type)))
        return true;
    else if (!(is_variable ? read_strings(arena, scratch, stored.id, type, &value)
                           : read_as_stored(arena, stored.id, type, &value)))
        return false;
    if (value.encoded_type)
        recognise(arena, type, &value);
    if (host_array_header_bytes(&value) <= ATTRIBUTE_MAX_BYTES)
        LIST_PUSH(arena, *attributes, ((Attribute){arena_format(arena, "%s", name), value}));
    return true;
}

// The arena may not be used within the library.
static herr_t note_name(hid_t object, const char *name, const H5A_info_t *info, void *names) {
    (void)object;
    (void)info;
    text_append(names, "%s%c", name, '\0');
    return 0;
}

bool host_array_list_attributes(Arena *arena, hid_t object, Names *names) {
    Text *text = text_in_arena(arena);
    bool listed = H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_INC, NULL, note_name, text) >= 0;
    *names = text_entries(arena, text);
    return listed;
}

bool host_array_read_attributes(Arena *arena, hid_t object, bool (*is_left_out)(const char *name),
                                Attributes *attributes) {
    Arena *scratch = arena_nested(arena);
    Names names;
    bool read =
        host_array_list_attributes(scratch, object, &names) &&
        LIST_ALL(name, names,
                 is_left_out(*name) || read_attribute(arena, scratch, object, *name, attributes));
    arena_release(scratch);
    return read;
}

// `*width` is the number of bytes in each string, or 0 if they have variable lengths.
static bool describe_text(hid_t dataset, hid_t type, Shape *shape, int64_t *width) {
    SCOPED_HANDLES Handles handles = {0};
    if (H5Tget_class(type) != H5T_STRING ||
        !read_shape(hdf5_keep(&handles, H5Dget_space(dataset)), shape))
        return false;
    *width = H5Tis_variable_str(type) > 0 ? 0 : (int64_t)H5Tget_size(type);
    if (*width == 1 && shape->rank > 0 && shape->sizes[shape->rank - 1] > 0 &&
        (hdf5_has_attribute(dataset, "DIMENSION_LIST") ||
         hdf5_has_attribute(dataset, "_Netcdf4Coordinates")))
        *width = shape->sizes[--shape->rank];
    return shape_count(shape) <= TEXT_MAX_BYTES / (*width + (int64_t)sizeof(char *));
}

bool host_array_text_shape(hid_t dataset, Shape *shape) {
    SCOPED_HANDLES Handles handles = {0};
    return describe_text(dataset, hdf5_keep(&handles, H5Dget_type(dataset)), shape, &(int64_t){0});
}

static bool read_padded(Arena *arena, Arena *scratch, hid_t dataset, hid_t type, int64_t width,
                        HostArray *text) {
    int64_t count = shape_count(&text->shape);
    char *padded = arena_allocate(scratch, (size_t)count, (size_t)width);
    if (count > 0 && !hdf5_read_whole(dataset, type, count, padded))
        return false;
    bool has_spaces = H5Tget_strpad(type) == H5T_STR_SPACEPAD;
    text->texts = ARENA_NEW(arena, const char *, count);
    for (int64_t i = 0; i < count; i++, padded += width) {
        size_t length = strnlen(padded, (size_t)width);
        while (has_spaces && length > 0 && padded[length - 1] == ' ')
            length--;
        text->texts[i] = arena_substring(arena, padded, length);
    }
    return true;
}

bool host_array_read_text(Arena *arena, hid_t dataset, HostArray *text) {
    Arena *scratch = arena_nested(arena);
    Handles *handles = hdf5_handles_in(scratch);
    hid_t type = hdf5_keep(handles, H5Dget_type(dataset));
    int64_t width = 0;
    *text = (HostArray){0};
    bool read = describe_text(dataset, type, &text->shape, &width) &&
                (width == 0 ? read_strings(arena, scratch, dataset, type, text)
                            : read_padded(arena, scratch, dataset, type, width, text));
    arena_release(scratch);
    return read;
}

static hid_t type_of(Handles *handles, const HostArray *array) {
    if (array->is_chars) {
        hid_t type = hdf5_keep(handles, H5Tcopy(H5T_C_S1));
        bool made = H5Tset_size(type, (size_t)larger(host_array_header_bytes(array), 1)) >= 0 &&
                    H5Tset_strpad(type, H5T_STR_NULLPAD) >= 0 &&
                    H5Tset_cset(type, H5T_CSET_UTF8) >= 0;
        return made ? type : H5I_INVALID_HID;
    }
    return array->texts          ? hdf5_string_type(handles)
           : array->encoded_type ? hdf5_keep(handles, H5Tdecode(array->encoded_type))
                                 : hdf5_element_type(handles, array->dtype);
}

static const void *contents_of(const HostArray *array) {
    return array->is_chars ? array->texts[0]
           : array->texts  ? (const void *)array->texts
                           : array->elements;
}

bool host_array_write_attribute(hid_t object, const char *name, const HostArray *value) {
    Handles handles = {0};
    bool written = hdf5_write_array_attribute(object, name, type_of(&handles, value), value->shape,
                                              contents_of(value));
    return hdf5_close_all(&handles) && written;
}

hid_t host_array_write_dataset(Handles *handles, hid_t file, const char *path,
                               const HostArray *array) {
    return hdf5_write_dataset(handles, file, path, type_of(handles, array), array->shape,
                              contents_of(array));
}
