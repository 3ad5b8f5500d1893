"""The folded format: lines of ``root;...;leaf COUNT``, as ``py-spy record -f raw`` writes."""

from __future__ import annotations

import codecs
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from ..errors import InputError
from ..notices import Notice
from ..text import code, count
from .model import NO_FRAMES, Profile, Stack

# Digits are bounded so that no count, nor any sum of them, can overflow a float.
_COUNT = re.compile(r"[+-]?([0-9]{1,30}(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,2})?")
# Nothing is escaped, so Rust's `[f32; 4]` has to be told from a separator by its shape.
_SEPARATOR = re.compile(r";(?! [^\[\];]*\])")
# `--subprocesses` quotes the command line, which may hold semicolons and line breaks.
_PROCESS_START = re.compile(r'process \d+:"')
_PROCESS = re.compile(r'process \d+:".*?"(?=;(?! )|\s*$|\s+[0-9.]+\s*$)', re.DOTALL)
_MOST_COMMAND_LINES = 1000
_OTHER_FORMATS = {
    b"<?xml": "an SVG or XML file",
    b"<svg": "an SVG",
    b"<!doctype": "an SVG or HTML file",
    b"<html": "an HTML page",
    b'{"': "JSON",
    b"\x1f\x8b": "compressed with gzip",
}


def read(path: Path) -> tuple[Profile, list[Notice]]:
    try:
        return parse(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"Cannot read {code(path)}: {error.strerror}.") from error


def parse(content: bytes, source: str) -> tuple[Profile, list[Notice]]:
    """A line that cannot be read is reported by its number, and the rest is used."""
    _refuse_other_formats(content, source)
    samples, unread = [], []
    for number, record in _records(_decode(content)):
        *frames, last = record.rsplit(None, 1)
        if not _COUNT.fullmatch(last):
            unread.append(number)
            continue
        weight = int(last) if last.isdigit() else float(last)
        if weight < 0:
            raise InputError(
                f"{code(source)}, line {number}: the count {last} is negative. "
                "Pass the two profiles themselves, not their difference."
            )
        if weight:
            samples.append((_stack("".join(frames)), weight))

    if not samples and unread:
        raise InputError(
            f"{code(source)} is not a folded profile: no line has the form `root;...;leaf COUNT`. "
            "Record one with `py-spy record -f raw`."
        )
    if not samples:
        raise InputError(
            f"{code(source)} has no samples. py-spy writes such a file, and reports success, when "
            "the process was idle or ended before the first sample. Record for longer."
        )
    return Profile.of(samples), [_unread_notice(source, unread)] if unread else []


def dumps(profile: Profile) -> str:
    return "".join(
        f"{';'.join(stack)} {weight}\n" for stack, weight in sorted(profile.stacks.items())
    )


def _refuse_other_formats(content: bytes, source: str) -> None:
    start = content[:100].removeprefix(codecs.BOM_UTF8).lstrip().lower()
    for signature, kind in _OTHER_FORMATS.items():
        if start.startswith(signature):
            raise InputError(
                f"{code(source)} is {kind}, not a folded profile. "
                "Pass the plain text that `py-spy record -f raw` writes."
            )


def _decode(content: bytes) -> str:
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if wide else "utf-8-sig", "backslashreplace")


def _records(text: str) -> Iterator[tuple[int, str]]:
    """Each record, with the number of the line that it starts on."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    index = 0
    while index < len(lines):
        end = _end_of_record(lines, index)
        record = "\n".join(lines[index:end]).strip()
        if record and not record.startswith("#"):
            yield index + 1, record
        index = end


def _end_of_record(lines: list[str], index: int) -> int:
    record, end = lines[index], index + 1
    if not _PROCESS_START.match(record):
        return end
    while any(not _PROCESS.match(record, m.start()) for m in _PROCESS_START.finditer(record)):
        runaway = end == len(lines) or end - index > _MOST_COMMAND_LINES
        if runaway or _PROCESS_START.match(lines[end]):
            return index + 1
        record, end = f"{record}\n{lines[end]}", end + 1
    return end


def _stack(text: str) -> Stack:
    frames = []
    while process := _PROCESS.match(text):
        frames.append(process.group())
        text = text[process.end() + 1 :]
    frames += filter(None, map(str.strip, _SEPARATOR.split(text)))
    return tuple(map(sys.intern, frames)) or (NO_FRAMES,)


def _unread_notice(source: str, numbers: list[int]) -> Notice:
    listed = ", ".join(map(str, numbers[:10])) + (", ..." if len(numbers) > 10 else "")
    return Notice(
        "unreadable-lines",
        f"{code(source)}: left out {count(len(numbers), 'line')} with no count at the end "
        f"(line {listed}).",
        "Check that the file is whole.",
    )
