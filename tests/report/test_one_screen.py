"""The summary's first screen: its size, its order, and a row for each cause."""

import io
import json
import re
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from dispatchbench.base.json_files import dump_json
from dispatchbench.base.notices import Notice
from dispatchbench.base.text import code
from dispatchbench.changes.coverage import Change, ChangedFile
from dispatchbench.profiles.frames import FrameChange, FunctionChange, LineChange
from dispatchbench.render.formats.markdown import to_markdown
from dispatchbench.render.terminal import print_blocks
from dispatchbench.report.summary import summary
from dispatchbench.store import comparison_json
from dispatchbench.targets import statements
from dispatchbench.verdicts.memory_rule import of_bytes, of_cycles
from dispatchbench.verdicts.model import Effect, Metric, Reason

from ..builders import case_change, comparison, provenance
from ..reports import before_fold, has_line

FILE = "lib/core.py"
CALLS = ("relu", "add", "mul")


def timed(case_id, delta, verdict=None, reason=None, **fields):
    verdict = verdict or ("slower" if delta > 0 else "faster")
    cost = 4000, 4000 + delta, delta, delta - 100, delta + 100, 6, 6, reason
    return case_change(case_id, verdict, *cost, **fields)


def pooled(operand="sub", delta=90):
    return [timed(f"{call}/{operand}/cpu", delta, "inconclusive", Reason.POOLED) for call in CALLS]


def effect(names, cases, delta, **changes):
    verdict = "slower" if delta > 0 else "faster"
    functions, calls = tuple((FILE, name) for name in names), {case.id: 1.0 for case in cases}
    return replace(
        Effect(functions, calls, verdict, delta, delta - 20, delta + 20, verdict), **changes
    )


def run(cases, *effects, not_run=(), **fields):
    running = {name: tuple(each.calls) for each in effects for _, name in each.functions}
    changes = (Change(FILE, *each) for each in (running | dict.fromkeys(not_run, ())).items())
    return replace(comparison(cases), changes=tuple(changes), effects=effects, **fields)


def profiled(function, delta, *lines):
    """Return the frames of a case whose whole change is in one function."""
    name = f"{function} ({FILE})"
    return (FrameChange(name, 2000, 2000 + delta, 2000, 2000 + delta, finding=True, lines=lines),)


def cause(name, operand, delta, calls=CALLS, text="step"):
    """Return an effect's cases, of which the first has a profile with four lines, and itself."""
    lines = [
        LineChange(f"{text}_{n}()", n, n, 500, 500 + delta / 4, "edited", True, f"old_{text}()")
        for n in range(1, 5)
    ]
    first, *rest = (timed(f"{call}/{operand}/cpu", delta) for call in calls)
    cases = [replace(first, frames=profiled(name, delta, *lines)), *rest]
    return cases, effect([name], cases, delta)


def of_causes(*causes, others=(), **fields):
    cases = [case for own, _ in causes for case in own]
    return run([*cases, *others], *(each for _, each in causes), **fields)


def first_screen(result):
    return before_fold(to_markdown(summary(result)))


def rows(result):
    lines = [line for line in first_screen(result).splitlines() if line.startswith("| ")]
    return [line.strip("| ").split(" | ") for line in lines[2:]]


def as_json(result):
    return json.loads(dump_json(comparison_json.to_json(result)))


THREE = cause("hook", "sub", 800), cause("wrap", "duck", 400), cause("unwrap", "wrapper", -600)
WARNINGS = tuple(Notice(f"w{n}", f"Warning {n}.", "Fix it.") for n in range(5))
FAILURES = [case_change(f"f{n}/sub/cpu", "failed", errors={"head": f"Error {n}"}) for n in range(4)]
HIDDEN = {
    "first_call": Metric("slower", 1e5, 3e8),
    "retained_bytes": of_bytes(0, 1600),
    "cycle_objects": of_cycles(0, 3),
}
WORSE = timed("log/sub/cpu", 0, "unchanged", metrics=HIDDEN)
DIFFERING = timed(
    "sum/sub/cpu", 0, "unchanged", metrics={"results": Metric("inconclusive", details=("a",) * 3)}
)
QUADRATIC = [timed(f"size:n={n}/sub/cpu", 5 * n * n) for n in (4, 16, 64)]
BUSY = {"others": [*FAILURES, WORSE], "notices": WARNINGS, "not_run": ["unused"]}


