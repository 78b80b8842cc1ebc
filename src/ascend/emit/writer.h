/* writer.h: what the files that print Linalg share.
 *
 * A tile is a tensor, and a pointer a memref<?xT>. Names and types are strings in the function's arena. A function that
 * prints an op with one result returns that result's name.
 */
#ifndef TW_ASCEND_EMIT_WRITER_H
#define TW_ASCEND_EMIT_WRITER_H

#include "ascend/passes.h"
#include "support/text.h"

typedef const char *tw_name;

typedef struct tw_mlir_writer {
    tw_function *function;
    tw_arena *arena;
    tw_text declarations, constants, body; /* before the kernel, at its top, and after those */
    tw_name *names;                        /* by value id */
    int *uses;                             /* likewise */
    TW_LIST(const tw_value *) named_constants;
    TW_LIST(int64_t) indices; /* the constants of type index that exist */
    int temporaries, depth;
    tw_location location;
    bool with_lines, uses_cube;
} tw_mlir_writer;

#define TW_SPELL(writer, ...) tw_format((writer)->arena, __VA_ARGS__)

/* ---- Text: writer.c ---- */

tw_name tw_new_name(tw_mlir_writer *w);
void tw_write_op(tw_mlir_writer *w, const char *format, ...) TW_PRINTF(2, 3);
tw_name tw_write_value(tw_mlir_writer *w, const char *format, ...) TW_PRINTF(2, 3);
/* A line that opens a region, and one that closes it with whatever follows the brace. */
void tw_open_region(tw_mlir_writer *w, const char *format, ...) TW_PRINTF(2, 3);
void tw_close_region(tw_mlir_writer *w, const char *ending);
/* A line that is not an op, such as "} else {", one level out. */
void tw_write_label(tw_mlir_writer *w, const char *text);
/* The items, with commas between. */
const char *tw_joined(tw_mlir_writer *w, const char *const *items, int count);
const char *tw_mlir_string(tw_mlir_writer *w, const char *string);
/* Declares one of the vendor's functions, and returns a symbol that no other declaration has. */
tw_name tw_declare_function(tw_mlir_writer *w, const char *stem, const char *signature);

const char *tw_mlir_element(tw_type type);
const char *tw_mlir_type(tw_mlir_writer *w, tw_type type);
/* "8x64xf32". */
const char *tw_mlir_shape(tw_mlir_writer *w, tw_type type);
const char *tw_mlir_types(tw_mlir_writer *w, tw_value *const *values, int count);

tw_name tw_name_of(tw_mlir_writer *w, const tw_value *value);
const char *tw_names_of(tw_mlir_writer *w, tw_value *const *values, int count);
tw_name tw_index_constant(tw_mlir_writer *w, int64_t number);
/* An integer scalar as an index. */
tw_name tw_as_index(tw_mlir_writer *w, const tw_value *value);
/* The same where a number may be written in place of a name. */
const char *tw_index_or_number(tw_mlir_writer *w, const tw_value *value);

tw_name tw_write_empty(tw_mlir_writer *w, tw_type type);
tw_name tw_write_filled(tw_mlir_writer *w, tw_type type, tw_name scalar);
/* `at` has an index for each axis. Where the tile's extent is 1 it is not used, so the tile broadcasts. */
tw_name tw_write_extract(tw_mlir_writer *w, tw_name tile, tw_type type, const tw_name *at);
/* A tile that loops are about to read by the element. One of bools is first made bytes, since the vendor's compiler
 * cannot pass a bool that it has extracted between the lanes and the cube. */
typedef struct tw_readable {
    tw_name name;
    tw_type type;
    bool is_bool;
} tw_readable;

tw_readable tw_make_readable(tw_mlir_writer *w, tw_name tile, tw_type type);
tw_name tw_write_element(tw_mlir_writer *w, tw_readable tile, const tw_name *at);
tw_name tw_write_insert(tw_mlir_writer *w, tw_name scalar, tw_name tile, tw_type type, const tw_name *at);

/* ---- Loops and branches of our own, which carry tensors and scalars through: nests.c ---- */

typedef struct tw_mlir_nest {
    int count;
    tw_name *carried; /* the current values, which the caller replaces */
    const char **types;
    struct tw_level {
        tw_name results;
        const char *skipped; /* of a branch: what it yields if it is not taken. NULL for a loop */
        const char *attributes;
    } levels[2 * TW_MAX_RANK + 2];
    int depth;
} tw_mlir_nest;

/* Room for `count` values, which the caller then sets with tw_nest_carry. */
tw_mlir_nest tw_nest_of(tw_mlir_writer *w, int count);
void tw_nest_carry(tw_mlir_writer *w, tw_mlir_nest *nest, int index, tw_name value, tw_type type);
/* Returns the index. */
tw_name tw_nest_loop(tw_mlir_writer *w, tw_mlir_nest *nest, tw_name begin, tw_name end, const char *attributes);
/* A loop over each axis of `type` but `skipped`. Fills in `at`. */
void tw_nest_axes(tw_mlir_writer *w, tw_mlir_nest *nest, tw_type type, int skipped, tw_name *at);
void tw_nest_branch(tw_mlir_writer *w, tw_mlir_nest *nest, tw_name condition);
/* Closes every level. `carried` then holds the results. */
void tw_nest_end(tw_mlir_writer *w, tw_mlir_nest *nest);

/* ---- Ops ---- */

/* All but the yield. */
void tw_write_region(tw_mlir_writer *w, const tw_region *region);
tw_name tw_write_elementwise(tw_mlir_writer *w, const tw_op *op);
/* The name in MLIR of an arithmetic op on this type. */
const char *tw_mlir_arithmetic(tw_opcode opcode, tw_type type);
tw_name tw_write_rearrangement(tw_mlir_writer *w, const tw_op *op);
tw_name tw_write_matmul(tw_mlir_writer *w, const tw_op *op);
void tw_write_combination(tw_mlir_writer *w, const tw_op *op);
tw_name tw_write_access(tw_mlir_writer *w, const tw_op *op);
/* A memref<?xT> that starts at an address. */
tw_name tw_write_memory_at(tw_mlir_writer *w, tw_name address, tw_type pointer);
/* A pointer as a memref of its one element, whose type goes to `type`. */
tw_name tw_write_cell(tw_mlir_writer *w, const tw_value *pointer, const char **type);
void tw_write_control(tw_mlir_writer *w, const tw_op *op);
tw_name tw_write_vendor_op(tw_mlir_writer *w, const tw_op *op);

#endif
