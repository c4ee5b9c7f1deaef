#include "exec/ranks/spread.h"

#include <stdlib.h>
#include <string.h>

// Bytes are asked for in parts, a few ahead, so that the copy from one device, the message and the
// copy to the other overlap in bounded memory.
#define PART_BYTES MIB
enum { PARTS_AHEAD = 3 };

static Address address_of_bytes(const Spread *spread, int64_t ticket) {
    return (Address){TOPIC_BYTES, spread->channel, ticket};
}

Status clerk_fetch(Execution *execution, int rank, Place from, int64_t length, Handler drain,
                   void *context, Error *error) {
    Spread *spread = execution->spread;
    int64_t parts = divide_up(length, PART_BYTES);
    int64_t first = atomic_fetch_add(&spread->tickets, parts);
    for (int64_t part = 0, asked = 0; part < parts; part++) {
        for (; asked < smaller(parts, part + PARTS_AHEAD); asked++) {
            int64_t start = asked * PART_BYTES;
            Note note = {NOTE_WANTED, .place = {from.device, from.offset + start},
                         .length = smaller(PART_BYTES, length - start), .ticket = first + asked};
            TRY(ranks_send(spread->ranks, rank, spread_clerk(spread), &note, sizeof note, error));
        }
        Letter *letter = NULL;
        TRY(ranks_take(spread->ranks, address_of_bytes(spread, first + part),
                       schedule_failed(spread->schedule), &letter, error));
        Status status = drain(context, part * PART_BYTES, letter->bytes, letter->length, error);
        free(letter);
        TRY(status);
    }
    return STATUS_OK;
}

static Status drain_to_letter(void *letter, int64_t offset, void *bytes, int64_t length,
                              Error *error) {
    (void)error;
    memcpy(((Letter *)letter)->bytes + offset, bytes, (size_t)length);
    return STATUS_OK;
}

static Status send_wanted(Execution *execution, int to, const Note *note, Error *error) {
    Spread *spread = execution->spread;
    Letter *letter = letter_new(address_of_bytes(spread, note->ticket), note->length);
    if (!letter)
        return error_out_of_memory(error);
    Status status =
        transfer_from_place(execution, note->place, note->length, drain_to_letter, letter, error);
    if (status == STATUS_OK)
        ranks_post(spread->ranks, to, letter);
    else
        free(letter);
    return status;
}

static void file_letter(Execution *execution, int slot, Letter *letter) {
    Spread *spread = execution->spread;
    pthread_mutex_lock(&execution->lock);
    letters_push(&spread->mail[slot], letter);
    pthread_mutex_unlock(&execution->lock);
    schedule_reconsider(spread->schedule, spread->action_of[slot]);
}

// What the run says of itself afterwards is only the consequence.
static void stop_run(Spread *spread, const Failure *failure) {
    if (schedule_interrupt(spread->schedule))
        spread->failure = *failure;
}

// Takes the letter over. Gives false for the last.
static bool answer(Execution *execution, Letter *letter) {
    Spread *spread = execution->spread;
    Note note = *(const Note *)(void *)letter->bytes;
    if (note.kind == NOTE_DONE || note.kind == NOTE_REPORT) {
        int report_slot = execution->plan->tasks.count + letter->rank;
        file_letter(execution, note.kind == NOTE_DONE ? note.task : report_slot, letter);
        return true;
    }
    if (note.kind == NOTE_WANTED) {
        Error error;
        Status status = send_wanted(execution, letter->rank, &note, &error);
        if (status != STATUS_OK)
            ranks_raise_alarm(spread->ranks, status, &error);
    } else if (note.kind == NOTE_FAILED) {
        Failure *failure = (Failure *)(void *)letter->bytes;
        error_add_context(&failure->error, "%s", ranks_name(spread->ranks, letter->rank).chars);
        stop_run(spread, failure);
    }
    free(letter);
    return note.kind != NOTE_DISMISSED;
}

void *clerk_work(void *argument) {
    Execution *execution = argument;
    Spread *spread = execution->spread;
    Failure alarm = {.fatal_check = NO_CHECK};
    Letter *letter = NULL;
    do
        alarm.status = ranks_take(spread->ranks, spread_clerk(spread), NULL, &letter, &alarm.error);
    while (alarm.status == STATUS_OK && answer(execution, letter));
    if (alarm.status != STATUS_OK)
        stop_run(spread, &alarm);
    return NULL;
}
