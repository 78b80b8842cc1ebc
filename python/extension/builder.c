/* builder.c: the Python type `Builder`, with a method for each call of tilewright/builder.h.
 *
 * Wherever a value is expected, a Python number is taken as a literal. _core.pyi gives the signatures.
 */
#include "builder.h"

#include "ascend/cores.h"
#include "builder/walker.h"
#include "builder_objects.h"

#define METHOD(name) static PyObject *method_##name(builder_object *self, PyObject *arguments)
#define PARSE(...) PyArg_ParseTuple(arguments, __VA_ARGS__)

/* ---- The builder ---- */

METHOD(locate) {
    const char *file;
    int line, column;
    if (!PARSE("yii", &file, &line, &column) || !tw_is_building(self))
        return NULL;
    tw_builder_locate(self->builder, file, line, column);
    Py_RETURN_NONE;
}

static void destroy_function(PyObject *capsule) {
    tw_function_destroy(PyCapsule_GetPointer(capsule, TW_FUNCTION_CAPSULE));
}

METHOD(finish) {
    if (!PARSE("") || !tw_is_building(self))
        return NULL;
    tw_error error;
    tw_function *function = tw_builder_finish(self->builder, &error);
    tw_builder_destroy(self->builder);
    self->builder = NULL;
    if (!function)
        return tw_raise(&error);
    PyObject *capsule = PyCapsule_New(function, TW_FUNCTION_CAPSULE, destroy_function);
    if (!capsule)
        tw_function_destroy(function);
    return capsule;
}

/* ---- Leaves ---- */

METHOD(parameter) {
    const char *name;
    tw_type type;
    if (!PARSE("sO&", &name, tw_take_type, &type) || !tw_is_building(self))
        return NULL;
    return tw_give_value(self, tw_build_parameter(self->builder, name, type));
}

METHOD(typed) {
    PyObject *object;
    tw_value *value;
    if (!PARSE("O", &object) || !tw_take_value(self, object, &value))
        return NULL;
    return tw_give_value(self, tw_build_named(self->builder, value));
}

METHOD(full) {
    PyObject *object;
    tw_value *value;
    tw_type type;
    if (!PARSE("OO&", &object, tw_take_type, &type) || !tw_take_value(self, object, &value))
        return NULL;
    return tw_give_value(self, tw_build_full(self->builder, value, type));
}

METHOD(program_id) {
    int axis;
    if (!PARSE("i", &axis) || !tw_is_building(self))
        return NULL;
    return tw_give_value(self, tw_build_program_id(self->builder, axis));
}

METHOD(program_count) {
    int axis;
    if (!PARSE("i", &axis) || !tw_is_building(self))
        return NULL;
    return tw_give_value(self, tw_build_program_count(self->builder, axis));
}

METHOD(range) {
    long long start, end;
    if (!PARSE("LL", &start, &end) || !tw_is_building(self))
        return NULL;
    return tw_give_value(self, tw_build_range(self->builder, start, end));
}

/* ---- Elementwise ---- */

METHOD(elementwise) {
    const char *name;
    PyObject *objects[3] = {NULL, NULL, NULL};
    tw_value *operands[3];
    if (!PARSE("sO|OO", &name, &objects[0], &objects[1], &objects[2]))
        return NULL;
    int count = 0;
    for (; count < 3 && objects[count]; count++)
        if (!tw_take_value(self, objects[count], &operands[count]))
            return NULL;
    return tw_give_value(self, tw_build_elementwise(self->builder, name, operands, count));
}

METHOD(promote) {
    tw_type first, second;
    if (!PARSE("O&O&", tw_take_type, &first, tw_take_type, &second) || !tw_is_building(self))
        return NULL;
    tw_scalar scalar = tw_promote(first.scalar, second.scalar);
    if (first.indirection || second.indirection || (int)scalar == TW_SCALAR_COUNT)
        Py_RETURN_NONE;
    return Py_BuildValue("ii()", scalar, 0);
}

