"""The flags that name the code under test, and the cases to run on it."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..asv_results import asv_config
from ..base.errors import InputError
from ..base.text import code
from ..targets.resolve import Resolver
from ..targets.selection import DEVICES, Choice
from ..targets.side import Side, prepare
from . import flags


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
    flags.add_filter(parser)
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


def resolver(args: Namespace, configured: bool = True, around: Path = Path()) -> Resolver:
    """Find the code under test, for every command.

    Flags come first, then environment variables, then (if ``configured``) the `asv.conf.json` that
    `init` wrote, and last the git checkout ``around`` a folder.
    """
    package, cases = getattr(args, "package", None), getattr(args, "cases", None)
    if configured and not (args.repo or package or os.environ.get("DISPATCHBENCH_REPO")):
        package, configured_cases = asv_config.library_around()
        cases = cases or configured_cases
    return Resolver.open(args.repo, package, around, cases=cases)


def open_side(args: Namespace) -> Side:
    """Prepare the side that the flags of ``add_target`` name."""
    if args.repo and args.target is None:
        raise InputError("`--repo` needs `--target`, to say which ref of it to measure.")
    found = resolver(args)
    target = found.installed() if args.target is None else found.resolve(args.target)
    if args.target is not None and target.kind == "installed":
        raise InputError(f"{code(args.target)} is no Python environment. For a ref, add `--repo`.")
    return prepare(found, target)
