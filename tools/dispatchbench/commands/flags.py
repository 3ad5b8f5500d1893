"""The flags and the output that commands have in common."""

import math
import sys
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..base.discovery import modules_in
from ..changes.selection import DEVICES
from ..comparison.metrics.registry import COSTS
from ..render import formats
from ..render.blocks import Block


def positive_int(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= sys.maxsize:
        raise ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def whole_number(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def positive_float(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a number above 0")


# The options of ``add_argument`` for each common kind of value.
FILE: dict[str, Any] = {"type": Path, "metavar": "FILE"}
DIR: dict[str, Any] = {"type": Path, "metavar": "DIR"}
COUNT: dict[str, Any] = {"type": positive_int, "metavar": "N"}
SECONDS: dict[str, Any] = {"type": positive_float, "metavar": "SECONDS"}
REGEXES: dict[str, Any] = {"action": "append", "metavar": "REGEX"}


class _Default(str):
    """A format that the user did not ask for."""


def add_format(parser: ArgumentParser, default: str = "text") -> None:
    text = f"output format (default: {default}, or colored tables on a terminal)"
    choices = list(modules_in(formats))
    parser.add_argument("--format", choices=choices, default=_Default(default), help=text)


def add_instrument(parser: ArgumentParser) -> None:
    text = "what to measure; instruction counts need valgrind, but no quiet machine (default: time)"
    parser.add_argument("--instrument", choices=list(COSTS), default="time", help=text)


def add_filter(parser: ArgumentParser) -> None:
    text = "select the cases in whose id REGEX is found; can be repeated"
    parser.add_argument("-b", "--bench", **REGEXES, help=text)


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument("--device", choices=DEVICES, help="select cases by device (default: both)")


def add_native(parser: ArgumentParser) -> None:
    text = "profile C++ too (not on macOS); a comparison then profiles only one case"
    parser.add_argument("--native", action="store_true", help=text)


def add_profile(parser: ArgumentParser, default: bool) -> None:
    text = f"profile the changed cases to find the cause (default: {'on' if default else 'off'})"
    parser.add_argument("--profile", action=BooleanOptionalAction, default=default, help=text)


def add_strictness(parser: ArgumentParser) -> None:
    either = parser.add_mutually_exclusive_group()
    allow = "exit with 0 in place of 4 if nothing got worse, but the change was not shown harmless"
    either.add_argument("--allow-unproven", action="store_true", help=allow)
    strict = (
        "also exit with 4 if any case is inconclusive, or if any changed line is not known to "
        "have run, as between two environments"
    )
    either.add_argument("--strict", action="store_true", help=strict)


def add_out(parser: ArgumentParser, default: str) -> None:
    text = f"save the results in DIR, or in a new folder in it if it has files (default: {default})"
    parser.add_argument("--out", **DIR, help=text)


def add_config(parser: ArgumentParser) -> None:
    text = "asv's configuration file (default: the nearest asv.conf.json)"
    parser.add_argument("--config", **FILE, help=text)


def add_machine(parser: ArgumentParser, default: str) -> None:
    text = f"use the results from this machine (default: {default})"
    parser.add_argument("--machine", metavar="NAME", help=text)


def show(output_format: str, blocks: Sequence[Block], data: dict[str, Any]) -> None:
    """Print a report in the format that ``add_format`` let the user choose."""
    if is_for_terminal(output_format):
        # Importing rich takes longer than a small `diff` does.
        from ..render.terminal import print_blocks

        print_blocks(blocks)
    else:
        sys.stdout.write(modules_in(formats)[output_format].render(blocks, data))


def is_for_terminal(output_format: str) -> bool:
    return isinstance(output_format, _Default) and sys.stdout.isatty()
