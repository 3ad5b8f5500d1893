"""The files that `diff` and `profile` read and write."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..base.errors import InputError
from ..base.storage import check_writable
from ..profiles.matching import stable_name
from ..profiles.model import Reading
from ..profiles.reading import STDIN, read
from ..store import recording


def read_file(file: str, exact: bool, lines: bool, follows_moves: bool = True) -> Reading:
    """Read a profile. With ``follows_moves``, work that moved gets its name on the head."""
    timing, unit = recording.load(Path(file)), recording.unit_of(Path(file))
    moved = timing.moved if timing and follows_moves else {}

    def rename(frame: str) -> str:
        frame = moved.get(stable_name(frame, lines=True), frame) if moved else frame
        return stable_name(frame, lines)

    reading = read(file, str if exact else rename)
    return replace(reading, samples=None, weights_in=unit) if unit else reading


def check_outputs(outputs: Mapping[str, Path | None], inputs: Sequence[str]) -> None:
    """``outputs`` has the file of each flag."""
    taken = {os.path.realpath(file): "one of the profiles" for file in inputs}
    for flag, path in outputs.items():
        if path is None:
            continue
        if str(path) == STDIN:
            raise InputError(f"`{flag}` needs a file name, because the report goes to stdout.")
        if other := taken.get(os.path.realpath(path)):
            raise InputError(f"`{flag}` names {other}, and would overwrite it.")
        taken[os.path.realpath(path)] = f"the file of `{flag}`"
        check_writable(path)
