/* target.c: a variant on CUDA is PTX, loaded into each context that launches it.
 *
 * A launch neither allocates nor waits, and passes everything by value, so a CUDA graph can capture it.
 */
#include "runtime/cuda/variant.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/remarks.h"
#include "runtime/ranks.h"

enum { THREAD_LIMIT = 0, LOCAL_BYTES = 3, REGISTERS = 4, DYNAMIC_SHARED_LIMIT = 8 }; /* attributes of a function */
enum { CAPTURE_RELAXED = 2, MAX_OUTER_EXTENT = 65535 };
enum { UNEVEN_WAVES = 4 }; /* of blocks, enough for the device to balance programs that may skip their work */

static tw_gpu_options options_of(const tw_kernel *kernel) {
    return (tw_gpu_options){.architecture = kernel->options.architecture,
                            .shared_limit = kernel->shared_limit,
                            .warps = kernel->options.warps,
                            .stages = kernel->options.stages,
                            .register_limit = kernel->options.register_limit,
                            .separate_multiply_add = kernel->options.separate_multiply_add,
                            .is_plain = kernel->options.is_plain,
                            .with_lines = kernel->with_lines};
}

static void lower(tw_variant *variant, tw_function *function) {
    tw_gpu_options options = options_of(variant->kernel);
    tw_gpu gpu = tw_cuda_start(function, &options);
    tw_gpu_lower(&gpu, NULL, NULL);
}

static tw_remarks remark(tw_variant *variant, tw_function *function) {
    tw_gpu_options options = options_of(variant->kernel);
    tw_gpu gpu = tw_cuda_start(function, &options);
    return tw_gpu_lower_with_remarks(&gpu);
}

static const char *generate(tw_variant *variant, tw_function *function) {
    tw_cuda_variant *self = (tw_cuda_variant *)variant;
    tw_gpu_options options = options_of(variant->kernel);
    tw_gpu gpu = tw_cuda_start(function, &options);
    tw_gpu_lower(&gpu, NULL, NULL);
    tw_cuda_output output = tw_cuda_emit(&gpu);

    size_t size = sizeof(tw_cuda_notes) + strlen(output.entry) + 1;
    tw_cuda_notes *notes = tw_allocate(function->arena, 1, size);
    notes->launch = output.launch;
    memcpy(notes->entry, output.entry, strlen(output.entry) + 1);
    /* Notes that came from the cache stay, since a launch may be reading them. */
    if ((!variant->notes.data && !tw_copy_bytes(&variant->notes, notes, size, NULL)) ||
        (output.library_source && !self->library_source.data &&
         !tw_copy_bytes(&self->library_source, output.library_source, strlen(output.library_source), NULL)))
        tw_fail(function->arena, TW_ERROR_MEMORY, TW_NOWHERE, "out of memory");
    return output.ptx;
}

/* ---- Loading ---- */

static const tw_module *find_module(tw_driver *driver, const tw_digest *key, uint64_t context) {
    pthread_mutex_lock(&driver->lock);
    const tw_module *module = driver->modules;
    while (module && (module->context_identity != context || memcmp(&module->key, key, sizeof *key) != 0))
        module = module->next;
    pthread_mutex_unlock(&driver->lock);
    return module;
}

