/* place.h: where a GPU keeps a tile. gpu/layout.h has the algebra of these maps, with an example. */
#ifndef TW_IR_PLACE_H
#define TW_IR_PLACE_H

#include <stdint.h>

/* A block has at most 10 thread bits. Those above stand for the trips of a loop in which one thread acts as many. */
enum { TW_THREAD_BITS = 18, TW_INDEX_BITS = 22 };

/* Which thread holds which element. */
typedef struct tw_layout {
    int bits;                        /* of the index */
    uint32_t thread[TW_THREAD_BITS]; /* each one index bit, or 0 */
} tw_layout;

/* A linear map over GF(2): the image of each index bit, and a constant. */
typedef struct tw_bit_map {
    int bits; /* of the image's index, where it is one */
    uint32_t image[TW_INDEX_BITS], constant;
} tw_bit_map;

typedef enum tw_space { TW_SPACE_REGISTERS, TW_SPACE_SHARED } tw_space;

typedef struct tw_place {
    tw_space space;
    tw_layout layout;   /* in registers */
    tw_bit_map offsets; /* in shared memory: from an element's index to its byte. All 0 for a ring or a stage */
} tw_place;

/* The values of the GPU ops' attributes. */
typedef enum tw_among { TW_AMONG_ROLE, TW_AMONG_WARP, TW_AMONG_BLOCK } tw_among;
typedef enum tw_fence { TW_FENCE_MEMORY, TW_FENCE_ASYNC_SHARED, TW_FENCE_ASYNC } tw_fence;
typedef enum tw_unit { TW_UNIT_THREAD, TW_UNIT_WARP, TW_UNIT_WARPGROUP } tw_unit;
typedef enum tw_trips { TW_TRIPS_ORDINARY, TW_TRIPS_PROGRAMS, TW_TRIPS_THREADS } tw_trips;
typedef enum tw_turn { TW_TURN_START, TW_TURN_TAKE, TW_TURN_PASS, TW_TURN_FINISH } tw_turn;

#endif
