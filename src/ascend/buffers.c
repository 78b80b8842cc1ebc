/* buffers.c: estimate how much of each on-chip memory a lowered kernel needs, and find the tile to blame.
 *
 * The vector lanes keep their tiles in the unified buffer, UB. The cube reads its factors from L1 and sums in L0C. The
 * estimate is the most that is live at once. It leaves out most of the scratch tiles that the vendor's compiler adds,
 * so it is meant to be low: a kernel that exceeds it will hardly fit, but one that does not may still overflow.
 */
#include <inttypes.h>

#include "ascend/cores.h"
#include "ascend/passes.h"

enum { ALIGNMENT = 32, CUBE_BLOCK = 16 };

typedef struct estimate {
    tw_function *function;
    TW_LIST(tw_op *) ops; /* in order, each before those in its regions */
    int *starts, *ends;   /* by op id: its place in that order, and the place of the last op inside it */
    int *last_uses;       /* by value id */
    bool *is_on_lanes;    /* by value id: some op of the vector lanes reads it */
} estimate;

static void number_ops(estimate *self, tw_region *region) {
    TW_EACH_OP (op, region) {
        self->starts[op->id] = self->ops.count;
        TW_PUSH(self->function->arena, self->ops, op);
        for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
            number_ops(self, op->regions[side]);
        self->ends[op->id] = self->ops.count - 1;
    }
}

/* The value whose buffer `value` lies in. */
static tw_value *owner_of(tw_value *value) {
    while (tw_defined_by(value, TW_OP_RESHAPE) || tw_defined_by(value, TW_OP_BITCAST) ||
           tw_defined_by(value, TW_OP_SLICE))
        value = value->op->operands[0];
    return value;
}

/* Whether the op's result may be written over its operand. */
static bool works_in_place(const tw_op *op) {
    if (op->opcode == TW_OP_CAST)
        return tw_element_bits(op->results[0]->type) <= tw_element_bits(op->operands[0]->type);
    return op->opcode != TW_OP_TRANSPOSE && op->opcode != TW_OP_CONCATENATE && op->opcode != TW_OP_GATHER &&
           op->opcode != TW_OP_SORT && !tw_has_scalar_region(op);
}

/* A value from outside a loop is needed until the loop's last trip. */
static void find_last_uses(estimate *self) {
    for (int place = 0; place < self->ops.count; place++) {
        const tw_op *op = self->ops.items[place];
        for (int index = 0; index < op->operand_count; index++) {
            const tw_value *value = owner_of(op->operands[index]);
            int last = works_in_place(op) ? place : self->ends[op->id] + 1;
            for (const tw_op *outer = op->parent->owner; outer; outer = outer->parent->owner)
                if (outer->opcode != TW_OP_IF && !tw_value_is_inside(value, outer))
                    last = (int)tw_max(last, self->ends[outer->id]);
            self->last_uses[value->id] = (int)tw_max(self->last_uses[value->id], last);
        }
    }
}

static bool mark(estimate *self, const tw_value *value, bool is_on_lanes) {
    bool is_new = is_on_lanes && !self->is_on_lanes[value->id];
    self->is_on_lanes[value->id] |= is_on_lanes;
    return is_new;
}

/* The cube loads, transposes, converts and stores by itself, so tiles that only pass through those need no UB. */
static bool mark_operands(estimate *self, const tw_op *op) {
    bool changed = false;
    for (int index = 0; index < op->operand_count; index++) {
        const tw_op *owner = op->opcode == TW_OP_YIELD ? op->parent->owner : op;
        bool is_read = op->opcode != TW_OP_DOT && op->opcode != TW_OP_ANNOTATE;
        if (tw_is_view_op(op))
            is_read = index != TW_VIEW_VALUE;
        else if (op->opcode == TW_OP_TRANSPOSE || op->opcode == TW_OP_CAST)
            is_read = self->is_on_lanes[op->results[0]->id];
        else if (owner && tw_is_loop(owner)) {
            int carried = op == owner ? index - tw_first_carried(op) : index;
            is_read = carried < 0 || carried >= owner->result_count || self->is_on_lanes[owner->results[carried]->id] ||
                      self->is_on_lanes[tw_carried_by(owner, carried).argument->id];
        }
        changed |= mark(self, op->operands[index], is_read);
    }
    return changed;
}

static bool needs_ub(const estimate *self, tw_value *value, bool uses_cube) {
    const tw_op *op = value->op;
    if (!value->type.rank || owner_of(value) != value || !self->last_uses[value->id])
        return false;
    if (op && op->opcode == TW_OP_BROADCAST) /* most instructions broadcast as they read */
        return false;
    bool may_stay_on_cube = !op || tw_is_loop(op) || op->opcode == TW_OP_VIEW_LOAD || op->opcode == TW_OP_DOT ||
                            op->opcode == TW_OP_TRANSPOSE || op->opcode == TW_OP_CAST;
    return !uses_cube || !may_stay_on_cube || self->is_on_lanes[value->id];
}

static int64_t bytes_of(tw_type type) {
    return tw_round_up((tw_element_count(type) * tw_element_bits(type) + 7) / 8, ALIGNMENT);
}

