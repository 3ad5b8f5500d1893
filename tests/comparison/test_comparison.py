"""From rounds to verdicts, and from profiles to findings."""

from dataclasses import replace

import numpy as np
import pytest

from dispatchbench.comparison.overhead import overhead
from dispatchbench.explain.frames import explain
from dispatchbench.profiles.model import Profile
from dispatchbench.store.asv.notes import CaseNote, RoundNote
from dispatchbench.store.asv.unpaired_runs import compare_rounds
from dispatchbench.targets.provenance import pair_notices, side_notices
from dispatchbench.targets.side import CaseInfo

from ..builders import provenance


def rounds(times_ns, run="one", reference_ns=1000.0, raw_scale=1.0):
    return tuple(RoundNote(run, t * raw_scale, t / 1000, reference_ns) for t in times_ns)


def around(ns, **options):
    return CaseNote("v", rounds(ns + np.linspace(-20, 20, 12), **options))


def compare_one(base, head, raw=False):
    (change,), notices = compare_rounds({"c": base}, {"c": head}, ["c"], raw)
    return change.cost, [notice.code for notice in notices]


def test_a_shift_is_found_with_its_size():
    change, notices = compare_one(around(4000), around(4150))
    assert (change.verdict, notices) == ("slower", [])
    assert (change.base, change.head, change.delta) == pytest.approx((4000, 4150, 150))
    assert 100 < change.low < 150 < change.high < 200


def test_false_alarms_are_controlled_for_the_whole_report():
    random = np.random.default_rng(2)
    ids = [str(number) for number in range(24)]
    alarms = 0
    for _ in range(200):
        base, head = (
            {i: CaseNote("v", rounds(4000 + 100 * random.standard_t(3, 12))) for i in ids}
            for _ in range(2)
        )
        changes, _ = compare_rounds(base, head, ids, raw=False)
        alarms += any(change.verdict in ("slower", "faster") for change in changes)
    # 5% of 200 is 10, and 17 is its 99th percentile. Uncorrected, it would be 140.
    assert alarms <= 17


def test_a_new_calibration_between_the_sides_is_no_change():
    assert compare_one(around(4000), around(4000, reference_ns=1600.0))[0].verdict == "unchanged"


def test_sides_that_did_not_take_turns_need_a_larger_change():
    change, notices = compare_one(around(4000), around(4300, run="later"))
    assert (change.verdict, notices) == ("inconclusive", ["measured-apart"])
    # The correction has left this much, in either order.
    for base, head in ((4000, 3400), (3400, 4000)):
        assert compare_one(around(base), around(head, run="later"))[0].verdict == "inconclusive"
    assert compare_one(around(4000), around(6000, run="later"))[0].verdict == "slower"


def test_a_base_measured_again_is_compared_by_the_rounds_that_took_turns():
    base = replace(around(4400, run="later"), earlier=around(4000).rounds)
    change, notices = compare_one(base, around(4150))
    assert (change.verdict, round(change.delta), notices) == ("slower", 150, [])


def test_a_run_that_was_cut_short_does_not_hide_a_whole_one():
    base, head = (CaseNote("v", rounds([ns], "cut"), around(ns).rounds) for ns in (4000, 5000))
    change, _ = compare_one(base, head)
    assert (change.verdict, change.head_rounds) == ("slower", 12)


def test_raw_times_are_used_when_the_correction_does_not_hold():
    faster_reference = around(5000, raw_scale=0.8)
    assert compare_one(around(4000), faster_reference)[0].verdict == "slower"
    assert compare_one(around(4000), faster_reference, raw=True)[0].verdict == "unchanged"


def test_raw_times_taken_apart_get_no_verdict():
    assert (
        compare_one(around(4000), around(6400, run="later"), raw=True)[0].verdict == "inconclusive"
    )


def test_one_round_is_no_evidence_however_large_the_change():
    change, notices = compare_one(CaseNote("v", rounds([4000])), CaseNote("v", rounds([9000])))
    assert (change.verdict, change.low, notices) == ("inconclusive", None, ["too-few-rounds"])


