/* origins.c: where an address comes from, by a flow-insensitive dataflow over the kernel's registers.
 *
 * The language orders only the accesses through one argument, and only those of different ops. PTX shows neither
 * arguments nor ops, so this is how a conflict that the language allows is told from a missing barrier.
 */
#include <stdlib.h>

#include "machine.h"

enum { LOWEST_POINTER = 1 << 16, ORIGIN_BITS = 63 };

static uint64_t read_origins(const uint64_t *origins, const operand *from) {
    if (from->kind == REGISTER)
        return from->bits == 1 ? origins[from->index] & FROM_MEMORY : origins[from->index];
    uint64_t result = 0;
    for (int i = 0; (from->kind == LIST || from->kind == ADDRESS) && i < from->count; i++)
        result |= read_origins(origins, &from->items[i]);
    return result;
}

static uint64_t parameter_origin(const launch *launch, int64_t offset) {
    for (int i = 0; i < launch->kernel->parameter_count; i++) {
        parameter one = launch->kernel->parameters[i];
        int64_t value = 0;
        if (one.offset == offset && one.size == sizeof value)
            memcpy(&value, launch->parameters + offset, sizeof value);
        if (value >= LOWEST_POINTER)
            return (uint64_t)1 << i % ORIGIN_BITS;
    }
    return 0;
}

static uint64_t result_origins(const launch *launch, const instruction *in) {
    const operand *address = &in->operands[1];
    if (address->kind == ADDRESS && address->items[0].kind == CONSTANT && address->items[0].space == PARAMETER)
        return parameter_origin(launch, (int64_t)address->items[0].row[0] + address->offset);
    if (address->kind == ADDRESS)
        return FROM_MEMORY;
    uint64_t result = 0;
    for (int i = 1; i < in->operand_count; i++)
        result |= read_origins(launch->origins, &in->operands[i]);
    return result;
}

/* True if anything changed. */
static bool spread_origins(launch *launch) {
    bool has_changed = false;
    for (const instruction *in = launch->kernel->code; in < launch->kernel->code + launch->kernel->length; in++) {
        if (in->operand_count < 2)
            continue;
        uint64_t added = result_origins(launch, in);
        bool is_list = in->operands[0].kind == LIST;
        for (int i = 0; i < (is_list ? in->operands[0].count : 1); i++) {
            const operand *to = is_list ? &in->operands[0].items[i] : &in->operands[0];
            if (to->kind == REGISTER && (added & ~launch->origins[to->index])) {
                launch->origins[to->index] |= added;
                has_changed = true;
            }
        }
    }
    return has_changed;
}

uint64_t origins_of(warp *warp, const instruction *in) {
    launch *launch = warp->block->launch;
    if (!launch->origins) {
        launch->origins = require(launch, calloc((size_t)launch->kernel->register_count, sizeof *launch->origins));
        while (spread_origins(launch))
            continue;
    }
    uint64_t result = 0;
    for (int i = 0; i < in->operand_count; i++)
        result |= in->operands[i].kind == ADDRESS ? read_origins(launch->origins, &in->operands[i]) : 0;
    return result;
}
