// Plans are estimated and never measured, so they are the same in every run, and so are the bits of
// the results. They are kept until the process ends.
#include "exec/cpu/fftw/module.h"

#include "base/system.h"
#include "exec/backend.h"

#include <fftw3.h>
#include <stdlib.h>
#include <string.h>

// A plan serves any arrays that are aligned as its own were.
typedef struct PlanKey {
    int64_t numbers[8];
} PlanKey;

typedef struct KeptPlan {
    struct KeptPlan *next;
    PlanKey key;
    void *plan;
} KeptPlan;

static KeptPlan *kept_plans;

#define MAKE_PLAN(lines, routine, ...)                                                             \
    ((lines)->is_single ? (void *)fftwf_plan_guru64_##routine(__VA_ARGS__, FFTW_ESTIMATE)          \
                        : (void *)fftw_plan_guru64_##routine(__VA_ARGS__, FFTW_ESTIMATE))
#define EXECUTE(lines, routine, ...)                                                               \
    ((lines)->is_single ? fftwf_execute_##routine(__VA_ARGS__)                                     \
                        : fftw_execute_##routine(__VA_ARGS__))

static void *make_plan(const FourierLines *lines, void *from, void *to) {
    fftw_iodim64 along = {lines->length, 1, 1};
    fftw_iodim64 across = {lines->count, lines->distances[0], lines->distances[1]};
    if (lines->kind == FOURIER_FROM_REAL)
        return MAKE_PLAN(lines, dft_r2c, 1, &along, 1, &across, from, to);
    if (lines->kind == FOURIER_TO_REAL)
        return MAKE_PLAN(lines, dft_c2r, 1, &along, 1, &across, from, to);
    int sign = lines->kind == FOURIER_FORWARD ? FFTW_FORWARD : FFTW_BACKWARD;
    return MAKE_PLAN(lines, dft, 1, &along, 1, &across, from, to, sign);
}

// FFTW runs plans on any threads, but makes only one at a time.
static Status find_plan(const FourierLines *lines, void *from, void *to, void **plan,
                        Error *error) {
    static pthread_mutex_t planner = PTHREAD_MUTEX_INITIALIZER;
    PlanKey key = {{lines->kind, lines->is_single, lines->length, lines->count, lines->distances[0],
                    lines->distances[1], fftwf_alignment_of(from), fftwf_alignment_of(to)}};
    SCOPED_LOCK(&planner);
    KeptPlan *kept = kept_plans;
    while (kept && memcmp(&kept->key, &key, sizeof key) != 0)
        kept = kept->next;
    if (!kept) {
        kept = malloc(sizeof *kept);
        if (!kept)
            return error_out_of_memory(error);
        *kept = (KeptPlan){kept_plans, key, make_plan(lines, from, to)};
        kept_plans = kept;
    }
    *plan = kept->plan;
    return *plan ? STATUS_OK : error_set(error, STATUS_MACHINE, "FFTW cannot plan this transform");
}

static Status transform(const FourierLines *lines, void *from, void *to, Error *error) {
    void *plan = NULL;
    TRY(find_plan(lines, from, to, &plan, error));
    if (lines->kind == FOURIER_FROM_REAL)
        EXECUTE(lines, dft_r2c, plan, from, to);
    else if (lines->kind == FOURIER_TO_REAL)
        EXECUTE(lines, dft_c2r, plan, from, to);
    else
        EXECUTE(lines, dft, plan, from, to);
    return STATUS_OK;
}

static Label describe(void) {
    return label_format("%s", fftw_version);
}

MODULE_EXPORT const FftwCalls lapipe_fftw = {LAPIPE_VERSION, transform, describe};
