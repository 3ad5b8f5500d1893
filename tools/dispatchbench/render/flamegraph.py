"""The differential flamegraph: head above base, on one scale, coloured by self change.

One graph alone would have no room for removed code. With two, every width is a true weight.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree import ElementTree

from ..profiles.tree import Node
from ..text import count, printable
from . import numbers

_BASE, _HEAD = 0, 1
_WIDTH, _MARGIN, _ROW = 1200, 12, 20
_FONT_PX = 12
_CHARACTER_PX = 0.61 * _FONT_PX
_THINNEST_PX = 0.25
# Orange and blue stay apart under every common kind of colour blindness.
_MORE, _LESS, _SAME = (240, 130, 40), (80, 160, 225), (232, 232, 232)


@dataclass(frozen=True)
class _Box:
    node: Node
    x: float
    width: float
    depth: int


def flamegraph(root: Node, unit: str, title: str, base_name: str, head_name: str) -> str:
    px_per_weight = (_WIDTH - 2 * _MARGIN) / max(root.inclusive)
    boxes = {side: list(_boxes(root, side, px_per_weight)) for side in (_HEAD, _BASE)}
    drawn = {side: [b for b in boxes[side] if b.width >= _THINNEST_PX] for side in boxes}
    largest = max(abs(box.node.self_change) for side in drawn.values() for box in side)

    svg = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg")
    _add(svg, "rect", width="100%", height="100%", fill="white")
    _add(svg, "text", _fitted(title, 700), x=_MARGIN, y=24, font_weight="bold")
    _legend(svg, largest, unit)
    y = 44
    for side, label in ((_HEAD, f"head: {head_name}"), (_BASE, f"base: {base_name}")):
        y += _ROW
        caption = f"{_fitted(label, 700)}, {numbers.weight(root.inclusive[side])} {unit}"
        if thin := len(boxes[side]) - len(drawn[side]):
            caption += f" ({count(thin, 'stack')} too thin to draw)"
        _add(svg, "text", caption, x=_MARGIN, y=y)
        y += 8 + _ROW * (max((box.depth for box in drawn[side]), default=0) + 1)
        for box in drawn[side]:
            _draw(svg, box, y - _ROW * (box.depth + 1), largest, unit)
        y += 8

    size = {"width": str(_WIDTH), "height": str(y + 4), "viewBox": f"0 0 {_WIDTH} {y + 4}"}
    svg.attrib.update({**size, "font-family": "monospace", "font-size": str(_FONT_PX)})
    content: bytes = ElementTree.tostring(svg, encoding="us-ascii")
    return content.decode() + "\n"


def _boxes(root: Node, side: int, px_per_weight: float) -> Iterator[_Box]:
    """Not recursive: stacks can be deeper than Python's own. A thin box ends its branch."""
    waiting = [_Box(root, _MARGIN, root.inclusive[side] * px_per_weight, 0)]
    while waiting:
        box = waiting.pop()
        yield box
        if box.width < _THINNEST_PX:
            continue
        x = box.x
        for _name, child in sorted(box.node.children.items()):
            if width := child.inclusive[side] * px_per_weight:
                waiting.append(_Box(child, x, width, box.depth + 1))
                x += width


def _draw(svg: ElementTree.Element, box: _Box, y: int, largest: float, unit: str) -> None:
    node = box.node
    tag = "[new] " if not node.inclusive[_BASE] else "" if node.inclusive[_HEAD] else "[removed] "
    group = _add(svg, "g")
    facts = (f"self: {_change(node.own)} {unit}", f"inclusive: {_change(node.inclusive)} {unit}")
    _add(group, "title", "\n".join([tag + printable(node.name), *facts]))
    fill = _colour(node.self_change / largest if largest else 0)
    _add(
        group,
        "rect",
        x=box.x,
        y=y,
        width=max(box.width - 1, box.width / 2),
        height=_ROW - 1,
        fill=fill,
    )
    label = _fitted(tag + node.name, box.width - 8)
    with_change = f"{tag}{printable(node.name)} {numbers.weight(node.self_change, '+')}"
    # A figure is shown whole or not at all.
    if node.self_change and _fitted(with_change, box.width - 8) == with_change:
        label = with_change
    if label:
        _add(group, "text", label, x=box.x + 4, y=y + 14)


def _change(weights: list[float]) -> str:
    base, head = weights
    return f"{numbers.weight(base)} to {numbers.weight(head)}, {numbers.weight(head - base, '+')}"


def _legend(svg: ElementTree.Element, largest: float, unit: str) -> None:
    step, left = 56, _WIDTH - _MARGIN - 5 * 56
    _add(svg, "text", f"self change, {unit}", x=left - 8, y=24, text_anchor="end")
    for number, share in enumerate((-1, -0.5, 0, 0.5, 1)):
        x = left + number * step
        _add(svg, "rect", x=x, y=10, width=step - 1, height=_ROW - 1, fill=_colour(share))
    for share, x, anchor in ((-1, left, "start"), (1, left + 5 * step, "end")):
        text = f"{numbers.weight(share * largest, '+')} {'more' if share > 0 else 'less'}"
        _add(svg, "text", text, x=x, y=44, text_anchor=anchor)


def _colour(share: float) -> str:
    full = _MORE if share > 0 else _LESS
    mixed = (round(grey + (c - grey) * abs(share)) for grey, c in zip(_SAME, full, strict=True))
    return "#{:02x}{:02x}{:02x}".format(*mixed)


def _fitted(text: str, width_px: float) -> str:
    text, room = printable(text), int(width_px / _CHARACTER_PX)
    if len(text) <= room:
        return text
    return text[: room - 2] + ".." if room > 3 else ""


def _add(
    parent: ElementTree.Element, tag: str, text: str | None = None, **attributes: str | float
) -> ElementTree.Element:
    element = ElementTree.SubElement(parent, tag)
    element.text = text
    for name, value in attributes.items():
        element.set(
            name.replace("_", "-"), value if isinstance(value, str) else f"{round(value, 2):g}"
        )
    return element
