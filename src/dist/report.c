/* report.c: how a hang explains itself.
 *
 * Whoever first finds that the run cannot go on raises an alarm on every rank. Each blocked waiter sees it, and writes
 * a line into its rank's control block. A moment later they read all the ranks' lines, and fail with the whole.
 */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "dist/world.h"

enum { ROLL_CALL_PERIOD = 100 * TW_MILLISECOND, REPORT_DELAY = 400 * TW_MILLISECOND };

void tw_raise_alarm(tw_world *world, bool is_final, const char *format, ...) {
    tw_control *control = world->control;
    pthread_mutex_lock(&world->lock);
    if (!control->alarm) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(control->report.cause, sizeof control->report.cause, format, arguments);
        va_end(arguments);
        control->report.is_final = is_final;
        for (int step = 0; step < world->size; step++)
            tw_signal(world, (void *)&control->alarm, 8, (uint64_t)world->rank + 1, false,
                      (world->rank + step) % world->size);
    }
    pthread_mutex_unlock(&world->lock);
}

void tw_raise_timeout(tw_world *world, int64_t patience) {
    tw_raise_alarm(world, false, "timed out: a wait on rank %d has lasted more than %g s (TILEWRIGHT_WAIT_TIMEOUT)",
                   world->rank, (double)patience / TW_SECOND);
}

void tw_call_roll(tw_world *world, int64_t now) {
    if (now < world->next_roll_call)
        return;
    world->next_roll_call = now + ROLL_CALL_PERIOD;
    for (int rank = 0; rank < world->size; rank++)
        if (tw_has_died(world, rank))
            tw_raise_alarm(world, true, "rank %d has died", rank);
}

/* ---- One rank's lines ---- */

static void locate_signal(const tw_world *world, const tw_heap *heap, uint64_t address, char *text, size_t size) {
    snprintf(text, size, "at %#" PRIx64, address);
    for (int rank = 0; rank < world->size; rank++) {
        uint64_t own = address - (uint64_t)heap->table[TW_WORLD_DISTANCES + rank];
        if (world->places[rank] >= 0 && tw_heap_holds(heap, own, 1))
            snprintf(text, size, "(rank %d's heap + %" PRIu64 ")", rank, own - (uintptr_t)tw_heap_start(heap));
    }
}

static void describe_signal(const tw_world *world, const tw_heap *heap, const tw_stall *stall, const char *name,
                            char *text, size_t size) {
    static const char *const comparisons[] = {"==", "!=", ">", "<=", "<", ">="};
    char place[64], values[2][24];
    locate_signal(world, heap, stall->address, place, sizeof place);
    for (int index = 0; index < 2; index++)
        snprintf(values[index], sizeof values[index], stall->is_signed ? "%" PRId64 : "%" PRIu64,
                 index ? stall->seen : stall->wanted);
    snprintf(text, size, "waits for the signal %.64s%s%s: wanted %s %s, seen %s", name, *name ? " " : "", place,
             comparisons[stall->comparison], values[0], values[1]);
}

static void describe(const tw_world *world, const tw_heap *heap, const tw_stall *stall, tw_report_line *line) {
    char name[sizeof(tw_offer){0}.purpose];
    size_t length = strcspn(stall->text, "\n");
    snprintf(name, sizeof name, "%.*s", (int)length, stall->text);
    snprintf(line->file, sizeof line->file, "%.255s", stall->text + length + (stall->text[length] != 0));
    tw_error refusal = {0};
    switch (stall->kind) {
    case TW_STALL_SIGNAL: describe_signal(world, heap, stall, name, line->what, sizeof line->what); break;
    case TW_STALL_RANK:
        snprintf(line->what, sizeof line->what, "waits in a barrier for rank %d", (int)stall->address);
        break;
    case TW_STALL_PROGRAMS: snprintf(line->what, sizeof line->what, "waits in a barrier for the other programs"); break;
    case TW_STALL_PROXY:
        snprintf(line->what, sizeof line->what, "waits for %s to reach rank %d", name, (int)stall->address);
        break;
    case TW_STALL_HOST:
        snprintf(line->what, sizeof line->what, "waits for rank %d to %s", (int)stall->address, name);
        break;
    default:
        tw_describe_bad_address(world, heap, name, stall->address, (int64_t)stall->seen, (int64_t)stall->wanted, true,
                                &refusal);
        snprintf(line->what, sizeof line->what, "%.255s", refusal.message);
    }
}

