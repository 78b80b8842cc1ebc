#ifndef TW_EXTENSION_QUEUES_H
#define TW_EXTENSION_QUEUES_H

#include "arguments.h"

/* Offer a launch on the CPU to `tw_state.launch_queue`. `holders` keep its code and its arrays alive, and the reference
 * is taken over. Gives 1 if it has been queued, 0 if it is to run now, and -1 on failure. */
int tw_offer_launch(PyObject *holders, tw_variant *variant, const tw_reading *reading, const tw_launch *launch);
int tw_add_queue_functions(PyObject *module);

#endif
