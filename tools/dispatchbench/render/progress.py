"""Showing how far a run has come: a bar on a terminal, and now and then a line elsewhere."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from tqdm import tqdm

_LINE_EVERY_S = 10
_BAR = "[{bar:20}] {desc}, {elapsed}"


@contextlib.contextmanager
def watching(announcement: str = "Measuring") -> Iterator[Callable[[float, str], None]]:
    """Gives a function that takes the share that is done, and the state in words.

    Nothing is shown until its first call, which prints ``announcement``.
    """
    last_line, bar = 0.0, None

    def watch(share_done: float, state: str) -> None:
        nonlocal last_line, bar
        if bar is None:
            progress(announcement)
            last_line = time.monotonic()
            # With `disable=None` it draws only on a terminal.
            bar = shown.enter_context(
                tqdm(total=1, bar_format=_BAR, ascii=" #", leave=False, disable=None)
            )
        if sys.stderr.isatty():
            bar.n = share_done
            bar.set_description_str(state)
        elif time.monotonic() - last_line >= _LINE_EVERY_S:
            last_line = time.monotonic()
            progress(state)

    with contextlib.ExitStack() as shown:
        yield watch


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
