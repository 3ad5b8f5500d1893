"""A process that has imported torch, from which a library's pairs are forked.

Both sides of a library run on one torch, whose import takes longer than timing a few cases.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..measured.ancestor import CHILDREN_FILE, IS_SHAREABLE
from .launcher import BOOTSTRAP, Launcher, bytecode_dir


@dataclass(frozen=True)
class SharedImports:
    """The modules, beside torch, that an ancestor imports for both sides."""

    by_package: Sequence[str] = ()
    """Those that the package imports. Their time counts toward each side's import."""
    by_cases: Sequence[str] = ()

    @classmethod
    def of(cls, base: Sequence[str], head: Sequence[str], by_cases: Iterable[str]) -> SharedImports:
        """A module that only one side's package imports must stay in that side's import time."""
        both = set(base) & set(head)
        is_alike = not any(map(IS_SHAREABLE.match, {*base, *head} - both))
        later = [name for name in dict.fromkeys(by_cases) if name not in both] * is_alike
        return cls([name for name in head if name in both and IS_SHAREABLE.match(name)], later)


class Ancestor:
    """It serves one thread, whose core it inherits, and ends with its ``with`` block."""

    def __init__(
        self, launchers: Sequence[Launcher], imports: SharedImports, hash_seed: int
    ) -> None:
        environ = {**launchers[0].environ(os.environ), "PYTHONHASHSEED": str(hash_seed)}
        packages = sorted({name for each in launchers for name in each.pinned})
        plan = {**asdict(imports), "packages": packages, "bytecode": f"{bytecode_dir()}{os.sep}"}
        self._channel, far = socket.socketpair()
        with far, tempfile.TemporaryFile() as given:
            given.write(json.dumps(plan).encode())
            given.seek(0)
            arguments = ["ancestor", str(far.fileno())]
            self._process = subprocess.Popen(
                [str(launchers[0].python), BOOTSTRAP, *arguments],
                env=environ,
                cwd=os.sep,
                stdin=given,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[far.fileno()],
            )

    def __enter__(self) -> Ancestor:
        return self

    def __exit__(self, *exception: object) -> None:
        self.end()

    def end(self) -> None:
        """The supervisors that it has forked go on."""
        self._channel.close()
        self._process.kill()
        self._process.wait()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def fork(
        self, folder: str, children: Sequence[Mapping[str, Any]], stop: tuple[socket.socket, int]
    ) -> Descendant:
        """Ask for a supervisor, without waiting for it. ``stop`` has both ends of its socket."""
        Path(folder, CHILDREN_FILE).write_text(json.dumps(children), encoding="ascii")
        sockets = [stop[1], *(child["channel"] for child in children)]
        # If the ancestor has died, the children's sockets close, which their workers report.
        with contextlib.suppress(OSError):
            socket.send_fds(self._channel, [os.fsencode(folder)], sockets)
        return Descendant(self, stop[0])


class Descendant:
    """A supervisor that an ancestor forks. It sends its pid, and its socket closes as it ends."""

    def __init__(self, ancestor: Ancestor, stop: socket.socket) -> None:
        self._ancestor, self._stop = ancestor, stop

    def end(self, timeout_s: float) -> int:
        """Return the exit status, once the supervisor that has been told to stop is gone."""
        if not self._has_news(0):
            self._ancestor.end()  # It is still importing torch, and nobody needs that any more.
        if pid := self._stop.recv(64):
            self._has_news(timeout_s)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(int(pid), signal.SIGKILL)
        return -signal.SIGKILL

    def _has_news(self, timeout_s: float) -> bool:
        poll = select.poll()
        poll.register(self._stop, select.POLLIN)
        return bool(poll.poll(1000 * timeout_s))
