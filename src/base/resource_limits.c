#include "base/system.h"

#include "base/numbers.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_BYTES = 2 * PATH_MAX };

// Anything but a positive number, such as "max" or -1, is no limit.
static int64_t limit_in(const char *text) {
    int64_t number = text ? strtoll(text, NULL, 10) : 0;
    return number > 0 ? number : INT64_MAX;
}

static FILE *open_in(const char *folder, const char *name) {
    char path[PATH_MAX];
    return snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : NULL;
}

// What follows `key` in the first line that starts with it, or NULL. `line` has LINE_BYTES.
static const char *read_value(const char *folder, const char *name, const char *key, char *line) {
    FILE *file = open_in(folder, name);
    const char *value = NULL;
    while (file && !value && fgets(line, LINE_BYTES, file))
        value = strncmp(line, key, strlen(key)) == 0 ? line + strlen(key) : NULL;
    if (file)
        fclose(file);
    return value;
}

static int64_t read_limit(const char *folder, const char *name, const char *key) {
    char line[LINE_BYTES];
    return limit_in(read_value(folder, name, key, line));
}

static void apply_quota(ResourceLimits *limits, int64_t quota, int64_t period) {
    if (quota != INT64_MAX && period != INT64_MAX)
        limits->cores = smaller(limits->cores, divide_up(quota, period));
}

static void apply_memory(ResourceLimits *limits, int64_t bytes) {
    limits->memory_bytes = smaller(limits->memory_bytes, bytes);
}

// A folder has the files of one version, and of the controllers that are mounted there.
static void apply_folder(ResourceLimits *limits, const char *folder) {
    apply_memory(limits, read_limit(folder, "memory.max", ""));
    // Past this one a process is not killed, but all but stands still.
    apply_memory(limits, read_limit(folder, "memory.high", ""));
    apply_memory(limits, read_limit(folder, "memory.limit_in_bytes", ""));
    // It covers the parents that a container does not show.
    apply_memory(limits, read_limit(folder, "memory.stat", "hierarchical_memory_limit "));
    apply_quota(limits, read_limit(folder, "cpu.cfs_quota_us", ""),
                read_limit(folder, "cpu.cfs_period_us", ""));
    char line[LINE_BYTES];
    const char *pair = read_value(folder, "cpu.max", "", line);
    if (pair)
        apply_quota(limits, limit_in(pair), limit_in(strchr(pair, ' ')));
}

static bool list_has(const char *list, const char *item) {
    size_t length = strlen(item);
    for (const char *at = list; (at = strstr(at, item)); at += length)
        if ((at == list || at[-1] == ',') && (at[length] == ',' || at[length] == '\0'))
            return true;
    return false;
}

// A line of mountinfo.
typedef struct Mount {
    const char *top; // the group that is mounted, which in a container need not be the root
    const char *place, *type, *options;
} Mount;

static bool parse_mount(char *line, Mount *mount) {
    char *rest = strstr(line, " - ");
    if (!rest)
        return false;
    rest += strlen(" - ");
    for (int field = 0; field < 4; field++)
        mount->top = strsep(&line, " ");
    mount->place = strsep(&line, " ");
    mount->type = strsep(&rest, " ");
    (void)strsep(&rest, " ");
    mount->options = strsep(&rest, " \n");
    return mount->place && mount->options;
}

static void apply_with_parents(ResourceLimits *limits, const char *root, Mount mount,
                               const char *group) {
    size_t hidden = strcmp(mount.top, "/") == 0 ? 0 : strlen(mount.top);
    bool is_below = strncmp(group, mount.top, hidden) == 0 && group[hidden] == '/';
    char folder[PATH_MAX];
    if (snprintf(folder, PATH_MAX, "%s%s%s", root, mount.place, is_below ? group + hidden : "") >=
        PATH_MAX)
        return;
    char *below = folder + strlen(root) + strlen(mount.place);
    for (char *end = below + strlen(below); end; end = strrchr(below, '/')) {
        *end = '\0';
        apply_folder(limits, folder);
    }
}

// `controller` is NULL for version 2, which has one tree for all.
static void apply_group(ResourceLimits *limits, const char *root, const char *controller,
                        const char *group) {
    FILE *mounts = open_in(root, "proc/self/mountinfo");
    for (char line[LINE_BYTES]; mounts && fgets(line, sizeof line, mounts);) {
        Mount mount;
        if (parse_mount(line, &mount) &&
            strcmp(mount.type, controller ? "cgroup" : "cgroup2") == 0 &&
            (!controller || list_has(mount.options, controller)))
            apply_with_parents(limits, root, mount, group);
    }
    if (mounts)
        fclose(mounts);
}

static void apply_groups(ResourceLimits *limits, const char *root) {
    FILE *groups = open_in(root, "proc/self/cgroup");
    for (char line[LINE_BYTES]; groups && fgets(line, sizeof line, groups);) {
        char *rest = line;
        (void)strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        const char *group = strsep(&rest, "\n");
        if (group && !controllers[0])
            apply_group(limits, root, NULL, group);
        if (group && list_has(controllers, "memory"))
            apply_group(limits, root, "memory", group);
        if (group && list_has(controllers, "cpu"))
            apply_group(limits, root, "cpu", group);
    }
    if (groups)
        fclose(groups);
}

// Not every cluster enforces what it grants, and some do so by killing the job.
static void apply_slurm(ResourceLimits *limits) {
    int64_t cores = limit_in(getenv("SLURM_CPUS_ON_NODE"));
    int64_t per_core = limit_in(getenv("SLURM_MEM_PER_CPU"));
    int64_t mebibytes = limit_in(getenv("SLURM_MEM_PER_NODE"));
    if (mebibytes == INT64_MAX && cores < INT_MAX && per_core < INT_MAX)
        mebibytes = cores * per_core;
    limits->cores = smaller(limits->cores, cores);
    if (mebibytes < INT64_MAX / MIB)
        apply_memory(limits, mebibytes * MIB);
}

// Slurm lists the tasks node by node: "2(x3),1" is 2 on each of three nodes, and then 1.
static int64_t slurm_tasks_here(void) {
    const char *node = getenv("SLURM_NODEID");
    int64_t before = node ? strtoll(node, NULL, 10) : 0;
    for (const char *at = getenv("SLURM_STEP_TASKS_PER_NODE"); at && before >= 0;) {
        const char *after = at + strspn(at, "0123456789");
        before -= strncmp(after, "(x", 2) == 0 ? limit_in(after + 2) : 1;
        if (before < 0)
            return limit_in(at);
        at = strchr(at, ',');
        at = at ? at + 1 : NULL;
    }
    return INT64_MAX;
}

// mpirun comes first, since it may itself have been started by srun.
static int count_processes(void) {
    int64_t count = limit_in(getenv("OMPI_COMM_WORLD_LOCAL_SIZE"));
    if (count == INT64_MAX)
        count = limit_in(getenv("MPI_LOCALNRANKS"));
    if (count == INT64_MAX)
        count = slurm_tasks_here();
    return count <= SHRT_MAX ? (int)count : 1;
}

ResourceLimits resource_limits_read(const char *root) {
    ResourceLimits limits = {INT64_MAX, INT64_MAX, count_processes()};
    apply_groups(&limits, root);
    apply_slurm(&limits);
    return limits;
}
