"""`history` on stored times that are chosen here, so that its figures can be worked out by hand."""

import json
import math
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dispatchbench.history.steps import find_steps
from dispatchbench.history.trends import steady_mean
from validation.stored_results import SIDE, store
from validation.torch_repo import git

from .histories import PLAIN, RESULTS, SUB, commits, measure

NAN = math.nan


@pytest.fixture
def history(cli):
    def run(*flags, results=(RESULTS,)):
        status, out, err = cli("history", *results, "--format=json", *flags)
        assert status == 0, err
        return json.loads(out)

    return run


def line(document, name, group="speedups", view=0):
    return next(each for each in document["views"][view][group] if each["name"] == name)


def codes(document):
    return [warning["code"] for warning in document["warnings"]]


def test_five_eager_records_one_compiled_and_one_quantised(history, cli):
    first, second = commits(2)
    eager, compiled = "linear/tensor/cpu", "linear/tensor/cpu/compile"
    measure(first, {eager: 1370})
    # The five runs' medians are 600, 685, 700, 5000 and 650, and the median of those is 685.
    runs = [[590, 600, 900], [685], [700, 700], [5000], [640, 660]]
    store(RESULTS, second, {eager: runs, compiled: [[100]], "linear/quantised/cpu/compile": [[40]]})
    document = history("--export", "pytorch-v3", "v3.json")
    assert [
        (each["formula"], each["values"], each["records"])
        for each in document["views"][0]["speedups"]
    ] == [
        ("eager at the base commit / eager now", pytest.approx([1, 2]), [1, 5]),
        ("eager / compiled, at the same commit", [None, pytest.approx(6.85)], [0, 6]),
        (
            "plain compiled / quantised compiled, at the same commit",
            [None, pytest.approx(2.5)],
            [0, 2],
        ),
    ]
    assert cli("history", RESULTS)[1].split("change 1")[1].split()[:4] == [
        "2.00x",
        "6.85x",
        "2.50x",
        "7",
    ]

    exported = {
        (e["model"]["name"], e["benchmark"]["extra_info"]["compile"]): e["metric"][
            "benchmark_values"
        ]
        for e in json.loads(Path("v3.json").read_text())
        if e["benchmark"]["extra_info"]["commit"] == second.id
    }
    assert exported == {
        ("linear/tensor", False): [600, 685, 700, 5000, 650],
        ("linear/tensor", True): [100],
        ("linear/quantised", True): [40],
    }


def test_overhead_thunder_and_a_changed_base(history):
    sides = commits(2)
    for side, scale in zip(sides, (1, 2), strict=True):
        times = {PLAIN: 1000, SUB: 4000 * scale, "dim/tensor/cpu": 100, "dim/subclass/cpu": 900}
        measure(side, {**times, f"{PLAIN}/thunder": 10_000})
    document = history("--base", "main")
    assert line(document, "eager")["values"] == pytest.approx([2**0.25, 1])
    assert line(document, "thunder")["values"] == pytest.approx([0.1, 0.1])
    assert line(document, "subclass", "overhead_ns")["values"] == pytest.approx([1900, 3900])
    assert line(document, "subclass", "overhead_ratios")["values"] == pytest.approx([6, 72**0.5])

    filtered = history("-b", "^add/subclass")
    assert line(filtered, "eager")["values"] == pytest.approx([1, 0.5])
    assert line(filtered, "subclass", "overhead_ns")["values"] == pytest.approx([3000, 7000])


def test_a_failed_or_skipped_point_is_a_gap_and_moves_no_mean(history):
    a, b, c, d = commits(4)
    measure(a, {PLAIN: 1000, SUB: 9000})
    store(RESULTS, b, {PLAIN: [], SUB: None})
    measure(c, {PLAIN: 1000, "new/tensor/cpu": 5})
    measure(d, {PLAIN: 1000, SUB: 9000, "new/tensor/cpu": 5})
    eager = line(history(), "eager")
    assert eager["values"] == [1, None, pytest.approx(1), pytest.approx(1)]
    assert eager["cases"] == [2, 0, 1, 2]
    assert codes(history("--base", b.id[:7])) == ["empty-base"]


