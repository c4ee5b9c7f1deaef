// cuSPARSE, which is checked as the other libraries are. Its descriptors belong to no GPU, so their
// addresses are checked as they are made.
#include "layer.h"

#include <cusparse.h>

cusparseStatus_t cusparseCreate(cusparseHandle_t *handle) {
    layer_take_card();
    cusparseStatus_t result = REAL(cusparseCreate)(handle);
    layer_release_card();
    if (result == CUSPARSE_STATUS_SUCCESS)
        layer_note(KIND_SPARSE, *handle, 1, current_gpu);
    return result;
}

cusparseStatus_t cusparseDestroy(cusparseHandle_t handle) {
    layer_require_current(__func__, KIND_SPARSE, handle);
    layer_forget(KIND_SPARSE, handle);
    return REAL(cusparseDestroy)(handle);
}

cusparseStatus_t cusparseSetStream(cusparseHandle_t handle, cudaStream_t streamId) {
    layer_require_same(__func__, KIND_SPARSE, handle, KIND_STREAM, streamId);
    return REAL(cusparseSetStream)(handle, streamId);
}

cusparseStatus_t cusparseCreateConstCsr(cusparseConstSpMatDescr_t *spMatDescr, int64_t rows,
                                        int64_t cols, int64_t nnz, const void *csrRowOffsets,
                                        const void *csrColInd, const void *csrValues,
                                        cusparseIndexType_t csrRowOffsetsType,
                                        cusparseIndexType_t csrColIndType,
                                        cusparseIndexBase_t idxBase, cudaDataType valueType) {
    memory_require_usable(__func__, "the starts", csrRowOffsets, current_gpu);
    memory_require_usable(__func__, "the indices", csrColInd, current_gpu);
    memory_require_usable(__func__, "the values", csrValues, current_gpu);
    return REAL(cusparseCreateConstCsr)(spMatDescr, rows, cols, nnz, csrRowOffsets, csrColInd,
                                        csrValues, csrRowOffsetsType, csrColIndType, idxBase,
                                        valueType);
}

cusparseStatus_t cusparseCreateConstDnVec(cusparseConstDnVecDescr_t *dnVecDescr, int64_t size,
                                          const void *values, cudaDataType valueType) {
    memory_require_usable(__func__, "the vector", values, current_gpu);
    return REAL(cusparseCreateConstDnVec)(dnVecDescr, size, values, valueType);
}

cusparseStatus_t cusparseCreateDnVec(cusparseDnVecDescr_t *dnVecDescr, int64_t size, void *values,
                                     cudaDataType valueType) {
    memory_require_usable(__func__, "the result", values, current_gpu);
    return REAL(cusparseCreateDnVec)(dnVecDescr, size, values, valueType);
}

cusparseStatus_t cusparseSpMV(cusparseHandle_t handle, cusparseOperation_t opA, const void *alpha,
                              cusparseConstSpMatDescr_t matA, cusparseConstDnVecDescr_t vecX,
                              const void *beta, cusparseDnVecDescr_t vecY, cudaDataType computeType,
                              cusparseSpMVAlg_t alg, void *externalBuffer) {
    layer_require_current(__func__, KIND_SPARSE, handle);
    memory_require_usable(__func__, "the workspace", externalBuffer, current_gpu);
    layer_count_work();
    layer_take_card();
    cusparseStatus_t result = REAL(cusparseSpMV)(handle, opA, alpha, matA, vecX, beta, vecY,
                                                 computeType, alg, externalBuffer);
    layer_release_card();
    return result;
}
