"""Print the pull-request summary of a saved run, or of asv's stored results.

A saved run is a report.json or a .comparison file. Given two sides, each case comes from the latest
run that timed both, preferring a complete one. Without --repo, the checkout may be the one that the
head was last measured from.

Examples:
  dispatchbench report main...my-branch --profile
  dispatchbench report saved/report.json
"""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from typing import Any

from ..base.errors import Exit, InputError
from ..base.json_files import load_json
from ..base.storage import new_run_dir
from ..base.text import code
from ..comparison import explaining
from ..comparison.model import Comparison
from ..comparison.series import Series
from ..explain.case_selection import unexplained
from ..render.progress import progress
from ..report.summary import exit_status
from ..store import comparison_json, saved_run, series_json
from ..store.asv import paired_runs
from ..store.asv.comparisons import compare_stored, last_measured
from ..targets import asv_config
from . import flags, summaries, target_flags


def add_arguments(parser: ArgumentParser) -> None:
    target_flags.add_sides(parser, or_else="; or give just the file of a saved run")
    flags.add_profile(parser, default=False)
    flags.add_out(parser, default="save only with --profile, to a folder that is printed")
    flags.add_config(parser)
    parser.add_argument(
        "--results", **flags.DIR, help="asv's results (default: results_dir in asv.conf.json)"
    )
    flags.add_machine(parser, default="the latest that has both sides")
    flags.add_filter(parser)
    flags.add_strictness(parser)
    target_flags.add_repository(parser)
    flags.add_format(parser, default="markdown")


def execute(args: Namespace) -> Exit:
    if args.head is None and args.base.endswith((".json", paired_runs.SUFFIX)):
        if args.profile or args.bench:
            raise InputError(
                "`--profile` and `-b` do not apply to a saved run. Give BASE and HEAD."
            )
        saved = load_json(Path(args.base), "a saved report", _from_json)
        out = new_run_dir(args.out) if args.out else None
        if isinstance(saved, Series):
            if out:
                series_json.save(out, saved)
            summaries.show_series(args.format, saved, "add `--format markdown`")
            return saved.status(args.strict, args.allow_unproven)
        comparison = saved
    else:
        comparison, out = _compare(args)

    if out:
        comparison = saved_run.save(out, comparison)
        progress(f"Saved in {out}")
    markdown_at = code(out / "summary.md") if out else "add `--format markdown`"
    summaries.show(args.format, comparison, markdown_at)
    return exit_status(comparison, args.strict, args.allow_unproven)


def _from_json(document: dict[str, Any]) -> Comparison | Series:
    if "comparisons" in document:
        return series_json.from_json(document)
    return comparison_json.from_json(document)


def _compare(args: Namespace) -> tuple[Comparison, Path | None]:
    results = args.results or asv_config.results_dir(args.config)
    around = args.config.parent if args.config else Path()
    resolver = target_flags.resolver(args, configured=False, around=around)
    # If no repository is named, use the one that the head was last measured from.
    is_named = resolver.checkout and (args.repo or not resolver.package_was_found)
    last = None if is_named else last_measured(results, args.head or args.base)
    if last and last.repo and not (resolver.checkout and last.package == resolver.package):
        args.repo, args.package = Path(last.repo), args.package or last.package
        resolver = target_flags.resolver(args, configured=False)
    base, head = resolver.resolve_pair(args.base, args.head)
    resolver.check_repository(base, head)
    changes = resolver.native_changes(base, head)
    comparison = compare_stored(results, base, head, args.machine, args.bench, args.config, changes)

    profile = args.profile and unexplained(comparison.cases)
    out = new_run_dir(args.out) if args.out or profile else None
    if out and profile:
        save = partial(saved_run.save, out)
        comparison = explaining.of_stored(comparison, resolver, (base, head), save)
    return comparison, out
