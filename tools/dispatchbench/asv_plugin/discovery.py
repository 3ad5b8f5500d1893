"""Choosing the benchmarks for an asv command, and checking its input before any timing."""

import contextlib
import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from asv.benchmarks import Benchmarks
from asv.console import log
from asv.util import UserError

from ..base.case_id import BENCHMARK_PREFIX, benchmark_of, case_of
from ..base.text import printable
from ..comparison.case_choice import all_cases
from ..targets.program_cases import hashes_in
from ..targets.provenance import nothing_compared, pair_notices, side_notices
from ..targets.side import CaseInfo, Side
from .environment import OverlayEnvironment
from .invocation import Invocation, current

_NOT_OURS = f"^(?!{re.escape(BENCHMARK_PREFIX)})"


def discover(
    original: Callable[..., Any],
    conf: Any,
    repo: Any,
    environments: list[Any],
    commit_hashes: list[str],
    regex: Any = None,
    check: bool = False,
) -> Any:
    """Replace asv's ``discover``. The filters come from the command line, not from ``regex``."""
    invocation = current()
    if invocation.discovered is None:
        sides: list[Side] = []
        if any(isinstance(env, OverlayEnvironment) for env in environments):
            commit_hashes = commit_hashes or [repo.get_hash_from_name(conf.branches[0])]
            sides = _prepare(invocation, commit_hashes)
        if not sides:
            # An environment of asv's own does not start through our launcher.
            own_cases = invocation.installed_side().launcher.own_cases
            os.environ["DISPATCHBENCH_OWN_CASES"] = json.dumps(own_cases)
        cases = (sides[0] if sides else invocation.installed_side()).cases
        searches = [commit_hashes]
        # If the head breaks the cases file or a type, the base says which cases there are.
        if len(sides) == 2 and sides[1].cases.keys() - cases.keys():
            cases = all_cases(sides[1], sides[0])
            searches = [[side.provenance.id] for side in reversed(sides) if not side.cases_error]
        merged = _found_earlier(
            conf, every=any(side.provenance.types for side in sides) and bool(invocation.pair)
        )
        for hashes in searches:
            merged.update(original(conf, repo, environments, hashes, check=check))
        found = list(merged.values())
        ids, others = _choose(invocation, cases, lambda r: Benchmarks(conf, found, regex=r))
        invocation.discovered = found, ids, others
        selected = Benchmarks(conf, found, regex=[*others, "^$"])
        invocation.nothing_runs = not selected and all(cases[case].skip_reason for case in ids)
        _warn(sides, ids)

    found, ids, others = invocation.discovered
    # asv adds the size to a sweep's name, in parentheses. A sweep always runs at every size.
    names = dict.fromkeys(map(benchmark_of, ids))
    case_patterns = [rf"^{re.escape(name)}($|\()" for name in names]
    patterns = others if invocation.only else [*case_patterns, *others]
    # "^$" matches no name, and is there because an empty list would select everything.
    selected = Benchmarks(conf, found, regex=[*patterns, "^$"])
    if invocation.only:
        return selected.filter_out(selected.keys() - invocation.only)
    return selected.filter_out(set(selected)) if invocation.just_discover else selected


def _found_earlier(conf: Any, every: bool) -> dict[str, Any]:
    """Keep the benchmarks of earlier runs' tests, which asv needs to show their results.

    Keep ``every`` case if this run may not have tried all of a library's types.
    """
    with contextlib.suppress(UserError, ValueError):
        earlier = Benchmarks.load(conf).items()
        return {
            name: each for name, each in earlier if hashes_in(name) or (every and case_of(name))
        }
    return {}


def _prepare(invocation: Invocation, target_ids: list[str]) -> list[Side]:
    """Check the targets, which are ordered newest first, and prepare the first one or two."""
    targets = [invocation.target(target_id) for target_id in target_ids]
    for older in targets[1:]:
        invocation.resolver.check_comparable(older, targets[0])
    # In a longer range, each commit is prepared when asv reaches it, so that it can fail alone.
    first = targets if len(targets) <= 2 else targets[:1]
    log.info(f"Preparing {' and '.join(printable(target.name) for target in reversed(first))}")
    if invocation.pair:
        return list(reversed(invocation.preparer.pair(*invocation.pair)))
    return invocation.preparer.sides(*first)


def _choose(
    invocation: Invocation, cases: Mapping[str, CaseInfo], matching: Callable[[str], Any]
) -> tuple[list[str], list[str]]:
    """Return the ids of our cases, and the patterns that select the user's own benchmarks."""
    if not (choice := invocation.choice).patterns:
        return choice.among(cases), [_NOT_OURS]
    others = {p: f"{_NOT_OURS}.*?(?:{_scoped(p)})" for p in choice.patterns}
    others = {pattern: regex for pattern, regex in others.items() if matching(regex)}
    for_cases = [p for p in choice.patterns if choice.finds(p, cases, BENCHMARK_PREFIX)]
    invocation.unmatched = [p for p in choice.patterns if p not in (*others, *for_cases)]
    for_cases += [] if invocation.pair else invocation.unmatched
    ids = replace(choice, patterns=for_cases).among(cases, BENCHMARK_PREFIX) if for_cases else []
    return ids, list(others.values())


def _scoped(pattern: str) -> str:
    """Scope a leading flag such as `(?i)`, which is otherwise an error inside a larger pattern."""
    return re.sub(r"(?s)^\(\?([aiLmsux]+)\)(.*)", r"(?\1:\2)", pattern)


def _warn(sides: list[Side], ids: list[str]) -> None:
    if not sides:
        return
    head = sides[0].provenance
    if len(sides) == 2:
        notices = pair_notices(sides[1].provenance, head, by_asv=False, case_ids=ids)
        # The tests have not been searched yet. If they give no case, the summary has this warning.
        notices = [notice for notice in notices if notice.code != "package-unused"]
    else:
        notices = [nothing_compared(head)] * (head.kind == "installed") + side_notices(head, ids)
    for notice in notices:
        (log.warning if notice.level == "warning" else log.info)(str(notice))