METHOD(difference) {
    PyObject *objects[2];
    tw_value *first, *second;
    int64_t difference = 0;
    if (!PARSE("OO", &objects[0], &objects[1]) || !tw_take_value(self, objects[0], &first) ||
        !tw_take_value(self, objects[1], &second))
        return NULL;
    if (!tw_constant_difference(self->builder, first, second, &difference))
        Py_RETURN_NONE;
    return PyLong_FromLongLong(difference);
}

METHOD(cast) {
    PyObject *object;
    tw_value *value;
    tw_type type;
    int rounding = TW_ROUND_DEFAULT;
    if (!PARSE("OO&|i", &object, tw_take_type, &type, &rounding) || !tw_take_value(self, object, &value))
        return NULL;
    return tw_give_value(self, tw_build_cast(self->builder, value, type, rounding));
}

METHOD(bitcast) {
    PyObject *object;
    tw_value *value;
    tw_type type;
    if (!PARSE("OO&", &object, tw_take_type, &type) || !tw_take_value(self, object, &value))
        return NULL;
    return tw_give_value(self, tw_build_bitcast(self->builder, value, type));
}

METHOD(library_call) {
    const char *symbol;
    PyObject *sequence;
    tw_type result;
    TW_VALUE_LIST(operands);
    if (!PARSE("sOO&", &symbol, &sequence, tw_take_type, &result) || !tw_take_values(self, sequence, &operands))
        return NULL;
    return tw_give_value(self,
                         tw_build_library_call(self->builder, symbol, operands.items, operands.count, result.scalar));
}

/* Inline PTX and its constraints; or, with no pack, a function and its library. */
static PyObject *call_foreign(builder_object *self, const char *text, const char *detail, bool is_pure,
                              const int *pack_or_null, PyObject *sequence, PyObject *layouts) {
    TW_VALUE_LIST(operands);
    TW_VALUE_LIST(results);
    if (!tw_take_values(self, sequence, &operands) || !tw_reserve_values(&results, PyTuple_GET_SIZE(layouts)))
        return NULL;
    tw_type *types = PyMem_Calloc((size_t)results.count + 1, sizeof *types);
    if (!types)
        return PyErr_NoMemory();
    int taken = 0;
    while (taken < results.count && tw_take_type(PyTuple_GET_ITEM(layouts, taken), &types[taken]))
        taken++;
    PyObject *result = NULL;
    if (taken == results.count) {
        bool built = pack_or_null
                         ? tw_build_assembly(self->builder, text, detail, is_pure, *pack_or_null, operands.items,
                                             operands.count, types, results.items, results.count)
                         : tw_build_extern(self->builder, detail, text, is_pure, operands.items, operands.count, types,
                                           results.items, results.count);
        result = tw_give_values(self, built, &results);
    }
    PyMem_Free(types);
    return result;
}

METHOD(assembly) {
    const char *text, *constraints;
    int is_pure, pack;
    PyObject *sequence, *layouts;
    if (!PARSE("sspiOO!", &text, &constraints, &is_pure, &pack, &sequence, &PyTuple_Type, &layouts))
        return NULL;
    return call_foreign(self, text, constraints, is_pure, &pack, sequence, layouts);
}

METHOD(extern_call) {
    const char *library, *symbol;
    int is_pure;
    PyObject *sequence, *layouts;
    if (!PARSE("yspOO!", &library, &symbol, &is_pure, &sequence, &PyTuple_Type, &layouts))
        return NULL;
    return call_foreign(self, symbol, library, is_pure, NULL, sequence, layouts);
}

METHOD(hint) {
    PyObject *object;
    tw_value *value;
    int hint;
    axis_list amounts;
    if (!PARSE("OiO&", &object, &hint, tw_take_axes, &amounts) || !tw_take_value(self, object, &value))
        return NULL;
    return tw_give_value(self, tw_build_hint(self->builder, value, hint, amounts.items, amounts.count));
}

METHOD(assume) {
    PyObject *object;
    tw_value *condition;
    if (!PARSE("O", &object) || !tw_take_value(self, object, &condition))
        return NULL;
    return tw_give_nothing(self, tw_build_assume(self->builder, condition));
}

