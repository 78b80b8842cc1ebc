"""Where Triton defines the functions of `extra.cuda`."""

from . import *  # noqa: F403
