"""Showing how far a run has come: a bar on a terminal, and now and then a line elsewhere."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from tqdm import tqdm

from .shared import progress

_LINE_EVERY_S = 10
_BAR = "[{bar:20}] {desc}, {elapsed}"


@contextlib.contextmanager
def watching() -> Iterator[Callable[[float, str], None]]:
    """Gives a function that takes the share that is done, and the state in words."""
    last_line = time.monotonic()

    def watch(share_done: float, state: str) -> None:
        nonlocal last_line
        if sys.stderr.isatty():
            bar.n = share_done
            bar.set_description_str(state)
        elif time.monotonic() - last_line >= _LINE_EVERY_S:
            last_line = time.monotonic()
            progress(state)

    # With `disable=None` it draws only on a terminal.
    with tqdm(total=1, bar_format=_BAR, ascii=" #", leave=False, disable=None) as bar:
        yield watch
