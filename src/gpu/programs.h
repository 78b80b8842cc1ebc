/* programs.h: persistent blocks, which loop over the programs of the grid. */
#ifndef TW_GPU_PROGRAMS_H
#define TW_GPU_PROGRAMS_H

#include "gpu/queries.h"

/* Whether every program makes the same dots, so that blocks which each take every n-th program finish together. */
bool tw_programs_are_alike(tw_function *function);
/* Put the ops from `first` on in a loop over this block's programs. */
void tw_loop_over_programs(tw_function *function, tw_op *first);

#endif
