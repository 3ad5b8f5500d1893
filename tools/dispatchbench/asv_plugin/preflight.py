"""Everything that can be found wrong before the first timing."""

from __future__ import annotations

import re
from concurrent.futures import ThreadPoolExecutor

from asv.console import log

from ..results.asv_store import BENCHMARK_PREFIX
from ..selection import compile_filter, select
from ..targets.provenance import nothing_compared, pair_notices, side_notices
from ..text import printable
from .invocation import Invocation


def check(invocation: Invocation, target_ids: list[str]) -> list[str]:
    """Check the targets, newest first, and return the names of the benchmarks to run."""
    for pattern in invocation.filters:
        compile_filter(pattern)
    targets = [invocation.target(target_id) for target_id in target_ids]
    for older in targets[1:]:
        invocation.resolver.check_comparable(older, targets[0])

    # The commits of a longer range are prepared as their turns come, and one may fail alone.
    first = targets if len(targets) <= 2 else targets[:1]
    log.info(f"Preparing {' and '.join(printable(target.name) for target in reversed(first))}")
    with ThreadPoolExecutor(2) as pool:
        sides = list(pool.map(invocation.side, (target.id for target in first)))
    names = _benchmark_names(list(sides[0].cases), invocation.filters)

    head = sides[0].provenance
    if len(sides) == 2:
        invocation.notices = pair_notices(sides[1].provenance, head)
    else:
        invocation.notices = [nothing_compared(head)] * (head.kind == "installed")
        invocation.notices += side_notices(head)
    for notice in invocation.notices:
        (log.warning if notice.level == "warning" else log.info)(str(notice))
    return names


def _benchmark_names(case_ids: list[str], filters: list[str]) -> list[str]:
    """A filter is searched in the case's id, as in every other command, or else in asv's name."""
    chosen = []
    for pattern in filters:
        by_id = [i for i in case_ids if re.search(pattern, i)]
        by_name = [i for i in case_ids if re.search(pattern, BENCHMARK_PREFIX + i)]
        chosen += by_id or by_name or select(case_ids, [pattern])
    return [BENCHMARK_PREFIX + case_id for case_id in chosen]
