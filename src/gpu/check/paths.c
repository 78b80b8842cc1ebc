/* paths.c: the search along a kernel's paths, and the pass that starts it from every op. */
#include "gpu/check/check.h"

typedef struct tw_visit {
    tw_path path;
    int search;
    struct tw_visit *older;
} tw_visit;

void tw_prove(const tw_checker *self, const tw_path *path, bool holds, const char *what) {
    if (!holds)
        tw_fail(self->gpu->arena, TW_ERROR_INTERNAL, path->at->location, "%s: %s after the %s of line %d", what,
                tw_op_table[path->at->opcode].name, tw_op_table[self->start->opcode].name, self->start->location.line);
}

/* Paths part and meet only at the starts of regions and after control ops, so only those are remembered. */
static void branch_to(tw_checker *self, tw_path path, const tw_op *op) {
    path.at = op;
    for (const tw_visit *visit = self->visits[op->id]; visit && visit->search == self->search; visit = visit->older)
        if (visit->path.state == path.state && visit->path.loop == path.loop && visit->path.value == path.value)
            return;
    tw_visit *visit = TW_NEW(self->gpu->arena, tw_visit, 1);
    *visit = (tw_visit){path, self->search, self->visits[op->id]};
    self->visits[op->id] = visit;
    TW_PUSH(self->gpu->arena, self->waiting, path);
}

static void leave_region(tw_checker *self, tw_path path) {
    const tw_op *yield = path.at, *owner = yield->parent->owner;
    if (tw_is_exit(yield))
        return;
    tw_path again = path;
    if (path.value && tw_value_is_inside(path.value, owner)) {
        int index = 0;
        while (index < owner->result_count && yield->operands[index] != path.value)
            index++;
        bool is_carried = index < owner->result_count;
        again.value = is_carried && tw_is_loop(owner) ? tw_carried_by(owner, index).argument : NULL;
        path.value = is_carried ? owner->results[index] : NULL;
    }
    if (tw_is_loop(owner) && tw_constant_trips(owner) != 1 && owner->attributes.trips != TW_TRIPS_THREADS) {
        if (tw_op_is_inside(self->start, owner) && !(path.loop && tw_op_is_inside(owner, path.loop)))
            again.loop = owner;
        branch_to(self, again, owner->regions[0]->first);
    }
    branch_to(self, path, owner->next);
}

static void enter_regions(tw_checker *self, tw_path path) {
    const tw_op *op = path.at;
    tw_path inside = path;
    for (int index = 0; index < op->result_count && tw_is_loop(op); index++) {
        tw_carried carried = tw_carried_by(op, index);
        if (*carried.initial == inside.value) {
            inside.value = carried.argument;
            path.value = carried.result;
        }
    }
    for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
        branch_to(self, inside, op->regions[side]->first);
    if (op->opcode == TW_OP_FOR && tw_constant_trips(op) <= 0)
        branch_to(self, path, op->next);
}

void tw_follow_paths(tw_checker *self, const tw_op *start, const tw_value *value_or_null, bool sees_pure_ops,
                     tw_path_visitor *visitor) {
    self->start = start;
    self->search++;
    TW_PUSH(self->gpu->arena, self->waiting, (tw_path){.at = start->next, .value = value_or_null});
    while (self->waiting.count) {
        for (tw_path path = self->waiting.items[--self->waiting.count];; path.at = path.at->next) {
            path.at = sees_pure_ops ? path.at : self->next_event[path.at->id];
            if (!visitor(self, &path))
                break;
            if (path.at->opcode == TW_OP_YIELD || tw_is_control(path.at)) {
                (path.at->opcode == TW_OP_YIELD ? leave_region : enter_regions)(self, path);
                break;
            }
        }
    }
}

static void find_events(const tw_checker *self, const tw_region *region) {
    const tw_op *next = NULL;
    TW_EACH_OP_BACKWARD (op, region) {
        next = self->next_event[op->id] = tw_op_has(op, TW_OP_IS_PURE) ? next : op;
        for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
            find_events(self, op->regions[side]);
    }
}

void tw_check_order(tw_gpu *gpu) {
    tw_function *function = gpu->function;
    tw_checker self = {.gpu = gpu,
                       .facts = tw_analyse_facts(function),
                       .origins = tw_analyse_origins(function),
                       .next_event = TW_NEW(gpu->arena, const tw_op *, function->op_count),
                       .visits = TW_NEW(gpu->arena, tw_visit *, function->op_count)};
    find_events(&self, function->body);
    TW_WALK (op, function->body) {
        self.has_warpgroup_dots |= op->opcode == TW_OP_MMA_ASYNC;
        self.has_tma_stores |= op->opcode == TW_OP_TMA_STORE;
    }
    TW_WALK (op, function->body) {
        tw_check_shared(&self, op);
        tw_check_running_mma(&self, op);
        tw_check_tma_stores(&self, op);
        tw_check_stages(&self, op);
    }
    tw_check_global(&self);
    tw_check_roles(&self);
}
