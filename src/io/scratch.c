#include "io/scratch.h"

#include "base/system.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bool open_unnamed(const char *folder, int *descriptor) {
    *descriptor = open(folder, O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);
    // Network file systems lack that, and take a file that loses its name at once.
    if (*descriptor >= 0 || (errno != EOPNOTSUPP && errno != EISDIR))
        return *descriptor >= 0;
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/.lapipe-scratch.XXXXXX", folder) >= (int)sizeof path) {
        errno = ENAMETOOLONG;
        return false;
    }
    *descriptor = mkostemp(path, O_CLOEXEC);
    return *descriptor >= 0 && unlink(path) == 0;
}

Status scratch_open(const char *folder, int64_t bytes, int *descriptor, Error *error) {
    *descriptor = -1;
    if (!system_make_folders(folder) || !open_unnamed(folder, descriptor))
        return error_from_errno(error, STATUS_MACHINE, "cannot make a scratch file in %s", folder);
    if (!system_claim_space(*descriptor, bytes))
        return error_from_errno(error, STATUS_MACHINE,
                                "no room for a scratch file of %s in %s (--scratch names another "
                                "folder)",
                                bytes_text((double)bytes).chars, folder);
    return STATUS_OK;
}
