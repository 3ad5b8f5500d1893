"""The summary's heading, which gives the outcome in words."""

from collections.abc import Iterator

from ..base.text import code, count
from ..comparison.model import Comparison
from ..verdicts.model import CYCLE_OBJECTS, FIRST_CALL, RETAINED_BYTES, RETAINED_GPU_BYTES
from ..verdicts.outcome import Outcome
from .metrics_table import other_names

_WORSE = {
    FIRST_CALL: "slows down a first call",
    RETAINED_BYTES: "leaks memory",
    RETAINED_GPU_BYTES: "leaks GPU memory",
    CYCLE_OBJECTS: "creates reference cycles",
}


def headline(comparison: Comparison, outcome: Outcome) -> str:
    base, head = comparison.base, comparison.head
    sides = f"{code(head.package)}, {code(base.name)} to {code(head.name)}"
    words = _words(comparison, outcome)
    if any(case.results_differ for case in comparison.cases):
        words += ", and results differ"
    if comparison.partial:
        return f"Partial: {outcome.name} so far, as {words} ({sides})"
    return f"{outcome.name.capitalize()}: {words} ({sides})"


def _words(comparison: Comparison, outcome: Outcome) -> str:
    subject = "this change" if comparison.base.repo and comparison.head.repo else "the head"
    if outcome.name == "failed":
        broken = sum(case.cost.is_broken_by_head for case in comparison.cases)
        return f"{subject} breaks {count(broken, 'timed call')}"
    if outcome.name == "regressed":
        return f"{subject} {' and '.join(_worse(comparison))}"
    if outcome.nothing_measured:
        return "nothing was measured"
    gain = _moved(comparison, "faster")
    if outcome.name == "unproven":
        return (
            f"{subject} {f'makes some calls {gain}, but ' * bool(gain)}was not shown to be harmless"
        )
    if gain:
        return f"{subject} makes calls {gain}, and nothing got worse"
    if comparison.changes == () and not comparison.changed_files:
        return "no code changed, and nothing got worse"
    return (
        f"{subject} has no measurable cost{' in the chosen calls' * comparison.cases_were_chosen}"
    )


def _moved(comparison: Comparison, verdict: str) -> str:
    """Return the words for this direction, if anything moved in it."""
    verdicts = {c.verdict for c in comparison.cases} | {
        e.overall for e in comparison.effects if e.verdict == e.overall
    }
    by_count = f"cost {'more' if verdict == 'slower' else 'fewer'} {comparison.unit}"
    return (verdict if comparison.unit == "ns" else by_count) * (verdict in verdicts)


def _worse(comparison: Comparison) -> Iterator[str]:
    slower, faster = _moved(comparison, "slower"), _moved(comparison, "faster")
    if slower:
        yield (
            f"makes some calls {slower} and others {faster}" if faster else f"makes calls {slower}"
        )
    others = {name: f"raises {code(name)}" for name in other_names(comparison.cases)}
    for name, words in {**_WORSE, **others}.items():
        if any(case.has("slower", name) for case in comparison.cases):
            yield words
    if comparison.import_time and comparison.import_time.verdict == "slower":
        yield "slows down the import"
