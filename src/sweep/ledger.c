#include "sweep/ledger.h"

// The rows that have one level, step, operation, kind and device. A step may do the same operation
// several times, and the nth time at one point is added to the nth at the others.
typedef struct Account {
    Indices rows;
    int entry, used; // the latest point's number in the ledger, and how many rows it has had
} Account;

static void add_row(Ledger *ledger, const TimingRow *row, int level, Arena *scratch) {
    Arena *arena = ledger->arena;
    const char *key =
        arena_format(scratch, "%d %d %s %s\n%s", level, row->device, row->kind, row->op, row->step);
    Account *account = table_get(&ledger->accounts, key);
    if (!account) {
        account = ARENA_NEW(arena, Account, 1);
        table_put(arena, &ledger->accounts, arena_format(arena, "%s", key), account);
    }
    account->used = account->entry == ledger->entries ? account->used + 1 : 1;
    account->entry = ledger->entries;
    if (account->used > account->rows.count) {
        LIST_PUSH(arena, account->rows, ledger->rows.count);
        LIST_PUSH(
            arena, ledger->rows,
            ((TimingRow){arena_format(arena, "%s", row->step), arena_format(arena, "%s", row->op),
                         row->kind, row->device, row->start}));
    }
    TimingRow *sum = &ledger->rows.items[account->rows.items[account->used - 1]];
    sum->seconds += row->seconds;
    sum->flops += row->flops;
    sum->bytes += row->bytes;
    ledger->flops += row->flops;
}

static void add_traffic(Traffic *traffic, const Walk *walk, TaskKind kind, Arena *scratch) {
    LIST(Interval) intervals = {0};
    for (int id = 0; id < walk->plan->tasks.count; id++) {
        const Task *task = &walk->plan->tasks.items[id];
        if (task->kind == kind && task->level >= walk->level) {
            LIST_PUSH(scratch, intervals, walk->outcome.tasks[id]);
            traffic->bytes += task->bytes;
        }
    }
    traffic->seconds += intervals_cover(scratch, intervals.items, intervals.count);
}

void ledger_add(Ledger *ledger, const Walk *walk, Arena *scratch) {
    ledger->entries++;
    for (int level = walk->level; level < walk->course->level_count; level++) {
        TimingRows rows = timing_rows(scratch, walk->plan, &walk->outcome, level, ledger->origin);
        LIST_EACH(row, rows)
            add_row(ledger, row, level, scratch);
    }
    add_traffic(&ledger->read, walk, TASK_READ, scratch);
    add_traffic(&ledger->written, walk, TASK_WRITE, scratch);
}
