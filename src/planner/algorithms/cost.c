// The descriptors' figures are fitted to an H100 and an H200, for orders from 128 to 32,768.
#include "planner/algorithms/cost.h"

#include "ir/graph/graph.h"

#include <math.h>

// How much of the lesser of arithmetic and traffic counts towards a score.
#define HIDDEN_WORK_WEIGHT (1.0 / 16)

// How much of it adds to the time on a CPU, whose products pack their operands between the sums.
#define CPU_UNHIDDEN_SHARE 0.5

// An H100's clock under load, and the traffic up to which a task in a loop stays in its L2 cache.
#define CYCLE_SECONDS (1 / 1.75e9)
enum { L2_BYTES = 32 << 20, L2_SPEEDUP = 2 };

Estimate cost_of_effort(const Machine *machine, Effort effort) {
    double serial = effort.waits * machine->task_seconds;
    double rate = machine_flop_rate(machine, effort.dtype) * effort.efficiency;
    double computing = (effort.flops > 0 ? effort.flops / rate : 0) + serial;
    double moving = effort.bytes / machine->bytes_per_second;
    // Not fmax and fmin, which are library calls: the rewriter prices many orders of each product.
    double slower = computing > moving ? computing : moving;
    double faster = computing > moving ? moving : computing;
    double seconds = machine->task_seconds + slower;
    double unhidden = machine->multiprocessors == 0 ? CPU_UNHIDDEN_SHARE * faster : 0;
    return (Estimate){effort.flops, effort.bytes, seconds + unhidden, serial,
                      seconds + HIDDEN_WORK_WEIGHT * faster};
}

// For a program, the widest type that it computes in, which its result need not have.
static DType arithmetic_type(const Operation *operation) {
    const Program *program = operation->settings->program;
    DType widest = program ? DTYPE_BOOL : operation->dtype;
    for (int i = 0; program && i < program->length; i++) {
        const Instruction *at = &program->code[i];
        bool is_reduced = program->reduction != REDUCTION_NONE && i == program->length - 1;
        if ((at->kind == INSTRUCTION_APPLY || is_reduced) && dtype_is_inexact(at->dtype))
            widest = dtype_promote(widest, at->dtype);
    }
    return widest;
}

Estimate cost_of_operation(const Machine *machine, const Algorithm *algorithm,
                           const Operation *operation) {
    if (algorithm->cost)
        return algorithm->cost(operation, machine);
    Effort effort = {.dtype = arithmetic_type(operation),
                     .flops = algorithm->flops ? algorithm->flops(operation) : 0,
                     .bytes = operation->bytes,
                     .efficiency = algorithm->efficiency_of ? algorithm->efficiency_of(operation)
                                                            : algorithm->efficiency,
                     .waits = algorithm->waits ? algorithm->waits(operation) : 0};
    if (machine->multiprocessors == 0 && algorithm->cpu_efficiency > 0) {
        effort.efficiency = algorithm->cpu_efficiency;
        effort.waits = 0;
    }
    return cost_of_effort(machine, effort);
}

double cost_of_stage(const Machine *machine, const Task *task, double cycles, int blocks) {
    double seconds = cycles * CYCLE_SECONDS;
    if (!task)
        return seconds;
    Operation operation = operation_of_task(task);
    double flop_rate =
        machine_flop_rate(machine, arithmetic_type(&operation)) * blocks / machine->multiprocessors;
    double byte_rate = machine->bytes_per_second * (task->bytes <= L2_BYTES ? L2_SPEEDUP : 1);
    return fmax(seconds, fmax(task->flops / flop_rate, task->bytes / byte_rate));
}

Estimate cost_of_call(const Machine *machine, const Node *node) {
    Operation operation = operation_of_node(node);
    const Algorithm *leaf = algorithm_choose_leaf(&operation, &(Conditions){machine});
    return cost_of_operation(machine, leaf ? leaf : algorithm_general(node->primitive), &operation);
}

Estimate cost_of_task(const Machine *machine, const Task *task) {
    Operation operation = operation_of_task(task);
    if (task_is_boundary(task))
        return cost_of_effort(machine, (Effort){.bytes = operation.bytes});
    if (task->kind == TASK_COMPUTE)
        return cost_of_operation(machine, algorithm_of_leaf(task->primitive, task->leaf),
                                 &operation);
    double seconds = operation.bytes / (task->kind == TASK_READ ? machine->read_bytes_per_second
                                                                : machine->write_bytes_per_second);
    return (Estimate){.bytes = operation.bytes, .seconds = seconds, .score = seconds};
}

void cost_annotate(const Machine *machine, Task *task) {
    Estimate estimate = cost_of_task(machine, task);
    task->flops = estimate.flops;
    task->bytes = estimate.bytes;
    task->seconds = estimate.seconds;
}
