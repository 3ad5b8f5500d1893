"""`asv continuous`, measured by the pipeline and stored as asv's results."""

import math
import shlex
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from asv.benchmarks import Benchmarks
from asv.commands.run import Run
from asv.console import log
from asv.environment import get_environments
from asv.machine import Machine
from asv.repo import get_repo
from asv_runner.console import color_print

from ..base.case_id import case_of, cases_of
from ..base.errors import Exit, InputError
from ..base.storage import write_text
from ..base.text import code, some
from ..changes.selection import is_switched_on
from ..comparison import pipeline
from ..comparison.metrics.registry import cost_for
from ..comparison.model import Comparison
from ..comparison.options import Options
from ..explain.case_selection import unexplained
from ..render.formats.markdown import to_markdown
from ..report.summary import exit_status, print_on_terminal, summary
from ..verdicts.time_rule import FEWEST_FOR_OTHER_CODE
from ..verdicts.verdict import DEFAULT_MARGIN, Margin
from ..workers.launcher import TIMEOUT_S
from . import table
from .environment import OverlayEnvironment
from .invocation import Invocation
from .own_benchmarks import to_pair
from .stored_run import StoredRun, load_results

# asv exits with this status when a benchmark fails.
_FAILED = 2


def continuous(
    invocation: Invocation, conf: Any, args: Namespace, original: Callable[[], Any]
) -> Any:
    """Run `asv continuous`. Environments that asv builds are left to its ``original`` command."""
    started = time.monotonic()
    invocation.resolver.locate_packages()
    typed = [args.branch] if args.base is None else [args.base, args.branch]
    pair = invocation.resolver.resolve_pair(typed[0], None if args.base is None else args.branch)
    invocation.resolver.check_repository(*pair)
    args.base, args.branch = map(invocation.remember, pair)
    environments = list(get_environments(conf, args.env_spec))
    if not environments or not all(isinstance(e, OverlayEnvironment) for e in environments):
        log.warning("In this environment, the timings and verdicts are asv's, not dispatchbench's.")
        if (args.attribute or {}).get("rounds") == 1:
            args.factor = math.inf  # Otherwise asv would judge one round by its ratio alone.
        return original()

    invocation.pair, strict = pair, is_switched_on("DISPATCHBENCH_STRICT")
    allow_unproven = is_switched_on("DISPATCHBENCH_ALLOW_UNPROVEN")
    if strict and allow_unproven:
        raise InputError(
            "Set only one of `DISPATCHBENCH_STRICT` and `DISPATCHBENCH_ALLOW_UNPROVEN`."
        )
    options = _options(args)
    invocation.resolver.check_comparable(*pair)
    log.flush()
    started += invocation.resolver.build_missing(*pair)
    machine = Machine.load(machine_name=args.machine)
    machine.save(conf.results_dir)
    repo = get_repo(conf)
    benchmarks = Benchmarks.discover(conf, repo, environments, [args.branch, args.base])
    benchmarks.save()
    if not (benchmarks or invocation.unmatched):
        raise InputError(
            "No case or benchmark is selected. `dispatchbench list --all` shows the ids."
        )
    our_cases = [case for name in benchmarks for case in cases_of(name, benchmarks[name]["params"])]
    others = dict(benchmarks.filter_out(set(filter(case_of, benchmarks))))
    choice = replace(invocation.choice, benchmarks=to_pair(Path(conf.benchmark_dir), others))
    if choice.patterns:
        choice = choice.exactly(our_cases)
        choice = replace(choice, patterns=[*choice.patterns, *invocation.unmatched])
        choice = replace(choice, only_benchmarks=not choice.patterns)
    is_paired = bool(our_cases or invocation.unmatched or choice.benchmarks)

    by_env, comparisons = {}, {}
    for env in environments if is_paired else ():
        stored = [load_results(conf, repo, machine, env, target) for target in pair]
        folder = invocation.results_dir / machine.machine
        cost = cost_for(replace(options, calibration_dir=folder, variables=env.env_vars))
        run = StoredRun(invocation, conf, args, machine.machine, stored, benchmarks)
        log.flush()
        spent_s = time.monotonic() - started
        comparison = pipeline.compare(invocation.preparer, pair, choice, cost, run.save, spent_s)
        if comparison.cases:
            comparisons[run.file] = by_env[env.name] = comparison
        others = {name: each for name, each in others.items() if name not in run.paired(comparison)}
        if comparison.partial:
            others = {}
            break
        started = time.monotonic()
    failed = bool(others) and _run_others(invocation, conf, args, list(others))
    tables = [
        table.Table(
            [load_results(conf, repo, machine, env, target) for target in pair],
            by_env.get(env.name),
            benchmarks,
        )
        for env in environments
    ]

    if not args.use_stats and our_cases:
        log.warning("`--no-stats` does not apply to dispatchbench's cases or their verdicts.")
    worse, better = table.print_tables(conf, args, tables, invocation.quick)
    outcomes = [comparison.outcome for comparison in comparisons.values()]
    names = {outcome.name for outcome in outcomes}
    failed, worse = failed or "failed" in names, worse or "regressed" in names
    partial = any(outcome.partial for outcome in outcomes)
    nothing = not (others or failed) and all(outcome.nothing_measured for outcome in outcomes)
    _print_closing_line(worse, better, failed, partial, nothing, "unproven" in names)
    if comparisons:
        _print_summaries(comparisons, typed, args, list(others))
    if partial or failed or nothing:
        return int(Exit.INTERRUPTED) if partial else _FAILED
    statuses = (exit_status(each, strict, allow_unproven) for each in comparisons.values())
    return int(worse or max(statuses, default=0))


