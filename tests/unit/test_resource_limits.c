// Control groups as files in a temporary folder, and Slurm's variables.
#include "support.h"

#include "base/system.h"

#include <ftw.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define UNLIMITED INT64_MAX
#define GROUPS "proc/self/cgroup"
#define MOUNTS "proc/self/mountinfo"
#define OTHER_MOUNT "22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"
#define SECOND_VERSION OTHER_MOUNT "30 22 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
#define FIRST_VERSION(top)                                                                         \
    OTHER_MOUNT "31 22 0:27 " top " /cg/set rw - cgroup cgroup rw,cpuset\n"                        \
                "32 22 0:28 " top " /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"           \
                "33 22 0:29 " top " /cg/memory rw shared:9 - cgroup cgroup rw,memory\n"

enum { MAX_SETTINGS = 10 };

typedef struct Setting {
    const char *name, *text; // of a variable if the name is in capitals, else of a file
} Setting;

typedef struct Case {
    const char *name;
    ResourceLimits expected;
    Setting settings[MAX_SETTINGS];
} Case;

static const Case cases[] = {
    {"nothing to read", {UNLIMITED, UNLIMITED, 1}},
    {"version 2 without limits",
     {UNLIMITED, UNLIMITED, 1},
     {{GROUPS, "0::/job\n"},
      {MOUNTS, SECOND_VERSION},
      {"cg/job/memory.max", "max\n"},
      {"cg/job/cpu.max", "max 100000\n"},
      {"cg/other/memory.max", "5\n"}}},
    {"version 2, where parents have the lower limits",
     {3, 4000, 1},
     {{GROUPS, "0::/job/step:0/task\n"},
      {MOUNTS, SECOND_VERSION},
      {"cg/job/step:0/task/memory.max", "max\n"},
      {"cg/job/step:0/task/cpu.max", "800000 100000\n"},
      {"cg/job/step:0/memory.max", "9000\n"},
      {"cg/job/step:0/cpu.max", "125000 50000\n"},
      {"cg/job/memory.max", "4000\n"}}},
    {"version 2 in a container",
     {1, 3000, 1},
     {{GROUPS, "0::/\n"},
      {MOUNTS, SECOND_VERSION},
      {"cg/memory.max", "4000\n"},
      {"cg/memory.high", "3000\n"},
      {"cg/cpu.max", "10000 100000\n"}}},
    {"version 1, with a group for each controller",
     {2, 4000, 1},
     {{GROUPS, "5:cpuset:/wrong\n4:cpu,cpuacct:/a/b\n3:memory:/job/step\n0::/wrong\n"},
      {MOUNTS, FIRST_VERSION("/")},
      {"cg/cpu,cpuacct/a/b/cpu.cfs_quota_us", "-1\n"},
      {"cg/cpu,cpuacct/a/b/cpu.cfs_period_us", "100000\n"},
      {"cg/cpu,cpuacct/a/cpu.cfs_quota_us", "200000\n"},
      {"cg/cpu,cpuacct/a/cpu.cfs_period_us", "100000\n"},
      {"cg/cpu,cpuacct/wrong/cpu.max", "1 1\n"},
      {"cg/memory/job/step/memory.limit_in_bytes", "9223372036854771712\n"},
      {"cg/memory/job/memory.limit_in_bytes", "4000\n"},
      {"cg/memory/wrong/memory.limit_in_bytes", "5\n"}}},
    {"version 1 in a container, below the group that is mounted",
     {UNLIMITED, 2000, 1},
     {{GROUPS, "3:memory:/docker/1/inner\n"},
      {MOUNTS, FIRST_VERSION("/docker/1")},
      {"cg/memory/inner/memory.limit_in_bytes", "2000\n"},
      {"cg/memory/memory.limit_in_bytes", "4000\n"}}},
    {"version 1 in a container, whose parent is hidden",
     {UNLIMITED, 1000, 1},
     {{GROUPS, "3:memory:/docker/1\n"},
      {MOUNTS, FIRST_VERSION("/docker/1")},
      {"cg/memory/memory.limit_in_bytes", "4000\n"},
      {"cg/memory/memory.stat", "cache 7\nhierarchical_memory_limit 1000\ntotal_cache 7\n"}}},
    {"lines that are cut short",
     {UNLIMITED, UNLIMITED, 1},
     {{GROUPS, "\n0\n0:\n0::/\n"},
      {MOUNTS, "\n - \n1 2 - cgroup2 a b\n1 2 3 / /cg - cgroup2\n" SECOND_VERSION},
      {"cg/cpu.max", "5"},
      {"cg/memory.max", ""}}},
    {"Slurm's memory for a node",
     {4, 100 * MIB, 1},
     {{"SLURM_CPUS_ON_NODE", "4"}, {"SLURM_MEM_PER_NODE", "100"}}},
    {"Slurm's memory for a core",
     {4, 400 * MIB, 1},
     {{"SLURM_CPUS_ON_NODE", "4"}, {"SLURM_MEM_PER_CPU", "100"}}},
    {"all of a node's memory", {UNLIMITED, UNLIMITED, 1}, {{"SLURM_MEM_PER_NODE", "0"}}},
    {"a group below Slurm's grant",
     {4, 4000, 1},
     {{GROUPS, "0::/\n"},
      {MOUNTS, SECOND_VERSION},
      {"cg/memory.max", "4000\n"},
      {"cg/cpu.max", "8 1\n"},
      {"SLURM_CPUS_ON_NODE", "4"},
      {"SLURM_MEM_PER_NODE", "100"}}},
    {"the last of a run of nodes",
     {UNLIMITED, UNLIMITED, 12},
     {{"SLURM_STEP_TASKS_PER_NODE", "5,12(x3),7"}, {"SLURM_NODEID", "3"}}},
    {"the node after a run",
     {UNLIMITED, UNLIMITED, 7},
     {{"SLURM_STEP_TASKS_PER_NODE", "5,12(x3),7"}, {"SLURM_NODEID", "4"}}},
    {"a node that is not listed",
     {UNLIMITED, UNLIMITED, 1},
     {{"SLURM_STEP_TASKS_PER_NODE", "5,12(x3),7"}, {"SLURM_NODEID", "5"}}},
    {"mpirun within a step",
     {UNLIMITED, UNLIMITED, 3},
     {{"SLURM_STEP_TASKS_PER_NODE", "1(x2)"}, {"OMPI_COMM_WORLD_LOCAL_SIZE", "3"}}},
    {"MPICH", {UNLIMITED, UNLIMITED, 2}, {{"MPI_LOCALNRANKS", "2"}}},
};

