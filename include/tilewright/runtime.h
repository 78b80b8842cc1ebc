/* runtime.h: compile a function for a target and launch it.
 *
 *     tw_context *context = tw_context_create(&error);
 *     tw_kernel *kernel = tw_kernel_create(context, function, NULL, &error);
 *     tw_argument arguments[] = {{.pointer = x}, {.i32 = n}};
 *     tw_kernel_launch(kernel, arguments, &(tw_launch){.grid = {blocks, 1, 1}}, &error);
 *
 * Any call may be made from any thread, except that nothing may be in use while it is destroyed. A call that fails
 * returns NULL or false and fills in `error`.
 */
#ifndef TILEWRIGHT_RUNTIME_H
#define TILEWRIGHT_RUNTIME_H

#include <tilewright/ir.h>

TW_BEGIN_DECLARATIONS

/* The thread pool, the C compiler, the CUDA driver and the disk cache. Each is set up when first needed. */
typedef struct tw_context tw_context;
/* A function with its options, and the variants compiled from it so far. */
typedef struct tw_kernel tw_kernel;
/* Machine code for the arguments that share some facts: which integers are 1 and, on CUDA, each argument's sign and
 * alignment. Owned by its kernel. */
typedef struct tw_variant tw_variant;

enum { TW_MAX_PARAMETERS = 512 };

typedef enum tw_backend { TW_BACKEND_CPU, TW_BACKEND_CUDA, TW_BACKEND_ASCEND } tw_backend;

/* One for each parameter; set the member of the parameter's type. Narrow floats go as their bits, in `u8` or `u16`. */
typedef union tw_argument {
    void *pointer;
    bool boolean;
    int8_t i8;
    int16_t i16;
    int32_t i32;
    int64_t i64;
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
    float f32;
    double f64;
} tw_argument;

/* The facts about an argument that a variant must not rely on. */
enum { TW_IGNORE_ONE = 1, TW_IGNORE_ALIGNMENT = 2, TW_IGNORE_SIGN = 4, TW_IGNORE_VALUE = 7 };

/* What a kernel checks of itself as it runs. Each level includes the one before. A checked launch waits for its kernel,
 * and fails with TW_ERROR_EXECUTION at the first mistake. */
typedef enum tw_checking {
    TW_CHECK_NOTHING,
    TW_CHECK_ACCESSES, /* bounds, assertions and assumptions; on the CPU, races and hints too */
    TW_CHECK_NAN
} tw_checking;

/* The memory that a pointer argument may reach. The pointer need not be its start. */
typedef struct tw_extent {
    const void *start;
    size_t bytes; /* or TW_UNKNOWN_EXTENT */
} tw_extent;

#define TW_UNKNOWN_EXTENT SIZE_MAX

/* All zeros compiles for this machine's CPU. */
typedef struct tw_options {
    tw_backend backend;
    bool separate_multiply_add; /* do not contract a * b + c */
    const uint8_t *ignored;     /* TW_IGNORE_ flags, one byte for each parameter; or NULL */
    tw_checking checking;
    /* Which needs no device. CUDA: 80, 90 and so on, or 0 for the current device's. Ascend: 2 (A2), 3 (A3) or 950. */
    int architecture;
    /* CUDA only: */
    int warps;           /* a power of two; 0 for 4 */
    int stages;          /* 0 for 3 */
    int register_limit;  /* for each thread; 0 for none */
    bool is_cooperative; /* all programs are resident at once, or the launch fails */
    /* Any program may launch the cubin: with the grid itself, the `threads` and `shared_bytes` of tw_variant_info, and
     * the function's parameters alone. It gives up tensor maps and blocks that loop over the programs. */
    bool is_plain;
} tw_options;

typedef struct tw_launch {
    int64_t grid[3]; /* an extent of 0 launches nothing */
    void *stream;    /* a CUstream, or on Ascend an rtStream_t, of the calling thread's current device */
    int threads;     /* CPU: at most this many, or 0 for all */
    /* For a checked kernel: one for each parameter, read only for pointers; or NULL if none is known. */
    const tw_extent *extents;
} tw_launch;

