#include "exec/resources.h"

#include "base/huge_pages.h"
#include "base/system.h"
#include "exec/shuffle.h"
#include "io/scratch.h"

#include <string.h>

// The most that a handler gets at a time from the host's memory or the scratch file.
#define SPILLED_PART_BYTES (16 * MIB)

static Status allocate_host_memory(Resources *resources, Error *error) {
    size_t bytes = (size_t)resources->reservation->host_bytes;
    if (bytes == 0)
        return STATUS_OK;
    resources->host_memory = huge_pages_allocate(bytes);
    if (!resources->host_memory)
        return error_set(error, STATUS_MACHINE,
                         "not enough memory: the job needs %s on the host (with a lower "
                         "--host-memory it uses a scratch file)",
                         bytes_text((double)bytes).chars);
    if (shuffle_seed() != 0)
        memset(resources->host_memory, SHUFFLE_POISON, bytes);
    return STATUS_OK;
}

Status resources_open(Arena *arena, const Target *target, const Reservation *reservation,
                      RankHook *rank_hook, const Plan *plan, Resources *resources, Error *error) {
    reservation = rank_hook ? &rank_hook->local : reservation;
    *resources =
        (Resources){target, target->backend, reservation, rank_hook, .scratch_descriptor = -1};
    resources->cores = (int)divide_up(system_core_count(), larger(reservation->sharers, 1));
    size_t devices = (size_t)reservation->device_count;
    resources->routes = ARENA_NEW(arena, Route, devices * devices);
    TRY(target->backend->open(reservation, plan, target->ordinals, &resources->session, error));
    resources->staging =
        staging_new(target->backend, resources->session, reservation->largest_move);
    return allocate_host_memory(resources, error);
}

void resources_close(Resources *resources) {
    staging_close(&resources->staging);
    if (resources->session)
        resources->backend->close(resources->session);
    system_close(&resources->scratch_descriptor);
    free(resources->host_memory);
}

Status resources_open_scratch_file(Resources *resources, Error *error) {
    int64_t bytes = resources->reservation->scratch_bytes;
    if (bytes == 0 || resources->scratch_descriptor >= 0)
        return STATUS_OK;
    return scratch_open(resources->target->scratch_folder, bytes, &resources->scratch_descriptor,
                        error);
}

Status resources_copy_spilled(const Resources *resources, Place place, void *bytes, int64_t length,
                              bool writes, Error *error) {
    if (place.device == DEVICE_HOST) {
        char *memory = resources->host_memory + place.offset;
        memcpy(writes ? memory : bytes, writes ? bytes : memory, (size_t)length);
        return STATUS_OK;
    }
    int file = resources->scratch_descriptor;
    if (writes ? system_write_at(file, bytes, length, place.offset)
               : system_read_at(file, bytes, length, place.offset))
        return STATUS_OK;
    return error_from_errno(error, STATUS_MACHINE, "cannot %s the scratch file in %s",
                            writes ? "write" : "read", resources->target->scratch_folder);
}

// The handler works in the host's memory itself, and on a buffer for the scratch file.
static Status handle_spilled(const Resources *resources, Place place, int64_t length, bool writes,
                             ByteHandler handle, void *context, Error *error) {
    bool is_buffered = place.device != DEVICE_HOST;
    void *buffer = is_buffered ? malloc((size_t)clamp(length, 1, SPILLED_PART_BYTES)) : NULL;
    Status status = is_buffered && !buffer ? error_out_of_memory(error) : STATUS_OK;
    for (int64_t done = 0; status == STATUS_OK && done < length; done += SPILLED_PART_BYTES) {
        int64_t bytes = smaller(SPILLED_PART_BYTES, length - done);
        Place part = {place.device, place.offset + done};
        if (buffer && !writes)
            status = resources_copy_spilled(resources, part, buffer, bytes, false, error);
        if (status == STATUS_OK)
            status = handle(context, done, buffer ? buffer : resources->host_memory + part.offset,
                            bytes, error);
        if (status == STATUS_OK && buffer && writes)
            status = resources_copy_spilled(resources, part, buffer, bytes, true, error);
    }
    free(buffer);
    return status;
}

Status resources_read(Resources *resources, Place from, int64_t length, ByteHandler drain,
                      void *context, Error *error) {
    if (from.device < 0)
        return handle_spilled(resources, from, length, false, drain, context, error);
    return staging_download(&resources->staging, from, length, (DownloadTarget){drain, context},
                            error);
}

Status resources_write(Resources *resources, Place to, int64_t length, ByteHandler fill,
                       void *context, Error *error) {
    if (to.device < 0)
        return handle_spilled(resources, to, length, true, fill, context, error);
    return staging_upload(&resources->staging, to.device, region_contiguous(to.offset, length),
                          fill, context, error);
}

Status resources_connect(Resources *resources, int link, Error *error) {
    int to = link / resources->reservation->device_count;
    int from = link % resources->reservation->device_count;
    Route *route = &resources->routes[link];
    *route = ROUTE_STAGED;
    if (!resources->target->forbids_peer_copies && !getenv("LAPIPE_NO_PEER"))
        TRY(resources->backend->connect(resources->session, to, from, route, error));
    if (*route == ROUTE_DIVERTED && !resources->notice.chars[0])
        label_append(&resources->notice,
                     "a test copy from GPU %d straight to GPU %d arrived damaged, so such copies "
                     "went through the host",
                     resources->target->ordinals[from], resources->target->ordinals[to]);
    return STATUS_OK;
}

SessionReport resources_report(const Resources *resources) {
    SessionReport report = {0};
    resources->backend->report(resources->session, &report);
    if (resources->rank_hook)
        resources->rank_hook->join_reports(resources->rank_hook, &report);
    if (resources->notice.chars[0])
        label_append(&report.notice, "%s%s", report.notice.chars[0] ? "; " : "",
                     resources->notice.chars);
    return report;
}
