"""The parts of the validation on how long an answer takes. Each figure is a ratio in one run."""

from __future__ import annotations

import contextlib
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from . import library_repo, torch_repo
from .figures import CASE, Figure, other_core, span, tally
from .releases import installed_release
from .torch_repo import Change, git
from .workspace import Workspace

HOOK = ("_tensor.py", "Tensor.__torch_function__")
_LOADS = {"quiet": False, "busy": True}
_SUBCLASS = "class Sub(torch.Tensor): pass\nx = torch.ones(2).as_subclass(Sub)"
# Each function gets a plant that costs its case about 3%.
_PLANTS = {
    "add/subclass/cpu": ("_tensor.py", "_convert"),
    "rsub/tensor/cpu": ("_tensor.py", "Tensor.__rsub__"),
    "split/tensor/cpu": ("_tensor.py", "Tensor.split"),
    "ops_packet/tensor/cpu": ("_ops.py", "OpOverloadPacket.__call__"),
    "ops_overload/tensor/cpu": ("_ops.py", "OpOverload.__call__"),
    "custom_op/tensor/cpu": ("_library/custom_ops.py", "CustomOpDef.__call__"),
    "relu/function_mode/cpu": ("overrides.py", "handle_torch_function"),
    "zeros/device_context/cpu": ("utils/_device.py", "DeviceContext.__torch_function__"),
    "enter/dispatch_mode/cpu": ("utils/_python_dispatch.py", "TorchDispatchMode.__enter__"),
    "function:forward/tensor/cpu": ("autograd/function.py", "Function.apply"),
}
_STEP_SETUP = f"""{_SUBCLASS.partition(chr(10))[0]}
layer = torch.nn.TransformerEncoderLayer(64, 4, 128, dropout=0, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 4, enable_nested_tensor=False)
optimizer = torch.optim.AdamW(model.parameters(), 1e-5)
x = torch.randn(4, 16, 64).as_subclass(Sub)"""
_STEP = "optimizer.zero_grad(); model(x).square().mean().backward(); optimizer.step()"
_MANY_TYPES = """import torch

class Unit(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return super().__torch_function__(func, types, args, kwargs)
"""


@dataclass(frozen=True)
class Run:
    seconds: float
    printed: str
    report: dict[str, Any]

    def case(self, name: str) -> dict[str, Any]:
        return dict(next(case for case in self.report["cases"] if case["id"] == name))

    def share(self, name: str) -> float:
        return float(self.case(name)["delta_ns"] / self.case(name)["base_ns"])


def _user(repo: Path, beside: Path, cache: str = "cache") -> Workspace:
    return Workspace(Path(tempfile.mkdtemp(dir=beside)), repo, beside / cache)


def _timed(user: Workspace, busy: bool, *command: str | Path) -> tuple[float, str]:
    with other_core(busy):
        started = time.monotonic()
        done = user.run(*command)
        return time.monotonic() - started, done.stdout or done.stderr


def compared(repo: Path, busy: bool, *arguments: str, beside: Path | None = None) -> Run:
    command = "dispatchbench", "compare", *arguments, "--format=json"
    seconds, printed = _timed(_user(repo, beside or repo.parent), busy, *command)
    return Run(seconds, printed, json.loads(printed))


def continuous(repo: Path, head: str, busy: bool) -> Run:
    user = _user(repo, repo.parent)
    # A results folder takes its calibration from the cache, as it does after a first run.
    seconds, printed = _timed(user, busy, "asv", "continuous", "base", head)
    return Run(seconds, printed, json.loads(next(user.results.glob("*/*.comparison")).read_text()))


def _release_s(repo: Path, head: str, busy: bool, quick: bool = False) -> float:
    user = _user(repo, repo.parent, "release-cache")
    python = installed_release(user, repo.parent)
    command = ["asv", "continuous", "base", head]
    if quick:
        command = ["dispatchbench", "compare", "base", head, "-b", CASE, "--max-time=1"]
    return _timed(user, busy, python, "-m", *command)[0]


def _work(units: int) -> str:
    return "; ".join(["abs(0)"] * max(units, 1))


