"""Handling Ctrl-C and SIGTERM while a command runs."""

import contextlib
import signal
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def _handling(handle: Callable[[], None]) -> Iterator[None]:
    stops = (signal.SIGINT, signal.SIGTERM)
    before = {number: signal.signal(number, lambda *_: handle()) for number in stops}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def interruptible() -> contextlib.AbstractContextManager[None]:
    """Make SIGTERM, which a canceled CI job receives, act like Ctrl-C."""

    def interrupt() -> None:
        raise KeyboardInterrupt

    return _handling(interrupt)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Delay Ctrl-C and SIGTERM until the end of the block."""
    caught: list[bool] = []
    with _handling(lambda: caught.append(True)):
        yield
    if caught:
        raise KeyboardInterrupt
