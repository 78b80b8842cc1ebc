/* memory.c: loads, stores and atomics. */
#include "machine.h"

enum { MAX_VECTOR = 8 };

static int access_size(warp *warp, const form *form, const operand *values) {
    int size = byte_size(form->types[0]) * form->vector;
    if (size == 0 || size > 16 || form->vector != (values->kind == LIST ? values->count : 1))
        fault(warp, ILLEGAL_INSTRUCTION, "the vector does not fit the instruction");
    return size;
}

static inline uint64_t read_bytes(const uint8_t *bytes, int size) {
    uint64_t value = 0;
    if (size == 4)
        memcpy(&value, bytes, 4);
    else
        memcpy(&value, bytes, (size_t)size);
    return value;
}

/* Other processes may share the memory, so words change in one step. False if one of them got there first. */
static bool replace_bytes(uint8_t *bytes, uint64_t old, uint64_t value, int size) {
    if (size == 4)
        return __sync_bool_compare_and_swap((uint32_t *)bytes, (uint32_t)old, (uint32_t)value);
    if (size == 8)
        return __sync_bool_compare_and_swap((uint64_t *)bytes, old, value);
    memcpy(bytes, &value, (size_t)size);
    return true;
}

static outcome run_load(warp *warp, const instruction *in, uint32_t lanes) {
    const form *form = in->form;
    int size = access_size(warp, form, &in->operands[0]), step = size / form->vector;
    uint64_t addresses[LANES], *results[MAX_VECTOR], signature = 0;
    find_addresses(warp, &in->operands[1], form->spaces[0], lanes, addresses);
    for (int i = 0; i < form->vector; i++)
        results[i] = destination(warp, item(warp, &in->operands[0], i));
    bool is_poll = is_strong(form);
    EACH_LANE (lane, lanes) {
        const uint8_t *bytes = reach(warp, lane, addresses[lane], size, size, false);
        if (space_of(addresses[lane]) == SHARED && !is_poll)
            note_read(warp, 1U << lane, (uint32_t)addresses[lane], size);
        else if (space_of(addresses[lane]) == GLOBAL)
            note_global_read(warp, in, lane, addresses[lane], size);
        for (int i = 0; i < form->vector; i++, bytes += step) {
            results[i][lane] = extend(read_bytes(bytes, step), form->types[0]);
            signature = signature * 31 + addresses[lane] * 7 + results[i][lane];
        }
    }
    note_acquire(warp, form);
    return is_poll ? note_poll(warp, signature) : NEXT;
}

static outcome run_store(warp *warp, const instruction *in, uint32_t lanes) {
    const form *form = in->form;
    int size = access_size(warp, form, &in->operands[1]), step = size / form->vector;
    uint64_t addresses[LANES];
    const uint64_t *values[MAX_VECTOR];
    find_addresses(warp, &in->operands[0], form->spaces[0], lanes, addresses);
    for (int i = 0; i < form->vector; i++)
        values[i] = source(warp, item(warp, &in->operands[1], i));
    launch *launch = warp->block->launch;
    if (space_of(addresses[__builtin_ctz(lanes)]) == GLOBAL && launch->stores.count < TRACED_STORES)
        *APPEND(warp, launch->stores) = addresses[__builtin_ctz(lanes)];
    note_release(warp, form);
    EACH_LANE (lane, lanes) {
        uint8_t bytes[16 + sizeof(uint64_t)], *to = reach(warp, lane, addresses[lane], size, size, true);
        for (int i = 0, offset = 0; i < form->vector; i++, offset += step)
            memcpy(bytes + offset, &values[i][lane], sizeof(uint64_t));
        if (space_of(addresses[lane]) == SHARED)
            note_write(warp, 1U << lane, (uint32_t)addresses[lane], size, bytes);
        if (space_of(addresses[lane]) == GLOBAL) {
            note_global_write(warp, in, lane, addresses[lane], size, to, bytes);
            if (memcmp(to, bytes, (size_t)size) != 0)
                note_global_change(launch);
        }
        if (size == 4)
            __atomic_store_n((uint32_t *)to, (uint32_t)read_bytes(bytes, 4), __ATOMIC_RELEASE);
        else if (size == 8)
            __atomic_store_n((uint64_t *)to, read_bytes(bytes, 8), __ATOMIC_RELEASE);
        else
            memcpy(to, bytes, (size_t)size);
    }
    return NEXT;
}

