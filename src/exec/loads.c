#include "exec/loads.h"

#include "base/system.h"
#include "io/file_box.h"
#include "io/input/parts.h"
#include "io/input/sparse.h"
#include "ir/pattern.h"

#include <math.h>

// The host memory that all loads together may use for early tiles.
#define MAX_EARLY_BYTES (256 * MIB)

_Static_assert((int)MAX_READERS <= (int)DATASET_MAX_READERS,
               "it limits the memory for large chunks");

// What a ByteHandler needs to know of the piece that it is part of.
typedef struct LoadPiece {
    Load *load;
    const atomic_bool *stop;
    int64_t start; // in the box's bytes
} LoadPiece;

typedef struct NeededPart {
    const DatasetPart *part;
    int64_t first_piece, end_piece;
    int64_t effort; // of this one and all before it
} NeededPart;

static bool has_parts(const Load *load) {
    return load->source.dataset && load->source.dataset->access == ACCESS_PARTS;
}

static bool needs_library(const Load *load) {
    return load->source.dataset && load->source.dataset->access == ACCESS_LIBRARY;
}

static bool is_sparse(const Load *load) {
    return load->source.dataset && load->source.dataset->sparse;
}

static Runs runs_of(const Load *load) {
    return runs_of_box(load->box, dtype_size(load->dtype));
}

static int64_t effort_per_byte(const Load *load) {
    Runs runs = runs_of(load);
    return file_box_read_effort(&runs);
}

int64_t load_effort(const Load *load) {
    if (load->parts.count > 0)
        return load->parts.items[load->parts.count - 1].effort;
    if (load->chunks)
        return load->chunks->tiling.count * load->chunks->tiling.most_chunks *
               dataset_chunk_bytes(load->source.dataset);
    return load->bytes * effort_per_byte(load);
}

static int64_t load_piece_bytes(const Load *load) {
    return round_up(piece_bytes(load_effort(load)) / effort_per_byte(load), PRIMITIVE_ALIGNMENT);
}

static int64_t count_pieces(const Load *load) {
    if (load->parts.count > 0)
        return load->parts.items[load->parts.count - 1].end_piece;
    if (load->chunks)
        return load->chunks->tiling.count;
    return needs_library(load) ? 1 : divide_up(load->bytes, load_piece_bytes(load));
}

static ChunkLoad chunk_load_of(const Load *load) {
    const Dataset *dataset = load->source.dataset;
    return (ChunkLoad){&load->loader->decoders, dataset, load->dtype,
                       chunks_tiling(dataset, load->box)};
}

static void close_file(Load *load) {
    system_close(&load->descriptor);
    load->descriptor = -1;
    if (load->chunks)
        chunk_load_close(load->chunks);
}

static Status fill_from_values(void *context, int64_t offset, void *bytes, int64_t length,
                               Error *error) {
    (void)error;
    const LoadPiece *piece = context;
    Runs runs = runs_of(piece->load);
    runs_gather(&runs, piece->start + offset, length, piece->load->source.values, bytes);
    return STATUS_OK;
}

static Status fill_from_file(void *context, int64_t offset, void *bytes, int64_t length,
                             Error *error) {
    const LoadPiece *piece = context;
    const Load *load = piece->load;
    return dataset_read_raw(load->source.dataset, load->descriptor, load->box,
                            piece->start + offset, length, bytes, error);
}

static Status fill_from_sparse(void *context, int64_t offset, void *bytes, int64_t length,
                               Error *error) {
    const LoadPiece *piece = context;
    const Load *load = piece->load;
    return sparse_read_array(load->source.dataset, load->box, piece->start + offset, length, bytes,
                             error);
}

static Status check_view_unchanged(const SparseView *view, Error *error) {
    return view->input ? dataset_check_unchanged(view->input->dataset, error) : STATUS_OK;
}

static Status check_views_unchanged(const PatternArray *array, Error *error) {
    LIST_EACH(view, array->pattern->views)
        TRY(check_view_unchanged(view, error));
    return check_view_unchanged(&array->view, error);
}

static Status fill_from_pattern(void *context, int64_t offset, void *bytes, int64_t length,
                                Error *error) {
    const LoadPiece *piece = context;
    const Load *load = piece->load;
    int64_t size = dtype_size(load->dtype);
    int64_t step = load->box ? load->box->step[0] : 1;
    int64_t first = (load->box ? load->box->corner[0] : 0) + (piece->start + offset) / size * step;
    Status status = pattern_read(load->array, first, step, length / size, bytes, error);
    // A merge that runs out of entries cannot name the file that has changed.
    if (status != STATUS_OK)
        TRY(check_views_unchanged(load->array, error));
    return status;
}

typedef struct Upload {
    const Load *load;
    ByteHandler fill;
    void *context;
    int64_t done;
} Upload;

static Status fill_rest(void *context, int64_t offset, void *bytes, int64_t length, Error *error) {
    const Upload *upload = context;
    return upload->fill(upload->context, upload->done + offset, bytes, length, error);
}