/* ---- Shapes ---- */

static PyObject *rearrange(builder_object *self, PyObject *arguments,
                           tw_value *build(tw_builder *, tw_value *, const int32_t *, int)) {
    PyObject *object;
    tw_value *value;
    axis_list axes;
    if (!PARSE("OO&", &object, tw_take_axes, &axes) || !tw_take_value(self, object, &value))
        return NULL;
    return tw_give_value(self, build(self->builder, value, axes.items, axes.count));
}

METHOD(broadcast) {
    return rearrange(self, arguments, tw_build_broadcast);
}

METHOD(reshape) {
    return rearrange(self, arguments, tw_build_reshape);
}

METHOD(transpose) {
    return rearrange(self, arguments, tw_build_transpose);
}

static PyObject *combine_along(builder_object *self, PyObject *arguments,
                               tw_value *build(tw_builder *, tw_value *, tw_value *, int)) {
    PyObject *objects[2];
    tw_value *first, *second;
    int axis;
    if (!PARSE("OOi", &objects[0], &objects[1], &axis) || !tw_take_value(self, objects[0], &first) ||
        !tw_take_value(self, objects[1], &second))
        return NULL;
    return tw_give_value(self, build(self->builder, first, second, axis));
}

METHOD(concatenate) {
    return combine_along(self, arguments, tw_build_concatenate);
}

METHOD(gather) {
    return combine_along(self, arguments, tw_build_gather);
}

METHOD(slice) {
    PyObject *object, *sequence;
    tw_value *value;
    axis_list sizes, steps;
    TW_VALUE_LIST(starts);
    if (!PARSE("OOO&O&", &object, &sequence, tw_take_axes, &sizes, tw_take_axes, &steps) ||
        !tw_take_value(self, object, &value) || !tw_take_values(self, sequence, &starts))
        return NULL;
    if (sizes.count != starts.count || steps.count != starts.count)
        return PyErr_Format(PyExc_ValueError, "a slice needs as many sizes and steps as starts");
    return tw_give_value(self,
                         tw_build_slice(self->builder, value, starts.items, sizes.items, steps.items, starts.count));
}

METHOD(histogram) {
    PyObject *objects[2];
    tw_value *value, *mask;
    int bins;
    if (!PARSE("OOi", &objects[0], &objects[1], &bins) || !tw_take_value(self, objects[0], &value) ||
        !tw_take_optional(self, objects[1], &mask))
        return NULL;
    return tw_give_value(self, tw_build_histogram(self->builder, value, mask, bins));
}

METHOD(dot) {
    PyObject *objects[3];
    tw_value *left, *right, *accumulator;
    int precision, imprecise_terms;
    tw_type result;
    if (!PARSE("OOOiO&i", &objects[0], &objects[1], &objects[2], &precision, tw_take_type, &result, &imprecise_terms) ||
        !tw_take_value(self, objects[0], &left) || !tw_take_value(self, objects[1], &right) ||
        !tw_take_optional(self, objects[2], &accumulator))
        return NULL;
    return tw_give_value(
        self, tw_build_bounded_dot(self->builder, left, right, accumulator, precision, result.scalar, imprecise_terms));
}

static bool take_scaled_factor(builder_object *self, PyObject *tuple, tw_scaled_factor *factor) {
    PyObject *values, *scales;
    int format, packs_across_depth;
    if (!PyArg_ParseTuple(tuple, "OOip", &values, &scales, &format, &packs_across_depth))
        return false;
    *factor = (tw_scaled_factor){.format = format, .packs_across_depth = packs_across_depth};
    return tw_take_value(self, values, &factor->values) && tw_take_optional(self, scales, &factor->scales_or_null);
}

METHOD(dot_scaled) {
    PyObject *objects[3];
    tw_scaled_factor left, right;
    tw_value *accumulator;
    int fast_math;
    if (!PARSE("O!O!Op", &PyTuple_Type, &objects[0], &PyTuple_Type, &objects[1], &objects[2], &fast_math) ||
        !take_scaled_factor(self, objects[0], &left) || !take_scaled_factor(self, objects[1], &right) ||
        !tw_take_optional(self, objects[2], &accumulator))
        return NULL;
    return tw_give_value(self, tw_build_dot_scaled(self->builder, left, right, accumulator, fast_math));
}

