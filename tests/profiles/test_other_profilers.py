"""The formats of torch.profiler, cProfile, callgrind and others, and their units."""

import gzip
import json
import marshal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dispatchbench.base.errors import InputError
from dispatchbench.profiles import limits
from dispatchbench.profiles.reading import read
from dispatchbench.profiles.variants import match_variants

from .test_diff import FOLDED, changes, write


def sides(name):
    stem, _, suffix = name.partition(".")
    base = FOLDED / f"{stem}.base.{suffix}"
    return base if base.exists() else FOLDED / name, FOLDED / name


@pytest.mark.parametrize(
    ("name", "unit", "moved"),
    [
        ("torch_stacks.folded", "microseconds", {"__torch_function__ (units.py)": 300}),
        ("two_rates.json", "milliseconds", {"wrap (b.py)": -40}),
        ("cpython_sampler.folded", "samples", {"wrap (b.py)": 30}),
        ("perf_python.folded", "samples", {"wrap (units/b.py)": 30}),
        ("compiled_names.folded", "samples", {"check (job.py)": 15}),
    ],
)
def test_only_the_changed_frame_moves_and_nothing_is_new(diff, name, unit, moved):
    document, frames = diff(*sides(name))
    assert (document["unit"], document["warnings"]) == (unit, [])
    assert {f: c for f, c in changes(frames).items() if abs(c) > 1e-9} == pytest.approx(moved)
    assert not any("status" in frame for frame in frames.values())
    assert ("low" in document["frames"][0]) == (name != "torch_stacks.folded")


@pytest.mark.parametrize(
    ("name", "unit", "costs"),
    [
        ("callgrind.out", "instructions", {"loop (b.c)": (100, 500), "wrap (b.c)": (400, 400)}),
        ("evented.json", "milliseconds", {"loop (b.py)": (20, 50), "wrap (b.py)": (30, 30)}),
        (
            "torch_trace.json",
            "microseconds",
            {"loop (b.py)": (30, 100), "wrap (b.py)": (50, 70), "aten::add": (20, 20)},
        ),
    ],
)
def test_self_and_inclusive_costs_are_exact_and_have_no_sampling_error(diff, name, unit, costs):
    Path("packed").write_bytes(gzip.compress((FOLDED / name).read_bytes()))
    document, frames = diff(FOLDED / name, "packed", "--svg", "picture.svg")
    found = {name: (f["head_self"], f["head_inclusive"]) for name, f in frames.items()}
    assert (document["unit"], found) == (unit, {f: pytest.approx(c) for f, c in costs.items()})
    assert "low" not in document["frames"][0]
    assert ("no-stacks" in [note["code"] for note in document["notes"]]) == (unit == "instructions")


def test_sides_with_nothing_in_common_get_a_warning(diff):
    (warning,) = diff(*sides("nothing_shared.folded"))[0]["warnings"]
    assert "no frame in common" in warning["message"]


def test_times_are_converted_and_other_units_are_refused_or_compared_as_shares(cli, diff):
    document, frames = diff(FOLDED / "evented.json", FOLDED / "torch_trace.json")
    assert (document["unit"], frames["wrap (b.py)"]["base_self"]) == (
        "microseconds",
        pytest.approx(30_000),
    )
    for other in ("callgrind.out", "crlf.folded"):
        files = FOLDED / other, FOLDED / "torch_trace.json"
        status, _, err = cli("diff", *files)
        assert (status, "cannot be compared" in err, "--normalize" in err) == (2, True, True)
        assert diff(*files, "--normalize")[0]["base_total"] == pytest.approx(100)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ((FOLDED / "profiler_table.txt").read_text(), ("key_averages()", "export_chrome_trace")),
        ("", ("py-spy", "with_stack=True")),
        ("   ncalls  tottime  percall\n  1 0.1 0.1 a.py:1(f) 3\n", ("cProfile", "-o FILE")),
        ("python 12 1.5: 99 cycles:u:\n\t7f12 main (a.out)\n", ("perf script", "stackcollapse")),
        ("op    us   calls\nadd   1.5   200\nmul   2.5   100\n", ("table of numbers",)),
        ("[" * 100_000, ("nests",)),
        ('{"traceEvents": []}', ("no timed event",)),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) else "",
)
def test_a_file_that_is_no_profile_is_named_for_what_it_seems(cli, content, words):
    status, _, err = cli("diff", *write(file=content) * 2)
    assert (status, [word for word in words if word not in err]) == (2, [])


def test_methods_of_one_name_stay_apart_although_their_lines_shift(diff):
    base = "m.py(5):_forward 10\nm.py(40):_forward 20\nm.py(70):_forward 30\n"
    _, frames = diff(*write(base=base, head="m.py(8):_forward 10\nm.py(73):_forward 45\n"))
    assert changes(frames) == {
        "forward [line 5] (m.py)": 0,
        "forward [line 40] (m.py)": -20,
        "forward [line 70] (m.py)": 15,
    }


