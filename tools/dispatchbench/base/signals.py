"""Handling Ctrl-C, SIGTERM and SIGHUP while a command runs."""

import contextlib
import os
import select
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_STDOUT, _STDERR = 1, 2


@contextlib.contextmanager
def _handling(handle: Callable[[], None]) -> Iterator[None]:
    def on_signal(number: int, frame: object) -> None:
        if number == signal.SIGHUP:
            # Both the shell and the kernel send one, and the second must not stop the saving.
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            _discard_hung_up_output()
        handle()

    stops = list(_STOPS) if threading.current_thread() is threading.main_thread() else []
    if stops and _is_ignored(signal.SIGHUP):
        stops.remove(signal.SIGHUP)  # That is what `nohup` asks for.
    before = {number: signal.signal(number, on_signal) for number in stops}
    try:
        yield
    finally:
        for number, handler in before.items():
            if not _is_ignored(number):
                signal.signal(number, handler)


def _is_ignored(number: int) -> bool:
    return signal.getsignal(number) == signal.SIG_IGN


def _discard_hung_up_output() -> None:
    """Redirect output that has lost its reader, so that printing cannot end the run unsaved."""
    poll = select.poll()
    for descriptor in (_STDOUT, _STDERR):
        poll.register(descriptor, select.POLLHUP | select.POLLERR)
    for descriptor, _ in poll.poll(0):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def interruptible() -> contextlib.AbstractContextManager[None]:
    """Make SIGTERM, from a canceled CI job, and SIGHUP, from a lost terminal, act like Ctrl-C."""

    def interrupt() -> None:
        raise KeyboardInterrupt

    return _handling(interrupt)


def quiet_interrupts() -> None:
    """Let a Ctrl-C that nothing handles end the process with a message, and no traceback."""
    earlier = sys.excepthook

    def hook(kind: type[BaseException], *details: Any) -> None:
        if issubclass(kind, KeyboardInterrupt):
            print("dispatchbench: interrupted", file=sys.stderr)
        else:
            earlier(kind, *details)

    sys.excepthook = hook


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Delay those signals until the end of the block."""
    caught: list[bool] = []
    with _handling(lambda: caught.append(True)):
        yield
    if caught:
        raise KeyboardInterrupt
