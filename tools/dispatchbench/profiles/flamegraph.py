"""The flamegraph: the head above the base, on one scale, colored by change.

A single graph could not show removed code. With two graphs, every width is a true weight. A
profile on its own is drawn as a head with an empty base, so that each frame's change is its cost.

This module draws the static image. In a browser, ``flamegraph.js`` redraws it from the same tree
and style after each zoom or search.
"""

import heapq
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ..base.text import printable
from ..render import numbers
from ..render.names import brief, shortened
from .difference import Measure
from .frames import presence
from .tree import Node

_BASE, _HEAD = 0, 1
# A GitHub comment is about this wide, so the picture is not scaled down there.
_WIDTH = 840
_MARGIN, _ROW, _HEADER = 12, 18, 74
_MOST_LISTED, _LEAST_LISTED = 5, 0.1
_FONT_PX = 12
_CHARACTER_PX = 0.61 * _FONT_PX
_THINNEST_PX = 0.5
_KEY_PX = 48
# Orange and blue are distinguishable with every common kind of color blindness.
_MORE, _LESS, _SAME = (240, 130, 40), (80, 160, 225), (232, 232, 232)


@dataclass(frozen=True)
class _Box:
    node: Node
    x: float
    width: float
    depth: int


@dataclass(frozen=True)
class _Look:
    unit: str
    measure: Measure
    largest: float
    """The change that gets the most saturated color."""
    labels: dict[str, tuple[str, str]]
    """For each name, its shortened form, and a briefer one for narrow boxes."""
    has_base: bool

    @property
    def noun(self) -> str:
        return "change" if self.has_base else "cost"

    def number(self, change: float) -> str:
        return numbers.weight(change, "+" * self.has_base)

    def tag(self, inclusive: list[float]) -> str:
        return f"[{status}] " if self.has_base and (status := presence(*inclusive)) else ""


def flamegraph(
    root: Node, unit: str, title: str, names: tuple[str, str] | None, measure: Measure = "self"
) -> str:
    """``names`` has the base's and the head's, or is None for a tree with an empty base."""
    nodes = list(_in_order(root))
    px_per_weight = (_WIDTH - 2 * _MARGIN) / max(root.inclusive)
    shown = (_HEAD, _BASE) if names else (_HEAD,)
    boxes = {side: list(_boxes(root, side, px_per_weight)) for side in shown}
    drawn = {side: [b for b in boxes[side] if b.width >= _THINNEST_PX] for side in boxes}
    largest = max(abs(_change(box.node, measure)) for side in drawn.values() for box in side)
    forms = shortened(node.name for node, _ in nodes)
    labels = {name: (printable(short), printable(brief(name))) for name, short in forms.items()}
    look = _Look(unit, measure, largest, labels, names is not None)
    sides = ["", "total"]
    if names:
        sides = [f"base: {_truncated(names[0], 300)}", f"head: {_truncated(names[1], 300)}"]

    svg = Element("svg", xmlns="http://www.w3.org/2000/svg")
    _add(svg, "rect", width="100%", height="100%", fill="white")
    graphs, y = _add(svg, "svg", id="graphs"), _HEADER
    for side in shown:
        caption = f"{sides[side]}, {numbers.weight(root.inclusive[side])} {unit}"
        if len(boxes[side]) > len(drawn[side]) or any(box.node.cut for box in drawn[side]):
            caption += " (some frames are too thin to draw)"
        _add(graphs, "text", caption, x=_MARGIN, y=y + 14, font_weight="bold")
        y += 22 + _ROW * (max((box.depth for box in drawn[side]), default=0) + 1)
        for box in drawn[side]:
            _draw(graphs, box, y - _ROW * (box.depth + 1), look)
        y += 12
    y += _list_largest(_add(svg, "svg", id="largest", y=y), nodes, look)
    _header(_add(svg, "svg", id="header"), title, look)

    data = json.dumps(_data(nodes, look, sides), separators=(",", ":"))
    _add(svg, "script", data, type="application/json", id="data")
    _add(svg, "script", resources.files(__package__).joinpath("flamegraph.js").read_text("ascii"))
    size = {"width": str(_WIDTH), "height": str(y), "viewBox": f"0 0 {_WIDTH} {y}"}
    svg.attrib.update({**size, "font-family": "monospace", "font-size": str(_FONT_PX)})
    content: bytes = ElementTree.tostring(svg, encoding="us-ascii")
    return content.decode() + "\n"


