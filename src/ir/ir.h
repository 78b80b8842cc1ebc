/* ir.h: the tile IR. SSA values, ops in lists, and structured regions; ops.def says what each op means.
 *
 * Values and ops are numbered densely within their function, so an analysis keeps its facts in plain arrays.
 */
#ifndef TW_IR_IR_H
#define TW_IR_IR_H

#include <tilewright/builder.h>

#include "ir/place.h"
#include "ir/type.h"
#include "support/numbers.h"

enum { TW_MAX_NESTING = 200 }; /* of regions; it bounds the recursion of every pass */

/* Of the names of library functions, which are written into generated source. */
#define TW_SYMBOL_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

typedef enum tw_opcode {
#define OP(id, text, operands, rule, properties) TW_OP_##id,
#include "ir/ops.def"
#undef OP
    TW_OPCODE_COUNT
} tw_opcode;

enum {
    TW_OP_IS_PURE = 1, /* has one result and no effect, and is safe to run where the program would not have */
    TW_OP_IS_ELEMENTWISE = 2,
    TW_OP_COMMUTES = 4,
    TW_OP_READS = 8,
    TW_OP_WRITES = 16,
    TW_OP_HAS_EFFECT = 32, /* other than a write to global memory */
    TW_OP_IS_GPU = 64,
    TW_OP_IS_ASCEND = 128
};

typedef struct tw_op_info {
    const char *name;
    int operand_count; /* -1 when it varies */
    int region_count;
    unsigned properties;
} tw_op_info;

extern const tw_op_info tw_op_table[TW_OPCODE_COUNT];

typedef struct tw_attributes {
#define ATTRIBUTE(name) int32_t name;
#include "ir/attributes.def"
#undef ATTRIBUTE
    int32_t list[TW_MAX_RANK];
    const char *text, *constraints; /* from tw_intern, or NULL */
} tw_attributes;

typedef struct tw_op tw_op;
typedef struct tw_region tw_region;

typedef enum tw_value_kind {
    TW_VALUE_RESULT,
    TW_VALUE_ARGUMENT, /* of a region; the arguments of the body are the kernel's parameters */
    TW_VALUE_CONSTANT, /* a scalar that belongs to no region; equal constants are one value */
    TW_VALUE_LITERAL   /* exists only between calls of the public builder */
} tw_value_kind;

struct tw_value {
    tw_type type;
    tw_value_kind kind;
    bool keeps_type; /* of a literal that does not adapt to another operand, but has all its digits beside f64 */
    int id;
    int index;             /* among its op's results or its region's arguments */
    tw_op *op;             /* of a result, else NULL */
    tw_region *region;     /* of an argument, else NULL */
    uint64_t bits;         /* of a constant: its representation, zero-extended */
    tw_value *replacement; /* see tw_replace */
    const tw_place *place; /* at the GPU level, once it is chosen; a scalar in registers has none */
};

struct tw_op {
    tw_opcode opcode;
    int id;
    int operand_count, result_count;
    tw_value **operands, **results;
    tw_region *regions[2];
    tw_attributes attributes;
    tw_location location;
    tw_region *parent;
    tw_op *previous, *next;
};

struct tw_region {
    tw_op *owner; /* NULL for the kernel's body */
    TW_LIST(tw_value *) arguments;
    tw_op *first, *last; /* the last is a yield */
};

/* What the launcher promises of one argument. All zeros promises nothing. */
typedef struct tw_promise {
    uint8_t divisor_log2; /* of an integer, or of a pointer's address in bytes */
    bool is_one;
    bool is_non_negative;
} tw_promise;

typedef struct tw_parameter {
    const char *name;
    tw_promise promise;
    unsigned access; /* TW_READS and TW_WRITES; see analysis/effects.h */
} tw_parameter;

struct tw_function {
    tw_arena *arena; /* its own */
    const char *name;
    tw_region *body;
    TW_LIST(tw_parameter) parameters; /* one for each argument of the body */
    int value_count, op_count;        /* bounds on ids */
    int warps;                        /* that compute, at the GPU level; 0 above it */
    TW_LIST(const char *) strings;
    tw_value **constants; /* an open-addressed table */
    int constant_count, constant_capacity;
};

/* ---- Functions ---- */

/* An empty function whose body has no yield yet; NULL when memory runs out. Whatever builds in it or rewrites it
 * must run under a trap on its arena. */
tw_function *tw_function_create(const char *name);
/* A copy with its own arena; NULL when memory runs out. Several threads may copy one function at once. */
tw_function *tw_function_copy(const tw_function *function);
tw_value *tw_add_parameter(tw_function *function, const char *name, tw_type type);
/* A lasting copy of `text`; equal strings give equal pointers. */
const char *tw_intern(tw_function *function, const char *text);
/* As tw_function_parse, except that the parameters' `access` is left empty. */
tw_function *tw_parse(const char *text, size_t length, const char *file, tw_error *error);
/* Fails with `status` unless every op obeys its type rule and every use follows its definition. */
void tw_verify(tw_function *function, tw_status status);

/* ---- Constants ---- */

tw_value *tw_constant(tw_function *function, tw_type element, uint64_t bits);
tw_value *tw_integer_constant(tw_function *function, tw_scalar scalar, int64_t value); /* bool too */
tw_value *tw_float_constant(tw_function *function, tw_scalar scalar, double value);
int64_t tw_constant_integer(const tw_value *constant); /* extended by its signedness */
double tw_constant_float(const tw_value *constant);

