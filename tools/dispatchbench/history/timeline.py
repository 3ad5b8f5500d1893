"""Pooling records into series, with one value for each case at each commit."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..base.case_id import CaseId
from .records import Record, ResultsFile

Values = NDArray[np.float64]
"""One value for each commit, with NaN for a gap. A 2-D array has one row for each case."""


class Setting(NamedTuple):
    """Where a time was measured. Times from different settings are never compared."""

    machine: str
    python: str
    package: str
    device: str


@dataclass(frozen=True)
class Timeline:
    setting: Setting
    arch: str
    """The GPU's name, or the CPU's architecture."""
    points: dict[str, dict[int, list[float]]]
    """The records' times in ns, by case and commit index."""
    ns: dict[str, Values]
    records: dict[str, NDArray[np.int64]]
    noise: dict[str, float]
    """The median of each case's ``Record.noise``."""
    has_quick: bool
    outdated: set[str]
    """The cases that have records of an earlier version, which are left out."""


def pool(files: Iterable[ResultsFile], commits: Sequence[str]) -> list[Timeline]:
    """Return one timeline for each setting, starting with the most recently measured."""
    indexes = {commit: index for index, commit in enumerate(commits)}
    groups: dict[Setting, list[tuple[ResultsFile, int, list[Record]]]] = defaultdict(list)
    for file in sorted(files, key=lambda file: -file.measured_ms):
        if file.commit in indexes:
            by_device: dict[str, list[Record]] = defaultdict(list)
            for record in file.records:
                by_device[CaseId.parse(record.case).device].append(record)
            for device, records in by_device.items():
                setting = Setting(file.machine, file.python, file.package, device)
                groups[setting].append((file, indexes[file.commit], records))
    return [_timeline(setting, group, len(commits)) for setting, group in groups.items()]


def _timeline(
    setting: Setting, latest_first: list[tuple[ResultsFile, int, list[Record]]], length: int
) -> Timeline:
    every = (record for _, _, records in latest_first for record in records)
    versions = {r.case: r.version for r in sorted(every, key=attrgetter("measured_ms"))}
    calibration: dict[str, float] = {}
    outdated = set()
    # Times are keyed by case, commit index and (run, ns), so copies of a record count once.
    found: dict[str, dict[int, dict[tuple[str, float], float]]] = defaultdict(dict)
    quick_points = set()
    noises: dict[str, list[float]] = defaultdict(list)
    for file, index, records in sorted(latest_first, key=lambda each: each[0].quick):
        for case, run, ns, version, _, reference, reference_ns, noise in records:
            if versions[case] != version:
                outdated.add(case)
                continue
            if file.quick and index not in found[case]:
                quick_points.add((case, index))
            if file.quick and (case, index) not in quick_points:
                continue
            # Each results folder has its own calibration, so times are converted to the latest.
            scale = 1.0
            if reference and reference_ns:
                scale = calibration.setdefault(reference, reference_ns) / reference_ns
            found[case].setdefault(index, {})[run, round(ns, 3)] = ns * scale
            noises[case].append(noise)

    points = {}
    values: dict[str, Values] = {}
    counts: dict[str, NDArray[np.int64]] = {}
    for case in sorted(found):
        points[case] = {index: list(runs.values()) for index, runs in found.pop(case).items()}
        values[case], counts[case] = np.full(length, np.nan), np.zeros(length, np.int64)
        counts[case][list(points[case])] = list(map(len, points[case].values()))
        values[case][list(points[case])] = list(map(median, points[case].values()))
    latest = latest_first[0][0]
    arch = (setting.device != "cpu" and latest.gpu) or latest.arch
    typical = {case: median(each) for case, each in noises.items()}
    return Timeline(setting, arch, points, values, counts, typical, bool(quick_points), outdated)
