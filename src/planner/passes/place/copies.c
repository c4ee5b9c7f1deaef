// Makes, fills and evicts the copies of data.
#include "planner/passes/place/mover.h"

#include <math.h>

static MemoryPool *memory_of(Mover *mover, int device) {
    return device == DEVICE_HOST      ? &mover->host
           : device == DEVICE_SCRATCH ? &mover->scratch
                                      : &mover->devices[device];
}

static void note_busy(Mover *mover, int buffer, double finish) {
    if (buffer != NO_BUFFER)
        mover->busy_until.items[buffer] = fmax(mover->busy_until.items[buffer], finish);
}

int mover_add_task(Mover *mover, Task task) {
    int id = appender_add_task(&mover->appender, task);
    if (!mover->is_short)
        return id;
    const Task *added = &mover->plan->tasks.items[id];
    double *finish =
        timeline_free_at(&mover->timeline, timeline_resource_of(mover->plan, added), added->device);
    LIST_EACH(edge, added->after)
        *finish = fmax(*finish, mover->finishes.items[*edge]);
    *finish += added->seconds;
    LIST_PUSH(mover->arena, mover->finishes, *finish);
    for (int i = 0; i < task_use_count(added); i++)
        note_busy(mover, task_use(added, i)->view.buffer, *finish);
    note_busy(mover, added->workspace, *finish);
    return id;
}

Copy *copy_on(Mover *mover, Datum *datum, int device) {
    LIST_EACH(copy, datum->copies)
        if ((*copy)->device == device)
            return *copy;
    Copy *added = ARENA_MAKE(mover->arena, Copy, datum, device, .buffer = NO_BUFFER);
    LIST_PUSH(mover->arena, datum->copies, added);
    return added;
}

static int next_use(const Copy *copy) {
    return copy->uses_done < copy->uses.count ? copy->uses.items[copy->uses_done] : NEVER;
}

bool copy_is_fixed(const Copy *copy) {
    return copy->frozen_at > 0 || copy == copy->datum->kept;
}

static bool may_evict(const Copy *copy) {
    return !copy->is_locked && !copy_is_fixed(copy);
}

void copy_drop(Mover *mover, Copy *copy) {
    if (copy->buffer == NO_BUFFER || copy_is_fixed(copy))
        return;
    MemoryPool *memory = memory_of(mover, copy->device);
    Copy *moved = memory->residents.items[--memory->residents.count];
    memory->residents.items[moved->slot = copy->slot] = moved;
    memory->bytes -= copy->datum->aligned_bytes;
    mover->host_is_full &= copy->device != DEVICE_HOST;
    if (copy->extent)
        address_space_release(&memory->space, copy->extent);
    copy->buffer = NO_BUFFER;
    copy->is_valid = false;
}

// A device's copy if there is one, since links are faster than the host and than files.
static Copy *best_source(const Datum *datum, const Copy *except) {
    Copy *best = NULL;
    LIST_EACH(copy, datum->copies)
        if ((*copy)->is_valid && *copy != except &&
            (!best || (best->device < 0 && (*copy)->device > best->device)))
            best = *copy;
    return best;
}

// The same, but from the device's own node if it is there. Other nodes all get it from one
// sender, which can then broadcast it.
static const Copy *nearest_source(const Machine *machine, const Copy *to) {
    LIST_EACH(copy, to->datum->copies)
        if ((*copy)->is_valid && *copy != to && (*copy)->device >= 0 &&
            machine->node_of[(*copy)->device] == machine->node_of[to->device])
            return *copy;
    const Copy *sender = to->datum->sender;
    return sender && sender->is_valid ? sender : best_source(to->datum, to);
}

static View view_of_all(const Copy *copy) {
    Shape bytes = shape_vector(copy->datum->bytes);
    View view = view_dense(DTYPE_BOOL, &bytes, ORDER_ROW);
    view.buffer = copy->buffer;
    return view;
}

