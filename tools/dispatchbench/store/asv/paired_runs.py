"""Storing the verdicts of each `asv continuous` beside asv's results, under the run's id.

asv stores each side's times separately, which is not enough to recompute paired verdicts.
"""

import time
import uuid
from pathlib import Path

from ...base.json_files import dump_json
from ...base.storage import write_text
from ...comparison.model import Comparison
from .. import comparison_json

# asv ignores any file whose name does not end in `.json`.
SUFFIX = ".comparison"


def new_run_id() -> str:
    """Return a unique id that sorts after the ids of earlier runs."""
    return f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{uuid.uuid4().hex[:6]}"


def file_of(machine_dir: Path, run_id: str) -> Path:
    return machine_dir / f"{run_id}{SUFFIX}"


def save(file: Path, comparison: Comparison) -> None:
    write_text(file, dump_json(comparison_json.to_json(comparison), indent=None))


def load(file: Path) -> Comparison | None:
    """Load a run's comparison. Return None if the run was not timed in process pairs."""
    return comparison_json.load(file, "the verdicts of a run") if file.exists() else None
