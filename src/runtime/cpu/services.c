/* services.c: the context that a running program calls back through. */
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>

#include "runtime/cpu/launch.h"
#include "runtime/cpu/routines.h"

static tw_cpu_run *launch_of(const tw_cpu_context *context) {
    return ((const tw_program *)context)->launch;
}

static void copy(tw_cpu_context *context, unsigned long to, unsigned long from, int bytes, int rank,
                 const tw_cpu_axis *axes) {
    tw_copy_tile(tw_routines_for(launch_of(context)->isa), (char *)to, (const char *)from, bytes, rank, axes);
}

static void multiply(tw_cpu_context *context, const tw_cpu_product *product) {
    tw_program *program = (tw_program *)context;
    bool may_keep = product->is_right_unchanged && !program->launch->kernel->pauses; /* fibers share the workspace */
    tw_multiply(program->launch->isa, program->workspace, product, may_keep ? &program->kept : NULL);
}

static void postpone(tw_cpu_context *context, tw_cpu_product *pending, const tw_cpu_product *product) {
    if (pending->sum && tw_join_products(pending, product))
        return;
    if (pending->sum)
        multiply(context, pending);
    *pending = *product;
}

bool tw_claim_failure(tw_cpu_run *launch) {
    return !atomic_exchange(&launch->has_failed, true) && launch->error;
}

void tw_fail_for_memory(tw_cpu_run *launch, size_t bytes) {
    if (tw_claim_failure(launch))
        tw_set_error(launch->error, TW_ERROR_MEMORY, "out of memory for the %zu bytes that a program needs", bytes);
}

static void fail(tw_cpu_context *context, const char *message, const char *file, int line, int column) {
    tw_cpu_run *launch = launch_of(context);
    if (!tw_claim_failure(launch))
        return;
    tw_set_error(launch->error, TW_ERROR_EXECUTION, "assertion failed in program (%d, %d, %d)%s%s", context->id[0],
                 context->id[1], context->id[2], *message ? ": " : "", message);
    (void)snprintf(launch->error->file, sizeof launch->error->file, "%s", file);
    launch->error->line = line;
    launch->error->column = column;
}

void tw_fail_at(tw_cpu_run *launch, const tw_cpu_site *site, const tw_error *error) {
    if (!tw_claim_failure(launch))
        return;
    *launch->error = *error;
    (void)snprintf(launch->error->file, sizeof launch->error->file, "%s", site->file);
    launch->error->line = site->line;
    launch->error->column = site->column;
}

/* The library stays loaded, since the kernel keeps the address. */
static void *resolve(tw_cpu_context *context, const tw_cpu_site *site, const char *library) {
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL), *function = handle ? dlsym(handle, site->name) : NULL;
    if (!function) {
        const char *reason = dlerror();
        tw_error error;
        tw_set_error(&error, TW_ERROR_ENVIRONMENT, "cannot call %s: %s", site->name, reason ? reason : "it is null");
        tw_fail_at(launch_of(context), site, &error);
    }
    return function;
}

/* The program that this thread is running, which a signal's handler has no other way to find. A thread-local variable
 * would either be allocated there, or take static storage that PyTorch's libraries may have used up. */
static pthread_key_t running_key;
static bool has_key;

__attribute__((constructor)) static void create_key(void) {
    has_key = pthread_key_create(&running_key, NULL) == 0;
}

static tw_program *running_program(void) {
    return has_key ? pthread_getspecific(running_key) : NULL;
}

tw_program *tw_set_running(tw_program *program_or_null) {
    tw_program *last = running_program();
    if (has_key)
        pthread_setspecific(running_key, program_or_null);
    return last;
}

void tw_cpu_abandon_program(const void *address_or_null) {
    tw_program *running = running_program();
    if (running) {
        running->wild_address = address_or_null;
        siglongjmp(*running->escape, 1);
    }
}

