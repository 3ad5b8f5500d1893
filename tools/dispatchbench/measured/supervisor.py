"""Fork the measured processes, report how each one ends, and kill them when STOP_FD closes.

    python bootstrap.py supervisor STOP_FD FOLDER CHILDREN

CHILDREN is a JSON list with each child's arguments, wrapper, socket, folder and output file. The
kernel closes the STOP_FD socket however the controlling process ends, even by SIGKILL.

The children are forked before the package is imported. Forks share their address layout and hash
seed, which would otherwise make two processes of the same program differ by a few percent.
"""

from __future__ import annotations

import contextlib
import json
import os
import runpy
import shutil
import signal
import sys
import threading
from typing import Any

from .forks import Fork

# A killed process exits at once, unless a profiler is attached to it.
_REAP_TIMEOUT_S = 2


def _run_child(child: dict[str, Any], others: list[int]) -> None:
    for descriptor in others:
        os.close(descriptor)
    os.chdir(child["folder"])
    output = os.open(child["output"], os.O_WRONLY | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    arguments = [*child["arguments"], str(child["channel"])]
    if wrapper := child["wrapper"]:
        # This way, the wrapper's temporary files are removed with the child's folder.
        environ = {**os.environ, "TMPDIR": child["folder"]}
        os.execve(wrapper[0], [*wrapper, sys.executable, *arguments], environ)
    sys.argv[:] = arguments
    runpy.run_path(sys.argv[0], run_name="__main__")


def _supervise(channels: dict[Fork, int], stop_fd: int, folder: str) -> None:
    try:
        waiters = {
            fork: threading.Thread(target=fork.report_exit, args=[channel])
            for fork, channel in channels.items()
        }
        for waiter in waiters.values():
            waiter.start()
        os.read(stop_fd, 1)
        for fork, waiter in waiters.items():
            if waiter.is_alive():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(fork.pid, signal.SIGKILL)
        for waiter in waiters.values():
            waiter.join(_REAP_TIMEOUT_S)
        shutil.rmtree(folder, ignore_errors=True)
    finally:
        # This group includes any profiler, and everything that the children started.
        os.killpg(0, signal.SIGKILL)


def main() -> None:
    # A separate process group also keeps the terminal's Ctrl-C from reaching these processes.
    os.setpgid(0, 0)
    stop_fd, folder, children = int(sys.argv[1]), sys.argv[2], json.loads(sys.argv[3])
    descriptors = {stop_fd, *(child["channel"] for child in children)}
    channels = {}
    for child in children:
        if fork := Fork.start():
            channels[fork] = child["channel"]
        else:
            _run_child(child, sorted(descriptors - {child["channel"]}))
            return
    _supervise(channels, stop_fd, folder)
