"""What differs from one outside suite to the next."""

from dataclasses import dataclass, field

from .plugins import Ascend, FlagGems, HelionExamples, Tutorials
from .triton_tests import TritonKernels, TritonTests


@dataclass(frozen=True)
class Suite:
    paths: tuple = (".",)  # patterns for the tests, relative to the checkout
    import_folders: tuple = (".",)  # where the checkout keeps the packages that its tests import
    preload: tuple = ()  # slow imports, made once before the workers are forked
    environment: dict = field(default_factory=dict)
    plugins: object = lambda options: []  # makes the suite's own pytest plugins


TORCH = ("torch", "torch._dynamo")
TRANSFORMERS = (*TORCH, "transformers.modeling_utils", "transformers.generation.utils")

TRITON_FILES = ("core", "standard", "random", "block_pointer", "tensor_descriptor")
LIGER_FILES = ("rms_norm", "layer_norm", "rope", "swiglu", "geglu", "cross_entropy", "fused_linear_cross_entropy")
HELION_FILES = (
    "associative_scan", "atomic_ops", "autodiff", "barrier", "broadcasting", "closures", "constexpr", "control_flow",
    "custom_op", "dot", "dot_scaled", "epilogue_subtiling", "eviction_policy", "examples", "generate_ast",
    "graph_module", "grid", "indexing", "inline_asm_elementwise", "inline_triton", "int64_indexing", "jagged_tile",
    "loops", "masking", "matmul", "misc", "persistent_kernels", "print", "random", "reduce", "reductions", "rng",
    "specialize", "stack_tensor", "tensor_descriptor", "triton_kernel", "unroll_tuples", "views", "zero_size",
)  # fmt: skip

SUITES = {
    "triton": Suite(
        paths=tuple(f"python/test/unit/language/test_{name}.py" for name in TRITON_FILES),
        import_folders=(),
        preload=("torch", "scipy.stats"),
        plugins=lambda options: [TritonTests(options)],
    ),
    "triton-tutorials": Suite(
        paths=("python/tutorials/0[1-8]-*.py",),
        import_folders=(),
        preload=TORCH,
        plugins=lambda options: [Tutorials()],
    ),
    "triton-kernels": Suite(
        paths=("python/triton_kernels/tests",),
        import_folders=("python/triton_kernels",),
        preload=TORCH,
        plugins=lambda options: [TritonKernels(options)],
    ),
    "helion": Suite(
        paths=("examples/[a-z]*.py",),
        preload=(*TORCH, "helion._testing"),
        environment={"HELION_AUTOTUNE_EFFORT": "none"},
        plugins=lambda options: [HelionExamples()],
    ),
    "helion-tests": Suite(
        paths=tuple(f"test/test_{name}.py" for name in HELION_FILES),
        preload=(*TORCH, "helion._testing"),
    ),
    "opinfo": Suite(
        paths=("operators.py",),
        import_folders=(),
        preload=(*TORCH, "torch._inductor.compile_fx"),
        environment={"TORCHINDUCTOR_AUTOGRAD_CACHE": "0"},
    ),
    "liger": Suite(
        paths=tuple(f"test/transformers/test_{name}.py" for name in LIGER_FILES),
        import_folders=("src", "."),
        preload=TRANSFORMERS,
    ),
    "fla": Suite(paths=("tests/ops", "tests/modules"), preload=TRANSFORMERS),
    "flaggems": Suite(
        paths=("tests",),
        import_folders=("src",),
        preload=TORCH,
        environment={"GEMS_VENDOR": "nvidia"},
        plugins=lambda options: [FlagGems(options)],
    ),
    "ascend": Suite(
        paths=("third_party/ascend/unittest/pytest_ut",),
        import_folders=(),
        preload=TORCH,
        plugins=lambda options: [Ascend()],
    ),
    "ascend-tutorials": Suite(
        paths=("third_party/ascend/tutorials/0[12359]-*.py", "third_party/ascend/tutorials/10-*.py"),
        import_folders=(),
        preload=TORCH,
        plugins=lambda options: [Tutorials()],
    ),
    "pytest": Suite(),  # any other folder of tests
}
