"""Each rank multiplies matrices under `group_profile`, in the folder that is named."""

import os
import sys

import torch
from triton_dist.profiler_utils import group_profile
from triton_dist.utils import finalize_distributed, initialize_distributed

os.chdir(sys.argv[1])
group = initialize_distributed()
for name, options in {"off": {"do_prof": False}, "apart": {"merge_group": False}, "all/ranks": {}}.items():
    with group_profile(name, group=group, **options):
        torch.ones(4, 4) @ torch.ones(4, 4)
finalize_distributed()
