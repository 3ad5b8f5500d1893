"""Making the slow imports of a statement's setup once, in the worker, and not in every fork."""

import os
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from .session import Session
from .shared_imports import IS_SHAREABLE, MOST_SHARED_IMPORTS, ImportWatch, Needs, import_ns

T = TypeVar("T")

# A setup that has run for longer than this is not stopped, because it would have to start again.
_WORTH_RESTARTING_S = 1


def with_imports_shared(session: Session, work: Callable[[Callable[[], None]], T]) -> T:
    """Do the work in a fork. The work calls its argument once it is set up."""

    def attempt(may_stop: bool) -> T | Needs:
        deadline, variables = time.monotonic() + _WORTH_RESTARTING_S, dict(os.environ)

        def is_watched(name: str) -> object:
            # A module may read a variable that the setup has just set for it.
            is_early = time.monotonic() < deadline and variables == dict(os.environ)
            return is_early and IS_SHAREABLE.match(name)

        watch: Any = ImportWatch(finish=session.finish if may_stop else None, is_watched=is_watched)
        sys.meta_path.insert(0, watch)
        return work(partial(sys.meta_path.remove, watch))

    made = 0
    while isinstance(found := session.in_fork(partial(attempt, made < MOST_SHARED_IMPORTS)), Needs):
        made += 1
        with session.importing():
            import_ns(found.module)
    return found