static void add_transfer(Mover *mover, const Copy *from, Copy *to) {
    const Machine *machine = &mover->plan->machine;
    int away = (int)smaller(from->device, to->device);
    double rate = away == DEVICE_HOST            ? machine->host_bytes_per_second
                  : to->device == DEVICE_SCRATCH ? machine->write_bytes_per_second
                                                 : machine->read_bytes_per_second;
    Link link = away >= 0 ? machine_link(machine, from->device, to->device)
                          : (Link){rate, machine->transfer_seconds};
    Task task = {.kind = TASK_TRANSFER,
                 .device = to->device >= 0 ? to->device : from->device,
                 .level = mover->level,
                 .body = mover->body,
                 .step = to->datum->step,
                 .op = away >= 0        ? "transfer"
                       : to->device < 0 ? "spill"
                                        : "fetch",
                 .operands = appender_single(&mover->appender, view_of_all(from)),
                 .operand_count = 1,
                 .results = appender_single(&mover->appender, view_of_all(to)),
                 .result_count = 1,
                 .workspace = NO_BUFFER,
                 .bytes = (double)to->datum->bytes,
                 .seconds = link_seconds(link, (double)to->datum->bytes)};
    mover_add_task(mover, task);
    to->is_valid = true;
    if (away >= 0 && machine->node_of[from->device] != machine->node_of[to->device])
        to->datum->sender = from;
}

static void add_read(Mover *mover, Copy *copy) {
    Datum *datum = copy->datum;
    Task task = *datum->read;
    task.device = copy->device;
    task.level = mover->level;
    task.body = mover->body;
    task.after = (Indices){0};
    task.results = appender_single(&mover->appender, task.results[0].view);
    task.results[0].view.buffer = copy->buffer;
    int id = mover_add_task(mover, task);
    datum->first_read = datum->first_read == NO_TASK ? id : datum->first_read;
    copy->is_valid = true;
}

// `range` counts only if memory is short. Otherwise pass_assign_memory finds the address.
static void give_buffer(Mover *mover, Copy *copy, ExtentRange range, bool at_top) {
    MemoryPool *memory = memory_of(mover, copy->device);
    int64_t bytes = copy->datum->aligned_bytes;
    copy->buffer = appender_add_buffer(&mover->appender, copy->device, copy->datum->bytes);
    if (mover->is_short) {
        LIST_PUSH(mover->arena, mover->busy_until, 0);
        EXTENTS_EACH(extent, range)
        if (extent->buffer != NO_BUFFER)
            appender_reuse(&mover->appender, copy->buffer, extent->buffer);
        copy->extent =
            address_space_occupy(&memory->space, range, bytes, at_top, copy->buffer, copy);
        mover->plan->buffers.items[copy->buffer].offset = copy->extent->offset;
    }
    copy->slot = memory->residents.count;
    LIST_PUSH(mover->arena, memory->residents, copy);
    memory->bytes += bytes;
}

static ExtentRange find_spill_range(const AddressSpace *space, int64_t bytes) {
    ExtentRange range = address_space_best_fit(space, bytes, NULL, NULL);
    return range.first ? range : (ExtentRange){space->top, space->top};
}

Copy *copy_spill(Mover *mover, Datum *datum) {
    Copy *spilled = NULL;
    LIST_EACH(copy, datum->copies)
        spilled = (*copy)->device < 0 && (*copy)->buffer != NO_BUFFER ? *copy : spilled;
    if (!spilled) {
        int64_t bytes = datum->aligned_bytes;
        ExtentRange range = find_spill_range(&mover->host.space, bytes);
        mover->host_is_full = range.first->offset + bytes > mover->plan->machine.host_bytes;
        spilled = copy_on(mover, datum, mover->host_is_full ? DEVICE_SCRATCH : DEVICE_HOST);
        give_buffer(mover, spilled,
                    mover->host_is_full ? find_spill_range(&mover->scratch.space, bytes) : range,
                    false);
    }
    const Copy *source = best_source(datum, spilled);
    if (!spilled->is_valid && source)
        add_transfer(mover, source, spilled);
    return spilled;
}

static bool is_only_source(const Copy *copy) {
    const Datum *datum = copy->datum;
    return copy->is_valid && datum->uses_left > 0 && !datum->read && !best_source(datum, copy);
}

