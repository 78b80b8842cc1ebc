"""The `tilewright` command."""

from __future__ import annotations

import argparse
import importlib.util
import os
import shlex
import signal
import sys
from collections.abc import Sequence

import tilewright
from tilewright import _cache_folder, _switch
from tilewright.errors import TilewrightError


def _add_program_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("-n", dest="ranks", type=int, metavar="N", help="start N processes, as the ranks of one world")
    command.add_argument(
        "--device",
        choices=("cpu", "cuda"),
        help='where the program\'s "cuda" tensors and kernels go (default: the GPU if there is one)',
    )
    command.add_argument(
        "--ascend",
        choices=("a2", "a3", "950"),
        help="follow Triton-Ascend's rules, and compile each kernel for this NPU too, to refuse what it could not run",
    )
    command.add_argument(
        "--dump", metavar="FOLDER", help="write each stage of every kernel there, with line information"
    )
    # As in `python`, whatever follows the program's name is the program's own.
    command.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as `python -m` does")
    command.add_argument("-c", dest="code", nargs=argparse.REMAINDER, help="run a string, as `python -c` does")
    command.add_argument("script", nargs=argparse.REMAINDER, help="a script and its arguments")


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tilewright", description="Run Triton programs on CPUs and NVIDIA GPUs.")
    parser.add_argument("--version", action="version", version=f"tilewright {tilewright.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    run = commands.add_parser(
        "run",
        allow_abbrev=False,
        usage="tilewright run [options] (script.py | -m module | -c code) [argument ...]",
        help="run a Python program that says `import triton`, unchanged",
        description="Run a Python program, and its child processes, with Tilewright standing in for Triton.",
    )
    _add_program_options(run)
    for flag, level, text in (
        ("--check", "1", "stop at an access out of bounds, an overflowed offset, a race or a false hint"),
        ("--check-nan", "nan", "the same, and stop at the first NaN too"),
    ):
        run.add_argument(flag, dest="check", action="store_const", const=level, help=text)
    run.set_defaults(action=_run, parser=run)

    profile = commands.add_parser(
        "profile",
        allow_abbrev=False,
        usage="tilewright profile [options] (script.py | -m module | -c code) [argument ...]",
        help="run a program as `run` does, and report on its kernels",
        description="Run a program, then print each kernel's time, its use of the device, and remarks on its lines.",
    )
    _add_program_options(profile)
    profile.add_argument("--trace", metavar="FILE", help="write a timeline of the launches, which Perfetto opens")
    profile.add_argument(
        "--against", choices=("triton",), help="run the program under Triton too, and compare times and results"
    )
    profile.set_defaults(action=_profile, parser=profile)

    enable = commands.add_parser("enable", help="make `import triton` give Tilewright in this whole environment")
    enable.set_defaults(action=_turn, turn=_switch.enable)
    disable = commands.add_parser("disable", help="undo `enable`")
    disable.set_defaults(action=_turn, turn=_switch.disable)
    doctor = commands.add_parser("doctor", help="try the compiler, the devices, MPI and the cache, and give advice")
    doctor.set_defaults(action=_doctor)
    cache = commands.add_parser("cache", help="show the disk cache, or empty it")
    cache.add_argument("--clear", action="store_true", help="remove every entry")
    cache.set_defaults(action=_cache)
    return parser


def _program(options: argparse.Namespace) -> list[str]:
    """The program and its arguments, as `python` takes them."""
    for flag, words in (("-m", options.module), ("-c", options.code)):
        if words == []:
            options.parser.error(f"{flag} needs an argument")
        if words:
            return [flag, *words, *options.script]  # argparse gives `script` all that follows a `--`
    words = options.script[1:] if options.script[:1] == ["--"] else options.script
    if not words:
        options.parser.error("name a script, or give -m or -c")
    if not os.path.exists(words[0]):
        is_module = words[0].isidentifier() and importlib.util.find_spec(words[0])
        advice = f"; to run that module, say `tilewright {options.command} -m {shlex.join(words)}`" if is_module else ""
        options.parser.error(f"there is no file {words[0]!r}{advice}")
    return ["--", *words]


def _interpreter() -> list[str]:
    """This Python, with the options in `python -u -X dev -m tilewright`."""
    given = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv)]
    if sys.flags.ignore_environment or sys.flags.no_site:
        given = []  # these would turn off the start-up hook
    return [sys.executable, *(given[:-1] if given[-1:] == ["-m"] else [])]


def _prepare(options: argparse.Namespace) -> tuple[list[str], dict[str, str]]:
    """The command that runs the program, and its environment."""
    if options.ascend:
        os.environ["TILEWRIGHT_ASCEND"] = options.ascend
    # A fresh interpreter runs the program: so its `__main__`, tracebacks, signals and exit status are Python's own,
    # and it is set up by the very hook that sets up its children.
    from tilewright.compat._session import child_environment, choose_device

    command = [*_interpreter(), *_program(options)]
    environment = {**os.environ, **child_environment(choose_device(options.device))}
    if options.dump:
        folder = os.path.abspath(os.path.expanduser(options.dump))
        environment |= {"TILEWRIGHT_DUMP_DIR": folder, "TILEWRIGHT_LINE_INFO": "1"}
    return command, environment


def _run(options: argparse.Namespace) -> int:
    command, environment = _prepare(options)
    if options.check:
        environment["TILEWRIGHT_CHECK"] = options.check
    sys.stdout.flush()
    if options.ranks is not None:
        from tilewright.dist._launcher import run_ranks

        return run_ranks(command, environment, options.ranks)
    os.execve(command[0], command, environment)


def _profile(options: argparse.Namespace) -> int:
    from tilewright._profiler.command import profile

    if options.against and (options.ranks is not None or options.ascend):
        options.parser.error("--against cannot be given with -n or --ascend, since Triton runs neither")
    return profile(*_prepare(options), options.ranks, options.trace, compares=bool(options.against))


def _turn(options: argparse.Namespace) -> int:
    print(options.turn())
    return 0


def _doctor(options: argparse.Namespace) -> int:
    from tilewright._doctor import report

    return 0 if report() else 1


def _cache(options: argparse.Namespace) -> int:
    print(_cache_folder.clear() if options.clear else _cache_folder.describe())
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    options = _make_parser().parse_args(arguments)
    try:
        status: int = options.action(options)
        print(end="", flush=True)
        return status
    except BrokenPipeError:  # a reader such as `head` has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits
        return 128 + signal.SIGPIPE
    except (TilewrightError, OSError) as error:
        print(f"tilewright: {error}", file=sys.stderr)
        return 1
