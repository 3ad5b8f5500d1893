"""Measure two versions of the code, and report which cases got slower and why.

Examples:
  dispatchbench compare main...WORKTREE
  dispatchbench compare v2.12.0 my-branch --repo ~/pytorch -b add/tensor/cpu --margin 30ns
  dispatchbench compare main...WORKTREE --instrument instructions
  dispatchbench compare main...WORKTREE --build 'python setup.py build_ext --inplace'
"""

import time
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from dataclasses import replace
from pathlib import Path

from ..base.errors import Exit, InputError
from ..base.signals import uninterrupted
from ..base.storage import new_run_dir
from ..base.text import code
from ..comparison import engine
from ..comparison.model import Comparison
from ..comparison.profiling import unexplained, with_profiles_saved, with_worst_profiled
from ..comparison.summary import exit_status, save_summary, summary
from ..instruments.protocol import TIMEOUT_S, Options
from ..instruments.registry import INSTRUMENTS, instrument_class
from ..instruments.timing.instrument import MOST_SECONDS, QUICK_PAIRS, SECONDS_PER_CASE
from ..instruments.timing.runner import DEFAULT_CORES
from ..render.progress import progress, watching
from ..stats.verdict import DEFAULT_MARGIN, Margin
from ..targets.side import Preparer, Side
from . import flags, target_flags


def add_arguments(parser: ArgumentParser) -> None:
    target_flags.add_sides(parser)
    target_flags.add_choice(parser)
    flags.add_instrument(parser)
    margin = ",".join(DEFAULT_MARGIN.parts()).replace(" ", "").replace("%", "%%")
    parser.add_argument(
        "--margin",
        type=_margin,
        metavar="SIZE",
        help="a case that is not slower or faster is unchanged if it is surely within SIZE: "
        f"50ns, 200instructions, 1%%, or 50ns,1%% for the larger (default for times: {margin}, "
        "but at most 10%%)",
    )
    parser.add_argument(
        "--max-time",
        **flags.SECONDS,
        help="time limit for the run, apart from building, inspecting, counting, profiling and "
        f"hung cases (default: {SECONDS_PER_CASE} s for each case, up to {MOST_SECONDS} s, and "
        "half as long again if a change still needs confirming)",
    )
    quick = f"stop after {QUICK_PAIRS} process pairs and profile one case; finds large changes only"
    parser.add_argument("--quick", action="store_true", help=quick)
    flags.add_profile(parser, default=True)
    flags.add_native(parser)
    count = "check the times of two builds against valgrind's instruction counts (default: on)"
    parser.add_argument("--count", action=BooleanOptionalAction, default=True, help=count)
    flags.add_out(parser, default="a new folder in your user data directory, which is printed")
    cores = f"use at most N cores, each running two torch processes (default: {DEFAULT_CORES})"
    parser.add_argument("--cores", **flags.COUNT, help=cores)
    timeout = f"treat a case as hung after this long without a reply (default: {TIMEOUT_S:g})"
    parser.add_argument("--timeout", **flags.SECONDS, default=TIMEOUT_S, help=timeout)
    seed = "seed for the order of cases and sides, and for hash seeds (default: random)"
    parser.add_argument("--seed", type=int, metavar="N", help=seed)
    parser.add_argument(
        "--build",
        metavar="COMMAND",
        help="a shell command that builds the package; it runs in a scratch copy of each side that "
        "has no binaries yet, and the result is kept as a snapshot (default: $DISPATCHBENCH_BUILD)",
    )
    flags.add_strict(parser)
    target_flags.add_repository(parser)
    flags.add_format(parser, default="markdown")


def execute(args: Namespace) -> Exit:
    """Check the input before measuring, so that a mistake costs no measuring time."""
    choice, kind = target_flags.choice(args), instrument_class(args.instrument)
    margin, units = args.margin or (None, set[str]())
    if others := units - {kind.unit}:
        raise InputError(f"`--margin` is in {others.pop()}, but this run measures {kind.unit}.")
    names = ("quick", "profile", "native", "cores", "seed", "count")
    given = {name: getattr(args, name) for name in names}
    options = Options(
        margin, timeout_s=args.timeout, max_time_s=args.max_time, case_flags=choice.flags, **given
    )
    kind.from_options(options)  # This rejects bad flags before a build, which can take hours.
    resolver = target_flags.resolver(args)
    resolver.allow_building(args.build)
    base, head = resolver.comparable_pair(args.base, args.head)
    out = new_run_dir(args.out)
    resolver.build_missing(base, head)
    instrument = kind.from_options(options)

    progress(f"Preparing {code(base.name)} and {code(head.name)}")
    preparer = Preparer(resolver)
    with watching(instrument.announcement) as watch:
        comparison = engine.compare(base, head, choice, instrument, preparer, watch)
    try:
        # Save first, because profiling is slow and the run may be killed during it.
        with uninterrupted():
            save_summary(out, comparison)
            instrument.save_samples(out / "samples.json")
        comparison = with_profiles_saved(
            comparison, instrument.profiles, out, instrument.profile_unit
        )
        timed = comparison.pairing and not comparison.partial
        to_profile = comparison.having("slower") if args.native else unexplained(comparison)
        if args.profile and timed and to_profile:
            comparison = _profiled(args, comparison, *preparer.pair(base, head), out)
        save_summary(out, comparison)
    except KeyboardInterrupt:
        comparison = engine.interrupted(comparison)
        save_summary(out, comparison)
    finally:
        # Print the result even if it could not be saved, as on a full disk.
        flags.show(args.format, summary(comparison), comparison.to_json())
    progress(f"Saved in {out}")
    return exit_status(comparison, args.strict)


def _profiled(
    args: Namespace, comparison: Comparison, base: Side, head: Side, out: Path
) -> Comparison:
    started = time.monotonic()
    base, head = (
        replace(side, launcher=replace(side.launcher, timeout_s=args.timeout))
        for side in (base, head)
    )
    profiled = with_worst_profiled(comparison, (base, head), out, progress, args.native, args.quick)
    assert profiled.pairing is not None
    pairing = replace(profiled.pairing, profiling_seconds=time.monotonic() - started)
    return replace(profiled, pairing=pairing)


def _margin(text: str) -> tuple[Margin, set[str]]:
    """Parse ``--margin``, and return the margin together with the units that it names."""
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
