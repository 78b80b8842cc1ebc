"""`triton._C`. PyTorch makes a context with it, which it passes to `ASTSource.make_ir`."""

from types import SimpleNamespace

libtriton = SimpleNamespace(ir=SimpleNamespace(context=object, load_dialects=lambda context: None))
