/* error.h: how every Tilewright call reports a failure. The library never exits or aborts its host. */
#ifndef TILEWRIGHT_ERROR_H
#define TILEWRIGHT_ERROR_H

#define TW_API __attribute__((visibility("default")))

#ifdef __cplusplus
#define TW_BEGIN_DECLARATIONS extern "C" {
#define TW_END_DECLARATIONS }
#else
#define TW_BEGIN_DECLARATIONS
#define TW_END_DECLARATIONS
#endif

typedef enum tw_status {
    TW_OK,
    TW_ERROR_PROGRAM,     /* the kernel breaks a rule of the language */
    TW_ERROR_UNSUPPORTED, /* a legal kernel that this target cannot run */
    TW_ERROR_RESOURCES,   /* the kernel needs more of the device than there is */
    TW_ERROR_ARGUMENT,    /* a bad argument, grid or option */
    TW_ERROR_ENVIRONMENT, /* no C compiler, no driver, or one of them failed */
    TW_ERROR_EXECUTION,   /* the kernel stopped while running, as on a failed assertion */
    TW_ERROR_MEMORY,
    TW_ERROR_INTERNAL,   /* a bug in Tilewright */
    TW_ERROR_INTERRUPTED /* from Python only: a signal's handler has raised an exception */
} tw_status;

typedef struct tw_error {
    tw_status status;
    int line, column; /* counted from 1; 0 when unknown */
    char file[512];   /* the user's source file; empty when unknown */
    char message[2048];
} tw_error;

#endif