void copy_evict(Mover *mover, Copy *copy) {
    if (copy_is_fixed(copy))
        return;
    if (is_only_source(copy) && copy->datum->anchor)
        add_transfer(mover, copy, copy->datum->anchor);
    else if (is_only_source(copy))
        copy_spill(mover, copy->datum);
    copy_drop(mover, copy);
}

void datum_drop_unneeded(Mover *mover, Datum *datum) {
    LIST_EACH(copy, datum->copies) {
        bool is_idle = (*copy)->device >= 0 && next_use(*copy) == NEVER;
        // An idle copy stays while another device has yet to fetch from it.
        bool is_source =
            LIST_ANY(other, datum->copies, next_use(*other) != NEVER && !(*other)->is_valid);
        if (!(*copy)->is_valid || datum->uses_left == 0 ||
            (is_idle && !is_source && !is_only_source(*copy)))
            copy_drop(mover, *copy);
    }
}

// The time for which evicting it frees its memory, for each second of transfers that this costs.
// Writing to the scratch file is far slower than reading, so what need not be written goes first.
static double eviction_gain(const Mover *mover, const Copy *copy) {
    const Machine *machine = &mover->plan->machine;
    double cost = mover->host_is_full && is_only_source(copy)
                      ? 1 + machine->read_bytes_per_second / machine->write_bytes_per_second
                      : 1;
    return ((double)next_use(copy) - mover->position) / cost;
}

void memory_make_room(Mover *mover, int device, int64_t bytes) {
    MemoryPool *memory = &mover->devices[device];
    // Evicting a small one costs a transfer and gains next to nothing, unless there are many.
    const Machine *machine = &mover->plan->machine;
    double least_bytes = fmin((double)mover->small_bytes / 8,
                              machine->transfer_seconds * machine->host_bytes_per_second);
    while (mover->is_short && memory->bytes + bytes > mover->budget) {
        Copy *victims[2] = {NULL, NULL}; // of all, and of the large ones
        double most[2] = {0, 0};
        int64_t small_bytes = 0;
        LIST_EACH(copy, memory->residents) {
            if (!may_evict(*copy))
                continue;
            bool is_large = (double)(*copy)->datum->bytes >= least_bytes;
            small_bytes += is_large ? 0 : (*copy)->datum->aligned_bytes;
            double gain = eviction_gain(mover, *copy);
            for (int large = 0; large <= is_large; large++) {
                if (!victims[large] || gain > most[large]) {
                    victims[large] = *copy;
                    most[large] = gain;
                }
            }
        }
        Copy *victim = victims[small_bytes <= mover->budget / 8];
        if (!victim)
            return;
        copy_evict(mover, victim);
    }
}

static double idle_from(const Mover *mover, const Extent *extent) {
    return extent->buffer == NO_BUFFER ? 0 : mover->busy_until.items[extent->buffer];
}

// A range that slides up an address space.
typedef struct Window {
    Extent *last, *next; // its own highest, and the one above it
    int64_t bytes, occupied_bytes;
    // From `head` on, those of its extents that fall idle later than all above them.
    ExtentList *latest;
    int head;
} Window;

// False if it reaches the top, or what may not be evicted, before it has so many bytes.
static bool window_grow(Mover *mover, Window *window, int64_t bytes) {
    ExtentList *latest = window->latest;
    for (Extent *next = window->next; window->bytes < bytes; next = window->next = next->above) {
        if (!next || (next->owner && !may_evict(next->owner)))
            return false;
        window->last = next;
        window->bytes += next->bytes;
        window->occupied_bytes += next->owner ? next->bytes : 0;
        while (latest->count > window->head &&
               idle_from(mover, latest->items[latest->count - 1]) <= idle_from(mover, next))
            latest->count--;
        LIST_PUSH(mover->arena, *latest, next);
    }
    return true;
}

static void window_drop(Window *window, const Extent *first) {
    window->bytes -= first->bytes;
    window->occupied_bytes -= first->owner ? first->bytes : 0;
    window->head += window->latest->items[window->head] == first;
}

