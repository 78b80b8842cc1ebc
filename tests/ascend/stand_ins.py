"""Upstream MLIR in place of the few ops and functions that only the vendor's compiler has."""

import math
import re

HINTS = re.compile(
    r"^ *(annotation\.mark|gpu\.barrier|hivm\.hir\.sync_block|func\.call @triton_(print|assert)).*\n", re.M
)
DESCRIPTOR = "!llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>"
POINTER_CAST = rf"""%p\1 = llvm.inttoptr \2 : i64 to !llvm.ptr
%d\1 = llvm.mlir.zero : {DESCRIPTOR}
%e\1 = llvm.insertvalue %p\1, %d\1[0] : {DESCRIPTOR}
%f\1 = llvm.insertvalue %p\1, %e\1[1] : {DESCRIPTOR}
%\1 = builtin.unrealized_conversion_cast %f\1 : {DESCRIPTOR} to \3"""


def shape_of(tensor):
    *extents, element = tensor.removeprefix("tensor<").removesuffix(">").split("x")
    return [int(extent) for extent in extents], element


def over_elements(tensor, body):
    """A loop whose `body` makes %next of the flat tensor %t, at the index %i. %flat is the function's first operand."""
    extents, element = shape_of(tensor)
    flat, axes = f"tensor<{math.prod(extents)}x{element}>", [list(range(len(extents)))]
    opening = f"%flat = tensor.collapse_shape %x {axes} : {tensor} into {flat}"
    closing = f"%out = tensor.expand_shape %all {axes} output_shape {extents} : {flat} into {tensor}"
    if len(extents) == 1:
        opening, closing = f"%flat = tensor.cast %x : {flat} to {flat}", f"%out = tensor.cast %all : {flat} to {flat}"
    return f"""{opening}
    %zero = arith.constant 0 : index
    %one = arith.constant 1 : index
    %count = arith.constant {math.prod(extents)} : index
    %all = scf.for %i = %zero to %count step %one iter_args(%t = %flat) -> ({flat}) {{
      {body.replace("FLAT", flat)}
      scf.yield %next : {flat}
    }}
    {closing}
    return %out : {tensor}"""


def scan(tensor, operation):
    extents, element = shape_of(tensor)
    strides = [math.prod(extents[axis + 1 :]) for axis in range(len(extents))]
    table = f"tensor<{len(extents)}xindex>"
    return over_elements(
        tensor,
        f"""%axis = arith.index_cast %a : i32 to index
      %strides = arith.constant dense<{strides}> : {table}
      %extents = arith.constant dense<{extents}> : {table}
      %stride = tensor.extract %strides[%axis] : {table}
      %extent = tensor.extract %extents[%axis] : {table}
      %line = arith.divui %i, %stride : index
      %at = arith.remui %line, %extent : index
      %later = arith.cmpi ne, %at, %zero : index
      %next = scf.if %later -> (FLAT) {{
        %j = arith.subi %i, %stride : index
        %left = tensor.extract %t[%j] : FLAT
        %right = tensor.extract %t[%i] : FLAT
        %both = arith.{operation}{"i" if element[0] == "i" else "f"} %left, %right : {element}
        %more = tensor.insert %both into %t[%i] : FLAT
        scf.yield %more : FLAT
      }} else {{
        scf.yield %t : FLAT
      }}""",
    )


def sort(tensor):
    """Each element goes after those of its row that precede it."""
    extents, element = shape_of(tensor)
    return over_elements(
        tensor,
        f"""%length = arith.constant {extents[-1]} : index
      %column = arith.remui %i, %length : index
      %first = arith.subi %i, %column : index
      %end = arith.addi %first, %length : index
      %own = tensor.extract %flat[%i] : FLAT
      %place = scf.for %j = %first to %end step %one iter_args(%p = %first) -> (index) {{
        %other = tensor.extract %flat[%j] : FLAT
        %less = arith.cmpf olt, %other, %own : {element}
        %equal = arith.cmpf oeq, %other, %own : {element}
        %earlier = arith.cmpi ult, %j, %i : index
        %by_value = arith.xori %less, %b : i1
        %precedes = arith.select %equal, %earlier, %by_value : i1
        %step = arith.select %precedes, %one, %zero : index
        %q = arith.addi %p, %step : index
        scf.yield %q : index
      }}
      %next = tensor.insert %own into %t[%place] : FLAT""",
    )


def gather(source, indices, result):
    """Along the last axis."""
    extents, element = shape_of(result)
    axes = ", ".join(f"d{axis}" for axis in range(len(extents)))
    identity, outer = f"affine_map<({axes}) -> ({axes})>", range(len(extents) - 1)
    iterators = ", ".join(['"parallel"'] * len(extents))
    return f"""%empty = tensor.empty() : {result}
    %out = linalg.generic {{indexing_maps = [{identity}, {identity}], iterator_types = [{iterators}]}}
        ins(%a : {indices}) outs(%empty : {result}) {{
    ^bb0(%picked: i32, %unused: {element}):
      {" ".join(f"%k{axis} = linalg.index {axis} : index" for axis in outer)}
      %last = arith.index_cast %picked : i32 to index
      %element = tensor.extract %x[{"".join(f"%k{axis}, " for axis in outer)}%last] : {source}
      linalg.yield %element : {element}
    }} -> {result}
    return %out : {result}"""


def define(match):
    symbol, stem, tile, second, third, result = match.groups()
    if stem in ("cumsum", "cumprod"):
        body = scan(tile, "add" if stem == "cumsum" else "mul")
    else:
        body = sort(tile) if stem == "sort" else gather(tile, second, result)
    return f"func.func private {symbol}(%x: {tile}, %a: {second}, %b: {third}) -> {result} {{\n{body}\n}}"


def with_stand_ins(linalg):
    """The kernel is renamed checked_NAME, and takes its lane last. Each lane is taken to be alone on its core."""
    text = HINTS.sub("", linalg)
    text = re.sub(r"func\.func @(.*%program2: i32)", r"func.func @checked_\1, %lane: i64", text)
    text = text.replace("hivm.hir.get_sub_block_idx -> i64", "arith.andi %lane, %lane : i64")
    text = text.replace("hivm.hir.get_sub_block_num -> i64", "arith.constant 1 : i64")
    text = text.replace(", mapping = [#hivm.sub_block<x>]", "")
    text = re.sub(r"%(\w+) = hivm\.hir\.pointer_cast\((%\w+)\) \[%\w+\] : (memref<\S+>)", POINTER_CAST, text)
    text = re.sub(r"func\.func private @triton_(print|assert).*", "", text)
    return re.sub(r"func\.func private (@triton_([a-z]+)_\d+)\((\S+), (\S+), (\S+)\) -> (\S+)", define, text)
