/* test_builder.c: the public builder's typing rules, and its errors, as a C program meets them. */
#include <stdlib.h>

#include <tilewright/builder.h>

#include "check.h"

static tw_value *apply(tw_builder *b, const char *name, tw_value *left, tw_value *right) {
    return tw_build_elementwise(b, name, (tw_value *[]){left, right}, 2);
}

static tw_value *scalar(tw_builder *b, tw_scalar type) {
    return tw_build_parameter(b, "x", tw_scalar_type(type));
}

static tw_value *tile(tw_builder *b, int rows, int columns) {
    return tw_build_broadcast(b, scalar(b, TW_F32), (int32_t[]){rows, columns}, 2);
}

static void test_promotion(void) {
    static const struct {
        const char *op;
        tw_scalar left, right, result;
    } cases[] = {
        {"add", TW_I8, TW_I8, TW_I8},       {"add", TW_I32, TW_U32, TW_U32},     {"add", TW_U32, TW_I64, TW_I64},
        {"mul", TW_F16, TW_BF16, TW_F16},   {"mul", TW_BF16, TW_I32, TW_F32},    {"sub", TW_F16, TW_I64, TW_F16},
        {"add", TW_F32, TW_F64, TW_F64},    {"truediv", TW_I64, TW_I64, TW_F32}, {"truediv", TW_F16, TW_F16, TW_F32},
        {"and", TW_BOOL, TW_BOOL, TW_BOOL}, {"ge", TW_F32, TW_I8, TW_BOOL},      {"intdiv", TW_I16, TW_I32, TW_I32},
    };
    tw_builder *b = tw_builder_create("k");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        tw_value *result = apply(b, cases[i].op, scalar(b, cases[i].left), scalar(b, cases[i].right));
        CHECK_THAT(result && tw_value_type(result).scalar == cases[i].result, "case %zu", i);
    }
    CHECK(tw_value_type(apply(b, "mul", scalar(b, TW_F16), tw_build_float(b, 0.1))).scalar == TW_F16);
    CHECK(tw_value_type(apply(b, "add", scalar(b, TW_I8), tw_build_integer(b, 1))).scalar == TW_I8);
    CHECK(tw_value_type(apply(b, "add", scalar(b, TW_I8), tw_build_float(b, 1))).scalar == TW_F32);
    tw_type both = tw_value_type(apply(b, "add", tile(b, 3, 1), tw_build_range(b, 0, 5)));
    CHECK(both.scalar == TW_F32 && both.rank == 2 && both.shape[0] == 3 && both.shape[1] == 5);
    CHECK(!tw_builder_error(b));
    tw_builder_destroy(b);
}

static void test_a_kernel_outlives_its_builder(void) {
    tw_builder *b = tw_builder_create("total");
    tw_value *out = tw_build_parameter(b, "out", tw_pointer_type(TW_I32)), *in_loop[2], *sum;
    tw_value *zero = tw_build_integer(b, 0);
    tw_builder_locate(b, "total.c", 7, 3);
    tw_begin_for(b, zero, scalar(b, TW_I32), tw_build_integer(b, 1), 0, &zero, 1, in_loop);
    tw_end(b, (tw_value *[]){apply(b, "add", in_loop[1], in_loop[0])}, 1, &sum);
    tw_build_store(b, out, sum, NULL, NULL);
    tw_error error = {0};
    tw_function *function = tw_builder_finish(b, &error);
    CHECK(!tw_builder_finish(b, &error) && error.status == TW_ERROR_ARGUMENT);
    tw_builder_destroy(b);
    if (!CHECK(function != NULL))
        return;
    char *text = tw_function_print(function, true);
    CHECK_CONTAINS(text, "kernel @total(%out: *i32, %x: i32)");
    CHECK_CONTAINS(text, " = for ");
    CHECK_CONTAINS(text, "at \"total.c\":7:3");
    CHECK(tw_function_parameter_access(function, 0) == TW_WRITES);
    free(text);
    tw_function_destroy(function);
}

static tw_builder *start(void) {
    tw_builder *b = tw_builder_create("k");
    tw_builder_locate(b, "user.c", 12, 5);
    return b;
}

/* The first error sticks, with its position, through later calls right or wrong. */
static void finish_refused(tw_builder *b, int test_line, const char *message) {
    if (tw_builder_error(b)) {
        tw_builder_locate(b, "later.c", 99, 1);
        check_at(__FILE__, test_line, !tw_build_program_id(b, 0) && !tw_build_range(b, 1, 0), "went on after an error");
    }
    tw_error error = {0};
    tw_function *function = tw_builder_finish(b, &error);
    check_at(__FILE__, test_line, !function && error.status == TW_ERROR_PROGRAM, "not refused as a bad program");
    check_at(__FILE__, test_line, error.line == 12 && strcmp(error.file, "user.c") == 0, "at the wrong place");
    check_contains_at(__FILE__, test_line, error.message, message);
    tw_function_destroy(function);
    tw_builder_destroy(b);
}

