"""Building a comparison from the results that asv stored for two targets."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, reduce
from pathlib import Path

from ...base.case_id import benchmark_of
from ...base.errors import InputError
from ...base.notices import Notice
from ...base.text import code, some
from ...changes import coverage
from ...changes.selection import matches, select
from ...comparison.model import Comparison
from ...targets.provenance import Provenance, build_command, pair_notices, same_binaries
from ...targets.resolve import Target
from ...verdicts.bounds import FEWEST_VALUES
from ...verdicts.model import CaseChange
from ...verdicts.revision import swapped, swapped_effect, swapped_metric, without_false_saving
from ...verdicts.two_builds import LINK_ORDER
from ...verdicts.verdict import ALPHA, Margin
from . import lookup, paired_runs
from .lookup import Stored
from .notes import Notes
from .shared_runs import from_one_run
from .unpaired_runs import compare_rounds


def last_measured(results: Path, head_name: str) -> Provenance | None:
    """Return the latest measured side that has this name, or whose hash starts with it."""
    name = head_name.rpartition("...")[2] or "HEAD"
    sides = (notes.provenance for notes in lookup.newest_notes(results))
    found = (s for s in sides if s.name == name or (len(name) >= 7 and s.id.startswith(name)))
    return next(found, None)


def compare_stored(
    results: Path,
    base: Target,
    head: Target,
    machine: str | None,
    filters: list[str] | None,
    config: Path | None = None,
    native_changes: Sequence[str] = (),
) -> Comparison:
    before, after = lookup.best_pair(*(_load(results, side, machine) for side in (base, head)))
    check_own_binaries(before, after, native_changes)
    return compare_results(results, before, after, (base.name, head.name), filters, config)


def check_own_binaries(before: Stored, after: Stored, native_changes: Sequence[str]) -> None:
    """Refuse results that cannot show the native changes between their two commits."""
    sides = before.notes.provenance, after.notes.provenance
    borrowing = [side.name for side in sides if not side.has_own_binaries]
    unbuilt = all(side.binaries and side.binaries.origin == "none" for side in sides)
    if native_changes and borrowing and not unbuilt:
        raise InputError(
            f"The sides differ in native code ({some(list(native_changes))}), but the results of "
            f"{some(borrowing)} were not measured on binaries of their own. Run `asv continuous` "
            "on the two sides."
        )


def compare_results(
    results: Path,
    before: Stored,
    after: Stored,
    names: tuple[str, str],
    filters: list[str] | None = None,
    config: Path | None = None,
) -> Comparison:
    """Compare two stored results. A case that was timed in pairs keeps that run's verdict."""
    base = replace(before.notes.provenance, name=names[0])
    head = replace(after.notes.provenance, name=names[1])
    ids = select({**before.cases, **after.cases}, filters)
    runs = _paired_runs(results / after.machine, before, after, ids)
    paired = {case.id: case for run in runs for case in run.cases}

    raw = base.python_build != head.python_build
    unpaired_ids = [i for i in ids if i not in paired]
    unpaired, notices = compare_rounds(before.cases, after.cases, unpaired_ids, raw)
    if unpaired and base.repo and head.repo and not same_binaries(base, head):
        message = f"The sides ran on different builds, in separate runs. {LINK_ORDER}"
        notices.append(Notice("two-builds", message, "Run `asv continuous` on the two sides."))
    changes = {**paired, **{case.id: case for case in unpaired}}
    stored = Comparison(
        base=base,
        head=head,
        machine=after.machine,
        times="raw" if raw else "normalised",
        confidence=1 - ALPHA,
        commands=repeat_commands(base, head, after.notes, ids, filters, config),
        cases=tuple(changes[case_id] for case_id in ids),
        notices=(*pair_notices(base, head, case_ids=ids), *notices),
        cases_were_chosen=bool(filters),
    )
    if not runs:
        return stored

    latest = runs[-1]
    from_latest = {case.id for case in latest.cases}
    if others := [c.id for c in stored.cases if c.id not in from_latest and c.is_measured]:
        message = f"The results for {some(others)} are not from the latest `asv continuous`."
        notices.append(Notice("several-runs", message, "Use `-b` to choose the cases."))
    # A commit's notes describe only its latest run, which may have had other binaries.
    sides = {side.id: side for side in (latest.base, latest.head)}
    base, head = (replace(sides.get(side.id, side), name=side.name) for side in (base, head))
    shown = [{case.id for case in run.cases} for run in runs]
    traced = coverage.merged([run.changes or () for run in runs], shown)
    return replace(
        latest,
        changes=None if all(run.changes is None for run in runs) else traced,
        changed_files=coverage.merged([run.changed_files for run in runs], shown),
        effects=tuple(effect for run in runs for effect in run.effects),
        shared_frames=latest.shared_frames if from_latest <= set(ids) else (),
        added_cases=tuple(case for case in latest.added_cases if case in ids),
        base=base,
        head=head,
        commands=stored.commands,
        cases=stored.cases,
        cases_were_chosen=bool(filters) or all(run.cases_were_chosen for run in runs),
        notices=(*dict.fromkeys(n for run in runs for n in run.notices), *notices),
        margin=reduce(Margin.widened, (run.margin for run in runs)),
    )


