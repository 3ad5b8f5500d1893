"""Print the pull-request summary of what `asv continuous BASE HEAD` stored.

Examples:
  dispatchbench report main...my-branch --profile
  dispatchbench report saved/report.json
"""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path

from ..asv_results import asv_config, paired_runs
from ..base.errors import Exit, InputError
from ..base.json_files import load_json
from ..base.storage import new_run_dir
from ..comparison.model import Comparison
from ..comparison.profiling import with_profiles
from ..comparison.stored import compare_stored, last_measured
from ..comparison.summary import save_summary, summary
from ..render.progress import progress
from . import flags, target_flags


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
    flags.add_filter(parser)
    target_flags.add_repository(parser)
    flags.add_format(parser, default="markdown")


def execute(args: Namespace) -> Exit:
    if args.head is None and args.base.endswith((".json", paired_runs.SUFFIX)):
        if args.profile or args.bench:
            raise InputError("A saved run is shown as it is: `--profile` and `-b` need BASE HEAD.")
        comparison = load_json(Path(args.base), "a saved report", Comparison.from_json)
        out = new_run_dir(args.out) if args.out else None
    else:
        comparison, out = _compare(args)

    if out:
        save_summary(out, comparison)
        progress(f"Saved in {out}")
    flags.show(args.format, summary(comparison), comparison.to_json())
    return comparison.status


def _compare(args: Namespace) -> tuple[Comparison, Path | None]:
    results = args.results or asv_config.results_dir(args.config)
    around = args.config.parent if args.config else Path()
    resolver = target_flags.resolver(args, configured=False, around=around)
    # If no repository is named, use the one that the head was last measured from.
    last = None if resolver.checkout else last_measured(results, args.head or args.base)
    if last and last.repo:
        args.repo, args.package = Path(last.repo), args.package or last.package
        resolver = target_flags.resolver(args, configured=False)
    base, head = resolver.comparable_pair(args.base, args.head)
    comparison = compare_stored(results, base, head, args.machine, args.bench, args.config)

    profile = args.profile and comparison.having("slower")
    out = new_run_dir(args.out) if args.out or profile else None
    if profile and out:
        comparison = with_profiles(comparison, resolver, (base, head), out, progress)
    return comparison, out
