"""The flags and the output that commands have in common."""

from __future__ import annotations

import math
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Sequence
from typing import Any

from ..render.document import Block, to_markdown, to_text
from ..storage import dump_json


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
    choices = ("text", "markdown", "json")
    parser.add_argument("--format", choices=choices, default=default, help=f"default: {default}")


def add_instrument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--instrument",
        choices=("time", "instructions"),
        default="time",
        help="`instructions` counts under valgrind, whatever the machine's load (default: time)",
    )


def add_filter(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-b", "--bench", action="append", metavar="REGEX", help="searched in case ids; repeatable"
    )


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def show(output_format: str, blocks: Sequence[Block], document: dict[str, Any]) -> None:
    if output_format == "json":
        sys.stdout.write(dump_json(document))
    else:
        sys.stdout.write(to_markdown(blocks) if output_format == "markdown" else to_text(blocks))
