"""The time per call of a recorded profile. It lies beside the file, which stays plain py-spy."""

from __future__ import annotations

import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..storage import dump_json, load_json, write_text
from ..targets.provenance import Provenance


@dataclass(frozen=True)
class Timing:
    case: str
    raw_ns: float
    ratio: float
    reference: str
    provenance: Provenance


def save(profile_file: Path, folded_text: str, timing: Timing) -> None:
    write_text(profile_file, folded_text)
    if profile_file.is_file():
        write_text(
            _beside(profile_file), dump_json({"sha256": _hash(profile_file), **asdict(timing)})
        )


def load(profile_file: Path) -> Timing | None:
    """None unless ``record`` wrote the file and nothing has changed it since."""

    def build(document: dict[str, Any]) -> Timing | None:
        if document["sha256"] != _hash(profile_file):
            return None
        return Timing(
            document["case"],
            float(document["raw_ns"]),
            float(document["ratio"]),
            document["reference"],
            Provenance.from_json(document["provenance"]),
        )

    path = _beside(profile_file)
    return load_json(path, "a profile's timing", build) if path.exists() else None


def on_one_scale(base: Timing, head: Timing) -> tuple[float, float] | None:
    """Both times at the speed that the machine had for the base. None if that cannot be known."""
    same_python = base.provenance.python_build == head.provenance.python_build
    if not same_python or base.reference != head.reference:
        return None
    return base.raw_ns, base.raw_ns * head.ratio / base.ratio


def _beside(profile_file: Path) -> Path:
    real = profile_file.resolve()
    return real.with_name(real.name + ".timing")


def _hash(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()
