"""The pull-request summary, checked through a real Markdown parser."""

import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from dispatchbench.base.json_files import dump_json
from dispatchbench.base.notices import Notice
from dispatchbench.base.text import code
from dispatchbench.comparison.model import Pairing
from dispatchbench.explain.case_selection import SharedFrame
from dispatchbench.profiles.frames import FrameChange, FunctionChange, LineChange
from dispatchbench.render.blocks import Details, Name, Table
from dispatchbench.render.formats.markdown import COMMENT_LIMIT, to_markdown
from dispatchbench.report.summary import summary
from dispatchbench.store import comparison_json
from dispatchbench.verdicts.verdict import Margin

from ..builders import case_change, comparison
from ..reports import before_fold, has_line


def slower(case_id="add/subclass/cpu", frames=None):
    return case_change(case_id, "slower", 4078, 4233, 155, 98, 212, 12, 12, frames=frames)


def frame(name, finding=True):
    return FrameChange(name, 900, 1040, 3000, 3150, 80, 200, finding)


EVERY_KIND = comparison(
    [
        case_change("add/tensor/cpu", "unchanged", 1000, 1002, 2, -20, 25, 12, 12),
        slower(frames=(frame("Tensor.__torch_function__"), frame("noise", finding=False))),
        case_change("relu/duck/cpu", "inconclusive", 2000, 2010, 10, -90, 150, 12, 12),
        case_change("add/duck/cpu", "failed", errors={"head": "ValueError: no"}),
        case_change("add/tensor/cuda", "skipped", errors="no GPU"),
    ],
    [Notice("w", "Loud.", "Fix it."), Notice("n", "Quiet.", "Or not.", "note")],
)


def test_the_summary_leads_with_what_matters_and_folds_the_rest():
    shown, folded = to_markdown(summary(EVERY_KIND)).split("<details>")
    assert shown.startswith("### Failed: ")
    assert has_line(shown, "### ", "breaks 1 ", "(`torch`, `base` to `head`)")
    in_order = [
        "ValueError: no",
        "+155 ns",
        "(+98 to +212)",
        "`add/subclass/cpu`: 4,078 to 4,233 ns (+3.8%)",
        "`relu/duck/cpu` (-4.5% to +7.5%)",
        "**Warning:** Loud. Fix it.",
        "+140 ns in `Tensor.__torch_function__`",
    ]
    assert sorted(in_order, key=shown.index) == in_order
    assert "`noise`" not in shown + folded
    for detail in (
        "1 slower, 0 faster, 1 unchanged (within 100 ns or 2%), 1 inconclusive, 1 failed",
        "| `add/subclass/cpu` | slower | +3.8% | +2.4% to +5.2% | 4,078 | 4,233 | +155 |",
        "`Tensor.__torch_function__` |  | 900 | 1,040 | +140 |",
        "| all other functions |  | 3,178 | 3,193 | +15 |",
        "add/tensor/cpu",
        "| `relu/duck/cpu` | inconclusive |",
        "No CUDA call was timed",
        "Quiet.",
        "asv continuous base head",
    ):
        assert detail in folded
        assert detail not in shown
    assert "add/tensor/cuda" not in shown + folded
    assert (shown + folded).isascii()


@pytest.mark.parametrize(
    ("edited", "named"),
    [
        (["outer", "inner", "beside"], "inner"),
        (["outer"], "outer"),
        (["beside"], None),
        (["callee", "inner"], "callee"),
        ([], None),
    ],
)
def test_a_change_in_unedited_lines_is_traced_to_the_edited_function_that_runs_them(edited, named):
    frames = (
        frame("callee (a.py)"),
        FrameChange("outer (a.py)", 10, 10, 4000, 4155),
        FrameChange("inner (a.py)", 10, 12, 3100, 3252),
        FrameChange("beside (a.py)", 10, 13, 10, 13),
    )
    functions = tuple(
        FunctionChange(f.name, 1, 1, (LineChange(f"in_{name}()", None, 7, status="added"),))
        for f in frames
        if (name := f.name.split()[0]) in edited
    )
    case = replace(slower(frames=frames), functions=functions)
    shown = to_markdown(summary(comparison([case]))).split("<details>")[0]
    assert "+140 ns in `callee (a.py)`" in shown
    assert re.findall(r"added line `a.py:7`: `in_(\w+)", shown) == [named] * bool(named)


def test_a_run_of_only_skips_does_not_read_as_a_pass():
    only_skips = comparison([case_change("add/tensor/cuda", "skipped", errors="no GPU")])
    assert to_markdown(summary(only_skips)).startswith("### Unproven: nothing was measured")


