"""Showing a run's progress: as a bar on a terminal, and otherwise as an occasional line."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

_LINE_EVERY_S = 10
_BAR = "[{bar:20}] {desc}, {elapsed}"

Watch = Callable[[float, str], None]
"""A progress callback, which takes the fraction that is done and a description of the state."""


@contextlib.contextmanager
def watching(announcement: str) -> Iterator[Watch]:
    """Yield a ``watch(share_done, state)`` function, whose first call prints ``announcement``."""
    last_line: float | None = None
    bar = None

    def watch(share_done: float, state: str) -> None:
        nonlocal last_line, bar
        if last_line is None:
            progress(announcement)
            last_line = time.monotonic()
            if sys.stderr.isatty():
                # tqdm is slow to import, and only a terminal needs it.
                from tqdm import tqdm

                bar = stack.enter_context(tqdm(total=1, bar_format=_BAR, ascii=" #", leave=False))
        if bar is not None:
            bar.n = share_done
            bar.set_description_str(state)
        elif time.monotonic() - last_line >= _LINE_EVERY_S:
            last_line = time.monotonic()
            progress(state)

    with contextlib.ExitStack() as stack:
        yield watch


def progress(message: str) -> None:
    # A lost terminal must not cost the run its results.
    with contextlib.suppress(OSError):
        print(message, file=sys.stderr, flush=True)
