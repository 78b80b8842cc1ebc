/* programs.h: persistent blocks, which loop over the programs of the grid. */
#ifndef TW_GPU_PROGRAMS_H
#define TW_GPU_PROGRAMS_H

#include "gpu/queries.h"

typedef enum tw_balance {
    TW_PROGRAMS_ALIKE,    /* all make the same dots, so blocks that each take every n-th program finish together */
    TW_PROGRAMS_MAY_SKIP, /* some skip their dots, as those beyond the end of a group do */
    TW_PROGRAMS_UNLIKE    /* their loops differ in length */
} tw_balance;

/* A program's or a block's number, or their count, along an axis. */
tw_value *tw_build_grid_value(tw_cursor *cursor, tw_opcode opcode, int axis);
tw_balance tw_balance_of(tw_function *function);
/* Put the ops from `first` on in a loop over this block's programs. */
void tw_loop_over_programs(tw_function *function, tw_op *first, bool is_uneven);
/* Whether the op may wait for another program, or show when this one ran. */
bool tw_shows_order(const tw_op *op);
/* Programs that may wait for each other must start in their own order, each on its own block. Those that print or
 * report are named by their block's position. */
bool tw_programs_may_be_rearranged(const tw_function *function);

#endif