static bool prepare_function(const tw_variant *variant, const tw_device *device, tw_module *module, tw_error *error) {
    const tw_driver *driver = variant->kernel->context->driver;
    const tw_cuda_notes *notes = tw_notes_of(variant);
    int threads = notes->launch.threads, shared_bytes = notes->launch.shared_bytes, blocks = 0;
    if (shared_bytes > device->info.shared_limit)
        return tw_set_error(error, TW_ERROR_RESOURCES, "the kernel needs %d bytes of shared memory and the limit is %d",
                            shared_bytes, device->info.shared_limit);
    int result = driver->get_function(&module->function, module->module, notes->entry);
    if (result == 0)
        result = driver->get_function_attribute(&module->registers, REGISTERS, module->function);
    if (result == 0)
        result = driver->get_function_attribute(&module->local_bytes, LOCAL_BYTES, module->function);
    if (result == 0)
        result = driver->get_function_attribute(&module->thread_limit, THREAD_LIMIT, module->function);
    if (result == 0 && threads > module->thread_limit)
        return tw_set_error(error, TW_ERROR_RESOURCES, "the kernel needs %d threads and its use of registers allows %d",
                            threads, module->thread_limit);
    threads *= (int)tw_max(notes->launch.most_packed, 1);
    shared_bytes *= (int)tw_max(notes->launch.most_packed, 1);
    if (result == 0 && shared_bytes > 0)
        result = driver->set_function_attribute(module->function, DYNAMIC_SHARED_LIMIT, shared_bytes);
    if (result == 0 && (tw_takes_grid(&notes->launch) || notes->launch.takes_world))
        result = driver->count_resident_blocks(&blocks, module->function, threads, (size_t)shared_bytes);
    if (result == 0 && variant->kernel->options.checking)
        result = driver->allocate(&module->fault_record, sizeof(tw_fault));
    module->resident_blocks = (int)tw_max((int64_t)blocks * device->info.multiprocessors, 1);
    return tw_driver_check(driver, result, "load the kernel", error);
}

static bool find_anchor(tw_driver *driver, uint64_t context, tw_module *module, tw_error *error) {
    pthread_mutex_lock(&driver->lock);
    for (const tw_module *other = driver->modules; other && !module->anchor; other = other->next)
        module->anchor = other->context_identity == context ? other->anchor : 0;
    pthread_mutex_unlock(&driver->lock);
    module->owns_anchor = !module->anchor;
    return !module->owns_anchor ||
           tw_driver_check(driver, driver->allocate(&module->anchor, TW_ANCHOR_BYTES), "prepare for TMA", error);
}

static const tw_module *add_module(const tw_variant *variant, int device, uint64_t context, tw_error *error) {
    tw_driver *driver = variant->kernel->context->driver;
    tw_module *module = calloc(1, sizeof *module);
    if (!module) {
        tw_out_of_memory(error);
        return NULL;
    }
    /* Loading is no part of any stream's work, so it is safe while a graph is being captured. */
    int mode = CAPTURE_RELAXED;
    bool is_relaxed = driver->exchange_capture_mode(&mode) == 0;
    bool is_loaded = tw_load_image(variant, &module->module, error);
    bool is_ready = is_loaded && prepare_function(variant, &driver->devices[device], module, error);
    if (is_ready && tw_notes_of(variant)->launch.tensor_map_count)
        is_ready = find_anchor(driver, context, module, error);
    if (is_loaded && !is_ready)
        driver->unload_module(module->module);
    if (is_relaxed)
        driver->exchange_capture_mode(&mode);
    if (!is_ready) {
        free(module);
        return NULL;
    }
    pthread_mutex_init(&module->fault_lock, NULL);
    module->key = variant->key;
    module->context_identity = context;
    driver->get_context(&module->context);
    pthread_mutex_lock(&driver->lock);
    module->next = driver->modules;
    driver->modules = module;
    pthread_mutex_unlock(&driver->lock);
    return module;
}

static bool load(tw_variant *variant, const char *dumped_or_null, tw_error *error) {
    (void)dumped_or_null;
    tw_cuda_variant *self = (tw_cuda_variant *)variant;
    int device = tw_cuda_current_device(variant->kernel->context, error);
    if (device < 0)
        return false;
    int map_count = tw_notes_of(variant)->launch.tensor_map_count;
    if (map_count && !self->maps)
        self->maps = tw_map_cache_create(map_count);
    if (map_count && !self->maps)
        return tw_out_of_memory(error);
    tw_driver *driver = variant->kernel->context->driver;
    uint64_t context = tw_context_identity(driver);
    const tw_module *module = find_module(driver, &variant->key, context);
    module = module ? module : add_module(variant, device, context, error);
    if (module)
        self->module = module;
    return module != NULL;
}

