"""Real pairs of processes: taking turns, forking, and what a fault in a turn does."""

import json
import os
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from dispatchbench.instruments.timing.repeat import Sizes, alternate
from dispatchbench.measured import requests
from dispatchbench.measured.replies import OtherSide
from dispatchbench.measured.timing import alternation, layout, own_time
from dispatchbench.measured.timing.collector import Collector
from dispatchbench.measured.timing.loop import Loop
from dispatchbench.workers.launcher import Launcher
from dispatchbench.workers.pair import worker_pair
from dispatchbench.workers.worker import WorkerError

CASES = """
import os, threading, time
from dispatchbench.suite.api import Call

PID = os.getpid()
FAULTS = {"raises": lambda: 1 / 0, "dies": os.abort, "hangs": lambda: time.sleep(1e6)}

def in_a_fork(fault):
    if os.getpid() != PID and os.path.exists("faulty"):
        FAULTS[fault]()

CALLS = [Call(fault, f"in_a_fork({fault!r}) or a + b", operands=["tensor"]) for fault in FAULTS]
CALLS += [
    Call(
        "thread",
        "a + b",
        setup="threading.Thread(target=time.sleep, args=[1e6], daemon=True).start()",
        operands=["tensor"],
    )
]
"""
HOUR_NS = 3600 * 10**9
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks again")


@pytest.fixture
def launcher():
    Path("cases.py").write_text(CASES)
    return Launcher(Path(sys.executable), cases_file=Path("cases.py").absolute())


def test_two_sides_alternate_in_the_order_given_and_never_overlap():
    events, order = [], "bhhbhbbh"
    for name in "bh":
        os.mkfifo(name)

    def side(name, other):
        loop = Loop("note(name)", {"note": events.append, "name": name})
        ready.wait()
        with alternation.connected(name, other, 30, lambda: None) as token:
            return alternation.take(
                loop, token, [turn == name for turn in order], calls=2, blocks=1
            )

    ready = threading.Barrier(2, action=events.clear)
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(side, "bh", "hb"))
    assert "".join(events) == "".join(4 * turn for turn in order)
    assert [len(times) for times, _ in results] == [4, 4]


def test_time_that_the_call_itself_waits_is_in_the_total():
    loop = Loop("sleep(0.0002)", {"sleep": __import__("time").sleep})
    assert alternation._turn(loop, Collector(), calls=5, blocks=2)[1] >= 10 * 200_000


@pytest.mark.parametrize(("rough_ns", "is_left_out"), [(5_000, False), (5_000_000, True)])
def test_a_long_call_is_not_charged_for_time_off_the_core(rough_ns, is_left_out, monkeypatch):
    """The clock jumps by an hour in the call, during which the process neither runs nor waits."""
    monkeypatch.setattr(own_time, "_voluntary_switches", lambda: 0)
    now = [0]
    loop = Loop("now[0] += hour", {}, {"now": now, "hour": HOUR_NS}, clock=lambda: now[0])
    loop.rough_ns = rough_ns
    assert (loop.ns_per_call(1) < HOUR_NS) == is_left_out


@linux_only
@pytest.mark.parametrize(
    "causes", [{"raises": "ZeroDivisionError", "dies": "signal 6"}, {"hangs": "no answer in 2 s"}]
)
@pytest.mark.slow
def test_a_fault_in_a_forks_turn_names_its_own_side_alone(launcher, causes):
    sizes = Sizes(rounds=4, blocks=1, calls=1, warm_up=0)
    with worker_pair(launcher, launcher, random.Random(0)) as pair:
        pair.load("torch")
        for case in (f"{fault}/tensor/cpu" for fault in causes):
            pair.ask_both(requests.prepare(case), 60)
            assert len(alternate(pair, case, sizes, True, 30).base_ns) == 4
        before = pair.ask_both(requests.pid(), 30)
        pair.ask_both(requests.new_layout(seed=1, fork=True), 30)
        assert set(before.values()).isdisjoint(pair.ask_both(requests.pid(), 30).values())

        faulty = "head"
        (pair.workers[faulty].scratch / "work" / "faulty").touch()
        for fault, cause in causes.items():
            with pytest.raises(WorkerError, match=f"^on {faulty}: [^;]*{cause}[^;]*$"):
                alternate(pair, f"{fault}/tensor/cpu", sizes, True, 2 if fault == "hangs" else 30)
            assert pair.alive == (fault == "raises")
            if pair.alive:
                pair.ask_both(requests.prepare("add/tensor/cpu"), 60)
                assert len(alternate(pair, "add/tensor/cpu", sizes, True, 30).head_ns) == 4