def _in_order(root: Node) -> Iterator[tuple[Node, int]]:
    """Yield each node and its parent's index. Stacks can be too deep for recursion."""
    pending, index = [(root, -1)], 0
    while pending:
        node, parent = pending.pop()
        yield node, parent
        pending += ((child, index) for child in reversed(node.children))
        index += 1


def _data(nodes: list[tuple[Node, int]], look: _Look, sides: list[str]) -> dict[str, object]:
    indexes = {name: index for index, name in enumerate(look.labels)}
    return {
        "unit": look.unit,
        "measure": look.measure,
        "sides": sides,
        "hasBase": look.has_base,
        "names": [[printable(name), *forms] for name, forms in look.labels.items()],
        "nodes": [[parent, indexes[n.name], n.cut, n.own, n.inclusive] for n, parent in nodes],
        "style": {
            "width": _WIDTH,
            "margin": _MARGIN,
            "row": _ROW,
            "header": _HEADER,
            "character": _CHARACTER_PX,
            "thinnest": _THINNEST_PX,
            "more": _MORE,
            "less": _LESS,
            "same": _SAME,
        },
    }


def _boxes(root: Node, side: int, px_per_weight: float) -> Iterator[_Box]:
    """Yield one side's boxes, without descending into a box that is too thin to draw."""
    pending = [_Box(root, _MARGIN, root.inclusive[side] * px_per_weight, 0)]
    while pending:
        box = pending.pop()
        yield box
        if box.width < _THINNEST_PX:
            continue
        x = box.x
        for child in box.node.children:
            if width := child.inclusive[side] * px_per_weight:
                pending.append(_Box(child, x, width, box.depth + 1))
                x += width


def _change(node: Node, measure: Measure) -> float:
    base, head = node.own if measure == "self" else node.inclusive
    return head - base


def _draw(parent: Element, box: _Box, y: int, look: _Look) -> None:
    node, change = box.node, _change(box.node, look.measure)
    tag = look.tag(node.inclusive)
    name, brief_name = (tag + form for form in look.labels[node.name])
    group = _add(parent, "g")
    measures = (("self", node.own), ("inclusive", node.inclusive))
    _add(group, "title", "\n".join([name, *(_weights_line(*m, look) for m in measures)]))
    fill = _color(change / look.largest if look.largest else 0)
    width = max(box.width - 1, box.width / 2)
    rect = _add(group, "rect", x=box.x, y=y, width=width, height=_ROW - 1, fill=fill)
    if tag and width > 3:
        _outline(rect)
    number = f" {look.number(change)}" if change else ""
    # The number is shown in full or omitted, never truncated.
    free_px = box.width - 8 - len(number) * _CHARACTER_PX
    name = name if _truncated(name, free_px) == name else brief_name
    label = _truncated(name, free_px)
    label = label + number if len(label) >= min(len(name), 12) else _truncated(name, box.width - 8)
    if label:
        _add(group, "text", label, x=box.x + 4, y=y + 13)


