/* remarks.c: read the remarks off the lowered IR, so that no pass has to report on itself.
 *
 *     view_load %x[stride=%s] vector=1    gives    this load is not vectorised: its stride, 's', is unknown
 *
 * The final IR does not say which uses of shared memory were conversions, or which barriers insert_barriers added.
 * Those are noted as the passes go by.
 */
#include "gpu/remarks.h"

#include "gpu/early_loads.h"
#include "gpu/hazards.h"
#include "gpu/mma.h"

enum { NOTABLE_BYTES = 1024 }; /* a smaller tile is not worth a remark on how it travels */

typedef struct remarker {
    tw_gpu *gpu;
    tw_remarks remarks;
    TW_LIST(const tw_op *) conversions; /* in loops; after lower_conversions, only those that it replaced */
    int ops_before_pass, first_barrier, last_barrier; /* bounds on ids */
    tw_hazard_analysis hazards;
    const bool *is_addressing;
} remarker;

/* ---- While the passes run. Some may run again, and then only their last run counts. ---- */

static void note_conversions(remarker *self) {
    self->conversions.count = 0;
    TW_WALK (op, self->gpu->function->body)
        if (op->opcode == TW_OP_CONVERT && tw_enclosing_loop(op) &&
            tw_bytes_in_memory(op->results[0]->type) >= NOTABLE_BYTES)
            TW_PUSH(self->gpu->arena, self->conversions, op);
}

static void drop_shuffled_conversions(remarker *self) {
    bool *remains = TW_NEW(self->gpu->arena, bool, self->gpu->function->op_count);
    TW_WALK (op, self->gpu->function->body)
        remains[op->id] = true;
    int kept = 0;
    for (int index = 0; index < self->conversions.count; index++)
        if (!remains[self->conversions.items[index]->id])
            self->conversions.items[kept++] = self->conversions.items[index];
    self->conversions.count = kept;
}

static bool after_pass(void *data, const tw_gpu_pass *pass) {
    remarker *self = data;
    if (pass->run == tw_assign_layouts)
        note_conversions(self);
    if (pass->run == tw_lower_conversions)
        drop_shuffled_conversions(self);
    if (pass->run == tw_insert_barriers) {
        self->first_barrier = self->ops_before_pass;
        self->last_barrier = self->gpu->function->op_count - 1;
    }
    self->ops_before_pass = self->gpu->function->op_count;
    return true;
}

/* ---- Accesses ---- */

static const char *why_narrow(const remarker *self, const tw_op *op, int wanted) {
    tw_function *function = self->gpu->function;
    const tw_facts *facts = self->hazards.facts;
    tw_view view = tw_view_of(op);
    int axis = op->attributes.axis, bytes = tw_element_bytes(view.type);
    bool is_adjacent = tw_is_integer_constant(view.stride[axis], 1)
                           ? tw_constancy_along(facts, view.offsets, axis) >= wanted
                           : tw_is_integer_constant(view.stride[axis], 0) && view.offsets->type.rank &&
                                 facts[view.offsets->id].contiguity[axis] >= wanted;
    if (!is_adjacent)
        return tw_explain_stride(function, op, axis);
    if (tw_constancy_along(facts, view.mask, axis) < wanted)
        return "its mask may differ between neighbouring elements";
    for (int other = 0; other < view.type.rank; other++) {
        if (other == axis || view.type.shape[other] == 1 || facts[view.stride[other]->id].divisor >= wanted)
            continue;
        const char *name = tw_parameter_behind(function, view.stride[other]);
        const char *stride = name ? tw_format(function->arena, "'%s'", name) : "the stride between its rows";
        return tw_format(function->arena, "%s is not known to be a multiple of %d", stride, wanted);
    }
    return tw_format(function->arena, "its address is not known to be a multiple of %d bytes", wanted * bytes);
}

static void remark_on_width(remarker *self, const tw_op *op) {
    tw_type type = op->operands[TW_VIEW_VALUE]->type;
    if (!type.rank || op->attributes.realigns)
        return;
    int bytes = tw_element_bytes(type), vector = op->attributes.vector;
    int64_t for_each_thread = tw_element_count(type) >> tw_threads_at(self->gpu, op).bits;
    int wanted = (int)tw_min(tw_min(TW_VECTOR_BYTES / bytes, for_each_thread), type.shape[op->attributes.axis]);
    if (vector >= wanted)
        return;
    const char *noun = tw_access_noun(op), *cause = why_narrow(self, op, wanted);
    if (vector == 1)
        tw_add_remark(&self->remarks, op->location, "this %s is not vectorised: %s", noun, cause);
    else
        tw_add_remark(&self->remarks, op->location, "this %s moves %d bytes at a time, not %d: %s", noun,
                      vector * bytes, wanted * bytes, cause);
}

static void remark_on_pipelining(remarker *self, const tw_op *load) {
    tw_view view = tw_view_of(load);
    if (tw_bytes_in_memory(view.type) < NOTABLE_BYTES || !tw_is_beside_mma(load) || tw_is_in_producer(load))
        return;
    const tw_origins *origins = self->hazards.origins;
    const char *cause = "";
    if (tw_is_volatile(load))
        cause = ": it is volatile";
    else if (tw_disturbs(origins, tw_enclosing_loop(load), tw_origins_of_view(origins, load)))
        cause = ": a store, an atomic or a wait in the loop may change what it reads";
    else if (load->result_count && self->is_addressing[load->results[0]->id])
        cause = ": an address or a branch depends on it";
    tw_add_remark(&self->remarks, load->location, "this load is in a loop of dots and is not pipelined%s", cause);
}

