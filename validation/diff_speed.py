"""Time `dispatchbench diff` beside `difffolded.pl | flamegraph.pl`.

    python -m validation.diff_speed FLAMEGRAPH_DIR

FLAMEGRAPH_DIR is a checkout of Brendan Gregg's FlameGraph. It takes about 3 minutes and 1.5 GB of
temporary files, and exits 1 if a goal is missed.
"""

from __future__ import annotations

import argparse
import gzip
import os
import random
import shlex
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from .figures import Figure, print_table, span

_STACKS, _LINE_BYTES = 40_000, 1750
_FUNCTIONS, _CALLEES = 3000, 8
_DIFF = shlex.join([os.path.join(sysconfig.get_path("scripts"), "dispatchbench"), "diff"])
_OURS = f"{_DIFF} base head --svg ours.svg"


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    """Of the largest process, and not of a pipeline's together."""


def write_pair(folder: Path, stacks: int) -> None:
    """Walks over one call graph of Python and C++ names. The sides share 9 stacks in 10."""
    rng = random.Random(0)
    names = [
        f"at::native::op_{n}<{'c10::ArrayRef<long>, ' * rng.randint(1, 9)}int> (libtorch_cpu.so)"
        if n % 3 == 0
        else f"Module{n % 50}.function_{n} (torch/package_{n % 20}/module_{n % 200}.py:{n % 900})"
        for n in range(_FUNCTIONS)
    ]
    callees = [rng.sample(range(_FUNCTIONS), _CALLEES) for _ in names]
    walks: list[list[int]] = [[1]]
    seen: set[int] = set()
    with (folder / "base").open("w") as base, (folder / "head").open("w") as head:
        while len(seen) < stacks * 1.1:
            earlier = rng.choice(walks)
            walk = earlier[: rng.randint(1, len(earlier))]
            length = sum(len(names[n]) + 1 for n in walk)
            while length < _LINE_BYTES - 45:
                walk.append(rng.choice(callees[walk[-1]]))
                length += len(names[walk[-1]]) + 1
            if (key := hash(tuple(walk))) in seen:
                continue
            seen.add(key)
            walks.append(walk)
            line = ";".join(names[n] for n in walk)
            for file in {0: [base], 1: [head]}.get(len(seen) % 11, [base, head]):
                file.write(f"{line} {int(rng.paretovariate(1.5))}\n")


def _cost(command: str, folder: Path, status: int = 0) -> Cost:
    start = time.monotonic()
    shell = ["bash", "-o", "pipefail", "-c", command]
    with subprocess.Popen(shell, cwd=folder, stdout=subprocess.DEVNULL) as process:
        _, ended, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(ended) != status:
        sys.exit(f"`{command}` did not end with status {status}.")
    kilobytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
    return Cost(time.monotonic() - start, kilobytes / 1000)


def _pair_in(folder: Path, stacks: int) -> Path:
    folder.mkdir()
    # A child's peak memory starts from ours, which must so stay small.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(write_pair, folder, stacks).result()
    return folder


def figures(scripts: Path, scratch: Path) -> Iterator[Figure]:
    difffolded, flamegraph = (
        shlex.join(["perl", str(scripts / name)]) for name in ("difffolded.pl", "flamegraph.pl")
    )
    usual, large = (_pair_in(scratch / str(n), n * _STACKS) for n in (1, 10))
    sizes = [(folder / "base").stat().st_size / 1e6 for folder in (usual, large)]
    yield Figure("each file, MB", " and ".join(f"{size:.0f}" for size in sizes))

    # In turns, since the machine's speed drifts.
    commands = [(f"{difffolded} base head | {flamegraph} > theirs.svg", usual), (_OURS, usual)]
    rounds = [[_cost(*each) for each in [*commands, (_OURS, large)]] for _ in range(3)]
    for number, name in enumerate(("the Perl scripts", "diff", "diff at ten times the size")):
        yield Figure(f"{name}: s", span([costs[number].seconds for costs in rounds], ".1f"))
        yield Figure(f"{name}: MB", f"{max(costs[number].megabytes for costs in rounds):.0f}")
    for name, (over, under), most_time, most_memory in (
        ("diff over the Perl scripts", (1, 0), 0.5, 1),
        ("ten times the size over the usual", (2, 1), 10, 10),
    ):
        times = [costs[over].seconds / costs[under].seconds for costs in rounds]
        memory = max(costs[over].megabytes / costs[under].megabytes for costs in rounds)
        yield Figure(f"{name}: time", span(times, ".2f"), median(times) <= most_time)
        yield Figure(f"{name}: memory", f"{memory:.2f}", memory < most_memory)

    _cost(f"{_DIFF} base head --folded both && {flamegraph} both > theirs.svg", usual)
    drawn = (usual / "theirs.svg").read_text().count("<rect")
    yield Figure("boxes that flamegraph.pl draws from --folded", f"{drawn:,}", drawn > 100)

    small = _pair_in(scratch / "small", 20)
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
    scripts = parser.parse_args().scripts.resolve()
    if not (scripts / "difffolded.pl").is_file():
        parser.error(f"{scripts} has no difffolded.pl")
    with tempfile.TemporaryDirectory(prefix="dispatchbench-validation-") as folder:
        return print_table(figures(scripts, Path(folder)))


if __name__ == "__main__":
    sys.exit(main())
