#include "runtime/cpu/openmp.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct search {
    unsigned long long libraries_seen;
    bool is_first;
    char path[1024];
} search;

static int find_runtime(struct dl_phdr_info *library, size_t size, void *data) {
    (void)size;
    search *s = data;
    if (s->is_first && s->libraries_seen == library->dlpi_adds)
        return 1;
    s->is_first = false;
    s->libraries_seen = library->dlpi_adds;
    const char *name = strrchr(library->dlpi_name, '/');
    if (!name || !(strstr(name, "/libgomp") || strstr(name, "/libiomp5") || strstr(name, "/libomp.")))
        return 0;
    /* NumPy's and scikit-learn's wheels may bring their own; PyTorch's is the one that spins beside us. */
    if (!s->path[0] || strstr(library->dlpi_name, "/torch"))
        (void)snprintf(s->path, sizeof s->path, "%s", library->dlpi_name);
    return 0;
}

void *tw_find_openmp(unsigned long long *libraries_seen) {
    search s = {.libraries_seen = *libraries_seen, .is_first = true};
    dl_iterate_phdr(find_runtime, &s);
    *libraries_seen = s.libraries_seen;
    return s.path[0] ? dlopen(s.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

static void add_places(void *runtime, cpu_set_t *allowed) {
    int (*place_count)(void), (*processor_count)(int place);
    void (*list_processors)(int place, int *processors);
    *(void **)&place_count = dlsym(runtime, "omp_get_num_places");
    *(void **)&processor_count = dlsym(runtime, "omp_get_place_num_procs");
    *(void **)&list_processors = dlsym(runtime, "omp_get_place_proc_ids");
    for (int place = 0; place_count && processor_count && list_processors && place < place_count(); place++) {
        int processors[CPU_SETSIZE], count = processor_count(place);
        if (count > CPU_SETSIZE)
            return;
        list_processors(place, processors);
        for (int index = 0; index < count; index++)
            CPU_SET(processors[index], allowed);
    }
}

bool tw_allowed_processors(cpu_set_t *allowed) {
    if (sched_getaffinity(0, sizeof *allowed, allowed))
        return false;
    bool binds =
        getenv("OMP_PROC_BIND") || getenv("OMP_PLACES") || getenv("GOMP_CPU_AFFINITY") || getenv("KMP_AFFINITY");
    void *runtime = binds ? tw_find_openmp(&(unsigned long long){0}) : NULL;
    if (runtime) {
        add_places(runtime, allowed);
        dlclose(runtime);
    }
    return true;
}