void tw_record_stall(tw_world *world, const tw_heap *heap, const tw_stall *stall) {
    tw_report *report = &world->control->report;
    tw_report_line line = {.count = 1, .line = stall->kind == TW_STALL_HOST ? -1 : stall->line};
    memcpy(line.program, stall->program, sizeof line.program);
    describe(world, heap, stall, &line);
    pthread_mutex_lock(&world->lock);
    tw_report_line *same = report->lines, *end = report->lines + report->count;
    while (same < end && (same->line != line.line || strcmp(same->file, line.file) != 0))
        same++;
    if (same < end) {
        line.count += same->count;
        same->count = line.count;
        if (stall->kind == TW_STALL_RANK) /* this program says what the others are really waiting for */
            *same = line;
    } else if (report->count < TW_REPORT_LINES) {
        *end = line;
        atomic_thread_fence(memory_order_release);
        report->count++;
    }
    pthread_mutex_unlock(&world->lock);
}

/* ---- The whole ---- */

static bool fetch_report(tw_world *world, int rank, tw_report *report) {
    return tw_get_bytes(world, report, &world->control->report, sizeof *report, rank);
}

/* A rank on another node that has failed may be gone, and cannot be asked why. */
static bool is_final(const tw_world *world, int origin) {
    return world->places[origin] >= 0 && tw_control_of(world, origin)->report.is_final;
}

int64_t tw_report_delay(tw_world *world) {
    return is_final(world, (int)world->control->alarm - 1) ? 0 : REPORT_DELAY / (world->size == 1 ? 4 : 1);
}

static void append(tw_error *error, const char *format, ...) TW_PRINTF(2, 3);

static void append(tw_error *error, const char *format, ...) {
    size_t length = strlen(error->message);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message + length, sizeof error->message - length, format, arguments);
    va_end(arguments);
}

static void append_rank(tw_error *error, int rank, const tw_report *report, bool has_left, int brevity) {
    if (!report->count && brevity < 2)
        append(error, "\n  rank %d %s", rank, has_left ? "has finished" : "is not waiting");
    for (int index = 0; index < tw_min(report->count, brevity < 2 ? TW_REPORT_LINES : 1); index++) {
        const tw_report_line *line = &report->lines[index];
        const char *slash = brevity ? strrchr(line->file, '/') : NULL;
        append(error, "\n  rank %d, ", rank);
        if (line->line < 0) {
            append(error, "on the host: %s", line->what);
            continue;
        }
        append(error, "program (%d, %d, %d)", line->program[0], line->program[1], line->program[2]);
        if (line->count > 1)
            append(error, " and %d more", line->count - 1);
        append(error, ", %s:%d: %s", slash ? slash + 1 : line->file, line->line, line->what);
    }
}

/* What does not fit is told more briefly, and then from this rank on, so that the ranks' reports cover all. */
bool tw_write_report(tw_world *world, tw_error *error) {
    int origin = (int)world->control->alarm - 1, count = is_final(world, origin) ? 0 : world->size;
    tw_report *reports = calloc((size_t)world->size, sizeof *reports);
    if (!reports || !error) {
        free(reports);
        return tw_out_of_memory(error);
    }
    for (int rank = 0; rank < world->size; rank++)
        if (count || rank == origin)
            fetch_report(world, rank, &reports[rank]);
    for (int brevity = 0; brevity < 4; brevity++) {
        tw_set_error(error, TW_ERROR_EXECUTION, "%s", reports[origin].cause);
        for (int step = 0; step < count; step++) {
            int rank = (step + (brevity == 3 ? world->rank : 0)) % count;
            append_rank(error, rank, &reports[rank], world->control->has_left[rank], brevity);
        }
        if (strlen(error->message) + 1 < sizeof error->message)
            break;
    }
    free(reports);
    if (tw_spans_nodes(world))
        tw_sleep(REPORT_DELAY); /* the others may still be reading this rank's lines */
    return false;
}
