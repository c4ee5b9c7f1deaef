// Finding a dataset and reading its header.
#include "base/nearest.h"
#include "io/conventions.h"
#include "io/storage.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

enum { LINKS_SEARCHED = 2000, NAMES_LISTED = 8 };

typedef struct Listing {
    Nearest nearest;
    Label best, names;
    int count;
} Listing;

static herr_t list_link(hid_t group, const char *name, const H5L_info_t *info, void *context) {
    (void)group;
    (void)info;
    Listing *listing = context;
    if (listing->nearest.typed && nearest_offer(&listing->nearest, name)) {
        listing->best = (Label){0};
        label_append(&listing->best, "%s", name);
    }
    if (listing->count <= NAMES_LISTED)
        label_append(&listing->names, "%s%s", listing->count ? ", " : "",
                     listing->count < NAMES_LISTED ? name : "...");
    return ++listing->count >= LINKS_SEARCHED;
}

// The listing is only a hint, so a failure just shortens it.
static void hint_contents(hid_t group, const char *typed, Problem *problem) {
    Listing listing = {.nearest = {.typed = typed}};
    H5Lvisit(group, H5_INDEX_NAME, H5_ITER_INC, list_link, &listing);
    if (listing.nearest.best)
        label_append(&problem->hint, "did you mean '/%s'? ", listing.best.chars);
    label_append(&problem->hint, "%s holds %s", listing.nearest.best ? "It" : "it",
                 listing.count ? listing.names.chars : "nothing");
}

static bool explain_unopened(hid_t file, const Dataset *dataset, Problem *problem) {
    const char *name = dataset->name;
    (void)hdf5_error(&problem->error, STATUS_INVALID, "cannot open %s:%s", dataset->file, name);
    H5L_info_t link;
    if (H5Lexists(file, name, H5P_DEFAULT) <= 0 ||
        H5Lget_info(file, name, &link, H5P_DEFAULT) < 0) {
        hint_contents(file, name + 1, problem);
        return problem_set(problem, "%s has no dataset %s", dataset->file, name);
    }
    char value[PATH_MAX] = "";
    const char *target_file = dataset->file;
    const char *target = value;
    if (link.type == H5L_TYPE_HARD || link.u.val_size >= sizeof value ||
        H5Lget_val(file, name, value, sizeof value, H5P_DEFAULT) < 0 ||
        (link.type == H5L_TYPE_EXTERNAL &&
         H5Lunpack_elink_val(value, link.u.val_size, NULL, &target_file, &target) < 0)) {
        label_append(&problem->hint, "the file may be damaged, or need a newer HDF5 than %d.%d",
                     H5_VERS_MAJOR, H5_VERS_MINOR);
        return false;
    }
    return problem_set(problem, "%s:%s is a link to %s:%s, which is not found", dataset->file, name,
                       target_file, target);
}

static bool read_shape(hid_t space, Dataset *dataset, Problem *problem) {
    hsize_t sizes[H5S_MAX_RANK];
    int rank = H5Sget_simple_extent_dims(space, sizes, NULL);
    if (rank < 0 || H5Sget_simple_extent_type(space) == H5S_NULL)
        return problem_set(problem, "%s:%s holds no data (its dataspace is null)", dataset->file,
                           dataset->name);
    if (rank > SHAPE_MAX_USER_RANK)
        return problem_set(problem, "%s:%s has %d axes, and an array has at most %d", dataset->file,
                           dataset->name, rank, SHAPE_MAX_USER_RANK);
    dataset->shape.rank = rank;
    for (int axis = 0; axis < rank; axis++)
        dataset->shape.sizes[axis] = (int64_t)sizes[axis];
    return shape_is_countable(&dataset->shape) ||
           problem_set(problem, "%s:%s is too large", dataset->file, dataset->name);
}

static bool check_storage(hid_t creation, const Dataset *dataset, Problem *problem) {
    // A virtual dataset whose source is missing reads as fill values, with no error.
    bool is_virtual = H5Pget_layout(creation) == H5D_VIRTUAL;
    if (is_virtual || H5Pget_external_count(creation) != 0) {
        label_append(&problem->hint, "'h5repack -l CONTI' makes a copy that holds its own data");
        return problem_set(problem, "%s:%s is %s, which is not supported yet", dataset->file,
                           dataset->name,
                           is_virtual ? "a virtual dataset" : "stored in external files");
    }
    for (int i = 0; i < H5Pget_nfilters(creation); i++) {
        char name[64] = "";
        H5Z_filter_t filter =
            H5Pget_filter2(creation, (unsigned)i, NULL, NULL, NULL, sizeof name, name, NULL);
        if (H5Zfilter_avail(filter) > 0)
            continue;
        name[strcspn(name, ";")] = '\0'; // many go on with a web address
        label_append(&problem->hint, "set HDF5_PLUGIN_PATH to a folder that has its plugin");
        return problem_set(problem, "%s:%s needs the HDF5 filter %d (%s), which is missing",
                           dataset->file, dataset->name, filter, name);
    }
    return true;
}

