/* test_text.c: IR text reads back exactly, and bad text gets an error at its place and never a crash. */
#include <stdlib.h>

#include <tilewright/ir.h>

#include "check.h"

/* Every op family and every piece of syntax, as the printer writes them. Stored text must go on reading so. */
static const char everything[] =
    "tilewright 1\n"
    "\n"
    "kernel @\"odd name\"(\n"
    "    %p: *f32 divisor=16,\n"
    "    %q: **i32,\n"
    "    %n: i32 divisor=8 non_negative,\n"
    "    %unit: i64 one,\n"
    "    %0: bool name=\"two words\"\n"
    ") {\n"
    "  %1 = program_id axis=2 : i32\n"
    "  %2 = iota : i32[8]\n"
    "  %3 = hint %2 hint=contiguous amounts=[8] : i32[8]\n"
    "  %4 = broadcast %p : *f32[8]\n"
    "  %5 = offset %4, %3 : *f32[8]\n"
    "  %6 = broadcast %0 : bool[8]\n"
    "  %7 = broadcast f32 -inf : f32[8]\n"
    "  %8 = load %5, %6, %7 cache=streaming eviction=first is_volatile : f32[8]\n"
    "  %9 = reshape %8 : f32[2x4]\n"
    "  %10 = transpose %9 order=[1, 0] : f32[4x2]\n"
    "  %11 = broadcast f32 0.1 : f32[2x2]\n"
    "  %12 = dot %9, %10, %11 precision=tf32 : f32[2x2]\n"
    "  %13 = cast %12 rounding=to_zero : bf16[2x2]\n"
    "  %14 = slice %8, i32 7 steps=[-2] : f32[4]\n"
    "  %15 = concatenate %14, %14 axis=0 : f32[8]\n"
    "  %16 = call \"powf\" %15, %8 : f32[8]\n"
    "  %17 = scan %16 axis=0 reverse : f32[8] (%18: f32, %19: f32) {\n"
    "    %20 = max %18, %19 : f32\n"
    "    yield %20\n"
    "  }\n"
    "  %21 = for %n, %17 stages=2 : f32[8] (%22: i32, %23: f32[8]) {\n"
    "    %24 = view_load %p[stride=%unit begin=1 end=%22], %23 offsets=%2 regular=%0 mask=%6 : f32[8]\n"
    "    yield %24\n"
    "  }\n"
    "  %25 = if %0 : u64 {\n"
    "    yield u64 18446744073709551615\n"
    "  } else {\n"
    "    barrier\n"
    "    yield u64 0\n"
    "  }\n"
    "  repeat {\n"
    "    %26 = atomic %p, true, f32 1e-45, f32 nan atomic=compare_exchange ordering=acquire scope=system : f32\n"
    "    %27 = ne %26, f32 0x7fc00001 : bool\n"
    "    yield %27\n"
    "  }\n"
    "  %28, %29 = assembly \"mov.b32 $0, $2;\\012mov.b32 $1, $2;\" %1 is_pure pack=1 constraints=\"=r,=r,r\" : i32, "
    "i32\n"
    "  print \"caf\\303\\251\" %25, i8 -128, f64 -0.0, f16 65504.0, f8e4 448.0, *i8 0x10 hex\n"
    "  assert \"; not a comment\" %6\n"
    "  store %5, %6, %21\n"
    "}\n";

static tw_function *parse(const char *text, tw_error *error) {
    return tw_function_parse(text, strlen(text), "k.tw", error);
}

static void check_prints_as(const char *text, const char *expected) {
    tw_error error = {0};
    tw_function *function = parse(text, &error);
    if (!CHECK_THAT(function != NULL, "%d:%d: %s", error.line, error.column, error.message))
        return;
    char *printed = tw_function_print(function, false);
    CHECK_THAT(strcmp(printed, expected) == 0, "printed as:\n%s", printed);
    free(printed);
    tw_function_destroy(function);
}

static void test_text_as_people_save_it(void) {
    const char *plain = "tilewright 1\n\nkernel @k(%n: i32) {\n  %0 = add %n, i32 1 : i32\n}\n";
    check_prints_as("\xef\xbb\xbftilewright 1\r\n; caf\xc3\xa9\r\nkernel @k(%n: i32) {\r\n\t%x = add %n, i32 1 \r\n}",
                    plain);
    check_prints_as("tilewright 1\nkernel @k(\n%n:i32,\n){%sum=add %n,i32 0x1}", plain);
    check_prints_as("tilewright 1\nkernel @k() { print \"\\n\\t\\\"\\\\\" }",
                    "tilewright 1\n\nkernel @k() {\n  print \"\\012\\011\\042\\134\"\n}\n");
}

