/* device.h: the CPU as a device. It picks an instruction set, owns the threads and runs a loaded kernel over a grid.
 *
 * Needs libm, libdl and pthreads.
 */
#ifndef TW_RUNTIME_CPU_DEVICE_H
#define TW_RUNTIME_CPU_DEVICE_H

#include "cpu/cpu.h"

typedef struct tw_cpu_device tw_cpu_device;
typedef struct tw_cpu_kernel tw_cpu_kernel; /* what dlsym finds under TW_CPU_KERNEL_SYMBOL */

/* `isa_or_null` names the instruction set; without it, TILEWRIGHT_CPU_ISA does, or else the best that runs here.
 * `threads` of 0 means TILEWRIGHT_NUM_THREADS, or else what CPU affinity and cgroup limits allow. No thread starts
 * until a launch needs it. NULL, with `error` filled in, for a set that this machine lacks or a bad setting. */
tw_cpu_device *tw_cpu_device_create(const char *isa_or_null, int threads, tw_error *error);
/* No launch may be running. */
void tw_cpu_device_destroy(tw_cpu_device *device);

/* What to generate code for; part of the cache key. */
tw_isa tw_cpu_device_isa(const tw_cpu_device *device);
int tw_cpu_device_threads(const tw_cpu_device *device);
/* 0 restores the default. May be called at any time; it affects later launches. */
void tw_cpu_device_set_threads(tw_cpu_device *device, int threads);

/* Launches ask `interrupt` every so often, on the thread that called them, and fail if it says so. */
void tw_cpu_device_set_interrupt(tw_cpu_device *device, tw_interrupt interrupt);
/* Whether the kernel may update tiles with plain instructions; see atomics.c. */
bool tw_cpu_has_plain_atomics(const tw_cpu_kernel *kernel);
/* From now on, any kernel's arrays may be shared with another process, whatever scope its atomics name. */
void tw_cpu_device_expect_peers(tw_cpu_device *device);
/* For a handler of SIGSEGV or SIGBUS that has SA_NODEFER. If this thread is running a program, its launch fails and the
 * call does not return. */
void tw_cpu_abandon_program(const void *address_or_null);

/* Run every program of the grid and wait for them. `arguments` has one word for each parameter of the function that
 * was compiled, with the value's bits at its low end; the rest of a word is ignored. `threads` limits this launch, or
 * is 0. Several threads may launch at once, and so may the child of a fork. False, with the user's position in
 * `error`, on a failed assertion, and when memory runs out. */
bool tw_cpu_launch(tw_cpu_device *device, const tw_cpu_kernel *kernel, const uint64_t *arguments,
                   const uint32_t grid[3], int threads, tw_error *error);

/* The same, for a kernel that uses a world. */
typedef struct tw_cpu_ranks tw_cpu_ranks;
bool tw_cpu_launch_among(tw_cpu_device *device, const tw_cpu_ranks *ranks_or_null, const tw_cpu_kernel *kernel,
                         const uint64_t *arguments, const uint32_t grid[3], int threads, tw_error *error);

#endif
