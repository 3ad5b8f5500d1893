"""Which functions of torch's Python dispatch code the catalog runs, and which of them are hot.

python -m validation.dispatch_code

It prints a table of them, and then the hot functions that no case runs.
"""

from __future__ import annotations

import ast
import json
import subprocess
import sys
import warnings
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import CodeType
from typing import NamedTuple

from dispatchbench.base.storage import package_dir

from .torch_repo import definitions, first_line
from .workspace import PROJECT

PARTS = (
    "_tensor.py",
    "overrides.py",
    "_ops.py",
    "_library/",
    "autograd/function.py",
    "autograd/grad_mode.py",
    "utils/_python_dispatch.py",
    "utils/_pytree.py",
    "distributed/tensor/_dispatch.py",
    "distributed/tensor/_api.py",
)
_WARM_UP_STEPS = 3


class Function(NamedTuple):
    file: str
    name: str
    line: int
    """The line of its first decorator, or else of its `def`."""


@cache
def every_function() -> frozenset[Function]:
    torch = package_dir("torch")
    files = (f for p in PARTS for f in torch.glob(f"{p}*.py" if p.endswith("/") else p))
    return frozenset(
        Function(str(file.relative_to(torch)), name, first_line(node))
        for file in files
        for name, node in definitions(ast.parse(file.read_bytes()))
    )


def _among(codes: Iterable[CodeType]) -> set[Function]:
    places, torch = {(Path(c.co_filename), c.co_firstlineno) for c in codes}, package_dir("torch")
    return {each for each in every_function() if (torch / each.file, each.line) in places}


def run_by_cases(only_default: bool = False) -> set[Function]:
    """Return the functions that the timed calls of the eager CPU cases enter."""
    from dispatchbench.measured.sources.catalog import CASES

    cases = [c for c in CASES.values() if (c.device, c.process) == ("cpu", "eager")]
    cases = [c for c in cases if not c.skip_reason and (c.default or not only_default)]
    return _among(code for case in cases for code in case.prepare().functions())


def hot() -> set[Function]:
    """Trace the workloads in a new process, because they start a process group of their own."""
    script = "from validation.dispatch_code import print_hot; print_hot()"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=PROJECT)
    return {Function(*fields) for fields in json.loads(printed)}


def print_hot() -> None:
    from dispatchbench.measured.tracer import entered_by

    from .hot_workloads import WORKLOADS

    codes = []
    for step in (make() for make in WORKLOADS):
        for _ in range(_WARM_UP_STEPS):
            step()
        codes += entered_by(step)[1]
    print(json.dumps(sorted(_among(codes))))


def main() -> None:
    warnings.simplefilter("ignore")
    hot_ones, run, default = hot(), run_by_cases(), run_by_cases(only_default=True)
    columns = every_function(), run, hot_ones, hot_ones & run, hot_ones & default
    print(
        "| part of `torch/` | functions | run by a case | hot | hot and run | by a default case |"
    )
    print("| --- |", "--: | " * (len(columns) - 1) + "--: |")
    for part in (*PARTS, ""):
        counts = (sum(each.file.startswith(part) for each in column) for column in columns)
        print(f"| {f'`{part}`' if part else 'all'} |", " | ".join(map(str, counts)), "|")
    for each in sorted(hot_ones - run):
        print(f"No case runs {each.name} ({each.file}).")


if __name__ == "__main__":
    main()
