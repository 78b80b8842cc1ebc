/* remarks.h: tell the author of a kernel what the GPU passes could not make quick, and why. */
#ifndef TW_GPU_REMARKS_H
#define TW_GPU_REMARKS_H

#include "analysis/remarks.h"
#include "gpu/gpu.h"

/* As tw_gpu_lower, to the same IR. */
tw_remarks tw_gpu_lower_with_remarks(tw_gpu *gpu);

#endif
