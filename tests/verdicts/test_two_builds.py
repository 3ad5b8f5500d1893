"""Checking two builds' times against their instruction counts."""

import random
from dataclasses import replace
from types import SimpleNamespace

import pytest

from dispatchbench.comparison.job import Job
from dispatchbench.comparison.metrics import confirmation
from dispatchbench.comparison.metrics.confirmation import confirmed
from dispatchbench.comparison.model import Pairing
from dispatchbench.comparison.options import Options
from dispatchbench.instruments.callgrind.both_sides import Counted
from dispatchbench.instruments.callgrind.counts import Count, Trace
from dispatchbench.profiles.model import Profile
from dispatchbench.render.formats.markdown import to_markdown
from dispatchbench.report.summary import summary
from dispatchbench.store import comparison_json
from dispatchbench.targets.side import CaseInfo
from dispatchbench.verdicts import two_builds
from dispatchbench.verdicts.estimates import Estimate
from dispatchbench.verdicts.model import CaseChange, Reason
from dispatchbench.verdicts.time_rule import Rule

from ..builders import comparison

CASE, RULE = "add/tensor/cpu", Rule(63)


def pairs(change, noise, number=16):
    return [Estimate(8000, share := change + noise * (-1) ** n, share) for n in range(number)]


def checked(timed, more_instructions, varies=False, rule=RULE):
    base, head = (
        Count((total,) * 3, Profile({("f",): total}), Trace(Profile({}), varies))
        for total in (40_000, 40_000 * (1 + more_instructions))
    )
    return two_builds.with_counts(CaseChange(CASE, rule.change(timed)), timed, base, head, rule)


@pytest.mark.parametrize(
    ("change", "noise", "instructions", "by_time", "verdict", "reason"),
    [
        (0.05, 0.005, 0.04, "slower", "slower", None),
        (0.05, 0.005, 0.0, "slower", "inconclusive", Reason.NOT_CONFIRMED),
        (-0.05, 0.005, 0.04, "faster", "inconclusive", Reason.NOT_CONFIRMED),
        (0.013, 0.001, 0.0, "slower", "unchanged", Reason.NOT_CONFIRMED),
        # Link order cannot do this much, but a lock or a cache miss can.
        (0.3, 0.005, 0.0, "slower", "slower", None),
        (0.2, 0.005, 0.0, "slower", "inconclusive", Reason.NOT_CONFIRMED),
        (-0.12, 0.005, 0.0, "faster", "unchanged", Reason.BY_INSTRUCTIONS),
        (0.015, 0.015, 0.0, "inconclusive", "unchanged", Reason.BY_INSTRUCTIONS),
        (0.03, 0.04, 0.04, "inconclusive", "slower", Reason.CONFIRMED),
        (0.03, 0.04, 0.0, "inconclusive", "inconclusive", None),
        (0.0, 0.04, 0.04, "inconclusive", "inconclusive", None),
        (0.0, 0.04, 0.002, "inconclusive", "unchanged", Reason.BY_INSTRUCTIONS),
        (0.0, 0.2, 0.002, "inconclusive", "inconclusive", None),
    ],
)
def test_what_counts_do_to_a_verdict(change, noise, instructions, by_time, verdict, reason):
    timed = pairs(change, noise)
    assert RULE.change(timed).verdict == by_time
    result = checked(timed, instructions).cost
    assert (result.verdict, result.reason) == (verdict, reason)


def test_varying_work_cannot_confirm_a_small_finding_and_asvs_factor_still_applies():
    large = pairs(0.2, 0.005)
    assert checked(large, 0.0, varies=True).cost == RULE.change(large)
    assert checked(pairs(0.05, 0.005), 0.05, varies=True).cost.reason == Reason.NOT_CONFIRMED
    in_totals = [replace(pair, typical=0.0) for pair in pairs(0.05, 0.005)]
    assert (RULE.change(in_totals).verdict, checked(in_totals, 0.0).cost.reason) == (
        "slower",
        Reason.NOT_CONFIRMED,
    )
    assert checked(pairs(0.03, 0.04), 0.04, rule=Rule(63, factor=1.05)).verdict == "inconclusive"


def test_more_instructions_at_the_same_time_are_seldom_called_slower():
    rng = random.Random(0)
    runs = ([Estimate(8000, s := rng.gauss(0, 0.04), s) for _ in range(20)] for _ in range(400))
    assert sum(checked(timed, 0.05).verdict == "slower" for timed in runs) <= 0.025 * 400


def test_without_valgrind_a_small_finding_is_inconclusive_and_a_large_one_stands(monkeypatch):
    monkeypatch.setenv("PATH", "")
    side = SimpleNamespace(cases={CASE: CaseInfo(CASE, "", CASE, None)})

    def judged(share):
        timed = comparison([CaseChange(CASE, RULE.change(pairs(share, 0.005)))])
        assert timed.cases[0].verdict == "slower"
        schedule = SimpleNamespace(rule=RULE)
        return confirmed(timed, Job(side, side, [CASE]), schedule, Options(), print)

    small, large = judged(0.05), judged(0.2)
    assert [each.cases[0].verdict for each in (small, large)] == ["inconclusive", "slower"]
    (notice,) = small.notices
    assert "Link order" in notice.message
    assert "needs `valgrind`" in notice.remedy


@pytest.mark.parametrize(
    ("more_instructions", "rounds", "verdict"),
    [(0.05, ["abc"], "slower"), (0.0, ["abc", "de"], "inconclusive")],
)
def test_a_few_counts_vouch_for_the_cases_that_run_the_same_edit(
    monkeypatch, more_instructions, rounds, verdict
):
    shares = {"a": 0.08, "b": 0.07, "c": 0.06, "d": 0.05, "e": 0.04, "untouched": -0.12}
    timed, asked = {case: pairs(share, 0.005) for case, share in shares.items()}, []

    def count_sides(valgrind, sides, ids, *rest):
        asked.append("".join(ids))
        both = checked(timed["a"], more_instructions).metrics["instructions"].samples
        counts = {side: dict.fromkeys(ids, each) for side, each in zip("bh", both, strict=True)}
        return Counted(counts, {}, False)

    monkeypatch.setattr(confirmation, "count_sides", count_sides)
    monkeypatch.setattr(confirmation.Valgrind, "find", lambda: None)
    side = SimpleNamespace(cases={case: CaseInfo(case, "", case, None) for case in shares})
    edits = dict.fromkeys("abcde", frozenset(["f"]))
    job = Job(side, side, [*shares], untouched={"untouched"}, edits=edits)
    before = comparison([CaseChange(case, RULE.change(own)) for case, own in timed.items()])
    before = replace(before, pairing=Pairing(1, 16, 1, True, 1.0))
    after = confirmed(before, job, SimpleNamespace(rule=RULE, estimates=timed), Options(), print)
    assert (asked, [c.verdict for c in after.cases]) == (rounds, [verdict] * 5 + ["inconclusive"])


def test_the_headline_keeps_counted_verdicts_apart_and_the_json_keeps_the_counts():
    by_count = checked(pairs(0.0, 0.04), 0.002)
    by_time = CaseChange("eq/tensor/cpu", RULE.change(pairs(0.0, 0.002)))
    result = comparison([by_count, by_time])
    text = to_markdown(summary(result))
    assert "1 unchanged (within 100 ns or 2%), 1 unchanged in instructions only, 0 inc" in text
    assert "| unchanged in instructions |" in text
    assert comparison_json.from_json(comparison_json.to_json(result)) == result
