"""The schedule and the turns, run on fake workers and a fake clock."""

import contextlib
import inspect
import os
import random
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest

from dispatchbench.comparison.metrics.rerun import settle_flags
from dispatchbench.instruments.timing.pair_measurement import Plan
from dispatchbench.instruments.timing.runner import PairRunner, choose_cores
from dispatchbench.measured.replies import Round, Slices, Survey
from dispatchbench.targets.side import CaseInfo
from dispatchbench.verdicts.model import CaseChange, Reason
from dispatchbench.verdicts.schedule import Limits, Schedule
from dispatchbench.verdicts.time_rule import Rule
from dispatchbench.verdicts.verdict import DEFAULT_MARGIN
from dispatchbench.workers.pair import Pair
from dispatchbench.workers.worker import WorkerError, WorkerHung

START_S, TIMEOUT_S = 4, 30
NO_LIMITS = Limits()
signature = cache(inspect.signature)


def info(case):
    """What follows a slash is the case's executor, or `cuda`."""
    kind = case.partition("/")[2] or "eager"
    device, executor = ("cuda", "eager") if kind == "cuda" else ("cpu", kind)
    return CaseInfo(case, "", "", None, device=device, executor=executor, process=executor)


class Machine:
    """Flips between two speeds and interrupts blocks. A pair gives each side a bias of its own.

    ``head`` has, for each case, a function that gives the head's time at the faster speed. The
    sides run the same code in a case whose name starts with `same`.
    """

    def __init__(self, head, bias=0.002, threads=False, is_shared=False):
        self.is_shared, self.number, self.failures = is_shared, 0, {}
        self.threaded, self.same_binaries = set(), True
        self.head, self.bias, self.threads, self.rng = head, bias, threads, random.Random(0)
        self.now, self.timeouts = 0.0, {}
        self.log, self.alive, self.most_alive = [], 0, 0

    @contextlib.contextmanager
    def current(self, is_spent):
        """The machine stands for ``Imports``, and for each ``Import``."""
        if not (self.is_shared and self.number) or is_spent(self.number):
            self.now, self.number = self.now + START_S, self.number + 1
        if "load" in self.head:
            raise WorkerError("killed by signal 11")
        yield self

    @contextlib.contextmanager
    def fresh(self):
        self.now += START_S
        yield SimpleNamespace(is_shared=False, pair=self.pair)

    def interrupt(self):
        pass

    @contextlib.contextmanager
    def pair(self, case, rng, wanted):
        self.alive += 2
        self.most_alive = max(self.most_alive, self.alive)
        try:
            with tempfile.TemporaryDirectory() as folder:
                yield Pair({side: FakeWorker(self, side, folder) for side in ("base", "head")}, rng)
        finally:
            self.alive -= 2

    def run(
        self, limits=NO_LIMITS, seed=1, cores=(None,), watch=lambda: None, first=(), untouched=()
    ):
        cases = [case for case in self.head if case != "load"]
        self.schedule = Schedule(
            cases, Rule(len(cases), untouched=untouched), limits, lambda: self.now, first
        )
        self.infos, plan = (
            {case: info(case) for case in cases},
            Plan(TIMEOUT_S, {"wide": 8000}, DEFAULT_MARGIN.at),
        )
        plan = replace(plan, same_binaries=self.same_binaries, untouched=untouched)
        self.lanes = PairRunner(self.schedule, self, cores, seed, plan, self.infos)
        self.lanes.run(watch)
        return self.schedule.changes


