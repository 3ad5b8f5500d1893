"""What Ctrl-C and SIGTERM do to a running command."""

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
    """SIGTERM, which a cancelled CI job gets, acts as Ctrl-C does."""

    def interrupt() -> None:
        raise KeyboardInterrupt

    return _handling(interrupt)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C waits for the end of the block."""
    caught: list[bool] = []
    with _handling(lambda: caught.append(True)):
        yield
    if caught:
        raise KeyboardInterrupt