def _run_others(invocation: Invocation, conf: Any, args: Namespace, names: list[str]) -> bool:
    """Let asv measure the user's other benchmarks. Return whether any of them failed."""
    log.info(f"asv itself measures the benchmarks that cannot be paired: {some(names)}")
    invocation.only = names
    passed_on = ["attribute", "show_stderr", "machine", "env_spec", "record_samples"]
    passed_on += ["append_samples", "quick", "interleave_rounds", "launch_method"]
    options = {name: getattr(args, name) for name in passed_on}
    return bool(Run.run(conf, range_spec=[args.branch, args.base], **options))


def _options(args: Namespace) -> Options:
    attributes, factor = args.attribute or {}, table.given_factor()
    return Options(
        # Widen the margin, so that a change within the factor counts as unchanged.
        margin=DEFAULT_MARGIN.widened(Margin(0, round((factor or 1) - 1, 9))),
        timeout_s=attributes.get("timeout", TIMEOUT_S),
        profile=is_switched_on("DISPATCHBENCH_PROFILE", default=True),
        count=is_switched_on("DISPATCHBENCH_COUNT", default=True),
        pairs=attributes.get("rounds"),
        factor=factor,
        fork=args.launch_method != "spawn",
        allowed_cores=attributes.get("cpu_affinity"),
    )


def _print_closing_line(
    worse: bool, better: bool, failed: bool, partial: bool, nothing: bool, unproven: bool
) -> None:
    """Print asv's closing lines, which scripts read. Only a clear run is unchanged or faster."""
    lines = {
        "SOME BENCHMARKS HAVE CHANGED SIGNIFICANTLY.\nPERFORMANCE DECREASED.": worse,
        "SOME BENCHMARKS FAILED.": failed,
        "THE RUN WAS INTERRUPTED.": partial,
        "NOTHING WAS MEASURED.": nothing,
        "THE CHANGE WAS NOT SHOWN TO BE HARMLESS.": unproven and not (worse or failed),
    }
    color_print("")
    if bad := [line for line, applies in lines.items() if applies]:
        color_print("\n".join(bad), "red")
    elif better:
        color_print("SOME BENCHMARKS HAVE CHANGED SIGNIFICANTLY.\nPERFORMANCE INCREASED.", "green")
    else:
        color_print("BENCHMARKS NOT SIGNIFICANTLY CHANGED.", "green")


def _print_summaries(
    comparisons: dict[Path, Comparison], typed: list[str], args: Namespace, others: list[str]
) -> None:
    if (args.attribute or {}).get("rounds", math.inf) < FEWEST_FOR_OTHER_CODE:
        log.warning(f"This run is too short: most verdicts need {FEWEST_FOR_OTHER_CODE} rounds.")
    if others:
        log.warning("The summary leaves out the benchmarks that asv itself measured.")
    if len(comparisons) > 1:
        log.warning("`asv compare` and `report BASE HEAD` will show the last environment only.")
    if any(unexplained(each.cases) for each in comparisons.values()):
        report = ["dispatchbench", "report", *typed, "--profile"]
        report += ["--config", args.config] if args.config else []
        report += ["--machine", args.machine] if args.machine else []
        log.info(f"For flamegraphs, and a profile of every slower case: {shlex.join(report)}")
    for file, comparison in comparisons.items():
        reprint = shlex.join(["dispatchbench", "report", str(file)])
        markdown = to_markdown(summary(comparison))
        if sys.stdout.isatty():
            write_text(saved := file.with_suffix(".md"), markdown)
            log.flush()
            print()
            print_on_terminal(comparison, code(saved))
        else:
            log.info(f"The pull-request summary follows. To print it again: {reprint}")
            log.flush()
            print(f"\n{markdown}", end="")