static void test_parameters(void) {
    tw_error error;
    tw_function *function = parse("tilewright 1\nkernel @copy(%from: *f32, %to: *f32, %unused: *i8) {\n"
                                  "%x = load %from, true, f32 0\nstore %to, true, %x\n}",
                                  &error);
    if (!CHECK(function != NULL))
        return;
    CHECK(strcmp(tw_function_name(function), "copy") == 0);
    CHECK(tw_function_parameter_count(function) == 3);
    CHECK(strcmp(tw_function_parameter_name(function, 1), "to") == 0);
    CHECK(tw_function_parameter_type(function, 2).scalar == TW_I8);
    CHECK(tw_function_parameter_access(function, 0) == TW_READS);
    CHECK(tw_function_parameter_access(function, 1) == TW_WRITES);
    CHECK(tw_function_parameter_access(function, 2) == 0);
    tw_function_destroy(function);
}

static void check_refused(const char *text, int line, int column, const char *message) {
    tw_error error = {0};
    tw_function *function = parse(text, &error);
    CHECK_THAT(!function && error.status == TW_ERROR_PROGRAM, "accepted:\n%s", text);
    CHECK_CONTAINS(error.message, message);
    CHECK_THAT(error.line == line && error.column == column && (!line || strcmp(error.file, "k.tw") == 0),
               "\"%s\" is at %s:%d:%d, not %d:%d", message, error.file, error.line, error.column, line, column);
    tw_function_destroy(function);
}

static void test_bad_headers(void) {
    check_refused("", 1, 1, "expected the line 'tilewright 1', but found the end of the text");
    check_refused("\n\ntilewright 2\n", 3, 1, "this is version 2 of the IR text");
    check_refused("tilewright 1\nkernel k() {}", 2, 8, "expected '@'");
    check_refused("tilewright 1\nkernel @k(%a: i32 %b: i32) {}", 2, 19, "expected ',' or ')'");
    check_refused("tilewright 1\nkernel @k(%a: i32 divisor=12) {}", 2, 19, "a divisor must be a power of two");
    check_refused("tilewright 1\nkernel @k(%a: i32[4]) {}", 0, 0, "parameter a must be a scalar or a pointer");
    check_refused("tilewright 1\nkernel @k(%a: *i32 one) {}", 0, 0, "parameter a cannot be promised to be one");
    check_refused("tilewright 1\nkernel @k() {}\nkernel @again() {}", 3, 1, "expected the end of the text");
    check_refused("tilewright 1\nkernel @k() {\n", 3, 1, "expected an op, but found the end of the text");
}