def _paired_runs(
    machine_dir: Path, before: Stored, after: Stored, ids: list[str]
) -> list[Comparison]:
    """Load the paired runs, oldest first. Each case is kept only in its latest complete run."""

    @cache
    def load_run(run_id: str) -> Comparison | None:
        return paired_runs.load(paired_runs.file_of(machine_dir, run_id))

    def is_complete(run_id: str) -> bool:
        run = load_run(run_id)
        if run is None or run.partial:
            return False
        return any(case.cost.base_rounds >= FEWEST_VALUES for case in run.cases)

    cases_by_run: dict[str, set[str]] = {}
    for case_id in ids:
        base, head = before.cases.get(case_id), after.cases.get(case_id)
        if base and head and base.rounds and head.rounds and base.version == head.version:
            base, head = from_one_run(base, head, is_complete)
            if base.runs == head.runs:
                cases_by_run.setdefault(base.rounds[-1].run, set()).add(case_id)
    runs = []
    for run_id in sorted(cases_by_run):
        if run := load_run(run_id):
            cases = [case for case in run.cases if case.id in cases_by_run[run_id]]
            if run.base.id != before.notes.provenance.id:
                cases = list(map(swapped, cases))
                changes = run.changes and tuple(change.swapped() for change in run.changes)
                imported = run.import_time and swapped_metric(run.import_time)
                effects = tuple(map(swapped_effect, run.effects))
                run = replace(run, changes=changes, import_time=imported, effects=effects)
            runs.append(_with_only(run, cases))
    return runs


def _with_only(run: Comparison, cases: Sequence[CaseChange]) -> Comparison:
    """A verdict on a change stays for as long as any case that it rests on does."""
    by_id, effects = {case.id: case for case in cases}, []
    for effect in run.effects:
        if calls := {case: number for case, number in effect.calls.items() if case in by_id}:
            effects.append(without_false_saving(replace(effect, calls=calls), by_id))
    return replace(run, cases=tuple(cases), effects=tuple(effects))


def _load(results: Path, target: Target, machine: str | None) -> list[Stored]:
    if stored := lookup.load(results, target.id, machine):
        return stored
    measured = list(dict.fromkeys(notes.provenance.name for notes in lookup.newest_notes(results)))
    on_machine = f" for the machine {code(machine)}" if machine else ""
    message = f"There are no results for {code(target.name)} in {code(results)}{on_machine}."
    if target.name in measured and not machine:
        message += " It has changed since it was measured, or came from another repository."
    elif measured:
        message += f" The latest results are for {some(measured, 6)}."
    raise InputError(f"{message} Run `asv continuous` on the two sides first.")


def _asv_flags(notes: Notes, ids: list[str]) -> list[str]:
    """Return the last run's flags, without its filters if they would miss any of these cases."""
    filters = [flag for flag in notes.flags if flag.startswith("--bench=")]
    patterns = [flag.removeprefix("--bench=") for flag in filters]
    # Under asv, choosing one size of a sweep chooses them all.
    names = [(name, benchmark_of(case)) for case in ids for name in (case, benchmark_of(case))]
    chosen = {own for name, own in names if any(matches(pattern, name) for pattern in patterns)}
    if chosen == set(map(benchmark_of, ids)):
        return notes.flags
    return [flag for flag in notes.flags if flag not in filters]


def repeat_commands(
    base: Provenance,
    head: Provenance,
    notes: Notes,
    ids: list[str],
    filters: list[str] | None,
    config: Path | None,
) -> tuple[str, ...]:
    sides = [base.lasting_name, head.lasting_name]
    sides += ["--config", str(config.absolute())] if config else []
    lines = []
    if repo := base.repo or head.repo:
        lines.append(f"export DISPATCHBENCH_REPO={shlex.quote(repo)}")
    if head.package != "torch" and not head.package_was_found:
        lines.append(f"export DISPATCHBENCH_PACKAGE={shlex.quote(head.package)}")
    settings = {"DISPATCHBENCH_CASES": head.cases_file, **notes.settings}
    settings["DISPATCHBENCH_BUILD"] = build_command(base, head)
    lines += [f"export {name}={shlex.quote(value)}" for name, value in settings.items() if value]
    report_flags = [f"--bench={pattern}" for pattern in filters or ()]
    lines.append(shlex.join(["asv", "continuous", *sides, *_asv_flags(notes, ids)]))
    lines.append(shlex.join(["dispatchbench", "report", *sides, *report_flags]))
    return tuple(lines)
