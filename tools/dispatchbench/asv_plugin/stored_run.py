"""Storing one `asv continuous` as asv's results for both sides, with its verdicts beside them."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from asv.benchmarks import Benchmarks
from asv.results import Results

from ..base.case_id import benchmark_of, case_of
from ..base.signals import uninterrupted
from ..comparison.model import Comparison
from ..store.asv import paired_runs, writing
from ..store.asv.comparisons import repeat_commands
from ..targets.resolve import Target
from ..verdicts.model import CaseChange
from . import rounds
from .invocation import Invocation
from .own_benchmarks import paired_cases, store


def load_results(conf: Any, repo: Any, machine: Any, env: Any, target: Target) -> Any:
    """Load asv's stored results for one side, so that new ones can be added."""
    params = {**vars(machine), "python": env.python, **env.requirements}
    date = repo.get_date(target.id)
    results = Results(params, env.requirements, target.id, date, env.python, env.name, env.env_vars)
    results.load_data(conf.results_dir)
    return results


class StoredRun:
    def __init__(
        self,
        invocation: Invocation,
        conf: Any,
        args: Namespace,
        machine: str,
        results: Sequence[Any],
        benchmarks: Any,
    ) -> None:
        """``results`` are asv's, for the base and the head."""
        self._invocation, self._args, self._machine = invocation, args, machine
        self._results, self._benchmarks = results, benchmarks
        self._conf = conf
        self._id = paired_runs.new_run_id()
        self.file = paired_runs.file_of(invocation.results_dir / machine, self._id)

    def save(self, comparison: Comparison) -> Comparison:
        """Store the rounds only the first time. Later calls change only the verdicts' file."""
        config = self._args.config and Path(self._args.config)
        ids, notes = [case.id for case in comparison.cases], rounds.new_notes(comparison.head)
        commands = repeat_commands(comparison.base, comparison.head, notes, ids, None, config)
        comparison = replace(comparison, machine=self._machine, commands=commands)
        with uninterrupted():
            is_first = not self.file.exists()
            # The verdicts come first, so that no stored round ever lacks its verdict.
            paired_runs.save(self.file, comparison)
            if is_first:
                self._add_benchmarks(comparison)
                self._save_rounds(comparison)
        return comparison

    def paired(self, comparison: Comparison) -> dict[str, list[CaseChange]]:
        """Return the user's own benchmarks that the comparison has whole, with their cases."""
        cases = {case.id: case for case in comparison.cases if case.verdict != "skipped"}
        ids = {name: paired_cases(name, each["params"]) for name, each in self._benchmarks.items()}
        whole = {name: own for name, own in ids.items() if own and cases.keys() >= set(own)}
        return {name: [cases[case] for case in own] for name, own in whole.items()}

    def _add_benchmarks(self, comparison: Comparison) -> None:
        """Add the benchmarks of the cases that the diff chose, for asv to store and show."""
        assert self._invocation.discovered is not None
        known, added = self._invocation.discovered[0], {*map(benchmark_of, comparison.added_cases)}
        self._benchmarks.update({each["name"]: each for each in known if each["name"] in added})
        # No process can discover a test's case, which is stored like any other of ours.
        like: Any = next((b for b in known if case_of(b["name"]) and not b["params"]), None)
        for case in comparison.head.program_cases if like else ():
            name, version = benchmark_of(case.id), f"{like['version'].partition(':')[0]}: {case.id}"
            own = {"name": name, "pretty_name": case.id, "code": case.statement, "version": version}
            self._benchmarks[name] = {**like, **own, "pretty_source": case.statement}
            known.append(self._benchmarks[name])
        Benchmarks(self._conf, known).save()

    def _save_rounds(self, comparison: Comparison) -> None:
        sides = {"base": comparison.base, "head": comparison.head}
        for (side, provenance), results in zip(sides.items(), self._results, strict=True):
            notes = rounds.notes_for(results, provenance)
            for case in comparison.cases:
                benchmark = self._benchmarks.get(benchmark_of(case.id))
                if benchmark and (note := writing.note_of(case.cost, side, self._id)):
                    writing.add(results, benchmark, case.id, note, self._args.append_samples)
                    rounds.add_note(notes, results, case.id, note)
            for name, cases in self.paired(comparison).items():
                store(results, self._benchmarks[name], side, cases, self._args.append_samples)
            results.save(str(self._invocation.results_dir))