@pytest.mark.parametrize(
    "result",
    [
        of_causes(*THREE),
        of_causes(*THREE, notices=WARNINGS, not_run=["unused"]),
        of_causes(*THREE, **BUSY),
        of_causes(
            (QUADRATIC, effect(["scan"], QUADRATIC, 900)),
            *THREE[1:],
            **{**BUSY, "others": [*FAILURES, WORSE, DIFFERING]},
            import_time=Metric("slower", 2e6, 2e9),
        ),
    ],
    ids=["plain", "warnings", "busy", "everything"],
)
def test_three_causes_take_at_most_20_lines_and_no_warning_is_lost(result):
    whole = to_markdown(summary(result))
    assert len([line for line in before_fold(whole).splitlines() if line]) <= 20
    assert [row[0] for row in rows(result)] == [code(e.functions[0][1]) for e in result.effects]
    assert all(whole.count(notice.message) == 1 for notice in result.notices)
    assert ("**Warning:**" in before_fold(whole)) == bool(result.notices)


def test_the_four_parts_come_in_order_with_one_explanation_for_each_direction():
    shown = first_screen(of_causes(*THREE, not_run=["unused"]))
    assert has_line(shown, "### Regressed: ", "slower", "faster", "(`torch`, `base` to `head`)")
    in_order = [
        "### ",
        "| `hook` |",
        "| `wrap` |",
        "| `unwrap` |",
        "`unused`",
        "+200 ns at the edited line",
        "-150 ns at the edited line",
    ]
    assert sorted(in_order, key=shown.index) == in_order
    assert "+100 ns at" not in shown


@pytest.mark.parametrize("length", [10, 150])
def test_a_large_run_has_under_10000_characters_and_keeps_its_first_screen(length):
    long, calls = "x" * length, [f"call{n}{'y' * length}" for n in range(60)]
    causes = [
        cause(f"f{n}{long}", f"t{n}{long}", (900 - 50 * n) * (-1) ** n, calls, long)
        for n in range(10)
    ]
    setup = "\n".join(f"a{n} = {n}" for n in range(3000))
    head = provenance("head", statements=statements.parse(["a1 + a2"], [setup]))
    command = f"dispatchbench compare base head '--setup={setup}'"
    result = of_causes(*causes, **BUSY, head=head, commands=(command,))
    whole = to_markdown(summary(result))
    assert len(whole) < 10_000
    assert whole.startswith("### Failed: ")
    assert whole.count("<details>") == whole.count("</details>") == 1
    for words in (f"| `f0{long}` | **slower**", f"| `f1{long}` | **faster**", "`unused`"):
        assert words in before_fold(whole)
    assert "300 slower, 300 faster" in whole


def test_a_row_gives_the_cost_who_pays_it_and_the_plainest_call():
    ((name, cost, paid_by),) = rows(run(pooled(), effect(["hook"], pooled(), 80)))
    assert (name, cost) == ("`hook`", "**slower**: +80 ns per call (+60 to +100)")
    assert has_line(paid_by, "3 calls", "`sub`", "+2.0%")
    assert has_line(
        paid_by.partition("For example")[2], "`add/sub/cpu`", "4,000 to 4,090 ns", "+2.2%"
    )


def test_functions_that_always_run_together_share_a_row():
    ((names, cost, *_),) = rows(run(pooled(), effect(["f", "g"], pooled(), 90)))
    assert (has_line(names, "`f`, `g`", "together"), "+90 ns" in cost) == (True, True)


def test_cases_that_disagree_get_a_range_and_the_worst_is_the_example():
    cases = [timed("add/sub/cpu", 150), timed("mul/sub/cpu", 900)]
    ((_, cost, paid_by),) = rows(run(cases, effect(["f"], cases, 525, spread_ns=(150, 900))))
    assert (has_line(cost, "+150 to +900 ns", "disagree"), "525" in cost) == (True, False)
    assert "+3.8% to +22.5%" in paid_by
    assert has_line(paid_by.partition("For example")[2], "`mul/sub/cpu`", "4,900")


def test_a_cost_that_a_saving_outweighs_is_shown_as_offset_and_is_no_regression():
    alone, both = [timed("add/duck/cpu", -900)], [timed("add/sub/cpu", -500)]
    saving = effect(["saves"], alone + both, -900)
    result = run(alone + both, saving, effect(["costs"], both, 400, overall="inconclusive"))
    costs, saves = (" ".join(row[:2]) for row in rows(result))
    assert has_line(costs, "`costs`", "slower", "+400 ns", "offset")
    assert (has_line(saves, "`saves`", "faster", "-900 ns"), "offset" in saves) == (True, False)
    assert result.outcome.name == "clear"


