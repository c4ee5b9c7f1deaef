// Lays a graph out in columns. Each node moves towards its neighbours, which untangles the edges.
#include "cli/report/dag.h"

#include <math.h>

enum { COLUMN_GAP = 40, ROW_GAP = 12, MARGIN = 4, ROUNDS = 12 };

typedef LIST(DagNode *) DagColumn;

typedef enum Visit { VISIT_NONE, VISIT_OPEN, VISIT_DONE } Visit;

// Depth-first search that lists the nodes in post-order and drops back edges. There can be cycles,
// since rewrites can make two steps use parts of each other.
static void visit(const Dag *dag, int index, Visit *visits, Indices *finished) {
    Indices *to = &dag->nodes.items[index]->to;
    int kept = 0;
    visits[index] = VISIT_OPEN;
    LIST_EACH(next, *to) {
        if (visits[*next] == VISIT_NONE)
            visit(dag, *next, visits, finished);
        if (visits[*next] == VISIT_DONE)
            to->items[kept++] = *next;
    }
    to->count = kept;
    visits[index] = VISIT_DONE;
    LIST_PUSH(dag->arena, *finished, index);
}

// Puts each node in its earliest column, and then moves it right, up to its first use.
static int choose_columns(const Dag *dag) {
    DagNode **nodes = dag->nodes.items;
    Visit *visits = ARENA_NEW(dag->arena, Visit, dag->step_count);
    Indices finished = {0};
    for (int index = 0; index < dag->step_count; index++)
        if (visits[index] == VISIT_NONE)
            visit(dag, index, visits, &finished);
    int count = 0;
    for (int i = finished.count - 1; i >= 0; i--) {
        const DagNode *node = nodes[finished.items[i]];
        count = (int)larger(count, node->column + 1);
        LIST_EACH(next, node->to)
            nodes[*next]->column = (int)larger(nodes[*next]->column, node->column + 1);
    }
    LIST_EACH(index, finished) {
        DagNode *node = nodes[*index];
        int first_use = node->to.count > 0 ? count : node->column + 1;
        LIST_EACH(next, node->to)
            first_use = (int)smaller(first_use, nodes[*next]->column);
        node->column = first_use - 1;
    }
    return count;
}

// Routes all the long edges of a node through one dummy node in the next column.
static void add_dummy_node(Dag *dag, DagNode *node) {
    Indices all = node->to;
    DagNode *dummy = NULL;
    node->to = (Indices){0};
    LIST_EACH(next, all) {
        bool is_far = dag->nodes.items[*next]->column > node->column + 1;
        if (is_far && !dummy) {
            dummy = ARENA_MAKE(dag->arena, DagNode, .column = node->column + 1);
            LIST_PUSH(dag->arena, node->to, dag->nodes.count);
            LIST_PUSH(dag->arena, dag->nodes, dummy);
        }
        Indices *list = is_far ? &dummy->to : &node->to;
        LIST_PUSH(dag->arena, *list, *next);
    }
}

static int compare_heights(const void *left, const void *right) {
    const DagNode *a = *(const DagNode *const *)left;
    const DagNode *b = *(const DagNode *const *)right;
    return a->y != b->y ? COMPARE(a->y, b->y) : COMPARE(a->x, b->x);
}

static double least_distance(const DagNode *a, const DagNode *b) {
    return (a->height + b->height) / 2 + ROW_GAP;
}

// Sorts a column's nodes by their target heights, and removes overlaps. Nodes that touch move as
// one cluster, to the mean of their targets.
static void remove_overlaps(Arena *arena, DagColumn column) {
    typedef struct NodeCluster {
        int first, count;
        double targets; // the sum of its nodes' targets, each less its packed offset
    } NodeCluster;
    NodeCluster *blocks = ARENA_NEW(arena, NodeCluster, column.count);
    double *packed = ARENA_NEW(arena, double, column.count);
    // Until the final placement, x only makes the sort stable.
    for (int i = 0; i < column.count; i++)
        column.items[i]->x = i;
    LIST_SORT(column, compare_heights);
    NodeCluster *end = blocks;
    for (int i = 0; i < column.count; i++) {
        packed[i] = i ? packed[i - 1] + least_distance(column.items[i - 1], column.items[i]) : 0;
        NodeCluster block = {i, 1, column.items[i]->y - packed[i]};
        for (; end > blocks && end[-1].targets / end[-1].count > block.targets / block.count; end--)
            block = (NodeCluster){end[-1].first, end[-1].count + block.count,
                                  end[-1].targets + block.targets};
        *end++ = block;
    }
    for (const NodeCluster *block = blocks; block < end; block++)
        for (int i = block->first; i < block->first + block->count; i++)
            column.items[i]->y = block->targets / block->count + packed[i];
}

static void move_to_neighbours(const Dag *dag, DagColumn column, bool looks_back,
                               bool looks_ahead) {
    LIST_EACH(node, column) {
        double sum = 0;
        int count = 0;
        for (int i = 0; looks_back && i < (*node)->from.count; i++, count++)
            sum += dag->nodes.items[(*node)->from.items[i]]->y;
        for (int i = 0; looks_ahead && i < (*node)->to.count; i++, count++)
            sum += dag->nodes.items[(*node)->to.items[i]]->y;
        (*node)->y = count > 0 ? sum / count : (*node)->y;
    }
    if (column.count > 0)
        remove_overlaps(dag->arena, column);
}

static void place_columns(Dag *dag, const DagColumn *columns, int count) {
    double top = INFINITY;
    double x = MARGIN;
    for (const DagColumn *column = columns; column < columns + count; column++) {
        double width = 0;
        LIST_EACH(node, *column)
            width = fmax(width, (*node)->width);
        LIST_EACH(node, *column) {
            (*node)->x = x;
            (*node)->width = width;
            top = fmin(top, (*node)->y - (*node)->height / 2);
        }
        x += width + COLUMN_GAP;
    }
    dag->width = x - COLUMN_GAP + MARGIN;
    LIST_EACH(node, dag->nodes) {
        (*node)->y += MARGIN - top;
        dag->height = fmax(dag->height, (*node)->y + (*node)->height / 2 + MARGIN);
    }
}

bool dag_lay_out(Dag *dag, int most) {
    if (dag->nodes.count > most)
        return false;
    int count = choose_columns(dag);
    DagColumn *columns = ARENA_NEW(dag->arena, DagColumn, count);
    for (int index = 0; index < dag->nodes.count; index++) {
        DagNode *node = dag->nodes.items[index];
        add_dummy_node(dag, node);
        if (dag->nodes.count > most)
            return false;
        LIST_PUSH(dag->arena, columns[node->column], node);
        LIST_EACH(next, node->to)
            LIST_PUSH(dag->arena, dag->nodes.items[*next]->from, index);
    }
    for (int round = 0; round < ROUNDS; round++)
        for (int i = 0; i < count; i++) {
            bool goes_right = round % 2 == 0;
            // The later rounds look both ways, which straightens the long edges.
            bool is_late = round >= ROUNDS / 2;
            move_to_neighbours(dag, columns[goes_right ? i : count - 1 - i], goes_right || is_late,
                               !goes_right || is_late);
        }
    place_columns(dag, columns, count);
    return true;
}
