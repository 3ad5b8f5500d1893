"""Running each of asv's rounds in a new process, and noting the details that asv does not store."""

import json
import os
import re
import sys
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from asv import util
from asv.console import log
from asv.results import get_filename
from asv.runner import run_benchmarks as run_with_asv

from ..base.case_id import benchmark_of, cases_of
from ..base.text import count, printable
from ..instruments.timing import calibration
from ..store.asv.notes import CaseNote, Notes, RoundNote
from ..targets.provenance import Provenance
from ..workers.launcher import Launcher
from ..workers.worker import describe_exit
from .environment import side_in
from .invocation import current

_REPORT_LINE = re.compile(r"^dispatchbench: (\{.*\})$", re.MULTILINE)
_SIZE_LINE = re.compile(r"^For parameters: (\d+)$", re.MULTILINE)

# Benchmarks to omit from later rounds, by results file. A failure is final, and a skip would recur.
_ended: dict[Path, set[str]] = defaultdict(set)
_notes: dict[Path, Notes] = {}


def run_benchmarks(benchmarks: Any, env: Any, results: Any, **options: Any) -> Any:
    """Replace asv's function, which takes all of a commit's rounds from one import.

    A process's memory layout biases its times, so each round gets a new process.
    """
    invocation = current()
    # asv stores nothing for `-E existing` unless it is given a commit.
    side = side_in(env) if results.commit_hash else None
    reference_ns = calibration.load_or_measure(
        invocation.results_dir / results.params["machine"],
        side.launcher if side else Launcher(Path(sys.executable)),
    )
    os.environ["DISPATCHBENCH_CALIBRATION"] = json.dumps(reference_ns)
    if side is None:
        return run_with_asv(benchmarks, env, results=results, **options)

    file = _results_file(results)
    notes = notes_for(results, side.provenance)

    given_rounds = options.pop("run_rounds", None)
    attributes = options.get("extra_params") or {}
    total = attributes.get("rounds") or max(b.get("rounds", 1) for b in benchmarks.values())
    run_id = invocation.run_id if given_rounds else uuid.uuid4().hex[:12]
    options["record_samples"] = True
    # asv counts its rounds down.
    for number in given_rounds or range(1 if invocation.quick else int(total), 0, -1):
        remaining = benchmarks.filter_out(_ended[file])
        for _ in range(len(benchmarks) - len(remaining)):
            log.step()
        if remaining:
            results.stderr.clear()
            run_with_asv(remaining, env, results=results, run_rounds=[number], **options)
            _note_round(notes, results, remaining, run_id)
        options["append_samples"] = True
    return results


def new_notes(provenance: Provenance) -> Notes:
    invocation = current()
    return Notes(provenance, invocation.quick, invocation.flags, {}, invocation.choice.settings)


def notes_for(results: Any, provenance: Provenance) -> Notes:
    """Return the notes that will be saved together with these results."""
    file = _results_file(results)
    if file not in _notes:
        earlier = Notes.load(file)
        _notes[file] = replace(new_notes(provenance), cases=earlier.cases if earlier else {})
    return _notes[file]


def add_note(notes: Notes, results: Any, case_id: str, note: CaseNote) -> None:
    """Record the note of a case that has just been added to the results."""
    params = results.get_result_params(name := benchmark_of(case_id))
    samples = results.get_result_samples(name, params)[cases_of(name, params).index(case_id)]
    note = replace(note, version=results.benchmark_version[name])
    earlier = notes.cases.get(case_id, CaseNote())
    notes.cases[case_id] = earlier.followed_by(note, len(samples or ()))


def save_notes(results: Any) -> None:
    """Save the notes. Call this whenever asv saves the results, so that the two always agree."""
    file = _results_file(results)
    if file in _notes:
        _notes[file].save(file)


def _results_file(results: Any) -> Path:
    name: str = get_filename(results.params["machine"], results.commit_hash, results.env_name)
    return current().results_dir / name


def _note_round(notes: Notes, results: Any, benchmarks: Any, run_id: str) -> None:
    skips: Counter[str] = Counter()
    ran = (each for name, each in benchmarks.items() if name in results.stderr)
    for case_id, output, status in (run for each in ran for run in _runs(results, each)):
        note = _outcome(output, status, run_id)
        add_note(notes, results, case_id, note)
        if not note.rounds:
            _ended[_results_file(results)].add(benchmark_of(case_id))
        if note.failed:
            log.error(f"{case_id} failed: {printable(note.failed)}")
        if note.skipped:
            skips[note.skipped] += 1
    for reason, number in skips.items():
        log.info(f"Skipped {count(number, 'case')}: {reason}")


def _runs(results: Any, benchmark: Any) -> Iterator[tuple[str, str, int]]:
    """Yield each case of a benchmark, with its output and its exit status."""
    name, params = benchmark["name"], benchmark["params"]
    cases, output, status = cases_of(name, params), results.stderr[name], results.errcode[name]
    if not (cases and params):
        yield from ((case, output, status) for case in cases)
        return
    # asv joins the outputs of all the sizes, and keeps only the last status that is not zero.
    parts = _SIZE_LINE.split(output)[1:]
    outputs, values = (
        dict(zip(parts[::2], parts[1::2], strict=True)),
        results.get_result_value(name, params),
    )
    for case, size, value in zip(cases, params[0], values, strict=True):
        yield case, outputs.get(size, ""), status if value is None else 0


def _outcome(output: str, status: int, run_id: str) -> CaseNote:
    lines = _REPORT_LINE.findall(output)
    report = json.loads(lines[-1]) if lines else {}
    if status == util.TIMEOUT_RETCODE:
        return CaseNote(failed="it timed out")
    if status != 0 or not report:
        cause = ": ".join([describe_exit(status), *output.strip().splitlines()[-1:]])
        return CaseNote(failed=report.get("failed") or cause)
    if "skipped" in report:
        return CaseNote(skipped=report["skipped"])
    reference = report.pop("reference")
    return CaseNote(rounds=(RoundNote(run_id, **report),), reference=reference)
