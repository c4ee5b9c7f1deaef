// Stands in for Nsight, through NVTX_INJECTION64_PATH: prints each range as it begins and ends.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>

static int push(const char *name) {
    return fprintf(stderr, "range begins: %s\n", name) < 0;
}

static int pop(void) {
    return fputs("range ends\n", stderr) < 0;
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t find_table);
int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t find_table) {
    const NvtxExportTableCallbacks *callbacks = find_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table = NULL;
    unsigned size = 0;
    if (!callbacks || !callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size))
        return 0;
    *table[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push;
    *table[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop;
    return 1;
}
