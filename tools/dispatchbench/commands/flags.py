"""The flags and the output that commands have in common."""

import math
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Sequence
from typing import Any

from ..base.discovery import modules_in
from ..instruments.registry import INSTRUMENTS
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


def add_format(parser: ArgumentParser, default: str = "text") -> None:
    choices = list(modules_in(formats))
    parser.add_argument("--format", choices=choices, default=default, help=f"default: {default}")


def add_instrument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--instrument",
        choices=list(INSTRUMENTS),
        default="time",
        help="`instructions` counts under valgrind, whatever the machine's load (default: time)",
    )


def add_filter(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-b", "--bench", action="append", metavar="REGEX", help="searched in case ids; repeatable"
    )


def show(output_format: str, blocks: Sequence[Block], data: dict[str, Any]) -> None:
    """Print a report in the format that ``add_format`` let the user choose."""
    sys.stdout.write(modules_in(formats)[output_format].render(blocks, data))
