#include "ir/machine.h"

#include "base/numbers.h"

#include <math.h>

// Arithmetic, memory, start-up and files are measured. The links, the network and the start of a
// further GPU are estimates.
Machine machine_of_h100s(int count) {
    Machine machine = {.model = "NVIDIA H100 80GB",
                       .device_count = count,
                       .memory_bytes = 78 * GIB,
                       .host_bytes = 64 * GIB * count,
                       .bytes_per_second = 2.7e12,
                       .task_seconds = 3e-6,
                       .start_seconds = 0.4,
                       .device_start_seconds = 0.15,
                       .read_bytes_per_second = 25e9,
                       .write_bytes_per_second = 2e9,
                       .link_bytes_per_second = 200e9,
                       .host_bytes_per_second = 20e9,
                       .transfer_seconds = 30e-6,
                       .multiprocessors = 132,
                       .architecture = ARCHITECTURE_HOPPER,
                       .shared_bytes = 227 * KIB,
                       .network = {20e9, 300e-6}};
    machine_set_flop_rates(&machine, 50e12, 57e12);
    return machine;
}

void machine_set_flop_rates(Machine *machine, double float32, double float64) {
    double *rates = machine->flops_per_second;
    rates[DTYPE_FLOAT32] = rates[DTYPE_COMPLEX64] = float32;
    rates[DTYPE_FLOAT64] = rates[DTYPE_COMPLEX128] = float64;
}

double machine_flop_rate(const Machine *machine, DType dtype) {
    const double *rates = machine->flops_per_second;
    return dtype < DTYPE_COUNT && rates[dtype] > 0
               ? rates[dtype]
               : fmax(rates[DTYPE_FLOAT32], rates[DTYPE_FLOAT64]);
}

void machine_take_weaker(Machine *machine, const Machine *other) {
    machine->memory_bytes = smaller(machine->memory_bytes, other->memory_bytes);
    machine->host_bytes = smaller(machine->host_bytes, other->host_bytes);
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        machine->flops_per_second[dtype] =
            fmin(machine->flops_per_second[dtype], other->flops_per_second[dtype]);
    machine->bytes_per_second = fmin(machine->bytes_per_second, other->bytes_per_second);
    machine->link_bytes_per_second =
        fmin(machine->link_bytes_per_second, other->link_bytes_per_second);
    machine->multiprocessors = (int)smaller(machine->multiprocessors, other->multiprocessors);
    machine->architecture = (int)smaller(machine->architecture, other->architecture);
    machine->shared_bytes = smaller(machine->shared_bytes, other->shared_bytes);
}
