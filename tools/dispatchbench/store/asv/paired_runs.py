"""Storing the verdicts of each `asv continuous` beside asv's results, under the run's id.

asv stores each side's times separately, which is not enough to recompute paired verdicts.
"""

import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from ...base.json_files import dump_json, load_json
from ...base.storage import write_text

# asv ignores any file whose name does not end in `.json`.
SUFFIX = ".comparison"

T = TypeVar("T")


def new_run_id() -> str:
    """Return a unique id that sorts after the ids of earlier runs."""
    return f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{uuid.uuid4().hex[:6]}"


def save(machine_dir: Path, run_id: str, comparison: dict[str, Any]) -> Path:
    path = machine_dir / f"{run_id}{SUFFIX}"
    write_text(path, dump_json(comparison, indent=None))
    return path


def load(machine_dir: Path, run_id: str, build: Callable[[dict[str, Any]], T]) -> T | None:
    """Load a run's comparison. Return None if the run was not timed in process pairs."""
    path = machine_dir / f"{run_id}{SUFFIX}"
    return load_json(path, "the verdicts of a run", build) if path.exists() else None
