"""The stored times of the reference workloads, which convert a ratio back into a time."""

import hashlib
import platform
from dataclasses import asdict, dataclass
from pathlib import Path

from ...base.errors import DamagedFileError, InputError
from ...base.json_files import Positive, dump_json, field_of, load_json
from ...base.storage import cache_dir, write_text
from ...base.text import code
from ...measured import requests
from ...workers.launcher import Launcher
from ...workers.worker import Worker, WorkerError

# These take about two seconds, which is likely to include a moment at the machine's full speed.
_SWEEPS = 2000


@dataclass
class _ReferenceTimes:
    narrow: Positive
    medium: Positive
    wide: Positive


def load_or_measure(machine_dir: Path | None, launcher: Launcher) -> dict[str, float]:
    """Return the calibration that is stored with a machine's results and keeps them comparable.

    A new results folder copies the cached calibration that `compare` uses, so their times agree.
    """
    path = (machine_dir or _cached_dir(launcher)) / "reference.calibration"
    try:
        if path.exists():
            return _load(path)
    except DamagedFileError:
        # Only the cache's copy can be replaced. Stored results depend on theirs.
        if machine_dir:
            raise
    measured = load_or_measure(None, launcher) if machine_dir else _measure(launcher)
    write_text(path, dump_json({"reference_ns": measured}))
    return _load(path)


def _load(path: Path) -> dict[str, float]:
    times = load_json(path, "a calibration", lambda d: field_of(d, "reference_ns", _ReferenceTimes))
    return asdict(times)


def _cached_dir(launcher: Launcher) -> Path:
    """Key the cache by machine and Python, since machines can share a home and Pythons differ."""
    key = hashlib.sha256(ascii([platform.node(), launcher.python.resolve()]).encode())
    return cache_dir() / "calibrations" / key.hexdigest()[:12]


def _measure(launcher: Launcher) -> dict[str, float]:
    with Worker(launcher) as worker:
        try:
            return worker.ask(requests.calibrate(_SWEEPS))
        except WorkerError as error:
            raise InputError(f"Cannot time the reference workloads: {code(error)}.") from error
