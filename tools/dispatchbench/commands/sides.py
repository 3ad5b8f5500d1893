"""The flags that name the code under test, and the cases to run on it."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from .. import asv_config
from ..errors import InputError
from ..selection import DEVICES, Choice
from ..targets.resolve import Resolver
from ..targets.side import Side, prepare
from ..text import code
from . import shared


def add_repository(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--repo", type=Path, metavar="DIR", help="the checkout (default: $DISPATCHBENCH_REPO)"
    )
    parser.add_argument(
        "--package", metavar="NAME", help="its package (default: $DISPATCHBENCH_PACKAGE, or torch)"
    )
    parser.add_argument(
        "--cases",
        type=Path,
        metavar="FILE.py",
        help="adds your own operands and calls (default: $DISPATCHBENCH_CASES)",
    )


def add_choice(parser: ArgumentParser) -> None:
    shared.add_filter(parser)
    parser.add_argument("--all", action="store_true", help="every case, and not the default set")
    parser.add_argument("--device", choices=DEVICES, help="only its cases (default: both)")


def choice(args: Namespace) -> Choice:
    return Choice.given(args.bench, args.all, args.device)


def add_target(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--target",
        help="a ref of the checkout, WORKTREE, or a Python environment (default: the installed)",
    )
    add_repository(parser)


def with_library(args: Namespace) -> Namespace:
    """Where no flag names the code under test, what `init` noted for this checkout does."""
    if args.repo or args.package or os.environ.get("DISPATCHBENCH_REPO"):
        return args
    package, cases = asv_config.library_around()
    return Namespace(**{**vars(args), "package": package, "cases": args.cases or cases})


def open_side(args: Namespace) -> Side:
    """The side that the flags of ``add_target`` name."""
    args = with_library(args)
    if args.target is None:
        if args.repo:
            raise InputError("`--repo` needs `--target`, to say which ref of it to measure.")
        resolver = Resolver(None, Resolver.package_name(args.package), cases=args.cases)
        return prepare(resolver, resolver.installed())
    resolver = Resolver.open(args.repo, args.package, around=Path(), cases=args.cases)
    target = resolver.resolve(args.target)
    if target.kind == "installed":
        raise InputError(f"{code(args.target)} is no Python environment. For a ref, add `--repo`.")
    return prepare(resolver, target)
