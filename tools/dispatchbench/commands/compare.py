"""Measure two targets against each other, give each case a verdict, and explain what got slower.

Examples:
  dispatchbench compare main...WORKTREE
  dispatchbench compare v2.12.0 my-branch --repo ~/pytorch -b add/tensor/cpu --margin 30ns
  dispatchbench compare main...WORKTREE --instrument instructions
"""

from __future__ import annotations

import random
import time
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from dataclasses import replace
from pathlib import Path
from typing import get_args

from ..base.signals import interruptible, uninterrupted
from ..comparison import engine
from ..comparison.model import Comparison
from ..errors import Exit, InputError
from ..explain import with_counts_kept, with_worst_profiled
from ..instruments.callgrind import instrument as counting
from ..instruments.callgrind.instrument import Instructions
from ..instruments.callgrind.rule import THRESHOLD
from ..instruments.callgrind.valgrind import BLOCKS, QUICK_BLOCKS, Valgrind
from ..instruments.timing.instrument import (
    MOST_SECONDS,
    QUICK_PAIRS,
    SECONDS_PER_CASE,
    TIMEOUT_S,
    Settings,
    Timing,
)
from ..instruments.timing.lanes import DEFAULT_LANES, choose_cores
from ..render.progress import watching
from ..selection import Choice
from ..stats.units import Unit
from ..stats.verdict import DEFAULT_MARGIN, Margin
from ..storage import new_run_dir
from ..targets.resolve import Resolver
from ..targets.side import Preparer, Side
from ..text import code
from . import shared, sides, summaries

_SAMPLES = "samples.json"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "base", metavar="BASE", help="a ref, WORKTREE or a Python environment; or A...B for both"
    )
    parser.add_argument("head", metavar="HEAD", nargs="?")
    sides.add_choice(parser)
    shared.add_instrument(parser)
    parser.add_argument(
        "--margin",
        type=_margin,
        metavar="SIZE",
        help="what `unchanged` is within: 50ns, 200instructions, 1%%, or two as 50ns,1%% "
        "(default for times: the larger of "
        f"{' and '.join(DEFAULT_MARGIN.parts()).replace('%', '%%')})",
    )
    parser.add_argument(
        "--max-time",
        type=shared.positive_float,
        metavar="SECONDS",
        help="before profiling, and not counting hangs "
        f"(default: {SECONDS_PER_CASE} a case, and at most {MOST_SECONDS})",
    )
    parser.add_argument(
        "--quick",
        action="store_true",
        help=f"stop after {QUICK_PAIRS} pairs, so finding large changes only, and profile one case",
    )
    parser.add_argument(
        "--profile",
        action=BooleanOptionalAction,
        default=True,
        help="record the worst few slower cases with py-spy, and name the frames",
    )
    parser.add_argument("--native", action="store_true", help="add C++ frames (not on macOS)")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="where to keep it all (default: your data folder)"
    )
    parser.add_argument(
        "--cores",
        type=shared.positive_int,
        metavar="N",
        help=f"the most to use, each for two torch processes (default: {DEFAULT_LANES})",
    )
    parser.add_argument(
        "--timeout",
        type=shared.positive_float,
        default=TIMEOUT_S,
        metavar="SECONDS",
        help=f"after which a case has hung (default: {TIMEOUT_S:g})",
    )
    parser.add_argument("--seed", type=int, metavar="N", help="of every order (default: random)")
    sides.add_repository(parser)
    shared.add_format(parser, default="markdown")


def execute(args: Namespace) -> Exit:
    with interruptible():
        return _compare(args)


