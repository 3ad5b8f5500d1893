"""The pull-request summary: the outcome, its causes, what was not measured, and the lines."""

from collections import defaultdict
from collections.abc import Iterator

from ..base.errors import Exit
from ..base.text import code, count, some
from ..comparison.model import Comparison
from ..render.blocks import Block, Bullets, Details, Heading, Paragraph, Table
from ..render.formats.markdown import fitted
from ..render.progress import progress
from ..verdicts.model import Reason
from ..verdicts.outcome import Outcome
from . import cause_lines, cause_rows, metrics_table, types_table
from .cause_rows import Cause, shortened
from .details import cases_table, details
from .gaps import not_measured
from .headline import headline
from .private_paths import without_paths

# A reviewer reads one screen. The part before the fold has more lines only for more causes.
MOST_LINES, MOST_CHARACTERS = 20, 9_900
_USUAL_CAUSES, _MOST_CAUSES = 3, 6
_MOST_WARNINGS, _MOST_ERRORS, _MOST_BULLETS, _LONGEST_ERROR = 3, 2, 3, 200
# A terminal shows a run of up to this many cases whole.
_FEW_CASES = 8


def summary(comparison: Comparison, public: bool = True) -> list[Block]:
    """A ``public`` summary holds no path of the user's machine."""
    outcome = comparison.outcome
    comparison = without_paths(comparison) if public else comparison
    labeled, found = types_table.labeled(comparison), cause_rows.causes(comparison)
    shown = _shown(found)
    blocks: list[Block] = [Heading(headline(comparison, outcome))]
    if facts := [*_errors(labeled, outcome), *metrics_table.sentences(labeled), *_growth(labeled)]:
        blocks.append(Bullets(facts))
    blocks += [cause_rows.table(comparison, shown)] * bool(shown)
    rest = [each for each in found if each not in shown]
    others = " ".join(
        [*cause_rows.left_out(rest, shown), *_nothing_moved(comparison) * (not found)]
    )
    blocks += (Paragraph(text) for text in (others, not_measured(labeled, outcome)) if text)

    warnings = [notice for notice in comparison.notices if notice.level == "warning"]
    # A warning that decides the outcome must not be folded away.
    warnings.sort(key=lambda notice: notice.code not in {gap.code for gap in outcome.gaps})
    blocks += warnings[:_MOST_WARNINGS]
    explained = cause_lines.explained(found)
    room = MOST_LINES + len(shown[_USUAL_CAUSES:]) - _lines(blocks)
    most = min(_MOST_BULLETS, room // max(len(explained), 1) - 1)
    for verdict, case in explained if most > 0 else ():
        blocks += cause_lines.blocks(comparison, verdict, case, most)

    folded: list[Block] = [*warnings[_MOST_WARNINGS:]]
    if findings := [each for each in rest if each.is_finding]:
        folded.append(cause_rows.table(comparison, findings))
    folded += details(comparison, outcome, public)
    return fitted(
        [*blocks, Details("The cases, and how to repeat this run", folded)], MOST_CHARACTERS
    )


def _shown(found: list[Cause]) -> list[Cause]:
    """Both directions get rows. Other changes get them only if there is no finding."""
    slower, faster = ([each for each in found if each.verdict == v] for v in ("slower", "faster"))
    slower = slower[: max(_MOST_CAUSES // 2, _MOST_CAUSES - len(faster))]
    return [*slower, *faster][:_MOST_CAUSES] or found[:_USUAL_CAUSES]


def _lines(blocks: list[Block]) -> int:
    return sum(
        len(b.rows) + 2 if isinstance(b, Table) else len(b.items) if isinstance(b, Bullets) else 1
        for b in blocks
    )


def _errors(comparison: Comparison, outcome: Outcome) -> Iterator[str]:
    by_cause = defaultdict(list)
    cases = comparison.having("failed") or comparison.having("skipped") * outcome.nothing_measured
    for case in sorted(cases, key=lambda case: not case.cost.is_broken_by_head):
        by_cause[case.verdict, case.cost.why or "unknown"].append(shortened(case.id))
    for (verdict, why), names in list(by_cause.items())[:_MOST_ERRORS]:
        cause = code(shortened(why, _LONGEST_ERROR))
        yield f"**{verdict.capitalize()}:** {some(names, 2)}: {cause}."


def _growth(comparison: Comparison) -> Iterator[str]:
    for finding, words in (("steeper", "faster"), ("flatter", "more slowly")):
        if sweeps := [sweep.id for sweep in comparison.sweeps if sweep.finding == finding]:
            yield f"**A cost now grows {words} with size,** in {some(sweeps)}."
            return


def _nothing_moved(comparison: Comparison) -> list[str]:
    cases = comparison.having("unchanged")
    bounded = [
        case for case in cases if case.cost.reason not in (Reason.UNTOUCHED, Reason.BY_INSTRUCTIONS)
    ]
    margin = " or ".join(
        comparison.margin.widest(c.cost.base for c in bounded).parts(comparison.unit)
    )
    calls = count(len(bounded or cases), "timed call")
    if bounded:
        return [f"{calls} changed by less than {margin}."]
    return [f"{calls} showed no large difference."] * bool(cases)


def exit_status(comparison: Comparison, strict: bool, allow_unproven: bool) -> Exit:
    """Return the status, and explain a failure that the outcome does not."""
    outcome = comparison.outcome
    status = outcome.status(strict, allow_unproven)
    if status == Exit.UNPROVEN and outcome.name == "clear":
        doubts = ", and ".join(doubt.message for doubt in outcome.doubts)
        progress(f"This strict run fails because {doubts}.")
    if status == Exit.BAD_INPUT:
        progress("This run fails because it measured nothing.")
    return status


def print_on_terminal(comparison: Comparison, markdown_at: str) -> None:
    """Leave the collapsed section to the Markdown, apart from the numbers of a few cases."""
    # Importing rich takes a tenth of a second, which a run that is piped need not wait for.
    from ..render.terminal import print_blocks

    *blocks, _ = summary(comparison, public=False)
    measured = [case for case in types_table.labeled(comparison).cases if case.is_measured]
    if 0 < len(measured) <= _FEW_CASES:
        blocks.append(cases_table(measured, comparison.unit))
    print_blocks([*blocks, Paragraph(f"The whole summary, as Markdown to paste: {markdown_at}")])
