// Classic netCDF (CDF-1, CDF-2 and CDF-5), through the netCDF library.
#include "base/numbers.h"
#include "base/system.h"
#include "io/formats/format.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netcdf.h>
#include <netcdf_mem.h>
#include <sys/mman.h>

// The library reads zeros past the end of a file, and does not tell where a variable lies. So
// headers are read from a map of the file with a margin after it, past which a read fails. A value
// that depends on what the margin holds is not in the file.
#define MARGIN_BYTES (64 * KIB)

typedef struct NetcdfFile {
    int id;
    bool is_open;
    char *map;
    size_t bytes; // without the margin
} NetcdfFile;

static void close_netcdf(void *context) {
    const NetcdfFile *file = context;
    if (file->is_open)
        nc_close(file->id);
    if (file->map)
        munmap(file->map, file->bytes + MARGIN_BYTES);
}

// A positive code is an errno, and EPERM is for a read past the margin.
static Status check(int code, Error *error) {
    if (code == NC_NOERR)
        return STATUS_OK;
    if (code > 0 && code != EPERM && code != EINVAL)
        return error_set(error, STATUS_INVALID, "%s", nc_strerror(code));
    return format_damaged(error,
                          code == EPERM ? "it is too short for its header" : nc_strerror(code));
}

static Status open_mapped(NetcdfFile *file, const char *path, Error *error) {
    SCOPED_DESCRIPTOR int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    size_t all = file->bytes + MARGIN_BYTES;
    void *map = descriptor < 0 ? MAP_FAILED
                               : mmap(NULL, all, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (map == MAP_FAILED)
        return check(errno, error);
    file->map = map;
    // The last bytes are copied, so that only they and the margin need to be writable.
    size_t mapped = file->bytes / MARGIN_BYTES * MARGIN_BYTES;
    if ((mapped > 0 &&
         mmap(map, mapped, PROT_READ, MAP_PRIVATE | MAP_FIXED, descriptor, 0) == MAP_FAILED) ||
        mprotect(file->map + mapped, all - mapped, PROT_READ | PROT_WRITE) != 0 ||
        !system_read_at(descriptor, file->map + mapped, (int64_t)(file->bytes - mapped),
                        (int64_t)mapped))
        return check(errno, error);
    memset(file->map + file->bytes, UCHAR_MAX, MARGIN_BYTES);
    TRY(check(nc_open_mem("input", NC_NOWRITE, all, map, &file->id), error));
    file->is_open = true;
    return STATUS_OK;
}

static StoredType stored_type(nc_type type) {
    static const StoredType types[] = {
        [NC_BYTE] = {STORED_SIGNED, 1},    [NC_SHORT] = {STORED_SIGNED, 2},
        [NC_INT] = {STORED_SIGNED, 4},     [NC_INT64] = {STORED_SIGNED, 8},
        [NC_UBYTE] = {STORED_UNSIGNED, 1}, [NC_USHORT] = {STORED_UNSIGNED, 2},
        [NC_UINT] = {STORED_UNSIGNED, 4},  [NC_UINT64] = {STORED_UNSIGNED, 8},
        [NC_FLOAT] = {STORED_REAL, 4},     [NC_DOUBLE] = {STORED_REAL, 8},
        [NC_CHAR] = {STORED_TEXT, 1}};
    return (size_t)type < COUNT_OF(types) ? types[type] : (StoredType){0};
}

static Status read_attributes(Arena *arena, const NetcdfFile *file, int variable, char *name,
                              StoredAttributes *attributes, Error *error) {
    int count = 0;
    TRY(check(nc_inq_varnatts(file->id, variable, &count), error));
    for (int i = 0; i < count; i++) {
        nc_type type = NC_NAT;
        size_t length = 0;
        TRY(check(nc_inq_attname(file->id, variable, i, name), error));
        TRY(check(nc_inq_att(file->id, variable, name, &type, &length), error));
        StoredType stored = stored_type(type);
        if (length > file->bytes || stored.size == 0)
            return format_damaged(error, "an attribute cannot be read");
        void *elements = arena_allocate(arena, length + 1, (size_t)stored.size);
        TRY(check(nc_get_att(file->id, variable, name, elements), error));
        StoredAttribute attribute = {arena_format(arena, "%s", name), stored, (int64_t)length,
                                     elements};
        LIST_PUSH(arena, *attributes, attribute);
    }
    return STATUS_OK;
}

static Status describe(int id, int variable, StoredArray *array, Error *error) {
    nc_type type = NC_NAT;
    int rank = 0;
    int dimensions[NC_MAX_VAR_DIMS];
    TRY(check(nc_inq_var(id, variable, NULL, &type, &rank, NULL, NULL), error));
    array->type = stored_type(type);
    if (rank > NC_MAX_VAR_DIMS || array->type.size == 0)
        return format_damaged(error, "a variable cannot be read");
    TRY(check(nc_inq_vardimid(id, variable, dimensions), error));
    for (int axis = 0; axis < rank; axis++) {
        size_t length = 0;
        TRY(check(nc_inq_dimlen(id, dimensions[axis], &length), error));
        stored_array_add_axis(array, length);
    }
    return STATUS_OK;
}

static Status check_is_whole(const NetcdfFile *file, int variable, const StoredArray *array,
                             Error *error) {
    if (array->refusal || shape_count(&array->shape) == 0)
        return STATUS_OK;
    size_t last[SHAPE_MAX_RANK] = {0};
    for (int axis = 0; axis < array->shape.rank; axis++)
        last[axis] = (size_t)array->shape.sizes[axis] - 1;
    uint64_t values[2] = {0};
    bool fits = shape_count(&array->shape) * array->type.size <= (int64_t)file->bytes;
    for (int i = 0; fits && i < 2; i++) {
        memset(file->map + file->bytes, i * UCHAR_MAX, MARGIN_BYTES);
        fits = nc_get_var1(file->id, variable, last, &values[i]) == NC_NOERR;
    }
    if (fits && values[0] == values[1])
        return STATUS_OK;
    return format_damaged(error, label_format("it ends within %s", array->name).chars);
}

static Status scan(Arena *arena, StoredFile *file, const char *wanted, Error *error) {
    NetcdfFile *netcdf = arena_defer(file->scratch, sizeof *netcdf, close_netcdf);
    netcdf->bytes = (size_t)file->bytes;
    int count = 0;
    TRY(open_mapped(netcdf, file->path, error));
    TRY(check(nc_inq_nvars(netcdf->id, &count), error));
    // The library copies all of a name, even if damage has made it longer than its own limit.
    char *name = arena_allocate(arena, (size_t)smaller(file->bytes, MIB) + MARGIN_BYTES, 1);
    for (int variable = 0; variable < count; variable++) {
        TRY(check(nc_inq_varname(netcdf->id, variable, name), error));
        StoredArray array = {arena_format(arena, "/%s", name), .storage = "classic netCDF"};
        TRY(describe(netcdf->id, variable, &array, error));
        TRY(check_is_whole(netcdf, variable, &array, error));
        if (array.type.kind == STORED_TEXT)
            array.refusal = "holds text, not numbers";
        if (strcmp(array.name, wanted) == 0)
            TRY(read_attributes(arena, netcdf, variable, name, &array.attributes, error));
        LIST_PUSH(arena, file->arrays, array);
    }
    return read_attributes(arena, netcdf, NC_GLOBAL, name, &file->attributes, error);
}

static Status read_box(const StoredRead *read, Error *error) {
    __attribute__((cleanup(close_netcdf))) NetcdfFile file = {0};
    // The library would take some relative paths for addresses on a network.
    char absolute[PATH_MAX];
    if (!realpath(read->path, absolute))
        return check(errno, error);
    size_t buffer_bytes = 256 * KIB;
    TRY(check(nc__open(absolute, NC_NOWRITE, &buffer_bytes, &file.id), error));
    file.is_open = true;
    int variable = 0;
    StoredArray array = {0};
    TRY(check(nc_inq_varid(file.id, read->name + 1, &variable), error));
    TRY(describe(file.id, variable, &array, error));
    const Box *box = &read->box;
    if (array.refusal || array.type.size != read->element_bytes ||
        (array.shape.rank > 0 && !shape_equal(&array.shape, &box->whole)))
        return format_changed(error);
    size_t start[SHAPE_MAX_RANK];
    size_t count[SHAPE_MAX_RANK];
    ptrdiff_t stride[SHAPE_MAX_RANK];
    for (int axis = 0; axis < box->shape.rank; axis++) {
        start[axis] = (size_t)box->corner[axis];
        count[axis] = (size_t)box->shape.sizes[axis];
        stride[axis] = count[axis] > 1 ? box->step[axis] : 1;
    }
    return check(nc_get_vars(file.id, variable, start, count, stride, read->elements), error);
}

const FormatReader lapipe_format_reader = {LAPIPE_VERSION, scan, read_box, .reads_boxes = true};
