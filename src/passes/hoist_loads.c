/* hoist_loads.c: start a GPU's loads early in straight-line code, and drop those that repeat an earlier one.
 *
 *     %x = load; reduce %x; store; %w = load        becomes        %x = load; %w = load; reduce %x; store
 *
 * A GPU's assembler moves no load above a store, a barrier or a branch, so the first form waits for memory twice. Each
 * load moves up its region, with the pure ops that compute its operands, for as long as nothing can change what it
 * reads and its registers are free. Registers count as free where fewer are in use than at the kernel's peak, which
 * is what decides how many blocks fit on an SM.
 */
#include "analysis/hazards.h"
#include "analysis/pressure.h"
#include "passes/passes.h"

enum {
    FREE_REGISTERS = 32,    /* a thread can have these at full occupancy */
    SMALL_LOAD = 2,         /* in registers */
    SMALL_LOADS_EXCESS = 8, /* the registers by which small loads may raise the peak */
    LARGEST_LOAD = 8,       /* in registers; larger ones keep memory busy where they are */
    STAGED_BYTES = 1024,    /* beside dots, tiles of this size are left to go through shared memory */
    FURTHEST = 512,         /* in ops */
    LONGEST_CHAIN = 3       /* of repeated loads, each giving the address of the next */
};

typedef struct hoister {
    tw_function *function;
    tw_pressure pressure;
    tw_hazards hazards;
    tw_origins *held_back;   /* by op id */
    const tw_op **needed_by; /* by value id: the last load that was found to depend on it */
    bool has_dots, has_dropped;
} hoister;

static hoister analyse(tw_function *function, int threads) {
    hoister self = {.function = function,
                    .pressure = tw_estimate_pressure(function, threads),
                    .hazards = tw_analyse_hazards(function),
                    .held_back = TW_NEW(function->arena, tw_origins, function->op_count),
                    .needed_by = TW_NEW(function->arena, const tw_op *, function->value_count)};
    TW_WALK (op, function->body) {
        /* A `while` may be waiting for another program, even with plain loads. */
        for (const tw_op *outer = op; op->opcode == TW_OP_REPEAT && outer; outer = outer->parent->owner)
            self.held_back[outer->id] = TW_EVERY_ORIGIN;
        self.held_back[op->id] |= tw_held_back_by(&self.hazards, op);
        self.has_dots |= op->opcode == TW_OP_DOT;
    }
    return self;
}

static bool is_left_to_staging(const hoister *self, const tw_op *load) {
    tw_type type = load->results[0]->type;
    return self->has_dots && tw_bytes_in_memory(type) >= STAGED_BYTES;
}

/* Whether the value of `load`, in so many registers, can be held across `op`. */
static bool can_cross(const hoister *self, const tw_op *load, int registers, const tw_op *op) {
    int64_t most = tw_max(self->pressure.peak + (registers <= SMALL_LOAD ? SMALL_LOADS_EXCESS : 0), FREE_REGISTERS);
    return !(self->held_back[op->id] & tw_reached_by(&self->hazards, load)) &&
           self->pressure.live[op->id] + registers <= tw_min(most, self->pressure.limit);
}

static void hold_across(hoister *self, const tw_op *op, int registers) {
    self->pressure.live[op->id] += registers;
    for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
        TW_WALK (nested, op->regions[side])
            self->pressure.live[nested->id] += registers;
}

static bool reads_the_same(const tw_op *load, const tw_op *op) {
    bool is_same = tw_is_plain_load(op) && op->operand_count == load->operand_count &&
                   op->attributes.byte_offsets == load->attributes.byte_offsets;
    for (int index = 0; is_same && index < load->operand_count; index++)
        is_same = op->operands[index] == load->operands[index];
    return is_same;
}

/* The op that runs before this one, or else the one around it. */
static tw_op *above(const tw_op *op) {
    return op->previous ? op->previous : op->parent->owner;
}

