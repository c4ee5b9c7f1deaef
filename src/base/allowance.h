// What a container or a batch system allows this process on its node, besides its affinity mask.
// The processes that one launcher started there are taken to share it.
#pragma once

#include <stdint.h>

typedef struct Allowance {
    int64_t cores, memory_bytes; // INT64_MAX where there is no limit
    int processes;               // that share them; one at least
} Allowance;

// The lowest limits of the process's control groups, in either version, of their parents, and of
// its Slurm job. `root` is put before /proc and /sys: "" but in tests. What cannot be read is no
// limit.
Allowance allowance_read(const char *root);
