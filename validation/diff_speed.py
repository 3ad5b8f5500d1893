"""Time `dispatchbench diff` beside `difffolded.pl | flamegraph.pl`.

    python -m validation.diff_speed FLAMEGRAPH_DIR PROFILE

FLAMEGRAPH_DIR is a checkout of Brendan Gregg's FlameGraph, and PROFILE is a real file from
`py-spy record -f raw`. It takes about 4 minutes and 1 GB of temporary files, and exits 1 if a goal
is missed.
"""

from __future__ import annotations

import argparse
import gzip
import itertools
import json
import os
import random
import shlex
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from .figures import Figure, print_table, span

_DIFF = shlex.join([os.path.join(sysconfig.get_path("scripts"), "dispatchbench"), "diff"])
_OURS = f"{_DIFF} base head --svg ours.svg"


@dataclass(frozen=True)
class Shape:
    stacks: int
    line_bytes: int
    functions: int = 3000
    callees: int = 8
    arguments: int = 0
    """The most template arguments in a C++ name. With none, every name is Python's."""


_SHAPES = {
    "deep": Shape(8000, 8750),
    "wide": Shape(300_000, 230, functions=30_000, callees=200),
    "long native names": Shape(12_000, 5800, arguments=60),
}
_REAL_STACKS = 60_000


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    """Of the largest process, and not of a pipeline's together."""


def write_pair(folder: Path, shape: Shape) -> None:
    """Walks over one call graph of Python and C++ names. The sides share 9 stacks in 10."""
    rng, stacks = random.Random(0), shape.stacks
    names = [
        f"at::op_{n}<{'c10::ArrayRef<long>, ' * rng.randint(1, shape.arguments)}int> (libtorch.so)"
        if shape.arguments and n % 3
        else f"Module{n % 50}.f_{n} (pkg_{n % 20}/mod_{n % 200}.py:{n % 900})"
        for n in range(shape.functions)
    ]
    callees = [rng.sample(range(shape.functions), shape.callees) for _ in names]
    walks: list[list[int]] = [[1]]
    seen: set[int] = set()
    with (folder / "base").open("w") as base, (folder / "head").open("w") as head:
        while len(seen) < stacks * 1.1:
            earlier = rng.choice(walks)
            walk = earlier[: rng.randint(1, len(earlier))]
            length = sum(len(names[n]) + 1 for n in walk)
            while length < shape.line_bytes - 20:
                walk.append(rng.choice(callees[walk[-1]]))
                length += len(names[walk[-1]]) + 1
            if (key := hash(tuple(walk))) in seen:
                continue
            seen.add(key)
            walks.append(walk)
            line = ";".join(names[n] for n in walk)
            for file in {0: [base], 1: [head]}.get(len(seen) % 11, [base, head]):
                file.write(f"{line} {int(rng.paretovariate(1.5))}\n")


def write_varied(folder: Path, profile: Path) -> None:
    """Vary a real profile's stacks, by joining the start of one to the end of another."""
    rng = random.Random(0)
    lines = profile.read_text(encoding="utf-8").splitlines()
    stacks, seen = [line.rpartition(" ")[0].split(";") for line in lines], set[int]()
    with (folder / "base").open("w") as base, (folder / "head").open("w") as head:
        while len(seen) < _REAL_STACKS * 1.1:
            first, second = rng.sample(stacks, 2)
            line = ";".join(
                first[: rng.randint(1, len(first))] + second[rng.randrange(len(second)) :]
            )
            if hash(line) not in seen:
                seen.add(hash(line))
                for file in {0: [base], 1: [head]}.get(len(seen) % 11, [base, head]):
                    file.write(f"{line} {int(rng.paretovariate(1.5))}\n")


def write_trace(folder: Path, megabytes: int) -> None:
    """A trace in the form of torch.profiler's: Python calls, each with an operator inside."""
    with (folder / "trace").open("w") as file:
        file.write('{"schemaVersion": 1, "traceEvents": [\n')
        for step in itertools.count():
            for depth in range(8):
                name = f"torch/nn/module_{step % 40}.py({depth}): f_{step % 7}_{depth}"
                event = {
                    "ph": "X",
                    "cat": "python_function",
                    "name": name if depth < 7 else "aten::add",
                }
                times = {"ts": 5e12 + 20.001 * step + depth, "dur": 18.5 - 2 * depth}
                arguments = {
                    "Python parent id": step,
                    "Python id": 8 * step + depth,
                    "Ev Idx": step,
                }
                file.write(
                    json.dumps({**event, "pid": 7, "tid": 7, **times, "args": arguments}) + ",\n"
                )
            if step % 100 == 0 and file.tell() > megabytes * 1e6:
                break
        file.write('{"ph": "M"}]}')


