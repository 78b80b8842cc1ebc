/* mpi_library.c: MPI, opened at run time so that building needs none of it.
 *
 * There are three binary interfaces. Open MPI's handles are addresses of exported objects. Those of MPICH and its
 * relatives are fixed numbers, and those of MPI 5's standard interface are other fixed numbers.
 */
#include "dist/mpi_library.h"

#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#include "runtime/files.h"
#include "support/numbers.h"

typedef enum interface { OPEN_MPI, MPICH, STANDARD, INTERFACE_COUNT } interface;

#define PLACE(member) offsetof(tw_mpi_library, member)

static const struct {
    size_t place;
    const char *in_open_mpi;
    tw_handle in_mpich, in_standard;
} handles[] = {{PLACE(world), "ompi_mpi_comm_world", 0x44000000, 0x101},
               {PLACE(self), "ompi_mpi_comm_self", 0x44000001, 0x102},
               {PLACE(byte), "ompi_mpi_byte", 0x4c00010d, 0x247},
               {PLACE(uint32), "ompi_mpi_uint32_t", 0x4c00043d, 0x251},
               {PLACE(uint64), "ompi_mpi_uint64_t", 0x4c00083e, 0x259},
               {PLACE(sum), "ompi_mpi_op_sum", 0x58000003, 0x21},
               {PLACE(replace), "ompi_mpi_op_replace", 0x5800000d, 0x3c},
               {PLACE(no_info), "ompi_mpi_info_null", 0x1c000000, 0x130},
               {PLACE(return_errors), "ompi_mpi_errors_return", 0x54000001, 0x143}};

static const struct {
    size_t place;
    int values[INTERFACE_COUNT];
} numbers[] = {{PLACE(serialised), {2, 2, 2048}},         {PLACE(multiple), {3, 3, 4096}},
               {PLACE(any_source), {-1, -2, -1}},         {PLACE(source_in_status), {0, 2, 0}},
               {PLACE(model_key), {11, 0x66000009, 605}}, {PLACE(unified), {0, 2, 321}}};

static const struct {
    size_t place;
    const char *symbol;
} functions[] = {
#define CALL(member, symbol, ...) {PLACE(member), symbol},
#include "dist/mpi.def"
#undef CALL
};

/* Never closed: MPI loads plugins, which need its symbols to be global. */
static void *open_in(const char *folder, int length, bool is_open_mpi) {
    static const char *const names[2][5] = {{"libmpi.so.12", "libmpich.so.12", "libmpi_cray.so.12", "libmpi_abi.so.1"},
                                            {"libmpi.so.40", "libmpi.so.80"}};
    void *library = NULL;
    char path[PATH_MAX];
    for (const char *const *name = names[is_open_mpi]; *name && !library; name++)
        if (tw_format_path(path, "%.*s%s%s", length, folder, length ? "/../lib/" : "", *name))
            library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    return library;
}

static void *find_library(bool prefers_open_mpi) {
    const char *chosen = TW_PATH_SETTING("TILEWRIGHT_MPI_LIBRARY");
    if (chosen)
        return dlopen(chosen, RTLD_NOW | RTLD_GLOBAL);
    if (dlsym(RTLD_DEFAULT, "MPI_Init_thread"))
        return dlopen(NULL, RTLD_NOW);
    void *library = NULL;
    /* An installation that the loader does not know, as conda's, lies beside the mpirun on the PATH. */
    const char *folders = tw_setting("PATH") ? tw_setting("PATH") : "";
    for (size_t length; *folders; folders += length + (folders[length] != 0)) {
        length = strcspn(folders, ":");
        char path[PATH_MAX];
        if (*folders == '/' && tw_format_path(path, "%.*s/mpirun", (int)length, folders) && access(path, X_OK) == 0) {
            library = open_in(folders, (int)length, prefers_open_mpi);
            break;
        }
    }
    return library ? library : open_in("", 0, prefers_open_mpi);
}

/* A library with an interface of its own may have MPI_Abi_get_version too, which then gives -1. */
static interface interface_of(void *library) {
    int (*get_version)(int *major, int *minor) = NULL, major = -1, minor = -1;
    *(void **)&get_version = dlsym(library, "MPI_Abi_get_version");
    if (get_version && get_version(&major, &minor) == 0 && major > 0)
        return STANDARD;
    return dlsym(library, handles[0].in_open_mpi) ? OPEN_MPI : MPICH;
}

bool tw_open_mpi_library(tw_mpi_library *library, bool prefers_open_mpi, tw_error *error) {
    void *opened = find_library(prefers_open_mpi);
    for (int index = 0; index < TW_COUNT(functions); index++) {
        void *function = opened ? dlsym(opened, functions[index].symbol) : NULL;
        if (!function) {
            const char *reason = dlerror();
            return tw_set_error(
                error, TW_ERROR_ENVIRONMENT,
                "ranks on several nodes need the library of Open MPI or MPICH; name it in TILEWRIGHT_MPI_LIBRARY: %s",
                reason ? reason : "none was found");
        }
        memcpy((char *)library + functions[index].place, (void *)&function, sizeof function);
    }
    *(void **)&library->supports_cuda = dlsym(opened, "MPIX_Query_cuda_support");
    interface kind = interface_of(opened);
    for (int index = 0; index < TW_COUNT(handles); index++) {
        tw_handle value = kind == MPICH ? handles[index].in_mpich : handles[index].in_standard;
        /* A program that links Open MPI has its own copies of these objects, which the default lookup finds first. */
        if (kind == OPEN_MPI)
            value = (tw_handle)dlsym(RTLD_DEFAULT, handles[index].in_open_mpi);
        memcpy((char *)library + handles[index].place, &value, sizeof value);
    }
    for (int index = 0; index < TW_COUNT(numbers); index++)
        memcpy((char *)library + numbers[index].place, &numbers[index].values[kind], sizeof(int));
    char version[8192] = "";
    int length = 0;
    library->describe(version, &length);
    library->windows_refuse_threads = strncmp(version, "Open MPI v4.", strlen("Open MPI v4.")) == 0;
    return true;
}
