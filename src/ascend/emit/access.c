/* access.c: loads, stores and atomics.
 *
 * One copy moves a strided box between global memory and the core, and a view's intervals are the bounds of that box.
 * An axis that a copy cannot follow, as when offsets or a mask vary along it, becomes a loop around the copy. If that
 * leaves one element, the scalar unit moves it. Dead elements never touch memory.
 */
#include <inttypes.h>

#include "ascend/emit/writer.h"

typedef struct access {
    tw_mlir_writer *w;
    const tw_op *op;
    tw_view view;
    bool is_looped[TW_MAX_RANK];
    tw_name at[TW_MAX_RANK]; /* the index of a looped axis, and else 0 */
    tw_name memory;          /* a memref<?xT> */
    tw_name offset;          /* of the element at `at`; NULL for 0 */
} access;

/* A memref or a tensor. */
typedef struct box {
    tw_name name;
    const char *type;
} box;

/* An offset, a size or a stride is a number, or else the name of an index. */
static bool is_number(const char *part) {
    return part[0] != '%';
}

static const char *in_type(const char *part) {
    return is_number(part) ? part : "?";
}

static tw_name plus(tw_mlir_writer *w, tw_name left_or_null, tw_name right) {
    return left_or_null ? tw_write_value(w, "arith.addi %s, %s : index", left_or_null, right) : right;
}

/* ---- Memrefs ---- */

static const char *shape_of(tw_mlir_writer *w, const char *const *sizes, int rank, tw_type element) {
    tw_text text = {.arena = w->arena};
    for (int axis = 0; axis < rank; axis++)
        tw_append(&text, "%sx", in_type(sizes[axis]));
    tw_append(&text, "%s", tw_mlir_element(element));
    return text.data;
}

