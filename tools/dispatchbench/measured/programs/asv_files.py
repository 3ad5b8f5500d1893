"""A file of asv's `time_*` benchmarks, which asv's own runner discovers and sets up."""

import importlib
import inspect
import itertools
import os
import sys
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from ..errors import Skipped
from .entries import Entries
from .model import asv_entry
from .sites import Site, Variables, call_variables
from .visitors import Visitor


def run(file: str, only: Collection[str], work: Callable[[Entries], None]) -> None:
    folder, parts = os.path.dirname(file), [os.path.basename(file).removesuffix(".py")]
    while os.path.exists(os.path.join(folder, "__init__.py")) and folder != os.getcwd():
        folder, *parts = *os.path.split(folder), *parts
    sys.path.insert(0, folder)
    module = ".".join(part for part in parts if part != "__init__")
    entries = {}
    for benchmark in importlib.import_module("asv_runner.discovery").disc_benchmarks(module):
        if type(benchmark).__name__ == "TimeBenchmark":
            # asv leaves the first package out of a name.
            name = benchmark.name if parts[1:] else f"{module}.{benchmark.name}"
            for index, values in enumerate(itertools.product(*benchmark.params)):
                entries[asv_entry(name, values)] = partial(_run, benchmark, index)
    work(entries)


def _run(benchmark: Any, index: int, visitor: Visitor) -> None:
    benchmark.set_param_idx(index)
    if (cached := benchmark.do_setup_cache()) is not None:
        benchmark.insert_param(cached)
    # asv's own loop is replaced, so that running the benchmark gives its arguments.
    benchmark.run = lambda *arguments: arguments
    arguments, function = benchmark.do_run(), benchmark.func
    try:
        if arguments is None or benchmark.do_setup():
            raise Skipped("asv skips it")

        def set_up() -> Variables:
            instance = type(function.__self__)()
            instance.setup(*arguments)
            return call_variables(getattr(instance, function.__name__), arguments, {})

        has_setup = inspect.ismethod(function) and hasattr(function.__self__, "setup")
        variables = call_variables(function, arguments, {})
        statement = f"{function.__name__}({'...' * bool(arguments)})"
        visitor.offer(Site.of_call(statement, variables, set_up=set_up if has_setup else None))
        function(*arguments)
    finally:
        benchmark.do_teardown()
