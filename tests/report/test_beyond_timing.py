"""What the summary and the exit status say about what a run could not see."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from dispatchbench.base.json_files import dump_json
from dispatchbench.base.notices import Notice
from dispatchbench.changes.coverage import Change, ChangedFile, merged
from dispatchbench.changes.native_diff import RECOMPILED
from dispatchbench.instruments.timing.trials import Trial
from dispatchbench.render.formats.markdown import to_markdown
from dispatchbench.report.summary import summary
from dispatchbench.store import comparison_json
from dispatchbench.targets.side import CaseInfo, Side
from dispatchbench.verdicts.estimates import estimate_of
from dispatchbench.verdicts.memory_rule import of_bytes, of_cycles
from dispatchbench.verdicts.model import Metric
from dispatchbench.verdicts.statistics import Interval
from dispatchbench.verdicts.untimed import untimed
from dispatchbench.verdicts.verdict import Margin, judge

from ..builders import case_change, comparison, provenance
from ..reports import before_fold

CASE = case_change("add/tensor/cpu", "unchanged", 1000, 1002, 2, -20, 25, 12, 12)
RAN, NOT_RUN = Change("a.py", "used", (CASE.id,)), Change("a.py", "un|used", ())


def run(case=CASE, changes=(RAN,), **more):
    return replace(comparison([case]), changes=changes, **more)


def having(**metrics):
    return run(replace(CASE, metrics=metrics))


def judged(verdict):
    return replace(CASE, cost=replace(CASE.cost, verdict=verdict))


@pytest.mark.parametrize(
    ("result", "statuses", "in_headline", "below"),
    [
        (run(), (0, 0), "no measurable cost", "less than 100 ns or 2%"),
        (run(changes=(RAN, NOT_RUN)), (4, 4), "harmless", "ran the change in `un|used`"),
        (
            run(changed_files=(ChangedFile("a.c", True, ()),)),
            (4, 4),
            "harmless",
            "known to use the change in `a.c`",
        ),
        (
            run(changed_files=(ChangedFile("a.c", True, (CASE.id,)),)),
            (0, 0),
            "no measurable cost",
            "less than 100 ns or 2%",
        ),
        (
            run(changes=(replace(RAN, lines_not_run=(3,)),)),
            (0, 4),
            "no measurable cost",
            "some of the changed lines in `used`",
        ),
        (
            run(changes=(NOT_RUN, replace(RAN, function=RECOMPILED)), cases_were_chosen=True),
            (4, 4),
            "harmless",
            "ran the change in `un|used`",
        ),
        (run(changes=None), (0, 4), "no measurable cost", "not known which changed code"),
        (run(judged("inconclusive")), (4, 4), "harmless", "no verdict on `add/tensor/cpu`"),
        (having(first_call=Metric("slower", 1e5, 3e8)), (1, 1), "a first call", "300 ms"),
        (having(retained_bytes=of_bytes(0, 1600)), (1, 1), "leaks memory", "1,600"),
        (having(retained_gpu_bytes=of_bytes(0, 512)), (1, 1), "leaks GPU memory", "leaves 512"),
        (having(cycle_objects=of_cycles(0, 3)), (1, 1), "reference cycles", "now leaves 3"),
        (run(import_time=Metric("slower", 2e6, 2e9)), (1, 1), "the import", "`torch` took 2"),
        (
            having(results=Metric("inconclusive", details=("type", "Meters", "Tensor"))),
            (4, 4),
            "results differ",
            "the type of `add/tensor/cpu` went from `Meters` to `Tensor`",
        ),
        (
            run(case_change("a/b/cuda", "skipped", errors="no GPU")),
            (2, 2),
            "nothing was measured",
            "`a/b/cuda`: `no GPU`",
        ),
    ],
)
def test_the_headline_and_the_status_follow_from_the_rows(result, statuses, in_headline, below):
    stored = comparison_json.from_json(json.loads(dump_json(comparison_json.to_json(result))))
    outcome, text = stored.outcome, to_markdown(summary(stored))
    assert (stored, (outcome.status(), outcome.status(strict=True))) == (result, statuses)
    headline, _, rest = before_fold(text).partition("\n")
    assert headline.startswith(f"### {outcome.name.capitalize()}: ")
    assert headline.partition(" (`torch`")[0].endswith(in_headline)
    assert below in rest
    assert ("not shown to be harmless" in text) == (statuses[0] == 4)


def test_every_function_that_no_case_ran_is_counted_and_the_first_come_before_the_fold():
    changes = tuple(Change("a.py", f"f{number}", ()) for number in range(40))
    result = run(judged("slower"), (NOT_RUN, *changes))
    shown, folded = to_markdown(summary(result)).split("<details>")
    assert "`un|used`, `f0`, `f1` and 38 more" in shown
    assert "| `un\\|used` | `a.py` |" in folded
    listed = sum(f"| `{change.function}` |" in folded for change in changes)
    assert (listed > 2, f"({40 - listed} rows omitted" in folded) == (True, True)
    stored = comparison_json.to_json(result)["changes"]
    assert [each["function"] for each in stored] == [each.function for each in result.changes]


def test_several_runs_share_their_coverage_but_only_of_the_cases_shown():
    runs = [[Change("a.py", "f", ("old", "hidden"))], [Change("a.py", "f", ())]]
    assert merged(runs, [{"old"}, {"new"}]) == (Change("a.py", "f", ("old",)),)


@pytest.mark.parametrize(
    ("base", "head", "verdict"),
    [
        (None, "no torchao", "failed"),
        ("no torchao", None, "skipped"),
        ("no GPU", "no GPU", "skipped"),
    ],
)
def test_a_case_that_only_the_head_cannot_run_has_failed(base, head, verdict):
    cases = ({CASE.id: CaseInfo(CASE.id, "", "", reason)} for reason in (base, head))
    sides = (Side(None, provenance("side"), each) for each in cases)
    assert untimed(*sides, CASE.id).verdict == verdict


@given(st.floats(10, 1e5), st.floats(0.1001, 3), st.sampled_from([1, -0.25]))
def test_no_change_of_a_tenth_is_unchanged_under_the_default_margin(base, share, sign):
    delta = base * (share if sign > 0 else -min(share, 0.9))
    assert judge(base, delta, Interval(min(delta, 0), max(delta, 0))) != "unchanged"


def test_a_margin_that_the_user_gives_is_not_narrowed():
    assert judge(60, 30, Interval(0, 50), Margin(100, 0.02)) == "unchanged"


def test_the_loops_own_cost_is_left_out_of_the_change():
    estimate = estimate_of(
        Trial("a", 1, 0, 0, 5, "bh", [[80.0]] * 2, [[140.0]] * 2, loop_share=0.25)
    )
    assert (estimate.base_ns, estimate.typical, estimate.mean) == pytest.approx((60, 1, 1))


@pytest.mark.parametrize(
    "more",
    [
        {"commands": ("x " * 50_000,)},
        {"notices": tuple(Notice("n", f"Case {n} " + "\u4e2d" * 90, "Fix.") for n in range(2000))},
        {
            "changes": tuple(
                Change("a.py", f"f{n}" + "x" * 70_000 * (n == 0), ()) for n in range(9000)
            )
        },
    ],
)
def test_a_summary_of_any_size_fits_a_comment_whole_and_keeps_its_finding(more):
    text = to_markdown(summary(run(judged("slower"), **more)))
    assert len(text.encode()) < 10_000
    html = MarkdownIt("gfm-like", {"linkify": False}).render(text)
    assert "omitted to fit a comment" in html
    assert f"<code>{CASE.id}</code></td>" in html
    assert html.count("<details>") == html.count("</details>") == 1
