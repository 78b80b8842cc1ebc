/* placement.c: who this process is among the ranks, as its launcher tells it.
 *
 * Under mpirun, and under srun on several nodes, MPI says, and must agree with the launcher. Ranks then share a node if
 * they can reach one another's local sockets. Otherwise the environment says, and there is one node.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dist/mpi.h"
#include "dist/world.h"

static const char *setting_or_empty(const char *name) {
    return tw_setting(name) ? tw_setting(name) : "";
}

/* Leaves `value` alone if the variable is not set. */
static bool read_number(const char *name, int *value, tw_error *error) {
    const char *text = tw_setting(name);
    if (!text)
        return true;
    char *rest = NULL;
    long number = strtol(text, &rest, 10);
    *value = (int)number;
    return (!*rest && number == *value) ||
           tw_set_error(error, TW_ERROR_ARGUMENT, "%s must be a whole number, not '%s'", name, text);
}

static bool place_on_one_node(tw_world *world, tw_error *error) {
    if (world->size < 1 || world->size > TW_MAX_WORLD_SIZE)
        return tw_set_error(error, TW_ERROR_ARGUMENT, "there can be from 1 to %d ranks, not %d", TW_MAX_WORLD_SIZE,
                            world->size);
    if (world->rank < 0 || world->rank >= world->size)
        return tw_set_error(error, TW_ERROR_ARGUMENT, "rank %d is out of range: there are %d ranks", world->rank,
                            world->size);
    world->node_size = world->size;
    for (int rank = 0; rank < world->size; rank++)
        world->places[rank] = rank;
    return true;
}

typedef struct whereabouts {
    uint64_t node, stamp;
} whereabouts;

/* One running system, one network namespace, and one value of TILEWRIGHT_NODE. */
static uint64_t identify_node(void) {
    tw_hasher hasher = tw_hasher_start();
    tw_bytes boot = {0};
    struct stat network = {0};
    char host[256] = "";
    if (tw_read_file("/proc/sys/kernel/random/boot_id", &boot))
        tw_hash_string(&hasher, boot.data);
    free(boot.data);
    stat("/proc/self/ns/net", &network);
    gethostname(host, sizeof host - 1);
    tw_hash_bytes(&hasher, &network.st_ino, sizeof network.st_ino);
    tw_hash_string(&hasher, host);
    tw_hash_string(&hasher, setting_or_empty("TILEWRIGHT_NODE"));
    tw_digest digest = tw_hasher_finish(&hasher);
    uint64_t node = 0;
    for (int index = 0; index < 8; index++)
        node = node << 8 | digest.bytes[index];
    return node;
}

static bool ask_mpi(tw_world *world, char job[TW_JOB_BYTES], tw_error *error) {
    whereabouts own = {identify_node(), (uint64_t)tw_now() << 22 ^ (uint64_t)getpid()}, all[TW_MAX_WORLD_SIZE];
    int rank = 0, size = 0;
    if (!tw_mpi_start(world->mpi, &rank, &size, error))
        return false;
    if (rank != world->rank || size != world->size)
        return tw_set_error(error, TW_ERROR_ENVIRONMENT,
                            "the launcher has made this process rank %d of %d, but MPI's library says rank %d of %d. "
                            "They must belong together; name the right library in TILEWRIGHT_MPI_LIBRARY",
                            world->rank, world->size, rank, size);
    if (!place_on_one_node(world, error) || !tw_mpi_gather(world->mpi, &own, sizeof own, all, error))
        return false;
    world->node_size = 0;
    for (rank = 0; rank < world->size; rank++) {
        world->places[rank] = all[rank].node == own.node ? world->node_size++ : -1;
        if (world->places[rank] == 0)
            snprintf(job, TW_JOB_BYTES, "mpi %llx", (unsigned long long)all[rank].stamp);
    }
    return true;
}

static bool follow_mpirun(tw_world *world, char job[TW_JOB_BYTES], tw_error *error) {
    bool is_open_mpi = tw_setting("OMPI_COMM_WORLD_SIZE");
    int node_size = 0;
    if (!read_number(is_open_mpi ? "OMPI_COMM_WORLD_RANK" : "PMI_RANK", &world->rank, error) ||
        !read_number(is_open_mpi ? "OMPI_COMM_WORLD_SIZE" : "PMI_SIZE", &world->size, error) ||
        !read_number(is_open_mpi ? "OMPI_COMM_WORLD_LOCAL_SIZE" : "MPI_LOCALNRANKS", &node_size, error))
        return false;
    world->mpi = tw_mpi_load(is_open_mpi, error);
    if (world->mpi)
        return ask_mpi(world, job, error);
    /* One node needs no library. Its ranks have a namespace, or else a parent, in common. */
    snprintf(job, TW_JOB_BYTES, "mpirun %s %d", setting_or_empty("PMIX_NAMESPACE"),
             tw_setting("PMIX_NAMESPACE") ? 0 : getppid());
    return node_size == world->size && !tw_setting("TILEWRIGHT_MPI_LIBRARY") && place_on_one_node(world, error);
}

