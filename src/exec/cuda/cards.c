// What is asked of the GPUs before a plan is made.
#include "exec/cuda/session.h"

// Left for the context and for the libraries' code.
#define RESERVED_BYTES (1024 * MIB)

Status cards_count(int *count, Error *error) {
    cudaError_t result = cudaGetDeviceCount(count);
    if (result == cudaSuccess)
        return STATUS_OK;
    *count = 0;
    return result == cudaErrorNoDevice ? STATUS_OK : cuda_status(result, "starting CUDA", error);
}

// What elementwise work reaches of the memory's nominal rate.
#define MEMORY_EFFICIENCY 0.82

// The attributes from which a card's peak rates follow. One that the driver does not know is 0.
typedef struct CardAttributes {
    int major, minor, multiprocessors, kilohertz;
    int single_to_double; // the ratio of the rates without tensor cores
} CardAttributes;

// The card on which the rates of machine_of_h100s were measured.
static const CardAttributes h100 = {9, 0, 132, 1980000, 2};

// A fused multiply-add counts as two flops. Volta, Turing and the A100 have 64 float32 lanes in a
// multiprocessor, and later GPUs 128.
static double peak_float32(CardAttributes card) {
    int lanes = card.major < 8 || (card.major == 8 && card.minor == 0) ? 64 : 128;
    return 2.0 * lanes * card.multiprocessors * card.kilohertz * 1e3;
}

// The float64 tensor cores of the A100 and the H100 double the rate. Those of the B200 only match
// its other units, and GPUs with a ratio above 2 have none to speak of.
static double peak_float64(CardAttributes card) {
    bool doubles = card.single_to_double <= 2 && (card.major == 8 || card.major == 9);
    return peak_float32(card) / card.single_to_double * (doubles ? 2 : 1);
}

// A product is taken to reach the same share of its peak as on an H100.
static Status scale_flop_rates(int ordinal, CardAttributes card, Machine *machine, Error *error) {
    CUDA_TRY(cudaDeviceGetAttribute(&card.kilohertz, cudaDevAttrClockRate, ordinal));
    CUDA_TRY(cudaDeviceGetAttribute(&card.single_to_double,
                                    cudaDevAttrSingleToDoublePrecisionPerfRatio, ordinal));
    card.kilohertz = card.kilohertz > 0 ? card.kilohertz : h100.kilohertz;
    card.single_to_double =
        card.single_to_double > 0 ? card.single_to_double : h100.single_to_double;
    const double *measured = machine->flops_per_second;
    machine_set_flop_rates(machine,
                           measured[DTYPE_FLOAT32] * (peak_float32(card) / peak_float32(h100)),
                           measured[DTYPE_FLOAT64] * (peak_float64(card) / peak_float64(h100)));
    return STATUS_OK;
}

// Leaves `*rate` alone if the card does not tell.
static Status find_memory_rate(int ordinal, double *rate, Error *error) {
    int kilohertz = 0;
    int bus_bits = 0;
    CUDA_TRY(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrMemoryClockRate, ordinal));
    CUDA_TRY(cudaDeviceGetAttribute(&bus_bits, cudaDevAttrGlobalMemoryBusWidth, ordinal));
    double transfers_per_second = 2 * 1e3 * kilohertz;
    if (kilohertz > 0 && bus_bits > 0)
        *rate = MEMORY_EFFICIENCY * transfers_per_second * bus_bits / 8;
    return STATUS_OK;
}

// Latencies and the rates of links and files are an H100 node's, since no attribute gives them.
Status cards_describe(int ordinal, Machine *machine, Error *error) {
    struct cudaDeviceProp properties;
    CUDA_TRY(cudaGetDeviceProperties(&properties, ordinal));
    int64_t total = (int64_t)properties.totalGlobalMem;
    *machine = machine_of_h100s(1);
    machine->memory_bytes = total - smaller(RESERVED_BYTES, total / 4);
    machine->multiprocessors = properties.multiProcessorCount;
    machine->architecture = 10 * properties.major + properties.minor;
    machine->shared_bytes = (int64_t)properties.sharedMemPerBlockOptin;
    snprintf(machine->model, sizeof machine->model, "%.100s", properties.name);
    CardAttributes card = {properties.major, properties.minor, properties.multiProcessorCount};
    TRY(scale_flop_rates(ordinal, card, machine, error));
    return find_memory_rate(ordinal, &machine->bytes_per_second, error);
}

Status cards_identify(int ordinal, Card *card, Error *error) {
    struct cudaDeviceProp properties;
    CUDA_TRY(cudaGetDeviceProperties(&properties, ordinal));
    *card = (Card){.memory_bytes = (int64_t)properties.totalGlobalMem,
                   .architecture = 10 * properties.major + properties.minor};
    snprintf(card->model, sizeof card->model, "%.100s", properties.name);
    return STATUS_OK;
}

Status cards_can_reach(int from, int to, bool *reaches, Error *error) {
    int can = 0;
    CUDA_TRY(cudaDeviceCanAccessPeer(&can, from, to));
    *reaches = can != 0;
    return STATUS_OK;
}

// A context maps gigabytes, and no call says beforehand how many.
Status cards_make_context(int ordinal, Error *error) {
    return cuda_status(cudaSetDevice(ordinal), "making a CUDA context", error);
}
