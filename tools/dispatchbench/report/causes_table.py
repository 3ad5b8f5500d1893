"""The summary's tables of the native functions behind a change."""

from collections.abc import Sequence

from ..base.notices import Notice
from ..base.text import code, count
from ..profiles.causes import NATIVE_UNDER, PYTHON_CODE, Cause, Explanation
from ..render import numbers
from ..render.blocks import Block, Name, Paragraph, Table
from ..render.names import brief, shortened
from ..verdicts.model import CaseChange, largest_first
from .counts_table import bytecode_table

_MOST_SLOWER, _MOST_FASTER = 2, 1
_HEADER = ("function", "called from", "Python call", "base", "head", "change", "share")


def chosen(cases: Sequence[CaseChange]) -> list[CaseChange]:
    """Choose the largest explained changes in each direction."""
    ordered = largest_first(case for case in cases if case.explanation)
    slower, faster = ([c for c in ordered if c.verdict == v] for v in ("slower", "faster"))
    return slower[:_MOST_SLOWER] + faster[:_MOST_FASTER]


def blocks(cases: Sequence[CaseChange]) -> list[Block]:
    shown, found = chosen(cases), list[Block]()
    explained = {case.id: case.explanation for case in shown if case.explanation}
    for case_id, explanation in explained.items():
        change = numbers.signed(explanation.head - explanation.base)
        lead = f"Where the change in {code(case_id)} is, in {explanation.unit} per call ({change}):"
        found += [Paragraph(lead), _table(explanation)]
    found += bytecode_table(shown)
    if not shown:
        return found
    text = "A function's cost includes its calls to the interpreter and the standard libraries."
    if more := sum(case.explanation is not None for case in cases) - len(shown):
        text += f" The JSON has the functions of {count(more, 'more case')}."
    found.append(Paragraph(text))
    if any(cause.kind == "no symbols" for each in explained.values() for cause in each.causes):
        remedy = (
            "Build it without stripping (no `-s` or `strip`). For PyTorch, set "
            "`REL_WITH_DEB_INFO=1`. For scikit-build-core, pass `-Cinstall.strip=false`."
        )
        found.append(Notice("no-symbols", "Some native code has no symbols.", remedy, "note"))
    return found


def frame_cell(name: str, short: str) -> str:
    """Quote a frame's name for a table. Only a part of our own two descriptions is a name."""
    if name.startswith(NATIVE_UNDER):
        return NATIVE_UNDER + code(name.removeprefix(NATIVE_UNDER))
    return name if name == PYTHON_CODE else Name(short)


def frame_text(name: str) -> str:
    """Quote a frame's name for a sentence."""
    cell = frame_cell(name, shortened([name])[name])
    return code(cell) if isinstance(cell, Name) else cell


def _table(explanation: Explanation) -> Table:
    names, change = (
        shortened(c.name for c in explanation.causes),
        explanation.head - explanation.base,
    )

    def costs(base: float, head: float) -> tuple[str, ...]:
        share = f"{round(100 * (head - base) / change)}%" if change else ""
        return numbers.whole(base), numbers.whole(head), numbers.signed(head - base), share

    rows = [
        (frame_cell(c.name, names[c.name]), _callers(c), _python_call(c), *costs(c.base, c.head))
        for c in explanation.causes
    ]
    base_rest = explanation.base - sum(cause.base for cause in explanation.causes)
    head_rest = explanation.head - sum(cause.head for cause in explanation.causes)
    rest = "all other functions" if rows else "no function changed by more than the noise"
    return Table(_HEADER, "<<<>>>>", [*rows, (rest, "", "", *costs(base_rest, head_rest))])


def _callers(cause: Cause) -> str:
    names = (brief(caller).replace("(...)", "").removesuffix(" const") for caller in cause.callers)
    return ", from ".join(map(code, names))


def _python_call(cause: Cause) -> str:
    if (call := cause.python_call) is None:
        return ""
    return code(call.name) + (f" in {code(call.caller)}" if call.caller else "")
