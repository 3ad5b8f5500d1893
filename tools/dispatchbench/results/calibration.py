"""The machine's stored time for the reference work, which turns a ratio back into a time."""

from pathlib import Path

from ..errors import InputError
from ..process import Launcher, Worker, WorkerError
from ..storage import dump_json, load_json, write_text
from ..text import code

# About two seconds, so that the machine is likely to show its faster speed.
_SWEEPS = 2000


def load_or_measure(machine_dir: Path, launcher: Launcher) -> dict[str, float]:
    """It is kept with the machine's results: they are comparable for as long as it stays."""
    path = machine_dir / "reference.calibration"
    if not path.exists():
        with Worker(launcher) as worker:
            try:
                measured = worker.ask("calibrate", sweeps=_SWEEPS)
            except WorkerError as error:
                raise InputError(f"Cannot time the reference work: {code(error)}.") from error
        write_text(path, dump_json({"reference_ns": measured}))
    return load_json(
        path,
        "a calibration",
        lambda document: {name: float(ns) for name, ns in document["reference_ns"].items()},
    )
