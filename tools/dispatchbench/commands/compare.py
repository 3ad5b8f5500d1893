"""Measure two targets against each other, give each case a verdict, and explain what got slower.

Examples:
  dispatchbench compare main...WORKTREE
  dispatchbench compare v2.12.0 my-branch --repo ~/pytorch -b add/tensor/cpu --margin 30ns
  dispatchbench compare main...WORKTREE --instrument instructions
"""

import time
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from dataclasses import replace
from pathlib import Path

from ..base.errors import Exit, InputError
from ..base.signals import interruptible, uninterrupted
from ..base.storage import new_run_dir
from ..base.text import code
from ..comparison import engine
from ..comparison.model import Comparison
from ..comparison.profiling import with_profiles_saved, with_worst_profiled
from ..comparison.summary import save_summary, summary
from ..instruments.protocol import TIMEOUT_S, Options
from ..instruments.registry import INSTRUMENTS, instrument_class
from ..instruments.timing.instrument import (
    MOST_SECONDS,
    QUICK_PAIRS,
    SECONDS_PER_CASE,
)
from ..instruments.timing.runner import DEFAULT_CORES
from ..render.progress import progress, watching
from ..stats.verdict import DEFAULT_MARGIN, Margin
from ..targets.side import Preparer, Side
from . import flags, target_flags

_SAMPLES = "samples.json"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "base", metavar="BASE", help="a ref, WORKTREE or a Python environment; or A...B for both"
    )
    parser.add_argument("head", metavar="HEAD", nargs="?")
    target_flags.add_choice(parser)
    flags.add_instrument(parser)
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
        type=flags.positive_float,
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
        type=flags.positive_int,
        metavar="N",
        help=f"the most to use, each for two torch processes (default: {DEFAULT_CORES})",
    )
    parser.add_argument(
        "--timeout",
        type=flags.positive_float,
        default=TIMEOUT_S,
        metavar="SECONDS",
        help=f"after which a case has hung (default: {TIMEOUT_S:g})",
    )
    parser.add_argument("--seed", type=int, metavar="N", help="of every order (default: random)")
    target_flags.add_repository(parser)
    flags.add_format(parser, default="markdown")


def execute(args: Namespace) -> Exit:
    with interruptible():
        return _compare(args)


def _compare(args: Namespace) -> Exit:
    """The checks that are quick come first, so that a mistake costs no measuring time."""
    choice, kind = target_flags.choice(args), instrument_class(args.instrument)
    margin, units = args.margin or (None, set[str]())
    if others := units - {kind.unit}:
        raise InputError(f"`--margin` is in {others.pop()}, but this run measures {kind.unit}.")
    given = {name: getattr(args, name) for name in ("quick", "profile", "native", "cores", "seed")}
    instrument = kind.from_options(
        Options(
            margin,
            timeout_s=args.timeout,
            max_time_s=args.max_time,
            case_flags=choice.flags,
            **given,
        )
    )
    resolver = target_flags.resolver(args)
    base, head = resolver.comparable_pair(args.base, args.head)
    out = new_run_dir(args.out)

    progress(f"Preparing {code(base.name)} and {code(head.name)}")
    preparer = Preparer(resolver)
    with watching(instrument.announcement) as watch:
        comparison = engine.compare(base, head, choice, instrument, preparer, watch)
    try:
        # Saved before profiling, which takes long enough to be killed in.
        with uninterrupted():
            save_summary(out, comparison)
            instrument.save_samples(out / _SAMPLES)
        comparison = with_profiles_saved(comparison, instrument.profiles, out)
        timed = comparison.pairing and not comparison.partial
        if args.profile and timed and comparison.having("slower"):
            comparison = _profiled(args, comparison, preparer.side(base), preparer.side(head), out)
        save_summary(out, comparison)
    except KeyboardInterrupt:
        comparison = engine.interrupted(comparison)
        save_summary(out, comparison)
    finally:
        # A disk that has filled up must not cost the result.
        flags.show(args.format, summary(comparison), comparison.to_json())
    progress(f"Saved in {out}")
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
        comparison, (ours, theirs), out, progress, args.native, args.quick
    )
    assert comparison.pairing is not None
    pairing = replace(comparison.pairing, profiling_seconds=time.monotonic() - started)
    return replace(comparison, pairing=pairing)


def _margin(text: str) -> tuple[Margin, set[str]]:
    """With the units that it names."""
    amount, share, units = 0.0, 0.0, set()
    known = [instrument_class(name).unit for name in INSTRUMENTS]
    try:
        for part in map(str.strip, text.split(",")):
            if part.endswith("%"):
                share = max(share, flags.positive_float(part[:-1]) / 100)
            else:
                unit = max(filter(part.endswith, known), key=len, default="")
                amount = max(amount, flags.positive_float(part.removesuffix(unit)))
                units.add(unit)
    except ArgumentTypeError:
        raise ArgumentTypeError(
            f"{text!r} is not a size such as 50ns, 200instructions, 1% or 50ns,1%"
        ) from None
    return Margin(amount, share), units - {""}
