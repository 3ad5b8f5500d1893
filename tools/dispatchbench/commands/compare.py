"""Measure two versions of the code, and report which cases got slower or faster, and why.

--max-time, --no-count, --cores and --seed are for times, and are refused with instruction counts.

Examples:
  dispatchbench compare main...WORKTREE
  dispatchbench compare main..my-stack
  dispatchbench compare main first-try second-try -b add/subclass/cpu
  dispatchbench compare main...WORKTREE --setup 'x = torch.ones(2)' --stmt 'x.view(-1)'
  dispatchbench compare main...WORKTREE --from benchmarks/test_speed.py
  dispatchbench compare v2.12.0 my-branch --repo ~/pytorch -b add/tensor/cpu --margin 30ns
  dispatchbench compare main...WORKTREE --instrument instructions
  dispatchbench compare main...WORKTREE --build 'pip install --no-build-isolation .'
"""

from argparse import ArgumentParser, Namespace

from ..base.errors import Exit
from ..base.signals import uninterrupted
from ..base.storage import new_run_dir
from ..base.text import code
from ..changes.selection import Choice
from ..comparison import pipeline
from ..comparison.metrics.cost import Cost
from ..comparison.metrics.timing import QUICK_PAIRS
from ..comparison.model import Comparison
from ..comparison.series import Series, compare_each
from ..render.progress import progress
from ..report.summary import exit_status
from ..store import saved_run, series_json
from ..targets.preparer import Preparer
from ..targets.series import is_series, pairs_of
from . import flags, measuring_flags, summaries, target_flags


def add_arguments(parser: ArgumentParser) -> None:
    target_flags.add_sides(parser, "; A..B compares each commit with its parent", several=True)
    target_flags.add_choice(parser)
    target_flags.add_statements(parser)
    target_flags.add_sources(parser, searches=True)
    measuring_flags.add(parser, "the run")
    quick = (
        f"stop after {QUICK_PAIRS} process pairs and profile one case, which finds only large "
        "changes; with instructions, count fewer blocks"
    )
    parser.add_argument("--quick", action="store_true", help=quick)
    flags.add_profile(parser, default=True)
    flags.add_native(parser)
    flags.add_out(parser, default="a new folder in your user data directory, which is printed")
    flags.add_strictness(parser)
    target_flags.add_repository(parser)
    flags.add_format(parser, default="markdown")


def execute(args: Namespace) -> Exit:
    """Check the input before measuring, so that a mistake costs no measuring time."""
    choice, cost = target_flags.choice(args), measuring_flags.cost(args)
    resolver = target_flags.resolver(args)
    resolver.allow_building(args.build)
    heads = [] if args.head is None else [args.head, *args.more_heads]
    if is_series(args.base, heads):
        return _compare_each(args, Preparer(resolver, choice.types), heads, choice, cost)
    base, head = resolver.comparable_pair(args.base, args.head)
    out, latest = new_run_dir(args.out), None

    def save(comparison: Comparison) -> Comparison:
        nonlocal latest
        latest = comparison  # It is printed even if it cannot be saved, as on a full disk.
        with uninterrupted():
            return (latest := saved_run.save(out, comparison))

    progress(f"Preparing {code(base.name)} and {code(head.name)}")
    try:
        comparison = pipeline.compare(
            Preparer(resolver, choice.types), (base, head), choice, cost, save
        )
    finally:
        if latest:
            summaries.show(args.format, latest, code(out / "summary.md"))
    progress(f"Saved in {out}")
    return exit_status(comparison, args.strict, args.allow_unproven)


def _compare_each(
    args: Namespace, preparer: Preparer, heads: list[str], choice: Choice, cost: Cost
) -> Exit:
    pairs, out = pairs_of(preparer.resolver, args.base, heads), new_run_dir(args.out)
    latest = None

    def save_one(position: int, comparison: Comparison) -> Comparison:
        with uninterrupted():
            return saved_run.save(out / str(position), comparison)

    def save(series: Series) -> None:
        nonlocal latest
        latest = series
        with uninterrupted():
            series_json.save(out, series)

    try:
        series = compare_each(preparer, pairs, choice, cost, save_one, save)
    finally:
        if latest:
            summaries.show_series(args.format, latest, code(out / "summary.md"))
    progress(f"Saved in {out}, with a numbered folder for each comparison")
    return series.status(args.strict, args.allow_unproven)