@given(st.lists(st.lists(st.booleans(), min_size=6, max_size=6), min_size=1, max_size=5))
def test_rows_that_do_not_change_give_one_mean_whichever_are_missing(present):
    means = steady_mean(np.where(present, 100.0 ** np.arange(len(present))[:, None], NAN))
    assert np.isnan(means).tolist() == (~np.any(present, axis=0)).tolist()
    assert len(set(means[~np.isnan(means)])) == np.any(present)


def test_a_row_moves_the_mean_by_its_own_share_even_when_it_is_alone():
    rows = np.array([[0, 8, 8, 8, 8], [0, NAN, 0, NAN, 4]])
    assert steady_mean(rows).tolist() == [0, 4, 4, 4, 6]


@pytest.mark.parametrize(
    ("times", "places"),
    [
        ([100, 101, 99, 100, 120, 121, 119, 120], [(4, 3)]),
        ([100, 100, 100, NAN, NAN, 80, 80, 80], [(5, 2)]),
        ([100, 100, 100, 130, 130, 130, 100, 100, 100], [(3, 2), (6, 5)]),
        ([100, 100, 100, 200, 100, 100, 100], []),
        ([100, 100, 100, 100, 100, 200], [(5, 4)]),
        ([100, 113, 123, 123, 122], [(1, 0), (2, 1)]),
        ([100, 88.5, 81.3, 81.3, 82], [(1, 0), (2, 1)]),
        ([100, 120, NAN, 140, 160, 180], [(1, 0), (3, 1), (4, 3), (5, 4)]),
        ([100] * 100 + [113] + [123] * 100, [(100, 99), (101, 100)]),
        ([115] + [100] * 300 + [115], [(1, 0), (301, 300)]),
        ([100, 100, 130], [(2, 1)]),
        ([100, 100, 108], []),
        ([100, 130, 100], []),
        ([100, 100, 100, 200, 100], []),
        ([100, 100, 150, 200, 100, 100], []),
        ([100, 100, 200, 100, 100, 120, 120], [(5, 4)]),
        (100 * 1.04 ** np.arange(30), []),
        ([100, 100, 100, 100, 160, 130, 130, 130], [(4, 3)]),
        (range(200, 320, 2), []),
        ([100] * 50 + [103] * 50, []),
        ([100, 125, 90, 115, 130, 100, 135, 110], []),
    ],
)
def test_only_a_step_that_lasts_and_stands_out_is_one(times, places):
    steps = find_steps("case", 10 * np.array(times, float))
    assert [(step.place, step.previous) for step in steps] == places


def test_noise_alone_seldom_makes_a_step():
    rng = np.random.default_rng(0)
    series = [1000 * rng.lognormal(0, 0.03, length) for length in (8, 30, 200) * 200]
    assert sum(bool(find_steps("case", times)) for times in series) <= 6


def test_noise_seldom_makes_a_step_in_a_very_short_history_and_never_in_a_long_one():
    rng = np.random.default_rng(0)

    def with_steps(lengths, noise, own_noise=0):
        series = (1000 * rng.lognormal(0, noise, length) for length in lengths)
        return sum(bool(find_steps("case", times, own_noise)) for times in series)

    assert with_steps([1000] * 30, 0.03) == 0
    assert with_steps((3, 4, 5, 6) * 250, 0.03) <= 10
    assert with_steps((3, 4, 5, 6) * 250, 0.1, own_noise=0.1) <= 2


@pytest.mark.parametrize(("spread", "shares"), [(0.01, [0.13, 0.09]), (0.2, [])])
def test_a_short_staircase_is_shown_unless_its_rounds_are_noisy(history, spread, shares):
    for side, ns in zip(commits(5), (1000, 1130, 1230, 1230, 1220), strict=True):
        store(RESULTS, side, {SUB: [[ns * (1 - spread), ns, ns * (1 + spread)]]})
    steps = history()["steps"]
    assert [round(step["after_ns"] / step["before_ns"] - 1, 2) for step in steps] == shares
    assert not any(step["provisional"] for step in steps)


