// Tasks that run repeatedly must find every copy in the same place each time. So their data are
// fetched beforehand, as far as they fit, and all existing copies are frozen in place. An iteration
// then makes and evicts only copies of its own, which are dropped at its end. A datum that it
// writes keeps a single copy, its anchor, to which each iteration writes it back.
#include "planner/passes/place/mover.h"

typedef struct RepetitionUses {
    Copies wanted;  // of the data that exist before the repetition
    Copies written; // of those that it writes, on the device that writes them last
    const Copy *condition;
    bool is_fallback; // which is not expected to run, so nothing is fetched for it beforehand
    // By device: the bytes of its temporaries, and of the task that needs most.
    int64_t own_bytes[MACHINE_MAX_DEVICES], largest_task[MACHINE_MAX_DEVICES];
    int64_t gap_bytes[MACHINE_MAX_DEVICES]; // what that task needs besides the resident copies
} RepetitionUses;

static bool exists(const Datum *datum) {
    bool valid = LIST_ANY(copy, datum->copies, (*copy)->is_valid);
    return valid || datum->read;
}

// The lock keeps a copy from being listed twice, and later from being evicted.
static void want(Mover *mover, RepetitionUses *uses, Copy *copy) {
    if (!copy->is_locked)
        LIST_PUSH(mover->arena, uses->wanted, copy);
    copy->is_locked = true;
}

// A datum's mark is `outside` if it is live before or after the repetition, one more once a write
// to it has been listed, and two more for a temporary that has been counted.
static void note_task_uses(Mover *mover, RepetitionUses *uses, const Task *task, int outside) {
    for (int i = 0; i < task->operand_count && task->primitive != PRIMITIVE_END; i++) {
        int buffer = task->operands[i].view.buffer;
        if (buffer != NO_BUFFER && mover->data[buffer].read &&
            mover->data[buffer].read->level > mover->level)
            continue;
        if (buffer == NO_BUFFER || !exists(&mover->data[buffer]))
            continue;
        Copy *copy = copy_on(mover, &mover->data[buffer], task->device);
        if (copy->is_valid || !uses->is_fallback || copy == uses->condition)
            want(mover, uses, copy);
    }
    for (int i = 0; i < task->result_count; i++) {
        Datum *datum = &mover->data[task->results[i].view.buffer];
        if (datum->mark == outside || datum->mark == outside + 1) {
            if (datum->mark == outside)
                LIST_PUSH(mover->arena, uses->written, copy_on(mover, datum, task->device));
            datum->mark = outside + 1;
            want(mover, uses, copy_on(mover, datum, task->device));
        } else if (datum->mark != outside + 2) {
            uses->own_bytes[task->device] += datum->bytes;
            datum->mark = outside + 2;
        }
    }
    int64_t *largest = &uses->largest_task[task->device];
    *largest =
        larger(*largest, task->primitive == PRIMITIVE_END ? 0 : mover_footprint(mover, task));
    if (task->workspace != NO_BUFFER)
        uses->own_bytes[task->device] += mover->data[task->workspace].bytes;
}

// Small data come first, as they cost little memory. Among equals the written ones do, as keeping
// them saves two transfers in each iteration.
static int compare_priority(const void *left, const void *right) {
    const Copy *a = *(Copy *const *)left;
    const Copy *b = *(Copy *const *)right;
    if (a->datum->mark != b->datum->mark && a->datum->bytes == b->datum->bytes)
        return COMPARE(b->datum->mark, a->datum->mark);
    if (a->datum->bytes != b->datum->bytes)
        return COMPARE(a->datum->bytes, b->datum->bytes);
    return a->datum != b->datum ? COMPARE(a->datum, b->datum) : COMPARE(a->device, b->device);
}

static int64_t missing_bytes(const Copy *copy) {
    return copy->frozen_at > 0 ? 0 : copy->datum->aligned_bytes;
}

// Unlocks the wanted copies that do not fit, and evicts to make room for the rest and for the
// temporaries.
static void choose_resident(Mover *mover, RepetitionUses *uses, int device) {
    int64_t limit = mover->plan->machine.memory_bytes;
    int64_t fixed = 0;
    int64_t wanted = 0;
    LIST_EACH(copy, mover->devices[device].residents)
        fixed += copy_is_fixed(*copy) ? (*copy)->datum->aligned_bytes : 0;
    LIST_EACH(copy, uses->wanted)
        wanted += (*copy)->device == device ? missing_bytes(*copy) : 0;
    int64_t reserve =
        smaller(uses->own_bytes[device], larger(limit / 2, uses->largest_task[device]));
    // What is streamed needs room too, while the next block arrives beyond the budget. Nothing is
    // spilled beforehand merely to speed up a fallback.
    int64_t largest = uses->largest_task[device];
    if (uses->is_fallback)
        reserve = smaller(reserve, largest);
    else if (fixed + wanted + reserve > mover->budget)
        reserve = larger(reserve, smaller(reserve + largest, larger(2 * largest, limit / 4)));
    uses->gap_bytes[device] = smaller(reserve, largest);
    int64_t left = mover->budget - fixed - reserve;
    int64_t to_fetch = 0;
    LIST_EACH(entry, uses->wanted) {
        Copy *copy = *entry;
        if (copy->device != device)
            continue;
        copy->is_locked = missing_bytes(copy) <= larger(left, PRIMITIVE_ALIGNMENT);
        left -= copy->is_locked ? missing_bytes(copy) : 0;
        to_fetch += copy->is_locked && copy->buffer == NO_BUFFER ? missing_bytes(copy) : 0;
    }
    memory_make_room(mover, device, to_fetch + reserve);
}

