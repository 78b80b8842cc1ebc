"""`triton.tools.disasm`."""

from __future__ import annotations

from tilewright.runtime._compiled import _run_toolkit


def get_sass(cubin_asm: bytes, fun: str | None = None) -> str:
    """The machine code of a cubin, or of one function in it, as the toolkit's cuobjdump prints it."""
    return _run_toolkit("cuobjdump", cubin_asm, "--dump-sass", *(["--function", fun] if fun else [])).decode()
