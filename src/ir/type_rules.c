/* type_rules.c: one check for each type rule that ops.def names.
 *
 * verify.c has already counted the operands of an op that has a fixed number, and the one result of a pure op.
 */

#include <string.h>

#include "ir/format.h"
#include "ir/report.h"
#include "ir/scaled.h"
#include "ir/verifier.h"
#include "ir/view.h"
#include "ir/world.h"

static tw_type operand(const tw_verifier *v, int index) {
    return v->op->operands[index]->type;
}

static tw_type result(const tw_verifier *v) {
    return v->op->results[0]->type;
}

static bool is_number(tw_type type) {
    return tw_is_integer(type) || (tw_is_float(type) && !tw_is_float8(type));
}

static bool is_real(tw_type type) {
    return tw_is_scalar(type, TW_F32) || tw_is_scalar(type, TW_F64);
}

static bool is_index(tw_type type) {
    return tw_is_scalar(type, TW_I32) || tw_is_scalar(type, TW_I64);
}

static bool is_one(tw_type type, tw_scalar scalar) {
    return type.rank == 0 && tw_is_scalar(type, scalar);
}

static void require_no_result(const tw_verifier *v) {
    tw_require(v, v->op->result_count == 0, "expected no result");
}

static void require_result(const tw_verifier *v, tw_type expected) {
    if (v->op->result_count != 1 || !tw_same_type(result(v), expected))
        tw_reject(v,
                  tw_format(v->function->arena, "the result must be %s", tw_type_name(v->function->arena, expected)));
}

static void require_one_shape(const tw_verifier *v, bool results_too) {
    const tw_op *op = v->op;
    int count = op->operand_count + (results_too ? op->result_count : 0);
    const tw_value *first = NULL;
    for (int i = 0; i < count; i++) {
        const tw_value *value = i < op->operand_count ? op->operands[i] : op->results[i - op->operand_count];
        first = first ? first : value;
        tw_require(v, tw_same_shape(value->type, first->type), "the shapes must be the same");
    }
}

static int require_axis(const tw_verifier *v) {
    tw_require(v, v->op->attributes.axis < operand(v, 0).rank, "the tile has no such axis");
    return v->op->attributes.axis;
}

/* ---- Elementwise ---- */

static void check_same(const tw_verifier *v) {
    for (int i = 0; i < v->op->operand_count; i++)
        tw_require(v, tw_same_type(operand(v, i), result(v)), "the operands and the result must have one type");
}

static void check_hint(const tw_verifier *v) {
    check_same(v);
    tw_require(v, !tw_is_bound(v->op) || tw_can_bound(result(v)), "only an integer scalar, and not u64, takes a bound");
}

static void check_number(const tw_verifier *v) {
    check_same(v);
    tw_require(v, is_number(result(v)), "expected integers, or floats of 16 bits or more");
}

static void check_wide(const tw_verifier *v) {
    check_same(v);
    tw_require(v, tw_is_integer(result(v)) || is_real(result(v)), "expected integers, f32 or f64");
}

static void check_real(const tw_verifier *v) {
    check_same(v);
    tw_require(v, is_real(result(v)), "expected f32 or f64");
}

static void check_floating(const tw_verifier *v) {
    check_same(v);
    tw_require(v, tw_is_float(result(v)) && is_number(result(v)), "expected floats of 16 bits or more");
}

static void check_integer(const tw_verifier *v) {
    check_same(v);
    tw_require(v, tw_is_integer(result(v)), "expected integers");
    tw_require(v, v->op->opcode != TW_OP_MULHI || tw_element_bits(result(v)) >= 32, "expected 32 or 64 bits");
}

static void check_bits(const tw_verifier *v) {
    check_same(v);
    tw_require(v, tw_is_integer(result(v)) || tw_is_bool(result(v)), "expected integers or bools");
}

static void check_compare(const tw_verifier *v) {
    tw_type type = operand(v, 0);
    tw_require(v, tw_same_type(type, operand(v, 1)), "the operands must have one type");
    bool is_equality = v->op->opcode == TW_OP_EQ || v->op->opcode == TW_OP_NE;
    tw_require(v, is_number(type) || (is_equality && tw_is_bool(type)), "these elements cannot be compared");
    require_result(v, tw_with_scalar(type, TW_BOOL));
}