def _cost(command: str, folder: Path, status: int = 0) -> Cost:
    start = time.monotonic()
    shell = ["bash", "-o", "pipefail", "-c", command]
    with subprocess.Popen(shell, cwd=folder, stdout=subprocess.DEVNULL) as process:
        _, ended, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(ended) != status:
        sys.exit(f"`{command}` did not end with status {status}.")
    kilobytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
    return Cost(time.monotonic() - start, kilobytes / 1000)


def _written(folder: Path, write: Callable[[Path, Any], None], argument: object) -> Path:
    folder.mkdir()
    # A child's peak memory starts from ours, which must so stay small.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(write, folder, argument).result()
    return folder


def _beside_perl(name: str, perl: str, folder: Path) -> Iterator[Figure]:
    # In turns, since the machine's speed drifts.
    rounds = [(_cost(perl, folder), _cost(_OURS, folder)) for _ in range(3)]
    yield Figure(f"{name}: MB a side", f"{(folder / 'base').stat().st_size / 1e6:.0f}")
    for who, costs in zip(("Perl", "diff"), zip(*rounds, strict=True), strict=True):
        seconds, megabytes = [c.seconds for c in costs], max(c.megabytes for c in costs)
        yield Figure(f"{name}: {who}", f"{span(seconds, '.1f')} s, {megabytes:.0f} MB")
    times = [ours.seconds / theirs.seconds for theirs, ours in rounds]
    memory = max(ours.megabytes / theirs.megabytes for theirs, ours in rounds)
    yield Figure(f"{name}: time over Perl's", span(times, ".2f"), median(times) <= 0.4)
    yield Figure(f"{name}: memory over Perl's", f"{memory:.2f}", memory < 1)


def _traces(scratch: Path) -> Iterator[Figure]:
    """The other side is tiny, since two files are read at once at one size and not at the other."""
    tiny, small, large = (_written(scratch / f"trace-{mb}", write_trace, mb) for mb in (0, 30, 300))
    command = f"{_DIFF} {shlex.quote(str(tiny / 'trace'))} trace"
    rounds = [(_cost(command, small), _cost(command, large)) for _ in range(3)]
    for size, costs in zip((30, 300), zip(*rounds, strict=True), strict=True):
        seconds, megabytes = [c.seconds for c in costs], max(c.megabytes for c in costs)
        measured = f"{span(seconds, '.1f')} s, {megabytes:.0f} MB"
        yield Figure(f"a trace of {size} MB", measured, megabytes < 1000)
    ratios = [second.seconds / first.seconds for first, second in rounds]
    yield Figure("time for ten times the size", span(ratios, ".1f"), median(ratios) <= 12)


def figures(scripts: Path, profile: Path, scratch: Path) -> Iterator[Figure]:
    difffolded, flamegraph = (
        shlex.join(["perl", str(scripts / name)]) for name in ("difffolded.pl", "flamegraph.pl")
    )
    perl = f"{difffolded} base head | {flamegraph} > theirs.svg"
    usual = _written(scratch / "real", write_varied, profile)
    yield from _beside_perl("real", perl, usual)
    for name, shape in _SHAPES.items():
        yield from _beside_perl(name, perl, _written(scratch / name, write_pair, shape))
    yield from _traces(scratch)

    _cost(f"{_DIFF} base head --folded both && {flamegraph} both > theirs.svg", usual)
    drawn = (usual / "theirs.svg").read_text().count("<rect")
    yield Figure("boxes that flamegraph.pl draws from --folded", f"{drawn:,}", drawn > 100)

    small = _written(scratch / "small", write_pair, Shape(20, 1750))
    seconds = [_cost(_OURS, small).seconds for _ in range(11)]
    yield Figure("20 stacks: median s", f"{median(seconds):.2f}", median(seconds) <= 0.3)
    (small / "base").write_bytes(gzip.compress((b"x" * 1021 + b" 1\n") * 1024) * 10_000)
    refusal = _cost(f"{_OURS} 2>&1", small, status=2)
    yield Figure(
        "refusing a 10 GB gzip bomb", f"{refusal.seconds:.1f} s, {refusal.megabytes:.0f} MB"
    )


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scripts", type=Path, metavar="FLAMEGRAPH_DIR")
    parser.add_argument("profile", type=Path, metavar="PROFILE")
    args = parser.parse_args()
    scripts = args.scripts.resolve()
    if not (scripts / "difffolded.pl").is_file():
        parser.error(f"{scripts} has no difffolded.pl")
    with tempfile.TemporaryDirectory(prefix="dispatchbench-validation-") as folder:
        return print_table(figures(scripts, args.profile, Path(folder)))


if __name__ == "__main__":
    sys.exit(main())
