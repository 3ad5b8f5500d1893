"""Showing how far a schedule has come: a bar on a terminal, and now and then a line elsewhere."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from tqdm import tqdm

from ..measure.schedule import Schedule
from ..text import count
from .shared import progress

_LINE_EVERY_S = 15
_BAR = "[{bar:20}] {desc}, {elapsed}"


@contextlib.contextmanager
def watching() -> Iterator[Callable[[Schedule], None]]:
    last_line = time.monotonic()

    def watch(schedule: Schedule) -> None:
        nonlocal last_line
        state = (
            f"{schedule.cases_settled} of {count(len(schedule.changes), 'case')} settled "
            f"after {count(schedule.pairs_measured, 'pair')}"
        )
        if sys.stderr.isatty():
            bar.n = schedule.share_done
            bar.set_description_str(state)
        elif time.monotonic() - last_line >= _LINE_EVERY_S:
            last_line = time.monotonic()
            progress(state)

    # With `disable=None` it draws only on a terminal.
    with tqdm(total=1, bar_format=_BAR, ascii=" #", leave=False, disable=None) as bar:
        yield watch