static void check_select(const tw_verifier *v) {
    require_one_shape(v, false);
    tw_require(v, tw_is_bool(operand(v, 0)), "the condition must be bool");
    tw_require(v, tw_same_type(operand(v, 1), operand(v, 2)), "both choices must have one type");
    require_result(v, operand(v, 1));
}

static void check_cast(const tw_verifier *v) {
    tw_type from = operand(v, 0), to = result(v);
    require_one_shape(v, true);
    tw_require(v, !tw_is_pointer(from) && !tw_is_pointer(to), "a pointer converts only by bitcast");
    tw_require(v, !tw_is_bool(to), "nothing converts to bool: compare with zero instead");
    if (tw_is_narrow_float(from) || tw_is_narrow_float(to))
        tw_require(v, tw_is_scalar(from, TW_F32) || tw_is_scalar(to, TW_F32),
                   "a float narrower than f32 converts only to and from f32");
}

static void check_bitcast(const tw_verifier *v) {
    require_one_shape(v, true);
    tw_require(v, !tw_is_bool(result(v)) && tw_element_bits(operand(v, 0)) == tw_element_bits(result(v)),
               "the elements must have one width, and not be bool");
}

static void check_offset(const tw_verifier *v) {
    require_one_shape(v, false);
    tw_require(v, tw_is_pointer(operand(v, 0)) && is_index(operand(v, 1)), "expected a pointer, then i32 or i64");
    require_result(v, operand(v, 0));
}

static void check_call(const tw_verifier *v) {
    require_one_shape(v, true);
    const char *name = v->op->attributes.text;
    tw_require(v, name && *name, "the function's name is missing");
}

static void check_assembly(const tw_verifier *v) {
    require_one_shape(v, true);
    const tw_attributes *attributes = &v->op->attributes;
    tw_require(v, attributes->text && attributes->constraints && attributes->pack >= 1,
               "expected text, constraints and a pack of at least 1");
}

/* ---- Shapes ---- */

static void check_grid(const tw_verifier *v) {
    tw_require(v, v->op->attributes.axis < 3, "the grid has axes 0, 1 and 2");
    require_result(v, tw_scalar_type(TW_I32));
}

static bool is_i32_vector(tw_type type) {
    return type.rank == 1 && tw_is_scalar(type, TW_I32);
}

static void check_iota(const tw_verifier *v) {
    tw_require(v, is_i32_vector(result(v)), "the result must be i32 with one axis");
}

static bool broadcasts_to(tw_type from, tw_type to) {
    for (int axis = 0; axis < from.rank; axis++)
        if (from.shape[axis] != 1 && from.shape[axis] != to.shape[axis])
            return false;
    return from.rank == 0 || from.rank == to.rank;
}

static void require_same_element(const tw_verifier *v) {
    tw_require(v, tw_same_element(operand(v, 0), result(v)), "the element type cannot change");
}

static void check_broadcast(const tw_verifier *v) {
    require_same_element(v);
    tw_require(v, broadcasts_to(operand(v, 0), result(v)), "only a scalar, or extents of 1 at equal rank, can grow");
}

static void check_reshape(const tw_verifier *v) {
    require_same_element(v);
    tw_require(v, tw_element_count(operand(v, 0)) == tw_element_count(result(v)),
               "the number of elements cannot change");
}

static void check_transpose(const tw_verifier *v) {
    tw_type from = operand(v, 0), to = from;
    unsigned seen = 0;
    for (int axis = 0; axis < from.rank; axis++) {
        int source = v->op->attributes.list[axis];
        tw_require(v, source >= 0 && source < from.rank && !(seen >> source & 1), "the order must name each axis once");
        seen |= 1U << source;
        to.shape[axis] = from.shape[source];
    }
    require_result(v, to);
}

static void check_concatenate(const tw_verifier *v) {
    int axis = require_axis(v);
    tw_type type = operand(v, 0);
    type.shape[axis] = operand(v, 1).shape[axis];
    tw_require(v, tw_same_type(type, operand(v, 1)), "the tiles may differ only in their extent along the axis");
    type.shape[axis] += operand(v, 0).shape[axis];
    require_result(v, type);
}