static void apply(const char *root, Setting setting) {
    if (setting.name[0] < 'a') {
        assert_int_equal(setenv(setting.name, setting.text, 1), 0);
        return;
    }
    char path[PATH_MAX];
    char folder[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, setting.name);
    path_folder(path, folder);
    assert_true(system_make_folders(folder));
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(setting.text, file);
    assert_int_equal(fclose(file), 0);
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *place) {
    (void)file;
    (void)kind;
    (void)place;
    return remove(path);
}

static void test_case(void **state) {
    const Case *tried = *state;
    char root[] = "resource_limits-XXXXXX";
    assert_non_null(mkdtemp(root));
    assert_int_equal(clearenv(), 0);
    for (int i = 0; i < MAX_SETTINGS && tried->settings[i].name; i++)
        apply(root, tried->settings[i]);
    ResourceLimits found = resource_limits_read(root);
    assert_int_equal(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    assert_int_equal(found.cores, tried->expected.cores);
    assert_int_equal(found.memory_bytes, tried->expected.memory_bytes);
    assert_int_equal(found.processes, tried->expected.processes);
}

int main(void) {
    struct CMUnitTest tests[COUNT_OF(cases)];
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        tests[i] =
            (struct CMUnitTest){cases[i].name, test_case, .initial_state = (void *)&cases[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
