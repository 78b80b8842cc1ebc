/* library.h: the CUDA math library, as the host computes it. */
#ifndef EMULATOR_LIBRARY_H
#define EMULATOR_LIBRARY_H

#include <stdbool.h>
#include <stdint.h>

enum { MAX_ARGUMENTS = 5 };

/* Calls a function by its CUDA name, such as erfinvf, on the bits of its arguments. False if there is no such one. */
bool call_library(const char *name, const uint64_t arguments[MAX_ARGUMENTS], uint64_t *result);
/* The same, for the functions on integers, such as ffs, and those with a rounding in their name, such as fadd_rz. */
bool call_intrinsic(const char *name, const uint64_t arguments[MAX_ARGUMENTS], uint64_t *result);

#endif
