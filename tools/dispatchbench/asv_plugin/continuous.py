"""`asv continuous`, measured by the engine and stored as asv's results."""

import math
import os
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
from asv.results import Results
from asv_runner.console import color_print

from ..base.case_id import benchmark_of, case_of, cases_of
from ..base.errors import Exit, InputError
from ..base.signals import uninterrupted
from ..base.storage import write_text
from ..base.text import code, for_side, some
from ..changes.selection import Choice, is_switched_on
from ..comparison import pipeline
from ..comparison.metrics.cost import TIMEOUT_S, Options
from ..comparison.metrics.timing import Settings, Timing
from ..comparison.model import CaseChange, Comparison
from ..explain.profiling import unexplained, with_worst_profiled
from ..instruments.timing.runner import DEFAULT_CORES, choose_cores
from ..render.formats.markdown import to_markdown
from ..render.progress import progress, watching
from ..report.summary import exit_status, print_on_terminal, summary
from ..store.asv import paired_runs, writing
from ..store.asv.comparisons import repeat_commands
from ..store.asv.notes import CaseNote
from ..targets.resolve import Target
from ..verdicts.time_rule import FEWEST_FOR_OTHER_CODE
from ..verdicts.verdict import DEFAULT_MARGIN, Margin
from . import rounds, verdicts
from .environment import OverlayEnvironment
from .invocation import Invocation

# asv exits with this status when a benchmark fails.
_FAILED = 2


def continuous(
    invocation: Invocation, conf: Any, args: Namespace, original: Callable[[], Any]
) -> Any:
    """Run `asv continuous`. Environments that asv builds are left to its ``original`` command."""
    started = time.monotonic()
    typed = [args.branch] if args.base is None else [args.base, args.branch]
    pair = invocation.resolver.resolve_pair(typed[0], None if args.base is None else args.branch)
    args.base, args.branch = map(invocation.remember, pair)
    environments = list(get_environments(conf, args.env_spec))
    if not environments or not all(isinstance(e, OverlayEnvironment) for e in environments):
        log.warning("In this environment, the timings and verdicts are asv's, not dispatchbench's.")
        if (args.attribute or {}).get("rounds") == 1:
            args.factor = math.inf  # Otherwise asv would judge one round by its ratio alone.
        return original()

    invocation.pair, strict = pair, is_switched_on("DISPATCHBENCH_STRICT")
    invocation.resolver.check_comparable(*pair)
    log.flush()
    started += invocation.resolver.build_missing(*pair)
    machine = Machine.load(machine_name=args.machine)
    machine.save(conf.results_dir)
    repo = get_repo(conf)
    benchmarks = Benchmarks.discover(conf, repo, environments, [args.branch, args.base])
    benchmarks.save()
    if not benchmarks:
        raise InputError(
            "No case or benchmark is selected. `dispatchbench list --all` shows the ids."
        )
    our_cases = [case for name in benchmarks for case in cases_of(name, benchmarks[name]["params"])]
    others = benchmarks.filter_out(set(filter(case_of, benchmarks)))
    paused = time.monotonic()
    failed = bool(others) and _run_others(invocation, conf, args, list(others))
    started += time.monotonic() - paused

    tables, comparisons, append = [], {}, args.append_samples
    for env in environments:
        stored = [_results(conf, repo, machine, env, target) for target in pair]
        comparison = None
        if our_cases:
            timing = Timing(_settings(invocation, args, machine.machine, env, started))
            comparison = _measure(invocation, pair, our_cases, timing, args, machine.machine)
            with uninterrupted():
                benchmarks.update(_added_benchmarks(invocation, comparison))
                file = _store(invocation, comparison, timing, stored, benchmarks, append)
            comparisons[file] = comparison
        tables.append(verdicts.Table(stored, comparison, benchmarks))
        if comparison and comparison.partial:
            break
        started = time.monotonic()

    if not args.use_stats and our_cases:
        log.warning("`--no-stats` does not apply to dispatchbench's cases or their verdicts.")
    worse, better = verdicts.print_tables(conf, args, tables, invocation.quick)
    failed |= any(comparison.having("failed") for comparison in comparisons.values())
    partial = any(comparison.partial for comparison in comparisons.values())
    worse |= any(comparison.regressed for comparison in comparisons.values())
    nothing = not others and all(each.nothing_measured for each in comparisons.values())
    _print_closing_line(worse, better, failed, partial, nothing)
    if any(each.changes_not_run for each in comparisons.values()):
        color_print("SOME CHANGED CODE WAS NOT RUN.", "yellow")
    if comparisons:
        _print_summaries(comparisons, typed, args, list(others))
    if partial or failed or nothing:
        return int(Exit.INTERRUPTED) if partial else _FAILED
    return int(
        worse or max((exit_status(each, strict) for each in comparisons.values()), default=0)
    )


