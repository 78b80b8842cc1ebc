/* counts.c: what the launches since the last reset have executed, so that a test can see which path a kernel took.
 *
 * A count is of threads: an instruction that a whole warp runs adds 32, and one whose guard is false adds nothing.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "driver.h"

enum { NAME_BYTES = 120, MAX_NAMES = 4096 };

typedef struct tally {
    char name[NAME_BYTES];
    uint64_t count;
} tally;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static tally tallies[MAX_NAMES]; /* a hash table; PTX has far fewer mnemonics */
static uint64_t stores[TRACED_STORES];
static int store_count;

static void add(const char *name, uint64_t count) {
    uint32_t hash = 0;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 31 + (uint8_t)*letter;
    for (uint32_t probe = 0; count && probe < MAX_NAMES; probe++) {
        tally *entry = &tallies[(hash + probe) % MAX_NAMES];
        if (!entry->count)
            snprintf(entry->name, NAME_BYTES, "%s", name);
        if (strncmp(entry->name, name, NAME_BYTES - 1) == 0) {
            entry->count += count;
            return;
        }
    }
}

/* The mnemonic, and after a space the one operand that tells two uses of it apart. */
static void add_instruction(const instruction *in, uint64_t count) {
    const char *text = in->form->text, *opcode = in->form->opcode->name;
    char name[NAME_BYTES];
    if (strcmp(opcode, "wgmma.mma_async") == 0)
        snprintf(name, sizeof name, "%s %s", text, in->operands[1].kind == LIST ? "registers" : "shared");
    else if ((strstr(opcode, "wait_group") || strcmp(opcode, "setmaxnreg") == 0) && in->operands[0].kind == CONSTANT)
        snprintf(name, sizeof name, "%s %d", text, (int)in->operands[0].row[0]);
    else
        snprintf(name, sizeof name, "%s", text);
    add(name, count);
}

void add_counts(const launch *launch) {
    pthread_mutex_lock(&lock);
    for (int position = 0; launch->executed && position < launch->kernel->length; position++) {
        if (launch->executed[position])
            add_instruction(&launch->kernel->code[position], launch->executed[position]);
    }
    add("blocks", (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2]);
    add("trips with a wgmma in flight", launch->overlapped_trips);
    for (int i = 0; i < launch->stores.count && store_count < TRACED_STORES; i++)
        stores[store_count++] = launch->stores.items[i];
    pthread_mutex_unlock(&lock);
}

EXPORT void emulator_reset_counts(void) {
    pthread_mutex_lock(&lock);
    for (tally *entry = tallies; entry < tallies + MAX_NAMES; entry++)
        entry->count = 0;
    store_count = 0;
    pthread_mutex_unlock(&lock);
}

EXPORT void emulator_each_count(void (*take)(const char *name, uint64_t count)) {
    pthread_mutex_lock(&lock);
    for (const tally *entry = tallies; entry < tallies + MAX_NAMES; entry++) {
        if (entry->count)
            take(entry->name, entry->count);
    }
    pthread_mutex_unlock(&lock);
}

/* The address of the first lane of each store to global memory, in the order in which they ran. */
EXPORT void emulator_each_store(void (*take)(uint64_t address)) {
    pthread_mutex_lock(&lock);
    for (int i = 0; i < store_count; i++)
        take(stores[i]);
    pthread_mutex_unlock(&lock);
}
