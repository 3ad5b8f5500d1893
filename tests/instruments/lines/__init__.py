"""A small but complete cost, which counts the lines of Python that a call runs."""

from pathlib import Path

from dispatchbench.comparison.metrics.cost import Cost
from dispatchbench.measured import requests
from dispatchbench.verdicts.model import CaseChange, Metric
from dispatchbench.verdicts.statistics import Interval
from dispatchbench.verdicts.verdict import Margin, judge
from dispatchbench.workers.pool import WorkerPool
from dispatchbench.workers.worker import Worker

FLOOR = Margin(1, 0)
SCRIPT = str(Path(__file__).with_name("in_worker.py"))


class Lines(Cost):
    unit = "lines"

    def measure(self, job, watch):
        margin = self.options.margin or FLOOR
        base, head = count(job.base, job.cases), count(job.head, job.cases)
        return job.comparison(
            (CaseChange(case, judged(base[case], head[case], margin)) for case in job.cases),
            flags=["--instrument", "lines", *margin.flags(FLOOR, self.unit)],
            unit=self.unit,
            margin=margin,
            method="The lines of Python that one call runs were counted.",
            samples={"base": base, "head": head},
        )


def judged(base, head, margin):
    delta = head - base
    verdict = judge(base, delta, Interval(delta, delta), margin, FLOOR)
    return Metric(verdict, base, head, delta, delta, delta)


def count(side, cases):
    counts = {}

    def count_case(worker, case):
        worker.ask(requests.prepare(case))
        counts[case] = worker.ask(requests.measure_with(SCRIPT, case))

    pool = WorkerPool(side.process_groups(cases), lambda _: Worker(side.launcher))
    pool.run_each(count_case)
    return counts
