#include "support/arena.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/text.h"

enum { CHUNK_BYTES = 64 * 1024, ALIGNMENT = 16 };

struct tw_chunk {
    _Alignas(ALIGNMENT) struct tw_chunk *next;
};

static char *add_chunk(tw_arena *arena, size_t bytes) {
    if (arena->interrupt && arena->interrupt())
        tw_fail(arena, TW_ERROR_INTERRUPTED, TW_NOWHERE, "interrupted");
    struct tw_chunk *chunk = calloc(1, sizeof *chunk + bytes);
    if (!chunk)
        tw_fail(arena, TW_ERROR_MEMORY, TW_NOWHERE, "out of memory while compiling");
    chunk->next = arena->chunks;
    arena->chunks = chunk;
    arena->bytes += bytes;
    return (char *)(chunk + 1);
}

void *tw_allocate(tw_arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
        tw_fail(arena, TW_ERROR_MEMORY, TW_NOWHERE, "out of memory while compiling");
    bytes = bytes ? (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT : ALIGNMENT;
#ifdef __SANITIZE_ADDRESS__
    return add_chunk(arena, bytes); /* so that the sanitizer sees each object's bounds */
#else
    if (bytes > CHUNK_BYTES / 4)
        return add_chunk(arena, bytes);
    if (!arena->next || bytes > (size_t)(arena->end - arena->next)) {
        /* Small at first, since a small kernel's IR stays in memory for as long as its code. */
        size_t chunk_bytes = bytes + (arena->bytes < CHUNK_BYTES ? CHUNK_BYTES / 16 : CHUNK_BYTES);
        arena->next = add_chunk(arena, chunk_bytes);
        arena->end = arena->next + chunk_bytes;
    }
    arena->next += bytes;
    return arena->next - bytes;
#endif
}

char *tw_copy_string(tw_arena *arena, const char *text, size_t length) {
    return memcpy(tw_allocate(arena, length + 1, 1), text, length);
}

char *tw_format(tw_arena *arena, const char *format, ...) {
    tw_text text = {.arena = arena};
    va_list arguments;
    va_start(arguments, format);
    tw_append_list(&text, format, arguments);
    va_end(arguments);
    return text.data;
}

void tw_arena_free(tw_arena *arena) {
    while (arena->chunks) {
        struct tw_chunk *chunk = arena->chunks;
        arena->chunks = chunk->next;
        free(chunk);
    }
    arena->next = arena->end = NULL;
    arena->bytes = 0;
}

void *tw_make_room(tw_arena *arena, void *items, int count, int *capacity, size_t size) {
    if (count < *capacity)
        return items;
    *capacity = count < 4 ? 8 : 2 * count;
    void *larger = tw_allocate(arena, (size_t)*capacity, size);
    return count ? memcpy(larger, items, (size_t)count * size) : larger;
}

bool tw_protect(tw_arena *arena, tw_error *error, void (*body)(void *data), void *data) {
    tw_trap trap = {.error = error};
    tw_trap *outer = arena->trap;
    arena->trap = &trap;
    if (setjmp(trap.target)) {
        arena->trap = outer;
        return false;
    }
    body(data);
    arena->trap = outer;
    return true;
}

static void TW_PRINTF(4, 0)
    fill_error(tw_error *error, tw_status status, tw_location location, const char *format, va_list arguments) {
    if (!error)
        return;
    error->status = status;
    error->line = location.line;
    error->column = location.column;
    snprintf(error->file, sizeof error->file, "%s", location.file ? location.file : "");
    vsnprintf(error->message, sizeof error->message, format, arguments);
}

void tw_fail(tw_arena *arena, tw_status status, tw_location location, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fill_error(arena->trap->error, status, location, format, arguments);
    va_end(arguments);
    longjmp(arena->trap->target, 1);
}

bool tw_set_error(tw_error *error, tw_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fill_error(error, status, TW_NOWHERE, format, arguments);
    va_end(arguments);
    return false;
}