/* ---- Memory and other effects ---- */

METHOD(load) {
    PyObject *objects[3];
    tw_value *pointer, *mask, *other;
    tw_access access;
    if (!PARSE("OOOO&", &objects[0], &objects[1], &objects[2], tw_take_access, &access) ||
        !tw_take_value(self, objects[0], &pointer) || !tw_take_optional(self, objects[1], &mask) ||
        !tw_take_optional(self, objects[2], &other))
        return NULL;
    return tw_give_value(self, tw_build_load(self->builder, pointer, mask, other, &access));
}

METHOD(store) {
    PyObject *objects[3];
    tw_value *pointer, *value, *mask;
    tw_access access;
    if (!PARSE("OOOO&", &objects[0], &objects[1], &objects[2], tw_take_access, &access) ||
        !tw_take_value(self, objects[0], &pointer) || !tw_take_value(self, objects[1], &value) ||
        !tw_take_optional(self, objects[2], &mask))
        return NULL;
    return tw_give_nothing(self, tw_build_store(self->builder, pointer, value, mask, &access));
}

METHOD(atomic) {
    int kind;
    PyObject *objects[4];
    tw_value *pointer, *value, *expected, *mask;
    tw_access access;
    if (!PARSE("iOOOOO&", &kind, &objects[0], &objects[1], &objects[2], &objects[3], tw_take_access, &access) ||
        !tw_take_value(self, objects[0], &pointer) || !tw_take_value(self, objects[1], &value) ||
        !tw_take_optional(self, objects[2], &expected) || !tw_take_optional(self, objects[3], &mask))
        return NULL;
    return tw_give_value(self, tw_build_atomic(self->builder, kind, pointer, value, expected, mask, &access));
}

METHOD(barrier) {
    if (!PARSE("") || !tw_is_building(self))
        return NULL;
    return tw_give_nothing(self, tw_build_barrier(self->builder));
}

METHOD(print) {
    const char *prefix;
    PyObject *sequence;
    int hex;
    TW_VALUE_LIST(values);
    if (!PARSE("sOp", &prefix, &sequence, &hex) || !tw_take_values(self, sequence, &values))
        return NULL;
    return tw_give_nothing(self, tw_build_print(self->builder, prefix, values.items, values.count, hex));
}

METHOD(print_formatted) {
    const char *format;
    PyObject *sequence;
    TW_VALUE_LIST(values);
    if (!PARSE("sO", &format, &sequence) || !tw_take_values(self, sequence, &values))
        return NULL;
    return tw_give_nothing(self, tw_build_formatted_print(self->builder, format, values.items, values.count));
}

METHOD(check) {
    PyObject *object;
    const char *message;
    tw_value *condition;
    if (!PARSE("Os", &object, &message) || !tw_take_value(self, object, &condition))
        return NULL;
    return tw_give_nothing(self, tw_build_assert(self->builder, condition, message));
}

/* ---- Ops with regions ---- */

METHOD(trip_count) {
    PyObject *objects[3];
    tw_value *start, *stop, *step;
    if (!PARSE("OOO", &objects[0], &objects[1], &objects[2]) || !tw_take_value(self, objects[0], &start) ||
        !tw_take_value(self, objects[1], &stop) || !tw_take_value(self, objects[2], &step))
        return NULL;
    return tw_give_value(self, tw_build_trip_count(self->builder, start, stop, step));
}

METHOD(begin_for) {
    PyObject *objects[3], *sequence;
    tw_value *start, *stop, *step;
    int stages;
    TW_VALUE_LIST(initial);
    TW_VALUE_LIST(inner);
    if (!PARSE("OOOiO", &objects[0], &objects[1], &objects[2], &stages, &sequence) ||
        !tw_take_value(self, objects[0], &start) || !tw_take_value(self, objects[1], &stop) ||
        !tw_take_value(self, objects[2], &step) || !tw_take_values(self, sequence, &initial) ||
        !tw_reserve_values(&inner, initial.count + 1))
        return NULL;
    bool begun = tw_begin_for(self->builder, start, stop, step, stages, initial.items, initial.count, inner.items);
    return tw_give_values(self, begun, &inner);
}

