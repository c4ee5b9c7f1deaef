// Finds the binary of generated source in the cache, or else has it compiled.
#include "base/hash.h"
#include "base/module.h"
#include "exec/cuda/session.h"

#include <inttypes.h>

// The runtime's version stands for that of NVRTC, which comes with it and takes longer to ask.
static Status write_key(const Session *session, const char *source, Text *key, Error *error) {
    static const char *const options[] = {COMPILER_OPTIONS};
    int toolkit = 0;
    CUDA_TRY(cudaRuntimeGetVersion(&toolkit));
    uint64_t headers = HASH_START;
    for (int i = 0; i < embedded_header_count; i++)
        headers = hash_string(headers, embedded_header_texts[i]);
    text_append(key, "CUDA %d, sm_%d, headers %016" PRIx64, toolkit, session->architecture,
                headers);
    for (size_t i = 0; i < COUNT_OF(options); i++)
        text_append(key, " %s", options[i]);
    text_append(key, "\n%s", source);
    return key->failed ? error_out_of_memory(error) : STATUS_OK;
}

static Status compile(Session *session, const char *source, Binary *binary, Error *error) {
    const Compiler *compiler = NULL;
    TRY(module_load(COMPILER_MODULE, COMPILER_SYMBOL, (const void **)&compiler, error));
    pthread_mutex_lock(&session->lock);
    session->compiler = compiler;
    pthread_mutex_unlock(&session->lock);
    return compiler->build(source, session->architecture, binary, error);
}

Status binaries_get(Session *session, int index, Error *error) {
    Kernel *kernel = session->kernels.items[session->earlier_kernels + index];
    Text key = {0};
    Status status = write_key(session, kernel->source, &key, error);
    if (status == STATUS_OK && !cache_fetch(key.chars, &kernel->binary)) {
        status = compile(session, kernel->source, &kernel->binary, error);
        if (status == STATUS_OK)
            cache_store(key.chars, &kernel->binary);
    }
    text_free(&key);
    return status;
}
