#include "planner/machine_file.h"

#include "base/json.h"
#include "base/numbers.h"
#include "base/text.h"
#include "parser/number.h"
#include "parser/schema.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

const char *const machine_names[] = {"h100x1", "h100x2", "h100x4", "h100x8", NULL};

bool machine_find(const char *name, Machine *machine) {
    int index = word_index(machine_names, name);
    if (index >= 0)
        *machine = machine_of_h100s(1 << index);
    return index >= 0;
}

// A key that holds an amount: an int64_t of the machine if it is a size, and else a double.
typedef struct MachineKey {
    const char *section, *key;
    Quantity quantity;
    size_t offset;
    const char *meaning;
    bool may_be_zero;
} MachineKey;

enum { MAX_MULTIPROCESSORS = 4096, MAX_ARCHITECTURE = 999, LEAST_SHARED_BYTES = 48 * 1024 };

#define AT(member) offsetof(Machine, member)
#define RATE(type) AT(flops_per_second[DTYPE_##type])

static const char *const sections[] = {"devices", "links", "host", "files", "nodes", NULL};

// They are read in this order. `arithmetic` sets the rate of every type, and `arithmetic_float32`
// that of complex64 too, until a later key says otherwise.
static const MachineKey machine_keys[] = {
    {"devices", "memory", QUANTITY_BYTES, AT(memory_bytes), "usable on each device"},
    {"devices", "shared_memory", QUANTITY_BYTES, AT(shared_bytes),
     "the maximum for one thread block", true},
    {"devices", "arithmetic", QUANTITY_FLOPS_PER_SECOND, RATE(FLOAT64),
     "the rate of a large float64 product"},
    {"devices", "arithmetic_float32", QUANTITY_FLOPS_PER_SECOND, RATE(FLOAT32), "in float32"},
    {"devices", "arithmetic_complex128", QUANTITY_FLOPS_PER_SECOND, RATE(COMPLEX128),
     "in complex128, as real flops"},
    {"devices", "arithmetic_complex64", QUANTITY_FLOPS_PER_SECOND, RATE(COMPLEX64),
     "in complex64, as real flops"},
    {"devices", "bandwidth", QUANTITY_BYTES_PER_SECOND, AT(bytes_per_second),
     "of device memory, reads plus writes"},
    {"devices", "latency", QUANTITY_SECONDS, AT(task_seconds), "the minimum time of a task", true},
    {"devices", "start_first", QUANTITY_SECONDS, AT(start_seconds), "start-up time with one device",
     true},
    {"devices", "start_further", QUANTITY_SECONDS, AT(device_start_seconds),
     "extra start-up time for each further device", true},
    {"links", "between_devices", QUANTITY_BYTES_PER_SECOND, AT(link_bytes_per_second),
     "in one direction, for one pair"},
    {"links", "to_host", QUANTITY_BYTES_PER_SECOND, AT(host_bytes_per_second),
     "in one direction, for one device"},
    {"links", "latency", QUANTITY_SECONDS, AT(transfer_seconds), "the minimum time of a transfer",
     true},
    {"host", "spill_memory", QUANTITY_BYTES, AT(host_bytes), "host memory for spills", true},
    {"files", "read", QUANTITY_BYTES_PER_SECOND, AT(read_bytes_per_second),
     "for all devices together"},
    {"files", "write", QUANTITY_BYTES_PER_SECOND, AT(write_bytes_per_second),
     "for all devices together"},
    {"nodes", "link", QUANTITY_BYTES_PER_SECOND, AT(network.bytes_per_second),
     "in one direction, between devices of two nodes"},
    {"nodes", "latency", QUANTITY_SECONDS, AT(network.seconds),
     "the minimum time of such a transfer", true},
    {0},
};

