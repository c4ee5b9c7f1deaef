#include "io/output/record.h"

#include "base/hash.h"
#include "base/numbers.h"
#include "io/host_arrays.h"
#include "io/output/record_layout.h"

#include <inttypes.h>

// A digest of every link, attribute name, shape and type in the file, which tells a later run that
// the file holds nothing but what lapipe wrote. Its definition is part of the result format, in
// which a digest that leaves out the types is valid too.
#define INVENTORY_ATTRIBUTE "inventory"

typedef struct StructureDigest {
    bool has_types;
    uint64_t digest;
} StructureDigest;

static herr_t digest_attribute(hid_t object, const char *name, const H5A_info_t *info,
                               void *context) {
    (void)object;
    (void)info;
    uint64_t *digest = context;
    *digest = hash_string(*digest, name);
    return 0;
}

static bool digest_shape(Handles *handles, hid_t dataset, uint64_t *digest) {
    hsize_t sizes[H5S_MAX_RANK];
    int rank = H5Sget_simple_extent_dims(hdf5_keep(handles, H5Dget_space(dataset)), sizes, NULL);
    for (int axis = 0; axis < rank; axis++) {
        Label size = label_format("%llu", (unsigned long long)sizes[axis]);
        *digest = hash_string(*digest, size.chars);
    }
    return rank >= 0;
}

static bool digest_type(Handles *handles, hid_t dataset, uint64_t *digest) {
    hid_t type = hdf5_keep(handles, H5Dget_type(dataset));
    if (type < 0)
        return false;
    // The size of a type with strings in it depends on the library.
    H5T_class_t class = H5Tget_class(type);
    Label kind = label_format("%d %zu", (int)class,
                              class == H5T_INTEGER || class == H5T_FLOAT ? H5Tget_size(type) : 0);
    *digest = hash_string(*digest, kind.chars);
    return true;
}

// lapipe writes no comments, so one that is there was added later.
static bool digest_comment(hid_t object, uint64_t *digest) {
    ssize_t length = H5Oget_comment(object, NULL, 0);
    if (length > 0)
        *digest = hash_string(*digest, "comment");
    return length >= 0;
}

static herr_t digest_link(hid_t root, const char *name, const H5L_info_t *info, void *context) {
    StructureDigest *structure = context;
    uint64_t *digest = &structure->digest;
    *digest = hash_string(*digest, name);
    if (info && info->type != H5L_TYPE_HARD)
        return 0;
    SCOPED_HANDLES Handles handles = {0};
    hid_t object = hdf5_open_object(&handles, root, name);
    bool read =
        object >= 0 && digest_comment(object, digest) &&
        H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_INC, NULL, digest_attribute, digest) >= 0 &&
        (H5Iget_type(object) != H5I_DATASET ||
         (digest_shape(&handles, object, digest) &&
          (!structure->has_types || digest_type(&handles, object, digest))));
    return read ? 0 : -1;
}

// Empty on failure.
static Label digest_structure(hid_t file, bool has_types) {
    StructureDigest structure = {has_types, HASH_START};
    Label label = {0};
    if (digest_link(file, ".", NULL, &structure) >= 0 &&
        H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, digest_link, &structure) >= 0)
        label_append(&label, "%016" PRIx64, structure.digest);
    return label;
}

static bool write_structure_digest(Handles *handles, hid_t file, hid_t group) {
    // The attribute is in the digest too, so it must exist first.
    hid_t type = hdf5_string_type(handles);
    if (!hdf5_write_text_attribute(group, INVENTORY_ATTRIBUTE, ""))
        return false;
    Label inventory = digest_structure(file, true);
    hid_t attribute = hdf5_keep(handles, H5Aopen(group, INVENTORY_ATTRIBUTE, H5P_DEFAULT));
    const char *text = inventory.chars;
    return text[0] && H5Awrite(attribute, type, (const void *)&text) >= 0;
}

