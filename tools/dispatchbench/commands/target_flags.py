"""The flags that name the code under test, and the cases to run on it."""

import contextlib
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..base.errors import InputError
from ..base.text import code
from ..changes.selection import Choice
from ..comparison import inputs
from ..comparison.programs.cases import check_sources, with_programs
from ..instruments.inspector import Conditions
from ..targets.preparer import Preparer
from ..targets.resolve import Resolver, Target
from ..targets.side import Side
from . import flags

_TARGET = "a git ref, the word WORKTREE (your working tree) or the path of a Python environment"


def add_sides(parser: ArgumentParser, or_else: str = "", several: bool = False) -> None:
    base = f"the code without the change: {_TARGET}; A...B compares the merge base with B{or_else}"
    parser.add_argument("base", metavar="BASE", help=base)
    head = "the code with the change; if omitted, BASE is compared with its parent commit"
    parser.add_argument("head", metavar="HEAD", nargs="?", help=head)
    if several:
        parser.add_argument(
            "more_heads",
            metavar="MORE",
            nargs="*",
            help="more heads, each of which is compared with BASE",
        )


def add_repo(parser: ArgumentParser, fallback: str = "the current one") -> None:
    text = f"the git checkout to use (default: $DISPATCHBENCH_REPO, else {fallback})"
    parser.add_argument("--repo", **flags.DIR, help=text)


def add_package(parser: ArgumentParser) -> None:
    package = (
        "import name of the package under test, such as qty or acme.qty (default: "
        "$DISPATCHBENCH_PACKAGE, else the library that the checkout holds, else torch)"
    )
    parser.add_argument("--package", metavar="NAME", help=package)


def add_repository(parser: ArgumentParser) -> None:
    add_repo(parser)
    add_package(parser)
    cases = "a file that defines your own operands and calls (default: $DISPATCHBENCH_CASES)"
    parser.add_argument("--cases", type=Path, metavar="FILE.py", help=cases)


def add_statements(parser: ArgumentParser) -> None:
    stmt = "time this code in place of the built-in cases, as timeit would; can be repeated"
    parser.add_argument("--stmt", action="append", metavar="CODE", help=stmt)
    setup = "untimed code that runs first, with torch already imported; can be repeated"
    parser.add_argument("--setup", action="append", metavar="CODE", help=setup)


def add_choice(parser: ArgumentParser) -> None:
    flags.add_filter(parser)
    every = "include cases outside the default set; with -b, keep every compiled case that matches"
    parser.add_argument("--all", action="store_true", help=every)
    flags.add_device(parser)


def add_sources(parser: ArgumentParser, searches: bool = False) -> None:
    """``searches`` says that the command has a diff, for which it looks through the tests."""
    source = (
        "time these pytest tests or benchmarks, asv benchmarks, or scripts that use timeit or "
        "torch.utils.benchmark, in place of the default cases; can be repeated"
    )
    parser.add_argument(
        "--from", dest="sources", action="append", metavar="PATH[::NAME]", help=source
    )
    if searches:
        no_tests = "do not run the repository's tests to find calls that run the change"
        parser.add_argument("--no-tests", dest="tests", action="store_false", help=no_tests)


def choice(args: Namespace) -> Choice:
    given = vars(args).get
    tests = given("tests", True)
    return Choice.given(given("bench"), given("all", False), given("device"), args.sources, tests)


def add_target_name(parser: ArgumentParser) -> None:
    parser.add_argument("--target", help=f"{_TARGET} (default: the installed package)")


def add_target(parser: ArgumentParser) -> None:
    add_target_name(parser)
    add_repository(parser)


def resolver(args: Namespace, configured: bool = True, around: Path = Path()) -> Resolver:
    """Find the code under test, from whichever of these flags the command has."""
    given = vars(args).get
    sides = [name for name in map(given, ("base", "head", "target")) if name]
    sides += given("more_heads", [])
    found = inputs.open_resolver(
        args.repo,
        given("package"),
        given("cases"),
        codes=given("stmt") or (),
        setups=given("setup") or (),
        device=given("device"),
        sides=None if given("target", "") is None else sides,
        configured=configured,
        around=around,
    )
    found.timeout_s = given("timeout") or found.timeout_s
    return found


def not_in_a_checkout(package: str) -> InputError:
    return InputError(
        f"This directory is not in a git checkout of {code(package)}. Change to one, or pass "
        "`--repo DIR`. For your own library, pass `--package NAME`."
    )


def open_side(resolver: Resolver, target: Target, choice: Choice) -> Side:
    """Prepare one side, with the tests and benchmarks that ``choice`` names."""
    with contextlib.closing(Preparer(resolver)) as preparer:
        return side_of(preparer, target, choice)


def side_of(preparer: Preparer, target: Target, choice: Choice) -> Side:
    check_sources(preparer, target, choice)
    side = preparer.to_time(target)
    return with_programs(preparer, [target], [side], None, choice, Conditions())[0][0]


def open_target(args: Namespace) -> tuple[Resolver, Target]:
    if args.repo and args.target is None:
        raise InputError("`--repo` needs `--target`, which names the ref to measure.")
    found = resolver(args)
    target = found.installed() if args.target is None else found.resolve(args.target)
    if args.target is not None and target.kind == "installed":
        raise InputError(f"{code(args.target)} is not a Python environment. A ref needs `--repo`.")
    return found, target
