"""Starting scripts under a supervisor that outlives them. See ``measured/supervisor.py``."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..base.errors import InputError
from ..base.text import code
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
    ) -> None:
        """The scripts, and whatever they start, keep the ``inherited`` descriptors open."""
        self.children: list[Child] = []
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
                plans.append({"arguments": [*script, str(far)], "wrapper": wrapper, **files})
            arguments = [BOOTSTRAP, "supervisor", str(stop_fd), root, json.dumps(plans)]
            try:
                with self.children[0].output.open("ab") as log:
                    self._process = subprocess.Popen(
                        [str(python), *arguments],
                        env=environ,
                        cwd=root,
                        stdin=subprocess.DEVNULL,
                        stdout=log,
                        stderr=log,
                        pass_fds=descriptors,
                    )
            except OSError as error:
                raise InputError(f"Cannot start {code(python)}: {error.strerror}.") from error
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
        if self._process.returncode is None:
            self.interrupt()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_TIMEOUT_S)
            # The supervisor does this itself, unless something killed or stopped it first.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
        return self._process.wait()