static void test_bad_ops(void) {
    static const struct {
        const char *op;
        int column;
        const char *message;
    } cases[] = {
        {"%x = plus %n, %n", 6, "expected an op, but found 'plus'"},
        {"%x = add %n, %y", 14, "%y is not defined here"},
        {"%x = add %n, %x", 14, "%x is not defined here"},
        {"%n = add %n, %n", 1, "%n is already defined, on line 2"},
        {"%x = add %n, 1", 14, "expected an operand"},
        {"%x = add %n, i8 128", 17, "expected a number from -128 to 127"},
        {"%x = neg u8 256", 13, "does not fit in u8"},
        {"%x = neg u64 18446744073709551616", 14, "does not fit in 64 bits"},
        {"%x = neg f16 70000", 14, "does not fit in f16"},
        {"%x = cast f8e4 inf : f32", 16, "f8e4 has no infinity"},
        {"%x = neg i32[4] 1", 10, "a constant is a scalar"},
        {"%x = iota", 10, "expected ':' and the result's type"},
        {"%x = iota : i32[0]", 17, "expected a number from 1 to 1048576"},
        {"%x = broadcast %n : i32[1024x1025]", 21, "at most 1048576 elements"},
        {"%x = broadcast %n : i32[1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1]", 21, "at most 16 axes"},
        {"print \"open", 7, "no closing quote"},
        {"print \"\\0\"", 7, "a string's escapes are"},
        {"barrier \x01", 9, "the byte 0x01"},
        {"%x = load %p, true, f32 0 cache=warm", 33, "one of default all_levels"},
        {"%x = add %n", 1, "expected 2 operands"},
        {"add %n, %n", 1, "expected one result"},
        {"%x = add %n, i64 1", 1, "must have one type, in add(i32, i64) -> i64"},
        {"%x = add true, true", 1, "expected integers, or floats"},
        {"%x = exp f16 1", 1, "expected f32 or f64"},
        {"%x = mulhi i16 1, i16 1", 1, "expected 32 or 64 bits"},
        {"%x = cast %n : bool", 1, "nothing converts to bool"},
        {"%x = cast %n : f16", 1, "only to and from f32"},
        {"%x = bitcast %n : f64", 1, "one width"},
        {"%x = offset %p, i16 1", 1, "expected a pointer, then i32 or i64"},
        {"%x = program_id axis=3", 1, "the grid has axes 0, 1 and 2"},
        {"%x = program_id axis=-1", 1, "axis cannot be -1"},
        {"%x = broadcast %row : i32[2x8]", 1, "only a scalar, or extents of 1"},
        {"%x = reshape %row : i32[3x3]", 1, "the number of elements cannot change"},
        {"%x = transpose %matrix order=[1, 1] : f32[4x2]", 1, "each axis once"},
        {"%x = concatenate %row, %row axis=1 : i32[16]", 1, "no such axis"},
        {"%x = slice %row, i32 5 steps=[1] : i32[4]", 1, "the slice leaves the tile"},
        {"%x = dot %matrix, %matrix, %matrix", 1, "expected the shapes [M,K], [K,N] and [M,N]"},
        {"%x = dot_scaled %matrix, false, %matrix, false, %matrix", 1, "a factor must be u8"},
        {"%x = dot_scaled %row, false, %row, false, %matrix", 1, "must have the rank of the result"},
        {"%x = dot_scaled %bytes, false, %bytes, false, %row", 1, "the accumulator must be f32"},
        {"%x = dot_scaled %bytes, false, %bytes, false, %matrix", 1, "expected the shapes [M,K], [K,N] and [M,N]"},
        {"%x = dot_scaled %bytes, f32 1, %bytes, false, %matrix", 1, "where G divides K"},
        {"%x = dot_scaled %bytes, %row, %bytes, false, %matrix", 1, "scales must be u8 or floats"},
        {"%x = hint %row hint=at_most amounts=[3]", 1, "only an integer scalar"},
        {"print \"%n\" i64 1 is_format", 1, "an unknown conversion"},
        {"print \"%999f\" f64 1 is_format", 1, "an unknown conversion"},
        {"print \"%lld %lld\" i64 1 is_format", 1, "too many conversions"},
        {"print \"%f\" i64 1 is_format", 1, "does not have the type of its conversion"},
        {"assume %n", 1, "the condition must be bool"},
        {"%x = load %p, true, i32 0", 1, "must point to the value's element type"},
        {"%x = store %p, true, f32 0 : f32", 1, "expected no result"},
        {"%x = atomic %p, true, f32 0 atomic=xor", 1, "this atomic needs integers"},
        {"%x = view_load %p[stride=1], %matrix", 1, "the view has 1 axes, but its value has 2"},
        {"%x = view_load %p[stride=4][stride=1 end=5], %matrix", 1, "from 0 to the extent"},
        {"if %n {}", 1, "the condition must be one bool"},
        {"%x = if true : i32 { yield %n }", 1, "must match the op's results"},
        {"for %n {}", 1, "the region's arguments must match"},
        {"repeat { yield %n }", 1, "must be one bool"},
        {"%x = map %row : i32[8] (%e: i32) { %y = neg %row }", 36, "a combiner may use only scalars"},
        {"yield %n", 1, "a kernel yields nothing"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char text[512];
        snprintf(text, sizeof text,
                 "tilewright 1\nkernel @k(%%p: *f32, %%n: i32) {\n%%row = iota : i32[8]\n"
                 "%%matrix = broadcast f32 1 : f32[2x4]\n%%bytes = broadcast u8 1 : u8[2x2]\n%s\n}\n",
                 cases[i].op);
        check_refused(text, 6, cases[i].column, cases[i].message);
    }
    check_refused("tilewright 1\nkernel @k() {\nif true { %x = neg i32 1 }\n%y = neg %x\n}", 4, 10, "not defined");
}

static void test_deep_nesting_is_refused(void) {
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    fputs("tilewright 1\nkernel @k() {\n", stream);
    for (int i = 0; i < 100000; i++)
        fputs("if true {\n", stream);
    fclose(stream);
    check_refused(text, 203, 9, "regions nest more than 200 deep");
    free(text);
}

/* In a buffer of exactly its size, so that AddressSanitizer sees a read past the end. */
static bool is_accepted(const char *text, size_t length, size_t position, char replacement) {
    char *copy = malloc(length);
    memcpy(copy, text, length);
    copy[position] = replacement;
    tw_error error = {0};
    tw_function *function = tw_function_parse(copy, length, "k.tw", &error);
    CHECK_THAT(function || error.status == TW_ERROR_PROGRAM, "at byte %zu: %s", position, error.message);
    bool is_kernel = function != NULL;
    tw_function_destroy(function);
    free(copy);
    return is_kernel;
}

static void test_damaged_text(void) {
    static const char replacements[] = {'\0', '\n', '9', '%', '}', '"', '\xff'};
    size_t length = strlen(everything);
    for (size_t position = 0; position + 2 < length; position++) {
        CHECK(!is_accepted(everything, position + 1, position, everything[position]));
        for (size_t i = 0; i < sizeof replacements; i++)
            is_accepted(everything, length, position, replacements[i]);
    }
}

int main(void) {
    check_prints_as(everything, everything);
    test_text_as_people_save_it();
    test_parameters();
    test_bad_headers();
    test_bad_ops();
    test_deep_nesting_is_refused();
    test_damaged_text();
    return failures != 0;
}
