"""What differs from one outside suite to the next."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Suite:
    paths: tuple = (".",)  # the tests, relative to the checkout
    import_folders: tuple = (".",)  # where the checkout keeps the packages that its tests import
    preload: tuple = ()  # slow imports, made once before the workers are forked
    environment: dict = field(default_factory=dict)
    plugins: object = lambda options: []  # makes the suite's own pytest plugins


TORCH = ("torch", "torch._dynamo")
TRANSFORMERS = (*TORCH, "transformers.modeling_utils", "transformers.generation.utils")

SUITES = {
    "fla": Suite(paths=("tests/ops", "tests/modules"), preload=TRANSFORMERS),
    "pytest": Suite(),  # any other folder of tests
}
