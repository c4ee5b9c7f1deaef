#include "io/input/contents.h"

#include "io/host_arrays.h"
#include "io/input/formats.h"

#include <string.h>

// As links_list.
static const Text *list_arrays(HeaderProbe *probe) {
    StoredFile file;
    if (!formats_scan(probe, "", &file))
        return NULL;
    Text *names = text_in_arena(probe->arena);
    LIST_EACH(array, file.arrays)
        text_append(names, "%c%s%c", LINK_HARD, array->name, '\0');
    if (names->failed)
        arena_exhausted(probe->arena);
    return names;
}

bool contents_open(Arena *arena, const char *file, bool is_of_sweep, Contents *contents) {
    hdf5_start();
    RecordCache *records = ARENA_NEW(arena, RecordCache, 1);
    records->arena = arena;
    *contents = (Contents){
        .scratch = arena_nested(arena),
        .request = {file, .storage = &contents->storage, is_of_sweep, .records = records}};
    HeaderProbe probe = {arena, &(ProbeScope){.depth = 0}, &(Dataset){.file = file, .name = "/"},
                         &contents->problem};
    // The file stays open with the arena, so that the library keeps what it has read of it.
    Handles *handles = hdf5_handles_in(arena);
    bool opened = links_open_file(&probe, file);
    *handles = probe.handles;
    if (hdf5_failures.lacked_memory)
        arena_exhausted(arena);
    contents->links = opened ? links_list(&probe) : probe.format ? list_arrays(&probe) : NULL;
    return contents->links != NULL;
}

bool contents_next(Contents *contents) {
    while (contents->next < contents->links->length) {
        const char *link = contents->links->chars + contents->next;
        contents->next += strlen(link) + 1;
        contents->name = contents->request.name = link + 1;
        arena_reset(contents->scratch);
        contents->is_readable = dataset_describe(contents->scratch, contents->request,
                                                 &contents->dataset, &contents->problem);
        if (contents->problem.fault != FAULT_PLAIN_GROUP || link[0] != LINK_HARD)
            return true;
    }
    return false;
}