static uint64_t combine_floats(const form *form, type type, uint64_t old, uint64_t value, bool is_global) {
    bool flushes = type.id == F32 && is_global;
    uint64_t result = 0;
    for (int shift = 0; shift < type.bits * type.elements; shift += type.bits) {
        double a = decode_float(old >> shift, type.id), b = decode_float(value >> shift, type.id);
        double sum = flushes ? flush_subnormal(flush_subnormal(a, F32) + flush_subnormal(b, F32), F32) : a + b;
        double combined = form->has[MIN] ? minimum_number(a, b) : form->has[MAX] ? maximum_number(a, b) : sum;
        result |= encode_float(combined, type.id, NEAREST_EVEN, false) << shift;
    }
    return result;
}

uint64_t combine_atomically(warp *warp, const form *form, type type, uint64_t old, uint64_t value, bool is_global) {
    const bool *has = form->has;
    if (type.id >= E4M3 && (has[ADD] || (type.bits == 16 && (has[MIN] || has[MAX]))))
        return combine_floats(form, type, old, value, is_global);
    if (type.id >= E4M3)
        fault(warp, ILLEGAL_INSTRUCTION, "there is no such atomic operation on floats");
    old = extend(old, type);
    value = extend(value, type);
    bool is_less = type.id == SIGNED ? (int64_t)old < (int64_t)value : old < value;
    if (has[MIN] || has[MAX])
        return is_less == has[MIN] ? old : value;
    if (has[INC])
        return is_less ? old + 1 : 0;
    if (has[DEC])
        return old == 0 || old > value ? value : old - 1;
    if (has[AND] || has[OR] || has[XOR])
        return has[AND] ? old & value : has[OR] ? old | value : old ^ value;
    if (!has[ADD] && !has[EXCH])
        fault(warp, ILLEGAL_INSTRUCTION, "the atomic operation is not named");
    return has[ADD] ? old + value : value;
}

/* `operands` starts at the address; `results` is NULL for a reduction. */
static outcome update(warp *warp, const instruction *in, const operand *results, const operand *operands,
                      uint32_t lanes) {
    const form *form = in->form;
    type type = form->types[0];
    int size = access_size(warp, form, &operands[1]), step = size / form->vector;
    uint64_t addresses[LANES], signature = 0;
    find_addresses(warp, &operands[0], form->spaces[0], lanes, addresses);
    note_release(warp, form);
    EACH_LANE (lane, lanes) {
        uint8_t *bytes = reach(warp, lane, addresses[lane], size, size, true);
        bool is_global = space_of(addresses[lane]) == GLOBAL;
        if (space_of(addresses[lane]) == SHARED)
            note_atomic(warp, (uint32_t)addresses[lane], size);
        for (int i = 0; i < form->vector; i++, bytes += step) {
            uint64_t old = 0, value = 0, given = source(warp, item(warp, &operands[1], i))[lane];
            do {
                old = read_bytes(bytes, step);
                if (form->has[CAS])
                    value = old == low_bits(given, type.bits) ? source(warp, &operands[2])[lane] : old;
                else
                    value = combine_atomically(warp, form, type, old, given, is_global);
            } while (!replace_bytes(bytes, old, value, step));
            if (is_global)
                note_global_write(warp, in, lane, (uintptr_t)bytes, step, &old, &value);
            if (memcmp(&old, &value, (size_t)step) != 0)
                note_global_change(warp->block->launch);
            if (results)
                destination(warp, item(warp, results, i))[lane] = old;
            signature = signature * 31 + addresses[lane] * 7 + old;
        }
    }
    note_acquire(warp, form);
    return results ? note_poll(warp, signature) : NEXT;
}

static outcome run_atomic(warp *warp, const instruction *in, uint32_t lanes) {
    return update(warp, in, &in->operands[0], &in->operands[1], lanes);
}

static outcome run_reduction(warp *warp, const instruction *in, uint32_t lanes) {
    return update(warp, in, NULL, &in->operands[0], lanes);
}

static outcome run_convert_address(warp *warp, const instruction *in, uint32_t lanes) {
    uint64_t window = window_of(in->form->spaces[0]);
    const uint64_t *from = source(warp, &in->operands[1]);
    uint64_t *to = destination(warp, &in->operands[0]);
    EACH_LANE (lane, lanes)
        to[lane] = in->form->has[TO] ? from[lane] - window : from[lane] + window;
    return NEXT;
}

static outcome run_create_policy(warp *warp, const instruction *in, uint32_t lanes) {
    set_lanes(warp, &in->operands[0], lanes, 0);
    return NEXT;
}

const opcode memory_opcodes[] = {
    {"ld", run_load, 2, 0},
    {"ldu", run_load, 2, 0},
    {"st", run_store, 2, 0},
    {"atom", run_atomic, 3, ATOMIC},
    {"red", run_reduction, 2, ATOMIC},
    {"cvta", run_convert_address, 2, 0},
    {"createpolicy", run_create_policy, 1, 0},
    {0},
};