def _list_largest(group: Element, nodes: list[tuple[Node, int]], look: _Look) -> int:
    """Name the largest self changes, whose boxes may be too narrow for it. Return the height."""
    totals: dict[str, list[float]] = defaultdict(lambda: [0, 0, 0])
    for node, _ in nodes:
        for at, weight in enumerate((_change(node, "self"), *node.inclusive)):
            totals[node.name][at] += weight
    ranked = heapq.nlargest(_MOST_LISTED, totals, key=lambda name: abs(totals[name][0]))
    most = abs(totals[ranked[0]][0])
    ranked = [name for name in ranked if abs(totals[name][0]) > _LEAST_LISTED * most]
    if not ranked:
        return 0
    caption = f"largest self {look.noun}s, {look.unit}"
    _add(group, "text", caption, x=_MARGIN, y=14, font_weight="bold")
    texts = [look.number(totals[name][0]) for name in ranked]
    right = _MARGIN + 20 + max(map(len, texts)) * _CHARACTER_PX
    for row, (name, text) in enumerate(zip(ranked, texts, strict=True), 1):
        change, *inclusive = totals[name]
        y = 4 + row * _ROW
        _add(group, "rect", x=_MARGIN, y=y, width=14, height=_ROW - 4, fill=_color(change / most))
        _add(group, "text", text, x=right, y=y + 11, text_anchor="end")
        label = look.tag(inclusive) + look.labels[name][0]
        _add(group, "text", _truncated(label, _WIDTH - right - 2 * _MARGIN), x=right + 10, y=y + 11)
    return (len(ranked) + 1) * _ROW + 10


def _weights_line(what: str, weights: list[float], look: _Look) -> str:
    base, head = weights
    sides = f"{numbers.weight(base)} to {numbers.weight(head)}, " * look.has_base
    return f"{what}: {sides}{look.number(head - base)} {look.unit}"


def _header(header: Element, title: str, look: _Look) -> None:
    _add(header, "rect", width="100%", height=_HEADER, fill="white")
    _add(
        header, "text", _truncated(title, _WIDTH - 2 * _MARGIN), x=_MARGIN, y=18, font_weight="bold"
    )
    left = _WIDTH - _MARGIN - 5 * _KEY_PX
    caption = f"{look.measure} {look.noun}, {look.unit}"
    _add(header, "text", caption, id="measure", x=left - 8, y=40, text_anchor="end")
    shares = (-1, -0.5, 0, 0.5, 1) if look.has_base else (0, 0.25, 0.5, 0.75, 1)
    for number, share in enumerate(shares):
        x = left + number * _KEY_PX
        _add(header, "rect", x=x, y=27, width=_KEY_PX - 1, height=_ROW - 1, fill=_color(share))
    ends = (("less", shares[0], left, "start"), ("more", 1, _WIDTH - _MARGIN, "end"))
    for word, share, x, anchor in ends:
        text = look.number(share * look.largest) + f" {word}" * look.has_base
        _add(header, "text", text, id=word, x=x, y=61, text_anchor=anchor)
    if look.has_base:
        _outline(_add(header, "rect", x=left - 140, y=50, width=20, height=13, fill=_color(0)))
        _add(header, "text", "new or removed", x=left - 114, y=61)


def _outline(rect: Element) -> None:
    rect.attrib.update({"stroke": "#333", "stroke-width": "0.7", "stroke-dasharray": "3 2"})


def _color(share: float) -> str:
    full = _MORE if share > 0 else _LESS
    mixed = (int(gray + (c - gray) * abs(share) + 0.5) for gray, c in zip(_SAME, full, strict=True))
    return "#{:02x}{:02x}{:02x}".format(*mixed)


def _truncated(text: str, width_px: float) -> str:
    text, max_chars = printable(text), int(width_px / _CHARACTER_PX)
    if len(text) <= max_chars:
        return text
    return text[: max_chars - 2] + ".." if max_chars > 3 else ""


def _add(parent: Element, tag: str, text: str | None = None, **attributes: str | float) -> Element:
    element = ElementTree.SubElement(parent, tag)
    element.text = text
    for name, value in attributes.items():
        formatted = value if isinstance(value, str) else f"{round(value, 2):.10g}"
        element.set(name.replace("_", "-"), formatted)
    return element
