#include "io/input/packing.h"

#include <inttypes.h>
#include <math.h>

enum { BLOCK = 256 };

int64_t packing_integer(const Packing *packing, int64_t stored) {
    uint64_t top = UINT64_C(1) << (packing->bits - 1);
    uint64_t sign = packing->is_unsigned ? 0 : top;
    return (int64_t)((((uint64_t)stored & (top | (top - 1))) ^ sign) - sign);
}

static bool is_mark(const Packing *packing, Wide value, Wide mark) {
    if (packing->bits > 0)
        return value.integer == mark.integer;
    return isnan(mark.real) ? isnan(value.real) : value.real == mark.real;
}

bool packing_add_mark(Packing *packing, Wide mark) {
    for (int i = 0; i < packing->mark_count; i++)
        if (is_mark(packing, mark, packing->marks[i]))
            return true;
    if (packing->mark_count == PACKING_MAX_MARKS)
        return false;
    packing->marks[packing->mark_count++] = mark;
    return true;
}

Label packing_marks_text(const Packing *packing, DType stored) {
    Label label = {0};
    for (int i = 0; i < packing->mark_count; i++) {
        Wide mark = packing->marks[i];
        label_append(&label, "%s", i > 0 ? " or " : "");
        if (packing->bits == 0)
            label_append(&label, "%s", scalar_text((Scalar){stored, mark}).chars);
        else if (packing->is_unsigned && packing->bits == 64)
            label_append(&label, "%" PRIu64, (uint64_t)mark.integer);
        else
            label_append(&label, "%" PRId64, mark.integer);
    }
    return label;
}

typedef struct Block {
    Wide values[BLOCK];
    bool is_missing[BLOCK];
    int count;
} Block;

static void find_missing(const Packing *packing, Block *block) {
    for (int i = 0; i < block->count; i++) {
        if (packing->bits > 0)
            block->values[i].integer = packing_integer(packing, block->values[i].integer);
        block->is_missing[i] = false;
    }
    for (int mark = 0; mark < packing->mark_count; mark++)
        for (int i = 0; i < block->count; i++)
            block->is_missing[i] |= is_mark(packing, block->values[i], packing->marks[mark]);
}

// Leaves the values in the kind of `to`. False if one does not fit.
static bool convert(const Packing *packing, DType to, Block *block) {
    bool is_real = dtype_is_inexact(to);
    bool fits = true;
    for (int i = 0; packing->bits > 0 && i < block->count; i++) {
        int64_t integer = block->values[i].integer;
        if (!is_real)
            fits &= integer >= 0 || !packing->is_unsigned || block->is_missing[i];
        else
            block->values[i].real =
                packing->is_unsigned ? (double)(uint64_t)integer : (double)integer;
    }
    for (int i = 0; packing->is_scaled && i < block->count; i++) {
        double packed = block->values[i].real;
        double value = block->values[i].real = packed * packing->scale + packing->offset;
        bool is_finite = to == DTYPE_FLOAT32 ? isfinite((float)value) : isfinite(value);
        fits &= is_finite || !isfinite(packed) || block->is_missing[i];
    }
    return fits;
}

bool packing_undo(const Packing *packing, DType from, DType to, void *elements, int64_t count,
                  int64_t *missing) {
    Block block;
    bool fits = true;
    // From the end, so that nothing is overwritten before it is read.
    for (int64_t end = count; end > 0; end -= block.count) {
        int64_t first = (end - 1) / BLOCK * BLOCK;
        block.count = (int)(end - first);
        wide_load(block.values, block.count, (char *)elements + first * dtype_size(from), 1, from);
        find_missing(packing, &block);
        fits &= convert(packing, to, &block);
        for (int i = 0; i < block.count; i++) {
            if (block.is_missing[i]) {
                block.values[i] = packing->stand_in;
                *missing += !packing->has_stand_in;
            }
        }
        wide_store(block.values, block.count, (char *)elements + first * dtype_size(to), 1, to);
    }
    return fits;
}
