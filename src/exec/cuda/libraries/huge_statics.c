// cuBLAS fills some 80 MiB of static tables as it loads, and a third of its loading time is the
// page faults of that. This module is linked with `-z initfirst`, so the constructor here runs when
// the libraries are mapped but have not begun, and can ask for huge pages.
#include "base/huge_pages.h"

#include <link.h>

static int advise_library(struct dl_phdr_info *library, size_t size, void *context) {
    (void)size;
    (void)context;
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *part = &library->dlpi_phdr[i];
        ElfW(Addr) zeros = library->dlpi_addr + part->p_vaddr + part->p_filesz;
        if (part->p_type == PT_LOAD)
            // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers
            huge_pages_advise((void *)zeros, part->p_memsz - part->p_filesz);
    }
    return 0;
}

__attribute__((constructor)) static void advise_libraries(void) {
    dl_iterate_phdr(advise_library, NULL);
}
