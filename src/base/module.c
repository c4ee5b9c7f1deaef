#include "base/module.h"

#include "base/system.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static bool find_module(const char *name, char *path) {
    static const char *const places[] = {".", "../lib/lapipe"};
    char program[PATH_MAX] = "";
    char folder[PATH_MAX];
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return false;
    path_folder(program, folder);
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (snprintf(path, PATH_MAX, "%s/%s/lapipe-%s.so", folder, places[i], name) < PATH_MAX &&
            access(path, F_OK) == 0)
            return true;
    return false;
}

bool module_exists(const char *name) {
    char path[PATH_MAX];
    return find_module(name, path);
}

static int has_name(struct dl_phdr_info *object, size_t size, void *name) {
    (void)size;
    const char *slash = strrchr(object->dlpi_name, '/');
    return slash && strcmp(slash + 1, name) == 0;
}

// Asks the loader, since each module has a copy of this file.
bool module_is_loaded(const char *name) {
    char file[NAME_MAX + 1];
    snprintf(file, sizeof file, "lapipe-%s.so", name);
    return dl_iterate_phdr(has_name, file) != 0;
}

Status module_load(const char *name, const char *symbol, const void **table, Error *error) {
    char path[PATH_MAX];
    if (!find_module(name, path))
        return error_set(error, STATUS_MACHINE,
                         "lapipe-%s.so is neither beside the program nor in ../lib/lapipe from it",
                         name);
    void *module = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    *table = module ? dlsym(module, symbol) : NULL;
    if (!*table)
        return error_set(error, STATUS_MACHINE, "cannot load lapipe-%s.so: %s", name, dlerror());
    const char *version = *(const char *const *)*table;
    if (strcmp(version, LAPIPE_VERSION) != 0)
        return error_set(error, STATUS_MACHINE, "%s belongs to lapipe %s, and this is %s", path,
                         version, LAPIPE_VERSION);
    return STATUS_OK;
}
