"""Running the user's script, in their own environment and folder."""

import contextlib
import json
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..base.errors import CaseError, InputError
from ..base.text import code
from ..workers.launcher import CHILD_DIR
from ..workers.worker import describe_exit

_STDERR = 2
# Ctrl-C at a terminal reaches the script too. Wait, so a second SIGINT does not abort its cleanup.
_OWN_INTERRUPT_S = 1.0


@dataclass(frozen=True)
class Outcome:
    seconds: float
    """The time from the script's first line to its last, including its imports."""
    traceback: str | None
    interrupted: bool
    found: dict[str, Any]
    """The probe's findings, or empty if the script was only timed."""


@dataclass(frozen=True)
class Script:
    python: Path
    command: Sequence[str]

    def scan(self, benchmark: bool, torch_patterns: bool) -> Outcome:
        """Run the script under the scan, with all its output sent to stderr."""
        options = {"scan": True, "benchmark": benchmark, "torch_patterns": torch_patterns}
        return self._run(options, stdout=_STDERR)

    def time(self) -> Outcome:
        """Time the script with no input. Its output is discarded, because the scan showed it."""
        null = subprocess.DEVNULL
        return self._run({"scan": False}, stdin=null, stdout=null, stderr=null)

    def _run(self, options: dict[str, Any], **streams: Any) -> Outcome:
        with tempfile.TemporaryDirectory(prefix="dispatchbench-") as folder:
            output = Path(folder, "outcome.json")
            plan = json.dumps({**options, "output": str(output)})
            command = [str(self.python), str(CHILD_DIR / "scan_script.py"), plan, *self.command]
            try:
                process = subprocess.Popen(command, **streams)
            except OSError as error:
                raise InputError(f"Cannot start {code(self.python)}: {error.strerror}.") from error
            interrupted = _wait(process)
            try:
                outcome = Outcome(**json.loads(output.read_bytes()))
            except (OSError, ValueError):
                if interrupted:
                    raise KeyboardInterrupt from None
                cause = describe_exit(process.returncode)
                raise CaseError(f"{code(self.command[0])} produced no result: {cause}.") from None
        return replace(outcome, interrupted=outcome.interrupted or interrupted)


def _wait(process: subprocess.Popen[bytes]) -> bool:
    """Return whether we were interrupted. One interrupt lets the script report; two kill it."""
    try:
        process.wait()
        return False
    except KeyboardInterrupt:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_OWN_INTERRUPT_S)
        process.send_signal(signal.SIGINT)
        process.wait()
        return True
    finally:
        process.kill()
        process.wait()
