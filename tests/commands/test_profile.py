"""`dispatchbench profile`, on files and on live calls."""

import cProfile
import json
import pstats
from pathlib import Path

import pytest

from dispatchbench.store import recording
from validation.stored_results import SIDE

STACKS = """\
timed_loop (<dispatchbench>:4) 10
timed_loop (<dispatchbench>:4);hook (lib.py:5) 20
timed_loop (<dispatchbench>:4);hook (lib.py:6) 30
timed_loop (<dispatchbench>:4);hook (lib.py:6);hook (lib.py:5) 25
timed_loop (<dispatchbench>:4);hook (lib.py:6);convert (lib.py:9) 15
"""
SETUP = "def once():\n    sum(range(2000))\ndef thrice():\n    sum(range(6000))"


@pytest.fixture
def profile(cli):
    def run(*arguments):
        status, out, err = cli("profile", *arguments, "--format=json")
        assert status == 0, err
        document = json.loads(out)
        costs = [frame["self"] for frame in document["frames"]]
        assert costs == sorted(costs, reverse=True)
        assert sum(costs) == pytest.approx(document["total"])
        return document, {frame["name"]: frame for frame in document["frames"]}

    return run


def test_a_recording_with_a_timing_is_in_ns_per_call_by_function_and_line(profile):
    moved = {"convert (lib.py:9)": "on_the_head (lib.py:1)"}
    recording.save(Path("f"), STACKS, recording.Timing("a/b/cpu", 400, 1, "wide", SIDE, moved))
    document, frames = profile("f")
    assert [document[key] for key in ("schema", "unit", "total")] == [1, "ns", 400]
    assert (document["per_call"], document["samples"]) == (True, 100)
    assert {name: (f["self"], f["inclusive"]) for name, f in frames.items()} == {
        "hook (lib.py)": (300, 360),
        "convert (lib.py)": (60, 60),
        "[statement]": (40, 400),
    }
    assert frames["hook (lib.py)"]["lines"] == [
        {"line": 5, "text": None, "self": 180, "inclusive": 180},
        {"line": 6, "text": None, "self": 120, "inclusive": 280},
    ]


def test_other_recordings_say_what_their_unit_is(cli, profile):
    Path("samples").write_text(STACKS)
    recording.save_unit(Path("counted"), STACKS, "instructions")
    event = {"ph": "X", "name": "aten::add", "cat": "cpu_op", "pid": 1, "tid": 1, "ts": 0, "dur": 3}
    Path("trace").write_text(json.dumps({"traceEvents": [event]}))
    for file, words in (
        ("samples", "100 samples. That is the whole recording"),
        ("counted", "100 instructions per call."),
        ("trace", "3,000 ns. That is the whole recording"),
    ):
        assert words in cli("profile", file)[1]
        assert profile(file)[0]["unit"] == words.split()[1].strip(".")


def test_weights_too_large_for_sample_counts_get_no_sampling_error(cli):
    Path("f").write_text(STACKS)
    assert "up to 9.8 percentage points" in cli("profile", "f")[1]
    Path("f").write_text("main;work 5000000\n")
    assert "sampling error" not in cli("profile", "f")[1]


def test_a_format_without_stacks_keeps_its_inclusive_costs_and_claims_no_lines(profile):
    cProfile.runctx(f"{SETUP}\nthrice()", {}, {}, "stats")
    ((*_, own_s, all_s, _),) = (v for k, v in pstats.Stats("stats").stats.items() if "thrice" in k)
    document, frames = profile("stats")
    frame = frames["thrice (<string>:3)"]
    assert (frame["self"], frame["inclusive"]) == pytest.approx((own_s * 1e9, all_s * 1e9), abs=1e3)
    assert (frame["lines"], document["notes"][0]["code"]) == ([], "no-stacks")


def test_the_tables_account_for_what_they_hide(cli):
    Path("f").write_text(STACKS)
    out = cli("profile", "f", "--top=1")[1]
    assert "2 other functions: 25 self cost" in out
    assert "2 other lines: 45 self cost in total. A self cost of 10 has no line number." in out
    assert ("lib.py:5" in out, "lib.py:6" in out) == (True, False)
    out = cli("profile", "f", "--top=1", "--sort=inclusive")[1]
    assert ("2 other functions: 90 self cost" in out, "lib.py:6" in out) == (True, True)


def test_names_stay_text_in_markdown(cli):
    Path("<b>").write_text("<img src=x>|@all\x1b (*a*.py:3) 5\n")
    out = cli("profile", "<b>", "--format=markdown")[1]
    assert out.startswith("`<b>`: ")
    assert "| `<img src=x>\\|@all\\x1b (*a*.py)` |" in out
    assert "| `*a*.py:3` | `<img src=x>\\|@all\\x1b` |" in out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "Give either one CASE, or one `--stmt`"),
        (["--stmt=1", "--stmt=2"], "A profile is of one call"),
        (["add/tensor/cpu", "--stmt=1"], "A profile is of one call"),
        (["add/subclas/cpu"], "Did you mean `add/subclass/cpu`"),
        (["runs/old/head.folded"], "neither a file nor a case id"),
        (["."], "Cannot read `.`"),
        (["empty"], "has no samples"),
        (["f", "--native"], "already recorded"),
        (["f", "--stmt=1"], "already recorded"),
        (["f", "--svg=f"], "would overwrite it"),
        (["add/tensor/cpu", "--svg=."], "it is a folder"),
        (["--stmt=1 / 0"], "ZeroDivisionError"),
    ],
)
@pytest.mark.usefixtures("stub_torch")
def test_bad_input_gets_one_message(cli, arguments, cause):
    Path("f").write_text(STACKS)
    Path("empty").touch()
    status, out, err = cli("profile", *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


@pytest.mark.usefixtures("stub_torch")
def test_a_statements_time_is_divided_as_its_work_is(profile):
    document, frames = profile("--setup", SETUP, "--stmt", "once()\nthrice()", "--quick")
    assert (document["unit"], document["per_call"]) == ("ns", True)
    assert frames["thrice (<setup>)"]["self"] / document["total"] == pytest.approx(0.75, abs=0.15)
    assert frames["thrice (<setup>)"]["lines"][0]["text"] == "sum(range(6000))"
    line = max(frames["[statement]"]["lines"], key=lambda line: line["inclusive"])
    assert (line["line"], line["text"]) == (2, "thrice()")


def test_a_case_shows_the_source_of_its_target(profile, pytorch):
    flags = ("--repo", pytorch, "--target", "slow-hook-huge", "--quick")
    document, frames = profile("add/subclass/cpu", *flags)
    first = document["frames"][0]
    assert first["name"].endswith("__torch_function__ (torch/_tensor.py)")
    assert first["lines"][0]["text"] == "for _ in range(5000): pass"
    assert [line["text"] for line in frames["[statement]"]["lines"]] == ["torch.add(a, b)"]