static Status upload_placed(void *context, Region region, int64_t done, Error *error) {
    Upload *upload = context;
    const Load *load = upload->load;
    upload->done = done;
    region.offset += load->place.offset;
    return staging_upload(&load->loader->run->resources->staging, load->place.device, region,
                          fill_rest, upload, error);
}

// `region` counts from the start of the box.
static Status upload(const Load *load, Region region, ByteHandler fill, void *context,
                     Error *error) {
    Upload state = {load, fill, context};
    return load->target ? part_place(load->target, region, upload_placed, &state, error)
                        : upload_placed(&state, region, 0, error);
}

static Status upload_decoded(void *context, const void *bytes, Region region, Error *error) {
    const LoadPiece *piece = context;
    if (*piece->stop)
        return error_set(error, STATUS_MACHINE, "the run was stopped");
    return upload(piece->load, region, fill_from_memory, (void *)bytes, error);
}

static Status load_piece(Load *load, const ActionPiece *given, Error *error) {
    int64_t size = load_piece_bytes(load);
    LoadPiece piece = {load, given->failed, given->index * size};
    if (load->chunks)
        return chunk_load_tile(load->chunks, given->index, upload_decoded, &piece, error);
    if (needs_library(load))
        return dataset_read_regions(load->source.dataset, load->box, upload_decoded, &piece, error);
    Region region = region_contiguous(piece.start, smaller(size, load->bytes - piece.start));
    if (load->array)
        return upload(load, region, fill_from_pattern, &piece, error);
    if (load->source.values)
        return upload(load, region, fill_from_values, &piece, error);
    if (load->source.dataset->access == ACCESS_COMPRESSED)
        return upload(load, region, fill_from_sparse, &piece, error);
    // Opened this late so that a job of many files has few open at once.
    pthread_mutex_lock(&load->loader->lock);
    Status status = load->descriptor < 0
                        ? dataset_open_raw(load->source.dataset, &load->descriptor, error)
                        : STATUS_OK;
    pthread_mutex_unlock(&load->loader->lock);
    return status == STATUS_OK ? upload(load, region, fill_from_file, &piece, error) : status;
}

// The load of one part lasts for just one piece, so that only as many files are open as there are
// readers, however many parts there are.
typedef struct PartLoad {
    Load load;
    PartRead read;
    ChunkLoad chunks;
} PartLoad;

// False if the box needs nothing of the part.
static bool begin_part(const Load *whole, const DatasetPart *part, PartLoad *own) {
    if (!part_intersect(part, whole->box, &own->read))
        return false;
    const Dataset *source = part->source;
    const Box *box = source->shape.rank > 0 ? &own->read.in_source : NULL;
    own->load = (Load){{source},
                       box,
                       whole->dtype,
                       whole->place,
                       own->read.bytes,
                       whole->task,
                       .loader = whole->loader,
                       .target = &own->read.target,
                       .descriptor = -1};
    if (source->access == ACCESS_CHUNKS) {
        own->chunks = chunk_load_of(&own->load);
        own->load.chunks = &own->chunks;
    }
    return true;
}

static void add_parts(Arena *arena, Load *load) {
    NeededPart needed = {0};
    PartLoad own;
    LIST_EACH(part, load->source.dataset->parts) {
        if (!begin_part(load, part, &own))
            continue;
        needed = (NeededPart){part, needed.end_piece, needed.end_piece + count_pieces(&own.load),
                              needed.effort + load_effort(&own.load)};
        LIST_PUSH(arena, load->parts, needed);
    }
}

static int compare_piece(const void *key, const void *item) {
    int64_t index = *(const int64_t *)key;
    const NeededPart *needed = item;
    return index < needed->first_piece ? -1 : index >= needed->end_piece;
}

static Status load_piece_of_part(const Load *load, ActionPiece piece, Error *error) {
    const NeededPart *needed = bsearch(&piece.index, load->parts.items, (size_t)load->parts.count,
                                       sizeof *needed, compare_piece);
    PartLoad own;
    if (!needed || !begin_part(load, needed->part, &own))
        return error_set(error, STATUS_MACHINE, "a piece of a load belongs to no part");
    piece.index -= needed->first_piece;
    Status status = load_piece(&own.load, &piece, error);
    close_file(&own.load);
    return status;
}

// If a prefetch fails, the run that needs the file reads it again, and reports the error.
static Status ignore_if_prefetch(Load *load, Status status) {
    if (status == STATUS_OK || load->task != NO_TASK)
        return status;
    load->failed = true;
    return STATUS_OK;
}

static Status run_piece(void *context, const ActionPiece *piece, Error *error) {
    Load *load = context;
    RunState *run = load->loader->run;
    double began = run_begin_work(run, TASK_READ);
    Status status =
        has_parts(load) ? load_piece_of_part(load, *piece, error) : load_piece(load, piece, error);
    run_end_work(run, TASK_READ, (Interval){began, system_seconds() - began});
    return ignore_if_prefetch(load, status);
}

