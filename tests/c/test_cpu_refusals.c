/* test_cpu_refusals.c: what the CPU back end cannot run is refused at the user's line. */
#include "check.h"
#include "cpu/cpu.h"
#include "passes/passes.h"

static void generate(void *function) {
    tw_optimise(function);
    tw_cpu_generate(function, &(tw_cpu_options){0});
}

/* A kernel that applies a library function to one number, or PTX if `symbol` is NULL. */
static void check_refusal(const char *symbol, tw_scalar scalar, const char *message) {
    tw_error error = {0};
    tw_type type = tw_scalar_type(scalar);
    tw_builder *builder = tw_builder_create("kernel");
    tw_value *pointer = tw_build_parameter(builder, "x", tw_pointer_type(scalar));
    tw_value *value = tw_build_load(builder, pointer, NULL, NULL, NULL), *result = NULL;
    tw_builder_locate(builder, "user.py", 12, 5);
    if (symbol)
        result = tw_build_library_call(builder, symbol, &value, 1, scalar);
    else
        tw_build_assembly(builder, "mov.b32 $0, %laneid;", "=r,r", true, 1, &value, 1, &type, &result, 1);
    tw_builder_locate(builder, "user.py", 13, 5);
    tw_build_store(builder, pointer, result, NULL, NULL);
    tw_function *function = tw_builder_finish(builder, &error);
    if (CHECK(function)) {
        CHECK(!tw_protect(function->arena, &error, generate, function));
        CHECK(error.status == TW_ERROR_UNSUPPORTED && error.line == 12 && !strcmp(error.file, "user.py"));
        CHECK_CONTAINS(error.message, message);
        tw_function_destroy(function);
    }
    tw_builder_destroy(builder);
}

int main(void) {
    check_refusal(NULL, TW_I32, "`mov.b32 $0, %laneid` cannot run on the CPU");
    check_refusal("system", TW_I32, "the CPU has no library function system");
    check_refusal("acosf", TW_F64, "acosf for these types");
    check_refusal("atan2f", TW_F32, "atan2f for these types");
    check_refusal("floorf", TW_I32, "floorf");
    return failures != 0;
}