static const char *strided_type(tw_mlir_writer *w, const char *shape, const char *const *strides, int rank,
                                bool is_offset) {
    const char *known[TW_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        known[axis] = in_type(strides[axis]);
    return TW_SPELL(w, "memref<%s, strided<[%s]%s>>", shape, tw_joined(w, known, rank), is_offset ? ", offset: ?" : "");
}

static box reinterpret(const access *a, const char *const *sizes, const char *const *strides, int rank) {
    tw_mlir_writer *w = a->w;
    const char *type = strided_type(w, shape_of(w, sizes, rank, a->view.type), strides, rank, a->offset);
    return (box){tw_write_value(w, "memref.reinterpret_cast %s to offset: [%s], sizes: [%s], strides: [%s] : %s to %s",
                                a->memory, a->offset ? a->offset : "0", tw_joined(w, sizes, rank),
                                tw_joined(w, strides, rank), tw_mlir_type(w, a->view.base->type), type),
                 type};
}

static box one_cell(const access *a) {
    const char *one = "1";
    return reinterpret(a, &one, &one, 1);
}

tw_name tw_write_memory_at(tw_mlir_writer *w, tw_name address, tw_type pointer) {
    const char *type = tw_mlir_type(w, pointer);
    tw_name memory = tw_write_value(w, "hivm.hir.pointer_cast(%s) [%s] : %s", address, tw_index_constant(w, 1), type);
    tw_write_op(w, "annotation.mark %s {address_space = #hivm.address_space<gm>} : %s", memory, type);
    return memory;
}

/* See lower_pointers.c for the forms of a pointer. */
static void follow(access *a, const tw_value *pointer) {
    if (pointer->kind == TW_VALUE_CONSTANT) {
        tw_value *address = tw_integer_constant(a->w->function, TW_I64, (int64_t)pointer->bits);
        a->memory = tw_write_memory_at(a->w, tw_name_of(a->w, address), pointer->type);
    } else if (a->w->names[pointer->id]) {
        a->memory = a->w->names[pointer->id];
    } else {
        follow(a, pointer->op->operands[0]);
        if (pointer->op->opcode == TW_OP_OFFSET)
            a->offset = plus(a->w, a->offset, tw_as_index(a->w, pointer->op->operands[1]));
    }
}

tw_name tw_write_cell(tw_mlir_writer *w, const tw_value *pointer, const char **type) {
    access a = {w, .view = {.type = tw_pointee_type(pointer->type), .base = (tw_value *)pointer}};
    follow(&a, pointer);
    box cell = one_cell(&a);
    *type = cell.type;
    return cell.name;
}

static box allocate(tw_mlir_writer *w, tw_type type) {
    const char *spelt = TW_SPELL(w, "memref<%s>", tw_mlir_shape(w, type));
    return (box){tw_write_value(w, "memref.alloc() : %s", spelt), spelt};
}

static tw_name to_tensor(tw_mlir_writer *w, box buffer) {
    return tw_write_value(w, "bufferization.to_tensor %s restrict writable : %s", buffer.name, buffer.type);
}

static box to_memref(tw_mlir_writer *w, tw_name tile, tw_type type) {
    const char *spelt = TW_SPELL(w, "memref<%s>", tw_mlir_shape(w, type));
    return (box){tw_write_value(w, "bufferization.to_memref %s : %s", tile, spelt), spelt};
}

static void copy(tw_mlir_writer *w, box from, box to) {
    tw_write_op(w, "memref.copy %s, %s : %s to %s", from.name, to.name, from.type, to.type);
}

static void store(tw_mlir_writer *w, box tile, box to) {
    tw_write_op(w, "bufferization.materialize_in_destination %s in writable %s : (%s, %s) -> ()", tile.name, to.name,
                tile.type, to.type);
}

/* ---- Atomics ---- */

/* The vendor's compiler knows this `generic` by its attributes. If the old contents are copied out just before it, it
 * takes a lock around the two. `inputs` are the expected values, if any, and then the values. */
static void write_atomic(const access *a, box global, const box *inputs, int rank) {
    static const struct {
        tw_opcode opcode;
        const char *name;
    } kinds[] = {[TW_ATOMIC_ADD] = {TW_OP_ADD, "add"},        [TW_ATOMIC_MIN] = {TW_OP_MIN, "min"},
                 [TW_ATOMIC_MAX] = {TW_OP_MAX, "max"},        [TW_ATOMIC_AND] = {TW_OP_AND, "and"},
                 [TW_ATOMIC_OR] = {TW_OP_OR, "or"},           [TW_ATOMIC_XOR] = {TW_OP_XOR, "xor"},
                 [TW_ATOMIC_EXCHANGE] = {TW_OP_COPY, "exch"}, [TW_ATOMIC_COMPARE_EXCHANGE] = {TW_OP_SELECT, "cas"}};
    tw_mlir_writer *w = a->w;
    tw_type type = a->view.type;
    tw_opcode opcode = kinds[a->op->attributes.atomic].opcode;
    int count = opcode == TW_OP_SELECT ? 3 : 2;
    const char *element = tw_mlir_element(type), *axes[TW_MAX_RANK], *iterators[TW_MAX_RANK], *maps[4], *arguments[4];
    for (int axis = 0; axis < rank; axis++)
        axes[axis] = TW_SPELL(w, "d%d", axis), iterators[axis] = "\"parallel\"";
    const char *coordinates = tw_joined(w, axes, rank), *names[3] = {global.name}, *types[3] = {global.type};
    tw_name scalars[4];
    for (int index = 0; index <= count; index++) {
        maps[index] = TW_SPELL(w, "affine_map<(%s) -> (%s)>", coordinates, coordinates);
        scalars[index] = tw_new_name(w);
        arguments[index] = TW_SPELL(w, "%s: %s", scalars[index], element);
        if (index && index < count)
            names[index] = inputs[index - 1].name, types[index] = inputs[index - 1].type;
    }
    bool is_unsigned = (opcode == TW_OP_MIN || opcode == TW_OP_MAX) && tw_is_integer(type) && !tw_is_signed(type);
    bool is_software = opcode == TW_OP_AND || opcode == TW_OP_OR || opcode == TW_OP_XOR || opcode == TW_OP_SELECT;
    const char *prefix = is_unsigned ? "u" : opcode == TW_OP_ADD && tw_is_float(type) ? "f" : "";
    tw_open_region(w,
                   "linalg.generic {indexing_maps = [%s], iterator_types = [%s]} ins(%s : %s) outs(%s : %s) attrs = "
                   "{GenericAtomicRMW = \"%s%s\", MemSemantic = \"acq_rel\", MemSyncScope = \"gpu\"%s}",
                   tw_joined(w, maps, count + 1), tw_joined(w, iterators, rank), tw_joined(w, names, count),
                   tw_joined(w, types, count), global.name, global.type, prefix, kinds[a->op->attributes.atomic].name,
                   is_software ? ", Software" : "");
    tw_write_label(w, TW_SPELL(w, "^bb0(%s):", tw_joined(w, arguments, count + 1)));
    tw_name result = scalars[1];
    if (opcode == TW_OP_SELECT) {
        tw_name equal = tw_write_value(w, "%s %s, %s : %s", element[0] == 'i' ? "arith.cmpi eq," : "arith.cmpf oeq,",
                                       scalars[0], scalars[1], element);
        result = tw_write_value(w, "arith.select %s, %s, %s : %s", equal, scalars[2], scalars[0], element);
    } else if (opcode != TW_OP_COPY) {
        result = tw_write_value(w, "%s %s, %s : %s", tw_mlir_arithmetic(opcode, type), scalars[0], scalars[1], element);
    }
    tw_write_op(w, "linalg.yield %s : %s", result, element);
    tw_close_region(w, "");
}

/* Returns how many there are. */
static int atomic_inputs(const access *a, const tw_value *inputs[2]) {
    bool compares = a->op->attributes.atomic == TW_ATOMIC_COMPARE_EXCHANGE;
    inputs[0] = a->view.expected;
    inputs[compares] = a->view.value;
    return 1 + compares;
}

/* ---- Loops ---- */

static tw_name element_of(const access *a, const tw_value *operand) {
    const tw_value *uniform = tw_uniform_scalar((tw_value *)operand);
    return uniform ? tw_name_of(a->w, uniform)
                   : tw_write_extract(a->w, tw_name_of(a->w, operand), operand->type, a->at);
}

/* Whether one copy can follow this axis. It cannot step backward, nor write one place twice in order. */
static bool can_copy(const tw_view *view, int axis) {
    const tw_value *stride = view->stride[axis];
    return !tw_varies_along(view->offsets, axis) && !tw_varies_along(view->mask, axis) &&
           (view->type.shape[axis] == 1 || stride->kind != TW_VALUE_CONSTANT || tw_constant_integer(stride) > 0);
}

/* Opens the loops and the test of the mask, and finds the memory and the offset within them. */
static void enter(access *a, tw_mlir_nest *nest) {
    tw_mlir_writer *w = a->w;
    const tw_view *view = &a->view;
    const tw_value *mask = tw_uniform_scalar(view->mask) ? tw_uniform_scalar(view->mask) : view->mask;
    tw_readable flags = tw_make_readable(w, tw_name_of(w, mask), mask->type);
    if (!a->op->attributes.byte_offsets)
        follow(a, view->base);
    for (int axis = 0; axis < view->type.rank; axis++) {
        a->at[axis] = tw_index_constant(w, 0);
        if (!a->is_looped[axis])
            continue;
        tw_name begin = tw_as_index(w, view->begin[axis]), end = tw_as_index(w, view->end[axis]);
        a->at[axis] = tw_nest_loop(w, nest, begin, end, "{ExtractedLoadOrStore}");
        if (!tw_is_integer_constant(view->stride[axis], 0)) {
            tw_name stride = tw_as_index(w, view->stride[axis]);
            a->offset = plus(w, a->offset, tw_write_value(w, "arith.muli %s, %s : index", a->at[axis], stride));
        }
    }
    if (!tw_is_integer_constant(view->mask, 1))
        tw_nest_branch(w, nest, tw_write_element(w, flags, a->at));
    if (a->op->attributes.byte_offsets)
        a->memory = tw_write_memory_at(w, element_of(a, view->offsets), view->base->type);
    else if (!tw_is_integer_constant(view->offsets, 0))
        a->offset = plus(w, a->offset,
                         tw_write_value(w, "arith.index_cast %s : %s to index", element_of(a, view->offsets),
                                        tw_mlir_element(view->offsets->type)));
}

static bool is_whole(const tw_view *view) {
    for (int axis = 0; axis < view->type.rank; axis++)
        if (!tw_covers_axis(view, axis))
            return false;
    return tw_is_integer_constant(view->mask, 1);
}

/* What a dead element of the result reads as. */
static tw_name filling(const access *a) {
    bool loads = a->op->opcode == TW_OP_VIEW_LOAD;
    return tw_name_of(a->w, loads ? tw_uniform_scalar(a->view.value)
                                  : tw_constant(a->w->function, tw_element_type(a->view.type), 0));
}

/* ---- One element at a time ---- */

static tw_name write_by_element(access *a, bool has_result) {
    tw_mlir_writer *w = a->w;
    tw_type type = a->view.type, one = tw_tile_type(tw_element_type(type), (int32_t[]){1}, 1);
    tw_mlir_nest nest = tw_nest_of(w, has_result);
    if (has_result)
        tw_nest_carry(w, &nest, 0,
                      !type.rank           ? filling(a)
                      : is_whole(&a->view) ? tw_write_empty(w, type)
                                           : tw_write_filled(w, type, filling(a)),
                      type);
    enter(a, &nest);
    box cell = one_cell(a), tiles[2];
    tw_name element = NULL;
    if (a->op->opcode == TW_OP_VIEW_LOAD) {
        element = tw_write_value(w, "memref.load %s[%s] : %s", cell.name, tw_index_constant(w, 0), cell.type);
    } else {
        const tw_value *inputs[2];
        int count = atomic_inputs(a, inputs);
        for (int index = 0; index < count; index++) {
            tw_name scalar = element_of(a, inputs[index]);
            tw_name tile = tw_write_insert(w, scalar, tw_write_empty(w, one), one, NULL);
            tiles[index] = a->op->result_count ? to_memref(w, tile, one) : (box){tile, tw_mlir_type(w, one)};
        }
    }
    if (a->op->opcode == TW_OP_VIEW_STORE) {
        store(w, tiles[0], cell);
    } else if (a->op->opcode == TW_OP_VIEW_ATOMIC) {
        box old = has_result ? allocate(w, one) : (box){0};
        if (has_result)
            copy(w, cell, old);
        write_atomic(a, cell, tiles, 1);
        element = has_result ? tw_write_extract(w, to_tensor(w, old), one, NULL) : NULL;
    }
    if (has_result)
        nest.carried[0] = tw_write_insert(w, element, nest.carried[0], type, a->at);
    tw_nest_end(w, &nest);
    return has_result ? nest.carried[0] : NULL;
}

/* ---- A box at a time ---- */

typedef struct window {
    const char *starts[TW_MAX_RANK], *sizes[TW_MAX_RANK];
    bool is_whole, is_offset;
} window;

/* The size never exceeds the extent, but the vendor's compiler needs to see that to size its own buffers. */
static const char *live_size(tw_mlir_writer *w, const tw_view *view, int axis) {
    const tw_value *end = view->end[axis];
    bool is_first = tw_is_integer_constant(view->begin[axis], 0);
    if (is_first && end->kind == TW_VALUE_CONSTANT && !tw_is_integer_constant(view->end[axis], 0))
        return tw_index_or_number(w, end);
    tw_name size = tw_as_index(w, end);
    if (!is_first) {
        size = tw_write_value(w, "arith.subi %s, %s : index", size, tw_as_index(w, view->begin[axis]));
        size = tw_write_value(w, "arith.maxsi %s, %s : index", size, tw_index_constant(w, 0));
    }
    return tw_write_value(w, "arith.minsi %s, %s : index", size, tw_index_constant(w, view->type.shape[axis]));
}

/* The live part of the tile, and of the box in global memory, which has one element along each looped axis. */
static void find_windows(const access *a, window *of_tile, window *of_global) {
    *of_tile = *of_global = (window){.is_whole = true};
    for (int axis = 0; axis < a->view.type.rank; axis++) {
        bool is_looped = a->is_looped[axis], is_first = tw_is_integer_constant(a->view.begin[axis], 0);
        const char *begin = is_looped || is_first ? "0" : tw_as_index(a->w, a->view.begin[axis]);
        of_tile->sizes[axis] = of_global->sizes[axis] = is_looped ? "1" : live_size(a->w, &a->view, axis);
        of_global->starts[axis] = begin;
        of_global->is_whole &= is_looped || tw_covers_axis(&a->view, axis);
        of_global->is_offset |= !is_number(begin);
        of_tile->starts[axis] = is_looped ? a->at[axis] : begin;
        of_tile->is_whole &= !is_looped && tw_covers_axis(&a->view, axis);
        of_tile->is_offset |= !is_number(of_tile->starts[axis]);
    }
}

static const char *spell_window(const access *a, const window *part) {
    const char *steps[TW_MAX_RANK];
    int rank = a->view.type.rank;
    for (int axis = 0; axis < rank; axis++)
        steps[axis] = "1";
    return TW_SPELL(a->w, "[%s] [%s] [%s]", tw_joined(a->w, part->starts, rank), tw_joined(a->w, part->sizes, rank),
                    tw_joined(a->w, steps, rank));
}

static box subview(const access *a, box whole, const char *const *strides, bool is_offset, const window *part) {
    tw_mlir_writer *w = a->w;
    int rank = a->view.type.rank;
    if (part->is_whole)
        return whole;
    const char *shape = shape_of(w, part->sizes, rank, a->view.type);
    const char *type = strided_type(w, shape, strides, rank, is_offset || part->is_offset);
    return (box){
        tw_write_value(w, "memref.subview %s%s : %s to %s", whole.name, spell_window(a, part), whole.type, type), type};
}

static box part_of_buffer(const access *a, box buffer, const window *part) {
    const char *strides[TW_MAX_RANK];
    int64_t stride = 1;
    for (int axis = a->view.type.rank - 1; axis >= 0; stride *= a->view.type.shape[axis--])
        strides[axis] = TW_SPELL(a->w, "%" PRId64, stride);
    return subview(a, buffer, strides, false, part);
}

static box part_of_tile(const access *a, const tw_value *tile, const window *part) {
    tw_mlir_writer *w = a->w;
    box whole = {tw_name_of(w, tile), tw_mlir_type(w, tile->type)};
    if (part->is_whole)
        return whole;
    const char *type = TW_SPELL(w, "tensor<%s>", shape_of(w, part->sizes, tile->type.rank, tile->type));
    return (box){
        tw_write_value(w, "tensor.extract_slice %s%s : %s to %s", whole.name, spell_window(a, part), whole.type, type),
        type};
}

/* Any stride would do along an axis of one element, except 0. It gets the one that a dense box would have. */
static box part_of_global(const access *a, const window *part) {
    const char *sizes[TW_MAX_RANK], *strides[TW_MAX_RANK];
    int64_t dense = 1;
    for (int axis = a->view.type.rank - 1; axis >= 0; axis--) {
        const tw_value *stride = a->view.stride[axis];
        int32_t size = a->is_looped[axis] ? 1 : a->view.type.shape[axis];
        sizes[axis] = TW_SPELL(a->w, "%d", size);
        strides[axis] = size > 1 ? tw_index_or_number(a->w, stride) : TW_SPELL(a->w, "%" PRId64, dense);
        bool is_known = size > 1 && stride->kind == TW_VALUE_CONSTANT && tw_constant_integer(stride) <= INT32_MAX;
        dense = size * (is_known ? tw_constant_integer(stride) : dense);
    }
    return subview(a, reinterpret(a, sizes, strides, a->view.type.rank), strides, a->offset, part);
}

/* In this form the vendor's compiler can fold the filling into the copy, as padding. */
static void fill_if_partial(const access *a, box buffer) {
    tw_mlir_writer *w = a->w;
    const tw_view *view = &a->view;
    tw_name is_partial = NULL;
    bool is_masked = !tw_is_integer_constant(view->mask, 1);
    for (int axis = 0; !is_masked && axis < view->type.rank; axis++) {
        if (tw_covers_axis(view, axis))
            continue;
        tw_name begin = tw_as_index(w, view->begin[axis]), size = tw_as_index(w, view->end[axis]);
        if (!tw_is_integer_constant(view->begin[axis], 0))
            size = tw_write_value(w, "arith.subi %s, %s : index", size, begin);
        tw_name is_short =
            tw_write_value(w, "arith.cmpi slt, %s, %s : index", size, tw_index_constant(w, view->type.shape[axis]));
        is_partial = is_partial ? tw_write_value(w, "arith.ori %s, %s : i1", is_partial, is_short) : is_short;
    }
    if (is_partial)
        tw_open_region(w, "scf.if %s", is_partial);
    if (is_partial || is_masked)
        tw_write_op(w, "linalg.fill ins(%s : %s) outs(%s : %s)", filling(a), tw_mlir_element(view->type), buffer.name,
                    buffer.type);
    if (is_partial)
        tw_close_region(w, "{hivm.unlikely_condition}");
}

static tw_name write_by_box(access *a, bool has_result) {
    tw_mlir_writer *w = a->w;
    const tw_value *inputs[2];
    int count = a->op->opcode == TW_OP_VIEW_ATOMIC ? atomic_inputs(a, inputs) : 0;
    box buffers[2], result = has_result ? allocate(w, a->view.type) : (box){0};
    if (has_result)
        fill_if_partial(a, result);
    for (int index = 0; index < count; index++)
        buffers[index] = to_memref(w, tw_name_of(w, inputs[index]), a->view.type);
    tw_mlir_nest nest = tw_nest_of(w, 0);
    enter(a, &nest);
    window of_tile, of_global;
    find_windows(a, &of_tile, &of_global);
    box global = part_of_global(a, &of_global);
    for (int index = 0; index < count; index++)
        buffers[index] = part_of_buffer(a, buffers[index], &of_tile);
    if (has_result)
        copy(w, global, part_of_buffer(a, result, &of_tile));
    if (count)
        write_atomic(a, global, buffers, a->view.type.rank);
    if (a->op->opcode == TW_OP_VIEW_STORE)
        store(w, part_of_tile(a, a->view.value, &of_tile), global);
    tw_nest_end(w, &nest);
    return has_result ? to_tensor(w, result) : NULL;
}

tw_name tw_write_access(tw_mlir_writer *w, const tw_op *op) {
    access a = {w, op, .view = tw_view_of(op)};
    bool has_result = op->opcode == TW_OP_VIEW_LOAD || (op->result_count && w->uses[op->results[0]->id]);
    /* A copy moves runs of the last axis, so if that cannot be copied then nothing is gained. */
    int last = a.view.type.rank - 1;
    while (last >= 0 && a.view.type.shape[last] == 1)
        last--;
    bool moves_box = last >= 0 && can_copy(&a.view, last);
    for (int axis = 0; axis < a.view.type.rank; axis++)
        a.is_looped[axis] =
            moves_box ? !can_copy(&a.view, axis) : a.view.type.shape[axis] > 1 || !tw_covers_axis(&a.view, axis);
    return (moves_box ? write_by_box : write_by_element)(&a, has_result);
}