METHOD(set_loop_options) {
    int unroll, disable_licm, flatten, warp_specialise, disallow_acc_multi_buffer;
    if (!PARSE("ipppp", &unroll, &disable_licm, &flatten, &warp_specialise, &disallow_acc_multi_buffer) ||
        !tw_is_building(self))
        return NULL;
    tw_loop_options options = {unroll, disable_licm, flatten, warp_specialise, disallow_acc_multi_buffer};
    return tw_give_nothing(self, tw_set_loop_options(self->builder, options));
}

/* For the calls that take some values and give back as many. */
static PyObject *exchange(builder_object *self, PyObject *arguments,
                          bool call(tw_builder *, tw_value *const *, int, tw_value **)) {
    PyObject *sequence;
    TW_VALUE_LIST(given);
    TW_VALUE_LIST(received);
    if (!PARSE("O", &sequence) || !tw_take_values(self, sequence, &given) || !tw_reserve_values(&received, given.count))
        return NULL;
    bool succeeded = call(self->builder, given.items, given.count, received.items);
    /* The last yield of a `repeat` has no result. */
    if (received.count > 0 && !received.items[received.count - 1])
        received.count--;
    return tw_give_values(self, succeeded, &received);
}

METHOD(begin_repeat) {
    return exchange(self, arguments, tw_begin_repeat);
}

METHOD(begin_map) {
    return exchange(self, arguments, tw_begin_map);
}

METHOD(end) {
    return exchange(self, arguments, tw_end);
}

METHOD(begin_reduce) {
    PyObject *sequence;
    int axis;
    TW_VALUE_LIST(tiles);
    TW_VALUE_LIST(inner);
    if (!PARSE("Oi", &sequence, &axis) || !tw_take_values(self, sequence, &tiles) ||
        !tw_reserve_values(&inner, 2 * (Py_ssize_t)tiles.count))
        return NULL;
    return tw_give_values(self, tw_begin_reduce(self->builder, tiles.items, tiles.count, axis, inner.items), &inner);
}

METHOD(begin_scan) {
    PyObject *sequence;
    int axis, reverse;
    TW_VALUE_LIST(tiles);
    TW_VALUE_LIST(inner);
    if (!PARSE("Oip", &sequence, &axis, &reverse) || !tw_take_values(self, sequence, &tiles) ||
        !tw_reserve_values(&inner, 2 * (Py_ssize_t)tiles.count))
        return NULL;
    bool begun = tw_begin_scan(self->builder, tiles.items, tiles.count, axis, reverse, inner.items);
    return tw_give_values(self, begun, &inner);
}

METHOD(begin_if) {
    PyObject *object;
    tw_value *condition;
    if (!PARSE("O", &object) || !tw_take_value(self, object, &condition))
        return NULL;
    return tw_give_nothing(self, tw_begin_if(self->builder, condition));
}

METHOD(enter_branch) {
    int taken;
    if (!PARSE("p", &taken) || !tw_is_building(self))
        return NULL;
    return tw_give_nothing(self, tw_enter_branch(self->builder, taken));
}

METHOD(end_if) {
    PyObject *sequences[2];
    TW_VALUE_LIST(taken);
    TW_VALUE_LIST(otherwise);
    TW_VALUE_LIST(results);
    if (!PARSE("OO", &sequences[0], &sequences[1]) || !tw_take_values(self, sequences[0], &taken) ||
        !tw_take_values(self, sequences[1], &otherwise) || !tw_reserve_values(&results, taken.count))
        return NULL;
    if (taken.count != otherwise.count)
        return PyErr_Format(PyExc_ValueError, "the branches of an if must yield as many values as each other");
    bool ended = tw_end_if(self->builder, taken.items, otherwise.items, taken.count, results.items);
    return tw_give_values(self, ended, &results);
}

