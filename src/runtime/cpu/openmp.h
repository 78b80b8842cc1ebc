/* openmp.h: the OpenMP runtime that the host has loaded, if any. */
#ifndef TW_RUNTIME_CPU_OPENMP_H
#define TW_RUNTIME_CPU_OPENMP_H

#include <sched.h>
#include <stdbool.h>

/* A handle for dlsym, or NULL. `libraries_seen` starts at 0, and spares the search when nothing has been loaded since
 * the last one. */
void *tw_find_openmp(unsigned long long *libraries_seen);
/* The processors that this process may use. OMP_PROC_BIND narrows the calling thread's own mask to one of them. */
bool tw_allowed_processors(cpu_set_t *allowed);

#endif