def test_two_commits_are_said_to_be_too_few_for_a_step(cli):
    for side, ns in zip(commits(2), (1000, 2000), strict=True):
        measure(side, {SUB: ns})
    assert "Finding steps takes 3 commits" in cli("history", RESULTS)[1]


def test_a_step_at_the_newest_commit_is_provisional_until_the_next_one(history):
    *earlier, later = commits(4)
    for side, ns in zip(earlier, (1000, 1000, 1500), strict=True):
        measure(side, {SUB: ns})
    document = history()
    assert [step["provisional"] for step in document["steps"]] == [True]
    assert [note["code"] for note in document["notes"]] == ["provisional-steps"]
    measure(later, {SUB: 1000})
    assert (history()["steps"], history()["notes"]) == ([], [])


def test_commits_go_by_ancestry_and_a_build_by_the_commit_that_it_was_built_from(history):
    sides = commits(6, dates_fall=True)
    for place, side in enumerate(sides):
        nightly = replace(side, kind="environment", id=f"{place}" * 40, torch_commit=side.id)
        measure(nightly if place % 2 else side, {SUB: 1000 if place < 3 else 1500}, at_ms=-place)
    measure(replace(sides[0], kind="worktree", id="f" * 40), {SUB: 1})
    document = history()
    assert [commit["hash"] for commit in document["commits"]] == [side.id for side in sides]
    assert [(s["case"], s["commit"]) for s in document["steps"]] == [(SUB, sides[3].id)]
    assert (codes(document), document["notes"][0]["code"]) == ([], "no-commit")
    assert line(history("--range", "main~3..main"), "eager")["values"] == [1, 1, 1]


def test_a_commit_off_the_line_or_out_of_the_repository_is_warned_of(history):
    first, second = commits(2)
    aside = git(Path("repo"), "commit-tree", "-m", "aside", "-p", first.id, "main^{tree}", day=1)
    for side in (first, second, replace(first, id=aside), replace(first, id="e" * 40)):
        measure(side, {PLAIN: 1000})
    assert codes(history()) == ["ordered-by-date", "side-branches"]
    assert codes(history("--range", "main")) == []


def test_a_merged_branch_makes_one_step_at_its_merge(history):
    line_of_main, repo = commits(4), Path("repo")
    tip, branch = line_of_main[0].id, []
    for day in range(3):
        tip = git(repo, "commit-tree", "-m", "slow", "-p", tip, "main^{tree}", day=2 + day)
        branch.append(replace(line_of_main[0], id=tip))
    parents, merged = ["-p", "main", "-p", tip], []
    for day in range(3):
        tip = git(repo, "commit-tree", "-m", "merged", *parents, "main^{tree}", day=10 + day)
        parents = ["-p", tip]
        merged.append(replace(line_of_main[0], id=tip))
    for side in line_of_main + branch + merged:
        measure(side, {SUB: 1000 if side in line_of_main else 1500})
    for flags, warned in (([], ["side-branches"]), (["--range", tip], [])):
        document = history(*flags)
        assert ([s["commit"] for s in document["steps"]], codes(document)) == (
            [merged[0].id],
            warned,
        )


def test_overlays_on_different_binaries_are_warned_of(history):
    first, second = commits(2)
    measure(first, {PLAIN: 1000})
    measure(replace(second, build_id="b2"), {PLAIN: 1000})
    assert codes(history()) == ["different-builds"]


def test_machines_pythons_and_devices_never_mix(history):
    (side,) = commits(1)
    measure(side, {PLAIN: 1, SUB: 2, "add/tensor/cuda": 1, "add/subclass/cuda": 3})
    measure(side, {PLAIN: 1, SUB: 4}, machine="other")
    measure(replace(side, python="3.12.1"), {PLAIN: 1, SUB: 5})

    def ratios(*flags):
        return {
            (v["machine"], v["python"], v["device"]): round(v["overhead_ratios"][0]["values"][0])
            for v in history(*flags)["views"]
        }

    assert sorted(ratios().values()) == [2, 3, 4, 5]
    assert ratios("--machine", "other") == {("other", "3.11.7", "cpu"): 4}
    assert ratios("--device", "cuda") == {("box", "3.11.7", "cuda"): 3}