@linux_only
@pytest.mark.slow
def test_a_case_that_starts_a_thread_is_never_forked(cli, launcher):
    flags = ("--cases", launcher.cases_file, "-b", "^thread/tensor/cpu", "--max-time=0.1")
    flags += ("--allow-unproven", "--out", "out")
    assert cli("compare", sys.executable, sys.executable, *flags)[0] == 0
    trial = json.loads(Path("out/samples.json").read_text())["trials"][0]
    assert (trial["forks"], len(trial["totals_ns"]) > 1, trial["same_code"]) == (0, True, True)


@linux_only
@pytest.mark.parametrize("shares_an_import", [True, False])
def test_a_case_that_starts_a_thread_costs_the_others_no_fork(
    cli, launcher, stub_torch, monkeypatch, shares_an_import
):
    """With a GPU, a backward pass does that."""
    monkeypatch.setattr(
        "dispatchbench.instruments.imports.same_binaries", lambda *_: shares_an_import
    )
    flags = ("--cases", launcher.cases_file, "-b", "^(add|thread|raises)/tensor/cpu", "--quick")
    _, out, _ = cli("compare", *[sys.executable] * 2, *flags, "--out=out", "--format=json")
    trials = json.loads(Path("out/samples.json").read_text())["trials"]
    forked = {(trial["case"].partition("/")[0], trial["forks"] > 0) for trial in trials}
    assert forked == {("add", True), ("raises", True), ("thread", False)}
    assert "starts-thread" in [note["code"] for note in json.loads(out)["notes"]]


def test_a_side_that_stops_is_noticed_where_poll_never_says_so(monkeypatch):
    """macOS is such a system."""
    blind = SimpleNamespace(register=lambda *_: None, poll=lambda milliseconds: [])
    monkeypatch.setattr(alternation.select, "poll", lambda: blind)
    inbox, outbox = os.pipe()
    token = alternation.Token(inbox, outbox, 1, lambda: None)
    for cause in (OtherSide.HUNG, OtherSide.STOPPED):
        with pytest.raises(alternation.TokenLost) as lost:
            token.wait()
        assert lost.value.cause is cause
        os.close(outbox if cause is OtherSide.HUNG else inbox)


def test_a_shuffle_scatters_the_objects_that_come_next():
    def gaps(seed):
        layout.shuffle_heap(seed)
        names = [f"name{number}" for number in range(20)]
        return tuple(id(name) - id(names[0]) for name in names)

    drawn = [gaps(seed) for seed in range(5)]
    assert len(set(drawn)) == 5
    assert all(list(each) != sorted(each) for each in drawn)


def test_the_codes_digest_follows_the_bytecode_and_the_path_and_not_the_line_numbers():
    def digest(source, argument=0):
        names = {}
        exec(source, names)
        return Loop("f(x)", {"f": names["f"], "x": argument}).code_digest()

    source = "def f(x):\n    if x:\n        return abs(1)\n    return abs(2)"
    assert digest(source) == digest(f"\n\n{source}")
    others = (
        digest(source, 1),
        digest(source.replace("2", "3")),
        digest(source.replace("abs", "id")),
    )
    assert len({digest(source), *others}) == 4
