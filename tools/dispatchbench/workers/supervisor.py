"""Starting a process under a supervisor that outlives it. See ``measured/supervisor.py``."""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from ..base.errors import InputError
from ..base.text import code
from ..measured.supervisor import OUTPUT, WORK
from .launcher import BOOTSTRAP

# The supervisor's own waits add up to less than this, so a slower one is stuck.
_EXIT_TIMEOUT_S = 10

Start = Callable[[Path, tuple[int, int]], subprocess.Popen[bytes] | None]
"""Starts a supervisor on a folder and its two sockets. It returns None for one that is forked."""


class Supervisor:
    """Runs a child in a folder of its own, with a socket to this process."""

    def __init__(self, start: Start) -> None:
        self._status: int | None = None
        with contextlib.ExitStack() as kept, contextlib.ExitStack() as passed_on:

            def connect() -> tuple[socket.socket, int]:
                near, far = socket.socketpair()
                return kept.enter_context(near), passed_on.enter_context(far).fileno()

            root = kept.enter_context(
                tempfile.TemporaryDirectory(prefix="dispatchbench-", ignore_cleanup_errors=True)
            )
            # The code under test may print anything, and may write to its working folder.
            self.output = Path(root, OUTPUT)
            """The file that receives the child's stdout and stderr."""
            self.output.touch()
            Path(root, WORK).mkdir()
            (self._stop_socket, stop_fd), (self.channel, channel_fd) = connect(), connect()
            self._process = start(Path(root), (stop_fd, channel_fd))
            self._resources = kept.pop_all()

    @classmethod
    def of_script(
        cls,
        python: Path,
        environ: Mapping[str, str],
        script: Sequence[str],
        wrapper: Sequence[str] = (),
        inherited: Sequence[int] = (),
    ) -> Supervisor:
        """The script's last argument is its socket. It keeps the ``inherited`` descriptors open."""
        arguments = [json.dumps(wrapper), *script]
        return cls(partial(_started, python, environ, arguments, inherited))

    def __enter__(self) -> Supervisor:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._resources:
            self.wait()

    def interrupt(self) -> None:
        """Tell the supervisor to kill the child. Any thread may call this, at any time."""
        with contextlib.suppress(OSError):
            self._stop_socket.shutdown(socket.SHUT_WR)

    def wait(self) -> int:
        """Kill the child, wait until it is gone, and return the supervisor's exit status."""
        if self._status is None:
            self.interrupt()
            self._status = _ended(self._process) if self._process else self._fork_ended()
        return self._status

    def _fork_ended(self) -> int:
        """A forked supervisor sends its pid, and its socket closes as it ends."""
        poll = select.poll()
        poll.register(self._stop_socket, select.POLLIN)
        if poll.poll(1000 * _EXIT_TIMEOUT_S) and (pid := self._stop_socket.recv(64)):
            poll.poll(1000 * _EXIT_TIMEOUT_S)
            _kill_group(int(pid))
        return -signal.SIGKILL


def _started(
    python: Path,
    environ: Mapping[str, str],
    arguments: Sequence[str],
    inherited: Sequence[int],
    folder: Path,
    sockets: tuple[int, int],
) -> subprocess.Popen[bytes]:
    command = [str(python), BOOTSTRAP, "supervisor", *map(str, sockets), str(folder), *arguments]
    try:
        with (folder / OUTPUT).open("ab") as output:
            return subprocess.Popen(
                command,
                env=environ,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[*sockets, *inherited],
            )
    except OSError as error:
        raise InputError(f"Cannot start {code(python)}: {error.strerror}.") from error


def _ended(process: subprocess.Popen[bytes]) -> int:
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(_EXIT_TIMEOUT_S)
    _kill_group(process.pid)
    process.kill()
    return process.wait()


def _kill_group(pid: int) -> None:
    """The supervisor does this itself, unless something killed or stopped it first."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
