#include "runtime/checking.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "analysis/effects.h"

static bool is_pointer(const tw_function *function, int index) {
    return tw_is_pointer(tw_function_parameter_type(function, index));
}

int tw_checked_parameter_count(const tw_function *function) {
    int count = 1;
    for (int index = 0; index < tw_function_parameter_count(function); index++)
        count += is_pointer(function, index) ? 3 : 1;
    return count;
}

/* ---- Addresses in the user's terms ---- */

typedef struct array {
    const char *name;
    int64_t address, low, high, element_bytes;
} array;

static array array_at(const tw_function *function, const tw_argument *arguments, const tw_launch *launch, int index) {
    array result = {tw_function_parameter_name(function, index), arguments[index].i64, 0, INT64_MAX,
                    tw_element_bytes(tw_pointee_type(tw_function_parameter_type(function, index)))};
    if (launch->extents && launch->extents[index].bytes != TW_UNKNOWN_EXTENT) {
        result.low = (intptr_t)launch->extents[index].start;
        result.high = result.low + (int64_t)launch->extents[index].bytes;
    }
    return result;
}

/* Of the arguments in `origins`, the one whose storage lies nearest to `address`; its name is NULL if there is none. */
static array nearest_array(const tw_function *function, const tw_argument *arguments, const tw_launch *launch,
                           tw_origins origins, int64_t address) {
    array nearest = {0};
    uint64_t least = UINT64_MAX;
    for (int index = 0; index < tw_function_parameter_count(function); index++) {
        if (!is_pointer(function, index) || !(origins & tw_origin_of_parameter(index)))
            continue;
        array each = array_at(function, arguments, launch, index);
        uint64_t distance = address < each.low     ? (uint64_t)each.low - (uint64_t)address
                            : address >= each.high ? (uint64_t)address - (uint64_t)each.high + 1
                                                   : each.high == INT64_MAX;
        if (distance < least) {
            least = distance;
            nearest = each;
        }
    }
    return nearest;
}

/* Rounded down, for an access through a pointer that was cast. */
static int64_t index_in(array within, int64_t address) {
    return (int64_t)((uint64_t)address - (uint64_t)within.address) >> tw_log2(within.element_bytes);
}

/* ---- Messages ---- */

typedef struct finding {
    const tw_function *function;
    const tw_argument *arguments;
    const tw_launch *launch;
    const tw_fault *fault;
    char program[200]; /* "program (1, 0, 0) of 'add'" */
} finding;

static void explain_bounds(const finding *self, tw_error *error) {
    const int64_t *details = self->fault->details;
    array culprit = nearest_array(self->function, self->arguments, self->launch, (tw_origins)details[1], details[0]);
    int64_t first = index_in(culprit, culprit.low + culprit.element_bytes - 1), end = index_in(culprit, culprit.high);
    char extent[100] = "is empty";
    if (culprit.high == INT64_MAX)
        snprintf(extent, sizeof extent, "cannot lie at a negative address");
    else if (first < end)
        snprintf(extent, sizeof extent, "has %" PRId64 " element%s, at indices %" PRId64 " to %" PRId64, end - first,
                 end - first == 1 ? "" : "s", first, end - 1);
    /* A wider access may start inside the storage and end beyond it. */
    int64_t index =
        details[0] >= culprit.low ? tw_max(index_in(culprit, details[0]), end) : index_in(culprit, details[0]);
    tw_set_error(error, TW_ERROR_EXECUTION, "out of bounds: %s %s %s[%" PRId64 "], but the storage of '%s' %s",
                 self->program, self->fault->text, culprit.name, index, culprit.name, extent);
}

static void explain_hint(const finding *self, tw_error *error) {
    static const char *const names[] = {"multiple_of", "max_contiguous", "max_constancy"};
    static const char *const complaints[] = {"is no multiple", "does not follow the element before it",
                                             "differs from the element before it"};
    const int64_t *details = self->fault->details;
    char value[64];
    snprintf(value, sizeof value, *self->fault->text ? "the address %#" PRIx64 : "%" PRId64, details[2]);
    tw_set_error(error, TW_ERROR_EXECUTION, "false hint: %s promises %s %" PRId64 ", but %s %s", self->program,
                 names[details[0]], details[1], value, complaints[details[0]]);
}