static void fail_for_wild_access(const tw_program *program) {
    const int *id = program->context.id;
    char address[32] = "";
    if (program->wild_address)
        (void)snprintf(address, sizeof address, " (%p)", program->wild_address);
    if (tw_claim_failure(program->launch))
        tw_set_error(program->launch->error, TW_ERROR_EXECUTION,
                     "program (%d, %d, %d) of '%s' accessed memory%s that is not there or is read-only, and may have "
                     "overwritten other memory first. To find the line, use `tilewright run --check` or "
                     "TILEWRIGHT_CHECK=1",
                     id[0], id[1], id[2], program->launch->kernel->name, address);
}

void tw_poll(tw_cpu_run *launch) {
    tw_program *program = tw_set_running(NULL);
    if (launch->interrupt && !launch->has_failed && launch->interrupt() && tw_claim_failure(launch))
        tw_set_error(launch->error, TW_ERROR_INTERRUPTED, "interrupted");
    tw_set_running(program);
}

static int poll_launch(tw_cpu_context *context) {
    if (((tw_program *)context)->is_on_caller)
        tw_poll(launch_of(context));
    return atomic_load_explicit(&launch_of(context)->has_failed, memory_order_relaxed);
}

tw_program tw_program_for(tw_cpu_run *launch, int thread, char *scratch, char *workspace) {
    const uint32_t *grid = launch->grid;
    return (tw_program){
        .context = {.scratch = (uintptr_t)scratch,
                    .grid = {(int)grid[0], (int)grid[1], (int)grid[2]},
                    .library = tw_cpu_library,
                    .copy = copy,
                    .multiply = multiply,
                    .postpone = postpone,
                    .print = tw_print_tiles,
                    .fail = fail,
                    .world = launch->ranks ? launch->ranks->table : NULL,
                    .serve = launch->ranks ? launch->ranks->serve : NULL,
                    .resolve = resolve,
                    .poll = poll_launch,
                    .held_end = launch->is_exclusive && launch->threads == 1 && !launch->page_locks ? ULONG_MAX : 0,
                    .hold = launch->page_locks ? tw_hold_pages : NULL,
                    .release = tw_release_pages},
        .is_on_caller = thread == 0,
        .launch = launch,
        .workspace = workspace};
}

__attribute__((noinline)) static void run_programs(tw_program *program, int64_t first, int64_t end) {
    enum { PROGRAMS_BETWEEN_POLLS = 64 };
    tw_cpu_run *launch = program->launch;
    const int *grid = program->context.grid;
    int *id = program->context.id;
    int axes[] = {launch->fastest_axis, (launch->fastest_axis + 1) % 3, (launch->fastest_axis + 2) % 3};
    id[axes[0]] = (int)(first % grid[axes[0]]);
    id[axes[1]] = (int)(first / grid[axes[0]] % grid[axes[1]]);
    id[axes[2]] = (int)(first / grid[axes[0]] / grid[axes[1]]);
    for (; first < end && !atomic_load_explicit(&launch->has_failed, memory_order_relaxed); first++) {
        program->context.bytes_stored = 0;
        launch->kernel->run(&program->context, (const unsigned long *)launch->arguments);
        program->context.bypasses_cache = program->context.bytes_stored >= launch->stream_bytes;
        for (int place = 0; place < 3 && ++id[axes[place]] == grid[axes[place]]; place++)
            id[axes[place]] = 0;
        if (++program->programs_run % PROGRAMS_BETWEEN_POLLS == 0)
            program->context.poll(&program->context);
    }
}

void tw_run_guarded(tw_program *program, void (*work)(tw_program *, int64_t, int64_t), int64_t first, int64_t end) {
    sigjmp_buf escape;
    program->escape = &escape;
    if (sigsetjmp(escape, 0)) {
        fail_for_wild_access(program);
    } else {
        tw_set_running(program);
        work(program, first, end);
    }
    tw_set_running(NULL);
    program->escape = NULL;
}

void tw_run_programs(tw_program *program, int64_t first, int64_t end) {
    tw_run_guarded(program, run_programs, first, end);
}
