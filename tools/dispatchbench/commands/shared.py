"""The flags and the output that commands have in common."""

from __future__ import annotations

import contextlib
import math
import signal
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..comparison.model import Comparison
from ..errors import InputError
from ..render.document import Block, to_markdown, to_text
from ..render.summary import summary
from ..storage import dump_json, write_text
from ..targets.resolve import Resolver
from ..targets.side import Side, prepare
from ..text import code


def positive_int(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= sys.maxsize:
        raise ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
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


def add_filter(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-b", "--bench", action="append", metavar="REGEX", help="searched in case ids; repeatable"
    )


def add_repository(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--repo", type=Path, metavar="DIR", help="the checkout (default: $DISPATCHBENCH_REPO)"
    )
    parser.add_argument(
        "--package", metavar="NAME", help="its package (default: $DISPATCHBENCH_PACKAGE, or torch)"
    )


def add_target(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--target",
        help="a ref of the checkout, WORKTREE, or a Python environment (default: the installed)",
    )
    add_repository(parser)


def open_side(args: Namespace) -> Side:
    """The side that the flags of ``add_target`` name."""
    if args.target is None:
        if args.repo:
            raise InputError("`--repo` needs `--target`, to say which ref of it to measure.")
        resolver = Resolver(None, Resolver.package_name(args.package))
        return prepare(resolver, resolver.installed())
    resolver = Resolver.open(args.repo, args.package, around=Path())
    target = resolver.resolve(args.target)
    if target.kind == "installed":
        raise InputError(f"{code(args.target)} is no Python environment. For a ref, add `--repo`.")
    return prepare(resolver, target)


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def show(output_format: str, blocks: Sequence[Block], document: dict[str, Any]) -> None:
    if output_format == "json":
        sys.stdout.write(dump_json(document))
    else:
        sys.stdout.write(to_markdown(blocks) if output_format == "markdown" else to_text(blocks))


def show_summary(output_format: str, comparison: Comparison) -> None:
    show(output_format, summary(comparison), comparison.to_json())


def save_summary(out: Path, comparison: Comparison) -> None:
    write_text(out / "report.json", dump_json(comparison.to_json()))
    write_text(out / "summary.md", to_markdown(summary(comparison)))


@contextlib.contextmanager
def _handling(handle: Callable[[], None]) -> Iterator[None]:
    stops = (signal.SIGINT, signal.SIGTERM)
    before = {number: signal.signal(number, lambda *_: handle()) for number in stops}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def interruptible() -> contextlib.AbstractContextManager[None]:
    """SIGTERM, which a cancelled CI job gets, acts as Ctrl-C does."""

    def interrupt() -> None:
        raise KeyboardInterrupt

    return _handling(interrupt)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C waits for the end of the block."""
    caught: list[bool] = []
    with _handling(lambda: caught.append(True)):
        yield
    if caught:
        raise KeyboardInterrupt
