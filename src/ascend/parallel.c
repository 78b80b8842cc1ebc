/* parallel.c: the rules under which an Ascend core runs the trips of a loop side by side.
 *
 * Here such a loop always runs in order, so nothing but these checks would tell its author that it breaks them.
 */
#include "ascend/cores.h"
#include "ascend/overlap.h"
#include "builder/state.h"

enum { LANES = 2 };

#define REFUSE_AT(function, op, ...) tw_fail((function)->arena, TW_ERROR_PROGRAM, (op)->location, __VA_ARGS__)

static void check_lane_count(tw_builder *builder, tw_op *loop) {
    tw_value *trips = loop->operands[0];
    if (trips->kind != TW_VALUE_CONSTANT) {
        if (builder->is_for_ascend) /* the lanes then take turns */
            return;
        tw_cursor cursor = tw_cursor_before(builder->cursor.function, loop);
        tw_value *fits = tw_emit_with_integer(&cursor, TW_OP_LE, trips, LANES);
        const char *message = "a parallel loop with bind_sub_block=True has more than 2 iterations";
        tw_emit_op(&cursor, TW_OP_ASSERT, &fits, 1, &(tw_attributes){.text = tw_intern(cursor.function, message)});
    } else if (tw_constant_integer(trips) > LANES) {
        TW_REFUSE(builder,
                  "bind_sub_block=True gives each iteration a sub-block, and a core has at most 2, but this parallel "
                  "loop has %lld iterations; split the tile in 2, or drop bind_sub_block",
                  (long long)tw_constant_integer(trips));
    }
}

/* A variable that the body only overwrites is carried too, but no trip sees what another left in it. */
static void check_carried(tw_function *function, const tw_op *loop) {
    TW_WALK (op, loop->regions[0]) {
        for (int index = 0; op != loop->regions[0]->last && index < op->operand_count; index++) {
            const tw_value *operand = op->operands[index];
            if (operand->region == loop->regions[0] && operand->index > 0)
                REFUSE_AT(function, op,
                          "a dependency between the iterations of a parallel loop: this uses a value that the "
                          "iteration before assigned; compute it from the index, or use range");
        }
    }
}

static void check_memory(tw_function *function, const tw_op *loop) {
    tw_overlap overlap = tw_find_overlap(function, loop);
    if (overlap.other && overlap.other->opcode == TW_OP_LOAD)
        REFUSE_AT(function, overlap.other,
                  "a dependency between the iterations of a parallel loop: in iteration %d this loads what line %d "
                  "stores in iteration %d; give each iteration its own elements, or use range",
                  overlap.other_trip, overlap.write->location.line, overlap.write_trip);
    if (overlap.other)
        REFUSE_AT(function, overlap.other,
                  "conflicting stores between the iterations of a parallel loop: in iteration %d this writes what line "
                  "%d writes in iteration %d; give each iteration its own elements, or use range",
                  overlap.other_trip, overlap.write->location.line, overlap.write_trip);
}

/* Mark the values of the body that flow into what it stores or yields. Addresses and masks are not data. */
static bool *find_data(tw_function *function, const tw_op *loop) {
    bool *is_data = TW_NEW(function->arena, bool, function->value_count);
    TW_LIST(const tw_op *) ops = {0};
    TW_WALK (op, loop->regions[0]) {
        TW_PUSH(function->arena, ops, op);
    }
    while (ops.count) {
        const tw_op *op = ops.items[--ops.count];
        bool writes = op->opcode == TW_OP_STORE || op->opcode == TW_OP_ATOMIC;
        bool passes_data = op->opcode == TW_OP_YIELD;
        for (int index = 0; index < op->result_count; index++)
            passes_data |= is_data[op->results[index]->id] && op->opcode != TW_OP_LOAD;
        for (int index = writes ? 2 : 0; (writes || passes_data) && index < op->operand_count; index++)
            is_data[op->operands[index]->id] = !tw_is_pointer(op->operands[index]->type);
    }
    return is_data;
}

static bool computes(const tw_op *op, const bool *is_data) {
    if (!op->result_count || !is_data[op->results[0]->id] || op->opcode == TW_OP_BITCAST || op->opcode == TW_OP_HINT)
        return false;
    if (tw_op_has(op, TW_OP_IS_ELEMENTWISE))
        return op->results[0]->type.rank > 0;
    return op->opcode == TW_OP_DOT || op->opcode == TW_OP_DOT_SCALED || op->opcode == TW_OP_REDUCE ||
           op->opcode == TW_OP_SCAN || op->opcode == TW_OP_MAP || op->opcode == TW_OP_HISTOGRAM;
}

static bool same_place(tw_location first, tw_location second) {
    return first.file == second.file && first.line == second.line && first.column == second.column;
}

/* The conversions that one expression makes for itself, as `exp` of a float16 does, are part of its operation. */
static void check_computation(tw_function *function, const tw_op *loop) {
    const bool *is_data = find_data(function, loop);
    const tw_op *first = NULL;
    TW_WALK (op, loop->regions[0]) {
        if (!computes(op, is_data))
            continue;
        bool is_part = first && same_place(first->location, op->location) &&
                       (first->opcode == TW_OP_CAST || op->opcode == TW_OP_CAST);
        if (first && !is_part)
            REFUSE_AT(function, op,
                      "more than one compute operation in a parallel loop: this %s follows the %s on line %d, whose "
                      "result would need a buffer; do all but one before the loop, or use range",
                      tw_op_table[op->opcode].name, tw_op_table[first->opcode].name, first->location.line);
        if (!first || first->opcode == TW_OP_CAST)
            first = op;
    }
}

bool tw_builder_check_parallel(tw_builder *builder, bool binds_lanes) {
    TW_ENTER(builder, false);
    tw_op *loop = builder->cursor.region->last;
    TW_CHECK(builder->cursor.function->arena, loop && loop->opcode == TW_OP_FOR);
    if (binds_lanes)
        check_lane_count(builder, loop);
    if (loop->operands[0]->kind != TW_VALUE_CONSTANT || tw_constant_integer(loop->operands[0]) > 1) {
        check_carried(builder->cursor.function, loop);
        check_memory(builder->cursor.function, loop);
    }
    check_computation(builder->cursor.function, loop);
    loop->attributes.parallel = builder->is_for_ascend;
    loop->attributes.sub_blocks = builder->is_for_ascend && binds_lanes;
    return true;
}