def _added_benchmarks(invocation: Invocation, comparison: Comparison) -> dict[str, Any]:
    """Return the benchmarks of the cases that the diff chose, so that asv stores and shows them."""
    assert invocation.discovered is not None
    added = set(map(benchmark_of, comparison.added_cases))
    return {each["name"]: each for each in invocation.discovered[0] if each["name"] in added}


def _run_others(invocation: Invocation, conf: Any, args: Namespace, names: list[str]) -> bool:
    """Let asv time the user's own benchmarks. Return whether any of them failed."""
    log.info(f"asv itself measures the benchmarks that are not dispatchbench's: {some(names)}")
    invocation.only_others = True
    passed_on = ["attribute", "show_stderr", "machine", "env_spec", "record_samples"]
    passed_on += ["append_samples", "quick", "interleave_rounds", "launch_method"]
    options = {name: getattr(args, name) for name in passed_on}
    return bool(Run.run(conf, range_spec=[args.branch, args.base], **options))


def _settings(
    invocation: Invocation, args: Namespace, machine: str, env: Any, started: float
) -> Settings:
    attributes, factor = args.attribute or {}, verdicts.given_factor()
    # Widen the margin, so that a change within the factor counts as unchanged.
    margin = DEFAULT_MARGIN.widened(Margin(0, round((factor or 1) - 1, 9)))
    return replace(
        Settings.from_options(Options(margin, timeout_s=attributes.get("timeout", TIMEOUT_S))),
        cores=choose_cores(DEFAULT_CORES, attributes.get("cpu_affinity")),
        started=started,
        pairs=attributes.get("rounds"),
        factor=factor,
        fork=args.launch_method != "spawn",
        calibration_dir=invocation.results_dir / machine,
        variables=env.env_vars,
        count=os.environ.get("DISPATCHBENCH_COUNT") != "0",
    )


def _measure(
    invocation: Invocation,
    pair: tuple[Target, Target],
    chosen: list[str],
    timing: Timing,
    args: Namespace,
    machine: str,
) -> Comparison:
    cases = invocation.choice
    if cases.patterns:
        cases = Choice.exactly(chosen)
    log.flush()
    with watching(timing.announcement) as watch:
        comparison = pipeline.compare(*pair, cases, timing, invocation.preparer, watch)
    profile = os.environ.get("DISPATCHBENCH_PROFILE") != "0"
    if profile and unexplained(comparison) and not comparison.partial:
        comparison = _profiled(comparison, invocation, pair, timing)
    ids, config = [case.id for case in comparison.cases], args.config and Path(args.config)
    notes = rounds.new_notes(comparison.head)
    commands = repeat_commands(comparison.base, comparison.head, notes, ids, None, config)
    return replace(comparison, machine=machine, commands=commands)