def test_namesakes_are_not_matched_across_another_function(diff):
    def side(*lines):
        others = "m.py(30):_first 1\nm.py(70):_second 1\n"
        return others + "".join(f"m.py({line}):_forward {line}\n" for line in lines)

    _, frames = diff(*write(base=side(10, 50), head=side(50, 90)))
    assert sorted(changes(frames).values()) == [-10, 0, 0, 0, 90]


def test_the_code_after_a_graph_break_matches_when_its_line_shifts(diff):
    def side(*lines):
        return "".join(f"Net.torch_dynamo_resume_in_forward_at_{n} (m.py:{n}) 5\n" for n in lines)

    assert list(changes(diff(*write(base=side(12, 30), head=side(14, 32)))[1]).values()) == [0, 0]


def test_generated_functions_keep_their_order_and_their_shared_hashes():
    def run(first, *letters):
        graphs = {f"forward (<eval_with_key>.{number})" for number in (first, first + 1)}
        return graphs | {f"call (/tmp/x/{c * 2}/c{c * 51}.py)" for c in letters}

    runs = run(9, "a", "b"), run(10, "a", "d")
    renames, notice = match_variants(runs)
    base, head = ({names.get(f, f) for f in own} for own, names in zip(runs, renames, strict=True))
    assert (base, len(head), notice) == (head, 4, None)
    assert renames[0]["forward (<eval_with_key>.9)"] == "forward (<eval_with_key>.10)"


def test_events_that_nest_without_end_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "FRAMES", 1000)
    trace = [{"ph": "X", "name": "f", "ts": n, "dur": 999 - 2 * n} for n in range(100)]
    with pytest.raises(InputError, match="more than 1,000 frames"):
        read(*write(trace=json.dumps(trace)))


def test_a_recursive_function_counts_once_in_callgrind_s_inclusive_cost():
    text = "events: Ir\nfl=a.c\nfn=f\n1 10\ncfn=f'2\ncalls=1 1\n1 50\n"
    text += "fn=f'2\n1 50\ncfn=f'2\ncalls=4 1\n1 90\nfn=g\n1 99\n"
    reading = read(*write(out=text))
    assert reading.profile.stacks["f (a.c)",] == reading.inclusive.stacks["f (a.c)",] == 60


def test_a_cprofile_file_cannot_hold_code():
    Path("file").write_bytes(marshal.dumps({("a.py", 1, "f"): compile("1 / 0", "a.py", "eval")}))
    with pytest.raises(InputError, match="which no profile has"):
        read("file")


SVG = (
    '<?xml version="1.0"?><svg xmlns="http://www.w3.org/2000/svg" xmlns:fg="http://github.com/jonhoo/inferno">'
    + "".join(
        f'<g><title>{name} ({w} samples, 1.00%)</title><rect y="{y}" fg:x="{x}" fg:w="{w}"/></g>'
        for name, y, x, w in (
            ("wrap (b.py:3)", 84, 2, 8),
            ("loop (b.py:7)", 68, 0, 10),
            ("all", 52, 0, 10),
        )
    )
    + "</svg>"
)
STATS = {
    ("b.py", 7, "loop"): (1, 1, 0.1, 0.5, {}),
    ("~", 0, "<len>"): (9, 9, 0.4, 0.4, {("b.py", 7, "loop"): (9, 9, 0.4, 0.4)}),
}
BEGIN_END = [
    {"ph": ph, "name": "f", "ts": ts, "args": {"filename": "a.py", "line": 1}}
    for ts, ph in enumerate("BBEE")
]
WHOLE = {
    **{
        n: (FOLDED / n).read_bytes()
        for n in (
            "torch_stacks.folded",
            "two_rates.json",
            "callgrind.out",
            "evented.json",
            "torch_trace.json",
        )
    },
    "svg": SVG.encode(),
    "cprofile": marshal.dumps(STATS),
    "begin and end": json.dumps(BEGIN_END).encode(),
}
PIECES = st.binary(max_size=3) | st.sampled_from(
    [b"-", b"1e999", b"9" * 400, b"null", b"[]", b'""', b"\n", b"0"]
)


@pytest.mark.parametrize("name", WHOLE)
def test_a_cut_or_damaged_file_gives_a_result_or_a_message(cli, name):
    whole = WHOLE[name]
    Path("whole").write_bytes(whole)
    assert cli("diff", "whole", "whole")[0] == 0

    @given(st.integers(0, len(whole)), st.integers(0, 4) | st.just(len(whole)), PIECES)
    def check(at, removed, added):
        Path("damaged").write_bytes(whole[:at] + added + whole[at + removed :])
        status, _, err = cli("diff", "whole", "damaged", "--svg", "picture.svg", "--normalize")
        assert (status in (0, 2), "Traceback" in err) == (True, False), err

    check()