static void read_amount(Schema *schema, const MachineKey *entry, const YamlNode *node,
                        Machine *machine) {
    static const char *const examples[] = {
        [QUANTITY_BYTES] = "a size such as 80 GiB",
        [QUANTITY_BYTES_PER_SECOND] = "a rate in bytes such as 25 GB/s",
        [QUANTITY_FLOPS_PER_SECOND] = "a rate such as 57 Tflop/s",
        [QUANTITY_SECONDS] = "a time such as 30 us, 150 ms or 0.4 s"};
    const char *what = arena_format(schema->arena, "'%s'", entry->key);
    if (!schema_expect(schema, node, YAML_SCALAR, what))
        return;
    double amount = 0;
    char *member = (char *)machine + entry->offset;
    if (strcmp(node->text, "0") != 0 &&
        (!quantity_from_text(node->text, entry->quantity, &amount) ||
         !isalpha((unsigned char)node->text[strlen(node->text) - 1])))
        diagnostics_error(schema->diagnostics, node->span, "%s must be %s, not '%s'", what,
                          examples[entry->quantity], node->text);
    else if (amount < 1 && !entry->may_be_zero)
        diagnostics_error(schema->diagnostics, node->span, "%s cannot be as low as %s", what,
                          node->text);
    else if (entry->quantity == QUANTITY_BYTES)
        *(int64_t *)(void *)member = (int64_t)amount;
    else if (entry->offset == RATE(FLOAT64))
        machine_set_flop_rates(machine, amount, amount);
    else if (entry->offset == RATE(FLOAT32))
        machine->flops_per_second[DTYPE_FLOAT32] = machine->flops_per_second[DTYPE_COMPLEX64] =
            amount;
    else
        *(double *)(void *)member = amount;
}

// Leaves `*count` as it is if the key is absent or wrong.
static void read_count(Schema *schema, const YamlNode *devices, const char *key, int least,
                       int most, int *count) {
    const YamlNode *node = yaml_find(devices, key);
    const char *what = arena_format(schema->arena, "'%s'", key);
    int64_t value = 0;
    if (!schema_count(schema, node, what, &value))
        return;
    if (value < least || value > most)
        diagnostics_error(schema->diagnostics, node->span, "%s must be from %d to %d", what, least,
                          most);
    else
        *count = (int)value;
}

// The keys of `devices` that hold no amount. The count comes first, as defaults depend on it.
static void read_plain_keys(Schema *schema, const YamlNode *devices, Machine *machine) {
    int count = 1;
    read_count(schema, devices, "count", 1, MACHINE_MAX_DEVICES, &count);
    *machine = machine_of_h100s(count);
    read_count(schema, devices, "multiprocessors", 0, MAX_MULTIPROCESSORS,
               &machine->multiprocessors);
    read_count(schema, devices, "architecture", 0, MAX_ARCHITECTURE, &machine->architecture);
    const YamlNode *node = yaml_find(devices, "model");
    if (!schema_expect(schema, node, YAML_SCALAR, "'model'"))
        return;
    bool printable = true;
    for (const char *at = node->text; *at; at++)
        printable &= is_utf8_continuation(*at) || !utf8_is_control(at);
    if (!printable || snprintf(machine->model, sizeof machine->model, "%s", node->text) >=
                          (int)sizeof machine->model)
        diagnostics_error(schema->diagnostics, node->span,
                          "'model' must be one line of under %zu bytes", sizeof machine->model);
}

// The other sections describe one node, which this repeats.
static void read_node_count(Schema *schema, const YamlNode *nodes, Machine *machine) {
    int each = machine->device_count;
    int count = 1;
    read_count(schema, nodes, "count", 1, MACHINE_MAX_DEVICES, &count);
    if (count * each > MACHINE_MAX_DEVICES) {
        diagnostics_error(schema->diagnostics, yaml_find(nodes, "count")->span,
                          "%d nodes of %d devices are more than the %d devices that a job can use",
                          count, each, MACHINE_MAX_DEVICES);
        return;
    }
    machine->device_count = count * each;
    for (int device = 0; device < machine->device_count; device++)
        machine->node_of[device] = device / each;
}

// It takes a rank for each device, and ranks are started whether or not that pays.
static void read_library(Schema *schema, const YamlNode *node, Machine *machine) {
    static const char *const words[] = {"true", "false", NULL};
    if (schema_word(schema, node, words, "'cusolvermp'") == 0) {
        machine->distributed = DISTRIBUTED_IF_BETTER;
        machine->devices_are_named = true;
    }
}

static void read_section(Schema *schema, const char *section, const YamlNode *node,
                         Machine *machine) {
    const char *what = arena_format(schema->arena, "'%s'", section);
    bool is_devices = section == sections[0];
    bool is_nodes = strcmp(section, "nodes") == 0;
    if (!schema_expect(schema, node, YAML_MAPPING, what)) {
        if (node && (is_devices || is_nodes))
            diagnostics_hint(schema->diagnostics, "write %s: {count: 8}", section);
        return;
    }
    const char *keys[COUNT_OF(machine_keys) + 5] = {0};
    int count = 0;
    if (is_devices) {
        keys[count++] = "count";
        keys[count++] = "model";
        keys[count++] = "multiprocessors";
        keys[count++] = "architecture";
        read_plain_keys(schema, node, machine);
    } else if (is_nodes) {
        keys[count++] = "count";
        keys[count++] = "cusolvermp";
        read_node_count(schema, node, machine);
        read_library(schema, yaml_find(node, "cusolvermp"), machine);
    }
    for (const MachineKey *entry = machine_keys; entry->key; entry++) {
        if (strcmp(entry->section, section) != 0)
            continue;
        keys[count++] = entry->key;
        read_amount(schema, entry, yaml_find(node, entry->key), machine);
    }
    schema_check_keys(schema, node, keys, what);
}