static const tw_module *current_module(tw_cuda_variant *self, tw_error *error) {
    const tw_module *module = self->module;
    tw_context *context = self->base.kernel->context;
    if (module && tw_context_identity(context->driver) == module->context_identity)
        return module;
    if (!tw_variant_load(&self->base, error))
        return NULL;
    return find_module(context->driver, &self->base.key, tw_context_identity(context->driver));
}

/* ---- Launching ---- */

/* Programs that both wait and signal may be waiting for one another, and a GPU never sets one aside for another. */
static uint64_t enter_world(const tw_kernel *kernel, const tw_module *module, const int64_t *grid, tw_error *error) {
    int64_t programs = grid[0] * grid[1] * grid[2];
    if (kernel->rank_needs & TW_WAITS && kernel->rank_needs & TW_SIGNALS && programs > module->resident_blocks) {
        tw_set_error(error, TW_ERROR_RESOURCES,
                     "the grid has %" PRId64
                     " programs, and the GPU can run %d of them at once. Those of '%s' may wait "
                     "for one another, so all must fit: launch fewer, and let each loop over the work",
                     programs, module->resident_blocks, kernel->function->name);
        return 0;
    }
    tw_world *world = tw_find_world(kernel->context, kernel->rank_needs, kernel->function->name, error);
    return world ? kernel->context->rank_hooks->gpu_table(world, error) : 0;
}

typedef struct blocks {
    unsigned x, y, z;
    unsigned across, down; /* the programs that share each */
} blocks;

static blocks blocks_for(const tw_cuda_launch *plan, const int64_t grid[3], int64_t resident, bool is_cooperative) {
    if (plan->is_persistent) {
        int64_t programs = grid[0] * grid[1] * grid[2], count = tw_min(programs, resident);
        /* A cooperative launch keeps all of its programs, so that the driver refuses too many. */
        if (is_cooperative || plan->is_uneven) {
            int64_t each = is_cooperative ? 1 : tw_max(programs / (UNEVEN_WAVES * resident), 1);
            count = (programs + each - 1) / each;
        }
        return (blocks){(unsigned)tw_round_up(count, plan->is_paired ? 2 : 1), 1, 1, 1, 1};
    }
    blocks shape = {(unsigned)grid[0], (unsigned)grid[1], (unsigned)grid[2], 1, 1};
    /* Programs share blocks as far as that leaves enough blocks to fill the device. */
    while ((int)(shape.across * shape.down) < plan->most_packed && (shape.x > 1 || shape.y > 1) &&
           (int64_t)shape.x * shape.y * shape.z >= 2 * resident) {
        bool packs_x = shape.x > 1 && (shape.x % 2 == 0 || shape.x >= shape.y);
        unsigned *extent = packs_x ? &shape.x : &shape.y;
        *extent = (*extent + 1) / 2;
        *(packs_x ? &shape.across : &shape.down) *= 2;
    }
    return shape;
}