/* The starts are the op's last operands. */
static void require_part(const tw_verifier *v, tw_type from, tw_type to) {
    const tw_op *op = v->op;
    tw_require(v, from.rank == to.rank, "the rank cannot change");
    for (int axis = 0; axis < from.rank; axis++) {
        const tw_value *start = op->operands[op->operand_count - from.rank + axis];
        tw_require(v, is_one(start->type, TW_I32), "a start must be an i32 scalar");
        int64_t span = (int64_t)(to.shape[axis] - 1) * op->attributes.list[axis];
        int64_t first = start->kind == TW_VALUE_CONSTANT ? tw_constant_integer(start) : tw_max(-span, 0);
        tw_require(v, tw_min(first, first + span) >= 0 && tw_max(first, first + span) < from.shape[axis],
                   "the slice leaves the tile");
    }
}

static void check_slice(const tw_verifier *v) {
    tw_require(v, v->op->operand_count > 0 && v->op->operand_count == 1 + operand(v, 0).rank,
               "expected a tile, then a start for each axis");
    require_same_element(v);
    require_part(v, operand(v, 0), result(v));
}

static void check_gather(const tw_verifier *v) {
    int axis = require_axis(v);
    tw_type type = operand(v, 0), indices = operand(v, 1);
    type.shape[axis] = indices.shape[axis];
    tw_require(v, tw_is_scalar(indices, TW_I32) && tw_same_shape(type, indices),
               "the indices must be i32, and shaped like the tile on every other axis");
    require_result(v, type);
}

static void check_histogram(const tw_verifier *v) {
    tw_require(v, is_i32_vector(operand(v, 0)) && is_i32_vector(result(v)), "expected i32 tiles with one axis");
}

static void require_product_shapes(const tw_verifier *v, tw_type left, tw_type right, tw_type sum) {
    int rank = left.rank, row = rank - 2, column = rank - 1;
    tw_require(v, (rank == 2 || rank == 3) && right.rank == rank && sum.rank == rank,
               "the operands must all have two axes, or all three");
    tw_require(v,
               left.shape[column] == right.shape[row] && sum.shape[row] == left.shape[row] &&
                   sum.shape[column] == right.shape[column],
               "expected the shapes [M,K], [K,N] and [M,N]");
    tw_require(v, rank == 2 || (left.shape[0] == sum.shape[0] && right.shape[0] == sum.shape[0]),
               "the batch extents must be the same");
}

static void check_dot(const tw_verifier *v) {
    tw_require(v,
               v->op->operand_count == 3 || (v->op->operand_count == 4 && tw_same_type(operand(v, 3), operand(v, 2))),
               "expected two factors, an accumulator, and perhaps a tile like it to overwrite");
    tw_type left = operand(v, 0), right = operand(v, 1), sum = operand(v, 2);
    require_product_shapes(v, left, right, sum);
    bool is_widened = v->function->warps && tw_is_scalar(left, TW_I32); /* for a GPU's plain multiply-adds */
    tw_require(v,
               (tw_is_float8(left) && tw_is_float8(right)) ||
                   (tw_same_element(left, right) && (tw_is_float(left) || tw_is_scalar(left, TW_I8) || is_widened)),
               "the factors must be of one float type, of i8, or of two 8-bit float types");
    tw_scalar wide = tw_is_integer(left) ? TW_I32 : left.scalar == TW_F64 ? TW_F64 : TW_F32;
    tw_require(v, tw_is_scalar(sum, wide), "the accumulator must be f64 for f64, i32 for i8, and otherwise f32");
    require_result(v, sum);
}

static tw_type require_scaled_factor(const tw_verifier *v, int side) {
    tw_type type = tw_factor_of(v->op, side)->type;
    bool is_packed = tw_is_scalar(type, TW_U8);
    tw_require(v, type.rank == result(v).rank, "the factors must have the rank of the result");
    tw_require(v,
               is_packed || tw_is_scalar(type, TW_F8E4) || tw_is_scalar(type, TW_F8E5) || tw_is_scalar(type, TW_BF16) ||
                   tw_is_scalar(type, TW_F16),
               "a factor must be u8 (pairs of e2m1), f8e4, f8e5, bf16 or f16");
    tw_require(v, is_packed || !tw_packs_across_depth(&v->op->attributes, side), "only a u8 factor is packed");
    type = tw_unpacked_type(type, &v->op->attributes, side);
    tw_require(v, tw_element_count(type) <= TW_MAX_TILE_ELEMENTS, "a factor is too large a tile once it is unpacked");
    const tw_value *scales = tw_scales_of(v->op, side);
    tw_require(v, !scales || tw_is_scalar(scales->type, TW_U8) || tw_is_float(scales->type),
               "scales must be u8 or floats, or `false` for none");
    tw_require(v, !scales || tw_scales_fit(scales->type, type, side),
               "expected scales of the shapes [M,G] and [N,G], where G divides K");
    return type;
}

