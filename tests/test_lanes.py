"""The schedule and the turns, run on fake workers and a fake clock."""

import contextlib
import math
import os
import random
import sys
from collections import Counter

import pytest

from dispatchbench.comparison.pairs import Rule
from dispatchbench.measure.lanes import Lanes, choose_cores
from dispatchbench.measure.sampling_plan import SamplingPlan, samples_for
from dispatchbench.measure.schedule import Limits, Schedule
from dispatchbench.process import WorkerError, WorkerHung
from dispatchbench.targets.side import CaseInfo

START_S, TIMEOUT_S = 4, 30
NO_LIMITS = Limits()


def info(case):
    """What follows a slash is the case's executor."""
    executor = case.partition("/")[2] or "eager"
    return CaseInfo(case, "", "", None, executor=executor, process=executor)


class Machine:
    """Flips between two speeds and interrupts blocks. A pair gives each side a bias of its own.

    ``head`` has, for each case, a function that gives the head's time at the faster speed.
    """

    def __init__(self, head, bias=0.002):
        self.head, self.bias, self.rng = head, bias, random.Random(0)
        self.now, self.speed, self.timeouts = 0.0, 1.0, {}
        self.log, self.alive, self.most_alive = [], 0, 0

    @contextlib.contextmanager
    def start_pair(self, rng):
        self.now += START_S
        self.alive += 2
        self.most_alive = max(self.most_alive, self.alive)
        try:
            yield FakeWorker(self, "base"), FakeWorker(self, "head")
        finally:
            self.alive -= 2

    def run(self, limits=NO_LIMITS, seed=1, cores=(None,), watch=lambda: None):
        cases = [case for case in self.head if case != "load"]
        self.schedule = Schedule(cases, Rule(len(cases)), limits, clock=lambda: self.now)
        infos = {case: info(case) for case in cases}
        Lanes(self.schedule, self.start_pair, "torch", cores, seed, TIMEOUT_S, infos).run(watch)
        return self.schedule.changes


class FakeWorker:
    def __init__(self, machine, side):
        self.machine, self.side, self.alive = machine, side, True
        self.factor = 1 + machine.rng.gauss(0, machine.bias)

    def send(self, request, **arguments):
        self.request, self.arguments = request, arguments
        self.machine.log.append((request, self.side, arguments.get("case")))

    def receive(self, timeout_s):
        machine, case = self.machine, self.arguments.get("case", "load")
        if not self.alive:
            raise WorkerError("killed")
        machine.timeouts[self.request, case] = timeout_s
        ns = machine.head.get(case, lambda worker: 0)(self) if self.side == "head" else 4000
        if self.request != "turn":
            return None
        if machine.rng.random() < 0.02:
            machine.speed = 2.6 - machine.speed
        ns *= self.factor * machine.speed
        noise = (machine.rng.paretovariate(1.5) / 200 for _ in range(self.arguments["blocks"]))
        return [ns * (1 + each) for each in noise]

    def interrupt(self):
        self.alive = False


def takes(ns):
    return lambda worker: ns


