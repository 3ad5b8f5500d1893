"""Fork a measured process, report how it ends, and kill it when STOP_FD closes.

    python bootstrap.py supervisor STOP_FD CHANNEL_FD FOLDER WRAPPER SCRIPT [ARGS]

WRAPPER is a JSON list: a command to run the interpreter under. The kernel closes the STOP_FD socket
however the controlling process ends, even by SIGKILL.
"""

import contextlib
import json
import os
import runpy
import shutil
import signal
import sys
import threading

from .forks import Fork

WORK, OUTPUT = "work", "output"
"""In a supervisor's folder: the child's working folder, and the file for its stdout and stderr."""
# A killed process exits at once, unless a profiler is attached to it.
_REAP_TIMEOUT_S = 2


def supervise(stop_fd: int, channel: int, folder: str) -> None:
    """Become the supervisor of a new fork. Only that fork returns."""
    # A separate process group also keeps the terminal's Ctrl-C from reaching these processes.
    os.setpgid(0, 0)
    if not (fork := Fork.start()):
        os.close(stop_fd)
        output = os.open(os.path.join(folder, OUTPUT), os.O_WRONLY | os.O_APPEND)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        return
    try:
        waiter = threading.Thread(target=fork.report_exit, args=[channel])
        waiter.start()
        os.read(stop_fd, 1)
        if waiter.is_alive():
            with contextlib.suppress(ProcessLookupError):
                os.kill(fork.pid, signal.SIGKILL)
        waiter.join(_REAP_TIMEOUT_S)
        shutil.rmtree(folder, ignore_errors=True)
    finally:
        # This group includes any profiler, and everything that the child started.
        os.killpg(0, signal.SIGKILL)


def main() -> None:
    stop_fd, channel, folder, given, *arguments = sys.argv[1:]
    supervise(int(stop_fd), int(channel), folder)
    os.chdir(work := os.path.join(folder, WORK))
    arguments.append(channel)
    if wrapper := json.loads(given):
        # This way, the wrapper's temporary files are removed with the child's folder.
        environ = {**os.environ, "TMPDIR": work}
        os.execve(wrapper[0], [*wrapper, sys.executable, *arguments], environ)
    sys.argv[:] = arguments
    runpy.run_path(sys.argv[0], run_name="__main__")
