#include "runtime/cpu/observer.h"

#include <stdio.h>
#include <string.h>

#include "support/numbers.h"

static bool is_event(long kind) {
    return kind == TW_EVENT_ORDER || kind == TW_EVENT_STORE || kind == TW_EVENT_LOAD || kind == TW_EVENT_SERVICE;
}

/* Whether the report is of a fault, which it then describes. */
static bool judge(tw_observer *self, int64_t program, const tw_cpu_report *report, tw_fault *finding) {
    long kind = report->words[0];
    if (!is_event(kind)) {
        *finding = (tw_fault){.kind = kind};
        for (int index = 0; index < TW_FAULT_DETAILS && index + 1 < report->count; index++)
            finding->details[index] = report->words[index + 1];
        (void)snprintf(finding->text, sizeof finding->text, "%s", report->text);
        return true;
    }
    if (self->peers && !self->peers->see(self->peers, program, report, finding))
        return true;
    if (kind == TW_EVENT_ORDER)
        tw_watch_ordering(self->races, program, (unsigned)report->words[1]);
    tw_race race = {0};
    tw_verdict verdict =
        kind == TW_EVENT_STORE ? tw_watch_store(self->races, program, report->words + 1, &race) : TW_NO_RACE;
    if (verdict == TW_NO_RACE)
        return false;
    *finding =
        (tw_fault){.kind = verdict == TW_RACE ? TW_FAULT_RACE : kind, .details = {race.address, race.other_program}};
    return true;
}

static int observe(tw_cpu_observer *base, const tw_cpu_context *context, const tw_cpu_report *report) {
    tw_observer *self = (tw_observer *)base;
    const int *id = context->id, *grid = context->grid;
    tw_fault finding;
    if (!judge(self, id[0] + grid[0] * (id[1] + (int64_t)grid[1] * id[2]), report, &finding))
        return 0;
    if (atomic_exchange(&self->has_stopped, true))
        return 1;
    self->lacks_memory = is_event(finding.kind);
    finding.is_claimed = !self->lacks_memory;
    finding.line = report->line;
    finding.column = report->column;
    memcpy(finding.program, id, sizeof finding.program);
    (void)snprintf(finding.file, sizeof finding.file, "%s", report->file);
    *self->fault = finding;
    return 1;
}

bool tw_start_observing(tw_observer *observer, const int64_t grid[3], int64_t bytes, tw_fault *fault) {
    *observer = (tw_observer){.base = {observe}, .fault = fault};
    observer->races = tw_races_create(tw_min(grid[0] * grid[1], INT32_MAX) * grid[2], bytes);
    return observer->races != NULL;
}

bool tw_stop_observing(tw_observer *observer) {
    if (observer->peers)
        observer->peers->finish(observer->peers);
    tw_races_destroy(observer->races);
    return !observer->lacks_memory;
}
