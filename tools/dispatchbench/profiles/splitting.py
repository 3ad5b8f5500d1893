"""Splitting a stack at its semicolons, some of which belong to a name: nothing is escaped."""

import re
import sys
from collections.abc import Callable

from .model import NO_FRAMES, Stack

# `py-spy --subprocesses` quotes the command line, with its own quotes, semicolons and line breaks.
PROCESS_START = re.compile(r'process \d+:"')
PROCESS_END = re.compile(
    r'"(?=;(process \d+:"|thread \(|[^\s;"(=]+ \([^;"]*\)(;|\s|$))|;?\s*$(?!\n)|;?\s+[0-9.]+\s*$)'
)
_LOOSE_PROCESS_END = re.compile(r'"(?=;(?! ))')
AUSTIN_START = re.compile(r"P\d+;T(hread )?[0-9a-f]+(:[0-9a-f]+)?(;|\s|$)")
_AUSTIN_FRAME = re.compile(r"(.*):([^:]+):(-?\d+)")
_AUSTIN_LINE = re.compile(r"L\d+")
_MOST_SEMICOLONS_IN_A_NAME = 16
# Addresses can make every frame in a file a new one.
_MOST_REMEMBERED = 100_000


class Splitter(dict[str, str]):
    """Remembers the name that each piece between semicolons comes to: "" if it is no whole name."""

    def __init__(self, rename: Callable[[str], str]) -> None:
        self._rename = rename

    def __missing__(self, piece: str) -> str:
        if len(self) > _MOST_REMEMBERED:
            self.clear()
        self[piece] = name = "" if _left_open(piece) > 0 else self._name(piece)
        return name

    def split(self, text: str) -> Stack:
        processes: Stack = ()
        if text.startswith("process "):
            processes, text = self._processes(text)
        pieces = _from_austin(text) if AUSTIN_START.match(text) else text.split(";")
        stack = tuple(map(self.__getitem__, pieces))
        if not all(stack):
            stack = tuple(filter(None, self._rejoined(pieces, stack)))
        return (processes + stack) or (NO_FRAMES,)

    def _name(self, text: str) -> str:
        return sys.intern(self._rename(text.strip()))

    def _processes(self, text: str) -> tuple[Stack, str]:
        names, at = [], 0
        while start := PROCESS_START.match(text, at):
            # The search ends where the next process begins, to stay linear.
            following = text.find('";process ', start.end())
            stop = len(text) if following < 0 else following + 30
            end = PROCESS_END.search(text, start.end(), stop)
            if not (end := end or _LOOSE_PROCESS_END.search(text, start.end())):
                break
            names.append(self._name(text[at : end.end()]))
            at = end.end() + 1
        return tuple(names), text[at:]

    def _rejoined(self, pieces: list[str], known: Stack) -> list[str]:
        """Brackets that close hold their semicolons, as in Rust's `[f32; 4]`."""
        names, at = [], 0
        while at < len(pieces):
            end = at + 1
            if not known[at] and (depth := _left_open(pieces[at])) > 0:
                for offset, piece in enumerate(pieces[end : end + _MOST_SEMICOLONS_IN_A_NAME], 1):
                    if (depth := depth + _left_open(piece)) == 0:
                        end += offset
                        break
            names.append(known[at] or self._name(";".join(pieces[at:end])))
            at = end
        return names


def _left_open(piece: str) -> int:
    """Angle brackets are not counted: they are operators too."""
    return sum(map(piece.count, "([{")) - sum(map(piece.count, ")]}"))


def _from_austin(text: str) -> list[str]:
    """Austin's frames in py-spy's spelling, so that they match in the same ways."""
    process, thread, *frames = text.split(";")
    thread_id = thread.removeprefix("Thread ").removeprefix("T").rpartition(":")[2].strip()
    pieces = [f"process {process[1:]}", f"thread ({'0x' * (not thread_id.isdigit())}{thread_id})"]
    for frame in frames:
        # Before version 3 a line number followed its frame, as another.
        if _AUSTIN_LINE.fullmatch(frame) and pieces[-1].endswith(")"):
            pieces[-1] = f"{pieces[-1][:-1]}:{frame[1:]})"
        elif frame[-1:].isdigit() and (parts := _AUSTIN_FRAME.fullmatch(frame)):
            pieces.append("{1} ({0}:{2})".format(*parts.groups()))
        else:
            pieces.append(frame)
    return pieces
