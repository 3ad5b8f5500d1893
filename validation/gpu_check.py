"""Check that dispatchbench works on this machine's GPU, in under ten minutes.

    python -m validation.gpu_check [--device cpu]

It runs every CUDA case once. It then runs `asv continuous` and `compare` on identical code and on a
planted slowdown. It exits 1 if a step fails, and 2 if there is no GPU.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from . import torch_repo
from .figures import Figure, print_table
from .workspace import Workspace

_LIMIT_S = 590
_EVERY = ("--all",)
_HEADS = ("noop", "slow-hook")


class _Check:
    def __init__(self, folder: Path, device: str, limit_s: float) -> None:
        self.device, self._deadline = device, time.monotonic() + limit_s
        self.repo = folder / "pytorch"
        self._outside = Workspace(folder / "outside", None, folder / "cache")
        self._user = Workspace(folder / "user", self.repo, folder / "cache")
        # The plant adds about 150 ns. That is 1% of a call that launches a kernel, which is too
        # little for a verdict, so it must show in a call that launches none.
        self._cases = ("-b", f"^(add|dim)/(tensor|subclass)/{device}$")
        self._must_be_slower = f"dim/subclass/{device}"

    def _run(self, user: Workspace, *command: str) -> subprocess.CompletedProcess[str]:
        return user.run(*command, timeout=max(self._deadline - time.monotonic(), 0.001))

    def _json(self, user: Workspace, *arguments: str) -> tuple[int, Any]:
        done = self._run(user, "dispatchbench", *arguments, "--format=json")
        if not done.stdout:
            raise RuntimeError(done.stderr.strip().rpartition("\n")[2])
        return done.returncode, json.loads(done.stdout)

    def why_no_device(self) -> str | None:
        (case,) = self._json(self._outside, "list", "-b", f"^add/tensor/{self.device}$")[1]["cases"]
        reason: str | None = case["skip_reason"]
        return reason

    def every_case(self) -> tuple[str, bool]:
        status, run = self._json(self._outside, "run", *_EVERY, "--quick", "--device", self.device)
        for case in (case for case in run["cases"] if case["status"] == "failed"):
            print(f"{case['id']} failed: {case['reason']}", file=sys.stderr)
        counts = Counter(case["status"] for case in run["cases"])
        where = run["target"]["gpu"] if self.device == "cuda" else "the CPU"
        found = ", ".join(f"{counts[name]} {name}" for name in ("ok", "skipped", "failed"))
        return f"{found}, on {where} with torch {run['target']['torch']}", status == 0

    def continuous(self, head: str) -> tuple[str, bool]:
        done = self._run(self._user, "asv", "continuous", "base", head, *self._cases)
        return self._judge(head, done.returncode, self._json(self._user, "report", "base", head)[1])

    def compare(self, head: str) -> tuple[str, bool]:
        arguments = ("compare", "base", head, *self._cases, "--max-time=60")
        return self._judge(head, *self._json(self._user, *arguments))

    def _judge(self, head: str, status: int, report: Any) -> tuple[str, bool]:
        verdicts = {case["id"]: case["verdict"] for case in report["cases"]}
        planted = [case for case in verdicts if head != "noop" and "/subclass/" in case]
        quiet = ("unchanged", "inconclusive")
        right = all(v in quiet + ("slower",) * (case in planted) for case, v in verdicts.items())
        if planted:
            right &= verdicts[self._must_be_slower] == "slower"
        else:
            right &= "unchanged" in verdicts.values()
        changes = (
            f"{case['id']} {case['verdict']} "
            + (f"{case['delta_ns']:+.0f} ns" if case["base_ns"] else f"({case['reason']})")
            for case in report["cases"]
        )
        return "; ".join(changes), right and status == bool(planted)

    def steps(self) -> Iterator[Figure]:
        yield _step(f"every {self.device} case, once", self.every_case)
        torch_repo.make_base(self.repo)
        for head in _HEADS:
            torch_repo.add_change(self.repo, head, torch_repo.CHANGES[head])
            yield _step(f"asv continuous base {head}", partial(self.continuous, head))
            yield _step(f"compare base {head}", partial(self.compare, head))


def _step(name: str, run: Callable[[], tuple[str, bool]]) -> Figure:
    started = time.monotonic()
    try:
        found, passed = run()
    except subprocess.TimeoutExpired:
        found, passed = "the check ran out of time", False
    except RuntimeError as error:
        found, passed = str(error), False
    return Figure(f"{name}, in {time.monotonic() - started:.0f} s", found, passed)


def main(arguments: list[str] | None = None, limit_s: float = _LIMIT_S) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    device = parser.parse_args(arguments).device
    with tempfile.TemporaryDirectory(prefix="dispatchbench-gpu-check-") as folder:
        check = _Check(Path(folder), device, limit_s)
        if reason := check.why_no_device():
            print(f"There is no GPU to check: {reason}.", file=sys.stderr)
            return 2
        return print_table(check.steps())


if __name__ == "__main__":
    sys.exit(main())
