/* reader.c: tokens, scoped names, and memory that dies with the module. */
#include "reader.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 1 << 18, ALIGNMENT = 16 };

typedef struct allocation {
    struct allocation *next;
    size_t used, size;
    _Alignas(ALIGNMENT) char bytes[];
} allocation;

void describe_line(const module *module, int line, char message[MESSAGE_BYTES]) {
    const char *text = module->text ? module->text : "";
    for (int i = 1; i < line && strchr(text, '\n'); i++)
        text = strchr(text, '\n') + 1;
    text += strspn(text, " \t");
    size_t used = strlen(message), length = strcspn(text, "\n");
    snprintf(message + used, MESSAGE_BYTES - used, "\n  PTX line %d: %.*s", line, length < 160 ? (int)length : 160,
             text);
}

void reject(reader *in, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(in->failure.message, MESSAGE_BYTES, format, arguments);
    va_end(arguments);
    describe_line(in->module, in->token_line, in->failure.message);
    longjmp(in->failure.target, 1);
}

void *allocate(reader *in, size_t count, size_t size) {
    size_t bytes = (count * size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    allocation *chunk = in->module->allocations;
    if (!chunk || chunk->used + bytes > chunk->size) {
        size_t room = bytes > CHUNK_BYTES ? bytes : CHUNK_BYTES;
        chunk = calloc(1, sizeof *chunk + room);
        if (!chunk)
            reject(in, "out of memory");
        chunk->next = in->module->allocations;
        chunk->size = room;
        in->module->allocations = chunk;
    }
    chunk->used += bytes;
    return chunk->bytes + chunk->used - bytes;
}

void free_module(module *module) {
    while (module->allocations) {
        allocation *next = module->allocations->next;
        free(module->allocations);
        module->allocations = next;
    }
    free(module);
}

const char *keep_text(reader *in, const char *text) {
    size_t size = strlen(text) + 1;
    return memcpy(allocate(in, size, 1), text, size);
}

static void skip_space(reader *in) {
    for (;;) {
        const char *end = in->cursor;
        if (isspace((unsigned char)*end))
            end++;
        else if (end[0] == '/' && end[1] == '/')
            end += strcspn(end, "\n");
        else if (end[0] == '/' && end[1] == '*' && strstr(end + 2, "*/"))
            end = strstr(end + 2, "*/") + 2;
        else
            return;
        for (; in->cursor < end; in->cursor++)
            in->line += *in->cursor == '\n';
    }
}

static bool is_word_character(char c) {
    return isalnum((unsigned char)c) || c == '_' || c == '$' || c == '%' || c == '.';
}

void advance(reader *in) {
    skip_space(in);
    in->token_line = in->line;
    const char *start = in->cursor, *end = start;
    if (*end == '"') {
        end += 1 + strcspn(end + 1, "\"\n");
        end += *end == '"';
    } else if (is_word_character(*end)) {
        /* Directives may touch, as in `.reg.b32`; the words of an opcode stay together. */
        for (end++; is_word_character(*end) || (end[0] == ':' && end[1] == ':'); end += *end == ':' ? 2 : 1) {
            if (*start == '.' && *end == '.')
                break;
        }
    } else if (*end) {
        end++;
    }
    size_t length = end - start < TOKEN_BYTES ? (size_t)(end - start) : TOKEN_BYTES - 1;
    memcpy(in->token, start, length);
    in->token[length] = '\0';
    in->cursor = end;
}

bool at(const reader *in, const char *token) {
    return in->token[0] == token[0] && strcmp(in->token, token) == 0;
}

bool accept(reader *in, const char *token) {
    if (!at(in, token))
        return false;
    advance(in);
    return true;
}

void expect(reader *in, const char *token) {
    if (!accept(in, token))
        reject(in, "expected '%s' but found '%s'", token, in->token);
}

void skip_line(reader *in) {
    in->cursor += strcspn(in->cursor, "\n");
    advance(in);
}

const char *read_name(reader *in) {
    if (!is_word_character(in->token[0]))
        reject(in, "expected a name but found '%s'", in->token);
    const char *name = keep_text(in, in->token);
    advance(in);
    return name;
}

int64_t read_integer(reader *in) {
    bool negative = accept(in, "-");
    char *end;
    bool is_binary = in->token[0] == '0' && tolower((unsigned char)in->token[1]) == 'b';
    const char *digits = in->token + (is_binary ? 2 : 0);
    uint64_t value = strtoull(digits, &end, is_binary ? 2 : 0);
    if (end == digits || (*end && strcmp(end, "U") != 0))
        reject(in, "expected an integer but found '%s'", in->token);
    advance(in);
    return (int64_t)(negative ? -value : value);
}

static symbol **bucket_of(reader *in, const scope *scope, const char *name) {
    uint64_t hash = (uintptr_t)scope / ALIGNMENT;
    for (; *name; name++)
        hash = (hash ^ (unsigned char)*name) * 0x100000001b3;
    return &in->buckets[(hash ^ hash >> 32) % SYMBOL_BUCKETS];
}

symbol *find_symbol(reader *in, const scope *scope, const char *name) {
    symbol *entry = *bucket_of(in, scope, name);
    while (entry && (entry->scope != scope || strcmp(entry->name, name) != 0))
        entry = entry->next;
    return entry;
}

symbol *add_symbol(reader *in, const scope *scope, const char *name) {
    if (find_symbol(in, scope, name))
        reject(in, "'%s' is defined twice", name);
    symbol **bucket = bucket_of(in, scope, name), *entry = allocate(in, 1, sizeof *entry);
    *entry = (symbol){.next = *bucket, .scope = scope, .name = keep_text(in, name)};
    *bucket = entry;
    return entry;
}