// What is frozen must leave a gap for the largest task, even at the cost of some wanted copies.
static void keep_gap(Mover *mover, const RepetitionUses *uses, int device) {
    int64_t bytes = uses->gap_bytes[device];
    if (bytes == 0 || memory_clear_range(mover, device, bytes))
        return;
    LIST_EACH(copy, uses->wanted)
        (*copy)->is_locked &= (*copy)->device != device || *copy == uses->condition;
    memory_clear_range(mover, device, bytes);
}

// An input that is not on a device cannot be spilled from there, so it is fetched first.
static Copy *choose_anchor(Mover *mover, Copy *preferred) {
    Datum *datum = preferred->datum;
    if (preferred->buffer != NO_BUFFER && (preferred->is_valid || !exists(datum)))
        return preferred;
    if (datum->anchor && datum->anchor->is_valid)
        return datum->anchor;
    if (datum->read)
        copy_fetch(mover, preferred);
    return copy_spill(mover, datum);
}

static void anchor(Mover *mover, Repetition *repetition, Copy *preferred) {
    Datum *datum = preferred->datum;
    Copy *chosen = choose_anchor(mover, preferred);
    LIST_PUSH(mover->arena, repetition->anchored, datum);
    LIST_PUSH(mover->arena, repetition->outer_anchors, datum->anchor);
    datum->anchor = chosen;
    datum->read = NULL;
    LIST_EACH(copy, datum->copies) {
        if (*copy != chosen) {
            (*copy)->is_valid = false;
            copy_drop(mover, *copy);
        }
    }
    chosen->frozen_at = chosen->frozen_at > 0 ? chosen->frozen_at : mover->depth + 1;
}

// Enumerates each device's memory, then the host's, then the scratch file; NULL after those.
static MemoryPool *memory_at(Mover *mover, int index) {
    int devices = mover->plan->machine.device_count;
    return index < devices        ? &mover->devices[index]
           : index == devices     ? &mover->host
           : index == devices + 1 ? &mover->scratch
                                  : NULL;
}

Repetition *repetition_begin(Mover *mover, int first, int last, Copy *condition) {
    Repetition *repetition = ARENA_NEW(mover->arena, Repetition, 1);
    RepetitionUses *uses = &(RepetitionUses){.condition = condition};
    int outside = mover->marks += 3;
    const Task *end = &mover->tasks[mover->order.items[last]];
    uses->is_fallback = condition && plan_body_is_fallback(end->body);
    for (int i = 0; condition && i < end->operand_count; i++)
        mover->data[end->operands[i].view.buffer].mark = outside;
    for (int position = last; position >= first; position--)
        note_task_uses(mover, uses, &mover->tasks[mover->order.items[position]], outside);
    LIST_SORT(uses->wanted, compare_priority);
    for (int device = 0; mover->is_short && device < mover->plan->machine.device_count; device++)
        choose_resident(mover, uses, device);
    // One that finds no room after all is fetched in each iteration.
    LIST_EACH(copy, uses->wanted)
        if ((*copy)->is_locked)
            copy_fetch(mover, *copy);
    for (int device = 0; device < mover->plan->machine.device_count; device++)
        keep_gap(mover, uses, device);
    LIST_EACH(copy, uses->written)
        anchor(mover, repetition,
               condition && (*copy)->datum == condition->datum ? condition : *copy);
    LIST_EACH(copy, uses->wanted)
        (*copy)->is_locked = false;
    mover->depth++;
    for (int index = 0; memory_at(mover, index); index++)
        LIST_EACH(copy, memory_at(mover, index)->residents)
            (*copy)->frozen_at = (*copy)->frozen_at > 0 ? (*copy)->frozen_at : mover->depth;
    repetition->first_buffer = mover->plan->buffers.count;
    return repetition;
}

void repetition_restore(Mover *mover, const Repetition *repetition) {
    LIST_EACH(datum, repetition->anchored) {
        if ((*datum)->anchor->device >= 0)
            copy_fetch(mover, (*datum)->anchor);
        else
            copy_spill(mover, *datum);
    }
}

void repetition_end(Mover *mover, const Repetition *repetition) {
    // A body that is skipped has filled no copy but the anchors.
    for (int i = 0; i < repetition->anchored.count; i++) {
        Datum *datum = repetition->anchored.items[i];
        LIST_EACH(copy, datum->copies)
            (*copy)->is_valid &= *copy == datum->anchor;
        datum->anchor = repetition->outer_anchors.items[i];
    }
    Copies unfrozen = {0};
    for (int index = 0; memory_at(mover, index); index++)
        LIST_EACH(copy, memory_at(mover, index)->residents)
            if ((*copy)->frozen_at == 0 || (*copy)->frozen_at == mover->depth)
                LIST_PUSH(mover->arena, unfrozen, *copy);
    LIST_EACH(copy, unfrozen) {
        (*copy)->frozen_at = 0;
        if ((*copy)->buffer >= repetition->first_buffer)
            copy_drop(mover, *copy);
    }
    LIST_EACH(copy, unfrozen)
        datum_drop_unneeded(mover, (*copy)->datum);
    mover->depth--;
}
