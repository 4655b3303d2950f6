"""The `hystfmu` command. Each subcommand is a module with `configure` and `execute`, which imports lazily."""

import argparse
import os
import re
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from hystfmu.errors import HystfmuError, OutOfRangeWarning

COMMANDS = {
    "demo": "build four FMUs, simulate them and plot the result",
    "list": "name the shipped models",
    "info": "show a model's card, ranges and drives",
    "fit": "train a model on measurements",
    "run": "step a model through a table of its drive",
    "loss": "give the core loss of a simulated or measured waveform",
    "report": "compare a model with measurements in one HTML page",
    "export": "write an FMU, a Modelica package, a SPICE subcircuit or plain C",
}


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a plain number. Write it without its unit, as 0.5e-3, and part several by spaces"
        ) from None


class _Parser(argparse.ArgumentParser):
    """Takes numbers as engineers write them, and gives an error without the long usage that would bury it."""

    def __init__(self, **traits: Any) -> None:
        super().__init__(**traits)
        self.register("type", float, _number)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # before Python 3.14, -5e-2 passes for an option

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"hystfmu: error: {message}. See `{self.prog} --help`\n")


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="hystfmu", description="Measured magnetic cores in circuit simulation.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", dest="command", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
    name = parser.parse_args(arguments[:1] or ["--help"]).command

    command, module = commands.choices[name], import_module(f"hystfmu.cli.{name}")
    module.configure(command)
    command.set_defaults(execute=module.execute)
    args, unknown = command.parse_known_intermixed_args(arguments[1:])  # so that files may follow options
    if unknown:
        hint = "" if unknown[0].startswith("-") else ". Put quotes around a name that has spaces"
        command.error(f"unrecognised arguments: {' '.join(unknown)}{hint}")
    return args


def main(arguments: Sequence[str] | None = None) -> int:
    args = _parse(sys.argv[1:] if arguments is None else arguments)
    if hasattr(sys.stdout, "reconfigure"):  # cards hold symbols that a Windows pipe's code page lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    if arguments is None:  # as the command, and not inside another program
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # so that unfinished files are removed
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", OutOfRangeWarning)
            warnings.showwarning = lambda message, *_, **__: print(f"hystfmu: warning: {message}", file=sys.stderr)
            args.execute(args)
        sys.stdout.flush()
    except BrokenPipeError:  # a reader such as `head` has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush would fail too
        return 1
    except (HystfmuError, OSError) as error:
        print(f"hystfmu: error: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print("hystfmu: error: the memory ran out. Thin the data out, or give fewer files at once", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("hystfmu: interrupted", file=sys.stderr)
        return 130
    return 0
