// The HDF5 library trusts what a file's headers say, and some damage there makes it crash.
#pragma once

// Until it is called again with NULL, a crash on this thread ends the process with an error that
// names the file, and STATUS_INVALID. Signals that a sanitizer or MPI handles are left to those.
void crashes_blame(const char *path);