static void drop_if_repeated(hoister *self, tw_op *load) {
    int registers = tw_registers_of(&self->pressure, load->results[0]);
    tw_op *first = above(load);
    for (int distance = 0; first && !reads_the_same(load, first); first = above(first))
        if (++distance > FURTHEST || !can_cross(self, load, registers, first))
            return;
    if (!first || (first->parent != load->parent && is_left_to_staging(self, load)))
        return;
    for (const tw_op *op = above(load); op != first; op = above(op))
        if (op->parent == first->parent)
            hold_across(self, op, registers);
    tw_replace(load->results[0], first->results[0]);
    tw_remove(load);
    self->has_dropped = true;
}

static void need_operands(hoister *self, const tw_op *load, const tw_op *op) {
    for (int index = 0; index < op->operand_count; index++)
        self->needed_by[op->operands[index]->id] = load;
}

static bool is_needed(const hoister *self, const tw_op *load, const tw_op *op) {
    for (int index = 0; index < op->result_count; index++)
        if (self->needed_by[op->results[index]->id] == load)
            return true;
    return false;
}

/* Whether the op may become something that the assembler does not move a load above. */
static bool is_obstacle(const tw_op *op) {
    return op->regions[0] || tw_op_has(op, TW_OP_WRITES) || op->opcode == TW_OP_DOT || op->opcode == TW_OP_GATHER ||
           op->opcode == TW_OP_HISTOGRAM;
}

/* Such a branch often waits for a load, and meanwhile nothing else keeps memory busy. */
static bool is_scalar_branch(const tw_op *op) {
    for (int side = 0; side < 2 && op->opcode == TW_OP_IF; side++)
        TW_WALK (nested, op->regions[side])
            if (tw_is_loop(nested) || tw_op_has(nested, TW_OP_WRITES) ||
                (nested->result_count && nested->results[0]->type.rank))
                return false;
    return op->opcode == TW_OP_IF;
}

static void hoist(hoister *self, tw_op *load) {
    int registers = tw_registers_of(&self->pressure, load->results[0]), distance = 0;
    if (is_left_to_staging(self, load))
        return;
    tw_op *target = NULL;
    need_operands(self, load, load);
    for (tw_op *op = load->previous; op && ++distance <= FURTHEST; op = op->previous) {
        if (!is_needed(self, load, op)) {
            if (!is_obstacle(op) && !self->held_back[op->id])
                continue;
            if (!can_cross(self, load, registers, op) || (registers > LARGEST_LOAD && !is_scalar_branch(op)))
                break;
            target = op;
            continue;
        }
        if (!tw_op_has(op, TW_OP_IS_PURE) || is_obstacle(op))
            break;
        need_operands(self, load, op);
        /* A tile that something else uses too is then held for longer. */
        if (op->results[0]->type.rank && self->hazards.uses[op->results[0]->id] > 1 &&
            !tw_is_held_for_free(op->results[0]))
            registers += tw_registers_of(&self->pressure, op->results[0]);
    }
    if (!target)
        return;
    for (tw_op *op = target, *end = load->next, *next; op != end; op = next) {
        next = op->next;
        if (op != load && !is_needed(self, load, op)) {
            hold_across(self, op, registers);
            continue;
        }
        tw_remove(op);
        tw_insert(target->parent, target, op);
    }
}

static void for_each_load(hoister *self, void (*visit)(hoister *self, tw_op *load)) {
    TW_LIST(tw_op *) loads = {0};
    TW_WALK (op, self->function->body)
        if (tw_is_plain_load(op))
            TW_PUSH(self->function->arena, loads, op);
    for (int index = 0; index < loads.count; index++)
        visit(self, loads.items[index]);
}

void tw_hoist_loads(tw_function *function, int threads) {
    hoister self = analyse(function, threads);
    for (int round = 0; round < LONGEST_CHAIN; round++) {
        for_each_load(&self, drop_if_repeated);
        if (!self.has_dropped)
            break;
        tw_simplify(function);
        self = analyse(function, threads);
    }
    for_each_load(&self, hoist);
}
