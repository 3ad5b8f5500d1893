"""A script that uses `timeit`, or `torch.utils.benchmark.Timer`, which is built on it."""

import os
import runpy
import sys
import textwrap
import timeit
from collections.abc import Callable, Collection
from functools import partial
from typing import Any
from unittest.mock import patch

from ..errors import UserError
from .entries import Entries
from .sites import Site, call_variables
from .visitors import Visitor


def run(file: str, only: Collection[str], work: Callable[[Entries], None]) -> None:
    sys.path.insert(0, os.path.dirname(file))
    work({"": partial(_run, file)})


def _run(file: str, visitor: Visitor) -> None:
    """Each timer runs its statement once, and then answers as if every call took that long."""
    create, time = timeit.Timer.__init__, timeit.Timer.timeit

    def created(
        self: Any, stmt: Any = "pass", setup: Any = "pass", *more: Any, **named: Any
    ) -> None:
        create(self, stmt, setup, *more, **named)
        self.given = stmt, setup, named.get("globals", more[1] if more[1:] else None) or {}

    def timed(self: Any, number: int = 1_000_000) -> float:
        if not hasattr(self, "call_s"):
            visitor.offer(_site(*self.given))
            self.call_s = max(time(self, 1), 1e-7)
        return float(number * self.call_s)

    timers = patch.multiple(timeit.Timer, __init__=created, timeit=timed)
    with timers, patch.object(sys, "argv", [file]):
        try:
            runpy.run_path(file, run_name="__main__")
        except SystemExit as ending:
            if ending.code:
                raise UserError(f"it exited with status {ending.code}") from ending


def _site(statement: Any, setup: Any, names: dict[str, Any]) -> Site:
    variables = {"_set_up": setup} if callable(setup) else {}
    setup = "_set_up()" if callable(setup) else textwrap.dedent(setup)
    if callable(statement):
        variables |= call_variables(statement, (), {})
        name = getattr(statement, "__name__", type(statement).__name__)
        return Site(f"{name}()", "function()", variables, names, setup=setup)
    code = textwrap.dedent(statement).strip("\n")
    return Site(code, code, variables, names, setup=setup)
