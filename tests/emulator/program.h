/* program.h: a PTX module, decoded once so that running it needs no text. */
#ifndef EMULATOR_PROGRAM_H
#define EMULATOR_PROGRAM_H

#include <setjmp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

enum { LANES = 32, MESSAGE_BYTES = 2048, MAX_PARAMETERS = 512 };
enum { SHARED_ORIGIN = 1024 }; /* the hardware keeps the first kilobyte for itself */
enum { DEFAULT_SHARED_LIMIT = 48 << 10 };

typedef enum type_id { UNTYPED, PRED, BITS, UNSIGNED, SIGNED, E4M3, E5M2, F16, BF16, TF32, F32, F64 } type_id;

typedef struct type {
    type_id id;
    int bits;     /* of one element */
    int elements; /* 2 for f16x2 and its like */
} type;

typedef enum space { GENERIC, GLOBAL, SHARED, LOCAL, PARAMETER } space;

typedef enum modifier {
#define MODIFIER(id, text) id,
#include "modifiers.def"
#undef MODIFIER
    MODIFIER_COUNT
} modifier;

/* These occupy the first registers of every kernel. */
typedef enum special_register {
    TID = 0,
    NTID = 3,
    CTAID = 6,
    NCTAID = 9,
    LANE_ID = 12,
    WARP_ID,
    SM_ID,
    SM_COUNT,
    LANES_BELOW,
    DYNAMIC_SHARED_SIZE,
    CLUSTER_RANK,
    CLUSTER_ID,
    CLUSTER_COUNT,
    CLOCK,
    CLOCK64,
    GLOBAL_TIMER,
    SPECIAL_COUNT
} special_register;

typedef enum operand_kind { ABSENT, REGISTER, CONSTANT, SINK, LIST, ADDRESS, NAME } operand_kind;

typedef struct operand {
    operand_kind kind;
    int index;           /* REGISTER: its number; NAME: the instruction that a label marks, or -1 */
    int bits;            /* the width of a REGISTER, or of the variable whose address a CONSTANT is */
    bool negated;        /* !p */
    space space;         /* CONSTANT: where the variable whose address this is lives */
    const uint64_t *row; /* CONSTANT: the value, once for each lane */
    int64_t offset;      /* ADDRESS: added to items[0] */
    const char *name;
    int count; /* LIST: {a, b}, (a, b) or a|b; ADDRESS: the base, then any tensor coordinates */
    struct operand *items;
} operand;

typedef enum outcome {
    NEXT,
    STALL, /* nothing happened: run something else, then try this instruction again */
    YIELD, /* done, but these lanes are waiting for another: run something else first */
    JUMP,
    EXIT
} outcome;

struct warp;
struct instruction;
typedef outcome handler(struct warp *warp, const struct instruction *in, uint32_t lanes);

typedef enum opcode_flag {
    ON_INTEGERS = 1,
    ON_FLOATS = 2,
    WHOLE_WARP = 4,
    UNTYPED_OK = 8,
    HOPPER = 16,
    ATOMIC = 32,
    ASYNC_PROXY = 64
} opcode_flag;

typedef struct opcode {
    const char *name;
    handler *run;
    int operands; /* at least */
    unsigned flags;
} opcode;

/* Everything that the dotted name of an instruction says. */
typedef struct form {
    const char *text;
    const opcode *opcode;
    bool has[MODIFIER_COUNT];
    type types[4];
    space spaces[2];
    int type_count, space_count;
    int vector;  /* .v2, .x4 and so on, or 1 */
    int rank;    /* .2d */
    int m, n, k; /* .m16n8k16 */
} form;

/* Whether an access is meant to meet other threads' accesses with no barrier between. */
static inline bool is_strong(const form *form) {
    const bool *has = form->has;
    return (form->opcode->flags & ATOMIC) || has[VOLATILE] || has[CV] || has[RELAXED] || has[ACQUIRE] || has[RELEASE];
}

enum { MAX_OPERANDS = 10 };

typedef struct instruction {
    const form *form;
    operand guard;
    const operand *operands; /* ABSENT ones follow the last, up to the fifth */
    int operand_count;
    int line;
} instruction;

typedef struct parameter {
    int offset, size;
} parameter;

typedef struct kernel {
    const char *name;
    struct module *module;
    struct kernel *next;
    instruction *code;
    int length, register_count;
    parameter parameters[MAX_PARAMETERS];
    int parameter_count, parameter_bytes;
    int local_bytes, static_shared_bytes;
    int required_threads, max_threads, min_blocks, max_registers; /* 0 where the PTX does not say */
    int dynamic_shared_limit, cluster_size;
} kernel;

typedef struct failure {
    jmp_buf target;
    char message[MESSAGE_BYTES];
} failure;

typedef struct module {
    struct allocation *allocations;
    const char *text;
    int architecture;
    kernel *kernels;
} module;

/* parse.c. NULL, with a message that names the line, if the text is not PTX that we can run. */
module *parse_module(const char *text, char message[MESSAGE_BYTES]);
void free_module(module *module);
/* Appends "PTX line N: its text" to a message. */
void describe_line(const module *module, int line, char message[MESSAGE_BYTES]);

/* decode.c */
bool find_type(const char *word, type *result);
/* NULL, or what is wrong. */
const char *decode_form(const char *text, int architecture, form *result);

/* Each ends with a null name. */
extern const opcode integer_opcodes[], floating_opcodes[], conversion_opcodes[], memory_opcodes[], control_opcodes[],
    exchange_opcodes[], barrier_opcodes[], copy_opcodes[], bulk_opcodes[], matrix_opcodes[], warpgroup_opcodes[],
    cluster_opcodes[];

#endif
