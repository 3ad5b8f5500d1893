"""Starting scripts under a supervisor, which none of them outlives. See ``child/supervisor.py``."""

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
from .launcher import CHILD_DIR

# The supervisor's own waiting takes less, so after this it is stuck.
_ENDING_S = 10


@dataclass(frozen=True)
class Child:
    supervisor: Supervisor
    channel: socket.socket
    output: Path
    """All that it prints."""


class Supervisor:
    """Runs each script, with its arguments and then its end of a socket, in a folder of its own."""

    def __init__(
        self,
        python: Path,
        environ: Mapping[str, str],
        scripts: Sequence[Sequence[str]],
        wrapper: Sequence[str] = (),
    ) -> None:
        self.children: list[Child] = []
        with contextlib.ExitStack() as ours, contextlib.ExitStack() as theirs:

            def connect() -> tuple[socket.socket, int]:
                near, far = socket.socketpair()
                return ours.enter_context(near), theirs.enter_context(far).fileno()

            root = ours.enter_context(
                tempfile.TemporaryDirectory(prefix="dispatchbench-", ignore_cleanup_errors=True)
            )
            self._lifeline, lifeline = connect()
            descriptors, plans = [lifeline], []
            for number, script in enumerate(scripts):
                # The code under test may print what it likes, and may write where it stands.
                folder, output = Path(root, str(number)), Path(root, f"output-{number}")
                folder.mkdir()
                output.touch()
                channel, far = connect()
                self.children.append(Child(self, channel, output))
                descriptors.append(far)
                places = {"channel": far, "folder": str(folder), "output": str(output)}
                plans.append({"arguments": [*script, str(far)], "wrapper": wrapper, **places})
            arguments = [str(CHILD_DIR / "supervisor.py"), str(lifeline), root, json.dumps(plans)]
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
            self._resources = ours.pop_all()

    def __enter__(self) -> Supervisor:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._resources:
            self.wait()

    def interrupt(self) -> None:
        """Have the children killed. Any thread may call this, at any time."""
        with contextlib.suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)

    def wait(self) -> int:
        """Have the children killed, and return the supervisor's status once they are gone."""
        if self._process.returncode is None:
            self.interrupt()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_ENDING_S)
            # The supervisor does this itself, unless something killed or stopped it first.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
        return self._process.wait()