def sized_plant(repo: Path, tag: str, where: tuple[str, str], case: str, share: float) -> None:
    """Measure a larger plant first, and scale it."""
    torch_repo.add_change(repo, trial := f"{tag}-trial", Change(*where, _work(40)))
    run = compared(repo, False, "base", trial, "-b", f"^{case}$", "--no-profile")
    torch_repo.add_change(repo, tag, Change(*where, _work(round(40 * share / run.share(case)))))


def default_run(repo: Path) -> Iterator[Figure]:
    """The release runs the first plant. The plants take turns between the two loads."""
    tags = {case: f"plant-{number}" for number, case in enumerate(_PLANTS)}
    for case, tag in tags.items():
        sized_plant(repo, tag, _PLANTS[case], case, 0.03)
    _release_s(repo, "noop", False, quick=True)
    continuous(repo, "noop", False)
    runs = {c: continuous(repo, tag, bool(n % 2)) for n, (c, tag) in enumerate(tags.items())}
    yield tally("3% plants: slower", [r.case(c)["verdict"] == "slower" for c, r in runs.items()])
    yield Figure("3% plants: sizes", span([r.share(c) for c, r in runs.items()], "+.1%"))
    named = [
        "ns at the added line" in run.printed.partition("### ")[2].partition("<details>")[0]
        for run in runs.values()
    ]
    yield tally("3% plants: the planted line is shown", named, is_goal=False)
    for load, busy in _LOADS.items():
        seconds = [run.seconds for run in runs.values()][busy::2]
        yield Figure(f"3% plants, {load}: s", span(seconds, ".0f"))
        for head, most in ((tags[CASE], 0.3), ("noop", 0.2)):
            ours, theirs = continuous(repo, head, busy).seconds, _release_s(repo, head, busy)
            measured = f"{ours / theirs:.2f}: {ours:.1f} s and {theirs:.0f} s"
            yield Figure(f"{head}, {load}: over the release", measured, ours / theirs <= most)


def peak_memory(repo: Path) -> Iterator[Figure]:
    """The proportional set size counts a page that forks share only once."""
    peaks = []
    for is_release in (False, True):
        user = _user(repo, repo.parent, "release-cache" if is_release else "cache")
        python = installed_release(user, repo.parent) if is_release else sys.executable
        command = [python, "-m", "dispatchbench", "compare", "base", "slow-hook", "--quick"]
        quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, env=user.environ, cwd=user.folder, **quiet) as process:
            peaks.append(max(_memory_mb(process, user.environ["HOME"])))
    ours, theirs = peaks
    yield Figure("peak MB, now and in the release", f"{ours:.0f} and {theirs:.0f}", ours <= theirs)


def _memory_mb(process: subprocess.Popen[bytes], home: str) -> Iterator[float]:
    """A fork whose parent has ended is no child of the command, so its environment tells."""
    while process.poll() is None:
        total = 0
        for each in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                total += each.memory_full_info().pss if each.environ().get("HOME") == home else 0
        yield total / 1e6
        time.sleep(0.3)


def _two_timeits_s(user: Workspace, busy: bool, setup: str, statement: str) -> float:
    command = sys.executable, "-m", "timeit", "-s", setup, statement
    return sum(_timed(user, busy, *command)[0] for _ in range(2))


