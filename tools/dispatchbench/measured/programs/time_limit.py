"""Limiting the time of a program, in a way that lets it clean up."""

import contextlib
import signal
import sys
from collections.abc import Callable, Iterator
from typing import Any

from ..errors import TimedOut

# If it has not left this long after it was interrupted, its process is killed.
_LEAVING_S = 3


class _Interruption(BaseException):
    """A kill would leave a lock file behind, as in the middle of building a torch extension."""


class _Alarm:
    """An import hook that finds nothing, but starts the limit anew, because imports are slow."""

    def __init__(self, seconds: float, beat: Callable[[], None]) -> None:
        self._seconds, self._beat, self.has_rung = seconds, beat, False
        self._seen: set[str] = set()

    def find_spec(self, name: str, *arguments: object) -> None:
        # An import that fails is tried anew each time.
        if not self.has_rung and name not in self._seen:
            self._seen.add(name)
            signal.setitimer(signal.ITIMER_REAL, self._seconds)
            self._beat()

    def ring(self, *arguments: object) -> None:
        self.has_rung = True
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_LEAVING_S)
        raise _Interruption


@contextlib.contextmanager
def limited(seconds: float, beat: Callable[[], None]) -> Iterator[None]:
    """Raise ``TimedOut`` if the block goes on for this long without importing anything."""
    alarm: Any = _Alarm(seconds, beat)
    signal.signal(signal.SIGALRM, alarm.ring)
    alarm.find_spec("")
    sys.meta_path.insert(0, alarm)
    try:
        yield
    except (Exception, _Interruption):
        if not alarm.has_rung:
            raise
    finally:
        signal.alarm(0)
        sys.meta_path.remove(alarm)
    if alarm.has_rung:
        raise TimedOut(f"it did not finish in {seconds:g} s")
