// A follower that sees the result's file writes its own large blocks, and sends the leader what
// io/output/shared_result.h leaves to it. The leader fetches and writes all other blocks.
#include "exec/ranks/rank_run_state.h"

#include "exec/sinks.h"

int writes_owner(const RankRun *self, const Task *write) {
    const Collector *collector = self->run->sink->collector;
    int rank = self->base.buffer_owner[write->operands[0].view.buffer];
    return collector && collector->shared && rank >= 0 &&
                   shared_result_suits(collector->shared, rank, write->dataset, write->box)
               ? rank
               : RANK_LEADER;
}

static Status write_own(void *context, const Task *write, int64_t offset, const void *bytes,
                        int64_t length, Error *error) {
    const RankRun *self = context;
    const Collector *collector = self->sink.collector;
    ServerRequest request = {
        REQUEST_REMAINDER, write->dataset,
        .not_finite = collector_count_not_finite(collector, write->dataset, bytes, length)};
    Message *message = server_message(self, request, shared_result_remainder_bound(length));
    if (!message)
        return error_out_of_memory(error);
    Remainder remainder = {payload_of(message)};
    Status status =
        shared_result_write(collector->shared, collector_place(collector, write, offset), bytes,
                            length, &remainder, error);
    request_of(message)->length = remainder.length;
    message->length = (int64_t)sizeof request + remainder.length;
    return ranks_post_or_drop(self->ranks, RANK_LEADER, message, status);
}

Sink writes_sink(RankRun *self) {
    return (Sink){.accept = write_own, .context = self, .collector = self->run->sink->collector};
}

Status writes_flush(void *run, int task, Error *error) {
    const RankRun *self = rank_run_of(run);
    TRY(shared_result_flush(self->sink.collector->shared, error));
    return server_send(self, rank_bit(RANK_LEADER), (ServerRequest){REQUEST_FLUSHED, task}, error);
}

Status writes_answer_remainder(RankRun *self, Message *message, Error *error) {
    const ServerRequest *request = request_of(message);
    Collector *collector = self->run->sink->collector;
    collector_add_not_finite(collector, request->subject, request->not_finite);
    return shared_result_complete(collector->shared,
                                  (Remainder){payload_of(message), request->length}, error);
}

// Ranks on one host have one cache of the file.
void writes_answer_flushed(RankRun *self, Message *message) {
    const Collector *collector = self->run->sink->collector;
    const Task *write = &self->run->plan->tasks.items[request_of(message)->subject];
    if (!ranks_share_host(self->ranks, message->rank, RANK_LEADER))
        shared_result_forget(collector->shared, collector_place(collector, write, 0));
}
