/* streams.h: the stream of a launch on a GPU, and its order with the other streams that the arrays name. */
#ifndef TW_EXTENSION_STREAMS_H
#define TW_EXTENSION_STREAMS_H

#include "arguments.h"

typedef enum tw_moment { TW_BEFORE_LAUNCH, TW_AFTER_LAUNCH } tw_moment;

/* These return false with an exception set. */

/* Leaves in `reading` only the streams other than the chosen one. */
bool tw_choose_stream(tw_reading *reading, PyObject *option_or_null, int device, void **stream);
/* Before the launch its stream waits for the others, and after it they wait for its stream. */
bool tw_join_streams(const tw_reading *reading, int device, void *stream, tw_moment moment);

#endif