#define CHECK_REFUSED(message, ...)           \
    do {                                      \
        tw_builder *b = start();              \
        __VA_ARGS__;                          \
        finish_refused(b, __LINE__, message); \
    } while (0)

static void test_bad_values(void) {
    CHECK_REFUSED("plus", apply(b, "plus", scalar(b, TW_I32), scalar(b, TW_I32)));
    CHECK_REFUSED("missing", apply(b, "add", scalar(b, TW_I32), NULL));
    CHECK_REFUSED("missing", tw_build_assume(b, NULL));
    CHECK_REFUSED("missing", tw_build_dot_scaled(b, (tw_scaled_factor){0}, (tw_scaled_factor){0}, NULL, false));
    CHECK_REFUSED("takes a bound", tw_build_hint(b, scalar(b, TW_U64), TW_HINT_AT_MOST, (int32_t[]){0}, 1));
    CHECK_REFUSED("add", tw_build_elementwise(b, "add", (tw_value *[]){scalar(b, TW_I32)}, 1));
    CHECK_REFUSED("300", apply(b, "add", scalar(b, TW_I8), tw_build_integer(b, 300)));
    CHECK_REFUSED("signedness", apply(b, "intdiv", scalar(b, TW_I32), scalar(b, TW_U32)));
    CHECK_REFUSED("unknown scalar type", scalar(b, (tw_scalar)200));
    CHECK_REFUSED("axis", tw_build_program_id(b, 3));
    CHECK_REFUSED("pointer", tw_build_load(b, scalar(b, TW_I64), NULL, NULL, NULL));
}

static void test_bad_shapes(void) {
    CHECK_REFUSED("f32[2x4]", apply(b, "add", tile(b, 2, 3), tile(b, 2, 4)));
    CHECK_REFUSED("positive", tile(b, 2, 0));
    CHECK_REFUSED("maximum", tile(b, 1 << 30, 1 << 30));
    CHECK_REFUSED("int32", tw_build_range(b, INT64_MIN, INT64_MAX));
    CHECK_REFUSED("reshape", tw_build_reshape(b, tile(b, 2, 3), (int32_t[]){7}, 1));
    CHECK_REFUSED("f32[4x5]", tw_build_dot(b, tile(b, 2, 3), tile(b, 4, 5), NULL, TW_PRECISION_IEEE, TW_F32));
}

static void use_outside_its_region(tw_builder *b) {
    tw_value *out = tw_build_parameter(b, "out", tw_pointer_type(TW_I32));
    tw_begin_if(b, scalar(b, TW_BOOL));
    tw_value *inner = tw_build_load(b, out, NULL, NULL, NULL);
    tw_end_if(b, NULL, NULL, 0, NULL);
    tw_build_store(b, out, inner, NULL, NULL);
}

static void change_a_carried_type(tw_builder *b) {
    tw_value *initial = scalar(b, TW_F32), *carried, *result;
    tw_begin_repeat(b, &initial, 1, &carried);
    tw_end(b, (tw_value *[]){tile(b, 2, 2), scalar(b, TW_BOOL)}, 2, &result);
}

static void nest_without_end(tw_builder *b) {
    tw_value *condition = scalar(b, TW_BOOL);
    while (tw_begin_if(b, condition))
        continue;
}

static void test_bad_regions(void) {
    CHECK_REFUSED("still open", tw_begin_if(b, scalar(b, TW_BOOL)));
    CHECK_REFUSED("open", tw_end(b, NULL, 0, NULL));
    CHECK_REFUSED("open", tw_abandon(b));
    CHECK_REFUSED("not a loop", tw_begin_if(b, scalar(b, TW_BOOL)), tw_set_loop_options(b, (tw_loop_options){0}));
    CHECK_REFUSED("-2 times", tw_begin_repeat(b, NULL, 0, NULL),
                  tw_set_loop_options(b, (tw_loop_options){.unroll = -2}));
    CHECK_REFUSED("defined earlier", use_outside_its_region(b));
    CHECK_REFUSED("f32[2x2]", change_a_carried_type(b));
    CHECK_REFUSED("nested more than", nest_without_end(b));
}

static void test_no_builder(void) {
    tw_error error;
    CHECK(!tw_build_program_id(NULL, 0) && !tw_builder_finish(NULL, &error) && error.status == TW_ERROR_ARGUMENT);
    tw_builder_destroy(NULL);
    tw_function_destroy(NULL);
}

int main(void) {
    test_promotion();
    test_a_kernel_outlives_its_builder();
    test_bad_values();
    test_bad_shapes();
    test_bad_regions();
    test_no_builder();
    return failures != 0;
}
