/* devices.h: the module's functions for settings, the disk cache and the devices. */
#ifndef TW_EXTENSION_DEVICES_H
#define TW_EXTENSION_DEVICES_H

#include "state.h"

/* What `ask_gpu` can do, with the numbers that each takes and gives. */
typedef enum tw_request {
    TW_REQUEST_ALLOCATE,      /* size -> address */
    TW_REQUEST_FREE,          /* address */
    TW_REQUEST_COPY,          /* destination, source, size, stream */
    TW_REQUEST_CLEAR,         /* address, size, stream */
    TW_REQUEST_CREATE_EVENT,  /* -> event */
    TW_REQUEST_RECORD_EVENT,  /* event, stream */
    TW_REQUEST_TIME_EVENTS,   /* start, end -> nanoseconds, once both have happened */
    TW_REQUEST_DESTROY_EVENT, /* event */
    TW_REQUEST_WAIT,          /* stream */
    TW_REQUEST_IS_CAPTURING,  /* stream -> whether a graph is being captured on it */
    TW_REQUEST_DEVICE_OF,     /* address -> device */
    TW_REQUEST_REACH          /* another device, whose memory kernels may then use */
} tw_request;

/* Returns 0, or -1 with an exception set. */
int tw_add_device_functions(PyObject *module);

#endif
