"""``dispatchbench diff``, from files to its table and picture."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from dispatchbench.store import recording

from ..builders import provenance

FOLDED = Path(__file__).with_name("folded")
SVG = "{http://www.w3.org/2000/svg}"


def pair(name):
    base = FOLDED / f"{name}.base.folded"
    return base if base.exists() else FOLDED / f"{name}.folded", FOLDED / f"{name}.folded"


def write(**files):
    for name, text in files.items():
        Path(name).write_text(text)
    return list(files)


def changes(frames):
    return {name: frame["head_self"] - frame["base_self"] for name, frame in frames.items()}


@pytest.mark.parametrize(
    ("name", "total", "frame", "own", "inclusive"),
    [
        ("empty_stack", 20, "[no frames]", 4, 4),
        ("comment_lines", 6, "loop (b.py)", 6, 6),
        ("crlf", 7, "<module> (b.py)", 2, 7),
        ("control_characters", 7, "operator&<T> (libext.so)", 4, 4),
        ("semicolon_in_symbol", 8, "pack<[f32; 4]> (libext.so)", 6, 6),
        ("multiline_command", 27, 'process:"python -c import b; n = 5\nb.go(n)"', 0, 27),
        ("recursion", 10, "wrap (b.py)", 9, 9),
        ("diff_line_numbers", 55, "loop (b.py)", 55, 55),
        ("diff_aslr", 50, "[unknown] (libc.so.6)", 0, 50),
    ],
)
def test_awkward_files_that_show_no_change(diff, name, total, frame, own, inclusive):
    document, frames = diff(*pair(name))
    assert (document["base_total"], document["head_total"]) == (total, total)
    assert (frames[frame]["head_self"], frames[frame]["head_inclusive"]) == (own, inclusive)
    assert set(changes(frames).values()) == {0}
    assert document["warnings"] == []


def test_the_json_contract_and_that_counts_are_not_rescaled(diff):
    document, frames = diff(*pair("diff_share_scaling"))
    assert (document["schema"], document["unit"]) == (1, "samples")
    contract = {
        "name": "wrap (b.py)",
        "base_self": 300,
        "head_self": 900,
        "base_inclusive": 300,
        "head_inclusive": 900,
    }
    assert document["frames"][0].items() >= contract.items()
    assert changes(frames)["check (b.py)"] == 0


def test_normalizing_scales_the_base_to_the_head_and_floors_nothing(cli, diff):
    document, frames = diff(*pair("diff_rounding"), "--normalize", "--folded", "both")
    assert (document["unit"], document["head_total"]) == ("normalized", 2)
    assert document["base_total"] == pytest.approx(2)
    assert sum(frame["base_self"] for frame in frames.values()) == pytest.approx(2)
    columns = [line.split()[-2] for line in Path("both").read_text().splitlines()]
    assert sum(map(float, columns)) == pytest.approx(2)
    assert "These are shares" in cli("diff", *pair("diff_rounding"), "--normalize")[1]


def test_new_and_removed_frames_are_labelled(cli, diff):
    _, out, _ = cli("diff", *pair("diff_removed_and_new"))
    rows = [line.split() for line in out.splitlines() if "(b.py)" in line][:3]
    assert [(row[0], *row[7:-1]) for row in rows] == [
        ("+90", "new", "check"),
        ("-45", "removed", "wrap"),
        ("+30", "loop"),
    ]
    statuses = [frame.get("status") for frame in diff(*pair("diff_removed_and_new"))[0]["frames"]]
    assert statuses == ["new", "removed", None]


def test_the_rows_left_out_are_accounted_for(cli):
    _, out, _ = cli("diff", *pair("diff_removed_and_new"), "--top", "1")
    assert "2 other frames: -15 self change in total." in out


@pytest.mark.parametrize("output_format", ["text", "markdown"])
def test_frame_names_stay_text(cli, tmp_path, output_format):
    files = (FOLDED / "crlf.folded", FOLDED / "control_characters.folded")
    _, out, _ = cli("diff", *files, "--svg", "d.svg", "--format", output_format)
    drawn = "".join(ElementTree.parse(tmp_path / "d.svg").getroot().itertext())
    for shown in (out, drawn):
        assert all(name in shown for name in ("<module>", "operator&<T>", "tint\\x1b", "odd\\x00"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ((FOLDED / "no_samples.folded").read_bytes(), "has no samples. py-spy writes"),
        ((FOLDED / "negative_count.folded").read_bytes(), "line 2: the count -3 is negative"),
        (b'<?xml version="1.0"?>\n<svg>\nwidth 3\n', "is an SVG"),
        (b"Dear reader,\n", "is not a folded profile"),
        (b"a nan\nb inf\n", "is not a folded profile"),
        (None, "No such file"),
    ],
)
def test_bad_files_get_one_message(cli, content, cause):
    if content is not None:
        Path("bad").write_bytes(content)
    status, out, err = cli("diff", FOLDED / "crlf.folded", "bad")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "`bad`" in err
    assert cause in err


def test_an_unreadable_line_is_named_and_the_rest_is_used(diff):
    Path("cut").write_text("a;b 3\na;c\na 2\n")
    document, _ = diff("cut", FOLDED / "crlf.folded")
    assert document["base_total"] == 5
    assert "(line 2)" in document["warnings"][0]["message"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["a", "b", "--svg", "./a"], "would overwrite"),
        (["a", "b", "--folded", "b"], "would overwrite"),
        (["a", "b", "--svg", "x", "--folded", "x"], "the file of `--svg`"),
        (["a", "b", "--svg", "-"], "needs a file name"),
        (["a", "b", "--svg", "."], "it is a folder"),
        (["a"], "Give BASE_FILE and HEAD_FILE"),
        (["--base", "a", "b"], "Give BASE_FILE and HEAD_FILE"),
        (["-", "-"], "Only one of the files"),
        (["--base", "a", "./a", "--head", "b"], "given twice"),
        (["a", "b", "--focus", "("], "not a regular expression"),
        (["a", "b", "--focus", "zzz"], "matches no frame"),
        (["a", "b", "--base-ns=1"], "or neither"),
        (["a", "b", "--base-ns=1", "--head-ns=2", "--normalize"], "both set the scale"),
    ],
)
def test_bad_usage_gets_one_message_and_loses_nothing(cli, arguments, cause):
    files = write(a="f 1\n", b="f 2\n")
    status, out, err = cli("diff", *arguments)
    assert (status, out, cause in err) == (2, "", True)
    assert [Path(file).read_text() for file in files] == ["f 1\n", "f 2\n"]


LAYERS = {
    "base": "main;a;leaf 1000\nmain;b;leaf 1000\nmain;b;other 1000\nidle 500\n",
    "head": "main;a;leaf 1100\nmain;b;leaf 1600\nmain;b;other 1300\nidle 510\n",
}


def test_the_biggest_change_comes_with_the_path_that_carries_most_of_it(cli):
    out = cli("diff", *write(**LAYERS))[1]
    assert out.endswith("self change is +700. This call path accounts for +600:\n\nmain\nb\nleaf\n")
    out = cli("diff", "base", "head", "--sort=inclusive", "--top=3")[1]
    assert [line.split()[-1] for line in out.splitlines()[3:6]] == ["main", "b", "leaf"]
    assert "3 other frames: +310 self change in total." in out


def test_a_long_path_is_cut_in_the_middle_and_recursion_is_counted(cli):
    stack = ";".join([*(f"f{n}" for n in range(30)), *["again"] * 500, "leaf"])
    out = cli("diff", *write(base=f"{stack} 1\n", head=f"{stack} 90\n"), "--top=1")[1]
    path = [line.split() for line in out.rpartition(":\n\n")[2].splitlines()]
    assert path[:3] == [["f0"], ["f1"], ["(24", "more", "frames)"]]
    assert path[-2:] == [["again", "500", "times"], ["leaf"]]


def test_a_focus_keeps_whole_stacks_and_accounts_for_the_rest(cli, diff):
    document, frames = diff(*write(**LAYERS), "--focus", "^a$", "--focus", "idle")
    assert changes(frames) == {"leaf": 100, "idle": 10, "main": 0, "a": 0}
    assert (document["base_unfocused"], document["head_unfocused"]) == (2000, 2900)
    assert "2,500 in base and 3,410 in head" in cli("diff", "base", "head", "--focus=^a$")[1]
    _, frames = diff("base", "head", "--focus=idle", "--base-ns=350", "--head-ns=451")
    assert (frames["idle"]["base_self"], frames["idle"]["head_self"]) == pytest.approx((50, 51))


def test_a_hidden_frame_gives_its_time_to_its_caller(diff):
    document, frames = diff(*write(**LAYERS), "--hide", "leaf|idle", "--hide", "zzz")
    assert changes(frames) == {"b": 600, "other": 300, "a": 100, "[hidden]": 10, "main": 0}
    assert (document["base_total"], document["warnings"][0]["code"]) == (3500, "hid-nothing")


def test_changes_within_sampling_noise_are_marked(cli, diff):
    _, frames = diff(*write(**LAYERS))
    assert [frames[name]["finding"] for name in ("leaf", "other", "idle")] == [True, True, False]
    assert [frames[name]["inclusive_finding"] for name in ("b", "a")] == [True, False]
    rows = {line.split()[-1]: line for line in cli("diff", "base", "head")[1].splitlines()[3:9]}
    assert ("+10 ~" in rows["idle"], "~" in rows["leaf"]) == (True, False)


def test_several_files_a_side_give_a_mean_and_an_error_from_their_spread(diff):
    def side(name, steady, unsteady):
        return write(**{f"{name}{n}": f"s {steady}\nu {u}\n" for n, u in enumerate(unsteady)})

    base, head = side("b", 10_000, [8000, 10_000, 12_000]), side("h", 11_000, [9000, 13_000])
    document, frames = diff("--base", base[0], "--base", *base[1:], "--head", *head)
    assert (document["base_files"], document["base_total"], document["head_total"]) == (
        3,
        2e4,
        22e3,
    )
    assert changes(frames) == {"s": 1000, "u": 1000}
    assert (frames["s"]["finding"], frames["u"]["finding"]) == (True, False)
    assert diff(base[1], head[1])[1]["u"]["finding"]


def test_fractional_counts_get_no_made_up_noise(diff):
    document, frames = diff(*write(base="a 0.5\n", head="a 0.75\n"))
    assert ("finding" in frames["a"], document["notes"][0]["code"]) == (False, "noise-unknown")


def test_the_two_column_form_holds_every_stack_on_one_plain_line(cli):
    files = write(base="a;p<[u8; 4]> 3\ngone 1e-7\n", head='process 1:"x\ny";f (a.py:1) 2\n')
    assert cli("diff", *files, "--folded", "both")[0] == 0
    assert Path("both").read_text().splitlines() == [
        "a;p<[u8: 4]> 3 0",
        "gone 0.0000001 0",
        'process:"x\\ny";f (a.py) 0 2',
    ]


def test_given_times_turn_samples_into_ns(diff):
    document, frames = diff(*pair("diff_share_scaling"), "--base-ns=1000", "--head-ns=2000")
    assert (document["unit"], changes(frames)["wrap (b.py)"]) == ("ns", 1000)


def test_recorded_times_are_corrected_for_drift_and_only_trusted_for_their_own_file(diff):
    for name, raw_ns, ratio in (("base", 4000, 2.0), ("head", 8000, 2.5)):
        timing = recording.Timing("c", raw_ns, ratio, "wide", provenance(name))
        recording.save(Path(name), "a 10\n", timing)
    document, _ = diff("base", "head")
    assert (document["unit"], document["base_total"], document["head_total"]) == ("ns", 4000, 5000)

    Path("head").write_text("a 11\n")
    document, _ = diff("base", "head")
    assert (document["unit"], document["warnings"][0]["code"]) == ("samples", "one-timing")


@pytest.mark.slow
def test_the_controlling_process_does_not_import_torch():
    script = (
        "import sys, dispatchbench.cli, dispatchbench.asv_plugin, dispatchbench.api;"
        "dispatchbench.cli.make_parser(); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b"False\n"


@pytest.mark.slow
def test_diff_does_not_wait_for_numpy_to_import():
    script = (
        "import sys, dispatchbench.cli as c; c.make_parser('diff'); print('numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b"False\n"
