// A row program as one generated kernel, and a second one if it reduces the rows.
#include "ir/row_program.h"
#include "planner/algorithms/counts.h"

static double flops(const Operation *operation) {
    const RowProgram *rows = operation->settings->rows;
    double total = 0;
    for (const RowStage *stage = rows->stages; stage < rows->stages + rows->stage_count; stage++) {
        Operation alone = {PRIMITIVE_PROGRAM, &(Settings){.program = &stage->program}};
        total += program_generated.flops(&alone) * __builtin_popcount(stage->phases);
    }
    return total;
}

static int64_t workspace(const Operation *operation) {
    const RowProgram *rows = operation->settings->rows;
    return row_partials_offset(rows, rows->stage_count);
}

const Algorithm rows_generated = {.name = "generated",
                                  .primitive = PRIMITIVE_ROWS,
                                  .flops = flops,
                                  .efficiency = 0.25,
                                  .workspace = workspace};
