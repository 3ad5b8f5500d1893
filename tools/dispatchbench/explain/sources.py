"""The source lines behind a recording, matched across the two sides."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..base.text import function_and_place
from ..changes.line_matching import MatchedFile, text_at
from ..measured.replies import FunctionRun
from ..profiles.frames import LineChange
from ..profiles.matching import stable_name
from ..targets.packages import package_path
from ..targets.statements import Statement

_LINE = re.compile(r":(\d+)\)$")


class Location(NamedTuple):
    """A line of a frame on one side. A frame that is not Python code has no line."""

    frame: str
    line: int | None

    @classmethod
    def of(cls, sampled: str) -> "Location":
        number = _LINE.search(sampled)
        return cls(stable_name(sampled), int(number[1]) if number else None)

    @property
    def file(self) -> str:
        return function_and_place(self.frame)[1]

    def __str__(self) -> str:
        return f"{self.frame[:-1]}:{self.line})" if self.line is not None else self.frame


class Sources:
    def __init__(
        self,
        functions: tuple[Sequence[FunctionRun], Sequence[FunctionRun]],
        roots: tuple[Mapping[str, str], Mapping[str, str]] = ({}, {}),
        typed: Mapping[str, str] = {},
    ) -> None:
        """``roots`` has each side's import roots, and ``typed`` the code with no file."""
        self.base, self.head = ({stable_name(f.name): f for f in side} for side in functions)
        self._roots = roots
        self._files = {name: MatchedFile.same(text.split("\n")) for name, text in typed.items()}

    def file(self, name: str) -> MatchedFile:
        if name not in self._files:
            sides = zip((self.base, self.head), self._roots, strict=True)
            base, head = (_path(name, functions, roots) for functions, roots in sides)
            # A file outside the packages under test is the same on both sides.
            self._files[name] = MatchedFile.of(base or head, head or base)
        return self._files[name]

    def calls(self, frame: str) -> tuple[float, float] | None:
        """Return the calls on each side, or None if the frame is not a traced Python function."""
        base, head = self.base.get(frame), self.head.get(frame)
        return (base.calls if base else 0, head.calls if head else 0) if base or head else None

    def on_base(self, at: Location) -> LineChange:
        file = self.file(at.file)
        return self._line(file, at.line, file.to_head.get(at.line or 0))

    def on_head(self, at: Location) -> LineChange:
        file = self.file(at.file)
        return self._line(file, file.to_base.get(at.line or 0), at.line)

    def moved(self, old: Location, new: Location) -> LineChange:
        """Describe a line that is in another function on the head, and maybe in another file."""
        line = self.on_head(new)
        before = text_at(self.file(old.file).base, old.line)
        status = line.status and ("moved" if before == line.text else "edited")
        base_text = before if status == "edited" else None
        return replace(line, base_line=old.line, status=status, base_text=base_text)

    @staticmethod
    def _line(file: MatchedFile, base: int | None, head: int | None) -> LineChange:
        old, new = text_at(file.base, base), text_at(file.head, head)
        status = "added" if base is None else "removed" if head is None else "edited" * (old != new)
        line = LineChange(new or old, base, head, status=(status or None) if new or old else None)
        return replace(line, base_text=old) if line.status == "edited" else line


def typed_code(statement: Statement | None) -> dict[str, str]:
    """Return a statement and its setup, by the file names that their frames have."""
    return {"<setup>": statement.setup, "<dispatchbench>": statement.code} if statement else {}


def _path(name: str, functions: Mapping[str, FunctionRun], roots: Mapping[str, str]) -> str | None:
    for package, folder in roots.items():
        # py-spy starts a path below the namespace, and the count of bytecodes above it.
        for start in (f"{package_path(package)}/", f"{package.rpartition('.')[2]}/"):
            if name.startswith(start):
                return f"{folder}/{package_path(package)}/{name.removeprefix(start)}"
    own = (run.file for frame, run in functions.items() if function_and_place(frame)[1] == name)
    return next(own, None)