static bool describe_object(Handles *handles, hid_t object, Dataset *dataset, Problem *problem) {
    char holder[PATH_MAX];
    hid_t type = hdf5_keep(handles, H5Dget_type(object));
    hid_t space = hdf5_keep(handles, H5Dget_space(object));
    hid_t creation = hdf5_keep(handles, H5Dget_create_plist(object));
    if (type < 0 || space < 0 || creation < 0 || H5Fget_name(object, holder, sizeof holder) < 0 ||
        stat(holder, &dataset->holder) != 0)
        return !hdf5_error(&problem->error, STATUS_INVALID, "cannot read the header of %s:%s",
                           dataset->file, dataset->name);
    if ((!same_file(&dataset->named, &dataset->holder) &&
         !conventions_check_file(holder, true, problem)) ||
        !conventions_choose_dtype(type, dataset, problem) || !read_shape(space, dataset, problem) ||
        !check_storage(creation, dataset, problem))
        return false;
    if (strcmp(hdf5_text_attribute(object, DATASET_ORDER_ATTRIBUTE).chars, "column") == 0)
        dataset->order = ORDER_COLUMN;
    return storage_describe(object, creation, type, dataset) ||
           problem_set(problem, "cannot read the layout of %s:%s", dataset->file, dataset->name);
}

static hid_t open_file(Handles *handles, Dataset *dataset, Problem *problem) {
    const char *path = dataset->file;
    if (stat(path, &dataset->named) != 0) {
        problem->fault = errno == ENOENT ? FAULT_NO_FILE : FAULT_IN_FILE;
        error_format_errno(&problem->error, "cannot open %s", path);
        return H5I_INVALID_HID;
    }
    if (!S_ISREG(dataset->named.st_mode)) {
        error_format(&problem->error, "%s is %s", path,
                     S_ISDIR(dataset->named.st_mode) ? "a folder" : "not an ordinary file");
        return H5I_INVALID_HID;
    }
    hid_t file = hdf5_open_to_read(handles, path);
    if (file < 0)
        (void)hdf5_error(&problem->error, STATUS_INVALID, "cannot open %s", path);
    bool locked = file < 0 && hdf5_failed_on_lock();
    if (!conventions_check_file(path, file >= 0 || locked || H5Fis_hdf5(path) > 0, problem))
        return H5I_INVALID_HID;
    if (locked)
        label_append(&problem->hint, "another program has it open for writing");
    return file;
}

// NOLINTBEGIN(readability-non-const-parameter): the library fixes the signature
static herr_t note_linking_file(const char *file, const char *group, const char *target_file,
                                const char *target, unsigned *flags, hid_t access, void *context) {
    (void)group;
    (void)target_file;
    (void)target;
    (void)flags;
    (void)access;
    Dataset *dataset = context;
    struct stat linking;
    if (dataset->linking_count < DATASET_MAX_LINKS && stat(file, &linking) == 0)
        dataset->linking[dataset->linking_count++] = file_id(&linking);
    return 0;
}
// NOLINTEND(readability-non-const-parameter)

static bool describe(Handles *handles, Dataset *dataset, Problem *problem) {
    hid_t file = open_file(handles, dataset, problem);
    if (file < 0)
        return false;
    problem->fault = FAULT_IN_DATASET;
    hid_t access = hdf5_keep(handles, H5Pcreate(H5P_LINK_ACCESS));
    hid_t object = H5Pset_elink_cb(access, note_linking_file, dataset) < 0
                       ? H5I_INVALID_HID
                       : hdf5_keep(handles, H5Oopen(file, dataset->name, access));
    if (object < 0)
        return explain_unopened(file, dataset, problem);
    if (!conventions_check_object(object, dataset, problem))
        return false;
    if (H5Iget_type(object) == H5I_DATASET)
        return describe_object(handles, object, dataset, problem);
    bool group = H5Iget_type(object) == H5I_GROUP;
    if (group)
        hint_contents(object, NULL, problem);
    return problem_set(problem, "%s:%s is a %s, not a dataset", dataset->file, dataset->name,
                       group ? "group" : "named type");
}

bool dataset_describe(const char *file, const char *name, Dataset *dataset, Problem *problem) {
    hdf5_start();
    *dataset = (Dataset){.file = file, .name = name};
    *problem = (Problem){.fault = FAULT_IN_FILE};
    Handles handles = {0};
    bool described = describe(&handles, dataset, problem);
    if (hdf5_failed_read()) {
        *problem = (Problem){.fault = FAULT_IN_FILE};
        described = problem_set(problem, "cannot read %s: %s", file, hdf5_failed_in_system());
    }
    // Nothing was written, so a failed close loses nothing.
    hdf5_close_all(&handles);
    return described;
}
