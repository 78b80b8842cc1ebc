"""`triton.backends.ascend`: the parts of Triton-Ascend's back end that programs use, and not its compiler's insides."""
