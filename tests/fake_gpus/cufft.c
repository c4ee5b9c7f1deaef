// cuFFT, which is checked as the other libraries are. Its handles are small numbers.
#include "layer.h"

#include <cufftXt.h>

static const void *object_of(cufftHandle plan) {
    static const char objects[1 << 16];
    return &objects[(size_t)plan % sizeof objects];
}

cufftResult cufftCreate(cufftHandle *plan) {
    layer_take_card();
    cufftResult result = REAL(cufftCreate)(plan);
    layer_release_card();
    if (result == CUFFT_SUCCESS)
        layer_note(KIND_FFT, object_of(*plan), 1, current_gpu);
    return result;
}

cufftResult cufftDestroy(cufftHandle plan) {
    layer_require_current(__func__, KIND_FFT, object_of(plan));
    layer_forget(KIND_FFT, object_of(plan));
    return REAL(cufftDestroy)(plan);
}

cufftResult cufftXtMakePlanMany(cufftHandle plan, int rank, long long *n, long long *inembed,
                                long long istride, long long idist, cudaDataType inputtype,
                                long long *onembed, long long ostride, long long odist,
                                cudaDataType outputtype, long long batch, size_t *workSize,
                                cudaDataType executiontype) {
    layer_require_current(__func__, KIND_FFT, object_of(plan));
    layer_take_card();
    cufftResult result =
        REAL(cufftXtMakePlanMany)(plan, rank, n, inembed, istride, idist, inputtype, onembed,
                                  ostride, odist, outputtype, batch, workSize, executiontype);
    layer_release_card();
    return result;
}

cufftResult cufftSetStream(cufftHandle plan, cudaStream_t stream) {
    layer_require_same(__func__, KIND_FFT, object_of(plan), KIND_STREAM, stream);
    return REAL(cufftSetStream)(plan, stream);
}

cufftResult cufftSetWorkArea(cufftHandle plan, void *workArea) {
    memory_require_usable(__func__, "the workspace", workArea, current_gpu);
    return REAL(cufftSetWorkArea)(plan, workArea);
}

cufftResult cufftXtExec(cufftHandle plan, void *input, void *output, int direction) {
    layer_require_current(__func__, KIND_FFT, object_of(plan));
    memory_require_usable(__func__, "the input", input, current_gpu);
    memory_require_usable(__func__, "the output", output, current_gpu);
    layer_count_work();
    layer_take_card();
    cufftResult result = REAL(cufftXtExec)(plan, input, output, direction);
    layer_release_card();
    return result;
}