/* ---- Barriers ---- */

static bool is_direct_access(const tw_op *op) {
    return op->opcode == TW_OP_VIEW_LOAD || op->opcode == TW_OP_VIEW_STORE || op->opcode == TW_OP_VIEW_ATOMIC;
}

/* The last access that may race with `access`: before it, or else on an earlier trip of `loop_or_null`. */
static const tw_op *find_rival(const remarker *self, const tw_op *access, const tw_op *loop_or_null) {
    tw_memory_access own[TW_MOST_ACCESSES], other[TW_MOST_ACCESSES];
    tw_accesses_of(&self->hazards, access, own);
    const tw_region *region = loop_or_null ? loop_or_null->regions[0] : self->gpu->function->body;
    const tw_op *rival = NULL;
    TW_WALK (op, region) {
        if (op == access && !loop_or_null)
            break;
        if (tw_is_view_op(op) && tw_accesses_of(&self->hazards, op, other) && !other->acquires &&
            tw_hazard_between(&self->hazards, other, own, loop_or_null))
            rival = op;
    }
    return rival;
}

static void remark_on_barrier(remarker *self, const tw_op *barrier) {
    const tw_op *access = barrier->next;
    while (access->opcode == TW_OP_FENCE)
        access = access->next;
    if (!is_direct_access(access))
        return;
    if (tw_releases(access)) {
        tw_add_remark(
            &self->remarks, access->location,
            "a barrier was added before this atomic, which releases: if it signals nothing, give it sem=\"relaxed\"");
        return;
    }
    const tw_op *rival = find_rival(self, access, NULL);
    for (const tw_op *loop = tw_enclosing_loop(access); loop && !rival; loop = tw_enclosing_loop(loop))
        rival = find_rival(self, access, loop);
    if (rival)
        tw_add_remark(&self->remarks, access->location,
                      "a barrier was added before this %s: it may overlap the %s on line %d", tw_access_noun(access),
                      tw_access_noun(rival), rival->location.line);
}

/* ---- Dots, and the whole kernel ---- */

static void remark_on_dot(remarker *self, const tw_op *dot) {
    tw_type left = dot->operands[0]->type;
    if (dot->attributes.unit == TW_UNIT_THREAD) {
        bool is_exact = left.scalar == TW_F32 && dot->attributes.precision == TW_PRECISION_IEEE;
        const char *cause = is_exact                ? "its precision is \"ieee\""
                            : left.scalar == TW_I32 ? "its type has none"
                                                    : "its tiles are too small";
        tw_add_remark(&self->remarks, dot->location, "this dot runs on plain multiply-adds, not tensor cores: %s",
                      cause);
    }
    tw_threads threads = tw_threads_at(self->gpu, dot);
    tw_layout sums = tw_layout_of(dot->results[0]);
    int copies = 1 << __builtin_popcount(tw_copy_bits(&sums, threads.bits) >> threads.lane_bits);
    if (copies > 1)
        tw_add_remark(&self->remarks, dot->location,
                      "this dot is computed %d times over: it is not split among all %d warps", copies,
                      self->gpu->function->warps);
}

static void remark_on_kernel(remarker *self) {
    const tw_gpu *gpu = self->gpu;
    int warps = gpu->function->warps, asked = gpu->options->warps;
    if (warps != asked)
        tw_add_remark(&self->remarks, TW_NOWHERE,
                      "num_warps is %d, not the %d asked for, to suit the size of its tiles", warps, asked);
    if (gpu->stages < gpu->options->stages)
        tw_add_remark(&self->remarks, TW_NOWHERE, "num_stages is %d, not the %d asked for, to fit in shared memory",
                      gpu->stages, gpu->options->stages);
}

tw_remarks tw_gpu_lower_with_remarks(tw_gpu *gpu) {
    remarker self = {.gpu = gpu, .remarks.function = gpu->function};
    tw_gpu_lower(gpu, after_pass, &self);
    self.hazards = tw_start_hazard_analysis(gpu);
    self.is_addressing = tw_find_addressing(gpu->function);
    remark_on_kernel(&self);
    TW_WALK (op, gpu->function->body) {
        if (op->opcode == TW_OP_VIEW_LOAD || op->opcode == TW_OP_VIEW_STORE || op->opcode == TW_OP_ASYNC_COPY)
            remark_on_width(&self, op);
        if (op->opcode == TW_OP_VIEW_LOAD)
            remark_on_pipelining(&self, op);
        if (op->opcode == TW_OP_BARRIER && op->id >= self.first_barrier && op->id <= self.last_barrier)
            remark_on_barrier(&self, op);
        if (tw_is_mma(op))
            remark_on_dot(&self, op);
    }
    for (int index = 0; index < self.conversions.count; index++) {
        const tw_op *op = self.conversions.items[index];
        tw_add_remark(&self.remarks, op->location, "a tile of %s changes layout through shared memory, inside a loop",
                      tw_type_name(gpu->arena, op->results[0]->type));
    }
    return self.remarks;
}
