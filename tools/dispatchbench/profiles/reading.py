"""Opening a profile file: pipes, gzip, size limits and format detection."""

import contextlib
import gzip
import io
import json
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import IO, Any, TextIO

from ..base.discovery import modules_in
from ..base.errors import InputError
from ..base.text import code
from . import limits, readers
from .model import Reading
from .readers import folded
from .refusals import what_it_is

STDIN = "-"
_GZIP = b"\x1f\x8b"
_START_BYTES = 4096


def read(source: str, rename: Callable[[str], str] = str) -> Reading:
    """Read a profile. Frames are renamed during parsing, so the raw names never fill memory."""
    try:
        with _opened(source) as stream:
            start = stream.read(_START_BYTES)
            with io.TextIOWrapper(stream, json.detect_encoding(start), "backslashreplace") as text:
                reader = _reader_for(source, start, _rewound(text).read(_START_BYTES))
                # This pass is much faster than parsing, so a gzip bomb is refused quickly.
                _check_limits(source, _rewound(text), reader.LINE_BY_LINE)
                reading: Reading = reader.read(_rewound(text), source, rename)
                return reading
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{code(source)} is a damaged gzip file: {code(error)}.") from error
    except OSError as error:
        raise InputError(f"Cannot read {code(source)}: {error.strerror}.") from error


@contextlib.contextmanager
def _opened(source: str) -> Iterator[Any]:
    """Yield the decompressed bytes as a stream that can be read more than once."""
    with contextlib.ExitStack() as stack:
        if source == STDIN and (sys.stdin is None or sys.stdin.isatty()):
            raise InputError("`-` stands for standard input, but nothing is piped to it.")
        stream: IO[bytes] = (
            sys.stdin.buffer if source == STDIN else stack.enter_context(open(source, "rb"))
        )
        if source == STDIN or not stream.seekable():
            pipe, stream = stream, stack.enter_context(tempfile.TemporaryFile())
            while stream.tell() <= limits.BYTES and (chunk := pipe.read(limits.MIB)):
                stream.write(chunk)
            if stream.tell() > limits.BYTES:
                raise limits.exceeded(source, f"holds more than {limits.BYTES // limits.MIB:,} MiB")
            stream.seek(0)
        gzipped = stream.read(len(_GZIP)) == _GZIP
        stream.seek(0)
        yield stack.enter_context(gzip.GzipFile(fileobj=stream, mode="rb")) if gzipped else stream


def _rewound(text: TextIO) -> TextIO:
    text.seek(0)
    return text


def _reader_for(source: str, start: bytes, text: str) -> ModuleType:
    reader = max(modules_in(readers).values(), key=lambda each: each.confidence(text))
    if reader.confidence(text):
        return reader
    if description := what_it_is(start, text):
        raise InputError(f"{code(source)} {description}")
    return folded


def _check_limits(source: str, text: TextIO, line_by_line: bool) -> None:
    lines = line_length = 0
    while chunk := text.read(limits.MIB):
        if text.buffer.tell() > limits.BYTES:
            size = f"{limits.BYTES // limits.MIB:,} MiB"
            raise limits.exceeded(source, f"holds more than {size} of text")
        if not line_by_line:
            continue
        first = chunk.find("\n")
        line_length += len(chunk) if first < 0 else first
        if line_length > limits.LINE_CHARACTERS:
            length = f"{limits.LINE_CHARACTERS // limits.MIB} MiB"
            raise limits.exceeded(source, f"has a line (line {lines + 1}) longer than {length}")
        if first >= 0:
            line_length = len(chunk) - chunk.rfind("\n") - 1
        lines += chunk.count("\n")
        if lines > limits.LINES:
            raise limits.exceeded(source, f"has more than {limits.LINES:,} lines")