static void explain_race(const finding *self, tw_error *error) {
    const int64_t *details = self->fault->details, *grid = self->launch->grid;
    tw_origins written = 0;
    for (int index = 0; index < tw_function_parameter_count(self->function); index++)
        if (tw_function_parameter_access(self->function, index) & TW_WRITES)
            written |= tw_origin_of_parameter(index);
    array culprit = nearest_array(self->function, self->arguments, self->launch, written, details[0]);
    char place[200];
    if (culprit.name && details[0] >= culprit.low && details[0] < culprit.high)
        snprintf(place, sizeof place, "%s[%" PRId64 "]", culprit.name, index_in(culprit, details[0]));
    else
        snprintf(place, sizeof place, "the address %#" PRIx64, details[0]);
    tw_set_error(error, TW_ERROR_EXECUTION,
                 "race: %s stores to %s, where program (%" PRId64 ", %" PRId64 ", %" PRId64
                 ") stored a different value, and nothing orders the two",
                 self->program, place, details[1] % grid[0], details[1] / grid[0] % grid[1],
                 details[1] / grid[0] / grid[1]);
}

static void explain_peers(const finding *self, tw_error *error) {
    const int64_t *details = self->fault->details;
    char place[200];
    snprintf(place, sizeof place, "the address %#" PRIx64, details[1]);
    for (int index = 0; index < 2; index++) { /* an argument may be a view of the peer's own memory */
        array culprit = nearest_array(self->function, self->arguments, self->launch, ~(tw_origins)0, details[index]);
        if (culprit.name && details[index] >= culprit.low && details[index] < culprit.high && culprit.low)
            snprintf(place, sizeof place, "%s[%" PRId64 "]", culprit.name, index_in(culprit, details[index]));
    }
    tw_set_error(error, TW_ERROR_EXECUTION,
                 "race between ranks: %s reaches rank %" PRId64 "'s %s: %s, and no signal or barrier orders the two",
                 self->program, details[2], place, self->fault->text);
}

static void explain(finding *self, tw_error *error) {
    const tw_fault *fault = self->fault;
    snprintf(self->program, sizeof self->program, "program (%d, %d, %d) of '%s'", fault->program[0], fault->program[1],
             fault->program[2], self->function->name);
    switch (fault->kind) {
    case TW_FAULT_BOUNDS: explain_bounds(self, error); break;
    case TW_FAULT_HINT: explain_hint(self, error); break;
    case TW_FAULT_RACE: explain_race(self, error); break;
    case TW_FAULT_PEERS: explain_peers(self, error); break;
    case TW_FAULT_NAN:
        tw_set_error(error, TW_ERROR_EXECUTION, "NaN: %s gets its first from %s", self->program, fault->text);
        break;
    default:
        tw_set_error(error, TW_ERROR_EXECUTION, "assertion failed in %s%s%s", self->program, *fault->text ? ": " : "",
                     fault->text);
    }
    snprintf(error->file, sizeof error->file, "%.*s", TW_FAULT_TEXT_BYTES - 1, fault->file);
    error->line = fault->line;
    error->column = fault->column;
}

bool tw_launch_checked(tw_variant *variant, const tw_argument *arguments, const tw_launch *launch, tw_error *error) {
    const tw_kernel *kernel = variant->kernel;
    tw_argument words[TW_MAX_PARAMETERS];
    int count = kernel->parameter_count + 1;
    for (int index = 0; index < kernel->parameter_count; index++) {
        words[index] = arguments[index];
        if (!is_pointer(kernel->function, index))
            continue;
        array storage = array_at(kernel->function, arguments, launch, index);
        words[count++].i64 = storage.low;
        words[count++].i64 = storage.high;
    }
    tw_fault fault = {0};
    bool has_run = kernel->target->watch(variant, words, launch, &fault, error);
    if (fault.is_claimed && error)
        explain(&(finding){kernel->function, arguments, launch, &fault, ""}, error);
    return has_run && !fault.is_claimed;
}
