/* compiler.h: run Huawei's bishengir-compile on our Linalg text, and bring its complaints back to the user's line. */
#ifndef TW_RUNTIME_ASCEND_COMPILER_H
#define TW_RUNTIME_ASCEND_COMPILER_H

#include "ascend/ascend.h"
#include "runtime/tool.h"

/* TILEWRIGHT_ASCEND_COMPILER, or else the one on the path, or else `spare_or_null`. */
bool tw_find_ascend_compiler(const char *spare_or_null, tw_tool *compiler, tw_error *error);

/* What it made; each part is the caller's to free. The binary needs its last stage, hivmc, which only the full toolkit
 * has. With no HIVM the kernel was refused, and the log says why. */
typedef struct tw_vendor_output {
    tw_bytes hivm, binary, log;
} tw_vendor_output;

/* `source` is from tw_ascend_emit. False only if the compiler could not be run. */
bool tw_run_ascend_compiler(const tw_tool *compiler, const char *source, tw_vendor_output *output, tw_error *error);
/* Fails with the complaint in `log`. `lowered` is the function that was printed, and needs a trap on its arena. */
_Noreturn void tw_fail_as_vendor(tw_function *lowered, const tw_chip *chip, const char *log);

#endif
