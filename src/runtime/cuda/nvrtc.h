/* nvrtc.h: NVIDIA's run-time compiler, which supplies the rarer functions of CUDA's mathematics library. */
#ifndef TW_RUNTIME_CUDA_NVRTC_H
#define TW_RUNTIME_CUDA_NVRTC_H

#include "runtime/context.h"
#include "runtime/files.h"

typedef struct tw_nvrtc tw_nvrtc;

/* Compile CUDA C for linking on the current device, of this `capability`. The result is PTX if the driver can read
 * this NVRTC's, and otherwise a cubin. With a `capability` of 0 it is PTX, and no driver is needed. */
bool tw_compile_library(tw_context *context, const char *source, int capability, tw_bytes *code, bool *is_cubin,
                        tw_error *error);
/* Look for NVRTC at `path` too. False if it is not there. */
bool tw_offer_nvrtc(tw_context *context, const char *path);
void tw_nvrtc_destroy(tw_nvrtc *nvrtc);

#endif
