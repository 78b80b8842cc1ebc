"""Run the Ascend back end's Linalg on the CPU, through upstream MLIR 19."""

import contextlib
import ctypes
import functools
import itertools
import os
import re
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

from .stand_ins import with_stand_ins

ROOT = Path(__file__).resolve().parents[2]
LLVM = Path(os.environ.get("TILEWRIGHT_TEST_LLVM", "/usr/lib/llvm-19"))
PASSES = (
    "--inline=default-pipeline=",
    "--transform-interpreter",
    "--test-transform-dialect-erase-schedule",
    "--convert-elementwise-to-linalg",
    "--empty-tensor-to-alloc-tensor",
    "--one-shot-bufferize=allow-return-allocs-from-loops",
    "--convert-linalg-to-loops",
    "--convert-math-to-llvm",
    "--convert-math-to-libm",
    "--test-lower-to-llvm",
)
# MLIR 19 cannot bufferize a concatenation until it is taken apart.
SCHEDULE = """
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %kernel = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.apply_patterns to %kernel { transform.apply_patterns.tensor.decompose_concat } : !transform.any_op
    transform.yield
  }
}
"""
SCALARS = {"i8": ctypes.c_int8, "i16": ctypes.c_int16, "i32": ctypes.c_int32, "i64": ctypes.c_int64}
SCALARS["f32"] = ctypes.c_float


def is_installed():
    has_programs = all(shutil.which(LLVM / "bin" / name) for name in ("mlir-opt", "mlir-translate", "llc"))
    return has_programs and any(LLVM.glob("lib/libmlir_c_runner_utils.so*"))


def run_tool(name, text, *flags):
    result = subprocess.run([LLVM / "bin" / name, *flags], input=text, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{name} failed: {result.stderr.partition('error: ')[2] or result.stderr}"[:1500])
    return result.stdout


def without_traps(assembly):
    """A division by 0, or of the least integer by -1, gives an unspecified value on an NPU. On x86 it would trap."""

    def guarded(match):
        name, operation, kind, left, right = match.groups()
        least, own = -(1 << int(kind[1:]) - 1), f"%guard{name[1:]}"
        return (
            f"{own}.zero = icmp eq {kind} {right}, 0\n{own}.least = icmp eq {kind} {left}, {least}\n"
            f"{own}.minus = icmp eq {kind} {right}, -1\n{own}.over = and i1 {own}.least, {own}.minus\n"
            f"{own}.traps = or i1 {own}.zero, {own}.{'over' if operation[0] == 's' else 'zero'}\n"
            f"{own} = select i1 {own}.traps, {kind} 1, {kind} {right}\n{name} = {operation} {kind} {left}, {own}"
        )

    return re.sub(r"(%\w+) = ([su](?:div|rem)) (i\d+) (\S+), (\S+)", guarded, assembly)


@functools.cache
def load_support():
    return ctypes.CDLL(min(LLVM.glob("lib/libmlir_c_runner_utils.so*")), ctypes.RTLD_GLOBAL)


class Program:
    def __init__(self, linalg):
        name, parameters = re.search(r"func\.func @(\w+)\((.*)\) attributes", linalg).groups()
        self.types = re.findall(r"%arg\d+: ([^,]+)", parameters)
        self.lanes = 2 if re.search(r"get_sub_block_idx.*\n.*arith\.trunci", linalg) else 1
        text, passes = with_stand_ins(linalg), PASSES
        if "tensor.concat" in text:
            text = text.rstrip().removesuffix("}") + SCHEDULE + "}"
        else:
            passes = [each for each in passes if "transform" not in each]
        assembly = without_traps(run_tool("mlir-translate", run_tool("mlir-opt", text, *passes), "--mlir-to-llvmir"))
        load_support()
        with tempfile.TemporaryDirectory() as folder:
            built, library = f"{folder}/kernel.o", f"{folder}/kernel.so"
            run_tool(
                "llc",
                assembly,
                "-O0",
                "-fast-isel=false",
                "-mcpu=native",
                "-relocation-model=pic",
                "-filetype=obj",
                "-o",
                built,
            )
            subprocess.run(["cc", "-shared", built, "-lm", "-o", library], check=True)
            self.function = ctypes.CDLL(library)["checked_" + name]

    def launch(self, grid, arguments):
        """`arguments` has an address for each pointer, and a number for each scalar."""

        def memref(address):
            return [ctypes.c_int64(word) for word in (address, address, 0, 1, 1)]

        words = memref(0) + memref(0)
        for kind, argument in zip(self.types, arguments, strict=True):
            words += memref(argument) if kind.startswith("memref") else [SCALARS[kind](argument)]
        grid = (*grid, 1, 1)[:3]
        for lane, z, y, x in itertools.product(range(self.lanes), *map(range, reversed(grid))):
            self.function(*words, *grid, x, y, z, ctypes.c_int64(lane))


def arguments_of(compiled, values):
    """The kernel's own arguments, from the values of its Python parameters."""
    from tilewright.runtime._arrays import describe_array

    def flat(value):
        if isinstance(value, tuple | list):
            return [item for each in value for item in flat(each)]
        if hasattr(value, "block_shape"):
            return flat((value.base, value.shape, value.strides))
        array = describe_array(value)
        return [array.address] if array else [value] if isinstance(value, int | float) or hasattr(value, "item") else []

    names = dict.fromkeys(parameter.name for parameter in compiled._specialisation.sources)
    return flat([values[name] for name in names])


@contextlib.contextmanager
def running_linalg(chip):
    """Within this, each launch on the CPU is undone and run again from its Linalg, so that a program's own checks judge
    upstream MLIR's results. Gives the list of the kernels that have been launched."""
    from tilewright import _core
    from tilewright.runtime._storage import extents_of

    launched = []
    program_of = functools.cache(lambda compiled: Program(compiled._for_ascend(chip).asm["linalg"]))

    def observe(compiled, values, words, sizes, grid, stream):
        extents = {extent for value in values.values() for extent in struct.iter_unpack("QQ", extents_of(value))}
        saved = [(start, ctypes.string_at(start, size)) for start, size in extents if size != _core.TW_UNKNOWN_EXTENT]

        def finish(start, end, succeeded):
            for address, contents in saved:
                ctypes.memmove(address, contents, len(contents))
            program_of(compiled).launch(grid, arguments_of(compiled, values))
            if compiled not in launched:
                launched.append(compiled)

        return finish

    _core.set_launch_observer(observe)
    try:
        yield launched
    finally:
        _core.set_launch_observer(None)
