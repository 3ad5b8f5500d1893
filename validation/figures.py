"""What the validation benchmarks have in common."""

from __future__ import annotations

import contextlib
import subprocess
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import median
from typing import Any

CASE = "add/subclass/cpu"
SUBCLASS = "class Sub(torch.Tensor): pass\nx = torch.ones(2).as_subclass(Sub)"


@dataclass(frozen=True)
class Figure:
    name: str
    measured: str
    met: bool | None = None
    """None for a figure that has no goal."""


@contextlib.contextmanager
def running(command: list[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def other_core(busy: bool) -> contextlib.AbstractContextManager[object]:
    return running([sys.executable, "-c", "while True: pass"]) if busy else contextlib.nullcontext()


def tally(
    name: str, outcomes: list[bool], is_goal: bool = True, least: int | None = None
) -> Figure:
    """The goal is all of them, or ``least``."""
    met = sum(outcomes) >= (len(outcomes) if least is None else least)
    return Figure(name, f"{sum(outcomes)} of {len(outcomes)}", met if is_goal else None)


def span(values: list[float], form: str) -> str:
    return f"{min(values):{form}} to {max(values):{form}}"


def durations(name: str, seconds: list[float]) -> Figure:
    """Every second run was busy."""
    quiet, busy = (
        f"{span(own, '.0f')} (median {median(own):.0f})" for own in (seconds[::2], seconds[1::2])
    )
    return Figure(f"{name}: s", f"{quiet} quiet, {busy} busy")


def tell(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)


def print_table(figures: Iterable[Figure]) -> int:
    """Each as soon as it is measured. Returns 1 if a goal was missed."""
    missed = False
    print("| figure | measured | goal |\n| --- | --- | --- |", flush=True)
    for figure in figures:
        goal = {True: "met", False: "MISSED", None: ""}[figure.met]
        print(f"| {figure.name} | {figure.measured} | {goal} |", flush=True)
        missed |= figure.met is False
    return int(missed)
