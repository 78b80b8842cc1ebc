/* test_cpu_device.c: the CPU device without the compiler: copies, cgroup quotas, and hand-written kernels on the pool.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"
#include "runtime/cpu/device.h"
#include "runtime/cpu/launch.h"
#include "runtime/cpu/machine.h"
#include "runtime/cpu/routines.h"

static void check_transposing_copy(tw_isa isa, int bytes, long rows, long columns) {
    size_t size = (size_t)(2 * rows * columns * bytes);
    char *from = malloc(size), *to = calloc(1, size), *expected = calloc(1, size);
    for (size_t index = 0; index < size; index++)
        from[index] = (char)(1 + index % 251);
    /* [row, plane, column] to [column, plane, row], less the first row and the last column. */
    const tw_cpu_axis axes[] = {{1, rows, 1, 2 * columns}, {0, 2, rows, columns}, {0, columns - 1, 2 * rows, 1}};
    for (long row = 1; row < rows; row++)
        for (long plane = 0; plane < 2; plane++)
            for (long column = 0; column < columns - 1; column++)
                memcpy(expected + (row + (plane + 2 * column) * rows) * bytes,
                       from + ((2 * row + plane) * columns + column) * bytes, (size_t)bytes);
    tw_copy_tile(tw_routines_for(isa), to, from, bytes, 3, axes);
    CHECK_THAT(!memcmp(to, expected, size), "%s: wrong %ldx%ld copy of %d bytes", tw_isa_name(isa), rows, columns,
               bytes);
    free(from);
    free(to);
    free(expected);
}

static void check_copies(void) {
    static const long extents[] = {1, 2, 3, 6, 17, 33, 45};
    for (tw_isa isa = 0; isa <= TW_ISA_AVX512; isa++)
        for (int bytes = 1; bytes <= 8 && tw_machine_runs(isa); bytes *= 2)
            for (int pair = 0; pair < TW_COUNT(extents) * TW_COUNT(extents); pair++)
                check_transposing_copy(isa, bytes, extents[pair / TW_COUNT(extents)],
                                       extents[pair % TW_COUNT(extents)]);
}

static void write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    CHECK(file && fputs(text, file) >= 0);
    CHECK(file && !fclose(file));
}

static void check_cgroups(void) {
    static const char *const made[] = {
        "self", "a/b/cpu.max", "a/cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us", "a/b", "a", "cpu"};
    char root[] = "/tmp/tilewright-cgroups-XXXXXX";
    if (!CHECK(mkdtemp(root) && !chdir(root) && !mkdir("a", 0700) && !mkdir("a/b", 0700) && !mkdir("cpu", 0700)))
        return;
    CHECK(tw_cgroup_threads("self", root) == TW_MAX_THREADS);
    write_file("self", "0::/a/b\n");
    write_file("a/b/cpu.max", "max 100000\n");
    CHECK(tw_cgroup_threads("self", root) == TW_MAX_THREADS);
    write_file("a/cpu.max", "250000 100000\n");
    CHECK(tw_cgroup_threads("self", root) == 3);
    /* Version 1, in a container that sees its own group as the root. */
    write_file("self", "5:memory:/a\n4:cpu:/docker/1234\n");
    write_file("cpu/cpu.cfs_period_us", "100000\n");
    write_file("cpu/cpu.cfs_quota_us", "-1\n");
    CHECK(tw_cgroup_threads("self", root) == TW_MAX_THREADS);
    write_file("cpu/cpu.cfs_quota_us", "50000\n");
    CHECK(tw_cgroup_threads("self", root) == 1);
    for (int index = 0; index < TW_COUNT(made); index++)
        CHECK(!remove(made[index]));
    CHECK(!chdir("/") && !remove(root));
}

/* Counts its visit, by way of its scratch. */
static void visit(tw_cpu_context *context, const unsigned long *arguments) {
    volatile int *scratch = (int *)context->scratch;
    *scratch = context->id[0] + context->grid[0] * (context->id[1] + context->grid[1] * context->id[2]);
    ((int *)arguments[0])[*scratch]++;
}

/* Returns how many programs did not run once in every launch. */
static void *launch_often(void *device) {
    enum { LAUNCHES = 200, PROGRAMS = 7 * 3 * 5 };
    static const tw_cpu_kernel kernel = {.run = visit, .scratch_bytes = 64, .cycles = 100000};
    int visits[PROGRAMS] = {0};
    uintptr_t wrong = 0;
    tw_error error;
    for (int round = 0; round < LAUNCHES; round++)
        wrong +=
            !tw_cpu_launch(device, &kernel, (uint64_t[]){(uintptr_t)visits}, (uint32_t[]){7, 3, 5}, round % 5, &error);
    for (int program = 0; program < PROGRAMS; program++)
        wrong += visits[program] != LAUNCHES;
    return (void *)wrong;
}

