// Finding files, and the object that a name leads to. Links are followed here and not by the
// library, which tells neither which one is broken, nor which files it passed, nor where it ended.
#include "base/nearest.h"
#include "base/system.h"
#include "io/input/probe.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_LINKS = 16, // as many as the library follows
    LINKS_SEARCHED = 2000,
    NAMES_LISTED = 8,
};

bool links_note_file(HeaderProbe *probe, const char *path, struct stat *status) {
    if (stat(path, status) != 0) {
        if (errno == ENOENT && probe->scope->files.count == 0)
            probe->problem->fault = FAULT_NO_FILE;
        return !error_from_errno(&probe->problem->error, STATUS_INVALID, "cannot open %s", path);
    }
    if (!S_ISREG(status->st_mode))
        return problem_set(probe->problem, "%s is %s", path,
                           S_ISDIR(status->st_mode) ? "a folder" : "not an ordinary file");
    if (table_add(probe->arena, &probe->scope->noted, path))
        LIST_PUSH(probe->arena, probe->scope->files, ((NeededFile){path, *status}));
    return true;
}

bool links_open_file(HeaderProbe *probe, const char *path) {
    struct stat status;
    // Nothing was written, so a failed close loses nothing.
    hdf5_close_all(&probe->handles);
    if (!links_note_file(probe, path, &status))
        return false;
    probe->dataset->holder = path;
    probe->file = hdf5_open_to_read(&probe->handles, path);
    if (probe->file >= 0)
        return conventions_check_file(probe, path, true);
    if (hdf5_failed_on_lock()) {
        probe_hint(probe, "wait for that program, or have it close the file");
        return problem_set(probe->problem,
                           "cannot open %s: another program has it open for writing", path);
    }
    if (hdf5_failed_with("already open for write")) {
        probe_hint(probe, "if its writer has ended, 'h5clear -s' removes the mark, though the "
                          "data may be incomplete");
        return problem_set(probe->problem, "%s is being written, or was not closed", path);
    }
    (void)hdf5_error(&probe->problem->error, STATUS_INVALID, "cannot open %s", path);
    if (hdf5_failed_with("signature not found"))
        conventions_check_file(probe, path, false);
    return false;
}

// Whatever may be there counts, so that a file which cannot be opened is reported and not skipped.
static const char *if_present(const char *path) {
    return access(path, F_OK) == 0 || (errno != ENOENT && errno != ENOTDIR) ? path : NULL;
}

static const char *find_beside(Arena *arena, const char *path, const char *name) {
    return if_present(arena_format(arena, "%.*s%s", (int)(path_name(path) - path), path, name));
}

const char *links_find_file(Arena *arena, const char *holder, const char *name,
                            const char *variable, const char *prefix) {
    const char *found = name[0] == '/' ? if_present(name) : NULL;
    name = name[0] == '/' ? path_name(name) : name;
    for (const char *folders = getenv(variable); !found && folders && *folders;) {
        int length = (int)strcspn(folders, ":");
        if (length > 0)
            found = if_present(arena_format(arena, "%.*s/%s", length, folders, name));
        folders += length + (folders[length] == ':');
    }
    if (!found && prefix && *prefix)
        found = if_present(arena_format(arena, "%s/%s", prefix, name));
    found = found ? found : find_beside(arena, holder, name);
    found = found ? found : if_present(name);
    char resolved[PATH_MAX];
    return found || !realpath(holder, resolved) ? found : find_beside(arena, resolved, name);
}

// The arena may not be used here: out of memory, it would longjmp through the HDF5 library.
static herr_t note_link(hid_t root, const char *name, const H5L_info_t *info, void *context) {
    Text *links = context;
    if (!conventions_is_internal(root, name))
        text_append(links, "%c/%s%c", info->type == H5L_TYPE_HARD ? LINK_HARD : LINK_OTHER, name,
                    '\0');
    return links->failed ? -1 : 0;
}

bool links_list(HeaderProbe *probe, Names *links) {
    Text *text = text_in_arena(probe->arena);
    bool listed = H5Lvisit(probe->file, H5_INDEX_NAME, H5_ITER_INC, note_link, text) >= 0;
    if (hdf5_failures.lacked_memory)
        arena_exhausted(probe->arena);
    *links = text_entries(probe->arena, text);
    return listed || !hdf5_error(&probe->problem->error, STATUS_INVALID, "cannot list %s",
                                 probe->dataset->holder);
}

typedef struct LinkListing {
    Nearest nearest;
    Label best, names;
    int count;
} LinkListing;

