#include "exec/cuda/compiler/compiler.h"

#include <nvrtc.h>
#include <stdlib.h>

Label compiler_version(void) {
    int major = 0;
    int minor = 0;
    Label label = {0};
    if (nvrtcVersion(&major, &minor) == NVRTC_SUCCESS)
        label_append(&label, "NVRTC %d.%d", major, minor);
    return label;
}

static Status report_failure(nvrtcProgram program, nvrtcResult result, Error *error) {
    size_t size = 0;
    char *log = program && nvrtcGetProgramLogSize(program, &size) == NVRTC_SUCCESS
                    ? calloc(size + 1, 1)
                    : NULL;
    bool logged = log && nvrtcGetProgramLog(program, log) == NVRTC_SUCCESS;
    error_format(error, "cannot compile a kernel: %s: %s", nvrtcGetErrorString(result),
                 logged ? log : "no log");
    free(log);
    return STATUS_MACHINE;
}

// The newest that this NVRTC knows, up to the card's; or the card's, for NVRTC to refuse.
static int known_architecture(int card) {
    int known[64];
    int count = 0;
    if (nvrtcGetNumSupportedArchs(&count) != NVRTC_SUCCESS || count > (int)COUNT_OF(known) ||
        nvrtcGetSupportedArchs(known) != NVRTC_SUCCESS)
        return card;
    int newest = 0;
    for (int i = 0; i < count; i++)
        if (known[i] <= card && known[i] > newest)
            newest = known[i];
    return newest ? newest : card;
}

Status compiler_build(const char *source, int architecture, Binary *binary, Error *error) {
    int known = known_architecture(architecture);
    bool to_ptx = known != architecture;
    Label target = label_format("--gpu-architecture=%s_%d", to_ptx ? "compute" : "sm", known);
    const char *const options[] = {target.chars, COMPILER_OPTIONS};
    *binary = (Binary){0};
    nvrtcProgram program = NULL;
    nvrtcResult result = nvrtcCreateProgram(&program, source, "lapipe.cu", embedded_header_count,
                                            embedded_header_texts, embedded_header_names);
    if (result == NVRTC_SUCCESS)
        result = nvrtcCompileProgram(program, (int)COUNT_OF(options), options);
    if (result == NVRTC_SUCCESS)
        result = (to_ptx ? nvrtcGetPTXSize : nvrtcGetCUBINSize)(program, &binary->size);
    if (result == NVRTC_SUCCESS) {
        binary->bytes = malloc(binary->size);
        result = binary->bytes ? (to_ptx ? nvrtcGetPTX : nvrtcGetCUBIN)(program, binary->bytes)
                               : NVRTC_ERROR_OUT_OF_MEMORY;
    }
    Status status = result == NVRTC_SUCCESS ? STATUS_OK : report_failure(program, result, error);
    if (program && nvrtcDestroyProgram(&program) != NVRTC_SUCCESS && status == STATUS_OK)
        status = error_set(error, STATUS_MACHINE, "cannot release an NVRTC program");
    return status;
}
