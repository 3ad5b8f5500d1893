"""Everything that can be found wrong before the first timing."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

from asv.console import log

from ..results.asv_store import BENCHMARK_PREFIX
from ..targets.provenance import nothing_compared, pair_notices, side_notices
from ..text import printable
from .invocation import Invocation


def check(invocation: Invocation, target_ids: list[str]) -> list[str]:
    """Check the targets, newest first, and return the ids of the cases to run."""
    targets = [invocation.target(target_id) for target_id in target_ids]
    for older in targets[1:]:
        invocation.resolver.check_comparable(older, targets[0])

    # The commits of a longer range are prepared as their turns come, and one may fail alone.
    first = targets if len(targets) <= 2 else targets[:1]
    log.info(f"Preparing {' and '.join(printable(target.name) for target in reversed(first))}")
    with ThreadPoolExecutor(2) as pool:
        sides = list(pool.map(invocation.side, (target.id for target in first)))
    case_ids = invocation.choice.among(sides[0].cases, or_after=BENCHMARK_PREFIX)

    head = sides[0].provenance
    if len(sides) == 2:
        invocation.notices = pair_notices(sides[1].provenance, head, case_ids=case_ids)
    else:
        invocation.notices = [nothing_compared(head)] * (head.kind == "installed")
        invocation.notices += side_notices(head, case_ids)
    for notice in invocation.notices:
        (log.warning if notice.level == "warning" else log.info)(str(notice))
    return case_ids


def check_installed(invocation: Invocation) -> list[str]:
    """The ids for an environment of asv's own, such as ``-E existing``."""
    return invocation.choice.among(invocation.installed_side().cases, or_after=BENCHMARK_PREFIX)
