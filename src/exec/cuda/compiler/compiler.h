// Compiles generated source with NVRTC. Needs no GPU.
#pragma once

#include "exec/cuda/compiler/cache.h"

// Without fused multiply-adds, joining two programs cannot change a bit of the result.
#define COMPILER_OPTIONS "--std=c++17", "--fmad=false"

// `architecture` is 90 for compute capability 9.0. For a card that is newer than NVRTC the result
// is PTX, which the driver compiles as it loads it. The caller frees `binary->bytes`.
Status compiler_build(const char *source, int architecture, Binary *binary, Error *error);

Label compiler_version(void);

// The backend has those two from a module, so that a job whose kernels are cached loads no NVRTC.
#define COMPILER_MODULE "nvrtc"
#define COMPILER_SYMBOL "lapipe_compiler"

typedef struct Compiler {
    const char *version;
    Status (*build)(const char *source, int architecture, Binary *binary, Error *error);
    Label (*describe)(void);
} Compiler;

// The files of kernels/ that generated source includes, which the build embeds.
extern const int embedded_header_count;
extern const char *const embedded_header_names[];
extern const char *const embedded_header_texts[];