METHOD(abandon) {
    if (!PARSE("") || !tw_is_building(self))
        return NULL;
    return tw_give_nothing(self, tw_abandon(self->builder));
}

/* ---- For Ascend cores ---- */

METHOD(lane) {
    if (!PARSE("") || !tw_is_building(self))
        return NULL;
    return tw_give_value(self, tw_build_lane(self->builder));
}

METHOD(check_parallel) {
    int binds_lanes;
    if (!PARSE("p", &binds_lanes) || !tw_is_building(self))
        return NULL;
    /* The fault may lie anywhere in the loop's body, so this error keeps its own position. */
    if (!tw_builder_check_parallel(self->builder, binds_lanes))
        return tw_raise(tw_builder_error(self->builder));
    Py_RETURN_NONE;
}

METHOD(target_ascend) {
    if (!PARSE("") || !tw_is_building(self))
        return NULL;
    tw_builder_target_ascend(self->builder);
    Py_RETURN_NONE;
}

METHOD(insert) {
    PyObject *whole_object, *part_object, *sequence;
    tw_value *whole, *part;
    axis_list steps;
    TW_VALUE_LIST(starts);
    if (!PARSE("OOOO&", &whole_object, &part_object, &sequence, tw_take_axes, &steps) ||
        !tw_take_value(self, whole_object, &whole) || !tw_take_value(self, part_object, &part) ||
        !tw_take_values(self, sequence, &starts))
        return NULL;
    if (steps.count != starts.count)
        return PyErr_Format(PyExc_ValueError, "a part needs as many steps as starts");
    return tw_give_value(self, tw_build_insert(self->builder, whole, part, starts.items, steps.items, starts.count));
}

METHOD(sort) {
    PyObject *object;
    tw_value *tile;
    int descends;
    if (!PARSE("Op", &object, &descends) || !tw_take_value(self, object, &tile))
        return NULL;
    return tw_give_value(self, tw_build_sort(self->builder, tile, descends));
}

METHOD(annotate) {
    PyObject *object;
    tw_value *value = NULL;
    const char *name, *setting;
    if (!PARSE("Oss", &object, &name, &setting) || !tw_is_building(self) ||
        (object != Py_None && !tw_take_value(self, object, &value)))
        return NULL;
    return tw_give_nothing(self, tw_build_annotation(self->builder, value, name, setting));
}

METHOD(event) {
    PyObject *object;
    tw_value *number;
    const char *action, *units;
    if (!PARSE("ssO", &action, &units, &object) || !tw_take_value(self, object, &number))
        return NULL;
    return tw_give_nothing(self, tw_build_event(self->builder, action, units, number));
}

/* ---- Ranks ---- */

METHOD(world) {
    int axis, counts;
    if (!PARSE("ip", &axis, &counts) || !tw_is_building(self))
        return NULL;
    return tw_give_value(self, (counts ? tw_build_rank_count : tw_build_rank)(self->builder, axis));
}

METHOD(thread_id) {
    int count;
    if (!PARSE("i", &count) || !tw_is_building(self))
        return NULL;
    return tw_give_value(self, tw_build_thread_id(self->builder, count));
}

METHOD(shuffle) {
    PyObject *pair;
    TW_VALUE_LIST(operands);
    if (!PARSE("O", &pair) || !tw_is_building(self) || !tw_take_values(self, pair, &operands))
        return NULL;
    if (operands.count != 2)
        return PyErr_Format(PyExc_TypeError, "a shuffle takes a value and a thread");
    return tw_give_value(self, tw_build_shuffle(self->builder, operands.items[0], operands.items[1]));
}

METHOD(remote) {
    int service, comparison = TW_COMPARE_EQ;
    PyObject *sequence;
    TW_VALUE_LIST(operands);
    if (!PARSE("iO|i", &service, &sequence, &comparison) || !tw_is_building(self) ||
        !tw_take_values(self, sequence, &operands))
        return NULL;
    tw_value **given = operands.items;
    if (service == TW_SERVICE_REACH && operands.count == 2)
        return tw_give_value(self, tw_build_peer(self->builder, given[0], given[1]));
    if (service == TW_SERVICE_WAIT && operands.count == 2)
        return tw_give_value(self, tw_build_wait(self->builder, given[0], comparison, given[1]));
    return tw_give_nothing(self, tw_build_service(self->builder, service, given, operands.count));
}

