"""The few lines that explain the largest cause in each direction."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..base.text import code, function_and_place
from ..comparison.model import Comparison
from ..profiles.frames import FrameChange, LineChange
from ..render import numbers
from ..render.blocks import Block, Bullets, Paragraph
from ..render.names import brief
from ..verdicts.model import CaseChange
from .cause_rows import Cause, call_of, shortened
from .causes_table import frame_text
from .frames_table import calls_in_words

_LONGEST_LINE = 90
# An edited function is named for what it calls if between these shares of the change lie within it.
_WITHIN = 0.5, 1.5

_Line = tuple[str, LineChange]
"""A frame's name, and one of its lines."""


def explained(found: Sequence[Cause]) -> list[tuple[str, CaseChange]]:
    """Return each direction's verdict, with the profiled case of its largest cause that has one."""
    chosen = {}
    for cause in (each for each in found if each.is_finding):
        own = [c for c in cause.cases if c.frames or c.functions or c.explanation]
        own = [c for c in own if c.verdict == cause.verdict or not c.cost.is_finding]
        if own and cause.verdict not in chosen:
            chosen[cause.verdict] = max(own, key=lambda c: any(f.finding for f in c.frames or ()))
    return list(chosen.items())


def blocks(comparison: Comparison, verdict: str, case: CaseChange, most: int) -> list[Block]:
    call, costs = call_of(comparison, case), [*_costs(case, verdict, comparison.unit)]
    shows_an_edit = any(status for _, status in costs[:most])
    edits = [] if shows_an_edit else [_line(*each) for each in _edits(case)]
    if not (costs or edits):
        return []
    net = f"{numbers.signed(case.cost.delta)} {comparison.unit}"
    lead = f"**Why it is {verdict}.** The largest items in {call}, whose net change is {net}:"
    if not costs:
        lead = f"**No single line stands out as {verdict}.** These changed lines run in {call}:"
    # If the time changed only in lines that the diff does not touch, an edit leads there.
    edits = [f"reached from the {each}" for each in edits[: min(1, most - 1)]] if costs else edits
    return [
        Paragraph(lead),
        Bullets([*(text for text, _ in costs[: most - len(edits)]), *edits[:most]]),
    ]


def _costs(case: CaseChange, verdict: str, unit: str) -> Iterator[tuple[str, str | None]]:
    """Yield each item in the change's direction, largest first, with its status in the diff."""
    if found := case.explanation:
        for cause in found.causes:
            caller = f", called from {code(brief(cause.callers[0]))}" if cause.callers else ""
            amount = f"{numbers.signed(cause.head - cause.base)} {found.unit}"
            yield f"{amount} in {frame_text(cause.name)}{caller}", None
        return
    for frame in [each for each in case.bytecodes or () if each.finding][:1]:
        yield f"{numbers.signed(frame.self_change)} bytecodes in {frame_text(frame.name)}", None
    items: list[tuple[float, str, str | None]] = []
    lines: dict[object, _Line] = {}
    for frame in (each for each in case.frames or () if each.finding):
        own = [line for line in frame.lines if line.finding and line.status != "moved"]
        if own and (any(line.status for line in own) or not calls_in_words(frame)):
            for line in own:
                _merge(lines, frame.name, line)
        else:
            items.append((frame.self_change, f"in {_frame(frame)}", None))
    items += (
        (line.self_change, f"at the {_line(name, line)}", line.status)
        for name, line in lines.values()
    )
    sign = 1 if verdict == "slower" else -1
    for change, text, status in sorted(items, key=lambda item: -sign * item[0]):
        if sign * change > 0:
            yield f"{numbers.signed(change)} {unit} {text}", status


def _merge(lines: dict[object, _Line], frame: str, line: LineChange) -> None:
    """A line can be in two frames, as when its function was renamed or it has a comprehension."""
    key = function_and_place(frame)[1], line.head_line or -(line.base_line or 0)
    if key in lines:
        earlier = lines[key][1]
        line = replace(
            earlier,
            base_self=earlier.base_self + line.base_self,
            head_self=earlier.head_self + line.head_self,
        )
    lines[key] = frame, line


def _edits(case: CaseChange) -> list[_Line]:
    """Return the changed lines that ran, first those of the edit that the change lies under."""

    def holds_change(frame: FrameChange) -> bool:
        return _WITHIN[0] <= frame.inclusive_change / (case.cost.delta or 1) <= _WITHIN[1]

    sizes = {
        f.name: f.base_inclusive + f.head_inclusive for f in case.frames or () if holds_change(f)
    }
    functions = sorted(
        case.functions or (), key=lambda f: (f.name not in sizes, sizes.get(f.name, 0))
    )
    if any(frame.finding for frame in case.frames or ()):
        functions = [function for function in functions if function.name in sizes]
    lines: dict[object, _Line] = {}
    for function in functions:
        for line in (line for line in function.lines if line.status != "moved"):
            _merge(lines, function.name, line)
    return list(lines.values())


def _frame(frame: FrameChange) -> str:
    return ", ".join(filter(None, [frame_text(frame.name), calls_in_words(frame)]))


def _line(frame: str, line: LineChange) -> str:
    function, file = function_and_place(frame)
    place = f"{file.replace('<dispatchbench>', '<statement>')}:{line.head_line or line.base_line}"
    text, before = (
        code(shortened(each or "", _LONGEST_LINE)) for each in (line.text, line.base_text)
    )
    kind = f"{line.status} line" if line.status else "unedited line"
    inside = f" in {code(function)}" * (not line.status)
    return f"{kind} {code(place)}{inside}: {text}" + f", which was {before}" * bool(line.base_text)
