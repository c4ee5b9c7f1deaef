// Only the leader reads a checkpoint. It tells the others what a run skips, and writes the saved
// values into their memories.
#include "exec/ranks/rank_run_state.h"

#include <stdlib.h>

static Status restore_loop(RunState *run, const PlanBody *loop, Error *error) {
    RankRun *self = rank_run_of(run);
    int64_t serial = atomic_fetch_add(&self->server.reply_serial, 1);
    TRY(server_send(self, rank_bit(RANK_LEADER),
                    (ServerRequest){REQUEST_RESTORE_LOOP, loop->index, .serial = serial}, error));
    Message *reply = NULL;
    TRY(server_await(self, serial, &reply, error));
    free(reply);
    return STATUS_OK;
}

Status resuming_answer_loop(RankRun *self, Message *message, Error *error) {
    RunState *run = self->run;
    TRY(run->resume->restore_loop(run, &run->plan->bodies.items[request_of(message)->subject],
                                  error));
    return server_acknowledge(self, message, error);
}

// From the leader's bytes to the same place on each follower.
static Status share(const RankRun *self, void *bytes, size_t length, Error *error) {
    Envelope envelope = rank_run_envelope(self, TAG_RESUME);
    if (rank_run_leads(self))
        return ranks_send_to_each(self->ranks, rank_run_followers(self), envelope, bytes,
                                  (int64_t)length, error);
    return ranks_receive_into(self->ranks, envelope, bytes, length, error);
}

Status resuming_share(RankRun *self, Error *error) {
    RunState *run = self->run;
    const Plan *plan = run->plan;
    bool resumes = run->resume != NULL;
    TRY(share(self, &resumes, sizeof resumes, error));
    if (!resumes)
        return STATUS_OK;
    if (!run->resume)
        run->resume = ARENA_MAKE(
            run->arena, ResumeHook, ARENA_NEW(run->arena, int, plan->tasks.count),
            ARENA_NEW(run->arena, int64_t, plan->bodies.count), .restore_loop = restore_loop);
    TRY(share(self, run->resume->skipped_group, (size_t)plan->tasks.count * sizeof(int), error));
    TRY(share(self, run->resume->iterations, (size_t)plan->bodies.count * sizeof(int64_t), error));
    return share(self, run->outcome->checks, (size_t)plan->checks.count * sizeof(CheckValues),
                 error);
}