// The range with the fewest bytes to evict, and of those one that is idle by the time `wanted`, or
// soonest after. Of several it takes the last to fall idle, and leaves the others to the transfers
// that run ahead.
static ExtentRange find_idle_range(Mover *mover, const AddressSpace *space, int64_t bytes,
                                   double wanted) {
    ExtentRange best = {0};
    int64_t best_evicted = INT64_MAX;
    double best_time = 0;
    Window window = {.next = space->bottom, .latest = &mover->window_extents};
    window.latest->count = 0;
    for (Extent *first = space->bottom; first;) {
        if (!window_grow(mover, &window, larger(bytes, 1))) {
            first = window.next ? window.next->above : NULL;
            window = (Window){.next = first, .latest = window.latest, window.latest->count};
            continue;
        }
        double time = idle_from(mover, window.latest->items[window.head]);
        bool is_timelier =
            best_time > wanted ? time < best_time : time > best_time && time <= wanted;
        if (window.occupied_bytes < best_evicted ||
            (window.occupied_bytes == best_evicted && is_timelier)) {
            best = (ExtentRange){first, window.last};
            best_evicted = window.occupied_bytes;
            best_time = time;
        }
        window_drop(&window, first);
        first = first->above;
    }
    return best;
}

static void evict_range(Mover *mover, ExtentRange range) {
    EXTENTS_EACH(extent, range)
    if (extent->owner)
        copy_evict(mover, extent->owner);
}

bool memory_clear_range(Mover *mover, int device, int64_t bytes) {
    ExtentRange range = find_idle_range(mover, &mover->devices[device].space, bytes, 0);
    if (range.first)
        evict_range(mover, range);
    return range.first != NULL;
}

typedef struct IdleTest {
    const Mover *mover;
    double time;
} IdleTest;

static bool is_idle_in_time(void *context, int buffer) {
    const IdleTest *test = context;
    return test->mover->busy_until.items[buffer] <= test->time;
}

bool copy_allocate(Mover *mover, Copy *copy, Filling filling) {
    if (copy->buffer != NO_BUFFER)
        return true;
    if (!mover->is_short) {
        give_buffer(mover, copy, (ExtentRange){0}, false);
        return true;
    }
    const AddressSpace *space = &mover->devices[copy->device].space;
    int64_t bytes = copy->datum->aligned_bytes;
    memory_make_room(mover, copy->device, bytes);
    bool is_small = filling == FILLING_PACKED || bytes < mover->small_bytes;
    Resource filler = filling != FILLING_FETCHED ? RESOURCE_COMPUTING
                      : copy->datum->read        ? RESOURCE_READING
                                                 : RESOURCE_RECEIVING;
    IdleTest test = {mover, *timeline_free_at(&mover->timeline, filler, copy->device)};
    ExtentRange range = {0};
    if (is_small && filling != FILLING_PACKED)
        range = address_space_first_fit(space, bytes, true, is_idle_in_time, &test);
    if (is_small && !range.first)
        range = address_space_first_fit(space, bytes, true, NULL, NULL);
    bool at_top = range.first != NULL;
    // A very large one leaves room for others only at an end.
    if (bytes > mover->budget / 3)
        range = range.first ? range : address_space_first_fit(space, bytes, false, NULL, NULL);
    double wanted = filling == FILLING_COMPUTED ? test.time : 0;
    range = range.first ? range : find_idle_range(mover, space, bytes, wanted);
    if (!range.first)
        return false;
    evict_range(mover, range);
    give_buffer(mover, copy, range, at_top);
    return true;
}

bool copy_fetch(Mover *mover, Copy *copy) {
    if (copy->is_valid)
        return true;
    if (!copy_allocate(mover, copy, FILLING_FETCHED))
        return false;
    // The device that pass_split chose reads it and sends it on, to balance the links.
    Datum *datum = copy->datum;
    Copy *reader =
        datum->read && !mover->is_short ? copy_on(mover, datum, datum->read->device) : copy;
    if (reader != copy && next_use(reader) != NEVER && !best_source(datum, copy))
        copy_fetch(mover, reader);
    const Copy *source = nearest_source(&mover->plan->machine, copy);
    if (source && (source->device >= 0 || !copy->datum->read))
        add_transfer(mover, source, copy);
    else if (copy->datum->read)
        add_read(mover, copy);
    return true;
}