static void read_machine(Schema *schema, const YamlNode *root, Machine *machine) {
    *machine = machine_of_h100s(1);
    if (!schema_expect(schema, root, YAML_MAPPING, "a machine"))
        return;
    schema_check_keys(schema, root, sections, "the machine");
    for (const char *const *section = sections; *section; section++)
        read_section(schema, *section, yaml_find(root, *section), machine);
    if (machine->multiprocessors > 0 && machine->shared_bytes < LEAST_SHARED_BYTES)
        diagnostics_error(
            schema->diagnostics, yaml_find(yaml_find(root, "devices"), "shared_memory")->span,
            "a GPU has at least %s of shared memory", bytes_text(LEAST_SHARED_BYTES).chars);
}

void machine_file_parse(Diagnostics *diagnostics, Machine *machine) {
    Schema schema = {.diagnostics = diagnostics, .arena = diagnostics->arena};
    read_machine(&schema, yaml_tree_parse(diagnostics), machine);
}

void machine_file_take_rates(Diagnostics *diagnostics, Machine *machine) {
    Schema schema = {.diagnostics = diagnostics, .arena = diagnostics->arena};
    const YamlNode *root = yaml_tree_parse(diagnostics);
    read_machine(&schema, root, &(Machine){0});
    if (diagnostics_error_count(diagnostics) > 0)
        return;
    for (const MachineKey *entry = machine_keys; entry->key; entry++)
        if (entry->quantity != QUANTITY_BYTES)
            read_amount(&schema, entry, yaml_find(yaml_find(root, entry->section), entry->key),
                        machine);
}

Label machine_take_measured(Machine *machine, const Machine *measured) {
    Label keys = {0};
    for (const MachineKey *entry = machine_keys; entry->key; entry++) {
        const double *figure = (const void *)((const char *)measured + entry->offset);
        if (entry->quantity == QUANTITY_BYTES || *figure <= 0)
            continue;
        memcpy((char *)machine + entry->offset, figure, sizeof *figure);
        label_append(&keys, "%s%s", keys.chars[0] ? ", " : "", entry->key);
    }
    return keys;
}

static Label amount_text(const MachineKey *entry, const Machine *machine) {
    const void *member = (const char *)machine + entry->offset;
    Label text = label_format("%s: ", entry->key);
    if (entry->quantity == QUANTITY_BYTES) {
        // Rounded down, so that a plan for the file fits the machine.
        static const char *const units[] = {"B", "KiB", "MiB", "GiB"};
        int64_t count = *(const int64_t *)member;
        size_t unit = 0;
        for (; count >= 16 * KIB && unit + 1 < COUNT_OF(units); unit++)
            count /= KIB;
        label_append(&text, "%" PRId64 " %s", count, units[unit]);
        return text;
    }
    double amount = *(const double *)member;
    if (entry->quantity == QUANTITY_SECONDS)
        label_append(&text, "%.4g %s", amount * (amount < 1e-3 ? 1e6 : 1e3),
                     amount < 1e-3 ? "us" : "ms");
    else
        label_append(&text, "%.4g %s%s/s", amount / (amount < 1e12 ? 1e9 : 1e12),
                     amount < 1e12 ? "G" : "T",
                     entry->quantity == QUANTITY_FLOPS_PER_SECOND ? "flop" : "B");
    return text;
}

void machine_file_print(const Machine *machine, FILE *stream) {
    const char *section = sections[0];
    fprintf(stream, "%s:\n  count: %d\n  model: ", section, machine->device_count);
    print_json_string(stream, machine->model);
    fprintf(stream, "\n  multiprocessors: %d\n", machine->multiprocessors);
    fprintf(stream, "  architecture: %d\n", machine->architecture);
    for (const MachineKey *entry = machine_keys; entry->key; entry++) {
        if (strcmp(entry->section, "nodes") == 0)
            continue;
        if (strcmp(entry->section, section) != 0)
            fprintf(stream, "%s:\n", entry->section);
        section = entry->section;
        fprintf(stream, "  %-36s # %s\n", amount_text(entry, machine).chars, entry->meaning);
    }
}