static void check_dot_scaled(const tw_verifier *v) {
    tw_type sum = operand(v, TW_SCALED_SUM);
    require_result(v, sum);
    tw_require(v, tw_is_scalar(sum, TW_F32) && (sum.rank == 2 || sum.rank == 3),
               "the accumulator must be f32, with two or three axes");
    tw_type left = require_scaled_factor(v, 0);
    require_product_shapes(v, left, require_scaled_factor(v, 1), sum);
}

/* ---- Memory and other effects ---- */

static void require_access(const tw_verifier *v, tw_type pointer, tw_type value) {
    tw_require(v, tw_is_pointer(pointer) && tw_same_element(tw_pointee_type(pointer), value),
               "the pointer must point to the value's element type");
    tw_require(v, !tw_is_bool(value), "bools in memory are accessed as i8");
    /* At the GPU level an atomic whose result is unused has none. */
    bool is_reduction = v->function->warps && tw_op_has(v->op, TW_OP_WRITES) && !v->op->result_count;
    if (tw_op_has(v->op, TW_OP_READS) && !tw_is_copy(v->op) && !is_reduction)
        require_result(v, value);
    else
        require_no_result(v);
}

static void check_load(const tw_verifier *v) {
    require_one_shape(v, false);
    tw_require(v, tw_is_bool(operand(v, 1)), "the mask must be bool");
    require_access(v, operand(v, 0), operand(v, 2));
}

static void check_store(const tw_verifier *v) {
    check_load(v);
}

static void require_atomic_element(const tw_verifier *v, tw_type type) {
    tw_atomic kind = (tw_atomic)v->op->attributes.atomic;
    if (v->op->attributes.on_floats)
        tw_require(v, (kind == TW_ATOMIC_MIN || kind == TW_ATOMIC_MAX) && is_number(type) && tw_is_float(type),
                   "`on_floats` is for a min or a max of floats");
    else if (kind == TW_ATOMIC_ADD)
        tw_require(v, is_number(type), "an atomic add needs integers, or floats of 16 bits or more");
    else if (kind != TW_ATOMIC_EXCHANGE && kind != TW_ATOMIC_COMPARE_EXCHANGE)
        tw_require(v, tw_is_integer(type), "this atomic needs integers");
}

static void check_atomic(const tw_verifier *v) {
    bool compares = v->op->attributes.atomic == TW_ATOMIC_COMPARE_EXCHANGE;
    tw_require(v, v->op->operand_count == 3 + compares,
               "expected a pointer, a mask, a value, and for compare_exchange alone an expected value");
    check_load(v);
    require_atomic_element(v, operand(v, 2));
    tw_require(v, !compares || tw_same_type(operand(v, 2), operand(v, 3)), "both values must have one type");
}

