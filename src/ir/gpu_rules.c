/* gpu_rules.c: the type rules of the GPU's own ops. gpu/verify_places.c checks that layouts agree. */
#include "ir/verifier.h"
#include "ir/view.h"

static void require_shared(const tw_verifier *v, const tw_value *value) {
    tw_require(v, tw_is_shared(value), "expected a value in shared memory");
}

static void require_results(const tw_verifier *v, int count) {
    tw_require(v, v->op->result_count == count, count ? "expected one result" : "expected no result");
}

static bool is_stage(const tw_value *value) {
    while (value->region && value->region->owner && tw_is_loop(value->region->owner))
        value = value->region->owner->operands[value->index];
    if (value->op && tw_is_loop(value->op))
        return is_stage(*tw_carried_by(value->op, value->index).initial);
    return tw_defined_by(value, TW_OP_STAGE_NEXT) || tw_defined_by(value, TW_OP_STAGE_NONE);
}

static void check_allocation(const tw_verifier *v) {
    require_results(v, 1);
    require_shared(v, v->op->results[0]);
    tw_require(v, v->op->opcode != TW_OP_RING_ALLOC || v->op->attributes.stages > 0, "a ring has at least one stage");
}

static void check_shared_access(const tw_verifier *v) {
    const tw_op *op = v->op;
    bool writes = op->opcode == TW_OP_SHARED_STORE || op->opcode == TW_OP_SHARED_COUNT;
    int fixed = op->opcode == TW_OP_SHARED_LOAD ? 1 : 2;
    tw_require(v, op->operand_count == fixed || (!writes && op->operand_count == fixed + 1),
               "the number of operands is wrong");
    require_results(v, !writes);
    require_shared(v, op->operands[0]);
    const tw_value *tile = writes ? op->operands[1] : op->results[0];
    tw_require(v, tw_same_element(tile->type, op->operands[0]->type) && !tw_is_bool(tile->type),
               "the buffer must hold the tile's elements, which cannot be bool");
    if (op->opcode == TW_OP_SHARED_STORE || op->opcode == TW_OP_SHARED_LOAD)
        tw_require(v, tw_same_shape(tile->type, op->operands[0]->type), "the buffer must have the tile's shape");
    if (op->opcode == TW_OP_SHARED_GATHER)
        tw_require(v, tw_same_type(op->operands[1]->type, tw_with_scalar(tile->type, TW_I32)),
                   "the indices must be i32, and shaped like the result");
    if (op->operand_count > fixed)
        tw_require(v, tw_same_type(op->operands[fixed]->type, tile->type), "the earlier parts must match the result");
}

static void check_stage_op(const tw_verifier *v) {
    const tw_op *op = v->op;
    bool takes_ring = op->opcode == TW_OP_STAGE_NEXT || op->opcode == TW_OP_STAGE_NONE;
    require_results(v, takes_ring);
    if (takes_ring) {
        tw_require(v, tw_defined_by(op->operands[0], TW_OP_RING_ALLOC), "expected a ring");
        require_shared(v, op->results[0]);
    } else {
        tw_require(v, is_stage(op->operands[0]), "expected a stage");
    }
}

static void check_warp_specialise(const tw_verifier *v) {
    require_results(v, 0);
    tw_require(v, !v->op->parent->owner && tw_is_power_of_two(v->op->attributes.warps),
               "roles divide the whole kernel, and the producer's warps are a power of two");
    for (int side = 0; side < 2; side++)
        tw_require(v, !v->op->regions[side]->arguments.count && !v->op->regions[side]->last->operand_count,
                   "a role takes and yields nothing");
}

void tw_check_gpu_rule(const tw_verifier *v) {
    const tw_op *op = v->op;
    switch (op->opcode) {
    case TW_OP_SHARED_ALLOC:
    case TW_OP_RING_ALLOC: check_allocation(v); break;
    case TW_OP_SHARED_VIEW:
        require_shared(v, op->operands[0]);
        require_shared(v, op->results[0]);
        break;
    case TW_OP_SHARED_STORE:
    case TW_OP_SHARED_LOAD:
    case TW_OP_SHARED_GATHER:
    case TW_OP_SHARED_COUNT: check_shared_access(v); break;
    case TW_OP_STAGE_NEXT:
    case TW_OP_STAGE_NONE:
    case TW_OP_STAGE_WAIT:
    case TW_OP_STAGE_COMMIT:
    case TW_OP_CLUSTER_MEET:
    case TW_OP_STAGE_RELEASE: check_stage_op(v); break;
    case TW_OP_STORE_WAIT:
    case TW_OP_MMA_WAIT:
        require_results(v, 0);
        for (int index = 0; index < op->operand_count; index++)
            require_shared(v, op->operands[index]);
        break;
    case TW_OP_PACK:
        require_results(v, 0);
        tw_require(v, !op->parent->owner && !op->previous && tw_is_power_of_two(op->attributes.warps),
                   "it comes first in the kernel, and its warps are a power of two");
        break;
    case TW_OP_WARP_SPECIALISE: check_warp_specialise(v); break;
    default:
        require_results(v, tw_op_has(op, TW_OP_IS_PURE));
        tw_require(v, !op->result_count || tw_same_type(op->results[0]->type, tw_scalar_type(TW_I32)),
                   "the result must be one i32");
    }
}
