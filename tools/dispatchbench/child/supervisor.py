"""Fork the measured processes, say how each one ends, and end them when the lifeline closes.

    python supervisor.py LIFELINE_FD FOLDER CHILDREN

CHILDREN is JSON: for each, its script and arguments, wrapper, socket and folder. The system closes
the lifeline however the controlling process ends, so nothing here outlives even its SIGKILL.

The children are forked before torch is imported. They so share their address layout and their hash
seed, which otherwise make two processes of one program differ by a few percent.
"""

from __future__ import annotations

import contextlib
import json
import os
import runpy
import signal
import sys
from typing import Any

# A killed process is gone at once, unless a profiler holds it.
_REAPING_S = 2


def _become(child: dict[str, Any], others: list[int]) -> None:
    for descriptor in others:
        os.close(descriptor)
    os.chdir(child["folder"])
    output = os.open(child["output"], os.O_WRONLY | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    if wrapper := child["wrapper"]:
        # What the wrapper leaves in its temporary folder then goes with the child's.
        environ = {**os.environ, "TMPDIR": child["folder"]}
        os.execve(wrapper[0], [*wrapper, sys.executable, *child["arguments"]], environ)
    sys.argv[:] = child["arguments"]
    runpy.run_path(sys.argv[0], run_name="__main__")


def _report_exit(pid: int, channel: int) -> None:
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with contextlib.suppress(OSError):
        # The process may have died in the middle of a line.
        os.write(channel, b"\n" + json.dumps({"exit": status}).encode() + b"\n")


def _keep(channels: dict[int, int], lifeline: int, folder: str) -> None:
    # Imported after the forks, which must not inherit them.
    import shutil
    import threading

    try:
        waiters = {
            pid: threading.Thread(target=_report_exit, args=(pid, channel))
            for pid, channel in channels.items()
        }
        for waiter in waiters.values():
            waiter.start()
        os.read(lifeline, 1)
        for pid, waiter in waiters.items():
            if waiter.is_alive():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        for waiter in waiters.values():
            waiter.join(_REAPING_S)
        shutil.rmtree(folder, ignore_errors=True)
    finally:
        # Whatever the children started is in this group, and so is a profiler.
        os.killpg(0, signal.SIGKILL)


def main() -> None:
    # A group of our own is also out of reach of the terminal's Ctrl-C.
    os.setpgid(0, 0)
    lifeline, folder, children = int(sys.argv[1]), sys.argv[2], json.loads(sys.argv[3])
    descriptors = {lifeline, *(child["channel"] for child in children)}
    channels = {}
    for child in children:
        if pid := os.fork():
            channels[pid] = child["channel"]
        else:
            _become(child, sorted(descriptors - {child["channel"]}))
            return
    _keep(channels, lifeline, folder)


if __name__ == "__main__":
    main()
