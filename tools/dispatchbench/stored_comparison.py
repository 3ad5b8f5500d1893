"""From the results that asv stored for two targets to their comparison."""

from __future__ import annotations

import re
import shlex
from dataclasses import replace
from pathlib import Path

from .comparison.model import Comparison
from .comparison.rounds import compare_rounds
from .comparison.verdict import ALPHA
from .errors import InputError
from .results import asv_store
from .results.asv_store import Stored
from .results.notes import Notes
from .selection import select
from .targets.provenance import Provenance, pair_notices
from .targets.resolve import Resolver, Target
from .text import code, some


def resolver_for(
    results: Path,
    head_name: str,
    repo: Path | None,
    package: str | None,
    around: Path,
    cases: Path | None = None,
) -> Resolver:
    """With no repository named now, take the one that the head was last measured from."""
    resolver = Resolver.open(repo, package, around, cases=cases)
    if resolver.checkout is None:
        name = head_name.rpartition("...")[2] or "HEAD"
        for notes in asv_store.newest_notes(results):
            last = notes.provenance
            if last.name == name or (len(name) >= 7 and last.id.startswith(name)):
                if last.repo:
                    package = package or last.package
                    return Resolver.open(Path(last.repo), package, around, cases=cases)
                break
    return resolver


def compare_stored(
    results: Path,
    base: Target,
    head: Target,
    machine: str | None,
    filters: list[str] | None,
    config: Path | None = None,
) -> Comparison:
    before, after = asv_store.best_pair(*(_load(results, side, machine) for side in (base, head)))
    ours = replace(before.notes.provenance, name=base.name)
    theirs = replace(after.notes.provenance, name=head.name)
    raw = ours.python_build != theirs.python_build
    ids = select({**before.cases, **after.cases}, filters)
    cases, notices = compare_rounds(before.cases, after.cases, ids, raw)
    return Comparison(
        base=ours,
        head=theirs,
        machine=after.machine,
        times="raw" if raw else "normalised",
        confidence=1 - ALPHA,
        commands=_commands(ours, theirs, after.notes, ids, filters, config),
        cases=tuple(cases),
        notices=(*pair_notices(ours, theirs, case_ids=ids), *notices),
    )


def _load(results: Path, target: Target, machine: str | None) -> list[Stored]:
    if stored := asv_store.load(results, target.id, machine):
        return stored
    measured = list(
        dict.fromkeys(notes.provenance.name for notes in asv_store.newest_notes(results))
    )
    on_machine = f" for the machine {code(machine)}" if machine else ""
    message = f"There are no results for {code(target.name)} in {code(results)}{on_machine}."
    if target.name in measured and not machine:
        message += " It has changed since it was measured, or came from another repository."
    elif measured:
        message += f" The latest results are for {some(measured, 6)}."
    raise InputError(f"{message} Run `asv continuous` on the two sides first.")


def _asv_flags(notes: Notes, ids: list[str]) -> list[str]:
    """The last run's flags, less its filters if earlier runs left cases that they would miss."""
    filters = [flag for flag in notes.flags if flag.startswith("--bench=")]
    patterns = [flag.removeprefix("--bench=") for flag in filters]
    if all(any(re.search(pattern, case_id) for pattern in patterns) for case_id in ids):
        return notes.flags
    return [flag for flag in notes.flags if flag not in filters]


def _commands(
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
    if head.package != "torch":
        lines.append(f"export DISPATCHBENCH_PACKAGE={shlex.quote(head.package)}")
    settings = {"DISPATCHBENCH_CASES": head.cases_file, **notes.settings}
    lines += [f"export {name}={shlex.quote(value)}" for name, value in settings.items() if value]
    report_flags = [f"--bench={pattern}" for pattern in filters or ()]
    lines.append(shlex.join(["asv", "continuous", *sides, *_asv_flags(notes, ids)]))
    lines.append(shlex.join(["dispatchbench", "report", *sides, *report_flags]))
    return tuple(lines)
