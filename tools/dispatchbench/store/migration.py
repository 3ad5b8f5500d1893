"""Bringing what earlier releases stored up to today's form, as it is read. No file is rewritten."""

import re
from typing import Any

from ..base.text import by_side
from ..verdicts import count_rule, memory_rule
from ..verdicts.model import CYCLE_OBJECTS, INSTRUCTIONS, RETAINED_BYTES

# Up to release 2a68e6f a case had only the words of its reason. These are the words of that time.
_CODES = {
    "not measured": "not-measured",
    "the run ended before it was counted": "not-counted",
    "judged by total time, which differs from the typical call's": "uneven",
    "its total time is not yet bounded closely enough": "noisy-totals",
    "both sides run the same bytecode, so this small change may come from memory layout": (
        "same-code"
    ),
    "its instruction count confirms the change": "confirmed",
    "its instruction count did not follow, so this small change may come from link order": (
        "not-confirmed"
    ),
    "timing is inconclusive, but its instruction count is within the margin": "by-instructions",
    "its work varies from call to call": "varies",
    "its calls took less time, but only by leaving more memory unfreed": "not-freed",
}
_SIDES = re.compile(r"(?s)(?:on base: (?P<base>.*?))?(?:(?:^|; )on head: (?P<head>.*))?")
# Nor did these metrics have a verdict.
_RULES = {
    RETAINED_BYTES: lambda base, head: memory_rule.of_bytes(base, head).verdict,
    CYCLE_OBJECTS: lambda base, head: memory_rule.of_cycles(base, head).verdict,
    INSTRUCTIONS: count_rule.of_totals,
}


def comparison(stored: dict[str, Any]) -> dict[str, Any]:
    """Up to release 2a68e6f, only the commands that repeat a run say who chose its cases."""
    if "cases_were_chosen" in stored:
        return stored
    commands, head = str(stored.get("commands")), stored.get("head")
    has_statements = isinstance(head, dict) and bool(head.get("statements"))
    return {**stored, "cases_were_chosen": has_statements or "--bench=" in commands}


def case(stored: dict[str, Any]) -> dict[str, Any]:
    """Complete a case of a comparison. A damaged field is left for the decoder to name."""
    added: dict[str, Any] = {}
    if "reason_code" not in stored and isinstance(words := stored.get("reason"), str):
        added = {"reason_code": _CODES[words]} if words in _CODES else {"errors": _errors(words)}
    for name, rule in _RULES.items():
        if isinstance(metric := stored.get(name), dict) and "verdict" not in metric:
            sides = [metric.get("base"), metric.get("head")]
            are_numbers = all(isinstance(each, int | float) for each in sides)
            added[name] = {**metric, "verdict": rule(*sides) if are_numbers else "inconclusive"}
    return {**stored, **added}


def _errors(words: str) -> dict[str, str]:
    named = _SIDES.fullmatch(words)
    errors = {side: why for side, why in named.groupdict().items() if why} if named else {}
    return errors if by_side(errors) == words else {"base": words, "head": words}
