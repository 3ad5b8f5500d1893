"""Measure dispatchbench on planted changes and real commits: the figures of docs/validation.md.

    python -m validation.acceptance [PART ...]

Give it the machine to itself. It exits with 1 if a goal is missed.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from . import other_tools, plants, real_commits, scaling, simulation, torch_repo
from .figures import Figure, print_table

_PARTS: dict[str, Callable[[Path], Iterator[Figure]]] = {
    "detection": plants.detection,
    "false-findings": plants.false_findings,
    "real-commits": real_commits.real_commits,
    "other-tools": other_tools.beside_other_tools,
    "many-cases": scaling.many_cases,
    "series": scaling.series,
    "simulation": simulation.risks,
}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(_PARTS)}")
    parts = parser.parse_args().parts or list(_PARTS)
    if unknown := set(parts) - set(_PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory(prefix="dispatchbench-validation-") as folder:
        repo = Path(folder, "pytorch")
        torch_repo.make(repo)
        return print_table(figure for part in parts for figure in _PARTS[part](repo))


if __name__ == "__main__":
    sys.exit(main())
