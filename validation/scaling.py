"""How a run's duration grows with its cases and its commits. Each figure is a ratio in one run."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from . import torch_repo
from .figures import CASE, SUBCLASS, Figure
from .plants import work
from .runs import Run, compared

_LOADS = {"quiet": False, "busy": True}
_MANY_TYPES = """import torch

class Unit(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return super().__torch_function__(func, types, args, kwargs)
"""


def _ratio(name: str, few: Run, many: Run) -> Figure:
    ratio, outcomes = many.seconds / few.seconds, {few.outcome, many.outcome}
    measured = f"{ratio:.2f}: {many.seconds:.1f} s and {few.seconds:.1f} s, {', '.join(outcomes)}"
    return Figure(name, measured, ratio <= 3 and outcomes == {"regressed"})


def many_cases(repo: Path) -> Iterator[Figure]:
    def with_types(number: int) -> Path:
        types = "".join(f"\nclass Unit{n}(Unit):\n    factor = {n}\n" for n in range(number))
        slow = "lib/__init__.py", "        return", f"        {work(40)}\n        return"
        files = {"lib/__init__.py": _MANY_TYPES + types}
        return torch_repo.make_tagged(repo.parent / f"types-{number}", files, {"slow": slow})

    def statements(number: int) -> list[str]:
        return ["--setup", SUBCLASS, *(f"--stmt=x + {n}" for n in range(number))]

    libraries = [with_types(20), with_types(200)]
    compared(repo, False, "base", "slow-hook-big", *statements(1), "--no-profile")
    for load, busy in _LOADS.items():
        few, many = (compared(each, busy, "base", "slow") for each in libraries)
        yield _ratio(f"200 subclasses over 20, {load}", few, many)
        few, many = (compared(repo, busy, "base", "slow-hook-big", *statements(n)) for n in (5, 50))
        yield _ratio(f"50 statements over 5, {load}", few, many)


def series(repo: Path) -> Iterator[Figure]:
    given = "-b", f"^{CASE}$", "--no-profile"
    heads = ["slow-hook-big", "slow-hook", "noop"]
    for name, together, apart in (
        ("a stack of 4", ["day2..day6"], [[f"day{day}"] for day in range(3, 7)]),
        ("3 heads", ["base", *heads], [["base", head] for head in heads]),
    ):
        compared(repo, False, *together, *given)
        for load, busy in _LOADS.items():
            ours = compared(repo, busy, *together, *given).seconds
            theirs = sum(compared(repo, busy, *each, *given).seconds for each in apart)
            measured = f"{ours / theirs:.2f}: {ours:.1f} s and {theirs:.1f} s"
            yield Figure(f"{name}, {load}: over separate runs", measured, ours < theirs)
