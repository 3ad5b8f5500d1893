"""Running the user's script, in their own environment and folder."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..base.errors import CaseError, InputError
from ..base.text import code
from ..workers.launcher import Launcher
from ..workers.worker import describe_exit

_STDERR = 2
# Ctrl-C at a terminal reaches the script too. Wait, so a second SIGINT does not abort its cleanup.
_OWN_INTERRUPT_S = 1.0
# After its last line, a script gets this long to exit. `multiprocessing` waits there for children.
_EXIT_S = 5.0
_POLL_S = 0.05


@dataclass(frozen=True)
class Outcome:
    seconds: float
    """The time from the script's first line to its last, including its imports."""
    traceback: str | None
    interrupted: bool
    found: dict[str, Any]
    """The probe's findings, or empty if the script was only timed."""
    still_running: int | None = None
    """The script's process id, if it has finished but has not exited."""
    imports_s: float = 0.0
    """The part of ``seconds`` that went to imports. A scanned run does not measure it."""


@dataclass(frozen=True)
class Script:
    python: Path
    command: Sequence[str]
    launcher: Launcher | None = None
    """Makes the script import its packages from a commit or from `WORKTREE`."""

    def scan(self, benchmark: bool, torch_patterns: bool, share: bool) -> Outcome:
        """Run the script under the scan, with all its output sent to stderr."""
        options = {"scan": True, "benchmark": benchmark, "torch_patterns": torch_patterns}
        options["share"] = share
        if os.isatty(_STDERR):
            return self._run(options, stdout=_STDERR)
        with _relayed_to_stderr() as (file, relay):
            return self._run(options, relay, stdout=file, stderr=file)

    def time(self) -> Outcome:
        """Time the script with no input. Its output is discarded, because the scan showed it."""
        null = subprocess.DEVNULL
        return self._run({"scan": False}, stdin=null, stdout=null, stderr=null)

    def _run(
        self, options: dict[str, Any], relay: Callable[[], None] = lambda: None, **streams: Any
    ) -> Outcome:
        with tempfile.TemporaryDirectory(prefix="dispatchbench-") as folder:
            output = Path(folder, "outcome.json")
            launched = self.launcher is not None
            plan = json.dumps({**options, "output": str(output), "launched": launched})
            script = [str(Path(__file__).with_name("scan_script.py")), plan, *self.command]
            command = (
                self.launcher.command(script) if self.launcher else [str(self.python), *script]
            )
            try:
                process = subprocess.Popen(command, **streams)
            except OSError as error:
                raise InputError(f"Cannot start {code(self.python)}: {error.strerror}.") from error
            interrupted = _wait(process, output, relay)
            try:
                outcome = Outcome(**json.loads(output.read_bytes()))
            except (OSError, ValueError):
                if interrupted:
                    raise KeyboardInterrupt from None
                cause = describe_exit(process.returncode)
                raise CaseError(f"{code(self.command[0])} produced no result: {cause}.") from None
        pid = process.pid if process.poll() is None else None
        return replace(outcome, interrupted=outcome.interrupted or interrupted, still_running=pid)


@contextlib.contextmanager
def _relayed_to_stderr() -> Iterator[tuple[Any, Callable[[], None]]]:
    """Yield a file for the script's output, and a function that copies what is new in it.

    Given our own pipe, a child that outlives the script would keep whoever reads it waiting.
    """
    with tempfile.NamedTemporaryFile("ab") as file, open(file.name, "rb") as reader:

        def relay() -> None:
            with contextlib.suppress(OSError), open(_STDERR, "wb", closefd=False) as stderr:
                stderr.write(reader.read())

        try:
            yield file, relay
        finally:
            relay()


def _wait(process: subprocess.Popen[bytes], outcome: Path, relay: Callable[[], None]) -> bool:
    """Return whether we were interrupted. One interrupt lets the script report; two kill it."""

    def wait(seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while process.poll() is None and time.monotonic() < deadline:
            relay()
            if outcome.exists():
                deadline = min(deadline, time.monotonic() + _EXIT_S)
            time.sleep(_POLL_S)

    try:
        try:
            wait(float("inf"))
            return False
        except KeyboardInterrupt:
            wait(_OWN_INTERRUPT_S)
            process.send_signal(signal.SIGINT)
            wait(float("inf"))
            return True
    except BaseException:
        process.kill()
        process.wait()
        raise
