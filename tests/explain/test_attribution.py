"""From samples and source files to frames and lines. The samples are drawn from known times."""

import numpy as np
import pytest

from dispatchbench.changes.line_matching import MatchedFile
from dispatchbench.explain.attribution import attribute, function_changes
from dispatchbench.explain.sources import Location, Sources
from dispatchbench.instruments.pyspy.both_sides import Recording
from dispatchbench.measured.replies import FunctionRun
from dispatchbench.profiles.model import Profile
from dispatchbench.render.blocks import Table
from dispatchbench.render.formats.markdown import to_markdown
from dispatchbench.report.summary import summary

from ..builders import case_change, comparison
from ..reports import before_fold, has_line

BASE = """\
def hook(args):
    checked = check(args)
    return run(checked)

def check(args):
    return [type(each) for each in args]
"""
TIMES = {("hook", 2): 200, ("hook", 3): 3000, ("check", 6): 800}


@pytest.fixture
def explained(tmp_path):
    def run(head_source, head_times, head_calls=None, scale=1.0, base=(BASE, TIMES)):
        rng, functions, profiles = np.random.default_rng(0), [], []
        for side, source, times in (("base", *base), ("head", head_source, head_times)):
            (file := tmp_path / f"{side}.py").write_text(source)
            calls = (head_calls if side == "head" else None) or {}
            names = {name: [n for f, n in times if f == name] for name, _ in times}
            functions.append(
                [
                    FunctionRun(f"{f} (lib.py)", str(file), calls.get(f, 1), (*lines,))
                    for f, lines in names.items()
                ]
            )
            shares = np.array([*times.values()]) / sum(times.values())
            stacks = [("timed_loop (<dispatchbench>:4)", f"{f} (lib.py:{n})") for f, n in times]
            draws = rng.multinomial(2000, shares, size=6).tolist()
            profiles.append([Profile(dict(zip(stacks, row, strict=True))) for row in draws])
        recording = Recording("torch.add", tuple(functions), tuple(profiles))
        sources, head_ns = Sources(recording.functions), scale * sum(head_times.values())
        found = attribute(recording, sources, 4000, head_ns)
        verdict, delta = "slower" if head_ns > 4000 else "faster", head_ns - 4000
        case = case_change(
            "add/x/cpu",
            verdict,
            4000,
            head_ns,
            delta,
            delta - 9,
            delta + 9,
            frames=found.frames,
            functions=function_changes(sources),
        )
        return found, summary(comparison([case]))

    return run


def tables(blocks):
    folded = blocks[-1].blocks
    return {block.header[0]: block.rows for block in folded if isinstance(block, Table)}


def items(blocks):
    return [line for line in before_fold(to_markdown(blocks)).splitlines() if line[:2] == "- "]


def test_an_added_line_is_found_and_shifted_lines_are_the_same_lines(explained):
    head = BASE.replace("    checked", "    for _ in range(2): pass\n    checked")
    times = {("hook", 2): 300, ("hook", 3): 200, ("hook", 4): 3000, ("check", 7): 800}
    found, blocks = explained(head, times)
    first, *others = found.frames[0].lines
    assert (first.text, first.base_line, first.head_line) == ("for _ in range(2): pass", None, 2)
    assert {(line.base_line, line.head_line, line.status) for line in others} == {
        (2, 3, None),
        (3, 4, None),
    }
    assert found.is_settled(300)
    (item,) = items(blocks)
    assert has_line(item, "added line `lib.py:2`", f"`{first.text}`")
    columns = [
        [int(cell.replace(",", "")) for cell in row[2:]] for row in tables(blocks)["function"]
    ]
    assert list(map(sum, zip(*columns, strict=True))) == [4000, 4300, 300]


def test_more_calls_are_shown_and_a_function_that_is_no_longer_called_is_marked(explained):
    _, blocks = explained(BASE, {**TIMES, ("check", 6): 2400}, {"check": 3})
    assert tables(blocks)["function"][0][:2] == ("`check (lib.py)`", "3, was 1")
    _, blocks = explained("def hook(args):\n    return run(checked)\n", {("hook", 2): 3000})
    assert tables(blocks)["function"][0][:2] == ("`check (lib.py)` (no longer called)", "0, was 1")


@pytest.mark.parametrize("calls", [2, 1, 0.5])
def test_a_change_spread_over_many_functions_is_explained_only_if_their_calls_agree(
    explained, calls
):
    source = "".join(f"def f{n}(): return {n}\n" for n in range(16))
    times = {(f"f{n}", n + 1): 250 for n in range(16)}
    head_calls = {name: calls for name, _ in times}
    found, _ = explained(source, times, head_calls, scale=2, base=(source, times))
    assert sum(bool(frame.finding) for frame in found.frames) == (16 if calls == 2 else 0)


@pytest.mark.parametrize(
    ("head", "times", "moved_to"),
    [
        (
            BASE.replace("check(", "verify("),
            {("hook", 2): 200, ("hook", 3): 3600, ("verify", 6): 800},
            "verify",
        ),
        (
            BASE.partition("\ndef")[0].replace("check(args)", "[type(each) for each in args]"),
            {("hook", 2): 1000, ("hook", 3): 3600},
            "hook",
        ),
    ],
    ids=["renamed", "inlined"],
)
def test_work_that_only_moved_is_not_the_cause(explained, head, times, moved_to):
    found, blocks = explained(head, times)
    frames = {frame.name: frame for frame in found.frames}
    assert found.frames[0].lines[0].text == "return run(checked)"
    assert "check (lib.py)" not in frames
    assert frames[f"{moved_to} (lib.py)"].moved == pytest.approx(800, rel=0.1)
    assert has_line(items(blocks)[0], "`return run(checked)`")
    # A function whose work only moved has no row. One that changed too says what it took over.
    ((name, *_), _) = tables(blocks)["function"]
    assert name.startswith("`hook (lib.py)`")
    assert ("moved from `check`" in name) == (moved_to == "hook")
    assert Location.of(found.moved["check (lib.py:6)"]).frame == f"{moved_to} (lib.py)"


def test_a_change_that_the_samples_do_not_show_blames_nothing(explained):
    found, blocks = explained(BASE.replace("run(checked)", "run(checked, 1)"), TIMES, scale=1.3)
    assert not any(frame.finding for frame in found.frames)
    assert not found.is_settled(1200)
    assert "No single line stands out" in to_markdown(blocks)
    (item,) = items(blocks)
    assert has_line(item, "edited line `lib.py:3`", "`return run(checked, 1)`, which was")
    assert item.endswith("`return run(checked)`")


def test_lines_match_through_indentation_edits_and_insertions(tmp_path):
    (tmp_path / "a").write_text("first()\ngone = 1\nresult = compute(x)\nlast()\n")
    (tmp_path / "b").write_text("if y:\n    first()\nwholly(new)\nresult = compute(x, y)\nlast()")
    assert MatchedFile.of(str(tmp_path / "a"), str(tmp_path / "b")).to_head == {1: 2, 3: 4, 4: 5}
    assert MatchedFile.of(str(tmp_path / "a"), str(tmp_path / "missing")).to_head == {}