static herr_t list_link(hid_t group, const char *name, const H5L_info_t *info, void *context) {
    (void)info;
    LinkListing *listing = context;
    if (conventions_is_internal(group, name))
        return 0;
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
void links_hint_contents(HeaderProbe *probe, hid_t group, const char *typed) {
    LinkListing listing = {.nearest = {.typed = typed}};
    H5Lvisit(group, H5_INDEX_NAME, H5_ITER_INC, list_link, &listing);
    if (listing.nearest.best)
        probe_hint(probe, "did you mean '/%s'? ", listing.best.chars);
    probe_hint(probe, "%s holds %s", listing.nearest.best ? "It" : "it",
               listing.count ? listing.names.chars : "nothing");
}

typedef struct PathCursor {
    HeaderProbe *probe;
    const char *reached; // by hard links alone; empty for the root
    const char *rest;    // of the name, from there
    int links;
} PathCursor;

static bool refuse_absent(const PathCursor *cursor, const char *path) {
    HeaderProbe *probe = cursor->probe;
    const Dataset *dataset = probe->dataset;
    if (cursor->links > 0)
        return probe_refuse(probe, "is a link to %s:%s%s, which is not found", dataset->holder,
                            path, cursor->rest);
    links_hint_contents(probe, probe->file, dataset->name + (dataset->name[0] == '/'));
    return problem_set(probe->problem, "%s has no dataset %s", dataset->file, dataset->name);
}

static bool enter_file(PathCursor *cursor, const char *name, const char *target) {
    HeaderProbe *probe = cursor->probe;
    const char *path =
        links_find_file(probe->arena, probe->dataset->holder, name, "HDF5_EXT_PREFIX", NULL);
    if (!path)
        return probe_refuse(probe, "is a link to %s:%s, which is not found: the file is missing",
                            name, target);
    if (links_open_file(probe, path))
        return true;
    error_add_context(&probe->problem->error, "%s:%s is a link to another file",
                      probe->dataset->file, probe->dataset->name);
    return false;
}

static bool follow_link(PathCursor *cursor, const char *path, const H5L_info_t *link) {
    HeaderProbe *probe = cursor->probe;
    if (++cursor->links > MAX_LINKS)
        return probe_refuse(probe, "is a link that leads in a circle, or through over %d others",
                            MAX_LINKS);
    if (link->type != H5L_TYPE_SOFT && link->type != H5L_TYPE_EXTERNAL)
        return probe_refuse(probe, "is a link of a kind that only its writer knows");
    char *value = arena_allocate(probe->arena, link->u.val_size + 1, 1);
    const char *file = NULL;
    const char *target = value;
    if (H5Lget_val(probe->file, path, value, link->u.val_size, H5P_DEFAULT) < 0 ||
        (link->type == H5L_TYPE_EXTERNAL &&
         H5Lunpack_elink_val(value, link->u.val_size, NULL, &file, &target) < 0))
        return probe_fail(probe);
    if (file || target[0] == '/')
        cursor->reached = "";
    cursor->rest = arena_format(probe->arena, "%s%s", target, cursor->rest);
    return !file || enter_file(cursor, file, target);
}

// Follows the next part of the name, which has that length.
static bool step(PathCursor *cursor, size_t length) {
    HeaderProbe *probe = cursor->probe;
    const char *path =
        arena_format(probe->arena, "%s/%.*s", cursor->reached, (int)length, cursor->rest);
    cursor->rest += length;
    H5L_info_t link;
    htri_t exists = H5Lexists(probe->file, path, H5P_DEFAULT);
    // The library fails, too, if the name goes on past a dataset.
    if (exists == 0 ||
        (exists < 0 && cursor->reached[0] && !hdf5_is_group(probe->file, cursor->reached)))
        return refuse_absent(cursor, path);
    if (exists < 0 || H5Lget_info(probe->file, path, &link, H5P_DEFAULT) < 0)
        return probe_fail(probe);
    if (link.type != H5L_TYPE_HARD)
        return follow_link(cursor, path, &link);
    cursor->reached = path;
    return true;
}

static bool explain_unopened(HeaderProbe *probe) {
    if (H5_VERS_MAJOR < 2 && hdf5_failed_with("version number for datatype")) {
        probe_hint(probe, "build lapipe with HDF5 2, or save complex numbers as h5py's compound");
        return probe_refuse(probe,
                            "has a type that needs a newer HDF5 than %d.%d, such as the native "
                            "complex type of HDF5 2",
                            H5_VERS_MAJOR, H5_VERS_MINOR);
    }
    probe_hint(probe, "the file may be damaged, or need a newer HDF5 than %d.%d", H5_VERS_MAJOR,
               H5_VERS_MINOR);
    return probe_fail(probe);
}

bool links_follow(HeaderProbe *probe) {
    Dataset *dataset = probe->dataset;
    if (!links_open_file(probe, dataset->file))
        return false;
    probe->problem->fault = FAULT_IN_DATASET;
    PathCursor cursor = {probe, "", dataset->name};
    for (cursor.rest += strspn(cursor.rest, "/"); *cursor.rest;
         cursor.rest += strspn(cursor.rest, "/")) {
        size_t length = strcspn(cursor.rest, "/");
        if (length == 1 && cursor.rest[0] == '.')
            cursor.rest++;
        else if (!step(&cursor, length))
            return false;
    }
    dataset->place = cursor.reached[0] ? cursor.reached : "/";
    probe->object = hdf5_open_object(&probe->handles, probe->file, dataset->place);
    if (probe->object < 0)
        return explain_unopened(probe);
    size_t length = (size_t)(path_name(dataset->place) - dataset->place);
    probe->parent = hdf5_open_object(&probe->handles, probe->file,
                                     arena_substring(probe->arena, dataset->place, length));
    return probe->parent >= 0 || probe_fail(probe);
}
