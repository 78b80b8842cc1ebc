"""Random nests of branches, loops and jumps, against Python. `TILEWRIGHT_PROGRAM_BATCHES=500` runs many more."""

import contextlib
import itertools
import os
import random
import runpy

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl

BATCH = 8
VARIABLES = ("a", "b", "c", "a", "b", "c", "items[0]", "items[a & 1]")


class Writer:
    """Writes functions whose loops all end and whose numbers stay small."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def value(self, indices):
        left, right = self.random.choices([*VARIABLES, *indices, "1", "2"], k=2)
        sign = self.random.choice([*"+-^*", "or", "and"])
        if sign in ("or", "and"):  # between two run-time values they give a mask, unlike Python's
            right = self.random.choice("12")
        return self.random.choice([left, f"({left} {sign} {right}) & 15"])

    def condition(self, indices):
        tests = [f"({self.value(indices)}) {self.random.choice(['<', '!=', '>='])} {self.random.randrange(6)}"] * 6
        return self.random.choice([*tests, "True", "False", f"a > 1 and not {tests[0]}", f"b == 2 or {tests[0]}"])

    def loop_header(self, index):
        headers = [
            [f"for {index} in range(a & 3):"],
            [f"for {index} in range(b & 7, 0, -2):"],
            [f"for {index} in (0, 1, 2):"],
            [f"{index} = 0", f"while ({index} := {index} + 1) < (c & 3):"],
            [f"{index} = 0", f"while {index} < (c & 3):", f"    {index} += 1"],
            [f"{index} = 0", "while True:", f"    {index} += 1", f"    if {index} > 2: break"],
            [f"{index} = 0", "while True:", f"    {index} += 1", f"    if {index} > 2: return c"],
        ]
        return self.random.choice(headers)

    def statement(self, depth, indices):
        kind = self.random.choice(["assign"] * 2 + ["if", "if", "loop"] * (depth < 4) + ["jump"] * (depth > 0))
        if kind == "assign":
            return [f"{self.random.choice(VARIABLES)} = {self.value(indices)}"]
        if kind == "jump":
            return [self.random.choice([f"return {self.value(indices)}", *["break", "continue"] * 2 * bool(indices)])]
        if kind == "loop":
            index = f"i{depth}"
            loop = self.loop_header(index) + self.block(depth + 1, [*indices, index])
            return [f"{index} = 9", *loop, f"c ^= {index}"] if self.random.random() < 0.3 else loop
        otherwise = ["else:", *self.block(depth + 1, indices)] if self.random.random() < 0.4 else []
        return [f"if {self.condition(indices)}:", *self.block(depth + 1, indices), *otherwise]

    def block(self, depth, indices):
        count = self.random.randint(1, 3) if depth else 3
        return [f"    {line}" for _ in range(count) for line in self.statement(depth, indices)]

    def function(self, name):
        start, end = "    c, items = 3, [1, b]", "    return a + 16 * b + 256 * c + 4096 * (items[0] - items[1])\n"
        return "\n".join([f"def {name}(a, b):", start, *self.block(0, []), end])


class LateBinder(Writer):
    """Also binds new names in branches, and in loops whose trips may all miss them, and reads them after such loops."""

    def statement(self, depth, indices):
        kind, index = self.random.choice(["branch", "loop", "nest", "other", "other", "other"]), f"i{depth}"
        if kind == "branch":
            return [f"if {self.condition(indices)}:", f"    late = {self.value(indices)}"]
        if kind == "other":
            return super().statement(depth, indices)
        trips = f"(unknown + {'row' if kind == 'nest' else self.value(indices)}) & 1"
        headers = [[f"for {index} in range({trips}):"], [f"{index} = {trips}", f"while {index}:", f"    {index} -= 1"]]
        jump = f"    if {trips}: {self.random.choice(['break', 'continue'])}"
        headers += [[f"for {index} in {items}:", jump] for items in ("(0, 1)", "range(2)")]
        name = self.random.choice(["late", f"late{self.random.randrange(1000)}"])
        loop = [*self.random.choice(headers), f"    {name} = {self.value(indices)}", f"c = (3 * c + {name}) & 15"]
        return loop if kind == "loop" else ["for row in range(3):", *(f"    {line}" for line in loop)]

    def function(self, name):
        # No statement assigns `unknown`, so the compiler cannot find that a loop takes no trips.
        return super().function(name).replace(":\n", ":\n    unknown = a + b\n", 1)


@tw.jit
def tabulate(functions: tl.constexpr, out):
    a, b = tl.program_id(0), tl.program_id(1)
    for number, function in enumerate(functions):
        tl.store(out + (a * tl.num_programs(1) + b) * len(functions) + number, function(a, b))


@pytest.mark.parametrize("seed", range(int(os.environ.get("TILEWRIGHT_PROGRAM_BATCHES", "6"))))
@pytest.mark.parametrize("kind", [Writer, LateBinder])
def test_random_programs(target, tmp_path, kind, seed):
    writer, path = kind(seed), tmp_path / "programs.py"
    texts = [writer.function(f"f{number}") for number in range(BATCH)]
    path.write_text("".join(texts))
    module = runpy.run_path(str(path))
    functions = [module[f"f{number}"] for number in range(BATCH)]
    out = np.zeros((25, BATCH), np.int32)
    target.run(tabulate, (5, 5), tuple(map(tw.jit, functions)), out)
    compared = 0
    for text, function, results in zip(texts, functions, out.T, strict=True):
        for result, arguments in zip(results, itertools.product(range(5), repeat=2), strict=True):
            with contextlib.suppress(UnboundLocalError):  # then the kernel's value is unspecified
                assert result == function(*arguments), (arguments, text)
                compared += 1
    assert compared > out.size // 4 if kind is LateBinder else compared == out.size
