"""Compile kept kernels to Linalg with Triton-Ascend 3.2.0 itself, which must be first on the path. It needs no NPU.

Reads the path of a kernel and of an output file from each line of its input, and answers each with a line of JSON.
"""

import importlib
import json
import resource
import runpy
import sys
import time
import types

import triton.language as tl
from triton._C.libtriton import ir
from triton.backends.ascend import compiler
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


def add_later_names():
    """The tests are newer than the wheel, which has the extension in `tl` and the library under another name."""
    library = importlib.import_module("triton.language.extra.ascend.libdevice")
    package = types.ModuleType("triton.language.extra.cann")
    package.__path__, package.extension, package.libdevice, tl.extra.cann = [], tl, library, package
    for name, value in vars(tl.math).items():
        vars(library).setdefault(name, value)
    for suffix, module in (("", package), (".extension", tl), (".libdevice", library)):
        sys.modules[package.__name__ + suffix] = module


def clock():
    """As in __main__.py, which this process cannot import."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def to_linalg(path):
    kept = runpy.run_path(path)
    start = clock()
    backend = compiler.AscendBackend(GPUTarget("npu", "Ascend910B4", 0))
    options, context = backend.parse_options({}), ir.context()
    ir.load_dialects(context)
    source = ASTSource(kept["KERNEL"], kept["SIGNATURE"], kept["CONSTANTS"])
    module = source.make_ir(options, backend.get_codegen_implementation(), backend.get_module_map(), context)
    metadata = dict(vars(options))
    text = compiler.ttir_to_linalg(compiler.make_ttir(module, metadata, options), metadata, options, named_ops=True)
    return text, clock() - start


def main():
    add_later_names()
    for line in sys.stdin:
        path, output = json.loads(line)
        try:
            text, seconds = to_linalg(path)
            with open(output, "w") as file:
                file.write(text)
            answer = {"seconds": seconds}
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {str(error.__cause__ or error).strip()[-300:]}"}
        print("answer", json.dumps(answer), flush=True)


main()
