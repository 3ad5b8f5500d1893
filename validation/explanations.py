"""The parts of the validation on explaining a change, and on the time that it takes."""

from __future__ import annotations

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .figures import Figure, span, tally
from .releases import importable
from .torch_repo import Change, add_change
from .workspace import Workspace

_RELEASE = "a37eac1"
# Each has its file, its function, a case that calls it, and the work to plant.
_PLANTS = (
    ("_tensor.py", "Tensor.__rsub__", "rsub/tensor/cpu", "for _ in range(12): pass"),
    ("_tensor.py", "_convert", "add/subclass/cpu", "sorted((3, 1, 2))"),
    ("_tensor.py", "Tensor.split", "split/tensor/cpu", "sum(range(6))"),
    ("overrides.py", "_get_overloaded_args", "relu/subclass/cpu", "for _ in range(25): pass"),
    ("_ops.py", "OpOverloadPacket.__call__", "ops_packet/tensor/cpu", "max(1, 2)"),
    ("utils/_device.py", "DeviceContext.__torch_function__", "zeros/device_context/cpu", "oct(9)"),
    ("functional.py", "split", "split/subclass/cpu", "dict(a=1, b=2).copy(); set('abcdef')"),
    ("nn/modules/linear.py", "Linear.forward", "linear/tensor/cpu", "'-'.join(map(str, (1, 2)))"),
    ("overrides.py", "_pop_mode", "relu/function_mode/cpu", "for _ in range(20): pass"),
    ("autograd/__init__.py", "_make_grads", "backward/tensor/cpu", "sum(range(70))"),
)  # fmt: skip


def _user(repo: Path) -> Workspace:
    return Workspace(Path(tempfile.mkdtemp(dir=repo.parent)), repo, repo.parent / "cache")


def plants(repo: Path) -> Iterator[Figure]:
    """Every second plant is compared in reverse, which makes it a speedup."""
    frames, lines, shares, seconds = [], [], [], []
    for number, (file, function, case, work) in enumerate(_PLANTS):
        add_change(repo, tag := f"plant-{number}", Change(file, function, work))
        sides = ("base", tag)[:: -1 if number % 2 else 1]
        done = _user(repo).run(
            "dispatchbench", "compare", *sides, "-b", f"^{case}$", "--format=json"
        )
        report = json.loads(done.stdout)
        (result,) = report["cases"]
        first: dict[str, Any] = next(iter(result.get("frames", ())), {"name": "none", "lines": ()})
        frames.append(first["name"] == f"{function} (torch/{file})" and first["finding"])
        lines.append(frames[-1] and first["lines"][0]["text"] == work)
        shares.append(result["delta_ns"] / result["base_ns"])
        seconds.append(report["pairing"]["profiling_seconds"])
        found = f"{shares[-1]:+.1%}, frame {frames[-1]}, line {lines[-1]}, {seconds[-1]:.0f} s"
        if not frames[-1]:
            blamed = [each["name"] for each in result.get("frames", ()) if each["finding"]]
            found += f", first {first['name']}, findings {blamed}"
        yield Figure(f"{function} in {case}", found)
    yield Figure("the plants' sizes", span(list(map(abs, shares)), ".1%"))
    yield tally("the first frame is right", frames, least=9)
    yield tally("its first line is right", lines, least=8)
    yield Figure("explaining, s", span(seconds, ".0f"))


def speed(repo: Path) -> Iterator[Figure]:
    """Each version profiles one case, in the order A, B, B, A. Both report their own seconds."""
    release = importable(repo.parent / "release", _RELEASE)
    for head in ("slow-hook-big", "slow-hook"):
        seconds: dict[bool, list[float]] = {False: [], True: []}
        for now in (False, True, True, False):
            user = _user(repo)
            user.environ["DISPATCHBENCH_CACHE"] = str(repo.parent / f"cache-{now}")
            user.environ.update({} if now else {"PYTHONPATH": str(release)})
            flags = ("-b", "^add/subclass/cpu$", "--format=json")
            done = user.run(sys.executable, "-m", "dispatchbench", "compare", "base", head, *flags)
            seconds[now].append(json.loads(done.stdout)["pairing"]["profiling_seconds"])
        old, new = (" and ".join(f"{s:.1f}" for s in seconds[now]) for now in (False, True))
        ratio = sum(seconds[True]) / sum(seconds[False])
        yield Figure(f"{head}: {old} s before, {new} s now", f"{ratio:.2f}", ratio <= 0.5)
