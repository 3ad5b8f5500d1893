"""Starting scripts under a supervisor that outlives them. See ``measured/supervisor.py``."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..base.errors import InputError
from ..base.text import code
from .ancestor import Ancestor
from .launcher import BOOTSTRAP

# The supervisor's own waits add up to less than this, so a slower one is stuck.
_EXIT_TIMEOUT_S = 10


@dataclass(frozen=True)
class Child:
    supervisor: Supervisor
    channel: socket.socket
    output: Path
    """The file that receives the child's stdout and stderr."""


class Supervisor:
    """Runs each script in its own folder, and passes it a socket as its last argument."""

    def __init__(
        self,
        python: Path,
        environ: Mapping[str, str],
        scripts: Sequence[Sequence[str]],
        wrapper: Sequence[str] = (),
        inherited: Sequence[int] = (),
        ancestor: Ancestor | None = None,
    ) -> None:
        """The scripts, and whatever they start, keep the ``inherited`` descriptors open."""
        self.children: list[Child] = []
        self._status: int | None = None
        self._end: Callable[[float], int]
        with contextlib.ExitStack() as kept, contextlib.ExitStack() as passed_on:

            def connect() -> tuple[socket.socket, int]:
                near, far = socket.socketpair()
                return kept.enter_context(near), passed_on.enter_context(far).fileno()

            root = kept.enter_context(
                tempfile.TemporaryDirectory(prefix="dispatchbench-", ignore_cleanup_errors=True)
            )
            self._stop_socket, stop_fd = connect()
            descriptors, plans = [stop_fd, *inherited], []
            for number, script in enumerate(scripts):
                # The code under test may print anything, and may write to its working folder.
                folder, output = Path(root, str(number)), Path(root, f"output-{number}")
                folder.mkdir()
                output.touch()
                channel, far = connect()
                self.children.append(Child(self, channel, output))
                descriptors.append(far)
                files = {"channel": far, "folder": str(folder), "output": str(output)}
                plans.append({"arguments": script, "wrapper": wrapper, **files})
            if ancestor:
                self._end = ancestor.fork(root, plans, (self._stop_socket, stop_fd)).end
            else:
                command = [str(python), BOOTSTRAP, "supervisor", str(stop_fd), root]
                log = self.children[0].output
                process = _started([*command, json.dumps(plans)], environ, log, descriptors)
                self._end = partial(_ended, process)
            self._resources = kept.pop_all()

    def __enter__(self) -> Supervisor:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._resources:
            self.wait()

    def interrupt(self) -> None:
        """Tell the supervisor to kill the children. Any thread may call this, at any time."""
        with contextlib.suppress(OSError):
            self._stop_socket.shutdown(socket.SHUT_WR)

    def wait(self) -> int:
        """Kill the children, wait until they are gone, and return the supervisor's exit status."""
        if self._status is None:
            self.interrupt()
            self._status = self._end(_EXIT_TIMEOUT_S)
        return self._status


def _started(
    command: list[str], environ: Mapping[str, str], log: Path, descriptors: Sequence[int]
) -> subprocess.Popen[bytes]:
    try:
        with log.open("ab") as output:
            return subprocess.Popen(
                command,
                env=environ,
                cwd=log.parent,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=descriptors,
            )
    except OSError as error:
        raise InputError(f"Cannot start {code(command[0])}: {error.strerror}.") from error


def _ended(process: subprocess.Popen[bytes], timeout_s: float) -> int:
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(timeout_s)
    # The supervisor does this itself, unless something killed or stopped it first.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    return process.wait()
