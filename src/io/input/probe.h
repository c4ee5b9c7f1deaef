// Reads a dataset's header and attributes: the state of that, and its steps. For src/io alone.
// A step that gives false, or a negative identifier, has filled in the problem.
#pragma once

#include "base/table.h"
#include "io/hdf5_support.h"
#include "io/input/dataset.h"

// What a dataset shares with those that it is made of.
typedef struct ProbeScope {
    DatasetRequest request;
    NeededFiles files;      // the first is the one that was named
    Table noted;            // the paths of those
    Table sources;          // the datasets that virtual ones map, by file and name
    ChunkedSources chunked; // among those
    int depth;              // of virtual datasets within each other
    size_t swapped_sizes;   // of the sources that are unsigned and in the other byte order, or-ed
} ProbeScope;

typedef struct HeaderProbe {
    Arena *arena;
    ProbeScope *scope;
    Dataset *dataset;
    Problem *problem;
    Handles handles;
    hid_t file, object;              // where the links end
    hid_t parent;                    // the group that holds `object`
    hid_t type, space, creation;     // if that is a dataset
    OrderMarker file_marker;         // what the file's user block says
    bool is_variable;                // the name is that of a group which stands for `object`
    bool is_logical;                 // its writer says that these integers are bools
    bool has_bool_bits;              // its writer uses bit fields for bools
    bool has_single_scale;           // its scale and offset are float32
    bool is_of_sweep;                // as in the request
    bool is_mask;                    // of another dataset
    bool is_netcdf;                  // it is a variable of netCDF-4
    bool has_na_member;              // it is hdf5r's enumeration of FALSE, TRUE and NA
    bool has_fill;                   // HDF5 has a number for what was never written
    Wide fill;                       // that number, or 0
    const struct FileFormat *format; // of a file that is not HDF5, if lapipe reads that
    const struct StoredArray *array; // in such a file
    const Packing *first_source;     // of a virtual dataset
    bool has_numeric_source;         // one that is not bools
    DatasetParts parts;              // its mappings, if each is a box
    bool has_other_mapping;          // one that is not
    bool is_mapped_once;             // each of its elements
} HeaderProbe;

// These write the message, and are false. The second starts it with "FILE:/NAME ".
#define problem_set(problem, ...) (error_format(&(problem)->error, __VA_ARGS__), false)
#define probe_refuse(probe, ...)                                                                   \
    (error_format(&(probe)->problem->error, __VA_ARGS__), probe_add_subject(probe), false)

#define probe_hint(probe, ...) label_append(&(probe)->problem->hint, __VA_ARGS__)

// header.c

void probe_add_subject(HeaderProbe *probe);

// Says that the header cannot be read, and what the library gives as the cause.
bool probe_fail(HeaderProbe *probe);

#define NEEDS_DATASET "%s may hold several arrays, so name one, as in FILE:/DATASET"

// From `space`.
bool probe_read_shape(HeaderProbe *probe);

// All the steps that may refuse the dataset, for its file and name. The caller closes the handles.
bool probe_run(HeaderProbe *probe);

// links.c

// Adds a file to the scope, or refuses what is not an ordinary one.
bool links_note_file(HeaderProbe *probe, const char *path, struct stat *status);

// Opens `file`, in place of any before it.
bool links_open_file(HeaderProbe *probe, const char *path);

// Where the library finds a file that `holder` names, or NULL. `variable` is the environment's list
// of folders, and `prefix` may be a further one.
const char *links_find_file(Arena *arena, const char *holder, const char *name,
                            const char *variable, const char *prefix);

// Opens `file`, `object` and `parent`, and sets the dataset's `holder` and `place`.
bool links_follow(HeaderProbe *probe);

enum { LINK_HARD = 'h', LINK_OTHER = 's' };

// Every link in `file` but the writers' own, each as its kind and then its path.
bool links_list(HeaderProbe *probe, Names *links);

// Hints at what a group holds, and at which of that is nearest to `typed` unless it is NULL.
void links_hint_contents(HeaderProbe *probe, hid_t group, const char *typed);

// conventions.c: what MATLAB, Octave, Julia and Python's libraries mean by what they write.

// Sets `file_marker`, or says what a file that is not HDF5 is.
bool conventions_check_file(HeaderProbe *probe, const char *path, bool is_hdf5);

