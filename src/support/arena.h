/* arena.h: memory that dies together, and the failure that unwinds to its owner.
 *
 * Everything that one compilation allocates comes from one arena, so code that meets an error has nothing to clean
 * up: tw_fail jumps to the innermost trap, and whoever set the trap frees the arena.
 */
#ifndef TW_SUPPORT_ARENA_H
#define TW_SUPPORT_ARENA_H

#include <setjmp.h>
#include <stdbool.h>
#include <stddef.h>

#include <tilewright/error.h>

#define TW_PRINTF(format_index, first_index) __attribute__((format(printf, format_index, first_index)))
#define TW_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

typedef struct tw_location {
    const char *file; /* NULL when unknown */
    int line, column;
} tw_location;

#define TW_NOWHERE ((tw_location){0})

typedef struct tw_trap {
    jmp_buf target;
    tw_error *error;
} tw_trap;

/* Whether the host wants the work in hand to stop, as after Ctrl-C. It is asked often, so it must be quick. */
typedef bool (*tw_interrupt)(void);

/* All zeros is an empty arena. A trap must be set while it allocates. */
typedef struct tw_arena {
    struct tw_chunk *chunks;
    char *next, *end;
    tw_trap *trap;
    size_t bytes;           /* in its chunks */
    tw_interrupt interrupt; /* or NULL; asked as it grows */
} tw_arena;

/* Zeroed memory, aligned for any type. Fails rather than return NULL. */
void *tw_allocate(tw_arena *arena, size_t count, size_t size);
#define TW_NEW(arena, type, count) ((type *)tw_allocate(arena, (size_t)(count), sizeof(type)))
char *tw_copy_string(tw_arena *arena, const char *text, size_t length);
char *tw_format(tw_arena *arena, const char *format, ...) TW_PRINTF(2, 3);
void tw_arena_free(tw_arena *arena);

/* A growing array: `TW_LIST(tw_op *) work = {0}; TW_PUSH(arena, work, op);` */
#define TW_LIST(type)        \
    struct {                 \
        type *items;         \
        int count, capacity; \
    }
#define TW_PUSH(arena, list, ...)                                                                             \
    ((list).items = tw_make_room(arena, (list).items, (list).count, &(list).capacity, sizeof(*(list).items)), \
     (void)((list).items[(list).count++] = (__VA_ARGS__)))
void *tw_make_room(tw_arena *arena, void *items, int count, int *capacity, size_t size);

/* Run `body` under a trap. False, with `error` filled in, if it failed. Traps nest. */
bool tw_protect(tw_arena *arena, tw_error *error, void (*body)(void *data), void *data);
_Noreturn void tw_fail(tw_arena *arena, tw_status status, tw_location location, const char *format, ...)
    TW_PRINTF(4, 5);

/* For code that runs under no trap. Returns false, so that callers can return it. */
bool tw_set_error(tw_error *error, tw_status status, const char *format, ...) TW_PRINTF(3, 4);

/* An invariant of our own: reported as a bug in Tilewright, never as the user's. */
#define TW_CHECK(arena, condition) \
    ((condition) ? (void)0         \
                 : tw_fail(arena, TW_ERROR_INTERNAL, TW_NOWHERE, "internal error in %s: %s", __func__, #condition))

#endif
