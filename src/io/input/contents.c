#include "io/input/contents.h"

#include "io/host_arrays.h"
#include "io/input/formats.h"

#include <string.h>

// As links_list.
static bool list_arrays(HeaderProbe *probe, Names *links) {
    StoredFile file;
    if (!formats_scan(probe, "", &file))
        return false;
    LIST_EACH(array, file.arrays)
        LIST_PUSH(probe->arena, *links, arena_format(probe->arena, "%c%s", LINK_HARD, array->name));
    return true;
}

bool contents_open(Arena *arena, const char *file, bool is_of_sweep, Contents *contents) {
    hdf5_start();
    RecordCache *records = ARENA_MAKE(arena, RecordCache, arena);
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
    return opened ? links_list(&probe, &contents->links)
                  : probe.format && list_arrays(&probe, &contents->links);
}

bool contents_next(Contents *contents) {
    while (contents->next < contents->links.count) {
        const char *link = contents->links.items[contents->next++];
        contents->name = contents->request.name = link + 1;
        arena_reset(contents->scratch);
        contents->is_readable = dataset_describe(contents->scratch, contents->request,
                                                 &contents->dataset, &contents->problem);
        if (contents->problem.fault != FAULT_PLAIN_GROUP || link[0] != LINK_HARD)
            return true;
    }
    return false;
}