static void check_concurrent_launches(void) {
    tw_error error;
    tw_cpu_device *device = tw_cpu_device_create(NULL, 4, &error);
    pthread_t threads[3];
    for (int index = 0; index < TW_COUNT(threads); index++)
        CHECK(!pthread_create(&threads[index], NULL, launch_often, device));
    for (int index = 0; index < TW_COUNT(threads); index++) {
        void *wrong = NULL;
        CHECK(!pthread_join(threads[index], &wrong) && !wrong);
    }
    const tw_cpu_kernel greedy = {.run = visit, .scratch_bytes = 1L << 60};
    CHECK(!tw_cpu_launch(device, &greedy, NULL, (uint32_t[]){1, 1, 1}, 0, &error) && error.status == TW_ERROR_MEMORY);
    CHECK(tw_cpu_launch(device, &greedy, NULL, (uint32_t[]){5, 0, 1}, 0, &error));
    tw_cpu_device_destroy(device);
    CHECK(!tw_cpu_device_create("sse9", 0, &error));
    CHECK_CONTAINS(error.message, "unknown instruction set 'sse9'");
}

enum { PAGE = 4096 };

/* Holds one word of `page`, and checks that just the pages from `first` to `last` are then locked. */
static void check_hold(tw_program *program, unsigned long page, unsigned long first, unsigned long last) {
    tw_hold_pages(&program->context, page * PAGE + 8, page * PAGE + 12);
    CHECK(program->context.held_begin == first * PAGE && program->context.held_end == (last + 1) * PAGE);
    for (unsigned long each = first; each < first + TW_PAGE_LOCKS; each++)
        CHECK(program->launch->page_locks[each % TW_PAGE_LOCKS].is_held == (each <= last));
}

static void check_page_locks(void) {
    tw_page_lock locks[TW_PAGE_LOCKS] = {0};
    tw_cpu_kernel kernel = {.atomics = TW_CPU_SCATTERED_ATOMICS};
    tw_cpu_run launch = {.kernel = &kernel, .page_locks = locks};
    tw_program program = {.launch = &launch};
    unsigned long page = 9ul * TW_PAGE_LOCKS - 2; /* so that its neighbours' locks wrap round */
    check_hold(&program, page, page, page);
    check_hold(&program, page + 5, page, page + 5);
    check_hold(&program, page - 3, page - 3, page + 5);
    check_hold(&program, page + 40, page + 40, page + 40);
    kernel.atomics = TW_CPU_ROW_ATOMICS;
    check_hold(&program, page + 41, page + 41, page + 41);
    tw_release_pages(&program.context, 1);
    for (int index = 0; index < TW_PAGE_LOCKS; index++)
        CHECK(!locks[index].is_held);

    /* A thread that has mostly waited leaves a scatter to the others, but not once its waits are past. */
    program.waits = ~0u;
    CHECK(!tw_is_crowded(&program));
    kernel.atomics = TW_CPU_SCATTERED_ATOMICS;
    CHECK(tw_is_crowded(&program));
    for (int op = 0; op < 8; op++)
        tw_release_pages(&program.context, 1);
    CHECK(!tw_is_crowded(&program));
}

/* Stands for a scatter of 64 elements that lie the first argument apart, and counts the programs with page locks. */
static void scatter(tw_cpu_context *context, const unsigned long *arguments) {
    if (!context->hold)
        return;
    for (unsigned long index = 0, at = 1ul << 30; index < 64; index++, at += arguments[0])
        if (at < context->held_begin || at >= context->held_end)
            context->hold(context, at, at + 4);
    context->release(context, 64);
    ++*(atomic_int *)arguments[1];
}

static void check_choice_of_page_locks(void) {
    tw_error error;
    tw_cpu_device *device = tw_cpu_device_create(NULL, 2, &error);
    const tw_cpu_kernel kernel = {.run = scatter, .cycles = 100000, .atomics = TW_CPU_SCATTERED_ATOMICS};
    for (int is_far = 0; is_far < 2; is_far++) {
        atomic_int count = 0;
        const uint64_t arguments[] = {is_far ? 100 * PAGE : 100, (uintptr_t)&count};
        CHECK(tw_cpu_launch(device, &kernel, arguments, (uint32_t[]){50, 1, 1}, 0, &error));
        CHECK(count == (is_far ? 1 : 50));
    }
    tw_cpu_device_destroy(device);
}

int main(void) {
    check_page_locks();
    check_choice_of_page_locks();
    check_copies();
    check_cgroups();
    check_concurrent_launches();
    return failures != 0;
}
