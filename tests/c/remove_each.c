/* remove_each.c: tests the final check by giving it every kernel that lacks just one piece of its synchronisation.
 *
 *     remove_each ARCHITECTURE FILE...
 *
 * Each file is a kernel's IR, whose first line is a comment such as `; {"warps": 4, "stages": 3}`. The kernel is
 * lowered. Then each barrier, fence and wait that the passes inserted is removed in turn, and each mma_wait is also
 * made to leave one more dot running. Either tw_check_order must refuse the result, or redundancy.h must show the op to
 * be needless. Both at once is a failure too, which keeps those rules from excusing too much.
 */
#include <stdlib.h>

#include "check.h"
#include "cuda/cuda.h"
#include "gpu/queries.h"
#include "passes/passes.h"
#include "redundancy.h"
#include "runtime/cuda/driver.h"
#include "runtime/files.h"

/* Barriers are in the order of tw_among, and fences in that of tw_fence. */
typedef enum kind {
    ROLE_BARRIER,
    WARP_BARRIER,
    BLOCK_BARRIER,
    MEMORY_FENCE,
    SHARED_PROXY_FENCE,
    PROXY_FENCE,
    MMA_WAIT,
    LOOSER_MMA_WAIT,
    STAGE_WAIT,
    STAGE_COMMIT,
    STAGE_RELEASE,
    CLUSTER_MEET,
    STORE_WAIT,
    KIND_COUNT
} kind;

static const char *const kind_names[KIND_COUNT] = {"barrier",
                                                   "barrier among=warp",
                                                   "barrier among=block",
                                                   "fence",
                                                   "fence fence=async_shared",
                                                   "fence fence=async",
                                                   "mma_wait",
                                                   "mma_wait, pending + 1",
                                                   "stage_wait",
                                                   "stage_commit",
                                                   "stage_release",
                                                   "cluster_meet",
                                                   "store_wait"};

typedef struct tally {
    int caught, redundant, missed;
} tally;

typedef struct trial {
    const char *path;
    tw_function *function;
    tw_gpu_options options;
    tw_gpu gpu;
    TW_LIST(tw_location) own_barriers; /* those that the kernel's author wrote */
    tally *tallies;                    /* by kind */
} trial;

/* KIND_COUNT unless a pass put the op there to synchronise. */
static kind kind_of(const trial *t, const tw_op *op) {
    switch (op->opcode) {
    case TW_OP_BARRIER:
        for (int index = 0; index < t->own_barriers.count && op->attributes.among == TW_AMONG_ROLE; index++)
            if (t->own_barriers.items[index].line == op->location.line &&
                t->own_barriers.items[index].column == op->location.column)
                return KIND_COUNT;
        return (kind)(ROLE_BARRIER + op->attributes.among);
    case TW_OP_FENCE: return (kind)(MEMORY_FENCE + op->attributes.fence);
    case TW_OP_MMA_WAIT: return MMA_WAIT;
    case TW_OP_STAGE_WAIT: return STAGE_WAIT;
    case TW_OP_STAGE_COMMIT: return STAGE_COMMIT;
    case TW_OP_STAGE_RELEASE: return STAGE_RELEASE;
    case TW_OP_CLUSTER_MEET: return CLUSTER_MEET;
    case TW_OP_STORE_WAIT: return STORE_WAIT;
    default: return KIND_COUNT;
    }
}

static void check_order(void *gpu) {
    tw_check_order(gpu);
}

/* `number` counts the kernel's ops of this kind from 1, so that the op can be found in `twc --emit gpu`. */
static void judge(trial *t, const tw_op *op, kind what, int number, bool is_needless) {
    tw_error error = {0};
    bool is_caught = !tw_protect(t->function->arena, &error, check_order, &t->gpu);
    const char *fault = is_caught && error.status != TW_ERROR_INTERNAL ? "the check could not run"
                        : is_caught && is_needless   ? "the check demands an op that the rules call redundant"
                        : !is_caught && !is_needless ? "the check does not miss an op that may be needed"
                                                     : NULL;
    check_at(t->path, op->location.line, !fault, "%s: `%s` number %d. %s", fault ? fault : "", kind_names[what], number,
             error.message);
    t->tallies[what].caught += is_caught;
    t->tallies[what].redundant += !is_caught && is_needless;
    t->tallies[what].missed += !is_caught && !is_needless;
}

static void try_kernel(void *data) {
    trial *t = data;
    tw_function *function = t->function;
    tw_optimise(function);
    TW_WALK (op, function->body)
        if (op->opcode == TW_OP_BARRIER)
            TW_PUSH(function->arena, t->own_barriers, op->location);
    t->gpu = tw_cuda_start(function, &t->options);
    tw_gpu_lower(&t->gpu, NULL, NULL);
    int counts[KIND_COUNT] = {0};
    TW_WALK (op, function->body) {
        kind what = kind_of(t, op);
        if (what == KIND_COUNT)
            continue;
        tw_op *next = op->next;
        tw_remove(op);
        bool is_needless = is_redundant(function, op, next);
        judge(t, op, what, ++counts[what], is_needless);
        tw_insert(next->parent, next, op);
        if (what == MMA_WAIT) {
            op->attributes.pending++;
            judge(t, op, LOOSER_MMA_WAIT, counts[what], is_needless);
            op->attributes.pending--;
        }
    }
    /* Had an op not been put back as it was, every later removal would have seemed to be caught. */
    tw_check_order(&t->gpu);
}

/* 0 if the first line does not give it. */
static int setting(const char *text, const char *name) {
    const char *found = memmem(text, strcspn(text, "\n"), name, strlen(name));
    return found ? (int)tw_max(strtol(found + strlen(name), NULL, 10), 0) : 0;
}

static void try_file(const char *path, int architecture, tally *tallies) {
    tw_bytes text = {0};
    if (!CHECK_THAT(tw_read_file(path, &text), "cannot read %s", path) || !text.data)
        return;
    trial t = {.path = path,
               .options = {.architecture = architecture,
                           .shared_limit = tw_shared_limit_of(architecture),
                           .warps = setting(text.data, "\"warps\":"),
                           .stages = setting(text.data, "\"stages\":")},
               .tallies = tallies};
    if (!check_at(path, 1, t.options.warps && t.options.stages, "the first line must give the warps and stages")) {
        free(text.data);
        return;
    }
    tw_error error = {0};
    t.function = tw_function_parse(text.data, text.size, path, &error);
    bool has_run = t.function && tw_protect(t.function->arena, &error, try_kernel, &t);
    check_at(path, error.line, has_run, "%s", error.message);
    tw_function_destroy(t.function);
    free(text.data);
}

int main(int count, char **words) {
    if (count < 3) {
        fputs("usage: remove_each ARCHITECTURE FILE...\n", stderr);
        return 2;
    }
    tally tallies[KIND_COUNT] = {0};
    for (int index = 2; index < count; index++)
        try_file(words[index], (int)strtol(words[1], NULL, 10), tallies);
    int caught = 0;
    printf("%-26s %9s %9s %9s\n", "", "caught", "redundant", "missed");
    for (int what = 0; what < KIND_COUNT; what++) {
        printf("%-26s %9d %9d %9d\n", kind_names[what], tallies[what].caught, tallies[what].redundant,
               tallies[what].missed);
        caught += tallies[what].caught;
    }
    CHECK_THAT(caught > 0, "no removal was caught");
    return failures != 0;
}