// Of joined files, only those that have been read.
static Status check_unchanged(const Load *load, Error *error) {
    if (load->array)
        return check_views_unchanged(load->array, error);
    if (!has_parts(load) || load->source.dataset->is_virtual)
        return dataset_check_unchanged(load->source.dataset, error);
    LIST_EACH(needed, load->parts)
        TRY(dataset_check_unchanged(needed->part->source, error));
    return STATUS_OK;
}

static Status finish(void *context, int subject, Error *error) {
    (void)subject;
    Load *load = context;
    close_file(load);
    if (!load->source.dataset)
        return STATUS_OK;
    return ignore_if_prefetch(load, check_unchanged(load, error));
}

static Status decode_early(void *context, const ActionPiece *piece, Error *error) {
    const Load *load = context;
    RunState *run = load->loader->run;
    if (run->resources->has_device)
        return STATUS_OK;
    double began = run_begin_work(run, TASK_READ);
    Status status = chunk_load_decode_early(load->chunks, piece->index, error);
    run_end_work(run, TASK_READ, (Interval){began, system_seconds() - began});
    return status;
}

static Status finish_early(void *load, int subject, Error *error) {
    (void)subject;
    (void)error;
    close_file(load);
    return STATUS_OK;
}

void loader_begin_run(Loader *loader, bool starts_devices) {
    loader->loads = (Loads){0};
    loader->early_bytes = starts_devices ? smaller(MAX_EARLY_BYTES, system_cache_bytes()) : 0;
}

static void add_chunks(Loader *loader, Schedule *schedule, Load *load) {
    Arena *arena = loader->run->arena;
    ChunkLoad *chunks = load->chunks = ARENA_NEW(arena, ChunkLoad, 1);
    *chunks = chunk_load_of(load);
    // Decoding such tiles is nearly all of the run's start, and they are too few to even out. So no
    // core is kept free, and none goes ahead of the others.
    if (dataset_chunk_bytes(load->source.dataset) > MAX_EARLY_BYTES / MAX_READERS) {
        schedule_widen(schedule, QUEUE_READ,
                       (int)smaller(loader->run->resources->cores, MAX_READERS));
        return;
    }
    // Only for a load that this run is certain to need, and just once.
    if (load->task != NO_TASK && !loader->run->plan->tasks.items[load->task].body)
        chunk_load_allow_early(arena, chunks, &loader->early_bytes);
    if (chunks->early_count > 0)
        load->early_action =
            schedule_add(schedule, (Action){QUEUE_READ, 0, chunks->early_count, decode_early,
                                            finish_early, .context = load});
}

// An array that an input stores as it is needs no merge.
static void choose_array_source(Arena *arena, Load *load) {
    const PatternArray *array = load->array;
    const SparseView *stored = array->first_column == 0 ? pattern_array_stored(array) : NULL;
    Dataset *source = ARENA_COPY(arena, load->source.dataset, 1);
    source->access = ACCESS_COMPRESSED;
    if (stored)
        *source = sparse_array(stored->input->dataset, stored->axis, (SparseArray)array->part,
                               load->dtype);
    load->source.dataset = source;
    load->array = stored ? NULL : array;
}

const Load *loader_add(Loader *loader, Schedule *schedule, Load given, double seconds,
                       double runs) {
    Arena *arena = loader->run->arena;
    Load *load = ARENA_COPY(arena, &given, 1);
    load->loader = loader;
    load->descriptor = -1;
    load->early_action = NO_ACTION;
    if (load->array)
        choose_array_source(arena, load);
    if (dtype_is_narrow(load->dtype)) {
        Dataset *stored = ARENA_NEW(arena, Dataset, 1);
        *stored = dataset_as_stored(load->source.dataset);
        load->source.dataset = stored;
    }
    if (load->source.dataset && load->source.dataset->access == ACCESS_CHUNKS)
        add_chunks(loader, schedule, load);
    if (has_parts(load))
        add_parts(arena, load);
    load->action = schedule_add(schedule, (Action){needs_library(load) ? QUEUE_HDF5 : QUEUE_READ, 0,
                                                   count_pieces(load), run_piece, finish, load,
                                                   .weight = seconds, .reruns = fmax(runs, 1) - 1});
    schedule_order(schedule, load->early_action, load->action);
    LIST_PUSH(arena, loader->loads, load);
    if (is_sparse(load))
        sparse_hold(load->source.dataset);
    return load;
}

void loader_add_times(const Loader *loader, const Schedule *schedule) {
    LIST_EACH(load, loader->loads) {
        if ((*load)->early_action == NO_ACTION)
            continue;
        double early = schedule_interval(schedule, (*load)->early_action).seconds;
        Interval *read = &loader->run->outcome->tasks[(*load)->task];
        *read = (Interval){read->start - early, read->seconds + early};
    }
}

void loader_end_run(Loader *loader) {
    LIST_EACH(load, loader->loads) {
        close_file(*load);
        if (is_sparse(*load))
            sparse_release((*load)->source.dataset);
        if ((*load)->chunks)
            chunk_load_free((*load)->chunks);
    }
}
