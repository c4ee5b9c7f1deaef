#include "cli/report/dag.h"

#include <string.h>

// As in "w, V": a step binds no more names than this.
enum { MOST_NAMES = 4 };

// "cg.r" belongs to the loop "cg". What begins with a slash is the path of a saved value.
static char *outermost(Arena *arena, const char *step, size_t length) {
    const char *dot = step[0] == '/' ? NULL : memchr(step, '.', length);
    return arena_substring(arena, step, dot ? (size_t)(dot - step) : length);
}

static DagNode *node_named(Dag *dag, const char *step) {
    const char *name = outermost(dag->arena, step, strlen(step));
    DagNode *node = table_get(&dag->by_name, name);
    if (!node) {
        node = ARENA_MAKE(dag->arena, DagNode, name, dag->step_count++);
        LIST_PUSH(dag->arena, dag->nodes, node);
        table_put(dag->arena, &dag->by_name, name, node);
    }
    return node;
}

// Commas separate steps, but a step's own name may have them too, so the longest known name wins.
Indices dag_find(const Dag *dag, const char *steps) {
    Indices found = {0};
    for (const char *at = steps; *at; at += strspn(at, ", ")) {
        const DagNode *best = NULL;
        size_t taken = strcspn(at, ",");
        size_t length = taken;
        for (int names = 0; names < MOST_NAMES; names++) {
            const DagNode *node = table_get(&dag->by_name, outermost(dag->arena, at, length));
            if (node && node != best) {
                best = node;
                taken = length;
            }
            length += at[length] ? 1 + strcspn(at + length + 1, ",") : 0;
        }
        if (best)
            LIST_PUSH(dag->arena, found, best->index);
        at += taken;
    }
    indices_sort_distinct(&found);
    return found;
}

static void add_times(Dag *dag, const Profile *profile) {
    LIST_EACH(bar, profile->bars) {
        Indices named = dag_find(dag, (*bar)->row->step);
        LIST_EACH(index, named) {
            DagNode *node = dag->nodes.items[*index];
            BarGroup *work = named.count == 1 ? &node->own[(*bar)->kind] : &node->shared;
            LIST_PUSH(dag->arena, work->bars, *bar);
        }
    }
    LIST_EACH(node, dag->nodes)
        for (int kind = 0; kind <= KIND_COUNT; kind++) {
            BarGroup *work = kind < KIND_COUNT ? &(*node)->own[kind] : &(*node)->shared;
            work->step = (*node)->name;
            work->kind = kind < KIND_COUNT ? (TaskKind)kind : TASK_COMPUTE;
            profile_add_up(profile, work);
        }
}

Dag dag_of(const Profile *profile) {
    const Record *record = &profile->record;
    Dag dag = {profile->arena};
    LIST_EACH(edge, record->edges) {
        DagNode *from = node_named(&dag, edge->from);
        const DagNode *to = node_named(&dag, edge->to);
        if (from != to)
            LIST_PUSH(dag.arena, from->to, to->index);
    }
    LIST_EACH(node, dag.nodes)
        indices_sort_distinct(&(*node)->to);
    // A step that is saved as it is made, from nothing, has no edge.
    LIST_EACH(row, record->timing)
        if (record->edges.items && strcmp(row->kind, task_kind_names[TASK_WRITE]) == 0)
            node_named(&dag, row->step);
    add_times(&dag, profile);
    return dag;
}
