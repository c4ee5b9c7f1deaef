// Runs a fuzz target on the files that are named, without libFuzzer.
#include "harness.h"

#include <stdbool.h>
#include <stdio.h>

static bool replay(const char *path) {
    static uint8_t bytes[1 << 20];
    FILE *file = fopen(path, "rb");
    if (!file)
        return false;
    size_t size = fread(bytes, 1, sizeof bytes, file);
    bool is_whole = feof(file);
    fclose(file);
    fprintf(stderr, "%s\n", path);
    return is_whole && LLVMFuzzerTestOneInput(bytes, size) == 0;
}

int main(int count, char **paths) {
    for (int i = 1; i < count; i++) {
        if (!replay(paths[i])) {
            fprintf(stderr, "cannot read all of %s\n", paths[i]);
            return 1;
        }
    }
    return count > 1 ? 0 : 2;
}