def unsteady(worker):
    """Far off in every pair, to either side in turn."""
    return 4000 + 500 * (-1) ** (worker.machine.now // START_S)


def raises(worker):
    raise WorkerError("ValueError: no")


def dies(worker):
    worker.alive = False
    raise WorkerError("killed by signal 11")


def hangs(worker):
    worker.alive = False
    worker.machine.now += TIMEOUT_S
    raise WorkerHung("no answer")


def test_compiled_cases_get_pairs_of_their_own_and_time_to_compile():
    cases = ("a", "b", "a/compile", "b/compile", "a/thunder")
    machine = Machine(dict.fromkeys(cases, takes(4000)))
    assert {change.verdict for change in machine.run().values()} == {"unchanged"}
    pairs = {trial.pair: set() for trial in machine.schedule.trials}
    for trial in machine.schedule.trials:
        pairs[trial.pair].add(trial.case)
    kinds = [{"a", "b"}, {"a/compile", "b/compile"}, {"a/thunder"}]
    assert list(pairs.values()) == kinds * 5
    assert machine.timeouts["prepare", "a"] == machine.timeouts["turn", "a/compile"] == TIMEOUT_S
    assert machine.timeouts["prepare", "a/compile"] > TIMEOUT_S


def test_settled_cases_retire_and_open_ones_get_the_time_that_is_left():
    machine = Machine({"same": takes(4000), "slow": takes(4150), "open": unsteady})
    changes = machine.run(Limits(deadline=101))
    assert [(c.verdict, c.base_rounds) for c in changes.values()] == [
        ("unchanged", 5),
        ("slower", 8),
        ("inconclusive", 25),
    ]
    assert changes["slow"].share == pytest.approx(150 / 4000, abs=0.003)
    assert (machine.most_alive, machine.alive) == (2, 0)


def test_a_run_ends_as_soon_as_every_case_is_settled():
    machine = Machine({"same": takes(4000)})
    machine.run(Limits(deadline=1000))
    assert machine.now == 5 * START_S


@pytest.mark.parametrize(
    ("limits", "pairs"),
    [(Limits(deadline=-1), 1), (Limits(-1, least_pairs=6), 6), (Limits(most_pairs=3), 3)],
)
def test_the_limits_on_pairs_come_before_the_deadline(limits, pairs):
    assert Machine({"open": unsteady}).run(limits)["open"].base_rounds == pairs


def test_every_order_is_random_balanced_recorded_and_follows_from_the_seed():
    def run(seed):
        machine = Machine(dict.fromkeys("abc", unsteady))
        machine.run(Limits(most_pairs=8), seed)
        return machine

    machine = run(1)
    assert machine.log == run(1).log != run(2).log
    trials = machine.schedule.trials
    assert {trial.case for trial in trials[::3]} == set("abc")
    assert len({trial.seed for trial in trials}) == 8
    assert len({trial.order for trial in trials}) == len(trials)
    for request in ("load", "prepare"):
        firsts = [side for name, side, _ in machine.log if name == request][::2]
        assert set(firsts) == {"base", "head"}

    turns = [side[0] for name, side, _ in machine.log if name == "turn"]
    for trial in trials:
        assert trial.order.count("b") == trial.order.count("h")
        # Two turns size the blocks.
        taken, turns = turns[2 : 2 + 2 * len(trial.order)], turns[2 + 2 * len(trial.order) :]
        assert "".join(taken) == "".join({"b": "bh", "h": "hb"}[first] for first in trial.order)


def test_a_very_slow_call_gets_few_rounds():
    machine = Machine({"slow": takes(1e8)})
    assert machine.run()["slow"].verdict == "slower"
    assert {(trial.calls, len(trial.order)) for trial in machine.schedule.trials} == {(1, 4)}


def test_a_cost_paid_once_in_many_calls_is_found():
    def now_and_then(worker):
        return 4000 + 10_000 * (worker.machine.rng.random() < 0.1)

    change = Machine({"uneven": now_and_then}).run(Limits(most_pairs=6, more_by_totals=4))["uneven"]
    assert change.verdict == "slower"
    assert change.share == pytest.approx(0.25, abs=0.07)


def test_a_fault_fails_its_own_case_alone_and_a_hang_costs_the_others_no_time():
    head = {"raises": raises, "dies": dies, "hangs": hangs, "slow": takes(5000)}
    machine = Machine(head)
    changes = machine.run(Limits(deadline=12 * START_S))
    assert {case: (c.verdict, c.reason) for case, c in changes.items()} == {
        "raises": ("failed", "on head: ValueError: no"),
        "dies": ("failed", "on head: killed by signal 11"),
        "hangs": ("failed", "on head: no answer"),
        "slow": ("slower", None),
    }
    tries = Counter(case for name, side, case in machine.log if (name, side) == ("prepare", "head"))
    assert [tries[case] for case in ("raises", "dies", "hangs")] == [1, 1, 1]


def test_processes_that_no_longer_start_fail_the_open_cases():
    change = Machine({"load": dies, "case": takes(4000)}).run()["case"]
    assert (change.verdict, "signal 11" in change.reason) == ("failed", True)


def test_ctrl_c_ends_every_pair_keeps_the_trials_and_fails_no_case():
    machine = Machine({"open": unsteady}, bias=0.5)

    def press():
        if len(machine.schedule.trials) >= 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        machine.run(cores=[None] * 3, watch=press)
    assert machine.schedule.changes["open"].verdict != "failed"
    assert machine.schedule.changes["open"].base_rounds >= 2
    assert machine.alive == 0


def test_an_error_of_our_own_in_a_lane_is_raised_and_is_no_verdict():
    with pytest.raises(ZeroDivisionError):
        Machine({"case": lambda worker: 1 / 0}).run(cores=[None] * 2)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux pins")
def test_each_lane_is_pinned_to_a_core_of_its_own_and_the_caller_is_not():
    before, pinned = os.sched_getaffinity(0), set()
    cores = choose_cores(2)
    assert len(set(cores)) == min(2, len(before))

    def note(worker):
        pinned.add(frozenset(os.sched_getaffinity(0)))
        return 4000

    Machine({"case": note}).run(cores=cores)
    assert pinned
    assert pinned <= {frozenset([core]) for core in cores}
    assert os.sched_getaffinity(0) == before


def test_where_pinning_is_refused_the_lanes_run_unpinned(monkeypatch):
    def refuse(*arguments):
        raise PermissionError

    monkeypatch.setattr(os, "sched_setaffinity", refuse, raising=False)
    assert set(choose_cores(4)) == {None}
    monkeypatch.setattr(sys, "platform", "darwin")
    assert set(choose_cores(4)) == {None}


@pytest.mark.parametrize(
    ("samples_per_s", "profiled"),
    [(4000, ["a", "b", "c"]), (1100, ["a", "c"]), (300, ["a"])],
)
def test_profiling_takes_the_cases_that_fit_its_budget(samples_per_s, profiled):
    now = 0.0
    plan = SamplingPlan({"a": 5000, "b": 5000, "c": 1000}, 50, clock=lambda: now)
    recordings = Counter()
    for _ in range(4):
        for case in filter(plan.admits, list(plan.samples)):
            for _ in range(2):
                seconds = min(plan.samples[case] / samples_per_s, plan.most_s(case))
                now += seconds
                plan.recorded(case, seconds * samples_per_s, seconds)
                recordings[case] += 1
    assert recordings == dict.fromkeys(profiled, 8)
    assert now <= 50 or math.isclose(now, 50)


def test_a_smaller_change_gets_more_samples():
    assert [samples_for(share) for share in (0.01, 0.05, 3)] == [5000, 1800, 1000]
