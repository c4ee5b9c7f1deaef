// The compiler's module: its table.
#include "exec/backend.h"
#include "exec/cuda/compiler/compiler.h"

MODULE_EXPORT const Compiler lapipe_compiler = {
    .version = LAPIPE_VERSION, .build = compiler_build, .describe = compiler_version};