@pytest.mark.parametrize(
    "name",
    [
        "__x__",
        "<module>",
        "{lambda()#1}",
        "@x",
        "a|b",
        "`a`",
        "a``b",
        "```",
        "</details>",
        "[a](b)",
    ],
)
def test_users_text_stays_text(name):
    cases = [slower(name, (frame(name),)), case_change("c", "failed", errors=name)]
    markdown = to_markdown(summary(comparison(cases, [Notice("w", code(name), "")], head=name)))
    tokens = MarkdownIt("commonmark").enable("table").parse(markdown)
    inline = [child for token in tokens for child in token.children or ()]
    # Before the fold: the headline, failure and warning, the cause and its example, and the case
    # and frame that explain it. After it: the failure, the case's row, the caption and row of its
    # frames, and the head's line. An id without a slash also stands for its own operand.
    spans = [t.content for t in inline if t.type == "code_inline"]
    assert spans.count(name) == 12 + ("/" not in name)
    assert not [t for t in inline if t.type != "code_inline" and name in t.content]
    (fence,) = (t.content for t in tokens if t.type == "fence")
    assert shlex.split(fence) == ["asv", "continuous", "base", name]


def rows_omitted(markdown):
    return int(re.search(r"\(([\d,]+) rows omitted", markdown)[1].replace(",", ""))


def test_a_long_summary_is_cut_at_whole_rows_and_says_how_many():
    others = [case_change(f"c{n}", "unchanged", 1000, 1002, 2, -20, 25) for n in range(3000)]
    markdown = to_markdown(summary(comparison([*others, slower()])))
    assert len(markdown) < 10_000
    assert 0 < markdown.count("| unchanged |") == 3000 - rows_omitted(markdown)
    assert "| `add/subclass/cpu` | slower |" in markdown
    assert markdown.endswith("</details>\n")


def test_any_other_markdown_is_cut_only_to_the_size_of_a_comment():
    table = Table(("case", "verdict"), "<<", [(Name(f"c{n}"), "unchanged") for n in range(9000)])
    markdown = to_markdown([Details("Cases", [table])])
    assert COMMENT_LIMIT - 700 < len(markdown) <= COMMENT_LIMIT
    assert markdown.count("| unchanged |") == 9000 - rows_omitted(markdown)
    assert markdown.endswith("</details>\n")


def test_a_saved_report_is_shown_again_as_it_was(cli):
    Path("saved.json").write_text(dump_json(comparison_json.to_json(EVERY_KIND)))
    assert cli("report", "saved.json") == (3, to_markdown(summary(EVERY_KIND)), "")
    shown = json.loads(cli("report", "saved.json", "--format=json")[1])
    assert shown == json.loads(Path("saved.json").read_text())
    assert ["frames" in case for case in shown["cases"]] == [False, True, False, False, False]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{", "is damaged"),
        ("[]", "is damaged"),
        ('{"schema": 1}', "missing required field"),
        ('{"schema": 2}', "Upgrade"),
    ],
)
def test_a_bad_saved_report_gets_one_message(cli, content, cause):
    Path("saved.json").write_text(content)
    status, out, err = cli("report", "saved.json")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


def test_an_earlier_run_is_never_overwritten(cli):
    Path("saved.json").write_text(dump_json(comparison_json.to_json(EVERY_KIND)))
    for _ in range(2):
        cli("report", "saved.json", "--out", "kept")
    assert len(list(Path("kept").rglob("summary.md"))) == 2


PAIRED = replace(
    EVERY_KIND,
    cases=(*EVERY_KIND.cases, slower("relu/subclass/cpu"), slower("relu/tensor/cpu")),
    times="raw",
    margin=Margin(50, 0),
    pairing=Pairing(seed=7, pairs=12, cores=2, pinned=True, seconds=61.2),
    settle_command="dispatchbench compare base head -b relu/duck --max-time 120",
    shared_frames=(
        SharedFrame(
            "Tensor.__torch_function__",
            ["add/subclass/cpu"],
            ["add/subclass/cpu", "relu/subclass/cpu"],
        ),
    ),
)


def test_a_paired_summary_gives_the_shared_frame_the_bound_reached_and_the_way_on():
    shown, folded = to_markdown(summary(PAIRED)).split("<details>")
    assert has_line(shown, "| `Tensor.__torch_function__` |", "2 calls on `subclass`")
    assert has_line(shown, "| not known |", "`relu/tensor/cpu`")
    assert "`relu/duck/cpu` (-4.5% to +7.5%)" in shown
    assert "1 unchanged (within 50 ns)," in folded
    assert "rounds" not in shown + folded
    assert "12 pairs of processes" in folded

    unproven = replace(PAIRED, cases=tuple(PAIRED.having("unchanged", "inconclusive")))
    shown = before_fold(to_markdown(summary(unproven)))
    assert has_line(shown, "`relu/duck/cpu` (-4.5% to +7.5%)", "`--max-time 120`")
    assert "-b relu/duck" not in shown


def test_a_paired_comparison_comes_back_whole_from_its_json():
    assert (
        comparison_json.from_json(json.loads(dump_json(comparison_json.to_json(PAIRED)))) == PAIRED
    )


def test_a_saved_report_needs_none_of_the_fields_that_only_compare_fills():
    document = json.loads(dump_json(comparison_json.to_json(EVERY_KIND)))
    for name in ("margin", "partial", "pairing", "settle_command", "shared_frames"):
        del document[name]
    del document["base"]["build_flags"], document["head"]["build_flags"]
    assert comparison_json.from_json(document) == EVERY_KIND