typedef struct lifetime {
    tw_value *value;
    int first, last;
} lifetime;

static tw_demand estimate_ub(tw_function *function) {
    tw_arena *arena = function->arena;
    estimate self = {function, .starts = TW_NEW(arena, int, function->op_count), TW_NEW(arena, int, function->op_count),
                     TW_NEW(arena, int, function->value_count), TW_NEW(arena, bool, function->value_count)};
    number_ops(&self, function->body);
    find_last_uses(&self);
    for (bool changed = true; changed;) {
        changed = false;
        for (int place = self.ops.count - 1; place >= 0; place--)
            changed |= mark_operands(&self, self.ops.items[place]);
    }
    /* A result may take the place of an operand that dies, so a tile counts from its op until before its last use. */
    bool uses_cube = tw_uses_cube(function);
    TW_LIST(lifetime) tiles = {0};
    int64_t *changes = TW_NEW(arena, int64_t, self.ops.count + 1);
    for (int place = 0; place < self.ops.count; place++) {
        const tw_op *op = self.ops.items[place];
        if (op->opcode == TW_OP_REDUCE && tw_native_combiner(op) != TW_OPCODE_COUNT) { /* it folds the tile in halves */
            changes[place] += bytes_of(op->operands[0]->type) / 2;
            changes[place + 1] -= bytes_of(op->operands[0]->type) / 2;
        }
        for (int index = 0; index < op->result_count * (tw_is_loop(op) ? 2 : 1); index++) {
            bool is_result = index < op->result_count;
            tw_value *value = is_result ? op->results[index] : tw_carried_by(op, index - op->result_count).argument;
            lifetime tile = {value, is_result ? self.ends[op->id] : place, self.last_uses[value->id]};
            if (!needs_ub(&self, value, uses_cube))
                continue;
            TW_PUSH(arena, tiles, tile);
            changes[tile.first] += bytes_of(value->type);
            changes[tile.last] -= bytes_of(value->type);
        }
    }
    tw_demand demand = {0};
    int peak = 0;
    for (int64_t place = 0, live = 0; place < self.ops.count; place++)
        if ((live += changes[place]) > demand.bytes)
            demand.bytes = live, peak = (int)place;
    int64_t largest = 0;
    for (int index = 0; index < tiles.count; index++) {
        lifetime tile = tiles.items[index];
        if (tile.first > peak || tile.last <= peak || bytes_of(tile.value->type) <= largest)
            continue;
        largest = bytes_of(tile.value->type);
        demand.tile = tile.value->type;
        demand.location = (tile.value->op ? tile.value->op : tile.value->region->owner)->location;
    }
    if (uses_cube) /* the compiler may give each lane half of every tile */
        demand.bytes /= 2;
    return demand;
}

static int64_t bytes_on_cube(tw_type type) {
    int64_t rows = tw_round_up(type.shape[type.rank - 2], CUBE_BLOCK);
    return rows * tw_round_up(type.shape[type.rank - 1], CUBE_BLOCK) * tw_element_bytes(type);
}

tw_demand tw_estimate_demand(tw_function *function, tw_buffer buffer) {
    if (buffer == TW_BUFFER_UB)
        return estimate_ub(function);
    tw_demand demand = {0};
    TW_WALK (op, function->body) {
        if (op->opcode != TW_OP_DOT)
            continue;
        tw_type left = op->operands[0]->type, right = op->operands[1]->type, sum = op->results[0]->type;
        int64_t bytes = buffer == TW_BUFFER_L0C ? bytes_on_cube(sum) : bytes_on_cube(left) + bytes_on_cube(right);
        if (bytes > demand.bytes)
            demand = (tw_demand){bytes, op->location,
                                 buffer == TW_BUFFER_L0C                      ? sum
                                 : bytes_on_cube(left) < bytes_on_cube(right) ? right
                                                                              : left};
    }
    return demand;
}

const char *tw_describe_overflow(tw_arena *arena, const tw_chip *chip, tw_buffer buffer, tw_demand demand,
                                 int64_t available) {
    static const char *const names[] = {"the unified buffer (UB)", "the cube's input buffer (L1)",
                                        "the cube's accumulator (L0C)"};
    const char *culprit = !demand.tile.rank ? ""
                                            : tw_format(arena, "; the largest tile there is this line's %s",
                                                        tw_type_name(arena, demand.tile));
    return tw_format(arena,
                     "the kernel needs %" PRId64 " bytes of %s and Ascend %s has %" PRId64 "%s. Use smaller tiles",
                     demand.bytes, names[buffer], chip->title, available, culprit);
}

tw_remarks tw_ascend_remarks(tw_function *function, const tw_chip *chip) {
    tw_remarks remarks = {.function = function};
    for (tw_buffer buffer = 0; buffer < TW_BUFFER_COUNT; buffer++) {
        tw_demand demand = tw_estimate_demand(function, buffer);
        if (demand.bytes > chip->capacity[buffer])
            tw_add_remark(&remarks, demand.location, "by Tilewright's estimate, %s",
                          tw_describe_overflow(function->arena, chip, buffer, demand, chip->capacity[buffer]));
    }
    return remarks;
}
