/* tensor_maps.c: the tensor maps of a launch; gpu/tensor_map.h gives their form. A map depends only on a row stride,
 * and a kernel meets few strides, so the latest ones are kept. */
#include "runtime/cuda/variant.h"

#include <stdlib.h>
#include <string.h>

enum { KEPT_STRIDES = 8 };
enum { TYPE_U8 = 0, TYPE_U16 = 1, TYPE_U32 = 2, TYPE_U64 = 4, NO_INTERLEAVE = 0, PROMOTE_128_BYTES = 2, FILL_ZERO = 0 };

/* An unused place holds the stride 0. */
typedef struct kept_maps {
    unsigned next;
    int64_t strides[KEPT_STRIDES];
    unsigned char maps[KEPT_STRIDES][TW_TENSOR_MAP_BYTES];
} kept_maps;

struct tw_map_cache {
    pthread_mutex_t lock;
    uint64_t anchor; /* of the kept maps */
    kept_maps kept[];
};

struct tw_map_cache *tw_map_cache_create(int map_count) {
    struct tw_map_cache *cache = calloc(1, sizeof *cache + (size_t)map_count * sizeof(kept_maps));
    if (cache)
        pthread_mutex_init(&cache->lock, NULL);
    return cache;
}

void tw_map_cache_destroy(struct tw_map_cache *cache) {
    if (cache)
        pthread_mutex_destroy(&cache->lock);
    free(cache);
}

/* In bytes; 0 if no map can have it. The kernel makes the same test, and then leaves the map alone. */
static int64_t row_stride(const tw_kernel *kernel, const tw_tensor_map *map, const tw_argument *arguments) {
    int64_t stride = map->stride_bytes;
    for (int i = 0; i < map->stride_factor_count; i++)
        if (__builtin_mul_overflow(stride, tw_argument_integer(kernel, arguments, map->stride_factors[i]), &stride))
            return 0;
    return stride > 0 && stride < (int64_t)1 << 40 && stride % 16 == 0 ? stride : 0;
}

static bool encode(const tw_driver *driver, uint64_t anchor, const tw_tensor_map *map, int64_t stride,
                   tw_encoded_map *encoded, tw_error *error) {
    if (!driver->encode_tensor_map)
        return tw_set_error(error, TW_ERROR_ENVIRONMENT, "TMA needs a driver for CUDA 12 or later");
    static const int types[] = {TYPE_U8, TYPE_U16, TYPE_U32, TYPE_U64};
    uint64_t extents[4] = {(uint32_t)map->extents[0], (uint32_t)map->extents[1], 1 << TW_ANCHOR_COORDINATE_BITS,
                           1 << TW_ANCHOR_COORDINATE_BITS};
    uint64_t strides[3] = {(uint64_t)stride, 16, (uint64_t)16 << TW_ANCHOR_COORDINATE_BITS};
    uint32_t box[4] = {(uint32_t)map->box[0], (uint32_t)map->box[1], 1, 1}, steps[4] = {1, 1, 1, 1};
    int swizzle = map->swizzle_bytes ? tw_log2(map->swizzle_bytes / 16) : 0;
    int result = driver->encode_tensor_map(encoded, types[tw_log2(map->element_bytes)], 4, anchor, extents, strides,
                                           box, steps, NO_INTERLEAVE, swizzle, PROMOTE_128_BYTES, FILL_ZERO);
    return tw_driver_check(driver, result, "encode a tensor map", error);
}

static bool find_map(const tw_driver *driver, uint64_t anchor, kept_maps *kept, const tw_tensor_map *map,
                     int64_t stride, tw_encoded_map *encoded, tw_error *error) {
    if (stride == 0) {
        *encoded = (tw_encoded_map){0};
        return true;
    }
    for (int i = 0; i < KEPT_STRIDES; i++) {
        if (kept->strides[i] == stride) {
            memcpy(encoded, kept->maps[i], sizeof *encoded);
            return true;
        }
    }
    if (!encode(driver, anchor, map, stride, encoded, error))
        return false;
    unsigned place = kept->next++ % KEPT_STRIDES;
    kept->strides[place] = stride;
    memcpy(kept->maps[place], encoded, sizeof *encoded);
    return true;
}

bool tw_encode_maps(tw_cuda_variant *variant, uint64_t anchor, const tw_argument *arguments, tw_encoded_map *maps,
                    tw_error *error) {
    const tw_kernel *kernel = variant->base.kernel;
    const tw_cuda_launch *plan = &tw_notes_of(&variant->base)->launch;
    struct tw_map_cache *cache = variant->maps;
    bool succeeded = true;
    pthread_mutex_lock(&cache->lock);
    if (cache->anchor != anchor)
        memset(cache->kept, 0, (size_t)plan->tensor_map_count * sizeof(kept_maps));
    cache->anchor = anchor;
    for (int i = 0; i < plan->tensor_map_count && succeeded; i++) {
        const tw_tensor_map *map = &plan->tensor_maps[i];
        succeeded = find_map(kernel->context->driver, anchor, &cache->kept[i], map, row_stride(kernel, map, arguments),
                             &maps[i], error);
    }
    pthread_mutex_unlock(&cache->lock);
    return succeeded;
}
