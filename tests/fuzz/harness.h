// What the fuzz targets share. Each is built with libFuzzer by scripts/fuzz, and otherwise with
// replay.c, as a test that runs the kept cases.
#pragma once

#include <stddef.h>
#include <stdint.h>

// libFuzzer's entry, which each target defines.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// Checks the job and, if it is valid, plans it for several machines and prints the plans. No file
// is read, so inputs go by their declared shapes. Aborts if the verifier refuses a plan, or if
// anything is printed that could drive a terminal.
void harness_try_job(const char *text, size_t length);
