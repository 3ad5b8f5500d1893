"""The flags that name the code under test, and the cases to run on it."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..asv_results import asv_config
from ..base.errors import InputError
from ..base.text import code
from ..targets.resolve import Resolver
from ..targets.selection import Choice
from ..targets.side import Side, prepare
from . import flags

_TARGET = "a git ref, the word WORKTREE (your working tree) or the path of a Python environment"


def add_sides(parser: ArgumentParser, or_else: str = "") -> None:
    base = f"the code without the change: {_TARGET}; A...B compares the merge base with B{or_else}"
    parser.add_argument("base", metavar="BASE", help=base)
    head = "the code with the change; if omitted, BASE is compared with its parent commit"
    parser.add_argument("head", metavar="HEAD", nargs="?", help=head)


def add_repo(parser: ArgumentParser, fallback: str = "the current one") -> None:
    text = f"the git checkout to use (default: $DISPATCHBENCH_REPO, else {fallback})"
    parser.add_argument("--repo", **flags.DIR, help=text)


def add_package(parser: ArgumentParser) -> None:
    package = "import name of the package under test (default: $DISPATCHBENCH_PACKAGE, else torch)"
    parser.add_argument("--package", metavar="NAME", help=package)


def add_repository(parser: ArgumentParser) -> None:
    add_repo(parser)
    add_package(parser)
    cases = "a file that defines your own operands and calls (default: $DISPATCHBENCH_CASES)"
    parser.add_argument("--cases", type=Path, metavar="FILE.py", help=cases)


def add_choice(parser: ArgumentParser) -> None:
    flags.add_filter(parser)
    parser.add_argument("--all", action="store_true", help="include cases outside the default set")
    flags.add_device(parser)


def choice(args: Namespace) -> Choice:
    return Choice.given(args.bench, args.all, args.device)


def add_target(parser: ArgumentParser) -> None:
    parser.add_argument("--target", help=f"{_TARGET} (default: the installed package)")
    add_repository(parser)


def resolver(args: Namespace, configured: bool = True, around: Path = Path()) -> Resolver:
    """Find the code under test, for every command.

    Flags come first, then environment variables, then (if ``configured``) the `asv.conf.json` that
    `init` wrote, and last the git checkout that contains the directory ``around``.
    """
    package, cases = getattr(args, "package", None), getattr(args, "cases", None)
    if configured and not (args.repo or package or os.environ.get("DISPATCHBENCH_REPO")):
        package, configured_cases = asv_config.library_around()
        cases = cases or configured_cases
    if getattr(args, "target", "") is None:  # The installed package needs no repository.
        return Resolver(None, Resolver.package_name(package), cases=cases)
    return Resolver.open(args.repo, package, around, cases=cases)


def not_in_a_checkout(package: str) -> InputError:
    return InputError(
        f"This directory is not in a git checkout of {code(package)}. Change to one, or pass "
        "`--repo DIR`. For your own library, pass `--package NAME`."
    )


def open_side(args: Namespace) -> Side:
    """Prepare the side that the flags of ``add_target`` name."""
    if args.repo and args.target is None:
        raise InputError("`--repo` needs `--target`, which names the ref to measure.")
    found = resolver(args)
    target = found.installed() if args.target is None else found.resolve(args.target)
    if args.target is not None and target.kind == "installed":
        raise InputError(f"{code(args.target)} is not a Python environment. A ref needs `--repo`.")
    return prepare(found, target)