def _compare(args: Namespace) -> Exit:
    """What is quick to check comes first."""
    choice = sides.choice(args)
    instrument: Timing | Instructions
    if args.instrument == "time":
        instrument = Timing(_settings(args, choice))
    else:
        instrument = Instructions(_count_settings(args, choice))
    args = sides.with_library(args)
    resolver = Resolver.open(args.repo, args.package, around=Path(), cases=args.cases)
    base, head = resolver.resolve_pair(args.base, args.head)
    resolver.check_comparable(base, head)
    out = new_run_dir(args.out)

    shared.progress(f"Preparing {code(base.name)} and {code(head.name)}")
    preparer = Preparer(resolver)
    with watching(instrument.announcement) as watch:
        comparison = engine.compare(base, head, choice, instrument, preparer, watch)
    try:
        # Saved before profiling, which takes long enough to be killed in.
        with uninterrupted():
            summaries.save_summary(out, comparison)
            instrument.save_samples(out / _SAMPLES)
        if isinstance(instrument, Instructions):
            comparison = with_counts_kept(comparison, instrument.counts, out)
        elif args.profile and not comparison.partial and comparison.having("slower"):
            comparison = _profiled(args, comparison, preparer.side(base), preparer.side(head), out)
        summaries.save_summary(out, comparison)
    except KeyboardInterrupt:
        comparison = engine.interrupted(comparison)
        summaries.save_summary(out, comparison)
    finally:
        # A disk that has filled up must not cost the result.
        summaries.show_summary(args.format, comparison)
    shared.progress(f"Saved in {out}")
    return comparison.status


def _profiled(
    args: Namespace, comparison: Comparison, base: Side, head: Side, out: Path
) -> Comparison:
    started = time.monotonic()
    ours, theirs = (
        replace(side, launcher=replace(side.launcher, timeout_s=args.timeout))
        for side in (base, head)
    )
    comparison = with_worst_profiled(
        comparison, (ours, theirs), out, shared.progress, args.native, args.quick
    )
    assert comparison.pairing is not None
    pairing = replace(comparison.pairing, profiling_seconds=time.monotonic() - started)
    return replace(comparison, pairing=pairing)


def _flags(args: Namespace) -> list[str]:
    flags = ["--timeout", f"{args.timeout:g}"] if args.timeout != TIMEOUT_S else []
    return flags + ["--no-profile"] * (not args.profile)


def _settings(args: Namespace, choice: Choice) -> Settings:
    flags = ["--cores", str(args.cores)] if args.cores else []
    run_flags = choice.flags + ["--quick"] * args.quick
    run_flags += ["--max-time", f"{args.max_time:g}"] if args.max_time else []
    return Settings(
        margin=_margin_in("ns", args.margin, DEFAULT_MARGIN),
        max_time_s=args.max_time,
        quick=args.quick,
        timeout_s=args.timeout,
        cores=choose_cores(args.cores or DEFAULT_LANES),
        seed=random.getrandbits(32) if args.seed is None else args.seed,
        started=time.monotonic(),
        flags=flags + _flags(args) + ["--native"] * args.native,
        run_flags=run_flags,
    )


def _count_settings(args: Namespace, choice: Choice) -> counting.Settings:
    for_timing = {"--max-time": args.max_time, "--cores": args.cores, "--seed": args.seed}
    if given := [flag for flag, value in for_timing.items() if value is not None]:
        raise InputError(f"`{given[0]}` is for timing. Leave it out to count instructions.")
    margin = _margin_in("instructions", args.margin, THRESHOLD)
    flags = ["--instrument", "instructions", *margin.flags(THRESHOLD, "instructions")]
    return counting.Settings(
        valgrind=Valgrind.find(),
        margin=margin,
        blocks=QUICK_BLOCKS if args.quick else BLOCKS,
        with_frames=args.profile,
        timeout_s=args.timeout,
        started=time.monotonic(),
        flags=flags + _flags(args) + choice.flags + ["--quick"] * args.quick,
    )


def _margin(text: str) -> tuple[Margin, set[str]]:
    """With the units that it names."""
    amount, share, units = 0.0, 0.0, set()
    try:
        for part in map(str.strip, text.split(",")):
            if part.endswith("%"):
                share = max(share, shared.positive_float(part[:-1]) / 100)
            else:
                unit = max(filter(part.endswith, get_args(Unit)), key=len, default="")
                amount = max(amount, shared.positive_float(part.removesuffix(unit)))
                units.add(unit)
    except ArgumentTypeError:
        raise ArgumentTypeError(
            f"{text!r} is not a size such as 50ns, 200instructions, 1% or 50ns,1%"
        ) from None
    return Margin(amount, share), units - {""}


def _margin_in(unit: Unit, given: tuple[Margin, set[str]] | None, default: Margin) -> Margin:
    margin, units = given or (default, set())
    if others := units - {unit}:
        raise InputError(f"`--margin` is in {others.pop()}, but this run measures {unit}.")
    return margin