typedef enum tw_stage {
    TW_STAGE_IR,           /* as written */
    TW_STAGE_OPTIMISED_IR, /* as the back end receives it */
    TW_STAGE_SOURCE,       /* C, PTX or Linalg */
    TW_STAGE_BINARY,       /* what is loaded: a shared object, a cubin, PTX for the driver, or an NPU's ELF */
    TW_STAGE_TARGET_IR,    /* as the source is printed from it; on the CPU, the optimised IR */
    TW_STAGE_VENDOR_IR     /* Ascend only: the HIVM that Huawei's compiler makes of the source, or else its complaint */
} tw_stage;

typedef struct tw_variant_info {
    char hash[65]; /* of everything that the machine code depends on, in hexadecimal */
    /* CUDA only: */
    int architecture;
    int threads, shared_bytes; /* of a block */
    int stages;                /* really used; fewer than were asked for when shared memory is short */
    /* CUDA only, and zero until the variant is loaded: */
    int registers, local_bytes, thread_limit;
    void *module, *function; /* CUmodule and CUfunction */
} tw_variant_info;

typedef struct tw_device_info {
    char name[128];
    int architecture; /* the one that kernels are compiled for */
    int multiprocessors, warp_size;
    int shared_limit, register_limit; /* of a block */
    int clock_khz, memory_clock_khz, memory_bus_bits;
    int cache_bytes; /* of the L2 cache */
} tw_device_info;

/* ---- Contexts ---- */

TW_API tw_context *tw_context_create(tw_error *error);
/* Destroy its kernels first. */
TW_API void tw_context_destroy(tw_context *context);

/* These return -1 on failure, as when there is no driver. */
TW_API int tw_cuda_device_count(tw_context *context, tw_error *error);
/* The device of the calling thread's CUDA context. A thread with none gets the primary context of device 0. */
TW_API int tw_cuda_current_device(tw_context *context, tw_error *error);
/* Make the device's primary context current on the calling thread, as cudaSetDevice does. */
TW_API bool tw_cuda_set_device(tw_context *context, int device, tw_error *error);
TW_API bool tw_cuda_describe_device(tw_context *context, int device, tw_device_info *info, tw_error *error);
/* Wait for all work on the current device. */
TW_API bool tw_cuda_synchronize(tw_context *context, tw_error *error);

/* ---- Kernels ---- */

/* Copies `function` and `options_or_null`. Compiles nothing yet. */
TW_API tw_kernel *tw_kernel_create(tw_context *context, const tw_function *function, const tw_options *options_or_null,
                                   tw_error *error);
TW_API void tw_kernel_destroy(tw_kernel *kernel);
TW_API const tw_function *tw_kernel_function(const tw_kernel *kernel);

/* The variant for these arguments; with NULL, the one for any arguments. Its stages are made when first needed. */
TW_API tw_variant *tw_kernel_variant(tw_kernel *kernel, const tw_argument *arguments_or_null, tw_error *error);

/* Find the variant, load it if need be, and run it. A CPU launch has finished on return; a CUDA launch is queued, on
 * the calling thread's current device. */
TW_API bool tw_kernel_launch(tw_kernel *kernel, const tw_argument *arguments, const tw_launch *launch, tw_error *error);

/* ---- Variants ---- */

/* Take the variant's code from the disk cache, or compile it, and load it (on CUDA, into the current device). Different
 * variants compile in parallel when different threads ask for them. */
TW_API bool tw_variant_load(tw_variant *variant, tw_error *error);
/* As tw_kernel_launch, for arguments that would have chosen this variant. */
TW_API bool tw_variant_launch(tw_variant *variant, const tw_argument *arguments, const tw_launch *launch,
                              tw_error *error);
/* The bytes of one stage, with a terminating zero that `size_or_null` does not count; they last as long as the kernel.
 * Only a cubin needs the driver, or else `ptxas`; and Ascend's last two stages need the vendor's tools. */
TW_API const char *tw_variant_stage(tw_variant *variant, tw_stage stage, size_t *size_or_null, tw_error *error);
TW_API bool tw_variant_describe(tw_variant *variant, tw_variant_info *info, tw_error *error);

TW_END_DECLARATIONS

#endif
