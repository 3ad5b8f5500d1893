"""Print the pull-request summary of what `asv continuous BASE HEAD` stored.

Examples:
  dispatchbench report main...my-branch --profile
  dispatchbench report saved/report.json
"""

from __future__ import annotations

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path

from ..asv_results import paired_runs
from ..comparison.model import Comparison
from ..errors import Exit, InputError
from ..storage import load_json, new_run_dir
from . import shared, sides, summaries


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "base", metavar="BASE", help="or A...B for both sides, or the file of a saved run"
    )
    parser.add_argument("head", metavar="HEAD", nargs="?")
    parser.add_argument(
        "--profile",
        action=BooleanOptionalAction,
        default=False,
        help="record both sides of each slower case with py-spy, and name the frames",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="keep the summary, profiles and flamegraphs (with --profile: your data folder)",
    )
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="default: the nearest asv.conf.json"
    )
    parser.add_argument("--results", type=Path, metavar="DIR", help="default: as configured")
    parser.add_argument("--machine", metavar="NAME", help="default: the one that ran last")
    shared.add_filter(parser)
    sides.add_repository(parser)
    shared.add_format(parser, default="markdown")


def execute(args: Namespace) -> Exit:
    if args.head is None and args.base.endswith((".json", paired_runs.SUFFIX)):
        if args.profile or args.bench:
            raise InputError("A saved run is shown as it is: `--profile` and `-b` need BASE HEAD.")
        comparison = load_json(Path(args.base), "a saved report", Comparison.from_json)
        out = new_run_dir(args.out) if args.out else None
    else:
        comparison, out = _compare(args)

    if out:
        summaries.save_summary(out, comparison)
        shared.progress(f"Saved in {out}")
    summaries.show_summary(args.format, comparison)
    return comparison.status


def _compare(args: Namespace) -> tuple[Comparison, Path | None]:
    # Importing asv takes a quarter of a second, which other commands need not pay.
    from ..explain import with_profiles
    from ..results import asv_store
    from ..stored_comparison import compare_stored, resolver_for

    results = args.results or asv_store.results_dir(args.config)
    around = args.config.parent if args.config else Path()
    name = args.head or args.base
    resolver = resolver_for(results, name, args.repo, args.package, around, args.cases)
    base, head = resolver.resolve_pair(args.base, args.head)
    resolver.check_comparable(base, head)
    comparison = compare_stored(results, base, head, args.machine, args.bench, args.config)

    profile = args.profile and comparison.having("slower")
    out = new_run_dir(args.out) if args.out or profile else None
    if profile and out:
        comparison = with_profiles(comparison, resolver, (base, head), out, shared.progress)
    return comparison, out
