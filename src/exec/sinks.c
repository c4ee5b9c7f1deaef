#include "exec/sinks.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"

void collector_begin_point(Collector *collector, int point) {
    collector->point = point;
    for (int i = 0; i < collector->plan->outputs.count; i++)
        collector->tallies[i] = (Tally){0};
}

ResultPlace collector_place(const Collector *collector, const Task *write, int64_t offset) {
    return (ResultPlace){write->dataset, collector->point, write->box, offset};
}

// What comes from a checkpoint lies at any address.
static bool part_is_finite(const char *parts, int64_t index, bool single) {
    if (single) {
        float part = 0;
        memcpy(&part, parts + index * (int64_t)sizeof part, sizeof part);
        return isfinite(part);
    }
    double part = 0;
    memcpy(&part, parts + index * (int64_t)sizeof part, sizeof part);
    return isfinite(part);
}

// Done here, on bytes that are in the cache anyway, so that it costs the device nothing.
int64_t collector_count_not_finite(const Collector *collector, int output, const void *bytes,
                                   int64_t length) {
    DType dtype = collector->plan->outputs.items[output].dtype;
    bool single = dtype_is_single(dtype);
    int64_t count = dtype_is_inexact(dtype) ? length / dtype_size(dtype) : 0;
    int64_t found = 0;
    if (dtype_is_complex(dtype))
        for (int64_t i = 0; i < count; i++)
            found +=
                !part_is_finite(bytes, 2 * i, single) || !part_is_finite(bytes, 2 * i + 1, single);
    else
        for (int64_t i = 0; i < count; i++)
            found += !part_is_finite(bytes, i, single);
    return found;
}

void collector_add_not_finite(Collector *collector, int output, int64_t count) {
    SCOPED_LOCK(&collector->lock);
    collector->tallies[output].not_finite += count;
}

static Status create_file(void *context, Error *error) {
    Collector *collector = context;
    if (collector->created)
        return STATUS_OK;
    collector->created = true;
    return result_create(collector->file, collector->spare_bytes, error);
}

static Status store(void *context, const Task *write, int64_t offset, const void *bytes,
                    int64_t length, Error *error) {
    Collector *collector = context;
    collector_add_not_finite(collector, write->dataset,
                             collector_count_not_finite(collector, write->dataset, bytes, length));
    return result_write(collector->file, collector_place(collector, write, offset), bytes, length,
                        error);
}

static Status recall(void *context, const Task *write, int64_t offset, void *bytes, int64_t length,
                     Error *error) {
    const Collector *collector = context;
    return result_read(collector->file, collector_place(collector, write, offset), bytes, length,
                       error);
}

static void measure_part(Tally *tally, double stored, double fresh) {
    if (isfinite(stored) && isfinite(fresh)) {
        tally->distance += ((long double)stored - fresh) * ((long double)stored - fresh);
        tally->size += (long double)fresh * fresh;
    } else if (stored != fresh && !(isnan(stored) && isnan(fresh))) {
        tally->distance = INFINITY;
    }
}

static void measure(Tally *tally, const char *stored, const char *fresh, int64_t length,
                    DType dtype) {
    for (int64_t at = 0; at < length; at += dtype_size(dtype)) {
        double complex a =
            scalar_convert(scalar_load(stored + at, dtype), DTYPE_COMPLEX128).value.pair;
        double complex b =
            scalar_convert(scalar_load(fresh + at, dtype), DTYPE_COMPLEX128).value.pair;
        measure_part(tally, creal(a), creal(b));
        measure_part(tally, cimag(a), cimag(b));
    }
}

static Status compare(void *context, const Task *write, int64_t offset, const void *bytes,
                      int64_t length, Error *error) {
    Collector *collector = context;
    char *stored = malloc((size_t)length);
    if (!stored)
        return error_out_of_memory(error);
    Status status = recall(collector, write, offset, stored, length, error);
    Tally part = {.differs = status == STATUS_OK && memcmp(stored, bytes, (size_t)length) != 0};
    if (status == STATUS_OK && collector->purpose == PURPOSE_MEASURE)
        measure(&part, stored, bytes, length, collector->plan->outputs.items[write->dataset].dtype);
    free(stored);
    SCOPED_LOCK(&collector->lock);
    Tally *tally = &collector->tallies[write->dataset];
    tally->differs |= part.differs;
    tally->distance += part.distance;
    tally->size += part.size;
    return status;
}

Collector *collector_new(Arena *arena, const Plan *plan, ResultFile *file, RunPurpose purpose,
                         int64_t spare_bytes) {
    Collector *collector = ARENA_MAKE(arena, Collector, plan, file, purpose, spare_bytes,
                                      .tallies = ARENA_NEW(arena, Tally, plan->outputs.count),
                                      .lock = PTHREAD_MUTEX_INITIALIZER);
    collector->sink = purpose == PURPOSE_STORE ? (Sink){create_file, store, recall, collector}
                                               : (Sink){.accept = compare, .context = collector};
    collector->sink.collector = collector;
    return collector;
}

static Status give_nan(const Sink *sink, int index, const PlanOutput *output, Error *error) {
    enum { PIECE_BYTES = 64 * KIB };
    Wide piece[PIECE_BYTES / sizeof(Wide)];
    Scalar nan = dtype_is_complex(output->dtype)   ? scalar_complex(NAN, NAN)
                 : dtype_is_inexact(output->dtype) ? scalar_real(NAN)
                                                   : scalar_integer(0);
    nan = scalar_convert(nan, output->dtype);
    int64_t size = dtype_size(output->dtype);
    int64_t bytes = shape_count(&output->shape) * size;
    for (int64_t at = 0; at < smaller(bytes, PIECE_BYTES); at += size)
        scalar_store(nan, (char *)piece + at);
    const Task whole = {.kind = TASK_WRITE, .dataset = index};
    for (int64_t at = 0; at < bytes; at += PIECE_BYTES)
        TRY(sink->accept(sink->context, &whole, at, piece, smaller(PIECE_BYTES, bytes - at),
                         error));
    return STATUS_OK;
}

Status collector_fail_point(Collector *collector, Error *error) {
    collector_begin_point(collector, collector->point);
    for (int i = 0; collector->purpose != PURPOSE_FOLLOW && i < collector->plan->outputs.count; i++)
        TRY(give_nan(&collector->sink, i, &collector->plan->outputs.items[i], error));
    return STATUS_OK;
}

double tally_relative_difference(const Tally *tally) {
    return tally->distance == 0 ? 0 : (double)sqrtl(tally->distance / tally->size);
}
