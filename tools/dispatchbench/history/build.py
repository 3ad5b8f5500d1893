"""Building a history from the results that asv stored."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np

from ..base.errors import InputError
from ..base.notices import Notice
from ..base.text import code, count, some
from ..changes.selection import select
from ..targets.git.checkout import Checkout
from . import records, trends
from .ancestry import Commit, in_order
from .model import History, View
from .records import ResultsFile
from .steps import find_steps
from .timeline import Timeline, pool

HOW_TO_MEASURE = "Measure a range with `asv run A..B`, or two commits with `asv continuous A B`."


@dataclass(frozen=True)
class Filters:
    range: str | None = None
    base: str | None = None
    machine: str | None = None
    device: str | None = None
    patterns: Sequence[str] = ()


def build(folders: Sequence[Path], checkout: Checkout | None, filters: Filters) -> History:
    files, notices = _read(folders)
    if filters.machine:
        machines = sorted({file.machine for file in files})
        if not (files := [file for file in files if file.machine == filters.machine]):
            raise InputError(f"Unknown machine {code(filters.machine)}: try {some(machines)}.")
    checkout = checkout or _last_measured_checkout(files)
    commits = _commits(files, checkout, filters.range)
    timelines = pool(files, [commit.hash for commit in commits])
    timelines = [each for each in timelines if filters.device in (None, each.setting.device)]
    if not timelines:
        on = f" on `{filters.device}`" if filters.device else ""
        raise InputError(f"No case has results{on} at those commits. {HOW_TO_MEASURE}")

    chosen = set(select({case: None for each in timelines for case in each.ns}, filters.patterns))
    base = _base_index(filters.base, commits, checkout) if filters.base else None
    branched = _on_side_branch(commits, checkout)
    views = [_view(t, chosen, base, branched) for t in timelines if chosen & t.ns.keys()]
    notices += _order_notices(commits, branched, checkout is not None)
    notices += dict.fromkeys(n for view in views for n in _view_notices(view, files, commits))
    return History(commits, views, base, notices)


def _read(folders: Sequence[Path]) -> tuple[list[ResultsFile], list[Notice]]:
    read = records.read_all(records.find(folders))
    files = [each for each in read if isinstance(each, ResultsFile)]
    remedy = "The file is skipped."
    notices = [Notice("unreadable-results", each, remedy) for each in read if isinstance(each, str)]
    if uncommitted := sum(file.commit is None for file in files):
        message = f"Skipped {count(uncommitted, 'result')} of uncommitted edits or unknown commits."
        remedy = "To store a build under a commit, use `asv run ENV --set-commit-hash COMMIT`."
        notices.append(Notice("no-commit", message, remedy, "note"))
    if not (files := [file for file in files if file.commit]):
        causes = "".join(f" {notice.message}" for notice in notices[:3])
        where = some(list(map(str, folders)))
        raise InputError(f"There are no results in {where}.{causes} {HOW_TO_MEASURE}")
    for folder in folders:
        if not records.find([folder]):
            message = f"There are no results in {code(folder)}."
            notices.append(Notice("no-results", message, "Check the path."))
    return _with_full_versions(files), notices


def _with_full_versions(files: list[ResultsFile]) -> list[ResultsFile]:
    """Expand the `3.11` of a file without notes to the machine's 3.11.x, if it has only one."""
    full: dict[tuple[str, str], set[str]] = defaultdict(set)
    for file in files:
        full[file.machine, file.python.rpartition(".")[0]].add(file.python)
    versions = [full[file.machine, file.python] for file in files]
    return [
        replace(file, python=min(found)) if len(found) == 1 else file
        for file, found in zip(files, versions, strict=True)
    ]


def _last_measured_checkout(files: list[ResultsFile]) -> Checkout | None:
    latest_first = sorted(files, key=lambda file: -file.measured_ms)
    for repo in dict.fromkeys(file.repo for file in latest_first if file.repo):
        with contextlib.suppress(InputError):
            return Checkout.open(Path(str(repo)))
    return None


def _commits(files: list[ResultsFile], checkout: Checkout | None, span: str | None) -> list[Commit]:
    dates_ms = {file.commit: file.date_ms for file in files if file.commit}
    if span:
        if checkout is None:
            raise InputError("`--range` needs the repository. Name it with `--repo`.")
        try:
            inside = set(checkout.first_parents(["--end-of-options", *span.split()]))
        except InputError as error:
            raise InputError(
                f"`--range` takes a branch or A..B, and {code(span)} is neither in "
                f"{code(checkout.root)}."
            ) from error
        dates_ms = {commit: date for commit, date in dates_ms.items() if commit in inside}
        if not dates_ms:
            raise InputError(f"No commit in {code(span)} has results. {HOW_TO_MEASURE}")
    return in_order(dates_ms, checkout)


