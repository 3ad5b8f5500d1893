"""The flamegraph that ``py-spy record`` writes by default. Each box has its place in samples.

py-spy omits boxes of under 0.1%, so their samples count as their callers' own.
"""

import re
import sys
from collections.abc import Callable, Iterator
from typing import TextIO
from xml.etree import ElementTree

from ...base.errors import InputError
from ...base.notices import Notice
from ...base.text import code
from ..events import CallTree, Timeline
from ..model import NO_FRAMES, Profile, Reading, no_samples

LINE_BY_LINE = False
_NAMESPACE = "http://github.com/jonhoo/inferno"
_TITLE = re.compile(r"(.*) \([\d,]+ samples, [\d.]+%\)", re.DOTALL)


def confidence(start: str) -> float:
    return 1 if start.lstrip().startswith("<") and f'xmlns:fg="{_NAMESPACE}"' in start else 0


def read(text: TextIO, source: str, rename: Callable[[str], str]) -> Reading:
    timeline, tree = Timeline(), CallTree(source)
    try:
        boxes = list(_boxes(text))
        # The root is named `all`, and is at the top or at the bottom.
        roots = [box for box in boxes if box[0] == "all"]
        if not roots:
            raise no_samples(source)
        top, bottom = min(box[3] for box in boxes), max(box[3] for box in boxes)
        root = max(roots, key=lambda box: (box[2], box[3] in (top, bottom)))
        for name, start, width, _ in sorted(boxes, key=lambda box: abs(box[3] - root[3])):
            timeline.add(sys.intern(rename(name)), start, start + width)
    except (ElementTree.ParseError, KeyError, ValueError, OverflowError) as error:
        raise InputError(f"{code(source)} is a damaged SVG: {code(error)}.") from error
    tree.add(timeline)
    stacks = tree.profile().stacks.items()
    if not (
        profile := Profile.of((stack[1:] or (NO_FRAMES,), int(w)) for stack, w in stacks)
    ).total:
        raise no_samples(source)
    message = (
        f"{code(source)} is a picture, which omits boxes of under 0.1%. Their samples count as "
        "their callers' own, and such a frame can look new or removed."
    )
    notice = Notice("from-a-picture", message, "`py-spy record -f raw` keeps every stack.", "note")
    return Reading(source, profile, profile.total, notices=(notice,))


def _boxes(text: TextIO) -> Iterator[tuple[str, int, int, float]]:
    """Yield each box's name, start, width and height on the page."""
    for _, group in ElementTree.iterparse(text):
        if group.tag.rpartition("}")[2] in ("g", "a"):
            title, box = group.findtext("{*}title"), group.find("{*}rect")
            if title is not None and box is not None:
                if not (named := _TITLE.fullmatch(title)):
                    raise ValueError(f"the box {title!r} does not count samples")
                start, width = (int(box.attrib[f"{{{_NAMESPACE}}}{name}"]) for name in "xw")
                yield named[1], start, width, float(box.attrib["y"])
            group.clear()