def test_a_pool_that_is_slower_is_a_regression_although_no_case_is():
    result = run(pooled(), effect(["hook"], pooled(), 90))
    outcome = result.outcome
    assert (result.having("slower"), outcome.name, outcome.status()) == ([], "regressed", 1)
    assert "`hook`" in outcome.grounds[0].message
    assert has_line(first_screen(result), "### Regressed: ", "slower")
    assert "Not measured" not in first_screen(result)


def test_only_a_case_that_no_pool_vouches_for_makes_a_run_unproven():
    cases = pooled(delta=5)
    same = effect(["hook"], cases, 5, verdict="unchanged", overall="unchanged")
    outcome = run(cases, same).outcome
    assert (outcome.name, outcome.status(strict=True)) == ("clear", 0)
    alone = run([timed(cases[0].id, 5, "inconclusive"), *cases[1:]], same)
    assert alone.outcome.name == "unproven"
    assert has_line(first_screen(alone), "no verdict", f"`{cases[0].id}`")


def test_the_json_has_a_verdict_for_each_change_and_comes_back_whole():
    mixed = [timed("add/duck/cpu", -150), timed("mul/duck/cpu", -900)]
    effects = effect(["f", "g"], pooled(), 90), effect(["h"], mixed, -525, spread_ns=(-900, -150))
    result = run(pooled() + mixed, *effects, not_run=["unused"])
    names = "verdict", "delta_ns", "low_ns", "high_ns", "together_with", "cases_disagree"
    assert {c["function"]: [c[name] for name in names] for c in as_json(result)["changes"]} == {
        "f": ["slower", 90, 70, 110, ["g"], False],
        "g": ["slower", 90, 70, 110, ["f"], False],
        "h": ["faster", -525, -545, -505, [], True],
        "unused": [None, None, None, None, [], False],
    }
    assert comparison_json.from_json(as_json(result)) == result


@pytest.mark.parametrize(
    "damage", [{"functions": []}, {"calls": {}}, {"calls": {"a/b/cpu": 1}}, {"verdict": "failed"}]
)
def test_a_damaged_effect_gets_one_message(cli, tmp_path, damage):
    document = as_json(run(pooled(), effect(["f"], pooled(), 90)))
    document["effects"][0] |= damage
    (tmp_path / "saved.json").write_text(json.dumps(document))
    status, out, err = cli("report", "saved.json")
    assert (status, out, err.count("\n"), "effects" in err) == (2, "", 1, True)


@pytest.mark.parametrize("stored", ["2a68e6f"], indirect=True)
def test_reversing_the_sides_reverses_the_verdict_on_a_change(cli, stored, checkout, tmp_path):
    (file,) = tmp_path.glob("data/**/*.comparison")
    saved, hook = comparison_json.load(file, "a run"), "Metres.__torch_function__"
    calls = dict.fromkeys((case.id for case in saved.having("slower")), 1.0)
    found = Effect((("metres/__init__.py", hook),), calls, "slower", 2200, 2100, 2350, "slower")
    file.write_text(dump_json(comparison_json.to_json(replace(saved, effects=(found,)))))

    def verdict_on_hook(*sides):
        document = json.loads(cli("report", *sides, "--format=json")[1])
        (change,) = (each for each in document["changes"] if each["function"] == hook)
        return [change[name] for name in ("verdict", "delta_ns", "low_ns", "high_ns")]

    assert verdict_on_hook("base", "slow") == ["slower", 2200, 2100, 2350]
    assert verdict_on_hook("slow", "base") == ["faster", -2200, -2350, -2100]
    shown = before_fold(cli("report", "slow", "base")[1])
    assert has_line(shown, f"`{hook}`", "faster", "-2,200 ns per call (-2,350 to -2,100)")


def test_an_edited_line_appears_once_with_both_texts_and_a_moved_line_not_at_all():
    edited = LineChange("y = [g(x) for x in xs]", 7, 8, 100, 400, "edited", True, "y = xs")
    moved = LineChange("return y", 3, 9, 0, 200, "moved", True)
    frames = profiled("f", 500, edited, moved) + profiled("f.<listcomp>", 300, edited)
    functions = tuple(FunctionChange(frame.name, 1, 1, frame.lines) for frame in frames)
    case = timed("add/sub/cpu", 800, frames=frames, functions=functions)
    whole = to_markdown(summary(run([case], effect(["f"], [case], 800))))
    assert (whole.count(edited.text), whole.count(edited.base_text)) == (1, 1)
    assert has_line(whole, "+600 ns", f"`{FILE}:8`", f"`{edited.text}`, which was `y = xs`")
    assert moved.text not in whole


