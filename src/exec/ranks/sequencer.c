// The leader puts the exchanges that are ready into rounds. See exchanges.h.
#include "exec/ranks/rank_run_state.h"

// A round's bytes all arrive at its end. So a rank that has this many in it gets no more, and can
// compute on these while the next arrive.
#define ROUND_BYTES (32 * MIB)

static Status send_round(RankRun *self, uint64_t ranks, const int *exchanges, int count,
                         Error *error) {
    self->exchanges.sequencer.busy |= ranks;
    return ranks_send_to_each(self->ranks, ranks, rank_run_envelope(self, TAG_ROUND), exchanges,
                              count * (int64_t)sizeof *exchanges, error);
}

// An exchange that must wait keeps its ranks from later ones, which could otherwise starve it. A
// collective action is a round by itself.
Status sequencer_grant(RankRun *self, Error *error) {
    Sequencer *sequencer = &self->exchanges.sequencer;
    if (self->server.is_stopping || *schedule_failed(self->schedule))
        return STATUS_OK;
    int64_t bytes[RANKS_MAX] = {0};
    uint64_t closed = sequencer->busy;
    uint64_t taken = 0;
    int count = 0;
    int left = 0;
    LIST_EACH(index, sequencer->ready) {
        const RankExchange *exchange = &self->exchanges.list.items[*index];
        bool is_held = exchange->may_be_held && self->suspension.is_wanted;
        if (is_held || (exchange->ranks & (closed | (exchange->is_collective ? taken : 0)))) {
            closed |= is_held ? 0 : exchange->ranks;
            sequencer->ready.items[left++] = *index;
        } else if (exchange->is_collective) {
            closed |= exchange->ranks;
            sequencer->in_collective |= exchange->ranks;
            TRY(send_round(self, exchange->ranks, index, 1, error));
        } else {
            taken |= exchange->ranks;
            sequencer->round[count++] = *index;
            RANKS_EACH(rank, exchange->ranks)
                closed |= (bytes[rank] += exchange->copy.bytes) > ROUND_BYTES ? rank_bit(rank) : 0;
        }
    }
    sequencer->ready.count = left;
    return send_round(self, taken, sequencer->round, count, error);
}

Status sequencer_note_ready(RankRun *self, int exchange, Error *error) {
    RankExchange *noted = &self->exchanges.list.items[exchange];
    if (++noted->ready_parties < noted->parties)
        return STATUS_OK;
    noted->ready_parties = 0;
    Indices *ready = &self->exchanges.sequencer.ready;
    int place = ready->count++;
    for (; place > 0 && ready->items[place - 1] > exchange; place--)
        ready->items[place] = ready->items[place - 1];
    ready->items[place] = exchange;
    return sequencer_grant(self, error);
}

Status sequencer_note_idle(RankRun *self, int rank, Error *error) {
    Sequencer *sequencer = &self->exchanges.sequencer;
    sequencer->busy &= ~rank_bit(rank);
    sequencer->in_collective &= ~rank_bit(rank);
    TRY(suspension_announce(self, error));
    return sequencer_grant(self, error);
}
