"""Opening a profile file: pipes, gzip, text encodings, size limits and format detection."""

import contextlib
import gzip
import io
import json
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import IO, Any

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
            encoding, reader = _identify(source, stream.read(_START_BYTES))
            # This pass is much faster than parsing, so a gzip bomb is refused quickly.
            stream.seek(0)
            _check_limits(source, stream, reader.LINE_BY_LINE)
            stream.seek(0)
            with io.TextIOWrapper(stream, encoding, "backslashreplace") as text:
                reading: Reading = reader.read(text, source, rename)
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


def _identify(source: str, start: bytes) -> tuple[str, ModuleType]:
    """Return the file's encoding, and the reader for its format."""
    encoding = json.detect_encoding(start)
    text = start.decode(encoding, "replace")
    reader = max(modules_in(readers).values(), key=lambda each: each.confidence(text))
    if reader.confidence(text):
        return encoding, reader
    if description := what_it_is(start, text):
        raise InputError(f"{code(source)} {description}")
    return encoding, folded


def _check_limits(source: str, stream: IO[bytes], line_by_line: bool) -> None:
    limit = limits.BYTES
    size = lines = line_bytes = 0
    while chunk := stream.read(limits.MIB):
        size += len(chunk)
        if size > limit:
            raise limits.exceeded(source, f"holds more than {limit // limits.MIB:,} MiB of text")
        if not line_by_line:
            continue
        end = b"\n" if b"\n" in chunk else b"\r"
        first = chunk.find(end)
        line_bytes += len(chunk) if first < 0 else first
        if line_bytes > limits.LINE_BYTES:
            length = f"{limits.LINE_BYTES // limits.MIB} MiB"
            raise limits.exceeded(source, f"has a line (line {lines + 1}) longer than {length}")
        if first >= 0:
            line_bytes = len(chunk) - chunk.rfind(end) - 1
        # Where lines are long, this is several times as fast as `count`.
        lines += len(chunk) - len(chunk.replace(end, b""))
        if lines > limits.LINES:
            raise limits.exceeded(source, f"has more than {limits.LINES:,} lines")