class FakeWorker:
    def __init__(self, machine, side, folder):
        self.machine, self.side, self.alive, self.forks = machine, side, True, 0
        self.output = Path(folder, side)
        self.factor = 1 + machine.rng.gauss(0, machine.bias)

    def send(self, request):
        call = signature(request.handler).bind(None, *request.arguments, **request.keywords)
        self.request, self.arguments = request.handler.__name__, call.arguments
        self.forks += self.arguments.get("fork", False)
        self.machine.log.append((self.request, self.side, self.arguments.get("case")))

    def receive(self, request, timeout_s):
        machine, case = self.machine, self.arguments.get("case", self.request)
        if not self.alive:
            raise WorkerError("killed")
        machine.timeouts[self.request, case] = timeout_s
        if self.request == "alternate":
            rounds = range(len(self.arguments["mine"]) // 2)
            # Both sides meet one speed in a round.
            speeds = random.Random(len(machine.log)).choices([1, 1.6], k=len(rounds))
            noises = (1 + machine.rng.paretovariate(3) / 200 for _ in rounds)
            times = [self.ns(case) * a * b for a, b in zip(speeds, noises, strict=True)]
            return Slices([[ns] for ns in times], sum(times))
        reference = Round("wide", 4000, 0.5) if self.arguments.get("blocks") else None
        return {
            "time_blocks": [self.ns(case)],
            "can_fork": not machine.threads,
            "survey": Survey(reference, 0.0, case.startswith("same") or self.side),
        }.get(self.request)

    def ns(self, case):
        ns = self.machine.head.get(case, lambda worker: 0)(self) if self.side == "head" else 4000
        return ns * self.factor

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


def test_compiled_and_cuda_cases_get_pairs_of_their_own_which_are_never_forked():
    cases = ("a", "b", "a/compile", "b/compile", "a/thunder", "a/cuda")
    machine = Machine(dict.fromkeys(cases, takes(4000)))
    assert {change.verdict for change in machine.run().values()} == {"unchanged"}
    pairs = {trial.pair: set() for trial in machine.schedule.trials}
    for trial in machine.schedule.trials:
        pairs[trial.pair].add(trial.case)
        assert trial.forks == (0 if "/" in trial.case else len(trial.totals_ns))
    kinds = [{"a", "b"}, {"a/compile", "b/compile"}, {"a/thunder"}, {"a/cuda"}]
    assert list(pairs.values()) == kinds * 6
    assert (
        machine.timeouts["prepare", "a"]
        == machine.timeouts["time_blocks", "a/compile"]
        == TIMEOUT_S
    )
    assert machine.timeouts["prepare", "a/compile"] > TIMEOUT_S


def test_two_builds_share_an_import_only_for_the_cases_that_run_none_of_the_change():
    machine = Machine({"a": takes(4000), "same": takes(4000)}, is_shared=True)
    machine.same_binaries = False
    machine.run(first={"a"}, untouched={"same"})
    imports = {(trial.case, trial.imported) for trial in machine.schedule.trials}
    assert imports == {("a", None), ("same", 1)}


def test_cuda_cases_take_none_of_the_cpu_cases_time():
    limits = Limits(deadline=7 * START_S, on_cpu={"a"})
    changes = Machine({"a": takes(4000), "a/cuda": takes(4000)}).run(limits)
    assert [change.verdict for change in changes.values()] == ["unchanged", "inconclusive"]


def test_the_cases_that_run_a_changed_line_get_the_time_first():
    machine = Machine({"a": takes(4000), "b/compile": takes(5000), "c/thunder": takes(4000)})
    changes = machine.run(Limits(deadline=6 * START_S + 1), first={"b/compile"})
    assert [change.verdict for change in changes.values()] == [
        "inconclusive",
        "slower",
        "inconclusive",
    ]
    assert [trial.case for trial in machine.schedule.trials[:4]] == ["b/compile"] * 4


@pytest.mark.parametrize(("other_ns", "pairs"), [(5000, 8), (4000, 12)])
def test_a_run_with_a_finding_does_not_wait_for_the_cases_that_the_diff_added(other_ns, pairs):
    machine = Machine({"added": unsteady, "other": takes(other_ns)})
    assert machine.run(Limits(most_pairs=12, extra_cases={"added"}))["added"].base_rounds == pairs


@pytest.mark.parametrize(("head_ns", "imports"), [(4400, 1), (4080, 2)])
def test_a_smaller_change_needs_more_imports(head_ns, imports):
    machine = Machine({"slow": takes(head_ns)}, is_shared=True)
    assert machine.run()["slow"].verdict == "slower"
    assert len({trial.imported for trial in machine.schedule.trials}) == imports


def test_an_untouched_case_gets_one_short_pair_unless_it_surprises():
    head = {f"same {number}": takes(4000) for number in range(50)}
    machine = Machine({**head, "same data": takes(4400), "other code": takes(4000)})
    *quiet, data, code = machine.run(untouched=[*machine.head]).values()
    assert {(c.verdict, c.reason, c.base_rounds) for c in quiet} == {
        ("unchanged", Reason.UNTOUCHED, 1)
    }
    assert {len(t.totals_ns) for t in machine.schedule.trials if t.case in head} == {1}
    assert (data.verdict, code.verdict, code.reason, code.base_rounds) == (
        "slower",
        "unchanged",
        None,
        6,
    )


def test_a_process_with_threads_is_repeated_without_forks():
    machine = Machine({"slow": takes(5000)}, threads=True)
    assert machine.run()["slow"].verdict == "slower"
    assert {(t.forks, len(t.totals_ns) > 1) for t in machine.schedule.trials} == {(0, True)}


def test_a_case_that_fails_only_in_a_fork_is_timed_without_and_alone():
    machine = Machine({"fussy": lambda w: raises(w) if w.forks else 5000, "other": takes(4000)})
    assert [change.verdict for change in machine.run().values()] == ["slower", "unchanged"]
    assert machine.lanes.fork_failures == {"fussy": {"head": "ValueError: no"}}
    forked = {(trial.case, trial.forks > 0) for trial in machine.schedule.trials}
    assert forked == {("fussy", False), ("other", True)}


def test_a_noisy_case_gets_more_forks():
    machine = Machine({"calm": takes(4000), "noisy": lambda w: 4000 + 200 * (-1) ** w.forks})
    machine.run(Limits(most_pairs=1))
    forks = {trial.case: trial.forks for trial in machine.schedule.trials}
    assert forks["noisy"] > 4 * forks["calm"]


def test_settled_cases_retire_and_open_ones_get_the_time_that_is_left():
    machine = Machine({"still": takes(4000), "slow": takes(4150), "open": unsteady}, bias=0.001)
    changes = machine.run(Limits(deadline=101))
    assert [(c.verdict, c.base_rounds) for c in changes.values()] == [
        ("unchanged", 6),
        ("slower", 6),
        ("inconclusive", 25),
    ]
    assert changes["slow"].share == pytest.approx(150 / 4000, abs=0.003)
    assert (machine.most_alive, machine.alive) == (2, 0)


def test_only_a_likely_finding_gets_pairs_after_the_deadline():
    def likely(worker):
        return 200 + unsteady(worker)

    machine = Machine({"likely": likely, "same code": likely, "open": unsteady}, bias=0)
    changes = machine.run(Limits(deadline=10 * START_S + 1, overtime_s=4 * START_S))
    assert [change.base_rounds for change in changes.values()] == [14, 10, 10]


def test_ns_are_at_the_calibrated_speed_whatever_the_machine_did():
    change = Machine({"slow": takes(5000)}, bias=0).run()["slow"]
    assert (change.base, change.delta) == (4000, pytest.approx(1000, rel=0.02))


@pytest.mark.parametrize(("name", "spare", "pairs"), [("same", 1, 4), ("same", 0, 6), ("x", 1, 6)])
def test_only_a_spare_case_that_runs_the_same_code_is_left_open(name, spare, pairs):
    def wobbly(worker):
        return 4000 + 70 * (-1) ** (worker.machine.now // START_S)

    change = Machine({name: wobbly}, bias=0).run(Limits(most_pairs=6, spare_cases=spare))[name]
    assert (change.verdict, change.base_rounds) == ("inconclusive", pairs)


def test_a_change_at_the_floor_gets_a_limited_number_of_pairs_and_a_larger_one_does_not():
    def near_the_floor(worker):
        return 4052 + 24 * (-1) ** (worker.machine.now // START_S)

    machine = Machine({"floor": near_the_floor, "open": unsteady}, bias=0)
    changes = machine.run(Limits(most_pairs=12, most_within_margin=8))
    assert [(c.verdict, c.base_rounds) for c in changes.values()] == [
        ("unchanged", 8),
        ("inconclusive", 12),
    ]


def test_a_fixed_number_of_pairs_goes_on_after_the_verdict():
    changes = Machine({"still": takes(4000)}).run(Limits(most_pairs=7, stop_early=False))
    assert (changes["still"].verdict, changes["still"].base_rounds) == ("unchanged", 7)


@pytest.mark.parametrize(
    ("case", "pair_s", "reason", "flags"),
    [
        ("open", 0.05, None, ["--cores=1", "--max-time", "120", "-b", "^(open)$"]),
        ("open", 60, None, ["--cores=1", "--max-time", "480", "-b", "^(open)$"]),
        ("open/cuda", 60, None, ["--cores=1", "--max-time", "480", "-b", "^(open/cuda)$"]),
        ("open", 0.05, Reason.SAME_CODE, ["--instrument", "instructions", "-b", "^(open)$"]),
        ("open/cuda", 0.05, Reason.SAME_CODE, []),
        ("open", 0.05, Reason.POOLED, []),
    ],
)
def test_a_rerun_takes_at_most_8_minutes_and_counts_only_what_timing_cannot_settle(
    case, pair_s, reason, flags
):
    machine = Machine({case: unsteady})
    final = [CaseChange(case, replace(machine.run(Limits(most_pairs=6))[case], reason=reason))]
    proposed = settle_flags(machine.schedule, final, machine.infos, 3, 6 * pair_s, ["--cores=1"])
    assert proposed == flags


def test_a_run_ends_as_soon_as_every_case_is_settled():
    machine = Machine({"same": takes(4000)})
    machine.run(Limits(deadline=1000))
    assert machine.now == 4 * START_S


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
    for request in ("prepare", "time_blocks"):
        firsts = [side for name, side, _ in machine.log if name == request][::2]
        assert set(firsts) == {"base", "head"}

    for trial in trials:
        assert trial.order.count("b") == trial.order.count("h")
        assert len(trial.order) == len(trial.base_ns) == len(trial.head_ns)


def test_a_very_slow_call_gets_few_rounds():
    machine = Machine({"slow": takes(1e8)})
    assert machine.run()["slow"].verdict == "slower"
    assert {(t.calls, len(t.order) / t.forks) for t in machine.schedule.trials} == {(1, 4)}


def test_a_cost_paid_once_in_many_calls_is_found():
    def now_and_then(worker):
        return 4000 + 10_000 * (worker.machine.rng.random() < 0.1)

    change = Machine({"uneven": now_and_then}).run(Limits(most_pairs=30))["uneven"]
    assert (change.verdict, change.reason) == ("slower", Reason.UNEVEN)
    assert change.share == pytest.approx(0.25, abs=0.07)


def test_a_fault_fails_its_own_case_alone_and_a_hang_costs_the_others_no_time():
    head = {"raises": raises, "dies": dies, "hangs": hangs, "slow": takes(5000)}
    machine = Machine(head)
    changes = machine.run(Limits(deadline=12 * START_S))
    assert {case: (c.verdict, c.why) for case, c in changes.items()} == {
        "raises": ("failed", "on head: ValueError: no"),
        "dies": ("failed", "on head: killed by signal 11"),
        "hangs": ("failed", "on head: no answer"),
        "slow": ("slower", None),
    }
    tries = Counter(case for name, side, case in machine.log if (name, side) == ("prepare", "head"))
    assert [tries[case] for case in ("raises", "dies", "hangs")] == [1, 1, 1]


def test_processes_that_no_longer_start_fail_the_open_cases():
    change = Machine({"load": dies, "case": takes(4000)}).run()["case"]
    assert (change.verdict, "signal 11" in change.why) == ("failed", True)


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


def test_one_pair_at_a_time_uses_the_gpu_while_the_other_cores_time_cpu_cases():
    machine = Machine({case: takes(4000) for case in ("a", "b", "a/cuda", "b/cuda")})
    on_gpu, on_cpu, counts, start_pair = set(), set(), [], machine.pair

    @contextlib.contextmanager
    def watched(*arguments):
        with start_pair(*arguments) as pair:
            head = pair.workers["head"]
            send = head.send

            def noting(request):
                send(request)
                if case := head.arguments.get("case"):
                    (on_gpu if "cuda" in case else on_cpu).add(head)
                    counts.append((len(on_gpu), len(on_cpu)))
                    time.sleep(0.001)  # This lets the other threads run.

            head.send = noting
            yield pair
            time.sleep(0.01)  # A context outlives the timing, until its process has ended.
            on_gpu.discard(head), on_cpu.discard(head)

    machine.pair = watched
    changes = machine.run(Limits(most_pairs=8, stop_early=False), cores=[None] * 4)
    assert [change.base_rounds for change in changes.values()] == [8] * 4
    assert max(gpu for gpu, _ in counts) == 1
    assert any(gpu and cpu for gpu, cpu in counts)
