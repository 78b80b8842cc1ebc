"""Real libraries' kernels, unchanged, under Triton and under Tilewright. docs/profiling.md says how to run them."""