#define ATTRIBUTE(member, ...)                                                                     \
    { #member, offsetof(Record, member), __VA_ARGS__ }

const RecordAttribute record_attributes[] = {
    ATTRIBUTE(version, ATTRIBUTE_TEXT),
    ATTRIBUTE(status, ATTRIBUTE_TEXT),
    ATTRIBUTE(name, ATTRIBUTE_TEXT),
    ATTRIBUTE(backend, ATTRIBUTE_TEXT),
    ATTRIBUTE(devices, ATTRIBUTE_TEXT),
    ATTRIBUTE(device_model, ATTRIBUTE_TEXT),
    ATTRIBUTE(command, ATTRIBUTE_TEXT),
    ATTRIBUTE(host, ATTRIBUTE_TEXT),
    ATTRIBUTE(started, ATTRIBUTE_TEXT),
    ATTRIBUTE(params, ATTRIBUTE_TEXT),
    ATTRIBUTE(inputs, ATTRIBUTE_TEXT),
    ATTRIBUTE(libraries, ATTRIBUTE_TEXT),
    ATTRIBUTE(slurm_job, ATTRIBUTE_TEXT),
    ATTRIBUTE(job_file, ATTRIBUTE_TEXT),
    ATTRIBUTE(job_file_relative, ATTRIBUTE_TEXT),
    ATTRIBUTE(checksum, ATTRIBUTE_TEXT),
    ATTRIBUTE(format, ATTRIBUTE_INTEGER),
    ATTRIBUTE(graph_launches, ATTRIBUTE_INTEGER),
    ATTRIBUTE(graph_instantiations, ATTRIBUTE_INTEGER),
    ATTRIBUTE(repeats, ATTRIBUTE_INTEGER),
    ATTRIBUTE(earlier_runs, ATTRIBUTE_INTEGER),
    ATTRIBUTE(total_seconds, ATTRIBUTE_REAL),
    ATTRIBUTE(compute_seconds, ATTRIBUTE_REAL),
    ATTRIBUTE(read_seconds, ATTRIBUTE_REAL),
    ATTRIBUTE(transfer_seconds, ATTRIBUTE_REAL),
    ATTRIBUTE(write_seconds, ATTRIBUTE_REAL),
    ATTRIBUTE(earlier_seconds, ATTRIBUTE_REAL),
    ATTRIBUTE(shard, ATTRIBUTE_INTEGER, true),
    ATTRIBUTE(shards, ATTRIBUTE_INTEGER, true),
    {0},
};

static bool write_attributes(hid_t group, Record record) {
    record.format = RECORD_FORMAT;
    bool written = true;
    for (const RecordAttribute *attribute = record_attributes; written && attribute->name;
         attribute++) {
        const void *value = (const char *)&record + attribute->offset;
        if (attribute->kind == ATTRIBUTE_TEXT) {
            const char *text = *(const char *const *)value;
            written = hdf5_write_text_attribute(group, attribute->name, text ? text : "");
        } else if (!attribute->is_of_shards || record.shards > 0) {
            written =
                hdf5_write_attribute(group, attribute->name, record_number_type(attribute), value);
        }
    }
    return written;
}

hid_t record_timing_type(Handles *handles) {
    hid_t string = hdf5_string_type(handles);
    const struct {
        const char *name;
        size_t offset;
        hid_t type;
    } columns[] = {
        {"step", offsetof(TimingRow, step), string},
        {"op", offsetof(TimingRow, op), string},
        {"kind", offsetof(TimingRow, kind), string},
        {"device", offsetof(TimingRow, device), H5T_NATIVE_INT32},
        {"start", offsetof(TimingRow, start), H5T_NATIVE_DOUBLE},
        {"seconds", offsetof(TimingRow, seconds), H5T_NATIVE_DOUBLE},
        {"flops", offsetof(TimingRow, flops), H5T_NATIVE_DOUBLE},
        {"bytes", offsetof(TimingRow, bytes), H5T_NATIVE_DOUBLE},
        {"algorithm", offsetof(TimingRow, algorithm), string},
    };
    hid_t type = hdf5_keep(handles, H5Tcreate(H5T_COMPOUND, sizeof(TimingRow)));
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        if (H5Tinsert(type, columns[i].name, columns[i].offset, columns[i].type) < 0)
            return H5I_INVALID_HID;
    return type;
}

hid_t record_edge_type(Handles *handles) {
    hid_t string = hdf5_string_type(handles);
    hid_t type = hdf5_keep(handles, H5Tcreate(H5T_COMPOUND, sizeof(StepEdge)));
    bool made = H5Tinsert(type, "from", offsetof(StepEdge, from), string) >= 0 &&
                H5Tinsert(type, "to", offsetof(StepEdge, to), string) >= 0;
    return made ? type : H5I_INVALID_HID;
}

static bool write_dataset(hid_t group, const char *name, hid_t type, Shape shape,
                          const void *elements) {
    Handles handles = {0};
    bool written = hdf5_write_dataset(&handles, group, name, type, shape, elements) >= 0;
    return hdf5_close_all(&handles) && written;
}

HostArray record_key_values(Arena *arena, const RecordSweep *sweep, const RecordKey *key) {
    int64_t size = key->numbers ? dtype_size(key->dtype) : 0;
    char *elements =
        key->numbers ? arena_allocate(arena, (size_t)sweep->points, (size_t)size) : NULL;
    const char **texts = key->numbers ? NULL : ARENA_NEW(arena, const char *, sweep->points);
    for (int i = 0; i < sweep->points; i++) {
        int value = (sweep->first_point + i) / key->stride % key->count;
        if (texts)
            texts[i] = key->texts[value];
        else
            wide_store(&key->numbers[value], 1, elements + i * size, key->dtype);
    }
    return (HostArray){shape_vector(sweep->points), texts, elements, key->dtype};
}

static bool write_key(hid_t group, const Attribute *key) {
    Handles handles = {0};
    bool written = host_array_write_dataset(&handles, group, key->name, &key->value) >= 0;
    return hdf5_close_all(&handles) && written;
}

static bool write_sweep(Handles *handles, hid_t parent, const Record *record, Attributes keys) {
    hid_t group =
        hdf5_keep(handles, H5Gcreate2(parent, "sweep", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    return group >= 0 &&
           write_dataset(parent, "failed_points", H5T_NATIVE_INT64,
                         shape_vector(record->failed_points.count), record->failed_points.items) &&
           LIST_ALL(key, keys, write_key(group, key));
}

static bool write_group(Handles *handles, const char *path, const Record *record, Attributes keys) {
    hid_t file = hdf5_open_to_write(handles, path);
    if (file < 0)
        return false;
    hid_t group =
        hdf5_keep(handles, H5Gcreate2(file, "lapipe", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    hid_t string = hdf5_string_type(handles);
    return group >= 0 && write_attributes(group, *record) &&
           write_dataset(group, "job", string, (Shape){0}, (const void *)&record->job) &&
           (record->shards == 0 ||
            (write_dataset(group, "identity", string, shape_matrix(record->identity.count, 2),
                           record->identity.items) &&
             write_dataset(group, "sources", string, shape_vector(record->sources.count),
                           (const void *)record->sources.items))) &&
           write_dataset(group, "timing", record_timing_type(handles),
                         shape_vector(record->timing.count), record->timing.items) &&
           write_dataset(group, "edges", record_edge_type(handles),
                         shape_vector(record->edges.count), record->edges.items) &&
           (record->sweep.points == 0 || write_sweep(handles, group, record, keys)) &&
           write_structure_digest(handles, file, group);
}

int64_t record_size_bound(int64_t job_bytes, int64_t table_rows, const RecordSweep *sweep) {
    int64_t bytes = 64 * KIB + 3 * job_bytes + 512 * table_rows + 8 * (int64_t)sweep->points;
    LIST_EACH(key, sweep->keys)
        for (int i = 0; i < key->count; i++)
            bytes += divide_up(sweep->points, key->count) *
                     (key->numbers ? 16 : 64 + (int64_t)strlen(key->texts[i]));
    return bytes;
}

Status record_write(Arena *arena, const char *path, const Record *record, Error *error) {
    // Before the file is opened, since running out of memory would leave it open.
    Attributes keys = {0};
    LIST_EACH(key, record->sweep.keys)
        LIST_PUSH(arena, keys,
                  ((Attribute){key->name, record_key_values(arena, &record->sweep, key)}));
    hdf5_start();
    Handles handles = {0};
    bool written = write_group(&handles, path, record, keys);
    if (hdf5_close_all(&handles) && written)
        return STATUS_OK;
    return hdf5_error(error, STATUS_MACHINE, "recording the run");
}

// h5jam puts a user's text in the user block, which the digest does not cover.
static bool has_user_block(Handles *handles, hid_t file) {
    hsize_t bytes = 0;
    return H5Pget_userblock(hdf5_keep(handles, H5Fget_create_plist(file)), &bytes) < 0 || bytes > 0;
}

static Ownership judge(Handles *handles, hid_t file) {
    hid_t group = hdf5_keep(handles, H5Gopen2(file, "lapipe", H5P_DEFAULT));
    Label recorded = group < 0 ? (Label){0} : hdf5_text_attribute(group, INVENTORY_ATTRIBUTE);
    if (!recorded.chars[0])
        return OWNERSHIP_FOREIGN;
    bool is_unchanged = strcmp(recorded.chars, digest_structure(file, true).chars) == 0 ||
                        strcmp(recorded.chars, digest_structure(file, false).chars) == 0;
    return is_unchanged && !has_user_block(handles, file) ? OWNERSHIP_OURS : OWNERSHIP_EXTENDED;
}

Status record_ownership(const char *path, Ownership *ownership, Error *error) {
    hdf5_start();
    SCOPED_HANDLES Handles handles = {0};
    hid_t file = hdf5_open_to_read(&handles, path);
    bool is_barred = file < 0 && hdf5_failures.system_cause.chars[0];
    *ownership = file >= 0               ? judge(&handles, file)
                 : hdf5_failed_on_lock() ? OWNERSHIP_BUSY
                                         : OWNERSHIP_FOREIGN;
    if (hdf5_failures.in_read || (is_barred && *ownership != OWNERSHIP_BUSY))
        return error_set(error, STATUS_MACHINE,
                         "cannot read %s to see whether it may be replaced: %s; --force "
                         "replaces it",
                         path, hdf5_failures.system_cause.chars);
    return STATUS_OK;
}

Label record_hdf5_version(void) {
    hdf5_start();
    unsigned major = 0;
    unsigned minor = 0;
    unsigned release = 0;
    bool is_known = H5get_libversion(&major, &minor, &release) >= 0;
    return is_known ? label_format("HDF5 %u.%u.%u", major, minor, release) : (Label){0};
}
