"""The `rlx` command: flags, help, and exit statuses."""

import argparse
import gc
import io
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from rlx.core.errors import InputError, RlxError, printable, unknown
from rlx.core.version import __version__

COMMANDS = {
    "train": "learn a policy, a reward or features",
    "mcmc": "sample the reward posterior from a feature cache",
    "evaluate": "score policies: true return, and posterior return with a lower bound",
    "demos": "record demonstrations, or check and summarise a file of them",
    "rank": "ask a person for more preferences",
    "report": "compare finished runs in a table and a page",
    "export": "write a run's policy as a Stable-Baselines3 zip",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `rlx --help`.")


def _complete(request: list[str]) -> None:
    """Commands are completed here, and the rest by Hydra, which must not see the command."""
    from rlx.cli.launch import run_hydra

    command = "train"
    if any(each.startswith("query=") for each in request):
        _, command, *rest = [*os.environ.get("COMP_LINE", "").lstrip().split(maxsplit=2), "", ""]
        if not rest[0] and not (command and os.environ["COMP_LINE"].endswith(" ")):
            print(*(name for name in COMMANDS if name.startswith(command)), sep="\n")
            return
        os.environ["COMP_LINE"] = f"rlx {rest[0]}"
    if command in COMMANDS:
        run_hydra(command, ["-sc", *request], lambda: None)


def _run(arguments: list[str]) -> None:
    if arguments[:1] in (["-sc"], ["--shell-completion"]):
        return _complete(arguments[1:])
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("typed", nargs="*")
    parser.add_argument("--config-dir", "-cd", type=Path)
    for names in (("--help", "-h"), ("--resolve",), ("--version",), ("--hydra-help",)):
        parser.add_argument(*names, action="store_true")
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--multirun", "-m", action="store_true")
    modes.add_argument("--cfg", "-c", choices=["job", "hydra", "all"])
    parser.add_argument("--package", "-p")
    modes.add_argument("--info", "-i", nargs="?", const="all")
    given = vars(parser.parse_intermixed_args(arguments))
    typed, config_dir = given.pop("typed"), given.pop("config_dir")
    if (given["resolve"] or given["package"]) and not (given["cfg"] or given["help"]):
        parser.error("--resolve and --package go with --cfg")
    if given.pop("version"):
        print(f"rlx {__version__}")
    elif not typed or typed == ["help"]:
        commands = "\n".join(f"  {name:<10}{text}" for name, text in COMMANDS.items())
        print(Path(__file__).with_name("usage.txt").read_text().format(commands=commands), end="")
    elif typed[0] not in COMMANDS:
        raise unknown("command", typed[0], COMMANDS)
    else:
        from rlx.cli.launch import launch

        flags = [f"--{name.replace('_', '-')}" + ("" if on is True else f"={on}") for name, on in given.items() if on]
        launch(typed[0], typed[1:], flags, config_dir)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # NumPy's matrices here are small, and its idle threads would spin on the cores that the simulator needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000)  # at the usual 700, searching torch's modules for cycles takes a sixth of the start-up
    try:
        _run(sys.argv[1:])
    except RlxError as error:
        _fail(f"error: {error}", error.exit_status)
    except KeyboardInterrupt as interruption:
        _fail(str(interruption) or "Interrupted. Repeat the command to resume.", 1)
    except OSError as error:
        if error.errno is None:
            raise
        place = f" ({error.filename})" if error.filename else ""
        _fail(f"error: {error.strerror}{place}. What was saved is intact: fix that, then repeat the command.", 1)


def _fail(message: str, status: int) -> NoReturn:
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)
    sys.exit(status)