static void check_view(const tw_verifier *v) {
    const tw_op *op = v->op;
    tw_require(
        v, op->operand_count >= TW_VIEW_AXES && op->operand_count == TW_VIEW_AXES + 3 * operand(v, TW_VIEW_VALUE).rank,
        "expected a stride, a begin and an end for each axis of the value");
    tw_view view = tw_view_of(op);
    tw_require(v, view.base->type.rank == 0, "the base must be one pointer");
    require_access(v, view.base->type, view.type);
    tw_require(v, is_index(view.offsets->type) && broadcasts_to(view.offsets->type, view.type),
               "the offsets must be i32 or i64, and broadcast to the view");
    tw_require(v, is_one(view.regular->type, TW_BOOL), "`regular` must be one bool");
    tw_require(v, tw_is_bool(view.mask->type) && broadcasts_to(view.mask->type, view.type),
               "the mask must be bool, and broadcast to the view");
    if (op->opcode == TW_OP_VIEW_ATOMIC)
        require_atomic_element(v, view.type);
    if (op->opcode == TW_OP_VIEW_ATOMIC && op->attributes.atomic == TW_ATOMIC_COMPARE_EXCHANGE)
        tw_require(v, tw_same_type(view.expected->type, view.type), "both values must have one type");
    else if (tw_is_copy(op) || op->opcode == TW_OP_TMA_STORE)
        tw_require(v, tw_is_shared(op->operands[TW_VIEW_INTO]) && tw_same_type(operand(v, TW_VIEW_INTO), view.type),
                   "a copy needs a buffer of the view's type");
    else
        tw_require(v, is_one(view.expected->type, TW_BOOL), "only compare_exchange has an expected value");
    for (int axis = 0; axis < view.type.rank; axis++) {
        tw_require(v, is_one(view.stride[axis]->type, TW_I64), "a stride must be an i64 scalar");
        const tw_value *bounds[] = {view.begin[axis], view.end[axis]};
        for (int i = 0; i < TW_COUNT(bounds); i++) {
            tw_require(v, is_one(bounds[i]->type, TW_I32), "a begin or an end must be an i32 scalar");
            tw_require(v, bounds[i]->kind != TW_VALUE_CONSTANT || bounds[i]->bits <= (uint64_t)view.type.shape[axis],
                       "a begin or an end must lie from 0 to the extent");
        }
    }
}

static void check_nothing(const tw_verifier *v) {
    require_no_result(v);
}

static void check_print(const tw_verifier *v) {
    require_no_result(v);
    require_one_shape(v, false);
    tw_require(v, v->op->attributes.text != NULL, "the prefix is missing");
    int count = 0;
    for (const char *at = v->op->attributes.text; v->op->attributes.is_format && (at = strchr(at, '%'));) {
        size_t length = tw_conversion_length(at);
        tw_require(v, length > 0, "the format has an unknown conversion");
        at += length;
        if (at[-1] == '%')
            continue;
        tw_require(v, count < tw_min(v->op->operand_count, TW_MAX_FORMATTED), "the format has too many conversions");
        tw_type type = operand(v, count++);
        tw_require(v, at[-2] == 'l' ? tw_is_integer(type) && tw_element_bits(type) == 64 : tw_is_scalar(type, TW_F64),
                   "an operand does not have the type of its conversion");
    }
    tw_require(v, !v->op->attributes.is_format || count == v->op->operand_count, "the format has too few conversions");
}

static void check_assertion(const tw_verifier *v) {
    require_no_result(v);
    tw_require(v, tw_is_bool(operand(v, 0)), "the condition must be bool");
    tw_require(v, v->op->attributes.text != NULL, "the message is missing");
}

static void check_assumption(const tw_verifier *v) {
    require_no_result(v);
    tw_require(v, tw_is_bool(operand(v, 0)), "the condition must be bool");
}

static void check_report(const tw_verifier *v) {
    require_no_result(v);
    tw_require(v, v->op->operand_count >= TW_REPORT_DETAILS, "a condition, a recipient and a kind are needed");
    tw_require(v, tw_same_type(operand(v, 0), tw_scalar_type(TW_BOOL)), "the condition must be a scalar bool");
    for (int i = TW_REPORT_RECIPIENT; i < v->op->operand_count; i++)
        tw_require(
            v, (i >= TW_REPORT_DETAILS && operand(v, i).rank) || tw_same_type(operand(v, i), tw_scalar_type(TW_I64)),
            "the recipient, the kind and each scalar detail must be i64");
    tw_require(v, v->op->attributes.text != NULL, "the text is missing");
}

/* ---- Ranks and libraries ---- */

static void check_world(const tw_verifier *v) {
    tw_require(v, v->op->attributes.axis <= TW_MAX_MESH_AXES, "a mesh has no such axis");
    require_result(v, tw_scalar_type(TW_I32));
}

static bool is_one_pointer(tw_type type) {
    return type.rank == 0 && tw_is_pointer(type);
}

static void check_peer(const tw_verifier *v) {
    tw_require(v, is_one_pointer(operand(v, 0)) && is_one(operand(v, 1), TW_I32), "expected a pointer and an i32 rank");
    require_result(v, operand(v, 0));
}

static void check_thread_id(const tw_verifier *v) {
    int count = v->op->attributes.limit;
    tw_require(v, count > 0 && count <= TW_MOST_THREADS && tw_is_power_of_two(count),
               "the limit must be a power of 2, up to 4096");
    require_result(v, tw_scalar_type(TW_I32));
}