static bool launch(tw_variant *variant, const tw_argument *arguments, const tw_launch *request, tw_error *error) {
    tw_cuda_variant *self = (tw_cuda_variant *)variant;
    const tw_kernel *kernel = variant->kernel;
    const int64_t *grid = request->grid;
    if (grid[1] > MAX_OUTER_EXTENT || grid[2] > MAX_OUTER_EXTENT)
        return tw_set_error(error, TW_ERROR_ARGUMENT,
                            "the grid of '%s' is (%" PRId64 ", %" PRId64 ", %" PRId64
                            "), but CUDA limits axes 1 and 2 to %d",
                            kernel->function->name, grid[0], grid[1], grid[2], MAX_OUTER_EXTENT);
    const tw_module *module = current_module(self, error);
    if (!module)
        return false;
    const tw_cuda_launch *plan = &tw_notes_of(variant)->launch;
    if (plan->is_persistent && grid[0] * grid[1] * grid[2] > INT32_MAX)
        return tw_set_error(error, TW_ERROR_ARGUMENT, "'%s' has a loop of dots, and so at most %d programs in all",
                            kernel->function->name, INT32_MAX);

    void *parameters[TW_MAX_PARAMETERS + 5 + TW_MAX_TENSOR_MAPS];
    int count = 0;
    for (; count < kernel->word_count; count++)
        parameters[count] = (void *)&arguments[count];
    uint64_t table = plan->takes_world ? enter_world(kernel, module, grid, error) : 0;
    if (plan->takes_world && !table)
        return false;
    if (table)
        parameters[count++] = &table;
    uint32_t extents[3] = {(uint32_t)grid[0], (uint32_t)grid[1], (uint32_t)grid[2]};
    for (int axis = 0; axis < 3 && tw_takes_grid(plan); axis++)
        parameters[count++] = &extents[axis];
    tw_encoded_map maps[TW_MAX_TENSOR_MAPS];
    if (plan->tensor_map_count && !tw_encode_maps(self, module->anchor, arguments, maps, error))
        return false;
    if (plan->tensor_map_count)
        parameters[count++] = (void *)&module->anchor;
    for (int i = 0; i < plan->tensor_map_count; i++)
        parameters[count++] = &maps[i];

    const tw_driver *driver = kernel->context->driver;
    blocks shape = blocks_for(plan, grid, module->resident_blocks, kernel->options.is_cooperative);
    unsigned threads = (unsigned)plan->threads, shared = (unsigned)plan->shared_bytes * shape.across * shape.down;
    int result = kernel->options.is_cooperative
                     ? driver->launch_cooperative(module->function, shape.x, shape.y, shape.z, threads, shape.across,
                                                  shape.down, shared, request->stream, parameters)
                     : driver->launch(module->function, shape.x, shape.y, shape.z, threads, shape.across, shape.down,
                                      shared, request->stream, parameters, NULL);
    return tw_driver_check(driver, result, "launch the kernel", error);
}

/* A launch that is being captured cannot be waited for. It gets no record, and so traps at a fault. */
static bool watch(tw_variant *variant, tw_argument *words, const tw_launch *request, tw_fault *fault, tw_error *error) {
    tw_module *module = (tw_module *)current_module((tw_cuda_variant *)variant, error);
    if (!module)
        return false;
    const tw_driver *driver = variant->kernel->context->driver;
    int is_captured = 0;
    driver->get_capture_status(request->stream, &is_captured);
    uint64_t record = words[variant->kernel->parameter_count].u64 = is_captured ? 0 : module->fault_record;
    if (is_captured)
        return launch(variant, words, request, error);
    pthread_mutex_lock(&module->fault_lock);
    int result = module->is_record_clear ? 0 : driver->fill(record, 0, sizeof *fault, request->stream);
    bool succeeded =
        tw_driver_check(driver, result, "prepare the checks", error) && launch(variant, words, request, error);
    if (succeeded) {
        result = driver->copy((uintptr_t)fault, record, sizeof *fault, request->stream);
        result = result ? result : driver->wait_for_stream(request->stream);
        succeeded = tw_driver_check(driver, result, "run the kernel", error);
    }
    module->is_record_clear = succeeded && !fault->is_claimed;
    pthread_mutex_unlock(&module->fault_lock);
    return succeeded;
}

static void describe(tw_variant *variant, tw_variant_info *info) {
    const tw_cuda_launch *plan = &tw_notes_of(variant)->launch;
    const tw_module *module = ((tw_cuda_variant *)variant)->module;
    info->architecture = variant->kernel->options.architecture;
    info->threads = plan->threads;
    info->shared_bytes = plan->shared_bytes;
    info->stages = plan->stages;
    if (module) {
        info->registers = module->registers;
        info->local_bytes = module->local_bytes;
        info->thread_limit = module->thread_limit;
        info->module = module->module;
        info->function = module->function;
    }
}

static void release(tw_variant *variant) {
    tw_cuda_variant *self = (tw_cuda_variant *)variant;
    free(self->library_source.data);
    tw_map_cache_destroy(self->maps);
}

const tw_target tw_cuda_target = {"ptx",
                                  "cubin",
                                  sizeof(tw_cuda_variant),
                                  tw_hash_assembler,
                                  generate,
                                  tw_assemble,
                                  load,
                                  launch,
                                  watch,
                                  describe,
                                  release,
                                  lower,
                                  remark,
                                  NULL};
