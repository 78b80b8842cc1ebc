/* kernel.c: the frame of the C file: its prelude, the outlined nests, the kernel's function and its descriptor. */
#include <stdlib.h>
#include <string.h>

#include "cpu/emit/writer.h"

static const char prelude[] =
    "typedef signed char i8; typedef short i16; typedef int i32; typedef long i64;\n"
    "typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32; typedef unsigned long u64;\n"
    "typedef float f32; typedef double f64;\n"
    "#define INLINE static inline __attribute__((always_inline))\n"
    "#ifdef __clang__\n"
    "#define OUTLINE static __attribute__((noinline))\n"
    "#define UNOPTIMISED __attribute__((optnone))\n"
    "#define SHUFFLE(I, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)\n"
    "#else\n"
    "#define OUTLINE static __attribute__((noinline, noclone))\n"
    "#define UNOPTIMISED __attribute__((optimize(\"O0\", \"wrapv\")))\n"
    "#define SHUFFLE(I, a, b, ...) __builtin_shuffle(a, b, (I){__VA_ARGS__})\n"
    "#endif\n"
    "#define FUEL 1000000\n"
    "#define POLL(cycles) if (__builtin_expect((fuel -= cycles) < 0, 0) && (fuel = FUEL, context->poll(context))) "
    "return\n"
    "#define MIN(a, b) ((a) < (b) ? (a) : (b))\n"
    "#define MAX(a, b) ((a) > (b) ? (a) : (b))\n"
    "#define MERGE(period, n) (n > 0 && (period | n) >> 31 == 0 && (period *= n))\n"
    "#define AS(T, x) ({ __auto_type a_ = x; ((union { __typeof__(a_) from; T to; }){a_}).to; })\n"
    "#define SPLAT(T, x) ((x) - (T){0})\n"
    "#define EACH_LANE(T, n, x) ({ T r_; for (long l = 0; l < n; l++) r_[l] = x; r_; })\n"
    "#define UNARY(T, op, a) ({ T r_; __asm__(op \" %1, %0\" : \"=v\"(r_) : \"v\"(a)); r_; })\n"
    "#define BINARY(T, op, a, b) ({ T r_; __asm__(op \" %2, %1, %0\" : \"=v\"(r_) : \"v\"(a), \"v\"(b)); r_; })\n"

    "#define HOLD(p, bytes) ((p) >= context->held_begin && (p) + bytes <= context->held_end || "
    "context->hold && (context->hold(context, p, (p) + bytes), 1))\n"
    "#define SWAP_IF(p, seen, x) __atomic_compare_exchange_n(p, &seen, x, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)\n"
    "#define COMPARE_EXCHANGE(p, expected, x) ({ __auto_type s_ = expected; SWAP_IF(p, s_, x); s_; })\n"
    "#define UPDATE(T, p, x) ({ __auto_type s_ = __atomic_load_n(p, __ATOMIC_RELAXED); T old; "
    "do old = AS(T, s_); while (!SWAP_IF(p, s_, AS(__typeof__(s_), (T)(x)))); s_; })\n"
#define SHARED(...) #__VA_ARGS__ "\n"
#include "cpu/abi.def"
#undef SHARED
    ;

/* The emitter writes lines with no indentation. One that starts with a closing brace or ends with an opening one
 * changes the depth. */
static void append_indented(tw_text *out, const char *text, int depth) {
    enum { DEEPEST = 16 };
    while (*text) {
        int length = (int)strcspn(text, "\n");
        depth -= text[0] == '}';
        tw_append(out, "%*s%.*s\n", text[0] == '#' ? 0 : 2 * (int)tw_min(depth, DEEPEST), "", length, text);
        depth += length && text[length - 1] == '{';
        text += length + (text[length] != 0);
    }
}

static void write_parameters(tw_writer *writer, const tw_region *body) {
    tw_line(writer, "u64 scratch = context->scratch;\nlong fuel = FUEL;");
    for (int index = 0; index < body->arguments.count; index++) {
        const tw_value *parameter = body->arguments.items[index];
        const char *type = tw_scalar_name(tw_carrier(parameter->type));
        if (tw_is_bool(parameter->type))
            tw_line(writer, "i32 v%d = -(i32)(arguments[%d] & 1);", parameter->id, index);
        else
            tw_line(writer, "%s v%d = *(const %s *)&arguments[%d];", type, parameter->id, type, index);
    }
}

/* C counts on from a `#line`, which would give the later lines of a step to the statements below it. So each says its
 * number again. */
static const char *hold_line_numbers(tw_arena *arena, const char *source) {
    tw_text held = {.arena = arena};
    long number = 0;
    for (bool is_numbered = false; *source;) {
        int length = (int)strcspn(source, "\n");
        const char *text = source + strspn(source, " ");
        bool is_directive = strncmp(text, "#line ", 6) == 0;
        if (is_directive)
            number = strtol(text + 6, NULL, 10);
        else if (number && !is_numbered)
            tw_append(&held, "#line %ld\n", number);
        tw_append(&held, "%.*s\n", length, source);
        is_numbered = is_directive;
        source += length + (source[length] != 0);
    }
    return held.data;
}

const char *tw_cpu_emit(const tw_cpu_plan *plan) {
    const tw_function *function = plan->function;
    tw_arena *arena = function->arena;
    tw_text body = {.arena = arena}, source = {.arena = arena};
    tw_writer writer = {
        .plan = plan, .options = plan->options, .arena = arena, .out = &body, .declarations = {.arena = arena}};
    write_parameters(&writer, function->body);
    tw_write_steps(&writer, plan->body);

    tw_append(&source, "%s\n%s\n", prelude, writer.declarations.data ? writer.declarations.data : "");
    for (int index = 0; index < writer.functions.count; index++)
        append_indented(&source, TW_TEXT(&writer, "OUTLINE void nest%d%s\n", index, writer.functions.items[index]), 0);
    tw_append(&source, "%sstatic void run(tw_cpu_context *context, const u64 *arguments) {\n",
              plan->is_huge ? "UNOPTIMISED " : "");
    append_indented(&source, body.data, 1);
    tw_append(
        &source,
        "}\n\nconst struct tw_cpu_kernel " TW_CPU_KERNEL_SYMBOL " = {run, %lld, %lld, %d, %d, %s, %d, %d, %d, %d};\n",
        (long long)plan->scratch_bytes, (long long)tw_program_cycles(function), writer.multiplies, writer.pauses,
        tw_quoted(&writer, function->name), plan->atomics, plan->sharing_axes, plan->sum_bytes, plan->sums_floats);
    return plan->options->with_lines ? hold_line_numbers(arena, source.data) : source.data;
}