def edit_loop(repo: Path) -> Iterator[Figure]:
    """Every run follows a new edit, so the head's overlay is new each time."""
    library = library_repo.make(repo.parent / "units")
    main, source = library / library_repo.MAIN, (library / library_repo.MAIN).read_text()
    sized_plant(repo, "edit", HOOK, CASE, 0.055)
    units = git(repo, "show", "edit:torch/_tensor.py").count("abs(0)")
    in_library = f"import sys; sys.path.append({str(library)!r})\nimport torch, units\n"
    in_library += "x = torch.ones(2).as_subclass(units.Metres)"

    def edit(checkout: Path) -> None:
        git(checkout, "checkout", "-q", ".")
        comment = f"  # {random.random()}"
        if checkout == library:
            main.write_text(
                source.replace("  check(args)", f"  check(args); {_work(2 * units)}{comment}")
            )
        else:
            torch_repo.plant(repo, Change(*HOOK, _work(units) + comment))

    for name, checkout, case, flags, setup, most in (
        ("torch", repo, CASE, ["--no-profile"], f"import torch\n{_SUBCLASS}", 0.6),
        ("torch with its cause", repo, CASE, [], f"import torch\n{_SUBCLASS}", 1),
        ("a library with its cause", library, "add/Metres/cpu", [], in_library, 1),
    ):
        compared(checkout, False, "HEAD", "HEAD", "-b", f"^{case}$")
        for load, busy in _LOADS.items():
            runs, ratios = [], []
            for _ in range(3):
                edit(checkout)
                runs.append(compared(checkout, busy, "WORKTREE", "-b", f"^{case}$", *flags))
                theirs = _two_timeits_s(_user(repo, repo.parent), busy, setup, "torch.add(x, x)")
                ratios.append(runs[-1].seconds / theirs)
            slower = sum(run.case(case)["verdict"] == "slower" for run in runs)
            sizes = span([run.share(case) for run in runs], "+.1%")
            measured = f"{span(ratios, '.2f')}, in {span([r.seconds for r in runs], '.1f')} s"
            measured += f"; {slower} of 3 slower, by {sizes}"
            met = median(ratios) <= most and slower == len(runs)
            yield Figure(f"{name}, {load}: over two runs of timeit", measured, met)
    git(repo, "checkout", "-q", ".")


def training_step(repo: Path) -> Iterator[Figure]:
    def run(head: str, busy: bool) -> Run:
        given = "--setup", _STEP_SETUP, "--stmt", _STEP, "--no-profile"
        return compared(repo, busy, "base", head, *given)

    # A loop of over 256 passes would allocate integers, so its cost would not be linear.
    loops = "for _ in range({}): " + _work(10)
    torch_repo.add_change(repo, "step-trial", Change(*HOOK, loops.format(200)))
    case = (trial := run("step-trial", False)).report["cases"][0]["id"]
    passes = round(200 * 0.07 / trial.share(case))
    torch_repo.add_change(repo, "step", Change(*HOOK, loops.format(passes)))
    runs = [run("step", bool(number % 2)) for number in range(10)]
    yield Figure("the step, ms", span([r.case(case)["base_ns"] / 1e6 for r in runs], ".0f"))
    yield tally("a 7% step is slower", [r.case(case)["verdict"] == "slower" for r in runs], least=9)
    wrong = [each.case(case)["verdict"] in ("unchanged", "faster") for each in runs]
    yield tally("it is unchanged or faster", wrong, is_goal=False)
    yield Figure("its change", span([each.share(case) for each in runs], "+.1%"))
    for load, busy in _LOADS.items():
        seconds = [each.seconds for each in runs[busy::2]]
        yield Figure(f"{load}: s", span(seconds, ".1f"), median(seconds) <= 20)


def _ratio(name: str, few: Run, many: Run, most: float) -> Figure:
    ratio, outcomes = many.seconds / few.seconds, {few.report["outcome"], many.report["outcome"]}
    measured = f"{ratio:.2f}: {many.seconds:.1f} s and {few.seconds:.1f} s, {', '.join(outcomes)}"
    return Figure(name, measured, ratio <= most and outcomes == {"regressed"})


def many_cases(repo: Path) -> Iterator[Figure]:
    def with_types(number: int) -> Path:
        types = "".join(f"\nclass Unit{n}(Unit):\n    factor = {n}\n" for n in range(number))
        slow = "lib/__init__.py", "        return", f"        {_work(40)}\n        return"
        files = {"lib/__init__.py": _MANY_TYPES + types}
        return torch_repo.make_tagged(repo.parent / f"types-{number}", files, {"slow": slow})

    def statements(number: int) -> Sequence[str]:
        return ["--setup", _SUBCLASS, *(f"--stmt=x + {n}" for n in range(number))]

    libraries = [with_types(20), with_types(200)]
    compared(repo, False, "base", "slow-hook-big", *statements(1), "--no-profile")
    for load, busy in _LOADS.items():
        few, many = (compared(each, busy, "base", "slow") for each in libraries)
        yield _ratio(f"200 subclasses over 20, {load}", few, many, 3)
        few, many = (compared(repo, busy, "base", "slow-hook-big", *statements(n)) for n in (5, 50))
        yield _ratio(f"50 statements over 5, {load}", few, many, 3)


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
