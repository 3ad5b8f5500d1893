"""A small but complete instrument, which counts the lines of Python that a call runs."""

from pathlib import Path

from dispatchbench.base.json_files import dump_json
from dispatchbench.base.storage import write_text
from dispatchbench.comparison.metrics.cost import Instrument, Measurement
from dispatchbench.verdicts.model import CaseChange
from dispatchbench.verdicts.statistics import Interval
from dispatchbench.verdicts.verdict import Margin, judge
from dispatchbench.workers.pool import WorkerPool
from dispatchbench.workers.worker import Worker

FLOOR = Margin(1, 0)
SCRIPT = str(Path(__file__).with_name("in_worker.py"))


class Lines(Instrument):
    unit = "lines"

    def __init__(self, margin):
        self.margin, self.counts = margin, {}

    @classmethod
    def from_options(cls, options):
        return cls(options.margin or FLOOR)

    def measure(self, base, head, cases, watch):
        failures = {}
        self.counts = {"base": count(base, cases, failures), "head": count(head, cases, failures)}
        changes = {case: self.change(case, failures.get(case)) for case in cases}
        flags = ["--instrument", "lines", *self.margin.flags(FLOOR, self.unit)]
        method = "The lines of Python that one call runs were counted."
        return Measurement(changes, self.margin, flags, method=method)

    def change(self, case, failure):
        if failure:
            return CaseChange(case, "failed", reason=failure)
        base, head = self.counts["base"][case], self.counts["head"][case]
        delta = head - base
        verdict = judge(base, delta, Interval(delta, delta), self.margin, FLOOR)
        return CaseChange(case, verdict, base, head, delta, delta, delta)

    def save_samples(self, path):
        write_text(path, dump_json(self.counts))


def count(side, cases, failures):
    counts = {}

    def count_case(worker, case):
        worker.ask("prepare", case=case)
        counts[case] = worker.ask("measure_with", script=SCRIPT, case=case)

    pool = WorkerPool(side.process_groups(cases), lambda _: Worker(side.launcher), None, failures)
    pool.run_each(count_case)
    return counts
