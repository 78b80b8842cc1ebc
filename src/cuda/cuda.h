/* cuda.h: the CUDA back end. It runs the GPU passes for an NVIDIA target, and prints what they leave as PTX. */
#ifndef TW_CUDA_CUDA_H
#define TW_CUDA_CUDA_H

#include "gpu/gpu.h"
#include "gpu/tensor_map.h"

enum { TW_TENSOR_MAP_BYTES = 128 };

/* The anchor of the tensor maps must be real memory: TMA may read near a map's address for the part of a box that is
 * out of bounds. */
enum { TW_ANCHOR_BYTES = 1 << 20, TW_ANCHOR_COORDINATE_BITS = 30 };

/* Plain data, so that a cache can store it as it is.
 *
 * The entry takes the function's parameters in order, each at its own size (a bool is one byte); then, if
 * `takes_world`, the address of the table of ir/world.h; then, if `is_persistent` or `most_packed`, the three extents
 * of the grid as u32; then, if there are tensor maps, the anchor's address and each map by value, aligned to 64 bytes.
 */
typedef struct tw_cuda_launch {
    int threads;
    int shared_bytes; /* dynamic */
    int stages;       /* really used; fewer than were asked for when shared memory is short */
    /* Blocks loop over the programs: launch min(programs, blocks resident at once) of them, along x. */
    bool is_persistent;
    bool is_uneven; /* some programs may skip their work, so launch several waves of blocks for the device to balance */
    bool is_paired; /* they form clusters of two, so launch an even number */
    /* If not 0, a block may be `threads` by p by q, where p * q is at most this. It then runs p by q programs, and
     * needs the shared memory of each. */
    int most_packed;
    bool takes_world;
    int tensor_map_count;
    tw_tensor_map tensor_maps[TW_MAX_TENSOR_MAPS];
} tw_cuda_launch;

static inline bool tw_takes_grid(const tw_cuda_launch *launch) {
    return launch->is_persistent || launch->most_packed;
}

/* Strings live in the function's arena. */
typedef struct tw_cuda_output {
    const char *ptx;
    const char *entry;
    /* CUDA C that defines the library functions which the PTX declares `.extern`, or NULL if it declares none but the
     * driver's own. Compile it as relocatable device code (NVRTC) and link the two. */
    const char *library_source;
    tw_cuda_launch launch;
} tw_cuda_output;

/* Whether code for this architecture runs on it alone, as that for sm_90a does. */
bool tw_is_specific_architecture(int architecture);
/* tw_gpu_start, for the NVIDIA target that serves the options' architecture. Fails if there is none. */
tw_gpu tw_cuda_start(tw_function *function, const tw_gpu_options *options);
/* For a kernel that has been through tw_gpu_lower. */
tw_cuda_output tw_cuda_emit(const tw_gpu *gpu);

#endif
