"""Opening a profile file: pipes, gzip, text encodings, size limits and format detection."""

import contextlib
import gzip
import io
import json
import re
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

STDIN = "-"
_GZIP = b"\x1f\x8b"
_START_BYTES = 4096
_MARKUP = re.compile(r"\s*<(\?xml\s|svg\s|svg>\s*[<\n]|!doctype\s|!--|html[\s>])", re.IGNORECASE)
_BINARIES = {
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
    b"%PDF-": "a PDF",
    b"\x7fELF": "a program",
    b"PK\x03\x04": "a zip archive",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"BZh91AY": "compressed with bzip2",
    _GZIP: "compressed twice",
    b"PERFILE2": "perf's own binary data",
    **{b"MOJ%c" % version: "Austin's binary MOJO data" for version in (1, 2, 3, 4)},
}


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
    kind = next((kind for magic, kind in _BINARIES.items() if start.startswith(magic)), None)
    if kind is None and _MARKUP.match(text):
        kind = "an SVG" if "<svg" in text.lower() else "an XML or HTML file"
    if kind:
        raise InputError(
            f"{code(source)} is {kind}, not a folded profile. Pass the text that "
            "`py-spy record -f raw` writes, or fold your profiler's output first."
        )
    return encoding, folded


def _check_limits(source: str, stream: IO[bytes], line_by_line: bool) -> None:
    limit = limits.BYTES if line_by_line else limits.JSON_BYTES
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
        lines += chunk.count(end)
        if lines > limits.LINES:
            raise limits.exceeded(source, f"has more than {limits.LINES:,} lines")