@pytest.mark.parametrize(
    ("base", "head", "verdict", "reason"),
    [
        (around(1000), CaseNote(failed="boom"), "failed", "on head: boom"),
        (CaseNote(failed="boom"), around(1000), "failed", "on base: boom"),
        (CaseNote(skipped="no GPU"), CaseNote(failed="boom"), "failed", "on head: boom"),
        (CaseNote(skipped="no GPU"), CaseNote(skipped="no GPU"), "skipped", "no GPU"),
        (around(1000), None, "skipped", "not run on head"),
        (around(1000), replace(around(2000), version="w"), "skipped", "different versions"),
    ],
)
def test_cases_without_two_comparable_times(base, head, verdict, reason):
    change, _ = compare_one(base, head)
    assert (change.verdict, change.delta) == (verdict, None)
    assert reason in change.why


def test_notes_follow_asv_as_it_appends_and_replaces():
    note = CaseNote()
    for run, samples_in_asv in (("a", 1), ("a", 2), ("b", 1), ("b", 2)):
        note = note.followed_by(CaseNote("v", rounds([1], run)), samples_in_asv)
    assert [[r.run for r in kept] for kept in (note.earlier, note.rounds)] == [["a"] * 2, ["b"] * 2]
    assert note.followed_by(CaseNote("w", rounds([1], "c")), 1).earlier == ()


@pytest.mark.parametrize(
    ("changes", "codes"),
    [
        ({}, []),
        ({"python_build": "3.12.1"}, ["different-pythons"]),
        ({"cuda": "13.0"}, ["different-builds"]),
        ({"kind": "installed"}, ["no-repository"]),
        ({"id": provenance("base").id}, ["same-target"]),
    ],
)
def test_sides_that_differ_in_more_than_the_code_are_called_out(changes, codes):
    notices = pair_notices(provenance("base"), provenance("head", **changes))
    assert [notice.code for notice in notices] == codes


def test_build_flags_that_differ_are_named():
    base = provenance("base", build_flags={"BUILD_TYPE": "Release", "USE_MKL": "ON", "A": "1"})
    head = provenance("head", build_flags={"BUILD_TYPE": "Debug", "USE_MKL": "ON"})
    debug, notice = pair_notices(base, head, by_asv=False)
    assert debug.code == "debug-build"
    assert "different flags: `A`, `BUILD_TYPE`." in notice.message
    assert pair_notices(base, provenance("head", build_flags=None)) == []


def test_frames_are_scaled_by_time_so_that_an_untouched_one_does_not_move():
    def processes(hook, kernel):
        stacks = (
            {("loop", "hook"): hook + j, ("loop", "kernel"): kernel - j} for j in range(-2, 2)
        )
        return list(map(Profile, stacks))

    guilty, *others = explain(processes(250, 750), processes(400, 600), 4000, 5000)
    assert (guilty.name, guilty.finding) == ("hook", True)
    assert guilty.low < 1000 < guilty.high
    assert [frame.finding for frame in others] == [False, False]


def test_one_odd_process_is_no_finding():
    usual, odd = Profile({("a",): 50, ("b",): 50}), Profile({("a",): 95, ("b",): 5})
    frames = explain([usual] * 4, [usual] * 3 + [odd], 4000, 4000)
    assert [frame.finding for frame in frames] == [False, False]


def test_overhead_is_over_the_plain_tensor():
    case = CaseInfo("sub", "f(a)", "plain", None)
    row = overhead(case, {"sub": [4000.0], "plain": [1000.0]}, {})
    assert (row.cost, row.spread, row.overhead, row.overhead_ratio) == (4000, None, 3000, 4)
    assert overhead(case, {"sub": [4000.0]}, {"plain": "boom"}).overhead is None


def test_a_library_of_the_catalogue_is_unused_unless_its_cases_are_chosen():
    side = provenance("head", package="torchao")
    (notice,) = side_notices(side, ["add/tensor/cpu"])
    assert (notice.code, "-b quantised" in notice.remedy) == ("package-unused", True)
    assert side_notices(side, ["linear/quantised/cpu"]) == []
