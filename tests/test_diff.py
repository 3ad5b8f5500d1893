"""``dispatchbench diff``, from files to its table and picture."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dispatchbench.errors import InputError
from dispatchbench.profiles import folded
from dispatchbench.profiles.diff import frame_changes
from dispatchbench.profiles.matching import stable_name
from dispatchbench.profiles.model import Profile
from dispatchbench.results import recording

from .builders import provenance

FOLDED = Path(__file__).with_name("folded")
SVG = "{http://www.w3.org/2000/svg}"


def pair(name):
    base = FOLDED / f"{name}.base.folded"
    return base if base.exists() else FOLDED / f"{name}.folded", FOLDED / f"{name}.folded"


@pytest.fixture
def diff(cli):
    def run(*arguments):
        status, out, err = cli("diff", *arguments, "--format=json")
        assert (status, err) == (0, "")
        document = json.loads(out)
        return document, {frame["name"]: frame for frame in document["frames"]}

    return run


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
    assert document["frames"][0] == {
        "name": "wrap (b.py)",
        "base_self": 300,
        "head_self": 900,
        "base_inclusive": 300,
        "head_inclusive": 900,
    }
    assert changes(frames)["check (b.py)"] == 0


def test_new_and_removed_frames_are_listed_and_drawn(cli, tmp_path):
    _, out, _ = cli("diff", *pair("diff_removed_and_new"), "--svg", "d.svg")
    rows = [line.split() for line in out.splitlines() if "(b.py)" in line]
    assert [(row[0], *row[6:-1]) for row in rows] == [
        ("+90", "new", "check"),
        ("-45", "removed", "wrap"),
        ("+30", "loop"),
    ]
    boxes = {
        group.find(f"{SVG}title").text.splitlines()[0]: group.find(f"{SVG}rect").attrib
        for group in ElementTree.parse(tmp_path / "d.svg").iter(f"{SVG}g")
    }
    new, removed = boxes["[new] check (b.py)"], boxes["[removed] wrap (b.py)"]
    assert float(new["width"]) / float(removed["width"]) == pytest.approx(2, rel=0.01)
    assert new["fill"][1:3] > new["fill"][5:]
    assert removed["fill"][1:3] < removed["fill"][5:]


def test_the_rows_left_out_are_accounted_for(cli):
    _, out, _ = cli("diff", *pair("diff_removed_and_new"), "--top", "1")
    assert "2 other frames: -15 self change in all." in out


@pytest.mark.parametrize("output_format", ["text", "markdown"])
def test_frame_names_stay_text(cli, tmp_path, output_format):
    files = (FOLDED / "crlf.folded", FOLDED / "control_characters.folded")
    _, out, _ = cli("diff", *files, "--svg", "d.svg", "--format", output_format)
    drawn = "".join(ElementTree.parse(tmp_path / "d.svg").getroot().itertext())
    for shown in (out, drawn):
        assert all(name in shown for name in ("<module>", "operator&<T>", "tint\\x1b", "odd\\x00"))


def test_a_very_deep_stack_is_drawn(cli, tmp_path):
    Path("deep").write_text(";".join(f"f{n}" for n in range(4096)) + " 1\n")
    assert cli("diff", "deep", "deep", "--svg", "d.svg")[0] == 0
    assert len(list(ElementTree.parse("d.svg").iter(f"{SVG}g"))) == 2 * 4097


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


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_byte_order_marks(encoding):
    assert folded.parse("a;b 3\r\n".encode(encoding), "f")[0] == Profile({("a", "b"): 3})


def test_the_picture_may_not_replace_a_profile(cli):
    Path("mine").write_text("a 1\n")
    assert cli("diff", "mine", "mine", "--svg", "./mine")[0] == 2
    assert Path("mine").read_text() == "a 1\n"


def test_different_functions_stay_apart():
    names = ["f (a.py:1)", "g (a.py:1)", "f (b.py:1)", "0x1 (a.so)", "0x1 (b.so)", "f1", "f2"]
    assert len(set(map(stable_name, names))) == len(names)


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


def test_the_controlling_process_does_not_import_torch():
    script = (
        "import sys, dispatchbench.cli, dispatchbench.asv_plugin, dispatchbench.explain, "
        "dispatchbench.stored_comparison; print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b"False\n"


stacks = st.lists(st.sampled_from(["a", "b (x.py)", "c d", "<m>"]), min_size=1, max_size=5)
profiles = st.dictionaries(stacks.map(tuple), st.integers(1, 999), min_size=1).map(Profile)


@given(profiles)
def test_writing_and_reading_loses_nothing(profile):
    assert folded.parse(folded.dumps(profile).encode(), "f") == (profile, [])


@given(profiles, profiles)
def test_self_changes_add_up_and_swapping_negates(base, head):
    there = {frame.name: frame.self_change for frame in frame_changes(base, head)}
    assert sum(there.values()) == head.total - base.total
    assert there == {frame.name: -frame.self_change for frame in frame_changes(head, base)}


@given(st.binary() | st.text('ab; 1.-e\n\r#"[]').map(str.encode))
def test_any_bytes_give_a_profile_or_a_clean_error(content):
    try:
        profile, _ = folded.parse(content, "f")
    except InputError:
        return
    assert profile.total > 0