def _profiled(
    comparison: Comparison, invocation: Invocation, pair: tuple[Target, Target], timing: Timing
) -> Comparison:
    """Explain the largest changes. After Ctrl-C, the timings are still stored."""
    conditions = timing.conditions
    try:
        base, head = (
            replace(
                s,
                launcher=replace(
                    s.launcher, variables=conditions.variables, timeout_s=conditions.timeout_s
                ),
            )
            for s in invocation.preparer.pair(*pair)
        )
        return with_worst_profiled(comparison, (base, head), None, progress, False, False)
    except KeyboardInterrupt:
        return pipeline.interrupted(comparison)


def _results(conf: Any, repo: Any, machine: Any, env: Any, target: Target) -> Any:
    """Load asv's stored results for one side, so that new ones can be added."""
    params = {**vars(machine), "python": env.python, **env.requirements}
    date = repo.get_date(target.id)
    results = Results(params, env.requirements, target.id, date, env.python, env.name, env.env_vars)
    results.load_data(conf.results_dir)
    return results


def _store(
    invocation: Invocation,
    comparison: Comparison,
    timing: Timing,
    stored: list[Any],
    benchmarks: Any,
    append: bool,
) -> Path:
    """Store both sides' results, and return the file that holds the verdicts."""
    run_id = paired_runs.new_run_id()
    # Save the verdicts first, so that no stored round ever lacks its verdict.
    machine_dir = invocation.results_dir / comparison.machine
    file = paired_runs.save(machine_dir, run_id, comparison.to_json())
    sides = zip(("base", "head"), (comparison.base, comparison.head), stored, strict=True)
    for side, provenance, results in sides:
        notes = rounds.notes_for(results, provenance)
        for case in comparison.cases:
            benchmark = benchmarks.get(benchmark_of(case.id))
            if benchmark and (note := _note(case, timing, side, run_id)):
                writing.add(results, benchmark, case.id, note, append)
                rounds.add_note(notes, results, case.id, note)
        results.save(str(invocation.results_dir))
    return file


def _note(case: CaseChange, timing: Timing, side: str, run_id: str) -> CaseNote | None:
    """Return one side's note, or None if the run has no result for it and the earlier one stays."""
    if case.verdict in ("failed", "skipped"):
        reason = for_side(side, case.reason or "")
        if reason is None:
            return None
        return CaseNote(failed=reason) if case.verdict == "failed" else CaseNote(skipped=reason)
    trials = [trial for trial in timing.trials if trial.case == case.id]
    return writing.note_of(trials, side, run_id) if trials else None


def _print_closing_line(
    worse: bool, better: bool, failed: bool, partial: bool, nothing: bool
) -> None:
    """Print asv's closing lines, which scripts read. Never call an incomplete run unchanged."""
    color_print("")
    if worse or better:
        color = "red" if worse else "green"
        color_print("SOME BENCHMARKS HAVE CHANGED SIGNIFICANTLY.", color)
        color_print(f"PERFORMANCE {'DECREASED' if worse else 'INCREASED'}.", color)
    if failed:
        color_print("SOME BENCHMARKS FAILED.", "red")
    if partial:
        color_print("THE RUN WAS INTERRUPTED.", "red")
    if nothing:
        color_print("NOTHING WAS MEASURED.", "red")
    if not (worse or better or failed or partial or nothing):
        color_print("BENCHMARKS NOT SIGNIFICANTLY CHANGED.", "green")


def _print_summaries(
    comparisons: dict[Path, Comparison], typed: list[str], args: Namespace, others: list[str]
) -> None:
    if (args.attribute or {}).get("rounds", math.inf) < FEWEST_FOR_OTHER_CODE:
        log.warning(f"This run is too short: most verdicts need {FEWEST_FOR_OTHER_CODE} rounds.")
    if others:
        log.warning("The summary leaves out the benchmarks that are not dispatchbench's.")
    if len(comparisons) > 1:
        log.warning("`asv compare` and `report BASE HEAD` will show the last environment only.")
    if any(map(unexplained, comparisons.values())):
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