static void check_shuffle(const tw_verifier *v) {
    tw_require(v, operand(v, 0).rank == 0 && is_number(operand(v, 0)) && is_one(operand(v, 1), TW_I32),
               "expected one number, and the i32 number of a thread");
    require_result(v, operand(v, 0));
}

static void check_remote(const tw_verifier *v) {
    static const int counts[TW_SERVICE_COUNT] = {2, 2, 2, 2, 4, 4};
    int service = v->op->attributes.service, count = v->op->operand_count;
    bool signals = service == TW_SERVICE_SET || service == TW_SERVICE_ADD;
    tw_require(v, count == counts[service] || (signals && count == 3), "the service takes another number of operands");
    tw_require(v, !count || is_one_pointer(operand(v, 0)), "the first operand must be one pointer");
    tw_require(v, !tw_names_rank(v->op) || is_one(operand(v, count - 1), TW_I32), "the rank must be one i32");
    if (signals || service == TW_SERVICE_WAIT)
        tw_require(v,
                   tw_is_integer(operand(v, 1)) && tw_element_bits(operand(v, 1)) >= 32 &&
                       tw_same_type(operand(v, 1), tw_pointee_type(operand(v, 0))),
                   "a signal and its value must be one integer of 32 or 64 bits");
    tw_require(v, count < 4 || (is_one_pointer(operand(v, 1)) && is_one(operand(v, 2), TW_I64)),
               "expected two pointers and an i64 number of bytes");
    if (service == TW_SERVICE_WAIT)
        require_result(v, operand(v, 1));
    else
        require_no_result(v);
    for (const tw_op *owner = v->op->parent->owner; owner; owner = owner->parent->owner)
        tw_require(v, !tw_has_scalar_region(owner), "a combiner cannot communicate");
}

static void check_extern_call(const tw_verifier *v) {
    const tw_op *op = v->op;
    const char *name = op->attributes.text;
    tw_require(v, name && *name && !name[strspn(name, TW_SYMBOL_LETTERS)] && op->attributes.constraints,
               "expected a function's name and a library");
    for (int i = 0; i < op->operand_count + op->result_count; i++) {
        tw_type type = i < op->operand_count ? operand(v, i) : op->results[i - op->operand_count]->type;
        tw_require(v, type.rank == 0 && (tw_is_pointer(type) || tw_is_integer(type) || is_real(type)),
                   "a library's function takes and gives scalars: pointers, integers, f32 and f64");
    }
}

/* ---- Regions ---- */

/* Whether values[first...] have the types of `models`, or their element types if `as_elements`. */
static bool types_match(tw_value *const *values, int first, tw_value *const *models, int count, bool as_elements) {
    for (int i = 0; i < count; i++)
        if (!tw_same_type(values[first + i]->type, as_elements ? tw_element_type(models[i]->type) : models[i]->type))
            return false;
    return true;
}

/* The region yields one value for each result, and `extra` more. */
static void require_yields(const tw_verifier *v, const tw_region *region, int extra, bool as_elements) {
    const tw_op *op = v->op, *yield = region->last;
    tw_verifier at_yield = *v;
    at_yield.op = yield;
    tw_require(&at_yield,
               yield->operand_count == op->result_count + extra &&
                   types_match(yield->operands, 0, op->results, op->result_count, as_elements),
               extra ? "expected the carried values, then a bool" : "the values yielded must match the op's results");
}

/* The region takes an element of each operand, `rounds` times over, and yields an element of each result. */
static void require_scalar_region(const tw_verifier *v, int rounds) {
    const tw_op *op = v->op;
    const tw_region *region = op->regions[0];
    int count = op->operand_count;
    tw_require(v, count > 0, "expected at least one tile");
    require_one_shape(v, false);
    bool matches = region->arguments.count == rounds * count;
    for (int round = 0; round < rounds && matches; round++)
        matches = types_match(region->arguments.items, round * count, op->operands, count, true);
    tw_require(v, matches, "the region's arguments must match the tiles' elements");
    require_yields(v, region, 0, true);
}

