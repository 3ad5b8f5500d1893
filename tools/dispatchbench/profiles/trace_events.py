"""Decoding the events of a Chrome trace, and saying why a damaged one cannot be read."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

import msgspec

from ..base.errors import InputError
from ..base.text import code, cut

# The format lets a bare list of events end without its `]`, so that a tracer need not close it.
_BARE_LIST, _OPEN_END = re.compile(rb"\s*\["), re.compile(rb"\}(\s*,)?\s*\Z")
_FAULT = re.compile(r"\(byte (\d+)\)")
_NAME = re.compile(rb'"name": ?"(.*?)",\s*"pid"', re.DOTALL)
# The search for a file's end, or for the name around a fault, looks this many bytes each way.
_NEARBY = 65_536
_LONGEST_SHOWN = 100


class Arguments(msgspec.Struct):
    filename: object = None
    line: object = None
    python_id: object = msgspec.field(default=None, name="Python id")
    python_parent_id: object = msgspec.field(default=None, name="Python parent id")
    stream: object = None
    name: object = None
    labels: object = None


class Event(msgspec.Struct):
    ph: str = ""
    name: str = ""
    cat: str = ""
    pid: int | str = 0
    tid: int | str = 0
    ts: Decimal = Decimal(0)
    """A float of the microseconds since 1970 is exact to only a quarter of one."""
    dur: float = -1
    """torch writes -1 for an event that had not ended, and Chrome writes nothing."""
    args: Arguments | None = None


class _Document(msgspec.Struct):
    traceEvents: list[msgspec.Raw] | None = None
    samples: object = None


@dataclass(frozen=True)
class Trace:
    """The events stay slices of the file, and each iteration decodes them again."""

    events: list[msgspec.Raw]
    samples: int = 0
    is_closed: bool = True

    def __iter__(self) -> Iterator[Event]:
        return map(msgspec.json.Decoder(Event, strict=False).decode, self.events)


def decode(data: bytes, source: str) -> Trace:
    tail = max(len(data) - _NEARBY, 0)
    if end := _BARE_LIST.match(data) and _OPEN_END.search(data, tail):
        data = b"".join((memoryview(data)[: end.start() + 1], b"]"))
    try:
        document = msgspec.json.decode(data, type=_Document | list[msgspec.Raw])
    except msgspec.DecodeError as error:
        if (fault := _FAULT.search(str(error))) and (name := _unescaped(data, int(fault[1]))):
            raise InputError(
                f"{code(source)} is damaged JSON, because the name of the event {code(name)} has "
                "a quote, a backslash or a control character that is not escaped. torch does not "
                "escape the names that `record_function` is given. Rename it, and record again."
            ) from error
        raise
    if isinstance(document, list):
        return Trace(document, is_closed=not end)
    if document.traceEvents is None:
        raise InputError(
            f"{code(source)} is JSON, but not speedscope's, and not a Chrome trace. Record with "
            "`py-spy record -f raw`, or call `export_chrome_trace` on torch's profiler."
        )
    samples = document.samples
    return Trace(document.traceEvents, len(samples) if isinstance(samples, list) else 0)


def _unescaped(data: bytes, fault: int) -> str | None:
    """Return the event's name in which decoding failed, if that name is what is wrong."""
    key = data.rfind(b'"name":', max(fault - _NEARBY, 0), fault)
    found = _NAME.match(data, key, fault + _NEARBY) if key >= 0 else None
    # A match that has run on into other keys is no name.
    if not found or fault > found.end() or re.search(rb'",\s*"\w+":', found[1]):
        return None
    try:
        msgspec.json.decode(b'"%s"' % found[1])
    except msgspec.DecodeError:
        return cut(found[1].decode(), _LONGEST_SHOWN)
    return None
