"""A pytest plugin that replaces autotuning, which compiles every configuration, with one seeded choice.

The choice depends on the seed, the test's file and the kernel. So a file's tests share compiled kernels through the
disk cache, while other files and seeds cover other configurations.
"""

import random

import pytest


class OneConfig:
    def __init__(self, seed):
        self.seed, self.file, self.chosen = seed, "", {}

    def pytest_configure(self):
        from triton.runtime.autotuner import Autotuner

        # A library's subclass gets here through `super().run`.
        Autotuner.run = lambda tuner, *args, **kwargs: self.launch(tuner, args, kwargs)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item):
        self.file, self.chosen = item.nodeid.partition("::")[0], {}
        item.user_properties.append(("configs", self.chosen))

    def launch(self, tuner, args, kwargs):
        from triton.compiler.errors import CompileTimeAssertionFailure
        from triton.runtime.errors import OutOfResources, PTXASError

        name = tuner.base_fn.__name__
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        configs = list(tuner.prune_configs(kwargs) if len(tuner.configs) > 1 else tuner.configs)
        random.Random(f"{self.seed} {self.file} {name}").shuffle(configs)
        for config in configs:
            tuner.best_config = config
            self.chosen[name] = ", ".join(f"{key}={value}" for key, value in config.all_kwargs().items())
            values = {**tuner.nargs, **kwargs, **config.all_kwargs()}
            if len(tuner.configs) > 1:
                tuner.pre_hook(values, reset_only=True)  # as after tuning: clears the arrays in `reset_to_zero`
            if config.pre_hook:
                config.pre_hook(values)
            try:
                return tuner.fn.run(*args, **kwargs, **config.all_kwargs())
            except (OutOfResources, CompileTimeAssertionFailure, PTXASError):  # what autotuning passes over
                if config is configs[-1]:
                    raise
