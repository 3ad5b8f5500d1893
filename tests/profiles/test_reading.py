"""Profiles as people save them, the limits on them, and what real py-spy writes."""

import gzip
import json
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from dispatchbench.base.errors import InputError
from dispatchbench.profiles import limits
from dispatchbench.profiles.matching import stable_name
from dispatchbench.profiles.reading import read

from ..reports import method

TEXT = "main (a.py:1);caf\xe9 (a.py:2) 3\nmain (a.py:1) 4\n"
STACKS = {("main (a.py:1)", "caf\xe9 (a.py:2)"): 3, ("main (a.py:1)",): 4}


def reading(content, rename=str):
    Path("file").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read("file", rename)


def speedscope(samples, weights=None, **changes):
    frames = [{"name": "main", "file": "a.py", "line": 1}, {"name": "thread (1)", "file": ""}]
    weights = [0.01] * len(samples) if weights is None else weights
    profile = {"type": "sampled", "unit": "seconds", "samples": samples, "weights": weights}
    document = {"exporter": "py-spy@0.4.4", "shared": {"frames": frames}, "profiles": [profile]}
    return json.dumps({**document, **changes})


SAVED = {
    "cr": TEXT.replace("\n", "\r"),
    "crlf twice": TEXT.replace("\n", "\r\r\n"),
    "no last line end": TEXT.strip(),
    "tabs": TEXT.replace(") 3", ")\t3"),
    "padded": "\n\n  " + TEXT.replace(";", " ; ").replace("\n", "  \n\t"),
    "stray separators": ";" + TEXT.replace(";", ";;").replace(") 4", "); 4;"),
    "comments": f"# rate: 500\n#\n{TEXT}  # done\n",
    "whole fractions": TEXT.replace(" 3", " 3.0").replace(" 4", " 0.4e1"),
    "repeats and zeros": TEXT.replace(" 4", " 1\nmain (a.py:1) 3\nunseen 0"),
    "joined files": "\ufeff" + TEXT.replace("3\n", "3\n\ufeff") + "\0\0\x1a",
    "gzip": gzip.compress(TEXT.encode()),
    "gzip in two members": b"".join(gzip.compress(line.encode()) for line in TEXT.splitlines(True)),
    "gzip of utf-16": gzip.compress(TEXT.encode("utf-16")),
    **{
        name: TEXT.encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
    },
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_however_it_was_saved_it_reads_the_same(content):
    result = reading(content)
    assert (result.profile.stacks, result.notices) == (STACKS, ())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_however_json_was_saved_it_reads_the_same(encoding):
    text = speedscope([[0]]).replace("main", "caf\xe9").replace(", ", ",\r\n")
    assert reading(text.encode(encoding)).profile.stacks == {("caf\xe9 (a.py:1)",): 1}


def test_a_stray_byte_does_not_spoil_json():
    content = speedscope([[0]], note="main").replace("main", "caf\xe9").encode("latin-1")
    assert reading(content).profile.stacks == {("caf\ufffd (a.py:1)",): 1}


def test_a_stray_byte_stays_in_its_name():
    assert reading(b"a\xff 1\na\xfe 2\n").profile.stacks == {("a\\xff",): 1, ("a\\xfe",): 2}


@pytest.mark.parametrize(
    "stack",
    [
        ("f<[[u8; 4]; 2]>", "g<[u8;4]>"),
        ("<module> (odd;name.py:1)", "f (a.py:2)"),
        ("cut_short(int", "next(char)", "operator()", "operator[]", "operator<", "operator>"),
        ("line\u2028separator", "form\x0cfeed", "step 2"),
        ("{closure}", "<svg>", "#3"),
        ('process 1:"python -c x="a";y=2;print("b")"', "<module> (<string>:1)"),
        ('process 1:"sh -c a; b 7\n\n# c\nprint "d"\ne"', 'process 2:"x\ny"', "f (a.py:1)"),
        ('process 1:"python"', "thread (5): MainThread"),
        ('process 1:"python a\nb"',),
        ('process 1:"python"', "main"),
        ('process 1:"python -c n = 5\ngo()"',),
        ('process 1:"python -c s = "x";t = (f());u=1\ngo()"', "<module> (<string>:2)"),
    ],
)
def test_a_name_may_hold_anything(stack):
    result = reading(f"{';'.join(stack)} 5\nnext 1\n")
    assert (result.profile.stacks, result.notices) == ({stack: 5, ("next",): 1}, ())


@pytest.mark.parametrize(
    ("content", "total", "code", "words"),
    [
        ("a 1\nb\nc 1,234\nd 2\n", 3, "unreadable-lines", "(line 2, 3)"),
        ('process 1:"never closed\na 1\n', 1, "unreadable-lines", "(line 1)"),
        ('process 1:"cut"\nf (a.py:3) 50\nsay "x" 7\n', 57, "unreadable-lines", "(line 1)"),
        ("a 1\n#b;c 5\n", 1, "commented-stacks", "(line 2)"),
        ("a 1 2\nb 3 4\n", 6, "two-columns", "two numbers"),
    ],
)
def test_nothing_is_left_out_in_silence(content, total, code, words):
    result = reading(content)
    (notice,) = result.notices
    assert (result.profile.total, notice.code, words in notice.message) == (total, code, True)


@pytest.mark.parametrize(
    "line",
    [
        "P12;T0:13;/app/a.py:f:7 150",
        "P12;T7f3a;/app/a.py:f:7 150,0,-64",
        "P12;Thread 7f3a;f (/app/a.py);L7 150",
    ],
)
def test_austin_matches_as_py_spy_does_and_counts_its_samples(line):
    result = reading(f"# austin: 3\n{line}\n{line}\n", stable_name)
    assert result.profile.stacks == {("process", "thread", "f (/app/a.py)"): 300}
    assert (result.samples, result.weights_in) == (2, "microseconds")


def test_a_whole_stack_is_not_taken_for_the_start_of_a_command():
    assert reading('process 1:"python";main 10\nsay "hi" 20\n').profile.total == 30


def test_austins_header_gives_the_unit_and_the_samples_behind_added_up_lines():
    added_up = reading("# interval: 1000\nP1;T0:1;a.py:f:1 5000000\n")
    assert (added_up.samples, added_up.notices) == (5000, ())
    memory = reading("# mode: memory\nP1;T0:1;a.py:f:1 4096\n")
    assert (memory.samples, memory.weights_in) == (None, "bytes")


def test_speedscope_counts_py_spy_samples_and_weighs_any_other():
    samples = [[1, 0], [], [1, 0]]
    stack = ("thread (1)", "main (a.py:1)")
    assert reading(speedscope(samples)).profile.stacks == {stack: 2, ("[no frames]",): 1}
    other = reading(speedscope(samples, [2, 0, 3], exporter="other"))
    assert (other.profile.stacks, other.weights_in) == ({stack: 5}, "seconds")


REFUSED = {
    "damaged gzip": gzip.compress(TEXT.encode())[:-9],
    "compressed twice": gzip.compress(gzip.compress(TEXT.encode())),
    "is an SVG": gzip.compress(b'<svg width="1">\nx 3\n'),
    "XML or HTML": "<!DOCTYPE html>\nx 3\n".encode("utf-16"),
    "a picture": b"\x89PNG\r\n\x1a\n x 3\n",
    "not a folded profile": "import os\n" * 30 + "x = 3\n",
    "not speedscope's": '{"rows": []}',
    "damaged JSON": speedscope([[0]])[:-5],
    "has no samples": speedscope([]),
    "missing key or frame -1": speedscope([[-1]]),
    "negative": speedscope([[0]], [-1]),
    "differ in number": speedscope([[0]], []),
    "unknown type counted": speedscope([], profiles=[{"type": "counted"}]),
    "damaged speedscope": speedscope([], profiles=7),
}


@pytest.mark.parametrize(("cause", "content"), REFUSED.items(), ids=REFUSED)
def test_what_is_no_profile_is_refused_with_the_cause(cause, content):
    with pytest.raises(InputError, match=re.escape(cause)):
        reading(content)


def test_the_deepest_and_longest_stack_that_py_spy_writes_is_read():
    stack = tuple(f"{n}".ljust(2300, "x") for n in range(4097))
    assert reading(f"{';'.join(stack)} 1\n").profile.stacks == {stack: 1}


def bomb(piece, mebibytes):
    return gzip.compress(piece * (2**20 // len(piece))) * mebibytes


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: bomb(b"x", 10_000), "longer than 32 MiB"),
        (lambda: bomb(b"\n", 10_000), "more than 20,000,000 lines"),
        (lambda: bomb(b"x" * 1021 + b" 1\n", 10_000), "more than 1,024 MiB"),
        (lambda: gzip.compress(b'{"a') + bomb(b"a", 10_000), "more than 1,024 MiB"),
        (lambda: "a 1\n" + "f;" * limits.DEPTH + "f 1\n", r"\(line 2\) more than 32,768 frames"),
        (lambda: speedscope([[0] * (limits.DEPTH + 1)]), "more than 32,768 frames"),
    ],
)
@pytest.mark.slow
def test_past_a_limit_the_refusal_names_it(make, cause):
    with pytest.raises(InputError, match=cause):
        reading(make())


