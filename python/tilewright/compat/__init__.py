"""Tilewright standing in for Triton. Only `tilewright.install()` and the `tilewright` command come here.

_session.py    chooses the device, and switches the rest on in this process and its children
_imports.py    makes `import triton` give our modules, with those in _triton/ laid over them
_torch/        keeps PyTorch working, and puts a program's "cuda" on the CPU
_ascend.py     gives a program that asks for "npu" that dialect's rules and driver; _torch_npu/ is its `torch_npu`
_triton_dist/  Triton-distributed's names for tilewright.dist; so are _nvshmem/ and _shmem.py
_profiling.py  starts the recording in a process of `tilewright profile`
_startup/      what a child process runs first, and every process after `tilewright enable`
"""

from tilewright.compat._session import install

__all__ = ["install"]
