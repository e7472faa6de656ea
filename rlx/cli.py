"""The `rlx` command: flags, help, and exit statuses."""

import argparse
import gc
import io
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from rlx import __version__
from rlx.core.errors import InputError, RlxError, unknown
from rlx.report.summaries import printable

COMMANDS = {
    "train": "learn a policy, a reward or features",
    "mcmc": "sample the reward posterior from a feature cache",
    "evaluate": "score policies: true return, and posterior return with a lower bound",
    "demos": "record demonstrations, or check and summarise a file of them",
    "rank": "ask a person for more preferences",
    "report": "compare finished runs in a table and a page",
    "export": "write a run's policy as a Stable-Baselines3 zip",
}
USAGE = """\
rlx learns rewards and policies from demonstrations.

usage: rlx <command> [-m] key=value ...

commands:
{commands}

examples:
  rlx train algo=airl env=halfcheetah              bundled demonstrations, nothing to download
  rlx evaluate algo=airl env=halfcheetah           the same words find the same run
  rlx train -m algo=gail,airl env=pendulum seed=0,1,2
  rlx train algo=gail env=gym env.id=my_module:MyEnv-v0 demos=mine.npz
  rlx mcmc algo=brex features=episodes.csv

flags:
  -m, --multirun      sweep over comma-separated values
  --config-dir DIR    add your own YAML files
  --cfg job           print the composed config instead of running it
  -sc install=bash    print a script for tab completion; also zsh and fish
  --version

`rlx <command> --help` lists every key; with algo= and env= it shows their values."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `rlx --help`.")


def _complete(request: list[str]) -> None:
    """Commands are completed here, and the rest by Hydra, which must not see the command."""
    from rlx.stages.launch import run_hydra

    command = "train"
    if any(word.startswith("query=") for word in request):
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
    parser.add_argument("words", nargs="*")
    parser.add_argument("--config-dir", "-cd", type=Path)
    for names in (("--help", "-h"), ("--multirun", "-m"), ("--resolve",), ("--version",), ("--hydra-help",)):
        parser.add_argument(*names, action="store_true")
    parser.add_argument("--cfg", "-c", choices=["job", "hydra", "all"])
    parser.add_argument("--package", "-p")
    parser.add_argument("--info", "-i", nargs="?", const="all")
    given = vars(parser.parse_intermixed_args(arguments))
    words, config_dir = given.pop("words"), given.pop("config_dir")
    if given.pop("version"):
        print(f"rlx {__version__}")
    elif not words or words == ["help"]:
        print(USAGE.format(commands="\n".join(f"  {name:<10}{text}" for name, text in COMMANDS.items())))
    elif words[0] not in COMMANDS:
        raise unknown("command", words[0], COMMANDS)
    else:
        from rlx.stages.launch import launch

        flags = [f"--{name.replace('_', '-')}" + ("" if on is True else f"={on}") for name, on in given.items() if on]
        launch(words[0], words[1:], flags, config_dir)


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
