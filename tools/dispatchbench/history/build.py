"""From the results that asv stored to their history."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..base.errors import InputError
from ..base.notices import Notice
from ..base.text import code, count, some
from ..targets.git import Checkout
from ..targets.selection import select
from . import records, trends
from .ancestry import Commit, in_order
from .model import History, View
from .records import ResultsFile
from .steps import find_steps
from .timeline import Timeline, pool

HOW_TO_MEASURE = (
    "`asv run A..B` makes results for a range of commits, and `asv continuous BASE HEAD` for two."
)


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
            raise InputError(f"No machine is called {code(filters.machine)}: try {some(machines)}.")
    checkout = checkout or _last_measured(files)
    commits = _commits(files, checkout, filters.range)
    timelines = pool(files, [commit.hash for commit in commits])
    timelines = [each for each in timelines if filters.device in (None, each.setting.device)]
    if not timelines:
        on = f" on `{filters.device}`" if filters.device else ""
        raise InputError(f"No case has a time{on} at those commits. {HOW_TO_MEASURE}")

    chosen = set(select({case: None for each in timelines for case in each.ns}, filters.patterns))
    base = _place(filters.base, commits, checkout) if filters.base else None
    aside = _off_the_line(commits, checkout)
    views = [_view(t, chosen, base, aside) for t in timelines if chosen & t.ns.keys()]
    notices += _order_notices(commits, aside, checkout) + _mixing_notices(files, views, commits)
    return History(commits, views, base, notices)


def _read(folders: Sequence[Path]) -> tuple[list[ResultsFile], list[Notice]]:
    read = records.read_all(records.find(folders))
    files = [each for each in read if isinstance(each, ResultsFile)]
    remedy = "It is left out."
    notices = [Notice("unreadable-results", each, remedy) for each in read if isinstance(each, str)]
    if uncommitted := sum(file.commit is None for file in files):
        message = (
            f"{count(uncommitted, 'result')} of uncommitted edits or an unnamed build left out."
        )
        remedy = "`asv run ENVIRONMENT --set-commit-hash COMMIT` files a build under a commit."
        notices.append(Notice("no-commit", message, remedy, "note"))
    if not (files := [file for file in files if file.commit]):
        causes = "".join(f" {notice.message}" for notice in notices[:3])
        where = some(list(map(str, folders)))
        raise InputError(f"There are no results in {where}.{causes} {HOW_TO_MEASURE}")
    for folder in folders:
        if not records.find([folder]):
            message = f"There are no results in {code(folder)}."
            notices.append(Notice("no-results", message, "Check the path."))
    return _with_whole_versions(files), notices


def _with_whole_versions(files: list[ResultsFile]) -> list[ResultsFile]:
    """A file without notes says only `3.11`, which is the machine's 3.11.7 if it has no other."""
    whole: dict[tuple[str, str], set[str]] = defaultdict(set)
    for file in files:
        whole[file.machine, file.python.rpartition(".")[0]].add(file.python)
    versions = [whole[file.machine, file.python] for file in files]
    return [
        replace(file, python=min(found)) if len(found) == 1 else file
        for file, found in zip(files, versions, strict=True)
    ]


def _last_measured(files: list[ResultsFile]) -> Checkout | None:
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


def _place(ref: str, commits: list[Commit], checkout: Checkout | None) -> int:
    start = (checkout and checkout.find_commit(ref)) or ref
    places = [place for place, commit in enumerate(commits) if commit.hash.startswith(start)]
    if len(places) != 1:
        raise InputError(
            f"The base {code(ref)} is not one of the commits that have results, which go from "
            f"{code(commits[0].label)} to {code(commits[-1].label)}."
        )
    return places[0]


def _off_the_line(commits: list[Commit], checkout: Checkout | None) -> list[bool]:
    """For each, whether it is not among the newest's first parents, which `asv run` follows too."""
    known = [commit.hash for commit in commits if commit.subject is not None]
    line = set(checkout.first_parents(known[-1:])) if checkout and known else set()
    return [commit.subject is not None and commit.hash not in line for commit in commits]


def _view(timeline: Timeline, chosen: set[str], base: int | None, aside: list[bool]) -> View:
    length = len(aside)
    cases = [case for case in timeline.ns if case in chosen]
    subjects = set(map(trends.eager_id, cases))
    speedups = trends.speedups(timeline.ns, subjects)
    if base is None:
        firsts = (np.flatnonzero(~np.isnan(timeline.ns[p[0]]))[0] for p in speedups[0].pairs)
        base = min(map(int, firsts), default=None)
    return View(
        timeline,
        cases,
        base,
        [trends.draw(trend, timeline, base, length) for trend in speedups],
        [trends.draw(t, timeline, base, length) for t in trends.overheads(timeline.ns, subjects)],
        [
            step
            for case in cases
            for step in find_steps(case, np.where(aside, np.nan, timeline.ns[case]))
        ],
    )


def _order_notices(
    commits: list[Commit], aside: list[bool], checkout: Checkout | None
) -> list[Notice]:
    notices = []
    if (lacking := [c.label for c in commits if c.subject is None]) and len(commits) > 1:
        why = "the repository lacks them" if checkout else "no repository is named"
        message = f"{some(lacking)} are placed by date and not by ancestry, because {why}."
        remedy = "Fetch them, or name the repository with `--repo`."
        notices.append(Notice("ordered-by-date", message, remedy))
    if labels := [
        commit.label for commit, is_aside in zip(commits, aside, strict=True) if is_aside
    ]:
        message = f"The newest commit's line of first parents leaves out {some(labels)}."
        remedy = "Steps are sought only on it. To draw one line alone, name it: `--range main`."
        notices.append(Notice("side-branches", message, remedy))
    return notices


def _mixing_notices(
    files: list[ResultsFile], views: list[View], commits: list[Commit]
) -> list[Notice]:
    notices = []
    for view in views:
        setting, on = view.timeline.setting, f"On {code(view.timeline.setting.machine)}"
        if outdated := sorted(view.timeline.outdated.intersection(view.chosen)):
            message = f"{on}, results from before a change to {some(outdated)} are left out."
            notices.append(Notice("changed-cases", message, "Measure those commits again."))
        if view.timeline.has_quick:
            message = f"{on}, some points come from `--quick` runs, which are noisy."
            notices.append(Notice("quick-runs", message, "A full run takes their place."))
        drawn = {commit.hash for commit in commits}
        ours = [
            f
            for f in files
            if (f.machine, f.python, f.package) == setting[:3] and f.commit in drawn
        ]
        if len({file.overlay_build for file in ours} - {None}) > 1:
            message = f"{on}, the commits were laid over several builds of the binaries."
            remedy = "A step at which the build changes may be the build's, and not that commit's."
            notices.append(Notice("different-builds", message, remedy))
        if len({file.python_build for file in ours} - {None}) > 1:
            message = f"{on}, there are several builds of Python {code(setting.python)}."
            remedy = "A step at which the build changes may be the reference work's."
            notices.append(Notice("different-pythons", message, remedy))
        if view.base is not None and not view.speedups[0].cases[view.base]:
            message = f"{on}, no eager case ran at the base {code(commits[view.base].label)}."
            notices.append(Notice("empty-base", message, "Choose another with `--base`."))
    return list(dict.fromkeys(notices))
