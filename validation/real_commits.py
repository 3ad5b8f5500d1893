"""Commits of public libraries, each compared with no flag and checked against `timeit`.

``VALIDATION_CLONES`` names a folder with a clone of each repository, and the environment needs
their dependencies. A model chose the commits by message and size, and wrote the statements.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from .figures import Figure, span
from .runs import compared
from .torch_repo import git


class Commit(NamedTuple):
    repository: str
    id: str
    setup: str
    statement: str


_ODE = "from torchdiffeq import odeint; y, t = torch.ones(2), torch.tensor([0.0, 0.5])"
_SPARSE_PROCESS = """\
from gpytorch import distributions, kernels, likelihoods, models
class Model(models.ExactGP):
    def forward(self, x):
        return distributions.MultivariateNormal(torch.zeros(len(x)), self.kernel(x))
x, noise = torch.rand(100, 1), likelihoods.GaussianLikelihood()
model = Model(x, x[:, 0].sin(), noise)
model.kernel = kernels.InducingPointKernel(kernels.RBFKernel(), x[::20].clone(), noise)
model.eval(); new = torch.rand(50, 1)"""
_CACHED = """\
from gpytorch.utils.memoize import cached
class Holder:
    @cached
    def value(self): return 1
holder = Holder()"""
_QUANTIZERS = "import vector_quantize_pytorch as vq; x = torch.randn(2, 64, 8)"
COMMITS = (
    Commit("roma", "4faa9af", "import roma; q = roma.random_unitquat(10)",
           "roma.unitquat_to_rotvec(q)"),
    Commit("roma", "617b459", "import roma; m = torch.randn(10, 3, 3)",
           "roma.special_procrustes(m)"),
    Commit("gpytorch", "fba02620", _CACHED, "holder.value()"),
    Commit("gpytorch", "607415e1", _SPARSE_PROCESS, "model(new)"),
    Commit("torchdiffeq", "7265eb7", _ODE, "odeint(lambda t, y: -y, y, t)"),
    Commit("torchdiffeq", "97e93de", _ODE, "odeint(lambda t, y: -y, y, t)"),
    Commit("vector-quantize-pytorch", "82174ed",
           f"{_QUANTIZERS}; layer, mask = vq.VectorQuantize(8, 64), x[..., 0] > -1",
           "layer(x, mask=mask)"),
    Commit("vector-quantize-pytorch", "976c3f2", f"{_QUANTIZERS}; layer = vq.BinaryMapper(8)",
           "layer(x)"),
    Commit("vector-quantize-pytorch", "8f5b428",
           f"{_QUANTIZERS}; layer = vq.SimVQ(8, 1024); indices = layer(x)[1]",
           "layer.indices_to_codes(indices)"),
)  # fmt: skip
# Prints a time per call for each line that it reads, so that the two sides can take turns.
_TIMEIT = """\
import gc, os, sys, timeit, torch
os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
torch.set_num_threads(1); torch.manual_seed(0)
exec(sys.argv[1])
timer = timeit.Timer(sys.argv[2], "gc.enable()", globals=globals())
calls = max(1, round(0.005 / min(timer.repeat(5, 1))))
for _ in sys.stdin:
    print(timer.timeit(calls) / calls, flush=True)
"""
_TURNS = 200


def _by_timeit(clone: Path, commit: Commit) -> float:
    """Return the relative change, from one pair of processes that take turns on one core."""
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    command = [sys.executable, "-W", "ignore", "-c", _TIMEIT, commit.setup, commit.statement]
    with ExitStack() as stack:
        sides = []
        for ref in (f"{commit.id}^", commit.id):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            git(clone, "archive", "-o", str(folder / "files.tar"), ref, "*.py")
            with tarfile.open(folder / "files.tar") as archive:
                archive.extractall(folder, filter="data")
            sides.append(stack.enter_context(subprocess.Popen(command, cwd=folder, **pipes)))

        def seconds(process: Any) -> float:
            process.stdin.write(b"\n")
            return float(process.stdout.readline())

        return statistics.median(seconds(sides[1]) / seconds(sides[0]) for _ in range(_TURNS)) - 1


def real_commits(repo: Path) -> Iterator[Figure]:
    if not (clones := os.environ.get("VALIDATION_CLONES")):
        names = ", ".join(sorted({commit.repository for commit in COMMITS}))
        yield Figure("real commits", f"not measured: VALIDATION_CLONES must hold {names}", False)
        return
    for commit in COMMITS:
        clone = Path(clones, commit.repository)
        run = compared(clone, False, commit.id, beside=repo.parent)
        theirs, moved = _by_timeit(clone, commit), list(run.shares("slower", "faster").values())
        why = "".join(f", {each['code']}" for each in run.report["outcome_reasons"])
        ours = f"{run.outcome}{why}, {span(moved, '+.1%') if moved else 'no case moved'}"
        # The widest default margin of a call that takes under 100 ms is 5%.
        is_wrong = run.outcome == "clear" and theirs > 0.05
        measured = f"{ours}, in {run.seconds:.0f} s; {theirs:+.1%} by timeit"
        yield Figure(f"{commit.repository} {commit.id}", measured, not is_wrong)