/* The scalar that fills `value` (itself, for a scalar), or NULL. */
tw_value *tw_uniform_scalar(tw_value *value);
/* The constant that fills `value`, or NULL. */
tw_value *tw_uniform_constant(tw_value *value);
/* Whether `value` is filled with this integer, or bool. */
bool tw_is_integer_constant(tw_value *value, int64_t expected);
/* Whether `value` is filled with a constant whose bits are all zero: 0, false, +0.0 or a null pointer. */
bool tw_is_zero(tw_value *value);

/* ---- Ops and regions ---- */

/* An op in no region, with no results yet, and with the empty regions that its opcode calls for. */
tw_op *tw_op_create(tw_function *function, tw_opcode opcode, tw_value *const *operands, int count);
tw_value *tw_add_result(tw_function *function, tw_op *op, tw_type type);
void tw_add_operand(tw_function *function, tw_op *op, tw_value *operand);
tw_value *tw_add_argument(tw_function *function, tw_region *region, tw_type type);
/* Put `op` before `before`, or at the end of `region` if that is NULL. */
void tw_insert(tw_region *region, tw_op *before, tw_op *op);
void tw_remove(tw_op *op);

/* Uses are not listed, so replacing is deferred: this records the wish, and tw_apply_replacements rewrites every
 * operand in one walk. Until then, tw_resolve gives a value's current stand-in. */
void tw_replace(tw_value *old, tw_value *replacement);
tw_value *tw_resolve(tw_value *value);
void tw_apply_replacements(tw_function *function);

/* Whether `op` is a hint that bounds the range of an integer scalar. */
static inline bool tw_is_bound(const tw_op *op) {
    return op->opcode == TW_OP_HINT &&
           (op->attributes.hint == TW_HINT_AT_LEAST || op->attributes.hint == TW_HINT_AT_MOST);
}

/* The range of a u64 is that of the i64 with the same bits, which a bound on its value does not narrow. */
static inline bool tw_can_bound(tw_type type) {
    return type.rank == 0 && tw_is_integer(type) && type.scalar != TW_U64;
}

/* The op that makes `value`, if it has this opcode; else NULL. */
static inline tw_op *tw_defined_by(const tw_value *value, tw_opcode opcode) {
    return value->op && value->op->opcode == opcode ? value->op : NULL;
}

/* What `value` is a broadcast of, or itself. */
static inline tw_value *tw_before_broadcast(tw_value *value) {
    return tw_defined_by(value, TW_OP_BROADCAST) ? value->op->operands[0] : value;
}

static inline bool tw_op_has(const tw_op *op, unsigned property) {
    return (tw_op_table[op->opcode].properties & property) != 0;
}

/* Whether other programs may be changing what a load reads. */
static inline bool tw_is_volatile(const tw_op *op) {
    return op->attributes.is_volatile || op->attributes.cache == TW_CACHE_VOLATILE;
}

static inline bool tw_is_shared(const tw_value *value) {
    return value->place && value->place->space == TW_SPACE_SHARED;
}

/* Whether the op's region works on scalars, in each thread by itself. */
static inline bool tw_has_scalar_region(const tw_op *op) {
    return op->opcode == TW_OP_REDUCE || op->opcode == TW_OP_WARP_REDUCE || op->opcode == TW_OP_SCAN ||
           op->opcode == TW_OP_MAP;
}

static inline bool tw_is_comparison(tw_opcode opcode) {
    return opcode == TW_OP_EQ || opcode == TW_OP_NE || opcode == TW_OP_LT || opcode == TW_OP_LE;
}

static inline bool tw_is_loop(const tw_op *op) {
    return op->opcode == TW_OP_FOR || op->opcode == TW_OP_REPEAT;
}

/* The four faces of one value that a loop carries. The two operands are given by address, so that they can be set. */
typedef struct tw_carried {
    tw_value **initial, *argument, **yielded, *result;
} tw_carried;

/* A `for` has its trip count before its initial values, and its trip number before their arguments. */
static inline int tw_first_carried(const tw_op *loop) {
    return loop->opcode == TW_OP_FOR;
}

/* `index` counts the loop's results. */
static inline tw_carried tw_carried_by(const tw_op *loop, int index) {
    const tw_region *body = loop->regions[0];
    int position = tw_first_carried(loop) + index;
    return (tw_carried){&loop->operands[position], body->arguments.items[position], &body->last->operands[index],
                        loop->results[index]};
}

/* For a loop's result or an argument of its region, the index to give tw_carried_by; -1 for the trip number. */
static inline int tw_carried_index(const tw_value *value) {
    return value->op ? value->index : value->index - tw_first_carried(value->region->owner);
}

/* Whether `region` is `outer`, or lies in it at any depth. */
bool tw_region_encloses(const tw_region *outer, const tw_region *region);
/* Whether `op` lies in a region of `ancestor`, at any depth. */
bool tw_op_is_inside(const tw_op *op, const tw_op *ancestor);
bool tw_value_is_inside(const tw_value *value, const tw_op *ancestor);
/* The innermost loop around `op` that the user wrote, or NULL. */
tw_op *tw_enclosing_loop(const tw_op *op);
/* The opcode of a reduce or scan of one tile whose combiner is one commutative op; else TW_OPCODE_COUNT. */
tw_opcode tw_simple_combiner(const tw_op *op);
/* How many operands name each value, by id. */
int *tw_count_uses(tw_function *function);

/* The op after `op` in a walk of `root` that visits an op before those in its regions. */
tw_op *tw_walk_next(const tw_region *root, const tw_op *op);

#define TW_EACH_OP(op, region) for (tw_op *op = (region)->first; op; op = op->next)
#define TW_EACH_OP_BACKWARD(op, region) for (tw_op *op = (region)->last; op; op = op->previous)
#define TW_WALK(op, region) for (tw_op *op = (region)->first; op; op = tw_walk_next(region, op))

#endif