static void require_combination(const tw_verifier *v, bool removes_axis) {
    const tw_op *op = v->op;
    require_scalar_region(v, 2);
    int axis = require_axis(v);
    tw_require(v, op->result_count == op->operand_count, "expected one result for each tile");
    for (int i = 0; i < op->result_count; i++) {
        tw_type type = operand(v, i);
        if (op->opcode == TW_OP_WARP_REDUCE) {
            type.shape[axis] = op->results[i]->type.shape[axis];
        } else if (removes_axis) {
            type = tw_without_axis(type, axis);
        }
        tw_require(v, tw_same_type(op->results[i]->type, type),
                   removes_axis ? "a result must be its tile less the axis" : "a result must have its tile's type");
    }
}

static void check_reduce(const tw_verifier *v) {
    require_combination(v, true);
}

static void check_scan(const tw_verifier *v) {
    require_combination(v, false);
}

static void check_map(const tw_verifier *v) {
    require_scalar_region(v, 1);
    require_one_shape(v, true);
}

/* The operands, from `first` on, are carried round the loop and become its results. */
static void require_carried(const tw_verifier *v, int first) {
    const tw_op *op = v->op;
    const tw_region *body = op->regions[0];
    tw_require(v,
               op->operand_count == first + op->result_count &&
                   types_match(op->operands, first, op->results, op->result_count, false),
               "the results must match the initial values");
    tw_require(v,
               body->arguments.count == op->operand_count &&
                   types_match(body->arguments.items, 0, op->operands, op->operand_count, false),
               "the region's arguments must match the operands");
}

static void check_for_loop(const tw_verifier *v) {
    tw_require(v, v->op->operand_count > 0 && operand(v, 0).rank == 0 && is_index(operand(v, 0)),
               "the trip count must be an i32 or i64 scalar");
    require_carried(v, 1);
    require_yields(v, v->op->regions[0], 0, false);
}

static void check_repeat(const tw_verifier *v) {
    require_carried(v, 0);
    require_yields(v, v->op->regions[0], 1, false);
    tw_require(v, is_one(v->op->regions[0]->last->operands[v->op->result_count]->type, TW_BOOL),
               "the last value yielded must be one bool");
}

static void check_branch(const tw_verifier *v) {
    tw_require(v, is_one(operand(v, 0), TW_BOOL), "the condition must be one bool");
    for (int i = 0; i < 2; i++) {
        tw_require(v, v->op->regions[i]->arguments.count == 0, "a branch has no arguments");
        require_yields(v, v->op->regions[i], 0, false);
    }
}

static void check_yield(const tw_verifier *v) {
    require_no_result(v);
    tw_require(v, !v->op->next, "a yield must end its region");
    tw_require(v, v->op->parent->owner || v->op->operand_count == 0, "a kernel yields nothing");
}

/* ---- For Ascend ---- */

static void check_insert(const tw_verifier *v) {
    tw_require(v, v->op->operand_count > 2 && v->op->operand_count == 2 + operand(v, 0).rank,
               "expected a tile, a part, then a start for each axis");
    require_result(v, operand(v, 0));
    tw_require(v, tw_same_element(operand(v, 0), operand(v, 1)), "the part must have the tile's element type");
    require_part(v, operand(v, 0), operand(v, 1));
    for (int axis = 0; axis < result(v).rank; axis++)
        tw_require(v, v->op->attributes.list[axis] > 0, "the steps must be positive");
}

static void check_sort(const tw_verifier *v) {
    check_same(v);
    tw_require(v, result(v).rank && is_number(result(v)), "expected a tile of numbers");
}

static void check_annotate(const tw_verifier *v) {
    require_no_result(v);
    tw_require(v, v->op->operand_count <= 1, "expected one value, or none");
    tw_require(v, v->op->attributes.text && *v->op->attributes.text, "the name is missing");
}

static void check_event(const tw_verifier *v) {
    require_no_result(v);
    tw_require(v, is_one(operand(v, 0), TW_I32), "the event's number must be one i32");
    tw_require(v, v->op->attributes.text && v->op->attributes.constraints, "the action or the units are missing");
}

static void check_gpu(const tw_verifier *v) {
    tw_check_gpu_rule(v);
}

void tw_check_type_rule(const tw_verifier *verifier) {
    static void (*const rules[TW_OPCODE_COUNT])(const tw_verifier *) = {
#define OP(id, text, operands, rule, properties) check_##rule,
#include "ir/ops.def"
#undef OP
    };
    rules[verifier->op->opcode](verifier);
}
