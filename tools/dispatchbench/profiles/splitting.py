"""Splitting a folded stack at its semicolons. Names can contain semicolons too, unescaped."""

import re
import sys
from collections.abc import Callable

from .model import NO_FRAMES, Stack

# `py-spy --subprocesses` quotes a command line, which can contain quotes, semicolons and newlines.
PROCESS_START = re.compile(r'process \d+:"')
PROCESS_END = re.compile(
    r'"(?=;(process \d+:"|thread \(|[^\s;"(=]+ \([^;"]*\)(;|\s|$))|;?\s*$(?!\n)|;?\s+[0-9.]+\s*$)'
)
_LOOSE_PROCESS_END = re.compile(r'"(?=;(?! ))')
AUSTIN_START = re.compile(r"P\d+;T(hread )?[0-9a-f]+(:[0-9a-f]+)?(;|\s|$)")
_AUSTIN_FRAME = re.compile(r"(.*):([^:]+):(-?\d+)")
_AUSTIN_LINE = re.compile(r"L\d+")
_MOST_SEMICOLONS_IN_A_NAME = 16
# The cache needs a limit, because addresses can make every frame in a file unique.
_MAX_CACHED = 100_000


class Splitter(dict[str, str]):
    """A cache from the text between semicolons to a frame name, or to "" for a partial name."""

    def __init__(self, rename: Callable[[str], str]) -> None:
        self._rename = rename

    def __missing__(self, piece: str) -> str:
        if len(self) > _MAX_CACHED:
            self.clear()
        self[piece] = name = "" if _unclosed(piece) > 0 else self._name(piece)
        return name

    def split(self, text: str) -> Stack:
        processes: Stack = ()
        if text.startswith("process "):
            processes, text = self._processes(text)
        is_austin = text[:1] == "P" and AUSTIN_START.match(text)
        pieces = _from_austin(text) if is_austin else text.split(";")
        stack = tuple(map(self.__getitem__, pieces))
        if not all(stack):
            stack = tuple(filter(None, self._rejoined(pieces, stack)))
        return (processes + stack) or (NO_FRAMES,)

    def _name(self, text: str) -> str:
        return sys.intern(self._rename(text.strip()))

    def _processes(self, text: str) -> tuple[Stack, str]:
        names, at = [], 0
        while start := PROCESS_START.match(text, at):
            # Stopping the search at the next process keeps the running time linear.
            following = text.find('";process ', start.end())
            stop = len(text) if following < 0 else following + 30
            end = PROCESS_END.search(text, start.end(), stop)
            if not (end := end or _LOOSE_PROCESS_END.search(text, start.end())):
                break
            names.append(self._name(text[at : end.end()]))
            at = end.end() + 1
        return tuple(names), text[at:]

    def _rejoined(self, pieces: list[str], known: Stack) -> list[str]:
        """Rejoin the pieces of a name with semicolons in brackets, such as Rust's `[f32; 4]`."""
        names, at = [], 0
        while at < len(pieces):
            end = at + 1
            if not known[at] and (depth := _unclosed(pieces[at])) > 0:
                for offset, piece in enumerate(pieces[end : end + _MOST_SEMICOLONS_IN_A_NAME], 1):
                    if (depth := depth + _unclosed(piece)) == 0:
                        end += offset
                        break
            names.append(known[at] or self._name(";".join(pieces[at:end])))
            at = end
        return names


def _unclosed(piece: str) -> int:
    """Count unclosed brackets. Angle brackets are ignored, because they can be operators."""
    return sum(map(piece.count, "([{")) - sum(map(piece.count, ")]}"))


def _from_austin(text: str) -> list[str]:
    """Convert Austin's frames to py-spy's format, so that the same matching rules apply."""
    process, thread, *frames = text.split(";")
    thread_id = thread.removeprefix("Thread ").removeprefix("T").rpartition(":")[2].strip()
    pieces = [f"process {process[1:]}", f"thread ({'0x' * (not thread_id.isdigit())}{thread_id})"]
    for frame in frames:
        # Before version 3, Austin wrote a frame's line number as a separate frame after it.
        if _AUSTIN_LINE.fullmatch(frame) and pieces[-1].endswith(")"):
            pieces[-1] = f"{pieces[-1][:-1]}:{frame[1:]})"
        elif frame[-1:].isdigit() and (parts := _AUSTIN_FRAME.fullmatch(frame)):
            pieces.append("{1} ({0}:{2})".format(*parts.groups()))
        else:
            pieces.append(frame)
    return pieces