def test_a_function_that_only_the_base_calls_is_not_said_to_be_removed():
    gone = FrameChange(f"check ({FILE})", 600, 0, 600, 0, finding=True, base_calls=1, head_calls=0)
    whole = to_markdown(summary(run([timed("add/sub/cpu", -600, frames=(gone,))])))
    for part in whole.split("<details>"):
        assert has_line(part, f"`check ({FILE})`", "no longer called", "-600")
    assert "removed" not in whole


@pytest.mark.parametrize(
    "text", ["__x__", "<b>", "@x", "a|b", "`a`", "a``b", "</details>", "[a](b)", "**a**", "#1"]
)
def test_users_text_stays_text_in_every_part(text):
    def own(part):
        return f"{part} {text}"

    line = LineChange(own("line"), 1, 1, 0, 800, "edited", True, own("was"))
    slower = timed(f"add/{own('operand')}".replace("</", "<") + "/cpu", 800)
    slower = replace(slower, frames=profiled("f", 800, line), expression=own("expression"))
    metrics = {
        "first_call": Metric("slower", 1e5, 3e8, details=(own("import"),)),
        "cycle_objects": replace(of_cycles(0, 3), details=(own("type"),)),
        "results": Metric("inconclusive", details=("value", own("base"), own("head"))),
    }
    others = [
        timed("log/sub/cpu", 0, "unchanged", metrics=metrics),
        case_change("a/b/cpu", "failed", errors=own("error")),
    ]
    result = run(
        [slower, *others],
        effect([own("cause"), own("twin")], [slower], 800),
        not_run=[own("unused")],
        changed_files=(ChangedFile(own("file"), True, ()),),
    )
    markdown = MarkdownIt("commonmark").enable("table")
    tokens = markdown.parse(first_screen(result))
    spans = {t.content for each in tokens for t in each.children or () if t.type == "code_inline"}
    parts = "line was expression import type base head error cause twin unused file"
    assert {own(part) for part in parts.split()} | {slower.id.split("/")[1]} <= spans
    tokens = markdown.parse(to_markdown(summary(result)))
    prose = [t for each in tokens for t in each.children or () if t.type != "code_inline"]
    assert {t.type for t in prose} <= {"text", "strong_open", "strong_close"}
    assert not [t.content for t in prose if text in t.content]


def test_an_80_column_terminal_shows_every_name_and_number_of_the_first_screen():
    result = of_causes(*THREE, others=[FAILURES[0], WORSE], not_run=["unused"])
    console = Console(file=io.StringIO(), width=80, force_terminal=True, record=True)
    print_blocks(summary(result, public=False)[:-1], console)
    printed, markdown = console.export_text(), first_screen(result)
    assert max(map(len, printed.splitlines())) <= 80
    assert not {"`", "*", "|", "\N{HORIZONTAL ELLIPSIS}"} & set(printed)
    wanted = [*re.findall(r"`(\S+?)`", markdown), *re.findall(r"[+-]?\d[\d,.]*\d%?", markdown)]
    assert {"hook", "+800", "4,800", "+20.0%", "step_1()"} <= set(wanted)
    assert [word for word in wanted if word not in printed] == []


def test_a_slower_pool_is_explained_by_its_costs_even_if_the_profiled_case_read_faster():
    cases = pooled(delta=-5)
    added = LineChange("check()", None, 4, 0, 90, "added", True)
    saving = LineChange("done()", 5, 6, 95, 0, "edited", True, "finish()")
    cases[0] = replace(cases[0], frames=profiled("hook", -5, added, saving))
    shown = first_screen(run(cases, effect(["hook"], cases, 90)))
    assert (has_line(shown, "+90 ns at the added line"), "done()" in shown) == (True, False)
    assert has_line(shown, "Why it is slower", "net change is -5 ns")


def test_the_call_without_a_verdict_is_one_that_runs_the_change():
    own, other = timed("add/sub/cpu", 5, "inconclusive"), timed("log/duck/cpu", 900, "inconclusive")
    undecided = effect(["hook"], [own], 5, verdict="inconclusive", overall="inconclusive")
    shown = first_screen(run([own, other, timed("mul/duck/cpu", 0, "unchanged")], undecided))
    assert (has_line(shown, "there is no verdict on", own.id), other.id in shown) == (True, False)


def test_functions_that_run_together_are_free_only_together():
    cases, free = pooled("duck", 5), {"verdict": "unchanged", "overall": "unchanged"}
    shown = first_screen(of_causes(THREE[0], (cases, effect(["f", "g"], cases, 5, **free))))
    assert has_line(shown, "no measurable cost in `f`, `g`, taken together")