def _base_index(ref: str, commits: list[Commit], checkout: Checkout | None) -> int:
    start = (checkout and checkout.find_commit(ref)) or ref
    matches = [index for index, commit in enumerate(commits) if commit.hash.startswith(start)]
    if len(matches) != 1:
        raise InputError(
            f"The base {code(ref)} is not one of the commits that have results, which go from "
            f"{code(commits[0].label)} to {code(commits[-1].label)}."
        )
    return matches[0]


def _on_side_branch(commits: list[Commit], checkout: Checkout | None) -> list[bool]:
    """Flag the commits off the newest commit's first-parent line, which `asv run` follows too."""
    known = [commit.hash for commit in commits if commit.subject is not None]
    line = set(checkout.first_parents(known[-1:])) if checkout and known else set()
    return [commit.subject is not None and commit.hash not in line for commit in commits]


def _view(timeline: Timeline, chosen: set[str], base: int | None, branched: list[bool]) -> View:
    length = len(branched)
    cases = [case for case in timeline.ns if case in chosen]
    subjects = set(map(trends.eager_id, cases))
    speedups = trends.speedups(timeline.ns, subjects)
    if base is None:
        firsts = (np.flatnonzero(~np.isnan(timeline.ns[p[0]]))[0] for p in speedups[0].pairs)
        base = min(map(int, firsts), default=None)
    speedup_lines = [trends.draw(trend, timeline, base, length) for trend in speedups]
    overheads = trends.overheads(timeline.ns, subjects)
    overhead_lines = [trends.draw(trend, timeline, base, length) for trend in overheads]
    steps = [
        step
        for case in cases
        for step in find_steps(
            case, np.where(branched, np.nan, timeline.ns[case]), timeline.noise[case]
        )
    ]
    return View(timeline, cases, base, speedup_lines, overhead_lines, steps)


def _order_notices(commits: list[Commit], branched: list[bool], has_repo: bool) -> Iterator[Notice]:
    if (lacking := [c.label for c in commits if c.subject is None]) and len(commits) > 1:
        why = "they are not in the repository" if has_repo else "no repository was given"
        message = f"Ordered {some(lacking)} by date instead of ancestry, because {why}."
        remedy = "Fetch the commits, or name the repository with `--repo`."
        yield Notice("ordered-by-date", message, remedy)
    if labels := [commit.label for commit in compress(commits, branched)]:
        message = f"The newest commit's first-parent line does not include {some(labels)}."
        remedy = "Steps are found only on that line. To draw one branch, pass e.g. `--range main`."
        yield Notice("side-branches", message, remedy)


def _view_notices(view: View, files: list[ResultsFile], commits: list[Commit]) -> Iterator[Notice]:
    setting, on = view.timeline.setting, f"On {code(view.timeline.setting.machine)}"
    if outdated := sorted(view.timeline.outdated.intersection(view.chosen)):
        message = f"{on}, results for earlier versions of {some(outdated)} are skipped."
        yield Notice("changed-cases", message, "Measure those commits again.")
    if view.timeline.has_quick:
        message = f"{on}, some points come from `--quick` runs, which are noisy."
        yield Notice("quick-runs", message, "Measure them without `--quick` to replace them.")
    if newest := [step.case for step in view.steps if step.provisional]:
        message = f"{on}, only the newest commit shows the last step of {some(newest)}."
        remedy = "It may not last. Confirm it with `compare`, or measure a later commit."
        yield Notice("provisional-steps", message, remedy, "note")
    drawn = {commit.hash for commit in commits}
    same_setting = (f for f in files if (f.machine, f.python, f.package) == setting[:3])
    used = [file for file in same_setting if file.commit in drawn]
    if len({file.borrowed_build for file in used} - {None}) > 1:
        message = f"{on}, the commits ran on different builds of the installed binaries."
        remedy = "A step where the build changes may come from the build instead of the commit."
        yield Notice("different-builds", message, remedy)
    if len({file.python_build for file in used} - {None}) > 1:
        message = f"{on}, the commits ran on different builds of Python {code(setting.python)}."
        remedy = "A step where the build changes may come from the reference workload's speed."
        yield Notice("different-pythons", message, remedy)
    if view.base is not None and not view.speedups[0].cases[view.base]:
        message = f"{on}, no eager case ran at the base {code(commits[view.base].label)}."
        yield Notice("empty-base", message, "Choose another base with `--base`.")
