"""Sampling a case's hot loop with py-spy."""

import contextlib
import math
import os
import random
import select
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from ...base.errors import RemediableError
from ...base.text import code
from ...measured import requests
from ...profiles.model import Profile
from ...profiles.reading import read
from ...render.progress import Watch
from ...workers.worker import Worker

# One second at this rate gives a frame's share to 0.7%, less than the spread between processes.
RATE_HZ = 5000
# Unwinding C++ stacks is so slow that py-spy cannot keep up with a higher rate.
NATIVE_RATE_HZ = 100
_LOOP_FRAME = "timed_loop (<dispatchbench>"
# py-spy first reads the symbols of the interpreter and, with --native, of every library.
_GRACE_S = 120
_MOST_SLOWDOWN = 10
_SAVING_S = 10
_WATCH_EVERY_S = 0.25


class ProfilerError(RemediableError):
    """py-spy took no samples."""


def record(
    worker: Worker,
    case: str,
    seconds: int,
    rate_hz: int = RATE_HZ,
    native: bool = False,
    most_s: float = math.inf,
    watch: Watch = lambda share_done, state: None,
) -> Profile:
    """Sample a case that the worker has prepared. Only samples inside the loop are kept.

    py-spy takes whole seconds, and longer if it falls behind, so it is stopped after ``most_s``.
    """
    spin, stop = requests.spin(case, os.getpid()), requests.pid()
    with tempfile.TemporaryDirectory(dir=worker.scratch, ignore_cleanup_errors=True) as folder:
        output = Path(folder, "raw")
        # Never --nonblocking: it reads half-changed stacks, and has blamed the wrong frame.
        command = [*_py_spy(), "record", "--format", "raw", "--idle"]
        command += ["--duration", str(seconds), "--rate", str(rate_hz), "--output", str(output)]
        command += ["--native"] * native
        limit_s = min(most_s, seconds * _MOST_SLOWDOWN)
        pid = worker.ask(spin)  # A fork may have taken over since the last recording.
        try:
            stderr = _run([*command, "--pid", str(pid)], limit_s, _pin_worker(pid), watch)
        finally:
            worker.send(stop)
        worker.receive(spin)
        worker.receive(stop)
        # py-spy's exit status is ignored, because it can fail after writing a complete file.
        if not output.exists() or not output.stat().st_size:
            cause = f"py-spy could not profile the process: {code(stderr)}."
            raise ProfilerError(cause, _remedy(stderr))
        hot = read(str(output)).profile.below(lambda f: f.startswith(_LOOP_FRAME))
    if not hot.stacks:
        raise ProfilerError("py-spy took no sample in the timed loop.", "Record for longer.")
    return hot


def _py_spy() -> list[str]:
    if chosen := os.environ.get("DISPATCHBENCH_PY_SPY"):
        return shlex.split(chosen)
    # Look beside this Python first, because its environment may not be activated.
    return [shutil.which("py-spy", path=sysconfig.get_path("scripts")) or "py-spy"]


def _pin_worker(pid: int) -> Callable[[], None]:
    """Pin the worker to a core, and return the ``preexec_fn`` that keeps py-spy off that core.

    On a shared core, the scheduler decides where samples fall, and shares vary four times as much.
    The function also puts py-spy in the worker's process group, so that they end together.
    """
    group, others = 0, set()
    # If the worker has just died, the next request reports the cause.
    with contextlib.suppress(ProcessLookupError):
        group = os.getpgid(pid)
        if sys.platform == "linux" and len(cores := os.sched_getaffinity(0)) > 1:
            own = random.choice(sorted(cores))
            os.sched_setaffinity(pid, {own})
            others = cores - {own}

    def preexec() -> None:
        with contextlib.suppress(PermissionError):
            os.setpgid(0, group)
        if sys.platform == "linux" and others:
            os.sched_setaffinity(0, others)

    return preexec


def _run(command: list[str], most_s: float, before: Callable[[], None], watch: Watch) -> str:
    """Run py-spy, and return the first line of its error output or another cause of failure."""
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            preexec_fn=before,
        )
    except OSError as error:
        raise ProfilerError(
            f"Cannot start {code(command[0])}: {error.strerror}.",
            "Install py-spy, or set `DISPATCHBENCH_PY_SPY` to its path.",
        ) from error
    assert process.stdout is not None
    with process:
        try:
            # It prints a line once it has attached. Interrupted before that, it saves nothing.
            watch(0, "Attaching py-spy")
            select.select([process.stdout], [], [], _GRACE_S)
            start = time.monotonic()
            # py-spy saves its samples on SIGINT, but on no other signal.
            for end_s, ending in ((most_s, signal.SIGINT), (most_s + _SAVING_S, signal.SIGKILL)):
                while (spent_s := time.monotonic() - start) < end_s:
                    done_s = min(spent_s, most_s)
                    watch(done_s / most_s, f"Recorded {done_s:.0f} of {most_s:.0f} s")
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        _, stderr = process.communicate(None, min(end_s - spent_s, _WATCH_EVERY_S))
                        lines = stderr.decode("utf-8", "replace").strip().splitlines()
                        return lines[0] if lines else "it took no samples"
                with contextlib.suppress(PermissionError):  # Under sudo, it runs to its end.
                    process.send_signal(ending)
        except BaseException:
            process.kill()
            raise
    return f"it had not finished after {most_s + _SAVING_S:.0f} s"


def _remedy(stderr: str) -> str:
    if "version" in stderr.lower():
        return "py-spy may not support this version of Python. Upgrade py-spy."
    if sys.platform == "darwin":
        return "macOS requires root: run `sudo -v`, and set `DISPATCHBENCH_PY_SPY='sudo py-spy'`."
    return (
        "The usual cause is missing ptrace permission. Start your container with "
        "`--cap-add SYS_PTRACE`, or run `sudo sysctl kernel.yama.ptrace_scope=1`."
    )