/* ---- The type ---- */

#define ENTRY(name) \
    { #name, (PyCFunction)method_##name, METH_VARARGS, NULL }

static PyMethodDef methods[] = {ENTRY(locate),
                                ENTRY(finish),
                                ENTRY(parameter),
                                ENTRY(typed),
                                ENTRY(full),
                                ENTRY(program_id),
                                ENTRY(program_count),
                                ENTRY(range),
                                ENTRY(elementwise),
                                ENTRY(cast),
                                ENTRY(bitcast),
                                ENTRY(library_call),
                                ENTRY(assembly),
                                ENTRY(hint),
                                ENTRY(broadcast),
                                ENTRY(reshape),
                                ENTRY(transpose),
                                ENTRY(concatenate),
                                ENTRY(gather),
                                ENTRY(slice),
                                ENTRY(histogram),
                                ENTRY(dot),
                                ENTRY(load),
                                ENTRY(store),
                                ENTRY(atomic),
                                ENTRY(barrier),
                                ENTRY(print),
                                ENTRY(check),
                                ENTRY(trip_count),
                                ENTRY(begin_for),
                                ENTRY(begin_repeat),
                                ENTRY(begin_map),
                                ENTRY(end),
                                ENTRY(begin_reduce),
                                ENTRY(begin_scan),
                                ENTRY(begin_if),
                                ENTRY(enter_branch),
                                ENTRY(end_if),
                                ENTRY(abandon),
                                ENTRY(extern_call),
                                ENTRY(world),
                                ENTRY(remote),
                                ENTRY(thread_id),
                                ENTRY(shuffle),
                                ENTRY(lane),
                                ENTRY(check_parallel),
                                ENTRY(target_ascend),
                                ENTRY(insert),
                                ENTRY(sort),
                                ENTRY(annotate),
                                ENTRY(event),
                                ENTRY(assume),
                                ENTRY(dot_scaled),
                                ENTRY(set_loop_options),
                                ENTRY(promote),
                                ENTRY(difference),
                                ENTRY(print_formatted),
                                {NULL, NULL, 0, NULL}};

static PyObject *builder_create(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    const char *name;
    PyTypeObject *results;
    if (!PyArg_ParseTuple(arguments, "sO!", &name, &PyType_Type, &results))
        return NULL;
    if (!PyType_IsSubtype(results, &tw_value_class))
        return PyErr_Format(PyExc_TypeError, "%s is not a subclass of Value", results->tp_name);
    builder_object *self = (builder_object *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    self->value_class = (PyTypeObject *)Py_NewRef((PyObject *)results);
    self->builder = tw_builder_create(name);
    if (self->builder)
        return (PyObject *)self;
    Py_DECREF(self);
    return PyErr_NoMemory();
}

static void builder_destroy(PyObject *object) {
    builder_object *self = (builder_object *)object;
    if (self->builder)
        tw_builder_destroy(self->builder);
    Py_XDECREF(self->value_class);
    Py_TYPE(object)->tp_free(object);
}

static PyTypeObject builder_class = {.ob_base = {PyObject_HEAD_INIT(NULL) 0},
                                     .tp_name = "tilewright._core.Builder",
                                     .tp_doc = "Builder(kernel_name, value_class): see tilewright/builder.h.",
                                     .tp_basicsize = sizeof(builder_object),
                                     .tp_flags = Py_TPFLAGS_DEFAULT,
                                     .tp_new = builder_create,
                                     .tp_dealloc = builder_destroy,
                                     .tp_methods = methods};

int tw_add_builder_type(PyObject *module) {
    return PyModule_AddType(module, &tw_value_class) < 0 ? -1 : PyModule_AddType(module, &builder_class);
}