@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
@pytest.mark.slow
def test_a_pipe_is_read(name):
    Path("head").write_text("a 5\n")
    command = [sys.executable, "-m", "dispatchbench", "diff", name, "head", "--format=json"]
    out = subprocess.check_output(command, input=gzip.compress(b"a 3\n"))
    assert json.loads(out)["base_total"] == 3


WORKLOAD = """
import subprocess, sys, threading, time
class Busy:
    def spin(self):
        end = time.time() + 0.5
        while time.time() < end: pass
if len(sys.argv) == 1:
    child = subprocess.Popen([sys.executable, __file__, 'a="b";c 7\\nd'])
    threading.Thread(target=time.sleep, args=[0.5]).start()
Busy().spin()
"""


@pytest.mark.parametrize(
    ("base_flags", "head_flags"),
    [
        ("-f raw", "-f speedscope"),
        ("-f raw --full-filenames --function", "-f speedscope --nolineno"),
        ("-f raw --subprocesses --threads --idle", "-f speedscope --subprocesses --threads --idle"),
        ("-f raw --native --full-filenames", "-f raw --native --gil"),
    ],
)
@pytest.mark.slow
def test_real_recordings_from_two_folders_are_counted_and_matched(cli, base_flags, head_flags):
    if "--native" in base_flags and sys.platform != "linux":
        pytest.skip("py-spy has no --native here")
    py_spy, taken = shutil.which("py-spy", path=sysconfig.get_path("scripts")), {}
    for side, flags in (("base", base_flags), ("head", head_flags)):
        script = Path(f"{side} (copy)", "work.py").absolute()
        script.parent.mkdir()
        script.write_text("\n" * (side == "head") + WORKLOAD)
        command = [py_spy, "record", *flags.split(), "-o", side, "--", sys.executable, script]
        said = subprocess.run(command, capture_output=True, text=True).stdout
        taken[f"{side}_total"] = int(re.search(r"Samples: (\d+)", said)[1])

    document = json.loads(cli("diff", "base", "head", "--format=json")[1])
    assert document.items() >= {**taken, "warnings": []}.items()
    (spin,) = (frame for frame in document["frames"] if "spin" in frame["name"])
    assert (spin["name"], "status" in spin) == (method("Busy.spin (work.py)"), False)
    if "--subprocesses" in base_flags:
        assert any('a="b";c 7\nd"' in frame["name"] for frame in document["frames"])


def test_two_large_files_are_read_at_once_with_the_same_result(cli, monkeypatch):
    Path("base").write_text("main;a (x.py:1);a (x.py:2) 30\nmain;b (x.py:3) 20\nno count\n")
    Path("head").write_text("main;b (x.py:4) 45\nmain;a (x.py:2) 10\nmain;c (y.py:1) 5\n")
    Path("table").write_text("no profile\n")
    runs = [("diff", base, "head", "--format=json", "--svg=d.svg") for base in ("base", "table")]
    one_by_one = [(cli(*run), Path("d.svg").read_text()) for run in runs]
    monkeypatch.setattr("dispatchbench.profiles.parallel._LEAST_BYTES", 0)
    assert [(cli(*run), Path("d.svg").read_text()) for run in runs] == one_by_one
    assert [result[0] for result, _ in one_by_one] == [0, 2]