// Leaves a dataset in `object` and sets its marker, or says what the object is instead.
bool conventions_check_object(HeaderProbe *probe);

// Its count of links and its times.
bool conventions_object_info(hid_t object, H5O_info_t *info);

#define OCTAVE_GREETING "# Created by Octave"
#define OCTAVE_MARK "OCTAVE_NEW_FORMAT"
#define RHDF5_MARK "rhdf5-NA.OK"

// Sets `order_doubt` for a square matrix from R.
void conventions_doubt_order(HeaderProbe *probe);

// Whether it is stored as R's hdf5r does by default.
bool conventions_has_hdf5r_layout(const HeaderProbe *probe);

// Whether a path from `group` is a writer's own bookkeeping, which listings leave out.
bool conventions_is_internal(hid_t group, const char *path);

// element_types.c

enum { HDF5R_NA = 2 };

// Sets the widened type, or refuses the stored one. Bools are integers until unpacking_finish.
bool element_type_choose(HeaderProbe *probe);

// The type to read into, with the file's own names for the parts of a complex number. It is the
// widened type, unless element_type_is_byte: the library cannot convert those as they are meant.
hid_t element_type_in_memory(Handles *handles, hid_t stored, DType widened);
bool element_type_is_byte(hid_t stored, DType widened);

// The native byte to which an integer, an enumeration or a bit field converts.
hid_t element_type_of_byte(hid_t stored);

// The names of the real and the imaginary part; empty unless it is a complex compound.
Label element_type_parts(hid_t stored);

// netcdf.c

// Sets `is_netcdf` and the fill value, or refuses a dimension.
bool netcdf_describe(HeaderProbe *probe);

// What netCDF puts in the unwritten parts of a variable of this type that has no _FillValue, and
// whether that number means "missing" in this one.
Wide netcdf_default_fill(const HeaderProbe *probe);
bool netcdf_default_fill_is_missing(const HeaderProbe *probe);

// records.c

// Sets the extent, and makes the shape as long as netCDF's unlimited dimensions.
bool records_extend(HeaderProbe *probe);

// unpacking.c

// The packing that leaves the stored numbers as they are.
Packing unpacking_plain(const HeaderProbe *probe);

// The dataset's packing. It gets a plain one if it has none.
Packing *unpacking_edit(HeaderProbe *probe);

// Reads the sign and the scale.
bool unpacking_describe(HeaderProbe *probe);

// Makes a virtual dataset's packing serve for a source too. Gives NULL, or why it cannot.
const char *unpacking_adopt(HeaderProbe *probe, const Dataset *source);

// Sets the dtype. `substitute` may be NULL.
void unpacking_finish(HeaderProbe *probe, const Scalar *substitute);

// missing.c

// Finds all that marks an element as missing. The sign and the scale must be known.
bool missing_describe(HeaderProbe *probe);

// valid_range.c

bool valid_range_describe(HeaderProbe *probe);

// Before _Unsigned, a range such as 0 to 255 was how a file said that its bytes have no sign.
bool valid_range_implies_unsigned(const HeaderProbe *probe);

// False unless a virtual dataset's source has the range of its first one. `source` may be NULL.
bool valid_range_adopt(HeaderProbe *probe, const Packing *source);

// masks.c

// The member that holds the values, if the group is a masked array, or else NULL.
const char *masks_values_name(hid_t group);

// Sets the dataset's mask, if it has one.
bool masks_describe(HeaderProbe *probe);

// virtual.c and external.c: these check the files that hold the elements, and add them to the
// scope.
bool virtual_check_sources(HeaderProbe *probe);
bool external_check_files(HeaderProbe *probe);

// Has a virtual dataset read from its sources directly, if that is certain to give the same.
void virtual_choose_parts(HeaderProbe *probe);

// storage.c

// Refuses a dataset that needs a filter which the library lacks.
bool storage_check_filters(HeaderProbe *probe);

// Fills in `access` and what goes with it. Whatever is in doubt is left to the library.
bool storage_describe(HeaderProbe *probe);

// The layout and the filters, in words.
Label storage_text(const HeaderProbe *probe);

// "32015 (zstd)".
Label storage_filter_text(int filter);
#define STORAGE_PLUGIN_HINT "set HDF5_PLUGIN_PATH to a folder that has its plugin"