def test_copies_count_once_and_folders_share_one_calibration(history):
    first, second = commits(2)
    measure(first, {PLAIN: 1000}, reference_ns=500)
    shutil.copytree(RESULTS, "copy")
    store(Path("later"), second, {PLAIN: [[1600]]}, reference_ns=800, at_ms=1)
    eager = line(history(results=(RESULTS, "copy", "later")), "eager")
    assert (eager["values"], eager["records"]) == (pytest.approx([1, 1]), [1, 1])


def test_quick_runs_only_fill_gaps_and_a_changed_case_starts_again(history):
    first, second, third = commits(3)
    measure(first, {PLAIN: 5000}, version="0")
    measure(second, {PLAIN: 1000}, at_ms=1)
    for side in (second, third):
        measure(side, {PLAIN: 2000}, quick=True, at_ms=2)
    document = history()
    assert line(document, "eager")["values"] == [None, 1, pytest.approx(0.5)]
    assert codes(document) == ["changed-cases", "quick-runs"]


def test_results_without_their_notes_still_count(history):
    first, second = commits(2)
    measure(first, {PLAIN: 1000}).with_suffix(".notes").unlink()
    measure(second, {PLAIN: 500})
    assert line(history(), "eager")["values"] == pytest.approx([1, 2])


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        (".json", lambda text: text[:40]),
        (".json", lambda text: "[]"),
        (".json", lambda text: text.replace("1e-06", "-1e-06")),
        (".json", lambda text: text.replace('"version": 2', '"version": 3')),
        (".notes", lambda text: ""),
        (".notes", lambda text: text.replace('"schema": 1', '"schema": 2')),
    ],
)
def test_an_unreadable_file_is_named_and_left_out(history, suffix, damage):
    first, second = commits(2)
    measure(first, {PLAIN: 1000})
    file = measure(second, {PLAIN: 1000}).with_suffix(suffix)
    file.write_text(damage(file.read_text()))
    document = history()
    assert (len(document["commits"]), codes(document)) == (1, ["unreadable-results"])
    assert file.name in document["warnings"][0]["message"]


def test_many_files_are_read_in_several_processes_to_the_same_end(history, monkeypatch):
    for side in commits(3):
        measure(side, {PLAIN: 1000, SUB: 3000})
    alone = history()
    monkeypatch.setattr("dispatchbench.history.records._BYTES_FOR_A_POOL", 0)
    assert history() == alone


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "Measure a range with `asv run A..B`"),
        (["nowhere"], "no results in `nowhere`. Measure a range with `asv run A..B`"),
        ([RESULTS, "--machine", "bax"], "try `box`"),
        ([RESULTS, "--device", "cuda"], "No case has results on `cuda`"),
        ([RESULTS, "--base", "nope"], "`nope` is not one of the commits"),
        ([RESULTS, "--range", "nope..main"], "nope..main"),
        ([RESULTS, "--range", "main..main"], "No commit in `main..main`"),
        ([RESULTS, "-b", "mul"], "`mul` matches no case"),
        ([RESULTS, "--export", "v4", "file"], "supports only `pytorch-v3`"),
        ([RESULTS, "-o", "same", "--export", "pytorch-v3", "same"], "the same file"),
        ([RESULTS, "-o", "."], "it is a folder"),
    ],
)
def test_bad_input_gets_one_message(cli, arguments, cause):
    measure(*commits(1), {PLAIN: 1000})
    status, out, err = cli("history", *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


def test_without_a_repository_a_range_is_refused(cli):
    measure(SIDE, {PLAIN: 1000})
    assert "`--repo`" in cli("history", RESULTS, "--range", "main")[2]
