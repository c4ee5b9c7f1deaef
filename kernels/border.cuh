// Tells a conditional node of the graph whether its body is to run.
#pragma once

#include "program_launch.h"

// NVRTC has no header that declares it; the driver supplies it when the kernel is loaded.
extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(unsigned long long handle,
                                                                      unsigned value);

__device__ inline void pass_border(const BorderLaunch &border) {
    if (border.passes)
        ++*border.passes;
    if (border.condition)
        cudaGraphSetConditional(border.handle,
                                *border.condition && !*(const volatile long long *)border.stop);
}

// The same at the end of a bundle. Outside a graph there is no node, and the host sees to the
// border.
__device__ inline void close_body(BorderLaunch border, const bool *condition) {
    border.condition = reinterpret_cast<const unsigned char *>(condition);
    if (threadIdx.x == 0 && blockIdx.x == 0 && border.passes)
        pass_border(border);
}