/* A step of one task is left to the other variables, since that task may itself start ranks. So is a batch script,
 * which has SLURM_NTASKS but is no step. */
static bool is_under_srun(void) {
    return strtol(setting_or_empty("SLURM_STEP_NUM_TASKS"), NULL, 10) > 1;
}

static bool follow_srun(tw_world *world, char job[TW_JOB_BYTES], tw_error *error) {
    int nodes = 1;
    if (!read_number("SLURM_PROCID", &world->rank, error) ||
        !read_number("SLURM_STEP_NUM_TASKS", &world->size, error) ||
        !read_number("SLURM_STEP_NUM_NODES", &nodes, error))
        return false;
    int rank = world->rank, size = world->size;
    if (!read_number("RANK", &rank, error) || !read_number("WORLD_SIZE", &size, error))
        return false;
    if (rank != world->rank || size != world->size)
        return tw_set_error(error, TW_ERROR_ENVIRONMENT,
                            "srun has made this process rank %d of %d, but RANK and WORLD_SIZE say rank %d of %d",
                            world->rank, world->size, rank, size);
    if (nodes == 1 && !tw_setting("TILEWRIGHT_NODE")) {
        snprintf(job, TW_JOB_BYTES, "srun %s %s", setting_or_empty("SLURM_JOB_ID"), setting_or_empty("SLURM_STEP_ID"));
        return place_on_one_node(world, error);
    }
    bool has_pmix = tw_setting("PMIX_RANK");
    if (!has_pmix && !tw_setting("PMI_RANK"))
        return tw_set_error(error, TW_ERROR_ENVIRONMENT,
                            "ranks on several nodes talk through MPI, which srun has not set up: give it --mpi=pmix "
                            "for Open MPI, or --mpi=pmi2 for MPICH");
    /* Either library may have been built for PMIx. */
    world->mpi = tw_mpi_load(has_pmix, error);
    world->mpi = world->mpi || !has_pmix ? world->mpi : tw_mpi_load(false, error);
    return world->mpi && ask_mpi(world, job, error);
}

bool tw_find_placement(tw_world *world, const tw_world_options *options, char job[TW_JOB_BYTES], tw_error *error) {
    world->rank = options->size ? options->rank : 0;
    world->size = options->size ? options->size : 1;
    /* The innermost launcher counts: srun may start mpirun's daemons, and either may start torchrun. */
    if (!options->size && !tw_setting("TILEWRIGHT_JOB") && !tw_setting("TORCHELASTIC_RUN_ID")) {
        bool is_under_mpirun = tw_setting("OMPI_COMM_WORLD_SIZE") || tw_setting("MPI_LOCALNRANKS");
        if (is_under_srun() && !is_under_mpirun)
            return follow_srun(world, job, error);
        if (is_under_mpirun || (tw_setting("PMI_SIZE") && !tw_setting("SLURM_STEP_ID")))
            return follow_mpirun(world, job, error);
        if (tw_setting("PMIX_RANK") && !tw_setting("SLURM_STEP_ID") && !tw_setting("WORLD_SIZE"))
            return tw_set_error(error, TW_ERROR_ENVIRONMENT,
                                "this process has a PMIX_RANK, but its launcher does not say how many ranks there "
                                "are: use mpirun or srun, or set RANK and WORLD_SIZE");
    }
    world->follows_launcher = !options->size;
    if (!options->size) {
        if (!read_number("RANK", &world->rank, error) || !read_number("WORLD_SIZE", &world->size, error))
            return false;
        int node_size = world->size;
        if (!read_number("LOCAL_WORLD_SIZE", &node_size, error))
            return false;
        if (node_size != world->size)
            return tw_set_error(error, TW_ERROR_ENVIRONMENT,
                                "only %d of the %d ranks are on this node. Ranks on several nodes talk through MPI: "
                                "start them with mpirun",
                                node_size, world->size);
    }
    snprintf(job, TW_JOB_BYTES, "%s %s %s %s", options->job ? options->job : "", setting_or_empty("TILEWRIGHT_JOB"),
             setting_or_empty("MASTER_PORT"), setting_or_empty("TORCHELASTIC_RESTART_COUNT"));
    return place_on_one_node(world, error);
}
