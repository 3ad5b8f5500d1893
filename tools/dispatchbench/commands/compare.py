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
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import get_args

from .. import counted_comparison as counting
from ..any_comparison import interrupted, margin_flags
from ..comparison.counts import THRESHOLD
from ..comparison.model import Comparison
from ..comparison.units import Unit
from ..comparison.verdict import DEFAULT_MARGIN, Margin
from ..errors import Exit, InputError
from ..explain import with_counts_kept, with_worst_profiled
from ..measure.lanes import DEFAULT_LANES, choose_cores
from ..measure.valgrind import BLOCKS, QUICK_BLOCKS, Valgrind
from ..paired_comparison import (
    MOST_SECONDS,
    SECONDS_PER_CASE,
    Settings,
    compare_paired,
)
from ..results import counts, trials
from ..selection import Choice
from ..storage import new_run_dir
from ..targets.resolve import Resolver
from ..targets.side import Side, prepare
from ..text import code
from ..threads import in_background
from . import shared, sides, summaries
from .progress_bar import watching

# Imports apart, the longest that a sound case keeps silent is while CUDA starts.
_TIMEOUT_S = 30.0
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
        help="stop at the fewest pairs that can show a change, and profile one case",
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
        default=_TIMEOUT_S,
        metavar="SECONDS",
        help=f"after which a case has hung (default: {_TIMEOUT_S:g})",
    )
    parser.add_argument("--seed", type=int, metavar="N", help="of every order (default: random)")
    sides.add_repository(parser)
    shared.add_format(parser, default="markdown")


def execute(args: Namespace) -> Exit:
    with shared.interruptible():
        return (_time if args.instrument == "time" else _count)(args, sides.choice(args))


def _time(args: Namespace, choice: Choice) -> Exit:
    settings = _settings(args, choice)
    base, head, ids, out = _prepare(args, choice)
    shared.progress("Timing both sides in pairs")
    with watching() as watch:
        comparison, measured = compare_paired(base, head, ids, settings, watch)

    def explain() -> Comparison:
        wanted = args.profile and not comparison.partial and comparison.having("slower")
        return _profiled(args, comparison, base, head, out) if wanted else comparison

    return _finish(args, comparison, out, partial(trials.save, out / _SAMPLES, measured), explain)


def _count(args: Namespace, choice: Choice) -> Exit:
    settings = _count_settings(args, choice)
    base, head, ids, out = _prepare(args, choice)
    shared.progress("Counting both sides under valgrind, which takes half a minute to start")
    with watching() as watch:
        comparison, counted = counting.compare_counted(base, head, ids, settings, watch)

    save = partial(counts.save, out / _SAMPLES, counted)
    return _finish(args, comparison, out, save, partial(with_counts_kept, comparison, counted, out))


def _finish(
    args: Namespace,
    comparison: Comparison,
    out: Path,
    save_samples: Callable[[], None],
    explain: Callable[[], Comparison],
) -> Exit:
    try:
        # Saved before profiling, which takes long enough to be killed in.
        with shared.uninterrupted():
            summaries.save_summary(out, comparison)
            save_samples()
        comparison = explain()
        summaries.save_summary(out, comparison)
    except KeyboardInterrupt:
        comparison = interrupted(comparison)
        summaries.save_summary(out, comparison)
    finally:
        # A disk that has filled up must not cost the result.
        summaries.show_summary(args.format, comparison)
    shared.progress(f"Saved in {out}")
    return comparison.status


def _prepare(args: Namespace, choice: Choice) -> tuple[Side, Side, list[str], Path]:
    """What is quick to check comes first."""
    args = sides.with_library(args)
    resolver = Resolver.open(args.repo, args.package, around=Path(), cases=args.cases)
    base, head = resolver.resolve_pair(args.base, args.head)
    resolver.check_comparable(base, head)
    out = new_run_dir(args.out)
    shared.progress(f"Preparing {code(base.name)} and {code(head.name)}")
    both = [in_background(partial(prepare, resolver, target)) for target in (base, head)]
    ours, theirs = (each.result() for each in both)
    return ours, theirs, choice.among({**ours.cases, **theirs.cases}), out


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
    flags = ["--timeout", f"{args.timeout:g}"] if args.timeout != _TIMEOUT_S else []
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
    flags = ["--instrument", "instructions", *margin_flags(margin, THRESHOLD, "instructions")]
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
