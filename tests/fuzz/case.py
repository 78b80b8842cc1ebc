"""One test: a kernel's body with its arguments and options, and the file in which a failing one is kept."""

import ast
import dataclasses
import re
import textwrap

COMBINERS = {
    "carry": "def carry(a, b):\n    while b != 0:\n        a, b = a ^ b, (a & b) << 1\n    return a\n",  # a sum
    "climb": "def climb(a, b):\n    while a < b:\n        a += 3\n    if a > 3:\n        b = a * b\n    return b - a\n",
    "compose": "def compose(a, b, c, d):\n    return a * c, b * c + d\n",  # of affine maps, so it does not commute
    "extremes": "def extremes(a, b, c, d):\n    return tl.maximum(a, c), tl.minimum(b, d)\n",
    "gcd": "def gcd(a, b):\n    while a != b:\n        a, b = tl.minimum(a, b), tl.abs(a - b)\n    return a\n",
}
IMPORTS = "import tilewright\nimport tilewright.language as tl\n\n\n"


@dataclasses.dataclass
class Case:
    body: str
    grid: tuple
    buffers: dict  # name: (type, the seed of its contents)
    pointers: dict  # parameter: (buffer, offset in elements)
    integers: dict
    options: dict
    has_passes: bool = True
    has_barriers: bool = True

    def mentions(self, name):
        return re.search(rf"\b{name}\b", self.body)

    def uses_barriers(self, target):
        """A program's accesses are in order without barriers: on the CPU all, and on a GPU those of one parameter."""
        return target != "cpu" and (self.has_barriers or len(self.pointers) > len(self.buffers))

    def source(self):
        parameters = ", ".join([*self.pointers, *self.integers, "BARRIERS: tl.constexpr"])
        functions = [text for name, text in COMBINERS.items() if self.mentions(name)]
        functions.append(f"def kernel({parameters}):\n{textwrap.indent(self.body, '    ')}\n")
        return "\n\n".join("@tilewright.jit\n" + text for text in functions)

    def with_body(self, body):
        """A copy that keeps only the arguments which `body` uses."""
        case = dataclasses.replace(self, body=body)
        case.pointers = {name: value for name, value in self.pointers.items() if case.mentions(name)}
        case.integers = {name: value for name, value in self.integers.items() if case.mentions(name)}
        case.buffers = {home: self.buffers[home] for home, _ in case.pointers.values()}
        return case

    def text(self):
        settings = {name: value for name, value in dataclasses.asdict(self).items() if name != "body"}
        return f"{IMPORTS}{self.source()}\n\nCASE = {settings}\n"

    @classmethod
    def parse(cls, text):
        *_, kernel, settings = ast.parse(text).body
        return cls("\n".join(map(ast.unparse, kernel.body)), **ast.literal_eval(settings.value))
