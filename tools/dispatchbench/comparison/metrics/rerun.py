"""Proposing another run for the cases that timing left inconclusive."""

import math
import re
from collections.abc import Mapping, Sequence

from ...instruments.callgrind.valgrind import uncountable
from ...targets.side import CaseInfo
from ...verdicts.model import INSTRUCTIONS, CaseChange, Reason
from ...verdicts.schedule import Schedule
from ...verdicts.time_rule import Rule
from ...verdicts.verdict import DEFAULT_MARGIN

# With the profiles that follow the timing, a proposed run stays under ten minutes.
MOST_MINUTES = 8
_BEYOND_TIMING = (Reason.SAME_CODE, Reason.NOT_CONFIRMED, Reason.UNCOUNTED)


def settle_flags(
    schedule: Schedule,
    final: Sequence[CaseChange],
    infos: Mapping[str, CaseInfo],
    preparing_s: float,
    timing_s: float,
    timing_flags: Sequence[str],
) -> list[str]:
    """Return flags that time only the inconclusive cases or, if that won't help, count them."""
    undecided = [
        case
        for case in final
        if case.verdict == "inconclusive" and case.cost.reason is not Reason.POOLED
    ]
    cases, changes = [case.id for case in undecided], [case.cost for case in undecided]
    if not cases:
        return []
    margin = schedule.rule.margin
    if not all(map(schedule.rule.can_settle, changes)):
        margin = margin.widened(DEFAULT_MARGIN)
    rule = Rule(len(cases), margin)
    pairs = max(rule.pairs_to_settle(schedule.estimates[case]) for case in cases)
    pair_s = (timing_s - schedule.lost_s) / max(schedule.pairs_measured, 1)
    # Noise comes and goes, so one run's is no reason to give up timing.
    minutes = min(max(2, math.ceil((preparing_s + pairs * pair_s) / 60)), MOST_MINUTES)
    if all(c.reason not in _BEYOND_TIMING for c in changes):
        flags = [*timing_flags, *margin.flags(DEFAULT_MARGIN), "--max-time", str(60 * minutes)]
    elif cases := [
        c.id for c in undecided if not (uncountable(infos[c.id]) or INSTRUCTIONS in c.metrics)
    ]:
        flags = ["--instrument", "instructions"]
    else:
        return []
    all_flag = ["--all"] * (not all(infos[case].default for case in cases))
    return [*flags, "-b", f"^({'|'.join(map(re.escape, cases))})$", *all_flag]
