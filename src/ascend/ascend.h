/* ascend.h: the Ascend back end. Optimised IR in; Linalg text out, for Huawei's bishengir-compile.
 *
 * That compiler places the buffers, splits a kernel between the cube and the vector lanes, and synchronises them. Our
 * passes bring the IR down to the forms that it compiles correctly, and emit/ then prints one op at a time.
 */
#ifndef TW_ASCEND_ASCEND_H
#define TW_ASCEND_ASCEND_H

#include "analysis/remarks.h"

/* The on-chip memories that a kernel can overflow. */
typedef enum tw_buffer { TW_BUFFER_UB, TW_BUFFER_L1, TW_BUFFER_L0C, TW_BUFFER_COUNT } tw_buffer;

typedef struct tw_chip {
    const char *name, *title; /* "a2" and "A2" */
    int architecture;         /* as in tw_options */
    const char *part;         /* that is compiled for, unless the kernel's option "target" names another */
    int64_t capacity[TW_BUFFER_COUNT];
    bool has_wide_unsigned; /* tensors of uint16, uint32 and uint64 */
    bool has_ffts;          /* a kernel's first argument is the address through which cores signal */
} tw_chip;

/* By its name, or by the name of one of its parts, such as "Ascend910B3". These return NULL if there is none. */
const tw_chip *tw_chip_named(const char *name);
const tw_chip *tw_chip_numbered(int architecture);

/* All these need a trap on the function's arena, in which their results live. */

typedef struct tw_ascend_pass {
    const char *name;
    void (*run)(tw_function *function, const tw_chip *chip);
} tw_ascend_pass;

/* In order; it ends with a NULL name. */
extern const tw_ascend_pass tw_ascend_pipeline[];
/* Run it on a function that tw_optimise has prepared. */
void tw_ascend_lower(tw_function *function, const tw_chip *chip);
/* Print a lowered function. The first line is a comment that holds the flags for the vendor's compiler. */
const char *tw_ascend_emit(tw_function *function, const tw_chip *chip, bool with_lines);

#define TW_ASCEND_FLAGS_LINE "// bishengir-compile"

/* The flags for this chip and for the kernel's launch options, each after a space. None holds a space. */
const char *tw_ascend_flags(tw_function *function, const tw_chip *chip);
/* The kernel's name in the text, and in the binary. */
const char *tw_ascend_symbol(tw_arena *arena, const tw_function *function);

/* The most that a lowered kernel holds in one memory at a time, by our own estimate. */
typedef struct tw_demand {
    int64_t bytes;
    tw_location location; /* of the op that makes the largest tile held then */
    tw_type tile;
} tw_demand;

tw_demand tw_estimate_demand(tw_function *function, tw_buffer buffer);
/* One for each memory that the estimate overflows. */
tw_remarks tw_ascend_remarks(tw_function *function, const tw_chip *chip);
/* What to tell the user when `demand` is more than is `available`. */
const char *tw_describe_overflow(tw_arena *arena, const tw_chip *chip, tw_buffer buffer, tw_demand demand,
                                 int64_t available);

#endif
