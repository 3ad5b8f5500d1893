"""Measure how well a change in PyTorch's C++ is judged.

    python -m validation.two_builds CHECKOUT FUNCTION

Run it in the environment of CHECKOUT, a PyTorch that is built in place. Four branches need a
snapshot each: `main`, and three edits of it. `comment` adds a comment, `unused` adds a function
that nothing calls, and `slow` adds about 3% of a call's time to the C++ function FUNCTION.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from dispatchbench.targets.builds.store import store_dir

from .figures import Figure, durations, print_table, span, tally, tell
from .runs import Run, continuous, new_user

_RUNS = 10


def _run(checkout: Path, scratch: Path, busy: bool, base: str, head: str) -> Run:
    user = new_user(checkout, scratch)
    user.environ["DISPATCHBENCH_SNAPSHOTS"] = str(store_dir())
    run = continuous(user, busy, base, head)
    tell(f"{base} to {head}, {busy=}: {run.seconds:.0f} s\n{run.first_screen}")
    return run


def _first_cause(run: Run) -> str:
    explained = (case["explanation"] for case in run.report["cases"] if case.get("explanation"))
    return next((cause["name"] for each in explained for cause in each["causes"]), "")


def figures(checkout: Path, function: str, scratch: Path) -> Iterator[Figure]:
    loads = [bool(number % 2) for number in range(_RUNS)]
    found, named, sizes, seconds = [], [], list[float](), []
    for number, busy in enumerate(loads):
        verdict, sides = (("slower", ("main", "slow")), ("faster", ("slow", "main")))[
            number // 2 % 2
        ]
        run = _run(checkout, scratch, busy, *sides)
        found.append(run.has(verdict) and (run.outcome == "regressed") == (verdict == "slower"))
        named.append(found[-1] and function in _first_cause(run))
        sizes += map(abs, run.shares(verdict).values())
        seconds.append(run.seconds)
    yield tally("the slowdown, or its reverse, is found", found, least=_RUNS - 1)
    yield tally("its function is the first cause", named, least=_RUNS - 1)
    yield Figure("its size in the cases with a finding", span(sizes or [0], ".1%"))
    yield durations("slow", seconds)
    for head in ("comment", "unused"):
        runs = [_run(checkout, scratch, busy, "main", head) for busy in loads]
        quiet = [r.outcome in ("clear", "unproven") and not r.has("slower", "faster") for r in runs]
        yield tally(f"{head}: no finding", quiet)
        yield tally(f"{head}: clear", [run.outcome == "clear" for run in runs], is_goal=False)
        yield durations(head, [run.seconds for run in runs])


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checkout", type=Path, metavar="CHECKOUT")
    parser.add_argument("function", metavar="FUNCTION")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="dispatchbench-validation-") as folder:
        return print_table(figures(args.checkout.resolve(), args.function, Path(folder)))


if __name__ == "__main__":
    sys.exit(main())
