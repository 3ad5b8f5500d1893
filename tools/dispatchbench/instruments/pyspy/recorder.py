"""Sampling a case's hot loop with py-spy."""

import contextlib
import math
import os
import random
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from pathlib import Path

from ...base.errors import InputError
from ...base.text import code
from ...profiles.model import Profile
from ...profiles.reading import read
from ...workers.worker import Worker

# One second of this gives a frame's share to 0.7%, which is below the spread between processes.
RATE_HZ = 5000
# Unwinding C++ stacks is so slow that py-spy cannot keep up with more.
NATIVE_RATE_HZ = 100
_LOOP_FRAME = "timed_loop (<dispatchbench>"
# Attaching reads the symbols of the interpreter, and with --native of every library.
_GRACE_S = 120
_MOST_BEHIND = 10
_SAVING_S = 10


class ProfilerError(InputError):
    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause} {remedy}")
        self.cause, self.remedy = cause, remedy


def record(
    worker: Worker,
    case: str,
    seconds: int,
    rate_hz: int = RATE_HZ,
    native: bool = False,
    most_s: float = math.inf,
) -> Profile:
    """Sample a case that the worker has prepared. Only samples inside the loop are kept.

    py-spy takes longer than ``seconds`` when it falls behind. It is cut short after ``most_s``.
    """
    worker.ask("allow_profiler", parent=os.getpid())
    with tempfile.TemporaryDirectory(dir=worker.scratch, ignore_cleanup_errors=True) as folder:
        output = Path(folder, "raw")
        # Never --nonblocking: it reads half-changed stacks, and has blamed the wrong frame.
        command = [*_py_spy(), "record", "--format", "raw", "--pid", str(worker.pid)]
        command += ["--duration", str(seconds), "--rate", str(rate_hz), "--output", str(output)]
        worker.ask("spin", case=case)
        try:
            complaint = _run(
                command + ["--native"] * native,
                min(most_s, seconds * _MOST_BEHIND + _GRACE_S),
                _placing(worker),
            )
        finally:
            worker.send("stop")
        worker.receive()
        worker.receive()
        # Its exit status is no guide: it can fail after writing a whole file.
        if not output.exists() or not output.stat().st_size:
            raise ProfilerError(
                f"py-spy could not profile the process: {code(complaint)}.", _remedy(complaint)
            )
        hot = read(str(output)).profile.below(lambda f: f.startswith(_LOOP_FRAME))
    if not hot.stacks:
        raise ProfilerError("py-spy took no sample in the timed loop.", "Record for longer.")
    return hot


def _py_spy() -> list[str]:
    if chosen := os.environ.get("DISPATCHBENCH_PY_SPY"):
        return shlex.split(chosen)
    # The environment need not be activated.
    return [shutil.which("py-spy", path=sysconfig.get_path("scripts")) or "py-spy"]


def _placing(worker: Worker) -> Callable[[], None]:
    """What py-spy's process does first: it joins the worker's group, and so ends with it.

    The worker gets a core of its own. On a shared one the scheduler decides where samples fall,
    and shares vary four times as much.
    """
    group, others = 0, set()
    # If the worker has just died, its next reply says how.
    with contextlib.suppress(ProcessLookupError):
        group = os.getpgid(worker.pid)
        if sys.platform == "linux" and len(cores := os.sched_getaffinity(0)) > 1:
            own = random.choice(sorted(cores))
            os.sched_setaffinity(worker.pid, {own})
            others = cores - {own}

    def place() -> None:
        with contextlib.suppress(PermissionError):
            os.setpgid(0, group)
        if sys.platform == "linux" and others:
            os.sched_setaffinity(0, others)

    return place


def _run(command: list[str], most_s: float, before: Callable[[], None]) -> str:
    """What py-spy had to say for itself."""
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            preexec_fn=before,
        )
    except OSError as error:
        raise ProfilerError(
            f"Cannot start {code(command[0])}: {error.strerror}.",
            "Install py-spy, or name it in `DISPATCHBENCH_PY_SPY`.",
        ) from error
    with process:
        # It saves on SIGINT, and on no other signal.
        for timeout_s, ending in ((most_s, signal.SIGINT), (_SAVING_S, signal.SIGKILL)):
            try:
                said = process.communicate(timeout=timeout_s)[1]
            except subprocess.TimeoutExpired:
                process.send_signal(ending)
            except BaseException:
                process.kill()
                raise
            else:
                lines = said.decode("utf-8", "replace").strip().splitlines()
                return lines[0] if lines else "it took no samples"
    return f"it had not finished after {most_s + _SAVING_S:.0f} s"


def _remedy(complaint: str) -> str:
    if "version" in complaint.lower():
        return "It may not know this Python: upgrade py-spy."
    if sys.platform == "darwin":
        return (
            "On macOS it needs root: run `sudo -v`, and set `DISPATCHBENCH_PY_SPY='sudo py-spy'`."
        )
    return (
        "It usually lacks ptrace rights: start a container with `--cap-add SYS_PTRACE`, "
        "or run `sudo sysctl kernel.yama.ptrace_scope=1`."
    )
